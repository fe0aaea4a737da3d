"""Carrying spikes through the synapse table.

A source's synapses are sorted by delay, and each run is read in the step in which it is due. All
input for a step then lands in one small accumulator for each neuron, which stays in the cache.
"""

from typing import Any

import numpy as np

from neurochip.compiler.neuron_kernel import scalar
from neurochip.compiler.synapse_kernel import SUMMED_MOST
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at, on_stack, prefetch
from neurochip.engines.cpu.kernels.records import PLAIN, STRIPS
from neurochip.engines.cpu.kernels.strips import add_strips
from neurochip.support.arrays import Array

_WAITING, _PREFETCHED_BYTES = 4, 1024
_QUEUE = np.dtype([("runs_and_counts", np.int64, 2 * _WAITING)])


@scalar
def launch(
    rows: Array, runs: Array, flight: Array, in_flight: int, row: int, count: int, step: int
) -> int:
    """Send a spike on its way. Returns how many are now in flight."""
    run, end = rows[row], rows[row + 1]
    if run == end:
        return in_flight
    spike = flight[in_flight]
    spike.due, spike.run, spike.end, spike.count = step + runs[run].delay, run, end, count
    return in_flight + 1


@scalar
def fetch(synapses: Array, first: int, last: int, most_bytes: int) -> None:
    """Ask for the cache lines of synapses that will soon be read."""
    start = address_of(synapses, first)
    for line in range(start & -64, min(address_of(synapses, last), start + most_bytes), 64):
        prefetch(line)


@scalar
def _add_run(runs: Array, synapses: Array, run: int, count: int, inputs: Array, most: Any) -> None:
    tile, form = inputs[runs[run].tile :], runs[run].form
    start, stop = np.uint64(runs[run].start), np.uint64(runs[run + 1].start)
    if count == 1 and form == PLAIN:
        for at in range(start, stop):
            tile[synapses[at].target] += synapses[at].weight
    elif form == STRIPS:
        first, last = address_of(synapses, np.int64(start)), address_of(synapses, np.int64(stop))
        add_strips(first, last, runs[run].tile, count, inputs, most)
    else:
        for at in range(start, stop):
            target = synapses[at].target
            tile[target] = min(tile[target] + synapses[at].weight * count, most)


@kernel
def deliver(
    runs: Array, synapses: Array, flight: Array, in_flight: int, due: int, inputs: Array, most: Any
) -> int:
    """Add what arrives at step `due` to `inputs`. Returns how many spikes stay in flight.

    Each run waits in a short queue while its synapses are fetched from memory.
    """
    queue = array_at(on_stack(_QUEUE), 2 * _WAITING, np.int64)
    kept = queued = 0
    for k in range(in_flight):
        spike = flight[k]
        when, run, end, count = np.int64(spike.due), np.int64(spike.run), spike.end, spike.count
        while when == due and run < end:
            fetch(synapses, runs[run].start, runs[run + 1].start, _PREFETCHED_BYTES)
            slot = 2 * (queued & (_WAITING - 1))
            if queued >= _WAITING:
                _add_run(runs, synapses, queue[slot], queue[slot + 1], inputs, most)
            queue[slot], queue[slot + 1] = run, count
            queued += 1
            when += np.int64(runs[run + 1].delay) - np.int64(runs[run].delay)
            run += 1
        if run < end:
            prefetch(address_of(runs, run + 3))
            spike = flight[kept]
            spike.due, spike.run, spike.end, spike.count = when, run, end, count
            kept += 1
    for k in range(max(queued - _WAITING, 0), queued):
        slot = 2 * (k & (_WAITING - 1))
        _add_run(runs, synapses, queue[slot], queue[slot + 1], inputs, most)
    return kept


@kernel
def fold_sums(folds: Array, inputs: Array, first: int, last: int) -> None:
    """Floor the sums that are accumulated apart, for neurons `first` to `last`."""
    for fold in folds:
        for k in range(max(first - fold.first, 0), min(last - fold.first, fold.size)):
            summed = min(np.int64(inputs[fold.source + k]), SUMMED_MOST)
            floored = (summed + (fold.rounds_up << fold.shift) - fold.rounds_up) >> fold.shift
            inputs[fold.target + k] = min(inputs[fold.target + k] + floored, SUMMED_MOST)
            inputs[fold.source + k] = 0
