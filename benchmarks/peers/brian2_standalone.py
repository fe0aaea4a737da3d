"""Brian2's C++ standalone mode, with the model written as a Brian2 user would for speed."""

import tempfile

import brian2 as b2
from brian2 import ms, mV, nS

from benchmarks.workloads import ADEX, ADEX_SPIKE, Workload
from neurochip.zoo.stdp import ASYMMETRY, RATE

CUBA = """
dv/dt = (ge + gi - (v + 49*mV)) / (20*ms) : volt (unless refractory)
dge/dt = -ge / (5*ms) : volt
dgi/dt = -gi / (10*ms) : volt
"""
# Conductances are in units of the leak's, 10 nS.
_COBA = """
dv/dt = (-ge * v - gi * (v + 80*mV) - (v + 60*mV)) / (20*ms) : volt (unless refractory)
dge/dt = -ge / (5*ms) : 1
dgi/dt = -gi / (10*ms) : 1
"""
LEAKY = {"threshold": "v > -50*mV", "reset": "v = -60*mV", "refractory": 5 * ms}
# Cells and weights. Euler's method is Brian2's fastest for conductances.
_MODELS = {
    "cuba": ({"model": CUBA, "method": "exact", **LEAKY}, 1.62 * mV, -9 * mV),
    "coba": ({"model": _COBA, "method": "euler", **LEAKY}, 0.6, 6.7),
    "adex": (
        {"model": ADEX, "method": "euler", "refractory": 2 * ms, **ADEX_SPIKE},
        6 * nS,
        67 * nS,
    ),
}
_MODELS["stdp"] = _MODELS["cuba"]
_STDP = {
    "model": """w : volt
                dx/dt = -x / (20*ms) : volt (event-driven)
                dy/dt = -y / (20*ms) : volt (event-driven)""",
    "on_pre": f"x += {2 * RATE} * we; w = clip(w - y, 0*mV, 2 * we); ge += w",
    "on_post": f"y += {2 * RATE * ASYMMETRY} * we; w = clip(w + x, 0*mV, 2 * we)",
}


def brian2_seconds(workload: Workload) -> tuple[float, float]:
    """The seconds in the step loop, and the mean rate."""
    size, learns = workload.size, workload.model == "stdp"
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.device.reinit()
    b2.device.activate(build_on_run=False)
    b2.defaultclock.dt = 0.1 * ms
    cell, we, wi = _MODELS[workload.model]
    cells = b2.NeuronGroup(size, **cell)
    cells.v = "-60*mV + rand() * 10*mV"
    if workload.model == "coba":
        cells.ge, cells.gi = "rand()", "10 * rand()"
    weights = {"we": we * workload.scale, "wi": wi * workload.scale}
    excitatory = _STDP if learns else {"on_pre": "ge += we"}
    links = [
        b2.Synapses(cells[: size * 4 // 5], cells, **excitatory, delay=0 * ms),
        b2.Synapses(cells[size * 4 // 5 :], cells, on_pre="gi += wi", delay=0 * ms),
    ]
    for link in links:
        link.connect(p=workload.synapses_per_neuron / size)
    if learns:
        links[0].w = weights["we"]
    spikes = b2.SpikeMonitor(cells)
    b2.Network(cells, links, spikes).run(workload.duration * ms, namespace=weights)
    return standalone_seconds(), spikes.num_spikes / size / workload.duration * 1000


def standalone_seconds(repeats: int = 3) -> float:
    """Of the run that the device has been given. Its monitors can then be read."""
    folder = tempfile.TemporaryDirectory()
    b2.device.build(directory=folder.name, run=False)
    b2.device.folder, times = folder, []
    for _ in range(repeats):
        b2.device.run(with_output=False)
        times.append(b2.device._last_run_time)
    return min(times)
