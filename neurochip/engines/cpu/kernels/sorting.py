"""Putting synapses into the order in which they are delivered."""

import numpy as np
from numpy import int64, uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.records import LANES
from neurochip.support.arrays import Array

Band = tuple[Array, Array, Array]  # post, weight and delay


@kernel
def scatter(pre: Array, block: Band, cursors: Array, ordered: Band) -> None:
    """A pass of a stable counting sort. `cursors` has where each sender's next synapse goes."""
    for k in range(pre.size):
        at = uint64(cursors[uint64(pre[k])])
        ordered[0][at], ordered[1][at], ordered[2][at] = block[0][k], block[1][k], block[2][k]
        cursors[uint64(pre[k])] += 1


@kernel
def take_places(rows: Array, cursors: Array, places: Array) -> None:
    """The same pass, giving where each synapse goes."""
    for k in range(rows.size):
        places[k] = cursors[rows[k]]
        cursors[rows[k]] += 1


@scalar
def sort_keys(keys: Array, count: int) -> None:
    """Shell's method, which allocates nothing."""
    gap = count
    while gap > 1:
        gap = (gap + 1) // 3
        for k in range(gap, count):
            key, at = keys[k], k
            while at >= gap and keys[at - gap] > key:
                keys[at] = keys[at - gap]
                at -= gap
            keys[at] = key


@kernel
def write_band(
    band: Band,
    starts: Array,
    bases: Array,
    places: Array,
    tile_starts: Array,
    scratch: tuple[Array, Array, Array],
    table: tuple[Array, Array, Array],
) -> int:
    """Write some senders' synapses by shard and bucket (delay and tile).

    Pathway p has the synapses from `starts[p, i]` to `starts[p, i + 1]` of sender i, and `bases[p]`
    has its first accumulator for each delay. `places` describes each block of accumulators.
    `counts` is zeros before and after. `sizes` counts the runs of each sender and shard.
    Returns the number of runs.
    """
    (post, weight, delay), (counts, buckets, keys), (sizes, runs, synapses) = band, scratch, table
    tiles, run, used = tile_starts.size, 0, 0
    for sender in range(starts.shape[1] - 1):
        found = 0
        for pathway in range(starts.shape[0]):
            for k in range(uint64(starts[pathway, sender]), uint64(starts[pathway, sender + 1])):
                accumulator = uint64(bases[pathway, uint64(delay[k])] + post[k])
                place = places[accumulator // uint64(LANES)]
                bucket = uint64(delay[k] * tiles + place.tile)
                buckets[k], post[k] = bucket, accumulator - place.start
                if not counts[bucket]:
                    keys[found], found = int64(place.shard) << 32 | int64(bucket), found + 1
                counts[bucket] += 1
        sort_keys(keys, found)
        for key in keys[:found]:
            own, which = runs[run], np.uint32(key)
            own.start, own.delay, own.tile = used, which // tiles, tile_starts[which % tiles]
            counts[which], used, run = used, used + counts[which], run + 1
            sizes[sender, key >> 32] += 1
        for pathway in range(starts.shape[0]):
            for k in range(uint64(starts[pathway, sender]), uint64(starts[pathway, sender + 1])):
                synapse = synapses[counts[buckets[k]]]
                counts[buckets[k]] += 1
                synapse.target, synapse.weight = post[k], weight[k]
        for key in keys[:found]:
            counts[np.uint32(key)] = 0
    return run
