"""A player that compiles each change as it comes, and carries the state over."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Stepped, findings_in
from neurochip.compiler.discretizer import find_step_hazards
from neurochip.compiler.program import Program
from neurochip.compiler.registry import quantizer_of
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.cells import Inexact
from neurochip.engines.cpu.interrupts import Uninterrupted
from neurochip.engines.inputs import Level, new_parts, with_levels, within
from neurochip.engines.measuring import RangeWatch, covering_start, has_open_ranges
from neurochip.engines.registry import Settings
from neurochip.engines.steppers.interface import Progress
from neurochip.engines.steppers.player import Player
from neurochip.engines.steppers.stages import Stages
from neurochip.model.footprint import require_room_to_compile
from neurochip.model.network import Epoch
from neurochip.model.parts import Projection
from neurochip.model.recording import Segment, Trace
from neurochip.model.sources import mean_rate
from neurochip.support.arrays import Array
from neurochip.support.copying import copy_with_own
from neurochip.support.errors import ModelError, Refusal
from neurochip.support.findings import Finding, refuse_losses

_FINDINGS_OF_A_KIND, _FEW_FINDINGS = 16, 256
# How far beyond the values so far the scales are asked about, so that they are seldom asked.
_MARGINS = (8.0, 2.0, 1.2, 1.02)


class LivePlayer(Player):
    found: dict[Finding, None]

    def __init__(self, stages: Stages, stepped: Stepped, settings: Settings) -> None:
        compiled = stages.compile(stepped)
        super().__init__(compiled, settings.threads, stages.engine.gpu, 0, settings.imperfections)
        self.stages, self.circuit = stages, self.simulation.circuit
        self.found = dict.fromkeys(self.found)
        self._thinned = len(self.found)
        # The first version of each population, and the last circuit to be scaled, in floats.
        self._basis = self._scaled = stepped.circuits[0]
        # The scales that the last change asked for, which it may not have got.
        self._wanted = stages.scaler.scales
        # What was last entered or held, and the range in which each level needs no check.
        self._network, self._levels = self.circuit.epoch.network, dict[str, Level]()
        self._ranges: dict[str, tuple[float, float]] = {}
        # The spike counts before this segment.
        self._counted = np.zeros(0, np.int64)
        self._watch: RangeWatch | None = None
        if self.integer and stages.scaler.ranges:
            self._watch = RangeWatch(stages.scaler.ranges, stages.plan)
            self._watch.load(stepped.circuits[0])

    def enter(self, epoch: Epoch, levels: Mapping[str, Level]) -> None:
        changes, running = new_parts(self._network, epoch.network), self.circuit.epoch
        goes_on = epoch.start and epoch.segment == running.segment
        if goes_on and not (changes or epoch.assignments) and levels == self._levels:
            return
        added = len(epoch.network.populations) > len(self._network.populations)
        if added or any(isinstance(part, Projection) for part in changes):
            require_room_to_compile(epoch.network)
        scales, before = self.stages.scaler.scales, self._levels
        self._compile(with_levels(epoch, levels, running.network))
        self._network, self._levels = epoch.network, dict(levels)
        # A range no longer holds once the scales move, or a part that it bears on.
        stale = {getattr(x, "pre", getattr(x, "population", x.label)) for x in changes}
        kept = levels.keys() - stale if self.stages.scaler.scales == scales else ()
        self._ranges = {label: ends for label, ends in self._ranges.items() if label in kept}
        for label, level in levels.items():
            if level is not before.get(label):
                self._find_range(level)

    def hold(self, level: Level) -> bool:
        checked = self._ranges.get(level.label)
        if not (checked and within(level.row, *checked)):
            return False
        if level.current:
            self.simulation.hold(level.current, level.row)
        else:
            self.simulation.tune(level.label, level.row)
        self._levels[level.label] = level
        if self._watch:
            self._watch.hold(level.current, level.label, level.row)
        return True

    def run(self, steps: int, interrupt: Uninterrupted, progress: Progress) -> None:
        self._make_room(steps)
        super().run(steps, interrupt, progress)

    def exchange(self, steps: int, interrupt: Uninterrupted) -> dict[str, Array]:
        self._make_room(steps)
        return super().exchange(steps, interrupt)

    def collect(self) -> list[Segment]:
        earlier, self._recorded = self._recorded, []
        return [*earlier, *super().collect()]

    def weights(self, segment: int) -> Mapping[str, Trace]:
        return super().weights(segment) if segment == self.circuit.epoch.segment else {}

    def inject(self, population: str, neurons: Array) -> None:
        self.simulation.injected.append((population, neurons))
        if self._watch:
            self._watch.inject(population, neurons)

    def end_segment(self) -> None:
        self.simulation.injected.clear()
        self._counted = self.simulation.counters.counts.copy()

    def count_on_from(self, other: "LivePlayer") -> None:
        """Take over the other's counters and findings, as if this segment had followed its last."""
        other.simulation.settle()
        counters, repeated = other.simulation.counters, self.simulation.counters.counts
        repeated[: self._counted.size] -= self._counted
        counters.counts += repeated
        self.simulation.counters, self._counted = counters, other._counted
        self.found = other.found | self.found
        self.simulation.reload()

    def thin_findings(self) -> None:
        """Each change may bring findings of its own. Of very many, the largest of a kind stay."""
        if len(self.found) <= 2 * self._thinned + _FEW_FINDINGS:
            return
        kinds = defaultdict(list)
        for x in sorted(self.found, key=lambda x: (x.size, x.count), reverse=True):
            kinds[x.code, x.subject, x.severity].append(x)
        kept = {x for own in kinds.values() for x in own[:_FINDINGS_OF_A_KIND]}
        self.found = dict.fromkeys(x for x in self.found if x in kept)
        self._thinned = len(kept)

    def copy(self) -> Self:
        return copy_with_own(
            self, "simulation", "stages", "found", "_levels", "_ranges", "_watch", "_recorded"
        )

    def _make_room(self, steps: int) -> None:
        """Widen the formats of equations, if a run in float shows that these steps need it."""
        if not (self._watch and steps and self._watch.look_ahead(self.step + steps)):
            return
        self._recorded, running = self.collect(), self.circuit.epoch
        epoch = Epoch(
            self._network, running.segment, self.step, 0, () if self.step else running.assignments
        )
        (stepped,) = self.stages.discretizer.circuits(
            [with_levels(epoch, self._levels, running.network)]
        )
        self.stages.scaler.ranges = self._watch.ranges
        self._load_integers(stepped)
        self._scaled = stepped
        self.found |= dict.fromkeys(findings_in([self.circuit]))

    def _find_range(self, level: Level) -> None:
        span = np.array([min(level.row.min(), 0), max(level.row.max(), 0)])
        widest, epoch = _MARGINS[0] * max(np.abs(span).max(), 1e-3), self.circuit.epoch
        ranges = [np.array([-widest * bool(level.current), widest])]
        for ends in [*ranges, *(span * margin for margin in _MARGINS[1:])]:
            network = epoch.network.changed([level.part_with(ends, epoch.network.dt)])
            if self._would_hold(Epoch(network, epoch.segment, epoch.start, 0)):
                self._ranges[level.label] = float(ends[0]), float(ends[1])
                return

    def _compile(self, epoch: Epoch) -> None:
        (stepped,) = self.stages.discretizer.circuits([epoch])
        if not self.integer:
            found = self._step_hazards(stepped)
            self._load(stepped)
            self.found |= dict.fromkeys(found)
        elif self._asks_no_more(stepped):
            sources = {label: x for label, x in stepped.groups.items() if x.tuning}
            self._load(
                replace(self.circuit, epoch=epoch, groups={**self.circuit.groups, **sources})
            )
        else:
            watch = self._watch
            if not watch and has_open_ranges(stepped):
                watch = RangeWatch({})
            if watch:
                self.stages.scaler.ranges = watch.ranges = covering_start(watch.ranges, stepped)
            self._load_integers(stepped)
            self._scaled, self._watch = stepped, watch
        if self._watch:
            self._watch.load(stepped)
        # The first version of a population fixes what its scales mean.
        self._basis = replace(self._basis, groups={**stepped.groups, **self._basis.groups})
        self.found |= dict.fromkeys(findings_in([stepped, self.circuit]))

    def _would_hold(self, epoch: Epoch) -> bool:
        """Whether entering this epoch would leave the scales alone, and lose nothing new."""
        trial, held = self.stages.copy(), self.stages.scaler.scales
        try:
            circuits = trial.discretizer.circuits([epoch])
            found = () if self.integer else self._step_hazards(circuits[0])
            if self.integer:
                integers = trial.scaler.circuits(circuits, [self._basis])
                if trial.scaler.scales not in (held, self._wanted):
                    return False
                if trial.scaler.scales != held:
                    trial.scaler.scales = held
                    integers = trial.scaler.circuits(circuits, [self._basis], rescale=False)
                circuits += integers
        except (Refusal, ModelError):
            return False
        found += findings_in(circuits)
        return all(x in self.found for x in found if x.severity == "loss")

    def _step_hazards(self, circuit: Circuit) -> tuple[Finding, ...]:
        first = self.compiled
        assert isinstance(first, Stepped)
        found = find_step_hazards([circuit], first.target, first.scales)
        refuse_losses(found, self.stages.discretizer.allow, first.target.name)
        return found

    def _asks_no_more(self, stepped: Circuit) -> bool:
        """Whether it differs from the last one scaled only in random sources that are no faster."""
        before = self._scaled
        same = stepped.pathways == before.pathways and stepped.injections == before.injections
        if stepped.epoch.assignments or not same or stepped.groups.keys() != before.groups.keys():
            return False
        return all(
            new is old or (new.tuning and _fastest(new) <= _fastest(old))
            for new, old in zip(stepped.groups.values(), before.groups.values(), strict=True)
        )

    def _load_integers(self, stepped: Circuit) -> None:
        scaler = self.stages.scaler
        held = scaler.scales
        try:
            (circuit,) = scaler.circuits([stepped], [self._basis])
            scales = self._wanted = scaler.scales
            # The state of equations is rounded to its new formats, which have bits to spare.
            moved = [x for x in held if scales.get(x) != held[x] and not circuit.groups[x].formats]
            self._load(circuit, moved)
        except Inexact as inexact:
            scaler.scales = held
            try:
                (circuit,) = scaler.circuits([stepped], [self._basis], rescale=False)
                self._load(circuit)
            except (Refusal, ModelError) as refusal:
                raise Refusal(
                    f"the change at step {stepped.epoch.start} is outside the running scales",
                    f"{refusal.headline}. {refusal.cause} "
                    f"Rescaling would not be exact: {inexact.headline}.",
                    "Run the script with `neurochip run`, which sees every change first; "
                    "or make the change after a reset, or fix wider scales from the start.",
                    refusal.origin,
                ) from None
        except Refusal:
            scaler.scales = held
            raise

    def _load(self, circuit: Circuit, rescaled: Collection[str] = ()) -> None:
        for event in circuit.epoch.assignments:
            # It refuses now, so that the changes which came with it are dropped too.
            if event.population in circuit.groups:
                circuit.groups[event.population].setter(event.variable)
        program = self.compiled
        if isinstance(program, Program) and (
            circuit.pathways != self.circuit.pathways or self._costs_differ(program, circuit)
        ):
            scales = self.stages.scaler.scales
            quantized = replace(program.quantized, circuits=(circuit,), scales=scales)
            self.compiled = self.stages.map(quantized)
            self.found |= dict.fromkeys(self.compiled.mapping.findings)
            self.simulation.carriage = Carriage(self.compiled)
        super()._load(circuit, rescaled)
        self.circuit = circuit

    def _costs_differ(self, program: Program, circuit: Circuit) -> bool:
        nodes = {node.label: node for node in program.graph.nodes}
        for label, group in circuit.groups.items():
            if label not in nodes:
                return True
            if group is not self.circuit.groups.get(label) and nodes[label].role == "neuron":
                old, new = nodes[label], quantizer_of(program.target).node([group], nodes[label])
                if not all(
                    np.array_equal(getattr(old, name), getattr(new, name))
                    for name in ("profiles", "thresholds")
                ):
                    return True
        return False


def _fastest(group: Group) -> float:
    return float(mean_rate(group.population.cell).max())
