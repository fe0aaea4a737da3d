"""The versions of a model that a comparison runs besides the rungs themselves."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from neurochip.compiler.added_step import EARLY_SPIKES, add_step, leaves_at_step_end, with_pathways
from neurochip.compiler.circuit import Group, Pathway, Quantized, Stepped
from neurochip.compiler.discretizer import discretize
from neurochip.compiler.generated import equations_run_by
from neurochip.compiler.registry import quantizer_of
from neurochip.compiler.stand_ins import StandIn
from neurochip.dynamics.ranges import Range
from neurochip.model.adjustments import UNADJUSTED
from neurochip.model.connectivity import Transformed
from neurochip.model.connectors.seeded import Connector
from neurochip.model.equations import Equations
from neurochip.model.network import Network
from neurochip.model.parts import Projection
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Values
from neurochip.support.defaults import REFERENCE_TARGET
from neurochip.support.findings import LOSSES, STOCK_CELLS

# Chooses what a model records.
Watch = Callable[[Stepped], Stepped]
# The tiny perturbation: weights move by up to this fraction, and each initial v by up to this.
WEIGHT_NUDGE, VOLTAGE_NUDGE = 1e-3, 0.05
# A variable of equations has any unit, so it moves by up to this share of its range. One that
# grows from a small seed would be another model, so it moves by at most this share of that.
RANGE_NUDGE, _OF_THE_FIRST = 1e-3, 0.01
# The engine float holds this many steps, whatever the chip does.
_LONGEST_DELAY = 65535


def perturb(stepped: Stepped, seed: int, weights: bool = True) -> Stepped:
    """The same network and source spikes, with initial voltages and `weights` nudged.

    Its segments have numbers of their own, so random synapses draw anew. The noise in equations
    stays the same, as it does from float to the chip.
    """
    rng = np.random.default_rng(seed)

    # Cached, so that a part which two epochs share is still one object afterwards.
    @cache
    def group(old: Group) -> Group:
        if cell := equations_run_by(old):
            ranges = stepped.ranges.get(old.population.label, {})
            return replace(old, initial={**old.initial, **_nudged(old, cell, ranges, rng)})
        if "v" not in old.initial:
            return old
        nudge = rng.uniform(-VOLTAGE_NUDGE, VOLTAGE_NUDGE, old.population.size)
        if isinstance(old.population, StandIn):
            given = old.population.cell.parameters
            nudge *= RANGE_NUDGE / VOLTAGE_NUDGE * (given["v_thresh"] - given["v_reset"])
        return replace(old, initial={**old.initial, "v": old.initial["v"] + nudge})

    @cache
    def pathway(old: Pathway) -> Pathway:
        # One factor for all, since rounding also moves equal weights alike.
        factor = rng.uniform(1 - WEIGHT_NUDGE, 1 + WEIGHT_NUDGE)
        if old.plastic and isinstance(rule := old.projection.dynamics, SynapseEquations):
            own = stepped.circuits[-1].epoch.network.definition_of(old.projection).variables
            if rule.weight not in own or own[rule.weight].whole:
                return old
            first = old.plastic.synapses
            first = {**first, rule.weight: first[rule.weight] * factor}
            return replace(old, plastic=replace(old.plastic, synapses=first))
        nudged = Transformed(old.synapses, lambda x: x._replace(weight=x.weight * factor))
        return replace(old, synapses=nudged)

    shift, circuits = (seed + 1) * (stepped.circuits[-1].epoch.segment + 1), []
    for old in stepped.circuits:
        groups = {label: group(x) for label, x in old.groups.items()}
        pathways = {label: pathway(x) if weights else x for label, x in old.pathways.items()}
        epoch = replace(old.epoch, segment=old.epoch.segment + shift)
        circuits.append(replace(old, epoch=epoch, groups=groups, pathways=pathways))
    return replace(stepped, circuits=tuple(circuits))


def _nudged(
    group: Group, cell: Equations, measured: Mapping[str, Range], rng: np.random.Generator
) -> dict[str, Values]:
    """First values of the variables that move. Each stays in its range, where a pole may end."""
    definition, moved = cell.definition, {}
    for name in definition.system.derivatives or filter(None, [definition.membrane]):
        own, first = definition.variables[name], group.initial[name]
        span = cell.ranges[name] * own.scale if name in cell.ranges else None
        low, high = measured.get(name, (0, 0) if span is None else span)
        if name in definition.step.stores and not (own.whole or own.stamp):
            usual = RANGE_NUDGE * (high - low)
            most = np.where(first == 0, usual, np.minimum(usual, _OF_THE_FIRST * np.abs(first)))
            nudge = rng.uniform(-1, 1, group.population.size) * most
            inside = (low <= first + nudge) & (first + nudge <= high)
            moved[name] = first + np.where(inside, nudge, -nudge)
    return moved


def redraw(stepped: Stepped, number: int, synapses: bool = True) -> Stepped:
    """With other seeds for the random sources and noise, and for the rules of the `synapses`."""
    rng = np.random.default_rng([number, stepped.network.seed])

    def projection(old: Projection) -> Projection:
        if not (synapses and isinstance(old.synapses, Connector)) or old.dynamics:
            return old
        return replace(old, synapses=replace(old.synapses, seed=int(rng.integers(2**31))))

    projections, seed = [*map(projection, stepped.network.projections)], int(rng.integers(2**31))
    network = replace(stepped.network, projections=projections, seed=seed)
    drawn = discretize(network, stepped.target, LOSSES, stepped.scales)
    return replace(drawn, ranges=stepped.ranges)


def unapproximated(network: Network) -> Network:
    return network.approximations[0].original if network.approximations else network


def before_approximations(stepped: Stepped, watch: Watch = lambda same: same) -> list[Stepped]:
    """The network before each approximation."""
    return [on_generic(x.original, stepped, watch) for x in stepped.network.approximations]


def on_generic(network: Network, chip: Stepped, watch: Watch = lambda same: same) -> Stepped:
    """A version of a chip's network on `generic`, with the chip's source spikes."""
    own = watch(discretize(network, REFERENCE_TARGET, LOSSES).with_duration(chip.network.duration))
    circuits = []
    for ours, chips in zip(own.circuits, chip.circuits, strict=True):
        sources = {k: x for k, x in chips.groups.items() if not x.population.cell.receptors}
        circuits.append(replace(ours, groups={**ours.groups, **sources}))
    return replace(own, circuits=tuple(circuits), ranges=chip.ranges)


def with_stock_cells(chip: Quantized) -> Stepped | None:
    """In float, with the delays and learning of its stock cells. None if those are exact."""
    if not any(finding.code == STOCK_CELLS for finding in chip.findings):
        return None
    floats, meeting = chip.stepped, cache(quantizer_of(chip.target).meeting)
    demands_on, circuits = quantizer_of(chip.target).demands_on, []
    for own, built in zip(floats.circuits, chip.circuits, strict=True):
        pathways = {
            label: meeting(pathway, demands_on(pathway.projection, built.groups), floats.network.dt)
            for label, pathway in own.pathways.items()
        }
        circuits.append(replace(own, pathways=pathways))
    return replace(floats, circuits=tuple(circuits))


def early_pathways(stepped: Stepped) -> set[Pathway]:
    """Those with spikes that arrive a step early: uncompensated, or at the chip's longest delay."""
    return {
        pathway
        for circuit in stepped.circuits
        for pathway in circuit.pathways.values()
        if pathway.stats.count
        and (not pathway.added_step or any(x.code == EARLY_SPIKES for x in pathway.findings))
        and leaves_at_step_end(pathway.projection, circuit.epoch.network)
        and not stepped.network.tuning.get(pathway.projection.label, UNADJUSTED).added_steps
    }


def with_longer_loops(stepped: Stepped) -> Stepped | None:
    """With the step added wherever the chip lacks it, if that is anywhere."""
    if not (early := early_pathways(stepped)):
        return None

    def lengthen(old: Pathway) -> Pathway:
        if old not in early:
            return old
        plain = replace(old.without_step or old, projection=old.projection)
        return add_step(plain, stepped.target, stepped.network.dt, _LONGEST_DELAY)

    return with_pathways(stepped, lengthen)
