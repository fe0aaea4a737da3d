"""The memory that Python and the kernels share.

Neurons are numbered through all populations, each padded to whole blocks of `LANES`. A block's
state is one record whose fields are arrays, so that a rule's loop over it is vectorised.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurochip.dynamics.llvm import LANES, Address
from neurochip.support.arrays import Array

ALL_LANES = np.uint64(2**LANES - 1)
# The lanes that code from equations takes at once.
VECTOR = 16
TILE = 1 << 16  # the accumulators that one synapse word can address
# A neuron with more synapses might overflow 31 bits, so its runs are `GUARDED`: each sum is tested.
UNGUARDED_FAN_IN = 1 << 14


def record_type(dtype: Any, names: str, *more: tuple[str, Any]) -> np.dtype:
    return np.dtype([*((name, dtype) for name in names.split()), *more], align=True)


def block_of(fields: Mapping[str, Any]) -> np.dtype:
    return np.dtype([(name, dtype, LANES) for name, dtype in fields.items()], align=True)


def addresses_in(block: np.dtype, place: int, index: str = "") -> dict[str, Address]:
    fields: Any = block.fields
    return {name: Address(place, at, block.itemsize, index) for name, (_, at, *_) in fields.items()}


def aligned_zeros(count: int, dtype: Any) -> Array:
    """Zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype)


# Consecutive blocks of one population. The first eight fields are addresses: `variants` gives each
# block its record of constants, and `slots` its row of `seen`, or -1.
JOB = record_type(
    np.int64,
    "sweep state constants variants shared inputs slots seen shared_size stride first size "
    # For code from equations: its address, the bytes of a block, and the rows of its port.
    "routine state_size constant_size input_rows observed_rows "
    # The address of a byte for each block, which is set while the block is at rest.
    "resting",
)
# One routine of synapses that are defined by equations. `Events` describes the arrays of a trigger,
# whose cells are `size` from `first` on. If its event is no spike, their `flags` tell of it.
TASK = record_type(
    np.int64,
    "function frame every count overflows rows lags distinct history counts slots first size "
    "flags flag_stride words",
)
# As an event, its count also holds the flags of overflows.
SPIKE = record_type(np.int32, "step neuron count")
# A thread's part of a projection whose synapses change. `Link` describes the arrays.
LINK = record_type(
    np.int64,
    "function constant table shared pres posts synapses rows columns column ring filled inputs "
    "reward punishment fired pre_spikes post_spikes table_size shared_size synapse_count key "
    "pre_first pre_size post_first post_size first last slots modulated",
)
# This process has shards `first_shard` to `last_shard`. The last two fields are C functions.
PLAN = record_type(np.int64, "window first_shard last_shard give_way exchange")
# The synapses of one source that share a delay and a tile. They end where the next run starts.
# A run of strips has the distance to its accumulators' twins in place of a tile.
RUN = record_type(np.uint32, "start tile", ("delay", np.uint16), ("form", np.uint16))
PLAIN, GUARDED, STRIPS = range(3)
# A block of accumulators: its tile, where that starts, and its shard in this process or -1.
# Its `twin` is the distance to the same neurons' block for the other receptor, or 0.
PLACE = record_type(np.uint32, "tile start", ("shard", np.int32), ("twin", np.int32))
# A spike on its way through runs `run` to `end`, of which the first is due at step `due`.
FLIGHT = record_type(np.uint32, "due run end", ("count", np.int32))
# Accumulators from `source` on are floored by `shift` bits and added to those from `target` on.
# With `channels`, the sources are `size` places of that many each, and the targets go by channel.
# With the `shift` SUBTRACTS, they are taken off the targets as they are.
SUBTRACTS = -1
FOLD = record_type(np.int64, "source target first size shift rounds_up channels")
# What a thread owns, and what it tells the others. Each takes two cache lines.
SHARD = record_type(
    np.int64,
    "arrived first last first_job last_job first_link last_link first_column last_column "
    "in_flight logged",
    ("events", (np.int64, 2)),
    ("full", (np.int64, 2)),
    ("padding", (np.int64, 1)),
)


def synapse_of(weight: Any) -> np.dtype:
    return np.dtype([("target", np.uint16), ("weight", weight)])


def poke_of(number: Any) -> np.dtype:
    """A value that is stored at an address, or added to it, just before `step`."""
    return record_type(np.int64, "step neuron address adds", ("value", number))
