"""A projection's synapses as an engine holds them, in the model's terms."""

from collections.abc import Mapping

import numpy as np

from neurochip.compiler.circuit import Circuit
from neurochip.compiler.stand_ins import written_gain
from neurochip.model.connectivity import Synapses
from neurochip.model.dynamics import Learning
from neurochip.model.recording import Trace
from neurochip.model.rewired_synapses import RewiredSynapses
from neurochip.support.errors import unknown


def read_synapses(
    circuit: Circuit, label: str, learned: Mapping[str, Trace], rounded: bool
) -> Synapses:
    if label not in circuit.pathways:
        raise unknown("projection", label, circuit.pathways)
    pathway = circuit.pathways[label]
    if isinstance(now := learned.get(label), RewiredSynapses):
        cells = circuit.groups[pathway.projection.post].population
        weight = now.values[-1] / written_gain(cells, pathway.projection)[now.post]
        return Synapses(now.pre, now.post, weight, now.delay_steps * now.dt)
    if pathway.rewiring:  # Its pathway also lists the empty slots.
        return pathway.projection.synapses.gather()
    post, held = circuit.groups[pathway.projection.post], pathway.synapses.gather()
    unit = post.each(post.weight_unit(pathway.receptor))[held.post] / 2**pathway.sum_shift
    sign = post.population.cell.inputs[pathway.receptor].sign
    loaded = (
        sign * unit * held.weight / written_gain(post.population, pathway.projection)[held.post]
    )
    weight = learned[label].values[-1] if label in learned else loaded
    if pathway.has_equations:
        weight = weight if label in learned else pathway.projection.synapses.gather().weight
    elif not rounded:
        written, now = pathway.projection.synapses.gather().weight, weight
        weight = written
        if isinstance(rule := pathway.projection.dynamics, Learning):
            moved = np.clip(sign * (now + (written - loaded)), rule.w_min, rule.w_max) * (now != 0)
            weight = np.where(np.isclose(now, loaded, rtol=1e-12, atol=0), written, sign * moved)
    steps = pathway.without_step.synapses.gather().delay if pathway.without_step else held.delay
    return held._replace(weight=weight, delay=steps * circuit.epoch.network.dt)
