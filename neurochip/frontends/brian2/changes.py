"""Telling whether a part has changed, and taking one out of a running network."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from neurochip.model.cells import LIF, Izhikevich, IzhikevichExp, Poisson, SpikeArray
from neurochip.model.connectivity import Listed
from neurochip.model.dynamics import TsodyksMarkram
from neurochip.model.equations import Equations
from neurochip.model.parts import Part, Population, Projection
from neurochip.model.sources import Binomial
from neurochip.model.stimuli import StepCurrent
from neurochip.model.synapse_equations import SynapseEquations


def same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if is_dataclass(first):
        return type(first) is type(second) and all(
            same(getattr(first, item.name), getattr(second, item.name)) for item in fields(first)
        )
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return np.array_equal(first, second)


def silenced(part: Part) -> Part:
    """A timeline cannot drop a part, so it stays and does nothing."""
    if isinstance(part, Projection) and isinstance(part.dynamics, SynapseEquations):
        part = replace(part, dynamics=SynapseEquations(weight=""), record=(), sample_every=None)
    if isinstance(part, Population) and isinstance(written := part.cell, Equations):
        lines = (
            written.definition.system.lines[name] for name in written.definition.system.variables
        )
        model = "\n".join(f"{line.name} : {line.unit}" for line in lines)
        still = Equations(model, receptors=written.receptors, origin=written.origin)
        return replace(part, cell=still, initial={}, record=("spikes",))
    if isinstance(part, Projection):
        # Its parameters may have a value for each synapse.
        rule = TsodyksMarkram() if isinstance(part.dynamics, TsodyksMarkram) else part.dynamics
        return replace(part, synapses=Listed((), (), 0, 1), dynamics=rule, sample_every=None)
    if not isinstance(part, Population):
        return StepCurrent(part.label, part.population, [0], [0], origin=part.origin)
    if isinstance(cell := part.cell, LIF):
        return replace(part, cell=replace(cell, v_rest=cell.v_reset, i_offset=0), initial={})
    if isinstance(cell, Izhikevich | IzhikevichExp):
        return replace(part, cell=type(cell)(), initial={})
    idle = {SpikeArray: SpikeArray(), Poisson: Poisson(0), Binomial: Binomial([0], [0])}
    return replace(part, cell=idle[type(cell)])
