"""The flat synapse table, holding only what the routing tables carry to this process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.engines.cpu.bands import Carriage, bands
from neurochip.engines.cpu.kernels.packing import MOST_GROWTH, Packing, lie_close, pack_band
from neurochip.engines.cpu.kernels.records import GUARDED, PLAIN, RUN, synapse_of
from neurochip.engines.cpu.kernels.sorting import Band, write_band
from neurochip.engines.cpu.kernels.strips import STRIP
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.places import Places
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.threads import ahead

MOST_SYNAPSES = 2**32 - 1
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
        if not pathway.changes and own.start < own.stop:
            by_source[pathway.projection.pre][pathway] = own
            total += int(pathway.stats.fan_in[own].sum())
    _require_room(total)
    places, synapses = (
        Places(circuit, layout, packs),
        np.empty(total + total // 8, synapse_of(weight)),
    )
    row_sizes = np.zeros((layout.neurons, len(layout.own)), np.uint32)
    degrees = np.zeros((3, layout.neurons), np.int64)

    def jobs() -> Iterator[Callable[[], _Written]]:
        for label in filter(by_source.get, by_source):
            group, pathways = circuit.groups[label], by_source[label]
            span, bases = layout.span(group), places.bases_of(pathways)
            for first, starts, band in bands(
                pathways, weight, carriage, places.positions, degrees[:, span]
            ):
                sizes = row_sizes[span][first : first + starts.shape[1] - 1]
                yield partial(_write, band, starts, bases, places, sizes, synapses.dtype)

    # Pages that are never written take no memory.
    runs, used = [], 0
    for own_runs, words in ahead(jobs()):
        _require_room(end := used + words.size)
        if end > synapses.size:  # thin strips, or a damaged table that delivers a packet twice
            synapses = np.resize(synapses, 2 * end)
        own_runs["start"] += np.uint32(used)
        synapses[used:end], used = words, end
        runs.append(own_runs)
    all_runs = np.concatenate([*runs, np.array([(used, 0, 0, 0)], RUN)], dtype=RUN)
    rows = np.append(0, np.cumsum(row_sizes)).astype(np.uint32)
    return SynapseTable(rows, all_runs, synapses[:used], places.folds, places.count, degrees)


def _write(
    band: Band, starts: Array, bases: Array, places: Places, sizes: Array, word: Any
) -> _Written:
    own = np.empty(band[0].size, word)
    counts = np.zeros(bases.shape[1] * places.tile_starts.size, np.uint32)
    scratch = counts, np.empty(own.size, np.uint32), np.empty(own.size + 1, np.int64)
    runs, tiles = np.empty(own.size + 1, RUN), (places.blocks, places.tile_starts)
    runs = runs[: write_band(band, starts, bases, *tiles, scratch, (sizes, runs, own)) + 1]
    runs["start"][-1], runs["form"] = own.size, GUARDED if places.guarded else PLAIN
    if not (places.packs and lie_close(own)):
        return runs[:-1].copy(), own
    lanes, fills = np.zeros(places.count, np.int16), np.zeros(places.count // STRIP, np.int32)
    touched, strip_of = np.empty((2, own.size + 1), np.int32)
    packed, words = np.empty(own.size + 1, RUN), np.empty(MOST_GROWTH * own.size, word)
    latest, ends = np.full(sizes.shape[1], -1), np.zeros(2, np.int64)
    packing = Packing(places.blocks, lanes, fills, touched, strip_of, latest, packed, words, ends)
    pack_band((sizes, runs, own), packing)
    return packed[: ends[0]].copy(), words[: ends[1]]


def _require_room(count: int) -> None:
    if count > MOST_SYNAPSES:
        cause = f"One process would hold {count} synapses, and can hold {MOST_SYNAPSES}."
        raise Refusal("the network is too large to emulate", cause, "Use more MPI ranks.")
