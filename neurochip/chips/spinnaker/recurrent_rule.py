"""The firmware's recurrent rule, whose windows come from one random generator for each core.

A core draws for its neurons' spikes of a tick, and then for its rows in the order of their senders.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import int16, int32, int64, uint8, uint16, uint32, uint64

from neurochip.chips.spinnaker.history import HISTORY, Timing, push
from neurochip.chips.spinnaker.timing_rules import Dependence
from neurochip.chips.spinnaker.traces import TRACE_ONE, TraceNumbers
from neurochip.compiler import kiss
from neurochip.compiler.neuron_kernel import Fields, Int, scalar, typed
from neurochip.compiler.synapse_kernel import Link
from neurochip.support.arrays import Array, require_within

# The neurons of each core, which fix who shares a generator. No thread's range cuts through them.
CORE_SIZE = 64
# What a synapse with one window can store.
LONGEST_SINGLE_WINDOW, SINGLE_COUNTS = 1023, range(-8, 8)
_PRE_TABLE, _POST_TABLE = 0, TRACE_ONE
_IDLE, _PRE_OPEN, _POST_OPEN = range(3)
# Every core starts its generator alike.
_SEED = 123456789, 234567891, 345678912, 456789123


def window_table(mean: float) -> Array:
    """The quantiles of the exponential distribution, in whole ticks."""
    ticks = np.log(1.0 - np.arange(TRACE_ONE) / TRACE_ONE) * -mean
    return ticks.astype(int64).astype(uint16).view(int16)


@scalar
def _window(link: Link, neuron: Int, table: int) -> Int:
    """The next draw of this neuron's core."""
    words = link.posts[uint64(neuron) // uint64(CORE_SIZE) * uint64(CORE_SIZE)].generator
    if not words[1]:  # only before the first draw
        words[0], words[1], words[2], words[3] = _SEED
    return uint16(link.table[uint64(table + (int64(kiss.draw(words, 0)) & TRACE_ONE - 1))])


@scalar
def _within(ticks: Int, window: Int) -> bool:
    """A spike of tick 0 counts as past while it is still on its way, and is then in no window."""
    return 0 <= ticks < window


def _check(numbers: Fields, size: int) -> None:
    require_within("length of a table", numbers["table"].size, 2 * TRACE_ONE, 2 * TRACE_ONE)


def _counting(
    numbers: TraceNumbers, weights: Dependence
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    (raised, lowered), one = weights, numbers.one

    @scalar
    def count_up(link: Link, synapse: Any, weight: Any) -> Any:
        full = synapse.count + 1 >= link.constant.count_plus
        synapse.count = 0 if full else synapse.count + 1
        return raised(link.constant, weight, one) if full else weight

    @scalar
    def count_down(link: Link, synapse: Any, weight: Any) -> Any:
        full = 1 - synapse.count >= link.constant.count_minus
        synapse.count = 0 if full else synapse.count - 1
        return lowered(link.constant, weight, one) if full else weight

    return count_up, count_down


_SHARED: dict[str, Any] = {
    "constants": typed(int32, "count_plus count_minus"),
    "check": _check,
    "draws": True,
}


def dual_windows(numbers: TraceNumbers, weights: Dependence) -> Timing:
    """A postsynaptic spike has one window, and a presynaptic one has one on each core."""
    count_up, count_down = _counting(numbers, weights)

    @scalar
    def add_post(link: Link, neuron: Int, spiked: bool) -> None:
        push(link.posts[uint64(neuron)].windows, _window(link, neuron, _POST_TABLE))

    @scalar
    def on_post(link: Link, synapse: Any, weight: Any, post: Any, k: Int, last: Int, x: Any) -> Any:
        inside = _within(post.times[k] + synapse.delay - last, synapse.window)
        return count_up(link, synapse, weight) if inside else weight

    @scalar
    def on_pre(link: Link, synapse: Any, weight: Any, post: Any, k: Int, pre: Any) -> Any:
        inside = _within(link.step - synapse.delay - post.times[k], post.windows[k])
        return count_down(link, synapse, weight) if inside else weight

    @scalar
    def end_row(link: Link, first: Int, last: Int) -> None:
        core, window = -1, uint16(0)
        for at in range(first, last):
            synapse = link.synapses[uint64(at)]
            if synapse.post // CORE_SIZE != core:
                core, window = synapse.post // CORE_SIZE, _window(link, synapse.post, _PRE_TABLE)
            synapse.window = window

    return Timing(
        on_post,
        on_pre,
        add_post,
        end_row=end_row,
        synapse={"count": int16, "window": uint16},
        post={"generator": (uint32, 4), "windows": (uint16, HISTORY)},
        **_SHARED,
    )


def single_window(numbers: TraceNumbers, weights: Dependence) -> Timing:
    """Each synapse draws its own, once its neuron has fired."""
    count_up, count_down = _counting(numbers, weights)

    @scalar
    def closes(link: Link, synapse: Any, own: int, since_pre: Int, since_post: Int) -> bool:
        """Whether a spike falls in the other side's window. If none is open, it opens its `own`."""
        state = synapse.state
        since = since_pre if state == _PRE_OPEN else since_post
        if state != _IDLE and _within(since, synapse.window):
            synapse.state = _IDLE
            return state != own
        synapse.state = own
        synapse.window = _window(
            link, synapse.post, _PRE_TABLE if own == _PRE_OPEN else _POST_TABLE
        )
        return False

    @scalar
    def add_pre(link: Link, pre: Any, last: Int) -> Int:
        pre.before = last
        return 0

    @scalar
    def on_post(link: Link, synapse: Any, weight: Any, post: Any, k: Int, last: Int, x: Any) -> Any:
        time = post.times[k] + synapse.delay
        # The firmware leaves the delay out of the earlier spike's time.
        if closes(link, synapse, _POST_OPEN, time - last, time - post.times[k + uint64(1)]):
            return count_up(link, synapse, weight)
        return weight

    @scalar
    def on_pre(link: Link, synapse: Any, weight: Any, post: Any, k: Int, pre: Any) -> Any:
        since_post = link.step - synapse.delay - post.times[k]
        if closes(link, synapse, _PRE_OPEN, link.step - pre.before, since_post):
            return count_down(link, synapse, weight)
        return weight

    @scalar
    def end_row(link: Link, first: Int, last: Int) -> None:
        for at in range(first, last):
            link.synapses[uint64(at)].window &= LONGEST_SINGLE_WINDOW

    return Timing(
        on_post,
        on_pre,
        add_pre=add_pre,
        end_row=end_row,
        synapse={"count": np.int8, "window": uint16, "state": uint8},
        pre={"before": uint32},
        post={"generator": (uint32, 4)},
        **_SHARED,
    )
