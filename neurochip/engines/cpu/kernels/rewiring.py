"""The attempts at rewiring one run of cells, in the order of SpiNNaker's firmware."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy import int32, int64, uint8, uint16, uint32, uint64

from neurochip.compiler.kiss import draw
from neurochip.compiler.neuron_kernel import Int, scalar
from neurochip.compiler.rewiring import FORMS
from neurochip.compiler.synapse_kernel import Link, SynapseKernel, send
from neurochip.engines.cpu.kernels.cache import c_function
from neurochip.engines.cpu.kernels.intrinsics import array_at
from neurochip.engines.cpu.kernels.records import LINK, SPIKE, record_type
from neurochip.support.arrays import Array

# A run has cells `first` to `last` of a population of `size`. Its `words` are two generators: one
# that every run has alike, and its own. `heard` holds the spikes of the last two steps.
RUN = record_type(
    int64,
    "first last size slots attempts period remembered repeats overlaps row_room table words "
    "heard copies projections projection_count arrivals arrival_count",
)
# One projection's synapses onto a run.
PROJECTION = record_type(
    int64,
    "synapses rows senders senders_run templates template_count chances chance_count weak strong "
    "grid_rows grid_columns per_column columns column changed",
    ("threshold", np.float64),
)
# Cells `first` to `last` of a source, whose cell 0 has the number `offset` in the network. `counts`
# says how often a spike of each is remembered. `projection` is -1 if it does not rewire.
ARRIVAL = record_type(int64, "first last offset projection counts")
_SHARED, _OWN = 0, 4


@scalar
def _below(most: Int, words: Array, at: Int) -> Int:
    return int64(uint64(most) * uint64(draw(words, at)) >> uint64(32))


@scalar
def _squared_distance(own: Any, pre: Int, post: Int) -> Int:
    pre_row, post_row = pre * own.per_column >> 32, post * own.per_column >> 32
    down = abs(pre_row - post_row) * (own.grid_rows > 1)
    across = abs(pre - post - (pre_row - post_row) * own.grid_columns) * (own.grid_columns > 1)
    down -= own.grid_rows * (down > own.grid_rows >> 1)
    across -= own.grid_columns * (across > own.grid_columns >> 1)
    return down * down + across * across


@scalar
def _partner(run: Any, projections: Any, words: Array, step: Int) -> tuple[Int, Int]:
    """The number of a projection, or -1, and one of its sources."""
    if run.remembered:
        heard = array_at(_heard(run, step - 1), 2 + 2 * run.remembered, int32)
        if not heard[0]:
            return int64(-1), int64(0)
        at = 2 + 2 * _below(heard[0], words, _OWN)
        return int64(heard[at]), int64(heard[at + 1])
    which = _below(run.projection_count, words, _OWN)
    own = projections[which]
    first = max(_below(own.senders, words, _OWN) - 1, 0) // own.senders_run * own.senders_run
    return which, first + _below(min(own.senders_run, own.senders - first), words, _OWN)


@scalar
def _heard(run: Any, step: Int) -> Int:
    """The address of a count, a spare word, and then a projection and a source for each spike."""
    return run.heard + 4 * (2 + 2 * run.remembered) * (step & 1)


@scalar
def _remember(run: Any, fired: Array, step: Int) -> None:
    """As in the firmware, a step without spikes keeps those of two steps before."""
    heard, count = array_at(_heard(run, step), 2 + 2 * run.remembered, int32), 0
    for source in array_at(run.arrivals, run.arrival_count, ARRIVAL):
        counts = array_at(source.counts, source.last, uint8)
        for spike in fired:
            cell = spike.neuron - source.offset
            if source.first <= cell < source.last:
                for _ in range(min(spike.count * counts[cell], run.remembered - count)):
                    heard[2 + 2 * count], heard[3 + 2 * count] = source.projection, cell
                    count += 1
    if count:
        heard[0] = count


@cache
def rewirer_of(synapse: np.dtype, by_eligibility: bool) -> Any:
    """A C function (job, step, spikes), for a job whose `constant` is a `RUN`."""
    has_source = "pre" in (synapse.names or ())
    set_source = _set_source if has_source else _leave
    strength = _eligibility if by_eligibility else _weight

    @scalar
    def store(own: Any, pre: Int, row: Array, length: Int) -> None:
        rows = array_at(own.rows, own.senders + 1, uint32)
        start, stop, end = int64(rows[pre]), int64(rows[pre + 1]), int64(rows[own.senders])
        growth = start + length - stop
        synapses = array_at(own.synapses, end + length, synapse)
        if growth > 0:
            for at in range(end - 1, stop - 1, -1):
                synapses[uint64(at + growth)] = synapses[uint64(at)]
        elif growth < 0:
            for at in range(stop, end):
                synapses[uint64(at + growth)] = synapses[uint64(at)]
        for k in range(length):
            synapses[start + k] = row[k]
        for later in range(uint64(pre + 1), uint64(own.senders + 1)):
            rows[later] += uint32(growth)
        own.changed = 1

    @scalar
    def attempt(run: Any, chosen: Any, row: Array, words: Array) -> None:
        """Works on `row`, the copy that was fetched when the slot was `chosen`."""
        which, pre, post, slot, taken, length = chosen
        own = array_at(run.projections, run.projection_count, PROJECTION)[which]
        table = array_at(run.table, 2 * slot + 2, int32)
        at = 0
        while at < length and row[at].post != post:
            at += 1
        if taken:
            if at == length:
                return
            chance = own.weak if strength(row[at]) < own.threshold else own.strong
            if draw(words, _OWN) > chance:
                return
            row[at], length = row[length - 1], length - 1
            table[2 * slot] = -1
        else:
            if length >= run.slots or (at < length and not run.repeats):
                return
            distance, chances = (
                _squared_distance(own, pre, post),
                array_at(own.chances, own.chance_count, uint16),
            )
            if distance >= own.chance_count:
                return
            if _below(FORMS, words, _OWN) > chances[distance]:
                return
            templates = array_at(own.templates, own.template_count, synapse)
            row[length] = templates[_below(own.template_count, words, _OWN)]
            row[length].post = post
            set_source(row[length], pre)
            table[2 * slot], table[2 * slot + 1], length = which, pre, length + 1
        store(own, pre, row, length)

    @scalar
    def sort_columns(run: Any, own: Any) -> None:
        count = array_at(own.rows, own.senders + 1, uint32)[own.senders]
        synapses = array_at(own.synapses, count, synapse)
        columns = array_at(own.columns, run.last - run.first + 1, uint32)
        column = array_at(own.column, count, uint32)
        for k in range(columns.size):
            columns[k] = 0
        for at in range(count):
            columns[synapses[at].post - run.first] += 1
        for k in range(1, columns.size):
            columns[k] += columns[k - 1]
        for at in range(int64(count) - 1, -1, -1):
            cell = synapses[at].post - run.first
            columns[cell] -= 1
            column[columns[cell]] = at

    @scalar
    def rewire(address: int, step: int, spikes: int) -> int:
        job = array_at(address, 1, LINK)[0]
        run = array_at(job.constant, 1, RUN)[0]
        words = array_at(run.words, 8, uint32)
        projections = array_at(run.projections, run.projection_count, PROJECTION)
        table = array_at(run.table, 2 * run.size * run.slots, int32)
        copies = array_at(run.copies, 2 * run.row_room, synapse)
        left = run.attempts * ((step + 1) % run.period == 0)
        nothing: Any = (int64(-1), int64(0), int64(0), int64(0), False, int64(0))
        waiting, turn = nothing, 0
        while left or waiting[0] >= 0:
            chosen = nothing
            while left and chosen[0] < 0 and (run.overlaps or waiting[0] < 0):
                left -= 1
                post = _below(run.size, words, _SHARED)
                if run.first <= post < run.last:
                    slot = post * run.slots + _below(run.slots, words, _OWN)
                    which, pre = int64(table[2 * slot]), int64(table[2 * slot + 1])
                    taken = which >= 0
                    if not taken:
                        which, pre = _partner(run, projections, words, step)
                    if which >= 0:
                        own = projections[which]
                        rows = array_at(own.rows, own.senders + 1, uint32)
                        start, length = int64(rows[pre]), int64(rows[pre + 1]) - int64(rows[pre])
                        synapses = array_at(own.synapses, start + length, synapse)
                        for k in range(length):
                            copies[turn * run.row_room + k] = synapses[start + k]
                        chosen = which, pre, post, slot, taken, length
            turn = 1 - turn
            if waiting[0] >= 0:
                attempt(run, waiting, copies[turn * run.row_room :], words)
            waiting = chosen
        for own in projections:
            if own.changed and own.columns:
                sort_columns(run, own)
            own.changed = 0
        if run.remembered:
            _remember(run, array_at(job.fired, spikes, SPIKE), step)
        return 0

    return c_function(f"rewire{strength.__name__}", rewire)


@scalar
def _weight(synapse: Any) -> Any:
    return synapse.weight


@scalar
def _eligibility(synapse: Any) -> Any:
    return synapse.eligibility


@scalar
def _set_source(synapse: Any, pre: Int) -> None:
    synapse.pre = pre


@scalar
def _leave(synapse: Any, pre: Int) -> None:
    return


@scalar
def _deliver(link: Link) -> None:
    for spike in link.pre_spikes:
        for at in range(link.rows[spike.neuron], link.rows[spike.neuron + 1]):
            synapse = link.synapses[uint64(at)]
            send(link, synapse, synapse.weight * spike.count)


@cache
def fixed_weights(weight: Any) -> SynapseKernel:
    return SynapseKernel("fixed_weights", _deliver, {"weight": weight})


@cache
def for_rewiring(rule: SynapseKernel, own_spikes_in_turn: bool) -> SynapseKernel:
    """With a field `steps` for the whole delay, of which a rule may keep only a part.

    A synapse core that hears its own cells lists each one's spike as it takes that cell's row.
    """
    update = rule.update
    assert update

    @scalar
    def in_turn(link: Link) -> None:
        spikes, pres = link.post_spikes, link.pre_spikes
        before = 0
        for spike in pres:
            before += spike.neuron < link.first
        for k in range(spikes.size + 2):
            own = spikes[min(k, spikes.size) : k + 1]
            others = pres[:before] if k == spikes.size else pres[before + spikes.size :]
            doses = link.reward.size * (k == spikes.size)
            part = Link(
                link.step, link.constant, link.table, link.shared, link.key,
                own if k < spikes.size else others, own, link.first, link.last, link.pres,
                link.posts, link.synapses, link.rows, link.columns, link.column,
                link.reward[:doses], link.punishment[:doses], link.inputs, link.ring, link.filled,
            )  # fmt: skip
            update(part)

    name, chosen = (f"{rule.name}_in_turn", in_turn) if own_spikes_in_turn else (rule.name, update)
    return replace(rule, name=name, update=chosen, synapse={**rule.synapse, "steps": np.uint16})
