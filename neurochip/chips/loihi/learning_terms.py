"""The learning rules as sums of products, and those as the products that the engine holds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from neurochip.chips.loihi.learning_engine import (
    FRACTION_BITS,
    POST,
    PRE,
    PUNISHMENT,
    REWARD,
    TAG,
    TICK,
    WEIGHT,
    Y_AGAIN,
    X,
    Y,
)
from neurochip.model.dynamics import PES, DopamineSTDP, Hebbian, Learning, PairSTDP

MANTISSA_MOST, RAISED_MOST = 7, 15
# A product keeps this many bits of its factors.
KEPT_BITS = 11
_WIDTHS = {X: 7, Y: 7, WEIGHT: 9, TAG: 9, REWARD: 7, PUNISHMENT: 7, Y_AGAIN: 7}
# A tag that holds the mean of a trace has two more bits, by which its product is wider.
_MEAN_UNIT = 1 / 4


@dataclass(frozen=True)
class RuleTerm:
    """When all `gates` are open, adds `coefficient` times the `factors` to the weight or tag."""

    gates: int
    coefficient: float
    factors: int = 0
    offset: float = 0.0
    on_tag: bool = False

    @property
    def width(self) -> int:
        # The second of two spike gates is a trace that lasts one step.
        own = sum(bits for factor, bits in _WIDTHS.items() if self.factors & factor)
        return own + 7 * (self.gates == PRE | POST)

    @property
    def dropped(self) -> int:
        return max(self.width - KEPT_BITS, 0)

    @property
    def finest(self) -> int:
        """The least exponent of a product. One below 0 is floored, so it takes a large factor."""
        swept = self.gates == TICK and not self.factors & TAG
        return -3 if swept and self.factors & (REWARD | PUNISHMENT) else 0

    @property
    def grain(self) -> float:
        """The coefficient of a product with mantissa 1 and exponent 0."""
        return 2.0 ** -(FRACTION_BITS + self.dropped)


@dataclass(frozen=True)
class Product:
    """A term's share whose coefficient is `mantissa` 2^`raised` grains."""

    term: RuleTerm
    mantissa: int
    raised: int

    @property
    def is_narrow(self) -> bool:
        """Whether it is coarse enough to take both spike gates as bits, which floors nothing."""
        return self.term.gates == PRE | POST and self.raised >= self.term.dropped

    @property
    def shifts(self) -> tuple[int, int]:
        """The bits by which the engine shifts the product right, and then left."""
        if self.is_narrow:
            return 0, self.raised - self.term.dropped
        return self.term.dropped - min(self.raised, 0), max(self.raised, 0)


@dataclass(frozen=True)
class LearningUnits:
    """What the engine's numbers stand for. Weights are signed; `weight` is one step of them."""

    sign: int
    period: int
    weight: float = 1.0
    tag: float = 1.0
    dopamine: float = 1.0
    pre_impulse: int = 1
    post_impulse: int = 1


def terms_of(
    rule: Learning, units: LearningUnits, dt: float, bounds: tuple[float, float]
) -> list[RuleTerm]:
    """`bounds` are w_min and w_max in weight steps."""
    sign, span = units.sign, units.period * dt
    level = units.dopamine * dopamine_gain(rule, dt)
    dopamine = [(REWARD, level), (PUNISHMENT, -level)]
    if isinstance(rule, PES):
        gain = sign * float(rule.step)
        terms = [RuleTerm(PRE, gain * size / units.weight, third) for third, size in dopamine]
        if rule.bcm:
            y, loss = 1 / (_full_trace(rule, dt) * units.post_impulse), mean_loss(rule, span)
            gain = sign * float(rule.bcm) * y * y / units.weight
            terms += [
                RuleTerm(PRE, gain, Y | Y_AGAIN),
                RuleTerm(PRE, -gain * _MEAN_UNIT, Y | TAG),
                RuleTerm(TICK, -loss, TAG, on_tag=True),
                RuleTerm(TICK, loss / _MEAN_UNIT, Y, on_tag=True),
            ]
        return [term for term in terms if term.coefficient]
    if isinstance(rule, Hebbian):
        full = _full_trace(rule, dt)
        x, y = 1 / (full * units.pre_impulse), 1 / (full * units.post_impulse)
        parts = [(X | Y, rule.both * x * y), (X, rule.pre * x), (Y, rule.post * y)]
        thirds = [*dopamine, (0, -rule.threshold)] if rule.modulated else [(0, 1.0)]
        terms = [
            RuleTerm(TICK, float(sign * span * size * gain / units.weight), factors | third)
            for factors, size in [*parts, (0, rule.constant)]
            for third, gain in thirds
        ]
        return [term for term in terms if term.coefficient]
    assert isinstance(rule, PairSTDP | DopamineSTDP)
    up, down = float(rule.a_plus) / units.pre_impulse, float(rule.a_minus) / units.post_impulse
    if isinstance(rule, PairSTDP):
        terms = [
            RuleTerm(POST, -up, X | WEIGHT, -sign * bounds[1])
            if rule.soft_potentiation
            else RuleTerm(POST, sign * up / units.weight, X),
            RuleTerm(PRE, -down, Y | WEIGHT, -sign * bounds[0])
            if rule.soft_depression
            else RuleTerm(PRE, -sign * down / units.weight, Y),
        ]
    else:
        gain = sign * tag_span(rule, span) * units.tag / units.weight
        terms = [
            RuleTerm(POST, up / units.tag, X, on_tag=True),
            RuleTerm(PRE, -down / units.tag, Y, on_tag=True),
            RuleTerm(TICK, math.expm1(-span / rule.tau_c), TAG, on_tag=True),
            *(RuleTerm(TICK, gain * size, TAG | third) for third, size in dopamine),
        ]
    return [term for term in terms if term.coefficient]


def dopamine_gain(rule: Learning, dt: float) -> float:
    """The rule's dopamine for each unit of the trace, which is read after a step of decay.

    `Hebbian` samples it at the start of that step, and the others take its mean over the step.
    """
    # Beyond this nothing is left of a dose, and the exponential would overflow.
    fading = min(dt / float(getattr(rule, "tau_d", math.inf)), 100.0)
    if not fading or isinstance(rule, Hebbian):
        return math.exp(fading)
    return math.expm1(fading) / fading


def _full_trace(rule: Hebbian | PES, dt: float) -> float:
    """The mean of a trace at `full_rate`, in impulses."""
    return float(rule.full_rate) * dt / 1000 / -math.expm1(-dt / rule.tau_trace)


def mean_loss(rule: PES, span: float) -> float:
    """The share of theta that a sweep renews. It is whole grains, so that the mean is exact."""
    term = RuleTerm(TICK, -math.expm1(-span / rule.tau_mean), TAG)
    return max(rounded(term).coefficient, term.grain)


def tag_span(rule: DopamineSTDP, span: float) -> float:
    """The ms for which a sweep counts the tag, which decays only at sweeps."""
    return float(-math.expm1(-span / rule.tau_c) * rule.tau_c)


def with_coincidences(
    rule: Learning, terms: list[RuleTerm], units: LearningUnits, counts: tuple[float, float]
) -> list[RuleTerm]:
    """Traces hold this step's spikes, so further terms take back what a pair in one step adds.

    They leave it `counts` times its potentiation and its depression.
    """
    impulses = {
        POST: units.pre_impulse * (1 - counts[0]),
        PRE: units.post_impulse * (1 - counts[1]),
    }
    return terms + [
        replace(
            term,
            gates=PRE | POST,
            coefficient=-term.coefficient * impulses[term.gates],
            factors=term.factors & WEIGHT,
        )
        for term in terms
        if term.gates in impulses and not isinstance(rule, PES)
    ]


def digits(term: RuleTerm, most: int) -> Iterator[tuple[int, int]]:
    """Up to `most` mantissas with their exponents, whose sum comes nearest."""
    grains = term.coefficient / term.grain
    for _ in range(most):
        if abs(grains) <= 2**term.finest / 2:
            return
        raised = math.ceil(math.log2(abs(grains) / (MANTISSA_MOST + 0.5)))
        raised = min(max(raised, term.finest), RAISED_MOST)
        mantissa = min(max(round(grains / 2**raised), -MANTISSA_MOST), MANTISSA_MOST)
        yield mantissa, raised
        grains -= mantissa * 2**raised


def rounded(term: RuleTerm) -> RuleTerm:
    """With the nearest coefficient that two products make."""
    grains = sum(mantissa * 2**raised for mantissa, raised in digits(term, 2))
    return replace(term, coefficient=grains * term.grain)


def products_of(terms: list[RuleTerm]) -> list[Product]:
    """For terms that are rounded."""
    return [
        Product(term, mantissa, raised) for term in terms for mantissa, raised in digits(term, 8)
    ]
