"""One Brian2 network from run to run: its changes become events, and results go back into it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import takewhile
from typing import Any

import brian2
import numpy as np

from neurochip.frontends.brian2 import shifting, sources, state
from neurochip.frontends.brian2.activity import RunSpikes
from neurochip.frontends.brian2.changes import same, silenced
from neurochip.frontends.brian2.monitors import Monitor
from neurochip.frontends.brian2.pairing import decays_of
from neurochip.frontends.brian2.playback import RewindingPlayback
from neurochip.frontends.brian2.surroundings import StoreKey
from neurochip.frontends.brian2.translation import Translation, Translator
from neurochip.importing.scripts.playback import Results, Staging
from neurochip.importing.scripts.shelf import Shelf
from neurochip.model.cells import Poisson
from neurochip.model.footprint import require_room_for_samples
from neurochip.model.network import Network
from neurochip.model.parts import Part, Population, Projection
from neurochip.model.recording import Segment, Trace
from neurochip.model.segments import join, join_traces
from neurochip.model.timeline import Assign, Change, Event, Reset, Run
from neurochip.support.arrays import Array, Values, steps_covering
from neurochip.support.errors import NeurochipError, Refusal
from neurochip.support.findings import Finding

# An engine samples all of a projection's weights, so runs are cut into pieces of this many.
_MOST_WEIGHTS = 1 << 21
_WHOLE = "the Brian2 network"


@dataclass(frozen=True, eq=False)
class SegmentState:
    """Where a segment stands after a run. `events` play it from its start, the step `origin`."""

    step: int = 0
    origin: int = 0
    parts: Mapping[str, Part] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    activity: RunSpikes = field(default_factory=RunSpikes)
    # What was last written into each group, and into the weights of each projection.
    groups: Mapping[str, state.WrittenState] = field(default_factory=dict)
    weights: Mapping[str, Array] = field(default_factory=dict)
    resources: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    # The same for parts that are defined by equations, by variable.
    variables: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    # The pairs of populations between which spikes may be on their way.
    in_flight: frozenset[tuple[str, str]] = frozenset()


@dataclass
class StoredState:
    standing: SegmentState
    snapshot: Any = None


class ScriptSimulation:
    """`results` are the Brian2 variables that hold results, and `seen` says that one was read."""

    def __init__(self, staging: Staging, name: str) -> None:
        self.staging, self.name = staging, name
        self.translator: Any = Translator()
        self.results: set[Any] = set()
        self.seen = self.closed_loop = False
        self.playback: Any = None
        self._first: Any = None
        self._shelved: Results | None = None
        self._timeline: list[Event] = []
        self._now = SegmentState()
        self._stored: dict[StoreKey, StoredState] = {}
        # The state that a `restore` has asked for, to which the next run returns.
        self._returning: StoredState | None = None
        # What the engine has handed over in this run, and the monitors of weights that want it.
        self._pieces: list[Segment] = []
        self._weights: dict[Monitor, list[Trace]] = {}
        # The learning projections whose weights the script has set. It gets those back unrounded,
        # so that its small changes add up.
        self._revised: set[str] = set()

    def network(self) -> Network:
        plain = cache(self._for_comparing)
        timeline = [Change(plain(x.part)) if isinstance(x, Change) else x for x in self._timeline]
        findings = *self._first.findings, *self.playback.notes.values()
        return replace(
            self._first.changed(map(plain, self._first.parts())),
            timeline=timeline,
            findings=findings,
        )

    def note(self, findings: Iterable[Finding]) -> None:
        """The engine knows those of the first run, and its recording gets the others as notes."""
        for finding in findings:
            if finding not in self._first.findings:
                self.playback.notes[finding.subject, finding.message] = finding

    def let_go(self) -> None:
        """Of the script's objects, once it has ended."""
        self.results, self._stored, self._returning = set(), {}, None
        # A cycle would keep the engine's state until Python next collects.
        self.playback.deliver = lambda *_: None

    def retire(self, shelf: Shelf) -> None:
        """Free the engine's state of a network that can run no more, and keep what is reported."""
        if self.playback.session:
            self._shelved = self.playback.shelve(shelf)
            self.playback.session, self._now = None, SegmentState()
            self.let_go()

    @property
    def has_run(self) -> bool:
        return bool(self._timeline)

    @property
    def engine_results(self) -> Results | None:
        return self.playback.results if self.playback.session else self._shelved

    def store(self, key: StoreKey) -> None:
        self._stored[key] = self._returning or StoredState(self._now, self.playback.snapshot())

    def forget(self, key: StoreKey) -> None:
        self._stored.pop(key, None)

    def restore(self, key: StoreKey) -> None:
        self._returning = self._stored.get(key, StoredState(SegmentState()))

    def run(
        self, network: Any, duration: float, namespace: dict[str, Any], draw: sources.Draw
    ) -> None:
        """`duration` is in ms."""
        seen, standing = self.seen, self._returning.standing if self._returning else self._now
        try:
            origin = standing.origin if standing.events else self._start_from(network)
            found = self._translated(origin, network, namespace, duration, draw)
            found.parts = [shifting.earlier(x, origin, found.window.dt) for x in found.parts]
            self._require_known(found, standing)
            self._run(found, origin, seen)
            self.note(found.findings)
        finally:
            self.seen = seen

    def _translated(self, origin: int, *arguments: Any) -> Any:
        if origin and not (self._returning.standing if self._returning else self._now).events:
            for item in (x for x in arguments[0].sorted_objects if isinstance(x, brian2.Synapses)):
                for trace in decays_of(item):
                    item.variables[trace].set_value(np.nan)
        return self.translator.translate(*arguments)

    def _for_comparing(self, part: Part) -> Part:
        """The script's monitors of weights have had theirs, which a recording need not hold."""
        return replace(part, sample_every=None) if isinstance(part, Projection) else part

    def _start_from(self, network: Any) -> int:
        """The step at which a segment begins. Past 0, its state is that of a file."""
        objects = network.sorted_objects
        if not (network.t_ and objects):
            return 0
        dt = min(item.clock.dt_ for item in objects)
        return int(steps_covering(network.t_, dt))

    def _run(self, found: Translation, origin: int, seen: bool) -> None:
        dt, start, stop = found.window
        assert stop is not None
        if first := self.playback is None:
            seed, findings = self.staging.seed or 0, found.findings
            empty = Network(
                (), dt=dt, seed=seed, name=self.name, findings=findings, framework="Brian2"
            )
            self._first = empty.changed(found.parts)
            self.playback = RewindingPlayback(
                empty, self.staging.choose({}), self._take, self.staging
            )
        if stop == start:
            return
        samples = sum(monitor.count_samples(stop - start) for monitor in found.monitors)
        require_room_for_samples(samples, "what the monitors record")
        self._return()
        if origin and not self._now.events:
            message = (
                f"It starts from a file's state at {origin * dt:g} ms, where the recording begins. "
                "A target takes it with no spike in flight, no refractory cell and no STDP trace."
            )
            self.note([Finding("stored-file", "import", _WHOLE, message, severity="warning")])
        self._now = replace(self._now, origin=origin) if not self._now.events else self._now
        parts, events, reacts = self._changes(found)
        run = Run((stop - start) * dt)
        self._pieces, self._weights = [], {item: [] for item in found.monitors if item.learned}
        self.playback.play([*events, *self._cut(found, stop - start)])
        self.closed_loop |= reacts or (seen and bool(events))
        if not self._timeline and not first:
            self._first = self._first.changed(parts.values())
        self._timeline += [*events, run] if self._timeline else [run]
        events = (
            [*self._now.events, *events] if self._now.events else [*map(Change, parts.values())]
        )
        self._now = replace(self._now, step=stop, parts=parts, events=(*events, run))
        self._hand_back(found)

    def _require_known(self, found: Translation, standing: SegmentState) -> None:
        (dt, start, _), headline = found.window, "cannot continue the Brian2 network"
        if self._first and dt != self._first.dt:
            cause = f"Its step has changed from {self._first.dt:g} to {dt:g} ms."
            raise Refusal(headline, cause, "Keep one step, or make a new network for each.")
        if standing.events and start != standing.step:
            cause = f"Its time is {start * dt:g} ms, and it has run to {standing.step * dt:g} ms."
            raise Refusal(headline, cause, "Leave its time to run() and restore().")
        drawn = [x for x in standing.parts.values() if isinstance(getattr(x, "cell", 0), Poisson)]
        if drawn and standing.events and standing is not self._now:
            cause = f"It is restored to {start * dt:g} ms, and {drawn[0]} cannot repeat its spikes."
            raise Refusal(headline, cause, "Call restore() in the script's own file.")

    def _return(self) -> None:
        """A chip cannot store its state, so a timeline returns to one by running up to it again."""
        stored, self._returning = self._returning, None
        if stored is None or stored.standing is self._now:
            return
        then, now = stored.standing, self._now
        if not then.events:
            self._timeline += [Reset()] * bool(now.events)
            self.playback.play([Reset()] * bool(now.events))
            self._now = SegmentState(parts=now.parts)
            return
        first = takewhile(lambda event: not isinstance(event, Run), then.events)
        opening = {event.part.label for event in first if isinstance(event, Change)}
        idle = {k: silenced(part) for k, part in now.parts.items() if k not in opening}
        events: list[Event] = [*map(Change, idle.values()), *then.events]
        parts = {**idle, **then.parts}
        if not self.playback.return_to(stored.snapshot, parts):
            self._weights = {}
            self.playback.play([Reset(), *events])
            stored.snapshot = self.playback.snapshot()
        self._timeline += [Reset(), *events]
        self._now = stored.standing = replace(then, parts=parts, events=tuple(events))
        time = (then.step - then.origin) * self._first.dt
        message = (
            f"After restore(), a chip runs the first {time:g} ms again with the same input, and "
            "each segment of the recording holds them."
        )
        self.note([Finding("restore", "import", _WHOLE, message)])

    def _changes(self, found: Translation) -> tuple[dict[str, Part], list[Event], bool]:
        """The parts from now on, the events that lead to them, and whether results shaped those."""
        now, reacts = self._now, False
        changes: list[Event] = []
        assigned: list[Event] = []
        parts: dict[str, Any] = {part.label: part for part in found.parts}
        parts |= {label: silenced(part) for label, part in now.parts.items() if label not in parts}
        for label, part in parts.items():
            old: Any = now.parts.get(label)
            restarts = False
            if (neurons := found.neurons.get(label)) and label in now.groups:
                part = replace(part, initial=old.initial)
                own, rests = state.assignments(neurons, now.groups[label])
                assigned, reacts = assigned + own, reacts or rests
            elif neurons and now.events:
                state.require_not_refractory(neurons)
                # After a restore, a timeline has the population already.
                assigned += [Assign(label, *each) for each in part.initial.items()]
            elif label in found.learned and now.events and old:
                part, restarts = self._learning(found, part, old)
                reacts |= restarts
            elif label in found.learned and old and not same(old.synapses, part.synapses):
                self._revised.add(label)
            elif owner := found.released.get(label):
                left = now.resources.get(owner)
                part, restarts = found.resources[owner].continued(part, old, left)
            # Learning weights may be set to the very values that they started from.
            if old and not restarts and same(old, part):
                parts[label] = old
                continue
            parts[label] = part
            changes.append(Change(part))
            carries = isinstance(part, Projection) and (part.pre, part.post) in now.in_flight
            if carries and not (old and same(old.synapses, part.synapses)):
                message = "It changes, or is switched on or off, with spikes on their way. These "
                message += "act as it was when they were sent, and in Brian2 as it is on arrival."
                finding = Finding("in-flight", "import", str(part), message, severity="warning")
                self.note([replace(finding, origin=part.origin)])
        return parts, changes + assigned, reacts

    def _learning(self, found: Translation, part: Any, old: Any) -> tuple[Projection, bool]:
        scope, name, unit = found.learned[part.label]
        state.require_unset(
            scope, decays_of(scope.owner) if part.label in self._now.weights else ()
        )
        if np.array_equal(scope.read(name) * unit, self._now.weights.get(part.label, np.nan)):
            return replace(part, synapses=old.synapses, keeps_traces=old.keeps_traces), False
        part = replace(part, keeps_traces=True)
        if part.continues(old):
            self._revised.add(part.label)
        else:
            message = (
                "Its traces start again from 0 when it is switched on, or its synapses change."
            )
            scope.find("pair-timing", message)
        return part, True

    def _cut(self, found: Translation, steps: int) -> list[Run]:
        load = sum(
            len(found.learned[part.label].scope.owner) / part.sample_every
            for part in found.parts
            if isinstance(part, Projection) and part.sample_every and not part.record
        )
        most = max(int(_MOST_WEIGHTS / load), 1) if load else steps
        return [Run(min(most, steps - k) * found.window.dt) for k in range(0, steps, most)]

    def _take(self, resets: int, piece: Segment) -> None:
        piece = shifting.later(piece, self._now.origin)
        for monitor, taken in self._weights.items():
            trace, own = piece.weights.get(monitor.learned or ""), monitor.watched
            if trace is not None:
                one, columns = np.ones(1), np.arange(own.size)
                taken.append(
                    Trace(columns, trace.steps, trace.values[:, own], one, 0 * one, trace.dt)
                )
        if piece.weights:
            self.playback.session.forget_weights()
        self._pieces.append(replace(piece, weights={}))

    def _hand_back(self, found: Translation) -> None:
        """Fill the monitors, and leave the script's variables as Brian2's run would."""
        session, start = self.playback.session, found.window.start
        own = [piece for piece in self._pieces if piece.stop > start]
        piece = join(own, keep_earlier=session.keeps_earlier_sample)
        activity = self._now.activity.then(piece.spikes)
        for neurons in found.neurons.values():
            state.check_spikes(neurons, activity)
        for monitor in found.monitors:
            taken = self._weights.get(monitor)
            weights = join_traces(taken) if taken else None
            monitor.fill(piece, activity, found.inflows[monitor.source.label], weights)
            self.results.update(monitor.results)
        self._pieces, self._weights = [], {}
        groups, learned = dict(self._now.groups), dict[str, Array]()
        for label, (scope, name, unit) in found.learned.items():
            hidden = dict.fromkeys(decays_of(scope.owner), np.nan)
            weights = session.realised(label, rounded=label not in self._revised).weight
            self._write(scope.owner, {name: weights / unit, **hidden})
            learned[label] = scope.read(name) * unit
        for label, neurons in found.neurons.items():
            inflows = [(pre, delivery.now()) for pre, delivery in found.inflows[label]]
            groups[label] = state.after_run(neurons, inflows, activity, partial(self._read, label))
            self._write(neurons.scope.owner, groups[label].variables)
        for scope in found.scopes:
            if isinstance(scope.owner, brian2.SpikeGeneratorGroup) and scope.owner.active:
                sources.note_sent(scope)
        left = dict(self._now.resources)
        for label, resources in found.resources.items():
            left[label] = resources.after_run(activity)
            self._write(resources.release.scope.owner, left[label])
        self._now = replace(self._now, groups=groups, weights=learned, resources=left)
        self._keep(found, activity)

    def _keep(self, found: Translation, activity: RunSpikes) -> None:
        """Those spikes that may still be on their way."""
        stop, lags = self._now.step, defaultdict[tuple[str, str], int](int)
        for post, inflows in found.inflows.items():
            for pre, delivery in inflows:
                lags[pre, post] = max(lags[pre, post], int(np.max(delivery.lag, initial=0)))
        in_flight = frozenset(
            ends
            for ends, lag in lags.items()
            if activity.during(ends[0], stop - lag + 1, stop)[0].size
        )
        sizes = {
            x.label: x.size for x in found.parts if isinstance(x, Population) and x.cell.inputs
        }
        activity = activity.since(stop - max(lags.values(), default=0), sizes)
        self._now = replace(self._now, activity=activity, in_flight=in_flight)

    def _write(self, owner: Any, values: Mapping[str, Values]) -> None:
        for name, each in values.items():
            owner.variables[name].set_value(each)
            self.results.add(owner.variables[name])

    def _read(self, label: str, variable: str) -> Values:
        try:
            return self.playback.session.read(label, variable)
        except NeurochipError:
            return np.nan
