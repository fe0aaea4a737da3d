"""The NEF experiments, reduced, each with its control."""

import sys

import numpy as np
import pytest

import neurochip as nc
from neurochip.formats.recipes import Resources
from neurochip.loading import open_model
from neurochip.zoo import MODELS, nef
from neurochip.zoo.experiment import Trial, run_experiment
from neurochip.zoo.nef import accuracy, memory, pointers, queries, recall, responses, steps


@pytest.fixture
def nengo():
    return pytest.importorskip("nengo")


def scores(module, target, **parameters):
    return module.perform(Trial("chip", target, quick=True), **parameters).scores


@pytest.mark.parametrize("name", [model.name for model in nef.MODELS])
def test_without_nengo_the_error_says_how_to_get_it(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "nengo", None)
    with pytest.raises(nc.Refusal, match='pip install "nengo'):
        MODELS[name].build()
    with pytest.raises(nc.Refusal, match='pip install "nengo'):
        run_experiment(name)


def test_error_falls_with_cells_only_if_they_differ(nengo):
    found = scores(accuracy, "loihi2")
    assert found["total"] < -0.9 < -0.2 < found["alike"]
    assert found["curves"] < 10


def test_each_circuit_follows_its_equation_unless_it_is_cut(nengo):
    found = scores(responses, "spinnaker")
    bounds = dict.fromkeys(["channel", "addition", "integrator", "controlled"], 0.1)
    for name, most in (bounds | {"product": 0.2, "detuning": 3}).items():
        assert found[name] < most < found[f"{name}, cut"], name


def test_the_rules_cycle_and_close_choices_take_longer(nengo):
    found = scores(steps, "loihi2")
    assert found["cycles"] >= 3 > found["cut"]
    assert 28 < found["step"] < 50
    assert found["latency 1"] < found["latency 0.4"] < found["latency 0.1"] < 50


def test_a_skipped_rule_ends_the_count_of_cycles():
    order = np.arange(17) % 5
    times, chosen = steps.steps_of(np.repeat(np.eye(5)[order], 30, axis=0))
    assert np.array_equal(times, 30 * np.arange(17))
    assert [steps.cycles_of(x) for x in (chosen, chosen[:15], np.delete(chosen, 7))] == [3, 2, 1]


def test_a_scene_answers_about_the_right_object(nengo):
    found = scores(queries, "spinnaker", dimensions=16)
    assert min(found["scene"], found["unbound"]) > 0.9 > found["swapped"]
    assert (found["right"], found["other"]) == (100, 0)


def test_binding_is_circular_convolution_and_the_inverse_undoes_it():
    a, b = pointers.unitary(2, 7, np.random.default_rng(0))
    summed = [sum(a[j] * b[(k - j) % 7] for j in range(7)) for k in range(7)]
    assert np.allclose(pointers.bound(a, b), summed)
    assert np.allclose(pointers.bound(np.array(summed), pointers.inverse(b)), a)


@pytest.mark.parametrize("feedback", [1, 0])
def test_short_lists_outlast_the_delay_only_with_feedback(nengo, feedback):
    plan = memory.schedule([2, 2])
    model = memory.memory(plan, dimensions=24, neurons=60, feedback=feedback)
    assert recall.recalled(Trial("chip", "loihi2"), model, plan)[1][2].mean() == feedback


def test_a_sum_of_more_cells_than_a_loihi_core_can_hear_arrives_whole(nengo):
    from neurochip.nengo import Simulator

    values = np.linspace(-0.2, 1, 21)
    with nengo.Network(seed=0) as network:
        parts, total = nengo.networks.EnsembleArray(210, 21), nengo.Ensemble(100, 1)
        nengo.Connection(nengo.Node(values), parts.input)
        nengo.Connection(parts.output, total, transform=np.full((1, 21), 2 / 21))
        probe = nengo.Probe(total)
    with Simulator(network, target="loihi") as running:
        running.run(0.15)
    assert running.data[probe][50:].mean() == pytest.approx(2 * values.mean(), abs=0.05)


def test_transforms_that_cancel_leave_no_synapses(nengo):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    with nengo.Network(seed=0) as network:
        first, second = (nengo.networks.EnsembleArray(20, 4) for _ in range(2))
        between = nengo.Node(size_in=4)
        nengo.Connection(first.output, between, transform=turn)
        nengo.Connection(between, second.input, None, transform=turn.T)
    assert Resources.of(nc.compile(nc.load(network), target="spinnaker")).synapses == 4 * 20 * 20


def test_an_integrator_that_is_driven_past_its_radius_falls_back_as_in_nengo(nengo):
    from neurochip.nengo import Simulator

    with nengo.Network(seed=0) as network:
        push, states = nengo.Node(lambda t: 0.5 * (t < 0.4)), []
        for state in (nengo.Ensemble(100, 1) for _ in range(20)):
            nengo.Connection(push, state, 0.1)
            nengo.Connection(state, state, 0.1)
            states.append(nengo.Probe(state, synapse=0.03))
    with Simulator(network, target="loihi2") as running:
        running.run(1.2)
    assert all(0.85 < running.data[state][-1] < 1.05 for state in states)


def test_a_built_in_model_is_made_for_the_chosen_chip_and_duration(nengo):
    made = open_model("nef-dynamics", choose=lambda _: {"target": "loihi2"}, duration=2500).model
    assert made.duration == 2500
    assert made.population("input").cell.times.max() > 2490
    assert any(each.keep_sums for each in made.tuning.values())


def test_a_seed_that_nengo_cannot_take_is_named(nengo):
    with pytest.raises(nc.ModelError, match="the seed is 4294967296"):
        nc.load("nef-dynamics", seed=2**32)
