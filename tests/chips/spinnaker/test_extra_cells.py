"""The cells of sPyNNaker's `extra_models`: what they mean, and what does not change them."""

from dataclasses import replace

import numpy as np
import pytest
from networks import differing

import neurochip as nc

SIZE, STEPS = 300, 200
RUNGS = [("spinnaker", "emulator"), ("spinnaker", "float"), ("generic", "float")]
# At -50 mV and 0 mV, cells that stay there, and their chance of a spike in a step of 1 ms.
HELD = {"v_rest": -50.0, "v_reset": -50.0, "tau_refrac": 0.0}
CHANCES = {
    "soft threshold": (
        nc.StochasticCondExp(**HELD, v_thresh=-52.0, du_th=2.0, tau_th=2.0),
        0.8 * -np.expm1(-np.e / 20),
    ),
    "fixed": (nc.StochasticCurrDelta(**HELD, v_thresh=-51.0, p_thresh=0.3), 0.3),
    # It is on for 4 steps, of which it draws in one.
    "exponential": (nc.StochasticExp(tau=4.0, bias=-1.0), 4 / 8 / (1 + 3 / 8)),
    "summing": (nc.StochasticExpIF(tau=0.6, bias=-1.5), 0.6 * 2**-1.5),
    "sigmoid": (nc.StochasticSigmoid(alpha=0.5, bias=2.0), 0.25),
}


def alone(cell, size=SIZE, **options):
    cells = nc.Population("cells", size, cell, record=("spikes", "v"), **options)
    return nc.Network([cells], dt=1.0, timeline=[nc.Run(STEPS)])


def fed(cell, inputs, record=("spikes", "v")):
    """`inputs` has the times and the weight for each receptor."""
    populations, projections = [nc.Population("cells", 1, cell, record=record)], []
    for receptor, (times, weight) in inputs.items():
        populations.append(nc.Population(receptor, 1, nc.SpikeArray.from_trains([times])))
        synapse = nc.Listed([0], [0], weight, 1.0)
        projections.append(nc.Projection(receptor, "cells", synapse, receptor))
    return nc.Network(populations, projections, dt=0.25, timeline=[nc.Run(60)])


def trace(network, variable, target, engine):
    run = nc.run(network, target=target, engine=engine)
    return run.trace("cells", variable).values[: round(network.duration / network.dt), 0]


@pytest.mark.parametrize("name", CHANCES)
@pytest.mark.parametrize(("target", "engine"), RUNGS)
def test_a_cell_fires_with_its_chance(name, target, engine):
    cell, chance = CHANCES[name]
    spikes = nc.run(alone(cell), target=target, engine=engine).spikes("cells")
    assert len(spikes) / SIZE / STEPS == pytest.approx(chance, rel=0.04)


def test_the_vendors_soft_threshold_fires_in_every_step_below_it():
    cell = replace(CHANCES["soft threshold"][0], v_thresh=-48.0)
    recording = nc.run(alone(cell, 4), scales="vendor")
    assert len(recording.spikes("cells")) == 4 * STEPS
    assert any("wrong sign" in x.message for x in recording.findings if x.severity == "warning")


@pytest.mark.parametrize(("target", "engine"), RUNGS)
def test_a_motion_detector_multiplies_by_the_first_current_at_its_trigger(target, engine):
    cell = nc.MotionDetector(tau_syn_E=20.0, tau_syn_E2=2.0, scaling_factor=3.0)
    # The first trigger comes too early, and the last before the one before it has died away.
    inputs = {"excitatory": ([1.0], 1.0), "excitatory2": ([0.0, 30.0, 34.0], 0.5)}
    current = trace(fed(cell, inputs, ["isyn_exc"]), "isyn_exc", target, engine)
    assert not current[:124].any()
    gain = 3 * np.exp(-29 / 20) * 0.5
    assert current[[124, 140]] == pytest.approx([gain, gain * (1 + np.exp(-2))], rel=0.08)


@pytest.mark.parametrize(("target", "engine"), RUNGS)
def test_a_truncating_cell_sums_jumps_and_stops_at_its_reset(target, engine):
    inputs = {"excitatory": ([0.0, 2.0, 3.0, 4.0, 4.5, 6.0], 0.375), "inhibitory": ([1.0], -1.0)}
    v = trace(fed(nc.TruncatingIF(cm=2.0), inputs), "v", target, engine)
    assert v[5:30:4] == pytest.approx([0.375, 0, 0.375, 0.75, 0, 0, 0.375])


@pytest.mark.parametrize(
    "cell", [nc.TruncatingIF(), nc.StochasticCurrDelta()], ids=["sum", "chance"]
)
@pytest.mark.parametrize(("target", "engine"), [*RUNGS, ("generic", "emulator")])
def test_a_weight_that_equals_the_threshold_fires(cell, target, engine):
    network = fed(cell, {"excitatory": ([1.0, 9.0], 1.0)})
    assert len(nc.run(network, target=target, engine=engine).spikes("cells")) == 2


@pytest.mark.parametrize(
    ("cell", "weights"),
    [
        (nc.DualCurrExp(tau_syn_E2=15.0), (3.0, 1.0, -2.0)),
        (nc.IzhikevichDualCond(tau_syn_E2=15.0, e_rev_I=-85.0), (0.02, 0.01, 0.3)),
        (nc.AdaptiveCurrDelta(i_alpha=0.5), (16.0, -4.0)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_kernel_follows_its_definition(cell, weights):
    inputs = {x.name: ([2.0 + 18 * k], weights[k]) for k, x in enumerate(cell.receptors)}
    chip, _, defined = (trace(fed(cell, inputs), "v", *rung) for rung in RUNGS)
    assert np.abs(chip - defined).max() < 0.03 * np.ptp(defined)


@pytest.mark.parametrize("name", ["soft threshold", "fixed", "exponential"])
def test_no_split_and_no_file_changes_the_random_numbers(name, tmp_path):
    network = alone(CHANCES[name][0])
    whole = nc.run(network, threads=1)
    nc.save_program(nc.compile(network, neurons_per_core=7), tmp_path / "stored.nchip")
    cut = replace(network, timeline=[nc.Run(3), nc.Change(network.populations[0]), nc.Run(197)])
    for other in nc.run(nc.load(tmp_path / "stored.nchip"), threads=2), nc.run(cut):
        assert not differing(whole.segments, other.segments)
    reseeded = nc.run(replace(network, seed=1))
    assert bool(differing(whole.segments, reseeded.segments)) == (name != "soft threshold")


def test_cores_that_draw_the_same_numbers_are_a_warning():
    recording = nc.run(alone(CHANCES["soft threshold"][0], 256))
    spikes = recording.spikes("cells")
    assert np.array_equal(spikes.steps[spikes.neurons == 3], spikes.steps[spikes.neurons == 131])
    assert any("128 apart" in x.message for x in recording.findings if x.severity == "warning")


def test_a_cell_that_is_on_for_no_time_fires_once():
    cell, chance = CHANCES["sigmoid"]
    network = alone(replace(cell, tau_refrac=0.0))
    assert len(nc.run(network).spikes("cells")) < 1.1 * chance * SIZE * STEPS
    assert len(nc.run(network, scales="vendor").spikes("cells")) > 0.95 * SIZE * STEPS


@pytest.mark.parametrize("cell", [nc.StochasticExp(tau=1.0), nc.StochasticExpIF(tau=2.0)])
def test_a_tau_that_the_firmware_misreads_is_refused(cell):
    with pytest.raises(nc.Refusal, match="tau is out of range"):
        nc.compile(alone(cell, 1))


def test_a_binary_with_its_synapses_built_in_takes_no_learning_and_no_synapse_cores():
    network = fed(nc.TruncatingIF(), {"excitatory": ([1.0], 0.5)})
    with pytest.raises(nc.Refusal, match="cannot have synapse cores"):
        nc.compile(network, synapse_cores=1)
    plastic = replace(network.projections[0], dynamics=nc.PairSTDP())
    with pytest.raises(nc.Refusal, match="has static synapses"):
        nc.compile(replace(network, projections=[plastic]))
