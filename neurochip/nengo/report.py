"""The result of comparing decoded signals: its verdict, its table and its page."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from rich.console import Group
from rich.text import Text

from neurochip.analysis import drawing
from neurochip.compiler.program import Program
from neurochip.ladder.imperfect import ImperfectAttempt, ImperfectRung, faults_section
from neurochip.model.imperfections import ImperfectRun
from neurochip.model.target import Target
from neurochip.nengo.findings import sum_up
from neurochip.nengo.signals import Signal, SignalCheck
from neurochip.pages.content import Banner, Cells, Picture, Section, Span, TextTable, findings_table
from neurochip.pages.rendering import write_page
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding
from neurochip.support.text import counted, first_few
from neurochip.support.verdict import Judged, Verdict, combine

_COLUMNS = "Probe", "Measure", ">Size", ">Import", ">Rounding", ">Overall", ">Tolerance"
_DRAWN, _LINES, _POINTS, _NAMED = 8, 4, 4000, 3
_ORDER = ("failed", "inconclusive", "passed")
_KEY = (
    "Each figure is an RMS over time and dimensions, after a further 10 ms filter. Import is the "
    "difference from Nengo to the chip's cells and synapses in float, and rounding is from there "
    "to the chip's integers. A tolerance is a tenth of the signal's size, or twice the most that "
    "Nengo's own runs differ with other neurons, whichever is larger. A second row gives the "
    "measure that failed, or came nearest to it. A probe passes only if a silent, doubled or "
    'shuffled chip would not have. "Host" marks one that the chip has no part in.'
)


@dataclass(frozen=True, eq=False)
class SignalComparison(Judged):
    """A chip against Nengo itself, on what the model probes.

    Attributes:
        name: The model's.
        target: The chip.
        signals: Each probe on each rung, with its checks and its outcome.
        findings: Of the import, the compiler and the chip's run.
        program: What ran on the cores, if anything did.
        imperfect: The run on an imperfect machine with its own verdict, if one was asked for.
    """

    name: str
    target: Target
    signals: tuple[Signal, ...]
    findings: tuple[Finding, ...]
    program: Program | None
    imperfect: ImperfectRung | None = None

    @cached_property
    def judgement(self) -> Verdict:
        return self.imperfect.qualify(self._ideal) if self.imperfect else self._ideal

    def attempt(self, run: ImperfectRun, rows: Sequence[Array]) -> ImperfectAttempt:
        """Judge a run on an imperfect machine against Nengo, as the emulator was judged.

        Args:
            run: Its counts.
            rows: What it gave for each signal.
        """
        pairs = list(zip(self.signals, rows, strict=True))
        if any(len(own) < len(x.chip) for x, own in pairs):
            return ImperfectAttempt(run, "failed", "the script runs for a shorter time on it")
        lossy = tuple(replace(x, chip=own[: len(x.chip)]) for x, own in pairs)
        details = {"signals": [signal.to_dict() for signal in lossy]}
        if all(np.array_equal(x.chip, own[: len(x.chip)]) for x, own in pairs):
            result = "every probe gives what it gives on the emulator"
            return ImperfectAttempt(run, "passed", result, True, details=details)
        worst = replace(self, signals=lossy)._ranked[0]
        outcome, result = worst.outcome, f"in {worst.name}, {worst.doubt}"
        if outcome != "inconclusive":
            result = f"against Nengo, {_difference(worst, 'in').rstrip('.')}"
        if outcome == self._ideal.outcome == "failed":
            outcome, result = "inconclusive", "the emulator departs from Nengo already"
        return ImperfectAttempt(run, outcome, result, details=details)

    @cached_property
    def _ideal(self) -> Verdict:
        subject, count = f"{self.name} on {self.target.name}", len(self.signals)
        noun = "probe" if all(signal.probed for signal in self.signals) else "signal"
        outcome, worst = combine(x.outcome for x in self.signals), self._ranked[0]
        doubts = [f"In {x.name}, {x.doubt}." for x in self.signals if x.outcome == "inconclusive"]
        doubts = first_few(doubts, _NAMED, "{} more cannot be judged.")
        if outcome == "failed":
            failed = sum(x.outcome == "failed" for x in self.signals)
            where = f" in {failed} of {count} {noun}s" * (count > 1)
            headline = f"{subject} departs from Nengo{where}."
            return Verdict(outcome, headline, [_difference(worst), _cause(worst), *doubts])
        if all(signal.on_host for signal in self.signals):
            doubts.append("No probe depends on the chip, so a silent one would give the same.")
        if doubts:
            return Verdict("inconclusive", f"{subject} is not shown to agree with Nengo.", doubts)
        probes = {1: f"its {noun}", 2: f"both {noun}s"}.get(count, f"all {count} {noun}s")
        headline = f"{subject} agrees with Nengo in {probes}."
        return Verdict(outcome, headline, [f"Nearest to its tolerance: {_difference(worst, 'in')}"])

    def to_dict(self) -> dict[str, Any]:
        """The verdict, every check and every finding, as JSON values."""
        return {
            "model": self.name,
            "target": self.target.name,
            "reference": "nengo",
            **self.judgement.to_dict(),
            "signals": [signal.to_dict() for signal in self.signals],
            "imperfect": self.imperfect.to_dict() if self.imperfect else None,
            "findings": [finding.to_dict() for finding in self.findings],
        }

    @property
    def _ranked(self) -> list[Signal]:
        def rank(signal: Signal) -> tuple[int, float]:
            return _ORDER.index(signal.outcome), -signal.decisive.cost if signal.decisive else 0

        return sorted(self.signals, key=rank)

    def _rows(self) -> list[list[str]]:
        """For each probe, its waveform, and the measure that decided if that is another."""
        rows = []
        for signal in self.signals:
            outcome = signal.outcome + " (host)" * signal.on_host
            shown = dict.fromkeys([*signal.checks[:1], signal.decisive])
            for number, check in enumerate(shown):
                ends = ("", "") if number else (signal.name, outcome)
                rows.append([ends[0], *(_cells(check) if check else ["-"] * 6), ends[1]])
        return rows

    def __rich__(self) -> Group:
        rows: list[Cells] = [
            ((Span(outcome + ": " * bool(name), "strong"), name), *cells)
            for name, *cells, outcome in self._rows()
        ]
        grave = [Text(f"{x.severity}: {x}") for x in sum_up(self.findings) if x.severity != "note"]
        below = [faults_section(self.imperfect.run, _DRAWN)] if self.imperfect else []
        return Group(self.judgement, "", TextTable(_COLUMNS, rows), "", *below, *grave)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the verdict, the table and the probes' pictures as one self-contained HTML page."""
        drawn = [signal for signal in self._ranked if signal.times.size][:_DRAWN]
        pictures = [Picture(_figure(signal), f"{signal.name} on each rung") for signal in drawn]
        table = TextTable((*_COLUMNS, ">Outcome"), self._rows())
        probes = Section("Probes", [table, Span(_KEY, "soft"), *pictures])
        findings = Section("Findings", [findings_table(sum_up(self.findings))])
        cores = f", on {counted(len(self.program.mapping.cores), 'core')}" if self.program else ""
        note = f"{self.target.title} against Nengo{cores}."
        verdict = Banner(self.judgement)
        below = self.imperfect.section(_DRAWN) if self.imperfect else None
        write_page(path, self.name, "chip against Nengo", note, [verdict, probes, below, findings])


def _cells(check: SignalCheck) -> list[str]:
    figures = check.size, check.cells, check.rounding, check.overall, check.tolerance
    return [check.measure, *(f"{one if one > 1e-9 else 0:.3g}" for one in figures)]


def _difference(signal: Signal, first: str = "In") -> str:
    check = signal.decisive
    assert check
    if check.measure == "pace":
        word = "faster" if signal.pace > 0 else "slower"
        found, allowed = f"the chip runs {abs(signal.pace):.0%} {word}", f"{check.tolerance:.0%}"
    else:
        what = check.measure if check.measure[-1].isdigit() else f"the {check.measure}"
        found, allowed = f"{what} differs by {check.overall:.3g} RMS", f"{check.tolerance:.3g}"
    return f"{first} {signal.name}, {found}, where {allowed} is allowed."


def _cause(signal: Signal) -> str:
    """The float rung is the chip without its rounding, and shows whether that is to blame."""
    if all(check.float_cost <= 1 for check in signal.checks):
        return "That is due to rounding: the same cells in float are within every tolerance."
    return "The same cells in float are beyond a tolerance too, so the import already changes it."


def _figure(signal: Signal) -> Any:
    figure, (ax,) = drawing.panels(2.6, width=10)
    most = 2 if signal.by_neuron else _LINES
    shown, every = np.argsort(-signal.nengo.std(axis=0))[:most], signal.times.size // _POINTS + 1
    rungs = (signal.nengo, drawing.GREY, 3), (signal.floats, drawing.BLUE, 1)
    lines = [
        ax.plot(signal.times[::every], values[::every, shown], color=colour, linewidth=width)[0]
        for values, colour, width in (*rungs, (signal.chip, drawing.ORANGE, 1))
    ]
    size = signal.nengo.shape[1]
    more = f" (the {most} liveliest of {size} dimensions)" if size > most else ""
    drawing.label(ax, "Time (ms)", "Value", signal.name + more)
    drawing.legend(figure, lines, ["Nengo", "float", "chip"])
    return figure
