"""Brian2's synapses for a projection that has `SynapseEquations`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurochip.compiler.circuit import distinct
from neurochip.dynamics.cells import SPIKE
from neurochip.dynamics.expressions import names_in
from neurochip.dynamics.parsing import quantity
from neurochip.dynamics.synapses import SIDES
from neurochip.engines.reference.brian2 import methods
from neurochip.engines.reference.brian2.cells import event_name
from neurochip.engines.reference.brian2.dynamic_synapses import spike_counter
from neurochip.engines.reference.brian2.objects import Brian2Objects
from neurochip.engines.reference.brian2.stage import NamedDraws, TimedArrays, refusal
from neurochip.engines.reference.brian2.texts import Writer, alias, only_when
from neurochip.model.network import Epoch
from neurochip.model.parts import Projection
from neurochip.model.recording import Spikes, Trace
from neurochip.model.synapse_equations import SynapseEquations, Trigger
from neurochip.support.arrays import Array, Values, delay_steps, nearest_steps

# Runge-Kutta's steps stand in for an exact solution at this share of the shortest time constant.
_SHARE_OF_TAU = 0.05


def build_equation_synapses(
    objects: Brian2Objects, epochs: Sequence[Epoch], sources: Mapping[str, Spikes]
) -> dict[Projection, "Brian2EquationSynapses"]:
    """For each version of a projection. Those with the same synapses share their state."""
    chains: list[dict[Projection, Epoch]] = []
    latest: dict[str, dict[Projection, Epoch]] = {}
    for epoch in epochs:
        for part in epoch.network.projections:
            if isinstance(part.dynamics, SynapseEquations):
                if part.label not in latest or not part.continues([*latest[part.label]][-1]):
                    chains.append({})
                    latest[part.label] = chains[-1]
                latest[part.label].setdefault(part, epoch)
    found: dict[Projection, Brian2EquationSynapses] = {}
    for order, chain in enumerate(chains):
        found |= dict.fromkeys(chain, Brian2EquationSynapses(objects, chain, sources, order))
    for synapses in distinct(found.values()):
        synapses.link(distinct(found.values()))
    return found


def _model(projection: Projection) -> SynapseEquations:
    assert isinstance(projection.dynamics, SynapseEquations)
    return projection.dynamics


def _texts(model: SynapseEquations) -> tuple[object, ...]:
    triggers = tuple(
        (x.side, x.code, x.event, np.asarray(x.lag).tolist()) for x in model.all_triggers
    )
    links = {name: (x.part, x.variable, x.members.tolist()) for name, x in model.linked.items()}
    steps = model.regularly, model.method, model.every
    return model.model, triggers, links, steps, {*model.parameters}


class Brian2EquationSynapses:
    """They act while they are `live`. Before that, they follow the events of those they replace.

    `sums` has, by population and variable, an array of what they add to it in this step.
    """

    def __init__(
        self,
        objects: Brian2Objects,
        versions: Mapping[Projection, Epoch],
        sources: Mapping[str, Spikes],
        order: int,
    ) -> None:
        projection, epoch = next(iter(versions.items()))
        self._objects, self.projection, self._order = objects, projection, order
        self._network, self._model = epoch.network, _model(projection)
        if any(_texts(_model(part)) != _texts(self._model) for part in versions):
            raise refusal(projection, "The text of its equations changes while it runs.")
        self._systems = {k: x.network.definition_of(k).system for k, x in versions.items()}
        self._system, self._given = self._systems[projection], projection.synapses.gather()
        self.live = self.listening = False
        self.sums: dict[tuple[str, str], Array] = {}
        self._arrays = TimedArrays(objects, projection, "synapse", [*map(_model, versions)])
        self._synapses, self._parts = None, 0
        if self._given.pre.size:
            self._build(sources.get(projection.pre))
        drawing: list[SynapseEquations] = (
            [*map(_model, versions)] if self._synapses is not None else []
        )
        self._draws = NamedDraws(objects, projection.label, self._synapses, drawing)

    def values(self, name: str) -> Array:
        """A writable view, in SI units."""
        if self._synapses is None:
            return np.empty(0)
        return self._synapses.variables[alias("synapse", name)].get_value()

    def scale(self, name: str) -> float:
        return self._system.variables[name].scale

    def link(self, built: Sequence["Brian2EquationSynapses"]) -> None:
        """Once all are built, since two may be linked to each other."""
        objects, synapses = self._objects, self._synapses
        if synapses is None:
            return
        for name, link in self._model.linked.items():
            others = [x._synapses for x in built if x.projection.label == link.part]
            if len(others) > 1:
                cause = f"Its {name} is linked to {link.part!r}, whose synapses are replaced."
                raise refusal(self.projection, cause)
            group, owner = (others[0], "synapse") if others else (objects.cells[link.part], "cell")
            synapses.variables[index := alias("member", name)].set_value(link.members)
            # What `linked_var` does, which takes no variable of synapses since they may grow.
            theirs = alias(owner, link.variable)
            synapses.variables.add_reference(alias("synapse", name), group, theirs, index=index)

    def load(self, projection: Projection) -> None:
        """Begin, or take the parameters of another version, and its weights if they are new."""
        model, system, first = _model(projection), self._systems[projection], {}
        if not self.live or projection.synapses is not self.projection.synapses:
            first = {model.weight: projection.synapses.gather().weight} if model.weight else {}
        if not self.live and self._synapses is not None:
            first = dict.fromkeys(system.variables, 0.0) | first | model.initial
        for name, values in first.items():
            self.values(name)[:] = values * self.scale(name)
        for name, values in model.parameters.items():
            self.values(name)[:] = values * system.scales[name]
        self._arrays.load(model, system)
        self.projection, self.live, self._draws.draw = projection, True, model.draw

    def sum_up(self) -> None:
        """Bring `sums` up to date, ahead of Brian2's schedule."""
        assert self._synapses is not None
        for updater in self._synapses.summed_updaters.values():
            updater.run()

    def weights(self, step: int) -> Trace:
        name, members = self._model.weight, np.arange(self._given.pre.size, dtype=np.int32)
        unit, raw = np.full(1, 1 / self.scale(name)), self.values(name)[None].copy()
        return Trace(members, np.array([step]), raw, unit, np.zeros(1), self._objects.dt)

    def _build(self, fired: Spikes | None) -> None:
        objects, model, system, part = self._objects, self._model, self._system, self.projection
        own = {*system.variables, *system.subexpressions, *model.parameters, *model.linked}
        writer = Writer(
            objects.brian, model, "synapse", own, self._outside(), False, int(model.every)
        )
        method, self._began = self._method(), writer.began
        self._parts = method.parts
        text = "\n".join(line.text for line in system.lines.values())
        lines = writer.lines(text, str(method.parts or ""))
        lines += [f"{alias('synapse', name)} : 1" for name in model.parameters]
        lines += ["updated : second"]
        for k, line in enumerate(system.sums):
            target = system.meaning(line.name)
            assert target
            # Brian2 lets one object sum into a variable, so each has one of its own.
            (side, _, variable), total = target.node.value.partition("."), f"sum{self._order}_{k}"
            label = getattr(part, side)
            group = objects.cells[label]
            group.equations += objects.brian.Equations(f"{total} : 1")
            group.variables.add_array(total, len(group), dtype=np.float64)
            self.sums[label, variable] = group.variables[total].get_value()
            lines.append(f"{total}_{side} = {writer.value(line.expression)} : 1 (summed)")
        sender, repeats = self._sender(fired)
        adding, slot, lag_of_none = objects.arrival(part, self._network)
        sending = {"input_post": f"{adding} {1 / self._input_scale()!r} *"}
        sending = {k: x for k, x in sending.items() if k not in (*own, *writer.outside)}
        codes: dict[str, dict[str, str]] = {side: {} for side in SIDES}
        events: dict[str, str] = {}
        timing = {}
        for trigger in model.all_triggers:
            code = f"{writer.statements(trigger.code, sending)}\nupdated = t"
            lag = self._lag(trigger, lag_of_none)
            for event in (
                repeats
                if trigger.side == "pre" and fired is not None
                else [event_name(trigger.event)]
            ):
                name = f"trigger{len(events)}"
                codes[trigger.side][name], events[name] = code, event
                timing[name] = trigger.side, lag
        self._synapses = synapses = objects.brian.Synapses(
            sender,
            self._members(part.post),
            "\n".join(lines),
            on_pre=codes["pre"] or None,
            on_post=codes["post"] or None,
            on_event=events,
            method=method.name,
            dtype=np.float64,
            namespace=self._arrays.namespace,
            **objects.common,
        )
        synapses.connect(i=self._given.pre, j=self._given.post, namespace={})
        # A built-in cell has made its reset by the time that a synapse can read it.
        trees = self._network.definition_of(part).trees()
        late, reads_built_in = False, any(":" in name for name in names_in(trees, "held"))
        for k, (name, (side, lag)) in enumerate(timing.items()):
            # Presynaptic statements come first, unless their own order says otherwise.
            late |= side == "post"
            pathway = getattr(synapses, name)
            pathway.variables["delay"].set_value(lag * objects.clock.dt_)
            pathway.when = ("after_resets" if reads_built_in else "synapses") if late else slot
            pathway.order = late << 19 | self._order << 8 | k
            only_when(pathway, lambda: self.live, lambda own=pathway: self._listen(own))  # type: ignore[misc]
        runners = [(model.every, each) for each in synapses.summed_updaters.values()]
        for _, updater in runners:
            updater.order = -2
        if synapses.state_updater:
            synapses.state_updater.order = 3
            runners.append((model.every, synapses.state_updater))
            objects.call(self._integrate_ahead, "groups", 2)
        for k, (when, every, code) in enumerate(writer.blocks()):
            runners.append((every, objects.regularly(synapses, code, when, 1000 + k)))
        for every, runner in runners:
            only_when(runner, lambda n=every: self.live and not objects.step % n)  # type: ignore[misc]
        objects.network.add(synapses)

    def _integrate_ahead(self) -> None:
        assert self._synapses is not None
        self._synapses.variables[self._began].set_value(self._objects.clock.t_)
        for _ in range(self._parts - 1):
            self._synapses.state_updater.run()

    def _listen(self, pathway: Any) -> None:
        if self.listening:
            pathway._pushspikes_codeobj()
            pathway.queue.advance()

    def _method(self) -> methods.Method:
        name = self._network.definition_of(self.projection).method
        if name != "exact":
            return methods.named(name, self._objects.dt * self._model.every)
        values = [_model(part).in_si(system)[0] for part, system in self._systems.items()]
        step = self._objects.dt * self._model.every / 1000
        return methods.for_exact(self._system, values, step, _SHARE_OF_TAU)

    def _lag(self, trigger: Trigger, lag_of_none: int) -> Values:
        if trigger.lag is not None:
            return nearest_steps(trigger.lag, self._objects.dt)
        steps = delay_steps(self._given.delay, self._objects.dt) + lag_of_none
        return steps * (trigger.side == "pre")

    def _input_scale(self) -> float:
        """What one unit of the receptor's weights is worth, in SI units."""
        kind, receptor = self._objects.kinds[self.projection.post].model, self.projection.receptor
        name = next((x.variable for x in kind.receptors if x.name == receptor), "")
        return kind.definition.system.described(name).scale if name else 1.0

    def _outside(self) -> dict[str, str]:
        names = {name: f"(1.0 * {name})" for name in ("i", "j", "N", "N_pre", "N_post")}
        names["lastupdate"], seen = "(updated / second)", dict[str, str]()
        for side in SIDES:
            population = self._network.population(getattr(self.projection, side))
            if not (kind := self._objects.kinds.get(population.label)):
                continue
            own = {k: f"{alias('cell', k)}_{side}" for k in kind.model.definition.symbols}
            if kind.plain:
                units = {k: x or "1" for k, x in population.cell.variables.items()}
                scales = {
                    k: quantity(units.get(k, "nA")).scale for k in population.cell.resting_state()
                }
                own = {k: f"({own[k]} * {x!r})" for k, x in scales.items()}
            else:
                own["lastspike"] = f"(lastspike_{side} / second)"
                own["not_refractory"] = f"int(not_refractory_{side})"
            seen |= (own if side == "post" else {}) | {f"{k}_{side}": x for k, x in own.items()}
        return seen | names

    def _members(self, label: str) -> Any:
        group, span = self._objects.cells[label], self._objects.span[label]
        return group if span.stop - span.start == len(group) else group[span]

    def _sender(self, fired: Spikes | None) -> tuple[Any, list[str]]:
        """The presynaptic group. A source has an event for its first spike in a step, and so on."""
        objects, network, part = self._objects, self._network, self.projection
        for side in {trigger.side for trigger in self._model.all_triggers}:
            objects.require_single_spikes(part, getattr(part, side))
        if fired is None:
            return self._members(part.pre), [SPIKE]
        spikes, most = spike_counter(fired, size := network.population(part.pre).size)
        events = {f"spike{k}": f"spikes(i, t_in_timesteps) > {k}" for k in range(most)}
        namespace = {"spikes": objects.function(spikes, 2)}
        group = objects.brian.NeuronGroup(
            size, "", events=events, namespace=namespace, **objects.common
        )
        for name in events:
            group.set_event_schedule(name, "start")
        objects.network.add(group)
        return group, list(events)
