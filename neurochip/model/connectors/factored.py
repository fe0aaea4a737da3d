"""The synapses between two populations, kept as the encoders and decoders that they come from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy import uint64

from neurochip.model.connectivity import Connectivity, Synapses, in_blocks
from neurochip.support.arrays import Array, for_kernel


@dataclass(frozen=True, eq=False)
class Factored(Connectivity):
    """Those of the product of two CSR matrices, with a row for each receiver, that have one sign.

    Each of the `taps` is a delay in ms and a factor, and gives `counts` synapses. A charge is
    multiplied by its receiver's share and its tap's factor, and then by `worth` for its weight.
    """

    encoders: Any
    decoders: Any
    shares: Array
    sign: int
    taps: Sequence[tuple[float, float]]
    counts: Sequence[int]
    worth: float

    @property
    def most_synapses(self) -> int:
        return sum(self.counts)

    def blocks(self) -> Iterator[Synapses]:
        total, at = self.most_synapses, 0
        # The kernel writes one past its last.
        pre, post, weight = (np.empty(total + 1, x) for x in (np.int32, np.int32, float))
        for (_, factor), count in zip(self.taps, self.counts, strict=True):
            numbers = float(self.sign), float(factor), float(self.worth)
            given = _arrays(self.encoders), _arrays(self.decoders), for_kernel(self.shares, float)
            _kernel()(*given, self.decoders.shape[1], numbers, (pre[at:], post[at:], weight[at:]))
            at += count
        delays = [delay for delay, _ in self.taps]
        delay = np.repeat(delays, self.counts) if delays[1:] else delays[0]
        return in_blocks(
            Synapses(pre[:total], post[:total], weight[:total], np.broadcast_to(delay, total))
        )


def _arrays(matrix: Any) -> tuple[Array, ...]:
    given = matrix.indptr, matrix.indices, matrix.data
    return tuple(map(for_kernel, given, (np.int64, np.int32, float)))


@cache
def _kernel() -> Any:
    """Describing a network does not wait for Numba."""
    from neurochip.support.jit import jit

    return jit(_multiply)


def _multiply(left: Any, right: Any, shares: Array, senders: int, numbers: Any, made: Any) -> None:
    """In the order of SciPy's product, on which rounding that keeps sums depends."""
    (sign, factor, worth), (pre, post, weight) = numbers, made
    sums, met, order = (
        np.zeros(senders),
        np.zeros(senders, np.uint8),
        np.empty(senders + 1, np.int32),
    )
    count = 0
    for row in range(shares.size):
        found = 0
        for k in range(left[0][row], left[0][row + 1]):
            inner, value = left[1][k], left[2][k]
            for at in range(uint64(right[0][inner]), uint64(right[0][inner + 1])):
                order[uint64(found)] = sender = right[1][at]
                sums[uint64(sender)] += value * right[2][at]
                found += 1 - met[uint64(sender)]
                met[uint64(sender)] = 1
        for k in range(found):
            own, to = uint64(order[uint64(found - 1 - k)]), uint64(count)
            charge = sums[own] * shares[row]
            pre[to], post[to], weight[to] = own, row, charge * factor * worth
            count += sign * factor * charge > 0
            sums[own] = met[own] = 0
