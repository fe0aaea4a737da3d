"""One step of Loihi's learning engine, in the chip's integers and in float64.

A spike is delivered with the weight that it finds. Then traces decay and take this step's spikes.
Then each term whose gates are open adds a product of traces to the weight or the tag.

Integers round at random, with Lava's draws: in each step, one number for all presynaptic traces,
one for all postsynaptic ones, and one for all weights and tags.
"""

from typing import Any

import numpy as np
from numpy import int16, int64, uint64

from neurochip.chips.loihi.pcg import WORDS, uniform
from neurochip.compiler.neuron_kernel import Fields, Int, decayed, scalar, typed
from neurochip.compiler.pickling import made_once
from neurochip.compiler.synapse_kernel import Link, SynapseKernel, send
from neurochip.support.arrays import Array, require_within

TRACE_MOST = 127
# The accumulator has this many bits below a weight step, and saturates.
FRACTION_BITS = 7
SUM_LEAST, SUM_MOST = -(2**15) - 1, 2**15 - 1
# Synapses of one delay share traces, which are called a lane. Spikes are remembered for this long.
LANES = 64
# The plain rule remembers fewer steps, so that a neuron takes four bytes.
PLAIN_MEMORY = 16
# Lava rounds all weights with one generator, whose seed is fixed.
WEIGHT_SEED = 2
_CHUNK = 64
# Gates: a presynaptic spike, a postsynaptic one, and the end of a period.
PRE, POST, TICK = 1, 2, 4
# Factors. The weight is signed, and a term's `offset` is added to it. With Y_AGAIN, Y is squared.
X, Y, WEIGHT, TAG, REWARD, PUNISHMENT, Y_AGAIN = (1 << k for k in range(7))

TERM = np.dtype(
    [
        ("coefficient", np.float64),
        ("offset", np.float64),
        *((name, np.int32) for name in ("factors", "on_tag", "dropped", "raised")),
    ]
)


@made_once
def learning_rule(integer: bool, full: bool) -> SynapseKernel:
    """Unless `full`, there is one lane with short lags, no tag and no dopamine."""
    number: Any = int64 if integer else np.float64
    memory: Any = uint64 if full else np.uint16

    @scalar
    def faded(trace: float, kept: float, draw: float) -> float:
        if not integer:
            return decayed(trace, kept)
        whole = np.floor(trace * kept)
        return whole + 1.0 if draw < trace * kept - whole else whole

    @scalar
    def fade_all(neurons: Array, kept: float, draw: float) -> None:
        if not integer:
            for i in range(uint64(neurons.size)):
                neurons[i].trace[0] = faded(neurons[i].trace[0], kept, draw)
            return
        # With one draw for all, the loss rises with the trace. A pass takes one unit off each trace
        # that loses at least so many, which vectorises well.
        for lost in range(TRACE_MOST - int64(faded(TRACE_MOST, kept, draw))):
            least = min(max(int((lost + 1 - draw) / (1 - kept)) - 1, 0), TRACE_MOST)
            while least - faded(least, kept, draw) <= lost:
                least += 1
            edge = int16(least - lost)
            for i in range(uint64(neurons.size)):
                trace = neurons[i].trace[0]
                neurons[i].trace[0] = int16(trace - int16(trace >= edge))

    @scalar
    def bumped(trace: float, impulse: float) -> float:
        return min(trace + impulse, TRACE_MOST) if integer else trace + impulse

    @scalar
    def stored(total: Any, least: float, most: float, draw: float) -> Any:
        total = min(max(total, number(least)), number(most))
        if integer:
            return (total >> FRACTION_BITS) + (draw * 128 < (total & 127))
        return total

    @scalar
    def learn(link: Link, synapse: Any, gates: Int, draw: float) -> None:
        constant, lane = link.constant, synapse.lane if full else 0
        if constant.starts[gates] == constant.starts[gates + 1]:
            return
        post, weight = link.posts[synapse.post], number(synapse.weight * constant.sign)
        tag = number(synapse.tag if full else 0)
        new_weight, new_tag = (weight * 128, tag * 128) if integer else (weight, tag)
        for at in range(uint64(constant.starts[gates]), uint64(constant.starts[gates + 1])):
            term = link.table[at]
            product = number(term.coefficient)
            if term.factors & X:
                product *= link.pres[synapse.pre].trace[lane]
            if term.factors & Y:
                product *= post.trace[lane]
            if term.factors & WEIGHT:
                product *= weight + number(term.offset)
            if full:
                product *= tag if term.factors & TAG else 1
                product *= post.trace[lane] if term.factors & Y_AGAIN else 1
                product *= number(post.reward) if term.factors & REWARD else 1
                product *= number(post.punishment) if term.factors & PUNISHMENT else 1
            total = new_tag if full and term.on_tag else new_weight
            if integer:
                change = product >> term.dropped << term.raised
                total += min(max(change, SUM_LEAST), SUM_MOST)
                total = min(max(total, SUM_LEAST), SUM_MOST)
            else:
                total += product
            if full and term.on_tag:
                new_tag = total
            else:
                new_weight = total
        synapse.weight = stored(new_weight, constant.least, constant.most, draw) * constant.sign
        if full:
            synapse.tag = stored(new_tag, -constant.tag_most, constant.tag_most, draw)

    @scalar
    def heard_at(link: Link, post: Any, lag: Int) -> Int:
        return post.fired >> uint64(lag) & uint64(link.constant.burst | 1)

    @scalar
    def post_gate(link: Link, synapse: Any) -> Int:
        lag = link.constant.post_lag[synapse.lane if full else 0]
        return POST if heard_at(link, link.posts[synapse.post], lag) else 0

    @scalar
    def advance_posts(link: Link, draw: float) -> None:
        constant, kept = link.constant, link.constant.keep_post
        own = link.posts[link.first : link.last]
        if not full:
            fade_all(own, kept, draw)
        for k in range(uint64(own.size)):
            post, j = own[k], int64(k) + link.first
            post.fired <<= uint64(1)
            for lane in range(constant.lanes if full else 0):
                post.trace[lane] = faded(post.trace[lane], kept, draw)
            if full and link.reward.size:
                keep = constant.keep_dopamine
                post.reward = faded(bumped(post.reward, post.due[0]), keep, draw)
                post.punishment = faded(bumped(post.punishment, post.due[1]), keep, draw)
                post.due[0], post.due[1] = link.reward[j], link.punishment[j]
        for spike in link.post_spikes:
            link.posts[spike.neuron].fired |= uint64(1)

    @scalar
    def advance_pres(link: Link, draw: float) -> None:
        constant, kept, now = link.constant, link.constant.keep_pre, link.step % LANES
        if not full:
            fade_all(link.pres, kept, draw)
        else:
            for i in range(uint64(link.pres.size)):
                pre = link.pres[i]
                for lane in range(constant.lanes):
                    pre.trace[lane] = faded(pre.trace[lane], kept, draw)
                pre.recent[now] = 0
            for spike in link.pre_spikes:
                link.pres[spike.neuron].recent[now] = spike.count

    @scalar
    def arriving(link: Link, pre: Any, lane: Int) -> Int:
        if full:
            return pre.recent[(link.step - link.constant.pre_lag[lane]) & (LANES - 1)]
        return 0

    @scalar
    def deliver(link: Link, neuron: Int, count: Int) -> None:
        """Send a row's spikes, and open its synapses' presynaptic gates."""
        for at in range(uint64(link.rows[neuron]), uint64(link.rows[neuron + 1])):
            synapse = link.synapses[at]
            own = arriving(link, link.pres[neuron], synapse.lane) if full else count
            if own:
                send(link, synapse, synapse.weight * link.constant.gain * own)
                synapse.gates = PRE

    @scalar
    def settle(link: Link, order: Array, start: Int, stop: Int, gates: Int, draw: float) -> None:
        """Update the synapses in a range, if their gates are open. `order` is empty for rows."""
        # A column is scattered in memory. In a short loop of its own, its cache misses overlap.
        for at in range(uint64(start), uint64(stop if gates or order.size else start)):
            synapse = link.synapses[uint64(order[at]) if order.size else at]
            synapse.gates |= gates | post_gate(link, synapse)
        for at in range(uint64(start), uint64(stop)):
            synapse = link.synapses[uint64(order[at]) if order.size else at]
            own = int64(synapse.gates)
            if own:
                synapse.gates = 0
                learn(link, synapse, own, draw)

    @scalar
    def update(link: Link) -> None:
        constant, rows, posts = link.constant, link.rows, link.posts
        lanes, by_row = constant.lanes if full else 1, link.column[:0]
        pre_draw = post_draw = draw = 0.0
        if integer:
            # Lava draws twice a step for the traces, and uses the second.
            for _ in range(2):
                pre_draw, post_draw = uniform(link.shared, 0), uniform(link.shared, WORDS)
            draw = uniform(link.shared, 2 * WORDS)
        advance_pres(link, pre_draw)
        advance_posts(link, post_draw)
        senders = link.pres.size if full else link.pre_spikes.size
        for k in range(senders):
            i = int64(k) if full else int64(link.pre_spikes[k].neuron)
            pre, count = link.pres[i], int64(0)
            for lane in range(lanes):
                own = int64(arriving(link, pre, lane) if full else link.pre_spikes[k].count)
                if own:
                    pre.trace[lane], count = bumped(pre.trace[lane], constant.pre_impulse), own
            if count:
                deliver(link, i, count)
        steps = link.step + 1 + constant.phase
        tick = TICK if constant.period and steps % constant.period == 0 else 0
        heard = constant.post_lags
        for start in range(link.first, link.last, _CHUNK):
            chunk, fired = posts[start : min(start + _CHUNK, link.last)], memory(0)
            for at in range(uint64(chunk.size)):
                fired = memory(fired | chunk[at].fired)
            for j in range(start, start + chunk.size if fired & heard else start):
                if not posts[j].fired & heard:
                    continue
                for lane in range(lanes):
                    if heard_at(link, posts[j], constant.post_lag[lane]):
                        posts[j].trace[lane] = bumped(posts[j].trace[lane], constant.post_impulse)
                if constant.post_gated and not tick:
                    settle(link, link.column, link.columns[j], link.columns[j + 1], tick, draw)
        for k in range(link.pres.size if tick else senders):
            i = int64(k) if full or tick else int64(link.pre_spikes[k].neuron)
            count = int64(tick if full else 1)
            for lane in range(lanes if full else 0):
                count += arriving(link, link.pres[i], lane)
            if count:
                settle(link, by_row, rows[i], rows[i + 1], tick, draw)

    variable, width = np.int16 if integer else np.float64, LANES if full else 1
    synapse: dict[str, Any] = {"weight": variable, "pre": np.uint32, "gates": np.uint8}
    pre: dict[str, Any] = {"trace": (variable, (width,))}
    # Bit k of `fired` is the spike of k steps ago.
    post: dict[str, Any] = {**pre, "fired": memory}
    if full:
        synapse |= {"tag": variable, "lane": np.uint8}
        pre["recent"] = (np.uint32, (LANES,))
        post |= {**typed(float, "reward punishment"), "due": (np.float64, (2,))}
    constants = {
        **typed(float, "keep_pre keep_post keep_dopamine pre_impulse post_impulse"),
        **typed(float, "least most tag_most"),
        **typed(np.int32, "sign gain lanes period phase post_gated"),
        # A bit for each further step in which a postsynaptic spike is repeated.
        "burst": np.int32,
        **dict.fromkeys(("pre_lag", "post_lag"), (np.int32, (LANES,))),
        "post_lags": np.uint64,
        # Where the table's terms start, for each set of open gates.
        "starts": (np.int32, (2 * TICK + 1,)),
    }
    name = f"loihi_learning_{'integer' if integer else 'float'}_{width}"
    return SynapseKernel(
        name, update, synapse, constants, pre, post, TERM, True, _check_numbers, _check_state
    )


def _check_numbers(numbers: Fields, size: int) -> None:
    constants = numbers["constants"]
    require_within("place in a table", constants["starts"], 0, numbers["table"].size)
    require_within("number of lanes", constants["lanes"], 0, LANES)
    require_within("lane", numbers["synapses"].get("lane", 0), 0, LANES - 1)
    require_within("generator's state", numbers["shared"].size, 3 * WORDS, 3 * WORDS)
    require_within("gate", numbers["synapses"].get("gates", 0), 0, 0)
    for name in ("keep_pre", "keep_post"):
        require_within("decay", constants[name], 0, 1)


def _check_state(synapses: Array, pres: Array, posts: Array) -> None:
    require_within("gate", synapses["gates"], 0, PRE | POST | TICK)
