"""Why the integers of equations depart from float: their ranges, bits or tables, or chance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from neurochip.comparison.wider_ranges import with_more_room
from neurochip.compiler.circuit import Group, Quantized, Stepped
from neurochip.compiler.discretizer import discretize
from neurochip.compiler.generated import equations_run_by
from neurochip.compiler.quantizer import COMPENSATE
from neurochip.compiler.registry import chip_of
from neurochip.compiler.targets import load_target
from neurochip.engines.compiling import quantize
from neurochip.ladder.derived_models import perturb, redraw
from neurochip.ladder.ladder_run import LadderRun
from neurochip.ladder.registers import registers_of, traces_of
from neurochip.ladder.rungs import FurtherRun, Rung
from neurochip.ladder.variation import is_small
from neurochip.model.target import Target
from neurochip.support.defaults import REFERENCE_TARGET
from neurochip.support.errors import NeurochipError
from neurochip.support.findings import LOSSES
from neurochip.tuning.sweeping import with_arithmetic

TASK = "looking for the cause"
NOISE, SENSITIVITY = "noise", "the model's own sensitivity"
_SUSPECTS = {
    "state_bits": "the bits of the variables",
    "decay_bits": "the bits of the coefficients",
    "table_segments": "the tables of functions",
}
# So many further float runs look for one that departs alike, and a quarter for a large model.
_DRAWS = 16
# The share by which they move coefficients: less than any parameter is known to.
_COEFFICIENT_NUDGE = 1e-6
# Chance is a cause only if another run leaves at most this share of the tolerance.
_CLEARLY = 0.5
# A variable has departed from float once it is off by this share of its range.
_DEPARTED = 0.01


def finer_arithmetics(target: Target) -> Iterator[tuple[str, str, Target]]:
    """Each suspect with the setting that removes it, in words and as a target. Then together."""
    if not (table := chip_of(target).widths):
        return
    own = table.model_validate(target.arithmetic).model_dump()
    finest = load_target(REFERENCE_TARGET).arithmetic | {"table_segments": 0}
    keys = [key for key in _SUSPECTS if own[key] != finest[key]]
    for chosen in dict.fromkeys([*((key,) for key in keys), tuple(keys[:2]), tuple(keys)]):
        if settings := {key: finest[key] for key in chosen}:
            words = " and ".join(f"{key} = {value}" for key, value in settings.items())
            suspect = " together with ".join(_SUSPECTS[key] for key in chosen)
            yield suspect, f"{words} in the target", with_arithmetic(target, **settings)


def of_formats(ladder: LadderRun, floats: Rung, rung: Rung) -> Iterator[FurtherRun]:
    for suspect, how, variant in _variants(ladder):
        without = ladder.trial(TASK, variant, floats, "quantized")
        result = f"with {how}, {without.check_like(rung.worst)}"
        yield FurtherRun("cause", rung.name, suspect, without.passed, result)


def _variants(ladder: LadderRun) -> Iterator[tuple[str, str, Quantized]]:
    quantized = ladder.program.quantized
    registers, stepped = registers_of(quantized), quantized.stepped
    try:
        if given := sorted({x.part for x in registers if x.given}):
            suspect = f"the `ranges` of {', '.join(map(repr, given))}"
            yield suspect, "measured ones", next(with_more_room(quantized, given))
        # The size of a unit follows from the bits, in native cells too.
        scales = {
            label: {name: x for name, x in own.items() if name == COMPENSATE and not x}
            for label, own in quantized.scales.items()
        }
        for suspect, how, target in finer_arithmetics(quantized.target):
            finer = replace(discretize(stepped.network, target, LOSSES), ranges=stepped.ranges)
            yield suspect, how, quantize(finer, scales, LOSSES)
    except NeurochipError:
        return


def first_departure(quantized: Quantized) -> str:
    """Which variable goes wrong first, recorded or not, in words. Nothing if none does."""
    registers, found = registers_of(quantized), []
    wanted, ours = (traces_of(model, registers) for model in (quantized.stepped, quantized))
    for x in registers:
        for segment, (above, below) in enumerate(zip(wanted[x], ours[x], strict=True)):
            size = max(x.most - x.least, x.resolution)
            off = np.nan_to_num(np.abs(below.values - above.values)) / size
            if (rows := np.flatnonzero((off > _DEPARTED).any(axis=1))).size:
                at, step = (rows[0], off[rows[0]].argmax()), above.steps[rows[0]]
                unit, name = f" {x.unit}".rstrip(), f"{x.part}.{x.variable}"
                words = (
                    f"{name!r} departs first, at {step * above.dt:g} ms, where it is "
                    f"{below.values[at]:.3g}{unit} and in float {above.values[at]:.3g}{unit}. Its "
                    f"register steps by {x.resolution:.2g}{unit}"
                )
                found.append((segment, step, -off[at], words))
    return min(found)[-1] if found else ""


def of_chance(ladder: LadderRun, above: Rung, rung: Rung) -> Iterator[FurtherRun]:
    """Whether the float model is as far from itself, in more runs than the tolerances know."""
    noisy = above.recording.is_another_draw
    model = ladder.models[0 if rung.name == "import" else -1]
    draws, tolerances = _DRAWS if is_small(model) else _DRAWS // 4, ladder.tolerances[rung.name]
    suspect, own = NOISE if noisy else SENSITIVITY, rung.worst
    how = "other random numbers" if noisy else "a tiny perturbation"
    # Of the two rungs, the other runs stand in for the one that is our float model.
    floats = above if rung.name == "quantized" else rung
    for number in range(ladder.repeats, ladder.repeats + draws):
        other = redraw(model, number, synapses=False) if noisy else _shaken(model, number)
        again = ladder.trial(TASK, other, floats, rung.name)
        if (check := again.same_check(own)) and not check.passed:
            result = f"from float to float with {how}, {check}"
        else:
            upper, lower = (again, rung) if floats is above else (above, again)
            judged = lower.below(upper, tolerances)
            if not (judged.passed and (check := judged.same_check(own)) and check.cost <= _CLEARLY):
                continue
            result = f"once float has {how}, {check}"
        yield FurtherRun("cause", rung.name, suspect, True, result)
        return
    result = f"none of {draws} further float runs with {how} explains it"
    yield FurtherRun("cause", rung.name, suspect, False, result)


def _shaken(stepped: Stepped, number: int) -> Stepped:
    """Its coefficients move too, which decides a tie that no first value does."""
    rng = np.random.default_rng(number)

    @cache
    def group(old: Group) -> Group:
        if not equations_run_by(old):
            return old
        constants = {
            # A whole number counts something.
            name: x
            if np.all(x == np.rint(x))
            else x * (1 + _COEFFICIENT_NUDGE * rng.uniform(-1, 1))
            for name, x in old.constants.items()
        }
        return replace(old, constants=constants)

    model = perturb(stepped, number)
    circuits = (
        replace(old, groups={label: group(x) for label, x in old.groups.items()})
        for old in model.circuits
    )
    return replace(model, circuits=tuple(circuits))
