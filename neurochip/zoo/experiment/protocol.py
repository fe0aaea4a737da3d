"""What an experiment declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from neurochip.model.arrays import Array

Side = Literal["float", "chip"]
Sides = Literal["float", "chip", "both"]


@dataclass(frozen=True)
class Outcome:
    """One seed on one side: a number for each measure, and whatever the figures need."""

    scores: Mapping[str, float]
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Scores:
    """All seeds on one side. `scores[name]` is a mean over them."""

    side: Side
    target: str
    quick: bool
    outcomes: Sequence[Outcome]
    floats: "Scores | None" = None
    # While a check runs, the name of its measure.
    measure: str = ""

    def __getitem__(self, name: str) -> float:
        return float(self.seeds(name).mean())

    def __contains__(self, name: str) -> bool:
        return all(name in outcome.scores for outcome in self.outcomes)

    def seeds(self, name: str) -> Array:
        return np.array([outcome.scores[name] for outcome in self.outcomes], float)

    @property
    def value(self) -> float:
        """The mean of the measure that is being checked."""
        return self[self.measure]

    @property
    def reference(self) -> "Scores":
        """The float side, which is its own reference."""
        return replace(self.floats, measure=self.measure) if self.floats else self

    @property
    def data(self) -> list[Mapping[str, Any]]:
        """Each seed's data for the figures."""
        return [outcome.data for outcome in self.outcomes]

    def averaged(self, key: str) -> Array:
        """The mean over the seeds of one item of their data."""
        return np.mean([own[key] for own in self.data], axis=0)

    @property
    def title(self) -> str:
        return "float" if self.side == "float" else self.target


@dataclass(frozen=True)
class Check:
    """A criterion in words, and as a predicate, which returns None where it does not apply."""

    words: str
    holds: Callable[[Scores], Any]
    side: Sides = "both"

    def unless(self, exempt: Callable[[Scores], Any]) -> "Check":
        """The same, which does not apply to the scores that are `exempt`."""
        return replace(self, holds=lambda scores: None if exempt(scores) else self.holds(scores))


def above(bound: float) -> Check:
    return Check(f"above {bound:g}", lambda scores: scores.value > bound)


def each_below(bound: float) -> Check:
    return Check(f"below {bound:g} for each seed", lambda x: x.seeds(x.measure).max() < bound)


def at_least(bound: float, side: Sides = "both") -> Check:
    return Check(f"at least {bound:g}", lambda scores: scores.value >= bound, side)


def at_most(bound: float, side: Sides = "both") -> Check:
    return Check(f"at most {bound:g}", lambda scores: scores.value <= bound, side)


def between(low: float, high: float, side: Sides = "both") -> Check:
    return Check(f"{low:g} to {high:g}", lambda scores: low <= scores.value <= high, side)


def near_float(tolerance: float) -> Check:
    def holds(scores: Scores) -> bool:
        return abs(scores.value - scores.reference.value) <= tolerance

    return Check(f"within {tolerance:g} of float", holds, "chip")


@dataclass(frozen=True)
class Measure:
    """A row of the table. `name` is its key in `Outcome.scores`.

    A `control` passes when its checks fail, unless it is NaN. A side may leave out a measure that
    is `optional` or that it has no check for. `headline` measures go into the table of all results.
    """

    name: str
    title: str
    _: KW_ONLY
    unit: str = ""
    published: str = ""
    check: Check | Sequence[Check] = ()
    control: bool = False
    optional: bool = False
    headline: bool = False

    @property
    def checks(self) -> Sequence[Check]:
        return [self.check] if isinstance(self.check, Check) else self.check


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """`perform(trial, **parameters)` does one seed on one side.

    `draw(floats, chip)` returns Matplotlib figures by their captions. `host` says what does not
    run on the cores, for a target if it is a function. `source` is where the published figures
    are from. `data` says what a folder of data holds, if the experiment takes one.

    `pool(scores)` gives further scores that come from all seeds together, such as a ratio of means.
    The float side runs once, in the step order of `generic`, unless `float_per_target`.
    """

    perform: Callable[..., Outcome]
    measures: Sequence[Measure]
    draw: Callable[[Scores, Scores], Mapping[str, Any]]
    host: str | Callable[[str], str]
    pool: Callable[[Scores], Mapping[str, float]] | None = None
    source: str = ""
    data: str = ""
    target: str = "spinnaker"
    seeds: int = 3
    quick_seeds: int = 1
    float_per_target: bool = False
    # False if `perform` uses a library that cannot run in two threads at once, such as Brian2.
    thread_safe: bool = True
