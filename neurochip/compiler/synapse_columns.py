"""A pathway's synapses as whole columns, in memory or in a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurochip.model.connectivity import BLOCK_SIZE, Connectivity, Synapses
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError
from neurochip.support.jit import jit


@jit
def _fill_senders(rows: Array, start: int, sender: int, pre: Array) -> None:
    low = 0
    while low < pre.size:
        high = min(rows[sender + 1] - start, pre.size)
        for k in range(np.uint64(low), np.uint64(high)):
            pre[k] = sender
        low, sender = high, sender + 1


@dataclass(frozen=True, eq=False)
class Columns(Connectivity):
    """`columns` holds those of `Synapses`, each with one value or one for each synapse.

    Synapses that are ordered by sender have `rows` in place of `pre`: sender i has those from
    `rows[i]` to `rows[i + 1]`. A column that has `limits` is checked whenever it is read.
    """

    count: int
    columns: Mapping[str, Any]
    rows: Array | None = None
    limits: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    def blocks(self) -> Iterator[Synapses]:
        for start in range(0, self.count, BLOCK_SIZE):
            yield self.between(start, min(start + BLOCK_SIZE, self.count))

    @property
    def by_sender(self) -> bool:
        return self.rows is not None

    def between(self, start: int, stop: int) -> Synapses:
        if self.rows is None:
            pre = self._read("pre", start, stop, np.int32)
        else:
            pre = np.empty(stop - start, np.int32)
            _fill_senders(self.rows, start, self.rows.searchsorted(start, "right") - 1, pre)
        weight = np.promote_types(self.columns["weight"].dtype, np.uint16)
        types = {"post": np.int32, "weight": weight, "delay": np.uint16}
        return Synapses(pre, *(self._read(name, start, stop, x) for name, x in types.items()))

    def _read(self, name: str, start: int, stop: int, dtype: Any) -> Array:
        column = self.columns[name]
        values = column[start:stop] if column.shape == (self.count,) else column[:]
        if name in self.limits and values.size:
            least, most = self.limits[name]
            if values.min() < least or values.max() > most:
                cause = f"A synapse's {name} is out of range."
                raise ModelError("the stored synapses are damaged", cause, "Compile them again.")
        values = values.astype(dtype, copy=False)
        return values if values.size == stop - start else np.broadcast_to(values, stop - start)
