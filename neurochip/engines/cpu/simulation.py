"""A circuit's whole state, and advancing it."""

import copy
import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.cells import CellState, Inexact, is_whole
from neurochip.engines.cpu.counters import RunCounters
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.interrupts import Uninterrupted
from neurochip.engines.cpu.kernels.records import synapse_of
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.mpi_exchange import require_same_everywhere
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.engines.cpu.plastic_synapses import PlasticSynapses, join
from neurochip.engines.cpu.recorder import RunRecorder
from neurochip.engines.cpu.rewiring_synapses import RewiringSynapses
from neurochip.engines.cpu.step_loop import StepLoop
from neurochip.engines.cpu.synapse_table import wire
from neurochip.model.recording import Segment, Trace
from neurochip.model.timeline import Assign
from neurochip.support.arrays import Array
from neurochip.support.copying import copy_with_own
from neurochip.support.memory import require_memory
from neurochip.support.mpi import world

# The loop returns to Python this often, for progress and Ctrl-C.
_SECONDS_PER_CALL = 0.2
Links = dict[str, PlasticSynapses | EquationSynapses]


def plastic_pathways(circuit: Circuit) -> dict[str, Pathway]:
    """Modulators come first, since other rules read what they send. Joint rules go by sender."""
    senders = {label: k for k, label in enumerate(circuit.groups)}

    def turn(x: Pathway) -> tuple[bool, int]:
        joint = x.plastic and x.plastic.rule.joint
        return not x.modulates, senders[x.projection.pre] if joint else 0

    changing = sorted((x for x in circuit.pathways.values() if x.changes), key=turn)
    return {pathway.projection.label: pathway for pathway in changing}


def _holder(pathway: Pathway) -> type[PlasticSynapses | EquationSynapses]:
    if pathway.has_equations:
        return EquationSynapses
    return RewiringSynapses if pathway.rewiring else PlasticSynapses


class Simulation:
    """Cells, changing synapses, random generators and spikes in flight.

    `carriage` says which synapses the routing tables reach. Without it, all are reached.
    With `threads` None, as many are used as pay.
    """

    step: int
    circuit: Circuit
    cells: dict[str, CellState]
    links: Links
    pending: PendingInput
    loop: StepLoop
    loop_kind: type[StepLoop] = StepLoop
    reads_strips = True

    def __init__(
        self,
        circuit: Circuit,
        *,
        integer: bool,
        carriage: Carriage | None = None,
        threads: int | None = 1,
    ) -> None:
        self._number: Any = np.int32 if integer else np.float64
        self._weight: Any = np.uint16 if integer else np.float64
        self._threads, self.carriage = threads, carriage
        self.counters = RunCounters()
        self._steps_per_call = 16
        self._recorder: RunRecorder | None = None
        # The neurons of spike arrays that are to fire in the next step, besides those listed.
        self.injected: list[tuple[str, Array]] = []
        self._restart(circuit, self._wired(circuit, None))

    @property
    def layout(self) -> Layout:
        return self.pending.layout

    def reset(self, circuit: Circuit) -> None:
        """Start again from step 0 and the initial weights. The counters go on."""
        self.counters.overflowed(self.circuit.groups, self.layout)
        self.settle()
        if self._needs_wiring(circuit):
            self._restart(circuit, self._wired(circuit, None))
        else:
            self._restart(circuit, self.pending.emptied())

    def update(self, circuit: Circuit, rescaled: Collection[str] = ()) -> None:
        """Go on with a changed circuit.

        The populations in `rescaled` have new scales. If that would round their state, this raises
        `Inexact` and nothing has changed.
        """
        require_same_everywhere(circuit)
        try:
            parts = self._carried(circuit, rescaled)
        except Inexact:
            world().least(0)
            raise
        if not world().least(1):
            raise Inexact("the state on another MPI rank does not fit its new scales")
        if parts[2] is not self.pending:
            self.settle()
        self._load(circuit, *parts)

    def _carried(
        self, circuit: Circuit, rescaled: Collection[str]
    ) -> tuple[dict[str, CellState], Links, PendingInput]:
        cells = {
            label: self.cells[label].carried_into(group, label in rescaled)
            if label in self.cells
            else CellState.starting(group)
            for label, group in circuit.groups.items()
            if group.rule
        }
        pending, links = self.pending, self.links
        if self._needs_wiring(circuit):
            sent = [
                pending.drained(self.step),
                *(link.drained(self.step) for link in links.values()),
            ]
            arrivals = self._converted(np.concatenate(sent), circuit, rescaled)
            pending = self._wired(circuit, self.layout)
            pending.expect(arrivals, self.step)
            links = self._linked(circuit, pending)
            for label in links.keys() & self.links.keys():
                link, old = links[label], self.links[label]
                if isinstance(link, EquationSynapses) and isinstance(old, EquationSynapses):
                    link.carry_over(old, self.step)
                elif (new := link.pathway.projection).continues(old.pathway.projection):
                    assert isinstance(link, PlasticSynapses) and isinstance(old, PlasticSynapses)
                    link.carry_over(old, new.post in rescaled)
        return cells, links, pending

    def assign(self, event: Assign) -> None:
        holder: Any = self.cells.get(event.population) or self.links[event.population]
        holder.assign(event.variable, event.values)

    def settle(self) -> None:
        """Bring the count of synaptic events up to date."""
        degrees = self.pending.wiring.degrees.copy()
        for link in self.links.values():
            degrees[:, link.pre_span] += link.degrees
        self.counters.settle(world().summed(degrees))

    def copy(self) -> "Simulation":
        """A simulation that goes on from here with the same bits."""
        twin = copy_with_own(self, "injected")
        twin.counters = copy.deepcopy(self.counters)
        cells = {label: cells.copy() for label, cells in self.cells.items()}
        links = {label: link.copy() for label, link in self.links.items()}
        twin._recorder = None
        twin._reload(cells, links, self.pending.copy())
        return twin

    def reload(self) -> None:
        """Go on from a state that was written in place."""
        self._reload(self.cells, self.links, self.pending)

    def weights(self) -> dict[str, Trace]:
        """The present weights of each projection that learns."""
        dt = self.circuit.epoch.network.dt
        return {
            label: link.weights(self.step, dt)
            for label, link in self.links.items()
            if link.pathway.projection.learns
        }

    def hold(self, current: str, levels: Array) -> None:
        """Keep a current into all of a population at `levels`, until the next circuit."""
        self._levels[current] = levels
        if self.loop.currents.hold(current, levels, self.cells, self.step):
            self.loop.forget_pokes()

    def tune(self, population: str, rates: Array) -> None:
        """Give Poisson sources these rates, until the next circuit."""
        cells = self.cells[population]
        if not cells.tuned:
            cells.make_tunable()
            self.reload()
        cells.tune(rates)
        self._unprimed.append(cells)

    def advance(self, steps: int, progress: Callable[[int], None] | None = None) -> Segment:
        with Uninterrupted() as interrupt:
            self.run(steps, interrupt, progress)
        return self.collect()

    def run(
        self,
        steps: int,
        interrupt: Uninterrupted,
        progress: Callable[[int], None] | None = None,
        logs: list[Array] | None = None,
        until: float | None = None,
    ) -> None:
        """An interrupt comes between steps. `progress` is told each number of steps done.

        It returns early once `time.monotonic` has passed `until`.
        """
        stop, recorder = self.step + steps, self._open_recorder()
        while steps and self._unprimed:
            self._unprimed.pop().prime()
        while (start := self.step) < stop:
            interrupt.allow()
            end = min(stop, start + self._steps_per_call)
            if self.links:
                end = min([end, *self._sample_weights(recorder)])
            began = time.perf_counter()
            self.step, spikes, samples = self.loop.advance(start, end, self.injected)
            seconds = time.perf_counter() - began
            self.injected.clear()
            recorder.add(spikes, samples)
            for label, link in self._sampling.items():
                recorder.add_traces(label, link.sampled(start, self.step))
            self.loop.end_step(self.step)
            if logs is not None:
                logs.append(spikes if self.step == stop else spikes.copy())
            if steps > 1:
                pace = int((self.step - start) * _SECONDS_PER_CALL / max(seconds, 1e-6))
                self._steps_per_call = world().least(
                    max(min(pace, 8 * self._steps_per_call, 1 << 30), 1)
                )
            if progress:
                progress(self.step - start)
            if until is not None and time.monotonic() >= until:
                break

    def exchange(self, steps: int, interrupt: Uninterrupted) -> dict[str, Array]:
        """Run, and return the neurons that fired and record their spikes."""
        logs: list[Array] = []
        self.run(steps, interrupt, logs=logs)
        log = logs[0] if len(logs) == 1 else np.concatenate([np.empty((0, 3), np.int32), *logs])
        return self.loop.probes.fired(log)

    @property
    def has_recorded(self) -> bool:
        return self._recorder is not None

    def collect(self) -> Segment:
        """What was recorded since the last call. Call it before any change."""
        recorder, self._recorder = self._open_recorder(), None
        self._sample_weights(recorder)
        for label, link in self._sampling.items():
            recorder.add_traces(label, link.sampled(self.step, self.step))
        return recorder.segment(self.step, self.loop.sample(self.step))

    def _open_recorder(self) -> RunRecorder:
        if self._recorder is None:
            self._recorder = RunRecorder(self.loop.probes, self.step)
        return self._recorder

    def _sample_weights(self, recorder: RunRecorder) -> list[int]:
        """Take the samples that are due. Returns the steps of the next ones."""
        coming, dt = [], self.circuit.epoch.network.dt
        for label, link in self.links.items():
            if own := self._sampling.get(label):
                coming.append(self.step + len(own.samples) * own.sample_every)
            elif (
                every := link.pathway.projection.sample_every
            ) and not link.pathway.projection.record:
                if self.step % every == 0:
                    recorder.add_weights(label, link.weights(self.step, dt))
                coming.append((self.step // every + 1) * every)
        return coming

    def _needs_wiring(self, circuit: Circuit) -> bool:
        grown = len(circuit.groups) != len(self.circuit.groups)
        return grown or circuit.pathways != self.circuit.pathways

    def _wired(self, circuit: Circuit, running: Layout | None) -> PendingInput:
        count = sum(pathway.stats.count for pathway in circuit.pathways.values())
        needed = count * synapse_of(self._weight).itemsize / world().size
        remedy = "Use fewer synapses, or more machines with MPI."
        require_memory(needed, "the network", f"Its {count:,} synapses", remedy)
        layout = Layout.of(circuit, self._threads, running)
        packs = self.reads_strips and self._number is np.int32
        wiring = wire(circuit, layout, self._weight, self.carriage, packs)
        return PendingInput(layout, wiring, self._number)

    def _linked(self, circuit: Circuit, pending: PendingInput) -> Links:
        return {
            label: _holder(pathway)(pathway, circuit, pending.layout, self._number, self.carriage)
            for label, pathway in plastic_pathways(circuit).items()
        }

    def _converted(self, arrivals: Array, circuit: Circuit, rescaled: Collection[str]) -> Array:
        """Arrivals in the input units of a new circuit."""
        for label, old in self.circuit.groups.items():
            span, new = self.layout.span(old), circuit.groups[label]
            inside = (arrivals["neuron"] >= span.start) & (arrivals["neuron"] < span.stop)
            for receptor, units in enumerate(zip(old.weight_units, new.weight_units, strict=False)):
                own = inside & (arrivals["receptor"] == receptor)
                ratio = old.each(units[0] / units[1])[arrivals["neuron"][own] - span.start]
                amounts = arrivals["amount"][own] * ratio
                if label in rescaled and not is_whole(amounts):
                    raise Inexact(
                        f"spikes on their way to {new.population} do not fit its new scales"
                    )
                arrivals["amount"][own] = np.rint(amounts) if self._number is np.int32 else amounts
        return arrivals

    def _restart(self, circuit: Circuit, pending: PendingInput) -> None:
        require_same_everywhere(circuit)
        self.step = 0
        cells = {
            label: CellState.starting(group)
            for label, group in circuit.groups.items()
            if group.rule
        }
        self._load(circuit, cells, self._linked(circuit, pending), pending)

    def _reload(self, cells: dict[str, CellState], links: Links, pending: PendingInput) -> None:
        levels = self._levels
        self._load(self.circuit, cells, links, pending)
        for current, values in levels.items():
            self.hold(current, values)

    def _load(
        self,
        circuit: Circuit,
        cells: dict[str, CellState],
        links: Links,
        pending: PendingInput,
    ) -> None:
        join(links.values())
        self.circuit, self.cells, self.links, self.pending = circuit, cells, links, pending
        self._levels: dict[str, Array] = {}
        self._sampling = {
            k: x for k, x in links.items() if isinstance(x, EquationSynapses) and x.recorded
        }
        self._unprimed = [own for own in cells.values() if not own.group.population.cell.receptors]
        self.counters.grow(pending.layout.neurons)
        self.loop = self.loop_kind(circuit, cells, links, pending, self.counters)
        for population in cells.values():
            self.loop.currents.set_drive(population, self.step)
