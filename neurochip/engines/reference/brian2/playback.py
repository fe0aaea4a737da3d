"""The epochs between two resets as one Brian2 run, since each run generates its code anew."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, distinct
from neurochip.compiler.injection import Feed
from neurochip.engines.reference.brian2.cells import COUNT, is_source
from neurochip.engines.reference.brian2.dynamic_synapses import (
    Brian2DynamicSynapses,
    build_dynamic_synapses,
    has_rule,
)
from neurochip.engines.reference.brian2.equation_synapses import (
    Brian2EquationSynapses,
    build_equation_synapses,
)
from neurochip.engines.reference.brian2.objects import Brian2Objects
from neurochip.engines.reference.brian2.stage import refusal
from neurochip.model.parts import Population, Projection
from neurochip.model.recording import Segment, Spikes, Trace
from neurochip.model.segments import join_traces
from neurochip.support.arrays import Array

_STEPS_PER_REPORT = 200


class Brian2Playback:
    def __init__(
        self,
        brian: Any,
        circuits: Sequence[Circuit],
        sources: Mapping[str, Spikes],
        progress: Callable[[int], None] | None,
    ) -> None:
        self._circuits, self._progress = circuits, progress or (lambda steps: None)
        epochs = [circuit.epoch for circuit in circuits]
        self._objects = Brian2Objects(brian, epochs, sources)
        self._kinds = distinct(self._objects.kinds.values())
        self._changing = build_dynamic_synapses(self._objects, epochs, sources)
        self._written = build_equation_synapses(self._objects, epochs, sources)
        self._live: dict[str, Brian2EquationSynapses] = {}
        self._learning: dict[str, Brian2DynamicSynapses | Brian2EquationSynapses] = {}
        self._starting = {circuit.epoch.start: circuit for circuit in circuits}
        self._step = 0
        self._present: dict[str, Population] = {}
        # For each epoch so far, its traces. The rest is about the present epoch.
        self._traces: list[dict[str, dict[str, Trace]]] = []
        self._weights: list[dict[str, list[Trace]]] = []
        self._probes: list[tuple[Trace, int, Array]] = []
        self._synapse_probes: list[tuple[Trace, int, Array]] = []
        self._currents: dict[str, Iterator[Array]] = {}
        self.spikes = dict(sources)

    def run(self) -> list[Segment]:
        """A piece for each epoch. Afterwards, `spikes` holds those of every neuron."""
        objects, last = self._objects, self._circuits[-1].epoch
        steps = last.start + last.steps
        objects.call(self._start_step, "before_start")
        objects.call(self._sample_step, "after_start")
        objects.call(self._integrate_ahead, "groups")
        with np.errstate(all="ignore"):
            objects.network.run(steps * objects.clock.dt, namespace={})
        if self._step < steps:
            # Brian2's own handler of Ctrl-C ends a run quietly.
            raise KeyboardInterrupt
        if not steps:
            self._enter(self._circuits[0])
        self._sample_synapses()
        self._sample_cells()
        for label, synapses in self._learning.items():
            self._weights[-1].setdefault(label, []).append(synapses.weights(steps))
        self._progress(steps % _STEPS_PER_REPORT)
        for label, population in self._present.items():
            if not objects.kinds[label].is_finite(label):
                cause = "Its solution overflows, as when a time constant is far below the step."
                raise refusal(population, cause, "integrate")
            if label in self._circuits[-1].groups:
                self.spikes[label] = self._fired(population)
        return list(map(self._piece, self._circuits, self._traces, self._weights))

    def _start_step(self) -> None:
        if circuit := self._starting.get(self._step):
            self._sample_synapses()
            self._sample_cells()
            self._enter(circuit)
        for label, currents in self._currents.items():
            self._objects.kinds[label].inject(self._present[label], next(currents))
        self._sample_synapses()

    def _add_sums(self) -> None:
        totals: dict[tuple[str, str], Array] = {}
        for synapses in self._live.values():
            totals |= {key: totals.get(key, 0) + own for key, own in synapses.sums.items()}
        for (label, name), total in totals.items():
            self._objects.kinds[label].values(label, name)[:] = total

    def _integrate_ahead(self) -> None:
        self._add_sums()
        for kind in self._kinds:
            kind.integrate_ahead()
        self._step += 1
        if not self._step % _STEPS_PER_REPORT:
            self._progress(_STEPS_PER_REPORT)

    def _enter(self, circuit: Circuit) -> None:
        objects, epoch = self._objects, circuit.epoch
        self._circuit, self._probes, self._synapse_probes = circuit, [], []
        self._traces.append({})
        self._weights.append({})
        for projection in epoch.network.projections:
            label = projection.label
            if old := self._live.pop(label, None):
                old.live = old is self._written.get(projection)
            synapses: Brian2DynamicSynapses | Brian2EquationSynapses
            if has_rule(projection):
                synapses = self._changing[label, epoch.start]
            elif projection.dynamics:
                synapses = self._live[label] = self._written[projection]
                self._synapse_probes += self._probes_of(projection, synapses.values, synapses.scale)
            else:
                continue
            synapses.load(projection)
            if projection.learns:
                self._learning[label] = synapses
        for part, written in self._written.items():
            written.listening = part.label in self._live
        for population in (part for part in epoch.network.populations if not is_source(part)):
            label, kind = population.label, objects.kinds[population.label]
            if label not in self._present:
                kind.begin(population)
            self._present[label] = population
            kind.load(population)
            self._probes += self._probes_of(population, partial(kind.values, label), kind.scale)
        for event in epoch.assignments:
            label, name = event.population, event.variable
            if owner := self._live.get(label):
                state, scale = owner.values(name), owner.scale(name)
            else:
                state, scale = (
                    objects.kinds[label].values(label, name),
                    objects.kinds[label].scale(name),
                )
            state[:] = np.where(np.isnan(event.values), state, event.values * scale)
        fed = {injection.population for injection in circuit.injections.values()}
        self._currents = {label: self._offsets(label) for label in fed}

    def _offsets(self, label: str) -> Iterator[Array]:
        """A population's injected currents, for each step of the epoch."""
        population, epoch = self._present[label], self._circuit.epoch
        feed = Feed(self._circuit.injections.values(), label, np.arange(population.size))
        step, stop, current = epoch.start, epoch.start + epoch.steps, np.empty(0)
        for steps, rows in feed.pieces(step, stop):
            for change, row in zip(steps.tolist(), rows, strict=True):
                yield from repeat(current, change - step)
                step, current = change, row
        yield from repeat(current)

    def _probes_of(
        self,
        part: Population | Projection,
        values: Callable[[str], Array],
        scale: Callable[[str], float],
    ) -> Iterator[tuple[Trace, int, Array]]:
        epoch, every = self._circuit.epoch, part.sample_every or 1
        steps = np.arange(epoch.start + -epoch.start % every, epoch.start + epoch.steps + 1, every)
        for name, members in part.record.items():
            if name != "spikes" or isinstance(part, Projection):
                raw, unit = (
                    np.zeros((steps.size, members.size)),
                    np.ones(members.size) / scale(name),
                )
                trace = Trace(members, steps, raw, unit, 0 * unit, self._objects.dt)
                self._traces[-1].setdefault(part.label, {})[name] = trace
                yield trace, every, values(name)

    def _take(self, probes: list[tuple[Trace, int, Array]]) -> None:
        for trace, every, values in probes:
            if not self._step % every:
                trace.raw[(self._step - trace.steps[0]) // every] = values[trace.neurons]

    def _sample_cells(self) -> None:
        for kind in self._kinds:
            kind.observe()
        self._take(self._probes)

    def _sample_step(self) -> None:
        """A sample of a sum is the one that its step uses, as on every engine."""
        summing = [each for each in self._live.values() if each.sums and self._probes]
        sums = [self._objects.kinds[k].values(k, name) for x in summing for k, name in x.sums]
        before = [values.copy() for values in sums]
        for synapses in summing:
            synapses.sum_up()
        if summing:
            self._add_sums()
        self._sample_cells()
        for values, old in zip(sums, before, strict=True):
            values[:] = old

    def _sample_synapses(self) -> None:
        self._take(self._synapse_probes)
        for label, synapses in self._learning.items():
            period = not synapses.projection.record and synapses.projection.sample_every
            if period and not self._step % period:
                self._weights[-1].setdefault(label, []).append(synapses.weights(self._step))

    def _fired(self, population: Population) -> Spikes:
        objects, label = self._objects, population.label
        monitor, span = objects.monitors[objects.cells[label]], objects.span[label]
        neurons = monitor.variables["i"].get_value()
        steps = np.rint(monitor.variables["t"].get_value() / objects.clock.dt_).astype(np.int64)
        if COUNT in monitor.record_variables:
            counts = monitor.variables[COUNT].get_value().astype(np.int64)
            neurons, steps = np.repeat(neurons, counts), np.repeat(steps, counts)
        added = next(each.epoch.start for each in self._circuits if label in each.groups)
        own = (neurons >= span.start) & (neurons < span.stop) & (steps >= added)
        return Spikes(neurons[own] - span.start, steps[own], np.arange(population.size), objects.dt)

    def _piece(
        self,
        circuit: Circuit,
        traces: Mapping[str, Mapping[str, Trace]],
        weights: Mapping[str, list[Trace]],
    ) -> Segment:
        epoch, spikes = circuit.epoch, {}
        start, stop = epoch.start, epoch.start + epoch.steps
        for population in epoch.network.populations:
            if (recorded := population.record.get("spikes")) is not None:
                fired = self.spikes[population.label]
                during = slice(*fired.steps.searchsorted([start, stop]))
                neurons, steps = fired.neurons[during], fired.steps[during]
                kept = np.isin(neurons, recorded)
                spikes[population.label] = Spikes(neurons[kept], steps[kept], recorded, fired.dt)
        learned = {label: join_traces(samples) for label, samples in weights.items()}
        return Segment(start, stop, spikes, traces, learned)
