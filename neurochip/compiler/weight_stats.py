"""What one pass over a projection's synapses shows, and all that choosing scales needs."""

from dataclasses import dataclass

import numpy as np

from neurochip.model.connectivity import Synapses
from neurochip.support.arrays import Array, for_kernel, varying
from neurochip.support.jit import jit

SAMPLE_SIZE = 4096


@dataclass(frozen=True, eq=False)
class WeightStats:
    """Weights are magnitudes in model units, and delays are steps.

    `fan_in`, `summed`, `largest` and `summed_most` have a value for each postsynaptic neuron. The
    last two allow for learning. The sample is spread evenly over the synapses.
    """

    count: int
    shortest_delay: int
    longest_delay: int
    fan_in: Array
    summed: Array
    largest: Array
    summed_most: Array
    sample_post: Array
    sample_weight: Array


@jit
def _tally(post: Array, weight: Array, fan_in: Array, summed: Array, largest: Array) -> None:
    for k in range(post.size):
        neuron, own = np.uint32(post[k]), weight[k if weight.size > 1 else 0]
        fan_in[neuron] += 1
        summed[neuron] += own
        largest[neuron] = max(largest[neuron], own)


class WeightStatsBuilder:
    """Takes a projection's blocks one by one."""

    def __init__(self, post_size: int) -> None:
        self._fan_in = np.zeros(post_size, np.int64)
        self._summed, self._largest = np.zeros(post_size), np.zeros(post_size)
        self._delays: list[int] = []
        self._count, self._stride = 0, 1
        self._post, self._weight = np.empty(0, np.int32), np.empty(0)

    def add(self, block: Synapses) -> None:
        if not block.pre.size:
            return
        post, weight = for_kernel(block.post, np.int32), for_kernel(varying(block.weight), float)
        _tally(post, weight, self._fan_in, self._summed, self._largest)
        self._delays += [int(varying(block.delay).min()), int(varying(block.delay).max())]
        # An odd stride does not lock onto rows whose length is a power of two or ten.
        while self._post.size + block.pre.size // self._stride > 3 * SAMPLE_SIZE:
            self._stride *= 3
            self._post, self._weight = self._post[::3], self._weight[::3]
        picked = slice(-self._count % self._stride, None, self._stride)
        self._post = np.concatenate([self._post, block.post[picked]])
        self._weight = np.concatenate([self._weight, block.weight[picked]])
        self._count += block.pre.size

    def stats(self, learned_most: float = 0.0) -> WeightStats:
        largest = np.maximum(self._largest, learned_most * (self._fan_in > 0))
        return WeightStats(
            self._count,
            min(self._delays, default=1),
            max(self._delays, default=1),
            self._fan_in,
            self._summed,
            largest,
            self._fan_in * largest if learned_most else self._summed,
            self._post,
            self._weight,
        )
