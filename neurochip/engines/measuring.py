"""Finding the ranges of the variables of equations, by running the network in float."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway, Ranges, Stepped
from neurochip.compiler.generated import TIME, equations_run_by, open_ranges
from neurochip.dynamics import expressions as tree
from neurochip.dynamics.cells import INJECTED
from neurochip.dynamics.ranges import Range, rounded_outward, spanning, still_covers
from neurochip.dynamics.synapses import TERM
from neurochip.dynamics.system import linked_field
from neurochip.engines.cpu.cells import tracked_ranges
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.interrupts import Uninterrupted
from neurochip.engines.cpu.simulation import Simulation
from neurochip.model.equations import Equations
from neurochip.model.network import Epoch
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array
from neurochip.support.copying import copy_with_own
from neurochip.support.memo import Memo
from neurochip.support.mpi import apart, world
from neurochip.support.progress import reporting

# How long a network that has no timeline is run for, in ms.
UNTIMED = 1000.0
_LARGEST, _TASK = 1e30, "Measuring ranges in float"


def with_ranges(stepped: Stepped) -> Stepped:
    """With the ranges over its whole timeline, if its equations leave any open."""
    if stepped.ranges or not any(map(has_open_ranges, stepped.circuits)):
        return stepped
    circuits, dt = stepped.circuits, stepped.network.dt
    if not stepped.network.duration:
        circuits = stepped.with_duration(round(UNTIMED / dt) * dt).circuits
    finder, steps = RangeFinder(), sum(circuit.epoch.steps for circuit in circuits)
    # Ranks cannot share synapses that have equations, but can each take samples of a batch.
    coupled = any(x.has_equations for circuit in circuits for x in circuit.pathways.values())
    with apart() if coupled else nullcontext(), reporting(_TASK, steps) as progress:
        for circuit in circuits:
            finder.load(circuit)
            finder.run(circuit.epoch.start + circuit.epoch.steps, progress)
        return replace(stepped, ranges=finder.ranges())


def covering_start(ranges: Ranges, circuit: Circuit) -> Ranges:
    """With the first values and the assignments of the variables that `ranges` does not cover."""
    epoch = circuit.epoch
    known = all(ranges.get(label, {}).keys() >= own for label, own in _variables(circuit).items())
    if known and not any(event.population in circuit.pathways for event in epoch.assignments):
        return ranges
    finder = RangeFinder()
    finder.load(replace(circuit, epoch=replace(epoch, start=0)))
    return _widened(ranges, finder.ranges())


def has_open_ranges(circuit: Circuit) -> bool:
    for group in circuit.groups.values():
        cell = equations_run_by(group)
        if cell and open_ranges(cell, cell.definition.system, cell.definition.step.trees()):
            return True
    for projection in (pathway.projection for pathway in circuit.pathways.values()):
        if isinstance(model := projection.dynamics, SynapseEquations):
            made = circuit.epoch.network.definition_of(projection)
            reads = any(":" in name for name in tree.names_in(made.trees(), "held"))
            if reads or open_ranges(model, made.system, made.trees()):
                return True
    return False


class RangeFinder:
    """A simulation in float that records nothing."""

    def __init__(self) -> None:
        self.simulation: Any = None
        self._found: dict[str, dict[str, Range]] = {}
        self._memo, self._steps = Memo(), 0

    def copy(self) -> "RangeFinder":
        twin = copy_with_own(self, "simulation", "_memo")
        twin._found = {label: dict(own) for label, own in self._found.items()}
        return twin

    def load(self, circuit: Circuit) -> None:
        groups = {k: self._memo(k, _silent_group, x) for k, x in circuit.groups.items()}
        pathways = {k: self._memo(k, _silent_pathway, x) for k, x in circuit.pathways.items()}
        circuit = replace(circuit, groups=groups, pathways=pathways)
        if self.simulation is None:
            self.simulation = Simulation(circuit, integer=False, threads=None)
            # One that joins a running session starts its new parts at that session's step.
            self.simulation.step = circuit.epoch.start
        else:
            self._gather()
            self.simulation.collect()
            (self.simulation.update if circuit.epoch.start else self.simulation.reset)(circuit)
        for event in circuit.epoch.assignments:
            self.simulation.assign(event)

    def run(self, until: int, progress: Callable[[int], None] | None = None) -> None:
        """Up to this step, unless it is there already."""
        with Uninterrupted() as interrupt:
            self.simulation.run(max(until - self.simulation.step, 0), interrupt, progress)

    def ranges(self) -> Ranges:
        """By label and variable, in SI units."""
        self._gather()
        seconds = self._steps * self.simulation.circuit.epoch.network.dt / 1000
        shares, ranges = world().gathered(self._found), dict[str, dict[str, Range]]()
        for label, own in self._found.items():
            spans = {k: spanning(*(share[label].get(k, ()) for share in shares)) for k in own}
            ranges[label] = {
                k: rounded_outward(x) for k, x in (spans | {TIME: (0, seconds)}).items()
            }
        return ranges

    def _gather(self) -> None:
        simulation = self.simulation
        self._steps = max(self._steps, simulation.step)
        for label, cells in simulation.cells.items():
            if model := equations_run_by(cells.group):
                names = [*model.definition.system.variables, *{INJECTED} & cells.rule.state.keys()]
                now = {name: spanning(cells.read(name)) for name in names}
                self._add(label, model, now)
                self._add(label, model, tracked_ranges(cells.state, cells.size))
        for label, link in simulation.links.items():
            if isinstance(link, EquationSynapses):
                self._add(label, link.model, found := link.ranges())
                for name, linked in link.model.linked.items():
                    if span := found.get(linked_field(name)):
                        self._add(linked.part, link.model, {linked.variable: span})
                for term in link.totals.keys() & found.keys():
                    # Terms have the format of their sum, and may cancel in it.
                    side, _, name = (summed := term.removeprefix(TERM)).partition(".")
                    span = spanning(found[term], found.get(summed, ()))
                    if linked := link.model.linked.get(side):
                        self._add(linked.part, link.model, {linked.variable: span})
                    else:
                        self._add(link.groups[side].population.label, link.model, {name: span})

    def _add(
        self, label: str, model: Equations | SynapseEquations, spans: Mapping[str, Range]
    ) -> None:
        own = self._found.setdefault(label, {})
        for name, span in spans.items():
            if max(map(abs, span)) > _LARGEST and name not in model.ranges and "." not in name:
                step = self.simulation.circuit.epoch.network.dt * model.every
                cause = f"There is no bound for the range of {name} in {label!r}, which blows up."
                remedy = f"Use a step below {step:g} ms or another method, or give it in `ranges`."
                raise model.invalid(cause, remedy)
            own[name] = spanning(own.get(name, ()), np.clip(span, -_LARGEST, _LARGEST))


def _silent_group(group: Group) -> Group:
    return replace(group, population=replace(group.population, record=()))


def _silent_pathway(pathway: Pathway) -> Pathway:
    return replace(pathway, projection=replace(pathway.projection, record=(), sample_every=None))


class RangeWatch:
    """Runs a session's network in float, ahead of the chip, wherever the session leaves its plan.

    `ranges` are those that the chip's formats are to cover. They cover the epochs of the `plan`.
    """

    def __init__(self, ranges: Ranges, plan: Sequence[Epoch] = ()) -> None:
        self.ranges, self._finder = ranges, RangeFinder()
        self._plan = {(epoch.segment, epoch.start): epoch for epoch in plan}
        # What the run in float has yet to do, and the step that it will then have reached.
        self._waiting: list[Callable[[RangeFinder, Callable[[int], None]], object]] = []
        self._behind = self._reached = 0
        # Whether this segment has had anything that the plan has not, and where the plan goes on.
        self._strayed, self._planned_until = False, 0

    def copy(self) -> "RangeWatch":
        return copy_with_own(self, "_finder", "_waiting")

    def load(self, circuit: Circuit) -> None:
        epoch = circuit.epoch
        if not epoch.start:
            # What came before is covered, and has no bearing on what follows.
            self._waiting, self._behind, self._strayed = [], 0, False
        planned = self._plan.get((epoch.segment, epoch.start))
        if planned and _contents(planned) == _contents(epoch):
            self._planned_until = planned.start + planned.steps
        else:
            self._strayed = True
        self._reached = epoch.start
        self._waiting.append(lambda finder, _: finder.load(circuit))

    def hold(self, current: str, label: str, row: Array) -> None:
        self._strayed = True
        if current:
            self._waiting.append(lambda finder, _: finder.simulation.hold(current, row))
        else:
            self._waiting.append(lambda finder, _: finder.simulation.tune(label, row))

    def inject(self, population: str, neurons: Array) -> None:
        self._strayed = True
        self._waiting.append(
            lambda finder, _: finder.simulation.injected.append((population, neurons))
        )

    def look_ahead(self, until: int) -> bool:
        """True if the ranges have to be wider for the steps up to this one, and now are."""
        self._waiting.append(lambda finder, progress: finder.run(until, progress))
        self._behind += max(until - self._reached, 0)
        self._reached, self._strayed = until, self._strayed or until > self._planned_until
        if not self._strayed:
            return False
        with reporting(_TASK, self._behind) as progress:
            # An action that Ctrl-C has stopped stays, and goes on the next time.
            while self._waiting:
                self._waiting[0](self._finder, progress)
                del self._waiting[0]
        before, self._behind = self.ranges, 0
        self.ranges = _widened(before, self._finder.ranges())
        return self.ranges != before


def _contents(epoch: Epoch) -> tuple[Any, ...]:
    return set(epoch.network.parts()), epoch.assignments


def _variables(circuit: Circuit) -> dict[str, set[str]]:
    """Those of each part that has equations."""
    network, found = circuit.epoch.network, {}
    for label, group in circuit.groups.items():
        if cell := equations_run_by(group):
            found[label] = {TIME, *cell.definition.system.variables}
    for label, pathway in circuit.pathways.items():
        if pathway.has_equations:
            found[label] = {TIME, *network.definition_of(pathway.projection).system.variables}
    return found


def _widened(old: Ranges, new: Ranges) -> Ranges:
    """A range that has to grow gets room to go on, since each change compiles the code again."""
    ranges = {label: dict(own) for label, own in old.items()}
    for label, own in new.items():
        kept = ranges.setdefault(label, {})
        for name, span in own.items():
            if name not in kept:
                kept[name] = span
            elif not still_covers(kept[name], span):
                kept[name] = spanning(kept[name], np.multiply(span, 4 if name == TIME else 1))
    return ranges
