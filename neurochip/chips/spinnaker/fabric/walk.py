"""Following SpiNNaker's routing tables with every key that is sent."""

from collections.abc import Sequence

import numpy as np

from neurochip.chips.spinnaker.fabric.limits import limits_of
from neurochip.chips.spinnaker.fabric.tables import RoutingTables
from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import MOST_COPIES, Mapping, PacketCounts, neuron_cores
from neurochip.mapper.resources import bits_for
from neurochip.model.connectivity import Synapses
from neurochip.support.arrays import Array
from neurochip.support.jit import jit

_LINKS = 6


class RoutedReach:
    """A stream is the keys of one core that no mask tells apart, and is followed once."""

    def __init__(self, mapping: Mapping, tables: RoutingTables, graph: Graph) -> None:
        cores, colour_bits = mapping.cores, limits_of(mapping.target).colour_bits
        self._link_count = len(mapping.machine.links)
        self._certain: dict[tuple[int, int], int] = {}
        self._core_of = neuron_cores(mapping, graph)
        self._slot_bits = np.array([bits_for(core.slots) for core in cores], np.int64)
        compared = int(np.bitwise_or.reduce(tables.mask))
        sent = [np.zeros(0, np.int64)]
        for k, core in enumerate(cores):
            count = core.neurons.size * max(core.stages, 1) * (core.role != "synapse")
            keys = core.key + (np.arange(count) << colour_bits)
            sent.append(k << 32 | keys & compared)
        streams, stream_of = np.unique(np.concatenate(sent), return_inverse=True)
        self._sender = streams >> 32
        self._arrivals, self._crossings = _follow(mapping, tables, self._sender, streams % 2**32)
        self._heard = _through_synapse_cores(mapping, self._arrivals)

        # For each node, the stream of each stage and neuron. The last stage, like any that a
        # neuron lacks, has the stream that arrives nowhere.
        stages = [0] * len(graph.nodes)
        for core in cores:
            stages[core.node] = max(stages[core.node], core.stages)
        self._streams = [
            np.full((count + 2, node.size), streams.size)
            for count, node in zip(stages, graph.nodes, strict=True)
        ]
        own = np.split(stream_of, np.cumsum([keys.size for keys in sent]))[1:]
        for core, stream in zip(cores, own, strict=False):
            if core.role == "synapse":
                continue
            rows = slice(1, core.stages + 1) if core.role == "delay" else slice(0, 1)
            self._streams[core.node][rows, core.neurons] = stream.reshape(-1, core.neurons.size)
        # How often each neuron's spike reaches its delay core.
        self._fed = [np.zeros(node.size, np.int64) for node in graph.nodes]
        for k, core in enumerate(cores):
            if core.role == "delay":
                direct = self._streams[core.node][0, core.neurons]
                self._fed[core.node][core.neurons] = self._arrivals[direct, k]

    def copies(self, pre_node: int, post_node: int, block: Synapses) -> Array:
        pair = pre_node, post_node
        if pair not in self._certain:
            self._certain[pair] = self._certain_delay(*pair)
        if block.delay.max(initial=0) <= self._certain[pair]:
            return np.ones(block.pre.size, np.uint8)
        columns = block.pre, block.post, block.delay
        copies = np.empty(block.pre.size, np.uint8)
        _count(
            *(np.require(column, np.int32, ["C", "W"]) for column in columns),
            self._core_of[post_node],
            self._slot_bits,
            self._streams[pre_node],
            self._fed[pre_node],
            self._heard,
            copies,
        )
        return copies

    def _certain_delay(self, pre_node: int, post_node: int) -> int:
        """The delay up to which all of one node reaches all of the other exactly once."""
        cores, stages = np.unique(self._core_of[post_node]), 0
        for streams in self._streams[pre_node]:
            fed = not stages or np.all(self._fed[pre_node] == 1)
            if not (fed and np.all(self._heard[np.ix_(np.unique(streams), cores)] == 1)):
                break
            stages += 1
        return stages << int(self._slot_bits[cores].min())

    def traffic(self, spike_counts: Sequence[Array]) -> PacketCounts:
        sent = np.zeros(len(self._arrivals), np.int64)
        for streams, fed, counts in zip(self._streams, self._fed, spike_counts, strict=True):
            counts = np.asarray(counts, np.int64)
            for stage, stream in enumerate(streams[:-1]):
                np.add.at(sent, stream, counts * fed if stage else counts)
        spikes = np.zeros(self._slot_bits.size, np.int64)
        carried = np.zeros(self._link_count, np.int64)
        np.add.at(spikes, self._sender, sent[:-1])
        stream, link, copies = self._crossings
        np.add.at(carried, link, sent[stream] * copies)
        return PacketCounts(spikes, np.einsum("s,sc->c", sent, self._arrivals), carried)

    def receivers(self, node: int) -> tuple[Array, Array]:
        """The stream of each (stage, neuron), and the copies that each (stream, core) gets."""
        return self._streams[node][:-1], self._arrivals


def _through_synapse_cores(mapping: Mapping, arrivals: Array) -> Array:
    """A neuron core with synapse cores gets what reaches any of them, and nothing else."""
    helpers: dict[int, list[int]] = {}
    for k, core in enumerate(mapping.cores):
        if core.role == "synapse":
            helpers.setdefault(core.source, []).append(k)
    heard = arrivals.copy() if helpers else arrivals
    for served, own in helpers.items():
        heard[:, served] = np.minimum(arrivals[:, own].sum(axis=1), MOST_COPIES)
    return heard


@jit
def _count(
    pre: Array,
    post: Array,
    delay: Array,
    core_of: Array,
    slot_bits: Array,
    streams: Array,
    fed: Array,
    arrivals: Array,
    copies: Array,
) -> None:
    for k in range(pre.size):
        core = core_of[post[k]]
        stage = min(max(delay[k] - 1, 0) >> slot_bits[core], len(streams) - 1)
        sent = 1 + (stage > 0) * (fed[pre[k]] - 1)
        copies[k] = min(sent * arrivals[streams[stage, pre[k]], core], MOST_COPIES)


def _follow(
    mapping: Mapping, tables: RoutingTables, sender: Array, keys: Array
) -> tuple[Array, Array]:
    """Arrivals by (stream, core), and a column (stream, link, copies) for each link crossed."""
    machine, cores = mapping.machine, mapping.cores
    routers, link_numbers = len(machine.routers), machine.link_numbers
    core_at = np.full((routers, 32 - _LINKS), -1)
    for k, core in enumerate(cores):
        core_at[core.router, core.processor] = k
    processors = np.flatnonzero((core_at >= 0).any(axis=0))
    lookup = _Lookup(tables)
    arrivals = np.zeros((keys.size + 1, len(cores)), np.uint8)
    crossings = [np.zeros((3, 0), np.int64)]

    stream = np.arange(keys.size)
    router = np.array([core.router for core in cores], np.int64)[sender]
    default, copies = np.zeros_like(stream), np.ones_like(stream)
    # Without a loop no link is crossed twice, so this is enough for any stream to show its loop.
    allowance = np.full(keys.size, 2 * len(machine.links))
    while stream.size:
        route = lookup.routes(router, keys[stream], default)
        # Packets that meet at a router go on as one, so that loops cannot multiply the work.
        place, merged = np.unique(stream * routers + router, return_inverse=True)
        stream, router = np.divmod(place, routers)
        onward = []
        for bit in [*range(_LINKS), *(_LINKS + processors)]:
            leaving = np.bincount(merged, copies * (route >> bit & 1)).astype(np.int64)
            end = link_numbers[router, bit] if bit < _LINKS else core_at[router, bit - _LINKS]
            going = np.flatnonzero((leaving > 0) & (end >= 0))
            own, end, count = stream[going], end[going], np.minimum(leaving[going], MOST_COPIES)
            if bit < _LINKS:
                crossings.append(np.stack([own, end, count]))
                ahead = machine.neighbours[router[going], bit]
                onward.append(np.stack([own, ahead, np.full(own.size, 1 << bit), count]))
            else:
                arrivals[own, end] = np.minimum(arrivals[own, end] + count, MOST_COPIES)
        moving = np.concatenate(onward, axis=1)
        stream, router, default, copies = moving[:, allowance[moving[0]] > 0]
        allowance -= np.bincount(stream, minlength=keys.size)
    return arrivals, np.concatenate(crossings, axis=1)


class _Lookup:
    """The first entry that matches, found by a search among the entries of each mask."""

    def __init__(self, tables: RoutingTables) -> None:
        self._routes = np.append(tables.route, 0).astype(np.int64)
        router = np.repeat(np.arange(tables.start.size - 1), np.diff(tables.start))
        self._by_mask = []
        for mask in np.unique(tables.mask).tolist():
            entries = np.flatnonzero(tables.mask == mask)
            known, first = np.unique(router[entries] << 32 | tables.key[entries], return_index=True)
            self._by_mask.append((mask, known, entries[first]))

    def routes(self, router: Array, keys: Array, default: Array) -> Array:
        none = self._routes.size - 1
        first = np.full(keys.size, none)
        for mask, known, entries in self._by_mask:
            sought = router << 32 | keys & mask
            at = np.minimum(np.searchsorted(known, sought), known.size - 1)
            first = np.minimum(first, np.where(known[at] == sought, entries[at], none))
        return np.where(first < none, self._routes[first], default)
