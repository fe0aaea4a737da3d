"""The mean rates of a circuit, as far as they can be foreseen without running it.

Steady sources have known rates. Leaky cells with current synapses follow from them, by the usual
mean field: each neuron's input is its summed weights times its senders' mean rates. Whatever hears
anything else is not foreseen.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway
from neurochip.compiler.firing_rate import InputMoments, firing_rate
from neurochip.compiler.injection import Stairs
from neurochip.model.cells import LIF, CurrAlpha, CurrDelta, CurrExp, Poisson
from neurochip.model.parts import Projection
from neurochip.model.sources import GammaSource, RefractoryPoisson, mean_rate
from neurochip.support.arrays import Array

TAU_SYN = "tau_syn_E", "tau_syn_I"
# A population is judged by this many of its neurons, and so many populations are solved together.
_NEURONS, _MOST_POPULATIONS = 32, 128
_ROUNDS, _SETTLED = 60, 1e-3
# Listed spikes are steady if the count in each of these stretches varies little more than chance.
_STRETCHES, _BURSTY = (10, 100), 4.0


@dataclass(frozen=True)
class Input:
    """What a pathway gives some neurons, for each spike per ms of its senders: mV, and mV^2."""

    pathway: Pathway
    mean: Array
    variance: Array
    # For a delta synapse, 0.
    tau_syn: Array


@dataclass(frozen=True)
class Sample:
    """Some neurons of a population. `idle` is their drive without any synapse."""

    neurons: Array
    idle: InputMoments
    inputs: tuple[Input, ...]

    def drive(self, rates: dict[str, float]) -> InputMoments:
        excess, variance, slow = self.idle.excess, self.idle.variance, self.idle.variance
        for item in self.inputs:
            rate = rates[item.pathway.projection.pre]
            excess, variance = excess + rate * item.mean, variance + rate * item.variance
            slow = slow + rate * item.variance * item.tau_syn / (item.tau_syn + self.idle.tau_m)
        slowness = slow / np.maximum(variance, 1e-300)
        return replace(self.idle, excess=excess, variance=variance, slowness=slowness)


def sample_of(group: Group, pathways: list[Pathway], injected: Array | float, dt: float) -> Sample:
    cell, size = group.population.cell, group.population.size
    assert isinstance(cell, LIF)
    neurons = np.linspace(0, size - 1, min(size, _NEURONS)).round().astype(int)

    def own(values: Array | float) -> Array:
        return group.each(values)[neurons].astype(float)

    tau_m, resistance, none = own(cell.tau_m), own(cell.tau_m / cell.cm), own(0.0)
    excess = own(cell.v_rest - cell.v_thresh) + resistance * own(cell.i_offset + injected)
    gap = np.maximum(own(cell.v_thresh - cell.v_reset), 1e-9)
    idle = InputMoments(excess, none, none, gap, tau_m, own(cell.tau_refrac) + dt / 2)
    inputs = []
    for pathway in pathways:
        weights, tau_syn, area = pathway.stats.sample_weight, none, tau_m
        if not isinstance(cell, CurrDelta):
            tau_syn = own(cell.parameters[TAU_SYN[pathway.receptor]])
            area = resistance * tau_syn
        if isinstance(cell, CurrAlpha):
            area, tau_syn = np.e * area, 2 * tau_syn
        mean, typical = own(pathway.stats.summed) * area, weights @ weights / (weights.sum() or 1)
        variance = mean * typical * area / (2 * (tau_m + tau_syn))
        sign = cell.receptors[pathway.receptor].sign
        inputs.append(Input(pathway, sign * mean, variance, tau_syn))
    return Sample(neurons, idle, tuple(inputs))


class MeanField:
    """Nothing is computed until it is asked for. Rates are in spikes for each ms."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._dt = circuit, circuit.epoch.network.dt

    @property
    def rates(self) -> dict[str, float]:
        """Of the populations that are foreseen."""
        return self._solved[0]

    @property
    def samples(self) -> dict[str, Sample]:
        return {label: x for label, x in self._samples.items() if label in self.rates}

    def unevenness(self, label: str) -> float:
        """Of the rates within a foreseen population: their deviation over their mean."""
        group, chance = self._circuit.groups[label], 0.0
        if label in self._samples:
            rates = firing_rate(self._samples[label].drive(self.rates))
        elif group.events:
            rates = np.bincount(group.events[1], minlength=group.population.size)
            chance = rates.mean()
        else:
            rates = mean_rate(group.population.cell)
        return float(np.sqrt(max(rates.var() - chance, 0)) / rates.mean()) if rates.any() else 1.0

    def share_of_input(self, projection: Projection) -> float:
        """What a projection brings of all the synaptic input to its foreseen cells."""
        sizes = {
            own.label: np.abs(item.mean).mean() * self.rates[own.pre]
            for item in self._samples[projection.post].inputs
            for own in [item.pathway.projection]
        }
        return float(sizes[projection.label] / (sum(sizes.values()) or 1.0))

    def spread(self, changes: dict[str, float]) -> dict[str, float]:
        """What changes of some populations' rates come to, once they have gone round the loops."""
        labels, feedback = [*self.samples], self._solved[1]
        direct = [changes.get(label, 0.0) for label in labels]
        total = np.linalg.lstsq(np.eye(len(labels)) - feedback, direct)[0] if labels else ()
        return dict(zip(labels, map(float, total), strict=True))

    @cached_property
    def _sources(self) -> dict[str, float]:
        rates = {label: _steady_rate(x, self._dt) for label, x in self._circuit.groups.items()}
        return {label: rate for label, rate in rates.items() if rate is not None}

    @cached_property
    def _samples(self) -> dict[str, Sample]:
        groups, onto = self._circuit.groups, defaultdict(list)
        for pathway in self._circuit.pathways.values():
            if pathway.stats.count and not pathway.modulates:
                onto[pathway.projection.post].append(pathway)
        injected = self._steady_currents()
        known = {
            label
            for label, group in groups.items()
            if type(group.population.cell) in (CurrExp, CurrAlpha, CurrDelta)
            and injected.get(label, 0.0) is not None
            and _are_plain(onto[label])
        }
        heard = {
            label: {x.projection.pre for x in onto[label] if x.projection.pre not in self._sources}
            for label in known
        }
        while lost := {label for label in known if heard[label] - known}:
            known -= lost
        if len(known) > _MOST_POPULATIONS:
            return {}
        return {
            label: sample_of(group, onto[label], injected.get(label, 0.0), self._dt)  # type: ignore[arg-type]
            for label, group in groups.items()
            if label in known
        }

    def _steady_currents(self) -> dict[str, Array | None]:
        """For each population that gets any: nA while they are on, or None if they vary."""
        totals: dict[str, Array | None] = {}
        for injection in self._circuit.injections.values():
            label, waveform = injection.population, injection.waveform
            if label not in totals:
                totals[label] = np.zeros(self._circuit.groups[label].population.size)
            total = totals[label]
            levels = waveform.levels if isinstance(waveform, Stairs) else np.zeros((0, 1))
            on = levels[levels.any(axis=1)]
            if total is None or len(on) != 1:
                totals[label] = None
            else:
                np.add.at(total, injection.neurons, np.broadcast_to(on[0], injection.neurons.shape))
        return totals | {
            x.population: None for port in self._circuit.epoch.network.inputs for x in port.inlets
        }

    @cached_property
    def _solved(self) -> tuple[dict[str, float], Array]:
        """The rates, and how each population's answers to each other's.

        They start at zero and take ever longer implicit steps, so that they reach the state that
        the network would, however strong its feedback is.
        """
        samples, count = self._samples, len(self._samples)
        rates, step = np.zeros(count), 0.25
        for _ in range(_ROUNDS if count else 0):
            known = self._sources | dict(zip(samples, rates.tolist(), strict=True))
            answers, feedback = self._answers(known)
            if np.allclose(answers, rates, _SETTLED, 1e-7) or (not feedback.any() and rates.any()):
                return self._sources | dict(zip(samples, answers.tolist(), strict=True)), feedback
            growth = max(np.linalg.eigvals(feedback).real.max() - 1, 0)
            implicit = np.eye(count) * (1 + max(1 / step, 2 * growth)) - feedback
            rates = np.maximum(rates + np.linalg.solve(implicit, answers - rates), rates / 4)
            step *= 2
        return self._sources, np.zeros((0, 0))

    def _answers(self, rates: dict[str, float]) -> tuple[Array, Array]:
        """Each population's rate at these rates of its senders, and its slope for each."""
        samples = self._samples
        drive = InputMoments.joined([sample.drive(rates) for sample in samples.values()])
        rise = 0.02 * np.sqrt(drive.variance) + 1e-5 * drive.gap
        answer = firing_rate(drive)
        by_mean = (firing_rate(replace(drive, excess=drive.excess + rise)) - answer) / rise
        wider = 50 * rise**2
        noisier = replace(drive, variance=drive.variance + wider)
        by_variance = (firing_rate(noisier) - answer) / wider
        columns = {label: k for k, label in enumerate(samples)}
        answers, feedback, start = np.zeros(len(samples)), np.zeros((len(samples),) * 2), 0
        for row, sample in enumerate(samples.values()):
            own = slice(start, start := start + sample.neurons.size)
            answers[row] = answer[own].mean()
            for item in sample.inputs:
                if (column := columns.get(item.pathway.projection.pre)) is not None:
                    slopes = by_mean[own] * item.mean + by_variance[own] * item.variance
                    feedback[row, column] += slopes.mean()
        return answers, feedback


def _are_plain(pathways: list[Pathway]) -> bool:
    """A sender with weights of both signs stands for a matrix, whose pattern sets the input."""
    senders = [{x.projection.pre for x in pathways if x.receptor == k} for k in (0, 1)]
    return not any(x.changes for x in pathways) and not senders[0] & senders[1]


def _steady_rate(group: Group, dt: float) -> float | None:
    cell = group.population.cell
    if isinstance(cell, Poisson | GammaSource | RefractoryPoisson):
        return float(np.mean(mean_rate(cell))) / 1000
    if group.events is None or (steps := group.events[0]).size < _STRETCHES[0]:
        return None
    span = int(steps[-1] - steps[0]) + 1
    for stretches in _STRETCHES:
        counts = np.bincount((steps - steps[0]) * stretches // span)
        if span < stretches or counts.var() > _BURSTY * counts.mean() + (counts.mean() / 10) ** 2:
            return None
    return steps.size / group.population.size / span / dt
