"""The networks that the emulator and its peers are timed on."""

from dataclasses import dataclass, replace

import neurochip as nc
from neurochip.zoo.cuba import random_balanced

# Brette and Gerstner's cell, with the conductances of `coba`.
ADEX = """
dv/dt = (30*nS * (-70.6*mV - v + 2*mV * exp((v + 50.4*mV) / (2*mV))) + 0.8*nA - w
         - ge * v - gi * (v + 80*mV)) / (281*pF) : volt (unless refractory)
dw/dt = (4*nS * (v + 70.6*mV) - w) / (144*ms) : amp
dge/dt = -ge / (5*ms) : siemens
dgi/dt = -gi / (10*ms) : siemens
"""
ADEX_SPIKE = {"threshold": "v > -40*mV", "reset": "v = -70.6*mV; w += 80.5*pA"}


@dataclass(frozen=True)
class Workload:
    """`duration` is in ms, and the step is 0.1 ms."""

    model: str
    size: int
    synapses_per_neuron: int
    duration: float

    @property
    def scale(self) -> float:
        """Of the weights."""
        return 80 / self.synapses_per_neuron

    def network(self) -> nc.Network:
        shape = {"size": self.size, "synapses_per_neuron": self.synapses_per_neuron}
        if self.model == "adex":
            receptors = {"excitatory": "ge", "inhibitory": "gi"}
            cell = nc.Equations(
                ADEX, **ADEX_SPIKE, refractory=2.0, receptors=receptors, method="euler"
            )
            weights = 0.006, 0.067
            network = random_balanced("adex", cell, weights, *shape.values(), 0, 0.1, self.duration)
        else:
            network = nc.load(self.model, **shape, duration=self.duration)
        return replace(
            network, populations=[replace(x, record="spikes") for x in network.populations]
        )


WORKLOADS = {
    **{f"small-{x}": Workload(x, 4000, 80, 1000.0) for x in ("cuba", "coba", "stdp", "adex")},
    "large-cuba": Workload("cuba", 40_000, 1000, 500.0),
    # With many weak synapses, `coba` falls silent.
    **{f"large-{x}": Workload(x, 40_000, 80, 300.0) for x in ("coba", "stdp", "adex")},
}
