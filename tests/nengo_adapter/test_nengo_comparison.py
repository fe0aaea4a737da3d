"""A pass against Nengo is earned: right models get one, and broken or unjudged ones do not."""

import json

import nengo
import nengo_models
import numpy as np
import pytest
from broken_chips import SHUFFLES, broken_chip

import neurochip as nc
from neurochip.compiler.targets import load_target
from neurochip.nengo import Simulator, compare
from neurochip.nengo.report import SignalComparison
from neurochip.nengo.signals import Signal

pytestmark = pytest.mark.filterwarnings("ignore")
TIMES = np.arange(2.0, 4001, 2)


def judged(chip, nengos, floats=None, **options):
    floats = chip if floats is None else floats
    signal = Signal("wave", TIMES, nengos[0], floats, chip, nengos[1:], 0.0, **options)
    return SignalComparison("model", load_target("loihi"), (signal,), (), None)


def circle(pace=1.0):
    angle = TIMES * pace / 20
    return np.c_[np.cos(angle), np.sin(angle)]


def wander(seed, pace=1.0):
    """A rhythm whose phase no two runs share."""
    angle = TIMES * pace / 20 + np.cumsum(np.random.default_rng(seed).normal(0, 0.05, TIMES.size))
    return np.c_[np.cos(angle + seed), 0.6 * np.sin(angle + seed)]


@pytest.mark.parametrize(
    ("rhythm", "nengos"),
    [
        (lambda pace=1.0: circle(1.01 * pace), [circle(x) for x in (1, 1.02, 0.985, 1.03)]),
        (lambda pace=1.0: wander(4, pace), [wander(seed) for seed in range(4)]),
    ],
    ids=["regular", "wandering"],
)
def test_a_rhythm_that_nengo_does_not_repeat_is_judged_by_its_statistics(rhythm, nengos):
    right = rhythm()
    assert judged(right, nengos).passed
    shuffled = nengo.Lowpass(5).filt(np.random.default_rng(0).permutation(right), dt=1, y0=0)
    for broken in (0 * right, 2 * right, 0.7 * right, shuffled, right[:, ::-1], right * [1, -1]):
        assert judged(broken, nengos).outcome == "failed"
    assert "% slower" in judged(rhythm(0.8), nengos).verdict
    assert not judged(rhythm(0.8), nengos).passed


def test_a_run_of_nengo_that_stalls_buys_the_chip_no_tolerance():
    nengos = [circle(), circle(1.02), 0.1 * circle(0.6), 0 * circle()]
    assert judged(circle(1.01), nengos).passed
    assert judged(circle(0.85), nengos).outcome == "failed"


def test_a_signal_that_nengo_leaves_to_chance_is_inconclusive():
    noise = np.reshape([0.2, -1, 1, 0.8, -0.4], (5, 1, 1)) * np.ones((TIMES.size, 1))
    comparison = judged(noise[4], list(noise[:4]))
    assert comparison.outcome == "inconclusive"
    assert "silent" in comparison.verdict


def test_one_wrong_dimension_does_not_hide_among_many():
    right = np.sin(TIMES[:, None] / np.linspace(100, 300, 200))
    assert "dimension 7" in judged(right * (np.arange(200) != 7), [right]).verdict
    assert not judged(right * (np.arange(200) != 7), [right]).passed


def test_a_small_course_on_a_large_level_is_judged():
    right = 1 + 0.08 * np.sin(TIMES[:, None] / 200)
    assert judged(right, [right]).passed
    assert judged(np.ones_like(right), [right]).outcome == "failed"


def test_the_cause_is_the_rung_that_departs():
    right = circle()
    assert "due to rounding" in judged(right / 2, [right], floats=right).verdict
    assert "the import already" in judged(right / 2, [right]).verdict


def test_a_model_whose_probes_the_chip_cannot_change_is_inconclusive():
    with nengo.Network(seed=0) as model:
        nengo.Connection(given := nengo.Node(np.sin), ensemble := nengo.Ensemble(20, 1))
        nengo.Probe(given)
        nengo.Probe(ensemble, "input")
    comparison = compare(model, duration=50)
    assert comparison.outcome == "inconclusive"
    assert "No probe depends on the chip" in comparison.verdict


def test_what_the_host_adds_to_a_probe_hides_nothing():
    with nengo.Network(seed=0) as model:
        nengo.Connection(nengo.Node(0.5), ensemble := nengo.Ensemble(40, 1))
        nengo.Connection(ensemble, total := nengo.Node(size_in=1))
        nengo.Connection(nengo.Node(100), total)
        nengo.Probe(total)
    assert compare(model, duration=300, repeats=1).passed
    with broken_chip("silenced"):
        assert compare(model, duration=300, repeats=1).outcome == "failed"


def test_a_probe_without_a_sample_is_in_sight():
    model, _ = nengo_models.gated_product()
    with model:
        nengo.Probe(model.ensembles[0], sample_every=5.0, label="rare")
    report = json.loads(json.dumps(compare(model, duration=200, repeats=1).to_dict()))
    assert (report["outcome"], report["signals"][-1]["outcome"]) == ("inconclusive",) * 2
    assert "In rare, it has no sample" in report["verdict"]


@pytest.mark.parametrize(
    ("name", "fault"),
    [("opposite_neurons", fault) for fault in ("silenced", "doubled")]
    + [("edge_detector", fault) for fault in ("silenced", "doubled", *SHUFFLES)]
    + [("competing_neurons", fault) for fault in SHUFFLES],
)
def test_each_probe_of_neurons_sees_a_broken_chip(name, fault):
    model, duration = getattr(nengo_models, name)()
    with broken_chip(fault):
        signals = compare(model, duration=duration, repeats=1).signals
    assert {x.outcome for x in signals if not x.on_host} == {"failed"}


def slowly(simulator, build, **options):
    model, duration = build()
    with simulator(model, progress_bar=False, **options) as running:
        running.run(duration / 1000)
    probes = [x for x in model.all_probes if x.attr != "weights"]
    return [nengo.Lowpass(0.05).filt(running.data[x], dt=x.sample_every or 0.001) for x in probes]


@pytest.mark.parametrize("build", nengo_models.MODELS, ids=lambda build: build.__name__)
def test_no_model_differs_from_nengo_and_passes(build):
    """Against runs that share no code with the comparison."""
    wanted = slowly(nengo.Simulator, build, optimize=False)
    for target in ("spinnaker", "loihi2"):
        if (build, target) == (nengo_models.learned_square, "spinnaker"):
            with pytest.raises(nc.Refusal, match="PES"):
                compare(lambda: build()[0], target)
            continue
        comparison = compare(lambda: build()[0], target, build()[1])
        assert len(comparison.signals) == len(build()[0].all_probes)
        chaotic = build is nengo_models.chaotic_attractor
        if chaotic and comparison.outcome == "inconclusive":
            # Nengo's own runs differ so much that the chip's path decides if it can be judged.
            continue
        assert comparison.passed, comparison.verdict
        for ours, theirs in zip(slowly(Simulator, build, target=target), wanted, strict=True):
            if build is nengo_models.limit_cycle:
                assert turning(ours[500:]) == pytest.approx(turning(theirs[500:]), rel=0.05)
            elif chaotic:
                assert np.linalg.norm(ours) == pytest.approx(np.linalg.norm(theirs), rel=0.16)
            else:
                assert np.linalg.norm(ours - theirs) < 0.16 * np.linalg.norm(theirs)


def turning(values):
    return np.array([np.ptp(np.unwrap(np.arctan2(*values.T))), np.hypot(*values.T).mean()])


def test_a_loaded_network_is_judged_on_another_target_as_it_was_made():
    model, duration = nengo_models.edge_detector()
    assert nc.compare(nc.load(model, duration=duration), "generic").passed


def logging_model(**neurons):
    with nengo.Network(seed=1) as model:
        wave = nengo.Node(lambda t: np.sin(6 * t))
        cells, log = nengo.Ensemble(60, 1, **neurons), []
        nengo.Connection(wave, cells)
        sink = nengo.Node(lambda t, x: log.append(x[0]), size_in=1, label="log")
        nengo.Connection(cells, sink)
    return model, sink


def test_what_a_node_hears_is_judged_like_a_probe():
    model, sink = logging_model()
    output, comparison = sink.output, compare(model)
    assert comparison.passed and sink.output is output
    assert [signal.name for signal in comparison.signals] == ["the input of node 'log'"]
    # Rate neurons this slow send a smooth value in Nengo, and rare spikes on a chip.
    model, _ = logging_model(neuron_type=nengo.RectifiedLinear(), max_rates=np.full(60, 4.0))
    with model:
        faithful = nengo.Ensemble(60, 1)
        nengo.Connection(model.nodes[0], faithful)
        nengo.Probe(faithful, synapse=0.02)
    assert [signal.outcome for signal in compare(model).signals] == ["passed", "failed"]


def test_a_model_that_was_edited_after_it_was_loaded_is_not_judged_in_its_place():
    model, _ = logging_model()
    network = nc.load(model, duration=600.0)
    assert nc.compare(network).passed
    model.connections[0].transform = 0.5
    with pytest.raises(nc.ModelError, match="edited after it was loaded"):
        nc.compare(network)
