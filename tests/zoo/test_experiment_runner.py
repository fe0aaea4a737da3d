import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import neurochip as nc
from neurochip.cli import main
from neurochip.zoo import EXPERIMENTS, MODELS
from neurochip.zoo.entries import Entry
from neurochip.zoo.experiment import (
    Experiment,
    Measure,
    Outcome,
    at_least,
    near_float,
    run_experiment,
)

ROOT = Path(__file__).parents[2]


CELL = nc.Network([nc.Population("cell", 1, nc.CurrExp(i_offset=1.0))], [], dt=1.0)


def counting(trial, *, loss: float = 0.0):
    trial.run(CELL, 100.0)
    value = trial.shared("value", lambda: 1.0 + trial.seed) - loss * (trial.side == "chip")
    return Outcome({"value": value, "blank": 0.0, "noise": trial.rng(1).random()})


TOY = Experiment(
    perform=counting,
    measures=[
        Measure("value", "<b>|</b>", published="2", check=[at_least(1.5), near_float(0.1)]),
        Measure("blank", "Blank", check=at_least(1.5), control=True),
        Measure("absent", "Absent", optional=True),
    ],
    draw=lambda floats, chip: {},
    host=lambda target: f"the scores, on {target}",
)


def test_float_and_shared_work_run_once_and_threads_change_nothing():
    calls = []

    def perform(trial):
        calls.append(trial.side)
        trial.shared("a", lambda: calls.append("shared"))
        trial.once("a", lambda: calls.append("once"))
        return counting(trial)

    experiment = replace(TOY, perform=perform, pool=lambda x: {"most": x.seeds("value").max()})
    chip = run_experiment(experiment, ["loihi", "loihi2"], seed=4, threads=3)["loihi2"].chip
    assert [calls.count(kind) for kind in ("float", "chip", "shared", "once")] == [3, 6, 3, 1]
    assert chip["most"] == 7
    alone = run_experiment(TOY, seed=4, threads=1)["spinnaker"].floats
    assert chip.seeds("noise").tolist() == alone.seeds("noise").tolist()
    assert len(set(alone.seeds("noise"))) == 3


def test_the_command_and_the_table_of_results(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(EXPERIMENTS, "toy", Entry("toy", "a toy", ""))
    monkeypatch.setattr(Entry, "load", lambda self: TOY)

    def status(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["experiment", "toy", *arguments])
        return stop.value.code, capsys.readouterr().out

    assert status("-o", str(tmp_path / "toy.html"))[0] == 0
    assert "&lt;b&gt;" in (tmp_path / "toy.html").read_text(encoding="utf-8")
    for wrong in (["--set", "los=1"], ["--set", "loss=x"], ["--data", "."], ["--seeds", "0"]):
        assert status(*wrong) == (2, "")
    assert json.loads(status("--json", "--set", "loss=nan")[1])["passed"] is False
    code, printed = status("--json", "-t", "loihi2", "-t", "generic", "--set", "loss=1")
    assert code == 1

    page = tmp_path / "results.md"
    page.write_text("# Mine\n", encoding="utf-8")
    for _ in range(2):
        runpy.run_path(str(ROOT / "benchmarks/results.py"))["write"]([json.loads(printed)], page)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("# Mine")
    assert text.count("=1` | passed | **failed** | **failed** | passed | passed |") == 1
    assert text.count(r"<b>\|</b> | 2 | 2.00 ± 1.00 | **1.00 ± 1.00** | **1.00 ± 1.00** |") == 1


def test_the_documented_experiment_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/experiments.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["result"].passed
    assert names["result"]["loihi2"].usage.resources.cores == 1
    assert "data:image/png" in (tmp_path / "firing.html").read_text(encoding="utf-8")


def test_the_tables_are_light_and_every_entry_is_there():
    code = "import sys, neurochip.zoo; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(callable(model.load()) for model in MODELS.values())
    assert all(isinstance(entry.load(), Experiment) for entry in EXPERIMENTS.values())


@pytest.mark.parametrize("name", ["associative-memory", "dopamine", "field-saccades"])
def test_a_model_takes_its_seed(name):
    assert MODELS[name].build(seed=3).seed == 3
    with pytest.raises(nc.ModelError, match="'seed' is not valid"):
        MODELS[name].build(seed=-1)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("liquid", {"shape": (1000, 100, 100)}),
        ("laminar", {"neurons": 10**7}),
        ("somatosensory", {"side": 5000}),
        ("dynamic-som", {"units": 10**7}),
        ("neural-mass", {"regions": 10**7}),
        ("field-tracking", {"steps": 10**12}),
        ("field-attention", {"size": 10**6}),
        ("field-saccades", {"size": 10**6}),
        ("synfire", {"width": 10**7}),
        ("topology", {"size": 10**13}),
        ("fitted-neurons", {"size": 10**14}),
    ],
)
def test_a_model_that_would_not_fit_in_memory_is_refused_at_once(name, parameters):
    with pytest.raises(nc.Refusal, match=f"Lower .*{next(iter(parameters))}"):
        MODELS[name].build(**parameters)


def test_only_the_chip_meets_an_imperfect_machine_and_each_lost_packet_counts_once():
    wiring = nc.Projection("cell", "heard", nc.Listed([0], [0], 9.0, 1.0))
    network = CELL.changed([nc.Population("heard", 1, nc.CurrExp()), wiring])

    def perform(trial):
        session, run = trial.session(network), trial.run(network, 200.0)
        spikes = [run.spikes]
        for _ in range(2):
            spikes.append(session.advance(100.0).spikes.get)
            trial.keep(session.findings)
        return Outcome({x: sum(len(own(x)) for own in spikes) for x in ("cell", "heard")})

    measures = [Measure("heard", "Heard", check=at_least(1))]
    experiment = replace(TOY, perform=perform, measures=measures)
    result = run_experiment(experiment, imperfections=nc.Imperfections(drop=1.0))
    run = result["spinnaker"]
    assert run.chip["heard"] == 0 < run.floats["heard"]
    assert run.to_dict()["missed_packets"] == run.chip.seeds("cell").sum() > 0
    assert "100% of the packets dropped" in result.method
    with pytest.raises(nc.Refusal, match="no late or lost packets"):
        run_experiment(experiment, "loihi2", imperfections=nc.Imperfections(drop=0.1))
