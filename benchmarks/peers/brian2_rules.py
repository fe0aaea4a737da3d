"""The workloads of `benchmarks.rules` in Brian2's C++ standalone mode. Weights are in mV."""

import tempfile
from pathlib import Path

import brian2 as b2
from brian2 import Hz, ms

from benchmarks.peers.brian2_standalone import CUBA, LEAKY

_TRACES = """dx/dt = -x / tau_plus : 1 (event-driven)
             dy/dt = -y / tau_minus : 1 (event-driven)"""
_VOGELS = _TRACES.replace("tau_plus", "tau").replace("tau_minus", "tau")
_WINDOWS = "pre_until : second\npost_until : second\ncount : integer"
_UP = "count += int(t < pre_until); full = int(count == count_plus); count *= 1 - full"
_DOWN = "count -= int(t < post_until); full = int(count == -count_minus); count *= 1 - full"
_UP += "; w += full * a_plus * (w_max - w)"
_DOWN += "; w -= full * a_minus * w"
_IDLE = "idle = int(t >= pre_until and t >= post_until)"
# As in Brian2's own example of Izhikevich's rule, these are integrated in every step.
_GATING = """
    dc/dt = -c / tau_c : 1 (clock-driven)
    dw/dt = c * dopamine_post / ms : 1 (clock-driven)"""
# The variables, and the statements for a presynaptic and a postsynaptic spike.
RULES = {
    "pair": (
        _TRACES,
        "w = clip(w - a_minus * y, 0, w_max); x += 1",
        "w = clip(w + a_plus * x, 0, w_max); y += 1",
    ),
    "nearest": (
        _TRACES,
        "w = clip(w - a_minus * y, 0, w_max); x = 1",
        "w = clip(w + a_plus * x, 0, w_max); x = 0; y = 1",
    ),
    "triplet": (
        f"""{_TRACES}
        dr/dt = -r / tau_x : 1 (event-driven)
        ds/dt = -s / tau_y : 1 (event-driven)""",
        "w = clip(w - y * (a_minus + a3_minus * r), 0, w_max); x += 1; r += 1",
        "w = clip(w + x * (a_plus + a3_plus * s), 0, w_max); y += 1; s += 1",
    ),
    "vogels": (
        _VOGELS,
        "w = clip(w + eta * (y - alpha), 0, w_max); x += 1",
        "w = clip(w + eta * x, 0, w_max); y += 1",
    ),
    "recurrent": (
        _WINDOWS,
        f"{_DOWN}; pre_until = t - pre_window * log(1 - rand())",
        f"{_UP}; post_until = t - post_window * log(1 - rand())",
    ),
    "one-window": (
        _WINDOWS,
        f"{_DOWN}; {_IDLE}; post_until = t; pre_until = t - idle * pre_window * log(1 - rand())",
        f"{_UP}; {_IDLE}; pre_until = t; post_until = t - idle * post_window * log(1 - rand())",
    ),
    "gated-soft": (
        _TRACES + _GATING,
        "c -= a_minus * y * c; x += 1",
        "c += a_plus * x * (c_max - c); y += 1",
    ),
    "gated-vogels": (
        _VOGELS + _GATING,
        "c = clip(c + eta * (y - alpha), 0, c_max); x += 1",
        "c = clip(c + eta * x, 0, c_max); y += 1",
    ),
    "changeable": ("due : 1", "w = clip(w + due, 0, w_max); due = 0", None),
}


def brian2_seconds(name: str, given: dict[str, float]) -> tuple[float, float]:
    """The CPU seconds in the step loop, and the mean rate. `given` has the workload's numbers."""
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.BrianLogger.log_level_error()
    b2.prefs.devices.cpp_standalone.extra_make_args_unix = []
    b2.defaultclock.dt = 0.1 * ms
    size, gated = int(given["size"]), name.startswith("gated")
    fading = "\nddopamine/dt = -dopamine / tau_d : 1" * gated
    cells = b2.NeuronGroup(size, CUBA + fading, method="exact", **LEAKY)
    cells.v = "-60*mV + rand() * 10*mV"
    model, on_pre, on_post = RULES[name]
    model += "" if gated else "\nw : 1"
    learning = b2.Synapses(
        cells[: size * 4 // 5], cells, model, on_pre=f"{on_pre}; ge += w * mV", on_post=on_post
    )
    parts = [learning, b2.Synapses(cells[size * 4 // 5 :], cells, on_pre="gi += wi")]
    for link in parts:
        link.connect(p=given["synapses_per_neuron"] / size)
    learning.w = 1.62
    if gated:
        parts.append(teacher := b2.PoissonGroup(1, given["teaching"] * Hz))
        parts.append(b2.Synapses(teacher, cells, on_pre="dopamine += dose"))
        parts[-1].connect()
    if name == "changeable":
        parts.append(teacher := b2.PoissonGroup(size * 4 // 5, given["teaching"] * Hz))
        parts.append(b2.Synapses(teacher, learning, on_pre="due_post += change"))
        row = f"i * {given['synapses_per_neuron']:d}, (i + 1) * {given['synapses_per_neuron']:d}"
        parts[-1].connect(j=f"k for k in range({row})", skip_if_invalid=True)
    times = {k: x * ms for k, x in given.items() if k.startswith("tau") or k.endswith("window")}
    spikes = b2.SpikeMonitor(cells)
    b2.device.insert_code("before_network_run", "const std::clock_t began = std::clock();")
    write = 'std::ofstream("seconds") << double(std::clock() - began) / CLOCKS_PER_SEC;'
    b2.device.insert_code("after_network_run", write)
    network = b2.Network(cells, parts, spikes)
    network.run(given["duration"] * ms, namespace=given | times | {"wi": -9 * b2.mV})
    with tempfile.TemporaryDirectory() as folder:
        b2.device.build(directory=folder, run=False)
        seconds = []
        for _ in range(1 if gated else 3):
            b2.device.run(with_output=False)
            seconds.append(float(Path(folder, "seconds").read_text()))
        return min(seconds), spikes.num_spikes / size / given["duration"] * 1000
