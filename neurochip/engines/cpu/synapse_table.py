"""The flat synapse table, holding only what the routing tables carry to this process."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway
from neurochip.compiler.synapse_columns import Columns
from neurochip.engines.cpu.kernels.records import GUARDED, PLAIN, RUN, synapse_of
from neurochip.engines.cpu.kernels.sorting import Band, scatter, write_band
from neurochip.engines.cpu.kernels.strips import STRIP, Scratch, lie_close, pack_band
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.places import Places
from neurochip.model.connectivity import BLOCK_SIZE, Synapses, ahead
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError, Refusal

# (pathway, block) -> how many times each synapse's packet reaches its core.
Carriage = Callable[[Pathway, Synapses], Array]
MOST_SYNAPSES = 2**32 - 1
# About this many synapses are sorted at a time, so that they stay in the cache.
_BAND = 1 << 18
# A band's runs, and the words that they count from.
_Written = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class SynapseTable:
    """`degrees` counts each neuron's synapses: those it has, those reached, and those missed.

    Among MPI ranks, each counts the synapses onto its own neurons.
    """

    rows: Array
    runs: Array
    synapses: Array
    folds: Array
    accumulators: int
    degrees: Array


def wire(
    circuit: Circuit, layout: Layout, weight: Any, carriage: Carriage | None, packs: bool
) -> SynapseTable:
    """If it `packs`, synapses that lie close together become strips."""
    by_source: dict[str, dict[Pathway, slice]] = {label: {} for label in circuit.groups}
    total = 0
    for pathway in circuit.pathways.values():
        own = layout.own_part(layout.span(circuit.groups[pathway.projection.post]))
        if not pathway.plastic and own.start < own.stop:
            by_source[pathway.projection.pre][pathway] = own
            total += int(pathway.stats.fan_in[own].sum())
    _require_room(total)
    places, synapses = Places(circuit, layout), np.empty(total, synapse_of(weight))
    packs &= not places.guarded
    row_sizes = np.zeros((layout.neurons, len(layout.own)), np.uint32)
    degrees = np.zeros((3, layout.neurons), np.int64)

    def jobs() -> Iterator[Callable[[], _Written]]:
        for label in filter(by_source.get, by_source):
            group, pathways = circuit.groups[label], by_source[label]
            span, bases = layout.span(group), places.bases_of(pathways)
            ordered = {x: _by_sender(x, group, own, weight) for x, own in pathways.items()}
            for first, starts, band in _bands(ordered, weight, carriage, degrees[:, span]):
                sizes = row_sizes[span][first : first + starts.shape[1] - 1]
                yield partial(_write, band, starts, bases, places, sizes, synapses.dtype, packs)
            del ordered

    # Pages that are never written take no memory.
    runs, used = [], 0
    for own_runs, words in _results(jobs(), total):
        _require_room(end := used + words.size)
        if end > synapses.size:  # a damaged table may deliver a packet twice
            synapses = np.resize(synapses, 2 * end)
        own_runs["start"] += np.uint32(used)
        synapses[used:end], used = words, end
        runs.append(own_runs)
    all_runs = np.concatenate([*runs, np.array([(used, 0, 0, 0)], RUN)], dtype=RUN)
    rows = np.append(0, np.cumsum(row_sizes)).astype(np.uint32)
    return SynapseTable(rows, all_runs, synapses[:used], places.folds, places.count, degrees)


def _results(jobs: Iterator[Callable[[], _Written]], synapses: int) -> Iterator[_Written]:
    """With many synapses, two jobs run while the next is made ready."""
    if synapses <= BLOCK_SIZE:
        yield from (job() for job in jobs)
        return
    with ThreadPoolExecutor(2) as pool:
        started = deque[Future[_Written]]()
        for job in jobs:
            started.append(pool.submit(job))
            if len(started) > 3:
                yield started.popleft().result()
        yield from (each.result() for each in started)


def _write(
    band: Band, starts: Array, bases: Array, places: Places, sizes: Array, word: Any, packs: bool
) -> _Written:
    own = np.empty(band[0].size, word)
    counts = np.zeros(bases.shape[1] * places.tile_starts.size, np.uint32)
    scratch = counts, np.empty(own.size, np.uint32), np.empty(own.size + 1, np.int64)
    runs, tiles = np.empty(own.size + 1, RUN), (places.blocks, places.tile_starts)
    runs = runs[: write_band(band, starts, bases, *tiles, scratch, (sizes, runs, own)) + 1]
    runs["start"][-1], runs["form"] = own.size, GUARDED if places.guarded else PLAIN
    if not (packs and lie_close(own)):
        return runs[:-1].copy(), own
    lanes, fills = np.zeros(places.count, np.int16), np.zeros(places.count // STRIP, np.int32)
    marks = Scratch(lanes, fills, *np.empty((2, own.size + 1), np.int32))
    packed, ends = np.empty(own.size, RUN), np.zeros(2, np.int64)
    pack_band((sizes, runs, own), places.blocks, marks, packed, ends)
    return packed[: ends[1]].copy(), own[: ends[0]]


def _require_room(count: int) -> None:
    if count > MOST_SYNAPSES:
        cause = f"One process would hold {count} synapses, and can hold {MOST_SYNAPSES}."
        raise Refusal("the network is too large to emulate", cause, "Use more MPI ranks.")


def _by_sender(pathway: Pathway, source: Group, own: slice, weight: Any) -> Columns:
    """The synapses onto the neurons `own`, with `rows`. Stored ones mostly are so already."""
    given, whole = pathway.synapses, own.stop - own.start == pathway.stats.fan_in.size
    if isinstance(given, Columns) and given.rows is not None and whole:
        return given
    blocks, rows = deque[Synapses](), np.zeros(source.population.size + 1, np.int64)
    for block in ahead(given.blocks(), pathway.stats.count):
        # The kernel indexes by delay, in a table that an earlier pass has sized.
        if block.delay.max(initial=0) > pathway.stats.longest_delay:
            cause = "It gives longer delays now than when it was compiled."
            remedy = "Let its connectivity give the same synapses on every pass."
            raise ModelError(f"{pathway.projection} has changed", cause, remedy)
        if not whole:
            kept = np.flatnonzero((block.post >= own.start) & (block.post < own.stop))
            block = Synapses(*(column[kept] for column in block))
        rows[1:] += np.bincount(block.pre, minlength=rows.size - 1)
        blocks.append(block)
    rows, types = np.cumsum(rows), _types(weight)
    columns, cursors = {name: np.empty(rows[-1], x) for name, x in types.items()}, rows.copy()
    while blocks:
        # Copies, so that the kernel is compiled for one kind of array.
        pre, *rest = map(np.array, blocks.popleft(), (np.int32, *types.values()))
        scatter(pre, tuple(rest), cursors, tuple(columns.values()))
    return Columns(int(rows[-1]), columns, rows)


def _types(weight: Any) -> dict[str, Any]:
    return {"post": np.int32, "weight": weight, "delay": np.uint16}


def _bands(
    ordered: Mapping[Pathway, Columns], weight: Any, carriage: Carriage | None, degrees: Array
) -> Iterator[tuple[int, Array, Band]]:
    """For each few senders: the first, and `starts` and `band` as `write_band` takes them."""
    rows: Array = np.array([columns.rows for columns in ordered.values()])
    ends = rows.sum(axis=0)
    degrees[:2] += np.diff(ends)
    cuts = np.unique(ends.searchsorted(np.arange(0, ends[-1], _BAND), "right") - 1)
    for first, last in pairwise([*cuts.tolist(), ends.size - 1]):
        blocks, starts, before = [], rows[:, first : last + 1].copy(), 0
        for own, (pathway, columns) in zip(starts, ordered.items(), strict=True):
            block = columns.between(int(own[0]), int(own[-1]))
            if carriage and block.pre.size and ((copies := carriage(pathway, block)) != 1).any():
                missed = np.bincount(block.pre[copies == 0] - first, minlength=last - first)
                block, had = Synapses(*(np.repeat(x, copies) for x in block)), np.diff(own)
                own[:] = block.pre.searchsorted(np.arange(first, last + 1))
                degrees[1:, first:last] += np.diff(own) - had, missed
            own += before - own[0]
            blocks.append(block)
            before = own[-1]
        post, weights, delay = (
            np.concatenate([getattr(block, name) for block in blocks], dtype=dtype)
            for name, dtype in _types(weight).items()
        )
        yield first, starts, (post, weights, delay)
