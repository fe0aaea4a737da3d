"""Reading all pathways of one population side by side, a few senders at a time."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Pathway
from neurochip.compiler.program import Program
from neurochip.compiler.synapse_columns import Columns
from neurochip.engines.cpu.kernels.sorting import Band, scatter
from neurochip.mapper import walk
from neurochip.model.connectivity import Synapses, Transformed, joined
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError

# About this many synapses are sorted at a time, so that they stay in the cache.
_BAND = 1 << 18


class Carriage:
    """Where the routing tables of a program take each spike."""

    def __init__(self, program: Program) -> None:
        self.program, self.reach = program, walk(program.mapping, program.graph)
        self._nodes = {node.label: position for position, node in enumerate(program.graph.nodes)}

    def __call__(self, pathway: Pathway, block: Synapses) -> Array:
        """How many times each synapse's packet reaches its core."""
        pre, post = pathway.projection.pre, pathway.projection.post
        return self.reach.copies(self._nodes[pre], self._nodes[post], block)


def bands(
    pathways: Mapping[Pathway, slice],
    weight: Any,
    carriage: Carriage | None,
    positions: Mapping[Pathway, Array],
    degrees: Array,
) -> Iterator[tuple[int, Array, Band]]:
    """For each few senders: the first, and `starts` and `band` as `write_band` takes them.

    Of each pathway, it reads the synapses onto the neurons of its slice, and adds to `degrees`.
    Those with `positions` get these in place of their neurons.
    """
    types = {"post": np.int32, "weight": weight, "delay": np.uint16}
    senders, total = degrees.shape[1], sum(x.stats.count for x in pathways) or 1
    readers = {x: _SenderReader(_in_order(x, own, senders, types)) for x, own in pathways.items()}
    shares = [max(_BAND * pathway.stats.count // total, 1) for pathway in pathways]
    last = 0
    while (first := last) < senders:
        ends = (
            x.sender_at(share, senders) for x, share in zip(readers.values(), shares, strict=True)
        )
        last = max(min(ends), first + 1)
        blocks, starts, before = [], np.empty((len(readers), last - first + 1), np.int64), 0
        cuts = np.arange(first, last + 1, dtype=np.int32)
        for own, (pathway, reader) in zip(starts, readers.items(), strict=True):
            block = reader.until(last)
            own[:] = block.pre.searchsorted(cuts)
            degrees[0, first:last] += np.diff(own)
            if carriage and block.pre.size and ((copies := carriage(pathway, block)) != 1).any():
                missed = block.pre[copies == 0] - first
                degrees[2, first:last] += np.bincount(missed, minlength=last - first)
                block = Synapses(*(np.repeat(x, copies) for x in block))
                own[:] = block.pre.searchsorted(cuts)
            degrees[1, first:last] += np.diff(own)
            own += before
            if pathway in positions and block.pre.size:
                block = block._replace(post=positions[pathway].take(block.post))
            blocks.append(block)
            before = own[-1]
        post, weights, delay = (
            np.concatenate([getattr(x, name) for x in blocks], dtype=dtype, casting="unsafe")
            for name, dtype in types.items()
        )
        if post.size:
            yield first, starts, (post, weights, delay)


class _SenderReader:
    """Of blocks in which the senders never fall."""

    def __init__(self, blocks: Iterator[Synapses]) -> None:
        self._blocks, self._left = (x for x in blocks if x.pre.size), deque[Synapses]()

    def _waiting(self) -> Iterator[Synapses]:
        """The blocks that are left, of which it reads no more than are asked for."""
        yield from [*self._left]
        while block := next(self._blocks, None):
            self._left.append(block)
            yield block

    def sender_at(self, position: int, beyond: int) -> int:
        for block in self._waiting():
            if position < block.pre.size:
                return int(block.pre[position])
            position -= block.pre.size
        return beyond

    def until(self, sender: int) -> Synapses:
        taken = []
        for block in self._waiting():
            self._left.popleft()
            count = block.pre.searchsorted(np.int32(sender))
            taken.append(Synapses(*(column[:count] for column in block)))
            if count < block.pre.size:
                self._left.appendleft(Synapses(*(column[count:] for column in block)))
                break
        return taken[0] if len(taken) == 1 else joined(taken)


def _in_order(
    pathway: Pathway, own: slice, senders: int, types: Mapping[str, Any]
) -> Iterator[Synapses]:
    """A stream that is not ordered by sender has to be held whole."""
    given = Transformed(pathway.synapses, partial(_onto, pathway, own))
    if given.by_sender:
        return Transformed(given, partial(_block_in_order, senders, types)).blocks()
    return _sorted(deque(given.blocks()), senders, types).blocks()


def _onto(pathway: Pathway, own: slice, block: Synapses) -> Synapses:
    # The kernel indexes by delay, in a table that an earlier pass has sized.
    if block.delay.max(initial=0) > pathway.stats.longest_delay:
        cause = "It gives longer delays now than when it was compiled."
        remedy = "Let its connectivity give the same synapses on every pass."
        raise ModelError(f"{pathway.projection} has changed", cause, remedy)
    if own.stop - own.start == pathway.stats.fan_in.size:
        return block
    kept = np.flatnonzero((block.post >= own.start) & (block.post < own.stop))
    return Synapses(*(column[kept] for column in block))


def _block_in_order(senders: int, types: Mapping[str, Any], block: Synapses) -> Synapses:
    if (block.pre[1:] >= block.pre[:-1]).all():
        return block
    return _sorted(deque([block]), senders, types).between(0, block.pre.size)


def _sorted(blocks: deque[Synapses], senders: int, types: Mapping[str, Any]) -> Columns:
    rows = np.zeros(senders + 1, np.int64)
    for block in blocks:
        rows[1:] += np.bincount(block.pre, minlength=senders)
    rows = np.cumsum(rows)
    columns, cursors = {name: np.empty(rows[-1], x) for name, x in types.items()}, rows.copy()
    while blocks:
        # Copies, so that the kernel is compiled for one kind of array.
        pre, *rest = map(np.array, blocks.popleft(), (np.int32, *types.values()))
        scatter(pre, tuple(rest), cursors, tuple(columns.values()))
    return Columns(int(rows[-1]), columns, rows)
