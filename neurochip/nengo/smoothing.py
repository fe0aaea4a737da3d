"""Which of the mostly silent populations need their slower synapses against noise."""

from typing import Any

import numpy as np

from neurochip.nengo.cells import EnsembleCells
from neurochip.nengo.graph import LinearGraph, Links


def drop_needless(graph: LinearGraph, links: Links) -> None:
    """What has passed two smoothed populations is quiet, and a third would only make it late."""
    if not (links and any(cells.smoothing for cells in graph.cells)):
        return
    reach: Any = sum(abs(matrix) for matrix in links.values())
    decoders = graph.decoders()
    columns: dict[EnsembleCells, list[int]] = {}
    for key, inlet in graph.inlets.items():
        if inlet.cells.smoothing:
            columns.setdefault(inlet.cells, []).extend(reach[graph.rows[key]].indices)
    heard = {
        post: {pre for pre, x in decoders.items() if np.diff(x.indptr)[own].any()} - {post}
        for post, own in columns.items()
    }

    def hearing_only(senders: set[EnsembleCells]) -> set[EnsembleCells]:
        return {post for post, own in heard.items() if own and own <= senders}

    second = hearing_only(set(heard))
    third = hearing_only(second)
    # In a ring or a longer chain, each would rely on the one before it.
    for cells in hearing_only(second - third):
        cells.lag, cells.smoothing = cells.lag + cells.smoothing, 0.0
