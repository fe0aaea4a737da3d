"""Many samples, one after another, each from the same state."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from neurochip.engines.cpu.kernels.cache import kernel
from neurochip.engines.cpu.kernels.intrinsics import address_of, array_at, call, nonzero_lanes
from neurochip.engines.cpu.kernels.loop import LoopArrays, advance
from neurochip.engines.cpu.kernels.records import ALL_LANES, LANES
from neurochip.support.arrays import Array


class Round(NamedTuple):
    """Samples of one length, and room for what they give. Most arrays have a row for each."""

    restores: Array  # rows of a state's address, that of its first value, and its bytes
    listed: Array  # the spikes and the pokes that every sample gets
    pokes: Array
    spikes: Array  # by step and channel, for the neurons from `entry` on; a block more may be read
    entry: int
    drives: Array  # by step, for each of the `addresses`
    addresses: Array
    steps: int
    opens: int  # the answer is that of the steps from `opens` on, one for each of the sample's
    exit: int
    answers: Array  # spike counts of the neurons from `exit` on
    course: Array  # by step, what the probes read after it
    columns: Array  # each neuron's place in `counts`, or -1
    counts: Array
    kept: Array  # whether a neuron's spikes go to `log`
    log: Array  # rows of sample, step, neuron and count


@kernel
def _restore(restores: Array) -> None:
    for part in range(restores.shape[0]):
        size = restores[part, 2]
        state = array_at(restores[part, 0], size, np.uint8)
        first = array_at(restores[part, 1], size, np.uint8)
        for at in range(size):
            state[at] = first[at]


@kernel
def _list(listed: Array, fixed: Array, at: int, row: Array, entry: int, step: int) -> int:
    """List a step's spikes by neuron, as a single run does. Returns the next place in `fixed`."""
    used = 0
    while at < fixed.size and fixed[at].step == step and fixed[at].neuron < entry:
        listed[used] = fixed[at]
        used, at = used + 1, at + 1
    for first in range(0, row.size, LANES):
        lanes = nonzero_lanes(row, first)
        lanes &= ALL_LANES >> np.uint64(max(first + LANES - row.size, 0))
        while lanes:
            channel, spike = first + trailing_zeros(np.int64(lanes)), listed[np.uint64(used)]
            spike.step, spike.neuron, spike.count = step, entry + channel, row[np.uint64(channel)]
            used, lanes = used + 1, lanes & lanes - np.uint64(1)
    while at < fixed.size and fixed[at].step == step:
        listed[used] = fixed[at]
        used, at = used + 1, at + 1
    listed[used].step = -1
    return at


@kernel
def run_samples(memory: LoopArrays, batch: Round, most: Any) -> int:
    """Returns the length of the log."""
    listed, pokes, log, shard = memory.listed, memory.pokes, memory.log, memory.shards[0]
    length, outputs, logged = batch.spikes.shape[1], batch.answers.shape[1], 0
    for sample in range(batch.spikes.shape[0]):
        _restore(batch.restores)
        next_listed = next_poke = 0
        for step in range(batch.steps):
            row = batch.spikes[sample, min(step, length - 1)]
            row = row[: row.size if step < length else 0]
            next_listed = _list(listed, batch.listed, next_listed, row, batch.entry, step)
            due = 0
            while next_poke < batch.pokes.size and batch.pokes[next_poke].step == step + 1:
                pokes[due] = batch.pokes[next_poke]
                due, next_poke = due + 1, next_poke + 1
            pokes[due].step = -1
            for k in range(batch.addresses.size):
                word = array_at(batch.addresses[k], 1, memory.inputs.dtype)
                word[0] = batch.drives[sample, step, k]

            advance(memory, np.int64(0), step, step + 1, most)

            if 0 < step - batch.opens <= length:
                for k in range(memory.columns.size):
                    batch.course[sample, step - batch.opens - 1, k] = memory.samples[0, k]
            answering = 0 <= step - batch.opens < length
            for k in range(shard.logged):
                neuron, count = log[k].neuron, log[k].count
                if answering and 0 <= neuron - batch.exit < outputs:
                    batch.answers[sample, neuron - batch.exit] += count
                if batch.columns[neuron] >= 0:
                    batch.counts[sample, batch.columns[neuron]] += count
                if batch.kept[neuron]:
                    line = batch.log[logged]
                    line[0], line[1], line[2], line[3] = sample, step, neuron, count
                    logged += 1
        if memory.columns.size and batch.opens + length == batch.steps:
            # A probe reads at the start of a step, so the last sample takes one more sweep.
            for job in range(memory.jobs.size):
                events = address_of(memory.events, 0)
                call(memory.jobs[job].sweep, address_of(memory.jobs, job), batch.steps, events)
            for k in range(memory.columns.size):
                batch.course[sample, length - 1, k] = memory.seen[memory.columns[k]]
    return logged
