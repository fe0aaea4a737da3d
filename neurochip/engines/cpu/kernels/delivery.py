"""Carrying spikes through the synapse table.

A source's synapses are sorted by delay, and each run is read in the step in which it is due. All
input for a step then lands in one small accumulator for each neuron, which stays in the cache.
"""

from typing import Any

import numpy as np
from numpy import uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at, on_stack, prefetch
from neurochip.engines.cpu.kernels.records import PLAIN, STRIPS, TILE
from neurochip.engines.cpu.kernels.strips import PILE, add_pile, add_repeatedly, pile_up
from neurochip.support.arrays import Array

_WAITING, _PREFETCHED_BYTES = 4, 1024
_CACHED_BYTES = 1 << 22
_QUEUE = np.dtype([("runs_and_counts", np.int64, 2 * _WAITING)])


@scalar
def launch(
    rows: Array, runs: Array, flight: Array, in_flight: int, row: int, count: int, step: int
) -> int:
    """Send a spike on its way. Returns how many are now in flight."""
    run, end = rows[uint64(row)], rows[uint64(row + 1)]
    if run == end:
        return in_flight
    spike = flight[uint64(in_flight)]
    spike.due, spike.run, spike.end, spike.count = step + runs[run].delay, run, end, count
    return in_flight + 1


@scalar
def fetch(synapses: Array, first: int, last: int, most_bytes: int) -> None:
    """Ask for the cache lines of synapses that will soon be read."""
    start = address_of(synapses, first)
    for line in range(start & -64, min(address_of(synapses, last), start + most_bytes), 64):
        prefetch(line)


@scalar
def _add_run(
    runs: Array, synapses: Array, run: Any, count: Any, inputs: Array, most: Any, pile: int
) -> None:
    own, start, stop = runs[run], uint64(runs[run].start), uint64(runs[run + uint64(1)].start)
    if own.form == STRIPS:
        first, last = address_of(synapses, np.int64(start)), address_of(synapses, np.int64(stop))
        if count == 1:
            pile_up(pile, first, last, own.tile, inputs)
        else:
            add_repeatedly(first, last, own.tile, count, inputs, most)
        return
    tile = array_at(address_of(inputs, np.int64(own.tile)), TILE, inputs.dtype)
    if count == 1 and own.form == PLAIN:
        for at in range(start, stop):
            tile[synapses[at].target] += synapses[at].weight
    else:
        for at in range(start, stop):
            target = synapses[at].target
            tile[target] = min(tile[target] + synapses[at].weight * count, most)


@kernel
def deliver(
    runs: Array, synapses: Array, flight: Array, in_flight: int, due: int, inputs: Array, most: Any
) -> int:
    """Add what arrives at step `due` to `inputs`. Returns how many spikes stay in flight.

    In a large table, each run waits in a short queue while its synapses are fetched from memory.
    """
    queue, pile = array_at(on_stack(_QUEUE), 2 * _WAITING, uint64), on_stack(PILE)
    array_at(pile, 1, PILE)[0].count = array_at(pile, 1, PILE)[0].like = kept = queued = 0
    waits = synapses.size * synapses.itemsize > _CACHED_BYTES
    for k in range(in_flight):
        spike = flight[k]
        when, run, end, count = np.int64(spike.due), uint64(spike.run), spike.end, spike.count
        while when == due and run < end:
            ready, times, following = run, np.int64(count), run + uint64(1)
            if waits:
                fetch(synapses, runs[run].start, runs[following].start, _PREFETCHED_BYTES)
                slot, queued = uint64(2 * (queued & (_WAITING - 1))), queued + 1
                ready, times = queue[slot], np.int64(queue[slot + uint64(1)])
                queue[slot], queue[slot + uint64(1)] = run, count
            if queued > _WAITING or not waits:
                _add_run(runs, synapses, ready, times, inputs, most, pile)
            when += np.int64(runs[following].delay) - np.int64(runs[run].delay)
            run = following
        if run < end:
            prefetch(address_of(runs, np.int64(run) + 3))
            spike = flight[uint64(kept)]
            spike.due, spike.run, spike.end, spike.count = when, run, end, count
            kept += 1
    for k in range(max(queued - _WAITING, 0), queued):
        last = 2 * (k & (_WAITING - 1))
        _add_run(runs, synapses, queue[last], np.int64(queue[last + 1]), inputs, most, pile)
    add_pile(pile, inputs)
    return kept
