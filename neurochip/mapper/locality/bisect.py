"""An order of each population's neurons in which neighbours are connected: spectral bisection."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal

from neurochip.mapper.graph import Graph
from neurochip.mapper.locality.structure import structured_sample
from neurochip.mapper.mapping import Partition
from neurochip.support.arrays import Array

# Lanczos steps go with a region's width in neurons. The cap keeps the time linear.
_FEWEST_STEPS, _MOST_STEPS = 16, 120
# Sources on the host have no cores. They go with the neurons that they feed, so many at a time.
_HOST_GROUP = 256


def regrouped(graph: Graph, plain: Partition, generator: np.random.Generator) -> list[Array] | None:
    """For each node, the order in which cores should take its neurons. None if none is better."""
    cores: list[list[int]] = [[] for _ in graph.nodes]
    for part in plain.parts:
        if part.holds_neurons:
            cores[part.node].append(part.neurons.size)
    # Neurons that share a random generator stay together, or their spikes would change.
    # So do those whose order decides what is learned.
    bound = {k for k, node in enumerate(graph.nodes) if node.generator_size}
    bound |= {edge.pre for edge in graph.edges if edge.joint}
    free = [len(own) > 1 and k not in bound for k, own in enumerate(cores)]
    if not any(free) or (weights := structured_sample(graph, generator)) is None:
        return None
    sizes = [
        np.array(own) if own else np.bincount(np.arange(node.size) // _HOST_GROUP)
        for own, node in zip(cores, graph.nodes, strict=True)
    ]
    orders = _bisected(weights, sizes, generator)
    return [order if moves else np.sort(order) for order, moves in zip(orders, free, strict=True)]


def _bisected(
    weights: sparse.csr_array, sizes: Sequence[Array], generator: np.random.Generator
) -> list[Array]:
    """For each node, its neurons in order. `sizes` has the neurons on each of its cores.

    Every cut falls between whole cores of every node, so no core joins two distant regions.
    """
    first = np.cumsum([0, *(own.sum() for own in sizes)])
    orders: list[list[Array]] = [[] for _ in sizes]
    # A region: its neurons (rising), their weights, and the sizes of each node's cores in it.
    waiting = [(np.arange(first[-1]), weights, dict(enumerate(sizes)))]
    del weights
    while waiting:
        neurons, weights, cores = waiting.pop()
        bounds = np.searchsorted(neurons, first)
        if all(own.size == 1 for own in cores.values()):
            for node in cores:
                orders[node].append(neurons[bounds[node] : bounds[node + 1]] - first[node])
            continue
        position = _smoothest(weights, generator)
        spans = {node: slice(bounds[node], bounds[node + 1]) for node in cores}
        low = np.zeros(neurons.size, bool)
        taken = _cores_below(position, spans, cores)
        for node, span in spans.items():
            count = cores[node][: taken[node]].sum()
            low[span][np.argsort(position[span], kind="stable")[:count]] = True
        for side, halves in (
            (~low, {node: own[taken[node] :] for node, own in cores.items()}),
            (low, {node: own[: taken[node]] for node, own in cores.items()}),
        ):
            inside = np.flatnonzero(side)
            held = {node: own for node, own in halves.items() if own.size}
            waiting.append((neurons[inside], weights[inside][:, inside], held))
    return [np.concatenate(own).astype(np.int32) for own in orders]


def _cores_below(
    position: Array, spans: dict[int, slice], cores: dict[int, Array]
) -> dict[int, int]:
    """How many of each node's cores go to the lower side. The node with most cores is halved."""
    leader = max(cores, key=lambda node: cores[node].size)
    half = cores[leader].size // 2
    count = cores[leader][:half].sum()
    cut = np.partition(position[spans[leader]], count)[count]
    taken = {
        node: int(np.searchsorted(own.cumsum() - own / 2, np.sum(position[spans[node]] < cut)))
        for node, own in cores.items()
    }
    return taken | {leader: half}


def _smoothest(weights: sparse.csr_array, generator: np.random.Generator) -> Array:
    """Near the Fiedler vector: values that differ little between connected neurons.

    A cut needs no convergence, so this takes a set number of steps, which ARPACK does not offer.
    """
    size = weights.shape[0]
    start = generator.standard_normal(size, np.float32)
    degree = weights.sum(axis=1)
    if not degree.any():
        return start
    root = np.sqrt(degree + 1e-3 * degree.mean(), dtype=np.float32)
    steps = int(np.clip(0.6 * size**0.5, _FEWEST_STEPS, _MOST_STEPS))
    vectors, diagonal, beside = zip(*islice(_lanczos(weights, root, start), steps), strict=True)
    shares = eigh_tridiagonal(np.array(diagonal), np.array(beside[:-1]))[1][:, -1]
    shares = (shares * np.copysign(1, shares[0])).tolist()
    return sum(share * vector for share, vector in zip(shares, vectors, strict=True)) / root


def _lanczos(
    weights: sparse.csr_array, root: Array, start: Array
) -> Iterator[tuple[Array, float, float]]:
    """For the normalised weights, without their trivial first vector."""

    def dot(a: Array, b: Array) -> float:
        return float((a * b).sum())

    trivial = root / dot(root, root) ** 0.5
    vector = start - dot(start, trivial) * trivial
    vector, before, length = vector / dot(vector, vector) ** 0.5, np.zeros_like(vector), 1.0
    while length > 1e-4:
        ahead = weights @ (vector / root) / root - length * before
        along = dot(ahead, vector)
        ahead -= along * vector
        ahead -= dot(ahead, trivial) * trivial
        length = dot(ahead, ahead) ** 0.5
        yield vector, along, length
        before, vector = vector, ahead / (length or 1)
