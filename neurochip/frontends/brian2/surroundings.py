"""What a Brian2 script finds around it, whether an engine runs its networks or Brian2 does."""

import contextlib
import gc
import multiprocessing
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any, Protocol
from unittest.mock import patch

from neurochip.engines.reference.brian2.library import runtime
from neurochip.frontends.brian2.pools import SerialPool
from neurochip.frontends.brian2.standalone import StandaloneDevice
from neurochip.support.errors import ModelError

# The file of a stored state, or None for one in memory, and its name.
StoreKey = tuple[Path | None, str]


class Enough(BaseException):
    """Ends the script, which would go on to plot and save. No `except Exception` catches it."""


class Listener(Protocol):
    """Takes over `run`, and is told of each `store`, `restore` and `seed` once it is done."""

    def run(self, network: Any, duration: Any, namespace: dict[str, Any]) -> None: ...

    def stored(self, network: Any, key: StoreKey) -> None: ...

    def restored(self, network: Any, key: StoreKey, draws_too: bool) -> None: ...

    def seeded(self, seed: int | None) -> None: ...


@contextlib.contextmanager
def diverted(listener: Listener) -> Iterator[None]:
    """Brian2 as a new process has it. What the script sets in Brian2 ends with the script."""
    with runtime() as brian2, contextlib.ExitStack() as stack:
        from brian2.core.tracking import InstanceFollower, InstanceTrackerSet

        def replace(owner: Any, name: str, value: Any) -> None:
            stack.enter_context(patch.object(owner, name, value, create=True))

        standalone = StandaloneDevice()
        for owner, name, method in _methods(brian2, listener, standalone):
            replace(owner, name, method)
        # A standalone device would compile the model, and keep its variables from being read.
        for module in (brian2, sys.modules["brian2.only"]):
            replace(module, "set_device", standalone.set_device)
        replace(brian2.devices.RuntimeDevice, "run", standalone.run)
        replace(multiprocessing, "Pool", SerialPool)
        replace(brian2.core.magic, "inspect", SimpleNamespace(stack=_frames))
        # Objects then get the same names in every execution, whatever is left of earlier ones.
        replace(InstanceFollower, "instance_sets", defaultdict(InstanceTrackerSet))
        # Setting a model up then needs no compiler.
        stack.enter_context(patch.dict(brian2.prefs.prefs, {"codegen.target": "numpy"}))
        stack.callback(_rewind, brian2, brian2.defaultclock.dt)
        _rewind(brian2, 0.1 * brian2.ms)
        yield


def _methods(
    brian2: Any, listener: Listener, standalone: StandaloneDevice
) -> list[tuple[Any, str, Callable[..., None]]]:
    from brian2.core.namespace import get_local_namespace

    kind, device = brian2.Network, brian2.devices.RuntimeDevice
    own_run, own_store, own_restore, own_seed = kind.run, kind.store, kind.restore, device.seed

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
        try:
            standalone.note(network, duration, namespace)
            with patch.object(kind, "run", own_run):
                listener.run(network, duration, namespace)
        finally:
            if isinstance(network, brian2.MagicNetwork):
                network.objects.clear()
        if profile:
            network._profiling_info = [(item.name, 0 * duration) for item in network]

    def store(network: Any, name: str = "default", filename: Any = None) -> None:
        own_store(network, name, filename)
        listener.stored(network, (filename and Path(filename).resolve(), name))

    def restore(
        network: Any,
        name: str = "default",
        filename: Any = None,
        restore_random_state: bool = False,
    ) -> None:
        own_restore(network, name, filename, restore_random_state)
        key = filename and Path(filename).resolve(), name
        listener.restored(network, key, restore_random_state)

    def seed(own: Any, seed: int | None = None) -> None:
        own_seed(own, seed)
        listener.seeded(seed)

    methods: list[Callable[..., None]] = [run, store, restore]
    return [*((kind, method.__name__, method) for method in methods), (device, "seed", seed)]


def _frames() -> list[tuple[FrameType, int]]:
    """`inspect.stack` would search every module for the source of each frame, at every `run`."""
    return list(traceback.walk_stack(sys._getframe(1)))


def _rewind(brian2: Any, dt: Any) -> None:
    brian2.start_scope()
    brian2.magic_network._stored_state.clear()
    brian2.magic_network.schedule = None
    brian2.defaultclock.set_interval(0 * dt, 0 * dt)
    brian2.defaultclock.dt = dt
    # Brian2's objects refer to each other, and may hold most of the memory.
    gc.collect()
