"""One step of an imperfect machine, which the step loop calls as it does a synapse rule."""

from functools import cache
from typing import Any

import numpy as np
from numpy import int64, uint64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.compiler.synapse_kernel import mixed
from neurochip.engines.cpu.imperfect import clocks, records
from neurochip.engines.cpu.imperfect.delivery import (
    handle,
    learn,
    pass_on,
    slot_of,
    sort_heard,
    tally,
)
from neurochip.engines.cpu.imperfect.records import DROPPED, PACKETS, MachineArrays
from neurochip.engines.cpu.kernels.cache import c_function
from neurochip.engines.cpu.kernels.intrinsics import array_at
from neurochip.engines.cpu.kernels.records import LINK, SPIKE
from neurochip.support.arrays import Array

_GOLDEN = 0x9E3779B97F4A7C15


@scalar
def _machine_at(address: int) -> MachineArrays:
    at = array_at(address, 1, records.ADDRESSES)[0]
    return MachineArrays(
        array_at(at.setup, at.setup_size, records.SETUP),
        array_at(at.cores, at.cores_size, records.CORE),
        array_at(at.members, at.members_size, np.int64),
        array_at(at.keys, at.keys_size, records.KEY),
        array_at(at.streams, at.streams_size, np.int64),
        array_at(at.receivers, at.receivers_size, records.RECEIVER),
        array_at(at.rows, at.rows_size, records.ROW),
        array_at(at.synapses, at.synapses_size, records.SYNAPSE),
        array_at(at.digest, at.digest_size, np.uint64),
        array_at(at.ring, at.ring_size, np.int32),
        array_at(at.held, at.held_size, np.uint8),
        array_at(at.holds, at.holds_size, np.uint8),
        array_at(at.clocks, at.clocks_size, records.CLOCK),
        array_at(at.outbox, at.outbox_size, records.PACKET),
        array_at(at.queue, at.queue_size, records.PACKET),
        array_at(at.tallies, at.tallies_size, np.int64),
        array_at(at.inputs, at.inputs_size, np.int32),
        array_at(at.plastic, at.plastic_size, records.PLASTIC),
        array_at(at.heard, at.heard_size, records.HEARD),
        array_at(at.order, at.order_size, np.int64),
        array_at(at.listing, at.listing_size, SPIKE),
        array_at(at.senders, at.senders_size, np.int64),
        array_at(at.log, at.log_size, records.HANDLED),
        array_at(at.used, at.used_size, np.int64),
    )


@scalar
def _stir(machine: MachineArrays, spikes: Array, step: int) -> None:
    """Drops are drawn from the spikes so far, so that the samples of a batch get different ones."""
    digest = mixed(machine.digest[0] + uint64(machine.setup[0].key) + uint64(step))
    for spike in spikes:
        digest += mixed(uint64(_GOLDEN) * uint64(spike.neuron + 1))
    machine.digest[0] = digest


@scalar
def _list_keys(machine: MachineArrays, spikes: Array, step: int) -> int:
    """List what is to be sent in this step: its spikes, and what the delay cores let go."""
    listing, used, neurons = machine.listing, 0, machine.setup[0].neurons
    for spike in spikes:
        listing[used].neuron, listing[used].count = spike.neuron, spike.count
        used += 1
    if not machine.members.size:
        return used
    for at, core in enumerate(machine.cores):
        for stage in range(1, core.stages + 1):
            came = step - stage * core.slots
            holds = machine.holds[slot_of(machine.holds, machine.cores.size, came) :]
            if not holds[at]:
                continue
            held = machine.held[slot_of(machine.held, machine.members.size, came) :]
            for member in range(core.first, core.first + core.size):
                if held[member]:
                    listing[used].neuron = stage * neurons + machine.members[member]
                    listing[used].count = held[member]
                    used += 1
            if stage == core.stages:
                holds[at] = 0
                held[core.first : core.first + core.size] = 0
    return used


@scalar
def _send(machine: MachineArrays, key: int, count: int, sent: int, step: int, now: int) -> None:
    """Take a packet to each core that the tables lead it to, unless it is dropped on its way."""
    setup, stream = machine.setup[0], machine.keys[key].stream
    drawn = mixed(machine.digest[0] + (uint64(sent) << uint64(32)) + uint64(key))
    for entry in range(machine.streams[stream], machine.streams[stream + 1]):
        receiver = machine.receivers[entry]
        core = machine.cores[receiver.core]
        tally(machine, core, PACKETS, 1)
        if int64(mixed(drawn + uint64(_GOLDEN) * uint64(entry)) >> uint64(11)) < setup.threshold:
            tally(machine, core, DROPPED, 1)
        elif setup.period:
            clocks.work_off(machine, receiver.core, now, step)
            clocks.enqueue(machine, key, entry, count * receiver.copies, sent, now)
        else:
            handle(machine, key, receiver, count * receiver.copies, sent, step)


@scalar
def _send_in_time(machine: MachineArrays, listed: Array, step: int) -> None:
    """Times count from the start of the step, so that no run is too long for them."""
    period, senders = machine.setup[0].period, 0
    for at in range(machine.cores.size):
        clocks.begin_step(machine, at)
    for spike in listed:
        clocks.post(machine, spike.neuron, spike.count, step)
    for at, clock in enumerate(machine.clocks):
        machine.senders[senders] = at
        senders += clock.sent_head < clock.sent_tail
    while True:
        sender, now = clocks.next_sender(machine, senders, period)
        if sender < 0:
            break
        packet = clocks.take_sent(machine, sender)
        _send(machine, packet.key, packet.count, packet.step, step, now)
    for at in range(machine.cores.size):
        clocks.end_step(machine, at, period, step)


@scalar
def _advance(address: int, step: int, fired: int) -> int:
    job = array_at(address, 1, LINK)[0]
    machine, spikes = _machine_at(job.constant), array_at(job.fired, fired, SPIKE)
    machine.used[0] = 0
    _stir(machine, spikes, step)
    listed = machine.listing[: _list_keys(machine, spikes, step)]
    if machine.setup[0].period:
        _send_in_time(machine, listed, step)
    else:
        for spike in listed:
            _send(machine, spike.neuron, spike.count, step, step, 0)
    sort_heard(machine)
    for plastic in machine.plastic:
        learn(machine, plastic, spikes, step)
    pass_on(machine, step)
    return 0


@cache
def machine_step() -> Any:
    """A C function (job, step, how many spikes the loop has listed)."""
    return c_function("imperfect_machine", _advance)
