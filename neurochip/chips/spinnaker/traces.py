"""The numbers of SpiNNaker's learning rules: as the firmware computes them, and in float64.

A trace is 16 bits with 11 for the fraction, and decays through a look-up table. A weight is
widened by the ring-buffer shift while it is updated, and cut back to 16 bits when it is stored.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import int16, int32, int64, uint16, uint64

from neurochip.chips.spinnaker.fixed_point import multiply
from neurochip.compiler.neuron_kernel import Int, scalar, typed
from neurochip.compiler.synapse_kernel import Link
from neurochip.support.arrays import Array

TRACE_ONE = 1 << 11
# The decays, by the name of their time constant. A table has an entry for every 2^stride ticks.
PLUS, MINUS, ELIGIBILITY, DOPAMINE, SLOW_PRE, SLOW_POST = range(6)
TIME_CONSTANTS = ("tau_plus", "tau_minus", "tau_c", "tau_d", "tau_x", "tau_y")
STRIDES = (0, 0, 4, 2, 2, 2)
# Where each lies among a rule's four, since no rule has both dopamine and slow traces.
PLACES = (0, 1, 2, 3, 2, 3)


class TraceNumbers(NamedTuple):
    """Types and operations, from which a rule is built once for integers and once for floats."""

    suffix: str
    stored: Any
    wide: Any
    trace: Any
    one: Any
    constants: dict[str, Any]
    # (link, which decay, ticks) -> the share that is left, as a trace.
    decay: Callable[..., Any]
    # Products: of two traces, of a wide value and a trace, and of two wide values.
    faded: Callable[..., Any]
    scaled: Callable[..., Any]
    product: Callable[..., Any]
    # (link, value), from stored to wide and back.
    widened: Callable[..., Any]
    narrowed: Callable[..., Any]


def table_length(tau: float, dt: float, which: int) -> int:
    """The even number of entries that reaches a trace's last bit."""
    pairs, rest = divmod(np.log(TRACE_ONE) / (dt / tau) / (1 << STRIDES[which]), 2)
    return 2 * (int(pairs) + bool(rest > 0))


def decay_table(tau: float, dt: float, which: int) -> Array:
    """What the host loads, and then the zero that stands for every later time."""
    ticks = np.arange(table_length(tau, dt, which)) << STRIDES[which]
    return np.append(np.floor(np.exp(ticks * -(dt / tau)) * TRACE_ONE), 0).astype(int16)


@scalar
def _looked_up(link: Link, which: int, ticks: Int) -> Int:
    # A negative time is unsigned on the chip, and so beyond the table.
    rule, place = link.constant, PLACES[which]
    entry = min(uint64(ticks) >> uint64(STRIDES[which]), uint64(rule.length[place]))
    return link.table[uint64(rule.start[place]) + entry]


@scalar
def _faded(trace: Int, share: Int) -> Int:
    return int64(trace) * int64(share) >> 11


@scalar
def _scaled(value: Int, trace: Int) -> Int:
    return multiply(value, int64(trace) << 4)


@scalar
def _widened(link: Link, stored: Int) -> Int:
    return int32(int64(stored) << (link.constant.shift & 15))


@scalar
def _narrowed(link: Link, wide: Int) -> Int:
    return uint16(wide >> (link.constant.shift & 15))


@scalar
def _exponential(link: Link, which: int, ticks: Int) -> float:
    exponent = ticks * link.constant.rate[PLACES[which]]
    return np.exp(-exponent) if 0 <= exponent < 200 else 0.0


@scalar
def _times(a: float, b: float) -> float:
    return a * b


@scalar
def _same(link: Link, value: float) -> float:
    return value


INTEGERS = TraceNumbers(
    "",
    stored=uint16,
    wide=int32,
    trace=int16,
    one=TRACE_ONE,
    constants={"start": (int32, 4), "length": (int32, 4)} | typed(int32, "shift"),
    decay=_looked_up,
    faded=_faded,
    scaled=_scaled,
    product=multiply,
    widened=_widened,
    narrowed=_narrowed,
)
FLOATS = TraceNumbers(
    "_float",
    stored=np.float64,
    wide=np.float64,
    trace=np.float64,
    one=1.0,
    constants={"rate": (np.float64, 4)},
    decay=_exponential,
    faded=_times,
    scaled=_times,
    product=_times,
    widened=_same,
    narrowed=_same,
)
