"""sPyNNaker's `extra_models`."""

from typing import Any

import numpy as np
from pyNN.connectors import Connector

from neurochip.pynn.spynnaker.extra_cells import CELLS
from neurochip.pynn.spynnaker.extra_rules import RULES
from neurochip.pynn.spynnaker.models import IF_curr_delta as IFCurDelta
from neurochip.pynn.spynnaker.models import IFCurrExpCa2Adaptive
from neurochip.pynn.standardmodels import SpikeSourcePoissonVariable
from neurochip.pynn.synapses import Neuromodulation

__all__ = [
    "AllButMeConnector",
    "IFCurDelta",
    "IFCurrExpCa2Adaptive",
    "Neuromodulation",
    "OneToOneOffsetConnector",
    "SpikeSourcePoissonVariable",
]


def _groups(projection: Any, size: int | None) -> tuple[int, int]:
    """The cells on each side, and in each group."""
    sources, targets = projection.shape
    size = size or sources
    if sources != targets or size < 1 or sources % size:
        cause = f"It joins {sources} cells to {targets}, in groups of {size}."
        raise projection.invalid(cause, "Give both sides the same whole number of groups.")
    return sources, size


class OneToOneOffsetConnector(Connector):
    """Within each group, cell i reaches cell i + `offset`, which may `wrap` round."""

    parameter_names = ("offset", "wrap", "n_neurons_per_group")

    def __init__(
        self,
        offset: int,
        wrap: bool,
        n_neurons_per_group: int | None = None,
        safe: bool = True,
        verbose: bool = False,
        callback: Any = None,
    ) -> None:
        super().__init__(safe=safe, callback=callback)
        self.offset, self.wrap, self.n_neurons_per_group = offset, wrap, n_neurons_per_group

    def connect(self, projection: Any) -> None:
        sources, size = _groups(projection, self.n_neurons_per_group)
        group, place = np.divmod(pre := np.arange(sources), size)
        rounds, place = np.divmod(place + self.offset, size)
        kept = (rounds == 0) | bool(self.wrap)
        projection.add_listed(pre[kept], (group * size + place)[kept])


class AllButMeConnector(Connector):
    """Within each group, every cell reaches all but the one with its own index.

    `weights` has one for each synapse of a group, by target and then source.
    """

    parameter_names = ("n_neurons_per_group", "weights")

    def __init__(
        self,
        n_neurons_per_group: int | None = None,
        weights: Any = None,
        safe: bool = True,
        verbose: bool = False,
        callback: Any = None,
    ) -> None:
        super().__init__(safe=safe, callback=callback)
        self.n_neurons_per_group, self.weights = n_neurons_per_group, weights

    def connect(self, projection: Any) -> None:
        sources, size = _groups(projection, self.n_neurons_per_group)
        post, pre = np.nonzero(~np.eye(size, dtype=bool))
        firsts, given = np.arange(0, sources, size)[:, None], {}
        if self.weights is not None:
            if np.size(self.weights) != pre.size:
                cause = f"A group has {pre.size} synapses, and {np.size(self.weights)} weights."
                raise projection.invalid(cause, "Give one for each.")
            given["weight"] = np.tile(np.ravel(self.weights), firsts.size)
        projection.add_listed((firsts + pre).ravel(), (firsts + post).ravel(), **given)


globals().update(CELLS | RULES)
