"""SpiNNaker's synaptic rows: one for each source neuron on each receiving core."""

from dataclasses import dataclass

import numpy as np

from neurochip.mapper.graph import Edge
from neurochip.support.arrays import Array
from neurochip.support.jit import jit

# Above this many possible rows, a counter for each would take too much memory.
MOST_COUNTERS = 1 << 25


@dataclass(frozen=True, eq=False)
class Rows:
    # (2, sending cores, receiving cores): the longest row that is direct, and that is delayed.
    longest: Array
    # For each sending core, the last stage of its delay core that a synapse needs.
    stages: Array


def measure_rows(edge: Edge, pre_core: Array, post_core: Array, slots: Array) -> Rows:
    """One pass over a projection. The arrays give each neuron's core and each core's slots."""
    sources, senders, receivers = pre_core.size, int(pre_core.max()) + 1, slots.size
    planes = 1 + int(edge.longest_delay > slots.min())
    # The core that owns each source's direct rows, and after those, its delayed ones.
    owner = np.concatenate([pre_core + plane * senders for plane in range(planes)])
    exact = owner.size * receivers <= MOST_COUNTERS
    counters = (_Counted if exact else _Bounded)(owner, 2 * senders, receivers)
    stages, last_stage = np.zeros(senders, np.int64), np.zeros(sources, np.int64)
    slot_bits, post_core = np.log2(slots).astype(np.int64), post_core.astype(np.int32)
    for block in edge.synapses.without("weight").blocks():
        source, core = np.array(block.pre, np.int32), post_core.take(block.post)
        if planes > 1:
            _delay(source, core, np.array(block.delay, np.int32), slot_bits, last_stage)
        counters.add(source, core)
    np.maximum.at(stages, pre_core, last_stage)
    return Rows(counters.longest().reshape(2, senders, receivers), stages)


@jit
def _delay(source: Array, core: Array, delay: Array, slot_bits: Array, last_stage: Array) -> None:
    """Moves the sources of delayed synapses to the second plane, and notes their stages."""
    for k in range(source.size):
        stage = (delay[k] - 1) >> slot_bits[core[k]]
        last_stage[source[k]] = max(last_stage[source[k]], stage)
        source[k] += last_stage.size * (stage > 0)


@jit
def _count(source: Array, core: Array, counts: Array) -> None:
    for k in range(source.size):
        counts[source[k], core[k]] += 1


@jit
def _lengthen(
    source: Array, core: Array, owner: Array, sent: Array, heard: Array, longest: Array
) -> None:
    """Raises the longest rows by a block that is ordered by source."""
    lengths, row = np.empty(source.size, np.int32), np.zeros(heard.size, np.int32)
    row_source = np.full(heard.size, -1, np.int32)
    for k in range(source.size):
        if row_source[core[k]] != source[k]:
            row_source[core[k]] = source[k]
            begun = sent[source[k]] and heard[core[k]]
            row[core[k]] = longest[owner[source[k]], core[k]] if begun else 0
        row[core[k]] += 1
        lengths[k] = row[core[k]]
    for k in range(source.size):
        longest[owner[source[k]], core[k]] = max(longest[owner[source[k]], core[k]], lengths[k])
        sent[source[k]] = heard[core[k]] = True


class _Counted:
    """A counter for every row."""

    def __init__(self, owner: Array, owners: int, receivers: int) -> None:
        self._owner, self._owners = owner, owners
        self._counts = np.zeros((owner.size, receivers), np.int32)

    def add(self, source: Array, core: Array) -> None:
        _count(source, core, self._counts)

    def longest(self) -> Array:
        longest = np.zeros((self._owners, self._counts.shape[1]), np.int32)
        order = np.argsort(self._owner, kind="stable")
        for owner, sources in enumerate(np.split(order, np.bincount(self._owner).cumsum()[:-1])):
            longest[owner] = self._counts[sources].max(axis=0)
        return longest


class _Bounded:
    """Counts rows block by block, and never gives too short a length.

    A row that an earlier block may have begun is taken to go on from the longest so far, which
    is rare where synapses come ordered by either neuron.
    """

    def __init__(self, owner: Array, owners: int, receivers: int) -> None:
        self._owner = owner
        self._longest = np.zeros((owners, receivers), np.int32)
        self._sent, self._heard = np.zeros(owner.size, bool), np.zeros(receivers, bool)

    def add(self, source: Array, core: Array) -> None:
        if (source[1:] < source[:-1]).any():
            order = np.argsort(source, kind="stable")
            source, core = source[order], core[order]
        _lengthen(source, core, self._owner, self._sent, self._heard, self._longest)

    def longest(self) -> Array:
        return self._longest
