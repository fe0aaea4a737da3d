"""Counts of spikes, overflows and synaptic events."""

from collections.abc import Iterable, Mapping
from dataclasses import fields

import numpy as np

from neurochip.compiler.circuit import Group
from neurochip.compiler.neuron_kernel import REGISTERS
from neurochip.engines.cpu.layout import Layout
from neurochip.model.imperfections import Faults
from neurochip.model.recording import Overflow
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding

SYNAPSE = "synapse"


class RunCounters:
    def __init__(self) -> None:
        self.counts = np.zeros(0, np.int64)
        self.overflows = np.zeros((0, len(REGISTERS), 2), np.int64)
        # Synaptic events sent, delivered and dropped, up to the spike counts `_settled`.
        self.events = np.zeros(3, np.int64)
        self._settled = self.counts.copy()
        # For each projection with equations, the count and the first step.
        self.synapse_overflows: dict[str, Array] = {}
        self.first_overflows: dict[tuple[str, str], tuple[int, int]] = {}
        # On an imperfect machine, a row of `Faults` for each population.
        self.faults = np.zeros((0, len(fields(Faults))), np.int64)

    def count_faults_of(self, populations: int) -> None:
        if more := populations - len(self.faults):
            self.faults = np.pad(self.faults, ((0, more), (0, 0)))

    def of_synapses(self, label: str) -> Array:
        return self.synapse_overflows.setdefault(label, np.zeros(2, np.int64))

    def grow(self, neurons: int) -> None:
        if not (more := neurons - self.counts.size):
            return
        self.counts = np.pad(self.counts, (0, more))
        self._settled = np.pad(self._settled, (0, more))
        self.overflows = np.pad(self.overflows, ((0, more), (0, 0), (0, 0)))

    def settle(self, degrees: Array) -> None:
        """Count the synaptic events since the last time, through a wiring with these degrees."""
        self.events += degrees @ (self.counts - self._settled)
        self._settled = self.counts.copy()

    def overflowed(self, groups: Mapping[str, Group], layout: Layout) -> tuple[Overflow, ...]:
        """Call this before each reset too, so that the first step is from the first segment."""
        found = []
        for label, group in groups.items() if self.overflows.any() else ():
            for position, register in enumerate(group.rule.registers if group.rule else ()):
                counts, steps = self.overflows[layout.span(group), position].T
                if (neurons := np.flatnonzero(counts)).size:
                    first = int(neurons[steps[neurons].argmin()])
                    place = self.first_overflows.setdefault(
                        (label, register), (first, int(steps[first]))
                    )
                    found.append(Overflow(label, register, int(counts.sum()), *place))
        for label, (count, step) in self.synapse_overflows.items():
            found += [Overflow(label, SYNAPSE, int(count), 0, int(step))] * bool(count)
        return tuple(found)


def faults_by_label(labels: Iterable[str], counts: Array) -> dict[str, Faults]:
    return {label: Faults(*own) for label, own in zip(labels, counts.tolist(), strict=True)}


def report_overflow(label: str, register: str, count: int, place: str) -> Finding:
    message = f"The {register} overflowed {count} times, {place}."
    subject = f"population {label!r}"
    if register in (SYNAPSE, "variable", "intermediate"):
        subject = f"projection {label!r}" if register == SYNAPSE else subject
        remedy = "Compile for the whole run, or give the equations wider `ranges`."
        message = message.replace("The ", "An " if register[0] == "i" else "A ", 1)
        return Finding("overflow", "run", subject, message, count, 0.0, remedy, "warning")
    if register == "hold":
        message = f"Inhibition broke off a refractory period {count} times, {place}."
    remedy = "Weaken the input, or give the population's scales more room."
    return Finding("overflow", "run", subject, message, count, 0.0, remedy, "warning")
