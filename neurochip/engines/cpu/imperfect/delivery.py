"""What a core does with a packet, as sPyNNaker's firmware does it.

The firmware takes a packet's lateness off each delay, and skips a synapse whose delay is then
over. It stores a delay as long as its ring as 0, and that one is never skipped.
"""

from typing import Any

import numpy as np
from numpy import int64, uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.compiler.synapse_kernel import SUMMED_MOST
from neurochip.engines.cpu.imperfect.records import COLOURS, LATE, MISSED, TALLIES, MachineArrays
from neurochip.engines.cpu.kernels.intrinsics import array_at, call
from neurochip.engines.cpu.kernels.records import LINK
from neurochip.engines.cpu.kernels.sorting import sort_keys
from neurochip.support.arrays import Array

_TALLIES = len(TALLIES)
_MOST_HELD = 255


@scalar
def tally(machine: MachineArrays, core: Any, kind: int, count: int) -> None:
    machine.tallies[core.population * _TALLIES + kind] += count


@scalar
def slot_of(ring: Array, width: int, step: int) -> int:
    """Where a step's part of a ring starts. The ring's steps are a power of two."""
    return (step & (ring.size // width - 1)) * width


@scalar
def _add(sums: Array, at: Any, amount: int) -> None:
    sums[uint64(at)] = min(sums[uint64(at)] + amount, SUMMED_MOST)


@scalar
def handle(
    machine: MachineArrays, key: int, receiver: Any, count: int, sent: int, step: int
) -> None:
    """Let a core take, in `step`, a packet that stands for `count` spikes."""
    core, lateness = machine.cores[receiver.core], (step - sent) & (COLOURS - 1)
    if step != sent:
        tally(machine, core, LATE, 1)
    if machine.used[1] < machine.log.size:
        line = machine.log[machine.used[1]]
        line.key, line.core, line.count, line.sent, line.step = (
            key,
            receiver.core,
            count,
            sent,
            step,
        )
        machine.used[1] += 1
    if receiver.row < 0:
        return
    if core.stages:
        # The firmware adds the lateness where it should take it off, which doubles it.
        held, holds, came = machine.held, machine.holds, step + lateness
        at = slot_of(held, machine.members.size, came) + core.first + machine.keys[key].member
        held[at] = min(held[at] + count, _MOST_HELD)
        holds[slot_of(holds, machine.cores.size, came) + receiver.core] = 1
        return
    row, ring, width = machine.keys[key].first_row + receiver.row, machine.ring, machine.inputs.size
    mask = machine.setup[0].ring_mask
    for at in range(uint64(machine.rows[row].start), uint64(machine.rows[row + 1].start)):
        synapse = machine.synapses[at]
        delay = int64(synapse.delay)
        if delay <= lateness and delay != core.slots:
            tally(machine, core, MISSED, count)
        else:
            # The next step that reads the place in the core's own ring.
            slot = (step + 1 + ((delay - lateness - 1) & (core.slots - 1))) & mask
            _add(ring, slot * width + synapse.target, synapse.weight * count)
    own = machine.keys[key].core == core.served
    if (own or machine.rows[row].plastic) and machine.used[0] < machine.heard.size:
        heard = machine.heard[machine.used[0]]
        heard.neuron, heard.core, heard.count, heard.lateness = key, receiver.core, count, lateness
        heard.own = own
        machine.used[0] += 1


@scalar
def pass_on(machine: MachineArrays, step: int) -> None:
    """Give the neurons their input for the step after this one."""
    inputs = machine.inputs
    due = machine.ring[(step + 1 & machine.setup[0].ring_mask) * inputs.size :]
    for at in range(uint64(inputs.size)):
        inputs[at] += min(due[at], np.int32(SUMMED_MOST) - inputs[at])
        due[at] = 0


@scalar
def _row_in(machine: MachineArrays, plastic: Any, heard: Any) -> int:
    """The number that a packet has for a projection's rule, or -1 if it is not for that one."""
    core, pre = machine.cores[heard.core], heard.neuron - plastic.pre_first
    if core.population != plastic.population or not 0 <= pre < plastic.pre_size:
        return -1
    return machine.setup[0].neurons + pre * plastic.parts + core.part


@scalar
def _learn_alone(machine: MachineArrays, plastic: Any, heard: Any, row: int, step: int) -> None:
    """Update a row as of the step that its key tells, and deliver what is still in time."""
    job = array_at(plastic.late_job, 1, LINK)[0]
    machine.listing[0].neuron, machine.listing[0].count = row, heard.count
    sent = step - heard.lateness
    call(job.function, plastic.late_job, sent, 1)
    ring = array_at(job.ring, job.slots * job.post_size, np.int32)
    filled = array_at(job.filled, job.slots, np.uint8)
    first = plastic.receptor * machine.setup[0].neurons + job.post_first
    for delay in range(1, job.slots):
        sums = array_at(job.inputs, job.post_size, np.int32)
        if delay > 1:
            if not filled[(sent + delay) & (job.slots - 1)]:
                continue
            filled[(sent + delay) & (job.slots - 1)] = 0
            sums = ring[slot_of(ring, job.post_size, sent + delay) :]
        due = slot_of(machine.ring, machine.inputs.size, sent + delay) + first
        for post in range(job.post_size):
            if delay > heard.lateness:
                _add(machine.ring, due + post, sums[post])
            sums[post] = 0


@scalar
def sort_heard(machine: MachineArrays) -> None:
    """By sender, as on the ideal machine. A rule that draws random numbers feels the order."""
    for at in range(machine.used[0]):
        machine.order[at] = machine.heard[at].neuron << 32 | at
    sort_keys(machine.order, machine.used[0])
    for at in range(machine.used[0]):
        machine.order[at] &= 0xFFFF_FFFF


@scalar
def learn(machine: MachineArrays, plastic: Any, spikes: Array, step: int) -> None:
    """Give a projection's rule the spikes of its targets, and the packets that they heard."""
    listing, order, used = machine.listing, machine.order[: machine.used[0]], 0
    for spike in spikes[: 0 if plastic.apart else spikes.size]:
        listing[used].neuron, listing[used].count = spike.neuron, spike.count
        used += 1
    for at in order:
        packet = machine.heard[at]
        if packet.own and machine.cores[packet.core].population == plastic.population:
            listing[used].neuron, listing[used].count = packet.neuron, packet.count
            used += 1
    fired, in_time = used, True
    for at in order:
        packet = machine.heard[at]
        row = _row_in(machine, plastic, packet)
        if row >= 0:
            listing[used].neuron, listing[used].count = row, packet.count
            used += 1
            # A dose of dopamine counts from the step in which it is handled.
            if packet.lateness and not plastic.modulates:
                in_time = False
    function = array_at(plastic.job, 1, LINK)[0].function
    call(function, plastic.job, step, used if in_time else fired)
    for at in order[: 0 if in_time else order.size]:
        packet = machine.heard[at]
        row = _row_in(machine, plastic, packet)
        if row >= 0:
            _learn_alone(machine, plastic, packet, row, step)
