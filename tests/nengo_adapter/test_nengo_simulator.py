"""Our simulator against Nengo's, which shares with it only the builder of ensembles."""

import nengo
import numpy as np
import pytest
from nengo.exceptions import BuildError, SimulationError, SimulatorClosed
from nengo.networks.circularconvolution import circconv

import neurochip as nc
from neurochip.nengo import Simulator, chip, compare, from_nengo

CHIPS = ("spinnaker", "loihi2")


def probed(simulator, model, seconds, **options):
    with simulator(model, progress_bar=False, **options) as running:
        running.run(seconds)
    return [running.data[probe] for probe in model.all_probes]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def integrator():
    with nengo.Network(seed=0) as model:
        given = nengo.Node(lambda t: (0.2 <= t < 1) - 2 * (2 <= t < 3) + (4 <= t < 5))
        state = nengo.Ensemble(100, 1, label="state")
        nengo.Connection(given, state, transform=0.1, synapse=0.1)
        nengo.Connection(state, state, synapse=0.1)
        nengo.Probe(state, synapse=0.01)
    return model


def channel(**options):
    with nengo.Network(seed=1) as model:
        first, second = (nengo.Ensemble(60, 1, label=label, **options) for label in "ab")
        nengo.Connection(nengo.Node(nengo.processes.WhiteSignal(1, 5, rms=0.4)), first)
        nengo.Connection(first, second)
        nengo.Probe(second, synapse=0.01)
        nengo.Probe(second.neurons)
    return model


def test_the_integrator_follows_nengo_into_saturation():
    (wanted,) = probed(nengo.Simulator, integrator(), 6)
    for target in (*CHIPS, "generic"):
        assert rms(probed(Simulator, integrator(), 6, target=target)[0] - wanted) < 0.1


@pytest.mark.parametrize("turn", [1, 3])
def test_the_oscillator_keeps_its_frequency_and_its_size(turn):
    with nengo.Network(seed=0) as model:
        state = nengo.Ensemble(200, 2)
        nengo.Connection(nengo.Node(lambda t: [t < 0.1, 0]), state)
        nengo.Connection(state, state, transform=[[1, turn], [-turn, 1]], synapse=0.1)
        nengo.Probe(state, synapse=0.01)

    def orbit(simulator, **options):
        signal = probed(simulator, model, 3, **options)[0][1000:]
        speed = np.polyfit(np.arange(2000) / 1000, np.unwrap(np.arctan2(*signal.T)), 1)[0]
        return speed, np.hypot(*signal.T).mean()

    speed, size = orbit(nengo.Simulator)
    for target in CHIPS:
        for relays in (False, True):
            found = orbit(Simulator, target=target, relays=relays)
            assert found == (pytest.approx(speed, rel=0.03), pytest.approx(size, abs=0.1))


@pytest.mark.parametrize("target", CHIPS)
def test_each_synapse_into_one_ensemble_keeps_its_own_time(target):
    synapses = [0.002, 0.008, 0.1, nengo.Alpha(0.01)]
    with nengo.Network(seed=2) as model:
        step, post = nengo.Node(lambda t: 0.4 * (t > 0.05)), nengo.Ensemble(400, 4)
        for k, synapse in enumerate(synapses):
            pre = nengo.Ensemble(50, 1)
            nengo.Connection(step, pre)
            nengo.Connection(pre, post[k], synapse=synapse)
        nengo.Probe(post, synapse=0.005)
    (ours,) = probed(Simulator, model, 0.4, target=target)
    (theirs,) = probed(nengo.Simulator, model, 0.4)
    assert ours[-50:].mean(axis=0) == pytest.approx(theirs[-50:].mean(axis=0), abs=0.05)
    halfway = [(signal > 0.2).argmax(axis=0) for signal in (ours, theirs)]
    assert halfway[0] == pytest.approx(halfway[1], abs=3, rel=0.12)


def test_an_excitatory_and_an_inhibitory_synapse_take_a_receptor_each():
    with nengo.Network(seed=0) as model:
        pre, post = nengo.Ensemble(10, 1), nengo.Ensemble(10, 1, label="post")
        for sign, synapse in ((1, 0.02), (-1, 0.08)):
            nengo.Connection(pre.neurons, post.neurons, transform=sign * 1e-3, synapse=synapse)
    cell = from_nengo(model, 1).population("post").cell
    assert (cell.tau_syn_E, cell.tau_syn_I) == pytest.approx((20, 80), abs=1.5)


@pytest.mark.parametrize("target", CHIPS)
def test_binding_goes_through_relay_cells_and_a_gate_silences_it(target):
    a, b = np.random.default_rng(0).normal(size=(2, 16)) / 4
    with nengo.Network(seed=0) as model:
        binding, result = nengo.networks.CircularConvolution(40, 16), nengo.Ensemble(500, 16)
        nengo.Connection(nengo.Node(a), binding.input_a)
        nengo.Connection(nengo.Node(b), binding.input_b)
        nengo.Connection(binding.output, result)
        gate = nengo.Node(lambda t: t > 0.2)
        nengo.Connection(gate, result.neurons, transform=np.full((500, 1), -10))
        probe = nengo.Probe(result, synapse=0.02)
    with Simulator(model, target=target) as simulator:
        simulator.run(0.35)
    found, wanted = simulator.data[probe][199], circconv(a, b)
    assert found @ wanted > 0.9 * np.linalg.norm(found) * np.linalg.norm(wanted)
    assert np.abs(simulator.data[probe][-1]).max() < 0.01
    # Two arrays, the result, its relay and the input, where full weights would be 720,000.
    network = simulator.session.network
    assert len(network.populations) == 5
    assert sum(part.synapses.most_synapses for part in network.projections) < 200_000


def test_a_wide_transform_keeps_nengos_gain_and_little_more_than_its_noise():
    rng = np.random.default_rng(0)
    given, mixing = rng.uniform(-0.6, 0.6, 64), rng.normal(size=(8, 64)) / 8
    with nengo.Network(seed=0) as model:
        model.config[nengo.Ensemble].n_eval_points = 250
        pre, post = (nengo.networks.EnsembleArray(200, size) for size in (64, 8))
        nengo.Connection(nengo.Node(given), pre.input)
        nengo.Connection(pre.output, post.input, transform=mixing)
        nengo.Probe(post.output, synapse=0.005)
    theirs = probed(nengo.Simulator, model, 0.25)[0][50:]
    for target in CHIPS:
        with Simulator(model, target=target) as simulator:
            simulator.run(0.25)
        ours, network = simulator.data[model.probes[0]][50:], simulator.session.network
        assert ours.mean(axis=0) == pytest.approx(theirs.mean(axis=0), abs=0.03)
        assert ours.std(axis=0).mean() < 1.3 * theirs.std(axis=0).mean()
    # One coarse set of relays would hear 409,600.
    assert sum(x.synapses.most_synapses for x in network.projections if x.pre != "input") < 250_000


def test_relay_cells_add_little_noise_to_the_small_values_of_a_long_vector():
    given = np.random.default_rng(0).normal(size=16) / np.sqrt(512)
    parts = nengo.dists.CosineSimilarity(514)
    with nengo.Network(seed=0) as model:
        pre, post = (
            nengo.Ensemble(400, 16, eval_points=parts, intercepts=parts, n_eval_points=750)
            for _ in range(2)
        )
        nengo.Connection(nengo.Node(given), pre)
        nengo.Connection(pre, post)
        nengo.Probe(post, synapse=0.005)
    relayed, full = (probed(Simulator, model, 0.25, relays=x)[0][50:] for x in (True, False))
    assert relayed.std(axis=0).mean() < 1.2 * full.std(axis=0).mean()


@pytest.mark.parametrize(("also_from_source", "smoothed"), [(False, 2), (True, 3)])
def test_what_was_smoothed_twice_is_not_slowed_again(also_from_source, smoothed):
    with nengo.Network(seed=0) as model:
        source, high = nengo.Ensemble(20, 1), nengo.dists.Uniform(0.2, 0.8)
        gates = [nengo.Ensemble(20 + k, 1, intercepts=high, label=f"gate {k}") for k in range(3)]
        for pre, post in zip([source, *gates], gates, strict=False):
            nengo.Connection(pre, post)
        if also_from_source:
            nengo.Connection(source, gates[2])
        nengo.Probe(gates[2])
    network = from_nengo(model, 1.0, "loihi2")
    assert [x.count for x in network.findings if x.code == "slower-synapses"] == [smoothed]
    second, third = (network.population(f"gate {k}").cell.tau_syn_E for k in (1, 2))
    assert (second - third > 0.5) == (smoothed == 2)


def test_the_basal_ganglia_choose():
    with nengo.Network(seed=0) as model:
        ganglia, thalamus = nengo.networks.BasalGanglia(5), nengo.networks.Thalamus(5)
        nengo.Connection(nengo.Node([0.4, 0.4, 0.8, 0.4, 0.4]), ganglia.input)
        nengo.Connection(ganglia.output, thalamus.input)
        nengo.Probe(thalamus.output, synapse=0.01)
    chosen = probed(Simulator, model, 0.2, target="loihi")[0][100:].mean(axis=0)
    assert chosen[2] > 0.8
    assert np.delete(chosen, 2).max() < 0.01


@pytest.mark.parametrize("target", [*CHIPS, "generic"])
def test_the_bits_are_the_same_however_a_run_is_cut_and_when_compiled(target):
    model = channel()
    with Simulator(model, target=target) as simulator:
        simulator.run(0.6)
        whole = simulator.data[model.probes[1]]
        simulator.reset()
        for steps in (1, 1, 30, 250, 1, 17, 300):
            simulator.run_steps(steps)
    assert whole.any()
    assert np.array_equal(simulator.data[model.probes[1]], whole)
    for network, segments in ((from_nengo(model, 600, target), 1), (simulator.history(), 2)):
        recording = nc.run(network, target=target)
        assert len(recording.segments) == segments
        spikes = recording.spikes("b")
        assert np.array_equal([spikes.steps, spikes.neurons], np.nonzero(whole))


@pytest.mark.parametrize("looped", [False, True])
def test_the_host_computes_what_nengo_does(looped):
    with nengo.Network(seed=0) as model:
        source = nengo.Node(lambda t: [np.sin(20 * t), t, 1])
        through, further = nengo.Node(size_in=3), nengo.Node(size_in=2)
        direct = nengo.Ensemble(1, 2, neuron_type=nengo.Direct())
        nengo.Connection(source[::-1], through, transform=nengo.dists.Uniform(-1, 1))
        link = nengo.Connection(through[[2, 0]], further, synapse=nengo.Alpha(0.01))
        nengo.Connection(further, direct, synapse=nengo.synapses.Triangle(0.01))
        nengo.Connection(source[:2], direct, function=np.square)
        if looped:
            nengo.Connection(further, further, transform=0.5, synapse=0.02)
            echo = nengo.Node(lambda t, x: x + t, size_in=2)
            nengo.Connection(direct, echo, synapse=None)
            nengo.Connection(echo, through[:2], transform=0.1)
        nengo.Probe(direct, synapse=0.01)
        nengo.Probe(further[1], sample_every=0.003)
        nengo.Probe(link, "output")
    pairs = probed(Simulator, model, 0.1), probed(nengo.Simulator, model, 0.1)
    for ours, theirs in zip(*pairs, strict=True):
        assert theirs.any()
        assert ours == pytest.approx(theirs, abs=1e-12)


def test_a_node_closes_a_loop_also_behind_our_back():
    position = [0.0]

    def move(t, speed):
        position[0] += 0.01 * speed[0]

    with nengo.Network(seed=0) as model:
        error = nengo.Ensemble(80, 1, label="error")
        nengo.Connection(nengo.Node(lambda t: 0.6 - position[0]), error)
        nengo.Connection(error, nengo.Node(move, size_in=1))
        probe = nengo.Probe(error.neurons)
    with Simulator(model) as simulator:
        simulator.run(0.6)
    assert simulator.closed_loop
    assert position[0] == pytest.approx(0.6, abs=0.03)
    spikes = nc.run(simulator.history()).spikes("error")
    assert np.array_equal([spikes.steps, spikes.neurons], np.nonzero(simulator.data[probe]))


def test_an_input_beyond_what_spikes_carry_is_a_warning():
    with nengo.Network(seed=0) as model:
        nengo.Connection(nengo.Node(lambda t: 100 * t), nengo.Ensemble(20, 1))
    with Simulator(model) as simulator:
        simulator.run(0.05)
        assert "input-clipped" not in [item.code for item in simulator.findings]
        with pytest.warns(UserWarning, match="were clipped"):
            simulator.run(0.05)
        assert "input-clipped" in [item.code for item in simulator.findings]


def test_what_cannot_run_is_named():
    with pytest.raises(nc.Refusal, match=r"ensemble 'a'.*\n.*Izhikevich"):
        Simulator(channel(neuron_type=nengo.Izhikevich()), target="loihi2")
    model = channel()
    model.connections[1].synapse = nengo.synapses.Triangle(0.01)
    with pytest.raises(nc.Refusal, match="Triangle"):
        Simulator(model)
    with nengo.Network() as model:
        node = nengo.Node(size_in=1)
        nengo.Connection(node, node, synapse=None)
    with pytest.raises(BuildError, match="no synapse"):
        Simulator(model)
    with nengo.Network() as model:
        nengo.Probe(nengo.Node(lambda t: np.nan if t > 0.0025 else 0, label="faulty"))
    with Simulator(model) as simulator, pytest.raises(SimulationError, match=r"0.003 s.*'faulty'"):
        simulator.run(0.01)
    with pytest.raises(SimulatorClosed):
        simulator.step()


def test_compare_gives_every_rung_the_same_noise_and_can_fail(tmp_path):
    model = channel()
    model.seed, model.probes[0].label = None, "<b>$x$</b>"
    comparison = compare(model, "loihi2", 400)
    assert comparison.passed
    assert comparison.signals[0].figures["tolerance"] < comparison.signals[0].figures["size"] / 3
    comparison.save(tmp_path / "page.html")
    assert "&lt;b&gt;$x$" in (tmp_path / "page.html").read_text(encoding="utf-8")
    coarse = {"scales": {"*": {"threshold": 2}}, "allow": "weight-loss"}
    comparison = compare(model, "loihi2", 400, **coarse)
    assert not comparison.passed
    assert "due to rounding" in comparison.verdict


@pytest.mark.parametrize("target", ["loihi2", "generic"])
def test_quick_inhibition_of_a_slow_loop_leaves_the_current_room(target):
    model = integrator()
    with model:
        gate = nengo.Ensemble(50, 1, intercepts=nengo.dists.Uniform(0.1, 1), encoders=[[1]] * 50)
        nengo.Connection(nengo.Node(lambda t: t > 0.6), gate)
        nengo.Connection(gate, model.ensembles[0].neurons, transform=[[-10]] * 100)
    with Simulator(model, target=target) as simulator:
        simulator.run(0.8)
    assert simulator.data[model.probes[0]][[590, -1], 0] == pytest.approx([0.38, 0], abs=0.06)
    assert {item.register for item in simulator.session.recording().overflows} <= {"voltage"}


def test_relay_cells_get_their_turn_where_full_weights_round_away(monkeypatch):
    monkeypatch.setattr("neurochip.nengo.paths._LEAST_JUMP", 0)
    model = integrator()
    model.connections[1].synapse = 1.0
    with pytest.raises(nc.Refusal, match="weight-loss"):
        Simulator(model, target="loihi2", relays=False)
    assert "relay-cells" in {item.code for item in Simulator(model, target="loihi2").findings}


def test_a_tuning_finds_the_build_that_it_was_made_for(monkeypatch):
    monkeypatch.setattr("neurochip.nengo.paths._LEAST_JUMP", 0)
    model = integrator()
    model.connections[1].synapse = 1.0
    relayed = from_nengo(model, 1.0, "loihi2").tuning
    for engine in ("emulator", "float"):
        simulator = Simulator(model, target="loihi2", tuning=relayed, engine=engine)
        assert "relay-cells" in {item.code for item in simulator.findings}
    for tuning in ({}, relayed):
        with pytest.raises(nc.ModelError, match="label in the tuning: 'typo'"):
            Simulator(model, target="loihi2", tuning={**tuning, "typo": nc.Adjustment()})
    full = Simulator(model, target="loihi2", allow=["weight-loss"]).session.network.tuning
    with pytest.raises(nc.Refusal, match="weight-loss"):
        Simulator(model, target="loihi2", tuning=full)


def test_a_share_of_the_loihi_scale_never_pushes_the_bias_out_of_its_register():
    source = nc.Population("source", 1, nc.SpikeArray())
    weak = nc.Projection("source", "cells", nc.Listed([0], [0], 0.005, 1.0))
    tuning = {"cells": nc.Adjustment(scales=[1, 0.1])}
    for current in range(90, 98):
        cells = nc.Population("cells", 2, nc.CurrExp(i_offset=[0.1, current]))
        network = nc.Network([cells, source], [weak], tuning=tuning)
        program = nc.compile(network, "loihi2", allow=["weight-loss", "parameter-range"])
        assert "parameter-range" not in {item.code for item in program.findings}


def test_an_endless_run_frees_its_input_unless_it_is_to_be_kept(monkeypatch):
    monkeypatch.setattr(chip, "_HISTORY_BYTES", 4000)
    with Simulator(channel()) as freed, Simulator(channel(), keep=True) as kept:
        for simulator in (freed, kept):
            for _ in range(50):
                simulator.step()
            simulator.reset()
    assert kept.history().duration == 50 and len(kept.session.recording().segments) == 1
    assert not freed.session.recording().segments
    with pytest.raises(nc.Refusal, match="keep=True"):
        freed.history()


def test_compare_refuses_a_node_that_carries_state_from_rung_to_rung():
    def fed(output):
        with nengo.Network(seed=0) as model:
            nengo.Connection(nengo.Node(output), state := nengo.Ensemble(30, 1))
            nengo.Probe(state, synapse=0.01)
        return model

    def ramp():
        values = iter(np.arange(1000) / 100)
        return fed(lambda t: next(values))

    with pytest.raises(nc.ModelError, match="Give a function"):
        compare(ramp(), duration=50)
    np.random.seed(0)
    for model in (ramp, fed(lambda t: 0.5 + 0.1 * np.random.normal())):
        assert compare(model, duration=100, repeats=1).passed


def test_nodes_without_input_that_share_state_keep_step():
    now = [0.0]
    with nengo.Network(seed=0) as model:
        nengo.Node(lambda t: now.__setitem__(0, t))
        nengo.Probe(nengo.Node(lambda t: now[0]))
    (heard,) = probed(Simulator, model, 0.02)
    assert heard[:, 0] == pytest.approx(np.arange(1, 21) / 1000, abs=0.0011)


@pytest.mark.parametrize("noisy", [1, 3])
def test_a_seeded_model_draws_nengos_own_noise(noisy):
    white = nengo.processes.WhiteNoise()
    with nengo.Network(seed=5) as model:
        array = nengo.networks.EnsembleArray(10, 2)
        for process in (nengo.processes.WhiteSignal(1, 20), white, nengo.processes.BrownNoise()):
            nengo.Connection(node := nengo.Node(process, size_out=2), array.input)
            nengo.Probe(node)
        for _ in range(noisy):
            nengo.Probe(nengo.Ensemble(5, 1, noise=white).neurons, "input")
        nengo.Connection(array.output, filtered := nengo.Node(size_in=2))
        nengo.Connection(filtered, nengo.Ensemble(10, 2))
    # Nengo's optimizer deals out the noise of several ensembles differently in each run.
    for options in ({}, {"seed": 11}):
        wanted = probed(nengo.Simulator, model, 0.02, optimize=noisy == 1, **options)
        for ours, theirs in zip(probed(Simulator, model, 0.02, **options), wanted, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-9)


def test_the_imports_reasons_come_with_the_compilers():
    with nengo.Network(seed=0) as model:
        odd = nengo.Ensemble(20, 1, neuron_type=nengo.PoissonSpiking(nengo.Tanh()), label="odd")
        slow = nengo.Ensemble(20, 1, max_rates=nengo.dists.Uniform(5, 10), label="slow")
        plain = nengo.Ensemble(20, 1, label="plain")
        nengo.Connection(nengo.Node(0.5), slow)
        nengo.Connection(slow, odd)
        nengo.Connection(odd, plain, synapse=nengo.Triangle(0.01))
        nengo.Probe(slow.neurons)
    with pytest.raises(nc.Refusal) as caught:
        Simulator(model)
    first, second, *rest = caught.value.reasons
    assert "Poisson" in first.cause and "Triangle" in second.cause
    assert rest and all("'slow'" in reason.headline for reason in rest)
