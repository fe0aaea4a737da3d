"""A large network in which few cells fire, beside Brian2's C++ standalone, on one thread.

    python -m benchmarks.sparse_brain

It has the size and the cell of the fly's brain of Shiu et al. (2024), but for the clearing of the
current at a spike, which the chips' cell lacks. The wiring is drawn, since the connectome is not
at hand: cells lie in regions, within which most synapses stay, and 21 cells of one region are
driven. It runs with each region's cells side by side, and with all cells shuffled.
"""

import numpy as np

import neurochip as nc
from benchmarks.speed import afresh, emulator_seconds

CELLS, SYNAPSES, REGION, LOCAL = 139_000, 15_000_000, 2000, 0.8
DRIVEN, DURATION, MV_FOR_A_CONTACT = 21, 1000.0, 0.275


def wiring(shuffled):
    """The driven cells, and for each synapse its sender, receiver and mV."""
    rng = np.random.default_rng(0)
    pre = np.sort(rng.integers(CELLS, size=SYNAPSES))
    # The synapses that leave a region go to the next few.
    reach = np.where(rng.random(SYNAPSES) < LOCAL, REGION, 5 * REGION)
    post = (pre // REGION * REGION + (rng.random(SYNAPSES) * reach).astype(int)) % CELLS
    contacts = np.minimum(rng.zipf(1.9, SYNAPSES), 200)
    sign = np.where(rng.random(CELLS) < 0.6, 1, -1)
    sign[:DRIVEN] = 1
    order = rng.permutation(CELLS) if shuffled else np.arange(CELLS)
    return order[:DRIVEN], order[pre], order[post], MV_FOR_A_CONTACT * contacts * sign[pre]


def ours(shuffled, target):
    driven, pre, post, weight = wiring(shuffled)
    levels = {"v_rest": -52.0, "v_reset": -52.0, "v_thresh": -45.0}
    # With a resistance of 1, a nA is a mV.
    cell = nc.CurrExp(cm=20.0, tau_m=20.0, tau_refrac=2.2, tau_syn_E=5.0, tau_syn_I=5.0, **levels)
    parts = [
        nc.Population("brain", CELLS, cell, initial={"v": -52.0}, record="spikes"),
        nc.Population("taste", DRIVEN, nc.Poisson(100.0)),
    ]
    links = [nc.Projection("taste", "brain", nc.Listed(np.arange(DRIVEN), driven, 68.75, 0.1))]
    for receptor, own in (("excitatory", weight > 0), ("inhibitory", weight < 0)):
        listed = nc.Listed(pre[own], post[own], weight[own], 1.8)
        links.append(nc.Projection("brain", "brain", listed, receptor))
    program = nc.compile(nc.Network(parts, links, dt=0.1, timeline=[nc.Run(DURATION)]), target)
    active = np.count_nonzero(nc.run(program).spike_counts["brain"])
    return emulator_seconds(program, 2)[0], active


def brians(shuffled):
    import brian2 as b2

    from benchmarks.peers.brian2_standalone import standalone_seconds

    b2.set_device("cpp_standalone", build_on_run=False)
    driven, pre, post, weight = wiring(shuffled)
    model = "dv/dt = (g - v) / (20*ms) : 1 (unless refractory)\ndg/dt = -g / (5*ms) : 1"
    cells = b2.NeuronGroup(
        CELLS, model, "exact", threshold="v > 7", reset="v = 0", refractory=2.2 * b2.ms
    )
    taste = b2.PoissonGroup(DRIVEN, 100 * b2.Hz)
    feed = b2.Synapses(taste, cells, on_pre="g += 68.75")
    feed.connect(i=np.arange(DRIVEN), j=driven)
    links = b2.Synapses(cells, cells, "w : 1", on_pre="g += w", delay=1.8 * b2.ms)
    links.connect(i=pre, j=post)
    links.w, spikes = weight, b2.SpikeMonitor(cells)
    b2.Network(cells, taste, feed, links, spikes).run(DURATION * b2.ms, namespace={})
    return standalone_seconds(2), np.count_nonzero(spikes.count)


if __name__ == "__main__":
    for shuffled in (False, True):
        rows = {"Brian2 C++": afresh(brians, shuffled)}
        rows |= {target: afresh(ours, shuffled, target) for target in ("spinnaker", "loihi2")}
        for name, (seconds, active) in rows.items():
            order, ratio = "shuffled" if shuffled else "by region", rows["Brian2 C++"][0] / seconds
            print(f"{order:10} {name:11} {seconds:6.3f} s {active:6} cells fire {ratio:5.1f} x")
