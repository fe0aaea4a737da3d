"""How values reach a population: through full weights, or through one or two sets of relay cells.

Full weights join every pair of cells. Relay cells at the receiver take a synapse for each sender
and value. Where a dense transform mixes many narrow ensembles, that is still so many that only
coarse relays are affordable, and their noise costs the receiver some of its gain. So each source's
own values first pass relay cells too, and both sets can be fine ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neurochip.nengo import relays, timing
from neurochip.nengo.cells import EnsembleCells
from neurochip.nengo.graph import Chain, LinearGraph, Links, entries_of, matrix_of
from neurochip.support.arrays import Array

# Full weights give way to relay cells from this many synapses, if each cell has this many.
_MANY_SYNAPSES, _WIDE_FAN_IN = 100_000, 250
# So many synapses cost little beside the neuron that they belong to.
_FEW_SYNAPSES = 12
# A relay cell on Loihi hears no more cells than this, since a core has 4,096 input axons.
_MOST_SENDERS = 4000
# In radii: the mean jump of a current that is about two levels of a Loihi weight.
_LEAST_JUMP = 4e-4
# In radii: a spike that adds less is what rounding left of transforms that cancel.
_RESIDUE = 1e-10
_COARSE_CELLS, _FINE_CELLS = 2 * relays.COARSE.size, 2 * relays.FINE.size

# For each population, what each of its spikes adds to some values.
Senders = dict[EnsembleCells, Any]


@dataclass(frozen=True, eq=False)
class ValuePath:
    """What reaches some `rows` through one chain, and so many sets of relay cells."""

    rows: Array
    values: Senders
    chain: Chain
    relays: int
    need: timing.Need
    # From the graph's columns to the rows.
    transform: Any
    # The steps by which its senders' spikes leave late.
    late: int


class Router:
    """`relay` forces or forbids relay cells. None takes them where full weights are too many.

    On a chip whose weights are `coarse`, it also takes them where full weights are too small.
    """

    def __init__(
        self, graph: LinearGraph, links: Links, dt: float, relay: bool | None, coarse: bool
    ) -> None:
        self._graph, self._links, self._dt = graph, links, dt
        self._relay, self._coarse, self._decoders = relay, coarse, graph.decoders()
        self.radii, self._usual = np.full(graph.height, np.nan), np.full(graph.height, np.inf)
        for key, inlet in graph.inlets.items():
            self.radii[graph.rows[key]] = inlet.radius or np.nan
            if inlet.placed:
                self._usual[graph.rows[key]] = np.sqrt(np.square(inlet.placed.points).mean())
        self._reach = np.zeros(graph.width)
        for key, outlet in graph.outlets.items():
            self._reach[graph.columns[key]] = outlet.reach
        self._senders = _fan_in(self._decoders, graph.width)
        # The relay cells at the sources, and the columns that they carry.
        self._at_sources: Senders = {}
        self._carried = np.zeros(graph.width, bool)

    def paths(
        self, post: EnsembleCells, encoders: Any, rows: Array, chain: Chain
    ) -> list[ValuePath]:
        if not (own := self._links[chain][rows]).nnz:
            return []
        values = _through(own, self._decoders, self.radii[rows])
        fan_in = _fan_in(values, rows.size)
        # A value of unknown size has no scale for relay cells.
        carried = (fan_in > 0) & np.isfinite(self.radii[rows]) & (not post.summing)
        if self._relay is not None:
            carried &= self._relay
        elif carried.any():
            many = _are_too_many(encoders[:, rows[carried]], fan_in[carried])
            carried &= many or self._are_too_small(values, rows, carried, chain)
        paths = []
        for sets, part in ((1, carried), (0, (fan_in > 0) & ~carried)):
            if (at := np.flatnonzero(part)).size:
                some = {pre: x for pre, matrix in values.items() if (x := matrix[at]).nnz}
                # The correction of a loop needs the spikes of its own cells.
                if sets and post not in some:
                    sets += self._two_sets_pay(own[at], some, encoders[:, rows[at]])
                late = max((self._graph.latency(pre) + pre.behind for pre in some), default=0)
                need = timing.need_of(chain, self._dt, 1 + late + post.lag, sets)
                paths.append(ValuePath(rows[at], some, chain, sets, need, own[at], late))
        return paths

    def at_sources(self, path: ValuePath) -> Iterator[tuple[EnsembleCells, Any, relays.Relay]]:
        """The relays that a path still lacks, each with its source and the values it hears."""
        columns = self._columns(path.transform)
        columns = columns[~self._carried[columns]]
        self._carried[columns] = True
        for pre, decoders in self._decoders.items():
            if not (own := columns[np.diff(decoders.indptr)[columns] > 0]).size:
                continue
            heard, fastest = decoders[own], np.broadcast_to(2 * pre.busy, pre.size)
            # Its evaluation points may lie far inside the radius.
            most = (abs(heard) @ fastest + np.abs(heard @ fastest)) / 2
            radii = np.maximum(self._reach[own], most / relays.FINE[-1])
            made = relays.relay(f"relay from {pre.label}", radii, relays.FINE, self._dt)
            row, cell, value = entries_of(made.decoders)
            shape = self._graph.width, made.cells.size
            self._at_sources[made.cells] = matrix_of([(own[row], cell, value)], *shape)
            yield pre, heard, made

    def at_receiver(
        self, path: ValuePath, post: EnsembleCells, encoders: Any, cut_off: bool
    ) -> Iterator[tuple[Senders, relays.Relay]]:
        """Relays whose values add up to the path's, each with what it hears.

        The weights of a path that is `cut_off` are larger, and so is the noise that they bring.
        """
        values, radii = path.values, self.radii[path.rows]
        if path.relays == 2:
            values = _through(path.transform, self._at_sources, radii)
        # The largest that any one source makes each value.
        reach = abs(path.transform * self._reach).max(axis=1).toarray().ravel()
        radii, levels = np.maximum(radii, 1.25 * reach / relays.FINE[-1]), relays.FINE
        if not (path.relays == 2 or cut_off or _affords_fine(values, encoders)):
            noise = sum(x.power(2) @ np.broadcast_to(k.busy, k.size) for k, x in values.items())
            levels = relays.coarse_levels(np.sqrt(self._usual[path.rows] ** 2 + noise) / radii)
        for share in _shares(values) if self._coarse else [values]:
            yield share, relays.relay(f"relay to {post.label}", radii, levels, self._dt)

    def _columns(self, transform: Any) -> Array:
        """Those that it takes from the chip."""
        columns = np.unique(transform.indices)
        return columns[self._senders[columns] > 0]

    @cached_property
    def _receivers(self) -> Array:
        """For each column, how many populations it reaches."""
        graph, numbers = self._graph, dict[EnsembleCells, int]()
        entries = [
            (np.full(rows.size, numbers.setdefault(x.cells, len(numbers))), rows, 1 + 0 * rows)
            for key, x in graph.inlets.items()
            for rows in [graph.rows[key]]
        ]
        owners = matrix_of(entries, len(numbers), graph.height)
        reached = owners @ sum(abs(matrix) for matrix in self._links.values())
        return np.bincount(reached.indices, minlength=graph.width)

    def _two_sets_pay(self, transform: Any, values: Senders, encoders: Any) -> bool:
        """Whether one set of relays takes many synapses, and two fine sets take no more."""
        columns = self._columns(transform)
        senders = self._senders[columns]
        cells = _FINE_CELLS if _affords_fine(values, encoders) else _COARSE_CELLS
        one = cells * _ends(values, encoders)
        if one < _MANY_SYNAPSES or not self._reach[columns].all():
            return False
        if self._coarse and senders.max() > _MOST_SENDERS:
            return False
        ends = (senders / self._receivers[columns]).sum() + encoders.nnz
        return bool(_FINE_CELLS * (ends + _FINE_CELLS * transform[:, columns].nnz) <= one)

    def _are_too_small(self, values: Senders, rows: Array, carried: Array, chain: Chain) -> bool:
        if not self._coarse:
            return False
        scale = sparse.diags_array(np.where(carried, 1 / self.radii[rows], 0))
        sizes = np.abs(np.concatenate([(scale @ matrix).data for matrix in values.values()]))
        return sizes.mean() / (1 + timing.need_of(chain, self._dt, 1).decay) < _LEAST_JUMP


def _through(transform: Any, decoders: Senders, radii: Array) -> Senders:
    values = {pre: transform @ matrix for pre, matrix in decoders.items()}
    for matrix in values.values():
        least = np.repeat(_RESIDUE * radii, np.diff(matrix.indptr))
        matrix.data[np.abs(matrix.data) < least] = 0
        matrix.eliminate_zeros()
    return {pre: matrix for pre, matrix in values.items() if matrix.nnz}


def _fan_in(values: Senders, count: int) -> Array:
    return sum((np.diff(x.indptr) for x in values.values()), np.zeros(count, int))


def _ends(values: Senders, encoders: Any) -> int:
    """The synapses to and from a set of relay cells, if it had one for each value."""
    return encoders.nnz + sum(matrix.nnz for matrix in values.values())


def _affords_fine(values: Senders, encoders: Any) -> bool:
    neurons = int(np.count_nonzero(np.diff(encoders.indptr)))
    neurons += sum(np.unique(x.indices).size for x in values.values())
    return _FINE_CELLS * _ends(values, encoders) < max(_MANY_SYNAPSES, _FEW_SYNAPSES * neurons)


def _are_too_many(encoders: Any, fan_in: Array) -> bool:
    senders = sparse.csr_array((fan_in[encoders.indices], encoders.indices, encoders.indptr))
    each, relayed = senders.max(axis=1).data, _COARSE_CELLS * (fan_in.sum() + encoders.nnz)
    return each.mean() >= _WIDE_FAN_IN and each.sum() > max(_MANY_SYNAPSES, 3 * relayed)


def _shares(values: Senders) -> list[Senders]:
    """Partial sums, each of few enough senders. Each has a stretch of every population, so that
    ensembles stay whole, and arrays whose offsets cancel stay together."""
    fan_in = np.max(sum(np.diff(matrix.indptr) for matrix in values.values()))
    if (count := -(-fan_in // _MOST_SENDERS)) == 1:
        return [values]
    shares: list[Senders] = [{} for _ in range(count)]
    for pre, matrix in values.items():
        row, sender, value = entries_of(matrix)
        rank = np.searchsorted(senders := np.unique(sender), sender) * count // senders.size
        for number, share in enumerate(shares):
            if (at := rank == number).any():
                share[pre] = matrix_of([(row[at], sender[at], value[at])], *matrix.shape)
    return shares
