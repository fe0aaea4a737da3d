"""What ten times as much of each thing that a PyNN script can repeat costs in time and memory.

    python -m benchmarks.growth [TARGET [THING ...]]

Each script runs in a process of its own, after a tiny one that loads the code. Its time is CPU
time, and its memory is the peak above that start.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import neurochip
import neurochip.pynn as sim

MOST = 12
# Less than this cannot be told from the start of a process.
_LEAST_SECONDS, _LEAST_MB = 0.05, 5


def fed(size=100):
    noise = sim.Population(100, sim.SpikeSourcePoisson(rate=20.0))
    cells = sim.Population(size, sim.IF_curr_exp(i_offset=0.9))
    connector = sim.FixedNumberPreConnector(10, rng=sim.NativeRNG(1))
    projection = sim.Projection(noise, cells, connector, sim.StaticSynapse(weight=0.1))
    cells.record("spikes")
    return noise, cells, projection


def changes(count, target):
    _, cells, _ = fed()
    for k in range(count):
        cells.set(i_offset=1 + k % 7 * 0.1)
        sim.run(10.0)


def compiled_changes(count, target):
    changes(count, target)
    neurochip.compile(sim.network(), target)


def weights(count, target):
    *_, projection = fed()
    for k in range(count):
        projection.set(weight=0.1 - k % 7 * 0.01)
        sim.run(10.0)


def assignments(count, target):
    _, cells, _ = fed()
    for k in range(count):
        sim.run(10.0)
        cells.initialize(v=-65.0 + k % 7)
    neurochip.compile(sim.network(), target)


def resets(count, target):
    noise, cells, _ = fed()
    for k in range(count):
        noise.set(rate=20.0 - k % 3)
        sim.run(10.0)
        sim.reset()
    cells.get_data()


def sources(count, target):
    _, cells, _ = fed(count)
    for k in range(count):
        sim.DCSource(amplitude=k / count, start=10.0, stop=90.0).inject_into(cells[k : k + 1])
    sim.run(100.0)


def reads(count, target):
    _, cells, _ = fed()
    for _ in range(count):
        sim.run(10.0)
        cells.get_data(clear=True)


def counts(count, target):
    _, cells, _ = fed()
    for _ in range(count):
        sim.run(10.0)
        cells.get_spike_counts()


def populations(count, target):
    last, *_ = fed()
    for _ in range(count):
        cells = sim.Population(10, sim.IF_curr_exp(i_offset=1.0))
        sim.Projection(last, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.1))
        (last := cells).record("spikes")
    sim.run(100.0)


def neurons(count, target):
    _, cells, _ = fed(count)
    sim.run(100.0)
    np.sum(cells.get_data().segments[0].spiketrains.multiplexed[1])


THINGS = {changes: 100, compiled_changes: 50, weights: 50, assignments: 100, resets: 100}
THINGS |= {sources: 200, reads: 100, counts: 200, populations: 50, neurons: 30_000}


def cost(script, count, target):
    warnings.simplefilter("ignore")
    marks = []
    for own in (2, count):
        sim.setup(timestep=1.0, target=target, threads=1)
        script(own, target)
        marks.append((time.process_time(), resource.getrusage(0).ru_maxrss / 1024))
    return np.subtract(*marks[::-1])


def main(target="spinnaker", *names):
    print(f"{target:17}{'Count':>7}{'Seconds':>14}{'Ratio':>7}{'MB':>12}{'Ratio':>7}")
    failed = False
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as apart:
        for script, count in THINGS.items():
            if names and script.__name__ not in names:
                continue
            small, large = (
                apart.submit(cost, script, n, target).result() for n in (count, 10 * count)
            )
            ratios = large / np.maximum(small, (_LEAST_SECONDS, _LEAST_MB))
            failed |= bool(ratios.max() > MOST)
            print(
                f"{script.__name__:17}{count:7}{small[0]:7.2f}{large[0]:7.2f}{ratios[0]:7.1f}"
                f"{small[1]:6.0f}{large[1]:6.0f}{ratios[1]:7.1f}",
                flush=True,
            )
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
