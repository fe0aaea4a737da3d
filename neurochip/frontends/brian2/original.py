"""The top rung of a comparison: Brian2 itself, running the user's own groups and synapses.

It shares with the translation only the labels, and which variables are voltages and weights.
"""

import contextlib
import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import brian2
import numpy as np

from neurochip.engines.reference.brian2.library import runtime
from neurochip.frontends.brian2.labels import Labels
from neurochip.frontends.brian2.recorder import Brian2Recorder, Variable
from neurochip.frontends.brian2.surroundings import Enough, StoreKey, diverted
from neurochip.importing.scripts.runner import Script, execute
from neurochip.model.network import Network
from neurochip.model.originals import SpikingOriginal
from neurochip.model.provenance import add_provenance
from neurochip.model.recording import Recording, Segment
from neurochip.support.arrays import Array, steps_covering
from neurochip.support.errors import ModelError, NeurochipError
from neurochip.support.findings import ANOTHER_DRAW, Finding

# On NumPy, a call costs as much as so many neurons, and so many steps as much as compiling.
_MEMBERS_OF_A_CALL, _LONG = 4000, 400_000


def segment_lengths(network: Network) -> list[int]:
    return list({x.segment: x.start + x.steps for x in network.epochs()}.values())


@dataclass(frozen=True, eq=False)
class ScriptOriginal(SpikingOriginal):
    """The network that a script runs as its `position`-th, counted from 0.

    `lengths` has the steps of each segment, or is None if they may depend on the results.
    The script has `caught` the refusal of these runs, counted from 1, and is to take the same path.
    """

    script: Script
    position: int
    variables: Mapping[str, Variable]
    lengths: Sequence[int] | None
    caught: Mapping[int, NeurochipError]

    def record(self, watched: Network) -> Recording:
        listener = _Rerun(self, watched)
        with _quietly(), diverted(listener), contextlib.suppress(Enough):
            execute(self.script)
            listener.draw_out()
        return listener.recording()


class _Rerun:
    """Hears a script's calls, and has Brian2 carry them out."""

    def __init__(self, original: ScriptOriginal, watched: Network) -> None:
        self._original, self._watched = original, watched
        self._recorder, self._labels = Brian2Recorder(watched, original.variables), Labels()
        self._wanted = segment_lengths(watched)
        self._networks: list[Any] = []
        self._latest: tuple[Any, set[Any], dict[str, Any]] | None = None
        # The pieces of each segment, of which the last goes on unless a restore is `_returning`.
        self._segments: list[list[Segment]] = [[]]
        self._stored: dict[tuple[Any, StoreKey], list[Segment]] = {}
        self._returning: list[Segment] | None = None
        self._random: Any = None
        self._stored_random: dict[StoreKey, Any] = {}
        self._drew, self._calls = False, 0

    def run(self, network: Any, duration: Any, namespace: dict[str, Any]) -> None:
        self._calls += 1
        if refusal := self._original.caught.get(self._calls):
            raise copy.copy(refusal)
        if network.id not in self._networks:
            self._networks.append(network.id)
        if not self._is_watched(network):
            with self._drawing_apart(), _compiled_if_long(self._watched):
                brian2.Network.run(network, duration, namespace=namespace)
            return
        self._labels.add(network.sorted_objects, namespace)
        now, dt = network.t_ * 1e3, self._watched.dt
        start, stop = (int(steps_covering(x, dt)) for x in (now, now + float(duration) * 1e3))
        if stop == start:
            return
        if self._returning is not None and self._returning != self._segments[-1]:
            if len(self._segments) == len(self._wanted):
                raise Enough
            self._segments.append(self._returning)
        self._returning, self._latest = None, (network, set(network.objects), dict(namespace))
        # A segment that starts from a file's state does not start at time 0.
        start, stop = self._reached, self._reached + stop - start
        lengths, last = self._original.lengths, len(self._segments) == len(self._wanted)
        ends = lengths and (len(self._segments), stop) == (len(lengths), lengths[-1])
        if last and (ends or stop >= self._wanted[-1]):
            self._advance(self._wanted[-1] - start)
            raise Enough
        self._advance(stop - start)
        if self._reached == stop:
            network.t_ = now / 1e3 + float(duration)

    def stored(self, network: Any, key: StoreKey) -> None:
        self._stored_random[key] = self._random
        if key[0]:
            self._stored = {held: x for held, x in self._stored.items() if held[1] != key}
        pieces = self._segments[-1] if self._returning is None else self._returning
        self._stored[network.id, key] = list(pieces) if self._is_watched(network) else []

    def restored(self, network: Any, key: StoreKey, draws_too: bool) -> None:
        self._random = self._stored_random.get(key) if draws_too else self._random
        if self._is_watched(network):
            self._returning = list(self._stored.get((network.id, key), []))

    def seeded(self, seed: int | None) -> None:
        self._random = None

    def draw_out(self) -> None:
        """For a script that reacts to its results, and has ended sooner in Brian2."""
        if self._latest is None:
            cause = "Run again by Brian2, it does not run the network that was imported."
            raise ModelError(f"{self._original.script.path} has changed", cause, "Load it again.")
        if self._returning is None and len(self._segments) == len(self._wanted):
            # The script has ended, so `run` is still diverted.
            network, objects, namespace = self._latest
            network.objects = objects
            left = self._wanted[-1] - self._reached
            brian2.Network.run(network, left * self._watched.dt * brian2.ms, namespace=namespace)

    def recording(self) -> Recording:
        segments = [self._recorder.joined(pieces) for pieces in self._segments if pieces]
        return _recording(self._watched, segments, self._drew)

    @property
    def _reached(self) -> int:
        return self._segments[-1][-1].stop if self._segments[-1] else 0

    def _is_watched(self, network: Any) -> bool:
        return self._networks[self._original.position :][:1] == [network.id]

    def _advance(self, steps: int) -> None:
        assert self._latest
        network, _, namespace = self._latest
        objects = {self._labels[item.id]: item for item in network.sorted_objects}
        with self._drawing_apart(), _compiled_if_long(self._watched), _noting_draws() as draws:
            piece = self._recorder.run(network, self._reached, steps, namespace, objects)
        self._drew |= any(draws)
        self._segments[-1].append(piece)

    @contextlib.contextmanager
    def _drawing_apart(self) -> Iterator[None]:
        """What the script draws between runs then is what it drew when it was imported."""
        device = brian2.get_device()
        scripts = device.get_random_state()
        device.set_random_state(self._random or scripts)
        try:
            yield
        finally:
            self._random = device.get_random_state()
            device.set_random_state(scripts)


class NetworkOriginal(SpikingOriginal):
    """A `brian2.Network` as it was when it was loaded, whatever has happened to it since."""

    def __init__(
        self,
        network: Any,
        namespace: Mapping[str, Any],
        labels: Labels,
        variables: Mapping[str, Variable],
    ) -> None:
        self._namespace, self._variables = dict(namespace), variables
        self._objects = {labels[item.id]: item for item in network.sorted_objects}
        self._loaded = _State(network.sorted_objects)

    def record(self, watched: Network) -> Recording:
        recorder, segments, drew = Brian2Recorder(watched, self._variables), [], False
        target = brian2.prefs["codegen.target"]
        preferences = {"codegen.target": "numpy" if target == "auto" else target}
        with _quietly(), runtime(), contextlib.ExitStack() as undo:
            undo.enter_context(patch.dict(brian2.prefs.prefs, preferences))
            device, network = brian2.get_device(), brian2.Network()
            undo.callback(device.set_random_state, device.get_random_state())
            undo.callback(_State(list(self._objects.values())).put_back)
            device.seed(watched.seed % 2**32)
            for steps in segment_lengths(watched):
                self._loaded.put_back()
                network.objects, network.t_ = set(self._objects.values()), 0.0
                for item in network.objects:
                    item._network = None
                with _compiled_if_long(watched), _noting_draws() as draws:
                    segments.append(recorder.run(network, 0, steps, self._namespace, self._objects))
                drew |= any(draws)
        return _recording(watched, segments, drew)


class _State:
    """What `store` keeps of these objects and their clocks, and their attributes too."""

    def __init__(self, objects: Sequence[Any]) -> None:
        owners = [*objects, *{item.clock for item in objects}]
        self._attributes = [(item, _copied(vars(item))) for item in owners]
        self._arrays = [(x, x._full_state()) for x in owners if hasattr(x, "_full_state")]

    def put_back(self) -> None:
        for item, attributes in self._attributes:
            vars(item).clear()
            vars(item).update(_copied(attributes))
        for item, state in self._arrays:
            item._restore_from_full_state(state)


def _copied(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {k: x.copy() if type(x) in (list, dict, set) else x for k, x in attributes.items()}


def _compiled_if_long(watched: Network) -> contextlib.AbstractContextManager[Any]:
    """Brian2's own default, which is Cython if there is a compiler, where compiling pays."""
    members = sum(part.size for part in watched.populations)
    steps = watched.duration / watched.dt * (1 + members / _MEMBERS_OF_A_CALL)
    return patch.dict(brian2.prefs.prefs, {"codegen.target": "auto"} if steps > _LONG else {})


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Brian2 would tell of its choices, in a run that the user has not started."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


@contextlib.contextmanager
def _noting_draws() -> Iterator[list[bool]]:
    """Afterwards, the list has a true item if Brian2 has drawn a random number."""

    def state() -> list[Any]:
        own = brian2.get_device().get_random_state()
        return [*own["numpy_state"], own["rand_buffer_index"], own["randn_buffer_index"]]

    before, differences = state(), list[bool]()
    yield differences
    differences += [not np.array_equal(*pair) for pair in zip(before, state(), strict=True)]


def _recording(watched: Network, segments: Sequence[Segment], drew: bool) -> Recording:
    counts: dict[str, Array] = {}
    sizes = {part.label: part.size for part in watched.epochs()[-1].network.populations}
    for segment in segments:
        for label, spikes in segment.spikes.items():
            if spikes.recorded.size == sizes[label]:
                fired = np.bincount(spikes.neurons, minlength=sizes[label])
                counts[label] = counts.get(label, 0) + fired
    message = "Brian2 draws its own random input, so its spikes are compared as statistics."
    findings = (Finding(ANOTHER_DRAW, "import", "the Brian2 network", message),) * drew
    recording = Recording(watched.dt, "", "brian2", tuple(segments), counts, findings=findings)
    return add_provenance(recording, watched)
