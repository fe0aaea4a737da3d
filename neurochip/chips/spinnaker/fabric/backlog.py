"""Each SpiNNaker core's load in each step, and what follows when it falls behind.

A neuron or delay core deals with packets first, and with its own step in the time that is left, so
it sends late when it overruns. A synapse core clears its slots first, and then takes packets until
the step ends. What is not done waits for the next step. All of a step's packets are taken to come
at its start, which is the worst case for a queue.
"""

from collections.abc import Iterator

import numpy as np

from neurochip.chips.spinnaker.fabric.costs import QUEUED_PACKETS
from neurochip.chips.spinnaker.fabric.cycles import CLOCK_HZ, CoreOp, prices_of
from neurochip.chips.spinnaker.fabric.tally import Tally
from neurochip.mapper.graph import Graph
from neurochip.mapper.load import StepLoads
from neurochip.mapper.mapping import Mapping
from neurochip.model.recording import Recording
from neurochip.support.arrays import Array
from neurochip.support.jit import jit

# The firmware's queue of steps that wait to be run. It skips those that find it full.
_WAITING_STEPS = 16


def follow_loads(
    mapping: Mapping, graph: Graph, run: Recording, slowdown: float, queue: int
) -> Iterator[StepLoads]:
    tally, period = Tally(mapping, graph), graph.dt / 1000 * slowdown * CLOCK_HZ
    prices = np.array([prices_of(binary) for binary in tally.binaries], np.float32) / period
    is_own = np.arange(len(CoreOp)) < CoreOp.packet
    roles = np.array([core.role for core in mapping.cores])
    # One place of a queue stays empty.
    room = np.where(roles == "delay", QUEUED_PACKETS, queue) - 1
    for index, segment in enumerate(run.segments):
        # For each core: the steps of its own work and of input that wait, and the packets in that.
        left = np.zeros((3, room.size))
        for start, counts in tally.follow(segment):
            own, incoming = (np.einsum("sco,co->sc", counts, prices * x) for x in (is_own, ~is_own))
            packets, load = counts[..., CoreOp.queued].astype(np.int64), own + incoming
            overrun, (late, lost) = np.zeros(load.shape, bool), np.zeros((2, *load.shape), np.int64)
            if load.max() > 1 or (packets > room).any() or left.any():
                _carry(own, incoming, packets, room, roles == "synapse", left, overrun, late, lost)
            yield StepLoads(index, start, load, overrun, packets, late, lost)


@jit
def _carry(
    own: Array,
    incoming: Array,
    packets: Array,
    room: Array,
    polls: Array,
    left: Array,
    overrun: Array,
    late: Array,
    lost: Array,
) -> None:
    """Times are in steps."""
    for step in range(len(own)):
        for core in range(room.size):
            chores, work, queued = left[0, core], left[1, core], left[2, core]
            mine, arrived = own[step, core], packets[step, core]
            taken = min(arrived, room[core] - round(queued))
            work, queued = work + incoming[step, core] * taken / max(arrived, 1), queued + taken
            spent = min(work, max(1.0 - mine, 0.0) if polls[core] else 1.0)
            if not polls[core]:
                chores = max(min(chores + mine, _WAITING_STEPS * mine) - (1 - spent), 0.0)
            queued = queued * (1 - spent / work) if work > spent else 0.0
            left[0, core], left[1, core], left[2, core] = chores, work - spent, queued
            overrun[step, core] = chores > 0 or work > spent or mine > 1
            late[step, core], lost[step, core] = min(np.ceil(queued), taken), arrived - taken
