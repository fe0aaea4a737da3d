"""A refused script learns all its reasons at once, and one that catches a refusal goes on."""

import json
import textwrap
from pathlib import Path

import pytest

import neurochip as nc
import neurochip.pynn as sim
from neurochip.cli import main


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        Path("model.py").write_text(textwrap.dedent(text).lstrip(), encoding="utf-8")
        return "model.py"

    return write


def reasons(path):
    with pytest.raises(nc.Refusal) as refused:
        nc.load(path)
    return [(one.origin.removeprefix("model.py:"), one.headline) for one in refused.value.reasons]


def test_lacking_cells_rules_and_mechanisms_come_together(script):
    text = """
        import pyNN.nest as sim
        sim.setup(timestep=1.0)
        exc = sim.Population(8, sim.MultiCompartmentNeuron(cm=0.1), label="exc")
        inh = sim.Population(2, sim.SpikeSourceInhGamma, {}, label="inh")
        plain = sim.Population(4, sim.IF_cond_alpha(), label="plain")
        exc.initialize(w=0.0)
        (plain + exc + inh[: len(inh) // 2]).record("spikes")
        sim.DCSource(amplitude=0.5).inject_into(exc[:3])
        rule = sim.ElectricalSynapse()
        sim.Projection(inh, exc, sim.AllToAllConnector(), rule, receptor_type="inhibitory")
        sim.Projection(exc, inh, sim.AllToAllConnector(), sim.TsodyksMarkramSynapse(weight=0.1))
        sim.Projection(exc, inh, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.1))
        plain.record("v")
        sim.run(10.0)
        plain.get_data()
        sim.Population(1, sim.native_cell_type("iaf_psc_delta")())
    """
    assert sorted(reasons(script(text)), key=lambda reason: int(reason[0])) == [
        ("3", "the cell type MultiCompartmentNeuron is not supported"),
        ("4", "the cell type SpikeSourceInhGamma is not supported"),
        ("5", "population 'plain' does not fit spinnaker"),
        ("9", "the synapse type ElectricalSynapse is not supported"),
        ("11", "projection 'exc -> inh' does not fit spinnaker"),
        ("16", "the native cell type 'iaf_psc_delta' is not supported"),
    ]


def test_a_spynnaker_script_learns_them_too(script):
    text = """
        import pyNN.spiNNaker as sim
        sim.setup(1.0)
        dual = sim.Population(8, sim.SpikeSourceInhGamma())
        cells = sim.Population(8, sim.IF_curr_exp(), n_steps_per_timestep=4)
        other = sim.Population(8, sim.IF_curr_exp())
        other.record(["spikes", "packets-per-timestep"])
        sim.Projection(other, other, sim.OneToOneConnector(), sim.ElectricalSynapse())
        sim.run(1e9)
        other.get_data()
        sim.MultiCompartmentNeuron()
    """
    # The last is behind hours of simulation.
    assert [line for line, _ in reasons(script(text))] == ["3", "4", "6", "7"]


def test_what_the_script_catches_is_no_reason(script):
    text = """
        import pyNN.nest as sim
        try:
            kind = sim.SpikeSourceInhGamma()
        except NotImplementedError:
            kind = sim.IF_cond_exp()
        sim.Population(1, kind)
        try:
            sim.Population(1, sim.SpikeSourceInhGamma())
            sim.Population(1, sim.MultiCompartmentNeuron())
        except KeyError:
            pass
        open("log.txt", "a").write("x")
        raise ValueError("a blank may be the cause of this")
    """
    assert [line for line, _ in reasons(script(text))] == ["8", "9"]
    assert not Path("log.txt").exists()


CATCHING = """
    import neurochip, pyNN.nest as sim
    def build(kind):
        sim.setup(timestep=1.0)
        cells = sim.Population(2, kind(i_offset=1.0), label="cells")
        cells.record("spikes")
        return cells
    try:
        cells = build(sim.IF_cond_alpha)
        sim.run(100.0)
    except neurochip.Refusal:
        cells = build(sim.IF_curr_exp)
    links = sim.Projection(cells, cells, sim.OneToOneConnector(), sim.StaticSynapse(delay=1e4))
    try:
        sim.run(100.0)
    except neurochip.Refusal:
        links.set(delay=2.0)
        sim.run(100.0)
    print(sim.get_current_time(), cells.mean_spike_count())
"""


def test_under_a_command_a_refusal_comes_where_the_script_can_catch_it(script, capfd):
    with pytest.raises(SystemExit) as exit:
        main(["run", script(CATCHING), "--json"])
    printed = capfd.readouterr()
    assert not exit.value.code and printed.err.startswith("100.0 3.0")
    assert json.loads(printed.out)["duration"] == 100
    assert isinstance(nc.load("model.py").populations[0].cell, nc.CurrExp)


def test_a_refusal_that_is_caught_at_a_read_loses_no_time(script, capfd):
    text = """
        import pyNN.nest as sim
        cells = sim.Population(2, sim.IF_cond_alpha())
        sim.run(10.0)
        try:
            cells.get_data()
        except Exception:
            pass
        print(cells.get_data())
    """
    with pytest.raises(SystemExit) as exit:
        main(["run", script(text)])
    printed = capfd.readouterr()
    assert exit.value.code and "does not fit" in printed.err and not printed.out


def test_what_was_refused_leaves_no_trace():
    sim.setup(1.0)
    with pytest.raises(nc.ModelError):
        sim.Population(2, sim.IF_curr_exp(tau_m=-1.0), label="cells")
    cells = sim.Population(2, sim.IF_curr_exp(), label="cells")
    rule = sim.STDPMechanism(sim.SpikePairRule(), sim.GutigWeightDependence())
    with pytest.raises(nc.Refusal):
        sim.Projection(cells, cells, sim.AllToAllConnector(), rule)
    with pytest.raises(nc.ModelError):
        cells.initialize(v=-50.0, w=0.0)
    sim.Projection(cells, cells, sim.AllToAllConnector())
    sim.run(1.0)
    assert [part.label for part in sim.network().parts()] == ["cells", "cells -> cells"]
    assert sim.network().populations[0].initial["v"] == -65
