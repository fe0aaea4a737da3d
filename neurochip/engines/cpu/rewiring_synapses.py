"""The state of one projection whose synapses form and vanish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Pathway
from neurochip.compiler.kiss import seed_words
from neurochip.compiler.rewired_pathways import (
    first_synapses,
    in_order_of_arrival,
    one_unit,
    removal_of,
    rewired_onto,
)
from neurochip.compiler.rewiring import first_slots, grid_of
from neurochip.compiler.synapse_kernel import Plastic
from neurochip.engines.cpu.bands import Carriage
from neurochip.engines.cpu.cells import Inexact, is_whole
from neurochip.engines.cpu.kernels.links import synapse_record
from neurochip.engines.cpu.kernels.records import LINK
from neurochip.engines.cpu.kernels.rewiring import (
    ARRIVAL,
    PROJECTION,
    RUN,
    fixed_weights,
    for_rewiring,
    rewirer_of,
)
from neurochip.engines.cpu.layout import Layout
from neurochip.engines.cpu.plastic_synapses import PlasticSynapses, records_of
from neurochip.model.connectivity import Synapses
from neurochip.model.rewired_synapses import RewiredSynapses
from neurochip.support.arrays import Array, require_within
from neurochip.support.errors import Refusal
from neurochip.support.memory import require_memory
from neurochip.support.mpi import world


class RewiringSynapses(PlasticSynapses):
    """Each run of targets has synapses and rows of its own, as a chip's core has.

    The first such projection onto a population also holds what they share: the slots, the random
    generators, and the spikes that were last heard.
    """

    state = (*PlasticSynapses.state, "_rows", "_columns", "_column", "_slots", "_words", "_heard")

    def __init__(
        self,
        pathway: Pathway,
        circuit: Circuit,
        layout: Layout,
        number: Any,
        carriage: Carriage | None,
    ) -> None:
        part = pathway.projection
        assert pathway.rewiring and part.rewiring
        self._plan, self._rewiring, self._circuit = pathway.rewiring, part.rewiring, circuit
        fixed = Plastic(fixed_weights(np.uint16 if number is np.int32 else np.float64))
        in_turn = bool(self._plan.on_firmware and pathway.plastic and part.pre == part.post)
        plastic = pathway.plastic or fixed
        plastic = replace(plastic, rule=for_rewiring(plastic.rule, in_turn))
        super().__init__(pathway, circuit, layout, number, carriage, plastic)
        together = rewired_onto(circuit, part.post)
        self.leads = together[0] is pathway
        size, runs = self.post.population.size * self.leads, len(self._runs) * self.leads
        firsts = [first_synapses(own) for own in together]
        self._slots = first_slots(firsts, self.posts.size, int(part.rewiring.slots))[:size]
        shared, *own = seed_words(self._plan.seed, 1 + runs).reshape(-1, 4)
        self._words = np.array([[*shared, *words] for words in own], np.uint32)
        self._heard = np.zeros((runs, 2, 2 + 2 * self._rewiring.buffered_spikes), np.int32)

    def _arrange(self, layout: Layout, carriage: Carriage | None) -> int:
        plan, slots = self._plan, int(self._rewiring.slots)
        senders, size = self.pre_span.stop - self.pre_span.start, self.post.population.size
        self._runs = [(x, min(x + plan.run, size)) for x in range(0, size, plan.run)]
        self._require_carried(carriage, senders)
        whole = self.pathway.synapses.gather()
        records = np.zeros(whole.pre.size, synapse_record(self.rule))
        self._write(records, slice(None), whole, np.arange(records.size))
        records["steps"] = whole.delay - self.pathway.added_step
        self._templates = records[-plan.templates :].copy()
        self._chances = np.array(plan.chances, np.uint16)
        pre, post, weight, delay = (column[: plan.first] for column in whole)
        order = np.lexsort((weight, delay, post, pre, post // plan.run))
        sizes = np.zeros((len(self._runs), senders + 1), np.int64)
        np.add.at(sizes, (post // plan.run, pre + 1), 1)
        self._rows = sizes.cumsum(axis=1).astype(np.uint32)
        self._row_room = max(int(sizes.max()), slots)
        # The firmware's lost changes can leave more synapses than there are slots.
        room = plan.first + senders * slots if plan.on_firmware else plan.run * slots
        why = f"The rows of {self.pathway.projection}"
        needed = len(self._runs) * room * records.itemsize
        require_memory(needed, "the network", why, "Give it fewer slots or sources.")
        self.synapses = np.zeros((len(self._runs), room), records.dtype)
        self.synapses[np.arange(room) < self._rows[:, -1:]] = records[order]
        self._columns = np.zeros((len(self._runs), plan.run + 1), np.uint32)
        self._column = np.zeros((len(self._runs), room * self.rule.by_column), np.uint32)
        return len(self._runs)

    def _require_carried(self, carriage: Carriage | None, senders: int) -> None:
        pre, run = np.divmod(np.arange(senders * len(self._runs), dtype=np.int32), len(self._runs))
        every = Synapses(pre, run * self._plan.run, *np.ones((2, pre.size), np.uint16))
        if carriage and self._plan.on_firmware and (carriage(self.pathway, every) != 1).any():
            cause = "The routing tables do not bring each source's spikes once to each core."
            raise Refusal(f"{self.pathway.projection} cannot rewire", cause, "Compile it again.")

    def _own_runs(self, cells: slice) -> Iterator[tuple[int, int, int]]:
        """The number, first and last cell of each run that starts among these cells."""
        for k, (first, last) in enumerate(self._runs):
            if cells.start <= first < cells.stop:
                yield k, first, last

    @property
    def degrees(self) -> Array:  # type: ignore[override]
        """As the synapses stand now, so a count of events from them is close, and not exact."""
        own = [k for k, _, _ in self._own_runs(self._own)]
        counts = np.diff(self._rows[own].astype(np.int64), axis=1).sum(axis=0)
        return np.stack([counts, counts, 0 * counts])

    def _parts(self, shard: int, cells: slice) -> Iterator[tuple[int, int, int, dict[str, int]]]:
        for k, first, last in self._own_runs(cells):
            addresses = {
                "synapses": self.synapses[k].ctypes.data,
                "rows": self._rows[k].ctypes.data,
                # A rule indexes these by cells of the whole population.
                "columns": self._columns[k].ctypes.data - first * self._columns.itemsize,
                "column": self._column[k].ctypes.data,
            }
            yield k, first, last, addresses

    def attempts(
        self, together: Sequence["RewiringSynapses"], shard: int, layout: Layout, fired: Array
    ) -> tuple[Array, list[Array]]:
        """The jobs that rewire all of them, and the arrays that those hold the addresses of."""
        plan, rule, held = self._plan, self._rewiring, []
        runs = list(self._own_runs(self._cells_of(shard, layout)))
        jobs, room = np.zeros(len(runs), LINK), max(x._row_room for x in together)
        by_eligibility = plan.on_firmware and "eligibility" in self.rule.synapse
        for job, (k, first, last) in zip(jobs, runs, strict=True):
            projections = np.concatenate([x._described(k) for x in together])
            arrivals, counts = self._arrivals(together, first, last, layout)
            arrays = {"table": self._slots, "words": self._words[k], "heard": self._heard[k]}
            arrays |= {"projections": projections, "arrivals": arrivals}
            arrays["copies"] = np.zeros(2 * room, self.synapses.dtype)
            run = records_of(
                RUN,
                1,
                {name: array.ctypes.data for name, array in arrays.items()}
                | {"first": first, "last": last, "size": self.posts.size, "row_room": room}
                | {
                    "slots": rule.slots,
                    "repeats": rule.repeats,
                    "remembered": self._rewiring.buffered_spikes,
                }
                | {"attempts": plan.attempts, "period": plan.period, "overlaps": plan.on_firmware}
                | {"projection_count": projections.size, "arrival_count": arrivals.size},
            )
            job["function"] = rewirer_of(self.synapses.dtype, by_eligibility).address
            job["constant"], job["fired"] = run.ctypes.data, fired.ctypes.data
            held += [run, *arrays.values(), *counts]
        return jobs, held

    def _described(self, run: int) -> Array:
        plan, (rows, columns) = self._plan, grid_of(self._rewiring)
        arrays = {"synapses": self.synapses[run], "rows": self._rows[run]}
        arrays |= {"templates": self._templates, "chances": self._chances}
        if self.rule.by_column:
            arrays |= {"columns": self._columns[run], "column": self._column[run]}
        whole = self.synapses.dtype["weight"].kind != "f"
        return records_of(
            PROJECTION,
            1,
            {name: array.ctypes.data for name, array in arrays.items()}
            | removal_of(self.pathway, self.post, whole)._asdict()
            | {
                "senders": self.pres.shape[1],
                "senders_run": plan.senders_runs[self.pathway.projection.pre],
                "changed": 1,
            }
            | {"template_count": plan.templates, "chance_count": plan.chances.size}
            | {"grid_rows": rows, "grid_columns": columns, "per_column": plan.per_column},
        )

    def _arrivals(
        self, together: Sequence["RewiringSynapses"], first: int, last: int, layout: Layout
    ) -> tuple[Array, list[Array]]:
        """The spikes that a run remembers, in their order, and the counts that those point to."""
        own, others, held = [], [], []
        label, rewired = self.pathway.projection.post, [x.pathway for x in together]
        for pathway in (
            in_order_of_arrival(self._circuit, label) if self._rewiring.buffered_spikes else ()
        ):
            source = self._circuit.groups[pathway.projection.pre].population
            # A core hears all the spikes of a sending core, or none.
            run = self._plan.senders_runs.get(source.label, source.size)
            counts = np.full(-(-source.size // run), bool(pathway.rewiring), np.uint8)
            for block in () if pathway.rewiring else pathway.synapses.without("weight").blocks():
                counts[block.pre[(block.post >= first) & (block.post < last)] // run] = 1
            counts = counts[np.arange(source.size) // run]
            # A deployed source has a second row beside one that learns.
            if self._plan.on_firmware and pathway.plastic and not pathway.modulates:
                counts *= 1 if source.cell.receptors else 2
            which = rewired.index(pathway) if pathway.rewiring else -1
            rest = layout.first[source.label], which, counts.ctypes.data
            held.append(counts)
            if source.label == label:
                own.append((first, last, *rest))
                others += [(0, first, *rest), (last, source.size, *rest)]
            else:
                others.append((0, source.size, *rest))
        return np.array(own + others, ARRIVAL), held

    def weights(self, step: int, dt: float) -> RewiredSynapses:
        own = np.zeros(len(self._runs), bool)
        own[[k for k, _, _ in self._own_runs(self._own)]] = True
        sizes = world().summed(np.diff(self._rows.astype(np.int64), axis=1) * own[:, None])
        totals = sizes.sum(axis=1)
        records = np.zeros(totals.sum(), self.synapses.dtype)
        used = np.arange(totals.max()) < (totals * own)[:, None]
        records[np.repeat(own, totals)] = self.synapses[:, : totals.max()][used]
        pre = np.repeat(np.tile(np.arange(sizes.shape[1]), len(sizes)), sizes.ravel())
        post, raw, delay = (world().summed(records[x].copy()) for x in ("post", "weight", "steps"))
        sign = self.post.population.cell.inputs[self.pathway.receptor].sign
        return RewiredSynapses.of(pre, post, raw, delay, sign * self._unit(), step, dt)

    def field(self, name: str) -> Array:
        cause, remedy = "Its synapses rewire.", "Read its weights."
        raise Refusal(f"cannot read {name} of {self.pathway.projection}", cause, remedy)

    def _unit(self) -> float:
        return one_unit(self.pathway, self.post) * self.plastic.weight_step

    def carry_over(self, old: PlasticSynapses, exactly: bool) -> None:
        assert isinstance(old, RewiringSynapses)
        if (
            old._runs != self._runs
            or not old._plan.senders_runs.items() <= self._plan.senders_runs.items()
        ):
            cause = "A change of the network's delays would split its cells otherwise."
            remedy = "Reset the network first, or make those projections before the first run."
            raise Refusal(f"{self.pathway.projection} cannot go on rewiring", cause, remedy)
        for name in set(self.state) - {"ring", "filled"}:
            getattr(self, name)[...] = getattr(old, name)
        weight = old.synapses["weight"] * (old._unit() / self._unit())
        if (kind := self.synapses.dtype["weight"]).kind != "f":
            if weight.max() > np.iinfo(kind).max or (exactly and not is_whole(weight)):
                part = self.pathway.projection
                raise Inexact(f"the weights of {part} do not fit their new scales")
            weight = np.rint(weight)
        self.synapses["weight"] = weight

    def validate(self) -> None:
        """Of a state that was read from a file: every number that indexes or loops."""
        sizes, room = np.diff(self._rows.astype(np.int64), axis=1), self.synapses.shape[1]
        require_within("start of the rows", self._rows[:, 0], 0, 0)
        require_within("length of a row", sizes, 0, self._row_room)
        require_within("end of the rows", self._rows[:, -1], 0, room)
        for k, (first, last) in enumerate(self._runs):
            used = self.synapses[k, : self._rows[k, -1]]
            require_within("target of a synapse", used["post"], first, last - 1)
            require_within("delay", used["delay"], 1, self.pathway.stats.longest_delay)
            if "pre" in (used.dtype.names or ()):
                require_within("source of a synapse", used["pre"], 0, sizes.shape[1] - 1)
            if self.rule.check_state:
                self.rule.check_state(used, self.pres[k], self.posts)
        together = rewired_onto(self._circuit, self.pathway.projection.post)
        senders = [self._circuit.groups[x.projection.pre].population.size for x in together]
        require_within("number of spikes", self._heard[..., 0], 0, self._rewiring.buffered_spikes)
        for which, pre in (x.reshape(-1, 2).T for x in (self._slots, self._heard[..., 2:])):
            require_within("projection of a slot", which, -1, len(together) - 1)
            require_within(
                "source of a slot", pre, -1 * (which < 0), np.r_[senders, 2**31][which] - 1
            )


def attempt_jobs(
    links: Sequence[PlasticSynapses], shard: int, layout: Layout, fired: Array
) -> tuple[list[Array], list[Array]]:
    """A shard's jobs that rewire, which come before all that deliver, and the arrays they need."""
    rewiring = [x for x in links if isinstance(x, RewiringSynapses)]
    jobs: list[Array] = []
    held: list[Array] = []
    for lead in (x for x in rewiring if x.leads):
        together = [x for x in rewiring if x.post is lead.post]
        own, arrays = lead.attempts(together, shard, layout, fired)
        jobs.append(own)
        held += arrays
    return jobs, held
