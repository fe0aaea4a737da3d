"""Which cores each spike goes to, and the row of synapses that it finds on each."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.compiler.program import Program
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.imperfect.records import CORE, KEY, RECEIVER, ROW, SYNAPSE, WAITING_STEPS
from neurochip.engines.cpu.kernels.sorting import take_places
from neurochip.engines.cpu.layout import Layout
from neurochip.mapper.mapping import Core, MulticastReach
from neurochip.model.connectivity import Synapses
from neurochip.support.arrays import Array

_NANOSECONDS = 1e9
_PRICES = "step", "spike", "packet", "row", "synapse", "plastic"


@dataclass(frozen=True, eq=False)
class PacketTables:
    """`records` describes most of these, and `SynapseTable` the `degrees` of static synapses.

    `parts` has the `part` of each neuron's core.
    """

    cores: Array
    members: Array
    keys: Array
    streams: Array
    receivers: Array
    rows: Array
    synapses: Array
    parts: Array
    degrees: Array


def packet_tables(
    circuit: Circuit, layout: Layout, carriage: Carriage, timed: bool
) -> PacketTables:
    """Without prices, unless the cores are `timed`."""
    program = carriage.program
    cores, members = _cores(program, circuit, layout)
    if timed:
        _price(cores, program)
    keys, arrivals = _keys(carriage, cores, layout)
    streams, receivers, places = _receivers(program, cores, keys, arrivals)
    widths = (places.max(axis=1, initial=-1) + 1)[keys["stream"]]
    keys["first_row"] = np.cumsum(widths) - widths
    home = keys["core"][: layout.neurons]

    def rows_of(pathway: Pathway, block: Synapses) -> tuple[Array, Array]:
        """The row of each synapse, or -1 if no packet gets there, and the delay that is left."""
        core = home[block.post + layout.first[pathway.projection.post]]
        stage, delay = np.divmod(block.delay.astype(np.int32) - 1, slots[core])
        key = stage * layout.neurons + block.pre + layout.first[pathway.projection.pre]
        place = places[stream[key], core]
        # A dose of dopamine is never skipped.
        delay = slots[core] if pathway.modulates else delay + 1
        return np.where(place < 0, -1, first_row[key] + place), delay

    slots, stream, first_row = (
        np.ascontiguousarray(x, np.int32)
        for x in (cores["slots"], keys["stream"], keys["first_row"])
    )
    rows, synapses, degrees = _rows(circuit, layout, carriage, int(widths.sum()), rows_of)
    parts = cores["part"][home]
    return PacketTables(cores, members, keys, streams, receivers, rows, synapses, parts, degrees)


def _cores(program: Program, circuit: Circuit, layout: Layout) -> tuple[Array, Array]:
    """Those of a population that the timeline has not added yet have a `population` of -1."""
    planned, nodes = program.mapping.cores, program.graph.nodes
    cores, members = np.zeros(len(planned), CORE), [np.zeros(0, np.int64)]
    positions, parts, held = {x: k for k, x in enumerate(circuit.groups)}, [0] * len(nodes), 0
    for core, plan in zip(cores, planned, strict=True):
        label = nodes[plan.node].label
        core["population"], core["slots"] = positions.get(label, -1), plan.slots
        if label not in positions:
            continue
        core["size"] = plan.neurons.size * (plan.role != "synapse")
        if plan.holds_neurons:
            core["part"], parts[plan.node] = parts[plan.node], parts[plan.node] + 1
        elif plan.role == "delay":
            core["stages"], core["first"], held = plan.stages, held, held + plan.neurons.size
            members.append(plan.neurons + layout.first[label])
    served = _served(planned)
    cores["part"] = cores["part"][served]
    cores["served"] = np.where(served == np.arange(served.size), -1, served)
    return cores, np.concatenate(members)


def _served(cores: tuple[Core, ...]) -> Array:
    """For a synapse core its neuron core, and for any other itself."""
    return np.array([x.source if x.role == "synapse" else k for k, x in enumerate(cores)], int)


def _price(cores: Array, program: Program) -> None:
    """Fill in what each core's work takes, and how much of it can wait."""
    mapping = program.mapping
    assert mapping.fabric.longest_queues
    prices, running = (
        mapping.fabric.costs.prices(mapping.cores, program.graph),
        cores["population"] >= 0,
    )
    for name, seconds in zip(_PRICES, prices, strict=True):
        cores[f"{name}_price"] = np.rint(seconds * running * _NANOSECONDS)
    cores["outbox_size"] = cores["size"] * np.maximum(cores["stages"], 1) * (WAITING_STEPS + 1)
    # One place of a queue stays empty.
    cores["queue_size"] = mapping.fabric.longest_queues(mapping) - 1
    for ring in ("outbox", "queue"):
        cores[ring] = np.cumsum(cores[f"{ring}_size"]) - cores[f"{ring}_size"]


def _keys(carriage: Carriage, cores: Array, layout: Layout) -> tuple[Array, Array]:
    """Also how often a packet of each stream reaches each core. The last stream reaches none."""
    program, reach = carriage.program, cast(MulticastReach, carriage.reach)
    keys = np.zeros((cores["stages"].max(initial=0) + 1, layout.neurons), KEY)
    keys["stream"], arrivals = -1, np.zeros((1, cores.size), np.uint8)
    for at, (core, plan) in enumerate(zip(cores, program.mapping.cores, strict=True)):
        if not core["size"]:
            continue
        streams, arrivals = reach.receivers(plan.node)
        neurons = plan.neurons + layout.first[program.graph.nodes[plan.node].label]
        stages = np.arange(1, plan.stages + 1) if plan.stages else np.zeros(1, int)
        own = np.zeros((stages.size, neurons.size), KEY)
        own["core"], own["member"] = at, np.arange(neurons.size)
        own["stream"] = streams[np.ix_(stages, plan.neurons)]
        turns = np.arange(1, own.size + 1).reshape(own.shape)
        own["offset"] = core["step_price"] * turns // own.size
        keys[np.ix_(stages, neurons)] = own
    keys["stream"] %= len(arrivals)
    return keys.ravel(), arrivals * (cores["population"] >= 0)


def _receivers(
    program: Program, cores: Array, keys: Array, arrivals: Array
) -> tuple[Array, Array, Array]:
    """Where each stream's receivers start; those; and its row on each neuron core, or -1."""
    planned, (stream, core) = program.mapping.cores, np.nonzero(arrivals)
    served, roles = _served(planned), np.array([x.role for x in planned])
    has_rows = (roles == "neuron") | (roles == "synapse")
    has_rows[served[roles == "synapse"]] = False
    reached = np.zeros(arrivals.shape, bool)
    reached[stream[has_rows[core]], served[core[has_rows[core]]]] = True
    places = np.where(reached, np.cumsum(reached, axis=1, dtype=np.int32) - 1, -1)
    senders = np.zeros(len(arrivals), int)
    senders[keys["stream"]] = keys["core"]
    sources = np.array([x.source if x.role == "delay" else -1 for x in planned], int)
    receivers = np.zeros(stream.size, RECEIVER)
    receivers["core"], receivers["copies"] = core, arrivals[stream, core]
    receivers["row"] = np.where(has_rows[core], places[stream, served[core]], -1)
    receivers["row"][sources[core] == senders[stream]] = 0
    return stream.searchsorted(np.arange(len(arrivals) + 1)), receivers, places


def _rows(
    circuit: Circuit, layout: Layout, carriage: Carriage, count: int, rows_of: Any
) -> tuple[Array, Array, Array]:
    """Plastic synapses, and those of other MPI ranks, are there with a weight of 0.

    So every rank knows what each row costs, and which of its synapses a late packet misses.
    """
    sizes, rows = np.zeros(count + 1, np.int64), np.zeros(count + 1, ROW)
    degrees, found = np.zeros((3, layout.neurons), np.int64), []
    for pathway in circuit.pathways.values():
        pre, post = (
            layout.span(circuit.groups[x])
            for x in (pathway.projection.pre, pathway.projection.post)
        )
        own, first = layout.own_part(post), pathway.receptor * layout.neurons + post.start
        for block in pathway.synapses.blocks():
            row, delay = rows_of(pathway, block)
            synapses, kept = np.zeros(row.size, SYNAPSE), row >= 0
            synapses["target"], synapses["delay"] = block.post + first, delay
            if not pathway.plastic and row.size:
                here = (block.post >= own.start) & (block.post < own.stop)
                synapses["weight"], copies = block.weight * here, carriage(pathway, block)
                for total, each in zip(degrees, (1, copies, copies == 0), strict=True):
                    counts = np.bincount(block.pre, here * each, pre.stop - pre.start)
                    total[pre] += counts.astype(np.int64)
            row, synapses = (row, synapses) if kept.all() else (row[kept], synapses[kept])
            if row.size:
                low, counts = row.min(), np.bincount(row - row.min())
                sizes[low : low + counts.size] += counts
                if pathway.plastic:
                    rows["plastic"][low : low + counts.size] += counts.astype(np.uint32)
                found.append((row, synapses))
    rows["start"] = cursors = np.cumsum(sizes) - sizes
    ordered = np.empty(sizes.sum(), SYNAPSE)
    while found:
        row, synapses = found.pop()
        take_places(row.astype(np.int64), cursors, places := np.empty(row.size, np.int64))
        ordered.view(np.uint64)[places] = synapses.view(np.uint64)
    return rows, ordered, degrees
