"""The accumulators, and their division into tiles that each belong to one shard."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.engines.cpu.kernels.records import FOLD, LANES, PLACE, TILE, UNGUARDED_FAN_IN
from neurochip.engines.cpu.layout import Layout, padded
from neurochip.support.arrays import Array


class Places:
    """`blocks` describes each block of accumulators, and `bases` each pathway's first, by delay."""

    def __init__(self, circuit: Circuit, layout: Layout) -> None:
        self.count = layout.receptors * layout.neurons
        self.bases: dict[Pathway, Array] = {}
        owner = np.searchsorted(layout.bounds, np.arange(0, layout.neurons, LANES), "right") - 1
        owners, folds = [owner] * layout.receptors, []
        fan_in = np.zeros(layout.neurons, np.int64)
        pairs = [(0, layout.neurons, layout.neurons)] * (layout.receptors > 1)
        single: dict[tuple[str, str, int], int] = {}
        for pathway in circuit.pathways.values():
            group, stats = circuit.groups[pathway.projection.post], pathway.stats
            first, size = layout.span(group).start, padded(group.population.size)
            target = pathway.receptor * layout.neurons + first
            fan_in[layout.span(group)] += stats.fan_in
            self.bases[pathway] = np.full(stats.longest_delay + 1, target, np.int64)
            # Such sums are floored apart, one for each delay, before they join the rest.
            for delay in (
                range(stats.shortest_delay, stats.longest_delay + 1) if pathway.sum_shift else ()
            ):
                rounds_up = group.population.cell.inputs[pathway.receptor].sign < 0
                self.bases[pathway][delay] = self.count
                folds.append((self.count, target, first, size, pathway.sum_shift, rounds_up))
                owners.append(owner[first // LANES : (first + size) // LANES])
                if (key := (pathway.projection.pre, pathway.projection.post, delay)) in single:
                    pairs.append((single.pop(key), self.count, size))
                else:
                    single[key] = self.count
                self.count += size
        self.folds = np.array(folds, FOLD)
        self.guarded = bool(fan_in.max(initial=0) > UNGUARDED_FAN_IN)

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
