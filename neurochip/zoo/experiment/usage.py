"""What trials ran and read, as noted while they did."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neurochip.compiler.program import Program
from neurochip.engines.registry import Compiled
from neurochip.formats.recipes import Resources
from neurochip.model.imperfections import IMPERFECT
from neurochip.model.recording import Segment
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding
from neurochip.zoo.experiment import activity
from neurochip.zoo.experiment.activity import ActivitySignal, Moments


@dataclass
class Usage:
    """Of one trial, or of all seeds on one side.

    `resources` are those of the largest program. `steps` counts what the emulator ran, and
    `learning_steps` those in which a synapse on the cores could learn. `unemulated` names the
    scores that were made without any step. `missed_packets` were lost or late.
    """

    resources: Resources | None = None
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)
    approximations: dict[str, None] = field(default_factory=dict)
    cpu_seconds: float = 0.0
    steps: int = 0
    learning_steps: int = 0
    missed_packets: int = 0
    unemulated: set[str] = field(default_factory=set)
    activity: dict[ActivitySignal, Moments] = field(default_factory=dict)

    def add(self, other: "Usage") -> None:
        sizes = filter(None, (self.resources, other.resources))
        self.resources = max(sizes, key=lambda x: (x.cores, x.neurons, x.synapses), default=None)
        self.findings = other.findings | self.findings
        self.approximations |= other.approximations
        self.cpu_seconds += other.cpu_seconds
        self.steps += other.steps
        self.learning_steps += other.learning_steps
        self.missed_packets += other.missed_packets
        self.unemulated |= other.unemulated
        self.observe(other.activity.items())

    def observe(self, readings: Iterable[tuple[ActivitySignal, Moments]]) -> None:
        for signal, moments in readings:
            self.activity[signal] = self.activity.get(signal, Moments()) + moments

    def count(self, compiled: Compiled | None, steps: int) -> None:
        """Only a program's steps count, since nothing else runs on cores."""
        if isinstance(compiled, Program):
            self.steps += steps
            self.learning_steps += steps * any(x.learns for x in compiled.network.projections)


class CountingSession:
    """A session that notes its steps, and what is read from it."""

    def __init__(self, session: Any, usage: Usage) -> None:
        self._session, self._usage = session, usage
        # Asking a session for these can make it enter its changes.
        self._network, self._program = session.network, session.program
        self._spiking = activity.spiking_cells(self._network)
        self._missed_packets = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Without that of an imperfect machine, whose count goes into the usage once."""
        findings = self._session.findings
        missed = sum(x.count for x in findings if x.code == IMPERFECT)
        self._usage.missed_packets += missed - self._missed_packets
        self._missed_packets = missed
        return tuple(x for x in findings if x.code != IMPERFECT)

    def copy(self) -> "CountingSession":
        twin = object.__new__(CountingSession)
        vars(twin).update(vars(self), _session=self._session.copy())
        return twin

    def exchange(self, steps: int = 1) -> dict[str, Array]:
        fired = self._session.exchange(steps)
        self._usage.count(self._program, int(steps))
        for label in self._spiking.keys() & fired.keys() if steps else ():
            counts = np.bincount(fired[label], minlength=self._spiking[label])
            rates = Moments.of(counts * 1000 / (steps * self._network.dt))
            self._usage.observe([(activity.signal_of(label, "spikes"), rates)])
        return fired

    def advance(self, duration: float, *given: Any, **named: Any) -> Segment:
        start = self._session.step
        segment = self._session.advance(duration, *given, **named)
        self._usage.count(self._program, self._session.step - start)
        self._usage.observe(activity.of_segment(segment, self._network))
        return segment

    def read(self, population: str, variable: str | None = None) -> Array:
        values = self._session.read(population, *[variable] * bool(variable))
        name = variable or ("v" if population in self._spiking else "y")
        self._usage.observe([(activity.signal_of(population, name), Moments.of(values))])
        return values
