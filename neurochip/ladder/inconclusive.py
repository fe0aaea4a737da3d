"""What a comparison could not judge. A change within tolerance passes only if a broken chip would
not: one that is silent, fires twice as often, learns nothing, leaves a variable where it
starts, or has its spikes shuffled."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from neurochip.analysis.spikes import Trains
from neurochip.ladder.activity import Activity
from neurochip.ladder.learning import LearnedWeights
from neurochip.ladder.observing import Subject, truncate
from neurochip.ladder.rate_outputs import LATENCY, Outputs
from neurochip.ladder.rungs import Rung
from neurochip.ladder.tolerances import RungCheck, Tolerances, worst
from neurochip.ladder.variables import Course
from neurochip.support.arrays import Array
from neurochip.support.text import counted, first_few

# A rate counts as judged if its tolerance is at most this share of it.
_WIDEST = 0.5
# Two spikes are the same one if they lie within this share of the time since the last reset.
_DRIFT = 0.05
# Of each population, the chip should have this many first spikes, before chaos parts the runs.
_FIRST_SPIKES = 16
# So many must be found that shuffled spikes would give it with this chance, or else nearly all.
_CHANCE, _NEARLY_ALL = 1e-3, 0.9
# The model's own variation may excuse a change of a rate from failing, but earns it a pass only up
# to so many floors. Against other random numbers, also up to so many times their usual effect.
_FLOORS, _SCATTERS = 2, 3
# In per cent of its size, how far a variable may be from float while the first has hardly moved.
_AT_THE_START = 25
_NAMED = 3
_FLAT = {LearnedWeights: "learned nothing", Outputs: "gave out 0", Course: "never changed it"}


def find_doubts(reference: Rung, floats: Rung, chip: Rung, tolerances: Tolerances) -> list[str]:
    """In sentences. `chip` is judged against `reference`, with the source spikes of `floats`."""
    observe = tolerances.observe
    above, below = (observe(rung.recording, rung.network) for rung in (reference, chip))
    unjudged, evidence = [], False
    for label, ours in below.items():
        if (theirs := above.get(label)) is None:
            if not isinstance(ours, Course) or ours.judged:
                what = "course" if isinstance(ours, Course) else "weights"
                unjudged.append(f"The {reference.name} rung does not give the {what} of {label!r}.")
        elif isinstance(theirs, Activity):
            checks = {check.measure: check for check in chip.departures[label].checks}
            unjudged += _about_rate(checks["rate"], theirs, reference, chip, observe.steps)
            moves = "v_sd" in checks and checks["v_sd"].above > checks["v_sd"].tolerance
            evidence |= bool(theirs.spikes or moves)
        else:
            flat = _flat(theirs)
            blind = tolerances.checks(label, theirs, flat)
            if not all(check.passed for check in blind):
                evidence = True
            elif any(abs(check.change) > check.floor for check in blind):
                what = _FLAT[type(ours)]
                unjudged.append(
                    f"The float model varies so much in {label!r} that a chip which {what} would "
                    "be within tolerance."
                )
    unjudged = first_few(unjudged, _NAMED, "{:,} more could not be judged.")
    if not (evidence or unjudged):
        what = "no cell fires, and no recorded value leaves its rest"
        return [f"On the {reference.name} rung {what}."]
    return [*unjudged, *_about_first_spikes(floats, chip), *_about_start(floats, chip)]


def find_large_changes(chip: Rung, above: Rung) -> Iterator[str]:
    """Of the rates that are within tolerance of `above`, the one that has moved too far for it."""
    drawn = above.recording.is_another_draw
    large = [
        check
        for check in chip.checks
        if check.measure == "rate" and check.passed
        if abs(check.change) > max(_FLOORS * check.floor, _SCATTERS * check.scatter * drawn)
    ]
    if check := worst(large):
        yield (
            f"From the {above.name} rung to the chip, {check}. That is large, though the float "
            "model varies too much to show that the chip is at fault."
        )


def lengthening(chip: Rung) -> float:
    """How many times as long a run must be to judge its rates, since chance falls with the root."""
    rates = (check for check in chip.checks if check.measure == "rate" and check.above)
    return max((x.tolerance / (_WIDEST * x.above) for x in rates), default=0.0) ** 2


def _flat(subject: Subject) -> Subject:
    if isinstance(subject, Course):
        return subject.frozen()
    if isinstance(subject, Outputs):
        return replace(subject, values=0 * subject.values)
    assert isinstance(subject, LearnedWeights)
    unchanged = subject.final - subject.change
    return replace(subject, final=unchanged, change=0 * subject.change, course=0 * subject.course)


def _about_rate(
    rate: RungCheck, above: Activity, reference: Rung, chip: Rung, steps: int
) -> Iterator[str]:
    if rate.tolerance <= _WIDEST * rate.above:
        return
    label = rate.population
    ours, theirs = (Trains.of(truncate(x.recording, steps), label) for x in (chip, reference))
    if not (rate.above or rate.below) or _are_the_same(theirs, ours):
        return
    fired = round(rate.below * above.seconds * above.counts.size)
    why = "The float model varies too much" if rate.tolerance > rate.floor else "That is too few"
    how = "and they are not the same ones"
    if np.array_equal(theirs.counts(), ours.counts()):
        wanted, found = _by_neuron(theirs), _by_neuron(ours)
        k = np.argmax(np.abs(wanted - found) > _slack(theirs, wanted))
        how = f"but one moves from {wanted[k] * ours.dt:g} to {found[k] * ours.dt:g} ms"
    yield (
        f"{label!r} fires {counted(above.spikes, 'spike')} on the {reference.name} rung and "
        f"{fired:,} on the chip, {how}. {why} to judge its rate."
    )


def _slack(trains: Trains, steps: Array) -> Array:
    starts = np.concatenate([[0], trains.ends])[trains.ends.searchsorted(steps, "right")]
    return LATENCY + _DRIFT * (steps - starts)


def _are_the_same(first: Trains, second: Trains) -> bool:
    if not np.array_equal(first.counts(), second.counts()):
        return False
    ours, theirs = _by_neuron(first), _by_neuron(second)
    return bool(np.all(np.abs(ours - theirs) <= _slack(first, ours)))


def _by_neuron(trains: Trains) -> Array:
    return trains.steps[np.argsort(trains.rows, kind="stable")]


def _about_first_spikes(floats: Rung, chip: Rung) -> Iterator[str]:
    """No statistic tells random trains from shuffled ones, but two runs of a model start alike."""
    found, chances = [], []
    for label in floats.activity:
        wanted, ours = (Trains.of(rung.recording, label) for rung in (floats, chip))
        rate = ours.steps.size / ours.recorded.size / ours.ends[-1]
        rows, steps = wanted.rows[:_FIRST_SPIKES], wanted.steps[:_FIRST_SPIKES]
        for row, step, slack in zip(rows, steps, _slack(wanted, steps), strict=True):
            near = slice(*ours.steps.searchsorted([step - slack, step + slack + 0.5]))
            found.append(row in ours.rows[near])
            chances.append(-np.expm1(-rate * (2 * slack + 1)))
    if sum(found) < _NEARLY_ALL * len(found):
        chance = bdtrc(sum(found) - 1, len(found), np.mean(chances))
        if chance > _CHANCE:
            yield (
                f"Of the first {counted(len(found), 'spike')} in float, the chip has {sum(found)}, "
                "as shuffled spikes might."
            )


def _about_start(floats: Rung, chip: Rung) -> Iterator[str]:
    """The same for variables, where no spikes show it: a mirrored attractor has the statistics."""
    if any(x.spikes for x in floats.activity.values()):
        return
    pairs = [
        (wanted, ours)
        for x in floats.courses.values()
        if (wanted := Course.of(floats.recording, x.variable, fires=False))
        and (ours := Course.of(chip.recording, x.variable, fires=False))
    ]
    until = min((wanted.departure for wanted, _ in pairs), default=0)
    for wanted, ours in pairs:
        if (percent := wanted.course_error(ours, until) or 0) > _AT_THE_START:
            yield (
                f"In the first {until * chip.recording.dt:g} ms, {str(ours.variable)!r} is already "
                f"{percent:.0f} % of its size from float, as in a run that has nothing in common."
            )
            return
