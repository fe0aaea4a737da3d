"""NumPy's normal numbers, bit for bit, at a third of its time.

This is the ziggurat of Marsaglia and Tsang (2000) on NumPy's tables. NumPy branches on each
number's sign, which the processor then guesses wrongly for every second one.
"""

import numpy as np
from numba.np.random import _constants as tables
from numba.np.random.generator_core import next_double, next_uint64
from numpy.random import Generator

from neurochip.support.arrays import Array
from neurochip.support.jit import jit

_WIDTHS, _INSIDE, _HEIGHTS = tables.wi_double, tables.ki_double, tables.fi_double
_EDGE, _PER_EDGE = tables.ziggurat_nor_r, tables.ziggurat_nor_inv_r


@jit
def fill_normal(rng: Generator, mean: float, sd: float, values: Array) -> None:
    source, done = rng.bit_generator, 0
    while done < values.size:
        word = next_uint64(source)
        layer, size = np.int64(word) & 255, np.int64(word >> 9) & (2**52 - 1)
        x = size * _WIDTHS[layer] * (1 - (np.int64(word) >> 7 & 2))
        if size >= np.int64(_INSIDE[layer]):
            if layer:
                spread = _HEIGHTS[layer - 1] - _HEIGHTS[layer]
                if spread * next_double(source) + _HEIGHTS[layer] >= np.exp(-0.5 * x * x):
                    continue
            else:
                beyond, height = 1.0, 0.0
                while 2 * height <= beyond * beyond:
                    beyond = -_PER_EDGE * np.log1p(-next_double(source))
                    height = -np.log1p(-next_double(source))
                x = (_EDGE + beyond) * (1 - (size >> 7 & 2))
        values[np.uint64(done)] = mean + sd * x
        done += 1
