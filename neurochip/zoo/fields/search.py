"""The experiment `visual-search`: a camera looks for a feature, or a conjunction of two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

import neurochip as nc
from neurochip.analysis.drawing import BLUE, GREEN, GREY, INK, ORANGE, label, legend, panels
from neurochip.support.arrays import Array
from neurochip.zoo.experiment import Experiment, Measure, Outcome, Scores, Trial, at_least, between
from neurochip.zoo.fields.camera import FEATURES, RADIUS, TASKS, Camera, bars, scattered
from neurochip.zoo.fields.loops import Scan, switch
from neurochip.zoo.fields.maps import blobs, centre_of_mass
from neurochip.zoo.fields.networks import search_fields
from neurochip.zoo.fields.pictures import films
from neurochip.zoo.sessions import at_rest

MODES, KINDS = ("covert", "overt"), ("feature", "conjunction", "uncued")
# The steps for which a frame is shown.
_FRAME = 10
# Attention has shifted once the focus has been one bump for some frames, or else after the most.
_DWELL, _MOST_FRAMES = 4, 40
_LEAST_MASS, _BUMP_WIDTH, _IN_BUMP = 15.0, 0.3, 0.8


@dataclass
class SearchPath(Scan):
    """`path` holds the places in the scene that were attended to."""

    path: list[Array] = field(default_factory=list)
    found: bool = False


def _watch(session: nc.Session, camera: Camera, substeps: int) -> None:
    session.set_current("features", camera.frame().ravel())
    session.exchange(_FRAME * substeps)


def _settled(session: nc.Session, camera: Camera, substeps: int) -> Array:
    held = 0
    for _ in range(_MOST_FRAMES):
        _watch(session, camera, substeps)
        focus = session.read("focus")
        near = focus @ blobs(centre_of_mass(focus), _BUMP_WIDTH)
        held = held + 1 if near > _IN_BUMP * max(focus.sum(), _LEAST_MASS) else 0
        if held == _DWELL:
            break
    return focus


def search(
    session: nc.Session, camera: Camera, wanted: Array, cue: Array, overt: bool, substeps: int
) -> SearchPath:
    """Overtly, the camera turns to each candidate. Covertly, only to the one that matches."""
    session.set_current("cue", cue)
    own = SearchPath()
    for shift in range(1, 3 * len(camera.places) + 1):
        attended = _settled(session, camera, substeps)
        own.picture(session, f"shift {shift}")
        place = own.look(session, camera.in_view)
        own.path.append(camera.gaze + place)
        if overt:
            camera.turn(place)
            attended = blobs(np.zeros(2), RADIUS / 2)
            _watch(session, camera, substeps)
        seen = (camera.frame() * attended).max(axis=1) > 0.5
        if (seen >= wanted).all():
            if not overt:
                camera.turn(place)
            target = (camera.features >= wanted).all(axis=1)
            own.found = bool(np.linalg.norm(camera.in_view[target]) < RADIUS)
            break
        switch(session, substeps)
    return own


def _searches(
    trial: Trial, session: nc.Session, overt: bool, kind: str, count: int, substeps: int
) -> Iterator[tuple[SearchPath, Camera]]:
    """The target takes each place of one display in turn, which leaves less to luck."""
    for target in range(count):
        task = kind if kind == "conjunction" else ("colour", "orientation")[target % 2]
        wanted, rng = np.array(TASKS[task][0]), trial.rng(count)
        cue = np.ones(len(FEATURES)) if kind == "uncued" else wanted
        camera = Camera(scattered(count, rng), bars(task, count, target), rng)
        twin = session.copy()
        yield search(twin, camera, wanted, cue, overt, substeps), camera
        trial.keep(twin.findings)


def perform(trial: Trial, *, substeps: int = 4, pool: int = 1) -> Outcome:
    counts = (2, 4) if trial.quick else (2, 4, 6)
    scores, data = dict[str, float](), dict[str, Any](counts=counts)
    for number, mode in enumerate(MODES):
        overt, cued = mode == "overt", list[SearchPath]()
        shifts = {kind: list[float]() for kind in KINDS}
        session = at_rest(trial, search_fields(overt, substeps, pool=pool, seed=trial.seed))
        for done, (kind, count) in enumerate(product(KINDS, counts), 1):
            runs = list(_searches(trial, session, overt, kind, count, substeps))
            shifts[kind].append(float(np.mean([len(own.path) for own, _ in runs])))
            cued += [own for own, _ in runs if kind != "uncued"]
            if kind == "conjunction":
                data[mode], data[f"{mode} camera"] = max(runs, key=lambda run: len(run[0].path))
            trial.progress(number + done / (len(KINDS) * len(counts)), len(MODES))
        for kind, means in shifts.items():
            scores[f"{mode} {kind}"] = round(float(np.polyfit(counts, means, 1)[0]), 9) + 0.0
            data[f"{mode} {kind}"] = means
        scores[f"{mode} found"] = 100 * float(np.mean([own.found for own in cued]))
        revisits = sum(own.revisits for own in cued) / sum(len(own.path) for own in cued)
        scores[f"{mode} revisits"] = 100 * revisits
    return Outcome(scores, data)


def _slopes(sides: Sequence[Scores]) -> Any:
    figure, axes = panels(2.8, 1, 8.0, columns=len(MODES), sharey=True)
    counts = sides[0].data[0]["counts"]
    for ax, mode in zip(axes, MODES, strict=True):
        handles = []
        for kind, colour in zip(KINDS, (BLUE, ORANGE, GREY), strict=True):
            written, decoded = (side.averaged(f"{mode} {kind}") for side in sides)
            ax.plot(counts, written, color=colour, lw=1)
            handles += ax.plot(counts, decoded, "o", color=colour, mfc="none")
        ax.set_xticks(counts)
        label(ax, "bars", "shifts of attention" if ax is axes[0] else "", mode.capitalize())
    axes[0].set_ylim(bottom=0)
    legend(figure, handles, ["feature", "conjunction", "feature, without its cue"])
    return figure


def _paths(sides: Sequence[Scores]) -> Any:
    figure, axes = panels(2.2, 1, 8.0, columns=len(MODES) * len(sides))
    for ax, (mode, side) in zip(axes, product(MODES, sides), strict=True):
        camera, path = side.data[0][f"{mode} camera"], np.array([[0, 0], *side.data[0][mode].path])
        for place, (red, _, upright, level) in zip(camera.places, camera.features, strict=True):
            ends = place + 0.1 * np.outer([-1, 1], [level, upright])
            ax.plot(*ends.T, color="#c0392b" if red else GREEN, lw=6, solid_capstyle="butt")
        ax.plot(*path.T, ".-", color=INK, lw=0.8)
        ax.set(xlim=(-0.6, 0.6), ylim=(-0.6, 0.6), aspect=1, xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        label(ax, title=f"{mode.capitalize()}, {side.title}")
    return figure


def draw(floats: Scores, chip: Scores) -> dict[str, Any]:
    sides = floats, chip
    return {
        f"Shifts until the target is found: lines in float, rings on {chip.title}.": _slopes(sides),
        "The longest searches for the red, upright bar, from the middle of the scene.": _paths(
            sides
        ),
        "The first shifts of those covert searches.": films(floats, chip, "covert"),
        "Those of the overt ones, as the camera sees them.": films(floats, chip, "overt"),
    }


def _measures(mode: str) -> list[Measure]:
    flat, name = between(-0.1, 0.1), mode.capitalize()
    return [
        Measure(
            f"{mode} feature",
            f"{name}: shifts for each added bar, feature",
            check=flat,
            headline=True,
        ),
        Measure(
            f"{mode} conjunction",
            f"{name}: shifts for each added bar, conjunction",
            check=at_least(0.25),
            headline=True,
        ),
        Measure(
            f"{mode} uncued", "The same for a feature without its cue", check=flat, control=True
        ),
        Measure(
            f"{mode} found",
            "Searches that end with the camera on the target",
            unit="%",
            check=at_least(90),
        ),
        Measure(f"{mode} revisits", "Shifts that return to a bar", unit="%"),
    ]


EXPERIMENT = Experiment(
    perform=perform,
    measures=[measure for mode in MODES for measure in _measures(mode)],
    draw=draw,
    host=(
        "the camera and its feature detectors, and reading the features at the focus, "
        "which fires the switch or turns the camera"
    ),
    source="Fix, Rougier and Alexandre (2011)",
    quick_decides=False,
)
