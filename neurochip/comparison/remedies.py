"""What mends a failed comparison. Each remedy is carried out, and the result compared in full."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from neurochip import compiler
from neurochip.approximations import approximate
from neurochip.comparison.equation_causes import NOISE, SENSITIVITY, finer_arithmetics
from neurochip.comparison.wider_ranges import ROOMS, saturated_equations, wider, with_given_ranges
from neurochip.compiler.program import Program
from neurochip.compiler.registry import chip_of
from neurochip.compiler.targets import load_target
from neurochip.engines import compiling
from neurochip.ladder.inconclusive import lengthening
from neurochip.ladder.ladder_run import CompareOptions, LadderRun
from neurochip.ladder.result import Comparison
from neurochip.ladder.rungs import FurtherRun
from neurochip.ladder.running import steps_in
from neurochip.model.cells import ATRLIF, DiscreteLIF, LoihiLIF
from neurochip.model.equations import equations_of
from neurochip.model.lava_cells import LavaCell
from neurochip.model.network import Network
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.model.target import Target
from neurochip.support.defaults import REFERENCE_TARGET, SUGGESTED_TARGETS
from neurochip.support.errors import NeurochipError
from neurochip.support.findings import STOCK_CELLS, losses_in
from neurochip.tuning import tune

# A step is shortened by these factors, while the run has at most so many steps.
_SHORTER, _MOST_STEPS = (2, 10), 50_000
# A run is drawn out by at least this factor, and then by that again, up to so many steps.
_LONGER, _MOST_LONGER = 4, 400_000
_LARGER_POOL = 4
_OWN_SCALES = "the scales left to the compiler"


@dataclass(frozen=True)
class _Choices:
    """What a user can change: the model before any stand-in, and the options of `compile`."""

    network: Network
    target: Target
    approximations: tuple[str, ...]
    pool: int | None
    allow: frozenset[str]

    @classmethod
    def of(cls, program: Program) -> "_Choices":
        network, pool = program.network, None
        if lowering := network.lowering:
            network, pool = lowering.original, max(x.pool for x in lowering.codings.values())
        made = network.approximations
        written = replace(made[0].original, tuning=network.tuning) if made else network
        losses = losses_in(program.findings)
        lasting = written.with_duration(program.network.duration)
        return cls(lasting, program.target, tuple(x.name for x in made), pool, losses)

    def compile(self, method: CompareOptions | None = None) -> Program:
        """With a `method`, it is tuned first."""
        network = self.network
        network = approximate(network, self.approximations) if self.approximations else network
        if not method:
            return compiling.compile(network, self.target, pool=self.pool, allow=self.allow)

        settings = {"discard": method.discard, "allow": self.allow, **vars(method.runner)}
        return tune(network, self.target, **settings).program


def try_remedies(comparison: Comparison, ladder: LadderRun) -> Iterator[FurtherRun]:
    """From the least change on, until one passes. One that is refused is left out."""
    first, reference = comparison.rungs[0], ladder.reference
    for remedy, build in _candidates(comparison, ladder):
        try:
            if (program := build()) is None:
                continue
            same = program.target is comparison.program.target or reference.original is not None
            same &= program.network.dt == comparison.program.network.dt
            same &= program.network.duration == comparison.program.network.duration
            known = first.recording if same and first.name == "reference" else None
            if reference.stored and not known:
                continue
            reused = reference if reference.stored else replace(reference, run=known)
            again = LadderRun(program, ladder.method, reused).compare(program.network)
        except NeurochipError:
            continue
        result = str(again.overall.check_like(comparison.costliest.worst))
        if again.outcome == "inconclusive" and again.doubts:
            result = again.doubts[0].rstrip(".")
        yield FurtherRun("remedy", comparison.costliest.name, remedy, again.passed, result)
        if again.passed:
            return


def _candidates(
    comparison: Comparison, ladder: LadderRun
) -> Iterator[tuple[str, Callable[[], Program | None]]]:
    program, choices = comparison.program, _Choices.of(comparison.program)
    failing = {rung.name for rung in comparison.rungs if not rung.passed}
    by_chance = any(x.held and x.tried in (NOISE, SENSITIVITY) for x in comparison.trials)
    if comparison.outcome == "inconclusive" or (by_chance and "import" in failing):
        yield from _longer_runs(comparison)
        return
    if failing & {"import", "recording"}:  # No option of ours reaches those.
        return
    if "mapped" in failing:
        yield "a new compilation", partial(compiler.map_onto_cores, program.quantized)

    def tuned(choices: _Choices) -> Program | None:
        own = choices.compile(ladder.method)
        return own if own.network.tuning else None

    # Every further remedy compiles anew, and must say so if that drops scales which the user fixed.
    first = ""
    with suppress(NeurochipError):
        if (own := choices.compile()).quantized.scales != program.quantized.scales:
            yield _OWN_SCALES, lambda: own
            first = f"{_OWN_SCALES} and "
    if by_chance:
        # Other numbers or another chip would only be another throw. Without noise or chaos it is
        # a tie, such as a threshold that is reached just at a step, which costs one step.
        if comparison.variation:
            yield from _longer_runs(comparison)
        elif not (ladder.reference.imported or ladder.reference.stored):
            for shorter in _with_shorter_steps(choices, steps_in(program.stepped)):
                yield f"{first}{_step_of(shorter)}", shorter.compile
        return
    if program.network.has_equations and failing != {"float"}:
        for remedy, changed in _with_more_room(comparison, choices):
            yield f"{first}{remedy}", changed.compile
    if any(finding.code == STOCK_CELLS for finding in program.findings):
        name = program.target.unbuilt
        if program.target.base:
            unbuilt = program.target.model_copy(update={"base": name, "unbuilt": ""})
            remedy = f'base = "{name}" in the chip description'
        else:
            unbuilt, remedy = load_target(name), f"--target {name}"
        yield f"{first}{remedy}", replace(choices, target=unbuilt).compile
    if choices.pool:
        pool = _LARGER_POOL * choices.pool
        yield f"{first}--pool {pool}", replace(choices, pool=pool).compile
    elif not program.network.tuning:
        yield f"{first}`neurochip tune`", partial(tuned, choices)
    if not (ladder.reference.imported or ladder.reference.stored or failing == {"quantized"}):
        for shorter in _with_shorter_steps(choices, steps_in(program.stepped)):
            step = f"{first}{_step_of(shorter)}"
            yield step, shorter.compile
            if not choices.pool:
                yield f"{step}, and then `neurochip tune`", partial(tuned, shorter)
    untuned = replace(choices.network, tuning={})
    for name in (*SUGGESTED_TARGETS, *[REFERENCE_TARGET] * untuned.has_equations):
        if chip_of(other := load_target(name)) is not chip_of(choices.target):
            elsewhere = _Choices(untuned, other, (), choices.pool, frozenset())
            yield f"--target {name}", elsewhere.compile


def _step_of(choices: _Choices) -> str:
    return f"a step of {choices.network.dt:g} ms and the same delays"


def _longer_runs(comparison: Comparison) -> Iterator[tuple[str, Callable[[], Program]]]:
    """Statistics vary less over them. They are compiled anew, since ranges may grow."""
    program = comparison.program
    choices, most = _Choices.of(program), _MOST_LONGER // steps_in(program.stepped)
    # Twice what seems enough, since the short run tells that only roughly.
    first = max(math.ceil(2 * lengthening(comparison.overall)), _LONGER)
    for factor in sorted({min(first, most), min(_LONGER * first, most)} - {0, 1}):
        longer = choices.network.with_duration(factor * program.network.duration)
        yield f"--duration {longer.duration:g}", replace(choices, network=longer).compile


def _with_more_room(comparison: Comparison, choices: _Choices) -> Iterator[tuple[str, _Choices]]:
    """Other ranges for the equations, and then more bits or no tables."""
    network, registers = choices.network, comparison.registers
    labels = saturated_equations(comparison.rung("quantized").recording, registers)
    named = ", ".join(map(repr, labels))
    if given := sorted({x.part for x in registers if x.given and x.part in (labels or [x.part])}):
        measured = replace(choices, network=with_given_ranges(network, {k: {} for k in given}))
        yield f"the `ranges` of {', '.join(map(repr, given))} left out", measured
    for room in ROOMS[1:] if labels else ():
        roomier = with_given_ranges(network, wider(registers, labels, room))
        yield (
            f"`ranges` for {named} that reach {room} times as far",
            replace(choices, network=roomier),
        )
    cleared = {x.tried for x in comparison.trials if not x.held}
    for suspect, remedy, target in finer_arithmetics(choices.target):
        if suspect not in cleared:
            yield remedy, replace(choices, target=target)


def _with_shorter_steps(choices: _Choices, steps: int) -> Iterator[_Choices]:
    network = choices.network
    # A cell in discrete time would be another cell.
    discrete = ATRLIF | DiscreteLIF | LavaCell | LoihiLIF
    if any(isinstance(x.cell, discrete) for x in network.populations):
        return
    # So would equations that count in steps.
    models = [equations_of(x.cell) for x in network.populations]
    rules = [x.dynamics for x in network.projections if isinstance(x.dynamics, SynapseEquations)]
    if any(x and (x.regularly or x.every > 1) for x in (*models, *rules)):
        return
    for factor in _SHORTER:
        if factor * steps <= _MOST_STEPS:
            yield replace(choices, network=replace(network, dt=network.dt / factor, tuning={}))
