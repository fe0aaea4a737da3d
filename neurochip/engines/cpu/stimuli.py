"""Listed spikes and injected currents, in the form that the step loop takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit
from neurochip.compiler.injection import Feed, Stairs
from neurochip.engines.cpu.cells import CellState
from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.records import SPIKE, poke_of
from neurochip.engines.cpu.layout import Layout
from neurochip.model.timeline import MOST_STEPS
from neurochip.support.arrays import Array


@kernel
def _count(counts: Array, first: int, neurons: Array) -> None:
    for neuron in neurons:
        counts[first + neuron] += 1


@kernel
def _list(counts: Array, spans: Array, step: int, spikes: Array) -> None:
    """Move the counts into rows of spikes, which end with one of no step."""
    used = 0
    for span in range(spans.shape[0]):
        for neuron in range(spans[span, 0], spans[span, 1]):
            if counts[neuron]:
                spikes[used, 0], spikes[used, 1], spikes[used, 2] = step, neuron, counts[neuron]
                counts[neuron] = 0
                used += 1
    spikes[used, 0] = -1


class ListedSpikes:
    def __init__(self, circuit: Circuit, layout: Layout) -> None:
        arrays = {label: group for label, group in circuit.groups.items() if group.events}
        keys = [
            (events[0] << 32 | events[1] + layout.first[label])[events[0] <= MOST_STEPS]
            for label, group in arrays.items()
            if (events := group.events)
        ]
        distinct, counts = np.unique(
            np.concatenate([np.empty(0, np.int64), *keys]), return_counts=True
        )
        self._steps = np.append(distinct >> 32, MOST_STEPS + 1)
        self._spikes = np.empty(distinct.size, SPIKE)
        self._spikes["step"], self._spikes["count"] = self._steps[:-1], counts
        self._spikes["neuron"] = distinct & 0xFFFFFFFF
        # The spikes that are left, which start at position `_at` and step `_next`.
        self._left, self._at, self._next = self._spikes, 0, int(self._steps[0])
        self._first = layout.first
        spans = [layout.span(group) for group in arrays.values()]
        self._spans = np.array([(span.start, span.stop) for span in spans], np.int64).reshape(-1, 2)
        self._counts = np.zeros(self._spans.max(initial=0), np.int32)
        self._merged = np.empty(int(np.diff(self._spans).sum()) + 1, SPIKE)
        self._merged_rows = self._merged.view(np.int32).reshape(-1, 3)

    def since(self, step: int) -> Array:
        """Steps never go back."""
        if step > self._next:
            self._at = int(self._steps.searchsorted(step))
            self._left, self._next = self._spikes[self._at :], int(self._steps[self._at])
        return self._left

    def joined_by(self, injected: Sequence[tuple[str, Array]], step: int) -> tuple[Array, int]:
        """The spikes of one step with more added, and the next step that has any."""
        listed, at = self.since(step), self._at
        if self._next == step:
            self.since(step + 1)
            listed = listed[: self._at - at]
            self._counts[listed["neuron"]] = listed["count"]
        for label, neurons in injected:
            _count(self._counts, self._first[label], neurons)
        _list(self._counts, self._spans, step, self._merged_rows)
        return self._merged, self._next


class Currents:
    """The host's part in injecting currents: it rewrites each neuron's drive when they change."""

    def __init__(self, circuit: Circuit, layout: Layout) -> None:
        self._first, self._injections = layout.first, dict(circuit.injections)
        self._fed = circuit.injections_into
        self._feeds = {label: Feed(own, label) for label, own in self._fed.items()}
        self._levels: dict[str, Array] = {}

    def set_drive(self, cells: CellState, step: int) -> None:
        if cells.group.drive:
            injected = np.zeros(cells.size)
            if feed := self._feeds.get(cells.group.population.label):
                injected[feed.neurons] = feed.at(np.array([step]))[0]
            cells.write(cells.rule.drive, cells.group.drive(cells.everyone, injected))

    def hold(self, label: str, levels: Array, cells: Mapping[str, CellState], step: int) -> bool:
        """Keep a current into all of a population at `levels`. True if that outdates any pokes."""
        injection = self._injections[label]
        population = injection.population
        if label not in self._levels:
            self._levels[label] = np.zeros((1, levels.size))
            steady = Stairs(np.empty(0, np.int64), self._levels[label])
            self._injections[label] = replace(injection, waveform=steady)
            self._feeds[population] = Feed(self._injections.values(), population)
        self._levels[label][0], own = levels, cells[population]
        if len(self._fed[population]) > 1:
            self.set_drive(own, step)
            return True
        assert own.group.drive
        own.write(own.rule.drive, own.group.drive(own.everyone, injection.held(levels)))
        return False

    def pokes(
        self, cells: Mapping[str, CellState], start: int, stop: int, number: Any
    ) -> tuple[list[Array], int]:
        """The changes from step `start + 1` on, and how far toward `stop` they reach."""
        changes, batches = {}, []
        for label, feed in self._feeds.items():
            changes[label], stop = feed.piece(start, stop)
        for label, feed in self._feeds.items():
            if (steps := changes[label][changes[label] <= stop]).size:
                drive = cells[label].group.drive
                assert drive
                values = drive(feed.neurons, feed.at(np.append(start, steps)))
                when, which = np.nonzero(values[1:] != values[:-1])
                pokes = np.zeros(when.size, poke_of(number))
                pokes["step"], pokes["value"] = steps[when], values[1:][when, which]
                pokes["neuron"] = (self._first[label] + feed.neurons)[which]
                pokes["address"] = cells[label].addresses(cells[label].rule.drive, feed.neurons)[
                    which
                ]
                batches.append(pokes)
        return batches, stop
