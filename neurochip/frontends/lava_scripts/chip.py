"""The part of a Lava network that is on the chip, in a session that the script steps."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.engines.session import Session
from neurochip.frontends.lava_scripts import synapses
from neurochip.frontends.lava_scripts.cells import NEURONS, cell_of, is_float, is_graded
from neurochip.frontends.lava_scripts.float_current import FloatCurrent
from neurochip.frontends.lava_scripts.graph import Process, Wire
from neurochip.frontends.lava_scripts.partition import absent_from_cores
from neurochip.frontends.lava_scripts.synapses import LEARNED, LEARNERS, TRACED
from neurochip.importing.scripts.playback import Options, ScalesExceeded
from neurochip.model.cells import LoihiLIF, SpikeArray
from neurochip.model.lava_cells import GradedVec, LIFReset
from neurochip.model.network import Network
from neurochip.model.parts import Part, Population, Projection
from neurochip.model.stimuli import StepCurrent
from neurochip.model.timeline import Assign, Change, Event, Run
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal

# A population and one of its variables, or "spikes".
Signal = tuple[str, str]
# How the populations that stand between a connection and the host are named after it.
SOURCE, SINK, TEACHER = "into ", "out of ", "back into "
# So many single steps cost as much as giving the session a whole stretch of input.
_FEW_STEPS = 24


class ChipPart:
    """It keeps the `nodes`, which the host reaches through `feeds` and `taps`.

    Attributes:
        feeds: For each population that the host sends to, the wires whose sum it is given.
        taps: For each wire to the host, what it carries.
        foreseen: The events that the scales are to cover, if they are known.
    """

    def __init__(
        self, nodes: Sequence[Process], host: Collection[Process], options: Options
    ) -> None:
        self.nodes, self._options = nodes, options
        self.feeds: dict[str, list[Wire]] = {}
        self.taps: dict[Wire, Signal] = {}
        self.foreseen: Sequence[Event] = ()
        self.session: Session | None = None
        self._held: set[str] = set()
        self._populations: dict[str, Population] = {}
        self._links: dict[Process, list[tuple[str, tuple[str, Array], tuple[str, Array], str]]] = {}
        self._currents = {x.label: FloatCurrent(x) for x in nodes if x.stock == "PyLifModelFloat"}
        for node in nodes:
            if node.stock in NEURONS:
                self._add_neurons(node, host)
        for node in nodes:
            if node.stock not in NEURONS:
                self._add_connection(node, host)

    def _add_neurons(self, node: Process, host: Collection[Process]) -> None:
        if wires := [wire for wire in node.inputs if wire.source in host]:
            self.feeds[node.label] = wires
        cell = cell_of(node, fed=bool(wires))
        self._populations[node.label] = Population(node.label, node.size("s_out"), cell)
        sent = node.label, "out" if is_graded(cell) else "spikes"
        self.taps |= {wire: sent for wire in node.outputs if wire.target in host}

    def _add_connection(self, node: Process, host: Collection[Process]) -> None:
        wires, sizes = node.into("s_in"), (node.size("s_in"), node.size("a_out"))
        pre = wires[0].source.label, wires[0].order.ravel()
        if wires[0].source in host:
            pre = SOURCE + node.label, np.arange(sizes[0])
            cell = GradedVec() if synapses.takes_grades(node) else SpikeArray()
            self._populations[pre[0]] = Population(pre[0], sizes[0], cell)
            self.feeds[pre[0]] = wires
        ends = {}
        for wire in node.outputs:
            if wire.target in host:
                # Sums leave a core only as the spikes of some cell.
                label = SINK + node.label
                self._populations[label] = Population(label, sizes[1], GradedVec())
                self.taps[wire], ends[label, ""] = (label, "out"), np.arange(sizes[1])
            else:
                second = NEURONS[wire.target.stock].ports.index(wire.port)
                ends[wire.target.label, "second " * second] = np.argsort(wire.order.ravel())
        for wire in node.into("s_in_bap"):
            label = TEACHER + node.label if wire.source in host else wire.source.label
            ends[label, ""] = np.arange(sizes[1])
            if wire.source in host:
                # Synapses hear only their own targets, so these fire whenever the host says.
                echo = LIFReset(du=4095, dv=4096, vth=0)
                self._populations[label] = Population(label, sizes[1], echo)
                self.feeds[label] = node.into("s_in_bap")
        self._links[node] = [
            (node.label + f" to {prefix}{post}" * (len(ends) > 1), pre, (post, order), prefix)
            for (post, prefix), order in ends.items()
        ]

    def has_trace(self, node: Process, name: str) -> bool:
        return node.stock in NEURONS and name in self._populations[node.label].cell.variables

    def record(self, signals: Collection[Signal]) -> None:
        """Before the first step, say what `run` is to give."""
        for label, name in signals:
            own = self._populations[label]
            names = list(dict.fromkeys([*own.record, name]))
            self._populations[label] = replace(own, record=names)

    def read(self, node: Process, name: str) -> Array:
        if not self.session:
            return node.get(name)
        if self.has_trace(node, name):
            with self._scales_may_fail():
                return self.session.read(node.label, name)
        if name == "u" and node.label in self._currents:
            return self._currents[node.label].whole(self.session)
        if node.stock in LEARNERS and name in LEARNED:
            return self.session.read(node.label, LEARNED[name])
        if node.stock in LEARNERS and name in TRACED:
            return self.session.read(node.label, TRACED[name][0])[:, TRACED[name][1]]
        self._require_kept(node, name)
        return node.get(name)

    def write(self, node: Process, name: str, values: Array) -> None:
        if self.session and node.stock in LEARNERS:
            for learned in LEARNED:
                node.set(learned, self.read(node, learned))
        if self.session and (name == "du" or node.stock not in NEURONS):
            for one in self._currents.values():
                one.catch_up(self.session)
        node.set(name, values)
        node.model.on_var_update()
        if not self.session:
            return
        self._require_kept(node, name, *TRACED, "tag_1", "tag_2")
        if self.has_trace(node, name):
            self.session.apply(Assign(node.label, name, node.get(name).astype(float)))
        elif name == "u" and (current := self._currents.get(node.label)):
            current.of_host += node.get(name) - current.whole(self.session)
        else:
            for part in self._parts_of(node):
                self.session.apply(Change(part))

    def _require_kept(self, node: Process, name: str, *more: str) -> None:
        if name in (*(absent := absent_from_cores(node)), *more):
            cause = "The process is on the chip, whose cores give no such access."
            remedy = f"Let a Monitor probe its {absent[0]}, which puts the process on the host."
            raise Refusal(f"cannot reach {name} of the process {node.label!r}", cause, remedy)

    def _parts_of(self, node: Process) -> list[Any]:
        if node.stock not in NEURONS:
            synapses.settle_weights(node)
            return [x for link in self._links[node] for x in synapses.projections_of(node, *link)]
        old = self._populations[node.label]
        cell = cell_of(node, fed=not isinstance(old.cell, LoihiLIF))
        if not self.session:
            names = [name for name in cell.variables if name != "out"]
            old = replace(old, initial={name: node.get(name).astype(float) for name in names})
            if hasattr(node.model, "scale_threshold"):
                node.model.scale_threshold()
        self._populations[node.label] = replace(old, cell=cell)
        return [self._populations[node.label]]

    def _start(self, inputs: Callable[[], list[Part]], steps: int) -> Session:
        parts = [part for node in self.nodes for part in self._parts_of(node)]
        projections = [part for part in parts if isinstance(part, Projection)]
        given = {part.label: part for part in inputs()}
        populations: Any = [given.pop(label, x) for label, x in self._populations.items()]
        currents: Any = list(given.values())
        timeline = self.foreseen or [Run(steps)]
        network = Network(populations, projections, currents, timeline=timeline)
        options = dict(self._options)
        network = replace(network, tuning=options.pop("tuning", None) or {})
        self.session = Session(network, **options)
        return self.session

    def _given(self, inputs: Mapping[str, Array], steps: int) -> Iterator[tuple[str, Array]]:
        """What each population takes for these inputs, which have a row for each step."""
        for label, current in self._currents.items():
            if label in inputs or current.is_used:
                yield label, current.filtered(inputs.get(label), steps)
        yield from ((label, x) for label, x in inputs.items() if label not in self._currents)

    def run(
        self, steps: int, inputs: Mapping[str, Array], wanted: Collection[Signal], progress: Any
    ) -> dict[Signal, Array]:
        """Many steps at once. Inputs and results have a row for each, as it has ended."""
        start = self.session.step if self.session else 0
        if start and steps <= _FEW_STEPS:
            each = [self.step({x: y[k] for x, y in inputs.items()}, wanted) for k in range(steps)]
            return {signal: np.array([one[signal] for one in each]) for signal in wanted}

        def parts() -> list[Part]:
            return [self._input(label, x, start) for label, x in self._given(inputs, steps)]

        with self._scales_may_fail():
            if session := self.session:
                while self._held:
                    session.set_current(self._held.pop(), 0.0)
                for part in parts():
                    session.apply(Change(part))
            session = session or self._start(parts, steps)
            piece = session.advance(steps, progress)
        results = {}
        for label, name in wanted:
            rows = results[label, name] = np.zeros((steps, self._populations[label].size))
            if name == "spikes":
                spikes = piece.spikes[label]
                new = spikes.steps >= start
                rows[spikes.steps[new] - start, spikes.neurons[new]] = 1
            else:
                trace = piece.traces[label][name]
                rows[:] = trace.values[trace.steps > start]
        return results

    def _input(self, label: str, rows: Array, start: int) -> Part:
        if isinstance((own := self._populations[label]).cell, SpikeArray):
            steps, neurons = np.nonzero(rows)
            return replace(own, cell=SpikeArray(neurons, steps + float(start)))
        rows = np.vstack([rows, np.zeros(own.size)])
        return StepCurrent(f"input of {label}", label, start + np.arange(len(rows)), rows)

    def step(self, inputs: Mapping[str, Array], wanted: Collection[Signal]) -> dict[Signal, Array]:
        """One step, at the least cost."""
        with self._scales_may_fail():
            session = self.session or self._start(list, 1)
            for label, (row,) in self._given({k: x[None] for k, x in inputs.items()}, 1):
                if isinstance(self._populations[label].cell, SpikeArray):
                    session.inject(label, np.flatnonzero(row))
                else:
                    session.set_current(label, row)
                    self._held.add(label)
            fired = session.exchange()
        results = {}
        for label, name in wanted:
            if name == "spikes":
                size = self._populations[label].size
                results[label, name] = np.bincount(fired[label], minlength=size)
            else:
                results[label, name] = session.read(label, name)
        return results

    @contextmanager
    def _scales_may_fail(self) -> Iterator[None]:
        try:
            yield
        except Refusal as error:
            scaled = any(map(is_float, self.nodes)) and self._options.get("engine") != "float"
            if scaled and self.session and not self.foreseen:
                raise ScalesExceeded(error.headline, error.cause, error.remedy) from None
            raise
