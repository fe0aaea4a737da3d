"""Five kinds of graph, and a network in which a spike's latency is its path's length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurochip.model.cells import CurrDelta, SpikeArray
from neurochip.model.connectivity import Listed
from neurochip.model.connectors.graphs import from_graph
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.model.recording import Recording
from neurochip.model.timeline import Run
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError, unknown
from neurochip.zoo.checks import require_room

KINDS = ("ordered", "small-world", "modular", "scale-free", "random")
MODULE = 100
# One spike fires a cell. It is then deaf until its neighbours, at most one hop behind, have fired.
CELL, WEIGHT, DELAY = CurrDelta(tau_m=10.0, tau_refrac=5.0), 20.0, 1.0


def wiring(
    kind: str, size: int = 1000, degree: int = 10, rewired: float = 0.01, seed: int = 0
) -> Any:
    """An undirected NetworkX graph with about `degree` neighbours to a node.

    `rewired` is the share of edges that go anywhere in a small world, or leave a module.
    """
    import networkx

    if kind not in KINDS:
        raise unknown("kind of wiring", kind, KINDS)
    if degree % 2 or not 2 <= degree < size or not 0 <= rewired <= 1 or seed < 0:
        raise ModelError(
            "the wiring is not valid",
            f"It has {size} nodes of degree {degree}, {rewired:g} rewired, and seed {seed}.",
            "Give an even degree from 2 and under the size, a share up to 1, and a seed from 0.",
        )
    require_room("topology", 4 * size * degree, "size or degree")
    if kind == "random":
        return networkx.fast_gnp_random_graph(size, degree / (size - 1), seed)
    if kind == "scale-free":
        return networkx.barabasi_albert_graph(size, degree // 2, seed)
    if kind != "modular":
        return networkx.watts_strogatz_graph(size, degree, rewired * (kind != "ordered"), seed)
    count = max(2, size // max(MODULE, 2 * degree))
    sizes = np.bincount(np.arange(size) * count // size).tolist()
    inside = min(1.0, degree * (1 - rewired) / max(sizes[0] - 1, 1))
    between = min(1.0, degree * rewired / (size - sizes[0]))
    return networkx.random_partition_graph(sizes, inside, between, seed)


def waves(graph: Any, starts: Sequence[int], period: float, seed: int = 0) -> Network:
    """Every `period` ms the next of `starts` is fired, and a wave spreads from it."""
    trains = SpikeArray.from_trains([[k * period] for k in range(len(starts))])
    kicks = Listed(np.arange(len(starts)), starts, WEIGHT, DELAY)
    return Network(
        [Population("starts", len(starts), trains), Population("cells", len(graph), CELL)],
        [
            Projection("starts", "cells", kicks),
            Projection("cells", "cells", from_graph(graph, WEIGHT, DELAY)),
        ],
        # On Loihi 2, a spike leaves a cell with a refractory period a step late.
        dt=DELAY / 2,
        seed=seed,
        timeline=[Run(len(starts) * period)],
        name="topology",
    )


def hops_in(recording: Recording, size: int, period: float) -> Array:
    """For each wave and cell, the delays from the wave's first spike to the cell's, or infinity."""
    spikes, latency = (
        recording.spikes("cells"),
        np.full((round(recording.duration / period), size), np.inf),
    )
    np.minimum.at(latency, ((spikes.times // period).astype(int), spikes.neurons), spikes.times)
    return (latency - latency.min(axis=1, keepdims=True, initial=recording.duration)) / DELAY


def topology(
    kind: str = "small-world",
    size: int = 1000,
    degree: int = 10,
    rewired: float = 0.01,
    seed: int = 0,
) -> Network:
    """Four waves, each with time to go round the ordered ring."""
    graph = wiring(kind, size, degree, rewired, seed)
    return waves(graph, [k * size // 4 for k in range(4)], period_for(size, degree), seed)


def period_for(size: int, degree: int) -> float:
    return DELAY * (size // degree + 30)
