"""One tick of a SpiNNaker neuron, as the firmware computes it. `twins` has the same in float64.

The tick takes the arriving input, is sampled, moves v with the current held constant, tests the
threshold (even while refractory), and lets the synapses decay. Inhibition is a magnitude.
A synapse step gives its two values and its overflow flags; a membrane step gives the tick's code.
"""

from numpy import float32, float64, int32, uint32

from neurochip.chips.spinnaker.fixed_point import ONE, fraction_of, multiply, part_of
from neurochip.compiler.neuron_kernel import (
    CURRENT_OVERFLOW,
    INPUT_OVERFLOW,
    VOLTAGE_OVERFLOW,
    Int,
    Lanes,
    NeuronKernel,
    flag,
    scalar,
    typed,
)
from neurochip.support.arrays import Array

RING_SLOT_MOST = 65535
# Conductances, and their weights, are held 1,024 times too large.
CONDUCTANCE_BITS = 10
IZHIKEVICH_PEAK = 30
# The step after an Izhikevich cell's spike is longer by this factor.
IZHIKEVICH_STRETCH = 1.85
_STRETCH, _QUADRATIC = int(IZHIKEVICH_STRETCH * ONE), round(0.04 * ONE)


@scalar
def _slots(port: Lanes, i: int) -> tuple[Int, Int, Int]:
    """The ring-buffer slots, which saturate at 16 bits."""
    exc, inh, most = uint32(port.excitatory[i]), uint32(port.inhibitory[i]), uint32(RING_SLOT_MOST)
    return min(exc, most), min(inh, most), flag(int32(exc | inh) > RING_SLOT_MOST, INPUT_OVERFLOW)


@scalar
def _arrivals(constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int, Int]:
    exc, inh, flags = _slots(port, i)
    shift_exc, shift_inh = uint32(constant.shift_exc[i] & 15), uint32(constant.shift_inh[i] & 15)
    return int32(exc << shift_exc), int32(inh << shift_inh), flags


@scalar
def _gained(slot: Int, high: Int, low: Int, drop: Int) -> Int:
    """`fraction_of(slot << shift, gain)`, from the gain's halves and `drop` = 16 - shift."""
    return uint32(uint32(slot * high) + (uint32(slot * low) >> uint32(16))) >> uint32(drop & 31)


@scalar
def _exponential(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int, Int]:
    exc, inh, flags = _slots(port, i)
    exc = _gained(exc, constant.high_exc[i], constant.low_exc[i], constant.drop_exc[i])
    inh = _gained(inh, constant.high_inh[i], constant.low_inh[i], constant.drop_inh[i])
    old_exc, old_inh = cell.exc[i], cell.inh[i]
    exc, inh = int32(old_exc + int32(exc)), int32(old_inh + int32(inh))
    cell.exc[i] = fraction_of(exc, constant.decay_exc[i])
    cell.inh[i] = fraction_of(inh, constant.decay_inh[i])
    return exc, inh, int32(flags | flag((exc < old_exc) | (inh < old_inh), CURRENT_OVERFLOW))


@scalar
def _wraps(a: Int, b: Int) -> Int:
    return abs(float32(a) * float32(b)) >= float32(2.0**31 * ONE)


@scalar
def _alpha(
    new: Int, ramps: Array, fades: Array, slopes: Array, rise: Int, decay: Int, i: int
) -> tuple[Int, bool]:
    """A ramp times a fading factor, and whether it wraps. Input replaces the ramp's slope."""
    ramp, fade, slope, arrives = ramps[i], fades[i], slopes[i], new > 0
    slope = part_of(new, rise) if arrives else slope
    raised = int32(fraction_of(fade, decay) + ONE)
    # A float quotient is exact here, and vector units have no integer one.
    kept = int32(ONE - int32(float64(ONE * ONE) / float64(raised)))
    ramp = part_of(int32(ramp + slope), kept) if arrives else ramp
    fade = raised if arrives else fade
    later = int32(ramp + slope)
    ramps[i], fades[i], slopes[i] = later, fraction_of(fade, decay), slope
    return multiply(ramp, fade), _wraps(ramp, fade) | ((later < ramp) & (fade > 0))


@scalar
def _leaky(cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: Int) -> Int:
    v, hold, current = cell.v[i], cell.hold[i], int32(synaptic + cell.drive[i])
    v_reset, dead = constant.v_reset[i], constant.dead[i]
    port.v[i] = v
    pull = int32(current * constant.resistance_whole[i]) + part_of(current, constant.resistance[i])
    goal = int32(pull + constant.v_rest[i])
    gap = int32(goal - v)
    beyond = uint32(current - constant.least_current[i]) > constant.current_span[i]
    wraps = beyond | (int32((goal ^ v) & (goal ^ gap)) < 0)
    moved = int32(goal - part_of(gap, constant.leak[i]))
    free = hold <= 0
    v = moved if free else v
    fired = v >= constant.v_thresh[i]
    cell.v[i] = v_reset if fired else v
    cell.hold[i] = dead if fired else int32(hold - int32(not free))
    return int32(flag(fired, 1) | flag(free & wraps, VOLTAGE_OVERFLOW))


@scalar
def _square_law(v: Int) -> Int:
    return multiply(int32(5 * ONE + part_of(v, int32(_QUADRATIC))), v)


@scalar
def _true_slope(base: Int, v: Int) -> Int:
    return float32(base) + (float32(5) + float32(v) * float32(0.04 / ONE)) * float32(v)


@scalar
def _quadratic(cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: Int) -> Int:
    """Izhikevich's equations by the midpoint method."""
    v, u, h = cell.v[i], cell.u[i], cell.h[i]
    b, c, d, step = constant.b[i], constant.c[i], constant.d[i], constant.step[i]
    port.v[i], port.u[i] = v, u
    base, rate = int32(140 * ONE + synaptic + cell.drive[i] - u), multiply(h, constant.a[i])
    middle = int32(v + (multiply(int32(base + _square_law(v)), h) >> 1))
    half = int32(multiply(int32(multiply(v, b) - u), rate) >> 1)
    moved = int32(v + multiply(int32(base - half + _square_law(middle)), h))
    u = int32(u + multiply(int32(multiply(middle, b) - u - half), rate))
    steepest = max(abs(_true_slope(base, v)), abs(_true_slope(base, middle)))
    fired, stretched = moved >= IZHIKEVICH_PEAK * ONE, multiply(step, int32(_STRETCH))
    cell.v[i] = c if fired else moved
    cell.u[i] = int32(u + d) if fired else u
    cell.h[i] = stretched if fired else step
    return int32(flag(fired, 1) | flag(_wraps(steepest, max(h, int32(ONE))), VOLTAGE_OVERFLOW))


@scalar
def curr_exp(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    exc, inh, flags = _exponential(cell, constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    return int32(flags | _leaky(cell, constant, port, i, int32(exc - inh)))


@scalar
def cond_exp(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    exc, inh, flags = _exponential(cell, constant, port, i)
    exc, inh, v = int32(exc >> CONDUCTANCE_BITS), int32(inh >> CONDUCTANCE_BITS), cell.v[i]
    port.exc[i], port.inh[i] = exc, inh
    inward = multiply(int32(constant.e_rev_E[i] - v), exc)
    outward = multiply(int32(constant.e_rev_I[i] - v), int32(-inh))
    return int32(flags | _leaky(cell, constant, port, i, int32(inward - outward)))


@scalar
def curr_delta(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    exc, inh, flags = _arrivals(constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    rate = constant.per_step[i]
    current = int32(multiply(exc, rate) - multiply(inh, rate))
    flags |= flag(_wraps(int32(exc - inh), rate), CURRENT_OVERFLOW)
    return int32(flags | _leaky(cell, constant, port, i, current))


@scalar
def curr_alpha(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    exc, inh, flags = _arrivals(constant, port, i)
    rise, decay = constant.rise_exc[i], constant.decay_exc[i]
    exc, exc_wraps = _alpha(exc, cell.ramp_exc, cell.fade_exc, cell.slope_exc, rise, decay, i)
    rise, decay = constant.rise_inh[i], constant.decay_inh[i]
    inh, inh_wraps = _alpha(inh, cell.ramp_inh, cell.fade_inh, cell.slope_inh, rise, decay, i)
    port.exc[i], port.inh[i] = exc, inh
    flags |= flag(exc_wraps | inh_wraps, CURRENT_OVERFLOW)
    return int32(flags | _leaky(cell, constant, port, i, int32(exc - inh)))


@scalar
def adaptive(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    exc, inh, flags = _exponential(cell, constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    calcium, jump = part_of(cell.calcium[i], constant.decay_calcium[i]), constant.i_alpha[i]
    code = _leaky(cell, constant, port, i, int32(exc - inh - calcium))
    added = jump if code & 1 else int32(0)
    cell.calcium[i] = raised = int32(calcium + added)
    return int32(flags | code | flag((raised < calcium) != (added < 0), CURRENT_OVERFLOW))


@scalar
def izhikevich(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    exc, inh, flags = _exponential(cell, constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    return int32(flags | _quadratic(cell, constant, port, i, int32(exc - inh)))


def _rule(
    update: Int, state: str, signed: str, unsigned: str, observed: str = "v exc inh"
) -> NeuronKernel:
    return NeuronKernel(
        f"spinnaker_{update.__name__}",
        update,
        state=typed(int32, f"v drive {state}"),
        constants=typed(int32, signed) | typed(uint32, unsigned),
        inputs=("excitatory", "inhibitory"),
        observed=tuple(observed.split()),
        timeless=True,
    )


# `resistance` is the fraction only. Currents within the span keep `goal` from wrapping.
_LEAKY = "resistance_whole resistance least_current leak v_rest v_reset v_thresh dead"
_DECAYS, _SHIFTS = "decay_exc decay_inh", "shift_exc shift_inh"
_FILTERS = f"high_exc low_exc drop_exc high_inh low_inh drop_inh {_DECAYS}"
ALPHA_STATE = "ramp_exc fade_exc slope_exc ramp_inh fade_inh slope_inh"

CURR_EXP = _rule(curr_exp, "hold exc inh", _LEAKY, f"current_span {_FILTERS}")
COND_EXP = _rule(cond_exp, "hold exc inh", f"{_LEAKY} e_rev_E e_rev_I", f"current_span {_FILTERS}")
CURR_DELTA = _rule(curr_delta, "hold", f"{_LEAKY} per_step", f"current_span {_SHIFTS}")
CURR_ALPHA = _rule(
    curr_alpha,
    f"hold {ALPHA_STATE}",
    f"{_LEAKY} rise_exc rise_inh",
    f"current_span {_SHIFTS} {_DECAYS}",
)
ADAPTIVE = _rule(
    adaptive, "hold exc inh calcium", f"{_LEAKY} decay_calcium i_alpha", f"current_span {_FILTERS}"
)
IZHIKEVICH = _rule(izhikevich, "u h exc inh", "a b c d step", _FILTERS, "v u exc inh")
