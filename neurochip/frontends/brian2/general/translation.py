"""The objects of a Brian2 network, as they are now, as parts that are defined by equations."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import brian2
import numpy as np

from neurochip.frontends.brian2 import sources
from neurochip.frontends.brian2.general.code import Key, assigned_in, key_of, unit_of
from neurochip.frontends.brian2.general.connections import ConnectionEquations, end_of
from neurochip.frontends.brian2.general.groups import GroupEquations
from neurochip.frontends.brian2.general.monitors import EquationMonitor
from neurochip.frontends.brian2.general.objects import RunSetting, Translated, every_of, scale_of
from neurochip.frontends.brian2.labels import Labels
from neurochip.frontends.brian2.monitors import MONITORS
from neurochip.frontends.brian2.recorder import Variable
from neurochip.frontends.brian2.schedule import DEFAULT, Schedule
from neurochip.frontends.brian2.symbols import Scope, whole
from neurochip.frontends.brian2.translation import GROUPS, PARTS, Translation, has_code, scopes_of
from neurochip.model.cells import Receptor
from neurochip.model.connectivity import Listed
from neurochip.model.network import Network
from neurochip.model.parts import Part, Population, Projection
from neurochip.model.synapse_equations import Linked, SynapseEquations
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError, Refusal, Refusals

_WHOLE = "cannot import the Brian2 network"


@dataclass
class EquationTranslation(Translation):
    """`objects` are the groups and synapses that have a part of the same label."""

    objects: dict[str, Translated] = field(default_factory=dict)
    watchers: list[EquationMonitor] = field(default_factory=list)


@dataclass
class EquationTranslator:
    """Labels, receptors and what counts as a variable stay the same from one run to the next."""

    labels: Labels = field(default_factory=Labels)
    variables: dict[str, Variable] = field(default_factory=dict)
    written: set[Key] = field(default_factory=set)
    receptors: dict[str, dict[str, Receptor]] = field(default_factory=lambda: defaultdict(dict))
    kinds: dict[str, type] = field(default_factory=dict)
    # For each part, what its monitors watch under the script's own names.
    watched: dict[str, dict[str, Array]] = field(default_factory=dict)
    # The step of Brian2's clock at which the segment began.
    origin: int = 0

    def translate(
        self,
        network: Any,
        namespace: dict[str, Any],
        duration: float | None,
        draw: sources.Draw | None = None,
    ) -> EquationTranslation:
        """For a run of `duration` ms from the network's present time."""
        window, scopes = scopes_of(network, self.labels, namespace, duration, has_code)
        if network.schedule != ["start", "groups", "thresholds", "synapses", "resets", "end"]:
            raise Refusal(_WHOLE, f"Its schedule is {', '.join(network.schedule)}.", DEFAULT)
        found = EquationTranslation(window, scopes)
        _EquationWork(self, found, Schedule(network), draw or sources.Draw()).do()
        self.kinds |= {x.label: type(x.cell) for x in found.parts if isinstance(x, Population)}
        for label, each in found.objects.items():
            name = getattr(each, "weight", "")
            unit = 1 / scale_of(each.state[name]) if name else 1.0
            self.variables[label] = Variable(label, name, unit, written=True)
            self.watched[label] = {name: np.concatenate(x) for name, x in each.watched.items()}
        return found

    def for_comparing(self, part: Part) -> Part:
        """It records what the script's monitors watch, in place of the copies that serve them."""
        if not isinstance(part, Population | Projection) or part.label not in self.watched:
            return part
        names = part.cell.variables if isinstance(part, Population) else self.watched[part.label]
        record = {k: x for k, x in self.watched[part.label].items() if k in names}
        if isinstance(part, Population):
            return replace(part, record={"spikes": None, **record})
        record = record if part.record else {}
        return replace(part, record=record, sample_every=part.sample_every if record else None)


class _EquationWork:
    def __init__(
        self,
        translator: EquationTranslator,
        found: EquationTranslation,
        schedule: Schedule,
        draw: sources.Draw,
    ) -> None:
        self._translator, self._found, self._draw = translator, found, draw
        self._scopes = {scope.owner.id: scope for scope in found.scopes}
        self._setting = RunSetting(
            schedule, translator.written, translator.origin, (draw.number or 0) + 1
        )
        self._groups: dict[Any, GroupEquations] = {}
        self._connections: dict[Any, ConnectionEquations] = {}

    def do(self) -> None:
        stages: list[tuple[Any, Any]] = [
            (object, self._check),
            (GROUPS, self._add_group),
            (brian2.Synapses, self._add_synapses),
            (brian2.CodeRunner, self._add_code),
            (MONITORS, self._add_monitor),
            (brian2.Synapses, self._add_projections),
            (GROUPS, self._add_population),
        ]
        refusals = Refusals()
        for kind, stage in stages:
            for scope in (x for x in self._found.scopes if isinstance(x.owner, kind)):
                with refusals.gathering():
                    stage(scope)
            if stage in (self._add_synapses, self._add_population):
                refusals.raise_any(_WHOLE)
        parts = self._found.parts
        parts.sort(key=lambda part: isinstance(part, Projection))
        try:
            Network((), dt=self._found.window.dt).changed(parts)
        except ModelError as error:
            raise Refusal(
                _WHOLE, error.cause or error.headline, error.remedy, error.origin
            ) from None

    def _scope_of(self, scope: Scope, item: Any) -> Scope:
        if (item := whole(item)).id not in self._scopes:
            cause = f"It is attached to {item.name!r}, which is not in this network."
            raise scope.refusal(cause, "Add that to the network.")
        return self._scopes[item.id]

    def _check(self, scope: Scope) -> None:
        """Also notes the variables that it changes."""
        item, kind = scope.owner, type(scope.owner).__name__
        changed: list[Any] = []
        try:
            changed = [*self._changed_by(item)]
        except ModelError as error:
            raise scope.refusal(error.cause, error.remedy) from None
        self._setting.written.update(map(key_of, changed))
        if isinstance(item, brian2.SpatialNeuron):
            remedy = "Give each compartment its own voltage in the equations of a NeuronGroup."
            raise scope.refusal("It has a morphology.", remedy)
        if isinstance(item, brian2.NetworkOperation):
            every_of(scope, item)
            scope.find(
                "host-computed", "It runs on the host, and the chip waits for it.", "warning"
            )
        elif isinstance(item, brian2.NeuronGroup):
            self._setting.schedule.check(scope) if item.state_updater.active else None
        known = *GROUPS, brian2.Synapses, brian2.PoissonInput, brian2.NetworkOperation, *MONITORS
        ours = isinstance(item, known) or kind.endswith(PARTS) or _is_regular(item)
        if item.active and has_code(item) and not ours:
            remedy = "Use groups, synapses, inputs, monitors, run_regularly and network_operation."
            raise scope.refusal("It runs code of its own during a run.", remedy)

    def _changed_by(self, item: Any) -> Iterator[Any]:
        own = getattr(item, "variables", None) or {}
        if isinstance(item, brian2.NeuronGroup | brian2.Synapses):
            for equations in (item.equations, getattr(item, "event_driven", None)):
                yield from (own[name] for name in (equations.diff_eq_names if equations else ()))
        if isinstance(item, brian2.NeuronGroup):
            yield from (own[name] for name in ("lastspike", "not_refractory") if name in own)
            for code in item.event_codes.values():
                yield from assigned_in(code, item)
        elif isinstance(item, brian2.Synapses):
            yield from (updater.target_var for updater in item.summed_updaters.values())
            yield from [own["lastupdate"]] if item.event_driven else []
            for pathway in item._pathways:
                yield from assigned_in(pathway.code, item)
        elif isinstance(item, brian2.PoissonInput):
            yield item._group.variables[item.target_var]
        elif _is_regular(item):
            yield from assigned_in(item.abstract_code, item.group)

    def _add_group(self, scope: Scope) -> None:
        group, earlier = scope.owner, self._translator.kinds.get(scope.label)
        others = [x.owner for x in self._found.scopes]
        reached = any(
            isinstance(x, brian2.Synapses) and end_of(x, "post")[0].id == group.id for x in others
        )
        cell = None
        if isinstance(group, brian2.SpikeGeneratorGroup) and not reached:
            if every_of(scope, group) != 1:
                raise scope.refusal("Its step is not the network's shortest.", "Leave its dt out.")
            cell = sources.generator_group(scope)
        elif isinstance(group, brian2.PoissonGroup) and not reached and every_of(scope, group) == 1:
            rates = group.variables["rates"]
            watched = any(
                isinstance(x, brian2.StateMonitor) and whole(x.source).id == group.id
                for x in others
            )
            if hasattr(rates, "get_value") and not (
                watched or hasattr(rates, "expr") or key_of(rates) in self._setting.written
            ):
                cell = sources.random_group(scope, self._draw, earlier)
        if cell:
            self._found.parts.append(Population(scope.label, len(group), cell, origin=scope.origin))
            return
        made = GroupEquations(
            scope, self._setting, receptors=self._translator.receptors[scope.label]
        )
        self._groups[group.id] = self._found.objects[scope.label] = made

    def _add_synapses(self, scope: Scope) -> None:
        for end in (scope.owner.source, scope.owner.target):
            self._scope_of(scope, end)
        labels = self._translator.labels
        self._connections[scope.owner.id] = ConnectionEquations(
            scope, self._setting, label_of=labels.__getitem__
        )

    def _add_code(self, scope: Scope) -> None:
        item = scope.owner
        if item.active and isinstance(item, brian2.PoissonInput):
            self._groups[self._scope_of(scope, item._group).owner.id].add_poisson_input(item)
        elif item.active and _is_regular(item):
            holder = self._scope_of(scope, item.group).owner.id
            if not (made := self._groups.get(holder) or self._connections.get(holder)):
                raise self._scopes[holder].refusal("It has run_regularly.", "Use a NeuronGroup.")
            made.add_code(item)

    def _add_monitor(self, scope: Scope) -> None:
        if not scope.owner.active:
            return
        source = self._scope_of(scope, scope.owner.source)
        made = self._groups.get(source.owner.id) or self._connections.get(source.owner.id)
        if not made and (
            isinstance(scope.owner, brian2.StateMonitor)
            or getattr(scope.owner, "record_variables", set()) - {"i", "t"}
        ):
            raise scope.refusal(f"It records variables of {source}.", "Record its spikes alone.")
        summed = [
            x.target_var
            for each in self._connections.values()
            for x in each.scope.owner.summed_updaters.values()
            if not each.sums_late(x)
        ]
        arriving = {x.name for x in summed if x.owner.id == source.owner.id}
        self._found.watchers.append(EquationMonitor(scope, source.label, made, arriving))

    def _add_projections(self, scope: Scope) -> None:
        made = self._connections[scope.owner.id]
        if len(scope.owner):
            self._found.parts += (projections := list(made.projections(self._groups)))
            if any(part.dynamics for part in projections):
                self._found.objects[scope.label] = made

    def _add_population(self, scope: Scope) -> None:
        if not (made := self._groups.get(scope.owner.id)):
            return
        self._found.parts.append(made.population())
        for name, (variable, places) in made.links.items():
            self._found.parts.append(self._link(scope, name, variable, places))

    def _link(self, scope: Scope, name: str, variable: Any, places: Array) -> Projection:
        """A synapse for each neuron copies the value at the start of every step."""
        source = self._scope_of(scope, variable.owner)
        if self._setting.schedule.precedes(
            getattr(source.owner, "state_updater", None) or scope.owner, scope.owner.state_updater
        ):
            scope.find(
                "linked", f"It gets {name} from the start of a step, and in Brian2 from its end."
            )
        unit, neurons, linked = unit_of(variable), np.arange(places.size), {}
        text, pre = f"{name}_post = {variable.name}_pre : {unit} (summed)", source.label
        if isinstance(source.owner, brian2.Synapses):
            text = f"shown : {unit} (linked)\n{name}_post = shown : {unit} (summed)"
            linked, pre, places = (
                {"shown": Linked(pre, variable.name, places)},
                scope.label,
                neurons,
            )
        model = SynapseEquations(text, weight="", linked=linked, origin=scope.origin)
        listed = Listed(places, neurons, 0.0, scope.dt)
        return Projection(
            pre,
            scope.label,
            listed,
            label=f"{name} of {scope.label}",
            dynamics=model,
            origin=scope.origin,
        )


def _is_regular(item: Any) -> bool:
    return type(item).__name__ in ("CodeRunner", "SubexpressionUpdater")
