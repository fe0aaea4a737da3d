"""Whether a script for sPyNNaker, taken straight to a board, behaves as our deployment does.

sPyNNaker chooses other ring-buffer shifts than the compiler, and keeps defects that it avoids.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from neurochip.compiler.circuit import EVERY_PART, Quantized, Scales
from neurochip.compiler.discretizer import discretize
from neurochip.compiler.program import Program
from neurochip.compiler.quantizer import VENDOR
from neurochip.compiler.registry import quantizer_of, vendor_of
from neurochip.compiler.targets import load_target
from neurochip.engines.compiling import quantize
from neurochip.ladder import variation
from neurochip.ladder.activity import MEASURES
from neurochip.ladder.observing import Observer, record_for_judging
from neurochip.ladder.running import Progress, Runner, is_streamed, steps_in
from neurochip.ladder.tolerances import RungCheck, Tolerances, worst
from neurochip.model.network import Network
from neurochip.model.originals import SPYNNAKER
from neurochip.model.recording import Recording
from neurochip.model.target import Target
from neurochip.support.defaults import DEFAULT_TARGET
from neurochip.support.errors import NeurochipError
from neurochip.support.findings import LOSSES, Finding

CODE = "vendor-scales"
# Only the start is tried of a run with more neuron-steps, or more stretches between changes.
MOST_WORK, MOST_EPOCHS = 2e9, 32
_STRAIGHT = "Taken straight to a board, the script gets sPyNNaker's own scales"
_DEPLOY = "The folder of `neurochip deploy` has ours."


def could_go_straight(network: Network, target: Target) -> bool:
    """Whether sPyNNaker could take the script of this network as it is.

    A stored network has lost the script's connectors, which sPyNNaker's scales go by.
    """
    return (
        network.framework == SPYNNAKER
        and VENDOR in quantizer_of(target).projection_settings
        and not network.approximations
        and all(projection.as_written is not None for projection in network.projections)
    )


def findings_for_a_run(
    program: Program, model: Program | Network, scales: Scales | str | None, runner: Runner
) -> tuple[Finding, ...]:
    """Those of `vendor_scale_findings`, unless trying would take many times as long as the run."""
    if not is_streamed(program):
        return vendor_scale_findings(model, program.target, scales, **vars(runner))
    chosen = program.quantized.scales.values()
    if not could_go_straight(program.network, program.target) or all(x.get(VENDOR) for x in chosen):
        return ()
    message = f"{_STRAIGHT}, which were not tried on so many synapses."
    remedy = f"`neurochip compare` tries them. {_DEPLOY}"
    return (Finding(CODE, "deploy", program.network.name, message, remedy=remedy),)


def vendor_scale_findings(
    model: Program | Network,
    target: Target | None = None,
    scales: Scales | str | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> tuple[Finding, ...]:
    """A warning for each part that behaves otherwise under sPyNNaker's scales, with both figures.

    Both versions run on the emulator, with the same synapses and input. Nothing runs if they hold
    the same integers. The model's own variation is measured only if they differ notably.
    A `Network` is compiled for `target` with `scales`.
    """
    network = model.network if isinstance(model, Program) else model
    target = model.target if isinstance(model, Program) else target or load_target(DEFAULT_TARGET)
    if not (could_go_straight(network, target) and network.duration):
        return ()
    epochs = network.epochs()
    neurons = sum(part.size for part in epochs[-1].network.populations)
    steps = min(sum(epoch.steps for epoch in epochs[:MOST_EPOCHS]), math.ceil(MOST_WORK / neurons))
    tried, whole = steps * network.dt, steps == sum(epoch.steps for epoch in epochs)
    if isinstance(model, Program):
        ours = model.quantized.with_duration(tried)
    else:
        ours = quantize(discretize(network.with_duration(tried), target, LOSSES), scales, LOSSES)
    if all(own.get(VENDOR) for own in ours.scales.values()):
        return ()
    stepped = ours.stepped
    if network.tuning:
        stepped = discretize(replace(ours.network, tuning={}), target, LOSSES)
    try:
        theirs = quantize(stepped, VENDOR, LOSSES)
    except NeurochipError as error:
        message = f"{_STRAIGHT}, under which {error.headline}: {error.cause}"
        return (Finding(CODE, "deploy", network.name, message, 0, 0.0, _DEPLOY, "warning"),)
    if not network.tuning and _same_integers(ours, theirs):
        return ()
    span = f"{'' if whole else 'the first '}{tried:g} ms"
    return tuple(_measured(ours, theirs, span, Runner(threads, progress)))


def _same_integers(ours: Quantized, theirs: Quantized) -> bool:
    """The weights follow from their units, and the shifts are among the constants."""
    return all(
        all(np.array_equal(own.constants[name], other.constants[name]) for name in own.constants)
        # A charge is converted with or without the core's rounding, which moves it by a hair.
        and all(map(np.allclose, own.weight_units, other.weight_units))
        for circuit, others in zip(ours.circuits, theirs.circuits, strict=True)
        for own, other in zip(circuit.groups.values(), others.groups.values(), strict=True)
    )


def _measured(ours: Quantized, theirs: Quantized, span: str, runner: Runner) -> Iterator[Finding]:
    last = ours.circuits[-1].epoch.network
    own, other = record_for_judging(ours), record_for_judging(theirs)
    own_run = runner.run("our scales", own, "emulator")
    other_run = runner.run("sPyNNaker's scales", other, "emulator")
    if not (checks := _differences(own, own_run, other_run, runner)):
        return

    def behaves_alike(hinted: Quantized) -> bool:
        if _same_integers(ours, hinted):
            return True
        run = runner.run("our shifts", record_for_judging(hinted), "emulator")
        return not _differences(own, own_run, run, runner)

    remedy = " ".join(filter(None, (_DEPLOY, _hints(ours, theirs, behaves_alike))))
    parts = {part.label: part for part in last.parts()}
    for check in checks:
        part = parts[check.population]
        cells = getattr(part, "post", part.label)
        message = (
            f"{_STRAIGHT}{_shifts(ours.scales[cells], theirs.scales[cells])}. "
            f"{_figures(check, _overflows(other_run, cells) - _overflows(own_run, cells))} "
            f"Both ran on the emulator for {span}."
        )
        size = abs(check.change) / (abs(check.above) or 1.0)
        count = last.population(cells).size
        yield Finding(
            CODE, "deploy", str(part), message, count, size, remedy, "warning", part.origin
        )


def _differences(
    own: Quantized, own_run: Recording, other_run: Recording, runner: Runner
) -> list[RungCheck]:
    """For each population or learning projection, the plainest measure that is out of tolerance."""
    network, groups = own.network, own.circuits[-1].groups
    cells = tuple(label for label, group in groups.items() if group.population.cell.receptors)
    observe = Observer(cells, steps_in(own))
    above, below = observe(own_run, network), observe(other_run, network)

    def failed(allowed: Tolerances) -> list[RungCheck]:
        found = []
        for label in filter(below.__contains__, above):
            bad = [x for x in allowed.checks(label, above[label], below[label]) if not x.passed]
            plain = [check for check in bad if not MEASURES[check.measure].distance]
            if check := plain[0] if plain else worst(bad):
                found.append(check)
        return found

    if not failed(Tolerances(observe, own_run, network)):
        return []
    repeats = variation.affordable_repeats(own.stepped)
    runs = variation.float_runs(own.stepped, repeats, runner, "float")
    return failed(Tolerances(observe, next(runs), network).add_perturbed(runs, repeats))


def _overflows(run: Recording, population: str) -> int:
    return sum(each.count for each in run.overflows if each.population == population)


def _only_shifts(scales: Mapping[str, int]) -> dict[str, int]:
    """sPyNNaker has no other scales, and in nA no shift below 0."""
    return {name: max(value, 0) for name, value in scales.items() if name.endswith("_shift")}


def _shifts(ours: Mapping[str, int], theirs: Mapping[str, int]) -> str:
    names = [name for name, shift in _only_shifts(ours).items() if shift != theirs[name]]
    listed = ", ".join(f"{name} {theirs[name]} for our {ours[name]}" for name in names)
    return f" ({listed})" if listed else ""


def _figures(check: RungCheck, overflows: int) -> str:
    measure = MEASURES[check.measure]
    unit = f" {measure.unit}".rstrip()
    opening = f"They add {overflows:,} overflows, and" if overflows > 0 else "Then"
    if check.where:
        return f"{opening}, from our deployment to the script's, {check.where}."
    if measure.distance:
        return (
            f"{opening} the {measure.title} is {check.below:.3g}{unit} against our deployment, "
            f"where two runs of the model differ by {check.scatter:.3g}{unit}."
        )
    digits = 4 if check.measure == "v_mean" else 3
    return (
        f"{opening} the {measure.title} is {check.below:.{digits}g}{unit}, "
        f"where our deployment gives {check.above:.{digits}g}{unit}."
    )


def _hints(ours: Quantized, theirs: Quantized, behaves_alike: Callable[[Quantized], bool]) -> str:
    """How to make sPyNNaker choose our shifts, if the script then behaves as our deployment."""
    shifts: Scales = {label: _only_shifts(scales) for label, scales in ours.scales.items()}
    scales = {EVERY_PART: {VENDOR: 1}, **shifts}
    hints, hint = [], vendor_of(ours.target).weight_hint
    for label, own in shifts.items():
        if hint and any(theirs.scales[label][name] != shift for name, shift in own.items()):
            population = ours.circuits[-1].groups[label].population
            hints.append(f"{label!r} {hint(population, own)}")
    if not (hints and behaves_alike(quantize(theirs.stepped, scales, LOSSES))):
        return ""
    return f"The script behaves alike if it gives {' and '.join(hints)}."
