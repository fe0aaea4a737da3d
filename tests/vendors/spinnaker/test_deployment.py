"""The deployed folder, its refusals, and the engine `board` against a stand-in."""

import json
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

import neurochip as nc
from neurochip.comparison.identity import identity
from neurochip.vendors.processes import run_child
from neurochip.vendors.spinnaker import run_board, running

ROOT = Path(__file__).parents[3]
STAND_IN = Path(__file__).with_name("stand_in.py")
LABEL = "x'\"\n\"\"\"; open('executed', 'w') # {0}"
QUIET = "[Database]\ncreate_database = False\n[Machine]\nversion = 5\n"
VIRTUAL, NAMED = QUIET + "virtual_board = True", QUIET + "machine_name = stand-in.invalid"

NOISE = nc.Population("noise", 4, nc.Poisson(300))
CELLS = nc.Population(LABEL, 3, nc.CurrExp(), record=("spikes", "v"))
SYNAPSES = nc.Projection("noise", LABEL, nc.Listed([0, 1, 3], [0, 1, 2], 4.0, 2.0))


def compiled(*timeline, dt=1.0):
    timeline = timeline or [nc.Run(30 * dt)]
    return nc.compile(nc.Network([NOISE, CELLS], [SYNAPSES], dt=dt, timeline=timeline, name=LABEL))


@pytest.fixture
def configuration(tmp_path, monkeypatch):
    """The file that the stand-in, which `run_board` now starts, takes for the user's."""
    path = tmp_path / "user.cfg"

    def through_stand_in(command, **options):
        run_child([command[0], STAND_IN, path, *command[1:]], **options)

    monkeypatch.setattr(running, "run_child", through_stand_in)
    monkeypatch.chdir(tmp_path)
    return path


def test_on_a_virtual_board_the_folder_maps_without_neurochip_and_saves_nothing(tmp_path):
    folder, configuration = tmp_path / "out", tmp_path / "user.cfg"
    configuration.write_text(VIRTUAL)
    (finding,) = nc.deploy(compiled(), folder)
    assert "its own keys and routes" in finding.message
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    for name in ("run.py", "README.md"):
        assert files[name] == (ROOT / "neurochip/vendors/spinnaker/deployed" / name).read_bytes()
    assert json.loads(files["network.json"])["segments"][0]["cores"][1]["population"] == LABEL

    command = [sys.executable, STAND_IN, configuration, folder / "run.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "simulates nothing" in done.stdout
    assert "has no core" not in done.stdout
    assert {path.name for path in folder.iterdir()} == files.keys()
    assert not (tmp_path / "executed").exists()


def test_an_earlier_recording_is_kept(tmp_path):
    nc.deploy(compiled(), tmp_path / "out")
    (earlier := tmp_path / "out/recording.npz").write_text("from a board")
    command = [sys.executable, STAND_IN, tmp_path / "none.cfg", tmp_path / "out/run.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "it exists" in done.stderr
    assert earlier.read_text() == "from a board"


def test_another_release_of_spynnaker_is_refused(tmp_path):
    nc.deploy(compiled(), tmp_path / "out")
    script = tmp_path / "out/run.py"
    script.write_text(script.read_text().replace('RELEASE = "1!7.4.1"', 'RELEASE = "1!7.5.0"'))
    command = [sys.executable, STAND_IN, tmp_path / "none.cfg", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "This is sPyNNaker 1!7.4.1" in done.stderr


def test_a_configured_board_runs_the_script(configuration):
    configuration.write_text(NAMED)
    program, steps = compiled(), []
    found = run_board(program, steps.append)
    result = identity(nc.run(program), found)
    assert (found.engine, sum(steps), result.differing) == ("board", 30, 0)
    assert len(found.spikes(LABEL))


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "no file"), (QUIET, "sets none of"), (VIRTUAL, "virtual_board")]
)
def test_no_board_is_a_refusal(configuration, text, cause):
    if text:
        configuration.write_text(text)
    with pytest.raises(nc.Refusal, match=f"(?s)no SpiNNaker board.*{cause}"):
        run_board(compiled())
    assert not (configuration.parent / "reports").exists()


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (nc.Change(replace(SYNAPSES, synapses=nc.Listed([0], [0], 1.0, 1.0))), "synapses change"),
        (nc.Change(nc.Population("late", 1, nc.CurrExp())), "is added"),
        (nc.Change(replace(CELLS, record="spikes")), "records changes"),
        (nc.Change(replace(CELLS, cell=nc.CurrExp(tau_syn_E=2))), "tau_syn_E is set"),
        (nc.Assign(LABEL, "isyn_exc", 1.0), "isyn_exc is set"),
    ],
)
def test_changes_that_need_a_reset_are_refused_without_one(tmp_path, event, cause):
    with pytest.raises(nc.Refusal, match=f"{cause} at 5 ms"):
        nc.deploy(compiled(nc.Run(5), event, nc.Run(5)), tmp_path / "out")
    assert not list(tmp_path.iterdir())
    nc.deploy(compiled(nc.Run(5), nc.Reset(), event, nc.Run(5)), tmp_path / "out")
    assert len(json.loads((tmp_path / "out/network.json").read_bytes())["segments"]) == 2


def test_a_step_between_microseconds_is_refused(tmp_path):
    with pytest.raises(nc.Refusal, match="whole number of microseconds"):
        nc.deploy(compiled(dt=0.0625), tmp_path / "out")


def test_a_burst_that_a_delay_core_cannot_count_is_refused(tmp_path):
    burst = nc.Population("burst", 1, nc.SpikeArray([0] * 256, [1.0] * 256))
    cells = nc.Population("cells", 256, nc.CurrExp())
    late = nc.Projection("burst", "cells", nc.Listed([0], [0], 0.01, 40.0))
    with pytest.raises(nc.Refusal, match="256 times in a step"):
        nc.deploy(nc.compile(nc.Network([burst, cells], [late])), tmp_path / "out", 50)


def test_the_manual_lists_the_features_of_the_target():
    target = tomllib.loads((ROOT / "neurochip/targets/spinnaker/spinnaker.toml").read_text("utf-8"))
    manual = (ROOT / "hardware/spinnaker.md").read_text("utf-8")
    section = manual.partition("## Features and evidence")[2].partition("\n## ")[0]
    assert [line for line in section.splitlines() if line.startswith("| ")][1:] == [
        f"| {item['title']} | {item['evidence']} | {item['detail']} |"
        for item in target["features"].values()
    ]
