"""Decoded error against nengo-loihi's emulator, and speed against `nengo.Simulator`.

    python -m benchmarks.nef [error|speed] [--seeds 5]

nengo-loihi needs NumPy 1, so it is installed once into an environment of its own.
"""

import argparse
import tempfile
import time
from pathlib import Path

import nengo
import numpy as np
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from benchmarks.peers import nef_models as models
from neurochip.nengo import Simulator
from neurochip.support.environments import make_environment
from neurochip.support.processes import run_child
from neurochip.zoo.nef.selection import sequence

NENGO_LOIHI = [["nengo-loihi==1.1.0", "nengo==4.1.0", "numpy==1.26.4", "scipy<1.18"]]
TARGETS = ("spinnaker", "loihi", "loihi2")


def rms(signal, reference, longest_lag=0):
    """At the best lag, in steps."""
    return min(
        np.sqrt(np.mean((signal[lag:] - reference[: len(reference) - lag]) ** 2))
        for lag in range(longest_lag + 1)
    )


def frequency(signal):
    turns = np.unwrap(np.arctan2(*signal[1000:].T)) / (2 * np.pi)
    return np.polyfit(np.arange(turns.size) / 1000, turns, 1)[0]


def errors(seeds):
    python = make_environment("nengo_loihi", NENGO_LOIHI, user_cache_path("neurochip-tests"))
    with tempfile.TemporaryDirectory() as folder:
        run_child([python, models.__file__, str(seeds)], cwd=Path(folder), what="nengo-loihi")
        with np.load(Path(folder, "signals.npz")) as stored:
            theirs = dict(stored)
    print("RMS from nengo.Simulator: mean and worst seed, and the mean at the best lag up to 20 ms")
    for build in models.SMALL:
        name = build.__name__
        references = [models.signal(nengo.Simulator, build(seed)) for seed in range(seeds)]
        runs = {
            target: [models.signal(Simulator, build(seed), target=target) for seed in range(seeds)]
            for target in TARGETS
        }
        runs |= {key.replace(name, "nengo-loihi"): x for key, x in theirs.items() if name in key}
        for title, signals in ({"nengo": references} | runs).items():
            plain = list(map(rms, signals, references))
            shifted = np.mean([rms(*pair, 20) for pair in zip(signals, references, strict=True)])
            line = f"{name:11}{title:27}{np.mean(plain):7.3f}{max(plain):7.3f}{shifted:7.3f}"
            if build is models.oscillator:
                rates = list(map(frequency, signals))
                line += f"   {min(rates):.3f} to {max(rates):.3f} Hz"
            print(line, flush=True)


def speed():
    print("CPU seconds to build, and the least of three runs of 5 s; the steps of the sequence")
    base = None
    for target in (None, *TARGETS):
        loop, runs = sequence(0), []
        model, start = loop.network, time.process_time()
        options = {"target": target, "threads": 1} if target else {}
        with (Simulator if target else nengo.Simulator)(
            model, progress_bar=False, **options
        ) as sim:
            built = time.process_time() - start
            for _ in range(3):
                sim.reset()
                start = time.process_time()
                sim.run(5.0)
                runs.append(time.process_time() - start)
        actions = sim.data[loop.actions]
        times = np.flatnonzero(actions.max(axis=1) > 0.3)
        chosen = actions[times].argmax(axis=1)
        changes = np.flatnonzero(np.diff(chosen)) + 1
        right = np.mean(np.diff(chosen[changes]) % 5 == 1)
        base = base or min(runs)
        print(
            f"{target or 'nengo':10}{built:6.2f}{min(runs):7.3f}{base / min(runs):6.1f}x   "
            f"{changes.size} steps of {np.diff(times[changes]).mean():.1f} ms, {right:.0%} in order"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["error", "speed"])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if options.part != "speed":
        errors(options.seeds)
    if options.part != "error":
        # Idle threads of BLAS spin, which would count as CPU time.
        with threadpool_limits(1):
            speed()
