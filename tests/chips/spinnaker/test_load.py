"""Each core's load in every step, and what it leaves for later ones."""

from dataclasses import replace

import numpy as np
import pytest
from mapper_graphs import CELL, PACKET, STEP, SYNAPSE

import neurochip as nc
from neurochip.chips.spinnaker.fabric import tally
from neurochip.chips.spinnaker.fabric.cycles import Binary, CoreOp, prices_of
from neurochip.chips.spinnaker.vendor.random_networks import NetworkMaker
from neurochip.engines.deployment import measure_pace
from neurochip.ladder.report.load import load_section
from neurochip.mapper import core_loads
from neurochip.model.timeline import Reset

DENSE = {"neurons_per_core": 500, "synapse_cores": 0}
FIELDS = "load", "overrun", "packets", "late", "lost"


def volley(size, cells=50, delay=1.0, timeline=(), **options):
    source = nc.Population("volley", size, nc.SpikeArray(np.arange(size), [5.0] * size))
    synapses = nc.Projection(
        "volley", "cells", nc.AllToAll(size, cells, weight=2**-13, delay=delay)
    )
    populations = [nc.Population("cells", cells, nc.CurrExp()), source]
    return nc.compile(
        nc.Network(populations, [synapses], timeline=timeline or [nc.Run(60)]), **DENSE | options
    )


def loads(program, *arguments, run=None):
    own = list(core_loads(program.mapping, program.graph, run or nc.run(program), *arguments))
    return {name: np.vstack([getattr(x, name) for x in own]) for name in FIELDS}


def test_a_volley_is_worked_off_over_the_steps_after_it():
    found = loads(volley(200))
    each, idle = (PACKET + 50 * SYNAPSE) / 200_000, (STEP + 50 * CELL) / 200_000
    # Three steps of packets, which leave the cells' own work for a fourth.
    assert 3 < 200 * each + 3 * idle < 4
    assert np.flatnonzero(found["overrun"][:, 0]).tolist() == [5, 6, 7]
    assert found["late"][5, 0] == found["late"].sum() == pytest.approx(200 - 1 / each, abs=2)
    assert not found["lost"].any()
    slowed = loads(volley(200), 3.2)
    assert not slowed["overrun"].any() and not slowed["late"].any()
    assert slowed["load"] == pytest.approx(found["load"] / 3.2, rel=1e-5)


def test_a_queue_overflows_at_any_slow_down_and_what_is_lost_takes_no_time():
    program = volley(400)
    assert loads(program, 100)["lost"].sum() == 400 - 255
    assert loads(program, 100, 512)["lost"].sum() == 0
    assert [loads(program, 1, queue)["overrun"].sum() for queue in (100, 512)] == [1, 6]


def test_a_synapse_core_that_is_behind_leaves_its_neurons_on_time():
    program = volley(250, synapse_cores=1)
    late = loads(program)["overrun"].any(axis=0)
    assert [core.role for core, own in zip(program.mapping.cores, late, strict=True) if own] == [
        "synapse"
    ]


def test_a_delayed_spike_counts_when_its_stage_sends_it():
    program = volley(100, cells=200, delay=40.0)
    steps, cores = np.nonzero(loads(program)["packets"])
    roles = [program.mapping.cores[k].role for k in cores]
    assert (steps.tolist(), roles) == ([5, 5 + 32], ["delay", "neuron"])


def test_a_reset_forgets_the_work_that_is_left():
    overrun = loads(volley(200, timeline=[nc.Run(6), Reset(), nc.Run(6)]))["overrun"]
    assert np.flatnonzero(overrun[:, 0]).tolist() == [5, 11]


def test_the_length_of_a_stretch_changes_nothing(monkeypatch):
    network = NetworkMaker(np.random.default_rng(0), 0.1).network([140, 20], delay=70, fan_in=2)
    program = nc.compile(network, **DENSE, allow=["weight-loss"])
    run = nc.run(program)
    whole = loads(program, 2, 16, run=run)
    assert all(whole[name].any() for name in FIELDS)
    monkeypatch.setattr(tally, "_MOST_CORE_STEPS", 7 * len(program.mapping.cores))
    for name, values in loads(program, 2, 16, run=run).items():
        assert np.array_equal(values, whole[name]), name


def test_a_kind_that_was_not_counted_is_priced_as_a_dear_one():
    plain = Binary("neuron", "spinnaker_curr_exp", "spinnaker_pair")
    for other, op in ({"cell": "new"}, CoreOp.cell), ({"rule": "new"}, CoreOp.plastic_synapse):
        assert prices_of(plain._replace(**other))[op] >= prices_of(plain)[op] > 100


def test_a_network_without_cores_has_no_load():
    program = nc.compile(nc.Network([], [], timeline=[nc.Run(5)]))
    assert not list(core_loads(program.mapping, program.graph, nc.run(program)))


def test_what_cannot_be_followed_is_refused():
    program = volley(10)
    run = nc.run(program)
    for arguments in ([0], [np.nan], [1, 1]):
        with pytest.raises(nc.ModelError, match="is not valid"):
            core_loads(program.mapping, program.graph, run, *arguments)
    with pytest.raises(nc.ModelError, match="spikes of the 10 neurons of population 'volley'"):
        core_loads(program.mapping, program.graph, nc.run(volley(9)))
    loihi = nc.compile(program.network, "generic")
    with pytest.raises(nc.ModelError, match="has no timer"):
        core_loads(loihi.mapping, loihi.graph, run)


def test_the_report_gives_the_overruns_at_the_script_s_slow_down():
    program = volley(200, timeline=[nc.Run(1000)])
    for slowdown, overruns in (None, "3"), (4, "0"):
        program = nc.compile(replace(program.network, slowdown=slowdown), **DENSE)
        pace = measure_pace(program)
        assert pace.load.peak.shape == (250, 2)
        name, _, peak, counted, *_ = load_section(program, pace).blocks[0].right.rows[0]
        assert (name, getattr(counted, "text", counted)) == ("cells", overruns)
        assert peak == f"{pace.needed / (slowdown or 1):.0%}"
