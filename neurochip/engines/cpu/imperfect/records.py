"""The memory of an imperfect machine, which Python and its kernel share.

A key is a neuron in a stage of delay: `stage * neurons + neuron`, where stage 0 is its own spike.
"""

from dataclasses import fields
from functools import partial
from typing import NamedTuple

import numpy as np

from neurochip.engines.cpu.kernels.records import record_type
from neurochip.model.imperfections import Faults
from neurochip.support.arrays import Array

# A key carries the last four bits of the step in which it was sent.
COLOURS = 16
# The steps that a core can have waiting, besides the one in hand.
WAITING_STEPS = 15
TALLIES = tuple(field.name for field in fields(Faults))
PACKETS, DROPPED, OVERFLOWED, LATE, MISSED, OVERRUNS, SKIPPED = range(len(TALLIES))


_record = partial(record_type, np.int64)


# A `period` is the nanoseconds of a step, or 0 if time is not followed. A packet is dropped if 53
# random bits are below `threshold`.
SETUP = _record("neurons ring_mask period threshold key")
# `population` is a position in the circuit, and `part` the core's among those of its population.
# A synapse core has no `size`, and the position of the core that it has `served`. Others have -1.
# A delay core has `stages` of `slots` steps, for its `size` neurons from `first` on in `members`.
# The core's parts of `outbox` and `queue` are rings. The prices are in nanoseconds.
CORE = _record(
    "population part served slots stages first size outbox outbox_size queue queue_size "
    "step_price spike_price packet_price row_price synapse_price plastic_price"
)
# The core that sends a key, its neuron's place there, and the work of a step up to that neuron.
# The keys of a stream take the same way.
KEY = _record("core member offset stream first_row")
# A core that gets `copies` of a stream's packets. Its `row` counts from the key's first, or is -1.
RECEIVER = record_type(np.int32, "core row copies")
# The synapses of one key on one core, which end where the next row starts.
ROW = record_type(np.uint32, "start plastic")
# The delay is what is left of it after the delay core.
SYNAPSE = record_type(np.uint32, "target", ("weight", np.uint16), ("delay", np.uint16))

# What a core has to do, in times from the start of the step. By `free` it has handled its queue,
# and by `end` also the steps that it has `taken`. Those are `work` in all, and `marks` has that sum
# for the last few. A ring is in use from its head to its tail, and the queue has `waiting` spikes.
CLOCK = _record(
    "free end work sent_head sent_tail head tail waiting taken skips",
    ("marks", (np.int64, WAITING_STEPS + 1)),
)
# In an outbox, `time` is the core's work up to the spike. In a queue it is when it is handled.
PACKET = _record("time key step count receiver")
# A handled packet that has plastic synapses there, or that is from a synapse core's `own` neuron.
HEARD = _record("neuron core count lateness own")
# A projection whose synapses change, with the addresses of its two `LINK` jobs. If it is `apart`
# from its neurons, on synapse cores, it hears of their spikes by packets.
PLASTIC = _record("job late_job pre_first pre_size population parts receptor modulates apart")


class MachineArrays(NamedTuple):
    """Everything that the kernel reads and writes."""

    setup: Array
    cores: Array
    members: Array
    keys: Array
    streams: Array  # where each one's receivers start
    receivers: Array
    rows: Array
    synapses: Array
    # The state between two steps.
    digest: Array  # of the spikes so far, from which the drops are drawn
    ring: Array  # for each coming step, the input of each accumulator
    held: Array  # for each recent step, the spikes of each of `members` that reached a delay core
    holds: Array  # for each recent step and each core, whether there are any
    clocks: Array
    outbox: Array
    queue: Array
    # The rest belongs to the step loop.
    tallies: Array  # for each population, the counts of `Faults`
    inputs: Array
    plastic: Array
    heard: Array
    order: Array  # of `heard`, in the low half of each word
    listing: Array
    senders: Array
    log: Array  # of the packets that cores have handled, as far as there is room
    used: Array  # the lengths of `heard` and `log`


# The address and the size of each.
ADDRESSES = _record(" ".join(f"{name} {name}_size" for name in MachineArrays._fields))
HANDLED = _record("key core count sent step")
