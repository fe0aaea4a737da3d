"""The tables that point the step loop at a simulation's state, and calling that loop."""

import ctypes
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from neurochip.compiler.circuit import Circuit
from neurochip.dynamics.llvm import Compiled
from neurochip.engines.cpu.cells import CellState
from neurochip.engines.cpu.counters import RunCounters
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.kernels.loop import LoopArrays, advance
from neurochip.engines.cpu.kernels.records import (
    FOLD,
    JOB,
    LANES,
    LINK,
    PLAN,
    SHARD,
    SPIKE,
    aligned_zeros,
)
from neurochip.engines.cpu.kernels.sweep import routine_of, sweep_of
from neurochip.engines.cpu.mpi_exchange import exchange_function
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.engines.cpu.plastic_synapses import PlasticSynapses
from neurochip.engines.cpu.probes import Probes
from neurochip.engines.cpu.rewiring_synapses import attempt_jobs
from neurochip.engines.cpu.stimuli import Currents, ListedSpikes
from neurochip.engines.cpu.task_tables import TaskTables
from neurochip.engines.cpu.threads import Team
from neurochip.support.arrays import Array
from neurochip.support.mpi import world

_MOST_SAMPLES = 1 << 20
_CALLS_BEFORE_TYPING = 16
_SWEEP = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
_LISTED, _POKES = map(LoopArrays._fields.index, ("listed", "pokes"))


class StepLoop:
    """Holds addresses, so it is made anew whenever a part of the state is replaced."""

    def __init__(
        self,
        circuit: Circuit,
        cells: Mapping[str, CellState],
        links: Mapping[str, PlasticSynapses | EquationSynapses],
        pending: PendingInput,
        counters: RunCounters,
    ) -> None:
        self._cells, self._links, self._pending = cells, links, pending
        layout, wiring, number = pending.layout, pending.wiring, pending.inputs.dtype
        self.listed, self.currents = ListedSpikes(circuit, layout), Currents(circuit, layout)
        self.probes = probes = Probes(circuit, layout, number)
        room = layout.neurons * layout.window
        fired, link_jobs = self._link_jobs(counters)
        # Code from equations lives as long as something holds it.
        self._routines: dict[Any, Compiled] = {}
        self._resting = np.zeros(layout.neurons // LANES, np.uint8)
        jobs = self._jobs_for(cells, pending.inputs)
        generated = {label: own for label, own in cells.items() if own.rule.code}
        self._ending_jobs = self._jobs_for(generated, pending.inputs, ending=True)
        firsts = jobs["first"]
        if written := [link for link in links.values() if isinstance(link, EquationSynapses)]:
            self._tasks = tasks = TaskTables(written, cells, pending, counters, fired)
            coupled = {label: own for label, own in generated.items() if label in tasks.coupled}
            endings = self._jobs_for(coupled, pending.inputs, ending=True)
            jobs = np.concatenate([endings, tasks.job, jobs], dtype=JOB)
            firsts = np.zeros(jobs.size)
            link_jobs[0].append(tasks.link)
        shards = aligned_zeros(layout.shards, SHARD)
        edges: dict[str, Any] = {
            "": layout.bounds,
            "_job": firsts.searchsorted(layout.bounds),
            "_link": np.cumsum([0, *(sum(job.size for job in own) for own in link_jobs)]),
            "_column": [probes.first_column(neuron) for neuron in layout.bounds],
        }
        for name, values in edges.items():
            shards[f"first{name}"], shards[f"last{name}"] = values[:-1], values[1:]
        plan = np.zeros(1, PLAN)
        events, self._ranks, self._own = np.empty((2, room), SPIKE), world(), layout.own
        plan["window"] = layout.window
        plan["first_shard"], plan["last_shard"] = layout.own.start, layout.own.stop
        if self._ranks.size > 1:
            self._exchange = exchange_function(shards, events, layout.window)
            plan["exchange"] = ctypes.cast(self._exchange, ctypes.c_void_p).value
        self._columns = slice(edges["_column"][layout.own.start], edges["_column"][layout.own.stop])
        modulators = [
            (receptor * layout.neurons + first, 0, first, cells[label].size, 0, 0, 0)
            for label, first in layout.first.items()
            if label in layout.modulated
            for receptor in len(cells[label].group.population.cell.receptors) + np.arange(2)
        ]
        self.memory = LoopArrays(
            plan=plan,
            shards=shards,
            jobs=jobs,
            links=np.concatenate(
                [np.empty(0, LINK), *(job for own in link_jobs for job in own)], dtype=LINK
            ),
            events=events,
            inputs=pending.inputs,
            rows=wiring.rows,
            runs=wiring.runs,
            synapses=wiring.synapses,
            folds=wiring.folds,
            modulators=np.array(modulators, FOLD),
            flight=pending.flight,
            fired=fired,
            cursors=np.zeros((layout.shards, layout.shards + 16), np.int64),
            listed=np.empty(0, SPIKE),
            pokes=pending.pokes(0, 0),
            recorded=probes.recorded,
            log=np.empty(4 * room + (1 << 16), SPIKE),
            counts=counters.counts,
            overflows=counters.overflows,
            seen=probes.seen,
            columns=probes.columns,
            samples=np.empty((0, probes.columns.size), number),
            resting=self._resting,
        )
        self._steps_in_samples = max(_MOST_SAMPLES // max(probes.columns.size, 1), 1)
        self._log = self.memory.log.view(np.int32).reshape(-1, 3)
        self._logged, self._in_flight = shards["logged"], shards["in_flight"]
        self._team = Team(layout.own)
        self._loop: Any = None
        self._flight_room, self._rows, self._calls = -1, 0, 0
        self.forget_pokes()

    def _link_jobs(self, counters: RunCounters) -> tuple[Array, list[list[Array]]]:
        """For each shard, its lists of spikes, and what it calls once a step."""
        layout, inputs, links = self._pending.layout, self._pending.inputs, self._links
        fired = np.empty((layout.shards, 3, layout.neurons if links else 0), SPIKE)
        built_in = [link for link in links.values() if isinstance(link, PlasticSynapses)]
        self._attempts = [attempt_jobs(built_in, k, layout, x[0]) for k, x in enumerate(fired)]
        return fired, [
            [*attempts, *(link.job(shard, layout, inputs, fired[shard]) for link in built_in)]
            for shard, (attempts, _) in enumerate(self._attempts)
        ]

    def forget_pokes(self) -> None:
        self._pokes, self._poked_until, self._look_ahead = self.memory.pokes, -1, 0

    def advance(
        self, start: int, stop: int, injected: Sequence[tuple[str, Array]] = ()
    ) -> tuple[int, Array, Array]:
        """Take at least one step, in the first of which `injected` neurons of spike arrays fire.

        Returns the step reached, and until the next call the spikes, as rows, and the samples.
        A closed loop calls this for every step, so only what has changed is prepared.
        """
        pending = self._pending
        if injected:
            listed, coming = self.listed.joined_by(injected, start)
            stop = min(stop, coming)
        else:
            listed = self.listed.since(start)
        if start >= self._poked_until:
            self._prepare_pokes(start, stop)
        stop = min(stop, self._poked_until, start + self._steps_in_samples)
        if max(pending.in_flight.tolist()) > self._flight_room or stop - start > self._rows:
            self._make_room(stop - start)
        parts, pokes = self._parts, self._pokes
        parts[_LISTED] = listed
        parts[_POKES] = (
            pokes[self._poke_steps.searchsorted(start, "right") :] if pokes.size else pokes
        )
        memory = LoopArrays._make(parts)
        self._in_flight[:] = pending.in_flight
        if self._loop:
            reached = self._loop(memory, 0, start, stop, pending.most)
        else:
            reached = self._team.advance(memory, start, stop, pending.most)
            self._calls += 1
            if self._calls > _CALLS_BEFORE_TYPING and self._logged.size == 1:
                # Numba takes longer to find the types of these arrays than a small network to step.
                types = map(numba.typeof, (memory, 0, start, stop, pending.most))
                self._loop = advance.compile(tuple(types))
        pending.in_flight[:] = self._in_flight
        samples = self._shared(memory.samples[: reached - start])
        return reached, self._log[: self._logged[self._own.start]], samples

    def _shared(self, samples: Array) -> Array:
        """With each column from the rank that has its neuron."""
        if self._ranks.size == 1 or not samples.size:
            return samples
        samples[..., : self._columns.start] = samples[..., self._columns.stop :] = 0
        return self._ranks.summed(samples)

    def _make_room(self, steps: int) -> None:
        pending, samples = self._pending, self.memory.samples
        pending.make_room()
        layout = pending.layout
        self._flight_room = pending.flight.shape[1] - 4 * layout.neurons * layout.window
        if steps > len(samples):
            samples = np.empty((steps, samples.shape[1]), samples.dtype)
        self.memory = self.memory._replace(flight=pending.flight, samples=samples)
        self._parts, self._rows = list(self.memory), len(samples)

    def _prepare_pokes(self, start: int, stop: int) -> None:
        """Ever further ahead, so that short runs share the cost."""
        pending, stop = self._pending, max(stop, start + self._look_ahead)
        drives, stop = self.currents.pokes(self._cells, start, stop, pending.inputs.dtype)
        batches = [batch for batch in (pending.pokes(start, stop), *drives) if batch.size]
        pokes = batches[0] if batches else self.memory.pokes
        if len(batches) > 1:
            pokes = np.concatenate(batches, dtype=pokes.dtype)
            pokes = pokes[np.argsort(pokes["step"], kind="stable")]
        self._pokes, self._poke_steps = pokes, np.ascontiguousarray(pokes["step"])
        self._poked_until, self._look_ahead = stop, min(4 * (stop - start), 1 << 30)

    def end_step(self, step: int) -> None:
        """Let cells from equations take the last step's input and resets, so that those show."""
        endings, events = self._ending_jobs, self.memory.events.ctypes.data
        for job in range(endings.size):
            _SWEEP(int(endings["sweep"][job]))(endings[job:].ctypes.data, step, events)

    def sample(self, step: int) -> Array:
        """What the probes will read in `step`, found by taking that step on a copy."""
        traced, events = self.probes.traced(), self.memory.events.ctypes.data
        inputs = self._pending.inputs.copy() if traced else self._pending.inputs
        for label in traced:
            cells = self._cells[label].copy()
            jobs = self._jobs_for({label: cells}, inputs)
            for job in range(jobs.size):
                sweep_of(cells.rule).ctypes(jobs[job:].ctypes.data, step, events)
        return self._shared(self.probes.seen[self.probes.columns])

    def _jobs_for(
        self, cells: Mapping[str, CellState], inputs: Array, *, ending: bool = False
    ) -> Array:
        """A job for each part of a population that one shard owns."""
        layout, jobs = self._pending.layout, []
        for label, own in cells.items():
            first = layout.first[label]
            cuts = sorted({min(max(x, first), first + own.size) for x in layout.bounds.tolist()})
            rule, routine = own.rule, 0
            if rule.code:
                if (rule, ending) not in self._routines:
                    self._routines[rule, ending] = routine_of(rule, ending=ending)
                routine = self._routines[rule, ending].address
            jobs += [
                (
                    sweep_of(own.rule).address,
                    own.state[(start - first) // LANES :].ctypes.data,
                    own.constants.ctypes.data,
                    own.variants[(start - first) // LANES :].ctypes.data,
                    own.shared.ctypes.data,
                    inputs.ctypes.data + start * inputs.itemsize,
                    self.probes.slots[start // LANES :].ctypes.data,
                    self.probes.seen.ctypes.data,
                    own.shared.size,
                    layout.neurons,
                    start,
                    stop - start,
                    routine,
                    own.state.itemsize,
                    own.constants.itemsize,
                    len(rule.inputs),
                    0 if ending else len(rule.observed),
                    self._resting[start // LANES :].ctypes.data,
                )
                for start, stop in pairwise(cuts)
            ]
        return np.array(jobs, JOB)
