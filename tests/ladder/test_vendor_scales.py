"""A script for sPyNNaker is told when the vendor's own scales would change what it does."""

import json
import re
from pathlib import Path

import pytest

import neurochip as nc
from neurochip.cli import main
from neurochip.engines import running
from neurochip.ladder.vendor_scales import vendor_scale_findings

# A volley of 40 conductances, which sPyNNaker's shift holds a fifth of.
VOLLEYS = """
import pyNN.{backend} as sim
sim.setup(timestep=1.0)
volley = sim.Population(40, sim.SpikeSourceArray(spike_times=list(range(5, 300, 10))))
cells = sim.Population(6, sim.{cell}(tau_refrac=2.0), label="cells"{hint})
sim.Projection(volley, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight={weight}, delay=1))
cells.record("spikes")
sim.run(100.0)
cells.get_data()
sim.run(200.0)
"""


@pytest.fixture
def script(tmp_path):
    def write(backend="spiNNaker", cell="IF_cond_exp", weight=0.001, hint=""):
        text = VOLLEYS.format(backend=backend, cell=cell, weight=weight, hint=hint)
        Path(tmp_path, "model.py").write_text(text, encoding="utf-8")
        return tmp_path / "model.py"

    return write


def rate(path, **options):
    return len(nc.run(nc.load(path), **options).spikes("cells")) / 6 / 0.3


def test_both_figures_are_those_of_a_run_and_the_remedy_works(script, capfd):
    ours, theirs = rate(script()), rate(script(), scales="vendor")
    assert ours > 20 and theirs == 0
    with pytest.raises(SystemExit):
        main(["run", str(script()), "--json"])
    findings = json.loads(capfd.readouterr().out)["findings"]
    (found,) = (each for each in findings if each["code"] == "vendor-scales")
    assert f"is 0 Hz, where our deployment gives {ours:.3g} Hz" in found["message"]
    assert "overflows" in found["message"] and "for 300 ms" in found["message"]
    hint = re.search(r"max_expected_summed_weight=\[.*?\]", found["remedy"])[0]
    assert rate(script(hint=f", {hint}"), scales="vendor") == ours


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"backend": "nest"}, {}),
        ({}, {"target": "generic"}),
        ({}, {"scales": "vendor"}),
        (
            {"hint": ", max_expected_summed_weight=[0.05, 0.05]"},
            {"scales": {"*": {"compensate": 0}}},
        ),
    ],
)
def test_nothing_runs_if_there_is_nothing_to_learn(script, monkeypatch, changes, options):
    program = nc.compile(nc.load(script(**changes)), **options)
    monkeypatch.setattr(running, "run", None)
    assert vendor_scale_findings(program) == ()


def test_other_shifts_that_change_nothing_are_not_mentioned(script):
    network = nc.load(script(cell="IF_curr_exp", weight=0.07))
    ours, theirs = nc.compile(network), nc.compile(network, scales="vendor")
    shifts = (x.quantized.scales["cells"]["excitatory_shift"] for x in (ours, theirs))
    assert len(set(shifts)) == 2 and len(nc.run(ours).spikes("cells"))
    assert vendor_scale_findings(ours) == ()


def test_of_a_run_with_many_changes_the_start_is_tried(script):
    path = script()
    changes = "for k in range(60):\n    cells.set(i_offset=k / 1000)\n    sim.run(10.0)"
    path.write_text(path.read_text() + changes)
    (found,) = vendor_scale_findings(nc.load(path))
    assert "for the first 610 ms" in found.message


def test_a_stored_program_has_lost_what_the_vendor_goes_by(script, tmp_path):
    nc.save_program(nc.compile(nc.load(script())), tmp_path / "model.nchip")
    assert vendor_scale_findings(nc.load(tmp_path / "model.nchip")) == ()


def test_a_run_of_very_many_synapses_leaves_the_trial_to_compare(script, monkeypatch, capfd):
    monkeypatch.setattr("neurochip.ladder.running.HELD_SYNAPSES", 100)
    with pytest.raises(SystemExit):
        main(["run", str(script()), "--json"])
    findings = json.loads(capfd.readouterr().out)["findings"]
    (found,) = (each for each in findings if each["code"] == "vendor-scales")
    assert "were not tried" in found["message"] and "neurochip compare" in found["remedy"]
