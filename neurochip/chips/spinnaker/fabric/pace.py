"""The slow-down and the queues that the busiest step of a network needs."""

from dataclasses import replace

import numpy as np

from neurochip.chips.spinnaker.fabric import costs
from neurochip.chips.spinnaker.fabric.backlog import follow_loads
from neurochip.mapper.estimates import estimate
from neurochip.mapper.graph import Graph
from neurochip.mapper.load import RunLoad
from neurochip.mapper.mapping import Mapping
from neurochip.mapper.pace import Pace
from neurochip.model.recording import Recording
from neurochip.support.arrays import Array

_DTCM, _PACKET_BYTES = "bytes of DTCM", 4


def find_pace(
    mapping: Mapping,
    graph: Graph,
    own: float | None = None,
    run: Recording | None = None,
    whole: bool = True,
) -> Pace:
    """From a `run` that has every spike of the `whole` timeline or its start, if there is one."""
    needed = estimate(mapping, graph).time_needed if run is None or not whole else 0.0
    if run is None:
        return Pace(needed, "the rates that it was mapped for", own, 0, costs.QUEUED_PACKETS)
    slowdown, steps = own or 1.0, sum(segment.stop for segment in run.segments)

    def followed(queue: int) -> RunLoad:
        stretches = follow_loads(mapping, graph, run, slowdown, queue)
        return RunLoad.of(stretches, steps, len(mapping.cores), slowdown)

    load = followed(costs.QUEUED_PACKETS)
    burst = int(load.burst[[core.role != "delay" for core in mapping.cores]].max())
    if (queue := _queue(mapping, burst)) > costs.QUEUED_PACKETS:
        load = followed(queue)
    # The estimate adds the links, and the busy step that the run may not have had.
    busiest = float(load.peak.max(initial=0)) * slowdown
    needed = max(needed, busiest, estimate(mapping, graph, run).time_needed)
    basis = "the emulator's spikes" + f" in the first {run.duration:g} ms" * (not whole)
    return Pace(needed, basis, own, burst, queue, load)


def longest_queues(mapping: Mapping) -> Array:
    """The places that each core's queue has, when it is deployed for the largest bursts."""
    delays = np.array([core.role == "delay" for core in mapping.cores], bool)
    return np.where(delays, costs.QUEUED_PACKETS, _queue(mapping, 2**31))


def with_queues(mapping: Mapping, pace: Pace) -> Mapping:
    """The mapping, with the memory that longer queues take of its cores."""
    more = _PACKET_BYTES * (pace.queue - costs.QUEUED_PACKETS)
    cores = tuple(
        replace(core, use={**core.use, _DTCM: use._replace(used=use.used + more)})
        if core.role in ("neuron", "synapse") and (use := core.use[_DTCM])
        else core
        for core in mapping.cores
    )
    return replace(mapping, cores=cores)


def _queue(mapping: Mapping, burst: int) -> int:
    """A power of two for all cores, which takes at most half of what the fullest has to spare."""
    uses = [core.use[_DTCM] for core in mapping.cores if core.role in ("neuron", "synapse")]
    spare = min((use.most - use.used for use in uses), default=0) // 2
    most = costs.QUEUED_PACKETS + max(int(spare), 0) // _PACKET_BYTES
    return max(min(1 << burst.bit_length(), 1 << most.bit_length() - 1), costs.QUEUED_PACKETS)
