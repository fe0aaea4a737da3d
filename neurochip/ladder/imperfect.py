"""The rung below the emulator: whether a result survives late and lost packets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from neurochip.ladder.accuracy.result import Score
from neurochip.ladder.rungs import FurtherRun, Rung
from neurochip.model.imperfections import ImperfectRun
from neurochip.pages.content import Banner, Cells, Section, Span, TextTable
from neurochip.support.text import counted, upper_first
from neurochip.support.verdict import Judged, Outcome, Verdict, combine

NAME, CAUSE = "imperfect", "late and lost packets"
_COLUMNS = {
    "packets": "Packets",
    "dropped": "Dropped",
    "overflowed": "Queue full",
    "late": "Late",
    "missed_synapses": "Synapses missed",
    "overruns": "Overruns",
    "skipped_steps": "Steps skipped",
}


@dataclass(frozen=True, eq=False)
class ImperfectAttempt:
    """One run on an imperfect machine, judged by the measures of its comparison.

    `result` says in words what they found. It is `same` if it gave what the emulator gave. The
    ladder has a `rung` for it, a batch a `score`, and any other comparison `details` for JSON.
    """

    run: ImperfectRun
    measured: Outcome
    result: str
    same: bool = False
    rung: Rung | None = None
    score: Score | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def untested(self) -> bool:
        """Whether packets were to be dropped, and chance spared them all."""
        total = self.run.total
        return bool(self.run.imperfections.drop and total.packets and not total.dropped)

    @property
    def outcome(self) -> Outcome:
        """The emulator still updates the neurons of a step that their core skips."""
        if self.run.total.skipped_steps:
            return "failed"
        return "inconclusive" if self.measured == "passed" and self.untested else self.measured


@dataclass(frozen=True, eq=False)
class ImperfectRung(Judged):
    """A comparison's run on an imperfect machine, with a verdict of its own.

    Attributes:
        name: The model's.
        attempt: The run, and what the comparison's measures make of it.
        trials: The runs that followed a failure, for its cause and its remedy.
    """

    name: str
    attempt: ImperfectAttempt
    trials: tuple[FurtherRun, ...] = ()

    @property
    def run(self) -> ImperfectRun:
        """The machine, and its counts of late and lost packets."""
        return self.attempt.run

    @cached_property
    def judgement(self) -> Verdict:
        outcome, machine = self.attempt.outcome, upper_first(str(self.run.imperfections))
        headline = {
            "passed": f"{machine}, {self.name} keeps its result.",
            "failed": f"{machine}, {self.name} does not keep its result.",
            "inconclusive": f"{machine}, {self.name} is not shown to keep its result.",
        }[outcome]
        remedies = [x for x in self.trials if x.kind == "remedy"]
        tried = [
            f"Tried with {x.tried}, it keeps its result: {x.result}." for x in remedies if x.held
        ]
        if not tried and remedies:
            tried = [f"Tried as far as {remedies[-1].tried}, it still does not pass."]
        return Verdict(outcome, headline, [*self._reasons()], tried)

    def _reasons(self) -> Iterator[str]:
        attempt, total = self.attempt, self.run.total
        yield f"The machine counted {total}."
        if total.skipped_steps:
            yield "A core that skips steps leaves its neurons behind the rest of the network."
        if attempt.measured != "passed" or not total.skipped_steps:
            yield f"{upper_first(attempt.result)}."
        if attempt.outcome == "inconclusive" and attempt.untested:
            yield "No packet happened to be dropped, so drop more of them, or run for longer."
        if attempt.outcome == "passed" and total.overruns:
            yield "A core that overruns also takes some input early, which is not emulated."
        causes = [trial for trial in self.trials if trial.kind == "cause"]
        for number, trial in enumerate(causes):
            start = "Another" if number else "One cause" if len(causes) > 1 else "The cause"
            yield f"{start} is {trial.tried}: {trial.result}."

    def qualify(self, ideal: Verdict) -> Verdict:
        """Join a verdict on the ideal machine with this one.

        Args:
            ideal: That of the rungs above.

        Returns:
            The worse of the two, followed by the other.
        """
        own = self.judgement
        if combine([ideal.outcome, own.outcome]) == ideal.outcome:
            explanation = [*ideal.explanation, own.headline, *own.explanation]
            return Verdict(*ideal[:2], explanation, [*ideal.remedies, *own.remedies])
        above = f"The ideal machine {'passes' if ideal.outcome == 'passed' else 'is inconclusive'}."
        return own._replace(explanation=[*own.explanation, above])

    def section(self, most: int) -> Section:
        """For a page: the verdict, the counts of `most` populations, and every further run."""
        section, tried = faults_section(self.run, most), trials_table(self.trials)
        # The verdict at the head of the page has the reasons.
        own = Banner(Verdict(*self.judgement[:2]))
        blocks = [own, *section.blocks, Section("Further runs", [tried])]
        return Section(section.title, blocks, section.note)

    def to_dict(self) -> dict[str, Any]:
        """The verdict, the machine and its counts, as JSON values."""
        trials = [asdict(trial) for trial in self.trials]
        own = {"same": self.attempt.same, "trials": trials, **self.attempt.details}
        return {**self.judgement.to_dict(), **self.run.to_dict(), **own}


def faults_section(run: ImperfectRun, most: int) -> Section:
    """The counts of the whole machine, and of the `most` populations that suffer most."""
    populations = run.populations
    ranked = sorted(populations, key=lambda label: _harm(run, label), reverse=True)
    shown = [x for x in populations if x in ranked[:most] and any(vars(populations[x]).values())]
    names = list(_COLUMNS)[: None if run.imperfections.slowdown else 2]
    rows: list[Cells] = [
        (label, *(f"{getattr(counts, name):,}" for name in names))
        for label, counts in [*((x, populations[x]) for x in shown), ("all", run.total)]
    ]
    table = TextTable(("Cores of", *(f">{_COLUMNS[name]}" for name in names)), rows)
    note = "A packet is one spike on its way to one core."
    if run.imperfections.slowdown:
        note += " Times are predicted from counted cycles, and no board has confirmed them."
    return Section(f"The imperfect machine, {run.imperfections}", [table], note)


def _harm(run: ImperfectRun, label: str) -> tuple[int, ...]:
    counts = run.populations[label]
    return counts.skipped_steps, counts.overruns + counts.overflowed, counts.late + counts.lost


def busiest(run: ImperfectRun) -> str:
    """The cores that are furthest from keeping up, in words."""
    label = max(run.populations, key=lambda label: _harm(run, label))
    counts = run.populations[label]
    what = counted(counts.overruns, "overrun") if counts.overruns else ""
    return f"the cores of {label!r} have {what or f'no room for {counts.overflowed:,} packets'}"


def trials_table(trials: Sequence[FurtherRun]) -> TextTable:
    shown = {True: Span("yes", "passed"), False: Span("no", "soft")}
    rows = [
        (f"{x.kind.capitalize()}: {x.tried}", shown[x.held], upper_first(x.result)) for x in trials
    ]
    return TextTable(("Tried", "Shown", "Result"), rows)
