"""Narrower cores and synapse cores, with which a network keeps up with its timer.

Each population's options are forecast from its cores in the densest mapping, which takes no
further pass over the synapses. A narrower core is taken to hear the same senders.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neurochip.chips.spinnaker.fabric import synapse_cores
from neurochip.chips.spinnaker.fabric.chores import Chores, chores_of, helpers_of
from neurochip.chips.spinnaker.fabric.limits import SpinnakerLimits, inputs_of, limits_of
from neurochip.chips.spinnaker.fabric.partition import Spread, partition
from neurochip.mapper.activity import events_of, rates_of
from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import CorePlan, CoreRole, Partition, Partitioner
from neurochip.mapper.pace import MARGIN
from neurochip.mapper.workload import CorePrices, step_time
from neurochip.model.target import Target
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding
from neurochip.support.text import counted

# Where the goal is out of reach, twice the cores must take a tenth off the slow-down.
_WORTH = -np.log2(0.9)
# The widths that are tried. The powers of two among them waste no place in a ring buffer.
_WIDTHS = np.unique(np.rint(2 ** (np.arange(73) / 8)).astype(int))


class _Option(NamedTuple):
    """For a population. `time` is the slow-down that a busy step of its busiest core needs."""

    cores: int
    time: float
    width: int
    helpers: int


class _Forecast:
    """Of one population. Arrays have an entry for each of its dense cores, and are for a step."""

    def __init__(self, chores: Chores, step: float, limits: SpinnakerLimits, slots: int) -> None:
        self._chores, self._step, self._limits, self._slots = chores, step, limits, slots
        self.parts: list[CorePlan] = []
        self.delays: list[CorePlan] = []
        # Rows of: spikes and events for each neuron, plastic ones, packets that come directly
        # and through delay cores, and senders.
        self.work: list[tuple[float, ...]] = []
        self.helpers = 0

    @property
    def dense(self) -> _Option:
        width = max(part.neurons.size for part in self.parts)
        return next(self._options(width, [self.helpers]))

    def options(self, helpers: list[int], most_cores: int, enough: float) -> Iterator[_Option]:
        """From the widest cores, until none can be cheaper than one whose time is `enough`."""
        node, widest = self._chores.node, self.dense.width
        widths = [widest]
        if not (node.most_per_core or node.generator_size):
            cores = -(-node.size // _WIDTHS[widest > _WIDTHS])
            widths += np.unique(-(-node.size // cores)).tolist()[::-1]
        for width in widths:
            if width < widest and -(-node.size // width) * (1 + helpers[0]) > most_cores:
                return
            for option in self._options(width, helpers):
                most_cores = min(most_cores, option.cores) if option.time <= enough else most_cores
                yield option

    def _options(self, width: int, helpers: list[int]) -> Iterator[_Option]:
        node, full = self._chores.node, max(self.parts, key=lambda part: part.neurons.size)
        spikes, events, learning, direct, delayed, senders = np.transpose(self.work)
        sizes = np.minimum([part.neurons.size for part in self.parts], width)
        spikes, events, learning = spikes * sizes, events * sizes, learning * sizes
        # With more slots, the same delays take fewer stages.
        packets = direct + delayed * self._stages(width) / max(self._stages(full.neurons.size), 1)
        stages = max((part.stages for part in self.delays), default=0)
        core = replace(full, neurons=full.neurons[:width], stages=stages)

        def prices(role: CoreRole, count: int = 0) -> CorePrices:
            return CorePrices(*self._chores.mean_prices(replace(core, role=role), count))

        def time(own: CorePrices, sent: Array, *incoming: Array) -> float:
            return float(step_time(own, sent, *incoming).busy.max() / self._step)

        none, least = np.zeros(sizes.size), 0.0
        if stages:
            least = time(prices("delay"), spikes * stages, spikes, none, none)
        cores = -(-node.size // width)
        if 0 in helpers:
            alone = time(prices(node.role), spikes, packets, events, learning)
            yield _Option(cores * (1 + bool(stages)), max(alone, least), width, 0)
        if not any(helpers):
            return
        helper, one, two = prices("synapse"), prices("neuron", 1), prices("neuron", 2)
        for count in filter(None, helpers):
            own = one._replace(step=one.step + (count - 1) * (two.step - one.step))
            # They take the senders in turn.
            share = np.ceil(senders / count) / senders.clip(1)
            taking = time(helper, none, packets * share, events * share, learning * share)
            slowest = max(time(own, spikes, none, none, none), taking, least)
            yield _Option(cores * (1 + count + bool(stages)), slowest, width, count)

    def _stages(self, width: int) -> int:
        return (self._slots - 1) // self._limits.ring_slots(width, self._chores.node.receptors)


def spread(graph: Graph, target: Target, dense: Partition, most_cores: int) -> Partitioner | None:
    """With at most so many cores. None if the dense mapping keeps up, or nothing is worth it."""
    limits, goal = limits_of(target), graph.slowdown or 1.0
    forecasts = _forecasts(graph, limits, dense)
    plain = [forecast.dense for forecast in forecasts]
    choices = [[option] for option in plain]
    for k, (node, inputs) in enumerate(zip(graph.nodes, inputs_of(graph), strict=True)):
        if plain[k].time * MARGIN > goal:
            helpers = synapse_cores.allowed(node, inputs, limits, plain[k].helpers)
            choices[k] = sorted(forecasts[k].options(helpers, most_cores, goal / MARGIN))
    spare = most_cores - len(dense.parts)
    chosen = _choose(choices, goal, sum(option.cores for option in plain), len(dense.parts), spare)
    if chosen == plain:
        return None
    widths, helpers = [x.width for x in chosen], [x.helpers for x in chosen]
    plan = Spread(widths, helpers, _finding(graph, len(dense.parts), plain, chosen))
    return partial(partition, spread=plan)


def _choose(
    choices: list[list[_Option]], goal: float, forecast: int, dense: int, spare: int
) -> list[_Option]:
    """The cheapest that reach the goal with the margin, or else the quickest that are worth it.

    Each population's `choices` are in the order of their cores, of which the first take `forecast`.
    """
    times = np.array([option.time for own in choices for option in own])
    times = np.unique(np.append(times, goal / MARGIN).clip(goal / MARGIN))
    added = np.full(times.size, -float(forecast))
    for own in choices:
        quickest = np.minimum.accumulate([option.time for option in own])
        first = np.searchsorted(-quickest, -times)
        added += np.array([*(option.cores for option in own), np.inf])[first]
    added[added > max(spare, 0)] = np.inf
    reached = times <= goal
    if added[0] == np.inf and np.isfinite(added[reached]).any():
        added[~reached] = np.inf
    time = times[0 if added[0] < np.inf else np.argmin(times * (dense + added) ** _WORTH)]
    return [next(option for option in own if option.time <= time) for own in choices]


def _forecasts(graph: Graph, limits: SpinnakerLimits, dense: Partition) -> list[_Forecast]:
    step, parts, helpers = graph.dt / 1000, dense.parts, helpers_of(dense.parts)
    rates, events = rates_of(graph), events_of(graph)
    forecasts = [
        _Forecast(chores, step, limits, inputs.slots)
        for chores, inputs in zip(chores_of(graph), inputs_of(graph), strict=True)
    ]
    sent = np.array([rates[x.node][x.neurons].sum() * max(x.stages, 1) * step for x in parts])
    delays = np.array([part.role == "delay" for part in parts])
    heard: dict[int, Array] = {}
    for k, (part, senders) in enumerate(zip(parts, dense.inputs, strict=True)):
        if part.role == "delay":
            forecasts[part.node].delays.append(part)
        else:
            own = k if part.holds_neurons else part.source
            heard[own] = np.union1d(heard[own], senders) if own in heard else senders
    for k, senders in heard.items():
        part, forecast = parts[k], forecasts[parts[k].node]
        incoming = events[part.node][:, part.neurons].mean(axis=1) * step
        packets = np.bincount(delays[senders], sent[senders], 2)
        forecast.parts.append(part)
        forecast.work.append((sent[k] / part.neurons.size, *incoming, *packets, senders.size))
        forecast.helpers = helpers[k]
    return forecasts


def _finding(graph: Graph, dense: int, plain: list[_Option], chosen: list[_Option]) -> Finding:
    goal, slowest = graph.slowdown or 1.0, int(np.argmax([option.time for option in chosen]))
    before, after = max(option.time for option in plain), chosen[slowest].time
    aim = "real time" if goal == 1 else f"its slow-down of {goal:g}"
    message = (
        f"On {counted(dense, 'core')} a busy step would need about {before:,.2f} times real time, "
        f"so the network is spread until it needs {after:,.2f}. Spikes are unchanged."
    )
    remedy = "For the fewest cores, give the model a large slow-down (time_scale_factor)."
    if after > goal:
        node = graph.nodes[slowest]
        message += f" That is still short of {aim}, because of {node}."
        if node.generator_size:
            remedy = "Give it fewer neurons on a core, which changes its random numbers."
    return Finding("spread", "map", "the network", message, dense, after, remedy)
