"""Binding and unbinding in Nengo: nengo_binding.py nengo|TARGET DIMENSIONS MS SEED"""

import sys
from functools import partial

import nengo
import numpy as np

dimensions, duration, seed = map(int, sys.argv[2:])
a, b = nengo.dists.UniformHypersphere(surface=True).sample(
    2, dimensions, np.random.RandomState(seed)
)
with nengo.Network(seed=seed) as model:
    bind, unbind = (
        nengo.networks.CircularConvolution(200, dimensions, invert_b=x) for x in (False, True)
    )
    bound = nengo.networks.EnsembleArray(50, dimensions, radius=3.5 / dimensions**0.5)
    key = nengo.Node(b)
    nengo.Connection(nengo.Node(a), bind.input_a)
    nengo.Connection(key, bind.input_b)
    nengo.Connection(bind.output, bound.input)
    nengo.Connection(bound.output, unbind.input_a)
    nengo.Connection(key, unbind.input_b)
    probe = nengo.Probe(unbind.output, synapse=0.03)
if sys.argv[1] == "nengo":
    simulator = nengo.Simulator
else:
    from neurochip.nengo import Simulator

    simulator = partial(Simulator, target=sys.argv[1])
with simulator(model, progress_bar=False) as sim:
    sim.run(duration / 1000)
print(sim.data[probe][-1] @ a)
