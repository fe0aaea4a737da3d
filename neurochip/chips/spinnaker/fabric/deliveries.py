"""The rows and synapses that each spike makes SpiNNaker's cores work through."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from neurochip.chips.spinnaker.fabric.chores import doses, helpers_of, is_bare, learns
from neurochip.chips.spinnaker.fabric.cycles import CoreOp
from neurochip.chips.spinnaker.fabric.keys import Keys
from neurochip.chips.spinnaker.history import HISTORY
from neurochip.mapper.activity import current_edges
from neurochip.mapper.graph import Edge, Graph
from neurochip.mapper.mapping import Mapping
from neurochip.model.connectivity import Column, Synapses
from neurochip.support.arrays import Array
from neurochip.support.jit import jit

_STATIC, _PLASTIC, _DOSE, _BARE = range(4)
# A synapse's code: its kind, whether it has any weight, its receptor, and its delay in the ring.
_FILLS, _RECEPTOR_FROM, _DELAY_FROM = 4, 3, 16


class _Count(IntEnum):
    """The operations that are counted here. Numba's cache would miss a change to `CoreOp`."""

    filled_place = 0
    listed = 1
    displaced = 2
    hit = 3
    row = 4
    reused_row = 5
    synapse = 6
    plastic_row = 7
    plastic_synapse = 8
    pairing = 9
    depression = 10
    dose_row = 11
    dose = 12
    displacing_dose = 13


class _Table(NamedTuple):
    """The synapses of key k are those from `start[k]` to `start[k + 1]`."""

    start: Array
    post: Array
    code: Array
    # (sender, neuron core, kind): the matrices, each of which has a row for every key.
    matrices: Array
    # For each sender, the neuron cores that fetch rows for a key even if it has no synapse there.
    first_unfiltered: Array
    unfiltered: Array
    # For each neuron: its core, where its ring buffer starts, and the slots of each receptor.
    core: Array
    ring: Array
    slots: Array
    # For each neuron that learns, its row of the history. Otherwise -1.
    learner: Array
    sender: Array
    taker: Array


class _Memory(NamedTuple):
    # The last step for which each place of the ring buffers was filled.
    stamps: Array
    # (step modulo the most slots, core): the places that are filled.
    filled: Array
    # The steps of each learner's last events, from the newest, and then -1.
    history: Array
    # The step in which each key was last sent.
    last: Array


class Deliveries:
    """It keeps 8 bytes for each synapse, of the last version of each projection."""

    def __init__(self, mapping: Mapping, graph: Graph, keys: Keys) -> None:
        edges, cores = current_edges(graph), len(mapping.cores)
        slots = np.array([max(core.slots, 1) for core in mapping.cores])[keys.core]
        places = slots * keys.of_neurons([node.receptors for node in graph.nodes])

        def blocks(*unread: Column) -> Iterator[tuple[int, Synapses, Array, Array, Array]]:
            for number, edge in enumerate(edges):
                for block in edge.synapses.without(*unread).blocks():
                    post = keys.first[edge.post] + block.post
                    stage, delay = np.divmod(block.delay.astype(np.int64) - 1, slots[post])
                    key = keys.first[edge.pre] + block.pre + stage * keys.neurons
                    yield number, block, key, post, delay + 1

        start = np.zeros(keys.sender.size + 1, np.int64)
        for _, _, key, _, _ in blocks("weight"):
            np.add.at(start[1:], key, 1)
        np.cumsum(start, out=start)
        posts, codes = np.empty((2, start[-1]), np.int32)
        free, matrices = start.copy(), np.zeros((cores, cores, 4), np.int16)
        counted = np.full((cores, cores), -1, np.int32)
        for number, block, key, post, delay in blocks():
            edge = edges[number]
            kind = _kind(edge)
            at = _appended(key, free)
            fills = (block.weight != 0) * _FILLS
            posts[at] = post
            codes[at] = delay << _DELAY_FROM | edge.receptor << _RECEPTOR_FROM | fills | kind
            pairs = keys.sender[key], keys.core[post]
            matrices[*pairs, kind] += counted[pairs] != number
            counted[pairs] = number

        # The filter lets every key of a sender with rows that learn pass, since none is empty.
        passing = matrices[..., _PLASTIC] + matrices[..., _DOSE] > 0
        # A core that rewires has no filter.
        rewired = {edge.post for edge in edges if edge.rewiring}
        passing |= (matrices[..., _STATIC] > 0) & [core.node in rewired for core in mapping.cores]
        _add_deployed(mapping, matrices, passing)
        senders, unfiltered = np.nonzero(passing)
        rows = matrices, senders.searchsorted(np.arange(cores + 1)), unfiltered.copy()
        learning = {edge.post for edge in edges if learns(edge) or doses(edge)}
        lists = keys.of_neurons([k in learning for k in range(len(graph.nodes))])
        learner = np.where(lists, lists.cumsum() - 1, -1)
        ring = places.cumsum() - places
        self._places = int(places.sum())
        self._table = _Table(
            start, posts, codes, *rows, keys.core, ring, slots, learner, keys.sender, keys.taker
        )

    def reset(self) -> None:
        table = self._table
        self._state = _Memory(
            np.zeros(self._places, np.int32),
            np.zeros((table.slots.max(), len(table.taker)), np.int32),
            np.full((table.learner.max() + 1, HISTORY + 1), -1, np.int64),
            np.zeros(table.sender.size, np.int64),
        )

    def count(self, counts: Array, start: int, step: Array, key: Array, count: Array) -> None:
        """Fill in (steps, cores, operations) for the keys that are sent, in the order of steps."""
        bounds = step.searchsorted(np.arange(len(counts) + 1))
        own = np.zeros((*counts.shape[:2], len(_Count)), np.float32)
        _deliver(self._table, self._state, own, start, bounds, key, count)
        counts[..., [CoreOp[each.name] for each in _Count]] = own


def _kind(edge: Edge) -> int:
    if learns(edge):
        return _BARE if is_bare(edge) else _PLASTIC
    return _DOSE if doses(edge) else _STATIC


def _add_deployed(mapping: Mapping, matrices: Array, passing: Array) -> None:
    """The synapses of weight zero that a deployed folder gives each synapse core that learns."""
    from_sources = np.array([core.role != "neuron" for core in mapping.cores])
    for home in helpers_of(mapping.cores):
        if (plastic := matrices[:, home, _PLASTIC] + matrices[:, home, _BARE] > 0).any():
            matrices[:, home, _STATIC] += plastic & from_sources
            passing[home, home] |= matrices[home, home].any()


@jit
def _appended(key: Array, free: Array) -> Array:
    at = np.empty(key.size, np.int64)
    for k in range(key.size):
        at[k] = free[key[k]]
        free[key[k]] += 1
    return at


@jit
def _list(events: Array, now: int) -> bool:
    """Put an event in a neuron's history. True if that was full."""
    full = events[HISTORY - 1] >= 0
    for k in range(HISTORY - 1, 0, -1):
        events[k] = events[k - 1]
    events[0] = now
    return full


@jit
def _fetch(counts: Array, matrices: Array, times: int, combined: bool) -> None:
    """A core fetches a row from each of a sender's matrices, even one that is empty."""
    rows = matrices[_STATIC] + matrices[_PLASTIC] + matrices[_DOSE] + matrices[_BARE]
    # A combined core keeps its last row, for a spike that needs just that again.
    reused = (times - 1) * (rows == 1 and combined)
    counts[_Count.hit.value] += times
    counts[_Count.row.value] += times * rows - reused
    counts[_Count.reused_row.value] += reused
    counts[_Count.plastic_row.value] += times * matrices[_PLASTIC]
    counts[_Count.dose_row.value] += times * matrices[_DOSE]


@jit
def _deliver(
    table: _Table,
    state: _Memory,
    counts: Array,
    start: int,
    bounds: Array,
    keys: Array,
    sent: Array,
) -> None:
    stamps, filled, history, last = state
    # For each core, the last key that fetched rows, and the last bare row that it wrote back.
    fetched, written = np.full(len(table.taker), -1), np.full(len(table.taker), -1)
    for step in range(len(counts)):
        now, own = start + step, counts[step]
        for core in range(len(own)):
            own[core, _Count.filled_place.value] = filled[now % len(filled), core]
            filled[now % len(filled), core] = 0
        for k in range(bounds[step], bounds[step + 1]):
            if keys[k] < table.core.size and table.learner[keys[k]] >= 0:
                core = table.taker[table.core[keys[k]], table.core[keys[k]]]
                own[core, _Count.listed.value] += 1
                own[core, _Count.displaced.value] += _list(history[table.learner[keys[k]]], now)
        for k in range(bounds[step], bounds[step + 1]):
            key, times, sender = keys[k], sent[k], table.sender[keys[k]]
            for home in table.unfiltered[
                table.first_unfiltered[sender] : table.first_unfiltered[sender + 1]
            ]:
                core, fetched[home] = table.taker[sender, home], k
                _fetch(own[core], table.matrices[sender, home], times, core == home)
            for at in range(table.start[key], table.start[key + 1]):
                post, code = table.post[at], table.code[at]
                home, kind, delay = table.core[post], code & 3, code >> _DELAY_FROM
                core = table.taker[sender, home]
                if fetched[home] != k:
                    fetched[home] = k
                    _fetch(own[core], table.matrices[sender, home], times, core == home)
                if kind == _DOSE:
                    own[core, _Count.dose.value] += times
                    for _ in range(times):
                        full = _list(history[table.learner[post]], now)
                        own[core, _Count.displacing_dose.value] += full
                    continue
                slots, receptor = (
                    table.slots[post],
                    (code & (1 << _DELAY_FROM) - 1) >> _RECEPTOR_FROM,
                )
                place = table.ring[post] + receptor * slots + (now + delay & slots - 1)
                if (code & _FILLS or kind != _STATIC) and stamps[place] != now + delay:
                    filled[now + delay & len(filled) - 1, home] += 1
                    stamps[place] = now + delay
                if kind == _STATIC:
                    own[core, _Count.synapse.value] += times
                    continue
                if kind == _BARE and written[home] != k << _DELAY_FROM | receptor:
                    written[home] = k << _DELAY_FROM | receptor
                    own[core, _Count.plastic_row.value] += times
                # It takes in the events that have reached it since the last spike.
                own[core, _Count.plastic_synapse.value] += times
                learner, seen = table.learner[post], False
                for event in range(HISTORY):
                    time = history[learner, event]
                    if 0 < time <= now - delay:
                        seen = True
                        if time <= last[key] - delay:
                            break
                        own[core, _Count.pairing.value] += 1
                own[core, _Count.depression.value] += times * seen
            last[key] = now
