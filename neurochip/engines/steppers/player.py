"""The stepper of the emulator and of `float`: a compiled value on a `Simulation`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from neurochip.compiler.circuit import Circuit, Stepped
from neurochip.compiler.program import Program
from neurochip.compiler.rates.rate_model import RateModel
from neurochip.compiler.registry import quantizer_of
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.counters import SYNAPSE, faults_by_label, report_overflow
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.interrupts import Uninterrupted
from neurochip.engines.cpu.simulation import Simulation
from neurochip.engines.inputs import Level
from neurochip.engines.registry import Compiled, circuits_of
from neurochip.engines.steppers.interface import Progress, Stepper
from neurochip.model.cells import DiscreteLIF
from neurochip.model.imperfections import Imperfections, ImperfectRun
from neurochip.model.network import Epoch
from neurochip.model.parts import Population
from neurochip.model.provenance import add_provenance
from neurochip.model.recording import Overflow, Recording, Segment, Trace, Traffic
from neurochip.support.arrays import Array
from neurochip.support.copying import copy_with_own
from neurochip.support.errors import Refusal, unknown
from neurochip.support.findings import Finding

# Undoing a stronger decay would magnify the last bit of a current beyond 1 % of a unit.
_LEAST_KEPT = 2**-8


class Player(Stepper):
    """A simulation, with the routing tables that feed it if the value has been mapped.

    It enters only the epochs that the value was compiled for, and starts at number `epoch`.
    """

    def __init__(
        self,
        compiled: Compiled,
        threads: int | None,
        gpu: bool = False,
        epoch: int = 0,
        imperfections: Imperfections | None = None,
    ) -> None:
        super().__init__(quantizer_of(compiled.target).samples_after_step)
        self.compiled, self.integer = compiled, not isinstance(compiled, Stepped)
        self.found: Collection[Finding] = compiled.findings
        self._engine = "cuda" if gpu else "emulator" if self.integer else "float"
        self._imperfections = imperfections
        self.simulation = self._start(circuits_of(compiled)[epoch], threads, gpu)

    @property
    def step(self) -> int:
        return self.simulation.step

    def enter(self, epoch: Epoch, levels: Mapping[str, Level]) -> None:
        self._load(self._circuits[epoch.segment, epoch.start])

    def run(self, steps: int, interrupt: Uninterrupted, progress: Progress) -> None:
        self.simulation.run(steps, interrupt, progress, until=self.deadline)

    def exchange(self, steps: int, interrupt: Uninterrupted) -> dict[str, Array]:
        return self.simulation.exchange(steps, interrupt)

    def collect(self) -> list[Segment]:
        return [self.simulation.collect()] if self.simulation.has_recorded else []

    def read(self, part: Population, variable: str, recent: Sequence[Segment]) -> Array:
        cells = self.simulation.cells.get(part.label)
        if not (cells and variable in cells.readable):
            known = [x for x in cells.readable if not x.startswith("_")] if cells else ()
            raise unknown(f"state variable of {part}:", variable, known)
        group, values = cells.group, cells.values(variable)
        if variable != "u" or not isinstance(part.cell, DiscreteLIF) or "u" not in group.setters:
            return values
        # SpiNNaker holds u as it will be after the next decay.
        if np.min(kept := 1 - group.realised["du"]) < _LEAST_KEPT:
            cause = "The chip holds it only after its decay, which leaves next to nothing."
            raise Refusal(f"cannot read u of {part}", cause, "Read v, or use another target.")
        return values / kept

    def read_synapses(self, label: str, variable: str) -> Array:
        link = self.simulation.links[label]
        if variable not in (known := link.plastic.readable):
            raise unknown(f"variable of {link.pathway.projection}:", variable, known)
        return link.values(variable) if isinstance(link, EquationSynapses) else link.field(variable)

    def weights(self, segment: int) -> Mapping[str, Trace]:
        return self.simulation.weights()

    def findings(self) -> tuple[Finding, ...]:
        dt = self.simulation.circuit.epoch.network.dt
        faults = imperfect.findings if (imperfect := self._imperfect_run()) else ()
        return (*self.found, *(_report_first(item, dt) for item in self._overflows()), *faults)

    def recording(self, segments: Sequence[Segment]) -> Recording:
        simulation, counters = self.simulation, self.simulation.counters
        counts = {
            label: counters.counts[simulation.layout.span(group)].copy()
            for label, group in simulation.circuit.groups.items()
        }
        network, findings, traffic = simulation.circuit.epoch.network, self.findings(), None
        if carriage := simulation.carriage:
            simulation.settle()
            nodes = carriage.program.graph.nodes
            by_node = [counts.get(x.label, np.zeros(x.size, int)) for x in nodes]
            traffic = Traffic(*carriage.reach.traffic(by_node), *counters.events.tolist())
            if traffic.delivered != traffic.sent or traffic.dropped:
                findings += (_transport_finding(traffic),)
        names = network.dt, self.compiled.target.name, self._engine
        made = Recording(*names, tuple(segments), counts, self._overflows(), traffic, findings)
        return add_provenance(replace(made, imperfect=self._imperfect_run()), network)

    def copy(self) -> Self:
        return copy_with_own(self, "simulation")

    def _start(self, first: Circuit, threads: int | None, gpu: bool) -> Simulation:
        carriage = Carriage(self.compiled) if isinstance(self.compiled, Program) else None
        if self._imperfections:
            from neurochip.engines.cpu.imperfect.simulation import ImperfectSimulation

            assert carriage
            return ImperfectSimulation(first, carriage, self._imperfections)
        if gpu:
            from neurochip.engines.cuda.simulation import DeviceSimulation

            return DeviceSimulation(first, integer=self.integer, carriage=carriage, threads=1)
        return Simulation(first, integer=self.integer, carriage=carriage, threads=threads)

    @cached_property
    def _circuits(self) -> dict[tuple[int, int], Circuit]:
        pairs = zip(epochs_of(self.compiled), circuits_of(self.compiled), strict=True)
        return {(epoch.segment, epoch.start): circuit for epoch, circuit in pairs}

    def _load(self, circuit: Circuit, rescaled: Collection[str] = ()) -> None:
        simulation = self.simulation
        if circuit is not simulation.circuit and circuit.epoch.start:
            simulation.update(circuit, rescaled)
        elif circuit is not simulation.circuit:
            simulation.reset(circuit)
        for event in circuit.epoch.assignments:
            simulation.assign(event)

    def _imperfect_run(self) -> ImperfectRun | None:
        if not self._imperfections:
            return None
        groups, counts = self.simulation.circuit.groups, self.simulation.counters.faults
        return ImperfectRun(self._imperfections, faults_by_label(groups, counts))

    def _overflows(self) -> tuple[Overflow, ...]:
        simulation = self.simulation
        return simulation.counters.overflowed(simulation.circuit.groups, simulation.layout)


def epochs_of(compiled: Compiled) -> list[Epoch]:
    """A rate model's circuits lack its units, and may be renumbered to draw other spikes."""
    if isinstance(compiled, RateModel):
        return compiled.network.epochs()
    return [circuit.epoch for circuit in circuits_of(compiled)]


def _report_first(overflow: Overflow, dt: float) -> Finding:
    step = overflow.first_step
    place = f"first in neuron {overflow.first_neuron} at step {step} ({step * dt:g} ms)"
    if overflow.register == SYNAPSE:
        place = f"first at step {step} ({step * dt:g} ms)"
    return report_overflow(overflow.population, overflow.register, overflow.count, place)


def _transport_finding(traffic: Traffic) -> Finding:
    repeated = traffic.delivered + traffic.dropped - traffic.sent
    message = (
        f"Of {traffic.sent} synaptic events, "
        f"{traffic.dropped} were dropped and {repeated} repeated."
    )
    size, remedy = traffic.dropped / traffic.sent, "Compile the network again."
    return Finding(
        "transport", "run", "the routing tables", message, traffic.dropped, size, remedy, "warning"
    )
