"""The learning engine as Lava's simulation runs a `LavaRule`, with epochs and its random draws.

Spikes are noted with their step in the epoch. At its end, each trace's course through the epoch is
worked out, and a product reads the traces at the step of its gate.
"""

from typing import Any

import numpy as np
from numpy import int32, int64, uint64

from neurochip.chips.loihi.learning_engine import (
    FRACTION_BITS,
    SUM_LEAST,
    SUM_MOST,
    TRACE_MOST,
    WEIGHT_SEED,
)
from neurochip.chips.loihi.pcg import WORDS, generator_words, next_bits, uniform
from neurochip.compiler.circuit import Pathway
from neurochip.compiler.neuron_kernel import Fields, Int, scalar, typed
from neurochip.compiler.pickling import made_once
from neurochip.compiler.synapse_kernel import Link, Plastic, SynapseKernel, send
from neurochip.model.lava_rules import GATES, LONGEST_EPOCH, SYNAPTIC, TRACES, LavaRule
from neurochip.support.arrays import Array, require_within
from neurochip.support.errors import ModelError

# A product's head has a gate and a target, and the factors that follow it have a `source`.
_ROW = np.dtype(
    [
        ("offset", np.float64),
        *(
            (x, np.int32)
            for x in [
                "source",
                "width",
                "sign_only",
                "gate",
                "target",
                "mantissa",
                "dropped",
                "raised",
            ]
        ),
    ]
)
_SOURCES = (*GATES, *TRACES, *SYNAPTIC)
_WIDTHS = 1, 1, 7, 7, 7, 7, 7, 9, 9, 9
_HEAD, _PRE_TRACES, _POST_TRACES = -1, 2, 3
_OVERWRITES, _SATURATES, _CARRIES = 1, 2, 3
_RANGES = {"mixed": (-256, 255), "excitatory": (0, 255), "inhibitory": (-255, 0)}
# The generators: for the decay and the impulses of each side, and for the weights. The last word
# is what the postsynaptic impulses' drew last.
_PRE, _POST, _WEIGHTS, _LAST = 0, 2 * WORDS, 4 * WORDS, 5 * WORDS


@scalar
def _raised(link: Link, trace: Int, kind: Int, draw: Int) -> Int:
    extra = draw < link.constant.fraction[kind]
    return min(trace + link.constant.impulse[kind] + extra, TRACE_MOST)


@scalar
def _note(link: Link, neuron: Any, first: int, count: int, step: Int, draw: Int) -> None:
    """A second spike in an epoch counts from its start."""
    for k in range(count if neuron.fired else 0):
        neuron.trace[k] = _raised(link, neuron.trace[k], first + k, draw)
    neuron.fired = step


@scalar
def _note_value(link: Link, neuron: Any, value: Int, step: Int) -> None:
    """Half of a graded spike goes into x1, in 8 bits."""
    mode, half = link.constant.payload, int64(np.rint(value / 2))
    total = (half if mode == _OVERWRITES else neuron.trace[0] + half) & 255
    neuron.trace[0] = min(total, TRACE_MOST) if mode == _SATURATES else total
    if mode != _CARRIES or total > TRACE_MOST:
        if neuron.fired:
            neuron.trace[1] = _raised(link, neuron.trace[1], 1, 0)
        neuron.fired = step


@scalar
def _follow(link: Link, neurons: Array, first: int, count: int, draw: float, chance: Int) -> None:
    for i in range(uint64(neurons.size)):
        neuron = neurons[i]
        for k in range(count):
            trace, kept = int64(neuron.trace[k]), link.constant.kept[first + k]
            for step in range(1, link.constant.epoch + 1):
                whole = np.floor(kept * trace)
                trace = int64(whole) + (draw < kept * trace - whole)
                if neuron.fired == step:
                    trace = _raised(link, trace, first + k, chance)
                neuron.course[step * count + k] = trace
            neuron.trace[k] = trace


@scalar
def _value(synapse: Any, pre: Any, post: Any, source: Int, step: Int) -> Int:
    if source < 2:
        return int64((post.fired if source else pre.fired) > 0)
    if source < 4:
        return int64(pre.course[step * _PRE_TRACES + source - 2])
    if source < 7:
        return int64(post.course[step * _POST_TRACES + source - 4])
    return int64(synapse.weight if source == 7 else synapse.tag_2 if source == 8 else synapse.tag_1)


@scalar
def _rounded(total: Int, least: Int, most: Int, draw: float) -> Int:
    return min(max((total >> FRACTION_BITS) + (draw * 128 < (total & 127)), least), most)


@scalar
def _learn(link: Link, synapse: Any, tick: bool, draw: float) -> None:
    pre, post, table, at = link.pres[synapse.pre], link.posts[synapse.post], link.table, 0
    weight, tag_2, tag_1 = (
        int64(synapse.weight) * 128,
        int64(synapse.tag_2) * 128,
        int64(synapse.tag_1) * 128,
    )
    while at < table.size:
        head, at = table[at], at + 1
        step = pre.fired if head.gate == 0 else post.fired
        step = link.constant.epoch * tick if head.gate == 2 else step
        product = int32(head.mantissa)
        while at < table.size and table[at].source != _HEAD:
            factor, at = table[at], at + 1
            if step:
                value = _value(synapse, pre, post, factor.source, step) + factor.offset
                value = np.sign(value) if factor.sign_only else value
                most = 1 << factor.width
                product = int32(product * int32(min(max(value, -most), most - 1)))
        if step:
            change = int(int32(product >> head.dropped << head.raised))
            change = min(max(change, SUM_LEAST), SUM_MOST)
            total = weight if head.target == 0 else tag_2 if head.target == 1 else tag_1
            total = np.int64(min(max(int(total + change), SUM_LEAST), SUM_MOST))
            weight = total if head.target == 0 else weight
            tag_2 = total if head.target == 1 else tag_2
            tag_1 = total if head.target == 2 else tag_1
    synapse.weight = _rounded(weight, link.constant.least, link.constant.most, draw)
    synapse.tag_2, synapse.tag_1 = _rounded(tag_2, 0, 255, draw), _rounded(tag_1, -257, 255, draw)


@scalar
def _seven_bits(word: Int) -> Int:
    """NumPy takes a whole number below 128 from the top of 32 bits."""
    return int64(word >> uint64(25) & uint64(127))


@scalar
def _update(link: Link) -> None:
    constant, shared, rows = link.constant, link.shared, link.rows
    step, earlier = link.step % constant.epoch + 1, _seven_bits(shared[_LAST] >> uint64(32))
    # Lava draws twice a step. Two of the impulses' draws are the halves of one word.
    for _ in range(2):
        pre_draw, post_draw = uniform(shared, _PRE), uniform(shared, _POST)
    pre_chance, shared[_LAST] = (
        _seven_bits(next_bits(shared, _PRE + WORDS)),
        next_bits(shared, _POST + WORDS),
    )
    for i in range(0 if link.step else link.pres.size):
        link.pres[i].trace[0] = constant.start
    for spike in link.pre_spikes:
        for at in range(rows[spike.neuron], rows[spike.neuron + 1] * (constant.gain > 0)):
            synapse = link.synapses[at]
            send(link, synapse, synapse.weight * constant.gain * spike.count)
        if constant.payload:
            _note_value(link, link.pres[spike.neuron], spike.count, step)
        else:
            _note(link, link.pres[spike.neuron], 0, _PRE_TRACES, step, 0)
    for i in range(link.pres.size if constant.payload == _CARRIES else 0):
        link.pres[i].trace[0] -= TRACE_MOST * (link.pres[i].trace[0] > TRACE_MOST)
    for spike in link.post_spikes[: link.post_spikes.size * constant.hears]:
        _note(link, link.posts[spike.neuron], _PRE_TRACES, _POST_TRACES, step, earlier)
    if step < constant.epoch:
        return
    draw, posts = uniform(shared, _WEIGHTS), link.posts[link.first : link.last]
    _follow(link, link.pres, 0, _PRE_TRACES, pre_draw, pre_chance)
    _follow(link, posts, _PRE_TRACES, _POST_TRACES, post_draw, _seven_bits(shared[_LAST]))
    tick = constant.period > 0 and (link.step + 1) // constant.epoch % constant.period == 0
    for i in range(link.pres.size):
        for at in range(rows[i], rows[i + 1] if tick or link.pres[i].fired else rows[i]):
            _learn(link, link.synapses[at], tick, draw)
    for j in range(link.first, link.first if tick else link.last):
        for k in range(link.columns[j], link.columns[j + 1] if link.posts[j].fired else 0):
            synapse = link.synapses[link.column[k]]
            if not link.pres[synapse.pre].fired:
                _learn(link, synapse, False, draw)
    for i in range(link.pres.size):
        link.pres[i].fired = 0
    for j in range(posts.size):
        posts[j].fired = 0


def _neuron(traces: int) -> dict[str, Any]:
    course = (np.uint8, ((LONGEST_EPOCH + 1) * traces,))
    return {"trace": (np.uint8, (traces,)), "fired": np.uint8, "course": course}


def _check_numbers(numbers: Fields, size: int) -> None:
    constants, table = numbers["constants"], numbers["table"]
    require_within("epoch", constants["epoch"], 1, LONGEST_EPOCH)
    require_within("switch", constants["hears"], 0, 1)
    require_within("factor", table["source"], _HEAD, len(_SOURCES) - 1)
    require_within("generator's state", numbers["shared"].size, _LAST + 1, _LAST + 1)


def _check_state(synapses: Array, pres: Array, posts: Array) -> None:
    for neurons in (pres, posts):
        require_within("step of a spike", neurons["fired"], 0, LONGEST_EPOCH)


@made_once
def lava_kernel() -> SynapseKernel:
    synapse = typed(np.int16, "weight tag_1 tag_2") | {"pre": np.uint32}
    constants = typed(np.int64, "epoch period gain hears payload start least most") | {
        "kept": (np.float64, (len(TRACES),)),
        **dict.fromkeys(("impulse", "fraction"), (np.int64, (len(TRACES),))),
    }
    ends = _neuron(_PRE_TRACES), _neuron(_POST_TRACES)
    return SynapseKernel(
        "lava_learning",
        _update,
        synapse,
        constants,
        *ends,
        _ROW,
        True,
        _check_numbers,
        _check_state,
        readable=True,
    )


def lava_learning(pathway: Pathway) -> Plastic:
    """For a pathway onto cells that count in the chip's units, whose weights need no rounding."""
    projection, rule = pathway.projection, pathway.projection.dynamics
    assert isinstance(rule, LavaRule)
    gain, (least, most) = 2 ** int(rule.exponent), _RANGES[rule.sign_mode]
    weights = projection.synapses.gather().weight / gain * (1 - 2 * rule.negative)
    if pathway.receptor or not np.array_equal(weights, np.clip(np.rint(weights), least, most)):
        cause = f"Its rule takes {least} to {most} times {gain}, on the receptor 'excitatory'."
        remedy = "Give such weights, as magnitudes, and mark the negative ones in the rule."
        raise ModelError(f"{projection} is not valid", cause, remedy, projection.origin)
    rows: list[tuple[float, ...]] = []
    period = 0
    for product in rule.products:
        sources = [_SOURCES.index(factor.name) for factor in product.factors]
        gate = GATES.index(product.gate) if product.gate in GATES else 2
        period = 2 ** int(product.gate[1:]) if gate == 2 else period
        shifts = max(sum(_WIDTHS[k] for k in sources) - 11, 0), product.exponent + FRACTION_BITS
        rows.append(
            (0, _HEAD, 0, 0, gate, SYNAPTIC.index(product.target), product.mantissa, *shifts)
        )
        for k, factor in zip(sources, product.factors, strict=True):
            rows.append((factor.offset, k, _WIDTHS[k], factor.sign_only, 0, 0, 0, 0, 0))
    impulses, taus = (
        np.array([getattr(rule, f"{x}_{y}") for x in TRACES]) for y in ("impulse", "tau")
    )
    constants = {
        "epoch": int(rule.t_epoch),
        "period": period,
        "gain": gain * rule.delivers,
        "hears": int(rule.hears),
        "payload": int(rule.payload),
        "start": int(rule.x1_start),
        "least": least,
        "most": most,
        "kept": np.exp(-1 / np.where(taus, taus, 1)) * (taus > 0),
        "impulse": np.minimum(impulses, TRACE_MOST).astype(np.int64),
        "fraction": np.round(impulses % 1 * 256).astype(np.int64),
    }
    seeds = [*(int(rule.seed) + np.arange(4)).tolist(), WEIGHT_SEED]
    words = [word for seed in seeds for word in generator_words(seed, 1)]
    last = int(np.random.PCG64(seeds[3]).random_raw())
    synapses = {"weight": weights.astype(np.int16), "tag_1": rule.tag_1, "tag_2": rule.tag_2}
    shared, table = np.array([*words, last], np.uint64), np.array(rows, _ROW)
    return Plastic(lava_kernel(), constants, synapses, table=table, shared=shared, weight_step=gain)
