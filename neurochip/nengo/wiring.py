"""From the paths between cells to projections, and the ports of the host."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from neurochip.model.adjustments import Adjustment
from neurochip.model.connectivity import Connectivity, Listed
from neurochip.model.connectors.factored import Factored
from neurochip.model.parts import Projection
from neurochip.nengo import inputs, rectifiers, relays, timing
from neurochip.nengo.cells import EnsembleCells
from neurochip.nengo.graph import LinearGraph, Links, entries_of, joined, matrix_of
from neurochip.nengo.loops import corrected
from neurochip.nengo.paths import Router, Senders, ValuePath
from neurochip.support.arrays import Array, Values
from neurochip.support.findings import Finding

_DEFAULT_TAU = 5.0
# In radii: how much an ensemble's value may add to the current of its neurons.
_VALUE_ROOM = 3.0
# More synapses between two populations are made anew for each pass over them.
_MOST_LISTED = 1 << 15
_RECEPTORS = ("excitatory", "inhibitory")


@dataclass(eq=False)
class Ports:
    """The rows whose values the host sends, with each one's least charge, decay and population.

    A port is `ample` if more than it can carry would make no neuron fire otherwise.
    """

    rows: list[Array] = field(default_factory=list)
    quanta: list[Array] = field(default_factory=list)
    decays: list[Array] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    ample: list[bool] = field(default_factory=list)


class ProjectionBuilder:
    """`relay` and `coarse` are as for a `Router`."""

    def __init__(
        self, graph: LinearGraph, links: Links, dt: float, relay: bool | None, coarse: bool
    ) -> None:
        self.graph, self.dt, self._coarse = graph, dt, coarse
        self.projections: list[Projection] = []
        self.tuning: dict[str, Adjustment] = {}
        self.findings: list[Finding] = []
        self.ports, self._router = Ports(), Router(graph, links, dt, relay, coarse)
        hosted = np.zeros(graph.width)
        hosted[joined(graph.columns[key] for key in graph.units)] = 1
        # The links from the host side by side, in which two ports that are alike have equal rows.
        only_host = sparse.diags_array(hosted)
        blocks = [matrix @ only_host for matrix in links.values()]
        self._from_host = sparse.hstack(blocks, "csr") if blocks and graph.width else None
        self._radii = self._router.radii
        entries = defaultdict(list)
        for key, inlet in graph.inlets.items():
            neuron, column, values = entries_of(inlet.encoders)
            neuron = neuron + (inlet.neurons.start or 0)
            for first in range(0, inlet.cells.size, inlet.cells.size // inlet.cells.copies):
                entries[inlet.cells].append((neuron + first, graph.rows[key][column], values))
        self._clock: EnsembleCells | None = None
        for cells in list(graph.cells):
            self._wire(cells, matrix_of(entries[cells], cells.size, graph.height), links)

    def _wire(self, post: EnsembleCells, encoders: Any, links: Links) -> None:
        rows = np.unique(encoders.indices)
        paths = [x for chain in links for x in self._router.paths(post, encoders, rows, chain)]
        fed = rows[:0]
        if self._from_host is not None:
            fed = rows[np.diff(self._from_host[rows].indptr) > 0]
        if post.tau_syn is None:
            post.tau_syn = self._time_constants(post, encoders, paths, mixed=fed.size > 0)
        for path in paths:
            self._project(path, post, encoders[:, path.rows])
        if fed.size:
            self._feed(post, encoders[:, fed], fed, self._room(post, encoders, paths, fed))
        if isinstance(post, rectifiers.Rectifiers):
            for paid in post.feedback():
                self._connect(post, post, paid, exact=True)
            if post.bias.any():
                self._clock = self._clock or self.graph.add(rectifiers.clock(self.dt))
                self._connect(self._clock, post, post.drive())

    def _room(
        self, post: EnsembleCells, encoders: Any, paths: list[ValuePath], fed: Array
    ) -> Array:
        """For each cell, the current beyond which input to it alone changes nothing."""
        rows = joined([fed, *(path.rows for path in paths)])
        room = post.saturation + _VALUE_ROOM * np.isfinite(self._radii[rows]).any()
        for path in paths:
            direct = np.isnan(self._radii[path.rows])
            for pre, values in path.values.items():
                flow = abs(values) @ np.broadcast_to(2 * pre.busy, pre.size)
                room = room + abs(encoders[:, path.rows]) @ (flow * direct)
        return room

    def _time_constants(
        self, post: EnsembleCells, encoders: Any, paths: list[ValuePath], mixed: bool
    ) -> tuple[float, float]:
        needs = [timing.need_of((x,) if x else (), self.dt, 1 + post.lag) for x in post.filters]
        counting = isinstance(post, rectifiers.Rectifiers)
        mixed |= counting or bool(needs) or any(path.relays for path in paths)
        # Built from stock cells, a second time constant would cost every path another step.
        mixed |= bool(self.graph.hold_latency)
        if not (needs := needs + [path.need for path in paths]):
            return (timing.QUICKEST * self.dt if counting else _DEFAULT_TAU,) * 2
        if not mixed and len(set(needs)) == 2:
            signs = [(path.need, _signs(encoders[:, path.rows], path.values)) for path in paths]
            up, down = ({need for need, own in signs if sign in own} for sign in (1, -1))
            if len(up) == len(down) == 1:
                return timing.time_constant([*up]) * self.dt, timing.time_constant(
                    [*down]
                ) * self.dt
        return (timing.time_constant(needs) * self.dt,) * 2

    def _project(self, path: ValuePath, post: EnsembleCells, encoders: Any) -> None:
        taps, values = timing.taps(path.need, 0.0)[0], path.values
        if not post.summing:
            assert post.tau_syn
            inhibits = len(set(post.tau_syn)) > 1 and 1 not in _signs(encoders, values)
            taps, lag = timing.taps(path.need, post.tau_syn[inhibits] / self.dt)
            written = sum(sum(timing.stages(x, self.dt)) for x in path.chain)
            real = lag + 1 + path.late + path.relays + post.lag
            self._report_shape(path, post, post.tau_syn[inhibits], taps, written, real)
            if post in values and not taps[1:]:
                latency = taps[0][0] - 1 + path.late + path.relays + post.lag
                loop = corrected(self.graph, post, path.rows, values[post], written, real, latency)
                values = {**values, post: loop}
        if not path.relays:
            for pre, matrix in values.items():
                self._connect(pre, post, matrix, taps, encoders=encoders)
            return
        for pre, heard, made in self._router.at_sources(path) if path.relays == 2 else ():
            self._relay({pre: heard}, made, made.cells)
        path = replace(path, values=values)
        for share, made in self._router.at_receiver(path, post, encoders, bool(taps[1:])):
            self._relay(share, made, post)
            self._connect(made.cells, post, made.decoders, taps, encoders=encoders)

    def _relay(self, values: Senders, made: relays.Relay, subject: EnsembleCells) -> None:
        cells, count = self.graph.add(made.cells), made.decoders.shape[0]
        for pre, matrix in values.items():
            self._connect(pre, cells, matrix, encoders=made.encoders)
        for own in (made.small, ~made.small) if self._coarse else (True,):
            self._connect(cells, cells, sparse.csr_array(made.feedback * own), exact=True)
        message = f"{count} values from {_named(values)} pass {cells.size} relay cells."
        self._note("relay-cells", subject, message, cells.size)

    def _report_shape(
        self,
        path: ValuePath,
        post: EnsembleCells,
        tau: float,
        taps: Any,
        written: float,
        real: float,
    ) -> None:
        if taps[1:] or path.relays > 1 or [type(x).__name__ for x in path.chain] != ["Lowpass"]:
            how = f", cut off after {taps[1][0] - 1} steps," if taps[1:] else ""
            message = (
                f"The path from {_named(path.values)} has a mean lag of {written * self.dt:.3g} ms "
                f"as written. Through the cell's {tau:.3g} ms synapse{how} it has "
                f"{real * self.dt:.3g} ms."
            )
            self._note("synapse-shape", post, message, size=abs(real - written) * self.dt)

    def _feed(self, post: EnsembleCells, encoders: Any, rows: Array, room: Array) -> None:
        assert self._from_host is not None
        links, firsts, ports = self._from_host[rows], dict[Any, int](), list[int]()
        links.sort_indices()
        for row, (start, stop) in enumerate(zip(links.indptr, links.indptr[1:], strict=False)):
            radius = self._radii[rows[row]].tobytes()
            key = links.indices[start:stop].tobytes(), links.data[start:stop].tobytes(), radius
            ports.append(firsts.setdefault(key, row))
        kept, port = np.unique(ports, return_inverse=True)
        shared = matrix_of([(np.arange(rows.size), port, np.ones(rows.size))], rows.size, kept.size)
        assert post.tau_syn
        decay = 0.0 if post.summing else timing.decay_of(post.tau_syn[0] / self.dt)
        direct, encoders = np.isnan(self._radii[rows[kept]]), encoders @ shared
        # Input to neurons has no radius, so the transform has to tell its size.
        sizes = np.maximum(abs(links[kept]).max(axis=1).toarray().ravel() / 2, 1)
        quanta = np.where(direct, sizes, self._radii[rows[kept]]) * inputs.quantum(decay)
        if direct.any() or post.literal:
            quanta = inputs.widened(quanta, decay, encoders, room, direct, post.literal)
        first = len(self.ports.labels) * inputs.CHANNELS
        self.ports.ample += (direct & post.saturates).tolist()
        self.ports.rows.append(rows[kept])
        self.ports.quanta.append(quanta)
        self.ports.decays.append(np.full(kept.size, decay))
        self.ports.labels += [post.label] * kept.size
        neuron, channel, charge = entries_of(encoders @ inputs.decoders(quanta))
        for part, name in ((inputs.is_fine(channel), "low"), (~inputs.is_fine(channel), "high")):
            synapses = channel[part] + first, neuron[part], charge[part]
            label = f"{inputs.LABEL} -> {post.label}, {name} bits"
            self._add(None, post, synapses, 0.5, [(1, 1.0)], label, exact=True)

    def _connect(
        self,
        pre: EnsembleCells,
        post: EnsembleCells,
        charges: Any,
        taps: Any = ((1, 1.0),),
        exact: bool = False,
        encoders: Any = None,
    ) -> None:
        """Weights that must be `exact` are rounded each on its own, and not for their sum.

        With `encoders`, the charges pass those first.
        """
        neuron, sender, charge = entries_of(charges if encoders is None else encoders @ charges)
        busy = np.asarray(pre.busy)[sender] if np.ndim(pre.busy) else pre.busy
        label, factors = f"{pre.label} -> {post.label}", (encoders, charges)
        plain = type(post) is EnsembleCells and all(
            getattr(x, "format", "") == "csr" for x in factors
        )
        kept = factors if plain and charge.size > _MOST_LISTED else None
        taps = [(delay + self.graph.latency(pre), factor) for delay, factor in taps]
        self._add(pre, post, (sender, neuron, charge), busy, taps, label, exact, kept)

    def _add(
        self,
        pre: EnsembleCells | None,
        post: EnsembleCells,
        synapses: tuple[Array, Array, Array],
        busy: Values,
        taps: Any,
        label: str,
        exact: bool,
        factors: tuple[Any, Any] | None = None,
    ) -> None:
        """`pre` is None for the host's ports. `factors` are kept in place of the `synapses`."""
        sender, neuron, charge = synapses
        source = pre.label if pre else inputs.LABEL
        charge = charge * post.shares[neuron]
        flows, signed = charge * busy, {1: charge > 0, -1: charge < 0}
        net, gross = (np.bincount(neuron, x) for x in (flows, np.abs(flows)))
        for number, (receptor, sign) in enumerate(zip(_RECEPTORS, (1, -1), strict=True)):
            chosen = [signed[sign if k > 0 else -sign] & (k != 0) for _, k in taps]
            if not any(counts := [int(np.count_nonzero(own)) for own in chosen]):
                continue
            made: Connectivity
            if factors:
                timed, worth = [(x * self.dt, k) for x, k in taps], post.weight(1.0, number)
                made = Factored(*factors, post.shares, sign, timed, counts, float(worth))
            else:
                at = joined(map(np.flatnonzero, chosen))
                weight = charge[at] * np.repeat([k for _, k in taps], counts)
                delay = np.repeat([x for x, _ in taps], counts) if taps[1:] else taps[0][0]
                post.expect(number, neuron[at], weight)
                made = Listed(sender[at], neuron[at], post.weight(weight, number), delay * self.dt)
            name = self.graph.label(label + f" ({receptor})" * number)
            self.projections.append(
                Projection(source, post.label, made, receptor, label=name, origin="")
            )
            # What does not cancel is there at the highest rates, and in their bursts.
            flow = max((gross + sign * net).max() / 2, 3 * (sign * net).max())
            if not self._coarse:
                # Each receptor has a current of its own, in which a cut-off does not cancel.
                flow = gross.max() * taps[0][1]
                # Bursts count, unless the current is far too slow to follow them.
                flow *= 1 if isinstance(post, rectifiers.Rectifiers) else 3
            steady = post.weight(min(flow, post.held(pre) if self._coarse else np.inf), number)
            keep_sums = self._coarse and not exact and post.copies == 1
            self.tuning[name] = Adjustment(keep_sums=keep_sums, steady_input=float(steady))

    def _note(
        self, code: str, post: EnsembleCells, message: str, count: int = 0, size: float = 0
    ) -> None:
        subject = f"population {post.label!r}"
        self.findings.append(Finding(code, "import", subject, message, count, size))


def _signs(encoders: Any, values: Senders) -> set[int]:
    weights = [(encoders @ matrix).data for matrix in values.values()]
    return {sign for sign in (1, -1) if any((sign * each > 0).any() for each in weights)}


def _named(values: Senders) -> str:
    return ", ".join(repr(pre.label) for pre in values)
