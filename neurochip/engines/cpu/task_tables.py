"""The tables that point the step loop at the code of synapses that are defined by equations."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from neurochip.compiler.synapse_kernel import TaskCode
from neurochip.dynamics.cells import SPIKE, event_flag
from neurochip.dynamics.llvm import Address, compiled
from neurochip.dynamics.synapses import INPUT, SIDES
from neurochip.dynamics.system import linked_field
from neurochip.engines.cpu.cells import CellState
from neurochip.engines.cpu.counters import RunCounters
from neurochip.engines.cpu.equation_synapses import EquationSynapses
from neurochip.engines.cpu.kernels.records import JOB, LANES, LINK, TASK, VECTOR, addresses_in
from neurochip.engines.cpu.kernels.tasks import task_runners
from neurochip.engines.cpu.pending_input import PendingInput
from neurochip.support.arrays import Array

# The order in a step, as Brian2 has it. The cells come between "sum" and "groups".
_ORDER = "sample", "early", "clear", "sum", "groups", "pre", "post", "late"
# About as many synapses as a core's own cache holds.
_CACHED = 1 << 14


class TaskTables:
    """`job` runs before the cells' sweeps, and `link` after them. It holds addresses."""

    def __init__(
        self,
        links: list[EquationSynapses],
        cells: Mapping[str, CellState],
        pending: PendingInput,
        counters: RunCounters,
        fired: Array,
    ) -> None:
        self._cells, self._pending, self._counters = cells, pending, counters
        self._links = {link.pathway.projection.label: link for link in links}
        # What the tasks point at.
        self._kept: list[Any] = []
        made = [each for link in links if link.size for each in self._tasks(link)]
        made.sort(key=lambda each: _ORDER.index(each[0]))
        self._table = tasks = np.zeros(len(made), TASK)
        for task, (_, values) in zip(tasks, made, strict=True):
            for name, value in values.items():
                task[name] = self._address(value) if isinstance(value, np.ndarray) else value
        early = sum(_ORDER.index(when) < _ORDER.index("groups") for when, _ in made)
        before, after = task_runners()
        self.job, self.link = np.zeros(int(early > 0), JOB), np.zeros(int(early < len(made)), LINK)
        self.job["sweep"], self.job["state"], self.job["size"] = (
            before.address,
            tasks.ctypes.data,
            early,
        )
        self.link["function"], self.link["fired"] = after.address, fired.ctypes.data
        self.link["table"], self.link["table_size"] = tasks[early:].ctypes.data, len(made) - early
        # The populations whose step must have ended before the early tasks use them.
        self.coupled = {
            link.groups[side].population.label
            for link in links
            for task in link.rule.code or ()
            for name in (*task.routine.loads, *dict(task.routine.stores))
            if task.when in _ORDER[:4]
            and (side := name.partition(".")[0]) in SIDES
            and side != name
        }
        self.coupled |= {x.part for link in links for x in link.model.linked.values()}

    def _address(self, array: Array) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _tasks(self, link: EquationSynapses) -> Iterator[tuple[str, dict[str, Any]]]:
        overflows = self._counters.of_synapses(link.pathway.projection.label)
        if link.recorded:
            yield "sample", self._sampling(link)
        layout, places = self._layout(link)
        for task in link.rule.code or ():
            values: dict[str, Any] = {
                "every": task.every,
                "overflows": overflows,
                "count": link.size,
            }
            when, ids = task.when, None
            if isinstance(when, int):
                ids, when = (
                    link.events[when].ids,
                    max((x.side for x in link.model.all_triggers[: when + 1]), key=_ORDER.index),
                )
                values |= self._triggered(link, task)
            elif when in ("clear", "sum"):
                ids = link.one_for_each_cell[task.routine.stores[0][0].partition(".")[0]]
                values["count"] = ids.size
            width = VECTOR if ids is None else 1
            used = {*task.routine.loads, *dict(task.routine.stores)}
            used |= {layout[name].through for name in used & layout.keys()}
            own = tuple((name, at) for name, at in layout.items() if name in used)
            streams = ids is None and link.size > _CACHED
            self._kept.append(code := compiled(task.routine, own, width, ids is not None, streams))
            lists = self._address(link.table), 0 if ids is None else self._address(ids)
            yield when, values | {"function": code.address, "frame": np.array([0, *lists, *places])}

    def _layout(self, link: EquationSynapses) -> tuple[dict[str, Address], list[int]]:
        layout = addresses_in(link.state.dtype, 0) | addresses_in(link.varied.dtype, 1)
        layout |= {k: x._replace(stride=0) for k, x in addresses_in(link.common.dtype, 2).items()}
        places = [x.ctypes.data for x in (link.state, link.varied, link.common)]
        for side, group in link.groups.items():
            if cells := self._cells.get(group.population.label):
                fields = addresses_in(cells.state.dtype, len(places), side)
                if not cells.rule.code:
                    terms = {name: [*readout.terms] for name, readout in group.readouts.items()}
                    fields = {
                        name: fields[x[0]] for name, x in terms.items() if x and x[0] in fields
                    }
                layout |= {f"{side}.{name}": at for name, at in fields.items()}
                places.append(cells.state.ctypes.data)
        for name, linked in link.model.linked.items():
            state = (self._cells.get(linked.part) or self._links[linked.part]).state
            layout[linked_field(name)] = addresses_in(state.dtype, len(places), name)[
                linked.variable
            ]
            places.append(state.ctypes.data)
        for name, totals in link.totals.items():
            layout[f"cell of {name}"] = layout[name]
            layout[name] = Address(len(places), 0, 0, f"cell of {name}", total=True)
            places.append(totals.ctypes.data)
        inputs, everyone = self._pending.inputs, self._pending.layout
        first = link.pathway.receptor * everyone.neurons + everyone.span(link.groups["post"]).start
        layout[INPUT] = Address(len(places), 0, LANES * inputs.itemsize, "post")
        return layout, [*places, inputs[first:].ctypes.data]

    def _triggered(self, link: EquationSynapses, task: TaskCode) -> dict[str, Any]:
        assert isinstance(task.when, int)
        trigger, events = link.model.all_triggers[task.when], link.events[task.when]
        group = link.groups[trigger.side]
        values = {
            name: getattr(events, name)
            for name in ("rows", "lags", "distinct", "history", "counts")
        }
        values |= {"count": events.distinct.size, "slots": events.counts.size}
        values |= {"first": self._pending.layout.span(group).start, "size": group.population.size}
        if trigger.event != SPIKE:
            flags = self._cells[group.population.label].state[event_flag(trigger.event)]
            # The upper word of a float is not zero either.
            values["flags"] = flags.ctypes.data + flags.itemsize - 4
            values |= {"flag_stride": flags.strides[0] // 4, "words": flags.itemsize // 4}
        return values

    def _sampling(self, link: EquationSynapses) -> dict[str, Any]:
        columns = []
        for name, ids in link.recorded.items():
            column, ids = link.state[name], ids.astype(np.int64)
            first = (
                column.ctypes.data
                + ids // LANES * column.strides[0]
                + ids % LANES * column.itemsize
            )
            columns.append((first[:, None] + np.arange(0, column.itemsize, 4)).ravel())
        words = np.concatenate(columns)
        values = {"rows": words, "count": words.size, "history": link.samples}
        return values | {"slots": len(link.samples), "every": link.sample_every}
