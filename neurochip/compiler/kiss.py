"""Marsaglia's KISS generator, as SpiNNaker has it. Rewiring uses it on every target."""

import numpy as np
from numpy import int64, uint32, uint64

from neurochip.compiler.neuron_kernel import Int, scalar
from neurochip.support.arrays import Array


@scalar
def advance(x: Int, y: Int, z: Int, carry: Int) -> tuple[Int, Int, Int, Int]:
    """A generator's next four words. The sum of the first three is what it draws."""
    x = uint32(uint64(314527869) * x + uint64(1234567))
    y = uint32(y ^ uint32(y << uint32(5)))
    y = uint32(y ^ (y >> uint32(7)))
    y = uint32(y ^ uint32(y << uint32(22)))
    product = uint64(4294584393) * z + carry
    return x, y, uint32(product), uint32(product >> uint64(32))


@scalar
def draw(words: Array, at: Int) -> Int:
    """The next 32 bits of the generator whose four words start at `at`."""
    x, y, z, carry = advance(words[at], words[at + 1], words[at + 2], words[at + 3])
    words[at], words[at + 1], words[at + 2], words[at + 3] = x, y, z, carry
    return uint32(x + y + z)


def seed_words(seed: int, generators: int = 1) -> Array:
    """The four words of each generator, as sPyNNaker makes them from one seed."""
    random = np.random.RandomState(seed)
    return validated(random.randint(-(2**31), 2**31 - 1, (generators, 4), dtype=int64) + 2**31)


def validated(words: Array) -> Array:
    """Rows of four words, mended so that each generator has its full period, and joined."""
    words[words[:, 1] == 0, 1] = 13031301
    words[:, 3] = words[:, 3] % 698769068 + 1
    return words.astype(uint32).ravel()
