"""Turning the synapses that lie close together into strips."""

from typing import NamedTuple

import numpy as np
from numpy import int64, uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at
from neurochip.engines.cpu.kernels.records import LANES, STRIPS
from neurochip.engines.cpu.kernels.sorting import sort_keys
from neurochip.engines.cpu.kernels.strips import HEAD_WORDS, STRIP, STRIP_WORDS
from neurochip.support.arrays import Array

_MOST_WEIGHT = 2**15 - 1
# If a sender's strips replace so many synapses on average, the thin ones are kept too.
_MEAN_FILL = 6
# The most words that a synapse can come to take.
MOST_GROWTH = 2


class Packing(NamedTuple):
    """`lanes` and `fills` are zeros between uses."""

    places: Array
    lanes: Array  # a weight for each accumulator
    fills: Array  # for each strip, the synapses that it would replace
    touched: Array  # the strips that have any
    strip_of: Array  # for each synapse, or -1
    latest: Array  # for each shard, its last run of strips that was like no earlier one, or -1
    runs: Array
    words: Array
    ends: Array  # how many runs and words are written


@kernel
def lie_close(synapses: Array) -> bool:
    """Whether enough do for strips to pay, to judge by a sample."""
    close, stride = 0, max(synapses.size // 512, 4) | 1
    for k in range(0, synapses.size - 2, stride):
        close += synapses[k].target // STRIP == synapses[k + 2].target // STRIP
    return 4 * close * stride > synapses.size


@scalar
def _spread(group: Array, synapses: Array, to: Packing) -> tuple[int, int]:
    """Returns how many strips and synapses it has placed. The last run only marks the end."""
    found = placed = 0
    for run in range(group.size - 1):
        for k in range(uint64(group[run].start), uint64(group[run + 1].start)):
            own, weight = int64(group[run].tile) + synapses[k].target, int64(synapses[k].weight)
            twin = to.places[uint64(own // LANES)].twin
            at, to.strip_of[k] = uint64(own + min(twin, 0)), -1
            if weight <= _MOST_WEIGHT and not to.lanes[at]:
                to.lanes[at], strip = -weight if twin < 0 else weight, at // uint64(STRIP)
                to.touched[uint64(found)] = to.strip_of[k] = strip
                found, placed = found + (to.fills[strip] == 0), placed + 1
                to.fills[strip] += 1
    return found, placed


@scalar
def _keep_single(group: Array, synapses: Array, least: int, to: Packing) -> None:
    for run in range(group.size - 1):
        used = to.ends[1]
        for k in range(uint64(group[run].start), uint64(group[run + 1].start)):
            if to.strip_of[k] < 0 or to.fills[uint64(to.strip_of[k])] < least:
                to.words[used] = synapses[k]
                used += 1
        if used > to.ends[1]:
            to.runs[to.ends[0]] = group[run]
            to.runs[to.ends[0]].start = to.ends[1]
            to.ends[0], to.ends[1] = to.ends[0] + 1, used


@scalar
def _write_run(strips: Array, twin: int, delay: int, shard: int, to: Packing) -> None:
    words, run = array_at(address_of(to.words, 0), to.words.size, np.uint32), to.runs[to.ends[0]]
    start, size = to.ends[1], HEAD_WORDS + strips.size * STRIP_WORDS
    run.start, run.tile, run.delay, run.form = start, twin, delay, STRIPS
    to.runs[to.ends[0] + 1].start, other, largest = start + size, to.latest[shard], 0
    alike = other >= 0 and to.runs[other + 1].start - to.runs[other].start == size
    for k in range(strips.size):
        at, first = HEAD_WORDS + k * STRIP_WORDS, strips[k] * STRIP
        words[start + at], alike = first, alike and words[to.runs[other].start + at] == first
        weights = array_at(address_of(words, start + at + 1), STRIP, np.int16)
        for lane in range(STRIP):
            weights[lane] = weight = to.lanes[uint64(first + lane)]
            largest = max(largest, abs(weight))
    to.latest[shard] = other if alike else to.ends[0]
    words[start], words[start + 1] = start - to.runs[to.latest[shard]].start, largest
    to.ends[0], to.ends[1] = to.ends[0] + 1, start + size


@scalar
def _write_strips(found: int, least: int, delay: int, shard: int, to: Packing) -> None:
    """A run for each distance between twins."""
    kept, strips = 0, to.touched
    for k in range(found):
        if to.fills[strips[k]] >= least:
            strips[kept], strips[k], kept = strips[k], strips[kept], kept + 1
    sort_keys(strips, kept)
    first = 0
    for k in range(kept):
        twin = to.places[strips[k] * STRIP // LANES].twin
        if k + 1 == kept or to.places[strips[k + 1] * STRIP // LANES].twin != twin:
            _write_run(strips[first : k + 1], twin, delay, shard, to)
            first = k + 1
    for k in range(found):
        to.fills[strips[k]] = 0
        for lane in range(STRIP):
            to.lanes[uint64(strips[k] * STRIP + lane)] = 0


@kernel
def pack_band(table: tuple[Array, Array, Array], to: Packing) -> None:
    """From what `write_band` has written, with one more run for its end. It updates the sizes."""
    (sizes, runs, synapses), first = table, 0
    for sender in range(sizes.shape[0]):
        for shard in range(sizes.shape[1]):
            last, before = first + sizes[sender, shard], to.ends[0]
            while first < last:
                stop, delay = first + 1, runs[first].delay
                while stop < last and runs[stop].delay == delay:
                    stop += 1
                found, placed = _spread(runs[first : stop + 1], synapses, to)
                least = 1 if placed >= _MEAN_FILL * found else STRIP_WORDS
                _keep_single(runs[first : stop + 1], synapses, least, to)
                _write_strips(found, least, delay, shard, to)
                first = stop
            sizes[sender, shard] = to.ends[0] - before
