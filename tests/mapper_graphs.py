"""Graphs for the mapper's tests."""

import numpy as np

from neurochip.compiler.registry import fabric_of
from neurochip.mapper import machine, pipeline, storage
from neurochip.mapper.graph import Edge, Graph, Node
from neurochip.model.connectivity import Held, Synapses

# The firmware's cycles, from slopes between runs of two sizes: for a step, an IF_curr_exp, each of
# its receptors that gets input, a packet with one row, and a static synapse.
STEP, CELL, FILLED, PACKET, SYNAPSE = 1280, 150, 20, 1412, 31


def cells(label, size, **fields):
    return Node(label, size, "neuron", receptors=2, **fields)


def edge(nodes, pre, post, sources, targets, delays=1, label=None, block=1 << 20):
    sources, targets = np.asarray(sources, np.int32), np.asarray(targets, np.int32)
    delays = np.broadcast_to(np.asarray(delays, np.int32), sources.shape)
    columns = sources, targets, np.broadcast_to(np.uint16(1), sources.shape), delays
    blocks = tuple(
        Synapses(*(column[start : start + block] for column in columns))
        for start in range(0, sources.size, block)
    )
    return Edge(
        label or f"{nodes[pre].label} -> {nodes[post].label}",
        pre,
        post,
        Held(blocks),
        sources.size,
        int(delays.max(initial=1)),
        np.bincount(targets, minlength=nodes[post].size),
        weight_bits=8,
    )


def random_edge(nodes, pre, post, count, generator, longest_delay=1, ordered=True, **options):
    sources = generator.integers(nodes[pre].size, size=count)
    targets = generator.integers(nodes[post].size, size=count)
    delays = generator.integers(1, longest_delay + 1, size=count)
    return edge(
        nodes, pre, post, np.sort(sources) if ordered else sources, targets, delays, **options
    )


def recurrent(size, fan_out, longest_delay=1, seed=0, **fields):
    """Four excitatory cells to one inhibitory, connected at random."""
    generator = np.random.default_rng(seed)
    nodes = [cells("exc", size * 4 // 5, **fields), cells("inh", size // 5, **fields)]
    edges = [
        random_edge(nodes, pre, post, a.size * b.size * fan_out // size, generator, longest_delay)
        for pre, a in enumerate(nodes)
        for post, b in enumerate(nodes)
    ]
    return Graph(nodes, edges, 1.0)


def all_copies(reach, graph):
    return np.concatenate(
        [np.zeros(0, np.uint8)]
        + [
            reach.copies(edge.pre, edge.post, block)
            for edge in graph.edges
            for block in edge.synapses.blocks()
        ]
    )


def mixed(seed, longest_delay):
    """A few populations of each role and of odd sizes, with projections in any order."""
    generator = np.random.default_rng(seed)
    nodes = [
        cells(f"cells {k}", int(size), most_per_core=generator.choice([None, 7, 48, 129]))
        for k, size in enumerate(generator.choice([1, 2, 65, 129, 257, 400], 3))
    ]
    nodes += [Node("noise", 300, "poisson", generator_size=120), Node("input", 77, "spike_array")]
    edges = [
        random_edge(
            nodes,
            int(generator.integers(5)),
            int(generator.integers(3)),
            int(generator.choice([0, 3, 1500])),
            generator,
            int(generator.integers(1, longest_delay + 1)),
            ordered=k % 2,
            label=f"projection {k}",
            block=400,
        )
        for k in range(7)
    ]
    return Graph(nodes, edges, 1.0)


def limited(target, **limits):
    return target.model_copy(update={"limits": target.limits | limits})


def map_graph(graph, target, **options):
    return pipeline.map_graph(graph, target, fabric_of(target), **options)


def from_arrays(arrays, graph, target):
    return storage.from_arrays(arrays, graph, target, fabric_of(target))


def named_machine(target, name):
    return machine.named_machine(target, fabric_of(target).machines, name)


def machine_holding(target, cores):
    machines = fabric_of(target).machines
    return machines.build(target, machines.size_holding(target, cores))
