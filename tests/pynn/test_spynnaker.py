"""A script for sPyNNaker gets here what it gets from sPyNNaker itself."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neurochip as nc
import neurochip.pynn as pynn
import neurochip.pynn.spynnaker as sim
from neurochip.frontends.pynn.scripts import play
from neurochip.importing.scripts.playback import Staging
from neurochip.importing.scripts.runner import Script, play_script

HERE = Path(__file__).parent
HABITS = "views", "intervals_and_clearing", "state", "inputs", "trials", "connections"
HABITS += "grids", "rewiring"
HABITS += ("extra_cells",)
pytestmark = pytest.mark.filterwarnings("ignore::neurochip.pynn.FindingWarning")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    pytest.importorskip("unicorn")
    script = HERE / "spynnaker_habits.py"
    with contextlib.chdir(tmp_path_factory.mktemp("habits")):
        command = [sys.executable, HERE / "on_firmware.py", script, "theirs.json"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert not done.returncode, done.stderr[-3000:]
        staging = Staging(lambda own: {"scales": "vendor"}, own_sake=True)
        play_script(play, Script(script, ["ours.json"], staging))
        return [json.loads(Path(f"{side}.json").read_text()) for side in ("ours", "theirs")]


def assert_alike(ours, theirs, where):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_alike(ours[key], theirs[key], f"{where}/{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for k, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(*pair, f"{where}/{k}")
    else:
        # The core computes a sine from a table.
        assert ours == pytest.approx(theirs, abs=2e-3), where


@pytest.mark.parametrize("habit", HABITS)
def test_the_firmware_gives_the_same(seen, habit):
    ours, theirs = seen
    assert tuple(theirs) == HABITS and theirs[habit]
    assert_alike(ours[habit], theirs[habit], habit)


def test_plain_pynn_sorts_a_view_and_keeps_the_last_sample():
    pynn.setup(1.0)
    cells = pynn.Population(4, pynn.IF_curr_exp())
    cells[[3, 1]].set(i_offset=[0.25, 0.5])
    cells.record(["spikes", "v"])
    pynn.run(5.0)
    assert cells.get("i_offset").tolist() == [0, 0.25, 0, 0.5]
    assert cells.get_data("v").segments[0].analogsignals[0].shape == (6, 4)
    cells.get_data("spikes", clear=True)
    assert not cells.get_data("v").segments[0].analogsignals


def test_an_assembly_keeps_the_order_of_its_views():
    sim.setup(1.0)
    first, second = (sim.Population(3, sim.IF_curr_exp()) for _ in "ab")
    both = first[[2, 0]] + second[[1, 0]]
    for view, start in zip(both.populations, (-60.0, -58.0), strict=True):
        view.initialize(v=[start, start + 1])
    both.record(["spikes", "v"])
    sim.run(5.0)
    (signal,) = both.get_data("v", clear=True).segments[0].analogsignals
    assert signal.shape == (5, 4) and signal.magnitude[0].tolist() == [-60, -59, -58, -57]
    assert len(both.get_data("spikes").segments[0].spiketrains) == 4
    assert both.get("cm") == [1.0] * 4 and both.mean_spike_count() == 0


@pytest.mark.parametrize("backend", [sim, pynn])
@pytest.mark.parametrize("name", ["AllToAllConnector", "OneToOneConnector"])
def test_a_flat_list_that_says_no_synapse_is_refused(backend, name):
    backend.setup(1.0)
    cells = backend.Population(2, backend.IF_curr_exp())
    with pytest.raises(nc.ModelError, match=r"(?s)flat list.*FromListConnector"):
        backend.Projection(cells, cells, getattr(backend, name)(), backend.StaticSynapse([1, 2]))


def test_what_is_read_otherwise_than_it_looks_is_said():
    sim.setup(0.1)
    cells = sim.Population(4, sim.IF_curr_exp(), label="cells")
    cells[2:][0].set(cm=2.0)
    for delay in (0.0, 0.3, 0.5):
        synapse = sim.StaticSynapse(0.1, delay)
        sim.Projection(cells, cells, sim.OneToOneConnector(), synapse, label=f"{delay}")
    sim.Projection(cells, cells, sim.FromListConnector([(0, 9, 1.0, 1.0)]), label="stray")
    sim.run(1.0)
    cells.initialize(v=-60.0)
    sim.reset()
    said = {(x.code, x.subject): x.message for x in sim.network().findings}
    assert list(said) == [
        ("view-index", "a view of population 'cells'"),
        ("short-delay", "projection '0.0'"),
        ("vendor-defect", "projection '0.3'"),
        ("stray-rows", "projection 'stray'"),
        ("late-initialize", "population 'cells'"),
        ("vendor-defect", "a reset"),
    ]
    assert "0.3 ms to 0.2 ms" in said["vendor-defect", "projection '0.3'"]


def test_a_seed_gives_a_population_its_own_draws():
    sim.setup(1.0)
    law = sim.RandomDistribution("uniform", (0.0, 1.0))
    drawn = [sim.Population(3, sim.IF_curr_exp(i_offset=law), seed=k) for k in (1, 1, 2)]
    first, again, other = (cells.get("i_offset") for cells in drawn)
    assert first == again and not np.isin(first, other).any()


def test_many_random_weights_stay_a_rule_and_take_the_receptors_sign(monkeypatch, tmp_path):
    monkeypatch.setattr("neurochip.pynn.connectors.MOST_SYNAPSES", 1000)
    sim.setup(timestep=1.0)
    cells = sim.Population(100, sim.IF_curr_exp())
    weight, delay = (sim.RandomDistribution("normal", x) for x in ((0.0, 0.1), (1.0, 1.0)))
    synapse = sim.StaticSynapse(weight=weight, delay=delay)
    for count in (1000, 20_000):
        sim.Projection(
            cells, cells, sim.FixedTotalNumberConnector(count), synapse, None, "inhibitory"
        )
    network = pynn.network()
    few, many = (x.synapses for x in network.projections)
    assert (type(few), type(many)) == (nc.Listed, nc.FixedTotal)
    drawn = many.gather()
    assert drawn.weight.max() <= 0
    assert drawn.weight.mean() == pytest.approx(-0.1 * np.sqrt(2 / np.pi), rel=0.02)
    assert (drawn.delay.min(), np.mean(drawn.delay == 1)) == (1, pytest.approx(0.5, abs=0.02))
    nc.save_program(nc.compile(network, scales="vendor"), tmp_path / "drawn.nchip")
    stored = nc.load(tmp_path / "drawn.nchip").network.projections[1].synapses
    assert np.array_equal(np.sort(stored.gather().weight), np.sort(drawn.weight))
