"""Each type means what PyNN's equations say, and in a script for sPyNNaker what that does."""

import numpy as np
import pytest
from pyNN.errors import ConnectionError

import neurochip as nc
import neurochip.pynn as sim
from neurochip.pynn import spynnaker


def start(backend=sim, dt=0.1, **options):
    backend.setup(timestep=dt, **{"target": "generic", "engine": "float"} | options)


def driven(cell, synapse, times=(10.0,), size=1, backend=sim, receptor=None):
    source = backend.Population(1, backend.SpikeSourceArray(spike_times=list(times)))
    cells = backend.Population(size, cell)
    connector = backend.AllToAllConnector()
    return cells, backend.Projection(source, cells, connector, synapse, receptor_type=receptor)


def signal(cells, name, duration=40.0):
    cells.record(name)
    sim.run(duration)
    return cells.get_data(name).segments[0].analogsignals[0].magnitude


def jumps(trace):
    rises = np.diff(trace[:, 0])
    return rises[rises > 1e-9]


@pytest.mark.parametrize(
    ("backend", "cell", "parameters", "variable", "peak"),
    [
        (sim, "IF_curr_alpha", {"tau_syn_E": 3.0}, "isyn_exc", 0.5),
        (sim, "IF_cond_alpha", {"tau_syn_E": 3.0}, "gsyn_exc", 0.5),
        (sim, "IF_cond_exp", {}, "gsyn_exc", 0.5),
        (sim, "IF_curr_delta", {"cm": 0.25}, "v", 0.5),
        (sim, "Izhikevich", {}, "v", 0.5),
        (spynnaker, "IF_curr_alpha", {"tau_syn_E": 3.0}, "gsyn_exc", 0.5 / (3.0 * np.e)),
        (spynnaker, "IF_curr_delta", {"cm": 0.25}, "v", 0.5 / 0.25),
        (spynnaker, "Izhikevich", {}, "gsyn_exc", 0.5),
    ],
)
def test_what_a_weight_means(backend, cell, parameters, variable, peak):
    start(backend, 0.02)
    synapse = backend.StaticSynapse(weight=0.5)
    cells, projection = driven(getattr(backend, cell)(**parameters), synapse, backend=backend)
    trace = signal(cells, variable)
    assert trace.max() - trace[0, 0] == pytest.approx(peak, rel=0.02)
    assert projection.get("weight", "list") == [(0, 0, pytest.approx(0.5))]


@pytest.mark.parametrize(
    ("target", "engine"),
    [
        *((t, e) for t in ("generic", "spinnaker", "loihi2") for e in ("float", "emulator")),
        ("generic", "brian2"),
    ],
)
def test_a_delta_cell_records_the_charges_that_a_spinnaker_script_gave(target, engine):
    start(spynnaker, 0.5, target=target, engine=engine)
    cell = spynnaker.IF_curr_delta(cm=[0.25, 0.5], tau_refrac=10.0)
    cells, _ = driven(cell, spynnaker.StaticSynapse(weight=8.0, delay=1.0), (2, 4), 2, spynnaker)
    source = spynnaker.Population(1, spynnaker.SpikeSourceArray([4.0]))
    synapse = spynnaker.StaticSynapse(weight=0.75, delay=1.0)
    connector = spynnaker.AllToAllConnector()
    spynnaker.Projection(source, cells, connector, synapse, receptor_type="inhibitory")
    cells.record(["spikes", "gsyn_exc", "gsyn_inh", "isyn_exc", "isyn_inh"])
    spynnaker.run(8.0)
    segment = cells.get_data().segments[0]
    # The second input finds the cells refractory.
    assert [len(train) for train in segment.spiketrains] == [1, 1]
    # Loihi's probes read after the step.
    late = target == "loihi2"
    for name, samples, charge in (("exc", [6, 10], 8.0), ("inh", [10], -0.75)):
        expected = np.zeros((16, 2))
        expected[np.add(samples, late)] = charge
        (recorded,), (current,) = (segment.filter(name=f"{k}syn_{name}") for k in "gi")
        assert recorded.rescale("uC").magnitude * 1e6 == pytest.approx(abs(expected), rel=0.01)
        assert current.rescale("nA").magnitude == pytest.approx(expected / 0.5, rel=0.01)


@pytest.mark.parametrize(("wish", "granted", "said"), [(0, 0, ""), (1, 1, "asked"), (3, 1, "wrap")])
def test_a_wish_for_synapse_cores_is_granted_as_far_as_it_changes_no_bit(wish, granted, said):
    start(spynnaker, 1.0, target="spinnaker")
    spynnaker.set_number_of_synapse_cores(spynnaker.IF_curr_exp, wish)
    cells, _ = driven(spynnaker.IF_curr_exp(), spynnaker.StaticSynapse(), backend=spynnaker)
    later = spynnaker.Population(1, spynnaker.IF_curr_exp(), label="later", n_synapse_cores=2)
    synapse = spynnaker.StaticSynapse(weight=1.0)
    spynnaker.Projection(cells, later, spynnaker.AllToAllConnector(), synapse)
    program = nc.compile(sim.network())
    assert sum(core.role == "synapse" for core in program.mapping.cores) == granted + 2
    *first, second = [item.message for item in program.findings if item.code == "synapse-cores"]
    assert len(first) == granted and said in "".join(first) and "2 synapse cores" in second
    assert nc.compile(sim.network(), "loihi2").mapping.cores


def test_a_charge_follows_the_capacitance_when_that_changes():
    start(spynnaker)
    synapse = spynnaker.StaticSynapse(weight=1.0)
    cells, _ = driven(spynnaker.IF_curr_delta(tau_m=1e4), synapse, (10, 50), backend=spynnaker)
    signal(cells, "v")
    cells.set(cm=0.5)
    assert jumps(signal(cells, "v")) == pytest.approx([1, 2], rel=1e-3)


@pytest.mark.parametrize("cell", ["IF_curr_delta", "IF_curr_alpha"])
def test_the_vendors_scales_load_a_spinnaker_scripts_weight_as_written(cell):
    start(spynnaker, 1.0, target="spinnaker")
    kind = getattr(spynnaker, cell)(cm=0.25)
    driven(kind, spynnaker.StaticSynapse(weight=3.0), backend=spynnaker)
    (circuit,) = nc.compile(sim.network(), scales="vendor").quantized.circuits
    (pathway,) = circuit.pathways.values()
    assert pathway.synapses.gather().weight.tolist() == [3 * 2**13]


@pytest.mark.parametrize(("backend", "current"), [(sim, 0.01), (spynnaker, 10.0)])
def test_izhikevichs_regular_spiking_cell_in_each_unit_of_current(backend, current):
    start(backend)
    cell = backend.Population(1, backend.Izhikevich(d=8.0, i_offset=current))
    cell.record("spikes")
    sim.run(1000.0)
    assert cell.mean_spike_count() == 23


def paired(backend, dependence, lag, receptor="excitatory", weight=0.5):
    """One pair of spikes `lag` ms apart at the synapse, and a late one to bring it up to date."""
    timing = backend.SpikePairRule(tau_plus=10.0, tau_minus=15.0, A_plus=0.1, A_minus=0.2)
    rule = backend.STDPMechanism(timing, dependence, weight=weight, delay=1.0)
    cell = backend.IF_curr_exp(tau_syn_E=0.2, tau_refrac=20.0)
    cells, projection = driven(cell, rule, (50.0, 400.0), backend=backend, receptor=receptor)
    kick = backend.Population(1, backend.SpikeSourceArray(spike_times=[48.0 + lag]))
    strong = backend.StaticSynapse(weight=400.0, delay=1.0)
    backend.Projection(kick, cells, backend.AllToAllConnector(), strong)
    return cells, projection


def learned(projection):
    return projection.get("weight", "list", with_address=False)[0]


@pytest.mark.parametrize(
    ("backend", "dependence", "up", "down"),
    [
        (sim, "AdditiveWeightDependence", 2.0, 2.0),
        (sim, "MultiplicativeWeightDependence", 1.5, 0.4),
        (sim, "AdditivePotentiationMultiplicativeDepression", 2.0, 0.4),
        (spynnaker, "AdditiveWeightDependence", 1.0, 1.0),
        (spynnaker, "MultiplicativeWeightDependence", 1.5, 0.4),
    ],
)
def test_what_an_stdp_amplitude_means(backend, dependence, up, down):
    for lag, change in ((8, up * 0.1 * np.exp(-0.8)), (-12, -down * 0.2 * np.exp(-0.8))):
        start(backend, 1.0)
        _, projection = paired(backend, getattr(backend, dependence)(0.1, 2.0), lag)
        sim.run(450.0)
        assert learned(projection) == pytest.approx(0.5 + change, abs=1e-6)


def test_learned_weights_are_read_saved_recorded_kept_and_forgotten(tmp_path):
    start(dt=1.0)
    bounds = sim.AdditiveWeightDependence(0.0, -1.0)
    _, projection = paired(sim, bounds, 8, "inhibitory", -0.5)
    projection.record("weight", sampling_interval=50.0)
    sim.run(450.0)
    final = -0.5 - 0.1 * np.exp(-0.8)
    history = projection.get_data().segments[0].analogsignals[0]
    assert history.shape == (10, 1) and history.times[-1] == 450
    assert history.magnitude[[0, -1], 0] == pytest.approx([-0.5, final])
    projection.save("weight", str(tmp_path / "weights.txt"))
    assert np.loadtxt(tmp_path / "weights.txt")[2] == pytest.approx(final)
    projection.set(A_plus=0.0)
    sim.run(10.0)
    assert learned(projection) == pytest.approx(final) and projection[0].A_plus == 0
    sim.reset()
    assert learned(projection) == -0.5


@pytest.mark.parametrize(("receptor", "sign"), [("reward", 1), ("punishment", -1), (None, 0)])
def test_neuromodulation_gates_the_stdp_onto_its_population(receptor, sign):
    start(spynnaker, 1.0)
    cells, projection = paired(spynnaker, spynnaker.AdditiveWeightDependence(0, 2), 8)
    dopamine = spynnaker.Population(1, spynnaker.SpikeSourceArray([100] if receptor else []))
    synapse = spynnaker.extra_models.Neuromodulation(0.05, 1000.0, 20.0, w_max=2.0)
    connector = spynnaker.AllToAllConnector()
    spynnaker.Projection(dopamine, cells, connector, synapse, receptor_type=receptor or "reward")
    sim.run(450.0)
    change = 0.1 * np.exp(-0.8) * np.exp(-43 / 1000) * 0.05 / (1 / 1000 + 1 / 20)
    assert learned(projection) - 0.5 == pytest.approx(sign * change, rel=0.04)


def test_dynamic_synapses_take_and_give_parameters_for_each_synapse():
    start()
    synapse = sim.TsodyksMarkramSynapse(weight=1.0, U=np.array([[0.5, 0.2]]), tau_rec=50.0)
    cells, projection = driven(sim.IF_curr_delta(tau_m=1e9), synapse, (10.0, 30.0), size=2)
    projection[1].tau_facil = 100.0
    assert projection.get(["U", "tau_facil"], "list") == [(0, 0, 0.5, 0), (0, 1, 0.2, 100)]
    trace = signal(cells, "v")
    for column, (use, again) in enumerate([(0.5, 0.5), (0.2, 0.2 + 0.16 * np.exp(-0.2))]):
        amplitudes = [use, again * (1 - use * np.exp(-0.4))]
        assert jumps(trace[:, [column]]) == pytest.approx(amplitudes)


@pytest.mark.parametrize(
    ("kind", "parameters", "levels"),
    [
        ("SimpleStochasticSynapse", {"p": 0.3}, 2),
        ("StochasticTsodyksMarkramSynapse", {"U": 0.3}, 2),
        ("MultiQuantalSynapse", {"U": 0.3, "n": 3}, 4),
    ],
)
def test_random_synapses_release_at_their_mean(kind, parameters, levels):
    start(dt=1.0)
    synapse = getattr(sim, kind)(weight=1.0, **parameters)
    cells, _ = driven(sim.IF_curr_delta(tau_m=1e9), synapse, size=2000)
    rises = signal(cells, "v")[-1] + 65
    assert rises.mean() == pytest.approx(0.3, abs=0.035)
    assert np.unique(rises.round(3)).size == levels


def test_a_hebbian_synapse_takes_the_rules_parameters():
    start(dt=1.0)
    _, projection = driven(sim.IF_curr_exp(), sim.HebbianSynapse(both=0.0, constant=0.002))
    sim.run(100.0)
    assert learned(projection) == pytest.approx(0.2, abs=0.003)


def test_the_adaptive_cells_slow_down():
    start(dt=1.0)
    kinds = sim.IFCurrExpCa2Adaptive(i_offset=2.0), sim.ATRLIF(bias=6.0, delta_theta=0.005)
    populations = [sim.Population(1, kind) for kind in kinds]
    sim.Assembly(*populations).record("spikes")
    sim.run(500.0)
    for cell in populations:
        intervals = np.diff(cell.get_data().segments[0].spiketrains[0].magnitude)
        assert intervals[-1] > 1.2 * intervals[0]


def test_a_rate_table_with_pauses():
    start(dt=1.0)
    kind = sim.SpikeSourcePoissonVariable([100, 400], [0, 200], durations=[100, 100])
    sources = sim.Population(100, kind)
    sources.record("spikes")
    sim.run(400.0)
    times = sources.spinnaker_get_data("spikes")[:, 1]
    assert np.histogram(times, 4, (0, 400))[0] == pytest.approx([1000, 0, 4000, 0], rel=0.1)


@pytest.mark.parametrize("source", ["ACSource", "NoisyCurrentSource"])
def test_a_recorded_current_is_the_one_that_the_cell_got(source):
    start(dt=1.0)
    cell = sim.Population(1, sim.IF_curr_exp(tau_m=1e9, v_thresh=1e3))
    current = getattr(sim, source)(start=5.0, stop=30.0)
    cell.inject(current)
    current.record()
    for _ in range(2):
        cell.record("v")
        sim.run(40.0)
        v, recorded = cell.get_data().segments[-1].analogsignals[0], current.get_data().magnitude
        assert np.ptp(recorded) > 0.5
        assert np.diff(v.magnitude, axis=0) == pytest.approx(recorded[:-1], abs=1e-5)
        sim.reset()


@pytest.mark.parametrize(
    "connector",
    [
        sim.FixedProbabilityConnector(0.5),
        sim.DistanceDependentProbabilityConnector("exp(-d / 9)"),
        sim.AllToAllConnector(),
    ],
    ids=["probability", "distance", "all"],
)
def test_projections_of_a_spinnaker_script_draw_apart(connector):
    start(spynnaker)
    cells = spynnaker.Population(30, spynnaker.IF_curr_exp(v=-60.0))
    weights = sim.RandomDistribution("uniform", (0, 1), rng=sim.NumpyRNG(1))
    shared = connector, spynnaker.StaticSynapse(weight=weights)
    one, two = (
        np.array(spynnaker.Projection(cells, cells, *shared).get("weight", "list")) for _ in "12"
    )
    assert len(one) == 900 or (one[:20, 1] != two[:20, 1]).any()
    assert not np.intersect1d(one[:, 2], two[:, 2]).size
    assert (sim.network().populations[0].initial["v"] == -60).all()


def test_all_but_me_in_groups():
    start(spynnaker)
    cells = spynnaker.Population(4, spynnaker.IF_curr_exp())
    connector = spynnaker.extra_models.AllButMeConnector(2, weights=[1.0, 2.0])
    projection = spynnaker.Projection(cells, cells, connector, receptor_type="inhibitory")
    assert projection.get("weight", "list") == [(0, 1, 2), (1, 0, 1), (2, 3, 2), (3, 2, 1)]


def test_an_approximation_lets_a_chip_run_what_it_lacks():
    def mean_voltage(**options):
        start(dt=1.0, **options)
        synapse = sim.TsodyksMarkramSynapse(weight=2.0, U=0.3)
        cells, _ = driven(sim.IF_curr_exp(), synapse, np.arange(5.0, 1000.0, 10.0))
        return signal(cells, "v", 1000.0)[500:].mean() + 65

    chip = {"target": "spinnaker", "engine": "emulator"}
    with pytest.raises(nc.Refusal, match="steady-state-weights"):
        mean_voltage(**chip)
    exact = mean_voltage()
    with pytest.warns(sim.FindingWarning, match="approximated by static"):
        approximated = mean_voltage(**chip, approximate="steady-state-weights")
    assert approximated == pytest.approx(exact, rel=0.15)


def stdp(dependence=None, **timing):
    dependence = dependence or sim.AdditiveWeightDependence()
    return sim.STDPMechanism(sim.SpikePairRule(**timing), dependence)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sim.TsodyksMarkramSynapse(U=1.5), "U is 1.5"),
        (lambda: stdp(sim.GutigWeightDependence()), "mu_plus and mu_minus"),
        (lambda: stdp(sim.AdditiveWeightDependence(-1.0, 1.0)), "bounds of one sign"),
        (lambda: stdp(A_plus=np.array([[0.1, 0.2]])), "A_plus differs"),
        (lambda: sim.Neuromodulation(), "reward"),
        (
            lambda: sim.STDPMechanism(
                spynnaker.extra_models.Vogels2011Rule(0.1), sim.MultiplicativeWeightDependence()
            ),
            "Vogels2011Rule with MultiplicativeWeightDependence is not supported",
        ),
    ],
)
def test_a_synapse_that_cannot_be_is_refused_where_it_is_made(make, words):
    start()
    with pytest.raises(nc.NeurochipError, match=words):
        driven(sim.IF_curr_exp(), make(), size=2)


def test_a_refused_change_leaves_the_synapses_as_they_were():
    start()
    _, projection = driven(sim.IF_curr_exp(), sim.TsodyksMarkramSynapse())
    with pytest.raises(ConnectionError):
        projection.set(U=2.0)
    assert projection[0].U == 0.5


def test_a_static_synapse_takes_its_weight_and_delay_by_position():
    sim.setup(timestep=1.0)
    cells = sim.Population(1, sim.IF_curr_exp())
    projection = sim.Projection(cells, cells, sim.AllToAllConnector(), sim.StaticSynapse(0.5, 3.0))
    assert projection.get(["weight", "delay"], "list") == [(0, 0, 0.5, 3.0)]


def test_hebbian_learning_of_a_charge_is_in_the_scripts_unit():
    start(spynnaker, 1.0)
    synapse = sim.HebbianSynapse(weight=0.1, both=0.0, constant=0.01)
    _, projection = driven(spynnaker.IF_curr_alpha(tau_syn_E=5.0), synapse, backend=spynnaker)
    sim.run(20.0)
    assert learned(projection) == pytest.approx(0.1 + 20 * 0.01)


@pytest.mark.parametrize(
    ("backend", "step", "interval"), [(sim, 0.02, 0.1), (sim, 0.25, 0.25), (spynnaker, 0.02, 0.02)]
)
def test_noise_is_drawn_as_often_as_in_the_framework(backend, step, interval):
    start(backend, step)
    assert backend.NoisyCurrentSource(mean=0.0, stdev=1.0).dt == interval


def test_resources_recover_after_the_current_of_each_target_has_decayed():
    start()
    kind, synapse = sim.IF_curr_exp(tau_syn_E=[2.0, 8.0]), sim.TsodyksMarkramSynapse(tau_rec=50.0)
    cells, projection = driven(kind, synapse, size=2)
    sim.run(1.0)
    cells[1].tau_syn_E = 4.0
    sim.run(1.0)
    network = sim.network()
    times = [epoch.network.projections[0].dynamics.tau_rec.tolist() for epoch in network.epochs()]
    assert times == [[52, 58], [52, 54]]
    assert projection.get("tau_rec", "list", with_address=False) == [50, 50]
    assert [finding.code for finding in network.findings] == ["recovery-time"]
