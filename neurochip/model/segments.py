"""Joining and cutting the segments of recordings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurochip.model.recording import Segment, Spikes, Trace
from neurochip.model.rewired_synapses import RewiredSynapses
from neurochip.support.arrays import Array
from neurochip.support.spool import concatenated


def join(pieces: Sequence[Segment], *, keep_earlier: bool = False) -> Segment:
    """One segment from consecutive pieces.

    Neighbours both hold the sample at their border, and a change may lie between the two.
    `keep_earlier` keeps the one from before it, as a chip does that samples after each step.
    """
    if len(pieces) == 1:
        return pieces[0]
    spikes: dict[str, list[Spikes]] = {}
    traces: dict[str, dict[str, list[Trace]]] = {}
    weights: dict[str, list[Trace]] = {}
    for piece in pieces:
        for label, trace in piece.weights.items():
            weights.setdefault(label, []).append(trace)
        for label, part in piece.spikes.items():
            spikes.setdefault(label, []).append(part)
        for label, variables in piece.traces.items():
            for variable, trace in variables.items():
                traces.setdefault(label, {}).setdefault(variable, []).append(trace)
    return Segment(
        pieces[0].start,
        pieces[-1].stop,
        {label: _join_spikes(parts) for label, parts in spikes.items()},
        {
            label: {name: join_traces(parts, keep_earlier) for name, parts in variables.items()}
            for label, variables in traces.items()
        },
        {label: join_traces(parts) for label, parts in weights.items()},
    )


def cut(segment: Segment, start: int) -> Segment:
    """The part of a segment from step `start` on."""

    def later_spikes(spikes: Spikes) -> Spikes:
        kept = spikes.steps >= start
        return replace(spikes, neurons=spikes.neurons[kept], steps=spikes.steps[kept])

    def later_samples(trace: Trace) -> Trace:
        return samples_at(trace, trace.steps >= start)

    return Segment(
        start,
        segment.stop,
        {label: later_spikes(spikes) for label, spikes in segment.spikes.items()},
        {
            label: {name: later_samples(trace) for name, trace in variables.items()}
            for label, variables in segment.traces.items()
        },
        {label: later_samples(trace) for label, trace in segment.weights.items()},
    )


def samples_at(trace: Trace, rows: Array | slice) -> Trace:
    unit, offset = (x[rows] if np.ndim(x) == 2 else x for x in (trace.unit, trace.offset))
    return replace(trace, steps=trace.steps[rows], raw=trace.raw[rows], unit=unit, offset=offset)


def _union(arrays: Sequence[Array]) -> Array:
    distinct = list({id(array): array for array in arrays}.values())
    return distinct[0] if len(distinct) == 1 else np.unique(np.concatenate(distinct))


def _join_spikes(parts: Sequence[Spikes]) -> Spikes:
    return Spikes(
        concatenated(part.neurons for part in parts),
        concatenated(part.steps for part in parts),
        _union([part.recorded for part in parts]),
        parts[0].dt,
    )


def join_traces(parts: Sequence[Trace], keep_earlier: bool = False) -> Trace:
    if isinstance(parts[-1], RewiredSynapses):
        return max(parts[::-1], key=lambda part: part.steps.max(initial=-1))
    neurons = _union([part.neurons for part in parts])
    steps = np.unique(np.concatenate([part.steps for part in parts]))
    first = parts[0]
    alike = all(
        np.array_equal(getattr(part, name), getattr(first, name))
        for part in parts
        for name in ("neurons", "unit", "offset")
    )
    if alike:
        ordered, taken, pieces = (
            parts if keep_earlier else parts[::-1],
            np.zeros(steps.size, bool),
            [],
        )
        for part in ordered:
            rows = steps.searchsorted(part.steps)
            # Only the rows at a border can be taken already, so the rest are one slice.
            fresh = np.flatnonzero(~taken[rows])
            pieces.append(part.raw[fresh[0] : fresh[-1] + 1] if fresh.size else part.raw[:0])
            taken[rows] = True
        raw = concatenated(pieces if keep_earlier else pieces[::-1])
        return replace(first, steps=steps, raw=raw)
    raw = np.zeros((steps.size, neurons.size), first.raw.dtype)
    # A unit of NaN marks the samples of a neuron from before it was recorded.
    unit, offset = np.full(raw.shape, np.nan), np.zeros(raw.shape)
    for part in reversed(parts) if keep_earlier else parts:
        at = np.ix_(steps.searchsorted(part.steps), neurons.searchsorted(part.neurons))
        raw[at], unit[at], offset[at] = part.raw, part.unit, part.offset
    return Trace(neurons, steps, raw, unit, offset, first.dt)
