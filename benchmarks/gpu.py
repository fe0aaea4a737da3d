"""The three checks of the engine `cuda`, which need a GPU. Exits with 1 if any fails.

    python -m benchmarks.gpu cnn_sinabs.nir [--samples FILE] [--checks bits cortex batch]

The network is the N-MNIST CNN of github.com/neuromorphs/NIR, under paper/02_cnn. Without samples,
it gets random events. The checks need the extra `test`, and the cortex about 8 GB on the host.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import neurochip as nc
from neurochip.engines.cuda.device import device
from neurochip.support.threads import processors

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import cuda_cases
from networks import random_network

MOST_SECONDS, LEAST_GAIN = 0.1, 20
TRANSIENT, ROUNDS = 500.0, 3


def verdict(passed, text):
    print("pass" if passed else "FAIL", text, flush=True)
    return passed


def same(name, differences):
    return verdict(not differences, f"{name}: {', '.join(differences) or 'no bit differs'}")


def compared(name, program):
    return same(name, cuda_cases.differences(nc.run(program), nc.run(program, engine="cuda")))


def bits(options):
    cases = dict(cuda_cases.CASES)
    passed = [verdict(bool(cases.pop("one changed bit")()), "one changed bit must be seen")]
    passed += [same(name, case()) for name, case in cases.items()]
    for target in cuda_cases.CELLS:
        for seed in range(options.seeds):
            longest = 150 if target == "spinnaker" and seed % 2 else 12
            network = random_network(seed, dt=(1.0, 0.1)[seed % 3 == 0], longest_delay=longest)
            passed.append(compared(f"network {seed} on {target}", nc.compile(network, target)))
        passed.append(compared(f"CUBA on {target}", nc.compile(nc.load("cuba"), target)))
    return all(passed)


def paced(program, engine):
    """The recording, and the seconds for each simulated second, with transfers and recording.

    They are counted from the end of the call in which the transient ends.
    """
    marks = []
    recording = nc.run(
        program, engine=engine, progress=lambda steps: marks.append((steps, time.perf_counter()))
    )
    steps, clock = np.array(marks).T
    ms = steps.cumsum() * recording.dt
    first = min(ms.searchsorted(TRANSIENT), ms.size - 2)
    return recording, (clock[-1] - clock[first]) / (ms[-1] - ms[first]) * 1000


def cortex(options):
    network = nc.load("cortex", scale=options.scale, duration=options.duration)
    program, name = nc.compile(network, "spinnaker"), f"cortex at scale {options.scale:g}"
    expected, on_the_cpu = paced(program, "emulator")
    found, pace = paced(program, "cuda")
    events = found.traffic.delivered / found.duration * 1000
    drive = "Poisson" if any("drive" in x for x in found.spike_counts) else "direct-current"
    print(f"{drive} drive, {events:.3g} synaptic events for each simulated second")
    print(f"emulator: {on_the_cpu:.3f} s for each, with {processors()} processors")
    exact = same(name, cuda_cases.differences(expected, found))
    text = f"{name}: {pace:.3f} s for each simulated second; at most {MOST_SECONDS} at scale 1"
    return verdict(pace <= MOST_SECONDS and options.scale == 1, text) and exact


def batch(options):
    network = nc.load(options.network, dt=1.0, reset="subtract")
    if options.samples:
        inputs = options.samples
    else:
        rng, shape = np.random.default_rng(0), (300, *network.inputs[0].shape)
        inputs = np.array([rng.random(shape) < 0.006 for _ in range(options.count)], np.uint8)
        print("random events, about 4,200 in the 300 steps of a sample")
    samples = nc.load_inputs(inputs, network)
    program = nc.run_batch(network, samples, target="loihi2").compiled
    seconds, batches = {"emulator": [], "cuda": []}, {}
    for _ in range(1 + ROUNDS):  # the first round compiles
        for engine, own in seconds.items():
            began = time.perf_counter()
            batches[engine] = nc.run_batch(program, samples, engine=engine, threads=2)
            own.append(time.perf_counter() - began)
    cpu, gpu = (np.median(own[1:]) for own in seconds.values())
    totals = batches["emulator"].totals.values()
    print("spikes in a sample, by layer:", *(f"{own.sum() / len(samples):.0f}" for own in totals))
    exact = same("batch", cuda_cases.batch_differences(*batches.values()))
    text = f"{len(samples)} samples with loading: {gpu:.3f} s, and {cpu:.3f} s on two threads"
    text += f"; {cpu / gpu:.1f} times as fast, at least {LEAST_GAIN}"
    return verdict(cpu / gpu >= LEAST_GAIN, text) and exact


def main(arguments):
    checks = {check.__name__: check for check in (bits, cortex, batch)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("network", type=Path, help="the N-MNIST CNN, as a NIR file")
    parser.add_argument("--samples", type=Path, help="anything that load_inputs takes")
    parser.add_argument("--count", type=int, default=3960, help="of random samples")
    parser.add_argument("--seeds", type=int, default=6, help="of random networks")
    parser.add_argument("--scale", type=float, default=1.0, help="of the cortex")
    parser.add_argument("--duration", type=float, default=10_500.0, help="of the cortex, in ms")
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    options = parser.parse_args(arguments)
    try:
        print(f"On {device().name}")
    except nc.Refusal as refusal:
        parser.exit(2, f"error: {refusal}\n")
    passed = [checks[name](options) for name in options.checks]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
