"""Stands in for Lava's `Runtime`, with the chip's part in a session and the rest on the host."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from neurochip.frontends.lava_scripts import host, partition
from neurochip.frontends.lava_scripts.chip import ChipPart, Signal
from neurochip.frontends.lava_scripts.graph import Process, Wire, graph_of
from neurochip.importing.scripts.playback import Counter, Options
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError

_SENDERS = "PySendModelFloat", "PySendModelFixed"
_RECEIVERS = "PyReceiveModelFloat", "PyReceiveModelFixed"
# These only play and store data, so the host can do many of their steps at once.
PASSIVE = (*_SENDERS, *_RECEIVERS, "PyMonitorModel")
# The most values of one input or result that are held at once.
_BATCH = 2**22
_STEPS_WORTH_COUNTING = 2000


class Runtime:
    """With no `options` for a session, all processes run on the host, as Lava's own models.

    Attributes:
        hosted: The nodes of the host, each with the reason.
        step: The steps that it has taken.
        closed_loop: Whether the chip's input may depend on its results.
        watcher: It is called before and after each step, if all is on the host.
    """

    def __init__(
        self, processes: Sequence[Any], options: Options | None, counter: Counter | None = None
    ) -> None:
        self.nodes, self._references = graph_of(processes)
        everything = dict.fromkeys(self.nodes, "")
        self.hosted = everything if options is None else partition.hosted(self.nodes)
        # Those that read variables come last in a phase, and see what the owners have done in it.
        self._host = sorted(
            self.hosted, key=lambda x: (bool(list(x.process.ref_ports)), x.process.id)
        )
        self.chip = ChipPart(
            [x for x in self.nodes if x not in self.hosted], self.hosted, options or {}
        )
        self.channels = {
            wire: host.Channel(wire)
            for node in self.nodes
            for wire in node.inputs
            if node in self.hosted or wire.source in self.hosted
        }
        self._stopping = False
        for node in self._host:
            host.give_ports(node, self.channels, self._references, self)
        self._variables = {x.id: (node, x) for node in self.nodes for x in node.process.vars}
        self._in_bulk = (
            bool(self.chip.nodes)
            and all(node.stock in PASSIVE for node in self._host)
            and all(self.chip.has_trace(x.owner, x.variable) for x in self._references)
        )
        if self._in_bulk:
            self.chip.record(self._wanted())
        self.step, self.num_steps, self._counter = 0, 0, counter
        self.closed_loop = any(x.stock not in PASSIVE and x.inputs for x in self._host)
        self.watcher: Callable[[bool], None] | None = None
        self._is_initialized = self._is_started = self._was_read = self._halts = False
        self._background: Future[None] | None = None

    @property
    def _is_running(self) -> bool:
        return self._background is not None

    def initialize(self, node_cfg_idx: int = 0) -> None:
        self._is_initialized = True

    def __enter__(self) -> None:
        self.initialize()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, run_condition: Any) -> None:
        self.wait()
        self._is_started, self._halts = True, False
        self.num_steps = int(getattr(run_condition, "num_steps", sys.maxsize))
        if run_condition.blocking:
            self.advance(self.num_steps)
        else:
            pool = ThreadPoolExecutor(1)
            self._background = pool.submit(self.advance, self.num_steps, shown=False)
            pool.shutdown(wait=False)

    def go_on(self, steps: int) -> None:
        """Beyond the script's end, and whether or not a process asks to stop."""
        end = self.step + steps
        while self.step < end:
            self._halts = False
            self.advance(end - self.step)

    def wait(self) -> None:
        background, self._background = self._background, None
        if background:
            background.result()

    def pause(self) -> None:
        self._halts = True
        self.wait()
        self._halts = False

    def stop(self) -> None:
        self._stopping = True
        with contextlib.suppress(host.Abandoned):
            self.pause()
        self._is_started = False

    def require_alive(self) -> None:
        """Ends a wait for a run that has failed or is being stopped."""
        if (background := self._background) and background.done():
            self.wait()
        if self._stopping:
            raise host.Abandoned

    def get_var(self, var_id: int, idx: Any = None) -> Array:
        node, variable = self._reachable(var_id)
        values, self._was_read = self.read(node, variable.name), True
        if sparse.issparse(variable.init):
            result = values.astype(float)
        else:
            result = np.zeros(variable.shape)
            result.flat[: values.size] = values
        return result[idx] if idx else result

    def set_var(self, var_id: int, value: Array, idx: Any = None) -> None:
        node, variable = self._reachable(var_id)
        self.closed_loop |= self._was_read
        self.write(node, variable.name, np.asarray(value[idx] if idx else value))

    def _reachable(self, var_id: int) -> tuple[Process, Any]:
        node, variable = self._variables[var_id]
        if self._is_running or not self._is_started:
            cause = "The network is running." if self._is_running else "It is not between two runs."
            remedy = "Get and set variables after run, wait or pause, and before stop."
            raise ModelError(f"cannot reach {variable.name} of {node.label!r}", cause, remedy)
        return node, variable

    def read(self, node: Process, name: str) -> Array:
        return node.get(name).copy() if node in self.hosted else self.chip.read(node, name)

    def write(self, node: Process, name: str, values: Array) -> None:
        if node in self.hosted:
            node.set(name, values)
            node.model.on_var_update()
        else:
            self.chip.write(node, name, values)

    def advance(self, steps: int, shown: bool = True) -> None:
        counter = shown and steps >= _STEPS_WORTH_COUNTING and self._counter
        ports = [x.order.size for x in self.channels] + [x.order.size for x in self._references]
        batch = max(_BATCH // max(ports, default=1), 1) if shown else _STEPS_WORTH_COUNTING
        with counter(steps) if counter else contextlib.nullcontext() as progress:
            while steps and not self._halts:
                if self._in_bulk:
                    self._many_steps(taken := min(steps, batch), progress)
                else:
                    self._one_step()
                    taken = 1
                    if progress:
                        progress(1)
                self.step, steps = self.step + taken, steps - taken

    def _one_step(self) -> None:
        if self.watcher:
            self.watcher(False)
        host.take_step(self._host, self._chip_step if self.chip.nodes else None)
        if self.watcher:
            self.watcher(True)
        for model in (node.model for node in self._host):
            if model._req_pause or model._req_stop:
                self._halts, model._req_pause, model._req_stop = True, False, False

    def _chip_step(self) -> None:
        inputs = {
            label: np.sum([self.channels[wire].recv().ravel() for wire in wires], axis=0)
            for label, wires in self.chip.feeds.items()
        }
        results = self.chip.step(inputs, set(self.chip.taps.values()))
        for wire, signal in self.chip.taps.items():
            self.channels[wire].send(results[signal].reshape(self.channels[wire].shape))

    def _wanted(self) -> set[Signal]:
        return {*self.chip.taps.values(), *((x.owner.label, x.variable) for x in self._references)}

    def _many_steps(self, steps: int, progress: Any) -> None:
        times, results = np.arange(self.step, self.step + steps), dict[Signal, Array]()

        def carried(wires: Sequence[Wire], size: int) -> Array:
            total = np.zeros((steps, size))
            for wire in wires:
                if wire.source in self.hosted:
                    data = wire.source.model.data
                    rows = data.reshape(-1, data.shape[-1]).T[times % data.shape[-1]]
                else:
                    rows = results[self.chip.taps[wire]]
                total += rows if wire.is_straight else rows[:, wire.order.ravel()]
            return total

        inputs = {label: carried(x, x[0].order.size) for label, x in self.chip.feeds.items()}
        results |= self.chip.run(steps, inputs, self._wanted(), progress)
        for node in self._host:
            if node.stock in _RECEIVERS:
                data, rows = node.model.data, carried(node.inputs, node.size("a_in"))
                kept = slice(-data.shape[-1], None)
                data.reshape(-1, data.shape[-1]).T[times[kept] % data.shape[-1]] = rows[kept]
            elif node.stock not in _SENDERS:
                names = node.model.proc_params
                for port, name in zip(names["InPorts"], names["VarsData2"], strict=True):
                    self._store(node, name, carried(node.into(port), node.size(port)))
                for x in (x for x in self._references if x.node is node):
                    name = names["VarsData1"][names["RefPorts"].index(x.port)]
                    self._store(node, name, results[x.owner.label, x.variable][:, x.order.ravel()])

    def _store(self, monitor: Process, name: str, rows: Array) -> None:
        store = getattr(monitor.model, name)
        if self.step + len(rows) > len(store):
            cause = f"It was made for {len(store)} steps."
            raise ModelError(f"{monitor.label!r} is full", cause, "Give its probe more num_steps.")
        store[self.step : self.step + len(rows)] = rows.reshape(-1, *store.shape[1:])
