"""ANNarchy in float32, by Euler's method. It needs CMake and a C++ compiler."""

import contextlib
import tempfile
import time

import ANNarchy as ann

from benchmarks.workloads import Workload
from neurochip.zoo.stdp import ASYMMETRY, RATE

_DECAYS = ["dg_exc/dt = -g_exc * 0.2", "dg_inh/dt = -g_inh * 0.1"]
_LEAKY = {"spike": "v > -50.0", "reset": "v = -60.0", "refractory": 5.0}
_ADEX = {"spike": "v > -40.0", "reset": "v = -70.6; w += 80.5", "refractory": 2.0}
# Equations, the spike, and weights.
_MODELS = {
    "cuba": (["dv/dt = (g_exc + g_inh - (v + 49.0)) * 0.05"], _LEAKY, 1.62, -9.0),
    "coba": (["dv/dt = (-g_exc * v - g_inh * (v + 80.0) - (v + 60.0)) * 0.05"], _LEAKY, 0.6, 6.7),
    "adex": (
        [
            "dv/dt = (30.0 * (-70.6 - v + 2.0 * exp((v + 50.4) * 0.5)) + 800.0 - w"
            " - g_exc * v - g_inh * (v + 80.0)) / 281.0",
            "dw/dt = (4.0 * (v + 70.6) - w) / 144.0",
        ],
        _ADEX,
        6.0,
        67.0,
    ),
}
_MODELS["stdp"] = _MODELS["cuba"]


def annarchy_seconds(workload: Workload, repeats: int = 3) -> tuple[float, float]:
    """The seconds in the step loop, and the mean rate. Call it in a process of its own."""
    (equations, spike, we, wi), size = _MODELS[workload.model], workload.size
    we, wi, share = we * workload.scale, wi * workload.scale, workload.synapses_per_neuron / size
    net = ann.Network(dt=0.1, seed=1)
    net.config(dtype=ann.float32, num_threads=1)
    cells = net.create(size, ann.Neuron(equations=[*equations, *_DECAYS], **spike))
    cells.v = ann.Uniform(-60, -50)
    if workload.model == "coba":
        cells.g_exc, cells.g_inh = ann.Uniform(0, 1), ann.Uniform(0, 10)
    rule = None
    if workload.model == "stdp":
        rule = ann.STDP(A_plus=RATE, A_minus=RATE * ASYMMETRY, w_max=2 * we)
    net.connect(cells[: size * 4 // 5], cells, "exc", rule).fixed_probability(share, we)
    net.connect(cells[size * 4 // 5 :], cells, "inh").fixed_probability(share, wi)
    monitor, times = net.monitor(cells, "spike"), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        net.compile(silent=True)
        for _ in range(repeats):
            start = time.perf_counter()
            net.simulate(workload.duration)
            times.append(time.perf_counter() - start)
            spikes = sum(map(len, monitor.get("spike").values()))
    return min(times), spikes / size / workload.duration * 1000
