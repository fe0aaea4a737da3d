"""Networks with equations on threads, in checkpoints, workers, batches and sessions."""

import pickle
import signal
from dataclasses import replace

import numpy as np
import pytest
from equation_networks import equation_network, eventful_equations
from networks import differing

import neurochip as nc
from neurochip.engines import measuring
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.model.ports import Inlet
from neurochip.model.samples import sample_parts
from neurochip.support import progress


@pytest.fixture(scope="module")
def program():
    return nc.compile(eventful_equations(), "generic")


def same(first, second):
    return not differing(first.segments, second.segments) and first.overflows == second.overflows


@pytest.mark.parametrize("synapses", [False, True])
def test_threads_change_no_bit(synapses):
    program = nc.compile(equation_network(200, 30, synapses), "generic")
    for engine in ("emulator", "float"):
        one, three = (nc.run(program, engine=engine, threads=n) for n in (1, 3))
        assert same(one, three) and one.spike_counts["cells"][-64:].any()


def test_a_pickled_program_gives_the_same_bits(program):
    twin = pickle.loads(pickle.dumps(program))
    for engine in ("emulator", "float"):
        assert same(nc.run(program, engine=engine), nc.run(twin, engine=engine))


def test_a_pickled_network_compiles_to_the_same_bits(program):
    twin = pickle.loads(pickle.dumps(program.network))
    assert same(nc.run(program), nc.run(twin, target="generic"))


def stopped_and_resumed(program, folder, engine):
    for stop in (16, 46):
        done = []

        def count(steps, stop=stop, done=done):
            done.append(steps)
            if sum(done) >= stop:
                signal.raise_signal(signal.SIGINT)

        with pytest.raises(KeyboardInterrupt):
            nc.run(program, engine=engine, checkpoint=folder, progress=count)
    return nc.run(program, engine=engine, checkpoint=folder)


@pytest.mark.parametrize("engine", ["emulator", "float"])
def test_a_checkpoint_goes_on_with_the_same_bits(program, engine, tmp_path, monkeypatch):
    monkeypatch.setattr("neurochip.engines.cpu.simulation._SECONDS_PER_CALL", 0)
    whole = nc.run(program, engine=engine)
    assert same(whole, stopped_and_resumed(program, tmp_path / "whole", engine))
    monkeypatch.setattr(EquationSynapses, "changing", lambda link: [link.state])
    assert not same(whole, stopped_and_resumed(program, tmp_path / "no events", engine))


def with_ports(kind):
    network, entry = equation_network(), nc.Population("noise", 5, nc.SpikeArray())
    network = replace(network, populations=[entry, *network.populations[1:]])
    inlet = Inlet("cells", 9, nc.Listed(np.arange(9) % 5, np.arange(9), 0.5, 1.0), 1)
    ports = (nc.InputPort("noise", (5,), (inlet,)),), (nc.OutputPort("cells", (9,), 2),)
    # The strongest sample is none of those that are spread over the batch.
    strengths = np.where(np.arange(40) == 1, 4.0, 0.3)[:, None, None]
    counts = np.random.default_rng(0).poisson(strengths, (40, 25, 5))
    samples = counts.astype(np.uint8) if kind == "spikes" else counts - 0.25
    return replace(network, inputs=ports[0], outputs=ports[1]), samples


@pytest.mark.parametrize("kind", ["spikes", "values"])
def test_each_sample_of_a_batch_starts_afresh_and_fits_the_ranges(kind):
    network, samples = with_ports(kind)
    batch = nc.run_batch(network, samples, target="generic", counts="native", threads=2)
    assert not [x for x in batch.findings if x.code == "overflow"]
    again = nc.run_batch(batch.compiled, samples[::-1], counts="native", threads=1)
    assert np.array_equal(batch.outputs, again.outputs[::-1])
    assert np.array_equal(batch.counts["native"], again.counts["native"][::-1])
    floats = nc.run_batch(network, samples, target="generic", engine="float", counts="cells")
    assert abs(batch.outputs - floats.outputs).sum() <= 0.02 * floats.outputs.sum()
    alone = network.changed(sample_parts(network, **{kind: samples[1]})).with_duration(27.0)
    counts = nc.run(alone, target="generic", engine="float").spike_counts["cells"]
    assert np.array_equal(floats.counts["cells"][1], counts) and counts.any()


def test_a_sample_can_set_a_parameter_of_equations():
    cell = nc.Equations(
        "dv/dt = rate / ms : 1", threshold="v > 1", reset="v -= 1", parameters={"rate": 0.0}
    )
    network = nc.Network(
        [nc.Population("layer", 2, cell)],
        inputs=(nc.InputPort("layer", (2,), parameter="rate"),),
        outputs=(nc.OutputPort("layer", (2,)),),
    )
    rates = np.array([[0.11, 0.0], [0.26, 0.91]])
    samples = nc.load_inputs(rates, network, encoder="current", duration=20.0)
    batch = nc.run_batch(network, samples, target="generic")
    assert np.array_equal(batch.outputs, np.floor(20 * rates))


def test_a_batch_counts_the_overflows_of_equations():
    network, samples = with_ports("spikes")
    program = nc.compile(network, "generic")
    found = nc.run_batch(program, samples * 20).findings
    assert {x.subject for x in found if x.code == "overflow"} >= {"population 'cells'"}


def test_a_session_that_keeps_to_its_timeline_has_the_bits_of_a_run(program, monkeypatch):
    network = program.network
    session = nc.Session(network, target="generic")
    monkeypatch.setattr(measuring.RangeFinder, "run", None)
    for event in network.timeline:
        if isinstance(event, nc.Run):
            session.advance(7.0)
            session = session.copy()
            session.exchange(int(event.duration) - 7)
        else:
            session.apply(event)
    assert same(nc.run(program), session.recording())


def driven(engine):
    """Currents and spikes far beyond those of its timeline, which drive the synapses too."""
    counter = nc.Equations(
        "dv/dt = (R * i_offset - v) / tau : volt",
        threshold="v > 1*mV",
        receptors={"excitatory": "v"},
        parameters={"R": 10.0, "tau": 10.0, "i_offset": 0.01},
    )
    tally = nc.SynapseEquations("n : 1", on_pre="n += 0.3; input_post += w")
    network = nc.Network(
        [nc.Population("in", 2, nc.SpikeArray()), nc.Population("cells", 2, counter, record="v")],
        [
            nc.Projection(
                "in",
                "cells",
                nc.OneToOne(2, 2, weight=0.1, delay=3.0),
                dynamics=tally,
                label="tally",
                record=["n"],
            )
        ],
        timeline=[nc.Run(10)],
    )
    session = nc.Session(network, target="generic", engine=engine)
    first = session.scales
    for step in range(60):
        if step % 20 == 5:
            session.set_current("cells", 30.0 ** (step // 20), neurons=[1])
        session.inject("in", [0] * (1 + step // 10))
        session.exchange()
    return session, first


def test_a_session_widens_its_ranges_and_keeps_its_state(monkeypatch):
    (floats, _), (session, first) = driven("float"), driven("emulator")
    assert session.scales["cells"]["v_exponent"] > first["cells"]["v_exponent"] + 8
    expected, found = floats.recording(), session.recording()
    assert not found.overflows
    for part, name in (("cells", "v"), ("tally", "n")):
        values = expected.trace(part, name).values
        assert np.allclose(found.trace(part, name).values, values, rtol=1e-3, atol=1e-3)
        assert np.allclose(session.read(part, name), floats.read(part, name), rtol=1e-3)
    monkeypatch.setattr(measuring.RangeWatch, "look_ahead", lambda *_: False)
    assert driven("emulator")[0].recording().overflows


def test_measuring_tells_its_progress_once_it_has_taken_a_while(monkeypatch):
    told = []
    with progress.watching(lambda *news: told.append(news)):
        monkeypatch.setattr(progress, "QUIET_SECONDS", np.inf)
        nc.compile(equation_network(synapses=False), "generic")
        assert not told
        monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
        nc.compile(equation_network(synapses=False), "generic")
    tasks, done, totals = zip(*told, strict=True)
    assert {*tasks} == {"Measuring ranges in float"} and {*totals} == {60}
    assert 0 < done[0] < done[-1] == 60


def summing(weights, posts, **ranges):
    cell = nc.Equations("total : 1\nv : 1", ranges=ranges)
    rule = nc.SynapseEquations("total_post = w : 1 (summed)\nw : 1")
    listed = nc.Listed(np.zeros(len(posts), int), posts, weights, 1.0)
    cells = nc.Population("cells", 70, cell, record="total")
    projection = nc.Projection("cells", "cells", listed, dynamics=rule)
    return nc.Network([cells], [projection], timeline=[nc.Run(3.0)])


@pytest.mark.parametrize("count", [1, 37, 20_001])
@pytest.mark.parametrize("engine", ["float", "emulator"])
def test_a_sum_takes_each_synapse_once(count, engine):
    rng = np.random.default_rng(count)
    weights, posts = rng.normal(size=count), rng.integers(70, size=count)
    run = nc.run(summing(weights, posts), target="generic", engine=engine)
    expected = np.bincount(posts, weights, 70)
    assert run.trace("cells", "total").values[-1] == pytest.approx(expected, abs=1e-4)


def test_terms_that_cancel_have_room():
    run = nc.run(summing([1000.0, -999.0], [3, 3]), target="generic")
    assert run.trace("cells", "total").values[-1, 3] == pytest.approx(1, abs=1e-4)
    assert not run.overflows


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_far_beyond_its_range_saturates_and_is_counted(sign):
    run = nc.run(summing(np.full(999, 0.9 * sign), [3] * 999, total=(-1, 1)), target="generic")
    assert 1 <= sign * run.trace("cells", "total").values[-1, 3] <= 32
    assert [(x.register, x.count) for x in run.overflows] == [("synapse", 3)]
