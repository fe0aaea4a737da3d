"""Lava's scripts on the chip, against the same scripts in Lava's own runtime."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import neurochip.chips.loihi.vendor.deployed as deployed
from neurochip.frontends.lava_scripts import synapses
from neurochip.frontends.lava_scripts.scripts import play
from neurochip.importing.scripts.playback import Staging
from neurochip.importing.scripts.runner import Script, play_one
from neurochip.support.errors import ModelError, Refusal

pytestmark = pytest.mark.usefixtures("lava")
MIXED = Path(__file__).with_name("mixed_script.py")
HEAD = """
import numpy as np
from lava.magma.core.run_conditions import RunContinuous, RunSteps
from lava.magma.core.run_configs import Loihi2HwCfg, Loihi2SimCfg
from lava.proc.dense.process import Dense
from lava.proc.io import sink, source
from lava.proc.lif.process import LIF, TernaryLIF
FIXED, FLOAT = (Loihi2SimCfg(select_tag=x) for x in ("fixed_pt", "floating_pt"))
"""
# Lava reshapes ports by a keyword that NumPy 2.4 has dropped.
IN_LAVA = """
import lava_compat, numpy, runpy, sys
reshape = numpy.reshape
numpy.reshape = lambda x, shape=None, newshape=None: reshape(x, newshape or shape)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
FLOATING = """
rng = np.random.default_rng(0)
given = source.RingBuffer(data=rng.random((8, 23)) < 0.3)
dense, cells = Dense(weights=rng.normal(0.3, 1, (5, 8))), LIF(shape=(5,), du=0.3, dv=0.1, vth=9.0)
given.s_out.connect(dense.s_in), dense.a_out.connect(cells.a_in)
source.RingBuffer(data=rng.random((5, 7))).s_out.connect(cells.a_in)
found = {}
for run, steps in enumerate((20, 5, 35)):
    cells.run(RunSteps(steps), FLOAT)
    found[f"u{run}"], found[f"v{run}"] = cells.u.get(), cells.v.get()
    cells.u.set(np.arange(5.0)), dense.weights.set(dense.weights.get()[::-1])
cells.stop()
np.savez(__import__("sys").argv[1], **found)
"""


def played(path, *words, **options):
    staging = Staging(lambda own: own | options, own_sake=True)
    return play_one(play, Script(path, [str(word) for word in words], staging))


def written(folder, text):
    (path := folder / "model.py").write_text(HEAD + text)
    return path


def in_lava(python, path, *words):
    variables = os.environ | {"PYTHONPATH": deployed.__path__[0], "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([python, "-c", IN_LAVA, path, *words], env=variables, check=True, timeout=200)
    return dict(np.load(words[0]))


@pytest.mark.parametrize(("mode", "hosted"), [("passive", 0), ("active", 2)])
def test_a_fixed_point_script_reads_what_it_reads_in_lava(lava, tmp_path, mode, hosted):
    path = Path(shutil.copy(MIXED, tmp_path))
    captured = played(path, tmp_path / "ours.npz", mode)
    ours, theirs = np.load(tmp_path / "ours.npz"), in_lava(lava, path, tmp_path / "lava.npz", mode)
    for name, values in theirs.items():
        assert values.any(), name
        np.testing.assert_array_equal(ours[name], values, name)
    assert len(captured.network.findings) == hosted
    assert sum(x.learns for x in captured.network.projections) == 1
    assert captured.network.original.compare(None).judgement.outcome == "passed"


def test_the_comparison_fails_if_a_weight_is_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(synapses, "exponent_of", lambda node: 0)
    network = played(MIXED, tmp_path / "ours.npz", "passive").network
    assert network.original.compare(None).judgement.outcome == "failed"


@pytest.mark.parametrize("mode", range(4))
def test_graded_spikes_teach_as_in_lavas_models(tmp_path, mode):
    text = f"""
from lava.magma.core.learning.constants import GradedSpikeCfg
from lava.magma.core.learning.learning_rule import Loihi2FLearningRule
from lava.proc.dense.process import LearningDense
rng = np.random.default_rng(0)
traces = dict(x1_impulse=9, x1_tau=6, x2_impulse=20, x2_tau=3, y1_impulse=30, y1_tau=4)
rule = Loihi2FLearningRule(dw="2^-3 * y0 * x1 - 2^-7 * x0 * y1 * x2", t_epoch=3, **traces)
own = dict(num_message_bits=8, graded_spike_cfg=GradedSpikeCfg({mode}))
dense = LearningDense(weights=np.full((4, 6), 160), learning_rule=rule, **own)
dense.x1.init = 90
values = rng.integers(0, 255, (6, 99)) * (rng.random((6, 99)) < 0.3)
source.RingBuffer(data=values).s_out.connect(dense.s_in)
source.RingBuffer(data=rng.random((4, 99)) < 0.1).s_out.connect(dense.s_in_bap)
dense.run(RunSteps(99), FIXED)
assert np.ptp(dense.weights.get())
"""
    network = played(written(tmp_path, text)).network
    assert [x.learns for x in network.projections] == [True]
    assert network.original.compare(None).judgement.outcome == "passed"


def test_tags_outlast_a_change_of_other_weights(tmp_path):
    text = """
from lava.magma.core.learning.learning_rule import Loihi2FLearningRule
from lava.proc.dense.process import LearningDense
a, b, plain = LIF(shape=(1,), bias_mant=999), LIF(shape=(1,)), Dense(weights=np.array([[7]]))
dense = LearningDense(weights=np.array([[4]]), learning_rule=Loihi2FLearningRule(dt="2 * x0"))
a.s_out.connect([dense.s_in, plain.s_in]), b.a_in.connect_from([dense.a_out, plain.a_out])
a.run(RunSteps(5), FIXED)
first = dense.tag_1.get()
plain.weights.set(np.array([[9]]))
a.run(RunSteps(5))
assert first > 0 and dense.tag_1.get() == 2 * first
"""
    assert not played(written(tmp_path, text)).network.findings


def test_a_floating_point_script_is_lavas_in_float_and_near_it_on_the_chip(lava, tmp_path):
    path = written(tmp_path, FLOATING)
    theirs = in_lava(lava, path, tmp_path / "lava.npz")
    for engine, tolerance in (("float", 1e-9), ("emulator", 0.1)):
        assert not played(path, tmp_path / "ours.npz", engine=engine).network.findings
        ours = np.load(tmp_path / "ours.npz")
        for name, values in theirs.items():
            np.testing.assert_allclose(ours[name], values, atol=tolerance, err_msg=name)


def test_a_script_for_the_board_runs_in_the_background_until_it_is_paused(tmp_path):
    text = """
cells = LIF(shape=(2,), du=0, dv=0, vth=100_000, bias_mant=1)
cells.run(RunSteps(7, blocking=False), Loihi2HwCfg())
cells.wait()
assert cells.v.get().tolist() == [7, 7]
cells.run(RunContinuous())
cells.pause()
assert cells.v.get()[0] == cells.runtime.step
"""
    assert played(written(tmp_path, text)).network.duration >= 7


def test_a_script_talks_to_the_running_chip_and_may_leave_it_waiting(tmp_path):
    text = """
from lava.proc.io.extractor import Extractor
from lava.proc.io.injector import Injector
given, cells, taken = Injector((1,)), LIF(shape=(1,), du=1, vth=10), Extractor((1,))
given.out_port.connect(cells.a_in), cells.s_out.connect(taken.in_port)
cells.run(RunContinuous(), Loihi2SimCfg())
fired = [given.send(np.array([x])) or taken.receive()[0] for x in (6, 6, 6, 20)]
assert fired == [0, 1, 0, 1], fired
"""
    assert played(written(tmp_path, text)).network.duration == 4


def test_a_model_that_no_core_runs_is_named_and_runs_on_the_host(tmp_path, capsys):
    text = """
cells = TernaryLIF(shape=(1,), du=0, dv=0, bias_mant=-1, vth_lo=-9, vth_hi=9, name="three ways")
cells.run(RunSteps(5), FLOAT)
assert cells.v.get() == -5
"""
    path, reason = written(tmp_path, text), "process 'three ways': It is on the host"
    assert play(Script(path, (), Staging(own_sake=True), "stdout")) == []
    assert reason in capsys.readouterr().err
    with pytest.raises(Refusal, match="leaves nothing for a chip") as refusal:
        play(Script(path))
    assert reason in refusal.value.cause


def test_a_loop_without_a_connection_is_refused_where_lava_hangs(tmp_path):
    text = """
a, b = LIF(shape=(1,), name="a"), LIF(shape=(1,), name="b")
a.s_out.connect(b.a_in), b.s_out.connect(a.a_in)
a.run(RunSteps(5), FIXED)
"""
    with pytest.raises(ModelError, match="'a', 'b' cannot go on"):
        played(written(tmp_path, text))


def test_what_no_core_keeps_is_refused_and_the_remedy_works(tmp_path):
    text = """
from lava.proc.monitor.process import Monitor
a, dense, b = LIF(shape=(1,), bias_mant=999), Dense(weights=np.array([[7]])), LIF(shape=(1,))
a.s_out.connect(dense.s_in), dense.a_out.connect(b.a_in)
{}
a.run(RunSteps(5), FIXED)
assert dense.a_buff.get() == 7
"""
    with pytest.raises(Refusal, match="cannot reach a_buff"):
        played(written(tmp_path, text.format("")))
    assert played(written(tmp_path, text.format("Monitor().probe(dense.a_buff, 5)"))).network
