"""The reference for a Lava script: the same script, with every process as Lava's own model."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from neurochip.comparison.verification import Verification, is_active
from neurochip.engines.rerecording import change_recording
from neurochip.frontends.lava_scripts.chip import SINK, SOURCE, TEACHER
from neurochip.frontends.lava_scripts.diversion import diverted
from neurochip.frontends.lava_scripts.front_end import TARGET
from neurochip.frontends.lava_scripts.graph import Process
from neurochip.frontends.lava_scripts.host import Channel
from neurochip.frontends.lava_scripts.runtime import Runtime
from neurochip.frontends.lava_scripts.synapses import synapses_of
from neurochip.importing.scripts.runner import Script, execute
from neurochip.ladder.identity import identity
from neurochip.ladder.running import Runner, program_of
from neurochip.model.network import Network
from neurochip.model.originals import SignalOriginal, SpikingOriginal
from neurochip.model.parts import Population
from neurochip.model.provenance import add_provenance
from neurochip.model.recording import Recording, Segment, Spikes, Trace
from neurochip.support.arrays import Array
from neurochip.support.errors import ModelError


@dataclass(frozen=True, eq=False)
class _InLava:
    """The network that a script runs as its `position`-th. `imported` gives it for a duration."""

    script: Script
    position: int
    imported: Callable[[float | None], Network]

    def record(self, watched: Network) -> Recording:
        runtimes, listeners = list[Runtime](), list[_Listener]()

        def start(processes: Sequence[Any]) -> Runtime:
            runtimes.append(Runtime(processes, None))
            if len(runtimes) == self.position + 1:
                listeners.append(_Listener(runtimes[-1], watched))
            return runtimes[-1]

        with diverted(start), contextlib.suppress(_HeardAll):
            execute(self.script)
            if not listeners:
                cause = "Run again, it does not run the network that was imported."
                raise ModelError(f"{self.script.path} has changed", cause, "Load it again.")
            while True:
                runtimes[self.position].go_on(round(watched.duration))
        return listeners[0].recording()


class FloatOriginal(_InLava, SpikingOriginal):
    """A script in floating point, which is quantized like any other model."""


class FixedOriginal(_InLava, SignalOriginal):
    """A script in fixed point, of which every bit has to be the same."""

    has_page = False

    def compare(self, duration: float | None, **options: Any) -> Verification:
        runner = Runner(options.pop("threads", None), options.pop("progress", None))
        options.pop("discard", None)
        network = replace(self.imported(duration), tuning=options.pop("tuning", None) or {})
        compiled = program_of(network, options.pop("target", TARGET), duration, options)
        program = change_recording(compiled, _recording_all)
        ours, network = runner.run("emulator", program, "emulator"), program.network
        same = identity(ours, self.record(network))
        names = network.name, program.target.name, "lava"
        return Verification(*names, ours.duration, same, network.findings, is_active(ours))


def _recording_all(population: Population) -> Population:
    names = () if population.label.startswith(TEACHER) else population.cell.variables
    return replace(population, record=["spikes", *names], sample_every=1)


def _sum_of_last(channels: Sequence[Channel]) -> Array:
    return np.sum([channel.last.ravel() for channel in channels], axis=0)


class _HeardAll(BaseException):
    """Ends the script, whatever it catches."""


class _Tap:
    """A further channel of an output port."""

    def __init__(self, node: Process, port: str) -> None:
        self.last = np.zeros(node.size(port), node.dtype(port))
        getattr(node.model, port).csp_ports.append(self)

    def send(self, data: Array) -> None:
        self.last = np.broadcast_to(np.ravel(data), self.last.shape).astype(self.last.dtype)


class _Listener:
    """Records the processes that the populations of `watched` stand for."""

    def __init__(self, runtime: Runtime, watched: Network) -> None:
        self._watched, self._step, self._steps = watched, 0, round(watched.duration)
        self._runtime, self._nodes = runtime, {node.label: node for node in runtime.nodes}
        self._populations = [x for x in watched.populations if x.record]
        self._sent = {x.label: self._sender(x.label) for x in self._populations}
        self._last = {x.label: np.zeros(x.size) for x in self._populations}
        self._rows: dict[tuple[str, str], list[Array]] = {
            (x.label, name): [] for x in self._populations for name in x.record
        }
        runtime.watcher = self._watch

    def _sender(self, label: str) -> Callable[[], Array]:
        for prefix, port in ((SOURCE, "s_in"), (TEACHER, "s_in_bap")):
            if label not in self._nodes and label.startswith(prefix):
                wires = self._nodes[label.removeprefix(prefix)].into(port)
                channels = [self._runtime.channels[wire] for wire in wires]
                return partial(_sum_of_last, channels)
        node = self._nodes.get(label) or self._nodes[label.removeprefix(SINK)]
        tap = _Tap(node, "s_out" if label in self._nodes else "a_out")
        return lambda: tap.last

    def _watch(self, ended: bool) -> None:
        if not ended:
            return None if self._step else self._sample()
        for population in self._populations:
            sent = self._last[population.label] = self._sent[population.label]()
            if (neurons := population.record.get("spikes")) is not None:
                self._rows[population.label, "spikes"].append(neurons[sent[neurons] != 0])
        self._step += 1
        self._sample()
        if self._step == self._steps:
            raise _HeardAll

    def _sample(self) -> None:
        """A trace has the first value, and that with which each step ends."""
        for x in (x for x in self._populations if self._step % x.sample_every == 0):
            for name in x.record.keys() - {"spikes"}:
                values = self._last[x.label] if name == "out" else self._nodes[x.label].get(name)
                self._rows[x.label, name].append(values[x.record[name]])

    def _trace(self, population: Population, name: str) -> Trace:
        neurons, raw = population.record[name], np.array(self._rows[population.label, name])
        steps = np.arange(0, self._steps + 1, population.sample_every)
        return Trace(neurons, steps, raw, np.ones(neurons.size), np.zeros(neurons.size), 1.0)

    def recording(self) -> Recording:
        spikes, counts, weights = {}, {}, {}
        for x in (x for x in self._populations if "spikes" in x.record):
            rows = self._rows[x.label, "spikes"]
            steps = np.repeat(np.arange(self._steps), [row.size for row in rows])
            spikes[x.label] = Spikes(np.concatenate(rows), steps, x.record["spikes"], 1.0)
            counts[x.label] = np.bincount(spikes[x.label].neurons, minlength=x.size)
        traces = {
            x.label: {name: self._trace(x, name) for name in x.record if name != "spikes"}
            for x in self._populations
        }
        for label in (x.label for x in self._watched.projections if x.learns):
            raw = synapses_of(self._nodes[label]).weight.astype(np.int64)
            places, last = np.arange(raw.size), np.array([self._steps])
            weights[label] = Trace(places, last, raw[None], np.ones(1), np.zeros(1), 1.0)
        segment = Segment(0, self._steps, spikes, traces, weights)
        return add_provenance(Recording(1.0, "", "lava", (segment,), counts), self._watched)
