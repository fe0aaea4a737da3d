"""The clock that sweeps every cell's threshold through the levels of its output function."""

import math
import zlib
from functools import cache

import numpy as np

from neurochip.compiler.registry import chip_of
from neurochip.model.cells import DiscreteLIF
from neurochip.model.parts import Population
from neurochip.model.target import Target
from neurochip.support.arrays import Array

LABEL = "rate clock"
# A prime, so that every stride visits every level.
PERIOD = 61
_STRIDES = 6
# SpiNNaker has no cell without leak, and counts v in finer units the more a cell has.
_LEAK = 2.0**-7


def clock(target: Target) -> Population:
    """Cell k fires in step k, and again every `PERIOD` steps.

    Each charges from a constant current and hears nothing, so no lost packet can stop or delay it.
    """
    # A described chip may have too few bits for a small leak.
    leak = 0.0 if chip_of(target).widths else _LEAK
    # v after each step since a spike. The threshold is half a step from the nearest two.
    charge = np.cumsum([0, *(1 - leak) ** np.arange(PERIOD)])
    cell = DiscreteLIF(dv=leak, v_thresh=np.rint(charge[-2:].mean() * 16) / 16, i_offset=1.0)
    start = {"v": np.rint(charge[-2::-1] * 16) / 16}
    return Population(LABEL, PERIOD, cell, initial=start, record=(), origin="")


def _unevenness(stride: int, period: int = PERIOD) -> int:
    """A fraction's multiples spread evenly if its continued fraction has small terms."""
    total, above, below = 0, period, stride % period
    while below:
        total, above, below = total + (above // below) ** 2, below, above % below
    return total


@cache
def _strides(pool: int) -> list[int]:
    """Those that suit both one cell and the count of a pool's spikes."""
    strides = range(1, PERIOD // 2 + 1)
    return sorted(strides, key=lambda x: _unevenness(x) + 2 * _unevenness(x * pool))[:_STRIDES]


def _scatter(pool: int) -> Array:
    """An order of a pool's cells in which any run of neighbours is spread evenly over the pool."""
    strides = (x for x in range(1, pool + 1) if math.gcd(x, pool) == 1)
    return min(strides, key=lambda x: _unevenness(x, pool)) * np.arange(pool) % pool


def sweep(label: str, number: int, size: int, pool: int, scattered: bool = False) -> Array:
    """For each cell and step of the period, which of `pool * PERIOD` levels it compares with.

    In every step a pool's levels are evenly spaced, and in a period it has used each once.
    Neighbouring populations differ in `number`, so that their ripples do not keep step.
    The cells that fire together are neighbours, unless `scattered`.
    """
    stride = _strides(pool)[number % _STRIDES]
    phases = np.random.default_rng(zlib.crc32(label.encode())).integers(PERIOD, size=size)
    places = pool * (stride * np.arange(PERIOD) + phases[:, None, None])
    levels = places + PERIOD * (_scatter(pool) if scattered else np.arange(pool))[:, None]
    if pool % PERIOD == 0:
        levels = levels + np.arange(PERIOD)
    return (levels % (pool * PERIOD)).reshape(-1, PERIOD)
