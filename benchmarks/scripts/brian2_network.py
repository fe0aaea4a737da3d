"""The same network in Brian2: brian2_network.py DEVICE CELLS SYNAPSES_EACH MS SEED"""

import sys

import brian2 as b2
from brian2 import ms, mV

size, each, duration, seed = map(int, sys.argv[2:])
if sys.argv[1] != "runtime":
    b2.set_device(sys.argv[1])
b2.seed(seed)
model = """
dv/dt = (ge + gi - (v + 49*mV)) / (20*ms) : volt (unless refractory)
dge/dt = -ge / (5*ms) : volt
dgi/dt = -gi / (10*ms) : volt
"""
cells = b2.NeuronGroup(
    size, model, "exact", threshold="v > -50*mV", reset="v = -60*mV", refractory=5 * ms
)
cells.v = "-60*mV + rand() * 10*mV"
we, wi = 129.6 * mV / each, -720 * mV / each
excitatory = b2.Synapses(cells[: size * 4 // 5], cells, on_pre="ge += we")
inhibitory = b2.Synapses(cells[size * 4 // 5 :], cells, on_pre="gi += wi")
excitatory.connect(p=each / size)
inhibitory.connect(p=each / size)
spikes = b2.SpikeMonitor(cells)
b2.run(duration * ms)
print(spikes.num_spikes)
