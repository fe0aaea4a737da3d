"""Runs Lava's Python models on the host, in one thread. Each runs until it must wait."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, Full, Queue
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet
from numpy.random import mtrand

from neurochip.frontends.lava_scripts.graph import Process, Reference, Wire
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError

# The seconds for which a pipe holds up the other processes.
_PATIENCE = 1e-3


class Channel:
    """What a wire carries, with the methods that Lava's ports call."""

    def __init__(self, wire: Wire) -> None:
        self.shape = getattr(wire.source.process, wire.source_port).shape
        self._dtype, self._order = wire.source.dtype(wire.source_port), wire.order
        self._straight = wire.is_straight
        self._waiting: deque[Array] = deque()
        self.last = np.zeros(wire.order.shape)

    def send(self, data: Array) -> None:
        sent = np.empty(self.shape, self._dtype)
        sent[...] = data
        self.last = sent.reshape(self._order.shape) if self._straight else sent.take(self._order)
        self._waiting.append(self.last)

    def peek(self) -> Array:
        waited = False
        while not self._waiting:
            waited = _give_way(stuck=waited)
        return self._waiting[0]

    def recv(self) -> Array:
        self.peek()
        return self._waiting.popleft()

    def probe(self) -> bool:
        if not self._waiting:
            _give_way(stuck=False)
        return bool(self._waiting)

    def is_msg_size_static(self) -> bool:
        return True


class Abandoned(Exception):
    """The network is stopped while a process waits for the script."""


class Pipe:
    """Between a process and the script, in whose thread the other end is, as for an `Injector`."""

    def __init__(self, size: int, require_alive: Callable[[], None]) -> None:
        self._queue, self._require_alive = Queue[Array](size), require_alive

    def send(self, data: Array) -> None:
        self._patiently(partial(self._queue.put, np.array(data, float)))

    def recv(self) -> Array:
        return self._patiently(self._queue.get)

    def probe(self) -> bool:
        return not self._queue.full()

    def join(self) -> None:
        """It holds nothing that has to be closed."""

    def _patiently(self, call: Callable[..., Any]) -> Any:
        while True:
            with suppress(Empty, Full):
                return call(timeout=_PATIENCE)
            self._require_alive()
            if getcurrent().parent:
                _give_way(stuck=False)


def _give_way(stuck: bool) -> bool:
    parent = getcurrent().parent
    assert parent is not None
    parent.switch(stuck)
    return True


class ReferencePort:
    """Reads and writes at once. One that leads nowhere reads zeros, as Lava's does."""

    def __init__(self, zeros: Array, reference: Reference | None, variables: Any) -> None:
        self._zeros, self._to, self._variables = zeros, reference, variables
        self.shape = zeros.shape

    def read(self) -> Array:
        if not self._to:
            return self._zeros
        return self._variables.read(self._to.owner, self._to.variable).take(self._to.order)

    def write(self, data: Array) -> None:
        if self._to:
            values = np.empty(self._zeros.size, self._zeros.dtype)
            values[self._to.order] = data
            self._variables.write(self._to.owner, self._to.variable, values)

    def wait(self) -> None:
        """Nothing is ever under way."""


def give_ports(
    node: Process, channels: Mapping[Wire, Channel], references: Sequence[Reference], runtime: Any
) -> None:
    """`runtime` has `read` and `write` for the variables of any node, and `require_alive`."""
    process, model = node.process, node.model
    for port in (*process.in_ports, *process.out_ports):
        wires = node.into(port.name) or [x for x in node.outputs if x.source_port == port.name]
        kind = getattr(type(model), port.name)
        ends: list[Channel | Pipe] = [channels[wire] for wire in wires]
        if port.external_pipe_flag:
            ends.append(pipe := Pipe(port.external_pipe_buffer_size, runtime.require_alive))
            port.external_pipe_csp_send_port = port.external_pipe_csp_recv_port = pipe
            # An Injector's model closes this when it is deleted.
            model._p_to_pm_dst_port = pipe
        setattr(model, port.name, kind.cls(ends, model, port.shape, kind.d_type))
    for port in process.ref_ports:
        to = next((x for x in references if x.node is node and x.port == port.name), None)
        zeros = np.zeros(port.shape, node.dtype(port.name))
        setattr(model, port.name, ReferencePort(zeros, to, runtime))


def take_step(nodes: Sequence[Process], chip: Callable[[], None] | None) -> None:
    """The phases of Lava's protocol. The `chip` takes its step in the first, that of the spikes."""
    for node in nodes:
        node.model.time_step += 1
    _together([*((x, x.model.run_spk) for x in nodes), *([(None, chip)] if chip else [])])
    if learning := [x for x in nodes if x.model.lrn_guard()]:
        if any(x.model.pre_guard() for x in learning):
            _together([(x, x.model.run_pre_mgmt) for x in nodes if x.model.pre_guard()])
        _together([(x, x.model.run_lrn) for x in learning])
    _together([(x, x.model.run_post_mgmt) for x in nodes if x.model.post_guard()])


def _together(jobs: Iterable[tuple[Process | None, Callable[[], object]]]) -> None:
    waiting, idle = [(node, greenlet(job)) for node, job in jobs], 0
    while waiting:
        stuck = [_resume(*one) for one in waiting]
        # A job may have sent something before it came to wait again, so each gets more turns.
        idle = idle + 1 if all(stuck) else 0
        waiting = [(node, job) for node, job in waiting if not job.dead]
        if idle > 1:
            names = ", ".join(repr(node.label) for node, _ in waiting if node)
            cause = "Each waits for input that nothing sends in this step, so Lava would hang."
            remedy = "Put a Dense into each loop, and let each process send in every step."
            raise ModelError(f"the processes {names} cannot go on", cause, remedy)


def _resume(node: Process | None, job: greenlet) -> bool:
    """Whether the job is stuck. A user's process draws from its own copy of NumPy's generator."""
    if node is None or node.stock:
        return job.switch() is True and not job.dead
    shared = mtrand.get_bit_generator()
    mtrand.set_bit_generator(node.generator)
    try:
        return job.switch() is True and not job.dead
    finally:
        mtrand.set_bit_generator(shared)
