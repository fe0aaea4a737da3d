"""What holds for every family and placer."""

import io
from dataclasses import replace

import numpy as np
import pytest
from mapper_damage import damaged
from mapper_graphs import all_copies, cells, edge, from_arrays, map_graph, mixed, recurrent

from neurochip.compiler.targets import load_target
from neurochip.mapper import check_mapping, walk
from neurochip.mapper.checker import MappingFault
from neurochip.mapper.graph import Graph, Node
from neurochip.mapper.place import PLACERS
from neurochip.mapper.resources import Use
from neurochip.mapper.storage import to_arrays
from neurochip.model.connectivity import Transformed
from neurochip.support.errors import ModelError, Refusal


@pytest.fixture(params=["spinnaker", "loihi", "loihi2"])
def target(request):
    return load_target(request.param)


@pytest.mark.parametrize("placer", PLACERS)
@pytest.mark.parametrize("seed", range(8))
def test_every_synapse_gets_its_packet_once(target, placer, seed):
    graph = mixed(seed, min(target.longest_delay, [20, 150, 700, 4096][seed % 4]))
    mapping = map_graph(graph, target, placer=placer, seed=seed)
    check_mapping(mapping, graph)
    assert np.all(all_copies(walk(mapping, graph), graph) == 1)


@pytest.mark.parametrize("nodes", [[], [cells("lone", 3)], [Node("input", 3, "spike_array")]])
def test_networks_without_synapses(target, nodes):
    graph = Graph(nodes, [], 1.0)
    mapping = from_arrays(to_arrays(map_graph(graph, target)), graph, target)
    traffic = walk(mapping, graph).traffic([np.ones(3, int) for _ in nodes])
    assert traffic.spikes_per_core.tolist() == [3] * len(mapping.cores)
    assert not traffic.packets_per_core.any() and not traffic.packets_per_link.any()
    assert len(mapping.chips) == len(mapping.cores)


@pytest.mark.parametrize("most", [7, 48, 256])
def test_the_limit_of_neurons_per_core_is_kept(target, most):
    mapping = map_graph(recurrent(1025, 10, most_per_core=most), target)
    assert max(core.neurons.size for core in mapping.cores) <= most
    assert len(mapping.cores) == -(-820 // most) - (-205 // most)


def test_random_placement_follows_its_seed(target):
    graph = recurrent(200, 5, most_per_core=10)
    first, again, other = (
        [core.router for core in map_graph(graph, target, placer="random", seed=seed).cores]
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_fixed_machine_is_refused_with_its_numbers(target):
    cores = {"spinnaker": 15, "loihi": 128, "loihi2": 120}[target.name]
    assert len(map_graph(Graph([cells("a", cores, most_per_core=1)], [], 1), target).chips) == 1
    graph = Graph([cells("a", cores + 1, most_per_core=1)], [], 1.0)
    assert len(map_graph(graph, target).chips) == 2
    with pytest.raises(Refusal, match=f"needs {cores + 1} cores, and the machine has {cores}"):
        map_graph(graph, target, machine="1chip")


def test_a_delay_out_of_reach_is_refused_by_name(target):
    nodes = [cells("a", 10)]
    longest = target.longest_delay
    map_graph(Graph(nodes, [edge(nodes, 0, 0, [0], [1], longest)], 1.0), target)
    with pytest.raises(Refusal, match=f"(?s)'a -> a'.*{longest + 1:,} steps.*{longest:,}"):
        map_graph(Graph(nodes, [edge(nodes, 0, 0, [0], [1], longest + 1)], 1.0), target)


def test_a_misspelt_placer(target):
    with pytest.raises(ModelError, match="Did you mean 'random'"):
        map_graph(recurrent(10, 1), target, placer="randon")


def test_every_version_of_a_projection_is_carried(target):
    nodes = [cells("a", 40, most_per_core=10)]
    first, second = edge(nodes, 0, 0, [0, 1], [5, 15]), edge(nodes, 0, 0, [20, 30], [5, 15], 50)
    graph = Graph(nodes, [first, second], 1.0)
    assert all_copies(walk(map_graph(graph, target), graph), graph).tolist() == [1] * 4
    once, twice = (map_graph(Graph(nodes, [first] * n, 1.0), target) for n in (1, 2))
    assert once.fullest == twice.fullest


def test_a_large_network_is_streamed_once(target):
    graph, passes = recurrent(2000, 510), []
    edges = [
        replace(e, synapses=Transformed(e.synapses, lambda block: passes.append(1) or block))
        for e in graph.edges
    ]
    mapping = map_graph(replace(graph, edges=edges, slowdown=2), target, placer="nearby")
    assert len(passes) == len(edges)
    check_mapping(mapping, graph)


def test_damage_loses_exactly_the_synapses_of_one_core(target):
    graph = recurrent(300, 20, 60, most_per_core=50)
    mapping = map_graph(graph, target, placer="random")
    broken, core = damaged(mapping, 2), mapping.cores[2]
    spared = [
        (e.post != core.node) | ~np.isin(e.synapses.gather().post, core.neurons)
        for e in graph.edges
    ]
    assert np.array_equal(all_copies(walk(broken, graph), graph), np.concatenate(spared))
    with pytest.raises(MappingFault):
        check_mapping(broken, graph)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda a, b: {"router": b.router, "processor": b.processor}, "used twice"),
        (lambda a, b: {"processor": 200}, "may use"),
        (lambda a, b: {"chip": (9, 9)}, "another chip"),
        (lambda a, b: {"neurons": a.neurons[1:]}, "too few cores"),
        (lambda a, b: {"neurons": b.neurons}, "too few cores"),
        (lambda a, b: {"neurons": a.neurons + 1000}, "unknown neurons"),
        (lambda a, b: {"role": "poisson"}, "wrong role"),
        (lambda a, b: {"slots": 1}, "slots|delay core"),
        (lambda a, b: {"use": {**a.use, "things": Use(2, 1)}}, "2 of 1 things"),
        (lambda a, b: {"use": {k: Use(0, use.most) for k, use in a.use.items()}}, "states 0"),
    ],
)
def test_the_checker_finds_a_wrong_core(target, change, complaint):
    graph = recurrent(100, 10, 5, most_per_core=20)
    mapping = map_graph(graph, target)
    first, *rest = mapping.cores
    wrong = replace(mapping, cores=(replace(first, **change(first, rest[0])), *rest))
    with pytest.raises(MappingFault, match=complaint):
        check_mapping(wrong, graph)


def test_arrays_hold_the_whole_mapping(target):
    graph = mixed(2, min(target.longest_delay, 700))
    mapping, file = map_graph(graph, target, placer="random"), io.BytesIO()
    np.savez(file, **to_arrays(mapping))
    file.seek(0)
    read = from_arrays(np.load(file, allow_pickle=False), graph, target)
    for part in ("machine", "tables"):
        np.testing.assert_equal(vars(getattr(read, part)), vars(getattr(mapping, part)))
    np.testing.assert_equal(*([vars(core) for core in m.cores] for m in (read, mapping)))
    assert read.findings == mapping.findings


def test_damaged_arrays_are_one_error_or_are_safe_to_walk(target):
    graph = mixed(1, min(target.longest_delay, 150))
    arrays = to_arrays(map_graph(graph, target))
    spikes = [np.ones(node.size, int) for node in graph.nodes]
    for name, array in arrays.items():
        missing = {key: value for key, value in arrays.items() if key != name}
        for wrong in (missing, missing | {name: np.zeros(3)}, missing | {name: np.array("x")}):
            with pytest.raises(ModelError, match="stored mapping is damaged"):
                from_arrays(wrong, graph, target)
        if array.dtype.kind not in "iu":
            continue
        for wrong in (
            array[1:],
            array[::-1],
            ~array,
            array + np.int16(30_000),
            array.astype(np.uint64),
        ):
            try:
                mapping = from_arrays(arrays | {name: wrong}, graph, target)
            except ModelError:
                continue
            reach = walk(mapping, graph)
            assert all_copies(reach, graph).size == sum(e.count for e in graph.edges)
            assert reach.traffic(spikes).packets_per_link.size == len(mapping.machine.links)
