"""One step of a Loihi compartment, in the chip's integers and in float64.

    u <- decay(u) + 64 a;    v <- decay(v) + u + bias;    a spike if v > threshold, then v <- 0

The generations differ only in how they overflow. A cell with two synaptic time constants keeps
its inhibition in a second compartment, which passes its current on to the soma. So does the
compartment of an adaptive cell, which takes the cell's own spikes. For an alpha current, a
compartment integrates its current once more, and passes on its voltage.
"""

from collections.abc import Callable

from numpy import int32

from neurochip.compiler.neuron_kernel import (
    CURRENT_OVERFLOW,
    INPUT_OVERFLOW,
    VOLTAGE_OVERFLOW,
    Int,
    Lanes,
    NeuronKernel,
    decayed,
    flag,
    scalar,
    typed,
)
from neurochip.support.arrays import Array

DECAY_UNIT = 4096
INPUT_GAIN = 64
INPUT_MOST = 2**15 - 1
STATE_MOST = 2**23 - 1


@scalar
def decay(state: Int, rate: Int) -> Int:
    """One step of 12-bit decay, rounded toward zero as the chip does."""
    # In two halves, so that every product fits 32 bits.
    size, kept = abs(int32(state)), int32(DECAY_UNIT - rate)
    size = int32(int32(int32(size >> 12) * kept) + (int32(int32(size & 4095) * kept) >> 12))
    return int32(-size) if state < 0 else size


@scalar
def wrap(value: Int, bits: int) -> Int:
    # Two shifts would do, but are vectorised through 64 bits.
    half = int32(1 << (bits - 1))
    return int32(int32(int32(value + half) & int32(2 * half - 1)) - half)


@scalar
def current_on_loihi1(u: Int, rate: Int, summed: Int) -> tuple[Int, Int]:
    """The input wraps at 16 bits, and the current at 24."""
    arrived = wrap(summed, 16)
    unbounded = int32(decay(u, rate) + int32(arrived * INPUT_GAIN))
    u = wrap(unbounded, 24)
    return u, int32(
        flag(arrived != summed, INPUT_OVERFLOW) | flag(u != unbounded, CURRENT_OVERFLOW)
    )


@scalar
def current_on_loihi2(u: Int, rate: Int, summed: Int) -> tuple[Int, Int]:
    """The input is not limited, and a current past 24 bits is corrected once, as in Lava."""
    unbounded = int32(decay(u, rate) + int32(summed * INPUT_GAIN))
    over, under = unbounded > STATE_MOST + 1, unbounded < -STATE_MOST
    u = int32(unbounded - flag(over, 2**24) + flag(under, 2**24))
    return u, flag(over | under | (abs(summed) >= 2**24), CURRENT_OVERFLOW)


@scalar
def soma(cell: Lanes, constant: Lanes, i: int, current: Int, subtracts: bool) -> Int:
    hold, dead = cell.hold[i], constant.dead[i]
    unbounded = int32(decay(cell.v[i], constant.dv[i]) + current)
    v = max(min(unbounded, int32(STATE_MOST)), int32(-STATE_MOST))
    free = hold <= 0
    fired = free & (v > constant.threshold[i])
    if subtracts:
        cell.v[i] = int32(v - constant.threshold[i]) if fired else v
        return int32(flag(fired, 1) | flag(unbounded != v, VOLTAGE_OVERFLOW))
    cell.v[i] = v if free & ~fired else int32(0)
    cell.hold[i] = dead if fired else max(int32(hold - 1), int32(0))
    # Clipping at the top loses nothing, since the cell fires and is reset.
    return int32(flag(fired, 1) | flag(free & (unbounded < v), VOLTAGE_OVERFLOW))


@scalar
def dendrite(v: Int, rate: Int, current: Int) -> tuple[Int, Int]:
    unbounded = int32(decay(v, rate) + current)
    v = max(min(unbounded, int32(STATE_MOST)), int32(-STATE_MOST))
    return v, flag(v != unbounded, CURRENT_OVERFLOW)


# The further state and constants of each shape of cell.
SHAPES = {"plain": ("", ""), "alpha": ("rise rise_inh", ""), "adaptive": ("u_ca", "du_ca jump")}


def _rule(generation: int, compartments: int, shape: str) -> NeuronKernel:
    """`compartments` counts those that take synapses."""
    alpha, adaptive = shape == "alpha", shape == "adaptive"
    subtracts = shape == "subtract"
    current: Callable[..., tuple[Int, Int]] = (current_on_loihi1, current_on_loihi2)[generation - 1]

    @scalar
    def update(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
        summed, inhibition = int32(port.excitatory[i]), int32(-int32(port.inhibitory[i]))
        port.v[i], port.u[i] = cell.v[i], cell.u[i]
        if compartments == 1:
            u, events = current(cell.u[i], constant.du[i], int32(summed + inhibition))
            passed_on = int32(0)
        elif alpha:
            port.u_inh[i] = cell.u_inh[i]
            rise, events = current(cell.rise[i], constant.du[i], summed)
            rise_inh, more = current(cell.rise_inh[i], constant.du_inh[i], inhibition)
            u, over = dendrite(cell.u[i], constant.du[i], rise)
            passed_on, under = dendrite(cell.u_inh[i], constant.du_inh[i], rise_inh)
            cell.rise[i], cell.rise_inh[i], cell.u_inh[i] = rise, rise_inh, passed_on
            events = int32(events | more | over | under)
        else:
            port.u_inh[i] = cell.u_inh[i]
            u, events = current(cell.u[i], constant.du[i], summed)
            passed_on, more = current(cell.u_inh[i], constant.du_inh[i], inhibition)
            cell.u_inh[i], events = passed_on, int32(events | more)
        cell.u[i] = u
        driven = int32(u + cell.drive[i])
        if generation == 1:
            events = int32(events | flag(wrap(driven, 24) != driven, CURRENT_OVERFLOW))
            driven = wrap(driven, 24)
        if adaptive:
            passed_on = int32(passed_on + cell.u_ca[i])
        events = int32(events | soma(cell, constant, i, int32(driven + passed_on), subtracts))
        if adaptive:
            jump = int32(constant.jump[i] * int32(events & 1))
            cell.u_ca[i], more = current(cell.u_ca[i], constant.du_ca[i], jump)
            events = int32(events | more)
        return events

    currents = ("u", "u_inh")[:compartments]
    state, constants = SHAPES.get(shape, ("", ""))
    return NeuronKernel(
        f"loihi{generation}_{shape}_with_{compartments}",
        update,
        state=typed(int32, " ".join(("v", *currents, "drive hold", state))),
        constants=typed(
            int32, " ".join(("dv threshold dead", *(f"d{u}" for u in currents), constants))
        ),
        inputs=("excitatory", "inhibitory"),
        observed=("v", *currents),
        state_most=STATE_MOST,
        timeless=True,
    )


# `du` is the register plus one: the decay in effect.
RULES = {
    (generation, count, shape): _rule(generation, count, shape)
    for generation in (1, 2)
    for shape in SHAPES
    for count in ((2,) if shape == "alpha" else (1, 2))
}
# Only microcode can take the threshold off v.
RULES[2, 1, "subtract"] = _rule(2, 1, "subtract")


def _float_rule(shape: str) -> NeuronKernel:
    alpha, adaptive = shape == "alpha", shape == "adaptive"

    @scalar
    def update(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
        port.v[i], port.u[i], port.u_inh[i] = cell.v[i], cell.u[i], cell.u_inh[i]
        keep, keep_inh = constant.keep_u[i], constant.keep_u_inh[i]
        up, down = port.excitatory[i] * constant.gain[i], port.inhibitory[i] * constant.gain_inh[i]
        if alpha:
            up, down = decayed(cell.rise[i], keep) + up, down - decayed(cell.rise_inh[i], keep_inh)
            cell.rise[i], cell.rise_inh[i] = up, -down
        u, u_inh = decayed(cell.u[i], keep) + up, decayed(cell.u_inh[i], keep_inh) - down
        total = u + u_inh + cell.u_ca[i] if adaptive else u + u_inh
        v = decayed(cell.v[i], constant.keep_v[i]) + total * constant.charging[i] + cell.drive[i]
        hold, dead = cell.hold[i], constant.dead[i]
        fired = (hold <= 0) & (v > constant.threshold[i])
        cell.u[i], cell.u_inh[i] = u, u_inh
        cell.v[i] = v if (hold <= 0) & ~fired else 0.0
        cell.hold[i] = dead if fired else max(int32(hold - 1), int32(0))
        if adaptive:
            cell.u_ca[i] = decayed(cell.u_ca[i], constant.keep_ca[i]) + constant.jump[i] * fired
        return flag(fired, 1)

    constants = "keep_v keep_u keep_u_inh gain gain_inh charging threshold"
    return NeuronKernel(
        f"loihi_float_{shape}",
        update,
        state=typed(float, f"v u u_inh drive {SHAPES[shape][0]}") | typed(int32, "hold"),
        constants=typed(float, constants + " keep_ca jump" * adaptive) | typed(int32, "dead"),
        inputs=("excitatory", "inhibitory"),
        observed=("v", "u", "u_inh"),
    )


FLOATS = {shape: _float_rule(shape) for shape in SHAPES}
