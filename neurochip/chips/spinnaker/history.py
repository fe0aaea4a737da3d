"""The firmware's walk over a neuron's past spikes, which all its timing rules share.

A synapse is updated only when a presynaptic spike arrives. It then takes in the postsynaptic spikes
since the last one, which reach it after its whole delay, as far as the neuron still lists them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import int16, int64, uint8, uint32, uint64

from neurochip.chips.spinnaker.traces import TraceNumbers
from neurochip.compiler.neuron_kernel import Fields, Int, RangeCheck, scalar, typed
from neurochip.compiler.synapse_kernel import Link, SynapseKernel, send
from neurochip.support.arrays import Array, require_within

# The events that a neuron lists, newest first. Unused entries, and one more, have the time 0.
HISTORY = 15


@scalar
def events_since(post: Any, time: Int) -> Int:
    """How many listed events are later than `time`. One of tick 0 never is."""
    # All at once, since the times fall and a loop that stops would be mispredicted.
    count, since = uint32(0), uint32(max(time, 0))
    for k in range(HISTORY + 1):
        count = uint32(count + uint32(post.times[k] > since))
    return int64(count)


@scalar
def push(values: Any, value: Any) -> None:
    for k in range(HISTORY - 1, 0, -1):
        values[uint64(k)] = values[uint64(k - 1)]
    values[0] = value


@scalar
def list_event(link: Link, post: Any) -> None:
    push(post.times, link.step)
    post.count = min(post.count + 1, HISTORY)


def check_numbers(numbers: Fields, size: int) -> None:
    start, length = (np.asarray(numbers["constants"][name], float) for name in ("start", "length"))
    for values in (start, length, start + length):
        require_within("place in a table", values, 0, numbers["table"].size - 1)


def _check_state(synapses: Array, pres: Array, posts: Array) -> None:
    require_within("length of a history", posts["count"], 0, HISTORY)
    require_within("end of a history", posts["times"][:, HISTORY], 0, 0)


@scalar
def nothing(link: Link, first: Any, second: Any) -> Int:
    return 0


@dataclass(frozen=True)
class Timing:
    """What a rule does at each event. `k` is a place in the postsynaptic neuron's list."""

    # (link, synapse, weight, post, k, the last presynaptic time, its trace) -> the weight
    on_post: Callable[..., Any]
    # (link, synapse, weight, post, k, pre) -> the weight
    on_pre: Callable[..., Any]
    # (link, neuron, whether it is a spike), before an event of this step is listed.
    add_post: Callable[..., Any] = nothing
    # (link, pre, the time of its last spike) -> the trace that it had then
    add_pre: Callable[..., Any] = nothing
    # (link, first synapse, last), once a row has been updated.
    end_row: Callable[..., Any] = nothing
    # The fields that it adds to each record.
    synapse: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    pre: Mapping[str, Any] = field(default_factory=dict)
    post: Mapping[str, Any] = field(default_factory=dict)
    check: RangeCheck = check_numbers
    # Whether it draws from its core's generator, so that all its projections act on one list.
    draws: bool = False


def row_kernel(
    name: str,
    numbers: TraceNumbers,
    timing: Timing,
    take_events: Callable[[Link], None],
    learn: Callable[..., None],
) -> SynapseKernel:
    """`learn(link, synapse, pre, its last time, its trace then)` updates one synapse of a row."""
    add_pre, end_row = timing.add_pre, timing.end_row

    @scalar
    def update(link: Link) -> None:
        take_events(link)
        for spike in link.pre_spikes:
            pre = link.pres[spike.neuron]
            for _ in range(spike.count):
                last = int64(pre.time)
                pre_trace = add_pre(link, pre, last)
                pre.time = link.step
                for at in range(link.rows[spike.neuron], link.rows[spike.neuron + 1]):
                    synapse = link.synapses[uint64(at)]
                    learn(link, synapse, pre, last, pre_trace)
                    send(link, synapse, synapse.weight)
                end_row(link, link.rows[spike.neuron], link.rows[spike.neuron + 1])

    bounds = typed(numbers.wide, "w_min w_max a_plus a_minus") | {"soft": uint8}
    return SynapseKernel(
        f"spinnaker_{name}{numbers.suffix}",
        update,
        synapse={"weight": numbers.stored, **timing.synapse},
        constants={**numbers.constants, **bounds, **timing.constants},
        pre={"time": uint32, **timing.pre},
        post={"times": (uint32, HISTORY + 1), **timing.post, "count": uint8},
        table=int16,
        check=timing.check,
        check_state=_check_state,
        joint=timing.draws,
    )


def walk(name: str, numbers: TraceNumbers, timing: Timing) -> SynapseKernel:
    widened, narrowed = numbers.widened, numbers.narrowed
    add_post, on_post, on_pre, draws = timing.add_post, timing.on_post, timing.on_pre, timing.draws

    @scalar
    def take_events(link: Link) -> None:
        for spike in link.post_spikes:
            post = link.posts[spike.neuron]
            if not (draws and post.count and post.times[0] == link.step):
                add_post(link, spike.neuron, True)
                list_event(link, post)

    @scalar
    def learn(link: Link, synapse: Any, pre: Any, last: Int, pre_trace: Any) -> None:
        post, delay = link.posts[uint64(synapse.post)], int64(synapse.delay)
        weight, k = widened(link, synapse.weight), events_since(post, last - delay)
        while k and post.times[uint64(k - 1)] <= max(link.step - delay, 0):
            k -= 1
            weight = on_post(link, synapse, weight, post, uint64(k), last, pre_trace)
        if k < post.count:
            weight = on_pre(link, synapse, weight, post, uint64(k), pre)
        synapse.weight = narrowed(link, weight)

    return row_kernel(name, numbers, timing, take_events, learn)
