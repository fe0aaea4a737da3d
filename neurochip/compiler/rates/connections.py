"""What the connections onto rate units add up to, found in one checked pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from neurochip.compiler.delays import check_block
from neurochip.model.connectivity import BLOCK_SIZE, Connectivity
from neurochip.model.connectors.matrix import Matrix
from neurochip.model.connectors.pooled import batches
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.model.rates import Rate
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError, Refusal, Refusals


@dataclass(frozen=True, eq=False)
class Sums:
    """For each receiver: its positive and its negative weights summed, and the extreme ones."""

    count: int
    positive: Array
    negative: Array
    most: Array
    least: Array

    @property
    def total(self) -> Array:
        return self.positive + self.negative

    def extremes(self, low: float, high: float) -> tuple[Array, Array]:
        """The least and the most that can arrive from senders between `low` and `high`."""
        return (
            self.positive * low + self.negative * high,
            self.positive * high + self.negative * low,
        )


_FOUND: WeakKeyDictionary[Connectivity, dict[tuple[int, int, int], Sums]] = WeakKeyDictionary()
_ONTO_RATES: WeakKeyDictionary[Network, list[Projection]] = WeakKeyDictionary()


def rate_populations(network: Network) -> list[tuple[Population, Rate]]:
    return [(part, part.cell) for part in network.populations if isinstance(part.cell, Rate)]


def open_ended(network: Network) -> list[Population]:
    return [part for part, cell in rate_populations(network) if None in cell.output.ends]


def is_rate(network: Network, label: str) -> bool:
    return isinstance(network.population(label).cell, Rate)


def onto_rates(network: Network) -> Sequence[Projection]:
    """The projections onto rate populations, which are the only ones that those may send."""
    if network not in _ONTO_RATES:
        _require_runnable(network)
        _ONTO_RATES[network] = [x for x in network.projections if is_rate(network, x.post)]
    return _ONTO_RATES[network]


def _require_runnable(network: Network) -> None:
    refusals = Refusals()
    for part in network.projections:
        sends, receives = is_rate(network, part.pre), is_rate(network, part.post)
        if sends and not receives:
            cause = "It leads from rate units to spiking cells."
            remedy = "Write its receivers as rate units too, or feed them from a Session."
            refusals.add(Refusal(f"{part} cannot be run", cause, remedy, part.origin))
        if receives and (part.dynamics or part.rewiring):
            cause = "Its synapses change, and its receivers are rate units."
            remedy = "Make it static, and change its weights in the timeline or from a Session."
            refusals.add(Refusal(f"{part} cannot be run", cause, remedy, part.origin))
    refusals.raise_any(f"{network.name} cannot be run")


def sums_of(projection: Projection, network: Network) -> Sums:
    pre, post = network.population(projection.pre), network.population(projection.post)
    sign = next(x.sign for x in post.cell.inputs if x.name == projection.receptor)
    known, key = _FOUND.setdefault(projection.synapses, {}), (pre.size, post.size, sign)
    if key not in known:
        known[key] = _summed(projection, *key)
    return known[key]


def _summed(projection: Projection, pre: int, post: int, sign: int) -> Sums:
    synapses = projection.synapses
    if isinstance(synapses, Matrix) and synapses.weights.shape != (post, pre):
        cause = f"Its matrix has shape {synapses.weights.shape}."
        remedy = f"Give {post} rows, one for each receiver, and {pre} columns."
        raise ModelError(f"{projection} is not valid", cause, remedy, projection.origin)
    count, (positive, negative, most, least) = 0, np.zeros((4, post))
    for block in batches(synapses, BLOCK_SIZE // 4):
        check_block(block, projection, pre, post, sign)
        count += block.pre.size
        positive += np.bincount(block.post, np.maximum(block.weight, 0), post)
        negative += np.bincount(block.post, np.minimum(block.weight, 0), post)
        np.maximum.at(most, block.post, block.weight)
        np.minimum.at(least, block.post, block.weight)
    return Sums(count, positive, negative, most, least)
