"""NumPy's default generator, PCG64, for update rules. Lava rounds with its draws."""

import numpy as np
from numpy import uint64

from neurochip.compiler.neuron_kernel import Int, scalar
from neurochip.support.arrays import Array

# The state and the increment, each with its high word first.
WORDS = 4
_HIGH, _LOW = uint64(0x2360ED051FC65DA4), uint64(0x4385DF649FCCF645)


def generator_words(seed: int, skipped: int) -> list[int]:
    """The words of `numpy.random.default_rng(seed)`, after some draws."""
    state = np.random.PCG64(seed).advance(skipped).state["state"]
    return [word for name in ("state", "inc") for word in divmod(state[name], 2**64)]


@scalar
def _high_product(a: Int, b: Int) -> Int:
    half, mask = uint64(32), uint64(0xFFFFFFFF)
    middle = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    carried = (a & mask) * (b >> half) + (middle & mask)
    return (a >> half) * (b >> half) + (middle >> half) + (carried >> half)


@scalar
def next_bits(words: Array, at: int) -> Int:
    """The next 64 of the generator whose words start at `at`."""
    high, low = words[at], words[at + 1]
    high = high * _LOW + low * _HIGH + _high_product(low, _LOW) + words[at + 2]
    low = low * _LOW + words[at + 3]
    high += uint64(low < words[at + 3])
    words[at], words[at + 1] = high, low
    folded, turn = high ^ low, high >> uint64(58)
    return folded >> turn | folded << (uint64(64) - turn & uint64(63))


@scalar
def uniform(words: Array, at: int) -> float:
    """Its next `random()`."""
    return (next_bits(words, at) >> uint64(11)) * 2.0**-53
