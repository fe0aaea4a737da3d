"""The load of cores that follow a timer, in each step of a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurochip.support.arrays import Array

_SPANS = 250


@dataclass(frozen=True, eq=False)
class StepLoads:
    """A stretch of a run at some slow-down, with a row for each step and a column for each core.

    Attributes:
        segment: The index of the recording's segment.
        start: The step of the first row.
        load: The share of the slowed step that its work takes, so 1 is full.
        overrun: Whether work is left at the end of the step, of this one or an earlier one.
        packets: The spikes that were sent to the core in the step.
        late: Those of them that are still in its queue at the end of the step.
        lost: Those that found its queue full.
    """

    segment: int
    start: int
    load: Array
    overrun: Array
    packets: Array
    late: Array
    lost: Array


@dataclass(frozen=True, eq=False)
class RunLoad:
    """A whole run in brief, with a row for each span of time and a column for each core.

    Attributes:
        slowdown: That for which it holds.
        edges: The steps at which the spans begin, and the last one's end. Segments are joined.
        peak: The highest load of a step in the span.
        mean: For each core, its mean load.
        overruns: The steps that end with work left.
        late: The packets that wait for a later step.
        lost: The packets that find the queue full.
        burst: For each core, the most packets that it is sent in a step.
    """

    slowdown: float
    edges: Array
    peak: Array
    mean: Array
    overruns: Array
    late: Array
    lost: Array
    burst: Array

    @classmethod
    def of(cls, stretches: Iterable[StepLoads], steps: int, cores: int, slowdown: float) -> Self:
        spans, done = min(steps, _SPANS), 0
        edges = -(-np.arange(spans + 1) * steps // max(spans, 1))
        peak, counts = np.zeros((spans, cores)), np.zeros((3, spans, cores), np.int64)
        summed, burst = np.zeros(cores), np.zeros(cores, np.int64)
        for own in stretches:
            span = (done + np.arange(len(own.load))) * spans // steps
            rows, first = np.unique(span, return_index=True)
            peak[rows] = np.maximum(peak[rows], np.maximum.reduceat(own.load, first))
            if own.overrun.any() or own.lost.any():
                counts[:, rows] += np.add.reduceat([own.overrun, own.late, own.lost], first, axis=1)
            summed, burst = summed + own.load.sum(axis=0), np.maximum(burst, own.packets.max(0))
            done += len(own.load)
        overruns, late, lost = counts
        return cls(slowdown, edges, peak, summed / max(steps, 1), overruns, late, lost, burst)
