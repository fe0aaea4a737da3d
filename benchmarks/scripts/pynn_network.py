"""A balanced random network in PyNN: pynn_network.py BACKEND CELLS SYNAPSES_EACH MS SEED"""

import sys
from importlib import import_module

sim = import_module(sys.argv[1])
size, each, duration, seed = map(int, sys.argv[2:])
sim.setup(timestep=0.1)
rng = sim.NumpyRNG(seed=seed)
levels = {"v_rest": -49.0, "v_thresh": -50.0, "v_reset": -60.0}
cell = sim.IF_curr_exp(cm=0.2, tau_m=20.0, tau_refrac=5.0, tau_syn_E=5.0, tau_syn_I=10.0, **levels)
groups = [sim.Population(count, cell) for count in (size * 4 // 5, size // 5)]
for group in groups:
    group.initialize(v=rng.uniform(-60.0, -50.0, group.size))
    group.record("spikes")
    for source, weight, receptor in zip(
        groups, (1.296, -7.2), ("excitatory", "inhibitory"), strict=True
    ):
        connector = sim.FixedProbabilityConnector(each / size)
        synapse = sim.StaticSynapse(weight=weight / each, delay=0.1)
        sim.Projection(source, group, connector, synapse, receptor_type=receptor)
sim.run(duration)
print([sum(group.get_spike_counts().values()) for group in groups])
sim.end()
