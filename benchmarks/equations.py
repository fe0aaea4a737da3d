"""Networks of generated cells beside Brian2's C++ standalone, on one thread, in one run.

    python -m benchmarks.equations [adex] [hh]

Both are given the same Brian2 objects. A step loop is the least of several runs. Our compilation
is timed in a new process, without the run in float that measures the ranges, and with it.
"""

import sys
import tempfile
import time
from dataclasses import replace

import brian2 as b2
import numpy as np
from rich.console import Console
from rich.table import Table

import neurochip as nc
from benchmarks.speed import afresh, emulator_seconds

_SYNAPTIC = """
dge/dt = -ge / (5*ms) : siemens
dgi/dt = -gi / (10*ms) : siemens
I = -ge * v - gi * (v + 80*mV) : amp
"""
# Brette and Gerstner's cell, and Traub and Miles's, as in the benchmarks of Brette et al. (2007).
MODELS = {
    "adex": {
        "model": """dv/dt = (30*nS * (-70.6*mV - v + 2*mV * exp((v + 50.4*mV) / (2*mV)))
                             + I + 0.8*nA - w) / (281*pF) : volt (unless refractory)
                    dw/dt = (4*nS * (v + 70.6*mV) - w) / (144*ms) : amp""",
        "threshold": "v > -40*mV",
        "reset": "v = -70.6*mV; w += 80.5*pA",
        "refractory": 2 * b2.ms,
        "method": "euler",
    },
    "hh": {
        "model": """dv/dt = (10*nS * (-60*mV - v) + I + 20*uS * m**3 * h * (50*mV - v)
                             + 6*uS * n**4 * (-90*mV - v)) / (200*pF) : volt
            u = v / mV + 63 : 1
            dm/dt = (1.28 / exprel((13 - u) / 4) * (1 - m) - 1.4 / exprel(u / 5 - 8) * m) / ms : 1
            dn/dt = (0.16 / exprel(3 - u / 5) * (1 - n) - 0.5 * exp((10 - u) / 40) * n) / ms : 1
            dh/dt = (0.128 * exp((17 - u) / 18) * (1 - h) - 4 / (1 + exp(8 - u / 5)) * h) / ms : 1
            """,
        "threshold": "v > -20*mV",
        "refractory": 3 * b2.ms,
        "method": "exponential_euler",
    },
}
# By the number of cells, in ms.
DURATIONS = {4000: 1000.0, 40_000: 200.0}


def built(name: str, size: int) -> tuple[b2.Network, b2.SpikeMonitor]:
    draw = np.random.default_rng(1)
    cells = b2.NeuronGroup(size, **MODELS[name] | {"model": MODELS[name]["model"] + _SYNAPTIC})
    cells.v, cells.ge = draw.normal(-65, 5, size) * b2.mV, draw.uniform(0, 40, size) * b2.nS
    links = [
        b2.Synapses(cells[: size * 4 // 5], cells, on_pre="ge += 6*nS"),
        b2.Synapses(cells[size * 4 // 5 :], cells, on_pre="gi += 67*nS"),
    ]
    for link in links:
        pre = np.arange(len(link.source)).repeat(80)
        link.connect(i=pre, j=draw.integers(size, size=pre.size))
    return b2.Network(cells, links, spikes := b2.SpikeMonitor(cells)), spikes


def brians(name: str, size: int) -> tuple[float, ...]:
    b2.set_device("cpp_standalone", build_on_run=False)
    network, spikes = built(name, size)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        network.run(DURATIONS[size] * b2.ms, namespace={})
        b2.device.build(directory=folder, run=False)
        compiling, times = time.perf_counter() - start, []
        for _ in range(2):
            b2.device.run(with_output=False)
            times.append(b2.device._last_run_time)
        return compiling, compiling, min(times), spikes.num_spikes / size / DURATIONS[size] * 1000


def ours(name: str, size: int, target: str) -> tuple[float, ...]:
    b2.prefs.codegen.target = "numpy"
    b2.BrianLogger.suppress_name("unused_brian_object")
    objects, start = built(name, size)[0], time.perf_counter()
    network = nc.load(objects, namespace={}, duration=DURATIONS[size])
    network = replace(
        network, populations=[replace(x, record="spikes") for x in network.populations]
    )
    nc.run(network.with_duration(1.0), target=target, threads=1)
    compiling, start = time.perf_counter() - start, time.perf_counter()
    program = nc.compile(network, target)
    return compiling, compiling + time.perf_counter() - start, *emulator_seconds(program, 2)


if __name__ == "__main__":
    for name, size in ((name, size) for name in sys.argv[1:] or MODELS for size in DURATIONS):
        rows = {"Brian2 C++": afresh(brians, name, size)}
        rows |= {target: afresh(ours, name, size, target) for target in ("generic", "spinnaker")}
        columns = "Simulator", "Compiling, s", "With ranges, s", "Step loop, s", "Hz"
        table = Table(*columns, title=f"{name}, {size:,} cells")
        for simulator, figures in rows.items():
            table.add_row(simulator, *(f"{x:.2f}" for x in figures))
        Console().print(table)
