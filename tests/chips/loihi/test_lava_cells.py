import signal
from dataclasses import replace

import numpy as np
import pytest

import neurochip as nc
from neurochip.engines.cpu.interrupts import Interrupted

STEPS, SHAPE, SIZE = 24, (8, 5, 5), 200
KINDS = "matrix", "listed", "convolution", "delays"


def halves(kind, floored, rng):
    """The projections of a signed layer, with its mantissas and delays as matrices."""
    kernel = rng.integers(-255, 256, (8, 8, 3, 3))
    mantissas, delays = rng.integers(-255, 256, (SIZE, SIZE)), np.ones((SIZE, SIZE), int)
    if kind == "convolution":
        pre, post, weight, _ = nc.Convolution(kernel, SHAPE, delay=1.0, padding=1).gather()
        mantissas[:], mantissas[post, pre] = 0, weight
    if kind == "delays":
        # The halves have only some of their delays in common.
        delays = rng.integers(1, 4, delays.shape) + (mantissas < 0)
    projections = []
    for receptor, bound in (("excitatory", {"min": 0}), ("inhibitory", {"max": 0})):
        weights = mantissas.clip(**bound) / 2**floored
        synapses = nc.Matrix(weights, delays.astype(float))
        if kind == "listed":
            synapses = nc.Listed(*synapses.gather())
        if kind == "convolution":
            own = kernel.clip(**bound) / 2**floored
            synapses = nc.Convolution(own, SHAPE, delay=1.0, padding=1)
        twin = projections[0].label if projections and floored else ""
        label = f"{kind} {floored} {receptor}"
        options = {"label": label, "floored": floored, "summed_with": twin}
        projections.append(
            nc.Projection("source", f"{kind} {floored}", synapses, receptor, **options)
        )
    return projections, mantissas, delays


@pytest.fixture(scope="module")
def layers():
    """A graded source into a sink for each kind of layer, and what each sink has to get."""
    rng = np.random.default_rng(0)
    values = rng.integers(-2000, 2000, (STEPS, SIZE)) * (rng.random((STEPS, SIZE)) < 0.4)
    values[3], values[4] = rng.integers(-1, 2, SIZE), -1
    # Weights times this come near the 24 bits of a spike.
    values[8], values[8, 7] = 0, -(2**15)
    populations = [nc.Population("source", SIZE, nc.GradedVec(), record=("spikes", "out"))]
    projections, expected = [], {"source": values}
    for kind, floored in ((x, y) for x in KINDS for y in (0, 3)):
        own, mantissas, delays = halves(kind, floored, rng)
        projections += own
        populations.append(replace(populations[0], label=own[0].post))
        expected[own[0].post] = total = np.zeros_like(values)
        for delay in np.unique(delays):
            total[delay:] += values[:-delay] @ (mantissas * (delays == delay)).T >> floored
    host = nc.StepCurrent("host", "source", np.arange(STEPS, dtype=float), values)
    network = nc.Network(populations, projections, currents=[host], dt=1.0)
    return network.with_duration(float(STEPS)), expected


def check(recording, expected):
    for label, values in expected.items():
        assert np.array_equal(recording.trace(label, "out").raw[1:], values), label
        spikes = recording.spikes(label)
        assert np.array_equal([spikes.steps, spikes.neurons], np.nonzero(values)), label


@pytest.mark.parametrize("threads", [1, 2])
def test_graded_spikes_are_summed_and_floored(layers, threads):
    network, expected = layers
    check(nc.run(network, target="loihi2", threads=threads), expected)


def test_graded_networks_are_mapped_and_stored(layers, tmp_path):
    network, expected = layers
    program = nc.compile(network, target="loihi2", placer="in-order")
    check(nc.run(program), expected)
    nc.save_program(program, tmp_path / "a.nchip")
    stored = nc.load(tmp_path / "a.nchip")
    check(nc.run(stored), expected)
    check(nc.run(stored.network, target="loihi2"), expected)


def test_graded_spikes_in_flight_outlast_a_stop(layers, tmp_path, monkeypatch):
    network, expected = layers
    monkeypatch.setattr("neurochip.engines.cpu.simulation._SECONDS_PER_CALL", 0)
    options = {"target": "loihi2", "checkpoint": tmp_path}
    with pytest.raises(Interrupted) as stop:
        nc.run(network, progress=lambda _: signal.raise_signal(signal.SIGINT), **options)
    assert stop.value.recording.duration < STEPS
    check(nc.run(network, **options), expected)
