"""The experiment `field-tracking`: a bump stays on its target while the scene fills up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurochip.analysis.drawing import BLUE, GREY, ORANGE, label, legend, panels
from neurochip.support.arrays import Array
from neurochip.zoo.checks import require_counts
from neurochip.zoo.experiment import Experiment, Measure, Outcome, Scores, Trial
from neurochip.zoo.experiment.criteria import each_below
from neurochip.zoo.fields.maps import centre_of_mass
from neurochip.zoo.fields.networks import tracking_field
from neurochip.zoo.fields.pictures import Moments, film
from neurochip.zoo.fields.scenes import CONDITIONS, Condition, tracked, tracking_frames
from neurochip.zoo.sessions import at_rest

_SETTLED, _BOUND, _QUICK_STEPS = 200, 0.3, 2500
_PIECES, _PICTURES = 60, 6


@dataclass(frozen=True)
class Track:
    """For each step, how far the centres of mass of the field and its input are from the target."""

    errors: Array
    raw: Array
    pictures: Moments


def track(trial: Trial, condition: Condition, steps: int, pool: int) -> Track:
    session = at_rest(trial, tracking_field(condition, 1, pool=pool, seed=trial.seed))
    number, errors, pictures = CONDITIONS.index(condition), [], {}
    rng = trial.rng(number)
    for piece, own in enumerate(np.array_split(np.arange(steps), _PIECES), 1):
        frames = tracking_frames(condition, own, steps, rng)
        for frame in frames:
            session.set_current("focus", frame)
            session.exchange()
        focus = session.advance(0.0).traces["focus"]["y"].values[-own.size :]
        session.forget()
        errors.append(
            np.linalg.norm(centre_of_mass(np.stack([focus, frames])) - tracked(own), axis=2)
        )
        if piece % (_PIECES // _PICTURES) == 0:
            pictures[f"step {own[-1] + 1:,}"] = {"input": frames[-1], "focus": focus[-1]}
        trial.progress(number + piece / _PIECES, len(CONDITIONS))
    trial.keep(session.findings)
    field, raw = np.concatenate(errors, axis=1)
    return Track(field, raw, pictures)


def perform(trial: Trial, *, steps: int = 25_000, pool: int = 2) -> Outcome:
    require_counts(steps=(steps, 2 * _SETTLED))
    steps = min(steps, _QUICK_STEPS) if trial.quick else steps
    tracks = {str(name): track(trial, name, steps, pool) for name in CONDITIONS}
    scores = {}
    for name, own in tracks.items():
        scores[f"{name} worst"] = float(own.errors[_SETTLED:].max())
        scores[f"{name} last"] = float(own.errors[-steps // 10 :].mean())
        scores[f"{name} raw"] = float(own.raw[_SETTLED:].max())
    return Outcome(scores, tracks)


def draw(floats: Scores, chip: Scores) -> dict[str, Any]:
    figure, axes = panels(2.6, 1, 8.0, columns=len(CONDITIONS), sharey=True)
    for ax, name in zip(axes, CONDITIONS, strict=True):
        written, decoded = floats.data[0][name], chip.data[0][name]
        lines = ((written.raw, ORANGE), (decoded.errors, BLUE), (written.errors, GREY))
        handles = [ax.plot(values, color=colour, lw=0.7)[0] for values, colour in lines]
        ax.axhline(_BOUND, color=GREY, lw=0.8, ls=":")
        ax.set_ylim(0, 1.3)
        label(ax, "step", "distance from the target" if ax is axes[0] else "", name.capitalize())
    legend(figure, handles, ["the input alone", chip.title, "float"])
    figures = {"The error of the centre of mass. The dotted line is the bound.": figure}
    for name in CONDITIONS:
        caption = f"The input and the field, as the condition {name!r} grows harder."
        figures[caption] = film({x.title: x.data[0][name].pictures for x in (floats, chip)})
    return figures


def _measures() -> Iterator[Measure]:
    holds = each_below(_BOUND)
    for name in CONDITIONS:
        yield Measure(
            f"{name} worst",
            f"{name.capitalize()}: largest error after step {_SETTLED}",
            published="stays on target",
            check=holds,
            headline=True,
        )
        yield Measure(
            f"{name} last", "Mean error in the last tenth", held_to_float=True, scale=_BOUND
        )
        yield Measure(
            f"{name} raw", "Largest error of the input alone", check=holds, control=True, host=True
        )


EXPERIMENT = Experiment(
    perform=perform,
    measures=list(_measures()),
    draw=draw,
    host="the scene, and the centre of mass of the counted spikes",
    source="Rougier and Vitay (2006), Neural Networks 19",
    quick_decides=False,
)
