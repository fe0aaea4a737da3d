"""Injected currents as functions of the step, which every engine and exporter reads piecewise."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy import uint64
from scipy.special import ndtri

from neurochip.support.arrays import Array, Values
from neurochip.support.findings import Finding

_VALUES_IN_A_PIECE = 1 << 16
# Noise is made from 32 bits, so it has a largest value, which the scales cover.
_WIDEST_NOISE = float(-ndtri(2.0**-33))


@dataclass(frozen=True, eq=False)
class Stairs:
    """`levels[0]` at first, and `levels[k + 1]` from `steps[k]` on. Steps rise strictly."""

    steps: Array
    levels: Array

    def changes(self, start: int, stop: int, most: int) -> Array:
        """The first `most` of the steps `start + 1` to `stop` at which the value may change."""
        return self.steps[slice(*self.steps.searchsorted([start, stop], "right"))][:most]

    def at(self, steps: Array, positions: Array) -> Array:
        """nA, with a row for each step, and one column or one for each of these neurons."""
        rows = self.steps.searchsorted(steps, "right")[:, None]
        return self.levels[rows, positions if self.levels.shape[1] > 1 else 0]

    def bounds(self) -> tuple[Values, Values]:
        """The least and the most that it can be."""
        return self.levels.min(axis=0), self.levels.max(axis=0)


@dataclass(frozen=True, eq=False)
class _Periodic:
    """On from step `first` until step `last`, with a new value every `every` steps."""

    first: int
    last: int
    every: int
    middle: float
    size: float

    def changes(self, start: int, stop: int, most: int) -> Array:
        coming = max(self.first, start + 1 + (self.first - start - 1) % self.every)
        steps = np.arange(coming, min(stop + 1, self.last, coming + most * self.every), self.every)
        return np.append(steps, self.last)[:most] if start < self.last <= stop else steps

    def _scaled(self, steps: Array, shape: Array) -> Array:
        on = (steps >= self.first) & (steps < self.last)
        return np.where(on[:, None], self.middle + self.size * shape, 0.0)


@dataclass(frozen=True, eq=False)
class Sine(_Periodic):
    """The angle is `phase` turns at step `first`, and grows by `turns` in each step."""

    turns: float
    phase: float

    def at(self, steps: Array, positions: Array) -> Array:
        angle = ((steps - self.first) * self.turns + self.phase) % 1 * (2 * np.pi)
        return self._scaled(steps, np.sin(angle)[:, None])

    def bounds(self) -> tuple[Values, Values]:
        return self.middle - abs(self.size), self.middle + abs(self.size)


@dataclass(frozen=True, eq=False)
class Noise(_Periodic):
    """Each value is a hash of `key`, its time and its neuron, so any piece can be made alone."""

    key: int

    def at(self, steps: Array, positions: Array) -> Array:
        draws = ((steps - self.first) // self.every).astype(uint64) << uint64(32)
        bits = (draws[:, None] | positions.astype(uint64)) * uint64(0x9E3779B97F4A7C15)
        bits += uint64(self.key)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
            bits ^= bits >> uint64(shift)
            bits *= uint64(factor)
        return self._scaled(steps, ndtri(((bits >> uint64(32)).view(np.int64) + 0.5) * 2.0**-32))

    def bounds(self) -> tuple[Values, Values]:
        return self.middle - _WIDEST_NOISE * self.size, self.middle + _WIDEST_NOISE * self.size


Waveform = Stairs | Sine | Noise


@dataclass(frozen=True, eq=False)
class Injection:
    """A current into `neurons`. `held` gives its values as the chip holds them."""

    population: str
    neurons: Array
    waveform: Waveform
    findings: tuple[Finding, ...] = ()
    held: Callable[[Array], Array] = np.asarray

    def changes(self, start: int, stop: int, most: int = 2**31) -> Array:
        return self.waveform.changes(start, stop, most)

    def at(self, steps: Array, positions: Array | None = None) -> Array:
        """`positions` chooses among `neurons`."""
        chosen = np.arange(self.neurons.size) if positions is None else positions
        return self.held(self.waveform.at(steps, chosen))


@dataclass(frozen=True, eq=False)
class Drive:
    """From injected nA to the state field `drive`: (`offset` + nA * `gain`) * `scale`.

    Each array has a value for each neuron. A chip's subclass rounds the level in its own way.
    """

    offset: Array
    gain: Array | None = None
    scale: Array | None = None
    # Added last, for a stored program whose levels an earlier release chose otherwise.
    correction: Array | None = None

    def __call__(self, neurons: Array, injected: Array) -> Array:
        level = self.level(neurons, injected)
        return level if self.correction is None else level + self.correction[neurons]

    def level(self, neurons: Array, injected: Array) -> Array:
        gained = injected if self.gain is None else injected * self.gain[neurons]
        level = self.offset[neurons] + gained
        return level if self.scale is None else level * self.scale[neurons]


class WholeDrive(Drive):
    """Rounded to the nearest integer that 32 bits hold."""

    def level(self, neurons: Array, injected: Array) -> Array:
        return np.clip(np.rint(super().level(neurons, injected)), 1 - 2**31, 2**31 - 1)


class Feed:
    """The sum of the currents into one population, for those that get any or for `neurons`."""

    def __init__(
        self, injections: Iterable[Injection], population: str, neurons: Array | None = None
    ) -> None:
        own = [item for item in injections if item.population == population]
        if neurons is None:
            fed = np.concatenate([np.empty(0, int), *(x.neurons for x in own)])
            neurons = np.flatnonzero(np.bincount(fed))  # far quicker than np.unique
        self.neurons = neurons
        self._sources, padded, everyone = [], np.append(neurons, -1), np.arange(neurons.size)
        for item in own:
            columns = neurons.searchsorted(item.neurons)
            if (positions := np.flatnonzero(padded[columns] == item.neurons)).size:
                columns = columns[positions]
                whole = np.array_equal(columns, everyone)
                self._sources.append((item, positions, None if whole else columns))

    def piece(self, start: int, stop: int) -> tuple[Array, int]:
        """The changes after `start`, as far as one piece reaches, and the step that it reaches."""
        most = max(_VALUES_IN_A_PIECE // max(self.neurons.size, 1), 1)
        own = [item.changes(start, stop, most) for item, _, _ in self._sources]
        steps = np.unique(np.concatenate([np.empty(0, np.int64), *own]))[:most]
        return steps, int(steps[-1]) if steps.size == most else stop

    def at(self, steps: Array) -> Array:
        total = np.zeros((steps.size, self.neurons.size))
        for item, positions, columns in self._sources:
            if columns is None:
                total += item.at(steps, positions)
            else:  # a neuron may be listed twice
                np.add.at(total.T, columns, item.at(steps, positions).T)
        return total

    def pieces(self, start: int, stop: int) -> Iterator[tuple[Array, Array]]:
        """Steps and their rows of nA: `start`, and then each change before `stop`."""
        steps = np.array([start])
        yield steps, self.at(steps)
        while start < stop - 1:
            steps, start = self.piece(start, stop - 1)
            if steps.size:
                yield steps, self.at(steps)
