"""The accumulators, and their division into tiles that each belong to one shard."""

import math
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.engines.cpu.kernels.folding import SQUARE
from neurochip.engines.cpu.kernels.records import (
    FOLD,
    LANES,
    PLACE,
    SUBTRACTS,
    TILE,
    UNGUARDED_FAN_IN,
)
from neurochip.engines.cpu.layout import Layout, padded
from neurochip.model.connectors.convolution import Convolution
from neurochip.support.arrays import Array


class Places:
    """`blocks` describes each block of accumulators, and `bases` each pathway's first, by delay.

    If it `packs`, a convolution has accumulators of its own, in which all channels of a place are
    neighbours. `positions` then has that of each neuron.
    """

    def __init__(self, circuit: Circuit, layout: Layout, packs: bool) -> None:
        self.count = layout.receptors * layout.neurons
        self.bases: dict[Pathway, Array] = {}
        self.positions: dict[Pathway, Array] = {}
        owner = np.searchsorted(layout.bounds, np.arange(0, layout.neurons, LANES), "right") - 1
        owners = [owner] * layout.receptors
        folds: list[tuple[int, ...]] = []
        fan_in = np.zeros(layout.neurons, np.int64)
        for pathway in circuit.pathways.values():
            fan_in[layout.span(circuit.groups[pathway.projection.post])] += pathway.stats.fan_in
        self.guarded = bool(fan_in.max(initial=0) > UNGUARDED_FAN_IN)
        self.packs = packs and not self.guarded
        pairs = [(0, layout.neurons, layout.neurons)] * (layout.receptors > 1)
        single: dict[tuple[str, str, int, int], int] = {}
        # By projection, the accumulators of each delay that another one's are subtracted from.
        shared: dict[tuple[str, int], int] = {}
        others = {x.projection.summed_with: x for x in circuit.pathways.values() if x.sum_shift}
        for pathway in sorted(
            circuit.pathways.values(), key=lambda x: bool(x.projection.summed_with)
        ):
            group, stats = circuit.groups[pathway.projection.post], pathway.stats
            first, size = layout.span(group).start, padded(group.population.size)
            target = pathway.receptor * layout.neurons + first
            span, width = size, 0
            if self.packs and layout.shards == 1 and (channels := _channels_of(pathway)):
                span, width = group.population.size // channels, channels + -channels % SQUARE
                channel, place = np.divmod(np.arange(group.population.size, dtype=np.int32), span)
                self.positions[pathway] = place * width + channel
                size = padded((span + -span % SQUARE) * width)
            self.bases[pathway] = np.full(stats.longest_delay + 1, target, np.int64)
            # Such sums are floored apart, one for each delay, before they join the rest.
            apart = pathway.sum_shift or width
            delays = {*range(stats.shortest_delay, stats.longest_delay + 1)} if apart else set()
            if minus := others.get(pathway.projection.label):
                delays.update(range(minus.stats.shortest_delay, minus.stats.longest_delay + 1))
            for delay in sorted(delays):
                rounds_up = group.population.cell.inputs[pathway.receptor].sign < 0
                self.bases[pathway][delay : delay + 1] = shared[pathway.projection.label, delay] = (
                    self.count
                )
                if (joined := shared.get((pathway.projection.summed_with, delay))) is not None:
                    folds.insert(0, (self.count, joined, first, span, SUBTRACTS, 0, 0))
                else:
                    folds.append(
                        (self.count, target, first, span, pathway.sum_shift, rounds_up, width)
                    )
                owners.append(np.resize(owner[first // LANES :], size // LANES))
                if (
                    key := (pathway.projection.pre, pathway.projection.post, delay, size)
                ) in single:
                    pairs.append((single.pop(key), self.count, size))
                else:
                    single[key] = self.count
                self.count += size
        self.folds = np.array(folds, FOLD)

        shard = np.concatenate([owner[:0], *owners])
        # Tiles restart with each receptor and shard, so that a source's runs are few and long.
        restarts = np.cumsum([0, *(part.size for part in owners)])
        restarts = np.union1d(restarts, np.flatnonzero(np.diff(shard)) + 1) * LANES
        starts = [np.arange(*span, TILE) for span in pairwise(restarts)]
        self.tile_starts = np.concatenate([restarts[:0], *starts])
        self.blocks = np.zeros(shard.size, PLACE)
        for one, other, size in pairs:
            for start, distance in ((one, other - one), (other, one - other)):
                self.blocks["twin"][start // LANES : (start + size) // LANES] = distance
        self.blocks["tile"] = (
            self.tile_starts.searchsorted(np.arange(0, self.count, LANES), "right") - 1
        )
        self.blocks["start"] = self.tile_starts[self.blocks["tile"]]
        own = (shard >= layout.own.start) & (shard < layout.own.stop)
        self.blocks["shard"] = np.where(own, shard - layout.own.start, -1)

    def bases_of(self, pathways: Collection[Pathway]) -> Array:
        """A row for each."""
        table = np.zeros((len(pathways), max(self.bases[x].size for x in pathways)), np.int64)
        for row, pathway in zip(table, pathways, strict=True):
            row[: self.bases[pathway].size] = self.bases[pathway]
        return table


def _channels_of(pathway: Pathway) -> int:
    """Those of a convolution that has enough to fill strips, or else 0."""
    written = pathway.projection.synapses
    if pathway.changes or pathway.projection.floored or not isinstance(written, Convolution):
        return 0
    whole = math.prod(written.output_shape) == pathway.stats.fan_in.size
    return len(written.kernel) if whole and len(written.kernel) >= SQUARE * written.groups else 0
