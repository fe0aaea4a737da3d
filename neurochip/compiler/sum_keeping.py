"""Rounding that keeps each neuron's summed input, by passing each error on to later synapses.

Synapses are taken one by one in the order of their stream, so its blocks do not matter. Each goes
to the level below or above it, and one that is on a level stays there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neurochip.model.connectivity import Column, Connectivity, Synapses
from neurochip.support.arrays import Array, for_kernel, varying
from neurochip.support.jit import jit
from neurochip.support.threads import ahead

# An error is shared among this many synapses. Given to the next alone, it would double the variance
# of each weight's error; among all, the neurons that come first would carry none of it.
_SHARERS = 8
# In levels: a weight this near to one is on it.
_EXACT = 1e-9


@jit
def _plain(post: Array, wanted: Array, free: Array, owed: Array, left: Array) -> Array:
    """`left` counts each neuron's free synapses that are still to come."""
    levels = np.rint(wanted)
    for k in range(post.size):
        if free[k]:
            neuron, lower = post[k], np.floor(wanted[k])
            shift = owed[neuron] / min(left[neuron], _SHARERS)
            levels[k] = lower + (wanted[k] + shift - lower > 0.5)
            owed[neuron] += wanted[k] - levels[k]
            left[neuron] -= 1
    return levels


@jit
def _weighted(
    pre: Array,
    post: Array,
    wanted: Array,
    free: Array,
    patterns: Array,
    owed: Array,
    inverse: Array,
    rounding: bool,
) -> Array:
    """Least squares of the weights' errors, and of their sums under each pattern.

    A neuron's `inverse` is that of 1 plus the outer products of its free senders' patterns. One
    pass adds them, and the pass that is `rounding` takes them out again.
    """
    levels, count, sign = np.rint(wanted), patterns.shape[1], -1.0 if rounding else 1.0
    share = np.empty(count)
    for k in range(post.size):
        if not free[k]:
            continue
        neuron, sender, own, shift = post[k], pre[k], 0.0, 0.0
        for i in range(count):
            total = 0.0
            for j in range(count):
                total += inverse[neuron, i, j] * patterns[sender, j]
            share[i] = total
            own += total * patterns[sender, i]
            shift += total * owed[neuron, i]
        lower = np.floor(wanted[k])
        levels[k] = lower + (wanted[k] + shift - lower > 0.5)
        factor, error = sign / max(1 + sign * own, 1e-9), (wanted[k] - levels[k]) * rounding
        for i in range(count):
            owed[neuron, i] += patterns[sender, i] * error
            for j in range(count):
                inverse[neuron, i, j] -= factor * share[i] * share[j]
    return levels


def sum_keeper(
    source: Connectivity, step: Array, most: int, patterns: Array | None
) -> Callable[[Synapses], Synapses]:
    """To be given every block in order. It makes each weight a multiple of its neuron's `step`.

    A neuron's sum makes up for what its weights above `most` steps are going to lose. With
    `patterns`, a row for each sender, it has a sum for each column, weighted by that.
    """

    def columns(block: Synapses) -> tuple[Array, Array, Array, Array]:
        wanted = block.weight / step[block.post]
        free = (wanted < most) & (np.abs(wanted - np.rint(wanted)) > _EXACT)
        return block.pre.astype(np.int32), block.post.astype(np.int32), wanted, free

    # For each neuron: what it is owed, and what is still to come.
    owed, left = np.zeros(step.size), np.zeros(step.size)
    if patterns is not None:
        patterns = np.array(patterns, float, order="C")
        owed = np.zeros((step.size, patterns.shape[1]))
        left = np.tile(np.eye(patterns.shape[1]), (step.size, 1, 1))
    for pre, post, wanted, free in map(columns, source.without("delay").blocks()):
        over = np.flatnonzero(wanted > most)
        if patterns is None:
            np.add.at(owed, post[over], wanted[over] - most)
            left += np.bincount(post[free], minlength=step.size)
        else:
            np.add.at(owed, post[over], patterns[pre[over]] * (wanted[over, None] - most))
            _weighted(pre, post, wanted, free, patterns, owed, left, False)

    def on_grid(block: Synapses) -> Synapses:
        pre, post, wanted, free = columns(block)
        if patterns is None:
            levels = _plain(post, wanted, free, owed, left)
        else:
            levels = _weighted(pre, post, wanted, free, patterns, owed, left, True)
        return block._replace(weight=levels * step[post])

    return on_grid


def raised_bits(block: Synapses, on_grid: Synapses) -> Array:
    """For each synapse, a bit that says whether it went to the level above."""
    return np.packbits(on_grid.weight > block.weight, bitorder="little")


@jit
def _on_levels(post: Array, weight: Array, step: Array, raised: Array) -> Array:
    rounded = np.empty(post.size)
    for k in range(np.uint64(post.size)):
        own, wanted = step[np.uint32(post[k])], weight[k if weight.size > 1 else np.uint64(0)]
        near = np.rint(wanted / own)
        up = raised[k >> np.uint64(3)] >> (k & np.uint64(7)) & np.uint64(1)
        rounded[k] = (near + up - (near * own > wanted)) * own
    return rounded


@dataclass(frozen=True, eq=False)
class KeptSums(Connectivity):
    """A stream as `sum_keeper` left it, which would take long to round again."""

    source: Connectivity
    step: Array
    # The `raised_bits` of each block.
    raised: tuple[Array, ...]

    def blocks(self) -> Iterator[Synapses]:
        return ahead(self.jobs())

    def jobs(self) -> Iterator[Callable[[], Synapses]]:
        pairs = zip(self.source.jobs(), self.raised, strict=True)
        return (partial(self._block, *pair) for pair in pairs)

    def _block(self, job: Callable[[], Synapses], raised: Array) -> Synapses:
        block = job()
        post, weight = for_kernel(block.post, np.int32), for_kernel(varying(block.weight), float)
        return block._replace(weight=_on_levels(post, weight, self.step, raised))

    @property
    def by_sender(self) -> bool:
        return self.source.by_sender

    def without(self, *columns: Column) -> Connectivity:
        source = self.source.without(*columns)
        return source if "weight" in columns else replace(self, source=source)
