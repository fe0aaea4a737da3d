"""Rate units as pools of cells on each target, against the units as written."""

from dataclasses import replace

import numpy as np
import pytest

import neurochip as nc

CHIPS = ["spinnaker", "loihi2"]
STEEP = np.linspace(0, 0.5, 501)


def both(network, label, target, duration=None, **options):
    runs = (
        nc.run(network, duration, engine="float"),
        nc.run(network, duration, target=target, **options),
    )
    assert not runs[1].overflows
    assert all(finding.severity == "note" for finding in runs[1].findings)
    return [run.trace(label, "y").values for run in runs]


def one_to_one(pre, post, size, weight=1.0, receptor="excitatory"):
    return nc.Projection(pre, post, nc.OneToOne(size, size, weight=weight, delay=0), receptor)


@pytest.mark.parametrize("target", [*CHIPS, "loihi", "generic"])
def test_every_output_function_is_met_within_a_level(target):
    functions = [nc.Linear(), nc.Rectified(), nc.Clipped(-0.5, 1), nc.RectifiedTanh(), nc.Step()]
    functions += [nc.Sigmoid(3, 5), nc.Tabulated(STEEP, 100 * STEEP / (100 * STEEP + 1))]
    drives, taus = np.sinh(np.linspace(-6, 6, 40)) / 100, np.tile([0, 2, 5, 20], 10)
    populations = [
        nc.Population(str(k), 40, nc.Rate(tau=taus, bias=drives + 1, threshold=1, output=each))
        for k, each in enumerate(functions)
    ]
    populations = [replace(x, cell=replace(x.cell, window=61.0)) for x in populations]
    network = nc.Network(populations, timeline=[nc.Run(300.0)])
    written, chip = nc.run(network, engine="float"), nc.run(network, target=target, pool=4)
    for part in populations:
        wanted, found = (run.trace(part.label, "y").values[-1] for run in (written, chip))
        assert np.abs(found - wanted).max() < 0.01 * np.ptp(wanted), part.cell.output


def followers():
    """Units that follow a sine through a second layer, so that ripple is passed on."""
    cell = nc.Rate(tau=20.0, bias=np.linspace(-0.2, 0.6, 8), output=nc.RectifiedTanh(), window=1)
    return nc.Network(
        [nc.Population("a", 8, cell), nc.Population("b", 8, cell)],
        [one_to_one("a", "b", 8, 1.5)],
        [nc.ACCurrent("sine", "a", amplitude=0.5, frequency=2.0)],
        timeline=[nc.Run(500.0)],
    )


@pytest.mark.parametrize("target", CHIPS)
def test_the_error_falls_as_the_pool_grows(target):
    errors = [np.std(np.subtract(*both(followers(), "b", target, pool=n))) for n in (1, 4, 16, 64)]
    assert all(np.diff(np.log(errors)) < -np.log(2.5))
    assert errors[-1] < 0.01


@pytest.mark.parametrize("target", CHIPS)
def test_a_gain_is_a_product_on_the_cores(target):
    inputs, gains = (x.ravel() for x in np.meshgrid([-1, -0.3, 0, 0.5, 1], [0, 0.2, 0.7, 1]))
    gated = nc.Rate(gain=-0.5, bias=0.1, output=nc.Linear(-2, 2), window=61)
    network = nc.Network(
        [
            nc.Population("g", 20, nc.Rate(bias=gains, output=nc.Clipped())),
            nc.Population("a", 20, gated),
        ],
        [one_to_one("g", "a", 20, 2.0, "gain")],
        [nc.StepCurrent("in", "a", [0.0], [inputs])],
    )
    written, chip = both(network, "a", target, 200.0)
    np.testing.assert_allclose(written[-1], 0.1 + (2 * gains - 0.5) * inputs, atol=1e-6)
    np.testing.assert_allclose(chip[-1], written[-1], atol=0.06)


@pytest.mark.parametrize("pool", [16, 32, 64])
def test_a_product_is_right_in_single_steps(pool):
    half = nc.Rate(tau=0, bias=0.5, output=nc.Clipped())
    gated = nc.Rate(tau=0, gain=0, output=nc.Clipped(), window=1)
    network = nc.Network(
        [nc.Population("g", 4, half), nc.Population("x", 4, half), nc.Population("a", 4, gated)],
        [one_to_one("x", "a", 4, 1.0), one_to_one("g", "a", 4, 1.0, "gain")],
    )
    chip = nc.run(network, 100.0, pool=pool).trace("a", "y").values
    np.testing.assert_allclose(chip[10:], 0.25, atol=3 / pool)


def test_a_pool_gets_the_same_noise_as_its_unit():
    units = nc.Population("a", 3, nc.Rate(tau=30.0, bias=0.5, output=nc.Clipped(), window=3))
    network = nc.Network([units], [], [nc.NoisyCurrent("noise", "a", stdev=0.5)], seed=3)
    written, chip = both(network, "a", "loihi2", 600.0)
    assert np.std((chip - written)[200:]) < 0.4 * np.std(written[200:])


@pytest.mark.parametrize("target", CHIPS)
def test_spikes_feed_rate_units(target):
    trains = [[], *(np.arange(0, 500, interval) for interval in (20, 10, 5))]
    sources = nc.Population("in", 4, nc.SpikeArray.from_trains(trains), record=())
    units = nc.Population("a", 4, nc.Rate(tau=40.0, output=nc.Rectified(2.0), window=3))
    network = nc.Network([sources, units], [one_to_one("in", "a", 4, 4.0)])
    written, chip = (
        nc.run(network, 500.0, engine=engine, target=target).trace("a", "y").values
        for engine in ("float", "emulator")
    )
    np.testing.assert_allclose(written[150:].mean(axis=0), [0, 0.2, 0.4, 0.8], rtol=0.05)
    assert np.std(chip - written) < 0.03


@pytest.mark.parametrize("target", CHIPS)
def test_changes_resets_and_initial_values(target):
    cell = nc.Rate(tau=30.0, bias=0.2, output=nc.Clipped(), window=3)
    units = nc.Population("a", 2, cell, initial={"u": [0.9, -0.5]})
    loop = nc.Projection("a", "a", nc.Matrix([[0, 0.5], [0.5, 0]]))
    events = [nc.Run(100), nc.Change(replace(loop, synapses=nc.Matrix([[0, -1], [0, 0]])))]
    events += [nc.Run(100), nc.Reset(), nc.Change(replace(units, cell=replace(cell, bias=0.7)))]
    events += [nc.Run(70), *[nc.Assign("a", "u", [0.8, np.nan])] * (target == "loihi2"), nc.Run(30)]
    network = nc.Network([units], [loop], timeline=events)
    runs = nc.run(network, engine="float"), nc.run(network, target=target, pool=64)
    for segment in (0, 1):
        written, chip = (run.trace("a", "y", segment).values for run in runs)
        assert np.quantile(np.abs(chip - written), 0.98) < 0.04


@pytest.mark.parametrize("target", CHIPS)
def test_a_new_bias_takes_a_tau_to_act(target):
    units = nc.Population("a", 1, nc.Rate(tau=30.0, bias=0.2, output=nc.Clipped(), window=3))
    raised = nc.Change(replace(units, cell=replace(units.cell, bias=0.9)))
    network = nc.Network([units], timeline=[nc.Run(100), raised, nc.Run(100)])
    written, chip = both(network, "a", target, pool=64)
    assert np.abs(chip - written).max() < 0.05


def test_an_output_beyond_its_cells_range_is_reported():
    units = nc.Population("a", 1, nc.Rate(bias=3.0, output=nc.Rectified(high=2.0)))
    recording = nc.run(nc.Network([units]), 100.0)
    assert recording.trace("a", "y").values.max() == 2
    assert [x.code for x in recording.findings if x.severity == "warning"] == ["saturation"]


def test_wiring_grows_with_the_pool_and_not_its_square():
    weights = np.random.default_rng(0).uniform(0.5, 1, (10, 600)) / 600
    cell = nc.Rate(output=nc.Clipped())
    network = nc.Network(
        [nc.Population("a", 600, cell), nc.Population("b", 10, cell)],
        [nc.Projection("a", "b", nc.Matrix(weights))],
    )
    for pool in (2, 8):
        (own,) = [x for x in nc.lower(network, pool=pool).projections if x.pre == "a"]
        assert own.synapses.gather().pre.size == weights.size * pool


def test_a_stored_program_decodes_the_same_values(tmp_path):
    program = nc.compile(followers(), "loihi2", pool=4)
    nc.save_program(program, tmp_path / "model.nchip")
    first, second = (
        nc.run(x).trace("b", "y") for x in (program, nc.load(tmp_path / "model.nchip"))
    )
    assert first.values.any()
    np.testing.assert_array_equal(first.values, second.values)


@pytest.mark.parametrize("target", CHIPS)
def test_units_without_memory_pass_their_initial_values_on(target):
    units = nc.Population("a", 5, nc.Rate(tau=0, output=nc.Step(), window=1), initial={"u": -1})
    ring = nc.Projection("a", "a", nc.Matrix(np.roll(np.eye(5), 1, axis=0)))
    events = [nc.Assign("a", "u", [1, 1, np.nan, 1, np.nan]), nc.Run(70)]
    written, chip = both(nc.Network([units], [ring], timeline=events), "a", target, pool=2)
    assert written[1].tolist() == [0, 1, 1, 0, 1]
    np.testing.assert_array_equal(chip[1:], written[1:])


def test_a_run_that_outgrows_the_measured_range_is_refused():
    units = nc.Population("a", 1, nc.Rate(tau=10.0, bias=0.1))
    loop = nc.Projection("a", "a", nc.Matrix([[1.0]]))
    ramp = nc.Network([units], [loop], timeline=[nc.Run(100.0)])
    with pytest.raises(nc.Refusal, match="chosen for 100 ms"):
        nc.run(nc.compile(ramp), 300.0)
    assert nc.run(ramp.with_duration(300.0)).trace("a", "y").values[-1] == pytest.approx(3, rel=0.1)
