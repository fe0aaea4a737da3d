"""How far a decoded signal is from Nengo's, and how far it may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurochip.model.arrays import Array

# A signal may differ by this share of its own size, or so many times what other neurons change.
FLOOR, SPREADS = 0.1, 2.0
# The paces that are tried, as multiples of Nengo's, and the samples on which each is tried.
_PACES, _SAMPLES = np.exp(np.linspace(-0.3, 0.3, 241)), 400


@dataclass(frozen=True, eq=False)
class Signal:
    """One probe on each rung, smoothed. `others` are from Nengo with other neurons."""

    name: str
    times: Array
    nengo: Array
    floats: Array
    chip: Array
    others: Sequence[Array]
    discard: float

    @cached_property
    def figures(self) -> dict[str, float]:
        """RMS over time and dimensions: the signal, each rung's difference, and what is allowed."""
        size = self._rms(self.nengo)
        spread = max((self._rms(other - self.nengo) for other in self.others), default=0.0)
        return {
            "size": size,
            "cells": self._rms(self.floats - self.nengo),
            "rounding": self._rms(self.chip - self.floats),
            "overall": self._rms(self.chip - self.nengo),
            "tolerance": max(FLOOR * size, SPREADS * spread, 1e-9),
        }

    @property
    def loose(self) -> bool:
        """Whether Nengo's own runs differ so much that a flat line is within the tolerance."""
        return 0 < self.figures["size"] <= self.figures["tolerance"]

    @cached_property
    def pace(self) -> dict[str, float]:
        """For a loose signal that is Nengo's at another pace: by what share the chip is faster."""
        if not self.loose:
            return {}
        left, faster = self._retimed(self.chip)
        if 2 * left >= min(self.figures["overall"], self.figures["size"]):
            return {}
        spread = max(abs(self._retimed(other)[1]) for other in self.others) if self.others else 0
        return {"pace": faster, "pace_tolerance": max(FLOOR, SPREADS * spread), "retimed": left}

    @property
    def off_pace(self) -> float:
        """As a share of what is allowed."""
        return abs(self.pace["pace"]) / self.pace["pace_tolerance"] if self.pace else 0.0

    @property
    def cost(self) -> float:
        return max(self.figures["overall"] / self.figures["tolerance"], self.off_pace)

    def _rms(self, values: Array) -> float:
        return float(np.sqrt(np.mean(values[self.times > self.discard] ** 2)))

    def _retimed(self, values: Array) -> tuple[float, float]:
        """The least RMS difference from Nengo at any pace, and how much faster that pace is."""
        judged = np.flatnonzero(self.times > self.discard)
        judged, found = judged[:: judged.size // _SAMPLES + 1], []
        for pace in _PACES:
            rows = np.rint((judged + 1) / pace).astype(int) - 1
            if (reached := rows < len(values)).any():
                difference = values[rows[reached]] - self.nengo[judged[reached]]
                found.append((float(np.sqrt(np.mean(difference**2))), float(pace - 1)))
        return min(found)
