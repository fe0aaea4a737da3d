"""Brian2's `Synapses` as projections: static ones where that will do, or else equations."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import brian2
import numpy as np

from neurochip.dynamics.evaluating import of_parameters
from neurochip.dynamics.expressions import parameter
from neurochip.dynamics.parsing import ExpressionReader, Typed, quantity, statements
from neurochip.dynamics.synapses import UPDATED
from neurochip.dynamics.units import PLAIN
from neurochip.frontends.brian2.general.code import members_of, unit_of
from neurochip.frontends.brian2.general.groups import GroupEquations
from neurochip.frontends.brian2.general.objects import Translated, every_of, scale_of
from neurochip.frontends.brian2.schedule import DEFAULT
from neurochip.frontends.brian2.symbols import whole
from neurochip.model.cells import Receptor
from neurochip.model.connectivity import Listed
from neurochip.model.equations import Regularly
from neurochip.model.parts import Projection
from neurochip.model.synapse_equations import Linked, SynapseEquations, Trigger
from neurochip.support.arrays import Array, Values, nearest_steps

_INDICES = {"pre": "_presynaptic_idx", "post": "_postsynaptic_idx"}


def end_of(synapses: Any, side: str) -> tuple[Any, Array]:
    """The group at one end, and each synapse's neuron in it.

    A synapse that ends on a synapse lies with that one, and so has its neuron.
    """
    group = whole(synapses.source if side == "pre" else synapses.target)
    members = synapses.variables[f"_synaptic_{side}"].get_value()
    if isinstance(group, brian2.Synapses):
        group, neurons = end_of(group, "post")
        return group, neurons[members]
    return group, members


def _clear_unreached(synapses: Any, updater: Any) -> None:
    """Brian2 sets a sum to 0 in members that no synapse reaches, which a chip leaves alone."""
    values, first = updater.target_var.get_value(), getattr(updater.target, "start", 0)
    unreached = np.arange(values.size) - first
    unreached = (unreached >= 0) & (unreached < len(updater.target))
    unreached[members_of(synapses, updater.target_varname)] = False
    values[unreached] = 0


@dataclass(eq=False)
class ConnectionEquations(Translated):
    # The label of any object, by its id.
    label_of: Callable[[Any], str] = str
    linked: dict[str, Linked] = field(default_factory=dict)

    def add_code(self, runner: Any) -> None:
        self.add_runner(runner, self.code.statements(runner.abstract_code))

    def values(self) -> dict[str, Array]:
        values, owner = super().values(), self.scope.owner
        if owner.event_driven and any(pathway.active for pathway in owner._pathways):
            steps = nearest_steps(owner.variables["lastupdate"].get_value() * 1e3, self.scope.dt)
            values[UPDATED] = (steps - self.setting.origin).astype(float)
        return values

    def write(self, name: str, values: Array) -> None:
        if name != UPDATED:
            return super().write(name, values)
        times = (values + self.setting.origin) * self.scope.dt / 1e3
        return self.scope.owner.variables["lastupdate"].set_value(times)

    @property
    def weight(self) -> str:
        """The variable whose final values a comparison judges as learned weights, if any."""
        owner = self.scope.owner
        lasting = [x for x in self.state if x not in (owner.event_driven or ()) and x[0] in "wW"]
        return min(lasting, key=len, default="")

    def projections(self, groups: Mapping[Any, GroupEquations]) -> Iterator[Projection]:
        """`groups` are by id. Static synapses add their receptors to those."""
        scope, synapses, code = self.scope, self.scope.owner, self.code
        (source, pre), (target, post) = end_of(synapses, "pre"), end_of(synapses, "post")
        pathways = sorted(
            (x for x in synapses._pathways if x.active), key=self.setting.schedule.place
        )
        triggers = [self._trigger(pathway) for pathway in pathways]
        if synapses.state_updater and synapses.state_updater.active:
            self._derive(synapses.equations, "clock-driven")
        self._derive(synapses.event_driven if triggers else None, "event-driven")
        sums = [x for x in synapses.summed_updaters.values() if x.active]
        for updater in sums:
            _clear_unreached(synapses, updater)
            name = code.expression(updater.target_varname)
            term, unit = code.expression(updater.expression.code), unit_of(updater.target_var)
            if self.sums_late(updater):
                term = self._kept_for_the_next_step(updater, term, unit)
            code.lines[f"sum of {name}"] = f"{name} = {term} : {unit} (summed)"
        ends = self.label_of(source.id), self.label_of(target.id)
        lag: Values = next((x.lag for x in triggers if x.side == "pre"), 0.0)
        still = not (self.state or self.blocks or self.record or self.linked or sums)
        if still and (amounts := self._amounts(triggers)) is not None:
            for variable, weights in amounts.items():
                weights = np.broadcast_to(
                    weights / scale_of(groups[target.id].state[variable]), pre.size
                )
                for sign, own in ((1, weights > 0), (-1, weights < 0)):
                    if own.any():
                        name = f"{scope.label} {'+-'[sign < 0]} {variable}"
                        groups[target.id].receptors.setdefault(name, Receptor(name, sign, variable))
                        delays = (lag[own] if np.ndim(lag) else lag) + scope.dt
                        listed = Listed(pre[own], post[own], weights[own], delays)
                        yield Projection(*ends, listed, name, label=name, origin=scope.origin)
            return
        state = self.values()
        state.pop(UPDATED, None)
        weights = state.pop(self.weight, np.zeros(()))
        with self.refusing():
            model = SynapseEquations(
                triggers=tuple(triggers),
                weight=self.weight,
                initial=state,
                linked=self.linked,
                **self._shared_arguments(),
            )
            every = math.gcd(*self.spacings, self.setting.origin) if self.record else None
            yield Projection(
                *ends,
                Listed(pre.copy(), post.copy(), weights, lag + scope.dt),
                label=scope.label,
                dynamics=model,
                record=self._recorded(),
                sample_every=every,
                origin=scope.origin,
            )

    def sums_late(self, updater: Any) -> bool:
        """Whether Brian2 makes this sum after its target's step, as it does for a subgroup."""
        target = getattr(whole(updater.target), "state_updater", None)
        return bool(target) and self.setting.schedule.precedes(target, updater)

    def _kept_for_the_next_step(self, updater: Any, term: str, unit: str) -> str:
        schedule, own = self.setting.schedule, self.scope.owner.state_updater
        name = self.code.fresh("term")
        self.code.lines[name] = f"{name} : {unit}"
        if own and schedule.precedes(updater, own):
            message = f"Its sum {updater.target_varname} uses values that are one step newer."
            self.scope.find("schedule", message)
        every = every_of(self.scope, updater, self.setting.origin)
        block = Regularly(f"{name} = {term}", every, "before_thresholds")
        self.blocks.append((schedule.place(updater), block))
        return name

    def _kept_by_the_step(self) -> tuple[str, ...]:
        return ("lastupdate",) * bool(self.scope.owner.event_driven)

    def _foreign(self, name: str, variable: Any, context: Any) -> str:
        synapses, index = self.scope.owner, context.variables.indices[name]
        for side, own in _INDICES.items():
            end = whole(synapses.source if side == "pre" else synapses.target)
            direct = variable.owner.name == end.name and not isinstance(end, brian2.Synapses)
            if direct and index in (own, "0"):
                return f"{variable.name}_{side}"
        if (key := (id(variable), index)) not in self._links:
            self._links[key] = own = self.code.fresh(f"{variable.name}_linked")
            self.code.lines[own] = f"{own} : {unit_of(variable)} (linked)"
            places = np.array(members_of(context, name))
            self.linked[own] = Linked(self.label_of(variable.owner.id), variable.name, places)
        return self._links[key]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._links: dict[tuple[int, str], str] = {}

    def _trigger(self, pathway: Any) -> Trigger:
        if pathway.when not in ("before_synapses", "synapses", "after_synapses"):
            raise self.scope.refusal(
                f"Its pathway {pathway.objname} runs in {pathway.when}.", DEFAULT
            )
        seconds = pathway.source.clock.dt_
        delays = pathway.variables["delay"].get_value() if "delay" in pathway.variables else 0.0
        lag = np.round(np.asarray(delays) / seconds) * seconds * 1e3
        lag = lag if lag.size > 1 and np.ptp(lag) else lag.max(initial=0)
        return Trigger(pathway.prepost, self.code.statements(pathway.code), pathway.event, lag)

    def _amounts(self, triggers: list[Trigger]) -> dict[str, Array] | None:
        """By variable of the target, what each synapse adds. None if they do anything else."""
        if [(x.side, x.event) for x in triggers] not in ([], [("pre", "spike")]):
            return None
        amounts: dict[str, Array] = {}
        for name, value, _ in statements(triggers[0].code if triggers else ""):
            match value:
                case ast.BinOp(ast.Name(left), ast.Add() | ast.Sub() as op, right) if left == name:
                    text = self._written_out(ast.unparse(right))
                    if not name.endswith("_post") or self.code.changing(text):
                        return None
                    amount = self._value(text) * (1 if isinstance(op, ast.Add) else -1)
                    variable = name.removesuffix("_post")
                    amounts[variable] = amounts.get(variable, 0) + amount
                case _:
                    return None
        return amounts

    def _written_out(self, text: str) -> str:
        names = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
        # A subexpression is left to the equations, which know it.
        return "t" if names & self.code.lines.keys() else text

    def _value(self, text: str) -> Array:
        units = {name: quantity(unit).dimension for name, unit in self.code.units.items()}
        reader = ExpressionReader(
            lambda x: Typed(parameter(x), units.get(x, PLAIN)) if x in units else None
        )
        with self.refusing():
            return of_parameters(self.code.parameters)(reader.expression(text).node)
