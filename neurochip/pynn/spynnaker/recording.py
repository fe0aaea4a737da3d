"""Recordings as sPyNNaker returns them.

Each variable has its own interval, and is cleared by itself. Cells come in the order of the view,
and a run of n steps gives n samples.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import neo
import numpy as np
import quantities as pq

from neurochip.model.segments import cut
from neurochip.pynn import recording
from neurochip.pynn.recording import SPIKES, KeptSegment
from neurochip.support.arrays import Array

_VARIABLES = SPIKES, "v", "gsyn_exc", "gsyn_inh", "ex_input", "in_input", "prob"


class SpynnakerRecorder(recording.Recorder):
    def __init__(self, population: Any, file: Any = None) -> None:
        super().__init__(population, file)
        # The variables that were asked of the population itself, and not of views.
        self._of_all: set[str] = set()

    def _everything(self) -> list[str]:
        return [name for name in self.population.celltype.recordable if name in _VARIABLES]

    def _added(self, name: str, ids: Any) -> Array:
        """A source records all its cells. A view takes the place of a whole population."""
        if ids is self.population.all_cells or not self.population.receptor_types:
            self._of_all.add(name)
            return self._chosen(None)
        earlier = False if name in self._of_all else self._masks.get(name, False)
        self._of_all.discard(name)
        return self._chosen(ids) | earlier

    def _intervals(self, names: list[str], interval: float | None) -> dict[str, int]:
        """A variable keeps its first interval. Sources record every spike."""
        state, label = self._state, self.population.label
        given = interval is not None and self.population.receptor_types
        steps = state.sampling_steps(interval, label) if given else 1
        for name in names:
            if self._every.get(name, steps) != steps:
                message = (
                    f"{name} is still sampled every {state.time_of(self._every[name]):g} ms: "
                    "sPyNNaker keeps the first interval that it is given."
                )
                remedy = "Call record(None) first."
                state.note("first-interval", f"population {label!r}", message, remedy, "warning")
        return dict.fromkeys(names, steps) | self._every

    def stop(self, neurons: Array) -> None:
        """Record nothing more from these neurons."""
        others = ~np.isin(np.arange(self.population.size), neurons)
        masks = {name: mask & others for name, mask in self._masks.items() if (mask & others).any()}
        self._of_all.clear()
        self._record_only(masks, {name: self._every[name] for name in masks})

    def _start(self, kept: KeptSegment, name: str) -> int:
        return kept.cleared.get(self._variable(name), kept.start)

    def _spikes(self, kept: KeptSegment, mask: Array) -> tuple[Array, Array]:
        """With an interval, a cell's spikes merge into one at the next sample."""
        neurons, steps = super()._spikes(kept, mask)
        if (every := self._every_in(kept).get(SPIKES, 1)) > 1:
            steps, neurons = np.unique([-(-steps // every) * every, neurons], axis=1)
        due = (steps >= self._start(kept, SPIKES)) & (steps < self._stop(kept))
        return neurons[due], steps[due]

    def _samples(self, kept: KeptSegment, name: str, neurons: Array) -> tuple[Array, Array]:
        """Those of `neurons` that are recorded, and a row of their values for each sample."""
        neurons = neurons[self._masks_in(kept)[name][neurons]]
        variable, every = self._variable(name), self._every_in(kept)[name]
        due = np.arange(-(-self._start(kept, name) // every) * every, self._stop(kept), every)
        joined = self._joined(kept, variable)
        if joined is None:
            return neurons, np.empty((0, neurons.size))
        trace = joined.traces[variable][variable]
        rows, columns = np.isin(due, trace.steps), np.isin(neurons, trace.neurons)
        at = trace.steps.searchsorted(due[rows]), trace.neurons.searchsorted(neurons[columns])
        values = np.full((due.size, neurons.size), np.nan)
        values[np.ix_(rows, columns)] = trace.values[np.ix_(*at)]
        return neurons, self._shown(name, values)

    def _neurons(self, ids: Any) -> Array:
        if ids is None:
            return np.arange(self.population.size)
        return np.asarray(ids).astype(int) - int(self.population.first_id)

    def _asked(self, variables: Any, kept: KeptSegment) -> list[str]:
        masks = self._masks_in(kept)
        return [name for name in self._names(variables or "all", sorted(masks)) if name in masks]

    def _neo_segments(self, variables: Any, ids: Any) -> Iterator[neo.Segment]:
        first, neurons = int(self.population.first_id), self._neurons(ids)
        for kept in self._segments():
            segment = neo.Segment(name=f"segment{kept.number}", rec_datetime=datetime.now())
            for name in self._asked(variables, kept):
                start = min(self._start(kept, name), self._stop(kept))
                if name == SPIKES:
                    more = {"source_id": (neurons + first).tolist()}
                    segment.spiketrains = self._spike_trains(kept, neurons, start, **more)
                    segment.spiketrains.segment = segment
                    continue
                recorded, values = self._samples(kept, name, neurons)
                # After a clearing, sPyNNaker starts the times there, even between two samples.
                signal = self._neo_signal(name, values, recorded, start, self._every_in(kept)[name])
                signal.annotate(channel_names=recorded, source_ids=(recorded + first).tolist())
                segment.analogsignals.append(signal)
            yield segment

    def clear(self, variables: Any = "all") -> None:
        """Empties these variables for every cell and segment. The segments stay."""
        self._state.playback.catch_up()
        for kept in self._segments():
            for name in self._asked(variables, kept):
                variable, stop = self._variable(name), self._stop(kept)
                kept.cleared[variable] = stop
                if joined := self._joined(kept, variable):
                    # Spikes may still wait for their sample.
                    kept.pieces[variable] = [cut(joined, stop - self._every_in(kept)[name])]

    def table(self, name: str, neurons: Array, as_matrix: bool) -> Array:
        """The last segment: rows of cell and time, and for a trace the value. Times start at 0."""
        self._state.read()
        kept = next(reversed(list(self._segments())), None)
        if kept is None or name not in self._masks_in(kept):
            return np.empty((0, 0))
        if name == SPIKES:
            return self.spike_rows(kept, neurons)
        recorded, values = self._samples(kept, name, neurons)
        if as_matrix:
            return values
        times = np.arange(len(values)) * self._state.time_of(self._every_in(kept)[name])
        cells = np.meshgrid(recorded, times, indexing="ij")
        return np.stack([*cells, values.T], -1).reshape(-1, 3)

    def spike_rows(self, kept: KeptSegment, neurons: Array) -> Array:
        fired, steps = self._spikes(kept, np.isin(np.arange(self.population.size), neurons))
        return np.column_stack((fired, self._times(steps)))[np.lexsort((steps, fired))]

    def counts(self, neurons: Array) -> dict[int, int]:
        fired = self.table(SPIKES, neurons, False)[:, :1].astype(int).ravel()
        counts = np.bincount(fired, minlength=self.population.size)[neurons]
        return dict(zip(neurons.tolist(), counts.tolist(), strict=True))

    def csv_rows(self, variables: Any, neurons: Array, annotations: Any) -> Iterator[Iterable[Any]]:
        """The layout that sPyNNaker's `NeoCsv.read_csv` reads."""
        state, cells = self._state, self.population
        state.read()
        yield from (("population", cells.label), ("description", f'"{cells.describe()}"'))
        yield from (("size", cells.size), ("first_id", int(cells.first_id)))
        yield from (("simulator", self._simulator.name), ("dt", state.dt))
        yield from (*(annotations or {}).items(), ())
        for kept in self._segments():
            made = datetime.now().strftime("%Y-%m-%d %H:%M:%S.%f")
            yield from (("segment_number", kept.number), ("rec_datetime", made), ())
            for name in self._asked(variables, kept):
                yield ("spikes" if name == SPIKES else "matrix", name)
                steps = self._start(kept, name), self._stop(kept), self._every_in(kept)[name]
                for key, step in zip(("t_start", "t_stop", "sampling_period"), steps, strict=True):
                    yield key, float(state.time_of(step)) * pq.ms
                yield from (("units", cells.celltype.units.get(name, "dimensionless")), ())
                if name == SPIKES:
                    recorded = neurons[self._masks_in(kept)[name][neurons]]
                    rows = self.spike_rows(kept, neurons)
                else:
                    recorded, rows = self._samples(kept, name, neurons)
                yield recorded.tolist() or ["no intersection between recording and view indexes"]
                yield from (*rows.tolist(), ())
