"""The step loop. Each thread runs it on its own shard of the neurons."""

from typing import Any, NamedTuple

from numpy import uint32, uint64

from neurochip.compiler.neuron_kernel import GRADED, REGISTERS, SPIKE_BITS, scalar
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.delivery import deliver, launch
from neurochip.engines.cpu.kernels.folding import fold_sums
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at, call, observe, publish
from neurochip.engines.cpu.kernels.records import LANES
from neurochip.support.arrays import Array

_SPINS = 2000
_REGISTERS = len(REGISTERS)
_SPIKES = (1 << SPIKE_BITS) - 1


class LoopArrays(NamedTuple):
    """Everything that the loop reads and writes. `records` describes the entries."""

    plan: Array
    shards: Array
    jobs: Array
    links: Array
    events: Array  # two halves, used in turn, so that threads meet only once a window
    inputs: Array
    rows: Array  # where the runs of each source and shard start
    runs: Array
    synapses: Array
    folds: Array
    modulators: Array
    flight: Array  # a row for each shard, as in the next two
    fired: Array
    cursors: Array
    listed: Array
    pokes: Array
    recorded: Array
    log: Array
    counts: Array
    overflows: Array  # for each neuron and register, the count and the first step
    seen: Array
    columns: Array
    samples: Array
    resting: Array  # for each block of neurons


@kernel
def _meet(shards: Array, plan: Any, own: int, meeting: int) -> None:
    """Wait until every thread of this process has come this far."""
    publish(address_of(shards, own), meeting)
    for other in range(plan.first_shard, plan.last_shard):
        spins = 0
        while observe(address_of(shards, other)) < meeting:
            spins += 1
            if spins > _SPINS:
                call(plan.give_way, 0, 0, 0)


# Inlined, as is `_send`, since passing a `LoopArrays` takes as long as updating 1,000 neurons.
@scalar
def _note(memory: LoopArrays, event: Any, logged: int) -> int:
    """Count an event, and log it if it is a recorded spike. Returns the length of the log."""
    neuron, count, overflows = uint32(event.neuron), event.count & _SPIKES, memory.overflows
    if event.count != count:
        count = 1 if event.count & GRADED else count
        for register in range(_REGISTERS):
            if event.count >> (SPIKE_BITS + register) & 1:
                if not overflows[neuron, register, 0]:
                    overflows[neuron, register, 1] = event.step
                overflows[neuron, register, 0] += 1
    memory.counts[neuron] += count
    if not (count and memory.recorded[neuron]):
        return logged
    memory.log[uint64(logged)] = event
    memory.log[uint64(logged)].count = count
    return logged + 1


@scalar
def _send(memory: LoopArrays, own: int, half: int, start: int, stop: int) -> int:
    """Launch all spikes of these steps, by step and then neuron, and listed ones last.

    Returns how many are in the thread's list for the links.
    """
    shards, plan, cursors = memory.shards, memory.plan[0], memory.cursors[own]
    shard, flight, listing = shards[own], memory.flight[own], memory.fired[own, 0]
    in_flight, logged, listed = shard.in_flight, shard.logged, 0
    for sender in range(shards.size):
        cursors[sender] = shards[sender].first * plan.window
    for step in range(start, stop):
        for sender in range(shards.size + 1):
            events, end = memory.listed, memory.listed.size
            if sender < shards.size:
                events = memory.events[half]
                end = shards[sender].first * plan.window + shards[sender].events[half]
            at = cursors[sender]
            while at < end and events[uint64(at)].step == step:
                event = events[uint64(at)]
                at += 1
                if own == plan.first_shard:
                    logged = _note(memory, event, logged)
                count = event.count & _SPIKES
                if count:
                    if event.count & GRADED and count > _SPIKES >> 1:
                        count -= _SPIKES + 1
                    row = (
                        event.neuron * (plan.last_shard - plan.first_shard) + own - plan.first_shard
                    )
                    in_flight = launch(
                        memory.rows, memory.runs, flight, in_flight, row, count, step
                    )
                    if memory.links.size:
                        listing[listed].neuron, listing[listed].count = event.neuron, count
                        listed += 1
            cursors[sender] = at
    shard.in_flight, shard.logged = in_flight, logged
    return listed


@kernel
def advance(memory: LoopArrays, own: int, start: int, stop: int, most: Any) -> int:
    """Run steps `start` to `stop`, or fewer if a buffer fills up. Returns the step reached.

    A step updates the neurons, and then gathers the input for the next step. Spikes are sent at
    the end of each window, which is no longer than the shortest delay.
    """
    shards, plan, jobs, inputs = memory.shards, memory.plan[0], memory.jobs, memory.inputs
    shard, flight, pokes, room = (
        shards[own],
        memory.flight[own],
        memory.pokes,
        memory.events.shape[1],
    )
    shard.logged = memory.cursors[own, shards.size] = 0
    # Anything may have been set since the last call.
    for block in range(shard.first // LANES, shard.last // LANES):
        memory.resting[block] = 0
    step = opened = start
    half = found = meetings = next_poke = listed = full = 0
    while step < stop and not full:
        for job in range(shard.first_job, shard.last_job):
            free = address_of(memory.events, half * room + shard.first * plan.window + found)
            found += call(jobs[job].sweep, address_of(jobs, job), step, free)
        for column in range(shard.first_column, shard.last_column):
            memory.samples[step - start, column] = memory.seen[memory.columns[column]]
        step += 1

        if step == stop or step == opened + plan.window:
            shard.events[half] = found
            spare = min(flight.size - shard.in_flight, memory.log.size - shard.logged)
            shard.full[half] = spare < 2 * room
            if shards.size > 1:
                meetings += 2
                _meet(shards, plan, own, meetings - 1)
                if plan.exchange:
                    if own == plan.first_shard:
                        call(plan.exchange, half, 0, 0)
                    _meet(shards, plan, own, meetings)
            for sender in range(shards.size):
                full |= shards[sender].full[half]
            listed = _send(memory, own, half, opened, step)
            opened, half, found = step, 1 - half, 0

        shard.in_flight = deliver(
            memory.runs, memory.synapses, flight, shard.in_flight, step, inputs, most
        )
        fold_sums(memory.folds, inputs, shard.first, shard.last)
        while next_poke < pokes.size and pokes[next_poke].step == step:
            poke = pokes[next_poke]
            if shard.first <= poke.neuron < shard.last:
                word = array_at(poke.address, 1, inputs.dtype)
                word[0] = min(word[0] + poke.value, most) if poke.adds else poke.value
                memory.resting[poke.neuron // LANES] = 0
            next_poke += 1
        for link in range(shard.first_link, shard.last_link):
            call(memory.links[link].function, address_of(memory.links, link), step - 1, listed)
        for spent in memory.modulators:
            for k in range(
                max(shard.first - spent.first, 0), min(shard.last - spent.first, spent.size)
            ):
                inputs[spent.source + k] = 0
    return step
