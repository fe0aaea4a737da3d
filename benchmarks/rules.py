"""Each learning rule beside Brian2's C++ standalone mode, in CPU seconds of one thread.

    python -m benchmarks.rules [RULE ...]

The network is `cuba`, whose excitatory synapses learn. Every figure is the least of several runs,
without building or compiling.
"""

import sys
import time
from dataclasses import replace

import numpy as np

import neurochip as nc
from benchmarks.speed import afresh
from neurochip.engines.steppers.player import Player
from neurochip.model.dynamics import Learning
from neurochip.zoo.cuba import WEIGHTS

SHAPE = {"size": 4000, "synapses_per_neuron": 80, "duration": 1000.0}
# The rate of each source of dopamine or of changes, in Hz, and what its spikes carry.
TEACHING, DOSE, CHANGE = 5.0, 0.01, 0.001 * WEIGHTS[0]
MV = 1.62 / WEIGHTS[0]  # for a unit of weight
W_MAX = 2 * WEIGHTS[0]
_PAIRS = {"a_plus": 0.05 * W_MAX, "a_minus": 0.0525 * W_MAX, "w_max": W_MAX}
_SHARES = {"a_plus": 0.05, "a_minus": 0.05, "w_max": W_MAX}
_VOGELS = nc.VogelsSTDP(eta=0.005 * W_MAX, alpha=0.24, w_max=W_MAX)
_SOFT = nc.PairSTDP(**_SHARES, soft_potentiation=True, soft_depression=True)
_TRIPLETS = {"a3_plus": 0.01 * W_MAX, "a3_minus": 0.001 * W_MAX, "a_minus": 0.005 * W_MAX}
RULES: dict[str, Learning] = {
    "pair": nc.PairSTDP(**_PAIRS),
    "nearest": nc.NearestPairSTDP(**_PAIRS),
    "triplet": nc.TripletSTDP(**_TRIPLETS, w_max=W_MAX),
    "vogels": _VOGELS,
    "recurrent": nc.RecurrentSTDP(**_SHARES, count_plus=2, count_minus=2),
    "one-window": nc.RecurrentSTDP(**_SHARES, count_plus=2, count_minus=2, dual=False),
    "gated-soft": nc.DopamineGated(rule=_SOFT, w_max=W_MAX, tau_c=200, tau_d=2),
    "gated-vogels": nc.DopamineGated(
        rule=replace(_VOGELS, alpha=0), w_max=W_MAX, tau_c=200, tau_d=2
    ),
    "changeable": nc.Changeable(w_max=W_MAX),
}


def network_with(rule: Learning) -> nc.Network:
    network = nc.load("cuba", **SHAPE)
    cells = [replace(x, record="spikes") for x in network.populations]
    parts = [
        replace(x, dynamics=rule) if x.receptor == "excitatory" else x for x in network.projections
    ]
    if isinstance(rule, nc.DopamineGated):
        for post in network.populations:
            doses = nc.AllToAll(1, post.size, weight=DOSE, delay=network.dt)
            parts.append(nc.Projection("teacher", post.label, doses, "reward"))
        cells.append(nc.Population("teacher", 1, nc.Poisson(TEACHING), record=()))
    if isinstance(rule, nc.Changeable):
        for part in [x for x in parts if x.dynamics]:
            pre, post, _, _ = part.synapses.gather()
            change = nc.WeightChange(projection=part.label)
            synapses = nc.Listed(pre, post, CHANGE, network.dt)
            parts.append(nc.Projection("teacher", part.post, synapses, dynamics=change))
        size = network.population(part.pre).size
        cells.append(nc.Population("teacher", size, nc.Poisson(TEACHING), record=()))
    return replace(network, populations=cells, projections=parts)


def emulator_seconds(network: nc.Network, target: str, repeats: int) -> tuple[float, float]:
    """The CPU seconds and the mean rate. The time includes gathering the recording."""
    loaded, times = Player(nc.compile(network, target), threads=1).simulation, []
    for _ in range(repeats):
        simulation, start = loaded.copy(), time.process_time()
        segment = simulation.advance(round(network.duration / network.dt))
        times.append(time.process_time() - start)
    spikes = sum(map(len, segment.spikes.values()))
    return min(times), spikes / SHAPE["size"] / network.duration * 1000


def peer_seconds(name: str) -> tuple[float, float]:
    from benchmarks.peers.brian2_rules import brian2_seconds

    rule = RULES[name].rescaled(MV)
    given = dict(rule.parameters)
    if isinstance(rule, nc.DopamineGated):
        given = {**rule.rule.parameters, "c_max": rule.rule.w_max, **given}
    numbers = {k: int(x) if "count" in k else float(np.asarray(x)) for k, x in given.items()}
    teaching = {"teaching": TEACHING, "dose": DOSE, "change": CHANGE * MV}
    return brian2_seconds(name, numbers | teaching | SHAPE)


def beside_brian2(name: str) -> None:
    network, repeats = network_with(RULES[name]), 1 if name.startswith("gated") else 5
    figures = {"Brian2 C++": afresh(peer_seconds, name)}
    figures["spinnaker"] = emulator_seconds(network, "spinnaker", 5)
    figures["generic"] = emulator_seconds(network, "generic", repeats)
    for simulator, (seconds, rate) in figures.items():
        ratio = figures["Brian2 C++"][0] / seconds
        print(
            f"{name:13} {simulator:11} {seconds:7.3f} s {rate:6.2f} Hz {ratio:6.2f} x", flush=True
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or RULES:
        beside_brian2(name)
