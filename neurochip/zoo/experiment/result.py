"""An experiment's table and verdict."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neurochip import __version__
from neurochip.model.errors import ModelError
from neurochip.zoo.experiment.protocol import Check, Experiment, Measure, Scores
from neurochip.zoo.experiment.trial import Usage


@dataclass(frozen=True)
class Row:
    """`verdicts` has each check that applied, with the side and whether it came out right."""

    measure: Measure
    floats: Scores
    chip: Scores
    verdicts: Sequence[tuple[Check, Scores, bool]]

    @property
    def passed(self) -> bool | None:
        return all(right for *_, right in self.verdicts) if self.verdicts else None

    @property
    def title(self) -> str:
        unit = self.measure.unit
        return f"{self.measure.title} ({unit})" if unit else self.measure.title

    @property
    def criterion(self) -> str:
        words = "; ".join(dict.fromkeys(_words(check) for check, *_ in self.verdicts))
        return f"control, must not be: {words}" if words and self.measure.control else words

    @property
    def verdict(self) -> str:
        failed = dict.fromkeys(scores.side for _, scores, right in self.verdicts if not right)
        return f"FAILED: {', '.join(failed)}" if failed else "passed" if self.verdicts else ""

    def cells(self) -> tuple[str, ...]:
        values = (_text(scores, self.measure.name) for scores in (self.floats, self.chip))
        return self.title, self.measure.published, *values, self.criterion, self.verdict

    def to_dict(self) -> dict[str, Any]:
        named = ("name", "title", "unit", "published", "control", "headline")
        return {name: getattr(self.measure, name) for name in named} | {
            "float": _summary(self.floats, self.measure.name),
            "chip": _summary(self.chip, self.measure.name),
            "checks": [
                {"words": check.words, "side": scores.side, "passed": right}
                for check, scores, right in self.verdicts
            ],
            "passed": self.passed,
        }


@dataclass(frozen=True, eq=False)
class OnTarget:
    """Float beside one chip."""

    experiment: Experiment
    chip: Scores
    usage: Usage
    float_cpu_seconds: float

    @property
    def floats(self) -> Scores:
        return self.chip.reference

    @property
    def target(self) -> str:
        return self.chip.target

    @property
    def host(self) -> str:
        host = self.experiment.host
        return host if isinstance(host, str) else host(self.target)

    @cached_property
    def rows(self) -> list[Row]:
        rows = [
            Row(measure, self.floats, self.chip, self._verdicts(measure))
            for measure in self.experiment.measures
        ]
        return [row for row in rows if any(row.measure.name in x for x in (row.floats, row.chip))]

    @property
    def unmeasured(self) -> list[str]:
        shown = {row.measure.name for row in self.rows}
        return [measure.title for measure in self.experiment.measures if measure.name not in shown]

    @property
    def passed(self) -> bool:
        return all(row.passed is not False for row in self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return "Measure", "Published", "Float", self.target, "To pass", "Verdict"

    @property
    def headline(self) -> str:
        judged = [row.passed for row in self.rows if row.passed is not None]
        word = "Passed" if self.passed else "Failed"
        return f"{word} on {self.target}: {sum(judged)} of {len(judged)} criteria are met."

    @property
    def remarks(self) -> list[str]:
        size, remarks = self.usage.resources, []
        if size:
            counts = ", ".join(f"{name} {count:,}" for name, count in size.model_dump().items())
            remarks.append(f"The largest program: {counts}.")
        for words, items in (
            ("Approximated by", list(self.usage.approximations)),
            ("On the host", [self.host.rstrip(".")]),
            ("Not measured", self.unmeasured),
        ):
            remarks += [f"{words}: {'; '.join(items)}."] if any(items) else []
        return remarks

    def to_dict(self) -> dict[str, Any]:
        size = self.usage.resources
        return {
            "target": self.target,
            "passed": self.passed,
            "resources": size.model_dump() if size else None,
            "host": self.host,
            "approximations": list(self.usage.approximations),
            "cpu_seconds": {"float": self.float_cpu_seconds, "chip": self.usage.cpu_seconds},
            "measures": [row.to_dict() for row in self.rows],
            "unmeasured": self.unmeasured,
            "findings": [finding.to_dict() for finding in self.usage.findings.values()],
        }

    def _verdicts(self, measure: Measure) -> list[tuple[Check, Scores, bool]]:
        verdicts = []
        for check in measure.checks:
            for scores in (x for x in (self.floats, self.chip) if check.side in (x.side, "both")):
                if measure.name in scores:
                    held = check.holds(replace(scores, measure=measure.name))
                    if held is not None:
                        # NaN fails every comparison, which shows nothing about a control.
                        blank = measure.control and math.isnan(scores[measure.name])
                        right = bool(held) != measure.control and not blank
                        verdicts.append((check, scores, right))
                elif not measure.optional:
                    headline = f"the {scores.side} side gave no score {measure.name!r}"
                    raise ModelError(headline, "", "Return it, or make the measure optional.")
        return verdicts


@dataclass(frozen=True, eq=False)
class Result:
    """`result[target]` is the part for one target."""

    name: str
    description: str
    experiment: Experiment
    runs: Sequence[OnTarget]
    seeds: range
    quick: bool
    parameters: Mapping[str, Any]
    cpu_seconds: float

    def __getitem__(self, target: str) -> OnTarget:
        return {run.target: run for run in self.runs}[target]

    @property
    def passed(self) -> bool:
        return all(run.passed for run in self.runs)

    @property
    def method(self) -> str:
        first, last, source = self.seeds[0], self.seeds[-1], self.experiment.source
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        sentences = [
            f"Mean ± standard deviation over seeds {first} to {last}."
            if last > first
            else f"Seed {first}.",
            "This is the quick, reduced protocol." * self.quick,
            settings and f"With {settings}.",
            source and f"Published figures: {source.rstrip('.')}.",
        ]
        return " ".join(filter(None, sentences))

    def to_dict(self) -> dict[str, Any]:
        return {
            "experiment": self.name,
            "description": self.description,
            "source": self.experiment.source,
            "version": __version__,
            "passed": self.passed,
            "quick": self.quick,
            "seeds": list(self.seeds),
            "parameters": {name: str(value) for name, value in self.parameters.items()},
            "cpu_seconds": self.cpu_seconds,
            "runs": [run.to_dict() for run in self.runs],
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tables and figures as one HTML page."""
        from neurochip.zoo.experiment.page import save_page

        save_page(self, path)


def _words(check: Check) -> str:
    return check.words if check.side == "both" else f"{check.side}: {check.words}"


def _summary(scores: Scores, name: str) -> dict[str, Any] | None:
    """JSON has no infinity and no NaN, so those are null."""
    if name not in scores:
        return None
    values = scores.seeds(name)
    finite = bool(np.isfinite(values).all())
    return {
        "mean": float(values.mean()) if finite else None,
        "spread": float(values.std(ddof=1)) if finite and values.size > 1 else None,
        "seeds": [value if math.isfinite(value) else None for value in values.tolist()],
        "text": _text(scores, name),
    }


def _text(scores: Scores, name: str) -> str:
    """Three digits of the mean, and the spread to the same place."""
    if name not in scores:
        return ""
    values = scores.seeds(name)
    if not np.isfinite(values).all():
        return f"undefined in {np.sum(~np.isfinite(values))} of {values.size}"
    mean = float(values.mean())
    if not np.ptp(values):
        return f"{mean:,.0f}" if abs(mean) >= 100 else f"{mean:.3g}"
    spread = float(values.std(ddof=1))
    places = max(0, 2 - math.floor(math.log10(max(abs(mean), spread))))
    return f"{mean:,.{places}f} ± {spread:,.{places}f}"
