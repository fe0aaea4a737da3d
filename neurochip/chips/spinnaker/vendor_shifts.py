"""The shift that sPyNNaker 7.4.1 would choose, from its estimate of a step's summed weights.

It goes by a projection's connector and distributions, and not by the synapses drawn. It also takes
every source to fire at one rate, by default 30 Hz, Poisson sources included.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from neurochip.chips.spinnaker.shifts import SHIFTS, hinted_shift, shift_above, weight_scale
from neurochip.compiler.circuit import Pathway
from neurochip.compiler.input_bounds import InputBounds
from neurochip.model.cells import Izhikevich
from neurochip.model.connectors import seeded
from neurochip.model.distributions import (
    Gamma,
    LogNormal,
    Magnitudes,
    Normal,
    Uniform,
    UniformInteger,
)
from neurochip.model.dynamics import Learning
from neurochip.support.arrays import Array, Values

_RATE, _DEVIATIONS = 30.0, 5


class _Input(NamedTuple):
    """One projection: its largest fan-in, and the magnitudes of its weights."""

    fan_in: float
    mean: float
    variance: float
    largest: float
    delays_vary: bool


def vendor_shift(bounds: InputBounds, receptor: int, worth: Values) -> int:
    """`worth` is the model weight that a loaded weight of 1 stands for."""
    if (shift := hinted_shift(bounds, receptor)) is None:
        shift = shift_above(_summed_weight(bounds, receptor, worth))
    if shift not in SHIFTS:
        cause = f"sPyNNaker would choose the shift {shift}, at which the firmware's input wraps."
        raise bounds.population.invalid(cause, "Weaken the input, or use other scales.")
    return shift


def _summed_weight(bounds: InputBounds, receptor: int, worth: Values) -> float:
    scale, ticks = weight_scale(bounds.population.cell), 1000 / bounds.dt
    hints = bounds.population.hints
    rate = (hints.spikes_per_second or _RATE) / ticks
    deviations = _DEVIATIONS if hints.ring_buffer_sigma is None else hints.ring_buffer_sigma
    unit = np.broadcast_to(worth * scale, bounds.population.size)
    # Of a projection that changes, the first version is the one that is mapped.
    first: dict[str, Pathway] = {}
    for pathway in bounds.onto(receptor):
        first.setdefault(pathway.projection.label, pathway)
    # sPyNNaker has no such cell, so a script for it would have the converted weights.
    native = not isinstance(bounds.population.cell, Izhikevich)
    inputs = [
        _described(pathway, unit, native) for pathway in first.values() if pathway.stats.count
    ]
    # This sum lacks the factor for conductances.
    total = sum(max(1, rate) * (each.largest * each.fan_in) for each in inputs)
    if math.isnan(total):  # from a misread distribution
        return 0.0
    if any(each.delays_vary and each.fan_in > 1 for each in inputs):
        total = min(total, _likely_most(inputs, rate, deviations) * scale)
    return max([total, *(each.largest * scale for each in inputs)])


def _likely_most(inputs: list[_Input], rate: float, deviations: float) -> float:
    """`rate` is in spikes a step."""
    count = sum(each.fan_in for each in inputs)
    mean = sum(each.fan_in * each.mean for each in inputs) / count
    squares = sum(
        each.variance * (each.fan_in - 1) + each.fan_in * (each.mean - mean) ** 2 for each in inputs
    )
    spikes = count * rate
    bound = round(spikes + 3 * math.sqrt(spikes))
    variance = spikes * mean**2
    if 0 < abs(math.log(spikes) * bound - math.lgamma(1 + bound)) < 701:
        variance += squares / (count - 1) * spikes * stats.poisson.cdf(bound - 1, spikes)
    return spikes * mean + deviations * math.sqrt(variance)


def _described(pathway: Pathway, unit: Array, native: bool) -> _Input:
    """`unit` is the model weight for a weight of 1 in a script for sPyNNaker."""
    projection, least = pathway.projection, float(unit.min())
    synapses = projection.as_written or projection.synapses
    converted = np.ones_like(unit) if projection.as_written and native else unit
    if isinstance(synapses, seeded.Connector):
        found, size = _of_rule(synapses), converted.min()
        found = found._replace(
            mean=found.mean / size, variance=found.variance / size**2, largest=found.largest / size
        )
    else:
        _, post, weights, delays = synapses.gather()
        weights, count = np.abs(weights) / converted[post], int(pathway.stats.fan_in.max())
        # As in sPyNNaker, rounding can leave equal delays with a variance.
        found = _Input(count, weights.mean(), weights.var(), weights.max(), bool(np.var(delays)))
    if isinstance(projection.dynamics, Learning):
        # Rounded, since a power of two must not come back from its conversion just below itself.
        largest = max(found.largest, float(f"{projection.dynamics.largest / least:.13g}"))
        return found._replace(mean=largest, variance=0.0, largest=largest)
    return found


def _of_rule(rule: seeded.Connector) -> _Input:
    fan_in, synapses = _counts(rule)
    vary = not isinstance(rule.delay, float) and _law(rule.delay)[0].var() > 0
    if isinstance(rule.weight, float):
        return _Input(fan_in, abs(rule.weight), 0.0, abs(rule.weight), vary)
    law, low, high = _law(rule.weight)
    chance = 0.01 / max(synapses, 1)
    extreme = max(law.ppf(chance), low) if law.mean() < 0 else min(law.ppf(1 - chance), high)
    return _Input(fan_in, abs(law.mean()), law.var(), abs(extreme), vary)


def _counts(rule: seeded.Connector) -> tuple[float, float]:
    """The largest likely fan-in, and number of synapses."""
    pre, post = (side if isinstance(side, int) else side.size for side in (rule.pre, rule.post))

    def likely(trials: int, share: float, chance: float) -> float:
        return float(stats.binom.ppf(1 - chance, trials, share))

    match rule:
        case seeded.OneToOne():
            return 1, max(pre, post)
        case seeded.FixedProbability(probability=share):
            pairs = pre * post
            return likely(pre, share, 1e-4 / pairs), likely(pairs, share, 0.01 / pairs)
        case seeded.FixedInDegree():
            return np.max(rule.degree), np.max(rule.degree) * post
        case seeded.FixedOutDegree():
            # Whatever the degree, as if each source chose one target.
            return likely(pre, 1 / post, 1e-5 / (pre * post)), np.max(rule.degree) * pre
        case seeded.FixedTotal(total=total):
            return likely(total, 1 / post, 0.01 / total), total
    return pre, pre * post


def _law(given: Any) -> tuple[Any, float, float]:
    """A distribution and its bounds, as sPyNNaker passes them to SciPy: the last two wrongly."""
    match given:
        case Magnitudes(source):
            return _law(source)
        case Uniform(low, high) if high > low:
            return stats.uniform(low, high - low), low, high
        case UniformInteger(low, high):
            return stats.randint(low, high), low, high
        case Normal(mean, sd, low, high) if sd > 0 and high > low:
            return stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd), low, high
        case LogNormal(mu, sigma):
            return stats.lognorm(mu, loc=sigma), 0, math.inf
        case Gamma(shape, scale):
            return stats.gamma(shape, loc=scale), 0, math.inf
    value = float(given.draw(np.random.default_rng(0), 1)[0])
    return stats.rv_discrete(values=([value], [1.0])), value, value
