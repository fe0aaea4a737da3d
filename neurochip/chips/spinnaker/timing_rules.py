"""The firmware's rules that work by traces: pairs, nearest pairs, triplets and Vogels' rule."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from numpy import uint64

from neurochip.chips.spinnaker.history import HISTORY, Timing, push
from neurochip.chips.spinnaker.traces import FLOATS, MINUS, PLUS, SLOW_POST, SLOW_PRE, TraceNumbers
from neurochip.compiler.neuron_kernel import Int, scalar, typed
from neurochip.compiler.synapse_kernel import Link


class Dependence(NamedTuple):
    """Each takes the rule's constants, a wide weight and a trace, and gives the new weight."""

    raised: Callable[..., Any]
    lowered: Callable[..., Any]


def dependence(numbers: TraceNumbers, eligibility: bool = False) -> Dependence:
    """Additive, or if the rule is `soft`, multiplicative. An eligibility has bounds of its own."""
    wide, scaled, product = numbers.wide, numbers.scaled, numbers.product

    # The multiplicative rule relies on its factors, and enforces no bound.
    @scalar
    def raised(rule: Any, weight: Any, amount: Any) -> Any:
        most = rule.c_max if eligibility else rule.w_max
        if rule.soft:
            return wide(weight + scaled(product(wide(most - weight), rule.a_plus), amount))
        return min(wide(weight + scaled(rule.a_plus, amount)), most)

    @scalar
    def lowered(rule: Any, weight: Any, amount: Any) -> Any:
        least = rule.c_min if eligibility else rule.w_min
        if rule.soft:
            return wide(weight - scaled(product(wide(weight - least), rule.a_minus), amount))
        return max(wide(weight - scaled(rule.a_minus, amount)), least)

    return Dependence(raised, lowered)


def _paired(numbers: TraceNumbers, falling: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The trace of either side, as a spike of the other finds it at the synapse."""
    decay, faded = numbers.decay, numbers.faded

    @scalar
    def pre_left(link: Link, synapse: Any, post: Any, k: Int, last: Int, pre_trace: Any) -> Any:
        return faded(pre_trace, decay(link, PLUS, post.times[k] + synapse.delay - last))

    @scalar
    def post_left(link: Link, synapse: Any, post: Any, k: Int) -> Any:
        ticks = link.step - synapse.delay - post.times[k]
        return faded(post.traces[k], decay(link, falling, ticks))

    return pre_left, post_left


def pairs(numbers: TraceNumbers, weights: Dependence, falling: int = MINUS) -> Timing:
    """`falling` is the decay of the postsynaptic trace."""
    trace, one, decay, faded = numbers.trace, numbers.one, numbers.decay, numbers.faded
    (raised, lowered), (pre_left, post_left) = weights, _paired(numbers, falling)

    @scalar
    def add_post(link: Link, neuron: Int, spiked: bool) -> None:
        post = link.posts[uint64(neuron)]
        left = faded(post.traces[0], decay(link, falling, link.step - post.times[0]))
        push(post.traces, trace(left + one * spiked))

    @scalar
    def add_pre(link: Link, pre: Any, last: Int) -> Any:
        before = pre.trace
        pre.trace = trace(faded(before, decay(link, PLUS, link.step - last)) + one)
        return before

    @scalar
    def on_post(link: Link, synapse: Any, weight: Any, post: Any, k: Int, last: Int, x: Any) -> Any:
        return raised(link.constant, weight, pre_left(link, synapse, post, k, last, x))

    @scalar
    def on_pre(link: Link, synapse: Any, weight: Any, post: Any, k: Int, pre: Any) -> Any:
        return lowered(link.constant, weight, post_left(link, synapse, post, k))

    records = {"pre": {"trace": trace}, "post": {"traces": (trace, HISTORY)}}
    return Timing(on_post, on_pre, add_post, add_pre, **records)  # type: ignore[arg-type]


def nearest_pairs(numbers: TraceNumbers, weights: Dependence) -> Timing:
    """A row starts as if its source had fired in tick 0."""
    decay, (raised, lowered) = numbers.decay, weights

    @scalar
    def on_post(link: Link, synapse: Any, weight: Any, post: Any, k: Int, last: Int, x: Any) -> Any:
        share = decay(link, PLUS, post.times[k] + synapse.delay - last)
        # The firmware leaves the delay out where it asks whether an earlier spike made the pair.
        return raised(link.constant, weight, share * (post.times[k + uint64(1)] <= last))

    @scalar
    def on_pre(link: Link, synapse: Any, weight: Any, post: Any, k: Int, pre: Any) -> Any:
        share = decay(link, MINUS, link.step - synapse.delay - post.times[k])
        return lowered(link.constant, weight, share)

    return Timing(on_post, on_pre)


def triplets(numbers: TraceNumbers, weights: Dependence) -> Timing:
    """A slow trace is kept as a spike finds it, and takes no account of one in tick 0."""
    wide, trace, one = numbers.wide, numbers.trace, numbers.one
    decay, faded, scaled = numbers.decay, numbers.faded, numbers.scaled
    pair, (pre_left, post_left) = pairs(numbers, weights), _paired(numbers, MINUS)
    (raised, lowered), add_fast_post, add_fast_pre = weights, pair.add_post, pair.add_pre

    @scalar
    def slow(link: Link, which: int, before: Any, last: Int) -> Any:
        return trace(faded(trace(before + one), decay(link, which, link.step - last)) * (last != 0))

    @scalar
    def add_post(link: Link, neuron: Int, spiked: bool) -> None:
        post = link.posts[uint64(neuron)]
        add_fast_post(link, neuron, spiked)
        push(post.slow, slow(link, SLOW_POST, post.slow[0], post.times[0]))

    @scalar
    def add_pre(link: Link, pre: Any, last: Int) -> Any:
        pre.slow = slow(link, SLOW_PRE, pre.slow, last)
        return add_fast_pre(link, pre, last)

    @scalar
    def on_post(link: Link, synapse: Any, weight: Any, post: Any, k: Int, last: Int, x: Any) -> Any:
        paired = pre_left(link, synapse, post, k, last, x)
        more = scaled(link.constant.a3_plus, faded(paired, post.slow[k]))
        return raised(link.constant, wide(weight + more), paired)

    @scalar
    def on_pre(link: Link, synapse: Any, weight: Any, post: Any, k: Int, pre: Any) -> Any:
        paired = post_left(link, synapse, post, k)
        more = scaled(link.constant.a3_minus, faded(paired, pre.slow))
        return lowered(link.constant, wide(weight - more), paired)

    return Timing(
        on_post,
        on_pre,
        add_post,
        add_pre,
        constants=typed(wide, "a3_plus a3_minus"),
        pre={**pair.pre, "slow": trace},
        post={**pair.post, "slow": (trace, HISTORY)},
    )


def vogels(numbers: TraceNumbers, weights: Dependence) -> Timing:
    """The firmware takes the fall for a negative rise, which only the upper bound stops.

    Where its integers then wrap round, floats stop at 0.
    """
    least = 0.0 if numbers is FLOATS else -(2**31)
    raised, (_, post_left) = weights.raised, _paired(numbers, PLUS)

    @scalar
    def on_pre(link: Link, synapse: Any, weight: Any, post: Any, k: Int, pre: Any) -> Any:
        rule = link.constant
        return max(raised(rule, weight, post_left(link, synapse, post, k) - rule.alpha), least)

    return replace(pairs(numbers, weights, PLUS), on_pre=on_pre, constants={"alpha": numbers.wide})
