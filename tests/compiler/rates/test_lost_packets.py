"""Lowered rate units forget a packet that is lost or late."""

from dataclasses import replace

import numpy as np
import pytest

import neurochip as nc
from neurochip.compiler.rates.clock import LABEL as CLOCK
from neurochip.compiler.rates.clock import PERIOD
from neurochip.zoo.circuits.small import maintenance

LEAST_WEIGHT = 2.0**-9
OPPOSITE = {"excitatory": "inhibitory", "inhibitory": "excitatory"}


def recording_all(network):
    return network.changed([replace(x, record=["spikes", "v"]) for x in network.populations])


def with_faults(network, faults, late=False):
    """Each fault is (sender, cell, step, receiver). A source takes back what that packet brings."""
    populations, projections = [], []
    for k, (pre, cell, step, post) in enumerate(faults):
        populations.append(nc.Population(f"fault {k}", 1, nc.SpikeArray([0], [step * network.dt])))
        for part in (x for x in network.projections if (x.pre, x.post) == (pre, post)):
            row = part.synapses.gather()
            cells, weights, delays = (column[row.pre == cell] for column in row[1:])
            copies = {"lost": (-weights, delays, OPPOSITE[part.receptor])}
            copies |= {"late": (weights, delays + network.dt, part.receptor)} if late else {}
            for name, (weight, delay, receptor) in copies.items() if cells.size else ():
                synapses, label = nc.Listed(0 * cells, cells, weight, delay), f"{name} {k}"
                projections.append(
                    nc.Projection(f"fault {k}", post, synapses, receptor, label=label + part.label)
                )
    return network.changed([*populations, *projections]).with_duration(network.duration)


def counts(recording, label, pool):
    """By step and unit."""
    spikes = recording.spikes(label)
    shape = round(recording.duration / recording.dt), spikes.recorded.size // pool
    places = np.ravel_multi_index((spikes.steps, spikes.neurons // pool), shape)
    return np.bincount(places, minlength=np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("target", ["spinnaker", "loihi", "loihi2", "generic"])
@pytest.mark.parametrize("dt", [0.1, 1.0])
def test_the_clock_keeps_time_without_any_packet(target, dt):
    lowered = nc.lower(nc.Network([nc.Population("a", 1, nc.Rate())], dt=dt), target)
    alone = nc.Network([replace(lowered.population(CLOCK), record=["spikes"])], dt=dt)
    assert CLOCK not in {part.post for part in lowered.projections}
    recording = nc.run(alone, 3000 * dt, target=target)
    np.testing.assert_array_equal(recording.spikes(CLOCK).steps, np.arange(3000))
    np.testing.assert_array_equal(recording.spikes(CLOCK).neurons, np.arange(3000) % PERIOD)
    assert not recording.findings


@pytest.mark.parametrize("late", [False, True], ids=["lost", "late"])
@pytest.mark.parametrize("target", ["spinnaker", "loihi2"])
def test_the_error_from_each_kind_of_packet_vanishes(target, late):
    cell, pool, apart = nc.Rate(tau=5.0, bias=0.3, gain=0.5, output=nc.Clipped()), 4, 2 * PERIOD
    network = nc.Network(
        [nc.Population("a", 2, cell), nc.Population("b", 2, replace(cell, bias=0.1))],
        [
            nc.Projection("a", "a", nc.Matrix([[0.3, -0.5], [-0.5, 0.3]])),
            nc.Projection("a", "b", nc.Matrix([[0.9, -0.2], [0.0, 0.7]])),
            nc.Projection("a", "b", nc.Matrix(np.eye(2)), "gain", label="gain"),
        ],
        [nc.StepCurrent("input", "a", [0.0], [[0.4, 0.6]])],
    )
    lowered = nc.lower(network, target, pool=pool)
    kinds = sorted({(part.pre, part.post) for part in lowered.projections})
    lowered = recording_all(lowered).with_duration(apart * (len(kinds) + 1.0))
    sound, faults = nc.run(lowered, target=target), []
    for k, (pre, post) in enumerate(kinds, 1):
        spikes = sound.spikes(pre)
        first = spikes.steps.searchsorted(k * apart)
        faults.append((pre, spikes.neurons[first], spikes.steps[first], post))
    faulty = nc.run(with_faults(lowered, faults, late), target=target)
    voltages = [
        np.hstack([run.trace(part.label, "v").values for part in lowered.populations])
        for run in (sound, faulty)
    ]
    errors = np.abs(np.subtract(*voltages)).max(axis=1)[apart : apart * (len(kinds) + 1)]
    soon, later = errors.reshape(len(kinds), 2, PERIOD).max(axis=2).T
    assert len(kinds) >= 13
    assert soon.min() > 50 * LEAST_WEIGHT
    assert later.max() < LEAST_WEIGHT


@pytest.mark.parametrize("tau", [0.0, 200.0, 3000.0])
def test_a_lost_tick_costs_one_step_however_slow_the_unit(tau):
    steady, pool = np.array([-0.05, 0.2, 0.7, 1.05]), 16
    cell = nc.Rate(tau=tau, bias=steady + 2, threshold=2, output=nc.Clipped())
    units = nc.Population("a", 4, cell, initial={"u": steady + 2})
    lowered = nc.lower(nc.Network([units], timeline=[nc.Run(400.0)]), pool=pool)
    steps = np.arange(PERIOD) * 5 + 3
    faults = [(CLOCK, step % PERIOD, step, "a") for step in steps[::5]]
    sound, faulty = (nc.run(x) for x in (lowered, with_faults(lowered, faults)))
    changed = np.abs(counts(faulty, "a", 1) - counts(sound, "a", 1)).any(axis=1)
    np.testing.assert_array_equal(np.flatnonzero(changed), steps[::5] + 1)
    errors = np.abs(counts(faulty, "a", pool) / pool - steady.clip(0, 1)).max(axis=0)
    assert not errors[[0, 3]].any()
    assert errors.max() < (1 / pool if tau < 1000 else 0.5)


def test_a_latch_holds_both_states_on_a_machine_that_drops_packets():
    recording = nc.run(maintenance(), 8000.0, imperfections=nc.Imperfections(drop=0.01))
    y = recording.trace("memory", "y").values[:, 0]
    assert recording.imperfect.total.lost > 500
    assert y[400:5200].min() > 0.8
    assert not y[5600:].any()
