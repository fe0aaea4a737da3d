"""The state of one projection whose synapses change."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.compiler.synapse_kernel import Plastic
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.cells import Inexact, is_whole
from neurochip.engines.cpu.kernels.links import link_of, record_of, synapse_record
from neurochip.engines.cpu.kernels.records import LINK, SPIKE
from neurochip.engines.cpu.kernels.sorting import take_places
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.pending_input import ARRIVAL
from neurochip.model.connectivity import Connectivity, Synapses
from neurochip.model.recording import Trace
from neurochip.support.arrays import Array, Values
from neurochip.support.copying import copy_with_own
from neurochip.support.mpi import world


class PlasticSynapses:
    """Those onto this process's neurons, sorted by shard and then source.

    `ids` gives each one's position in the stream.
    """

    # The arrays that running changes.
    state: tuple[str, ...] = "synapses", "pres", "posts", "shared", "ring", "filled"

    def __init__(
        self,
        pathway: Pathway,
        circuit: Circuit,
        layout: Layout,
        number: Any,
        carriage: Carriage | None,
        plastic: Plastic | None = None,
    ) -> None:
        plastic = plastic or pathway.plastic
        assert plastic
        self.pathway, self.plastic, self.rule = pathway, plastic, plastic.rule
        projection, epoch = pathway.projection, circuit.epoch
        pre, self.post = circuit.groups[projection.pre], circuit.groups[projection.post]
        self.pre_span, self.post_span = layout.span(pre), layout.span(self.post)
        pre_size, post_size = pre.population.size, self.post.population.size
        seed = [epoch.network.seed, zlib.crc32(projection.label.encode()), epoch.segment]
        self._key = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> 1)

        self._own = layout.own_part(self.post_span)
        copies = self._arrange(layout, carriage)
        self._constant = records_of(record_of(self.rule.constants), 1, self.plastic.constants)
        self._table = np.array(self.plastic.table, self.rule.table)
        self.pres = np.tile(
            records_of(record_of(self.rule.pre), pre_size, self.plastic.pres), (copies, 1)
        )
        self.posts = records_of(record_of(self.rule.post), post_size, self.plastic.posts)
        self.shared = np.tile(np.array(self.plastic.shared, np.uint64), (copies, 1))
        slots = 1 << int(pathway.stats.longest_delay).bit_length()
        self.ring = np.zeros((slots, post_size), number)
        self.filled = np.zeros((copies, max(slots, 64)), np.uint8)
        # A shard of this process that runs the rule, if any does.
        self.owner = int(
            layout.bounds[:-1].searchsorted(self.post_span.start + self._own.start, "right") - 1
        )

    def _arrange(self, layout: Layout, carriage: Carriage | None) -> int:
        """Lay out the synapses, and return how many jobs may share them."""
        pathway, post_size = self.pathway, self.post.population.size
        pre_size = self.pre_span.stop - self.pre_span.start
        sizes = np.zeros((layout.shards, pre_size + 1), np.int64)
        self.degrees = np.zeros((3, pre_size), np.int64)
        for block, _, row in self._own_blocks(pathway.synapses.without("weight"), layout, carriage):
            sizes += np.bincount(row, minlength=sizes.size).reshape(sizes.shape)
            self.degrees[0] += np.bincount(block.pre, minlength=pre_size)
        self.degrees[1] = sizes[:, :-1].sum(axis=0)
        self.degrees[2] = self.degrees[0] - self.degrees[1]
        self._rows = (np.cumsum(sizes) - sizes.ravel()).astype(np.uint32)
        self.synapses = np.zeros(sizes.sum(), synapse_record(self.rule))
        self.ids = np.empty(sizes.sum(), np.min_scalar_type(pathway.stats.count))
        self._fill(layout, carriage)
        if self.rule.joint:
            self._sort_rows()
        self._column = np.argsort(
            self.synapses["post"] if self.rule.by_column else [], kind="stable"
        ).astype(np.uint32)
        self._columns = (
            self.synapses["post"][self._column]
            .searchsorted(np.arange(post_size + 1))
            .astype(np.uint32)
        )
        return layout.shards

    def _own_blocks(
        self, stream: Connectivity, layout: Layout, carriage: Carriage | None
    ) -> Iterator[tuple[Synapses, Array, Array]]:
        """Each with the positions of its synapses in the stream, and their rows."""
        own, span, senders, seen = self._own, self.post_span, self.degrees.shape[1], 0
        shard = layout.bounds.searchsorted(np.arange(span.start, span.stop), "right") - 1
        for whole in stream.blocks() if own.start < own.stop else ():
            kept = np.flatnonzero((whole.post >= own.start) & (whole.post < own.stop))
            block = whole if kept.size == whole.pre.size else Synapses(*(x[kept] for x in whole))
            if kept.size:
                reached = carriage(self.pathway, block) > 0 if carriage else True
                # Synapses that no packet reaches come after their shard's last row.
                row = shard[block.post] * (senders + 1) + np.where(reached, block.pre, senders)
                yield block, kept + seen, row
            seen += whole.pre.size

    def _fill(self, layout: Layout, carriage: Carriage | None) -> None:
        cursors = self._rows.astype(np.int64)
        for block, ids, row in self._own_blocks(self.pathway.synapses, layout, carriage):
            take_places(row, cursors, places := np.empty_like(row))
            self._write(self.synapses, places, block, ids)
            self.ids[places] = ids

    def _write(self, records: Array, places: Any, block: Synapses, ids: Array) -> None:
        columns, count = block._asdict() | {"id": ids}, self.pathway.stats.count
        columns["weight"] = block.weight / self.plastic.weight_step
        columns |= {k: np.broadcast_to(x, count)[ids] for k, x in self.plastic.synapses.items()}
        for name in columns.keys() & set(records.dtype.names or ()):
            records[name][places] = columns[name]

    def _sort_rows(self) -> None:
        row = self._rows.searchsorted(np.arange(self.synapses.size), "right")
        order = np.lexsort((*(self.synapses[x] for x in ("weight", "delay", "post")), row))
        self.synapses, self.ids = self.synapses[order], self.ids[order]

    def copy(self) -> "PlasticSynapses":
        return copy_with_own(self, *self.state)

    def changing(self) -> list[Array]:
        return [getattr(self, name) for name in self.state]

    def weights(self, step: int, dt: float) -> Trace:
        """One sample of every weight, signed, in the order of the stream."""
        raw, units = world().summed(self.in_stream_order(self.synapses["weight"])), self._units()
        if self._unit_varies:
            units = world().summed(self.in_stream_order(units))
        sign = self.post.population.cell.inputs[self.pathway.receptor].sign
        members = np.arange(raw.size, dtype=np.int32)
        return Trace(members, np.array([step]), raw[None], sign * units, np.zeros(1), dt)

    def field(self, name: str) -> Array:
        """One of the rule's own, named as "synapse.NAME", "pre.NAME" or "post.NAME"."""
        side, _, field = name.partition(".")
        if side == "synapse":
            return world().summed(self.in_stream_order(self.synapses[field]))
        return (self.pres[self.owner] if side == "pre" else self.posts)[field].copy()

    def carry_over(self, old: "PlasticSynapses", exactly: bool) -> None:
        """Go on from the same synapses' traces, and from what they learned unless it is set."""
        if self.pathway.projection.synapses is old.pathway.projection.synapses:
            self.synapses["weight"] = self._converted(old, exactly)
        if self.rule is old.rule:
            # The user's own variables are given only as first values, unless the rule is new.
            dynamics = self.pathway.projection.dynamics
            same = self.rule.readable and dynamics is old.pathway.projection.dynamics
            given = () if same else self.plastic.synapses
            for name in self.rule.synapse.keys() - {"weight", *given}:
                self.synapses[name] = old.in_stream_order(old.synapses[name])[self.ids]
            self.pres[:], self.shared[:] = old.pres[old.owner], old.shared[old.owner]
            self.posts[:] = old.posts

    def _converted(self, old: "PlasticSynapses", exactly: bool) -> Array:
        weight, units = old.in_stream_order(old.synapses["weight"])[self.ids], old._units()
        units = old.in_stream_order(units)[self.ids] if old._unit_varies else units
        weight = weight * (units / self._units())
        if self.synapses["weight"].dtype.kind == "f":
            return weight
        beyond = np.abs(weight) > np.iinfo(self.synapses["weight"].dtype).max
        if beyond.any() or (exactly and not is_whole(weight)):
            raise Inexact(f"the weights of {self.pathway.projection} do not fit their new scales")
        return np.rint(weight)

    def drained(self, step: int) -> Array:
        """What has been sent and arrives after `step`."""
        slot, neuron = np.nonzero(self.ring)
        arrivals = np.empty(slot.size, ARRIVAL)
        arrivals["step"] = step + 1 + (slot - step - 1) % len(self.ring)
        arrivals["receptor"] = self.pathway.receptor
        arrivals["neuron"] = neuron + self.post_span.start
        arrivals["amount"] = self.ring[slot, neuron]
        return arrivals

    def _cells_of(self, shard: int, layout: Layout) -> slice:
        span = self.post_span
        return slice(*np.clip(layout.bounds[shard : shard + 2], span.start, span.stop) - span.start)

    def _parts(self, shard: int, cells: slice) -> Iterator[tuple[int, int, int, dict[str, int]]]:
        """For each job of a shard: which copy of the state it has, its cells, and its synapses."""
        rows = self._rows[shard * (self.pres.shape[1] + 1) :]
        arrays = {"synapses": self.synapses, "rows": rows}
        arrays |= {"columns": self._columns, "column": self._column}
        if cells.start < cells.stop:
            yield shard, cells.start, cells.stop, {k: x.ctypes.data for k, x in arrays.items()}

    def job(self, shard: int, layout: Layout, inputs: Array, scratch: Array) -> Array:
        """A shard's jobs, if it has any. `scratch` is the thread's three lists of spikes."""
        assert scratch.dtype == SPIKE
        span, receptors = self.post_span, len(self.post.population.cell.receptors)
        ports = {"inputs": self.pathway.receptor, "reward": receptors, "punishment": receptors + 1}
        arrays = {"constant": self._constant, "table": self._table}
        arrays |= {"posts": self.posts, "ring": self.ring}
        arrays |= dict(zip(("fired", "pre_spikes", "post_spikes"), scratch, strict=True))
        numbers = {name: array.ctypes.data for name, array in arrays.items()} | {
            name: inputs.ctypes.data + (receptor * layout.neurons + span.start) * inputs.itemsize
            for name, receptor in ports.items()
        }
        numbers |= {
            "function": link_of(self.rule, inputs.dtype).address,
            "table_size": self._table.size,
            "shared_size": self.shared.shape[1],
            "synapse_count": self.synapses.shape[-1],
            "key": self._key,
            "pre_first": self.pre_span.start,
            "pre_size": self.pres.shape[1],
            "post_first": span.start,
            "post_size": self.posts.size,
            "slots": len(self.ring),
            "modulated": self.posts.size * (self.pathway.projection.post in layout.modulated),
        }
        jobs = [np.zeros(0, LINK)]
        for copy, first, last, own in self._parts(shard, self._cells_of(shard, layout)):
            own |= {x: getattr(self, x)[copy].ctypes.data for x in ("shared", "pres", "filled")}
            jobs.append(records_of(LINK, 1, numbers | own | {"first": first, "last": last}))
        return np.concatenate(jobs, dtype=LINK)

    def in_stream_order(self, column: Array) -> Array:
        """With zeros for the synapses of other MPI ranks."""
        ordered = np.zeros((self.pathway.stats.count, *column.shape[1:]), column.dtype)
        ordered[self.ids] = column
        return ordered

    @cached_property
    def _unit_varies(self) -> bool:
        return bool(np.ptp(self.post.weight_unit(self.pathway.receptor)))

    def _units(self) -> Array:
        """One, or one for each synapse."""
        unit = self.post.each(self.post.weight_unit(self.pathway.receptor))
        posts = self.synapses["post"] if self._unit_varies else slice(1)
        return unit[posts] * self.plastic.weight_step


def join(links: Iterable[object]) -> None:
    """Give joint projections onto one population the same `posts`: those that have been used."""
    joint = [x for x in links if isinstance(x, PlasticSynapses) and x.rule.joint]
    joint.sort(key=lambda link: not link.posts.view(np.uint8).any())
    posts: dict[object, Array] = {}
    for link in joint:
        link.posts = posts.setdefault((link.pathway.projection.post, link.posts.dtype), link.posts)


def records_of(dtype: np.dtype, size: int, values: Mapping[str, Values]) -> Array:
    records = np.zeros(size, dtype)
    for name in values.keys() & set(dtype.names or ()):
        records[name] = values[name]
    return records
