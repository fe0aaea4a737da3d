"""Conductances as currents: the first-order expansion about a neuron's mean state.

    g (E - v)  ~  g (E - mean v) - mean g (v - mean v)

The first term is a current with the synapse's own time course. The second is a leak, which
shortens the membrane's time constant as the conductances did.
"""

from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from neurochip.approximations.measuring import MeasuredActivity, conducts, warning
from neurochip.approximations.rewriting import Scaled, rewritten
from neurochip.model.cells import CondExp, CurrAlpha, CurrExp
from neurochip.model.connectivity import Connectivity
from neurochip.model.dynamics import Learning
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.model.timeline import Assign, Change
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.findings import Finding

# For each receptor: its conductance, its current, its reversal potential and the current's sign.
_RECEPTORS = {
    "excitatory": ("gsyn_exc", "isyn_exc", "e_rev_E", 1),
    "inhibitory": ("gsyn_inh", "isyn_inh", "e_rev_I", -1),
}
_RECEPTOR_OF = {names[0]: receptor for receptor, names in _RECEPTORS.items()}


@dataclass(frozen=True, eq=False)
class _OperatingPoint:
    """Each neuron's means. `forces` are in mV, and 0 where the sign is not the receptor's."""

    v: Array
    swing: Array
    conductances: dict[str, Array]
    forces: dict[str, Array]

    @classmethod
    def of(cls, population: Population, measured: MeasuredActivity) -> "_OperatingPoint":
        given, v = population.cell.parameters, measured.samples(population, "v")
        # Input does nothing to a cell that is held at its reset voltage.
        free = v != given["v_reset"]
        free |= ~free.any(axis=0)
        mean = np.mean(v, axis=0, where=free)
        conductances, forces = {}, {}
        for receptor, (conductance, _, reversal, sign) in _RECEPTORS.items():
            samples = measured.samples(population, conductance)
            conductances[receptor] = np.mean(samples, axis=0, where=free)
            forces[receptor] = sign * np.maximum(sign * (given[reversal] - mean), 0)
        return cls(mean, np.std(v, axis=0, where=free), conductances, forces)


def with_currents(network: Network, measured: MeasuredActivity) -> tuple[Network, list[Finding]]:
    changes = [event.part for event in network.timeline if isinstance(event, Change)]
    first: dict[str, Population] = {}
    for part in (*network.populations, *changes):
        if isinstance(part, Population) and conducts(part):
            first.setdefault(part.label, part)
    for part in (*network.projections, *changes):
        onto = isinstance(part, Projection) and part.post in first and part
        if onto and isinstance(onto.dynamics, SynapseEquations):
            raise Refusal(
                f"the conductances of {first[onto.post]} cannot be approximated",
                f"The equations of {part} are written for them, and would send currents.",
                "Leave mean-voltage-currents out, on the target generic.",
                part.origin,
            )
    points = {label: _OperatingPoint.of(part, measured) for label, part in first.items()}

    # Cached, since a projection keeps what it has learned while its synapses are the same object.
    @cache
    def scaled(synapses: Connectivity, post: str, receptor: str, alike: bool) -> Connectivity:
        force = points[post].forces[receptor]
        force = np.full(force.size, force.mean()) if alike else force
        return Scaled(synapses, lambda block, _: force[block.post])

    def rewrite(part: Any) -> Any:
        if isinstance(part, Population) and part.label in points:
            return _population(part, points[part.label])
        if isinstance(part, Projection) and part.post in points and part.receptor in _RECEPTORS:
            # A rule has one range of weights, so all its synapses take the mean force.
            dynamics, force = part.dynamics, abs(points[part.post].forces[part.receptor].mean())
            if isinstance(dynamics, Learning):
                dynamics = dynamics.rescaled(force)
            rewiring = part.rewiring and part.rewiring.rescaled(force)
            synapses = scaled(part.synapses, part.post, part.receptor, part.learns)
            return replace(part, synapses=synapses, dynamics=dynamics, rewiring=rewiring)
        if isinstance(part, Assign) and part.population in points:
            point = points[part.population]
            return Assign(part.population, *_state(part.variable, part.values, point))
        return part

    findings = [_finding(first[label], point) for label, point in points.items()]
    return rewritten(network, rewrite), findings


def _state(name: str, values: Array, point: _OperatingPoint) -> tuple[str, Array]:
    if receptor := _RECEPTOR_OF.get(name):
        return _RECEPTORS[receptor][1], values * point.forces[receptor]
    return name, values


def _population(population: Population, point: _OperatingPoint) -> Population:
    given = population.cell.parameters
    leak = given["cm"] / given["tau_m"]
    pull = leak * given["v_rest"]
    for receptor, (_, _, reversal, _) in _RECEPTORS.items():
        # The mean of a current that has the wrong sign for its receptor stays, in the leak.
        leak = leak + point.conductances[receptor]
        pull = pull + point.conductances[receptor] * (given[reversal] - point.forces[receptor])
    kind = CurrExp if isinstance(population.cell, CondExp) else CurrAlpha
    kept = {item.name: given[item.name] for item in fields(kind)}
    renamed = {names[0]: names[1] for names in _RECEPTORS.values()}
    return replace(
        population,
        cell=kind(**kept | {"tau_m": given["cm"] / leak, "v_rest": pull / leak}),
        initial=dict(_state(name, x, point) for name, x in population.initial_state().items()),
        record={renamed.get(name, name): neurons for name, neurons in population.record.items()},
        hints=replace(population.hints, max_expected_summed_weight=None),
    )


def _finding(population: Population, point: _OperatingPoint) -> Finding:
    """Its size is how far the voltage's swing moves a driving force, as a fraction of it."""
    given = population.cell.parameters
    used = {name: mean > 0 for name, mean in point.conductances.items() if mean.any()}
    shares = [
        point.swing[fed].mean() / max(np.abs(point.forces[name][fed]).mean(), 1e-9)
        for name, fed in used.items()
    ]
    size = min(float(max(shares, default=0.0)), 1.0)
    tau = given["cm"] / (given["cm"] / given["tau_m"] + sum(point.conductances.values()))
    message = (
        f"The conductances of {population.size} neurons are approximated by currents at each "
        f"one's mean voltage ({point.v.mean():.1f} mV on average) and by a leak, which takes tau_m "
        f"from {given['tau_m'].mean():.3g} to {tau.mean():.3g} ms. The driving force varied by "
        f"{size:.0%}."
    )
    if steady := sum(int(np.sum(fed & (point.forces[name] == 0))) for name, fed in used.items()):
        message += f" {steady} inputs have a force of the opposite sign, and keep only their mean."
    remedy = "This holds near the measured activity; the target generic runs them as written."
    return warning("mean-voltage-currents", population, message, population.size, size, remedy)
