"""A machine that drops packets, or whose cores run out of time."""

import signal
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from networks import classifier, differing, random_network
from stored_samples import sample_network

import neurochip as nc
from neurochip.engines.deployment import measure_pace
from neurochip.engines.steppers.player import Player
from neurochip.mapper import core_loads
from neurochip.model.imperfections import Faults, Imperfections
from neurochip.model.segments import join

LOSSY = Imperfections(drop=0.1)
MACHINES = [LOSSY, Imperfections(drop=0.01, slowdown=0.1)]
STEPS, SOURCES, CORES, EACH = 400, 6, 4, 5


@cache
def busy():
    """With delay cores, learning on several cores, a change of synapses and a reset."""
    network = random_network(7, sizes=(140, 40), steps=150, longest_delay=100)
    first, second, *others = network.projections
    short = replace(first.synapses, delay=first.synapses.delay % 8 + 1)
    first = replace(first, synapses=short, dynamics=nc.PairSTDP(w_max=1.5))
    weaker = replace(second.synapses, weight=second.synapses.weight / 2)
    change = nc.Change(replace(second, synapses=weaker))
    timeline = [nc.Run(110), change, nc.Run(110), nc.Reset(), nc.Run(30)]
    network = replace(network, projections=[first, second, *others], timeline=timeline)
    program = nc.compile(network, neurons_per_core=135)
    assert any(core.role == "delay" for core in program.mapping.cores)
    return program


def relay(delay=1.0, dynamics=None, each=EACH):
    """In each step one source fires, and the current of every cell shows whether it heard."""
    steps = np.arange(STEPS)
    sources = nc.Population("in", SOURCES, nc.SpikeArray(steps % SOURCES, 1.0 * steps))
    cell = nc.CurrExp(tau_syn_E=0.1, v_thresh=0.0)
    cells = nc.Population("cells", CORES * each, cell, record="isyn_exc")
    synapses = nc.AllToAll(SOURCES, cells.size, weight=1.0, delay=delay)
    projection = nc.Projection("in", "cells", synapses, dynamics=dynamics, label="relay")
    network = nc.Network([sources, cells], [projection], dt=1.0, timeline=[nc.Run(STEPS + 300)])
    return nc.compile(network, neurons_per_core=each)


def heard(program, recording):
    """By step and core, after checking that the cells of a core all got the same."""
    current = recording.trace("cells", "isyn_exc").values
    got = current > current.max() / 4
    by_core = [got[:, x.neurons] for x in program.mapping.cores if x.role == "neuron"]
    assert all((own == own[:, :1]).all() for own in by_core)
    return np.column_stack([own[:, 0] for own in by_core])


def test_with_no_fault_it_gives_the_bits_of_the_ideal_machine():
    ideal, followed = nc.run(busy()), nc.run(busy(), imperfections=Imperfections())
    assert not differing(ideal.segments, followed.segments)
    assert ideal.imperfect is None and followed.traffic.delivered == ideal.traffic.delivered
    assert followed.imperfect.total.packets > 1000 and not followed.imperfect.total.lost
    assert differing(ideal.segments, nc.run(busy(), imperfections=LOSSY).segments)


def test_a_roomy_machine_gives_those_bits_too():
    roomy = nc.run(busy(), imperfections=Imperfections(slowdown=50))
    assert not differing(nc.run(busy()).segments, roomy.segments)
    assert roomy.imperfect.total == Faults(packets=roomy.imperfect.total.packets)


def volley(count, delay=8.0):
    """So many sources fire once, in step 2, at one cell."""
    sources = nc.Population("in", count, nc.SpikeArray(np.arange(count), np.full(count, 2.0)))
    cell = nc.Population("cell", 1, nc.CurrExp(tau_syn_E=0.1), record="isyn_exc")
    projection = nc.Projection("in", "cell", nc.AllToAll(count, 1, weight=2.0**-10, delay=delay))
    network = nc.Network([sources, cell], [projection], dt=1.0, timeline=[nc.Run(60)])
    return nc.compile(network, synapse_cores=0)


def test_a_core_works_through_a_volley_at_the_price_of_its_packets():
    program = volley(200, delay=3.0)
    (at,) = (k for k, core in enumerate(program.mapping.cores) if core.role == "neuron")
    prices = program.mapping.fabric.costs.prices(program.mapping.cores, program.graph)
    each = prices.packet[at] + prices.rows[at] + prices.synapse[at]
    # A step has the time for 50 of them, so the last 50 come too late for their delay.
    recording = nc.run(program, imperfections=Imperfections(slowdown=50 * each * 1000))
    counts = recording.imperfect.populations["cell"]
    assert (counts.late, counts.missed_synapses) == pytest.approx((150, 50), abs=4)
    ideal, got = (x.trace("cell", "isyn_exc").values[:, 0] for x in (nc.run(program), recording))
    assert got.argmax() == ideal.argmax()
    assert got.max() / ideal.max() == pytest.approx(1 - counts.missed_synapses / 200, abs=0.005)


def test_a_burst_that_is_longer_than_the_queue_is_cut_at_any_slow_down():
    program = volley(20_000)
    room = program.mapping.fabric.longest_queues(program.mapping).max() - 1
    counts = nc.run(program, imperfections=Imperfections(slowdown=1000)).imperfect.total
    assert not counts.late and 0.9 * (20_000 - room) < counts.overflowed <= 20_000 - room


def test_its_overruns_are_those_that_the_load_of_its_own_spikes_predicts():
    """That takes a step's packets to come at its start, so they part where cores just keep up."""
    network = random_network(3, steps=300)
    parts = [replace(x, record=["spikes"]) for x in network.populations]
    program = nc.compile(replace(network, populations=parts), neurons_per_core=256, synapse_cores=0)

    def overruns(slowdown):
        recording = nc.run(program, imperfections=Imperfections(slowdown=slowdown))
        loads = core_loads(program.mapping, program.graph, recording, slowdown)
        return recording.imperfect.total.overruns, sum(int(x.overrun.sum()) for x in loads)

    pace = measure_pace(program)
    assert overruns(pace.slowdown) == (0, 0)
    ours, predicted = overruns(pace.needed / 3)
    assert predicted > 300 and ours == pytest.approx(predicted, rel=0.25)


def test_a_packet_is_lost_for_a_whole_core_and_for_no_other():
    program = relay()
    recording = nc.run(program, imperfections=Imperfections(drop=0.25))
    got, counts = heard(program, recording)[1 : STEPS + 1], recording.imperfect.total
    assert (counts.packets, counts.dropped) == (got.size, (~got).sum())
    assert abs(counts.dropped - 0.25 * got.size) < 4 * np.sqrt(got.size * 0.25 * 0.75)
    assert np.abs(np.corrcoef(got.T) - np.eye(CORES)).max() < 4 / np.sqrt(STEPS)
    (finding,) = (x for x in recording.findings if x.code == "imperfect-machine")
    assert (finding.severity, finding.count) == ("warning", counts.dropped)


def test_a_packet_to_a_delay_core_is_lost_for_every_core_behind_it():
    program = relay(delay=280.0, each=70)
    recording = nc.run(program, imperfections=Imperfections(drop=0.25))
    got, counts = heard(program, recording), recording.imperfect.populations
    assert counts["in"].packets == STEPS
    passed_on = STEPS - counts["in"].dropped
    # The delay core sends it after each stage, and each of those packets can be lost too.
    stages = max(core.stages for core in program.mapping.cores)
    assert counts["cells"].packets == passed_on * stages * got.shape[1]
    assert got.sum() == pytest.approx(0.75 * passed_on * got.shape[1], rel=0.1)
    assert abs(got.any(axis=1).sum() - passed_on) < 10 < counts["in"].dropped


def test_a_lost_packet_teaches_nothing():
    """So each core learns what it would if the spikes that it missed had not been fired."""
    steps = 20.0 * np.arange(1, 16)
    cell = nc.CurrExp(i_offset=1.5, tau_syn_E=0.1)

    def learned(times, **options):
        source = nc.Population("in", 1, nc.SpikeArray(np.zeros(times.size, int), times))
        cells = nc.Population("cells", 2, cell, record="isyn_exc")
        rule, synapses = nc.PairSTDP(w_max=1.0), nc.AllToAll(1, 2, weight=0.5, delay=1.0)
        projection = nc.Projection("in", "cells", synapses, dynamics=rule, label="stdp")
        network = nc.Network([source, cells], [projection], dt=1.0, timeline=[nc.Run(320)])
        recording = nc.run(network, neurons_per_core=1, **options)
        current = recording.trace("cells", "isyn_exc").values
        return recording.weights("stdp").raw[-1], current[steps.astype(int) + 1] > 0

    weights, got = learned(steps, imperfections=Imperfections(drop=0.4))
    assert weights[0] != weights[1] and not got.all()
    for core in (0, 1):
        assert learned(steps[got[:, core]])[0][core] == weights[core]


def test_the_seed_decides_which_packets_are_dropped():
    first, again, other = (nc.run(busy(), imperfections=replace(LOSSY, seed=k)) for k in (1, 1, 2))
    assert not differing(first.segments, again.segments)
    assert differing(first.segments, other.segments)


@pytest.mark.parametrize("machine", MACHINES)
def test_threads_cuts_and_copies_change_no_bit(machine):
    network, options = random_network(5, longest_delay=150), {"imperfections": machine}
    whole = nc.run(network, threads=2, **options)
    session = nc.Session(network, threads=1, **options)
    pieces = [session.advance(ms) for ms in (1, 30, 0, 70)]
    twin = session.copy()
    for own in (session, twin):
        assert not differing([join([*pieces, own.advance(99)])], whole.segments)
        assert own.recording().imperfect == whole.imperfect


@pytest.mark.parametrize("machine", MACHINES)
def test_a_checkpoint_goes_on_with_the_same_bits(tmp_path, monkeypatch, machine):
    monkeypatch.setattr("neurochip.engines.cpu.simulation._SECONDS_PER_CALL", 0)
    options = {"imperfections": machine, "checkpoint": tmp_path}
    for stop in (70, 150):
        done = []

        def progress(steps, done=done, stop=stop):
            done.append(steps)
            if sum(done) == stop:
                signal.raise_signal(signal.SIGINT)

        with pytest.raises(nc.Interrupted):
            nc.run(busy(), progress=progress, **options)
    with pytest.raises(nc.ModelError, match="another run"):
        nc.run(busy(), checkpoint=tmp_path)
    resumed, whole = nc.run(busy(), **options), nc.run(busy(), imperfections=machine)
    assert not differing(resumed.segments, whole.segments)
    assert resumed.imperfect == whole.imperfect


@pytest.mark.parametrize(
    ("name", "field"),
    [("clocks", "tail"), ("clocks", "waiting"), ("queue", "receiver"), ("outbox", "key")],
)
def test_a_state_that_points_outside_its_arrays_is_refused(name, field):
    player = Player(volley(200), 1, imperfections=Imperfections(slowdown=0.1))
    player.simulation.advance(4)
    pending = player.simulation.pending
    pending.validate()
    pending.state[name][field] += 1 << 20
    with pytest.raises(ValueError):
        pending.validate()


@pytest.mark.parametrize("machine", MACHINES)
def test_a_batch_gives_each_sample_what_it_gets_alone(machine):
    network, spikes, _ = classifier(6)
    options = {"imperfections": machine, "neurons_per_core": 10}
    batch = nc.run_batch(network, spikes, threads=2, **options)
    alone = [nc.run_batch(batch.compiled, x[None], imperfections=machine) for x in spikes]
    assert np.array_equal(batch.outputs, np.concatenate([x.outputs for x in alone]))
    assert batch.imperfect.total.lost == sum(x.imperfect.total.lost for x in alone) > 0
    assert not np.array_equal(batch.outputs, nc.run_batch(batch.compiled, spikes).outputs)


def test_a_value_that_is_not_mapped_yet_is_mapped_for_it():
    program = nc.compile(sample_network())
    mapped, unmapped = (nc.run(x, imperfections=LOSSY) for x in (program, program.quantized))
    assert not differing(mapped.segments, unmapped.segments)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "loihi2"}, "loihi2 has no late or lost packets"),
        ({"target": "generic"}, "generic has no late or lost packets"),
        ({"engine": "float"}, "float cannot run an imperfect machine"),
        ({"engine": "vendor"}, "vendor cannot run an imperfect machine"),
    ],
)
def test_what_cannot_be_imperfect_refuses(options, words):
    network, spikes, _ = classifier(2)
    with pytest.raises(nc.Refusal, match=words):
        nc.run(network, 10, imperfections=LOSSY, **options)
    with pytest.raises(nc.Refusal, match=words):
        nc.Session(network, imperfections=LOSSY, **options)
    with pytest.raises(nc.NeurochipError, match=f"{words}|runs no batches"):
        nc.run_batch(network, spikes, imperfections=LOSSY, **options)


@pytest.mark.parametrize(
    "given",
    [
        {"drop": 1.5},
        {"drop": np.nan},
        {"drop": "some"},
        {"slowdown": 0},
        {"slowdown": np.inf},
        {"seed": -1},
        {"seed": 0.5},
    ],
)
def test_a_value_out_of_range_is_an_error(given):
    with pytest.raises(nc.ModelError, match=r"Give a"):
        Imperfections(**given)
