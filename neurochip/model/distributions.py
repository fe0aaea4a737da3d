"""Random weights and delays, as data."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.random import Generator

from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError

MOST_REDRAWS = 1000
_WORTH_A_KERNEL = 1 << 18


@dataclass(frozen=True)
class Distribution(ABC):
    """`seed` joins the seed of the rule, so that other values can be drawn for the same pairs."""

    _: KW_ONLY
    seed: int = 0

    @abstractmethod
    def draw(self, rng: Generator, count: int) -> Array: ...

    def _require(self, valid: bool, remedy: str) -> None:
        if not valid:
            raise ModelError(f"the distribution {self} is not valid", "", remedy)


@dataclass(frozen=True)
class Uniform(Distribution):
    """Random weights or delays, spread evenly.

    Attributes:
        low: The least value, in the unit of the weight or in ms.
        high: The bound above all values.
        seed: It joins the seed of the connector, so that other values can be drawn for the same
            pairs.

    Raises:
        ModelError: If a bound is not finite, or `low` is above `high`.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        self._require(-np.inf < self.low <= self.high < np.inf, "Give finite bounds, lower first.")

    def draw(self, rng: Generator, count: int) -> Array:
        return rng.uniform(self.low, self.high, count)


@dataclass(frozen=True)
class UniformInteger(Distribution):
    """Random whole numbers as weights or delays, all equally likely.

    Attributes:
        low: The least value, in the unit of the weight or in ms.
        high: One more than the largest.
        seed: It joins the seed of the connector, so that other values can be drawn for the same
            pairs.

    Raises:
        ModelError: If a bound is not finite, or `low` is not below `high`.
    """

    low: int
    high: int

    def __post_init__(self) -> None:
        self._require(-np.inf < self.low < self.high < np.inf, "Give finite bounds, lower first.")

    def draw(self, rng: Generator, count: int) -> Array:
        return rng.integers(self.low, self.high, count).astype(float)


@dataclass(frozen=True)
class Normal(Distribution):
    """Normally distributed weights or delays, within bounds.

    Attributes:
        mean: In the unit of the weight, or in ms.
        sd: The standard deviation, in the same unit.
        low: The least value.
        high: The largest value.
        clip: Whether a value outside the bounds is moved onto them, and not drawn again.
        seed: It joins the seed of the connector, so that other values can be drawn for the same
            pairs.

    Raises:
        ModelError: If `mean` or `sd` is not finite, `sd` is negative or `low` is above `high`; and
            later, when drawing, if hardly any value lies within the bounds.
    """

    mean: float
    sd: float
    low: float = -np.inf
    high: float = np.inf
    clip: bool = False

    def __post_init__(self) -> None:
        finite = abs(self.mean) < np.inf and 0 <= self.sd < np.inf
        self._require(finite, "Give a finite mean, and a deviation from 0.")
        self._require(self.low <= self.high, "Give the lower bound first.")

    def draw(self, rng: Generator, count: int) -> Array:
        if count < _WORTH_A_KERNEL:
            values = rng.normal(self.mean, self.sd, count)
        else:
            from neurochip.support.normals import fill_normal

            fill_normal(rng, float(self.mean), float(self.sd), values := np.empty(count))
        if self.clip:
            return values.clip(self.low, self.high, out=values)
        outside = np.flatnonzero((values < self.low) | (values > self.high))
        for _ in range(MOST_REDRAWS):
            if not outside.size:
                break
            values[outside] = again = rng.normal(self.mean, self.sd, outside.size)
            outside = outside[(again < self.low) | (again > self.high)]
        self._require(not outside.size, "Hardly any value lies within its bounds: widen them.")
        return values


@dataclass(frozen=True)
class LogNormal(Distribution):
    """Random weights or delays whose logarithm is normal.

    Attributes:
        mu: The mean of the natural logarithm.
        sigma: Its standard deviation.
        seed: It joins the seed of the connector, so that other values can be drawn for the same
            pairs.

    Raises:
        ModelError: If either is not finite, or `sigma` is negative.
    """

    mu: float
    sigma: float

    def __post_init__(self) -> None:
        finite = abs(self.mu) < np.inf and 0 <= self.sigma < np.inf
        self._require(finite, "Give a finite mu, and a sigma from 0.")

    def draw(self, rng: Generator, count: int) -> Array:
        return rng.lognormal(self.mu, self.sigma, count)


@dataclass(frozen=True)
class Gamma(Distribution):
    """Gamma-distributed weights or delays, with the mean `shape` times `scale`.

    Attributes:
        shape: Above 0. With 1 the distribution is exponential.
        scale: From 0, in the unit of the weight or in ms.
        seed: It joins the seed of the connector, so that other values can be drawn for the same
            pairs.

    Raises:
        ModelError: If either is out of range.
    """

    shape: float
    scale: float

    def __post_init__(self) -> None:
        valid = 0 < self.shape < np.inf and 0 <= self.scale < np.inf
        self._require(valid, "Give a shape above 0 and a scale from 0.")

    def draw(self, rng: Generator, count: int) -> Array:
        return rng.gamma(self.shape, self.scale, count)


@dataclass(frozen=True)
class Magnitudes(Distribution):
    """The magnitudes of another distribution's values, from `least` on, with this `sign`."""

    source: Distribution
    sign: int = 1
    least: float = 0.0

    def draw(self, rng: Generator, count: int) -> Array:
        values = self.source.draw(rng, count)
        # A short delay is lengthened, whatever its sign.
        np.maximum(values, self.least, out=values) if self.least else np.abs(values, out=values)
        return values if self.sign > 0 else np.negative(values, out=values)
