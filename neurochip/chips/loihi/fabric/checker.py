"""Loihi's rules."""

import math

import numpy as np

from neurochip.chips.loihi.fabric.tables import AxonTables
from neurochip.mapper.checker import homes, require, require_offsets, require_stated, where
from neurochip.mapper.graph import Edge, Graph
from neurochip.mapper.mapping import Mapping
from neurochip.support.arrays import Array


def check_layout(mapping: Mapping, tables: AxonTables, graph: Graph) -> None:
    limits, cores = mapping.target.limits, mapping.cores
    first = np.cumsum([0, *(node.size for node in graph.nodes)])
    require_offsets(
        tables.output_start, first[-1], "output axons", tables.output_core, tables.output_axon
    )
    require_offsets(tables.input_start, len(cores), "input axons", tables.input_sender)
    outputs, inputs = np.diff(tables.output_start), np.diff(tables.input_start)
    if mapping.machine.faults:
        _check_paths(mapping, tables, graph)
    longest = [1] * len(graph.nodes)
    for edge in graph.edges:
        longest[edge.post] = max(longest[edge.post], edge.longest_delay if edge.count else 1)
    for core, input_axons in zip(cores, inputs, strict=True):
        name, node = where(core), graph.nodes[core.node]
        require(core.role == "neuron", f"{name} holds no neurons")
        require(core.slots >= longest[core.node] + limits["spare_slots"], f"{name} lacks slots")
        compartments = core.neurons.size * node.compartments
        helpers = core.neurons.size * node.helpers.cells
        counted = {
            "compartments": compartments + helpers,
            "accumulators": compartments * core.slots + helpers * limits["least_slots"],
            "input_axons": input_axons + helpers,
            "output_axons": outputs[first[core.node] + core.neurons].sum() + helpers,
            "synapse_words": core.use.get("synapse words", (0,))[0],
        }
        for kind, ids in (("profiles", node.profiles), ("thresholds", node.thresholds)):
            if kind in limits and ids is not None:
                counted[kind] = len(set(ids[core.neurons].ravel().tolist()))
        for kind, count in counted.items():
            require(count <= limits.get(kind, count), f"{name} takes {count} {kind}")
        if memory := limits.get("memory"):
            kinds = ("compartment", "accumulator", "input_axon", "output_axon")
            taken = sum(memory[kind] * counted[f"{kind}s"] for kind in kinds)
            taken += 8 * counted["synapse_words"]
            require(taken <= memory["bytes"], f"{name} takes {taken} bytes")


def _check_paths(mapping: Mapping, tables: AxonTables, graph: Graph) -> None:
    """No leg of a packet's way, along x and then y, has a dead link in it."""
    machine = mapping.machine
    # How many eastward, and northward, links are dead before each tile of its row or column.
    dead = np.zeros((2, *machine.routers.max(axis=0) + 2), int)
    x, y = machine.routers.T
    dead[0, x + 1, y], dead[1, x, y + 1] = (machine.neighbours[:, :2] < 0).T
    east, north = dead[0].cumsum(axis=0), dead[1].cumsum(axis=1)
    home = np.concatenate([homes(mapping, graph, node) for node in range(len(graph.nodes))])
    routers = np.array([core.router for core in mapping.cores], int)
    for k, core in enumerate(mapping.cores):
        senders = home[tables.input_sender[tables.input_start[k] : tables.input_start[k + 1]]]
        entry = np.argmax(machine.router_chip == machine.router_chip[core.router])
        x, y = machine.routers[np.where(senders < 0, entry, routers[senders])].T
        to_x, to_y = machine.routers[core.router]
        clear = (east[x, y] == east[to_x, y]) & (north[to_x, y] == north[to_x, to_y])
        require(clear.all(), f"packets to {where(core)} cross a dead link")


def check_synapses(mapping: Mapping, tables: AxonTables, graph: Graph) -> None:
    count = len(mapping.cores)
    first = np.cumsum([0, *(node.size for node in graph.nodes)])
    sender = np.repeat(np.arange(first[-1]), np.diff(tables.output_start))
    core, axon = tables.output_core, tables.output_axon.astype(np.int64)
    require(np.all((core >= 0) & (core < count)), "an output axon names no core")
    exists = (axon >= 0) & (axon < np.diff(tables.input_start)[core])
    require(np.all(exists), "an output axon names no input axon")
    held = tables.input_sender[tables.input_start[core] + axon]
    require(np.array_equal(held, sender), "an output axon names another sender's synapses")
    carried = np.sort(sender * count + core)
    require(np.all(np.diff(carried)), "a sender has two axons to one core")

    words: dict[str, Array] = {}
    learning = np.zeros(0, np.int64)
    for edge in graph.edges:
        synapses = edge.synapses.gather()
        size = graph.nodes[edge.post].size
        pairs, repeats = np.unique(
            synapses.pre.astype(np.int64) * size + synapses.post, return_counts=True
        )
        home = homes(mapping, graph, edge.post)
        codes = (first[edge.pre] + pairs // size) * count + home[pairs % size]
        rows, neurons = np.unique(codes, return_counts=True)
        require(np.isin(rows, carried).all(), f"a synapse of {edge.label!r} has no axon")
        if edge.plastic:
            learning = np.union1d(learning, rows)
        twice = repeats > 1
        lengths = neurons.copy()
        np.add.at(lengths, np.searchsorted(rows, codes[twice]), repeats[twice] - 1)
        taken = _words(mapping, graph, edge, rows % count, lengths, lengths == neurons)
        if edge.kernel and edge.count and mapping.target.limits.get("shares_kernels"):
            taken = _kernel_words(mapping, edge, home, *edge.kernel)
        words[edge.label] = np.maximum(words.get(edge.label, 0), taken)
    for own, total in zip(mapping.cores, sum(words.values(), np.zeros(count)), strict=True):
        inner = own.neurons.size * graph.nodes[own.node].helpers.synapses
        require_stated(own, "synapse words", int(total) + inner)
    limits = mapping.target.limits
    if "input_axons" in limits and learning.size:
        further = limits.get("learning_axons", 1) - 1
        extra = further * np.bincount(learning % count, minlength=count)
        for own, axons in zip(mapping.cores, np.diff(tables.input_start) + extra, strict=True):
            require_stated(own, "input axons", axons)


def _kernel_words(mapping: Mapping, edge: Edge, home: Array, channels: int, weights: int) -> Array:
    """A core holds the kernel of each channel that it has a neuron of."""
    limits = mapping.target.limits
    block, header = limits["block_synapses"], limits["block_header_bits"]
    bits = edge.weight_bits + math.ceil(math.log2(edge.longest_delay))
    words = sum(
        math.ceil((header + min(block, weights - start) * bits) / 64)
        for start in range(0, weights, block)
    )
    holders = np.concatenate([np.unique(row) for row in home.reshape(channels, -1)])
    return words * np.bincount(holders, minlength=len(mapping.cores))


def _words(
    mapping: Mapping, graph: Graph, edge: Edge, core: Array, lengths: Array, distinct: Array
) -> Array:
    """The words that each core needs for a projection's rows, each in its shorter form."""
    limits = mapping.target.limits
    size = np.array([own.neurons.size for own in mapping.cores])[core]
    index = np.ceil(np.log2(size * graph.nodes[edge.post].compartments))
    plain = edge.weight_bits + math.ceil(math.log2(edge.longest_delay))
    plain += limits.get("tag_bits", 0) if edge.plastic else 0
    indexed = plain + np.maximum(index, limits["least_index_bits"])
    dense = distinct & (size * plain < lengths * indexed)
    bits = np.where(dense, plain, indexed)
    block, header = limits["block_synapses"], limits["block_header_bits"]
    full, rest = np.divmod(np.where(dense, size, lengths), block)
    words = full * np.ceil((header + block * bits) / 64)
    words += (rest > 0) * np.ceil((header + rest * bits) / 64)
    return np.bincount(core, words, len(mapping.cores))
