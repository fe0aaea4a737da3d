"""Synapses that lie close together, as strips of weights that are added by the vector.

A strip is a word with the first of `STRIP` accumulators, and then a signed weight for each. A
negative weight is for the accumulator's twin, which is that of the neuron's other receptor.
This changes the order of the sums, so it is only for integers.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import int64, uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at
from neurochip.engines.cpu.kernels.records import LANES, STRIPS
from neurochip.support.arrays import Array

STRIP = 16
# A strip takes the room of so many synapses, and replaces at least as many.
_WORDS = 1 + STRIP // 2
_MOST_WEIGHT = 2**15 - 1


@intrinsic
def _add_weights(_: Any, sums: Any, twins: Any, weights: Any) -> Any:
    """By address. A loop would be unrolled into scalars."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = (ir.VectorType(ir.IntType(bits), STRIP) for bits in (32, 16))
        signed = builder.load(builder.inttoptr(arguments[2], narrow.as_pointer()), align=4)
        up = builder.select(builder.icmp_signed(">", signed, narrow(None)), signed, narrow(None))
        for address, more in zip(arguments, (up, builder.sub(up, signed)), strict=False):
            to = builder.inttoptr(address, wide.as_pointer())
            total = builder.add(builder.load(to, align=4), builder.zext(more, wide))
            builder.store(total, to, align=4)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), emit


@scalar
def add_strips(first: int, last: int, twin: int, count: int, inputs: Array, most: Any) -> None:
    """Those between two addresses."""
    sums = address_of(inputs, 0)
    for strip in range(first, last, 4 * _WORDS):
        at = int64(array_at(strip, 1, np.uint32)[0])
        if count == 1:
            _add_weights(sums + 4 * at, sums + 4 * (at + twin), strip + 4)
            continue
        for lane, weight in enumerate(array_at(strip + 4, STRIP, np.int16)):
            to = at + lane + twin * (weight < 0)
            inputs[to] = min(inputs[to] + abs(int64(weight)) * count, most)


@kernel
def lie_close(synapses: Array) -> bool:
    """Whether enough do for strips to pay, to judge by a sample."""
    close, stride = 0, max(synapses.size // 512, 4) | 1
    for k in range(0, synapses.size - 2, stride):
        close += synapses[k].target // STRIP == synapses[k + 2].target // STRIP
    return 4 * close * stride > synapses.size


class Scratch(NamedTuple):
    """The first two are zeros between uses."""

    lanes: Array  # a weight for each accumulator
    fills: Array  # for each strip, the synapses that it would replace
    touched: Array  # the strips that have any
    strip_of: Array  # for each synapse, or -1


@scalar
def _spread(group: Array, synapses: Array, places: Array, scratch: Scratch) -> int:
    """Returns the number of strips touched. The last run of `group` only marks its end."""
    lanes, fills, touched, strip_of = scratch
    found = 0
    for run in range(group.size - 1):
        for k in range(uint64(group[run].start), uint64(group[run + 1].start)):
            own, weight = int64(group[run].tile) + synapses[k].target, int64(synapses[k].weight)
            twin = places[uint64(own // LANES)].twin
            at, strip_of[k] = uint64(own + min(twin, 0)), -1
            if weight <= _MOST_WEIGHT and not lanes[at]:
                lanes[at], strip = -weight if twin < 0 else weight, at // uint64(STRIP)
                touched[found] = strip_of[k] = strip
                found += fills[strip] == 0
                fills[strip] += 1
    return found


@scalar
def _keep_single(group: Array, synapses: Array, scratch: Scratch, made: Array, ends: Array) -> None:
    for run in range(group.size - 1):
        used = ends[0]
        for k in range(uint64(group[run].start), uint64(group[run + 1].start)):
            if scratch.strip_of[k] < 0 or scratch.fills[scratch.strip_of[k]] < _WORDS:
                synapses[used] = synapses[k]
                used += 1
        if used > ends[0]:
            made[ends[1]] = group[run]
            made[ends[1]].start = ends[0]
            ends[0], ends[1] = used, ends[1] + 1


@scalar
def _write_strips(
    found: int,
    delay: int,
    synapses: Array,
    places: Array,
    scratch: Scratch,
    made: Array,
    ends: Array,
) -> None:
    last = -1
    for k in range(found):
        first = scratch.touched[k] * STRIP
        own, twin = scratch.lanes[first : first + STRIP], places[first // LANES].twin
        if scratch.fills[scratch.touched[k]] >= _WORDS:
            if twin != last:
                head = made[ends[1]]
                head.start, head.tile, head.delay, head.form = ends[0], twin, delay, STRIPS
                last, ends[1] = twin, ends[1] + 1
            array_at(address_of(synapses, ends[0]), 1, np.uint32)[0] = first
            weights = array_at(address_of(synapses, ends[0] + 1), STRIP, np.int16)
            for lane in range(STRIP):
                weights[lane] = own[lane]
            ends[0] += _WORDS
        scratch.fills[scratch.touched[k]] = 0
        for lane in range(STRIP):
            own[lane] = 0


@kernel
def pack_band(
    table: tuple[Array, Array, Array], places: Array, scratch: Scratch, made: Array, ends: Array
) -> None:
    """Rewrite what `write_band` has written, with one more run for its end.

    The runs go into `made`. `ends` counts the words in use, and those runs.
    """
    (sizes, runs, synapses), first = table, 0
    for sender in range(sizes.shape[0]):
        for shard in range(sizes.shape[1]):
            last, before = first + sizes[sender, shard], ends[1]
            while first < last:
                stop, delay = first + 1, runs[first].delay
                while stop < last and runs[stop].delay == delay:
                    stop += 1
                found = _spread(runs[first : stop + 1], synapses, places, scratch)
                _keep_single(runs[first : stop + 1], synapses, scratch, made, ends)
                _write_strips(found, delay, synapses, places, scratch, made, ends)
                first = stop
            sizes[sender, shard] = ends[1] - before
