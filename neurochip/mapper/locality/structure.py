"""Whether a network has structure within its populations, and a sample of it if so."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from neurochip.mapper.activity import current_edges, rates_of
from neurochip.mapper.graph import Edge, Graph
from neurochip.model.connectivity import Synapses
from neurochip.support.arrays import Array
from neurochip.support.grouping import grouped

# The synapses that are sampled for each neuron.
SAMPLED = 24
# The share of synaptic events that must be in projections with structure.
_LEAST_SHARE = 0.2
# The pairs of synapses onto one neuron that the test for structure looks at.
_PAIRS = 300_000
# With so few synapses for each neuron, a projection ties populations together neuron by neuron.
_SPARSE = 4


def structured_sample(graph: Graph, generator: np.random.Generator) -> sparse.csr_array | None:
    """Symmetric weights between all neurons, node after node. None if there is nothing to find."""
    edges, rates = current_edges(graph), rates_of(graph)
    events = {edge: edge.count * float(rates[edge.pre].mean()) for edge in edges}
    clustered, hope = [], sum(events.values())
    for own in _halves_together(sorted(edges, key=events.__getitem__, reverse=True)):
        if _is_clustered(own):
            clustered += own
        elif (hope := hope - sum(events[x] for x in own)) <= _LEAST_SHARE * sum(events.values()):
            return None
    if not (clustered and hope):
        return None
    ties = [
        edge
        for edge in edges
        if edge not in clustered and edge.count <= _SPARSE * np.count_nonzero(edge.fan_in)
    ]
    first = np.cumsum([0, *(node.size for node in graph.nodes)]).tolist()
    share = min(SAMPLED * first[-1] / sum(edge.count for edge in clustered), 1.0)
    # A silent neuron still counts a little, since it has to go somewhere.
    floor = 0.05 * float(np.concatenate(rates).mean())
    pieces: list[tuple[Array, Array, Array]] = []
    for edge in clustered + ties:
        for block in _pairs_of(edge):
            pre, post = block.pre, block.post
            if share < 1 and edge in clustered:
                picked = np.sort(generator.integers(pre.size or 1, size=round(share * pre.size)))
                pre, post = pre[picked], post[picked]
            weight = (rates[edge.pre][pre] + floor).astype(np.float32)
            pieces.append((pre + first[edge.pre], post + first[edge.post], weight))
    pre, post, weight = map(np.concatenate, zip(*pieces, strict=True))
    del pieces
    directed = sparse.csr_array((weight, (pre, post)), shape=(first[-1], first[-1]))
    del pre, post, weight
    return directed + directed.T


def _halves_together(edges: list[Edge]) -> Iterator[list[Edge]]:
    """The two signs of a full matrix would each seem to have structure, so they count as one.

    A small centre within a wide surround does have it, and its edges stay apart.
    """
    for own in grouped(edges, lambda edge: (edge.pre, edge.post)).values():
        counts = [edge.count for edge in own]
        yield from [own] if max(counts) <= 2 * min(counts) else ([edge] for edge in own)


def _pairs_of(edge: Edge) -> Iterator[Synapses]:
    return edge.synapses.without("weight", "delay").blocks()


def _is_clustered(edges: list[Edge]) -> bool:
    """Whether sources that share one target share a second more often than chance would have it.

    It looks at some whole rows of the first blocks, so it takes about the same time at any size.
    """
    blocks = [next(block for block in _pairs_of(edge) if block.pre.size) for edge in edges]
    pre, post = (np.concatenate([block[end] for block in blocks]) for end in (0, 1))
    popularity = np.bincount(post).astype(float)
    meeting = float(popularity @ (popularity - 1)) / pre.size**2
    if not meeting:
        return False
    last = max(
        np.searchsorted(np.bincount(pre).cumsum(), (_PAIRS / meeting) ** 0.5), pre.min() + 16
    )
    chosen = pre <= last
    rows = sparse.csr_array((np.ones(np.count_nonzero(chosen)), (pre[chosen], post[chosen])))
    rows.data[:] = 1
    shared = sparse.triu(rows @ rows.T, 1).data
    seen = float(shared @ (shared - 1))
    # By chance, two rows share a Poisson number of targets, with a mean that goes with their sizes.
    squares = np.diff(rows.indptr).astype(float) ** 2
    lengths = float(rows.nnz) ** 2 - squares.sum()
    chance = (2 * shared.sum() / (lengths or 1)) ** 2 * (squares.sum() ** 2 - squares @ squares) / 2
    return bool(seen > 1.25 * chance + 10 * chance**0.5 + 10)
