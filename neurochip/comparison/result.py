"""A finished comparison, and its verdict."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from rich.console import Group

from neurochip.comparison.accuracy import Accuracy
from neurochip.comparison.attractors import AttractorComparison
from neurochip.comparison.deviations import Deviation, convention_in_words, deviations
from neurochip.comparison.judging import Check
from neurochip.comparison.ladder import Rung
from neurochip.comparison.learning import Shortfall
from neurochip.comparison.report.page import save_page
from neurochip.comparison.report.summary import summary
from neurochip.comparison.verification import finding_dict
from neurochip.mapper import Estimate
from neurochip.model.errors import unknown
from neurochip.model.findings import ANOTHER_DRAW, Finding, gravest_first
from neurochip.model.network import Network
from neurochip.program import Program


@dataclass(frozen=True, eq=False)
class Comparison:
    """`overall` is the chip judged against the top rung, since small costs can add up.

    `longer_loops` is the float model with one step added to cell-to-cell delays, judged against
    the rung above float. `network` is the model as given, and `discard` is in ms. With a batch of
    samples, `accuracy` gives the verdict, and the rungs are those of the first sample.
    """

    network: Network
    program: Program
    rungs: tuple[Rung, ...]
    overall: Rung
    repeats: int
    longer_loops: Rung | None = None
    discard: float = 0.0
    accuracy: Accuracy | None = None
    attractors: tuple[AttractorComparison, ...] = ()

    def rung(self, name: str) -> Rung:
        rungs = {rung.name: rung for rung in self.rungs}
        if name not in rungs:
            raise unknown("rung", name, rungs)
        return rungs[name]

    @property
    def floats(self) -> Rung:
        """The chip's own cells, before they are rounded."""
        return self.rungs[self.rungs.index(self.rung("quantized")) - 1]

    @property
    def duration(self) -> float:
        return self.overall.recording.duration

    @property
    def passed(self) -> bool:
        if batch := self._judging_batch:
            return batch.passed
        return self.overall.passed and all(rung.passed for rung in self.rungs)

    @property
    def _judging_batch(self) -> Accuracy | None:
        """A rung that must be identical and is not outweighs the accuracy."""
        return self.accuracy if all(x.passed for x in self.rungs if x.identity) else None

    @property
    def costliest(self) -> Rung:
        return max(self.rungs[1:], key=lambda rung: rung.cost)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Of every stage and run, the gravest first."""
        found = [*self.program.findings, *(item for rung in self.rungs for item in rung.findings)]
        if self.accuracy:
            found = [*(x for x in found if x.code != "overflow"), *self.accuracy.findings]
        return gravest_first([*found, *self._shortfall_findings])

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        return deviations(self.rungs, self.longer_loops)

    @cached_property
    def shortfalls(self) -> tuple[Shortfall, ...]:
        floats, chip = self.floats.learned, self.rung("quantized")
        tolerances = {x.population: x.tolerance for x in chip.checks if x.measure == "w_change"}
        return tuple(
            Shortfall.of(label, floats[label], chip.learned[label], tolerance)
            for label, tolerance in tolerances.items()
            if floats[label].change.size == chip.learned[label].change.size
        )

    @cached_property
    def estimate(self) -> Estimate:
        """What the run would cost on the chip, at the rates that the emulator gave."""
        return self.program.estimate(self.overall.recording)

    @property
    def _shortfall_findings(self) -> list[Finding]:
        return [finding for item in self.shortfalls for finding in item.findings()]

    @property
    def convention_is_cause(self) -> bool | None:
        """Whether the spike-time convention explains the step rung. None if that is undecided."""
        if not (pair := self._without_convention()) or not pair[0].stands_out:
            return None
        before, after = pair
        explained = abs(after.change) <= abs(before.change) / 2 or not after.stands_out
        return explained and after.passed

    def _without_convention(self) -> tuple[Check, Check] | None:
        if (
            self.longer_loops
            and self.costliest.name == "float"
            and (before := self.costliest.worst)
        ):
            for after in self.longer_loops.checks:
                if (after.population, after.measure) == (before.population, before.measure):
                    return before, after
        return None

    @property
    def headline(self) -> str:
        if batch := self._judging_batch:
            return batch.headline
        name, target, rung = self.network.name, self.program.target.name, self.costliest
        if rung.identity and not rung.passed:
            above = self.rungs[self.rungs.index(rung) - 1].name
            expected = "the emulator" if rung.name == "recording" else f"the {above} rung"
            return f"On {target}, the {rung.name} rung of {name} does not equal {expected}."
        how = "behaves like" if self.passed else "departs from"
        top = "the reference" if self.rungs[0].name == "reference" else "the float model"
        return f"On {target}, {name} {how} {top}."

    @property
    def explanation(self) -> list[str]:
        if batch := self._judging_batch:
            return [*batch.explanation, *self._about_recording()]
        return [*self._about_cost(), *self._about_weak_checks(), *self._about_recording()]

    def _about_cost(self) -> list[str]:
        rung, check = self.costliest, self.costliest.worst
        if not rung.cost:
            return ["No rung changes any measure more than a tiny perturbation does."]
        sentences = [f"The {rung.name} rung costs most, through {rung.cause}"]
        sentences[0] += f". {rung.identity}" if rung.identity else f": {check}."
        if self.passed and check and not check.stands_out:
            small = abs(check.change) <= check.floor / 2
            sentences.append(
                "That is too small to matter."
                if small
                else "The float model varies about as much under a tiny perturbation."
            )
        if self.convention_is_cause is not None and (pair := self._without_convention()):
            sentences.append(
                f"The chip's spike-time convention is {'' if self.convention_is_cause else 'not '}"
                f"the {'' if self.convention_is_cause else 'only '}cause: with one step added to "
                f"cell-to-cell delays, {pair[1]}."
            )
        sentences += convention_in_words(self.deviations)
        if self.passed:
            sentences += [str(x) for x in self._shortfall_findings if x.severity != "note"][:1]
        if any(item.code == ANOTHER_DRAW for item in self.rungs[0].findings):
            sentences.append("The reference ran another draw of the model, which is allowed for.")
        if others := [r.name for r in self.rungs if not r.passed and r is not rung]:
            sentences.append(f"Also beyond tolerance: {', '.join(others)}.")
        if rung.passed and not self.passed:
            sentences.append(f"No rung fails alone, but together {self.overall.worst}.")
        return sentences

    def _about_weak_checks(self) -> list[str]:
        """Where a pass says less than it seems to."""
        rates = [check for check in self.overall.checks if check.measure == "rate"]
        if not (self.passed and rates):
            return []
        if not (self.overall.outputs or any(check.above for check in rates)):
            return ["No cell of the model fires, so this rests on voltages alone."]
        if not (loose := [x.population for x in rates if 0 < x.above <= x.tolerance]):
            return []
        others = f" and {len(loose) - 1} more" if len(loose) > 1 else ""
        return [f"For {loose[0]!r}{others}, the tolerance covers the whole rate: run for longer."]

    def _about_recording(self) -> list[str]:
        """It may come from a simulation, or from processes that are not the vendor's."""
        rung = self.rungs[-1]
        if rung.name != "recording" or not rung.passed:
            return []
        return [
            f"The recording, from the engine {rung.recording.engine}, equals the emulator.",
            str(rung.identity),
            *[f"{x.subject}: {x.message}" for x in rung.findings if x.code == "custom-process"][:1],
        ]

    @property
    def remedies(self) -> list[str]:
        """What to do about the costliest rung, if the comparison failed."""
        if batch := self._judging_batch:
            return batch.remedies
        if self.passed:
            return []
        rung = self.costliest
        # What a board or a vendor's tools note about a deployment does not explain a difference.
        own = [item for item in rung.findings if item.remedy and item.stage != "deploy"]
        if rung.name == "float":  # the rung above puts times on the same grid
            own = [item for item in own if item.code not in ("delay-rounding", "time-rounding")]
        if rung.name == "lowering":
            own = [item for item in own if item.code == "saturation"]
        if rung.name == "quantized" and rung.worst:
            subject = f"projection {rung.worst.population!r}"
            own = [item for item in self._shortfall_findings if item.subject == subject] or own
        remedies = [str(item) for item in gravest_first(own)[:3]]
        if self.convention_is_cause:
            return ["Add one step to the delays between cells, or use a shorter step."]
        return remedies or [_REMEDIES.get(rung.name, "See the findings.")]

    @property
    def verdict(self) -> str:
        return " ".join([self.headline, *self.explanation, *self.remedies])

    def to_dict(self) -> dict[str, Any]:
        costliest = (self._judging_batch or self).costliest
        return {
            "model": self.network.name,
            "target": self.program.target.name,
            "duration": self.duration,
            "dt": float(self.network.dt),
            "passed": self.passed,
            "verdict": self.verdict,
            "costliest": costliest.name,
            "cause": costliest.cause,
            "accuracy": self.accuracy.to_dict() if self.accuracy else None,
            "convention_is_cause": self.convention_is_cause,
            "repeats": self.repeats,
            "discard": self.discard,
            "deviations": [asdict(item) for item in self.deviations],
            "learning": [asdict(item) for item in self.shortfalls],
            "attractors": [item.to_dict() for item in self.attractors],
            "estimate": self.estimate.to_dict(),
            "rungs": [rung.to_dict() for rung in self.rungs],
            "overall": self.overall.to_dict(),
            "longer_loops": self.longer_loops.to_dict() if self.longer_loops else None,
            "findings": [finding_dict(finding) for finding in self.findings],
        }

    def __rich__(self) -> Group:
        return summary(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report, as one self-contained HTML page."""
        save_page([self], path)


_REMEDIES = {
    "float": "Use a shorter step.",
    "lowering": "Use a larger pool, or a shorter step.",
    "quantized": "Leave the scales to the compiler, or narrow the range of a cell's weights.",
    "mapped": "Compile the network again.",
    "recording": "Check that the same program was run, and the board's counts of dropped packets.",
}
