import json
from dataclasses import replace

import numpy as np
import pytest
from mapper_graphs import CELL, FILLED, PACKET, STEP, SYNAPSE, all_copies, cells, edge, map_graph

import neurochip
from neurochip.compiler.targets import load_target
from neurochip.mapper import check_mapping, estimate, walk
from neurochip.mapper.checker import MappingFault
from neurochip.mapper.graph import Graph
from neurochip.model.cells import CurrExp, Poisson
from neurochip.model.connectivity import Listed
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.support.errors import ModelError, Refusal

SPINNAKER, LOIHI = load_target("spinnaker"), load_target("loihi")


def fed(rate, dt=1.0, **fields):
    """100 neurons hear 1,000 others, through 10 synapses from each."""
    nodes = [cells("in", 1000, rates=rate, most_per_core=100), cells("out", 100, rates=0, **fields)]
    sources = np.repeat(np.arange(1000), 10)
    return Graph(nodes, [edge(nodes, 0, 1, sources, np.arange(10_000) % 100)], dt)


def helpers(mapping):
    return [k for k, core in enumerate(mapping.cores) if core.role == "synapse"]


def test_a_spinnaker_core_is_priced_by_its_cycles():
    graph = fed(20.0)
    costs = estimate(map_graph(graph, SPINNAKER), graph)
    cycles = STEP + 100 * CELL + 20 * (PACKET + 10 * SYNAPSE) + 86 * FILLED
    assert costs.core_load[-1] == pytest.approx(cycles / 200_000, rel=0.08)
    assert (costs.real_time, costs.slowdown, costs.risks) == (True, 1, ())
    assert costs.synaptic_events == pytest.approx(200_000)
    assert costs.joules == pytest.approx(31.88, abs=0.05)


def test_loihi_s_energy_adds_up_by_operation():
    graph = fed(20.0)
    costs = estimate(map_graph(graph, LOIHI), graph)
    assert costs.energy["neurons"] == pytest.approx(1100 * 1000 * 81e-12)
    assert costs.energy["synapses"] == pytest.approx(200_000 * 23.6e-12)
    assert costs.time_needed < 0.01


def test_an_overloaded_core_is_named():
    graph = fed(400.0, synapse_cores=0, most_per_core=100)
    costs = estimate(map_graph(graph, SPINNAKER), graph)
    assert costs.slowdown == costs.busy_core_load.max() > costs.core_load.max() > 2
    assert [risk[:15] for risk in costs.risks] == ["1 core of 'out'"] * 2


def test_several_synapse_cores_are_refused_where_their_sum_could_wrap():
    with pytest.raises(Refusal, match="would wrap"):
        map_graph(fed(1.0, synapse_cores=2), SPINNAKER)


def test_a_packet_at_two_synapse_cores_counts_twice():
    graph = fed(1.0, synapse_cores=2, saturation="never")
    mapping = map_graph(graph, SPINNAKER)
    both = sum(1 << 6 + mapping.cores[k].processor for k in helpers(mapping))
    route = mapping.tables.route
    route = np.where(route & both, route | both, route)
    broken = replace(mapping, tables=replace(mapping.tables, route=route))
    assert np.all(all_copies(walk(broken, graph), graph) == 2)
    with pytest.raises(MappingFault, match="two synapse cores"):
        check_mapping(broken, graph)


def driven(size=50):
    everyone = np.arange(size)
    populations = [
        Population("noise", size, Poisson(rate=np.linspace(0, 200, size))),
        Population("cells", size, CurrExp()),
        Population("after", size, CurrExp()),
    ]
    projections = [
        Projection("noise", "cells", Listed(everyone, everyone, 2.0, 1.0)),
        Projection(
            "cells", "after", Listed(np.repeat(everyone[-10:], size // 10), everyone, 0.5, 1.0)
        ),
    ]
    return Network(populations, projections)


@pytest.mark.parametrize("target", ["spinnaker", "loihi"])
def test_a_recording_gives_the_events_that_the_emulator_counted(target):
    program = neurochip.compile(driven(), target, neurons_per_core=4)
    assert [node.saturation for node in program.graph.nodes[1:]] == ["possible", "never"]
    recording = neurochip.run(program, duration=500.0)
    costs = program.estimate(recording)
    assert costs.synaptic_events == pytest.approx(2 * recording.traffic.sent)
    assert costs.link_packets == pytest.approx(2 * recording.traffic.packets_per_link.sum())
    assert json.loads(json.dumps(costs.to_dict()))["basis"] == "measured rates"
    spikes_only = program.estimate(replace(recording, spike_counts={}))
    assert spikes_only.synaptic_events == pytest.approx(costs.synaptic_events)
    assert program.estimate().synaptic_events == pytest.approx(50 * 100 + 50 * 10)
    with pytest.raises(ModelError, match="not of this network"):
        neurochip.compile(driven(60), target, activity=recording)
