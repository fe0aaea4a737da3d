"""On SpiNNaker, a network takes the cores that it needs to keep up, and no more."""

from dataclasses import replace

import numpy as np
import pytest
from mapper_graphs import all_copies, cells, edge, limited, map_graph, random_edge, recurrent

import neurochip as nc
from neurochip.compiler.targets import load_target
from neurochip.mapper import core_loads, estimate, walk
from neurochip.mapper.graph import Graph, Node
from neurochip.mapper.pace import MARGIN

SPINNAKER = load_target("spinnaker")


def quick(dt=0.1, slowdown=None, size=1000, **fields):
    return replace(recurrent(size, 40, **fields), dt=dt, slowdown=slowdown)


def mapped(graph, target=SPINNAKER, **options):
    mapping = map_graph(graph, target, **options)
    return mapping, estimate(mapping, graph).time_needed


def roles(mapping):
    return [core.role for core in mapping.cores]


def spread(mapping):
    return [finding for finding in mapping.findings if finding.code == "spread"]


def test_cuba_overruns_on_its_fewest_cores_and_not_as_it_is_mapped_by_default():
    network = nc.load("cuba", duration=50.0)
    default, dense = nc.compile(network), nc.compile(replace(network, slowdown=10))
    run = nc.run(default)
    assert np.array_equal(run.spikes("exc").neurons, nc.run(dense).spikes("exc").neurons)
    overruns = [
        sum(loads.overrun.sum() for loads in core_loads(x.mapping, x.graph, run))
        for x in (default, dense)
    ]
    assert overruns == [0, 17 * 500]


@pytest.mark.parametrize("slowdown", [None, 0.7, 1.5])
def test_no_mapping_with_fewer_cores_keeps_the_margin(slowdown):
    graph = quick(slowdown=slowdown)
    mapping, needed = mapped(graph)
    assert needed * MARGIN <= (slowdown or 1)
    assert np.all(all_copies(walk(mapping, graph), graph) == 1)
    for width in (32, 50, 64, 80, 100, 128, 256):
        for helpers in (0, 1):
            other, needed = mapped(quick(most_per_core=width, synapse_cores=helpers))
            assert len(other.cores) >= len(mapping.cores) or needed * MARGIN > (slowdown or 1)


def test_a_network_that_keeps_up_is_not_spread():
    for graph in (quick(dt=1.0), quick(slowdown=10)):
        mapping, _ = mapped(graph)
        assert (roles(mapping), spread(mapping)) == (["neuron"] * 5, [])


def test_the_user_s_width_and_synapse_cores_stand():
    assert roles(mapped(quick(most_per_core=200))[0]).count("neuron") == 5
    mapping, needed = mapped(quick(synapse_cores=0))
    assert set(roles(mapping)) == {"neuron"} and needed < 1


def test_a_named_machine_is_filled_as_far_as_that_helps():
    graph = quick(size=2000)
    one, two, many = (mapped(graph, machine=f"{chips}chips") for chips in (1, 2, 20))
    assert len(one[0].cores) <= 15 < len(two[0].cores) <= 31
    assert mapped(replace(graph, slowdown=10))[1] > one[1] > two[1] > 1 > many[1]
    assert "still short of real time" in spread(two[0])[0].message


def test_fewer_cores_are_taken_where_the_routers_refuse_more():
    graph = quick(size=3000)
    free, _ = mapped(graph)
    tight, _ = mapped(graph, limited(SPINNAKER, router_entries=3))
    assert 13 < len(tight.cores) < len(free.cores)


@pytest.mark.parametrize(("saturation", "several"), [("never", True), ("possible", False)])
def test_several_synapse_cores_are_added_only_where_no_bit_can_change(saturation, several):
    nodes = [
        cells("in", 1000, rates=600.0, most_per_core=100),
        cells("out", 10, rates=0, saturation=saturation),
    ]
    graph = Graph(nodes, [random_edge(nodes, 0, 1, 1000, np.random.default_rng(0))], 1.0)
    mapping, _ = mapped(graph)
    served = [core.source for core in mapping.cores if core.role == "synapse"]
    assert served and (len(set(served)) < len(served)) == several


def test_cores_are_not_spent_on_what_sources_that_cannot_be_cut_would_undo():
    graph = quick()
    noise = Node("noise", 500, "poisson", generator_size=500, constants={"regime": 2})
    mapping, needed = mapped(replace(graph, nodes=[*graph.nodes, noise]))
    assert (len(mapping.cores), spread(mapping)) == (6, []) and needed > 2.5


def test_cores_that_keep_up_once_connected_neurons_are_together_are_not_spread():
    generator, nodes = np.random.default_rng(0), [cells("modules", 5120, rates=30.0)]
    sources, order = np.repeat(np.arange(5120), 20), generator.permutation(5120)
    targets = sources // 256 * 256 + generator.integers(256, size=sources.size)
    graph = Graph(nodes, [edge(nodes, 0, 0, order[sources], order[targets])], 1.0)
    assert len(mapped(graph, placer="nearby")[0].cores) > 20
    mapping, needed = mapped(graph)
    assert len(mapping.cores) == 20 and needed * MARGIN < 1
