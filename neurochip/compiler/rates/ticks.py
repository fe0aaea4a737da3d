"""The synapses from the clock, which move each cell's current from one level to the next.

A current remembers for a whole tau that a tick was lost, and is off by much of the output's range
meanwhile. So where packets can be lost, each tick is paired: a second synapse takes back, a step
later, what the first one gave. A cell that misses both only spends a step at its resting level.
"""

import numpy as np

from neurochip.compiler.rates import clock
from neurochip.compiler.registry import chip_of, fabric_of
from neurochip.model.connectivity import Listed
from neurochip.model.parts import Projection
from neurochip.model.target import Target
from neurochip.support.arrays import Array

RECEPTORS = {1: "excitatory", -1: "inhibitory"}
# A Loihi weight has 8 bits and a shared exponent, so a tick comes in a coarse and a fine part.
_COARSE = 128
# In units of input. On SpiNNaker the current of each receptor holds 2^25.
_RECEPTOR_MOST = 30_000_000


def pairs_ticks(target: Target) -> bool:
    """Only cores that keep to a timer lose packets."""
    return bool(fabric_of(target).find_pace) and target.longest_delay > 1


def resting_levels(offsets: Array, share: Array, step: float) -> Array:
    """Where paired ticks leave each cell between them.

    It is the level of step 0, so that a pool without a tick still counts right. A very slow cell
    rests at its middle level, since its receptors would overflow with the ticks of a whole tau.
    """
    summed = np.abs(offsets - offsets[:, :1]).mean(axis=1) / share / step
    rest, slow = offsets[:, 0].copy(), summed > _RECEPTOR_MOST
    rest[slow] = np.median(offsets[slow], axis=1)
    return rest


def tick_weights(drive: Array, offsets: Array, kept: Array, step: float) -> Array:
    """By cell and tick, in whole steps of the resolution.

    Through them a current gains `drive` in each step, and lacks `offsets` of what that adds up to.
    """
    # The tick of step k arrives in step k + 1.
    wanted = drive[:, None] + kept[:, None] * offsets - np.roll(offsets, -1, 1)
    # A current remembers the rounding of earlier ticks, which the next one makes up for.
    whole, owed = np.empty_like(wanted), np.zeros(len(wanted))
    for tick in (*range(clock.PERIOD), *range(clock.PERIOD)):
        due = wanted[:, tick] / step + kept * owed
        whole[:, tick] = np.rint(due)
        owed = due - whole[:, tick]
    return whole


def in_pairs(whole: Array, above_rest: Array, kept: Array, step: float) -> list[Array]:
    """The weights with delays of one step and of two, which together arrive as `whole` would."""
    back = np.rint(kept[:, None] * above_rest / step)
    return [whole - back, np.roll(back, -1, 1)]


def tick_projections(
    label: str, by_delay: list[Array], unit: Array, target: Target, dt: float
) -> list[Projection]:
    """The weights are in each cell's `unit`."""
    whole = np.array(by_delay)
    coarse = np.floor(whole / _COARSE) * _COARSE if chip_of(target).weight_exponents else whole
    parts = {"+": np.maximum(coarse, 0), "-": np.minimum(coarse, 0), "fine": whole - coarse}
    projections = []
    for name, weights in parts.items():
        lag, post, pre = np.nonzero(weights)
        if post.size:
            delay = dt * (1 + lag) if lag.any() else dt
            synapses = Listed(pre, post, weights[lag, post, pre] * unit[post], delay)
            receptor, own = RECEPTORS[-1 if name == "-" else 1], f"ticks -> {label} ({name})"
            projections.append(
                Projection(clock.LABEL, label, synapses, receptor, label=own, origin="")
            )
    return projections
