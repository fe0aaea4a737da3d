"""Memory and time for each MPI rank, and the terms of a cost model.

    mpiexec -n 2 python -m benchmarks.ranks [cortex|cuba|stdp]

Run it with one rank too. The digest of the spikes is the same for any number.
"""

import hashlib
import sys
import time

import neurochip
from benchmarks.cortex import peak_gigabytes
from neurochip.engines.steppers.player import Player
from neurochip.support.mpi import world

MODELS = {
    "cortex": {},
    "cuba": {"size": 100_000, "synapses_per_neuron": 2000},
    "stdp": {"size": 100_000, "synapses_per_neuron": 1000},
}


def loop_seconds(network, steps):
    simulation = Player(neurochip.compile(network), threads=1).simulation
    simulation.advance(steps)
    began = time.perf_counter()
    segment = simulation.advance(steps)
    return time.perf_counter() - began, segment, simulation


def main(model):
    # Next to no work, and a spike in most steps, which leaves the cost of one exchange.
    idle, _, _ = loop_seconds(neurochip.load("cuba", size=640), 20_000)
    seconds, segment, simulation = loop_seconds(neurochip.load(model, **MODELS[model]), 5000)
    spikes = b"".join(x.steps.tobytes() + x.neurons.tobytes() for x in segment.spikes.values())
    simulation.settle()
    print(
        f"rank {world().rank} of {world().size}: {peak_gigabytes():.2f} GB, {2 * seconds:.2f} s/s, "
        f"{idle / 20_000 * 1e6:.1f} us for a step of an idle network, "
        f"{simulation.counters.events[1]:,} events and "
        f"{simulation.counters.counts.sum():,} spikes in 1 s, "
        f"digest {hashlib.sha256(spikes).hexdigest()[:8]}\n",
        end="",
    )


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cortex")
