"""Two recordings that should be the same, compared spike by spike and sample by sample."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from neurochip.model.recording import Recording, Segment, Spikes, Trace
from neurochip.model.rewired_synapses import RewiredSynapses
from neurochip.model.segments import samples_at
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError
from neurochip.support.text import counted

_VALUES_AT_ONCE = 1 << 22
_COUNTS = ("compared", "differing", "absent", "spikes", "missing_spikes", "extra_spikes")


@dataclass(frozen=True)
class Difference:
    """For spikes, the values are how many the neuron fired in the step. None is a missing value."""

    population: str
    variable: str
    segment: int
    step: int
    neuron: int
    expected: float
    found: float | None

    @property
    def order(self) -> tuple[int, int, bool]:
        # Sample k is taken before step k fires.
        return self.segment, self.step, self.variable == "spikes"

    def __str__(self) -> str:
        found = "nothing" if self.found is None else self.found
        segment = f" of segment {self.segment}" if self.segment else ""
        member = "synapse" if self.variable == "weight" else "neuron"
        return (
            f"{self.variable} of {member} {self.neuron} in {self.population!r} at step {self.step}"
            f"{segment}: {found} instead of {self.expected}"
        )


@dataclass(frozen=True)
class VariableCount:
    """One variable of one population. For spikes, a value is a neuron's count in one step.

    `differing` includes the `absent` values, which the second recording lacks.
    """

    population: str
    variable: str
    compared: int
    differing: int
    absent: int
    first: Difference | None
    spikes: int = 0
    missing_spikes: int = 0
    extra_spikes: int = 0


@dataclass(frozen=True)
class Identity:
    tallies: tuple[VariableCount, ...]

    def total(self, name: str) -> int:
        return sum(getattr(tally, name) for tally in self.tallies)

    @property
    def compared(self) -> int:
        return self.total("compared")

    @property
    def differing(self) -> int:
        return self.total("differing")

    @property
    def first(self) -> Difference | None:
        return earliest(tally.first for tally in self.tallies)

    def __str__(self) -> str:
        spikes, missing = self.total("spikes"), self.total("missing_spikes")
        if not self.differing:
            return f"All {self.compared:,} values are the same, with {counted(spikes, 'spike')}."
        parts = [f"All {spikes:,} spikes are there"]
        if missing:
            verb = "is" if missing == 1 else "are"
            parts = [f"{missing:,} of {spikes:,} spikes ({missing / spikes:.2%}) {verb} missing"]
        extra = self.total("extra_spikes")
        parts.append(f"{extra:,} are extra" if extra > 1 else f"{extra or 'none'} is extra")
        if traces := [tally for tally in self.tallies if tally.variable != "spikes"]:
            wrong = sum(tally.differing for tally in traces)
            parts.append(f"{wrong:,} of {sum(t.compared for t in traces):,} samples differ")
        lacking = [f"{t.variable} of {t.population!r}" for t in self.tallies if t.absent]
        more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
        absent = f" It lacks values of {', '.join(lacking[:3])}{more}." if lacking else ""
        return f"{'; '.join(parts)}.{absent} The first difference is in {self.first}."

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: self.total(name) for name in _COUNTS},
            "first_difference": asdict(self.first) if self.first else None,
            "variables": [asdict(tally) for tally in self.tallies],
        }


def earliest(differences: Iterable[Difference | None]) -> Difference | None:
    return min(filter(None, differences), key=lambda item: item.order, default=None)


def identity(expected: Recording, found: Recording) -> Identity:
    """Everything in `expected` must be in `found`, except one end sample of each trace.

    Learned weights are compared at the end of each segment, and wherever else both have them.
    """
    if _timeline(expected) != _timeline(found):
        raise ModelError(
            f"the recording from the engine {found.engine} does not match the model",
            f"It holds {_timeline(found)}, and the model runs {_timeline(expected)}.",
            "Use the same model, step and duration for both.",
        )
    parts: dict[tuple[str, str], list[VariableCount]] = {}
    for number, pair in enumerate(zip(expected.segments, found.segments, strict=True)):
        for tally in _segment(number, *pair):
            parts.setdefault((tally.population, tally.variable), []).append(tally)
    tallies = []
    for (label, variable), own in parts.items():
        sums = {name: sum(getattr(tally, name) for tally in own) for name in _COUNTS}
        first = earliest(tally.first for tally in own)
        tallies.append(VariableCount(label, variable, first=first, **sums))
    return Identity(tuple(tallies))


def _timeline(recording: Recording) -> str:
    steps = " + ".join(f"{part.start} to {part.stop}" for part in recording.segments)
    return f"steps {steps or 'none'} of {recording.dt:.9g} ms"


def _segment(number: int, expected: Segment, found: Segment) -> Iterator[VariableCount]:
    for label, spikes in expected.spikes.items():
        yield spike_tally(label, number, expected, spikes, found.spikes.get(label))
    for label, traces in expected.traces.items():
        # The y of rate units only repeats their spikes, and a board does not return it.
        for name, trace in ((name, trace) for name, trace in traces.items() if name != "y"):
            yield _trace_tally(label, name, number, trace, found.traces.get(label, {}).get(name))
    for label, trace in expected.weights.items():
        other = found.weights.get(label)
        due = np.isin(trace.steps, other.steps if other else ())
        due[-1:] = True
        yield _trace_tally(label, "weight", number, samples_at(trace, due), other)
        for name in ("pre", "post", "delay_steps") if isinstance(trace, RewiredSynapses) else ():
            ours, theirs = (_column(x, name, trace) for x in (trace, other))
            yield _trace_tally(label, name, number, ours, theirs)


def _column(synapses: Trace | None, name: str, like: Trace) -> Trace:
    """With their number in front, so that one too many shows."""
    own = getattr(synapses, name, like.neurons[:0])
    raw = np.append(own.size, own)[None]
    return Trace(np.arange(raw.size), like.steps, raw, like.offset + 1, like.offset, like.dt)


def spike_tally(
    label: str, number: int, segment: Segment, expected: Spikes, found: Spikes | None
) -> VariableCount:
    none = np.empty(0, np.int64)
    found = Spikes(none, none, none, expected.dt) if found is None else found
    unrecorded = np.setdiff1d(expected.recorded, found.recorded)
    keys = [(s.steps.astype(np.int64) << 32) + s.neurons for s in (expected, found)]
    # Neurons that only the second recording covers cannot be judged.
    keys[1] = keys[1][~np.isin(found.neurons, np.setdiff1d(found.recorded, expected.recorded))]
    places, which = np.unique(np.concatenate(keys), return_inverse=True)
    ours, theirs = (np.bincount(x, minlength=places.size) for x in np.split(which, [keys[0].size]))
    wrong = np.flatnonzero((ours != theirs) & ~np.isin(places & 0xFFFFFFFF, unrecorded))
    steps, firsts = segment.stop - segment.start, []
    if unrecorded.size:
        neuron = int(unrecorded[0])
        count = int(np.sum((expected.neurons == neuron) & (expected.steps == segment.start)))
        firsts.append(Difference(label, "spikes", number, segment.start, neuron, count, None))
    if wrong.size:
        step, neuron = divmod(int(places[wrong[0]]), 1 << 32)
        values = int(ours[wrong[0]]), int(theirs[wrong[0]])
        firsts.append(Difference(label, "spikes", number, step, neuron, *values))
    absent = unrecorded.size * steps
    return VariableCount(
        label,
        "spikes",
        expected.recorded.size * steps,
        wrong.size + absent,
        absent,
        earliest(firsts),
        len(expected),
        int(np.maximum(ours - theirs, 0).sum()),
        int(np.maximum(theirs - ours, 0).sum()),
    )


def _positions(wanted: Array, present: Array) -> Array:
    """Where each wanted number is in `present`, or -1."""
    at = np.full(wanted.size, -1)
    _, ours, theirs = np.intersect1d(wanted, present, return_indices=True)
    at[ours] = theirs
    return at


def _trace_tally(
    label: str, name: str, number: int, expected: Trace, found: Trace | None
) -> VariableCount:
    none = np.empty(0, np.int64)
    rows = _positions(expected.steps, none if found is None else found.steps)
    columns = _positions(expected.neurons, none if found is None else found.neurons)
    # A vendor's tools return either the sample before the first step or the one after the last.
    start, stop = 0, rows.size
    if name != "weight" and rows.size > 1 and (rows < 0).sum() == 1:
        start, stop = int(rows[0] < 0), rows.size - int(rows[-1] < 0)
    compared = differing = absent = 0
    first = None
    stride = max(1, _VALUES_AT_ONCE // max(columns.size, 1))
    for top in range(start, stop, stride):
        part = slice(top, min(top + stride, stop))
        ours = expected.raw[part]
        # A unit of NaN marks the samples of a neuron from before it was recorded.
        real = ~np.isnan(np.broadcast_to(expected.unit, expected.raw.shape)[part])
        lacking = ((rows[part] < 0)[:, None] | (columns < 0)) & real
        theirs = found.raw[rows[part]][:, columns] if found and found.raw.size else ours
        wrong = lacking | (ours != theirs) & real
        compared += int(real.sum())
        differing += int(wrong.sum())
        absent += int(lacking.sum())
        if first is None and wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            step, neuron = int(expected.steps[part][at[0]]), int(expected.neurons[at[1]])
            value = None if lacking[at] else theirs[at].item()
            first = Difference(label, name, number, step, neuron, ours[at].item(), value)
    return VariableCount(label, name, compared, differing, absent, first)
