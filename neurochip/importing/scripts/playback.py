"""Plays a script's events on an engine, when their results are wanted."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from neurochip.importing.scripts.shelf import Shelf
from neurochip.model.cells import Poisson, SpikeArray
from neurochip.model.connectivity import Synapses
from neurochip.model.footprint import require_room_for_traces
from neurochip.model.network import Network
from neurochip.model.parts import Part, Population, Projection
from neurochip.model.recording import Recording, Segment
from neurochip.model.sources import Drawn, mean_rate
from neurochip.model.timeline import Change, Event, Reset, Run
from neurochip.support.arrays import Array
from neurochip.support.errors import NeurochipError, Refusal
from neurochip.support.findings import Finding
from neurochip.support.mpi import world

if TYPE_CHECKING:
    from neurochip.compiler.program import Program

# Given a number of steps to do, it yields a function that is told each number done.
Counter = Callable[[int], AbstractContextManager[Any]]
# Those of `Session`, and `approximate` and `tuning`.
Options = dict[str, Any]
# Gives all that a script has run, and the program behind that if the engine ran one.
Results = Callable[[], tuple[Recording, "Program | None"]]
_STEPS_WORTH_COUNTING = 2000
# Input that is within this factor of another is like it.
_LIKE = 2


@dataclass(frozen=True)
class Staging:
    """What a command imposes on a script.

    `choose` turns the options that the script gives to `setup` into those that it gets.
    `foreseen` has the networks of an earlier execution, whose timelines the scales will cover.
    Unless a script runs for its `own_sake`, the files that it changes are put back.
    """

    choose: Callable[[Options], Options] = dict
    seed: int | None = None
    counter: Counter | None = None
    foreseen: Sequence[Network] = ()
    own_sake: bool = False


class InjectedSpikes(NamedTuple):
    """Spikes that live input adds to the next step."""

    population: str
    neurons: Array


class ScalesExceeded(Refusal):
    """A change does not fit the scales that were chosen before it was known."""


@dataclass
class Playback:
    """`deliver` takes each recorded piece, with the number of resets before it.

    With a `staging`, one session plays everything, and keeps it for `results`.
    `step` is how far the present segment has been played. `notes` say how the script was read.
    """

    empty: Network
    options: Options
    deliver: Callable[[int, Segment], None]
    staging: Staging | None = None
    queue: deque[Event | InjectedSpikes] = field(default_factory=deque)
    session: Any = None
    notes: dict[tuple[str, str], Finding] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._parts: dict[str, Part] = {}
        self._loaded: dict[str, Part] = {}
        self._changes: dict[str, Change] = {}
        self._pending: list[Any] = []
        self._approximated: Any = None
        self._earlier_findings: dict[Finding, None] = {}
        self.step = self._resets = self._segment = 0
        self._rewound = False

    @property
    def current_findings(self) -> tuple[Finding, ...]:
        return self.session.findings if self.session else ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        found = (*self.notes.values(), *self._earlier_findings, *self.current_findings)
        return tuple(dict.fromkeys(found))

    def realised(self, part: Projection, rounded: bool = True) -> Synapses | None:
        """A projection's synapses as the engine holds them, if it holds these."""
        if self.session is None or (self._rewound and part.learns):
            return None
        loaded = any(
            one.label == part.label and one.synapses is part.synapses
            for one in self.session.network.projections
        )
        return self.session.realised(part.label, rounded) if loaded else None

    def add_run(self, steps: int) -> None:
        if self.queue and isinstance(last := self.queue[-1], Run):
            steps += last.steps(self.empty.dt)
            self.queue.pop()
        self.queue.append(Run(steps * self.empty.dt))

    @property
    def steps_due(self) -> int:
        return sum(event.steps(self.empty.dt) for event in self.queue if isinstance(event, Run))

    def catch_up(self) -> None:
        if not self.queue:
            return
        counter = self.staging and self.staging.counter
        steps = self.steps_due if counter else 0
        long = steps >= _STEPS_WORTH_COUNTING or self.session is None
        with counter(steps) if counter and long else nullcontext() as progress:
            while self.queue:
                event = self.queue.popleft()
                try:
                    self._play(event, progress)
                except NeurochipError:
                    # A staged script has counted this time, so it must not read on without it.
                    if self.staging and isinstance(event, Run):
                        self.queue.appendleft(event)
                    raise

    def results(self) -> tuple[Recording, "Program | None"]:
        """All that a staged script has run, as it could read it."""
        self.catch_up()
        return _noted(self.session.recording(), self.notes), self.session.program

    def shelve(self, shelf: Shelf) -> Results:
        """Its results so far, which keep neither the session nor the program in memory."""
        notes, recording = self.notes, self.session.recording()
        program = shelf.put(self.session.program)
        return lambda: (_noted(recording, notes), program())

    def _play(self, event: Event | InjectedSpikes, progress: Any) -> None:
        if isinstance(event, Change):
            self._parts[event.part.label] = event.part
            self._changes[event.part.label] = event
        elif isinstance(event, Run):
            self._run(event, progress)
        elif isinstance(event, Reset):
            self._resets += 1
            self._segment += bool(self.step)
            self._rewound |= bool(self.step)
            self.step, self._pending = 0, []
        else:
            self._pending.append(event)

    def _run(self, run: Run, progress: Any) -> None:
        # At time 0 no state is at stake, so a changed network gets scales of its own.
        at_stake = self.step or (self.staging and self._segment)
        fresh = self.session is None or not (at_stake or self._only_input_changes())
        if fresh:
            self._load(run)
        elif self._rewound:
            self.session.apply(Reset())
        self._rewound = False
        changes, pending, self._changes, self._pending = self._changes, self._pending, {}, []
        try:
            for event in (*changes.values(), *pending):
                if isinstance(event, InjectedSpikes):
                    self.session.inject(*event)
                else:
                    self.session.apply(
                        self._approximated.event(event) if self._approximated else event
                    )
            # An engine that cannot be stepped then runs the segment once, and not for each change.
            coming = next((event for event in self.queue if isinstance(event, Run | Reset)), None)
            postponed = isinstance(coming, Run) and self.session.postpone(run.duration)
            piece = None if postponed else self.session.advance(run.duration, progress)
        except KeyboardInterrupt:
            stepped = self.options.get("engine") in (None, "emulator", "float", "cuda")
            if not stepped or world().size > 1:
                raise
            if not self.staging:
                self._hand_over(self.session.advance(0.0))
                raise
            from neurochip.engines.cpu.interrupts import Interrupted

            raise Interrupted(self.session.recording()) from None
        except NeurochipError as error:
            # The session has dropped them all, and the script's objects still show them.
            self._changes, self._pending = changes, pending
            rescalable = isinstance(error, Refusal) and changes and not fresh
            rescalable = rescalable and self.options.get("engine") != "float"
            if rescalable and self.staging and not (self.staging.foreseen or self._approximated):
                raise ScalesExceeded(
                    error.headline, error.cause, error.remedy, error.origin
                ) from None
            raise
        self._hand_over(piece)

    def _only_input_changes(self) -> bool:
        """As from trial to trial, and by so little that the scales are still those for it."""
        pairs = ((self._loaded.get(label), event.part) for label, event in self._changes.items())
        return all(
            self._segment and 0 < _input_of(old) / _LIKE <= _input_of(new) <= _LIKE * _input_of(old)
            for old, new in pairs
        )

    def _hand_over(self, piece: Segment | None) -> None:
        self.step = self.session.step
        if not self.staging:
            self.session.forget()
        if piece:
            self.deliver(self._resets, piece)

    def _load(self, run: Run) -> None:
        from neurochip.engines.session import Session

        foreseen = self.staging.foreseen if self.staging else ()
        known = foreseen[0].timeline if foreseen else [*self._pending, run, *self.queue]
        timeline = [event for event in known if not isinstance(event, InjectedSpikes)]
        network = replace(self.empty.changed(self._parts.values()), timeline=timeline)
        options = dict(self.options)
        if self.staging:
            # One session keeps all of these runs, however short each is.
            require_room_for_traces(network.epochs(), 8 if options.get("engine") == "float" else 4)
        network = replace(network, tuning=options.pop("tuning", None) or {})
        if names := options.pop("approximate", None):
            from neurochip.importing.scripts.approximating import Approximated

            self._approximated = Approximated(network, names)
            network = self._approximated.network
        session = Session(network, first_segment=self._segment, **options)
        self._earlier_findings |= dict.fromkeys(self.current_findings)
        self.session, self._loaded, self._changes = session, dict(self._parts), {}


def _input_of(part: Part | None) -> float:
    """A measure of the spikes that a source sends, and 0 for any other part."""
    cell = part.cell if isinstance(part, Population) else None
    if isinstance(cell, Poisson | Drawn):
        return float(mean_rate(cell).mean())
    return cell.times.size if isinstance(cell, SpikeArray) else 0


def _noted(recording: Recording, notes: Mapping[Any, Finding]) -> Recording:
    return replace(recording, findings=(*notes.values(), *recording.findings))
