"""What each SpiNNaker core does in each step, counted from the spikes that are fired."""

from collections.abc import Iterator
from collections.abc import Mapping as Dictionary
from typing import NamedTuple

import numpy as np

from neurochip.chips.spinnaker.fabric.chores import REGIMES, Chores, chores_of, helpers_of
from neurochip.chips.spinnaker.fabric.cycles import CoreOp
from neurochip.chips.spinnaker.fabric.deliveries import Deliveries
from neurochip.chips.spinnaker.fabric.keys import Keys
from neurochip.chips.spinnaker.poisson import FAST, SLOW
from neurochip.mapper.graph import Graph
from neurochip.mapper.mapping import CorePlan, Mapping
from neurochip.model.recording import Segment, Spikes
from neurochip.support.arrays import Array

# A stretch has at most so many steps times cores, and about so many spikes.
_MOST_CORE_STEPS, _MOST_SPIKES = 1 << 16, 1 << 20


class _Sent(NamedTuple):
    """By step and then key: a key is sent so many `times` in a `step` of the stretch."""

    step: Array
    key: Array
    times: Array


class Tally:
    """It takes the last version of each population and projection for the whole run."""

    def __init__(self, mapping: Mapping, graph: Graph) -> None:
        cores, chores, helpers = mapping.cores, chores_of(graph), helpers_of(mapping.cores)
        self._graph, self._cores = graph, cores
        self.keys = keys = Keys(mapping, graph)
        self._deliveries = Deliveries(mapping, graph, keys)
        own = [(chores[core.node], core, helpers[k]) for k, core in enumerate(cores)]
        self.binaries = [each.binary(core.role, count) for each, core, count in own]
        self._steady = np.array([each.counts(core, count) for each, core, count in own], np.float32)
        self._records = np.array([each.records_spikes(core) for each, core, _ in own])
        self._every = np.array([each.node.sample_every for each, _, _ in own])
        self._words = np.array([-(-core.neurons.size // 32) for core in cores])
        # Other cores send the spikes of a key in one packet, with their number.
        self._one_by_one = np.array([core.role == "spike_array" for core in cores])
        self._dead = keys.of_neurons([each.constant("dead") for each in chores])
        self._regime = keys.of_neurons([each.regime for each in chores])
        # Each of a neuron's spikes passes every stage of its delay core, if it has one.
        self._stages, self._stage_steps = np.zeros((2, keys.neurons), np.int64)
        for core in cores:
            if core.role == "delay":
                neurons = keys.first[core.node] + core.neurons
                self._stages[neurons], self._stage_steps[neurons] = core.stages, core.slots
        self._starts = np.hstack(
            [_starts(k, core, chores[core.node]) for k, core in enumerate(cores)]
        )

    def follow(self, segment: Segment) -> Iterator[tuple[int, Array]]:
        """For each stretch, its first step and its counts as (steps, cores, operations)."""
        self._deliveries.reset()
        # Columns of (step, key, count).
        self._delayed = np.zeros((3, 0), np.int64)
        # What holds until further notice, and columns of (step, core, operation, change) to it.
        self._level, self._changes = self._steady, np.zeros((4, 0), np.int64)
        planned = np.hstack([self._starts, *self._volleys(segment)])
        planned = np.ascontiguousarray(planned[:, np.argsort(planned[0])])
        each_step = sum(map(len, segment.spikes.values())) / max(segment.stop, 1)
        most = min(_MOST_CORE_STEPS / len(self._cores), _MOST_SPIKES / (each_step or 1))
        steps = max(int(most), 1)
        for start in range(0, segment.stop, steps):
            stop = min(start + steps, segment.stop)
            due = planned[:, slice(*planned[0].searchsorted([start, stop]))]
            self._changes = np.hstack([self._changes, due])
            yield start, self._count(segment.spikes, start, stop)

    def _count(self, spikes: Dictionary[str, Spikes], start: int, stop: int) -> Array:
        keys, shape = self.keys, (stop - start, len(self._cores))
        fired = self._fired(spikes, start, stop)
        sent = self._with_delayed(fired, start, stop)
        counts = self._standing(fired, start, stop)
        self._deliveries.count(counts, start, *sent)

        def summed(some: _Sent, weights: Array | None = None) -> Array:
            return _sums(some.step, keys.sender[some.key], weights, shape)

        packets = np.where(self._one_by_one[keys.sender[sent.key]], sent.times, 1)
        layers = np.zeros(shape, np.int64)
        np.maximum.at(layers, (sent.step, keys.sender[sent.key]), sent.times)
        spike, regime = summed(sent, sent.times), self._regime[fired.key]
        queued = self._arriving(sent, sent.times, shape[0])
        sampled = np.arange(start, stop).reshape(-1, 1) % self._every == 0
        found: dict[CoreOp, Array] = {
            CoreOp.sample: self._steady[:, CoreOp.sample] * sampled,
            CoreOp.sampled_value: self._steady[:, CoreOp.sampled_value] * sampled,
            CoreOp.active_step: spike > 0,
            CoreOp.firing: summed(sent),
            CoreOp.spike: spike,
            CoreOp.slow_spike: summed(fired, fired.times * (regime == SLOW)),
            CoreOp.fast_spike: summed(fired, fired.times * (regime == FAST)),
            CoreOp.sent: summed(sent, packets * keys.is_heard[keys.stream[sent.key]]),
            CoreOp.recorded_stop: counts[..., CoreOp.stop] * self._records,
            CoreOp.recorded_step: (spike > 0) * self._records,
            CoreOp.recorded_spike: spike * self._records,
            CoreOp.recorded_layer: layers * self._records,
            CoreOp.recorded_word: layers * self._words * self._records,
            CoreOp.packet: self._arriving(sent, packets, shape[0]),
            CoreOp.queued: queued,
            CoreOp.search: queued * np.log2(1 + keys.senders_heard),
        }
        for operation, values in found.items():
            counts[..., operation] = values
        return counts

    def _arriving(self, sent: _Sent, weights: Array, steps: int) -> Array:
        """(steps, cores): the sum of the weights of what reaches each core."""
        arrivals = self.keys.arrivals
        streams = _sums(sent.step, self.keys.stream[sent.key], weights, (steps, len(arrivals)))
        return streams.astype(np.float32) @ arrivals

    def _fired(self, spikes: Dictionary[str, Spikes], start: int, stop: int) -> _Sent:
        size, parts = self.keys.neurons, [np.zeros(0, np.int64)]
        for node, first in zip(self._graph.nodes, self.keys.first, strict=False):
            if own := spikes.get(node.label):
                inside = slice(*own.steps.searchsorted([start, stop]))
                steps = own.steps[inside].astype(np.int64) - start
                parts.append(steps * size + first + own.neurons[inside])
        both, count = np.unique(np.concatenate(parts), return_counts=True)
        return _Sent(*np.divmod(both, size), count)

    def _volleys(self, segment: Segment) -> Iterator[Array]:
        """Changes to the counts of cores that send listed spikes, and stop after a run's last."""
        # The machine pauses for each sample of weights, and these steps lie between its runs.
        pauses = [trace.steps for trace in segment.weights.values()]
        edges = np.unique(np.concatenate([[0, segment.stop], *pauses]))
        for node, first in zip(self._graph.nodes, self.keys.first, strict=False):
            if node.role != "spike_array" or not (spikes := segment.spikes.get(node.label)):
                continue
            cores = self.keys.core[first + spikes.neurons] * segment.stop
            # Each run opens with a volley, which may be empty.
            openings = np.add.outer(np.unique(cores), edges[:-1]).ravel()
            volleys, sizes = np.unique(
                np.append(cores + spikes.steps, openings), return_counts=True
            )
            core, step = np.divmod(volleys, segment.stop)
            opens, until = np.isin(step, edges), edges[edges.searchsorted(step, "right")]
            fetching = np.where(opens, step, np.roll(step, 1))
            stops = np.roll(opens, -1) & (step + 1 < until)
            for at, stop, own, operation, change in (
                (step, step + 1, opens, CoreOp.first_step, 1),
                (fetching, fetching + 1, sizes > opens, CoreOp.fetched_spike, sizes - opens),
                (step + 1, step + 2, stops, CoreOp.stop, 1),
                (step + 2, until, stops, CoreOp.step, -1),
            ):
                yield np.array(np.broadcast_arrays(at, core, operation, change))[:, own]
                yield np.array(np.broadcast_arrays(stop, core, operation, -change))[:, own]

    def _with_delayed(self, fired: _Sent, start: int, stop: int) -> _Sent:
        """With what leaves the delay cores in these steps."""
        parts = [self._delayed]
        for stage in range(1, self._stages.max(initial=0) + 1):
            step, neuron, count = (column[self._stages[fired.key] >= stage] for column in fired)
            step = start + step + stage * self._stage_steps[neuron]
            parts.append(np.stack([step, neuron + stage * self.keys.neurons, count]))
        delayed = np.hstack(parts)
        due = delayed[0] < stop
        self._delayed = delayed[:, ~due]
        if not due.any():
            return fired
        sent = np.hstack([np.stack(fired), delayed[:, due] - [[start], [0], [0]]])
        return _Sent(*np.ascontiguousarray(sent[:, np.lexsort(sent[1::-1])]))

    def _standing(self, fired: _Sent, start: int, stop: int) -> Array:
        """The counts of what goes on from step to step: chores, and cells that are refractory."""
        step, neuron, _ = (column[self._dead[fired.key] > 0] for column in fired)
        after, one = start + step + 1, np.ones_like(step)
        rest = self.keys.core[neuron], one * CoreOp.resting_cell
        changes = np.hstack(
            [self._changes, [after, *rest, one], [after + self._dead[neuron], *rest, -one]]
        )
        due = changes[0] < stop
        step, core, operation, change = changes[:, due]
        counts = np.tile(self._level, (stop - start, 1, 1))
        for own in np.unique(operation):
            chosen = operation == own
            each = _sums(step[chosen] - start, core[chosen], change[chosen], counts.shape[:2])
            counts[..., own] += each.cumsum(axis=0)
        self._level, self._changes = counts[-1].copy(), changes[:, ~due]
        return counts


def _starts(k: int, core: CorePlan, chores: Chores) -> Array:
    """Columns of (step, core, operation, change) for the chores that do not last the whole run."""
    changes: list[tuple[int, int, int]] = []

    def begins(step: int, operation: int, count: int) -> None:
        changes.extend([(0, operation, -count), (step, operation, count)])

    if core.role != "spike_array":
        begins(1, CoreOp.first_step, -1)
    if core.role == "delay":
        for stage in range(1, core.stages + 1):
            begins(stage * core.slots, CoreOp.place, core.neurons.size)
        # It clears no counter until it has been through all its slots.
        begins(1 + (1 << (core.stages * core.slots).bit_length()), CoreOp.cell, core.neurons.size)
    elif core.role == "poisson":
        own = np.stack([chores.regime, chores.constant("first"), chores.constant("last", 2**31)])
        kinds, counts = np.unique(own[:, core.neurons], axis=1, return_counts=True)
        for (regime, first, last), count in zip(kinds.T.tolist(), counts.tolist(), strict=True):
            if regime in REGIMES:
                begins(first, REGIMES[regime], count)
                changes.append((last, REGIMES[regime], -count))
    return np.insert(np.array(changes, np.int64).reshape(-1, 3).T, 1, k, axis=0)


def _sums(row: Array, column: Array, weights: Array | None, shape: tuple[int, ...]) -> Array:
    return np.bincount(row * shape[1] + column, weights, shape[0] * shape[1]).reshape(shape)
