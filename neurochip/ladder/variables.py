"""The course of one variable of equations on a rung. It may have any unit, and any size."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neurochip.ladder.outliers import Gap
from neurochip.ladder.rate_outputs import outside_course
from neurochip.model.equations import Defined, equations_of
from neurochip.model.network import Network
from neurochip.model.recording import Recording
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array, rms

# A course may be early or late by this share of the time since the last reset. Perturbed runs
# start elsewhere, but they do not run at another speed, as rounded coefficients make them.
PHASE_DRIFT = 0.01
# A steady variable has no deviation, so its size is at least these shares of how far it has moved,
# of its value, and of the size of the largest of its kind. One that stays 0 has this size.
_OF_RISE, _OF_VALUE, _OF_LARGEST, _OF_NOTHING = 1 / 6, 1e-3, 0.1, 1e-4
# The pace is taken over the time in which a variable changes by this share of its deviation.
_PACE_SHARE, _PACE_SAMPLES = 0.25, 1 << 16


class TracedVariable(NamedTuple):
    """Of a population or projection. Unless it is `asked` for, it stands in for missing spikes."""

    part: str
    name: str
    unit: str
    member: str = "neuron"
    asked: bool = True

    def __str__(self) -> str:
        return f"{self.part}.{self.name}"


def variables_of(network: Network) -> tuple[TracedVariable, ...]:
    """Those that the parts with equations record, and the membrane variable of such cells."""
    found = []
    for part in network.populations:
        if cell := equations_of(part.cell):
            # As for `CurrExp`, a trace that a chip samples by another convention is not judged.
            apart = {"spikes", *(part.cell.step_means if isinstance(part.cell, Defined) else ())}
            asked = [k for k, neurons in part.record.items() if k not in apart and neurons.size]
            names = dict.fromkeys(filter(None, (cell.definition.membrane, *asked)))
            found += [
                TracedVariable(part.label, k, cell.variables[k], asked=k in asked) for k in names
            ]
    for link in network.projections:
        if isinstance(link.dynamics, SynapseEquations):
            own = network.definition_of(link).variables
            names = {name: None for name, synapses in link.record.items() if synapses.size}
            found += [TracedVariable(link.label, name, own[name].unit, "synapse") for name in names]
    return tuple(found)


@dataclass(frozen=True, eq=False)
class Course:
    """`values` has a row for each sample, with the segments end to end, and a column for each of
    `members`. `steps` counts from each sample's last reset, and `elapsed` from the first.
    """

    variable: TracedVariable
    values: Array
    members: Array
    steps: Array
    elapsed: Array
    # False for a membrane variable that nobody records, of cells whose spikes tell enough.
    judged: bool

    @classmethod
    def of(cls, recording: Recording, variable: TracedVariable, fires: bool) -> "Course | None":
        traces, before = [], 0
        for segment in recording.segments:
            trace = segment.traces.get(variable.part, {}).get(variable.name)
            if trace and trace.raw.size:
                traces.append((trace, before))
            before += segment.stop + 1
        if not traces:
            return None
        members = traces[-1][0].neurons
        columns = [
            (trace.values, trace.steps, trace.steps + before)
            for trace, before in traces
            if np.array_equal(trace.neurons, members)
        ]
        values, steps, elapsed = map(np.concatenate, zip(*columns, strict=True))
        if not (known := np.isfinite(values).all(axis=1)).any():
            return None
        if not known.all():
            values, steps, elapsed = values[known], steps[known], elapsed[known]
        return cls(variable, values, members, steps, elapsed, variable.asked or not fires)

    @cached_property
    def means(self) -> Array:
        return np.asarray(self.values.mean(axis=0))

    @cached_property
    def deviations(self) -> Array:
        return np.asarray(self.values.std(axis=0))

    @cached_property
    def sizes(self) -> Array:
        """For each member, what its errors are shares of: mostly its deviation over time."""
        rise, value = np.abs(self.means - self.values[0]), np.abs(self.means)
        own = np.max([self.deviations, _OF_RISE * rise, _OF_VALUE * value], axis=0)
        return np.asarray(np.maximum(own, _OF_LARGEST * own.max() or _OF_NOTHING))

    @property
    def size(self) -> float:
        return rms(self.sizes)

    def at(self, rows: Array) -> "Course":
        return replace(
            self, values=self.values[rows], steps=self.steps[rows], elapsed=self.elapsed[rows]
        )

    def frozen(self) -> "Course":
        """What a chip would give that never updated the variable."""
        return replace(self, values=np.broadcast_to(self.values[0], self.values.shape))

    def summary(self) -> dict[str, float | None]:
        return {"x_mean": float(self.means.mean()), "x_sd": rms(self.deviations)}

    @property
    def departure(self) -> int:
        """The elapsed step by which it has moved by its size, or else the last."""
        moved = np.square((self.values - self.values[0]) / self.sizes).mean(axis=1) >= 1
        return int(self.elapsed[moved.argmax() if moved.any() else -1])

    def course_error(self, other: "Course", until: int | None = None) -> float | None:
        """The RMS of how far the other lies outside this course, in per cent of each size.

        With `until`, it is that of the samples up to this elapsed step.
        """
        if not np.array_equal(self.members, other.members):
            return None
        ours: Array | slice = slice(None)
        theirs = ours
        if not np.array_equal(self.elapsed, other.elapsed):
            _, ours, theirs = np.intersect1d(self.elapsed, other.elapsed, return_indices=True)
        if not (steps := self.steps[ours]).size:
            return None
        outside = outside_course(steps, self.values[ours], other.values[theirs], PHASE_DRIFT)
        rows = slice(None) if until is None else self.elapsed[ours] <= until
        return 100 * rms(outside[rows] / self.sizes)

    def pace_error(self, other: "Course") -> float | None:
        """How much faster or slower the other changes. Chaos and noise leave that much alone."""
        if self._lag is None or self.values.shape[1] != other.values.shape[1]:
            return None
        ours, theirs = (each._change_over(self._lag) for each in (self, other))
        return 100 * abs(theirs - ours) / ours

    def error(self, other: "Course", alike: bool) -> float:
        """As a share of its size. Unless two runs are `alike`, only their statistics count."""
        if alike and (percent := self.course_error(other)) is not None:
            return percent / 100
        moves = self.means.mean() - other.means.mean(), rms(self.deviations) - rms(other.deviations)
        return max(*(abs(float(x)) / self.size for x in moves), (self.pace_error(other) or 0) / 100)

    def member_gap(self, other: "Course") -> Gap | None:
        """The largest change in one member's mean or deviation, in per cent of its size."""
        if self.members.size < 2 or not np.array_equal(self.members, other.members):
            return None
        ours, theirs = (np.array([x.means, x.deviations]) for x in (self, other))
        percent = 100 * np.abs(theirs - ours) / self.sizes
        at = np.unravel_index(percent.argmax(), percent.shape)
        what = f"the {('mean', 'deviation')[at[0]]} of {self.variable.member} {self.members[at[1]]}"
        return Gap(float(percent[at]), f"{what} goes from {ours[at]:.4g} to {theirs[at]:.4g}")

    @cached_property
    def _lag(self) -> int | None:
        """In steps. Over a shorter one, a register's last bit would count as movement."""
        spacing = int(np.diff(self.elapsed[:2]).sum())
        lags = (spacing << k for k in range(max(len(self.values) // 4, 0).bit_length()))
        return next((x for x in lags if self._change_over(x) >= _PACE_SHARE * self.size), None)

    def _change_over(self, lag: int) -> float:
        """The RMS change in so many steps, from samples at uneven places that no rhythm fits."""
        count = int(self.elapsed.searchsorted(self.elapsed[-1] - lag, "right"))
        most = max(_PACE_SAMPLES // self.members.size, _PACE_SAMPLES >> 2)
        rows = np.arange(count) if count <= most else np.random.default_rng(0).choice(count, most)
        later = self.elapsed.searchsorted(self.elapsed[rows] + lag)
        return rms(self.values[later] - self.values[rows]) if count else 0.0
