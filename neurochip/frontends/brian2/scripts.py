"""Runs a Brian2 script as it is, with `run` handing its network to an engine."""

import contextlib
import copy
import sys
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from neurochip.compiler.losses import Unsupported
from neurochip.frontends.brian2.surroundings import Enough, StoreKey, diverted
from neurochip.importing.scripts.playback import ScalesExceeded
from neurochip.importing.scripts.runner import Captured, Script, execute
from neurochip.importing.scripts.shelf import Shelf
from neurochip.support.arrays import is_whole
from neurochip.support.errors import ModelError, NeurochipError, Refusal
from neurochip.support.findings import Finding

_MOST_STOPS = 50_000


def play(script: Script) -> list[Captured]:
    """One for each network that the script runs."""
    written: set[int] = set()
    while True:
        try:
            return _play(script, written)
        except _NeedsEquations as need:
            print(
                f"Starting {script.path.name} again, with code made from its equations.",
                file=sys.stderr,
            )
            written.add(need.args[0])


def _play(script: Script, written: set[int]) -> list[Captured]:
    path, player = script.path, _Player(script, written)
    with diverted(player):
        from neurochip.frontends.brian2.original import ScriptOriginal, segment_lengths

        try:
            with player.reading(), contextlib.suppress(Enough):
                execute(script)
        except _Restart as restart:
            raise restart.args[0] from None
        captured, caught = [], player.refused
        again = replace(script.staged(), path=path.resolve())
        for position, one in enumerate(player.simulations.values()):
            one.note(map(_caught, caught.values()))
            network = one.network()
            lengths = None if one.closed_loop else segment_lengths(network)
            original = ScriptOriginal(again, position, one.translator.variables, lengths, caught)
            network = replace(network, framework="Brian2", original=original)
            captured.append(Captured(network, {}, one.closed_loop, one.engine_results))
            one.let_go()
        player.simulations.clear()
    if caught and not captured:
        raise next(iter(caught.values()))
    if not captured:
        raise ModelError(f"{path} runs no network", "", "Give a script that calls run().")
    return captured


def _caught(refusal: NeurochipError) -> Finding:
    message = f"It caught a refusal, and went on without that run: {' '.join(str(refusal).split())}"
    return Finding("caught-refusal", "import", "the script", message, severity="warning")


class _Restart(BaseException):
    """Carries `ScalesExceeded` past the script's own `except Exception`."""


class _NeedsEquations(BaseException):
    """The network at this position began as a chip's own cells, and has since outgrown them."""


class _Player:
    """Hears a script's calls, and has an engine carry them out.

    A network becomes a chip's own cells and rules if it can, unless its position is among
    `written`. Otherwise code is made from its equations.
    """

    def __init__(self, script: Script, written: set[int]) -> None:
        self._written, self._wanted = written, script.network
        self._staging, self._path = script.staging, script.path.resolve()
        self._seeds = _seeds(script.staging.seed or 0)
        self.simulations: dict[Any, Any] = {}
        self._in_use: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        self._shelf = Shelf()
        # By the number of the call of `run`, from 1.
        self.refused: dict[int, NeurochipError] = {}
        self._calls = 0
        self._namespace: dict[str, Any] = {}
        self._unrun: list[tuple[Any, Any]] = []
        # The draw in force, and its first step once it has been used.
        self._draw: tuple[int, int | None] = 0, None
        self._stored_draws: dict[StoreKey, tuple[int, int | None]] = {}

    def run(self, network: Any, duration: Any, namespace: dict[str, Any]) -> None:
        from neurochip.frontends.brian2.operations import pieces

        self._calls += 1
        # A clock takes on a new dt when it is next set, which must be at the run's start.
        for clock in {item.clock for item in network.sorted_objects}:
            clock.set_interval(network.t, network.t)
        for piece in pieces(network, float(duration)):
            self._run(network, piece, namespace)

    def _run(self, network: Any, duration: float, namespace: dict[str, Any]) -> None:
        from neurochip.frontends.brian2.simulation import ScriptSimulation
        from neurochip.frontends.brian2.sources import Draw

        network.check_dependencies()
        self._in_use[network.id] = network
        if fresh := network.id not in self.simulations:
            self._retire_unused()
            foreseen = self._staging.foreseen[len(self.simulations) :]
            own = replace(self._staging, seed=next(self._seeds), foreseen=foreseen)
            self.simulations[network.id] = ScriptSimulation(own, self._path.stem)
        objects, (number, since) = network.sorted_objects, self._draw
        if since is None or fresh:
            since = round(network.t_ / min((item.clock.dt_ for item in objects), default=1))
        draw = Draw(number, since, fresh and _restores(self._path))
        try:
            self._run_as_it_can(fresh, network, duration * 1e3, namespace, draw)
        except Exception as error:
            self._unrun += [(item, network.id) for item in objects]
            if fresh:
                del self.simulations[network.id]
            if isinstance(error, ScalesExceeded):
                raise _Restart(error) from None
            if isinstance(error, NeurochipError):
                # A copy has no traceback, which would keep the script's objects alive.
                self.refused[self._calls] = copy.copy(error)
            raise
        self._draw, self._namespace = (number, since), namespace
        for item in objects:
            item._network = network.id
        network.t_ += duration
        for clock in {item.clock for item in objects}:
            clock.set_interval(network.t, network.t)

    def _run_as_it_can(self, fresh: bool, network: Any, *arguments: Any) -> None:
        from neurochip.frontends.brian2.general.simulation import EquationSimulation

        native, position = self.simulations[network.id], list(self.simulations).index(network.id)
        if isinstance(native, EquationSimulation):
            return native.run(network, *arguments)
        general, first = EquationSimulation(native.staging, native.name), None
        if fresh and _samples_many_weights(network, arguments[0]):
            with contextlib.suppress(Refusal):
                general.rehearse(network, *arguments)
                self._written.add(position)
        if position not in self._written:
            try:
                return native.run(network, *arguments)
            except Refusal as refusal:
                if not _equations_may_do(refusal):
                    raise
                first = refusal
        try:
            if not fresh:
                general.rehearse(network, *arguments)
                raise _NeedsEquations(position)
            self.simulations[network.id] = general
            return general.run(network, *arguments)
        except Refusal as refusal:
            # If the target has neither, the refusal of its own kinds offers an approximation.
            raise first if first and not _is_import(first) else refusal from None

    def _retire_unused(self) -> None:
        """A script that is run only for one of its networks ends once that can run no more."""
        unused = [key for key in self.simulations if not self._can_run(key)]
        if self._staging.own_sake:
            for key in unused:
                with contextlib.suppress(OSError):
                    self.simulations[key].retire(self._shelf)
        elif is_whole(self._wanted, 1):
            first = [*self.simulations.items()][: self._wanted]
            # One that has not run yet has no number.
            settled = len(first) == self._wanted and all(x.has_run for _, x in first)
            if settled and first[-1][0] in unused:
                raise Enough

    def _can_run(self, key: Any) -> bool:
        """The network behind Brian2's plain `run` takes a new id for each new set of objects."""
        return getattr(self._in_use.get(key), "id", None) == key

    def stored(self, network: Any, key: StoreKey) -> None:
        self._stored_draws[key] = self._draw
        # Another network's state in that file has been overwritten.
        for simulation in self.simulations.values() if key[0] else ():
            simulation.forget(key)
        if network.id in self.simulations:
            self.simulations[network.id].store(key)

    def restored(self, network: Any, key: StoreKey, draws_too: bool) -> None:
        if draws_too and key in self._stored_draws:
            self._draw = self._stored_draws[key]
        elif self._draw[1] is not None:
            self._draw = _hashed("after", self._draw[0]), None
        if network.id in self.simulations:
            self.simulations[network.id].restore(key)

    def seeded(self, seed: int | None) -> None:
        if seed is not None:
            self._draw = _hashed("seed", seed), None
        if seed is not None and self._staging.seed is None:
            self._seeds = _seeds(int(seed))

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Notes when the script has seen a result, and lets a monitor sample between runs."""
        from brian2 import StateMonitor
        from brian2.core.variables import ArrayVariable

        own, own_sample = ArrayVariable.get_value, StateMonitor.record_single_timestep

        def sample(monitor: Any) -> None:
            # No run has generated its code.
            monitor.before_run(self._namespace)
            own_sample(monitor)

        def get_value(variable: Any) -> Any:
            for simulation in self.simulations.values():
                simulation.seen |= variable in simulation.results
            return own(variable)

        with (
            patch.object(ArrayVariable, "get_value", get_value),
            patch.object(StateMonitor, "record_single_timestep", sample),
        ):
            try:
                yield
            finally:
                # Brian2 would warn that the objects of a refused run were in no network.
                for item, network in self._unrun:
                    item._network = network
                self._namespace, self._unrun = {}, []


def _samples_many_weights(network: Any, duration: float) -> bool:
    """For each sample of a built-in rule's weights the engine stops, which equations need not."""
    from brian2 import StateMonitor, Synapses

    monitors = (x for x in network.sorted_objects if isinstance(x, StateMonitor) and x.active)
    steps = (x.clock.dt_ * 1e3 for x in monitors if isinstance(x.source, Synapses))
    return duration / min(steps, default=np.inf) > _MOST_STOPS


def _is_import(refusal: Refusal) -> bool:
    return all(x.headline.startswith("cannot import") for x in refusal.reasons)


def _equations_may_do(refusal: Refusal) -> bool:
    """They do not help against a loss, or a network that is too large."""
    return any(isinstance(x, Unsupported) or _is_import(x) for x in refusal.reasons)


def _seeds(first: int) -> Iterator[int]:
    """One for each network in turn, so that a script's trials differ as they do in Brian2."""
    yield first
    later = np.random.default_rng(first)
    while True:
        yield int(later.integers(2**32))


def _hashed(kind: str, number: int) -> int:
    return zlib.crc32(f"{kind} {number}".encode())


def _restores(path: Path) -> bool:
    """Whether the script, or a module that it has imported from beside it, mentions `restore`."""
    folder = path.parent
    beside = (folder / f"{name}.py" for name in sys.modules if "." not in name)
    return any(b"restore" in file.read_bytes() for file in (path, *beside) if file.is_file())
