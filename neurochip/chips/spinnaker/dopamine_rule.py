"""Dopamine-modulated STDP in the firmware's order.

A timing rule changes an eligibility in place of the weight. Dopamine is listed among a neuron's
spikes, and between two events the weight gains the integral of eligibility times dopamine.
"""

from dataclasses import replace
from typing import Any

from numpy import int64, uint32, uint64

from neurochip.chips.spinnaker.history import (
    HISTORY,
    Timing,
    events_since,
    list_event,
    push,
    row_kernel,
)
from neurochip.chips.spinnaker.traces import DOPAMINE, ELIGIBILITY, TraceNumbers
from neurochip.compiler.neuron_kernel import Int, scalar, typed
from neurochip.compiler.synapse_kernel import Link, SynapseKernel, send

# Each dose is an event of its own, so it is sent with this many units of concentration added.
# The sum of a step then holds both their number and their total.
_TALLY = 1024


def relay(numbers: TraceNumbers) -> SynapseKernel:
    counters = _TALLY * numbers.one

    @scalar
    def update(link: Link) -> None:
        for spike in link.pre_spikes:
            for at in range(link.rows[spike.neuron], link.rows[spike.neuron + 1]):
                synapse = link.synapses[uint64(at)]
                send(link, synapse, (synapse.weight + counters) * spike.count)

    return SynapseKernel(f"spinnaker_doses{numbers.suffix}", update, {"weight": numbers.stored})


def modulated_walk(name: str, numbers: TraceNumbers, timing: Timing) -> SynapseKernel:
    _, _, wide, trace, one, _, decay, faded, scaled, product, widened, narrowed = numbers
    add_post, on_post, on_pre = timing.add_post, timing.on_post, timing.on_pre

    @scalar
    def remember(link: Link, neuron: Int, spiked: bool, dose: Any) -> None:
        post = link.posts[uint64(neuron)]
        add_post(link, neuron, spiked)
        kept = decay(link, DOPAMINE, link.step - post.times[0])
        push(post.dopamine, trace(faded(post.dopamine[0], kept) + dose))
        post.spiked = post.spiked << 1 | spiked
        list_event(link, post)

    @scalar
    def take_doses(link: Link, neuron: Int, summed: Any, sign: int) -> None:
        doses: Int = int64(summed // (_TALLY * one))
        for k in range(min(doses, HISTORY)):
            remember(link, neuron, False, 0 if k else sign * (summed - doses * _TALLY * one))

    @scalar
    def take_events(link: Link) -> None:
        for spike in link.post_spikes:
            remember(link, spike.neuron, True, 0)
        for j in range(uint64(link.first), uint64(link.last if link.reward.size else 0)):
            if link.reward[j]:
                take_doses(link, j, link.reward[j], 1)
            if link.punishment[j]:
                take_doses(link, j, link.punishment[j], -1)

    @scalar
    def advanced(link: Link, weight: Any, eligibility: Any, dopamine: Any, ticks: Int) -> Any:
        """The weight and the eligibility after a stretch without events."""
        kept = decay(link, ELIGIBILITY, ticks)
        fall = faded(kept, decay(link, DOPAMINE, ticks)) - one
        # In the order that the compiler gave the binary, which is not that of its source.
        gain = scaled(scaled(product(eligibility, link.constant.integral), dopamine), fall)
        return wide(weight + gain), scaled(eligibility, kept)

    @scalar
    def learn(link: Link, synapse: Any, pre: Any, last: Int, pre_trace: Any) -> None:
        rule, post = link.constant, link.posts[uint64(synapse.post)]
        weight, eligibility = widened(link, synapse.weight), widened(link, synapse.eligibility)
        delay, reached, dopamine = int64(synapse.delay), last, trace(0)
        k = events_since(post, last - delay)
        unseen = events_since(post, link.step - delay)
        if k < post.count:
            share = decay(link, DOPAMINE, last - post.times[uint64(k)])
            dopamine = trace(faded(post.dopamine[uint64(k)], share))
        while k > unseen:
            k -= 1
            time = post.times[uint64(k)] + delay
            weight, eligibility = advanced(link, weight, eligibility, dopamine, time - reached)
            # The firmware counts an event's kind from the newest event, and not the newest seen.
            if post.spiked >> (k - unseen) & 1:
                eligibility = on_post(link, synapse, eligibility, post, uint64(k), last, pre_trace)
            dopamine, reached = post.dopamine[uint64(k)], time
        if k < post.count:
            weight, eligibility = advanced(link, weight, eligibility, dopamine, link.step - reached)
            eligibility = on_pre(link, synapse, eligibility, post, uint64(k), pre)
        synapse.weight = narrowed(link, min(max(weight, rule.w_min), rule.w_max))
        synapse.eligibility = narrowed(link, eligibility)

    more = replace(
        timing,
        synapse={"eligibility": numbers.stored},
        constants={**timing.constants, **typed(wide, "c_min c_max integral")},
        post={**timing.post, "dopamine": (trace, HISTORY), "spiked": uint32},
    )
    return row_kernel(name, numbers, more, take_events, learn)
