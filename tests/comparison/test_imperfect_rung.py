"""The rung of an imperfect machine: a roomy one passes, and a failure has a remedy that works."""

import json
import re
from functools import cache

import pytest
from networks import classifier
from typer.testing import CliRunner

import neurochip as nc
from neurochip.cli import app
from neurochip.model.imperfections import Imperfections

LOOP = """
import neurochip.pynn as sim
sim.setup(timestep=1.0, seed=1)
noise = sim.Population(50, sim.SpikeSourcePoisson(rate=300.0), label="noise")
cells = sim.Population(50, sim.IF_curr_exp(tau_refrac=2.0), label="cells")
sim.Projection(noise, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=0.7))
cells.record("spikes")
sim.run(200.0)
noise.set(rate=280.0 + cells.mean_spike_count())
sim.run(200.0)
print("spikes", sum(cells.get_spike_counts().values()))
"""
NENGO = """
import nengo, numpy as np
with nengo.Network(seed=1) as model:
    cells = nengo.Ensemble(40, 1, label="cells")
    nengo.Connection(nengo.Node(lambda t: np.sin(10 * t)), cells)
    probe = nengo.Probe(cells, synapse=0.01)
with nengo.Simulator(model) as sim:
    sim.run(0.3)
"""


@cache
def program():
    synapses = nc.FixedProbability(100, 50, 0.2, weight=0.25, delay=2.0, seed=1)
    parts = [
        nc.Population("noise", 100, nc.Poisson(rate=40.0), record=()),
        nc.Population("cells", 50, nc.CurrExp(tau_refrac=2.0)),
    ]
    projection = nc.Projection("noise", "cells", synapses)
    return nc.compile(nc.Network(parts, [projection], timeline=[nc.Run(1000.0)], name="layer"))


def compared(*machine, **options):
    machine = Imperfections(*machine)
    return nc.compare(program(), reference=None, repeats=0, imperfections=machine, **options)


def named(option, verdict):
    return float(re.search(rf"Tried with .*--{option} ([\d.e-]+).*?, it keeps", verdict)[1])


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    return result.exit_code, json.loads(result.stdout)


def test_a_roomy_machine_equals_the_emulator():
    comparison = compared(0, 10)
    assert comparison.passed and "bit for bit" in comparison.verdict
    assert comparison.rung("imperfect").identity.compared > 10_000
    assert [x["name"] for x in comparison.to_dict()["rungs"]][-2:] == ["mapped", "imperfect"]


def test_an_overloaded_machine_fails_and_the_slow_down_that_it_names_passes(tmp_path):
    comparison = compared(0, 0.02)
    assert comparison.outcome == comparison.imperfect.outcome == "failed"
    assert "cores run out of time" in comparison.verdict
    assert "ideal machine passes" in comparison.verdict
    assert compared(0, named("slowdown", comparison.verdict)).passed
    found = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["imperfect"]
    assert found["total"]["late"] == sum(x["late"] for x in found["populations"].values()) > 100
    comparison.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "at a slow-down of 0.02" in page and f"{found['total']['late']:,}" in page


def test_with_both_faults_the_remedy_mends_both():
    verdict = compared(0.5, 0.02).verdict
    assert "One cause is that cores run out" in verdict and "Another is the dropped" in verdict
    assert compared(named("drop", verdict), named("slowdown", verdict)).passed


def test_a_few_lost_packets_are_within_tolerance_and_none_show_nothing():
    few, none = compared(0.005), compared(1e-9)
    assert few.passed and few.imperfect.run.total.dropped and not few.imperfect.attempt.same
    assert none.outcome == "inconclusive" and "No packet happened to be dropped" in none.verdict


def test_without_a_diagnosis_nothing_more_is_run():
    comparison = compared(0.5, diagnose=False)
    assert comparison.outcome == "failed" and not comparison.imperfect.trials


def test_a_classifier_is_judged_by_its_decisions():
    network, spikes, labels = classifier()

    def judged(*machine):
        options = {"reference": None, "repeats": 0, "imperfections": Imperfections(*machine)}
        return nc.compare(network, inputs=spikes, labels=labels, **options)

    roomy, lossy = judged(0, 10), judged(0.6)
    assert roomy.passed and "very output is the emulator's" in roomy.verdict
    assert lossy.outcome == "failed" and lossy.accuracy.passed
    assert judged(named("drop", lossy.verdict)).passed


def test_a_closed_loop_runs_on_the_machine_and_reacts_to_it(tmp_path):
    (script := tmp_path / "loop.py").write_text(LOOP)
    ideal, lossy = (command("run", script, *more)[1] for more in ((), ("--drop", 0.3)))
    assert "imperfect" not in ideal and lossy["imperfect"]["total"]["lost"] > 1000
    assert lossy["populations"]["cells"]["spikes"] < 0.7 * ideal["populations"]["cells"]["spikes"]
    options = "--drop", 0.3, "--reference", "none", "--no-diagnose"
    status, found = command("compare", script, *options)
    assert (status, found["outcome"]) == (1, "failed")
    assert found["imperfect"]["total"] == lossy["imperfect"]["total"]


@pytest.mark.filterwarnings("ignore")
def test_a_nengo_model_is_judged_by_its_probes(tmp_path):
    (script := tmp_path / "model.py").write_text(NENGO)
    status, found = command("compare", script, "--drop", 0.6)
    assert (status, found["imperfect"]["outcome"]) == (1, "failed")
    assert found["signals"][0]["passed"] and not found["imperfect"]["signals"][0]["passed"]
    assert named("drop", found["verdict"]) < 0.6


def test_a_chip_that_loses_nothing_refuses():
    network = program().network
    with pytest.raises(nc.Refusal, match="loihi2 has no late or lost packets"):
        nc.compare(network, "loihi2", imperfections=Imperfections(slowdown=1))
