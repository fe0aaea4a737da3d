"""Adding synapses that lie close together by the vector. That is only for integers.

A strip is a word with the first of `STRIP` accumulators, and then a signed weight for each. A
negative weight is for the accumulator's twin, which is that of the neuron's other receptor.

A run of strips starts with two words: how many words earlier the first run with the same
accumulators starts, and its largest magnitude. Such runs are added together, in 16 bits.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import int64, uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at, bounded_sum, spread
from neurochip.support.arrays import Array

STRIP, HEAD_WORDS = 16, 2
STRIP_WORDS = 1 + STRIP // 2
_MOST_RUNS = 32
# Runs that wait to be added: where their strips start, and what they have in common.
PILE = np.dtype(
    [
        ("starts", int64, _MOST_RUNS),
        *((x, int64) for x in ("count", "like", "bound", "size", "twin")),
    ]
)


@intrinsic
def _add_weights(_: Any, sums: Any, twins: Any, starts: Any, count: Any, offset: Any) -> Any:
    """One strip of each of `count` runs, by address. A loop would be unrolled into scalars."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = (ir.VectorType(ir.IntType(bits), STRIP) for bits in (32, 16))
        listed = builder.inttoptr(arguments[2], ir.IntType(64).as_pointer())
        totals = [cgutils.alloca_once_value(builder, narrow(None)) for _ in range(2)]
        with cgutils.for_range(builder, arguments[3]) as loop:
            address = builder.add(builder.load(builder.gep(listed, [loop.index])), arguments[4])
            signed = builder.load(builder.inttoptr(address, narrow.as_pointer()), align=4)
            positive = builder.icmp_signed(">", signed, narrow(None))
            terms = builder.select(positive, signed, narrow(None)), signed
            for total, term in zip(totals, terms, strict=True):
                builder.store(builder.add(builder.load(total), term), total)
        up, net = map(builder.load, totals)
        for address, more in zip(arguments, (up, builder.sub(up, net)), strict=False):
            to = builder.inttoptr(address, wide.as_pointer())
            builder.store(
                builder.add(builder.load(to, align=4), builder.zext(more, wide)), to, align=4
            )
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), emit


@intrinsic
def _add_products(_: Any, sums: Any, twins: Any, weights: Any, count: Any, most: Any) -> Any:
    """One strip `count` times, by address. Each product has to fit in 32 bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = (ir.VectorType(ir.IntType(bits), STRIP) for bits in (32, 16))

        count, most = (spread(builder, value, wide) for value in arguments[3:])
        signed = builder.load(builder.inttoptr(arguments[2], narrow.as_pointer()), align=4)
        products = builder.mul(builder.sext(signed, wide), count)
        up = builder.select(builder.icmp_signed(">", signed, narrow(None)), products, wide(None))
        for address, more in zip(arguments, (up, builder.sub(up, products)), strict=False):
            to = builder.inttoptr(address, wide.as_pointer())
            total = bounded_sum(builder, builder.load(to, align=4), more, most)
            builder.store(total, to, align=4)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), emit


@scalar
def add_pile(address: int, inputs: Array) -> None:
    pile = array_at(address, 1, PILE)[0]
    first, count, twin = pile.starts[0], pile.count, pile.twin
    offset, size = 0, pile.size if count else 0
    while offset < size:
        at = address_of(inputs, int64(array_at(first + offset, 1, np.uint32)[0]))
        if count == 1:  # Apart, which compiles it without a loop.
            _add_weights(at, at + 4 * twin, address, 1, offset + 4)
        else:
            _add_weights(at, at + 4 * twin, address, count, offset + 4)
        offset += 4 * STRIP_WORDS
    pile.count = pile.bound = 0


@scalar
def pile_up(address: int, first: int, last: int, twin: int, inputs: Array) -> None:
    """Take the run between two addresses. Those that it cannot be added with are added now."""
    pile, head = array_at(address, 1, PILE)[0], array_at(first, HEAD_WORDS, np.uint32)
    like, largest, start = first - 4 * int64(head[0]), int64(head[1]), first + 4 * HEAD_WORDS
    if like != pile.like or pile.bound + largest >= 2**16 or pile.count == _MOST_RUNS:
        add_pile(address, inputs)
        pile.like, pile.size, pile.twin = like, last - start, twin
    pile.starts[uint64(pile.count)] = start
    pile.count += 1
    pile.bound += largest


@scalar
def add_repeatedly(first: int, last: int, twin: int, count: int, inputs: Array, most: Any) -> None:
    """The `count` of a graded spike is its value, which may be negative."""
    fits = int64(array_at(first, HEAD_WORDS, np.uint32)[1]) * abs(count) < 2**30
    for strip in range(first + 4 * HEAD_WORDS, last, 4 * STRIP_WORDS):
        at = int64(array_at(strip, 1, np.uint32)[0])
        if fits:
            sums = address_of(inputs, at)
            _add_products(sums, sums + 4 * twin, strip + 4, count, int64(most))
            continue
        for lane, weight in enumerate(array_at(strip + 4, STRIP, np.int16)):
            to = at + lane + twin * (weight < 0)
            inputs[to] = min(inputs[to] + abs(int64(weight)) * count, most)
