import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import neurochip as nc
from neurochip.zoo.experiment import Trial, run_experiment
from neurochip.zoo.laminar import streams, tasks, wiring
from neurochip.zoo.laminar.anatomy import INHIBITORY, population_sizes
from neurochip.zoo.laminar.circuit import circuit, laminar

HOMES = np.repeat(np.arange(6), population_sizes(560))


def wired(kind):
    return wiring.WIRINGS[kind](HOMES, np.random.default_rng(0))


def parts(network):
    return {(own.pre, own.post): own for own in network.projections}


def test_the_circuit_has_the_published_cells_and_synapses():
    network = laminar()
    assert [own.size for own in network.populations] == [134, 34, 89, 23, 224, 56, 40, 40]
    dynamic = [own for own in network.projections if own.dynamics]
    assert sum(own.synapses.pre.size for own in dynamic) == pytest.approx(42_523, rel=0.015)
    # 119.33 times the potential times 15.5862 nS, over the driving force.
    onto_l5 = parts(network)["L23I", "L5E"]
    assert onto_l5.receptor == "inhibitory"
    assert onto_l5.synapses.weight.mean() == pytest.approx(0.967, rel=0.05)
    assert onto_l5.synapses.weight.std() == pytest.approx(0.7 * 0.967, rel=0.1)
    assert parts(network)["L23E", "L5E"].synapses.weight.mean() == pytest.approx(0.0401, rel=0.02)
    assert np.median(parts(network)["L5E", "L5I"].dynamics.U) == pytest.approx(0.05, rel=0.1)
    assert [post for pre, post in parts(network) if pre == "stream 2"] == ["L23E"]
    for inputs, weight in (("patterns", 0.00685), ("rates", 0.0685)):
        fed = parts(laminar(inputs=inputs))["stream 1", "L4E"]
        assert fed.synapses.weight.mean() == pytest.approx(weight, rel=0.12)


@pytest.mark.parametrize("kind", ["amorphous", "degree-controlled"])
def test_rewiring_keeps_each_synapse_and_loses_the_layers(kind):
    data, control = wired("laminar"), wired(kind)
    assert np.array_equal(data.potential, control.potential)
    for before, after in ((data.pre, control.pre), (data.post, control.post)):
        assert np.array_equal(INHIBITORY[HOMES[before]], INHIBITORY[HOMES[after]])
        same_degrees = np.array_equal(np.sort(before), np.sort(after))
        assert same_degrees == (kind == "degree-controlled")
    joined = [len({*zip(HOMES[x.pre], HOMES[x.post], strict=True)}) for x in (data, control)]
    assert joined[0] == 20 and joined[1] > 30


def test_the_small_world_is_as_dense_as_the_data_and_more_clustered_than_chance():
    small, amorphous = wired("small-world"), wired("amorphous")
    assert small.pre.size == pytest.approx(42_523, rel=0.08)
    assert small.potential.min() > 0 and np.mean(small.pre < small.post) == pytest.approx(0.5, 0.05)

    def clustering(own):
        graph = nx.Graph(zip(own.pre.tolist(), own.post.tolist(), strict=True))
        return nx.average_clustering(graph, range(0, 560, 20)) / nx.density(graph)

    assert clustering(small) > 1.25 > clustering(amorphous)


def test_without_specificity_streams_and_readouts_reach_any_layer():
    built = circuit("degree-controlled-no-io")
    reached = [post for pre, post in parts(built.network) if pre == "stream 2"]
    assert reached == ["L23E", "L4E", "L5E"]
    assert built.readouts["L5E"]["L4E"].size and not circuit().readouts["L5E"]["L4E"].size


def test_the_controls_of_the_dynamics_keep_the_wiring():
    data, swapped, static = (parts(laminar(x)) for x in ("laminar", "random-dynamics", "static"))
    changed = 0
    for pair in (pair for pair, own in data.items() if own.dynamics):
        weight = data[pair].synapses.weight
        assert np.array_equal(swapped[pair].synapses.weight, weight)
        assert static[pair].dynamics is None
        assert np.allclose(static[pair].synapses.weight * 73, weight)
        changed += (
            abs(np.log(swapped[pair].dynamics.tau_rec.mean() / data[pair].dynamics.tau_rec.mean()))
            > 0.1
        )
    assert 9 < changed < 20


def test_the_rate_targets_are_those_of_the_spikes_on_the_grid():
    built = circuit(inputs="rates", trials=300, segments=1)
    reads, realised = built.streams.reads, []
    for label in ("stream 1", "stream 2"):
        times = built.network.population(label).cell.times
        realised.append(np.array([np.sum((times >= t - 15) & (times < t)) / 0.06 for t in reads]))
    assert np.allclose(built.streams.targets["ratio"], realised[0] / realised[1])
    assert np.allclose(built.streams.targets["squared difference"], np.subtract(*realised) ** 2)


@pytest.mark.parametrize(("task", "back"), [("last", 0), ("previous", 30)])
@pytest.mark.parametrize("stream", [0, 1])
def test_a_label_names_the_template_in_its_segment(task, back, stream):
    made = streams.patterns(40, 3, np.random.default_rng(0))
    spikes, shown = made.spikes[stream], set()
    for end, label in zip(made.reads - back, made.targets[f"{task} {stream + 1}"], strict=True):
        inside = (spikes.times >= end - 30) & (spikes.times < end)
        shown.add((label, tuple(sorted(spikes.neurons[inside]))))
    assert len(shown) == len({trains for _, trains in shown}) == 2


def test_kappa_is_that_of_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=200)
    answers = truth + random.normal(0, 0.7, 200) > 0.9
    assert tasks.kappa(answers, truth) == pytest.approx(cohen_kappa_score(answers, truth))
    assert tasks.kappa(np.ones(5, bool), np.ones(5, int)) == 0


@pytest.mark.parametrize(
    "wrong",
    [{"kind": "x"}, {"inputs": "x"}, {"neurons": 3}, {"trials": 0}, {"segments": 0}, {"dt": 2.0}],
)
def test_bad_parameters_are_named(wrong):
    with pytest.raises(nc.ModelError, match=next(iter(wrong))):
        laminar(**wrong)


def test_bad_settings_of_the_experiment_are_named():
    with pytest.raises(nc.ModelError, match="amorphous"):
        tasks.perform(Trial(), controls="amorfous")
    with pytest.raises(nc.ModelError, match="'test' is not valid"):
        tasks.perform(Trial(), test=0)


def test_the_laminar_circuit_remembers_and_the_amorphous_one_does_not(tmp_path):
    settings = {"controls": "amorphous", "training": 250, "test": 100}
    result = run_experiment(
        "laminar", ["generic", "loihi2"], quick=True, parameters=settings, threads=1
    )
    for side in (result["generic"].floats, result["generic"].chip):
        assert side["laminar: previous 1 from L23E"] > 0.75
        assert not side["amorphous: previous 1 from L23E"] > 0.75
        assert side["amorphous: all loss"] > 10
    assert not result["generic"].usage.approximations
    assert set(result["loihi2"].usage.approximations) == {
        "steady-state-weights",
        "mean-voltage-currents",
    }
    assert result["loihi2"].chip["laminar: other"] > 0.8
    result.save(tmp_path / "laminar.html")
