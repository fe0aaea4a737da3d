"""A simulation whose steps are taken on the device.

Its state is the emulator's, and goes to the device and back with each call of the kernel. So the
timeline, copies and recording are the emulator's too.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from neurochip.compiler.circuit import Circuit
from neurochip.engines.cpu.cells import CellState
from neurochip.engines.cpu.kernels.folding import fold_sums
from neurochip.engines.cpu.kernels.records import SPIKE
from neurochip.engines.cpu.kernels.sweep import sweep_of
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.engines.cpu.simulation import Simulation
from neurochip.engines.cpu.step_loop import StepLoop
from neurochip.engines.cuda.device import device
from neurochip.engines.cuda.records import POSTED, WORD, DeviceArrays
from neurochip.engines.cuda.resident import DeviceTables, Launch, drawn_by_the_host
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal
from neurochip.support.mpi import world

# In one call: the most spikes that could be logged or drawn, and the most steps.
_MOST_LOGGED, _MOST_DRAWN, _MOST_STEPS = 1 << 28, 1 << 24, 1 << 16
_NO_TAKERS, _NOTHING_GIVEN = np.empty(0, np.int64), np.empty((1, 0, 0), np.uint8)


class DeviceStepLoop(StepLoop):
    def resident(self, recorded: Array, together: bool) -> DeviceTables:
        with device().enough_memory():
            return DeviceTables(
                device(), self._cells, self._pending, self.probes, recorded, together
            )

    @cached_property
    def _resident(self) -> DeviceTables:
        return self.resident(self.probes.recorded, True)

    @cached_property
    def sources(self) -> dict[str, CellState]:
        """Those that the host draws."""
        return {label: own for label, own in self._cells.items() if drawn_by_the_host(own.rule)}

    @cached_property
    def _steps_in_a_call(self) -> int:
        logged = _MOST_LOGGED // max(int(self.probes.recorded.sum()), 1)
        drawn = _MOST_DRAWN // max(sum(own.size for own in self.sources.values()), 1)
        return int(max(min(logged, drawn, self._steps_in_samples, _MOST_STEPS), 1))

    def advance(
        self, start: int, stop: int, injected: Sequence[tuple[str, Array]] = ()
    ) -> tuple[int, Array, Array]:
        if injected:
            listed, coming = self.listed.joined_by(injected, start)
            listed, stop = listed[: np.argmax(listed["step"] < 0)], min(stop, coming)
        else:
            listed = self.listed.since(start)
        stop = min(stop, start + self._steps_in_a_call)
        if start >= self._poked_until:
            self._prepare_pokes(start, stop)
        stop = min(stop, self._poked_until)
        pokes = self._pokes[slice(*self._poke_steps.searchsorted([start, stop], "right"))]
        # Copies, so that nothing has changed if the device fails.
        sources = {label: own.copy() for label, own in self.sources.items()}
        posts = self.posts(listed, pokes, sources, start, stop)
        memory, log = self._resident.run(
            Launch(start, stop, stop, posts, _NO_TAKERS, _NOTHING_GIVEN)
        )
        for label, own in sources.items():
            self._cells[label].state[:] = own.state
        self._take_back(memory, (stop - start) % 2)
        self.count(memory)
        return stop, np.ascontiguousarray(log[:, 1:]), device().get(memory.samples)[0]

    def posts(
        self, listed: Array, pokes: Array, sources: Mapping[str, CellState], start: int, stop: int
    ) -> Array:
        """Rows of a step, a place in the device's inputs and an amount. `sources` are drawn on."""
        inputs = self._pending.inputs
        spikes = [listed[: listed["step"].searchsorted(stop)]]
        for label, own in sources.items():
            job, events = self._jobs_for({label: own}, inputs), np.empty(own.size, SPIKE)
            sweep, at, to = sweep_of(own.rule).ctypes, job.ctypes.data, events.ctypes.data
            found = b"".join(events[: sweep(at, step, to)].tobytes() for step in range(start, stop))
            spikes.append(np.frombuffer(found, SPIKE))
        step, neuron, count = (
            np.concatenate(spikes).view(np.int32).reshape(-1, 3).T.astype(np.int64)
        )
        adds, values = pokes["adds"] != 0, pokes["value"].astype(np.int64)
        accumulators = (pokes["address"] - inputs.ctypes.data) // inputs.itemsize
        places = np.where(adds, accumulators, inputs.size + pokes["neuron"])
        amounts = np.where(adds, values, POSTED | values & WORD)
        poked = np.column_stack([pokes["step"], places, amounts])
        return np.concatenate([np.column_stack([step, inputs.size + neuron, count]), poked])

    def count(self, memory: DeviceArrays) -> Array:
        """Add to the counters. Returns each team's count of spikes."""
        counts, found = device().get(memory.counts), device().get(memory.overflows)
        self.memory.counts[:] += counts.sum(axis=0)
        if (some := found[..., 0] > 0).any():
            totals, firsts = np.moveaxis(self.memory.overflows, -1, 0)
            np.copyto(firsts, found[..., 1], where=some & (totals == 0))
            totals += found[..., 0]
        return counts

    def _take_back(self, memory: DeviceArrays, half: int) -> None:
        pending, get = self._pending, device().get
        sums, mail = np.split(get(memory.inputs)[0, half], [pending.inputs.size])
        pending.inputs[:] = np.minimum(sums, pending.most)
        fold_sums(pending.wiring.folds, pending.inputs, 0, pending.layout.neurons)
        for part, members in zip(memory.parts, self._resident.kinds.values(), strict=True):
            (state,), (words,) = get(part.cells), get(part.words)
            for own in members:
                own.state[:], state = np.split(state, [own.state.size])
                own.shared[:], words = np.split(words, [own.shared.size])
                posted = mail[pending.layout.span(own.group)]
                if (neurons := np.flatnonzero(posted)).size:
                    own.write(own.rule.drive, posted[neurons].astype(np.int32), neurons)
        flight, counts = get(memory.flight), get(memory.in_flight)
        pending.flight = flight[np.arange(flight.shape[1]) < counts[:, None]][None]
        pending.in_flight[0] = counts.sum()


class DeviceSimulation(Simulation):
    loop_kind, reads_strips = DeviceStepLoop, False

    def _wired(self, circuit: Circuit, running: Layout | None) -> PendingInput:
        remedy = "Use the engine emulator."
        for label, pathway in circuit.pathways.items():
            if pathway.changes:
                what = "have equations" if pathway.has_equations else "change as it runs"
                cause = f"Its synapses {what}, and the engine has only static ones."
                raise Refusal(f"the engine cuda cannot run the projection {label!r}", cause, remedy)
        if circuit.has_signed_sums:
            cause = "It has graded spikes, or weights of both signs in one floored sum."
            raise Refusal("the engine cuda cannot run this network", cause, remedy)
        if world().size > 1:
            cause = "It runs a network on one GPU."
            raise Refusal("the engine cuda cannot run on several MPI ranks", cause, remedy)
        return super()._wired(circuit, running)
