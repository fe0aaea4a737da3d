"""What the stochastic cells draw, and their chances of firing: in integers, and in float64.

Both kinds of chance are counted against the same random bits, so that the rungs fire alike.
"""

import math

import numpy as np
from numpy import int32, int64, uint32, uint64

from neurochip.chips.spinnaker.fixed_point import ONE, exponential, multiply
from neurochip.compiler.kiss import advance, draw, validated
from neurochip.compiler.neuron_kernel import Int, Lanes, OwnGenerators, scalar
from neurochip.support.arrays import Array

# These cells' times and chances are unsigned, with 16 fraction bits.
UNSIGNED_ONE = 1 << 16
# Every core of IFCondExpStoc starts its one generator with these words, and takes no seed.
CORE_SEED = np.array([123456789, 987654321, 43219876, 6543217], uint32)
SEEDS = "seed0", "seed1", "seed2", "seed3"
# The neurons that sPyNNaker puts on a core by default, and whose seeds it draws together.
FULL_CORE = 256
# The soft threshold's largest chance, which it has from this many `du_th` above `v_thresh`.
_MOST, _STEEPEST = 0.8, 5
_MOST_BITS = int(_MOST * ONE)
_HALVINGS = 0.5 ** np.arange(1, 16)
# Rows for a positive and a negative power: two to that of each fraction bit, from the highest.
_ROOTS = np.floor(UNSIGNED_ONE * 2 ** np.stack([_HALVINGS, -_HALVINGS])).astype(uint64)
_CERTAIN = uint64(0xFFFFFFFF)
# For a factor above this, the firmware takes the chance to be 1 however low v is.
LARGEST_FACTOR = 0x10B55


def _seeds(size: int, seed: list[int]) -> dict[str, Array]:
    """One plain seed gives what sPyNNaker draws from it."""
    plain = len(seed) == 1 and seed[0] < 2**32
    random = np.random.RandomState(
        seed[0] if plain else np.random.SeedSequence(seed).generate_state(4)
    )
    counts = np.diff([*range(0, size, FULL_CORE), size])
    drawn = np.hstack([random.uniform(0, 0xFFFFFFFF, (4, count)) for count in counts])
    words = validated(drawn.T.astype(int64)).reshape(size, 4)
    return dict(zip(SEEDS, words.T.copy(), strict=True))


OWN_GENERATORS = OwnGenerators(SEEDS, _seeds)


@scalar
def own_draw(cell: Lanes, i: int, wanted: bool) -> Int:
    """From the neuron's own generator, which moves on only if the draw is `wanted`."""
    old = cell.seed0[i], cell.seed1[i], cell.seed2[i], cell.seed3[i]
    new = advance(*old)
    cell.seed0[i], cell.seed1[i], cell.seed2[i], cell.seed3[i] = new if wanted else old
    return uint32(new[0] + new[1] + new[2])


@scalar
def _shared_draw(constant: Lanes, i: int, shared: Array) -> Int:
    """15 bits from the core's generator. The lanes that only fill a block draw nothing."""
    if not constant.draws[i]:
        return int32(ONE)
    return int32(draw(shared, constant.generator[i]) >> uint32(1) & uint32(ONE - 1))


@scalar
def past_fixed_chance(cell: Lanes, constant: Lanes, i: int, v: Int, shared: Array) -> bool:
    reached = v >= constant.v_thresh[i]
    return reached & (own_draw(cell, i, reached) < constant.chance[i])


@scalar
def past_hazard(cell: Lanes, constant: Lanes, i: int, v: Int, shared: Array) -> bool:
    """`hazard` is negative where the cell works as it is meant to."""
    above = multiply(int32(v - constant.v_thresh[i]), constant.per_mv[i])
    spared = exponential(multiply(constant.hazard[i], exponential(above)))
    # The firmware makes the chance unsigned by clearing its sign bit.
    chance = multiply(int32(ONE - spared), int32(_MOST_BITS)) & 0x7FFFFFFF
    return (chance if above < _STEEPEST * ONE else _MOST_BITS) >= _shared_draw(constant, i, shared)


@scalar
def past_hazard_float(cell: Lanes, constant: Lanes, i: int, v: float, shared: Array) -> bool:
    above = (v - constant.v_thresh[i]) * constant.per_mv[i]
    spared = math.exp(constant.hazard[i] * math.exp(above)) if above < _STEEPEST else 0.0
    return _MOST * (1 - spared) * ONE > _shared_draw(constant, i, shared) + 0.5


@scalar
def _doubled(factor: Int, power: Int) -> Int:
    """An unsigned factor times 2 to a power within 32, floored at each of the power's bits."""
    size: Int = abs(int64(power))
    negative = power < 0
    whole = uint64(min(size >> 15, 31))
    value = uint64(factor) >> whole if negative else uint64(factor) << whole
    for k in range(15):
        root = _ROOTS[1, k] if negative else _ROOTS[0, k]
        value = (value * root) >> uint64(16) if size >> 14 - k & 1 else value
    return value


@scalar
def _as_bits(chance: Int) -> Int:
    """What the firmware compares 32 random bits with."""
    return uint32((uint64(chance) * _CERTAIN) >> uint64(16))


@scalar
def exponential_chance(constant: Lanes, i: int, v: Int) -> tuple[Int, Int]:
    """In 32 bits, and in the 16 that are recorded."""
    factor = constant.factor[i]
    chance = _doubled(min(factor, uint32(LARGEST_FACTOR)), min(v, int32(17 * ONE)))
    certain = factor > LARGEST_FACTOR if v < 0 else (chance >= UNSIGNED_ONE) | (v >= 17 * ONE)
    bits = uint32(_CERTAIN) if certain else _as_bits(chance)
    return bits, int32((int64(bits) + ONE) >> 16)


@scalar
def exponential_chance_float(constant: Lanes, i: int, v: float) -> tuple[float, float]:
    chance = min(constant.factor[i] * 2.0 ** min(v, 64.0), 1.0)
    return chance * 2.0**32, chance


@scalar
def sigmoid_chance(constant: Lanes, i: int, v: Int) -> tuple[Int, Int]:
    power = int32(-multiply(v, constant.alpha[i]))
    inner = int32(_doubled(UNSIGNED_ONE, min(power, int32(16 * ONE - 1))) >> uint64(1))
    chance = _doubled(UNSIGNED_ONE, int32(-inner)) if inner < 16 * ONE else uint64(0)
    return _as_bits(chance), int32(chance)


@scalar
def sigmoid_chance_float(constant: Lanes, i: int, v: float) -> tuple[float, float]:
    chance = 2.0 ** -(2.0 ** min(-v * constant.alpha[i], 10.0))
    return chance * 2.0**32, chance
