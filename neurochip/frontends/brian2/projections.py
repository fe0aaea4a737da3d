"""Deliveries as projections: one for each sign."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import brian2
import numpy as np

from neurochip.frontends.brian2.neurons import RECEPTORS, GroupCells
from neurochip.frontends.brian2.schedule import DEFAULT
from neurochip.frontends.brian2.symbols import Scope, of_members
from neurochip.frontends.brian2.synapses import Delivery
from neurochip.model.connectivity import BLOCK_SIZE, Connectivity, Listed, Synapses
from neurochip.model.dynamics import Dynamics
from neurochip.model.parts import Projection
from neurochip.support.arrays import Array, Values

# In spikes a ms: what the sources of a group without a threshold are taken to stay below.
_BRISK = 0.2


class WeightVariable(NamedTuple):
    """The variable `name` of a `Synapses` object, of which 1 is the weight `unit`."""

    scope: Scope
    name: str
    unit: float


@dataclass(frozen=True, eq=False)
class Packed(Connectivity):
    """Listed synapses in a quarter of the memory, since Brian2 holds them once already.

    The first `ends[0]` synapses come from `sources[0]`, and so on.
    """

    sources: Array
    ends: Array
    post: Array
    weight: Array
    delay: Array

    @classmethod
    def of(cls, pre: Array, post: Array, weight: Values, delay: Values) -> Connectivity:
        if pre.size <= BLOCK_SIZE:
            return Listed(pre, post, weight, delay)
        ends = np.append(np.flatnonzero(pre[1:] != pre[:-1]) + 1, pre.size)
        narrow = post.astype(np.min_scalar_type(post.max()))
        return cls(pre[ends - 1], ends, narrow, np.asarray(weight), np.asarray(delay))

    @property
    def most_synapses(self) -> int:
        return self.post.size

    @property
    def by_sender(self) -> bool:
        return bool((np.diff(self.sources) > 0).all())

    def blocks(self) -> Iterator[Synapses]:
        for start in range(0, self.post.size, BLOCK_SIZE):
            part = slice(start, start + BLOCK_SIZE)
            post = self.post[part].astype(np.int32)
            first, last = self.ends.searchsorted([start, start + post.size - 1], "right")
            counts = np.diff(np.minimum(self.ends[first : last + 1] - start, post.size), prepend=0)
            pre = self.sources[first : last + 1].astype(np.int32).repeat(counts)
            weight, delay = (of_members(x, part) for x in (self.weight, self.delay))
            yield Synapses(pre, post, *(np.broadcast_to(x, post.shape) for x in (weight, delay)))


def projections(
    scope: Scope,
    label: str,
    pre: str,
    neurons: GroupCells,
    delivery: Delivery,
    rate: float = _BRISK,
) -> Iterator[tuple[Projection, WeightVariable | None]]:
    """`rate` is that of each source, in spikes a ms."""
    variable, pairing, post = delivery.variable, delivery.pairing, neurons.scope.label
    weights = neurons.weights(variable, delivery.post, delivery.amounts, delivery.phase)
    if weights is None:
        remedy = "Add to the voltage, or to a synaptic current or conductance."
        raise scope.refusal(f"It adds to {variable} of {post!r}.", remedy)
    jumps = variable == neurons.membrane.name
    if neurons.conducts and not jumps and (weights < 0).any():
        raise scope.refusal(f"It lowers the conductance {variable}.", "Use weights from 0 up.")
    if not delivery.pre.size:
        return
    # The threshold sees an early jump in the step in which Brian2 adds it.
    delay = (delivery.lag - (jumps and delivery.phase == "early")) * scope.dt
    if np.min(delay) <= 0 and isinstance(scope.owner, brian2.Synapses):
        cause = "Its spikes act in the step in which they are fired, and a chip's take a step."
        raise scope.refusal(cause, f"Give it a delay. {DEFAULT}")
    delay = np.maximum(delay, scope.dt)
    if jumps and pre == post and np.any(delivery.lag == 1):
        at_once = np.broadcast_to(weights * (delivery.lag == 1), delivery.post.shape)
        neurons.echo = neurons.echo + np.bincount(delivery.post, at_once, len(neurons.scope.owner))
    if not (neurons.membrane.fires or neurons.conducts):
        neurons.reach += _reach(neurons, delivery, weights, rate)
    dynamics: Dynamics | None = None
    learned = None
    chosen = {sign: sign * weights > 0 for sign in RECEPTORS}
    if pairing:
        units = np.ravel(neurons.weights(variable, delivery.post, pairing.scale, delivery.phase))  # type: ignore[arg-type]
        if np.ptp(units) or np.ptp(delay):
            cause = "It learns, and its delays or the gains of its targets differ."
            raise scope.refusal(cause, "Give it one delay, and targets that are alike.")
        dynamics = pairing.rule(abs(units[0]), float(np.max(delay)), scope.dt)
        learned = WeightVariable(scope, pairing.weight, float(units[0]))
        chosen = {int(np.sign(units[0])): np.ones((), bool)} if units[0] else {}
    for sign, own in chosen.items():
        if own.any():
            members = slice(None) if own.all() else own
            columns = (
                of_members(x, members) for x in (delivery.pre, delivery.post, weights, delay)
            )
            if delivery.release:
                dynamics = delivery.release.rule(members)
            made = Projection(
                pre,
                post,
                Packed.of(*columns),
                neurons.receptor(variable, sign),
                label=label if sign > 0 else f"{label} (inhibitory)",
                dynamics=dynamics,
                origin=scope.origin,
            )
            yield made, learned


def _reach(neurons: GroupCells, delivery: Delivery, weights: Array, rate: float) -> float:
    """In mV, if all sources fire at once on top of brisk firing."""
    given = neurons.membrane.parameters
    rises = np.broadcast_to(np.maximum(weights, 0), delivery.post.shape)
    summed = np.bincount(delivery.post, rises, len(neurons.scope.owner))
    for channel in neurons.membrane.channels:
        if channel.inlet == delivery.variable:
            summed = summed * channel.tau * np.e**channel.is_alpha / given["cm"]
    return float(np.max(summed * (1 + 2 * rate * given["tau_m"])))
