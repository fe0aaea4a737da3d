"""No front end and no experiment passes a chip whose output is silenced, shuffled or doubled."""

import json
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import h5py
import nir
import numpy as np
import pytest
from broken_chips import FAULTS, broken_chip
from broken_experiments import NAMES, check_experiment
from equation_networks import attractor, oscillators, traced_synapses
from typer.testing import CliRunner

import neurochip as nc
from neurochip.cli import app
from neurochip.compiler import map_onto_cores

PYNN = """
import pyNN.{backend} as sim
sim.setup(timestep=1.0)
noise = sim.Population(40, sim.SpikeSourcePoisson(rate=30.0))
cells = sim.Population(20, sim.IF_curr_exp(tau_refrac=2.0))
wiring = sim.FixedProbabilityConnector(0.5, rng=sim.NumpyRNG(1))
sim.Projection(noise, cells, wiring, sim.StaticSynapse(weight=0.4, delay=1.0))
cells.record("spikes")
sim.run(400.0)
"""
SCRIPTS = {
    "PyNN": PYNN.format(backend="nest"),
    "sPyNNaker": PYNN.format(backend="spiNNaker"),
    "PyNN in a closed loop": PYNN.format(backend="nest")
    + """
fired = sum(len(train) for train in cells.get_data().segments[0].spiketrains)
cells.set(i_offset=0.3 if fired > 50 else 0.0)
sim.run(200.0)
""",
    "Brian2": """
from brian2 import *
seed(1)
defaultclock.dt = 0.5*ms
noise = PoissonGroup(40, 60*Hz)
cells = NeuronGroup(20, '''dv/dt = (g - v) / (20*ms) : volt
                           dg/dt = -g / (5*ms) : volt''',
                    threshold="v > 15*mV", reset="v = 0*mV", method="exact")
wiring = Synapses(noise, cells, on_pre="g += 5*mV")
wiring.connect(p=0.5)
spikes = SpikeMonitor(cells)
run(400*ms)
""",
    "Nengo": """
import nengo
import numpy as np
with nengo.Network(seed=1) as model:
    cells = nengo.Ensemble(60, 1)
    nengo.Connection(nengo.Node(lambda t: 0.8 * np.sin(10 * t)), cells)
    nengo.Probe(cells, synapse=0.02)
with nengo.Simulator(model, progress_bar=False) as sim:
    sim.run(0.6)
""",
    "Python": """
import numpy as np
import neurochip as nc
cells = nc.Population("cells", 8, nc.CurrExp(i_offset=np.linspace(0.8, 2.0, 8)))
network = nc.Network([cells], timeline=[nc.Run(400.0)])
""",
    "Brian2, with equations of its own": """
from brian2 import *
cells = NeuronGroup(8, '''dv/dt = (drive - v + 0.1 * exp(4 * v - 2)) / (10*ms) : 1
                          drive : 1''', threshold="v > 1.5", reset="v = 0", method="euler")
cells.drive = "0.8 + 0.2 * i"
spikes = SpikeMonitor(cells)
run(200*ms)
""",
    "rate units": """
import numpy as np
import neurochip as nc
unit = nc.Rate(tau=20.0, bias=np.linspace(0.1, 0.45, 6), output=nc.Clipped())
network = nc.Network([nc.Population("units", 6, unit)], timeline=[nc.Run(200.0)])
""",
}


def script(text, folder):
    (folder / "model.py").write_text(text)
    return [folder / "model.py"]


def trained(write, folder, samples=120):
    """Four classes, each with busier channels of its own."""
    rng, labels = np.random.default_rng(0), np.arange(samples) % 4
    own = np.arange(12) % 4 == np.arange(4)[:, None]
    x = rng.random((samples, 30, 12)) < np.where(own[labels], 0.5, 0.1)[:, None]
    np.savez(folder / "samples.npz", **({"x": x, "labels": labels} if samples > 1 else {"x": x}))
    return [*write(folder, own), "--input", folder / "samples.npz"]


def as_nir(folder, own):
    ones = np.ones(4)
    cells = nir.LIF(tau=0.01 * ones, r=10 * ones, v_leak=0 * ones, v_threshold=ones)
    nir.write(folder / "model.nir", nir.NIRGraph.from_list(nir.Linear(0.31 * own), cells))
    return [folder / "model.nir", "--dt", "1", "--reset", "zero"]


def as_lava_dl(folder, own):
    neuron = {"type": "CUBA", "iDecay": 4096, "vDecay": 400, "vThMant": 64}
    layer = {"type": "dense", "shape": [4], "weight": 20 * own}
    with h5py.File(folder / "network.net", "w") as file:
        for name, value in (layer | {f"neuron/{k}": x for k, x in neuron.items()}).items():
            file[f"layer/0/{name}"] = value
    return [folder / "network.net"]


FRONT_ENDS = {name: partial(script, text) for name, text in SCRIPTS.items()} | {
    "NIR": partial(trained, as_nir),
    "NIR, one sample": partial(trained, as_nir, samples=1),
    "lava-dl": partial(trained, as_lava_dl),
}


# These fire no spike, so their faults show in their variables.
WITHOUT_SPIKES = {
    "Brian2, without a threshold": """
from brian2 import *
seed(1)
cells = NeuronGroup(6, "dy/dt = (i - y) / (5*ms) + xi / sqrt(5*ms) : 1", method="euler")
course = StateMonitor(cells, "y", record=True)
run(100*ms)
""",
    "chaotic equations": """
from equation_networks import attractor
network = attractor().with_duration(100.0)
""",
}
FRONT_ENDS |= {name: partial(script, text) for name, text in WITHOUT_SPIKES.items()}


def compared(arguments, fault, variables):
    # If it can, the fault shows in the spikes alone, so that no voltage gives it away.
    with broken_chip(fault, variables) if fault else nullcontext():
        command = ["compare", *map(str, arguments), "--json", "--no-diagnose"]
        result = CliRunner().invoke(app, command)
    document = json.loads(result.stdout)
    assert document["passed"] == (document["outcome"] == "passed") == (result.exit_code == 0)
    return document


@pytest.mark.parametrize("name", [*FRONT_ENDS, *NAMES])
def test_a_broken_chip_never_passes(name, tmp_path):
    if name in NAMES:
        check_experiment(name)
        return
    compare = partial(compared, FRONT_ENDS[name](tmp_path), variables=name in WITHOUT_SPIKES)
    assert (sound := compare(None))["passed"], sound["verdict"]
    assert [fault for fault in FAULTS if compare(fault)["passed"]] == []


@pytest.mark.parametrize(
    ("build", "fault", "outcome"),
    [
        (oscillators, {"tau": 2.4}, "failed"),
        (oscillators, {"drive": [1.0, 0.8, 0.6, 0.5]}, "failed"),
        (traced_synapses, {"tau": 30.0}, "failed"),
        (traced_synapses, {"rate": 0.0}, "failed"),
        (traced_synapses, {"rate": -0.002}, "failed"),
        # The mirror image of the attractor has every statistic of it.
        (attractor, {"x": -1.0, "y": -1.0}, "inconclusive"),
    ],
)
def test_a_chip_that_runs_other_equations_never_passes(build, fault, outcome):
    sound, wrong = (nc.compile(network, "generic") for network in (build(), build(**fault)))
    broken = map_onto_cores(replace(wrong.quantized, floats=sound.stepped))
    compare = partial(nc.compare, reference=None, diagnose=False)
    assert (compare(sound).outcome, compare(broken).outcome) == ("passed", outcome)
