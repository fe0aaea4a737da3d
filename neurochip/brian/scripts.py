"""Runs a Brian2 script as it is, with `run` handing its network to an engine."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from neurochip.engines.brian2.library import runtime
from neurochip.model.errors import ModelError
from neurochip.pynn.playback import Staging
from neurochip.pynn.scripts import Captured, Prints, execute


def play(path: Path, arguments: Sequence[str], staging: Staging, prints: Prints) -> list[Captured]:
    """One for each network that the script runs."""
    with runtime() as brian2, _diverted(brian2, staging, path.stem) as simulations:
        execute(path, arguments, staging, prints)
    if not simulations:
        raise ModelError(f"{path} runs no network", "", "Give a script that calls run().")
    return [
        Captured(one.network(), {}, one.closed_loop, one.playback) for one in simulations.values()
    ]


@contextlib.contextmanager
def _diverted(brian2: Any, staging: Staging, name: str) -> Iterator[dict[Any, Any]]:
    from brian2.core.namespace import get_local_namespace
    from brian2.core.variables import ArrayVariable
    from brian2.devices import RuntimeDevice

    from neurochip.brian.simulation import Simulation

    simulations: dict[Any, Simulation] = {}
    own_run, own_value = brian2.Network.run, ArrayVariable.get_value
    own_seed, seeds = RuntimeDevice.seed, _seeds(staging.seed or 0)

    def run(
        network: Any,
        duration: Any,
        report: Any = None,
        report_period: Any = None,
        namespace: Any = None,
        profile: Any = None,
        level: int = 0,
    ) -> None:
        if not brian2.have_same_dimensions(duration, brian2.second) or duration < 0 * brian2.ms:
            raise ModelError(f"cannot run for {duration}", "", "Give a time from 0, with its unit.")
        if namespace is None:
            namespace = get_local_namespace(level + 1)
        if network.id not in simulations:
            own = replace(staging, seed=next(seeds), foreseen=staging.foreseen[len(simulations) :])
            simulations[network.id] = Simulation(own, name)
        objects = network.sorted_objects
        for item in objects:
            item._network = network.id
        # The engine may be Brian2 itself.
        with patch.object(brian2.Network, "run", own_run):
            simulations[network.id].run(network, float(duration) * 1e3, namespace)
        network.t_ += float(duration)
        for clock in {item.clock for item in objects}:
            clock.set_interval(network.t, network.t)
        if isinstance(network, brian2.MagicNetwork):
            network.objects.clear()

    def get_value(variable: Any) -> Any:
        for simulation in simulations.values():
            simulation.seen |= variable in simulation.results
        return own_value(variable)

    def reseed(device: Any, seed: int | None = None) -> None:
        nonlocal seeds
        own_seed(device, seed)
        if seed is not None and staging.seed is None:
            seeds = _seeds(int(seed))

    def stay(*arguments: Any, **options: Any) -> None:
        """A standalone device would compile the model, and keep its variables from being read."""

    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.object(brian2.Network, "run", run))
        stack.enter_context(patch.object(ArrayVariable, "get_value", get_value))
        stack.enter_context(patch.object(RuntimeDevice, "seed", reseed))
        for module in (brian2, sys.modules["brian2.only"]):
            stack.enter_context(patch.object(module, "set_device", stay))
        # Setting a model up then needs no compiler, and the script's settings end with it.
        stack.enter_context(patch.dict(brian2.prefs.prefs, {"codegen.target": "numpy"}))
        stack.callback(_rewind, brian2, brian2.defaultclock.dt)
        _rewind(brian2, 0.1 * brian2.ms)
        yield simulations


def _seeds(first: int) -> Iterator[int]:
    """One for each network in turn, so that a script's trials differ as they do in Brian2."""
    yield first
    later = np.random.default_rng(first)
    while True:
        yield int(later.integers(2**32))


def _rewind(brian2: Any, dt: Any) -> None:
    brian2.start_scope()
    brian2.defaultclock.set_interval(0 * dt, 0 * dt)
    brian2.defaultclock.dt = dt
