"""What the experiments' closed loops share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

import neurochip as nc
from neurochip.model.network import Network
from neurochip.support.arrays import Array
from neurochip.zoo.checks import require_counts
from neurochip.zoo.experiment import Measure, Outcome, Trial, at_least
from neurochip.zoo.fields.maps import centre_of_mass, nearest, square
from neurochip.zoo.fields.networks import PULSE
from neurochip.zoo.sessions import at_rest

# A focus that is further than this from every stimulus is on none.
ON_STIMULUS = 0.3
SHOWN = "visual", "focus", "memory"


def switch(session: nc.Session, substeps: int) -> None:
    """It takes one step."""
    session.set_current("switch", PULSE)
    session.exchange(substeps)
    session.set_current("switch", 0.0)


@dataclass
class Scan:
    """The stimuli that one run attended to, and its maps at some moments, by their titles."""

    visited: list[int] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    remembered: int = 0
    pictures: dict[str, dict[str, Array]] = field(default_factory=dict)

    def look(self, session: nc.Session, places: Array) -> Array:
        """Note where the focus is, and return that place."""
        focus = centre_of_mass(session.read("focus"))
        which, error = nearest(places, focus)
        self.errors.append(error)
        if error <= ON_STIMULUS:
            self.visited.append(which)
        self.remembered = ndimage.label(square(session.read("memory")) > 0.5)[1]
        return focus

    def picture(self, session: nc.Session, title: str, labels: Sequence[str] = SHOWN) -> None:
        self.pictures[title] = {label: session.read(label) for label in labels}

    @property
    def revisits(self) -> int:
        return len(self.visited) - len(set(self.visited))


def with_and_without(
    build: Callable[..., Network],
    scan: Callable[[nc.Session, np.random.Generator, bool, int], Scan],
    trial: Trial,
    *,
    runs: int = 10,
    substeps: int = 4,
    pool: int = 1,
) -> Outcome:
    """The scores and the first run of the intact fields, and of half as many runs of cut ones."""
    require_counts(runs=(runs, 1))
    runs = min(runs, 3) if trial.quick else runs
    counts = {"": runs, "cut ": (runs + 1) // 2}
    scores, first = dict[str, float](), {}
    for name, count in counts.items():
        session, scans = at_rest(trial, build(not name, substeps, pool=pool, seed=trial.seed)), []
        for run in range(count):
            twin = session.copy()
            scans.append(scan(twin, trial.rng(run), not name, substeps))
            trial.keep(twin.findings)
            trial.progress(runs * bool(name) + run + 1, sum(counts.values()))
        first[name] = scans[0]
        own = {
            "once": np.mean([100 * (len(set(each.visited)) == 3) for each in scans]),
            "revisits": np.mean([100 * (each.revisits > 0) for each in scans]),
            "error": np.max([each.errors for each in scans]),
            "remembered": np.mean([each.remembered for each in scans]),
        }
        scores |= {name + key: float(value) for key, value in own.items()}
    return Outcome(scores, first)


def scan_measures(published: str, cut: str) -> list[Measure]:
    once = at_least(90)
    return [
        Measure(
            "once",
            "Runs that visit each stimulus once",
            unit="%",
            published=published,
            check=once,
            headline=True,
        ),
        Measure(
            "error",
            "Largest distance of the focus from its stimulus",
            held_to_float=True,
            scale=ON_STIMULUS,
        ),
        Measure("remembered", "Bumps in memory at the third visit", held_to_float=True),
        Measure("cut once", f"Runs that visit each once {cut}", unit="%", check=once, control=True),
        Measure(
            "cut revisits", "Of those runs, the ones that return", unit="%", check=at_least(50)
        ),
    ]
