"""Defined rules as `SynapseEquations`, for engines and chips that have no kernels for them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from neurochip.model.cells import MODULATORS
from neurochip.model.connectivity import Listed
from neurochip.model.defined_rules import (
    DEFINED,
    Changeable,
    DefinedRule,
    DopamineGated,
    WeightChange,
    units_of,
)
from neurochip.model.equations import Equations, Regularly
from neurochip.model.network import Network
from neurochip.model.parts import Population, Projection
from neurochip.model.synapse_equations import Linked, SynapseEquations, Trigger
from neurochip.model.timeline import Change, Event
from neurochip.support.arrays import Array, delay_steps
from neurochip.support.errors import ModelError
from neurochip.support.memo import Memo

# Cells that never fire hold the dopamine, since equations cannot read a cell's own.
_LEVELS = "dlevel/dt = -level / tau_d : 1"
_RECEPTORS = {"reward": "excitatory", "punishment": "inhibitory"}
_GATING = "\nc : 1\ndopamine : 1\nlevel : 1 (linked)"


def defined_parts(network: Network) -> list[Projection]:
    """The projections that have a defined rule, at the start or later."""
    later = (event.part for event in network.timeline if isinstance(event, Change))
    parts = (x for x in (*network.projections, *later) if isinstance(x, Projection))
    return [part for part in parts if isinstance(part.dynamics, DEFINED)]


def check_changes(network: Network) -> None:
    """That each `WeightChange` has a projection which it can change."""
    by_label = {part.label: part for part in network.projections}
    for part in network.projections:
        if not isinstance(change := part.dynamics, WeightChange):
            continue
        other = by_label.get(change.projection)
        if not (other and isinstance(other.dynamics, Changeable)):
            cause = f"It changes {change.projection!r}, which is no projection that is Changeable."
            raise _invalid(part, cause, "Give the label of one.")
        if (part.post, part.receptor) != (other.post, other.receptor):
            cause = f"It has another target or receptor than {other}."
            raise _invalid(part, cause, f"Project onto {other.receptor!r} of {other.post!r}.")
        if len(sizes := {network.population(each.pre).size for each in (part, other)}) > 1:
            cause = f"Its source and that of {other} have {min(sizes)} and {max(sizes)} neurons."
            raise _invalid(part, cause, "Give both one size.")


def _invalid(part: Projection, cause: str, remedy: str) -> ModelError:
    return ModelError(f"{part} is not valid", cause, remedy, part.origin)


class RuleWriter:
    """Rewrites the networks of one run. A part that has not changed stays the same object."""

    def __init__(self) -> None:
        # A running network may only gain populations at its end.
        self._places: dict[str, int] = {}

    def __call__(self, network: Network, memo: Memo) -> Network:
        if not defined_parts(network):
            self._place(network.populations)
            return network
        now = network.changed(())
        first = written = self._written(now, memo)
        timeline: list[Event] = []
        for changes, events in groupby(network.timeline, lambda x: isinstance(x, Change)):
            if not changes:
                timeline += events
                continue
            now = now.changed(event.part for event in events if isinstance(event, Change))
            before, written = set(written.parts()), self._written(now, memo)
            timeline += [Change(part) for part in written.parts() if part not in before]
        return replace(first, timeline=timeline)

    def _place(self, populations: Iterable[Population]) -> None:
        for population in populations:
            self._places.setdefault(population.label, len(self._places))

    def _written(self, network: Network, memo: Memo) -> Network:
        check_changes(network)
        cells, own, added = [*network.populations], [], []
        by_label = {part.label: part for part in network.projections}
        for part in network.projections:
            rule, key, post = part.dynamics, ("written", part.label), network.population(part.post)
            sign = next(x.sign for x in post.cell.inputs if x.name == part.receptor)
            if isinstance(rule, WeightChange):
                part = memo(key, _changing, part, by_label[rule.projection])
            elif isinstance(rule, DefinedRule):
                if isinstance(rule, DopamineGated):
                    cells.append(memo((*key, "cells"), _levels, part, post.size))
                    doses = (x for x in network.projections if x.post == part.post and _is_dose(x))
                    added += [memo((*key, x.label), _onto, x, cells[-1].label) for x in doses]
                part = memo(key, _learning, part, sign, network.dt)
            own.append(part)
        self._place(cells)
        cells.sort(key=lambda population: self._places[population.label])
        return replace(network, populations=cells, projections=[*own, *added])


def _is_dose(part: Projection) -> bool:
    return any(part.receptor == receptor.name for receptor in MODULATORS)


def _levels_of(part: Projection) -> str:
    return f"dopamine for {part.label}"


def _levels(part: Projection, size: int) -> Population:
    rule = _checked(part)
    assert isinstance(rule, DopamineGated)
    receptors = {"excitatory": "level", "inhibitory": "-level"}
    cell = Equations(_LEVELS, parameters={"tau_d": rule.tau_d}, receptors=receptors)
    return Population(_levels_of(part), size, cell, record=(), origin=part.origin)


def _onto(dose: Projection, levels: str) -> Projection:
    label, receptor = f"{dose.label}, as {levels}", _RECEPTORS[dose.receptor]
    pre, post, weight, delay = dose.synapses.gather()
    synapses = Listed(pre, post, -weight if receptor == "inhibitory" else weight, delay)
    return replace(dose, post=levels, synapses=synapses, receptor=receptor, label=label)


def _checked(part: Projection) -> DefinedRule:
    rule = part.dynamics
    assert isinstance(rule, DefinedRule)
    if _is_dose(part):
        cause = f"It has dynamics, and the receptor {part.receptor!r}."
        raise _invalid(part, cause, "Make it static.")
    if fault := rule.fault(1):
        raise _invalid(part, *fault)
    return rule


def _learning(part: Projection, sign: int, dt: float) -> Projection:
    rule, synapses = _checked(part), part.synapses.gather()
    gated, (variables, on_pre, on_post) = isinstance(rule, DopamineGated), rule.statements
    timing = rule.rule if isinstance(rule, DopamineGated) else rule
    lines = [
        f"d{name}/dt = -{name} / {tau} : 1 (event-driven)" if tau else f"{name} : 1"
        for name, tau in variables.items()
    ]
    largest = max(float(rule.w_max), np.abs(synapses.weight).max(initial=0)) or 1.0
    due = {"due": [-largest, largest]} if isinstance(rule, Changeable) else {}
    # The statements change the eligibility, or else the magnitude of the weight.
    form = "weight = c; {}; c = weight" if gated else "weight = w / unit; {}; w = unit * weight"
    triggers = (
        *[Trigger("post", form.format(on_post), lag=delay_steps(synapses.delay, dt) * dt)]
        * bool(on_post),
        Trigger("pre", form.format(on_pre), lag=0),
        Trigger("pre", "input_post += w"),
    )
    equations = SynapseEquations(
        "\n".join(lines),
        triggers=triggers,
        parameters={**timing.parameters, "unit": sign},
        units=units_of(timing),
        ranges={"w": sorted((0, sign * largest))} | due,
        origin=part.origin,
    )
    if isinstance(rule, DopamineGated):
        equations = _gated(equations, rule, _levels_of(part), synapses.post, dt)
    return replace(part, dynamics=equations)


def _gated(
    timing: SynapseEquations, rule: DopamineGated, levels: str, posts: Array, dt: float
) -> SynapseEquations:
    """In each step, the weight gains the integral of what the two were at its start."""
    fading = 1 / rule.tau_c + 1 / rule.tau_d
    plain = {"least": rule.w_min, "most": rule.w_max, "kept": np.exp(-dt / rule.tau_c)}
    plain["area"] = -np.expm1(-dt * fading) / fading
    step = "w = unit * clip(w / unit + c * dopamine * area, least, most); c *= kept"
    return replace(
        timing,
        model=timing.model + _GATING,
        regularly=(Regularly("dopamine = level"), Regularly(step, when="end")),
        linked={"level": Linked(levels, "level", posts)},
        parameters=timing.parameters | plain,
        units=timing.units | dict.fromkeys(plain, "1"),
        ranges=timing.ranges | {"c": (0, float(rule.rule.w_max) or 1.0)},
    )


def _changing(part: Projection, other: Projection) -> Projection:
    """Each synapse is linked to the first of the other's that joins the same two indices."""
    change, own, theirs = part.dynamics, part.synapses.gather(), other.synapses.gather()
    assert isinstance(change, WeightChange)
    if not theirs.pre.size:
        return replace(part, dynamics=SynapseEquations(origin=part.origin))
    wanted, pairs = (each.pre.astype(np.int64) << 32 | each.post for each in (own, theirs))
    known, firsts = np.unique(pairs, return_index=True)
    at = np.minimum(known.searchsorted(wanted), known.size - 1)
    amounts = np.abs(own.weight) * (known[at] == wanted) * (-1 if change.weakens else 1)
    equations = SynapseEquations(
        "due : 1 (linked)",
        triggers=(Trigger("pre", "due += amount", lag=0),),
        parameters={"amount": amounts},
        units={"amount": "1"},
        linked={"due": Linked(other.label, "due", firsts[at])},
        origin=part.origin,
    )
    return replace(part, dynamics=equations)
