"""Time within a step: when each core sends its spikes, and when it gets to each packet.

A core handles packets in the order of arrival, and before anything else. It updates its neurons,
and sends their spikes, in the time that is left. A packet takes no time to travel.
"""

from typing import Any

from numpy import int64

from neurochip.compiler.neuron_kernel import scalar
from neurochip.engines.cpu.imperfect.delivery import handle, tally
from neurochip.engines.cpu.imperfect.records import (
    OVERFLOWED,
    OVERRUNS,
    SKIPPED,
    WAITING_STEPS,
    MachineArrays,
)

_MARKS = WAITING_STEPS + 1


@scalar
def begin_step(machine: MachineArrays, at: int) -> None:
    """Give a core a step's work, unless too many steps are waiting."""
    core, clock = machine.cores[at], machine.clocks[at]
    behind = max(clock.end - clock.free, 0)
    clock.skips = clock.marks[clock.taken % _MARKS] > clock.work - behind
    if clock.skips:
        tally(machine, core, SKIPPED, 1)
    elif core.size:
        clock.work += core.step_price
        clock.end = max(clock.end, clock.free) + core.step_price
        clock.marks[clock.taken % _MARKS] = clock.work
        clock.taken += 1
    else:
        # A synapse core has no neurons, and its step takes time from its packets.
        clock.free += core.step_price


@scalar
def post(machine: MachineArrays, key: int, count: int, step: int) -> None:
    """Put a spike of this step in its core's outbox, in the order of the core's neurons."""
    sender = machine.keys[key]
    core, clock = machine.cores[sender.core], machine.clocks[sender.core]
    if clock.skips or clock.sent_tail - clock.sent_head == core.outbox_size:
        return
    outbox = machine.outbox[core.outbox : core.outbox + core.outbox_size]
    time, at = clock.work - core.step_price + sender.offset, clock.sent_tail
    while at > clock.sent_head and outbox[(at - 1) % outbox.size].time > time:
        outbox[at % outbox.size] = outbox[(at - 1) % outbox.size]
        at -= 1
    packet = outbox[at % outbox.size]
    packet.time, packet.key, packet.step, packet.count = time, key, step, count
    clock.sent_tail += 1


@scalar
def _first_out(machine: MachineArrays, at: int) -> Any:
    core = machine.cores[at]
    return machine.outbox[core.outbox + machine.clocks[at].sent_head % core.outbox_size]


@scalar
def next_sender(machine: MachineArrays, senders: int, until: int) -> tuple[int, int]:
    """Of so many listed cores, the one that sends next before `until`, or -1. Also the time."""
    first, time = -1, until
    for at in machine.senders[:senders]:
        clock = machine.clocks[at]
        if clock.sent_head < clock.sent_tail:
            own = clock.end - (clock.work - _first_out(machine, at).time)
            if own < time:
                first, time = at, own
    return first, time


@scalar
def take_sent(machine: MachineArrays, at: int) -> Any:
    packet, clock = _first_out(machine, at), machine.clocks[at]
    clock.sent_head += 1
    clock.end += machine.cores[at].spike_price
    return packet


@scalar
def work_off(machine: MachineArrays, at: int, until: int, step: int) -> None:
    """Handle the packets that a core has finished by a time in this step."""
    core, clock = machine.cores[at], machine.clocks[at]
    while clock.head < clock.tail:
        packet = machine.queue[core.queue + clock.head % core.queue_size]
        if packet.time > until:
            break
        clock.head += 1
        clock.waiting -= packet.count
        receiver = machine.receivers[packet.receiver]
        handle(machine, packet.key, receiver, packet.count, packet.step, step)


@scalar
def enqueue(machine: MachineArrays, key: int, entry: int, count: int, sent: int, now: int) -> None:
    """Each spike of a packet takes a place in the queue, if there is one."""
    receiver = machine.receivers[entry]
    core, clock = machine.cores[receiver.core], machine.clocks[receiver.core]
    kept = min(count, core.queue_size - clock.waiting)
    if kept < count:
        tally(machine, core, OVERFLOWED, 1)
    if kept <= 0:
        return
    price = core.packet_price
    if receiver.row >= 0 and not core.stages:
        row = machine.keys[key].first_row + receiver.row
        size = int64(machine.rows[row + 1].start) - int64(machine.rows[row].start)
        plastic = int64(machine.rows[row].plastic)
        price += core.row_price * (size > 0) + core.synapse_price * (size - plastic)
        price += core.plastic_price * plastic
    clock.free = max(clock.free, now) + kept * price
    if clock.end > now:
        clock.end += kept * price
    packet = machine.queue[core.queue + clock.tail % core.queue_size]
    packet.time, packet.key, packet.step = clock.free, key, sent
    packet.count, packet.receiver = kept, entry
    clock.tail += 1
    clock.waiting += kept


@scalar
def end_step(machine: MachineArrays, at: int, period: int, step: int) -> None:
    """What is left to do counts from the start of the next step."""
    core, clock = machine.cores[at], machine.clocks[at]
    work_off(machine, at, period, step)
    if max(clock.end, clock.free) > period:
        tally(machine, core, OVERRUNS, 1)
    clock.end, clock.free = max(clock.end - period, 0), max(clock.free - period, 0)
    for place in range(clock.head, clock.tail):
        machine.queue[core.queue + place % core.queue_size].time -= period
