"""Batches on the emulator against snnTorch, with the same networks, samples and threads.

    pip install ".[benchmark]"
    python -m benchmarks.batch [THREADS ...]

The networks have the shapes of snnTorch's tutorials. Weights and samples are drawn afresh, and each
layer is scaled until about a tenth of its neurons fire in a step, as in trained ones. Both sides
start from a built model and an array of spikes, and end with the counts of the outputs. snnTorch
runs without gradients, at its better batch size, and neurochip's time includes loading the program.
"""

import sys
import time
from functools import partial

import numpy as np
import snntorch as snn
import torch
from snntorch import utils
from snntorch.export_nir import export_to_nir
from torch import nn

import neurochip as nc

ROUNDS, STEPS, ACTIVE, TARGETS = 3, 25, 0.1, ("loihi2", "spinnaker")


def cells(*shape):
    each = {"beta": torch.full(shape, 0.9), "threshold": torch.ones(shape)}
    return snn.Leaky(**each, reset_mechanism="zero", reset_delay=False, init_hidden=True)


def dense(hidden):
    layers = nn.Linear(784, hidden), cells(hidden), nn.Linear(hidden, 10), cells(10)
    return nn.Sequential(*layers), (784,)


def convolutional():
    first = nn.Conv2d(1, 12, 5, stride=2), cells(12, 12, 12)
    second = nn.Conv2d(12, 64, 5, stride=2), cells(64, 4, 4)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(1024, 10), cells(10)), (1, 28, 28)


NETWORKS = {
    "dense, 128 hidden": partial(dense, 128),
    "dense, 1,000 hidden": partial(dense, 1000),
    "convolutional": convolutional,
}


@torch.no_grad()
def counts(model, samples, size=10**9):
    found = []
    for first in range(0, len(samples), size):
        utils.reset(model)
        steps = torch.from_numpy(samples[first : first + size]).float().transpose(0, 1)
        found.append(sum(model(step) for step in steps))
    return torch.cat(found).numpy()


@torch.no_grad()
def drawn(name, count):
    """snnTorch's model, its NIR graph, and samples with as many spikes as rate-coded MNIST."""
    model, shape = NETWORKS[name]()
    samples = (np.random.default_rng().random((count, STEPS, *shape)) < 0.13).astype(np.uint8)
    for k in (k for k, layer in enumerate(model) if isinstance(layer, snn.Leaky)):
        while counts(model[: k + 1], samples[:8]).mean() < ACTIVE * STEPS:
            model[k - 1].weight *= 1.1
    utils.reset(model)
    return model, export_to_nir(model, torch.zeros(1, *shape), ignore_dims=[0]), samples


def least_seconds(run):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def main(thread_counts):
    for name in NETWORKS:
        model, graph, samples = drawn(name, 1000)
        network = nc.load(graph, framework="snntorch", reset="immediate-zero")
        flat = samples.reshape(len(samples), STEPS, -1)
        ours = nc.run_batch(network, flat[:100], engine="float").outputs
        same = (ours == counts(model, samples[:100])).all(axis=1).sum()
        print(f"{name}: in float, {same} of 100 samples have snnTorch's counts.")
        programs = {x: nc.run_batch(network, flat[:100], target=x).compiled for x in TARGETS}
        for threads in thread_counts:
            torch.set_num_threads(threads)
            theirs = min(least_seconds(partial(counts, model, samples, x)) for x in (125, 1000))
            line = f"  {threads} threads: snnTorch {theirs:.3f} s"
            for target, program in programs.items():
                own = least_seconds(partial(nc.run_batch, program, flat, threads=threads))
                line += f", {target} {own:.3f} s ({theirs / own:.1f} x)"
            print(line, flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1, 2])
