import numpy as np
import pytest

import neurochip as nc
import neurochip.pynn as sim

ENGINES = [("spinnaker", "float"), ("spinnaker", "emulator"), ("loihi2", "emulator")]
on_each_engine = pytest.mark.parametrize(("target", "engine"), ENGINES)


@pytest.fixture(autouse=True)
def fresh():
    sim.setup(timestep=1.0, engine="float")


def signal(cells, name="v", segment=-1, **options):
    (found,) = cells.get_data(name, **options).segments[segment].analogsignals
    return found


def trains(cells, segment=-1, **options):
    found = cells.get_data("spikes", **options).segments[segment].spiketrains
    return [train.magnitude.tolist() for train in found]


def driven_network():
    noise = sim.Population(20, sim.SpikeSourcePoisson(rate=60.0), label="noise")
    cells = sim.Population(6, sim.IF_curr_exp(tau_m=np.linspace(10, 20, 6)), label="cells")
    sim.Projection(noise, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.3, delay=3))
    cells.record(["spikes", "v"])
    return noise, cells


def test_a_current_charges_the_membrane_as_the_equation_says():
    cells = sim.Population(3, sim.IF_curr_exp())
    source = sim.DCSource(amplitude=0.5, start=10.0, stop=30.0)
    source.inject_into([cells[0], cells[2]])
    source.record()
    cells.record("v")
    sim.run(50.0)
    t = np.arange(51.0)
    rise = 10 * (np.exp(-(t - 30).clip(0) / 20) - np.exp(-(t - 10).clip(0) / 20))
    np.testing.assert_allclose(signal(cells).magnitude.T + 65, [rise, 0 * t, rise], atol=1e-9)
    assert source.get_data().magnitude.ravel().tolist() == (0.5 * ((t >= 10) & (t < 30))).tolist()


@on_each_engine
def test_cutting_a_run_changes_nothing(target, engine):
    results = []
    for durations in ([60], [1, 0, 17, 2, 40]):
        sim.setup(timestep=1.0, target=target, engine=engine, seed=4)
        _, cells = driven_network()
        for duration in durations:
            sim.run(duration)
            results.append((trains(cells), signal(cells).magnitude.tolist()))
        assert sim.network().timeline == (nc.Run(60.0),)
    assert results[0] == results[-1] and all(results[0][0])


@on_each_engine
def test_the_timeline_replays_what_the_script_saw(target, engine):
    sim.setup(timestep=1.0, target=target, engine=engine, seed=4)
    _, cells = driven_network()
    sim.run(30.0)
    cells[2:4].initialize(v=-70.0)
    sim.run(30.0)
    sim.reset()
    sim.run(40.0)
    recording = nc.run(nc.compile(sim.network(), target=target), engine=engine)
    for segment in (0, 1):
        replayed = recording.trace("cells", segment=segment).values
        assert np.array_equal(replayed, signal(cells, segment=segment).magnitude)
    assert replayed[0].round().tolist() == [-65, -65, -70, -70, -65, -65]


@on_each_engine
def test_changes_between_runs(target, engine):
    sim.setup(timestep=1.0, target=target, engine=engine)
    source = sim.Population(2, sim.SpikeSourceArray(spike_times=[[5.0], []]))
    cells = sim.Population(2, sim.IF_curr_exp(tau_refrac=20.0))
    synapse = sim.StaticSynapse(weight=10.0)
    projection = sim.Projection(source, cells, sim.OneToOneConnector(), synapse)
    (source + cells).record("spikes")
    sim.run(100.0)
    source.set(spike_times=[[110.0], [120.0]])
    projection.set(weight=[0.0, 10.0])
    sim.run(100.0)
    assert trains(source) == [[5, 110], [120]]
    (first,), (second,) = trains(cells)
    assert 5 < first < 12 and second == first + 115
    assert list(cells.get_spike_counts().values()) == [1, 1]


def test_parts_added_after_a_run():
    cells = sim.Population(1, sim.IF_curr_exp())
    sim.run(10.0)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[15.0]))
    sim.Projection(source, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=-1.0))
    cells.record(["isyn_inh", "gsyn_inh", "isyn_exc"])
    sim.run(20.0)
    current = signal(cells, "isyn_inh")
    assert float(current.t_start) == 10 and len(current) == 21 and -1 <= current.min().item() < -0.7
    assert np.array_equal(signal(cells, "gsyn_inh").magnitude, -current.magnitude)
    assert not signal(cells, "isyn_exc").magnitude.any()


@pytest.mark.parametrize("change", [False, True])
def test_each_trial_is_a_segment_with_new_noise(change):
    noise, cells = driven_network()
    noise.record("spikes")
    for trial in range(3):
        sim.run(50.0)
        sim.reset(annotations={"trial": trial})
        if change:
            cells.set(v_thresh=-51.0)
    segments = cells[1:3].get_data("v").segments
    assert [segment.annotations["trial"] for segment in segments] == [0, 1, 2]
    for segment in segments:
        (v,) = segment.analogsignals
        assert v.shape == (51, 2) and v.array_annotations["channel_index"].tolist() == [1, 2]
        assert (v.magnitude[0] == -65).all() and not segment.spiketrains
    assert len({str(trains(noise, segment)) for segment in range(3)}) == 3


def test_clearing_loses_nothing_that_comes_later():
    cells = sim.Population(1, sim.SpikeSourceArray(spike_times=[3.0, 10.0, 14.0]))
    cells.record("spikes")
    sim.run(10.0)
    assert trains(cells, clear=True) == [[3]]
    sim.run(10.0)
    sim.reset()
    sim.run(5.0)
    assert [trains(cells, segment) for segment in (0, 1)] == [[[10, 14]], [[3]]]


def test_an_earlier_segment_keeps_what_it_recorded():
    cells = sim.Population(2, sim.IF_curr_exp(i_offset=[0.1, 0.2]))
    for neuron in (0, 1):
        cells.record(None)
        cells[neuron : neuron + 1].record("v")
        sim.run(5.0)
        sim.reset()
    channels = [signal(cells, segment=k).array_annotations["channel_index"] for k in (0, 1)]
    assert np.array_equal(channels, [[0], [1]])
    assert cells.initial_values["v"].evaluate(simplify=True) == -65


def test_sampling_interval_and_assemblies():
    a, b = (sim.Population(2, sim.IF_curr_exp(i_offset=current)) for current in (0.5, 2.0))
    (a + b).record(["v", "spikes"], sampling_interval=5.0)
    for duration in (7.0, 2.0, 11.0):
        sim.run(duration)
    v = signal(a + b)
    assert v.shape == (5, 4) and v.times.magnitude.tolist() == [0, 5, 10, 15, 20]
    np.testing.assert_allclose(v.magnitude[:, 0], -55 - 10 * np.exp(-v.times.magnitude / 20))
    assert [bool(train) for train in trains(a + b)] == [False, False, True, True]


def test_times_do_not_drift():
    sim.setup(timestep=0.1, engine="float")
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[0.3, 0.7, 2.9]))
    source.record("spikes")
    for _ in range(30):
        sim.run(0.1)
    assert sim.get_current_time() == 3.0 and trains(source) == [[0.3, 0.7, 2.9]]
    with pytest.warns(sim.FindingWarning, match="between two steps"):
        assert sim.run(0.25) == 3.3


def test_a_loss_is_refused_and_once_allowed_is_shown_once():
    def build(**options):
        sim.setup(timestep=1.0, target="loihi", **options)
        cells = sim.Population(2, sim.IF_curr_exp())
        synapse = sim.StaticSynapse(weight=0.123456, delay=500.0)
        return sim.Projection(cells, cells, sim.OneToOneConnector(), synapse)

    projection = build()
    with pytest.raises(nc.Refusal, match="test_running"):
        sim.run(5.0)
    projection.set(delay=5.0)
    assert sim.run(5.0) == 5.0

    projection = build(allow="delay-range")
    with pytest.warns(sim.FindingWarning) as shown:
        sim.run(5.0)
        sim.run(5.0)
    (loss,) = [finding for finding in sim.findings() if finding.code == "delay-range"]
    assert [str(warning.message) for warning in shown].count(str(loss)) == 1
    _, _, weight, delay = projection.get(["weight", "delay"], "list")[0]
    assert weight != 0.123456 and weight == pytest.approx(0.123456, rel=0.01) and delay < 70


def test_end_writes_files(tmp_path):
    import neo

    cells = sim.Population(2, sim.SpikeSourceArray(spike_times=[1.0, 4.0]))
    cells.record("spikes", to_file=str(tmp_path / "spikes.pkl"))
    sim.run(10.0)
    sim.end()
    block = neo.io.PickleIO(str(tmp_path / "spikes.pkl")).read_block()
    assert [train.magnitude.tolist() for train in block.segments[0].spiketrains] == [[1, 4]] * 2


@on_each_engine
def test_time_passes_before_there_is_a_population(target, engine):
    sim.setup(timestep=1.0, target=target, engine=engine)
    sim.run(5.0)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[[2.0, 7.0]]))
    source.record("spikes")
    sim.run(5.0)
    assert trains(source) == [[7]]


def test_spike_times_may_be_a_matrix():
    times = np.array([[1.0, 2.0], [3.0, 4.0]])
    source = sim.Population(2, sim.SpikeSourceArray(spike_times=times))
    source.record("spikes")
    sim.run(10.0)
    source.set(spike_times=times + 10)
    sim.run(10.0)
    assert trains(source) == [[1, 2, 11, 12], [3, 4, 13, 14]]


def test_a_refused_run_keeps_the_changes_that_came_with_it():
    cells = sim.Population(1, sim.IF_curr_exp())
    projection = sim.Projection(cells, cells, sim.OneToOneConnector())
    cells.record("v")
    sim.run(5.0)
    cells.set(i_offset=0.5)
    projection.set(delay=1e6)
    for _ in range(2):
        with pytest.raises(nc.Refusal, match="delay"):
            sim.run(5.0)
    projection.set(delay=2.0)
    sim.run(5.0)
    assert signal(cells).magnitude[-1, 0] == pytest.approx(-65 + 10 * (1 - np.exp(-5 / 20)))


def test_ctrl_c_keeps_the_data_and_the_time_and_the_run_goes_on(monkeypatch):
    _, cells = driven_network()
    sim.run(100.0)
    whole = trains(cells), signal(cells).magnitude.tolist()

    def interrupted(session, duration, progress=None):
        monkeypatch.undo()
        session.exchange(40)
        raise KeyboardInterrupt

    sim.setup(timestep=1.0, engine="float")
    _, cells = driven_network()
    monkeypatch.setattr(nc.Session, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sim.run(100.0)
    assert sim.get_current_time() == sim.network().duration == 40
    assert signal(cells).magnitude.tolist() == whole[1][:41]
    sim.run_until(100.0)
    assert (trains(cells), signal(cells).magnitude.tolist()) == whole


@pytest.mark.parametrize(
    "given", [{"rng_seed": 7}, {"rng_seeds": [7, 8]}, {"grng_seed": 7}, {"native_rng_baseseed": 7}]
)
def test_the_seeds_of_other_backends_count(given):
    sim.setup(**given, verbosity="error", n_threads=2)
    assert sim.network().seed == 7


@pytest.mark.parametrize(
    ("rate", "kept"), [(15.0, True), (35.0, True), (90.0, False), (2.0, False)]
)
def test_a_trial_with_like_input_is_not_compiled_again(rate, kept):
    sim.setup(timestep=1.0)
    noise = sim.Population(400, sim.SpikeSourcePoisson(rate=20.0))
    cells = sim.Population(5, sim.IF_curr_exp())
    sim.Projection(noise, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.02))
    noise.record("spikes")
    sim.run(10.0)
    first = sim.simulator.state.playback.session
    sim.reset()
    noise.set(rate=rate)
    sim.run(1000.0)
    assert (sim.simulator.state.playback.session is first) == kept
    assert noise.mean_spike_count() == pytest.approx(rate, rel=0.1)
