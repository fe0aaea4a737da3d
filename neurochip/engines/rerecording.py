"""Changing what a compiled value records, without compiling it again and so changing no bit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from neurochip.compiler.circuit import Circuit, Group, Pathway, Quantized, Stepped
from neurochip.compiler.program import Program
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.model.timeline import Change

Value = TypeVar("Value", Stepped, Quantized, Program)


def unsampled(projection: Projection) -> Projection:
    """It records nothing but its final weights."""
    return replace(projection, record=(), sample_every=None)


def change_recording(
    compiled: Value,
    choose: Callable[[Population], Population],
    choose_synapses: Callable[[Projection], Projection] = lambda same: same,
) -> Value:
    """`choose` gives each population another `record` or `sample_every`, and nothing else.

    `choose_synapses` does that for each projection that learns or records.
    """
    # Cached, so that a part which two epochs share is still one object afterwards.
    population: Callable[[Population], Population] = cache(choose)

    @cache
    def group(old: Group) -> Group:
        return replace(old, population=population(old.population))

    @cache
    def projection(old: Projection) -> Projection:
        return choose_synapses(old) if old.learns or old.record else old

    @cache
    def pathway(old: Pathway) -> Pathway:
        return replace(old, projection=projection(old.projection)) if old.changes else old

    def event(old: Any) -> Any:
        if isinstance(old, Change) and isinstance(old.part, Projection):
            return Change(projection(old.part))
        changes_cells = isinstance(old, Change) and isinstance(old.part, Population)
        return Change(population(old.part)) if changes_cells else old

    @cache
    def network(old: Network) -> Network:
        return replace(
            old,
            populations=[population(part) for part in old.populations],
            projections=[projection(part) for part in old.projections],
            timeline=[*map(event, old.timeline)],
        )

    def circuit(old: Circuit) -> Circuit:
        epoch = replace(old.epoch, network=network(old.epoch.network))
        groups = {label: group(each) for label, each in old.groups.items()}
        pathways = {label: pathway(each) for label, each in old.pathways.items()}
        return replace(old, epoch=epoch, groups=groups, pathways=pathways)

    def stage(old: Any) -> Any:
        if isinstance(old, Program):
            return replace(old, quantized=stage(old.quantized))
        circuits = tuple(map(circuit, old.circuits))
        if isinstance(old, Quantized):
            return replace(old, floats=stage(old.floats), circuits=circuits)
        return replace(old, network=network(old.network), circuits=circuits)

    return stage(compiled)
