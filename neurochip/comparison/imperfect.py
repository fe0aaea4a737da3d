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
_MOST_DOUBLINGS, _MOST_TENTHS = 12, 4
_TIME, _BURSTS = "that cores run out of time", "that bursts of packets fill the queues"
_DROPS = "the dropped packets"


def imperfect_rung(
    name: str, attempting: Attempting, machine: Imperfections, diagnose: bool
) -> ImperfectRung:
    first = attempting(machine)
    trials = _diagnosis(attempting, first) if diagnose and first.outcome == "failed" else ()
    return ImperfectRung(name, first, tuple(trials))


def _diagnosis(attempting: Attempting, first: ImperfectAttempt) -> Iterator[FurtherRun]:
    """The machine gets more time for as long as it lacks any, and then drops ever less."""
    last, options = first, ""

    def remedy(tried: str) -> FurtherRun:
        result = f"{last.run.total}, and {last.result}"
        return FurtherRun("remedy", NAME, tried, last.outcome == "passed", result)

    for _ in range(_MOST_DOUBLINGS):
        machine, total = last.run.imperfections, last.run.total
        if not (machine.slowdown and (total.overruns or total.late)):
            break
        slower = math.ceil(2 * machine.slowdown)
        last, options = attempting(replace(machine, slowdown=slower)), f"--slowdown {slower} and "
        yield remedy(f"--slowdown {slower}")
        if last.outcome == "passed" or (last.measured == "passed" and last.outcome != "failed"):
            yield FurtherRun("cause", NAME, _TIME, True, busiest(first.run))
            return
    machine = last.run.imperfections
    if last.run.total.overflowed:
        timeless = attempting(replace(machine, slowdown=None))
        if timeless.measured == "passed":
            result = f"{busiest(last.run)}, which no slow-down mends, and it passes with room"
            yield FurtherRun("cause", NAME, _BURSTS, True, result)
            return
    if not last.run.total.dropped:
        return
    if last.run.total.overloaded:
        result = "it fails on a machine that has all the time and room that it needs"
    else:
        result = "nothing else sets that machine apart from the emulator"
        result = f"it fails with {options[:-5]} too, and {result}" if options else result
    yield FurtherRun("cause", NAME, _DROPS, True, result)
    for tenths in range(1, _MOST_TENTHS + 1):
        drop = float(f"{machine.drop / 10**tenths:.3g}")
        last = attempting(replace(machine, drop=drop))
        if last.untested:
            return
        yield remedy(f"{options}--drop {drop:g}")
        if last.outcome == "passed":
            return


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
    if found.keeps_outputs or found.error is None:
        return words
    words += (
        f", but the outputs are off by {found.error:.1%} ({found.allowed_error:.0%} is allowed)"
    )
    words += f" and their spikes by {found.rate:+.1%}" if found.rate is not None else ""
    return words.replace("%", " %").replace("  %", " %")
