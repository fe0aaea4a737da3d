"""The overhead of one exchange in a closed loop, in microseconds of CPU time.

    python benchmarks/closed_loop.py [TARGET ...]

An exchange gives its inputs, takes one step and reads the spikes. Its overhead is its time less
that of a step in an unbroken run. Each figure is the best of seven rounds.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import neurochip as nc

CELLS, SOURCES, EXCHANGES, ROUNDS = 100, 20, 2000, 7
RANDOM = np.random.default_rng(0)
SPIKES = RANDOM.integers(0, SOURCES, (EXCHANGES, 2))
CURRENTS = RANDOM.uniform(0, 0.5, (EXCHANGES, CELLS))
RATES = RANDOM.uniform(0, 100, (EXCHANGES, SOURCES))
Inputs = Callable[[nc.Session, int], object]


def network() -> nc.Network:
    populations = [
        nc.Population("cells", CELLS, nc.CurrExp(i_offset=0.5)),
        nc.Population("sensors", SOURCES, nc.SpikeArray()),
        nc.Population("noise", SOURCES, nc.Poisson(50.0)),
    ]
    projections = [
        nc.Projection(
            pre.label,
            "cells",
            nc.FixedProbability(pre.size, CELLS, 0.1, weight=0.2, delay=1.0, seed=k),
        )
        for k, pre in enumerate(populations)
    ]
    return nc.Network(populations, projections)


def inject(session: nc.Session, k: int) -> None:
    session.inject("sensors", SPIKES[k])


def with_current(session: nc.Session, k: int) -> None:
    inject(session, k)
    session.set_current("cells", CURRENTS[k])


def with_rate(session: nc.Session, k: int) -> None:
    inject(session, k)
    session.set_rate("noise", RATES[k])


def with_voltage(session: nc.Session, k: int) -> None:
    inject(session, k)
    session.read("cells", "v")


def changed_rate(session: nc.Session, k: int) -> None:
    noise = session.network.population("noise")
    session.apply(nc.Change(replace(noise, cell=nc.Poisson(RATES[k]))))
    session.advance(1.0)


CASES: dict[str, Inputs] = {
    "no input": lambda session, k: None,
    "inject": inject,
    "+ read v": with_voltage,
    "+ current": with_current,
    "+ rate": with_rate,
}


def best(work: Callable[[int], object], calls: int) -> float:
    rounds = []
    for _ in range(ROUNDS):
        began = time.process_time()
        for k in range(calls):
            work(k)
        rounds.append(time.process_time() - began)
    return min(rounds) / calls * 1e6


def overhead(target: str, inputs: Inputs) -> float:
    session = nc.Session(network(), target=target)
    looped = best(lambda k: (inputs(session, k), session.exchange()), EXCHANGES)
    steps = 50 * EXCHANGES
    return looped - best(lambda _: session.advance(steps), 1) / steps


def change(target: str) -> float:
    session = nc.Session(network(), target=target)
    return best(lambda k: changed_rate(session, k), 100)


if __name__ == "__main__":
    print(f"{'target':<10}", *(f"{name:>10}" for name in [*CASES, "Change"]))
    for name in sys.argv[1:] or ["spinnaker", "loihi", "loihi2", "generic"]:
        figures = [*(overhead(name, inputs) for inputs in CASES.values()), change(name)]
        print(f"{name:<10}", *(f"{figure:>10.1f}" for figure in figures))
