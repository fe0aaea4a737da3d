"""A model as linear links from sources (columns) to sinks (rows), and folding its pass-throughs."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from neurochip.nengo.cells import EnsembleCells
from neurochip.support.arrays import Array, Values

# The synapses that a signal passes, in order.
Chain = tuple[Any, ...]
Links = dict[Chain, sparse.csr_array]


@dataclass(frozen=True, eq=False)
class Hosted:
    """In a chain, a connection whose synapse only the host can apply."""

    connection: Any


@dataclass(frozen=True, eq=False)
class ChipInlet:
    """A sink on the chip. `encoders` has a row for each neuron: its current for each value.

    `radius` is the size of the values, or None if it is not known.
    """

    cells: EnsembleCells
    neurons: slice
    encoders: Any
    radius: float | None
    # The `Placed` ensemble whose value this is, if any.
    placed: Any = None


@dataclass(frozen=True, eq=False)
class Outlet:
    """A source on the chip. `decoders` has a column for each neuron: its spike's value.

    `reach` is how large each value gets, if that is known.
    """

    cells: EnsembleCells
    neurons: slice
    decoders: Any
    reach: Values = 0.0


@dataclass(frozen=True, eq=False)
class Unit:
    """Work for the host, which reads the sink and writes the source that share its key.

    `start(seed)` gives a function of the time and the input. `opaque` code may have effects that
    no link shows. A `constant` unit gives the same at every step.
    """

    name: str
    start: Callable[[int], Callable[[float, Array], Values]]
    opaque: bool = False
    constant: bool = False


def passing_on(name: str) -> Unit:
    return Unit(name, lambda seed: lambda time, values: values)


@dataclass(eq=False)
class LinearGraph:
    # The steps by which the spikes of cells with a refractory period leave late on the chip.
    hold_latency: int = 0
    cells: list[EnsembleCells] = field(default_factory=list)
    inlets: dict[Hashable, ChipInlet] = field(default_factory=dict)
    outlets: dict[Hashable, Outlet] = field(default_factory=dict)
    units: dict[Hashable, Unit] = field(default_factory=dict)
    rows: dict[Hashable, Array] = field(default_factory=dict)
    columns: dict[Hashable, Array] = field(default_factory=dict)
    height: int = 0
    width: int = 0
    _passing: dict[Hashable, str] = field(default_factory=dict)
    _links: dict[Chain, list[tuple[Array, Array, Array]]] = field(default_factory=dict)
    _labels: set[str] = field(default_factory=lambda: {"input"})

    def add(self, cells: EnsembleCells) -> EnsembleCells:
        """The label gets a number if it is taken."""
        cells.label = self.label(cells.label)
        self.cells.append(cells)
        return cells

    def latency(self, cells: EnsembleCells) -> int:
        return self.hold_latency if np.any(cells.refractory) else 0

    def label(self, wanted: str) -> str:
        label, number = wanted, 1
        while label in self._labels:
            number += 1
            label = f"{wanted} {number}"
        self._labels.add(label)
        return label

    def sink(self, key: Hashable, size: int) -> Array:
        self.rows[key], self.height = np.arange(size) + self.height, self.height + size
        return self.rows[key]

    def source(self, key: Hashable, size: int) -> Array:
        self.columns[key], self.width = np.arange(size) + self.width, self.width + size
        return self.columns[key]

    def inlet(self, key: Hashable, inlet: ChipInlet) -> Array:
        self.inlets[key] = inlet
        return self.sink(key, inlet.encoders.shape[1])

    def outlet(self, key: Hashable, outlet: Outlet) -> Array:
        self.outlets[key] = outlet
        return self.source(key, outlet.decoders.shape[0])

    def unit(self, key: Hashable, unit: Unit, size_in: int, size_out: int) -> None:
        self.units[key] = unit
        self.sink(key, size_in)
        self.source(key, size_out)

    def pass_through(self, key: Hashable, size: int, name: str = "") -> None:
        self._passing[key] = name
        self.sink(key, size)
        self.source(key, size)

    def link(self, rows: Array, columns: Array, matrix: Any = 1.0, synapse: Any = None) -> None:
        """A `matrix` of fewer than two dimensions is a diagonal."""
        if not sparse.issparse(matrix) and np.ndim(matrix) < 2:
            entry = rows, columns, np.broadcast_to(np.asarray(matrix, float), rows.shape)
        else:
            row, column, values = entries_of(matrix)
            entry = rows[row], columns[column], values
        self._links.setdefault(() if synapse is None else (synapse,), []).append(entry)

    def folded(self) -> Links:
        """The links between real sources and sinks. A loop of pass-throughs stays on the host."""
        links = {chain: matrix_of(x, self.height, self.width) for chain, x in self._links.items()}
        for key in self._looping(links):
            self.units[key] = passing_on(self._passing.pop(key))
        rows, columns = (joined(x[k] for k in self._passing) for x in (self.rows, self.columns))
        onward = matrix_of([(columns, rows, np.ones(rows.size))], self.width, self.height)
        real_rows, real_columns = _without(self.height, rows), _without(self.width, columns)
        feeding = {chain: onward @ matrix for chain, matrix in links.items()}
        frontier = {chain: real_rows @ matrix for chain, matrix in links.items()}
        done: Links = {}
        while frontier := {chain: x for chain, x in frontier.items() if x.nnz}:
            further: Links = {}
            for chain, matrix in frontier.items():
                _add(done, chain, matrix @ real_columns)
                for before, feed in feeding.items():
                    _add(further, before + chain, matrix @ feed)
            frontier = further
        return done

    def _looping(self, links: Links) -> list[Hashable]:
        keys = list(self._passing)
        among = self.adjacency(keys, links.values())
        _, parts = connected_components(among, connection="strong")
        looping = (np.bincount(parts)[parts] > 1) | (among.diagonal() > 0)
        return [key for key, loops in zip(keys, looping, strict=True) if loops]

    def adjacency(self, keys: list[Hashable], links: Iterable[Any]) -> sparse.csr_array:
        """Entry (i, j) is above zero if the source of key j feeds the sink of key i."""
        sinks, sources = np.full(self.height, -1), np.full(self.width, -1)
        for number, key in enumerate(keys):
            sinks[self.rows.get(key, [])] = sources[self.columns.get(key, [])] = number
        entries = []
        for matrix in links:
            row, column = matrix.nonzero()
            kept = (sinks[row] >= 0) & (sources[column] >= 0)
            entries.append((sinks[row[kept]], sources[column[kept]], np.ones(kept.sum())))
        return matrix_of(entries, len(keys), len(keys))

    def decoders(self) -> dict[EnsembleCells, sparse.csr_array]:
        """For each population, what a spike of each neuron adds to every column."""
        entries = defaultdict(list)
        for key, outlet in self.outlets.items():
            row, column, values = entries_of(outlet.decoders)
            neurons = column + (outlet.neurons.start or 0)
            entries[outlet.cells].append((self.columns[key][row], neurons, values))
        return {k: k.sent(matrix_of(x, self.width, k.size)) for k, x in entries.items()}


def joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, np.int64), *arrays])


def entries_of(matrix: Any) -> tuple[Array, Array, Array]:
    if sparse.issparse(matrix):
        listed = matrix.tocoo()
        return listed.row, listed.col, listed.data
    row, column = np.nonzero(matrix)
    return row, column, matrix[row, column]


def matrix_of(entries: list[Any], height: int, width: int) -> sparse.csr_array:
    """From lists of rows, columns and values. Repeated entries add up."""
    rows, columns, values = (joined(entry[k] for entry in entries) for k in range(3))
    matrix = sparse.csr_array((values.astype(float), (rows, columns)), shape=(height, width))
    matrix.eliminate_zeros()
    return matrix


def _without(size: int, dropped: Array) -> sparse.csr_array:
    kept = np.delete(np.arange(size), dropped)
    return matrix_of([(kept, kept, np.ones(kept.size))], size, size)


def _add(links: Links, chain: Chain, matrix: sparse.csr_array) -> None:
    if matrix.nnz:
        links[chain] = links[chain] + matrix if chain in links else matrix
