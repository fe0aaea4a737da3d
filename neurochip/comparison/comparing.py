"""Running a model down the ladder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from neurochip.comparison import references, variation
from neurochip.comparison.accuracy import accuracy_of, program_for
from neurochip.comparison.activity import Activity, voltages
from neurochip.comparison.attractors import chosen_populations, compare_attractors
from neurochip.comparison.identity import identity
from neurochip.comparison.judging import Yardstick
from neurochip.comparison.ladder import Rung
from neurochip.comparison.learning import Learned
from neurochip.comparison.observing import Observer, shortened, steps_of
from neurochip.comparison.rates import written_runs
from neurochip.comparison.result import Comparison
from neurochip.comparison.running import Progress, Runner, program_of
from neurochip.comparison.values import Outputs
from neurochip.comparison.variants import before_approximations, observed, with_longer_loops
from neurochip.engines.batch import samples_of
from neurochip.engines.table import ENGINES
from neurochip.model.arrays import Values
from neurochip.model.errors import ModelError
from neurochip.model.findings import ANOTHER_DRAW, APPROXIMATIONS
from neurochip.model.network import Network
from neurochip.model.recording import Recording
from neurochip.model.timeline import Run
from neurochip.program import Program
from neurochip.targets.circuit import Stepped
from neurochip.targets.target import Target

Rerun = Callable[..., Recording | None]
_RATE_REPEATS = 8
# A voltage that moves less than this has only been rounded.
_STILL = 1e-9


def compare(
    model: Network | Program,
    target: str | Target | None = None,
    duration: float | None = None,
    *,
    inputs: Any = None,
    labels: Values = None,
    output: str | None = None,
    readout: str = "sum",
    recording: Recording | None = None,
    reference: references.Reference = "brian2",
    discard: float = 0.0,
    repeats: int | None = None,
    attractors: bool | Sequence[str] = False,
    rerun: Rerun | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    """Run a model on every rung, and judge each against the one above.

    A `Network` is compiled with `options`, for `spinnaker` unless `target` says otherwise, after
    the approximations that the option `approximate` names. `reference` is an engine, a stored run
    of one, None to start at float, or an earlier comparison whose reference run is used again if
    it applies. Statistics leave out the first `discard` ms after each reset. `repeats` perturbed
    float runs show the model's own variation. A `recording` from a board or a deployed script is
    judged against the emulator. For a closed loop, the model is the timeline that the emulator
    gave it, and `rerun(engine, **options)` runs the loop on each rung. `attractors` adds
    the attractors of every population, or of those named, float beside chip.

    Rate populations are judged on their decoded values, against the model as it is written.

    With `inputs`, and `labels`, `output` and `readout` as in `run_batch`, the verdict rests on the
    decisions for all samples, and the ladder of statistics shows the first.
    """
    if repeats is not None and (not isinstance(repeats, int) or repeats < 0 or 0 < repeats < 8):
        cause = "Fewer than 8 runs say too little about the model's variation."
        remedy = "Give 8 or more, or 0 to judge by the floors alone."
        raise ModelError(f"cannot compare with {repeats!r} repeats", cause, remedy)
    runner, accuracy = Runner(threads, progress), None
    network = model.network if isinstance(model, Program) else model
    if inputs is not None:
        samples = samples_of(inputs, network, labels, duration)
        compiled = program_for(model, target, samples, options)
        if len(samples) > 1 or samples.labels is not None:
            reading = {"output": output, "readout": readout}
            accuracy = accuracy_of(compiled, samples, reading, runner)
        network = samples.fill(network)
    elif labels is not None:
        raise ModelError("there are labels and no samples", "", "Give the inputs too.")
    else:
        duration = recording.duration if recording and duration is None else duration
        compiled = program_of(model, target, duration, options)
    given = [_recorded_rung(compiled, recording, runner)] if recording else []
    descent = _Descent(compiled, discard, repeats, rerun, runner)
    program, stepped = descent.program, descent.program.stepped

    watched = chosen_populations(attractors, (*descent.labels, *descent.codings))

    engine, run = references.engine_and_run(reference, network, stepped)
    if descent.codings:
        if isinstance(reference, Recording) or engine == "nest":
            cause = "It has rate populations, whose reference is the model as written."
            raise ModelError(f"{network.name} takes no other reference", cause, "Leave it out.")
        written, floats, top = descent.lowering_rungs()
        upper, own = [written], top
    else:
        if isinstance(reference, Recording):
            run = references.fitted(reference, descent.models[0], descent.labels)
        upper = descent.upper_rungs(engine, run)
        floats, top, own = descent.float_rung(upper)
    integers, mapped = descent.chip_rungs()
    rungs = [*upper, floats, integers, mapped]
    judged = [
        lower.below(above, top if above in upper else own) for above, lower in pairwise(rungs)
    ]
    chip = replace(mapped, name="overall", cause="all rungs together", identity=None)
    retried = None
    outside = upper and upper[-1].recording.engine != "float"
    if outside and not rerun and (longer := with_longer_loops(stepped)):
        run = runner.run("spike-time convention", longer, "float")
        title = "float, with a step added between cells"
        retried = descent.rung("longer loops", title, "the step", run).below(upper[-1], top)
    ladder, overall = (rungs[0], *judged, *given), chip.below(rungs[0], top)
    repeats = descent.repeats
    advance = runner.counter("attractors", len(watched)) if watched else None
    found = compare_attractors(
        upper[0] if descent.codings else floats, mapped, watched, discard, advance
    )
    made = Comparison(network, program, ladder, overall, repeats, retried, discard, accuracy, found)
    if made.passed and not accuracy and _is_idle(rungs[0]):
        cause = f"On the {rungs[0].name} rung no cell fires, and no recorded value leaves its rest."
        remedy = "Give it input, or run it longer."
        raise ModelError(f"there is nothing of {network.name} to compare", cause, remedy)
    return made


def _is_idle(rung: Rung) -> bool:
    traces = [voltages(rung.recording, label) for label in rung.activity]
    return not (
        any(each.spikes for each in rung.activity.values())
        or any(each.values.any() for each in rung.outputs.values())
        or any(np.any(np.abs(v - v[:1]) > _STILL) for v in traces)
    )


class _Descent:
    """`models` holds the network before each approximation, and last the chip's own."""

    def __init__(
        self,
        compiled: Program,
        discard: float,
        repeats: int | None,
        rerun: Rerun | None,
        runner: Runner,
    ) -> None:
        # A script's runs hold what it records, so then every rung records just that.
        watch: Any = (lambda same: same) if rerun else observed
        self.program: Program = watch(compiled)
        self._rerun, self._runner, stepped = rerun, runner, self.program.stepped
        self.models = [*before_approximations(stepped, watch), stepped]
        self.repeats = variation.affordable_repeats(stepped) if repeats is None else repeats
        parts = [group.population for group in stepped.circuits[-1].groups.values()]
        self.codings = lowering.codings if (lowering := stepped.network.lowering) else {}
        if lowering:
            written = lowering.original.epochs()[-1].network.populations
            own = {part.label for part in written if part.cell.receptors} - self.codings.keys()
            parts = [part for part in parts if part.label in own]
            self.repeats = min(self.repeats, _RATE_REPEATS) if repeats is None else repeats
        cells = [part for part in parts if part.cell.receptors] or parts
        labels = tuple(part.label for part in cells if len(part.record.get("spikes", ())))
        if not (labels or lowering):
            headline = f"the closed loop {stepped.network.name} cannot be compared"
            raise ModelError(headline, "It records the spikes of no cell.", "Record some.")
        steps, skipped = references.steps_in(stepped), Run(discard).steps(stepped.network.dt)
        self.labels, self._observe = labels, Observer(labels, steps, skipped, self.codings)
        self._require_remainder(max(x.epoch.start + x.epoch.steps for x in stepped.circuits))

    def rung(self, name: str, title: str, cause: str, run: Recording, model: int = -1) -> Rung:
        network = self.models[model].network
        found = self._observe(run, network).items()
        activity = {label: each for label, each in found if isinstance(each, Activity)}
        learned = {label: each for label, each in found if isinstance(each, Learned)}
        outputs = {label: each for label, each in found if isinstance(each, Outputs)}
        return Rung(name, title, cause, run, network, activity, learned=learned, outputs=outputs)

    def lowering_rungs(self) -> tuple[Rung, Rung, Yardstick]:
        """Rate units as written, and as cells in float. One yardstick serves all rungs."""
        stepped = self.models[-1]
        runs = written_runs(stepped, self.repeats, self._runner)
        base = next(runs)
        stick = Yardstick(self._observe, base, stepped.network)
        for k, run in enumerate(runs):
            stick.add(run, k / self.repeats)
        written = self.rung("written", "the rate units as written, in float64", "", base)
        run, title = self._runner.run("lowering", stepped, "float"), "pools of cells, in float64"
        lowered = self.rung("lowering", title, "spikes in place of values", run)
        return written, replace(lowered, findings=run.findings), stick

    def upper_rungs(self, engine: str | None, run: Recording | None) -> list[Rung]:
        """The model as written and after each approximation, all on one engine."""
        made = self.program.network.approximations
        if not (engine or made):
            return []
        name, engine = "reference" if engine else "written", engine or "float"
        if run:
            self._require_remainder(max(segment.stop for segment in run.segments))
        run = run or self._run(f"{name} ({engine})", 0, engine)
        top = self.rung(name, f"the model as written, on {engine}", "", run, 0)
        rungs = [replace(top, findings=tuple(x for x in run.findings if x.code == ANOTHER_DRAW))]
        for k, each in enumerate(made, 1):
            run, cause = self._run(each.name, k, engine), "the approximation"
            rung = self.rung(each.name, APPROXIMATIONS[each.name], cause, run, k)
            rungs.append(replace(rung, findings=each.findings))
        return rungs

    def float_rung(self, upper: list[Rung]) -> tuple[Rung, Yardstick, Yardstick]:
        """With the yardsticks for the rungs above it, and for those below."""
        stepped, repeats, runner = self.models[-1], self.repeats, self._runner
        steps = min([self._observe.steps, *(steps_of(rung.recording) for rung in upper)])
        redrawn = any(x.code == ANOTHER_DRAW for rung in upper for x in rung.recording.findings)
        shorter = replace(self._observe, steps=steps)

        def measure(model: Stepped, task: str, *wanted: tuple[Observer, bool]) -> Any:
            runs = variation.float_runs(model, repeats, runner, task)
            base = next(runs)
            sticks = [Yardstick(observe, base, model.network, draws) for observe, draws in wanted]
            for k, run in enumerate(runs):
                for stick in sticks:
                    # Binned at another phase, so that where the bins fall is part of the variation.
                    stick.add(run, k / repeats)
            return base, *sticks

        if len(self.models) > 1:
            _, top = measure(self.models[0], "written (float)", (shorter, redrawn))
            run, own = measure(stepped, "float", (self._observe, False))
        elif redrawn or steps < self._observe.steps:
            run, top, own = measure(stepped, "float", (shorter, redrawn), (self._observe, False))
        else:
            run, own = measure(stepped, "float", (self._observe, False))
            top = own
        if redrawn:
            for other in variation.other_draws(self.models[0], steps, repeats, runner):
                top.add(other, draw=True)
        run = self._run("float", len(self.models) - 1, "float") if self._rerun else run
        cause = "the time step and the chip's conventions" if upper else ""
        rung = self.rung("float", "the chip's step order, in float64", cause, run)
        findings = tuple(item for item in stepped.findings if item.stage != "approximate")
        return replace(rung, findings=findings), top, own

    def chip_rungs(self) -> tuple[Rung, Rung]:
        """A closed loop runs on the emulator once, and its timeline checks the tables."""
        program, looped = self.program, self._rerun("emulator") if self._rerun else None
        flat = self._runner.run("quantized", program.quantized, "emulator")
        routed = self._runner.run("mapped", program, "emulator")
        run = looped or flat
        integers = self.rung("quantized", "the chip's integers", _integer_cause(program, run), run)
        own = tuple(item for item in run.findings if item.stage in ("quantize", "run"))
        title = "on cores, through the routing tables"
        mapped = replace(
            self.rung("mapped", title, "transport", looped or routed),
            findings=tuple(item for item in routed.findings if item.code == "transport"),
            identity=identity(flat, routed),
        )
        return replace(integers, findings=(*program.quantized.findings, *own)), mapped

    def _run(self, task: str, model: int, engine: str) -> Recording:
        if self._rerun:
            options: dict[str, Any] = {}
            if model < len(made := self.program.network.approximations):
                names = [each.name for each in made[:model]]
                options = {"target": "generic", "approximate": names, "scales": None, "tuning": {}}
            if run := self._rerun(engine, **options):
                return shortened(run, self._observe.steps)
        return self._runner.run(task, self.models[model], engine)

    def _require_remainder(self, steps: int) -> None:
        if steps <= self._observe.discard:
            dt = self.program.network.dt
            headline = f"cannot discard {self._observe.discard * dt:g} ms"
            raise ModelError(headline, f"A run lasts {steps * dt:g} ms.", "Discard less.")


def _integer_cause(program: Program, run: Recording) -> str:
    if not run.overflows:
        return "rounding"
    coarse = any(finding.severity == "loss" for finding in program.quantized.findings)
    return "rounding and overflow" if coarse else "overflow"


def _recorded_rung(program: Program, recording: Recording, runner: Runner) -> Rung:
    """Judged on what the model itself records, which is what its deployed script saves."""
    name = program.network.name
    if recording.target != program.target.name:
        raise ModelError(
            f"the recording does not match {name}",
            f"It is from {recording.target}, and the model is compiled for {program.target.name}.",
            f"Use the target {recording.target}.",
        )
    if recording.engine in ENGINES and Program not in ENGINES[recording.engine].runs:
        raise ModelError(
            f"cannot judge a recording from the engine {recording.engine}",
            "It does not hold the chip's integers.",
            "Give one from a board, a deployed script or the emulator.",
        )
    found = identity(runner.run("emulator", program, "emulator"), recording)
    # A source's spikes say nothing of the cells. A Loihi folder holds them before it runs.
    groups = program.quantized.circuits[-1].groups
    sources = {label for label, group in groups.items() if not group.population.cell.receptors}
    if not any(tally.compared for tally in found.tallies if tally.population not in sources):
        cause = f"{name} records nothing of its cells."
        remedy = "Record their spikes or v, and deploy it again."
        raise ModelError("the recording cannot be judged", cause, remedy)
    title = f"the given recording ({recording.engine})"
    cause = "lost packets, or a fault in the emulator or the exporter"
    return Rung(
        "recording",
        title,
        cause,
        recording,
        program.network,
        {},
        recording.findings,
        identity=found,
    )
