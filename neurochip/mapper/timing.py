"""Following the load of a mapping's cores through a recording."""

from collections.abc import Iterator

import numpy as np

from neurochip.mapper.graph import Graph
from neurochip.mapper.load import StepLoads
from neurochip.mapper.mapping import Mapping
from neurochip.model.recording import Recording
from neurochip.support.errors import ModelError


def core_loads(
    mapping: Mapping, graph: Graph, run: Recording, slowdown: float = 1.0, queue: int | None = None
) -> Iterator[StepLoads]:
    """Predict each core's load in every step of a run, and the packets that are late or lost.

    Args:
        mapping: A program's `mapping`, on a chip whose cores follow a timer.
        graph: That program's `graph`.
        run: A recording of it that has the spikes of every neuron and source.
        slowdown: The wall time for a unit of model time.
        queue: The places in each core's queue of packets. By default, the vendor's number.

    Returns:
        One stretch of steps after another.

    Raises:
        ModelError: If the chip has no timer, spikes are missing, or a number is not valid.
    """
    if not (follow := mapping.fabric.follow_loads):
        cause = "A barrier ends each of its steps, so no core is late."
        raise ModelError(
            f"{mapping.target.name} has no timer", cause, "Use the program's estimate."
        )
    queue = mapping.fabric.costs.QUEUED_PACKETS if queue is None else queue
    if not (0 < slowdown < np.inf and queue >= 2):
        headline = f"a slow-down of {slowdown!r} with a queue of {queue!r} is not valid"
        raise ModelError(headline, "", "Give a slow-down above 0, and a queue of 2 or more.")
    _require_spikes(graph, run)
    return follow(mapping, graph, run, slowdown, queue) if mapping.cores else iter(())


def _require_spikes(graph: Graph, run: Recording) -> None:
    """A population may join at a reset, so the last segment has them all."""
    for node in graph.nodes:
        spikes = run.segments[-1].spikes.get(node.label) if run.segments else None
        if (
            spikes is None
            or run.segments[-1].start
            or not np.array_equal(spikes.recorded, np.arange(node.size))
        ):
            cause = f"It does not have all the spikes of the {node.size:,} neurons of {node}."
            remedy = (
                "Run this program from its start, with the spikes of every population recorded."
            )
            raise ModelError("the load cannot be found from this recording", cause, remedy)
