"""SpiNNaker's fixed point: signed 32 bits with 15 for the fraction, and unsigned 0.32 fractions."""

import numpy as np
from numpy import int32, int64, uint32, uint64

from neurochip.compiler.neuron_kernel import Int, scalar
from neurochip.support.arrays import Array, Values

ONE = 1 << 15
LARGEST = (2**31 - 1) / ONE


@scalar
def multiply(a: Int, b: Int) -> Int:
    """The product, floored, and wrapped at 32 bits."""
    # From the halves of `b`, since 32-bit products vectorise better.
    a, b = int32(a), int32(b)
    return int32(int32(a * int32(b >> int32(15))) + part_of(a, int32(b & (ONE - 1))))


@scalar
def part_of(value: Int, part: Int) -> Int:
    """`multiply` for a `part` from 0 to 1, in 32-bit products, which vectorise better."""
    low = uint32(int32(value & (ONE - 1)) * int32(part)) >> uint32(15)
    return int32(int32(int32(value) >> int32(15)) * int32(part) + int32(low))


@scalar
def fraction_of(value: Int, fraction: Int) -> Int:
    """A signed value times an unsigned 0.32 fraction, floored."""
    # An unsigned product with a correction, since vector units have no mixed-sign one.
    high = uint32((uint64(uint32(value)) * uint64(fraction)) >> uint64(32))
    return int32(high - (uint32(fraction) & uint32(int32(value) >> int32(31))))


def fix(values: Values) -> Array:
    """What the host sends for a float: the nearest value, ties to even."""
    return np.rint(np.asarray(values, float) * ONE).astype(int64)


def divide(a: Values, b: Values) -> Array:
    """The floored quotient of non-negative values."""
    return (np.asarray(a, int64) << 15) // b


_LAST_NONZERO, _LAST_FINITE = 340695, 363408
_LEAST_WHOLE = -11
_EXP_OF_WHOLES = np.rint(2.0**32 * np.exp(np.arange(_LEAST_WHOLE, 13))).astype(uint64)
_LOST_IN_SIXTEENTHS = np.rint(-(2.0**32) * np.expm1(-np.arange(16) / 16)).astype(uint64)
# The firmware's quadratic for 1 - exp(-y) within a sixteenth, from spinn_common.
_CONSTANT, _LINEAR, _QUADRATIC = uint64(5294), uint64(4293434720), uint64(2081624032)


@scalar
def _reduced(value: Int, lost: Int) -> Int:
    low = (value & uint64(0xFFFFFFFF)) * lost + uint64(2**31 + 1)
    return value - (value >> uint64(32)) * lost - (low >> uint64(32))


@scalar
def _exp(x: Int) -> Int:
    """2^32 exp(x) for a fixed-point x, or an array, with the error of the core's approximation."""
    minus = -np.minimum(np.maximum(x, -_LAST_NONZERO), _LAST_FINITE)
    rest = uint64(minus & 0x7FF) << uint64(17)
    slope = _LINEAR - ((_QUADRATIC * rest) >> uint64(32))
    lost = (_CONSTANT + ((slope * rest) >> uint64(32))) * uint64(minus & (ONE - 1) != 0)
    whole = _EXP_OF_WHOLES[-(minus >> 15) - _LEAST_WHOLE]
    result = _reduced(_reduced(whole, _LOST_IN_SIXTEENTHS[(minus >> 11) & 15]), lost)
    return int64(result) * (x >= -_LAST_NONZERO)


@scalar
def exponential(x: Int) -> Int:
    """exp(x) in fixed point, which saturates."""
    return int32(2**31 - 1) if x > _LAST_FINITE else int32(_exp(int64(x)) >> 17)


def exp_of_minus(x: Values) -> Array:
    """2^32 exp(-x) for a fixed-point x >= 0."""
    return np.asarray(_exp(-np.asarray(x, int64)))


# The firmware's exponential resolves no rate beyond these, in 1 / steps.
SLOWEST, _FASTEST = 1 / ONE, 10.5


def kept_by(tau: Array, step: Values, dropped_bits: int) -> Array:
    """The share that the firmware's decay, which it floors twice, keeps in a step."""
    return (exp_of_minus(divide(step, tau)) >> dropped_bits << dropped_bits) / 2**32


def nearest_time_constant(lost: Array, step: Values, dropped_bits: int) -> Array:
    """In fixed point, as `step` is: that whose decay comes nearest to losing this share."""
    rate = -np.log1p(-np.minimum(lost, -np.expm1(-_FASTEST)))
    rates = np.maximum(np.rint(rate * ONE)[..., None] + np.arange(-2, 2), 1)
    taus = np.clip(step * ONE // rates.astype(int64), 1, 2**31 - 1)
    errors = np.abs(1 - kept_by(taus, step, dropped_bits) - lost[..., None])
    return np.take_along_axis(taus, errors.argmin(axis=-1, keepdims=True), axis=-1)[..., 0]
