"""Sums that are accumulated apart, and then join the rest."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from neurochip.compiler.synapse_kernel import SUMMED_MOST
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.intrinsics import address_of, bounded_sum, spread
from neurochip.engines.cpu.kernels.records import SUBTRACTS
from neurochip.support.arrays import Array

SQUARE = 8


@intrinsic
def _fold_square(_: Any, source: Any, target: Any, strides: Any, rounding: Any) -> Any:
    """As `fold_sums` does, from the rows of a square of accumulators to the columns of another."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        row, most = ir.VectorType(word, SQUARE), ir.VectorType(word, SQUARE)([SUMMED_MOST] * SQUARE)

        def place(side: int, k: int) -> Any:
            offset = builder.mul(builder.extract_value(arguments[2], side), ir.IntType(64)(4 * k))
            return builder.inttoptr(builder.add(arguments[side], offset), row.as_pointer())

        def shuffled(first: Any, second: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(first, second, row(list(lanes)))

        def bounded(sums: Any) -> Any:
            return builder.select(builder.icmp_signed("<", sums, most), sums, most)

        rows = [builder.load(place(0, k), align=4) for k in range(SQUARE)]
        for k in range(SQUARE):
            builder.store(row(None), place(0, k), align=4)
        for bit in (1, 2, 4):  # Each round trades one bit of the row for that of the lane.
            for k in (k for k in range(SQUARE) if not k & bit):
                lanes = [SQUARE + x - bit if x & bit else x for x in range(SQUARE)]
                pair = rows[k], rows[k + bit]
                rows[k], rows[k + bit] = (shuffled(*pair, (x + n for x in lanes)) for n in (0, bit))
        offset, shift = (
            spread(builder, builder.extract_value(arguments[3], k), row) for k in (0, 1)
        )
        for k, sums in enumerate(rows):
            floored = builder.ashr(builder.add(bounded(sums), offset), shift)
            total = bounded_sum(builder, builder.load(place(1, k), align=4), floored, most)
            builder.store(total, place(1, k), align=4)
        return context.get_dummy_value()

    pair = types.UniTuple(types.int64, 2)
    return types.void(types.int64, types.int64, pair, pair), emit


@kernel
def fold_sums(folds: Array, inputs: Array, first: int, last: int) -> None:
    """Floor them, for neurons `first` to `last`. Only a lone shard has any with `channels`."""
    for fold in folds:
        if fold.shift == SUBTRACTS:
            for k in range(max(first - fold.first, 0), min(last - fold.first, fold.size)):
                inputs[fold.target + k] -= inputs[fold.source + k]
                inputs[fold.source + k] = 0
            continue
        offset, area, width = (
            (fold.rounds_up << fold.shift) - fold.rounds_up,
            fold.size,
            fold.channels,
        )
        if width:
            # What lies beyond the area or the last channel is zero, so it may be added anywhere.
            for place in range(0, area, SQUARE):
                for channel in range(0, width, SQUARE):
                    source = address_of(inputs, fold.source + place * width + channel)
                    target = address_of(inputs, fold.target + channel * area + place)
                    _fold_square(source, target, (width, area), (offset, fold.shift))
            continue
        for k in range(max(first - fold.first, 0), min(last - fold.first, fold.size)):
            floored = (min(np.int64(inputs[fold.source + k]), SUMMED_MOST) + offset) >> fold.shift
            inputs[fold.target + k] = min(inputs[fold.target + k] + floored, SUMMED_MOST)
            inputs[fold.source + k] = 0
