"""The state of one projection whose synapses are defined by equations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.dynamics.ranges import Range, spanning
from neurochip.dynamics.synapses import TERM
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.cells import blocks_of, tracked_ranges
from neurochip.engines.cpu.kernels.records import LANES
from neurochip.engines.cpu.layout import Layout, padded
from neurochip.engines.cpu.pending_input import ARRIVAL
from neurochip.model.recording import Trace
from neurochip.model.synapse_equations import SynapseEquations, Trigger
from neurochip.support.arrays import Array, Values, nearest_steps
from neurochip.support.copying import copy_with_own
from neurochip.support.memory import require_memory

# The bytes that a projection's samples may take before the loop hands them over.
_SAMPLE_BYTES = 1 << 22


def side_of(term: str) -> str:
    """The end that a term is summed into: "pre", "post" or a linked variable."""
    return term.removeprefix(TERM).partition(".")[0]


class Events(NamedTuple):
    """A trigger's synapses, by cell and then by lag: cell k has `ids[rows[k]:rows[k + 1]]`.

    `history` has a row of (cell, count) for each recent step, of which `counts` are in use.
    """

    ids: Array
    rows: Array
    lags: Array
    distinct: Array
    history: Array
    counts: Array


class EquationSynapses:
    """In the order of the stream, in blocks like those of cells.

    `varied` has each synapse's cells and constants. `common` is one block that all of them share.
    The terms of a summed variable are not kept, and go straight into its cells' `totals`.
    """

    def __init__(
        self,
        pathway: Pathway,
        circuit: Circuit,
        layout: Layout,
        number: Any,
        carriage: Carriage | None,
    ) -> None:
        projection = pathway.projection
        assert pathway.plastic and isinstance(projection.dynamics, SynapseEquations)
        self.pathway, self.plastic, self.rule = pathway, pathway.plastic, pathway.plastic.rule
        self.model, self._dt = projection.dynamics, circuit.epoch.network.dt
        self.groups = {
            "pre": circuit.groups[projection.pre],
            "post": circuit.groups[projection.post],
        }
        self.pre_span = layout.span(self.groups["pre"])
        given, constants = pathway.synapses.gather(), self.plastic.constants
        self.size, size = given.pre.size, self.groups["pre"].population.size
        width = (len(self.rule.synapse) + len(constants) + 4) * np.dtype(number).itemsize
        what = f"Its {self.size:,} synapses"
        require_memory(self.size * width, str(projection), what, "Use fewer synapses.")
        reached = (
            carriage(pathway, given) > 0 if carriage and self.size else np.ones(self.size, bool)
        )
        kinds = slice(None), reached, ~reached
        self.degrees = np.stack([np.bincount(given.pre[kept], minlength=size) for kept in kinds])
        ends = {"pre": given.pre, "post": given.post}
        ends |= {name: link.members for name, link in self.model.linked.items()}
        self.totals = {
            name: np.zeros(ends[side_of(name)].max(initial=0) + 2, np.int64)
            for name in self.rule.synapse
            if name.startswith(TERM)
        }
        self._variables = {k: x for k, x in self.rule.synapse.items() if k not in self.totals}
        self.state = self._blocks(self._variables or {"unused": number}, self.plastic.synapses)
        own = {name: values for name, values in constants.items() if np.ndim(values)}
        ends |= {name: ends[side_of(name)] for name in self.totals}
        self.varied = self._blocks(
            dict.fromkeys(own, number) | dict.fromkeys(ends, np.int32), own | ends
        )
        self.one_for_each_cell = {}
        for name, totals in self.totals.items():
            chosen = np.full(totals.size, -1, np.int32)
            chosen[ends[name]] = np.arange(self.size, dtype=np.int32)
            self.one_for_each_cell[side_of(name)] = chosen[chosen >= 0]
            # The spare lanes add to a total that is no cell's.
            self.varied[name].flat[self.size :] = totals.size - 1
        stored = [name for task in self.rule.code or () for name, _ in task.routine.stores]
        common = {name: values for name, values in constants.items() if name not in own}
        common |= {name: np.inf for name in stored if name.startswith("least ")}
        common |= {name: -np.inf for name in stored if name.startswith("most ")}
        self.common = blocks_of(dict.fromkeys(["unused", *common], number), common, LANES)
        self.table = np.ascontiguousarray(self.plastic.table, number)
        self.events = [self._events(each, given, reached) for each in self.model.all_triggers]
        self._assigned: dict[str, Range] = {}
        self.recorded = {name: ids for name, ids in projection.record.items() if ids.size}
        columns = sum(ids.size for ids in self.recorded.values())
        rows = max(_SAMPLE_BYTES // 8 // columns, 1) if columns else 0
        self.samples, self.sample_every = (
            np.zeros((rows, columns), number),
            projection.sample_every or 1,
        )

    def copy(self) -> "EquationSynapses":
        twin = copy_with_own(self, "state", "common", "samples", "_assigned")
        twin.totals = {name: np.zeros_like(totals) for name, totals in self.totals.items()}
        twin.events = [
            x._replace(history=x.history.copy(), counts=x.counts.copy()) for x in self.events
        ]
        return twin

    def changing(self) -> list[Array]:
        """The arrays that decide how it goes on."""
        return [self.state, *(array for x in self.events for array in (x.history, x.counts))]

    def read(self, variable: str) -> Array:
        return self.state[variable].flatten()[: self.size]

    def values(self, variable: str) -> Array:
        """In the variable's own unit."""
        return self.read(variable) * self.plastic.units[variable]

    def assign(self, variable: str, values: Values) -> None:
        """Set a variable, where `values` is not NaN."""
        raw = np.where(np.isnan(values), self.read(variable), values / self.plastic.units[variable])
        if own := self.plastic.formats.get(variable):
            raw = np.clip(np.rint(raw), -own.most, own.most)
        self._assigned[variable] = spanning(self._assigned.get(variable, ()), raw)
        self.state[variable] = self._padded(raw).reshape(-1, LANES)

    def ranges(self) -> dict[str, Range]:
        """In floats: what each variable has held, and each of the cells' that it has used."""
        found = {name: spanning(self.plastic.synapses.get(name, 0)) for name in self._variables}
        for more in (self._assigned, tracked_ranges(self.common, LANES)):
            found |= {name: spanning(found.get(name, ()), span) for name, span in more.items()}
        return found

    def weights(self, step: int, dt: float) -> Trace:
        """One sample of every weight."""
        name = self.model.weight
        return self._trace(
            name, np.arange(self.size, dtype=np.int32), np.array([step]), self.read(name)[None]
        )

    def sampled(self, start: int, stop: int) -> dict[str, Trace]:
        """What the loop has sampled in these steps. If they are none, a sample of the present."""
        every, traces, first = self.sample_every, {}, 0
        steps = np.arange(start + -start % every, max(stop, start + 1), every)
        rows = self.samples[steps // every % len(self.samples)]
        for name, ids in self.recorded.items():
            raw = (
                rows[:, first : first + ids.size]
                if stop > start
                else self.read(name)[None, ids][: steps.size]
            )
            traces[name], first = self._trace(name, ids, steps, raw), first + ids.size
        return traces

    def carry_over(self, old: "EquationSynapses", step: int) -> None:
        """Go on with the events that are on their way and, for the same synapses, their state."""
        for new, before in zip(self.events, old.events, strict=False):
            steps = step - 1 - np.arange(min(new.counts.size, before.counts.size))
            if new.history.shape[1] == before.history.shape[1]:
                new.counts[steps % new.counts.size] = before.counts[steps % before.counts.size]
                new.history[steps % new.counts.size] = before.history[steps % before.counts.size]
        projection, earlier = self.pathway.projection, old.pathway.projection
        if projection.continues(earlier):
            fresh = {self.model.weight} if projection.synapses is not earlier.synapses else set()
            for name in (self._variables.keys() & old._variables.keys()) - fresh:
                self.assign(name, old.values(name))

    def drained(self, step: int) -> Array:
        return np.empty(0, ARRIVAL)

    def _trace(self, name: str, ids: Array, steps: Array, raw: Array) -> Trace:
        return Trace(ids, steps, raw, np.full(1, self.plastic.units[name]), np.zeros(1), self._dt)

    def _padded(self, values: Values) -> Array:
        """The spare lanes copy the last synapse, so that they compute nothing wild."""
        values = np.broadcast_to(values, self.size)
        return np.pad(
            values, (0, padded(self.size) - self.size), "edge" if self.size else "constant"
        )

    def _blocks(self, fields: Mapping[str, Any], values: Mapping[str, Values]) -> Array:
        return blocks_of(fields, {k: self._padded(x) for k, x in values.items()}, padded(self.size))

    def _events(self, trigger: Trigger, given: Any, reached: Array) -> Events:
        cells, size = getattr(given, trigger.side), self.groups[trigger.side].population.size
        lag = given.delay.astype(int) - 1 if trigger.side == "pre" else 0
        lag = lag if trigger.lag is None else nearest_steps(trigger.lag, self._dt)
        slots = int(np.max(lag, initial=0)) + 1
        what, remedy = f"Its events over {slots:,} steps", "Use shorter delays."
        require_memory(8 * slots * size, str(self.pathway.projection), what, remedy)
        lags = np.broadcast_to(lag, self.size).astype(np.int32)
        ids = np.flatnonzero(reached | (trigger.side == "post"))
        ids = ids[np.argsort(cells[ids].astype(np.int64) * slots + lags[ids], kind="stable")]
        return Events(
            ids.astype(np.int32),
            cells[ids].searchsorted(np.arange(size + 1)).astype(np.int64),
            lags[ids],
            np.flatnonzero(np.bincount(lags))[::-1].astype(np.int32),
            np.zeros((slots, 2 * size), np.int32),
            np.zeros(slots, np.int32),
        )
