"""A recurrent network of Lava's stock processes: lava_network.py CELLS STEPS SEED"""

import sys

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.dense.process import Dense
from lava.proc.io import sink, source
from lava.proc.lif.process import LIF

size, steps, seed = map(int, sys.argv[1:])
rng = np.random.default_rng(seed)


def weights(rows, columns, least, most):
    return rng.integers(least, most, (rows, columns)) * (rng.random((rows, columns)) < 50 / columns)


noise = source.RingBuffer(data=(rng.random((100, 1000)) < 0.05).astype(int))
cells = LIF(shape=(size,), du=800, dv=200, vth=4000)
feed, loop = Dense(weights=weights(size, 100, 0, 50)), Dense(weights=weights(size, size, -60, 40))
spikes = sink.RingBuffer(shape=(size,), buffer=100)
noise.s_out.connect(feed.s_in)
cells.s_out.connect([loop.s_in, spikes.a_in])
cells.a_in.connect_from([feed.a_out, loop.a_out])
cells.run(RunSteps(steps), Loihi2SimCfg(select_tag="fixed_pt"))
print("Spikes in the last 100 steps:", spikes.data.get().sum(), "Sum of v:", cells.v.get().sum())
cells.stop()
