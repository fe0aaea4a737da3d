"""SpiNNaker's learning rules against their formulas, and what the compiler says of them."""

from dataclasses import replace

import numpy as np
import pytest
from learning import (
    LABEL,
    final_weights,
    pair_intervals,
    reward_task,
    spike_times,
    taught_pairs,
    window,
    window_network,
)
from networks import differing

import neurochip as nc
from neurochip.chips.spinnaker.vendor.conformance import conformance_case
from neurochip.model.segments import join

SOFT = {"soft_potentiation": True, "soft_depression": True}
PAIRS = {"tau_plus": 15, "tau_minus": 25, "a_plus": 0.2, "a_minus": 0.15, "w_min": 0.1, "w_max": 2}
DOPAMINE = nc.DopamineSTDP(a_plus=0.1, a_minus=0.1, tau_c=200, tau_d=50, w_max=2)


def pair(dynamics, **options):
    return taught_pairs([[10, 40]], [[20]], dynamics, weight=0.5, **options)


def finding(program, code):
    return next((item for item in program.findings if item.code == code), None)


@pytest.mark.parametrize("dt", [1.0, 0.1])
@pytest.mark.parametrize("dependence", [{}, SOFT], ids=["additive", "multiplicative"])
def test_the_window_is_the_analytic_curve_within_rounding(dependence, dt):
    rule = nc.PairSTDP(**PAIRS, **dependence)
    network = window_network(rule, weight=1.0, flush=900, delay=3.0, dt=dt)
    for engine in ("float", "emulator"):
        recording = nc.run(network, engine=engine)
        intervals = pair_intervals(recording)
        expected = window(rule, intervals, 3.0, 1.0)
        # Spikes that meet at the synapse count as the postsynaptic one first.
        meet = np.isclose(intervals, -3.0)
        expected[meet] = -0.15 * (0.9 if dependence else 1)
        # A weight step, a table's last bit times the rate, and the rate's own rounding.
        rounding = recording.weights(LABEL).unit[0] + 0.2 / 2048 + 2**-14
        tolerance = 1e-12 if engine == "float" else rounding
        np.testing.assert_allclose(final_weights(recording) - 1, expected, rtol=0, atol=tolerance)
    assert rounding < 0.02 * expected.max()


@pytest.mark.parametrize("spikes", [15, 20])
def test_only_the_last_15_spikes_count(spikes):
    rule = nc.PairSTDP(tau_plus=100, a_minus=0)
    network = taught_pairs([[5, 400]], [10 + 12 * np.arange(spikes)], rule, weight=0.5)
    recording = nc.run(network, engine="float")
    (fired,) = spike_times(recording, "post", 1)
    assert fired.size == spikes
    expected = 0.01 * np.exp(-(fired[-15:] + 1 - 5) / 100).sum()
    assert final_weights(recording)[0] - 0.5 == pytest.approx(expected)


@pytest.mark.parametrize("engine", ["float", "emulator"])
@pytest.mark.parametrize("rewarded", [0, 1])
def test_dopamine_teaches_which_input_is_rewarded(engine, rewarded):
    network = reward_task(DOPAMINE, rewarded=rewarded, dopamine=0.02, weight=0.5, trials=10)
    gained = final_weights(nc.run(network, engine=engine)) - 0.5
    assert gained[rewarded] > 0.2
    assert abs(gained[1 - rewarded]) < 0.05 * gained[rewarded]


@pytest.mark.parametrize(("engine", "error"), [("float", 1e-9), ("emulator", 0.05)])
@pytest.mark.parametrize(("receptor", "sign"), [("reward", 1), ("punishment", -1)])
def test_one_dose_gives_the_integral_of_eligibility_times_dopamine(engine, error, receptor, sign):
    network = taught_pairs([[10, 3000]], [[20]], DOPAMINE, weight=1.0)
    source = nc.Population("doses", 2, nc.SpikeArray.from_trains([[70], [70]]))
    doses = nc.Projection("doses", "post", nc.Listed([0, 1], [0, 0], [0.05, 0.15], 1.0), receptor)
    network = replace(
        network,
        populations=[*network.populations, source],
        projections=[*network.projections, doses],
    )
    recording = nc.run(network, engine=engine)
    (interval,) = pair_intervals(recording)
    eligibility = 0.1 * np.exp(-(interval + 1) / 20) * np.exp(-(60 - interval) / 200)
    expected = sign * eligibility * 0.2 / (1 / 200 + 1 / 50)
    assert final_weights(recording)[0] - 1 == pytest.approx(expected, rel=error)


@pytest.mark.parametrize(
    "theme", ["additive STDP", "multiplicative STDP", "dopamine", "dual windows"]
)
def test_threads_cores_and_cuts_change_no_bit(theme):
    network, _ = conformance_case(theme, nc.CurrExp, 1.0, np.random.default_rng(1))
    sampled = [replace(item, sample_every=item.dynamics and 10) for item in network.projections]
    network = replace(network, projections=sampled)
    whole = nc.run(network)
    session = nc.Session(network, threads=3, neurons_per_core=3)
    pieces = [session.advance(37)]
    session = session.copy()
    pieces += [session.advance(1), session.advance(network.duration - 38)]
    assert not differing([join(pieces)], whole.segments)

    def faster(rule):
        return rule and replace(rule, a_plus=rule.a_plus * 1.01)

    other = [replace(item, dynamics=faster(item.dynamics)) for item in network.projections]
    assert differing(nc.run(replace(network, projections=other)).segments, whole.segments)


def with_teacher(network, **changes):
    teacher, learner = network.projections
    return replace(network, projections=[replace(teacher, **changes), learner])


def with_cell(network, cell, size=1):
    return replace(
        network, populations=[*network.populations[:2], nc.Population("post", size, cell)]
    )


def two_alphas():
    inhibition = nc.Listed([0], [0], -0.5, 1.0)
    network = with_cell(pair(nc.PairSTDP()), nc.CurrAlpha(tau_syn_E=1, tau_syn_I=3))
    return with_teacher(network, synapses=inhibition, receptor="inhibitory", dynamics=nc.PairSTDP())


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pair(nc.PairSTDP(soft_depression=True)), "same weight dependence"),
        (lambda: pair(nc.PairSTDP(dendritic=0.5)), "dendritic share"),
        (lambda: pair(nc.PairSTDP(tau_minus=1000), dt=0.1), "shorter tau_minus"),
        (lambda: pair(nc.PairSTDP(w_max=70_000)), "wraps round"),
        (lambda: pair(nc.Hebbian()), "no Hebbian synapses"),
        (lambda: pair(nc.TsodyksMarkram()), "no TsodyksMarkram synapses"),
        (lambda: pair(nc.Quantal()), "no Quantal synapses"),
        (lambda: pair(nc.Stochastic()), "no Stochastic synapses"),
        (lambda: with_teacher(pair(nc.PairSTDP()), dynamics=DOPAMINE), "another rule"),
        (lambda: with_cell(pair(nc.PairSTDP()), nc.CurrDelta(cm=[1, 2]), 2), "on each neuron"),
        (two_alphas, "one tau_syn"),
        (
            lambda: with_teacher(
                pair(DOPAMINE), synapses=nc.Listed([0], [0], 0.1, 2.0), receptor="reward"
            ),
            "dopamine acts at once",
        ),
    ],
)
def test_what_the_chip_cannot_learn_is_refused(make, words):
    with pytest.raises(nc.Refusal, match=words):
        nc.compile(make())


def test_a_fixed_shift_that_cannot_hold_w_max_is_refused():
    network = pair(nc.PairSTDP(w_max=2), teaching=1.0)
    with pytest.raises(nc.Refusal, match="raise excitatory_shift"):
        nc.compile(network, scales={"post": {"excitatory_shift": 0}})


def test_updates_below_a_weight_step_are_reported_and_only_ever_lower_the_weight():
    rule = nc.PairSTDP(a_plus=5e-4, a_minus=5e-4)
    program = nc.compile(window_network(rule, weight=0.5, offsets=[-10, 10], flush=900))
    recording, small = nc.run(program), finding(program, "small-updates")
    step = recording.weights(LABEL).unit[0]
    assert (small.severity, small.size) == ("warning", pytest.approx(5e-4 / np.e / step))
    assert final_weights(recording).tolist() == [0.5 - step, 0.5]


def test_the_bias_that_is_reported_is_the_one_that_occurs():
    rule = nc.PairSTDP(a_plus=0.05, a_minus=0.05)
    network = window_network(rule, weight=0.5, flush=900)
    program = nc.compile(network)
    lost = final_weights(nc.run(network, engine="float")) - final_weights(nc.run(program))
    assert not finding(program, "small-updates")
    assert finding(program, "spike-history")
    assert lost.mean() / (0.05 / np.e) == pytest.approx(
        finding(program, "learning-bias").size, rel=0.2
    )


def test_an_eligibility_that_would_be_negative_is_reported():
    assert finding(nc.compile(pair(DOPAMINE)), "eligibility-floor").severity == "warning"
    assert not finding(nc.compile(pair(replace(DOPAMINE, a_minus=0))), "eligibility-floor")


def test_a_dose_that_would_wrap_to_a_punishment_is_refused():
    dose = nc.Listed([0], [0], 20.0, 1.0)
    with pytest.raises(nc.Refusal, match="clipped"):
        nc.compile(with_teacher(pair(DOPAMINE), synapses=dose, receptor="reward"))


def test_the_built_in_model_learns_and_keeps_firing():
    recording = nc.run(nc.load("stdp", size=400, duration=300))
    assert recording.weights("exc -> exc").values[-1].std() > 0.01 * 0.0162
    assert recording.spikes("exc").steps.max() > 2900
