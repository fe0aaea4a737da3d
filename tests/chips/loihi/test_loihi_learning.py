"""Loihi's further cells and its learning engine, against their equations."""

from dataclasses import replace

import numpy as np
import pytest
from networks import differing, random_synapses

import neurochip as nc
from neurochip.chips.loihi.learning_engine import POST, PRE
from neurochip.chips.loihi.pcg import generator_words, uniform
from neurochip.model import cells, dynamics
from neurochip.support.errors import Refusal

TARGETS = ["loihi", "loihi2"]
GAPS = np.arange(-30, 31)


def run(network, target="loihi2", engine="emulator", **options):
    return nc.run(nc.compile(network, target, **options), engine=engine)


def forced(size, steps, neurons):
    """Cells that fire in the given steps and no others, with what makes them."""
    cell = cells.CurrDelta(tau_m=0.5, tau_refrac=0.0)
    teacher = nc.Population("teacher", size, nc.SpikeArray(neurons, steps - 1.0))
    push = nc.Projection("teacher", "post", nc.Listed(range(size), range(size), 30.0, 1.0))
    return [nc.Population("post", size, cell, record="spikes"), teacher], push


def window_network(rule, delay, repeats=1, start=0.5):
    """A synapse for each gap and repeat. Repeats come later, and so round with other draws."""
    size = GAPS.size * repeats
    everyone, pre_steps = np.arange(size), 40 + 7 * np.repeat(np.arange(repeats), GAPS.size)
    populations, push = forced(size, pre_steps + np.tile(GAPS, repeats), everyone)
    pre = nc.Population("pre", size, nc.SpikeArray(everyone, pre_steps * 1.0))
    synapses = nc.Listed(everyone, everyone, start, delay)
    plastic = nc.Projection("pre", "post", synapses, label="plastic", dynamics=rule)
    plastic = replace(plastic, sample_every=10**6 if rule.learns else None)
    return nc.Network([*populations, pre], [push, plastic], timeline=[nc.Run(90 + 7 * repeats)])


def change(recording):
    values = recording.weights("plastic").values
    return (values[-1] - values[0]).reshape(-1, GAPS.size)


def analytic(rule, delay, start=0.5):
    s = GAPS + delay * (2 * rule.dendritic - 1)
    up = rule.a_plus * (rule.w_max - start if rule.soft_potentiation else 1)
    down = rule.a_minus * (start - rule.w_min if rule.soft_depression else 1)
    return (s > 0) * up * np.exp(-s / rule.tau_plus) - (s < 0) * down * np.exp(s / rule.tau_minus)


PAIR = dynamics.PairSTDP(a_plus=0.08, a_minus=0.06, tau_plus=12, tau_minus=20, w_min=0.1)
SOFT = replace(PAIR, a_plus=0.2, a_minus=0.15, soft_potentiation=True, soft_depression=True)
CASES = [(PAIR, 1.0), (SOFT, 5.0), (replace(PAIR, dendritic=0.25), 4.0)]


@pytest.mark.parametrize(("rule", "delay"), [*CASES, (PAIR, np.arange(GAPS.size) % 9 + 1.0)])
def test_the_float_window_is_the_analytic_one(rule, delay):
    found = change(run(window_network(rule, delay), engine="float"))[0]
    assert np.allclose(found, analytic(rule, delay), atol=1e-12)


@pytest.mark.parametrize("target", [*TARGETS, "loihi2-microcode"])
@pytest.mark.parametrize(("rule", "delay"), CASES)
def test_the_window_is_right_on_average(target, rule, delay):
    recording = run(window_network(rule, delay, repeats=300), target)
    step = recording.weights("plastic").unit.max()
    assert step < 0.01
    errors = change(recording).mean(axis=0) - analytic(rule, delay)
    # Wiring for a board may blur the window's middle, as far as a finding says.
    reach = [item.size for item in recording.findings if item.code == "stock-cells"]
    assert reach == [1.0] * (target == "loihi2" and rule is not SOFT)
    blurred = np.abs(GAPS + delay * (2 * rule.dendritic - 1)) <= max(reach, default=-1)
    assert max(np.abs(errors[~blurred]).max(), abs(errors[blurred].sum())) < step / 2


@pytest.mark.parametrize("size", np.linspace(0.01, 0.02, 5))
def test_rounded_coefficients_keep_the_area_of_a_window_that_is_wired_for_a_board(size):
    rule = dynamics.PairSTDP(a_plus=size, a_minus=1.2 * size, tau_plus=20, tau_minus=20)
    populations = [
        nc.Population("pre", 1, nc.SpikeArray()),
        nc.Population("post", 1, nc.CurrExp(tau_refrac=1.0)),
    ]
    synapse = nc.Listed([0], [0], 0.5, 1.0)
    plastic = nc.Projection("pre", "post", synapse, label="plastic", dynamics=rule)
    (circuit,) = nc.compile(nc.Network(populations, [plastic]), "loihi2").quantized.circuits
    engine = circuit.pathways["plastic"].plastic.registers["engine"]
    units, trace_sum = engine.units, -1 / np.expm1(-1 / 20)
    worth = {
        POST: units.pre_impulse * trace_sum,
        PRE: units.post_impulse * trace_sum,
        PRE | POST: 1,
    }
    area = sum(
        x.mantissa * 2**x.raised * x.term.grain * worth[x.term.gates] for x in engine.products
    )
    # The soma's burst has two spikes.
    wanted = (rule.a_plus - rule.a_minus) * (trace_sum - 1)
    assert 2 * area * units.weight == pytest.approx(wanted, rel=0.01)


def test_updates_below_a_weight_step_are_reported_and_kept_on_average():
    rule = dynamics.PairSTDP(a_plus=0.002, a_minus=0.002)
    recording = run(window_network(rule, 1.0, repeats=300))
    (finding,) = (item for item in recording.findings if item.code == "small-updates")
    assert finding.size == pytest.approx(0.002 / recording.weights("plastic").unit.max())
    later = GAPS >= 0
    assert change(recording)[:, later].mean() == pytest.approx(
        analytic(rule, 1.0)[later].mean(), rel=0.1
    )


@pytest.mark.parametrize("engine", ["float", "emulator"])
def test_weights_stop_at_their_bounds(engine):
    rule = replace(PAIR, a_plus=0.9, a_minus=0.9, w_min=0.3, w_max=0.7)
    weights = run(window_network(rule, 1.0), engine=engine).weights("plastic").values
    assert [weights.min(), weights.max()] == pytest.approx([0.3, 0.7], abs=0.003)


def reward_network(rewarded):
    """Each of two inputs precedes a spike of the cell in turn. Dopamine follows only one."""
    starts = 50 + 401 * np.arange(24)
    which = np.arange(starts.size) % 2
    populations, push = forced(1, starts + 4, 0 * starts)
    inputs = nc.Population("inputs", 2, nc.SpikeArray(which, starts * 1.0))
    times = starts[which == rewarded] + 60.0
    dopamine = nc.Population("dopamine", 1, nc.SpikeArray([0] * times.size, times))
    rule = dynamics.DopamineSTDP(a_plus=0.1, a_minus=0.1, tau_c=100, tau_d=50)
    projections = [
        push,
        nc.Projection("dopamine", "post", nc.Listed([0], [0], 0.02, 1.0), "reward"),
        nc.Projection(
            "inputs", "post", nc.Listed([0, 1], [0, 0], 0.3, 1.0), dynamics=rule, label="w"
        ),
    ]
    return nc.Network([*populations, inputs, dopamine], projections, timeline=[nc.Run(9700)])


@pytest.mark.parametrize("rewarded", [0, 1])
@pytest.mark.parametrize("target", TARGETS)
def test_dopamine_strengthens_the_rewarded_input(target, rewarded):
    # 12 rewards, each 56 ms after a pair of 5 ms, with a product that decays in 33 ms.
    expected = 12 * 0.1 * np.exp(-5 / 20 - 56 / 100) * 0.02 * 100 / 3
    for engine, tolerance in (("float", 0.05), ("emulator", 0.15)):
        gain = run(reward_network(rewarded), target, engine).weights("w").values[-1] - 0.3
        assert gain[rewarded] == pytest.approx(expected, rel=tolerance)
        assert abs(gain[1 - rewarded]) < expected / 10


# Rounding in 250 sweeps scatters a weight by up to 8 steps of 0.004. Four times that is allowed.
@pytest.mark.parametrize(("engine", "scatter"), [("float", 0.03), ("emulator", 0.125)])
@pytest.mark.parametrize("receptor", [None, "reward", "punishment"])
def test_hebbian_terms_follow_the_rates(engine, scatter, receptor):
    # Hopfield's rule, between a neuron at the full rate and a silent one on either side.
    rate, ticks = 2e-4, np.arange(5, 2000, 10)
    rule = dynamics.Hebbian(both=4 * rate, pre=-2 * rate, post=-2 * rate, constant=rate)
    rule = replace(rule, tau_trace=40, modulated=bool(receptor), tau_d=20)
    populations, push = forced(2, ticks, 0 * ticks)
    pre = nc.Population("pre", 2, nc.SpikeArray(0 * ticks, ticks + 5.0))
    synapses = nc.Listed([0, 0, 1, 1], [0, 1, 0, 1], 0.5, 1.0)
    projections = [push, nc.Projection("pre", "post", synapses, dynamics=rule, label="w")]
    if receptor:
        projections.append(
            nc.Projection("pre", "post", nc.Listed([0, 0], [0, 1], 0.5, 1), receptor)
        )
    network = nc.Network([*populations, pre], projections, timeline=[nc.Run(2000)])
    gain = run(network, engine=engine).weights("w").values[-1] - 0.5
    signs = np.array([1, -1, -1, 1]) * (-1 if receptor == "punishment" else 1)
    # The traces take about 100 ms to rise. Dopamine is sampled at the start of each step.
    wanted = rate * 1950 * (0.05 / -np.expm1(-0.05) if receptor else 1)
    # The draws scatter the mean by about a tenth of `scatter`.
    assert (gain * signs).mean() == pytest.approx(wanted, abs=scatter / 3)
    assert gain == pytest.approx(signs * wanted, abs=scatter)


def busy_network(timeline):
    rng, size = np.random.default_rng(1), 150
    rules = [
        (PAIR, 1),
        (replace(SOFT, dendritic=0.25), 6),
        (dynamics.DopamineSTDP(a_plus=0.05, a_minus=0.05, tau_c=60, tau_d=30), 3),
        (dynamics.Hebbian(both=0.002, pre=-0.002), 2),
    ]
    projections = []
    for k, (rule, longest) in enumerate(rules):
        synapses = random_synapses(
            rng, size, size, density=0.02, weight=0.5, longest_delay=longest, dt=1
        )
        source = "cells" if k % 2 else "noise"
        projections.append(nc.Projection(source, "cells", synapses, label=str(k), dynamics=rule))
    reward = nc.Listed(range(size), range(size), 0.1, 2.0)
    projections.append(nc.Projection("noise", "cells", reward, "reward"))
    populations = [
        nc.Population("cells", size, nc.CurrExp(i_offset=0.7), record=("spikes", "v")),
        nc.Population("noise", size, nc.Poisson(rate=30.0)),
    ]
    return nc.Network(populations, projections, timeline=timeline)


@pytest.mark.parametrize("target", TARGETS)
def test_threads_cores_and_cuts_change_no_bit(target):
    program = nc.compile(busy_network([nc.Run(300)]), target)
    whole = nc.run(program, threads=1)
    assert all(np.unique(whole.weights(label).raw).size > 50 for label in "0123")
    cut = busy_network([nc.Run(101), nc.Run(3), nc.Run(196)])
    others = nc.run(program, threads=3), run(cut, target), run(cut, target, neurons_per_core=7)
    assert [differing(whole.segments, other.segments) for other in others] == [[]] * 3


def test_the_generator_is_numpys():
    words = np.array(generator_words(77, 1), np.uint64)
    with np.errstate(over="ignore"):
        drawn = [uniform(words, 0) for _ in range(500)]
    assert drawn == np.random.default_rng(77).random(501)[1:].tolist()


def response(cell, weight, engine, target="loihi2"):
    source = nc.Population("source", 1, nc.SpikeArray([0], [4.0]))
    receptor = "excitatory" if weight > 0 else "inhibitory"
    projection = nc.Projection("source", "cell", nc.Listed([0], [0], weight, 1.0), receptor)
    population = nc.Population("cell", 1, cell, record=("spikes", "v"))
    network = nc.Network([source, population], [projection], dt=0.25, timeline=[nc.Run(200)])
    return run(network, target, engine)


@pytest.mark.parametrize(
    ("target", "engine"), [("loihi", "float"), *((t, "emulator") for t in TARGETS)]
)
@pytest.mark.parametrize("weight", [0.5, -0.5])
def test_delta_and_alpha_responses_are_the_analytic_ones(target, engine, weight):
    trace = response(cells.CurrDelta(), weight, engine, target).trace("cell")
    t = np.maximum(trace.steps * 0.25 - 5, 0)
    assert np.abs(trace.values[:, 0] + 65 - (t > 0) * weight * np.exp(-t / 20)).max() < 0.01
    tau = 5.0 if weight > 0 else 8.0
    recording = response(cells.CurrAlpha(tau_syn_I=8.0), weight, engine, target)
    found = recording.trace("cell").values
    reported = sum(item.size for item in recording.findings if item.code == "truncation")
    # Two stages in one step bring the current half a step forward.
    k, t = 1 / tau - 1 / 20, t + 0.125 * (t > 0)
    exact = weight * np.e / tau * np.exp(-t / 20) * (1 - np.exp(-k * t) * (1 + k * t)) / k**2
    assert (
        np.abs(found[:, 0] + 65 - exact).max()
        < (0.005 + reported * (engine != "float")) * np.abs(exact).max()
    )


@pytest.mark.parametrize(
    ("target", "engine"), [("loihi", "float"), *((t, "emulator") for t in TARGETS)]
)
def test_adaptation_slows_firing_as_its_equations_say(target, engine):
    v, calcium, expected, h = -65.0, 0.0, [], 0.002
    for step in range(int(200 / h)):
        v, calcium = v + h * ((-65 - v) / 20 + 2 - calcium), calcium * (1 - h / 50)
        if v > -50:
            v, calcium = -65.0, calcium + 0.4
            expected.append(step * h)
    cell = cells.AdaptiveCurrExp(i_offset=2.0, i_alpha=0.4, tau_refrac=0.0)
    times = response(cell, 1e-2, engine, target).spikes("cell").times
    assert np.diff(times) == pytest.approx(np.diff(expected), abs=0.4)


def test_atrlif_follows_its_equations():
    u = v = r = 0.0
    theta, expected = 5.0, []
    for step in range(800):
        u = 0.6 * u + 9 * (step == 20)
        v, theta, r = 0.6 * v + u + 2.9, 0.8 * (theta - 5) + 5, 0.8 * r
        if v - r >= theta:
            r, theta = r + 2 * theta, theta + 3.75
            expected.append(step)
    for engine in ("float", "emulator"):
        assert response(cells.ATRLIF(bias=2.9), 9, engine).spikes("cell").steps.tolist() == expected


@pytest.mark.parametrize("kind", [cells.CondExp, cells.Izhikevich, cells.ATRLIF])
def test_cells_that_loihi_lacks_are_refused_by_name(kind):
    with pytest.raises(Refusal, match=f"no {kind.__name__} cells"):
        response(kind(), 1, "emulator", "loihi")


def test_synapses_that_the_engine_cannot_hold_are_refused():
    with pytest.raises(Refusal, match="steady-state-weights"):
        nc.compile(window_network(dynamics.TsodyksMarkram(), 1.0), "loihi2")
    with pytest.raises(Refusal, match="coefficients round"):
        nc.compile(window_network(replace(PAIR, a_plus=1e-6), 1.0), "loihi2")
    network = window_network(PAIR, 1.0)
    uneven = cells.CurrDelta(v_thresh=np.linspace(-55, -45, GAPS.size))
    populations = [replace(network.populations[0], cell=uneven), *network.populations[1:]]
    with pytest.raises(Refusal, match="one rule in integers"):
        nc.compile(replace(network, populations=populations), "loihi2")


@pytest.mark.parametrize("tau_d", [2.0, 4.0])
@pytest.mark.parametrize("kind", ["gated", "eligible"])
def test_a_dose_teaches_as_much_as_on_generic(kind, tau_d):
    rule = dynamics.DopamineSTDP(a_plus=0.1, a_minus=0.0, tau_c=200, tau_d=tau_d)
    if kind == "gated":
        rule = dynamics.Hebbian(both=0.0, constant=0.05, modulated=True, tau_d=tau_d)
    populations, push = forced(1, np.array([14]), np.array([0]))
    # A dose comes at every phase of the sweeps.
    sources = [
        nc.Population(label, 1, nc.SpikeArray.from_trains([times]))
        for label, times in (("input", [10.0]), ("dopamine", np.arange(32.0, 48.0)))
    ]
    projections = [
        push,
        nc.Projection("dopamine", "post", nc.Listed([0], [0], 0.2 / 16, 1.0), "reward"),
        nc.Projection("input", "post", nc.Listed([0], [0], 0.3, 1.0), dynamics=rule, label="w"),
    ]
    network = nc.Network([*populations, *sources], projections, timeline=[nc.Run(200)])
    wanted, found = (
        nc.run(network, target=target, engine="float").weights("w").values[-1, 0] - 0.3
        for target in ("generic", "loihi2")
    )
    assert wanted > 0.02
    # The tag decays only at sweeps, by 4 % at a time.
    assert found == pytest.approx(wanted, rel=1e-9 if kind == "gated" else 0.04)
