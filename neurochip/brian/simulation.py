"""One Brian2 network from run to run: its changes become events, and results go back into it."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from neurochip.brian.neurons import Neurons
from neurochip.brian.symbols import Scope
from neurochip.brian.synapses import decays_of
from neurochip.brian.translation import Translation, Translator
from neurochip.model.arrays import Array, steps_covering
from neurochip.model.connectivity import Listed
from neurochip.model.errors import NeurochipError, Refusal
from neurochip.model.findings import Finding
from neurochip.model.network import Network, Projection
from neurochip.model.recording import Segment
from neurochip.model.timeline import Assign, Change, Event, Reset, Run
from neurochip.pynn.playback import Playback, Staging


def _same(first: Any, second: Any) -> bool:
    if is_dataclass(first):
        return type(first) is type(second) and all(
            _same(getattr(first, item.name), getattr(second, item.name)) for item in fields(first)
        )
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    return np.array_equal(first, second)


def _require_unset(scope: Scope, names: Iterable[str]) -> None:
    """For variables that no engine lets a script set. A run has left NaN in them."""
    for name in sorted(names):
        if name in scope.owner.variables and not np.isnan(scope.read(name)).all():
            remedy = "Leave it alone, or start each trial with restore()."
            raise scope.refusal(f"Its {name} is set between runs.", remedy)


class Simulation:
    """`results` are the Brian2 variables that hold results, and `seen` says that one was read."""

    def __init__(self, staging: Staging, name: str) -> None:
        self.staging, self.name, self.translator = staging, name, Translator()
        self.results: set[Any] = set()
        self.seen = self.closed_loop = False
        self.playback: Any = None
        self._first: Any = None
        self._parts: dict[str, Any] = {}
        self._timeline: list[Event] = []
        self._findings: dict[Finding, None] = {}
        # What was last written into each group's state and each projection's weights.
        self._written: dict[str, Any] = {}
        self._step = 0

    def network(self) -> Network:
        return replace(self._first, timeline=self._timeline, findings=tuple(self._findings))

    def run(self, network: Any, duration: float, namespace: dict[str, Any]) -> None:
        """`duration` is in ms."""
        now, seen = network.t_ * 1e3, self.seen
        found = self._found = self.translator.translate(network, namespace, now + duration)
        self._findings |= dict.fromkeys(found.findings)
        start, stop = (int(steps_covering(time, found.dt)) for time in (now, now + duration))
        first = self.playback is None
        if first:
            seed, findings = self.staging.seed or 0, found.findings
            empty = Network((), dt=found.dt, seed=seed, name=self.name, findings=findings)
            self._first = empty.changed(found.parts)
            self.playback = Playback(empty, self.staging.choose({}), self._fill, self.staging)
        if start not in (0, self._step) or found.dt != self._first.dt:
            cause = "Its step has changed, or it was restored to a time other than 0."
            raise Refusal("cannot continue the Brian2 network", cause, "Store it before it runs.")
        events: list[Event] = [Reset()] if start < self._step else []
        events += self._changes(found, under_way=start > 0)
        self.closed_loop |= seen and any(not isinstance(event, Reset) for event in events)
        running = [Run((stop - start) * found.dt)] if stop > start else []
        self._timeline += running if first else events + running
        self.playback.queue.extend(events + running)
        self._step = stop
        if running:
            self.playback.catch_up()
            self._write_back(found)
        self.seen = seen

    def _changes(self, found: Translation, under_way: bool) -> list[Event]:
        changes: list[Event] = []
        assignments: list[Event] = []
        parts: dict[str, Any] = {part.label: part for part in found.parts}
        for label, old in self._parts.items():
            if label not in parts and not (isinstance(old, Projection) and not old.learns):
                remedy = "Keep it in the network, and active."
                raise Refusal(f"cannot take {old} out of a running network", "", remedy, old.origin)
            if label not in parts:
                parts[label] = replace(old, synapses=Listed((), (), 0, found.dt))
        for label, part in parts.items():
            old = self._parts.get(label)
            has_run = under_way and label in self._written
            if old and has_run and label in found.neurons:
                part = replace(part, initial=old.initial)
                assignments += self._assignments(found.neurons[label])
            if old and has_run and label in found.learned:
                scope, name, _ = found.learned[label]
                if np.array_equal(scope.read(name), self._written[label]):
                    _require_unset(scope, decays_of(scope.owner))
                    part = replace(part, synapses=old.synapses)
            if not (old and _same(old, part)):
                self._parts[label] = part
                changes.append(Change(part))
        return changes + assignments

    def _assignments(self, neurons: Neurons) -> list[Event]:
        label, state = neurons.scope.label, neurons.state()
        inlets = {channel.inlet for channel in neurons.membrane.channels} - neurons.channels.keys()
        _require_unset(neurons.scope, {"lastspike", *inlets})
        (written, held), marks = self._written[label], {}
        for name, values in state.items():
            changed = (values != written[name]) & ~np.isnan(values)
            marks[name] = np.where(changed, np.nan, 0)
        touched = {name: np.isnan(mark) for name, mark in neurons.converted(marks).items()}
        assignments: list[Event] = []
        for name, values in neurons.converted(state).items():
            if np.isnan(values[touched[name]]).any():
                cause = "A variable is set that shares its receptor with another."
                raise neurons.scope.refusal(cause, "Set both of them.")
            # A new parameter may change what the same value of a variable means.
            touched[name] |= (values != held.get(name, 0)) & ~np.isnan(values)
            if touched[name].any():
                assignments.append(Assign(label, name, np.where(touched[name], values, np.nan)))
        return assignments

    def _fill(self, resets: int, piece: Segment) -> None:
        for monitor in self._found.monitors:
            monitor.fill(piece)
            variables = monitor.scope.owner.variables
            names = {"i", "t", "N", "count", "rate", *monitor.readings} & variables.keys()
            self.results |= {variables[name] for name in names}

    def _write_back(self, found: Translation) -> None:
        for label, neurons in found.neurons.items():
            variables = neurons.scope.owner.variables
            for name in neurons.state():
                self._write(variables[name], self._read(neurons, name))
            if "lastspike" in variables:
                self._write(variables["lastspike"], np.nan)
            self._written[label] = neurons.state(), neurons.converted(neurons.state())
        weights = self.playback.session.weights() if found.learned else {}
        for label, (scope, name, unit) in found.learned.items():
            self._write(scope.owner.variables[name], weights[label].values[-1] / unit)
            for trace in decays_of(scope.owner):
                self._write(scope.owner.variables[trace], np.nan)
            self._written[label] = scope.read(name)

    def _write(self, variable: Any, values: Array | float) -> None:
        variable.set_value(values)
        self.results.add(variable)

    def _read(self, neurons: Neurons, name: str) -> Array | float:
        """NaN for what the target or the engine cannot show, so that it passes for no result."""
        if (reading := neurons.reading(name)) is None:
            return np.nan
        if reading[0] is None:
            return 0.0
        try:
            return self.playback.session.read(neurons.scope.label, reading[0]) / reading[1]
        except NeurochipError:
            return np.nan
