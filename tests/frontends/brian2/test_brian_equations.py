"""Brian2 models that are no chip's own cells, against Brian2 itself."""

import brian2
import numpy as np
import pytest
from brian_oracle import differences, in_brian, on_target

import neurochip as nc
from neurochip.support.errors import Refusal

HEAD = "from brian2 import *\nnotes = []\n"
ADEX = """
G = NeuronGroup(5, '''dv/dt = (-v + 0.2 * exp((v - 1) / 0.2) - w + I + g) / (8*ms) : 1 (unless refractory)
                      dw/dt = (0.3 * v - w) / (30*ms) : 1
                      dg/dt = -g / (4*ms) : 1
                      I : 1''', threshold='v > 2', reset='v = 0.1; w += 0.1', refractory=1.5*ms,
                method='{}')
G.I = linspace(1.3, 3.1, 5)
spikes, states = SpikeMonitor(G), StateMonitor(G, ['w', 'g'], record=[0, 4])
"""  # noqa: E501
CELLS = ADEX.format("euler")
MODELS = {
    "rk4": ADEX.format("rk4") + "run(30*ms)",
    "exponential_euler, with an instantaneous gate": """
G = NeuronGroup(2, '''dv/dt = (1 + i - v + m**3 * (4 - v)) / (3*ms) : 1
                      m = 1 / (1 + exp(1 - 2 * v)) : 1''', method='exponential_euler')
run(3*ms)
""",
    "triplets, with delays and a monitor": CELLS
    + """
S = Synapses(G, G, '''w_s : 1
                      dr1/dt = -r1 / (17*ms) : 1 (event-driven)
                      do1/dt = -o1 / (34*ms) : 1 (event-driven)
                      do2/dt = -o2 / (114*ms) : 1 (clock-driven)''', method='exact',
             on_pre='g_post += w_s; w_s = clip(w_s - 0.01 * o1, 0, 1); r1 += 1',
             on_post='w_s = clip(w_s + 0.02 * r1 * o2, 0, 1); o1 += 1; o2 += 1')
S.connect('i != j')
S.w_s, S.delay = '0.1 + 0.01 * i', '0.3*ms * j'
weights = StateMonitor(S, ['w_s', 'o2'], record=[0, 7], dt=1*ms)
run(25*ms)
S.w_s = 'w_s / 2'
G.I[:2] = 2.5
run(15*ms)
notes += [S.w_s[:], S.r1[:]]
""",
    "NMDA and gap junctions, summed": """
G = NeuronGroup(4, '''dv/dt = (I - v + gap + nmda / (1 + exp(-3 * v))) / (5*ms) : 1
                      gap : 1
                      nmda : 1
                      I : 1''', threshold='v > 1', reset='v = 0', method='rk2')
G.I = [1.5, 0.9, 1.2, 0.2]
J = Synapses(G, G, 'gap_post = 0.1 * (v_pre - v_post) : 1 (summed)')
J.connect('abs(i - j) == 1')
H = G[2:]
S = Synapses(G, H, '''ds/dt = -s / (40*ms) + x * (1 - s) / (2*ms) : 1 (clock-driven)
                          dx/dt = -x / (2*ms) : 1 (clock-driven)
                          nmda_post = 0.2 * s : 1 (summed)''', on_pre='x += 1; s += 0.1',
             method='euler')
S.connect()
spikes, states = SpikeMonitor(G), StateMonitor(G, ['gap', 'nmda'], record=True)
run(30*ms)
""",
    "glia, summed from synapses and into them": CELLS
    + """
S = Synapses(G, G, '''dy/dt = (bath - y) / (5*ms) : 1 (clock-driven)
                      bath : 1''', on_pre='g_post += 0.05 * y; y += 0.5', method='euler')
S.connect('i != j')
glia = NeuronGroup(3, 'dc/dt = (0.2 + sensed - c) / (4*ms) : 1\\nsensed : 1', method='euler')
sensing = Synapses(S, glia, 'sensed_post = 0.1 * y_pre : 1 (summed)')
sensing.connect('i % 3 == j')
release = Synapses(glia, S, 'bath_post = 0.3 * c_pre : 1 (summed)')
release.connect('j % 3 != i and j < 15')
run(25*ms)
notes += [S.y[:], S.bath[:]]
""",
    "two compartments, and no threshold": """
stimulus = TimedArray([[0, 1], [2, 0.5], [-1, 0]] * nA, dt=4*ms)
G = NeuronGroup(2, '''dsoma/dt = (-10*nS * soma + 30*nS * (dendrite - soma)) / (100*pF) : volt
    ddendrite/dt = (30*nS * (soma - dendrite) + stimulus(t, i) + wave) / (200*pF) : volt
    wave = 0.1*nA * sin(2 * pi * 100*Hz * t) : amp''', method='rk4')
states = StateMonitor(G, ['soma', 'wave'], record=True)
run(15*ms)
""",
    "a moving threshold, and a refractory condition": """
G = NeuronGroup(3, '''dv/dt = (2 + i - v**2) / (5*ms) : 1
                      dtheta/dt = (1 - theta) / (10*ms) : 1''',
                threshold='v > theta', reset='theta += 0.2; v = -0.5', refractory='v < 0.3')
G.theta = 1
spikes, rate = SpikeMonitor(G, variables=['theta']), PopulationRateMonitor(G)
run(30*ms)
""",
    "run_regularly, and an event of its own": """
G = NeuronGroup(3, '''dv/dt = (I - v) / (5*ms) : 1
                      I : 1
                      n : integer''', threshold='v > 1', reset='v = 0', events={'low': 'v < -0.2'})
G.run_regularly('I = 2 * cos(t / (4*ms)) + 0.3 * i', dt=2*ms)
G[1:].run_regularly('v += 0.01', when='end')
G.run_on_event('low', 'v = 0.1; n += 1')
S = Synapses(G, G, on_pre='v_post += 0.05', on_event='low')
S.connect(i=0, j=2)
lows, spikes = EventMonitor(G, 'low', variables=['n']), SpikeMonitor(G)
run(30*ms)
notes += [G.n[:]]
""",
    "a linked variable": """
A = NeuronGroup(1, 'dx/dt = cos(t / (3*ms)) / ms : 1', method='euler', order=1)
G = NeuronGroup(3, '''dv/dt = (x * (1 + i) - v) / (4*ms) : 1
                      x : 1 (linked)''', threshold='v > 1', reset='v = 0', method='euler')
G.x = linked_var(A, 'x')
spikes = SpikeMonitor(G)
run(20*ms)
""",
    "an operation on the host": CELLS
    + """
@network_operation(dt=5*ms)
def control(t):
    G.I = G.I[:] + 0.5 * (0.4 - G.w[:])
    notes.append([t / ms, spikes.num_spikes])
run(22*ms)
""",
    "runs that end between the default steps": "defaultclock.dt = 0.05*ms"
    + CELLS
    + "run(5.05*ms); run(5*ms)",
    "a restore": CELLS
    + """
run(8*ms)
store()
for drive in (1.0, 4.0):
    restore()
    G.I = drive
    run(10*ms)
    notes.append(spikes.count[:].copy())
""",
}


@pytest.mark.parametrize("name", MODELS)
def test_float_gives_brians_values_and_integers_nearly(name, tmp_path):
    text = HEAD + MODELS[name]
    brians = in_brian(tmp_path / "model.py", text)
    assert all(x.size for k, x in brians.items() if k.endswith(".t"))
    assert differences(on_target(tmp_path / "model.py", text)[0], brians) == {}
    ours = on_target(tmp_path / "model.py", text, engine="emulator")[0]
    assert differences(ours, brians, within=1e-4) == {}
    assert differences(ours, brians, within=1e-12)


def test_a_pool_of_workers_and_a_standalone_device_repeat_their_runs(tmp_path):
    text = """
def trial(drive):
    restore()
    G.I = drive
    run(10*ms)
    return spikes.count_[:] if drive else G.w[:]
store()
"""
    path, drives = tmp_path / "model.py", (0, 2.0, 4.0)
    plain = in_brian(path, f"{HEAD}{CELLS}{text}notes += [trial(x).copy() for x in {drives}]")
    pool = f"import multiprocessing\nnotes += multiprocessing.Pool(2).map(trial, {drives})"
    assert differences(on_target(path, HEAD + CELLS + text + pool)[0], plain) == {}
    built = f"""set_device('cpp_standalone', build_on_run=False){CELLS}
run(10*ms)
device.build(run=False)
for drive in {drives}:
    device.run(run_args={{G.I: drive}})
    notes.append((spikes.count_[:] if drive else G.w[:]).copy())
"""
    assert differences(on_target(path, HEAD + built)[0], plain) == {}
    with pytest.raises(Refusal, match="repeats only one run"):
        on_target(path, HEAD + built.replace("run(10*ms)", "run(1*ms); run(1*ms)"))


def test_one_of_a_scripts_networks_can_be_chosen(tmp_path):
    text = """
for size in (2, 3):
    G = NeuronGroup(size, 'dv/dt = (1 - v**2) / ms : 1')
    Network(G).run(size * ms)
"""
    (path := tmp_path / "two.py").write_text(HEAD + text)
    with pytest.raises(nc.ModelError, match="--set network=K, for K from 1 to 2"):
        nc.load(path)
    with pytest.raises(nc.ModelError, match="has no network 3"):
        nc.load(path, network=3)
    second = nc.load(path, network=2)
    assert (second.populations[0].size, second.original.record(second).duration) == (3, 3)


def test_a_script_ends_once_the_chosen_network_can_run_no_more(tmp_path):
    text = """
kept = Network(NeuronGroup(1, 'dv/dt = (1 - v**2) / ms : 1'))
kept.run(1 * ms)
for size in (2, 3, 4):
    start_scope()
    G = NeuronGroup(size, 'dv/dt = (1 - v**2) / ms : 1')
    run(size * ms)
kept.run(5 * ms)
assert len(sys.argv) == 1
"""
    (path := tmp_path / "four.py").write_text(f"import sys\n{HEAD}{text}")
    assert nc.load(path, network=2, arguments=["never reached"]).duration == 2
    assert nc.load(path, network=1).duration == 6


def test_a_script_loads_though_the_default_target_lacks_its_synapses(tmp_path):
    (path := tmp_path / "model.py").write_text(HEAD + MODELS["NMDA and gap junctions, summed"])
    network = nc.load(path)
    assert len(nc.run(network, target="generic").spikes("G")) > 4
    with pytest.raises(Refusal, match="no SynapseEquations"):
        nc.compile(network, "spinnaker")


def test_noise_has_brians_size(tmp_path):
    text = """
G = NeuronGroup(4000, '''dx/dt = (1 - x) / (2*ms) + noise : 1
                         noise = 0.3 * xi_1 / sqrt(ms) : Hz''', method='euler')
run(20*ms)
"""
    brians = in_brian(tmp_path / "model.py", HEAD + "seed(1)" + text)["G.x"]
    ours = on_target(tmp_path / "model.py", HEAD + text, engine="emulator")[0]["G.x"]
    assert ours.mean() == pytest.approx(brians.mean(), abs=0.03)
    assert ours.std() == pytest.approx(brians.std(), rel=0.06)


def test_an_operation_is_said_to_run_on_the_host(tmp_path):
    source = on_target(tmp_path / "model.py", HEAD + MODELS["an operation on the host"])[1]
    assert "host-computed" in {finding.code for finding in source.model.findings}


def test_a_function_in_python_is_refused_by_name(tmp_path):
    text = """
@check_units(x=1, result=1)
def squash(x):
    return x / (1 + abs(x))
G = NeuronGroup(1, 'dv/dt = (1 - squash(v)) / ms : 1')
run(1*ms)
"""
    with pytest.raises(Refusal, match=r"squash\(\), which is written in Python"):
        on_target(tmp_path / "model.py", HEAD + text)


def test_hodgkin_huxley_in_integers_fires_at_brians_rate():
    model = """dv/dt = (I + 120*uS * m**3 * h * (115*mV - v) + 36*uS * n**4 * (-12*mV - v)
                        + 0.3*uS * (10.613*mV - v)) / nF : volt
        dm/dt = ((1 - m) / exprel(2.5 - v / (10*mV)) - m * 4 * exp(-v / (18*mV))) / ms : 1
        dh/dt = ((1 - h) * 0.07 * exp(-v / (20*mV)) - h / (exp(3 - v / (10*mV)) + 1)) / ms : 1
        dn/dt = ((1 - n) * 0.1 / exprel(1 - v / (10*mV)) - n / 8 * exp(-v / (80*mV))) / ms : 1
        I : amp (constant)"""
    cells = brian2.NeuronGroup(
        12,
        model,
        threshold="v > 50*mV",
        refractory="v > 50*mV",
        method="exponential_euler",
        dt=0.05 * brian2.ms,
        name="axons",
    )
    cells.set_states({"I": np.linspace(7, 50, 12) * brian2.nA, "m": 0.053, "h": 0.596, "n": 0.318})
    network = nc.load(brian2.Network(cells), duration=120.0)

    def rates(recording):
        spikes = recording.spikes("axons")
        return np.array([1 / np.diff(spikes.times[spikes.neurons == k]).mean() for k in range(12)])

    brians = rates(network.original.record(network))
    assert rates(nc.run(network, target="generic")) == pytest.approx(brians, rel=0.02)
    assert brians[-1] > 1.8 * brians[0]
