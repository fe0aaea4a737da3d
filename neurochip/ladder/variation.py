"""The float runs that show how much a model varies by itself, in a number that it can afford."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from neurochip.compiler.circuit import Group, Pathway, Stepped
from neurochip.compiler.rates.rate_model import as_rate_model
from neurochip.dynamics.machine import Routine
from neurochip.engines.cpu.kernels.records import LANES
from neurochip.engines.rates.decoding import windows
from neurochip.engines.rerecording import change_recording
from neurochip.ladder.derived_models import WEIGHT_NUDGE, perturb, redraw
from neurochip.ladder.observing import record_for_judging
from neurochip.ladder.running import Runner, is_streamed, steps_in
from neurochip.model.parts import Population
from neurochip.model.rates import Rate
from neurochip.model.recording import Recording, Trace
from neurochip.support.findings import LOSSES
from neurochip.support.mpi import world
from neurochip.support.threads import ahead

# From this much work in a run, counted in neuron-steps, there are this many perturbed runs.
_REPEATS = ((4e9, 4), (5e8, 8), (0, 16))
# About the neuron-steps that a synapse costs in a second, at a few spikes a second.
_WORK_OF_A_SYNAPSE = 2
# The instructions of generated code that cost a native neuron-step, and that a function costs.
_INSTRUCTIONS, _OF_A_CALL = 40, 30
_MOST_VALUES = 10_000_000


def affordable_repeats(stepped: Stepped) -> int:
    last, steps = stepped.circuits[-1], steps_in(stepped)
    updates = sum(map(_work_of_cells, last.groups.values()))
    updates += sum(map(_work_of_clocked_synapses, last.pathways.values()))
    synapses = sum(pathway.stats.count for pathway in last.pathways.values())
    work = steps * (updates + _WORK_OF_A_SYNAPSE * synapses * stepped.network.dt / 1000)
    return next(repeats for least, repeats in _REPEATS if work >= least)


def _work_of_cells(group: Group) -> float:
    size = group.population.size
    return _work_of(group.rule.code.step, size) if group.rule and group.rule.code else size


def _work_of_clocked_synapses(pathway: Pathway) -> float:
    tasks = (pathway.plastic and pathway.plastic.rule.code) or ()
    clocked = (task for task in tasks if isinstance(task.when, str))
    return sum(_work_of(task.routine, pathway.stats.count) / task.every for task in clocked)


def _work_of(routine: Routine, members: int) -> float:
    """In one step. Members are updated in whole blocks."""
    cost = sum(_OF_A_CALL if x.op == "call" else 1 for x in routine.instructions)
    return max(members, LANES) * cost / _INSTRUCTIONS


def is_small(stepped: Stepped) -> bool:
    return affordable_repeats(stepped) == _REPEATS[-1][1] and not is_streamed(stepped)


def float_runs(stepped: Stepped, repeats: int, runner: Runner, task: str) -> Iterator[Recording]:
    """The model itself, and then its perturbed runs."""
    if not (repeats and is_streamed(stepped) and len(stepped.circuits) == 1):
        yield runner.run(task, stepped, "float")
        yield from _runs("variation", stepped, perturb, repeats, runner)
        return
    # As the segments of one run, with the same weights, they share one table of synapses.
    models = [stepped, *(perturb(stepped, k, weights=False) for k in range(repeats))]
    chain = replace(stepped, circuits=tuple(model.circuits[0] for model in models))
    run = runner.run(f"{task} and its variation", chain, "float")
    for segment in run.segments:
        yield replace(run, segments=(segment,), spike_counts={})


def other_inputs(stepped: Stepped, repeats: int, runner: Runner) -> Iterator[Recording]:
    """With the same synapses, and other spikes from the random sources."""

    def version(model: Stepped, k: int) -> Stepped:
        return perturb(redraw(model, k, synapses=False), k)

    return _runs("other inputs", stepped, version, repeats, runner)


def _runs(
    task: str,
    stepped: Stepped,
    version: Callable[[Stepped, int], Stepped],
    count: int,
    runner: Runner,
) -> Iterator[Recording]:
    """Short ones run side by side. Ctrl-C would have to wait for a long one."""
    models = (version(stepped, k) for k in range(count))
    if runner.threads or world().size > 1 or not is_small(stepped):
        yield from (runner.run(task, x, "float", k, count) for k, x in enumerate(models))
        return
    advance = runner.counter(f"{stepped.target.name}: {task}", count)
    for run in ahead(partial(Runner(1).run, task, model, "float") for model in models):
        advance(1)
        yield run


def other_draws(stepped: Stepped, steps: int, repeats: int, runner: Runner) -> Iterator[Recording]:
    """Each has to make and load its own synapses, so there are few."""
    count = min(repeats, 2 if is_streamed(stepped) else 6)
    for k in range(count):
        model = redraw(stepped, k).with_duration(steps * stepped.network.dt)
        yield runner.run("other draws", model, "float", k, count)


def written_runs(lowered: Stepped, repeats: int, runner: Runner) -> Iterator[Recording]:
    """A rate model as written and then its perturbed runs, sampled as `lowered` records them."""
    assert lowered.network.lowering
    codings, steps = lowered.network.lowering.codings, steps_in(lowered)
    cells = lowered.circuits[-1].epoch.network
    original = lowered.network.lowering.original.with_duration(steps * cells.dt)
    model = record_for_judging(as_rate_model(original, lowered.target, LOSSES))
    spacings = {label: cells.population(label).sample_every for label in codings}
    widths = {label: max(codings[label].window, every) for label, every in spacings.items()}

    def version(number: int) -> Stepped:
        rng = np.random.default_rng(number)
        nudges = {label: rng.uniform(-WEIGHT_NUDGE, WEIGHT_NUDGE) for label in codings}

        def choose(part: Population) -> Population:
            if not isinstance(unit := part.cell, Rate):
                return part
            every = min(-(-steps * part.size // _MOST_VALUES), widths[part.label])
            part = replace(part, record="y", sample_every=every)
            if not number:
                return part
            u = part.initial_state()["u"] + rng.uniform(-WEIGHT_NUDGE, WEIGHT_NUDGE, part.size)
            cell = replace(unit, gain=unit.gain * (1 + nudges[part.label]))
            return replace(part, cell=cell, initial={"u": u})

        own = as_rate_model(change_recording(model, choose).network, lowered.target, LOSSES)
        return perturb(own, number) if number else own

    for number in range(repeats + 1):
        task = ("variation", number - 1, repeats) if number else ("written", 0, 1)
        run = runner.run(task[0], version(number), "float", *task[1:])
        segments = []
        for segment in run.segments:
            smoothed = {
                label: {"y": _averaged(own["y"], spacings[label], widths[label], segment.stop)}
                for label, own in segment.traces.items()
                if label in codings
            }
            segments.append(replace(segment, traces={**segment.traces, **smoothed}))
        yield replace(run, segments=tuple(segments))


def _averaged(trace: Trace, every: int, width: int, stop: int) -> Trace:
    steps = np.arange(0, stop + 1, every)
    first, last = (trace.steps.searchsorted(x, "right") for x in windows(steps, width, stop))
    first = np.minimum(first, last - 1)
    sums = np.concatenate([np.zeros((1, trace.neurons.size)), trace.values.cumsum(axis=0)])
    return replace(trace, steps=steps, raw=(sums[last] - sums[first]) / (last - first)[:, None])
