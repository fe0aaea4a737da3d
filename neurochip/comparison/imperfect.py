"""Running the rung of an imperfect machine, and after a failure finding its cause and remedy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from neurochip.engines.batch import run_batch
from neurochip.ladder.accuracy.result import Accuracy, Distance, Score, explain_trivial
from neurochip.ladder.identity import identity
from neurochip.ladder.imperfect import CAUSE, NAME, ImperfectAttempt, ImperfectRung, busiest
from neurochip.ladder.inconclusive import find_doubts, find_large_changes
from neurochip.ladder.ladder_run import LadderRun
from neurochip.ladder.result import Comparison
from neurochip.ladder.rungs import FurtherRun
from neurochip.model.imperfections import Imperfections
from neurochip.model.samples import Samples
from neurochip.support.verdict import Outcome

Attempting = Callable[[Imperfections], ImperfectAttempt]
_SLOWEST, _MOST_TENTHS = 10_000, 4
_TIME, _BURSTS = "that cores run out of time", "that bursts of packets fill the queues"
_DROPS = "the dropped packets"


def imperfect_rung(
    name: str, attempting: Attempting, machine: Imperfections, diagnose: bool
) -> ImperfectRung:
    first = attempting(machine)
    trials = _diagnosis(attempting, first) if diagnose and first.outcome == "failed" else ()
    return ImperfectRung(name, first, tuple(trials))


def _diagnosis(attempting: Attempting, first: ImperfectAttempt) -> Iterator[FurtherRun]:
    """Each fault is tried alone. The machine then gets the time that it lacks, and drops less."""
    asked, last = first.run.imperfections, first

    def fails(machine: Imperfections) -> bool:
        return machine == asked or attempting(machine).outcome == "failed"

    if first.run.total.overloaded and fails(replace(asked, drop=0.0)):
        cause = _TIME if _lacks_time(first) else _BURSTS
        yield FurtherRun("cause", NAME, cause, True, busiest(first.run))
    if asked.drop and fails(replace(asked, slowdown=None)):
        yield FurtherRun("cause", NAME, _DROPS, True, "it fails with those alone")

    def remedies() -> Iterator[Imperfections]:
        machine = asked
        while _lacks_time(last) and (machine.slowdown or 0) < _SLOWEST:
            yield (machine := replace(machine, slowdown=math.ceil(2 * (machine.slowdown or 0))))
        for tenths in range(1, _MOST_TENTHS + 1):
            if last.run.total.dropped:
                yield replace(machine, drop=float(f"{asked.drop / 10**tenths:.3g}"))

    for machine in remedies():
        changed = [x for x in ("slowdown", "drop") if getattr(machine, x) != getattr(asked, x)]
        tried = " and ".join(f"--{name} {getattr(machine, name):g}" for name in changed)
        if (last := attempting(machine)).untested and "drop" in changed:
            return
        result = f"{last.run.total}, and {last.result}"
        yield FurtherRun("remedy", NAME, tried, last.outcome == "passed", result)
        if last.outcome == "passed":
            return


def _lacks_time(attempt: ImperfectAttempt) -> bool:
    return bool(attempt.run.total.overruns or attempt.run.total.late)


def attempting_for(made: Comparison, ladder: LadderRun, samples: Samples | None) -> Attempting:
    """By whatever gives the comparison its verdict."""
    if made.accuracy:
        assert samples is not None
        return partial(_by_accuracy, made.accuracy, ladder, samples)
    return partial(_by_statistics, made, ladder)


def _by_statistics(made: Comparison, ladder: LadderRun, machine: Imperfections) -> ImperfectAttempt:
    """Against the emulator, and also against the top rung, since small costs can add up."""
    above, own = made.rung("mapped"), ladder.imperfect_rung(machine)
    run, allowed = own.recording.imperfect, ladder.tolerances["mapped"]
    assert run
    if not (found := identity(above.recording, own.recording)).differing:
        result = "it equals the emulator bit for bit"
        return ImperfectAttempt(run, "passed", result, True, replace(own, identity=found))
    rung, overall = (
        own.below(above, allowed),
        own.below(made.rungs[0], ladder.tolerances["overall"]),
    )
    if not rung.passed:
        return ImperfectAttempt(run, "failed", f"against the emulator, {rung.worst}", rung=rung)
    if made.overall.passed and not overall.passed:
        result = f"together with the rungs above, {overall.worst}"
        return ImperfectAttempt(run, "failed", result, rung=rung)
    # Lost packets are bound to change the first spikes, so those are held against no other run's.
    if doubts := find_doubts(above, rung, rung, allowed) or [*find_large_changes(rung, above)]:
        return ImperfectAttempt(run, "inconclusive", doubts[0].rstrip("."), rung=rung)
    result = f"the largest change from the emulator is that {rung.worst}"
    return ImperfectAttempt(run, "passed", result, rung=rung)


def _by_accuracy(
    accuracy: Accuracy, ladder: LadderRun, samples: Samples, machine: Imperfections
) -> ImperfectAttempt:
    method, chip = ladder.method, accuracy.chip
    batch = run_batch(
        chip.compiled,
        samples,
        output=method.output,
        readout=method.readout,
        threads=method.runner.threads,
        progress=method.runner.counter(
            f"{chip.compiled.target.name}: samples, {machine}", len(chip)
        ),
        imperfections=machine,
    )
    assert batch.imperfect
    found, overall = Distance(chip, batch), Distance(accuracy.reference, batch)
    score = Score(NAME, CAUSE, batch, int(np.sum(batch.decisions != chip.decisions)))
    same = np.array_equal(batch.outputs, chip.outputs)
    outcome: Outcome = "passed" if same else found.outcome
    result = "every output is the emulator's" if same else f"against the emulator, {_how(found)}"
    if outcome == "passed" and accuracy.overall.outcome == "passed" != overall.outcome:
        outcome, result = overall.outcome, f"together with the rungs above, {_how(overall)}"
    elif outcome == "passed" and not same and (empty := explain_trivial(chip, True)):
        outcome, result = "inconclusive", f"agreeing with the emulator shows nothing. {empty[:-1]}"
    details = {"accuracy": batch.accuracy, "changed": score.changed, "error": found.error}
    return ImperfectAttempt(batch.imperfect, outcome, result, same, score=score, details=details)


def _how(found: Distance) -> str:
    words = f"{found} are" if found.batch.accuracy is None else str(found)
    return words if found.keeps_outputs or found.error is None else f"{words}. {found.errors}"
