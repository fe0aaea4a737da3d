"""An experiment's table, and its three scores, each with a verdict of its own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from neurochip import __version__
from neurochip.model.imperfections import Imperfections
from neurochip.pages.content import Banner, Cells, Picture, Section, Span, TextTable, findings_table
from neurochip.pages.rendering import write_page
from neurochip.support.text import upper_first
from neurochip.support.verdict import Judged, Verdict, combine
from neurochip.zoo.experiment.activity import ActivityDifference, differences
from neurochip.zoo.experiment.protocol import FEWEST_SEEDS, Experiment, Scores, Side
from neurochip.zoo.experiment.rows import Row, judge_activity, judge_measure, text_of
from neurochip.zoo.experiment.usage import Usage

TITLES = {
    "paper": "Reproduces the paper",
    "chip": "The chip matches float",
    "cores": "Ran on the cores",
}
# A verdict names this many measures in one sentence. The table has them all.
_NAMED = 4


@dataclass(frozen=True, eq=False)
class TargetResult(Judged):
    """Float beside one chip. It passes if all three of its `scores` do.

    Attributes:
        experiment: What was performed.
        chip: The chip's scores for all seeds.
        usage: The chip's cores, steps, warnings and activity.
        float_usage: The same for float.
    """

    experiment: Experiment
    chip: Scores
    usage: Usage
    float_usage: Usage

    @property
    def floats(self) -> Scores:
        """The float side's scores for all seeds."""
        return self.chip.reference

    @property
    def target(self) -> str:
        return self.chip.target

    @property
    def host(self) -> str:
        host = self.experiment.host
        return host if isinstance(host, str) else host(self.target)

    @cached_property
    def activity(self) -> list[ActivityDifference]:
        """How far each statistic of each signal is from float's, with the largest first."""
        return differences(self.float_usage.activity, self.usage.activity)

    @cached_property
    def rows(self) -> list[Row]:
        """Every measure that has a value or a criterion, and then the activity."""
        decides = self.experiment.quick_decides and len(self.chip.outcomes) >= FEWEST_SEEDS
        provisional = self.chip.quick and not decides
        rows = [
            judge_measure(measure, self.chip, self._emulated(measure.name), provisional)
            for measure in self.experiment.measures
        ]
        shown = [x for x in rows if x.rulings or x.floats is not None or x.chip is not None]
        return [*shown, judge_activity(self.activity, provisional)]

    @property
    def unmeasured(self) -> list[str]:
        measures = self.experiment.measures
        return [x.title for x in measures if x.name not in self.floats and x.name not in self.chip]

    @cached_property
    def scores(self) -> dict[str, Verdict]:
        """By "paper", "chip" and "cores": is the paper reproduced, float matched, and what ran?"""
        claimed = [row for row in self.rows[:-1] if row.chip is not None]
        unemulated = [row for row in claimed if not self._emulated(row.measure.name)]
        learns, host = self.experiment.learns, self.host.rstrip(".") or "nothing"
        found = {
            "paper": _of_criteria(self.rows, "float"),
            "chip": _of_criteria(self.rows, "chip"),
            "cores": _of_cores(self.usage, self.float_usage, learns, unemulated, host),
        }
        return {name: _with_seeds(x, len(self.chip.outcomes)) for name, x in found.items()}

    @cached_property
    def judgement(self) -> Verdict:
        each = [f"{TITLES[name]}: {x.outcome}." for name, x in self.scores.items()]
        return Verdict(combine(x.outcome for x in self.scores.values()), f"On {self.target}:", each)

    @property
    def columns(self) -> tuple[str, ...]:
        return "Measure", "Published", ">Float", f">{self.target}", "Criterion", "Paper", "Chip"

    @property
    def remarks(self) -> list[str]:
        size, remarks = self.usage.resources, []
        if size:
            counts = ", ".join(f"{name} {count:,}" for name, count in size.model_dump().items())
            remarks.append(f"The largest program: {counts}.")
        if self.usage.approximations:
            remarks.append(f"Approximated by: {'; '.join(self.usage.approximations)}.")
        if self.usage.missed_packets:
            remarks.append(f"Packets that were lost or late: {self.usage.missed_packets:,}.")
        if self.unmeasured:
            remarks.append(f"Not measured: {'; '.join(self.unmeasured)}.")
        return remarks

    def to_dict(self) -> dict[str, Any]:
        usage, size = self.usage, self.usage.resources
        return {
            "target": self.target,
            **self.judgement.to_dict(),
            "scores": {name: verdict.to_dict() for name, verdict in self.scores.items()},
            "resources": size.model_dump() if size else None,
            "steps": {"emulated": usage.steps, "learning": usage.learning_steps},
            "missed_packets": usage.missed_packets,
            "host": self.host,
            "approximations": list(usage.approximations),
            "cpu_seconds": {"float": self.float_usage.cpu_seconds, "chip": usage.cpu_seconds},
            "measures": [row.to_dict() for row in self.rows],
            "unmeasured": self.unmeasured,
            "activity": [difference.to_dict() for difference in self.activity],
            "findings": [finding.to_dict() for finding in usage.findings.values()],
        }

    def section(self, anchor: str) -> Section:
        """Its part of the page."""
        rows: list[Cells] = []
        for row in self.rows:
            *cells, paper, chip = row.cells()
            styles = row.outcome_on("float") or "", row.outcome_on("chip") or ""
            rows.append((*cells, Span(paper, styles[0]), Span(chip, styles[1])))
        banners = [Banner(score, TITLES[name]) for name, score in self.scores.items()]
        table, remarks = TextTable(self.columns, rows), [Span(x, "soft") for x in self.remarks]
        warnings = findings_table(self.usage.findings.values())
        folded = Section("What the compiler and the emulator warned of", [warnings], folded=True)
        figures = self.experiment.draw(self.floats, self.chip)
        pictures = [Picture(figure, caption, captioned=True) for caption, figure in figures.items()]
        return Section(self.target, [*banners, table, *remarks, folded, *pictures], anchor=anchor)

    def _emulated(self, name: str) -> bool:
        return bool(self.usage.steps) and name not in self.usage.unemulated


@dataclass(frozen=True, eq=False)
class Result(Judged):
    """The result of `run_experiment`. `result[target]` is the part for one target.

    Attributes:
        name: The experiment's.
        description: Of a built-in one.
        experiment: What was performed.
        runs: One for each target.
        seeds: Those that ran.
        quick: Whether the reduced protocol ran.
        parameters: Those that were given.
        cpu_seconds: Of all trials together.
        imperfections: The machine that the chips ran on, or None for the ideal one.
    """

    name: str
    description: str
    experiment: Experiment
    runs: Sequence[TargetResult]
    seeds: range
    quick: bool
    parameters: Mapping[str, object]
    cpu_seconds: float
    imperfections: Imperfections | None = None

    def __getitem__(self, target: str) -> TargetResult:
        return {run.target: run for run in self.runs}[target]

    @cached_property
    def judgement(self) -> Verdict:
        first, *rest = (run.verdict for run in self.runs)
        return Verdict(combine(run.outcome for run in self.runs), first, rest)

    @property
    def method(self) -> str:
        first, last, source = self.seeds[0], self.seeds[-1], self.experiment.source
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        several = f"Mean ± standard deviation over seeds {first} to {last}."
        sentences = [
            several if last > first else f"Seed {first}.",
            "This is the quick, reduced protocol." * self.quick,
            settings and f"With {settings}.",
            f"The chip ran {self.imperfections}." if self.imperfections else "",
            source and f"Published figures: {source.rstrip('.')}.",
        ]
        return " ".join(filter(None, sentences))

    def to_dict(self) -> dict[str, object]:
        """The verdicts, and every seed's scores, as strict JSON."""
        return {
            "experiment": self.name,
            "description": self.description,
            "source": self.experiment.source,
            "version": __version__,
            **self.judgement.to_dict(),
            "quick": self.quick,
            "seeds": list(self.seeds),
            "parameters": {name: str(value) for name, value in self.parameters.items()},
            "imperfections": self.imperfections and asdict(self.imperfections),
            "cpu_seconds": self.cpu_seconds,
            "runs": [run.to_dict() for run in self.runs],
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scores, tables and figures to `path`, as one self-contained HTML page."""
        sections = [run.section(f"s{number}") for number, run in enumerate(self.runs, 1)]
        rows = [
            [Span(run.target, link=own.anchor)]
            + [Span(x.outcome, x.outcome) for x in run.scores.values()]
            for run, own in zip(self.runs, sections, strict=True)
        ]
        scores = TextTable(("Target", *TITLES.values()), rows)
        topic, description = "published, float and chip", upper_first(self.description)
        write_page(path, self.name, topic, self.method, [description, scores, *sections])


def _of_criteria(rows: Sequence[Row], side: Side) -> Verdict:
    """Float's side is the paper's score, and the chip's is whether it matches float."""
    judged = [row for row in rows if row.on(side)]
    if not judged:
        return Verdict("inconclusive", "No measure has a criterion for this.")
    missed = [row for row in judged if any(x.met is False for x in row.on(side))]
    met = [row for row in judged if all(x.met for x in row.on(side))]
    if side == "float":
        theirs = sum(bool(row.measure.published) for row in judged)
        headline = (
            f"Float meets the criteria of {len(met)} of {len(judged)} measures, "
            f"of which {theirs or 'none'} {'has' if theirs < 2 else 'have'} a published result."
        )
    else:
        headline = f"The chip matches float in {len(met)} of {len(judged)} measures."
    sentences = [f"Missed: {_listed([_miss(row, side) for row in missed])}."] if missed else []
    unjudged: dict[str, dict[str, None]] = {}
    for row in judged:
        for ruling in (x for x in row.on(side) if x.met is None):
            unjudged.setdefault(ruling.reason, {})[row.measure.title] = None
    sentences += [f"Not judged, as {why}: {_listed([*own])}." for why, own in unjudged.items()]
    rulings = [ruling for row in judged for ruling in row.on(side)]
    outcome = combine(ruling.outcome for ruling in rulings)
    if outcome == "inconclusive" and any(ruling.provisional for ruling in rulings):
        sentences.append("The quick protocol cannot decide this: run the full one.")
    return Verdict(outcome, headline, sentences)


def _of_cores(
    chip: Usage, floats: Usage, learns: bool, unemulated: Sequence[Row], host: str
) -> Verdict:
    """`unemulated` are the rows that claim a score for the chip which no run of it gave."""
    faults, on_host = [], f"On the host: {host}."
    if not (chip.steps and chip.resources):
        headline = "No run of the emulator was seen."
        if chip.resources:
            remedy = "A run outside the trial counts once trial.note(program, steps) is told of it."
            return Verdict("inconclusive", headline, [remedy, on_host])
        return Verdict("failed", headline, [on_host])
    if learns and not chip.learning_steps:
        faults.append("The model learns, but no synapse on the cores did.")
    if stand_ins := [name for name in chip.approximations if name not in floats.approximations]:
        faults.append(f"The cores ran the model only as approximated by {' and '.join(stand_ins)}.")
    if unemulated:
        titles = [row.measure.title for row in unemulated]
        faults.append(f"No run of the emulator gave: {_listed(titles)}.")
    cores = chip.resources.cores
    headline = (
        f"The emulator ran {chip.steps:,} steps on up to {cores:,} core{'s' * (cores > 1)}"
        + f", {chip.learning_steps:,} of them with synapses that learn" * bool(chip.learning_steps)
    )
    return Verdict("failed" if faults else "passed", f"{headline}.", [*faults, on_host])


def _with_seeds(verdict: Verdict, seeds: int) -> Verdict:
    """Too few seeds pass nothing."""
    if verdict.outcome != "passed" or seeds >= FEWEST_SEEDS:
        return verdict
    sentence = f"A pass takes {FEWEST_SEEDS} seeds or more, and this run had {seeds}."
    return Verdict("inconclusive", verdict.headline, [*verdict.explanation, sentence])


def _miss(row: Row, side: Side) -> str:
    if side == "float":
        against = f", published {row.measure.published}" * bool(row.measure.published)
        return f"{row.title}, {text_of(row.floats)}{against}"
    against = "" if row.floats is None else f" for {text_of(row.floats)}"
    return f"{row.title}, {text_of(row.chip)}{against}"


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _NAMED
    return "; ".join(items) if more < 2 else f"{'; '.join(items[:_NAMED])}; and {more} more"
