"""A chip against Nengo itself, on the signals that the model probes."""

import contextlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import nengo
import numpy as np
from nengo.builder.ensemble import get_activities

from neurochip.comparison.imperfect import imperfect_rung
from neurochip.compiler.targets import load_target
from neurochip.engines.registry import ENGINES
from neurochip.ladder.imperfect import ImperfectAttempt
from neurochip.model.imperfections import Imperfections, ImperfectRun
from neurochip.model.target import Target
from neurochip.model.timeline import Run
from neurochip.nengo.literal import owner_of, shown_by
from neurochip.nengo.measures import SMOOTHING, smooth
from neurochip.nengo.placing import is_spiking, name_of
from neurochip.nengo.report import SignalComparison
from neurochip.nengo.rungs import Maker, in_nengo, on_chip
from neurochip.nengo.signals import Signal
from neurochip.nengo.simulator import SessionOptions
from neurochip.nengo.sinks import Sink
from neurochip.support.arrays import Array
from neurochip.support.defaults import DEFAULT_TARGET
from neurochip.support.errors import ModelError

Progress = Callable[[str, int, int], None]
# In ms: smoothed rows need be no closer than this.
_SPACING = 2.0
# Weights are judged by what they give at so many of their source's evaluation points.
_POINTS = 32


class JudgingOptions(SessionOptions, total=False):
    """Those of `judge` and of `Simulator`."""

    made_for: str | Target | None
    repeats: int
    discard: float
    progress: Progress | None
    diagnose: bool
    relays: bool | None
    refractory: bool


def compare(
    network: nengo.Network | Callable[[], nengo.Network],
    target: str | Target = DEFAULT_TARGET,
    duration: float = 1000.0,
    *,
    dt: float = 1.0,
    seed: int | None = None,
    network_seed: int = 0,
    **options: Unpack[JudgingOptions],
) -> SignalComparison:
    """Run a network in Nengo, as the chip's cells in float, and on the chip.

    Args:
        network: A `nengo.Network`, or a function that builds it anew for each run.
        target: The chip.
        duration: In ms.
        dt: The step, in ms.
        seed: The simulator's.
        network_seed: Stands in if the network has no seed.
        **options: `repeats` more runs of Nengo show the model's own variation, and the first
            `discard` ms are not judged. `imperfections` add a run on such a machine, and
            `diagnose` seeks a remedy if that fails. The others are those of `Simulator`.

    Returns:
        The verdict on each probe.

    Raises:
        ModelError: It has no probe, or a node keeps state between runs of one network.
        Refusal: A part does not fit the target.
    """
    steps, built = Run(duration).steps(dt), network if callable(network) else lambda: network
    repeatable, random_state = callable(network), np.random.get_state()

    def run(make: Maker) -> Any:
        np.random.set_state(random_state)  # nodes may draw from NumPy's own generator
        settings = {"dt": dt / 1000, "seed": seed, "network_seed": network_seed}
        with make(built(), settings, {}) as simulator:
            simulator.run_steps(steps)
        return simulator

    def rerun(make: Maker) -> Any:
        nonlocal repeatable
        simulator = run(make)
        if not repeatable and any(callable(node.output) for node in built().all_nodes):
            _require_alike(simulator, run(make))
            repeatable = True
        return simulator

    name = getattr(built(), "label", None) or "nengo"
    return judge(rerun, name, duration, target=target, **options)


def judge(
    rerun: Callable[[Maker], Any],
    name: str,
    duration: float | None,
    *,
    target: str | Target = DEFAULT_TARGET,
    made_for: str | Target | None = None,
    repeats: int = 3,
    discard: float = 0.0,
    progress: Progress | None = None,
    imperfections: Imperfections | None = None,
    diagnose: bool = True,
    **options: Any,
) -> SignalComparison:
    """`repeats` more runs of Nengo, each with other neurons, show the model's own variation.

    The first `discard` ms are not judged. `options` are those of `Simulator`. A network that was
    imported for another target is judged with the weights that were `made_for` that one.
    """
    if not isinstance(repeats, int) or repeats < 0:
        raise ModelError(f"cannot compare with {repeats!r} repeats", "", "Give 0 or more.")
    chip, done, total = load_target(target), 0, repeats + 3
    ENGINES["emulator"].require_able(imperfections, chip)
    options = {key: value for key, value in options.items() if value is not None}
    options |= {"target": chip, "made_for": load_target(made_for or chip)}

    def run(task: str, make: Maker) -> Any:
        nonlocal done
        if progress:
            progress(f"{chip.name}: {task}", min(done, total - 1), total)
        done += 1
        return rerun(make)

    def ours(engine: str, silent: bool = False) -> Maker:
        return on_chip(silent, **options | {"engine": engine})

    simulator = run("emulator", ours("emulator"))
    if not (probes := simulator.judged):
        raise ModelError(f"{name} cannot be compared", "It has no probe.", "Add a nengo.Probe.")
    by_neuron = [*map(_is_by_neuron, probes)]
    sources = [simulator.sources_of(x.obj if isinstance(x, Sink) else x) for x in probes]
    kinds = {own for own, source in zip(by_neuron, sources, strict=True) if "chip" in source}
    mixed = {"chip", "host"} in sources
    total = 3 + mixed + bool(imperfections) + repeats * len(kinds)

    def read(simulator: Any) -> list[Array]:
        return [_rows(simulator, x, duration) for x in simulator.judged]

    integers, floats = read(simulator), read(run("float", ours("float")))
    written = read(run("nengo", in_nengo()))
    draws = range(1, repeats + 1)
    others = {own: [read(run("nengo", in_nengo(k, own))) for k in draws] for own in sorted(kinds)}
    silent = None
    if mixed:
        # The user's own code may well fail on a silent chip. Silence then counts as 0.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            silent = read(run("silent chip", ours("emulator", silent=True)))

    signals = []
    for number, (probe, title) in enumerate(zip(probes, _titles(simulator), strict=True)):
        rungs = (written, floats, integers, *others.get(by_neuron[number], ()))
        count = min(len(rung[number]) for rung in rungs)
        top, middle, bottom, *more = (rung[number][:count] for rung in rungs)
        rest: Any = 0.0 if "chip" in sources[number] else None
        if silent and len(sources[number]) > 1 and len(quiet := silent[number]) >= count:
            alike = all(np.allclose(quiet[:count], x, rtol=1e-9, atol=1e-12) for x in (top, bottom))
            rest = None if alike else quiet[:count]
        period, every = _spacing(simulator, probe)
        times = (np.arange(count) * every + 1) * period
        own = by_neuron[number] and (probe.attr != "weights" or probe.obj.solver.weights)
        how = discard, rest, own, not isinstance(probe, Sink)
        signals.append(Signal(title, times, top, middle, bottom, more, *how))
    if not any(np.any(signal.times > discard) for signal in signals):
        cause = "No probe has a sample after that."
        raise ModelError(f"cannot discard {discard:g} ms", cause, "Discard less, or run longer.")
    program = simulator.session.program if simulator.session else None
    made = SignalComparison(name, chip, tuple(signals), simulator.findings, program)

    def attempting(machine: Imperfections) -> ImperfectAttempt:
        own = on_chip(False, **options | {"engine": "emulator", "imperfections": machine})
        lossy = run(str(machine), own)
        counts = lossy.session.recording().imperfect if lossy.session else ImperfectRun(machine)
        return made.attempt(counts, read(lossy))

    if not imperfections:
        return made
    return replace(made, imperfect=imperfect_rung(name, attempting, imperfections, diagnose))


def _is_by_neuron(probe: Any) -> bool:
    return probe.by_neuron if isinstance(probe, Sink) else any(map(is_spiking, shown_by(probe)))


def _spacing(simulator: Any, probe: Any) -> tuple[float, int]:
    """The ms between a probe's rows, and how many of them one judged row stands for."""
    period = max(probe.sample_every or 0, simulator.dt) * 1000
    return period, max(int(_SPACING / period), 1)


def _rows(simulator: Any, probe: Any, duration: float | None) -> Array:
    rows, (period, every) = simulator.all_rows(probe), _spacing(simulator, probe)
    if duration is not None:
        rows = rows[: int(duration / period + 1e-6)]
    if not len(rows):
        return np.zeros((0, 1))
    if _is_decoding(probe):
        ensemble = probe.obj.pre_obj
        built = simulator.data[ensemble]
        rows = rows @ get_activities(built, ensemble, built.eval_points[:_POINTS]).T
    rows = rows.reshape(len(rows), -1).astype(float)
    # Weights have no spike noise, and a filter would give them a rise that they do not have.
    if probe.attr not in ("weights", "scaled_encoders"):
        rows = smooth(rows, SMOOTHING, period)
    return rows[::every].copy()


def _is_decoding(probe: Any) -> bool:
    """Many sets of decoders give one function, and the chip's are solved on its own rates."""
    return probe.attr == "weights" and is_spiking(probe.obj.pre_obj)


def _require_alike(first: Any, second: Any) -> None:
    for probe, title in zip(first.judged, _titles(first), strict=True):
        if not np.array_equal(first.all_rows(probe), second.all_rows(probe)):
            raise ModelError(
                f"{title} differs between two runs of one network",
                "A node keeps state of its own, so each rung would start elsewhere.",
                "Give a function that builds the network.",
            )


def _titles(simulator: Any) -> list[str]:
    network, titles = simulator.model.toplevel, []
    homes = {x: inner.label for inner in network.all_networks for x in inner.nodes if x.label}
    for probe in simulator.judged:
        title = name_of(owner_of(probe.obj), network)
        title += f" of {homes[probe.obj]!r}" if homes.get(probe.obj) else ""
        if owner_of(probe.obj) is not probe.obj:
            title = f"the neurons' {probe.attr} in {title}"
        elif probe.attr not in ("output", "decoded_output"):
            title = f"the {probe.attr} of {title}"
        titles.append((probe.label or title) + ", decoded" * _is_decoding(probe))
    counts = Counter(titles)
    return [x + f" (probe {number})" * (counts[x] > 1) for number, x in enumerate(titles, 1)]
