"""Synapses that are added by the vector give the sums of single ones."""

import numpy as np
import pytest
from networks import differing

import neurochip as nc
from neurochip.engines.cpu.kernels.records import PLAIN, STRIPS
from neurochip.engines.cpu.simulation import Simulation
from neurochip.engines.steppers.player import Player


def dense_network(seed):
    """Both signs, two delays, pairs that occur twice, a few huge weights, and repeated spikes."""
    rng, size = np.random.default_rng(seed), 150
    times = rng.integers(30, size=200).astype(float)
    parts = [
        nc.Population("in", 12, nc.SpikeArray(rng.integers(12, size=200), times)),
        nc.Population("cells", size, nc.CurrExp(i_offset=0.7), record=["spikes", "v"]),
    ]
    projections = []
    for label, senders in (("in", 12), ("cells", size)):
        pre, post = np.nonzero(rng.random((senders, size)) < np.linspace(0.2, 1.4, size))
        pre, post = (np.append(x, x[::9]) for x in (pre, post))
        weight = rng.normal(0, 0.05, pre.size) * np.where(rng.random(pre.size) < 0.002, 30, 1)
        for receptor, own in (("excitatory", weight > 0), ("inhibitory", weight < 0)):
            listed = nc.Listed(pre[own], post[own], weight[own], 1.0 + 2 * (post[own] > 100))
            projections.append(
                nc.Projection(label, "cells", listed, receptor, label=label + receptor)
            )
    return nc.Network(parts, projections, timeline=[nc.Run(40.0)])


def convolving_network(seed):
    """Channels and places that fill no whole vector, and weights whose sums pass 16 bits."""
    rng, shape = np.random.default_rng(seed), (2, 7, 6)
    kernel, parts = (
        rng.normal(0.02, 0.1, (11, 2, 3, 3)),
        [nc.Population("in", 84, nc.Poisson(700.0))],
    )
    parts.append(nc.Population("cells", 220, nc.CurrExp(), record=["spikes", "v"]))
    parts.append(nc.Population("after", 40, nc.CurrExp(), record="v"))
    parts.append(nc.Population("more", 84, nc.Poisson(700.0)))
    links = [
        nc.Projection("more", "after", nc.AllToAll(84, 40, weight=nc.Uniform(0, 0.1), delay=1.0))
    ]
    for receptor, own in (("excitatory", kernel.clip(min=0)), ("inhibitory", kernel.clip(max=0))):
        links.append(nc.Projection("in", "cells", nc.Convolution(own, shape, delay=2.0), receptor))
    return nc.Network(parts, links, timeline=[nc.Run(40.0)])


@pytest.mark.parametrize("build", [dense_network, convolving_network])
@pytest.mark.parametrize(
    ("target", "scales"),
    [("spinnaker", None), ("generic", None), ("loihi2", None), ("loihi2", {"*": {"exponent": -2}})],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_strips_change_no_bit(target, scales, threads, build, monkeypatch):
    program = nc.compile(build(threads), target, scales=scales, allow=["weight-loss"])
    wiring = Player(program, threads).simulation.pending.wiring
    assert {*wiring.runs["form"]} == {PLAIN, STRIPS}
    assert wiring.folds["channels"].any() == (build is convolving_network and threads == 1)
    assert wiring.folds["shift"].any() >= bool(scales)
    packed = nc.run(program, threads=threads)
    monkeypatch.setattr(Simulation, "reads_strips", False)
    assert len(packed.spikes("cells")) > 10
    assert not differing(packed.segments, nc.run(program, threads=threads).segments)
