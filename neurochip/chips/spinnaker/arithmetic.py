"""The parts of a SpiNNaker neuron's tick, as the firmware computes them.

The tick takes the arriving input, is sampled, moves v with the current held constant, tests the
threshold (even while refractory), and lets the synapses decay. Inhibition is a magnitude.
A synapse step gives the current and its overflow flags; a membrane step gives the tick's code.
`cell_parts` puts them together, and `float_kernels` has the same in float64.
"""

from numpy import float32, float64, int32, uint32

from neurochip.chips.spinnaker.fixed_point import ONE, fraction_of, multiply, part_of
from neurochip.compiler.neuron_kernel import (
    CURRENT_OVERFLOW,
    INPUT_OVERFLOW,
    VOLTAGE_OVERFLOW,
    Int,
    Lanes,
    flag,
    scalar,
)
from neurochip.support.arrays import Array

RING_SLOT_MOST = 65535
# Conductances, and their weights, are held 1,024 times too large.
CONDUCTANCE_BITS = 10
IZHIKEVICH_PEAK = 30
# The step after an Izhikevich cell's spike is longer by this factor.
IZHIKEVICH_STRETCH = 1.85
_STRETCH, _QUADRATIC = int(IZHIKEVICH_STRETCH * ONE), round(0.04 * ONE)
# In nA, the second current from which the motion detector holds its gain.
TRIGGER = 0.001
_TRIGGER = int(TRIGGER * ONE)


@scalar
def _slot(summed: Int) -> Int:
    """A ring-buffer slot, which saturates at 16 bits."""
    return min(uint32(summed), uint32(RING_SLOT_MOST))


@scalar
def _saturation(summed: Int) -> Int:
    """The flag for some receptors, from all the bits of their sums."""
    return flag(int32(summed) > RING_SLOT_MOST, INPUT_OVERFLOW)


@scalar
def _arrivals(constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int, Int]:
    exc, inh = port.excitatory[i], port.inhibitory[i]
    shift_exc, shift_inh = uint32(constant.shift_exc[i] & 15), uint32(constant.shift_inh[i] & 15)
    return int32(_slot(exc) << shift_exc), int32(_slot(inh) << shift_inh), _saturation(exc | inh)


@scalar
def _gained(slot: Int, high: Int, low: Int, drop: Int) -> Int:
    """`fraction_of(slot << shift, gain)`, from the gain's halves and `drop` = 16 - shift."""
    return uint32(uint32(slot * high) + (uint32(slot * low) >> uint32(16))) >> uint32(drop & 31)


@scalar
def _filtered(
    summed: Array, state: Array, high: Array, low: Array, drop: Array, decay: Array, i: int
) -> tuple[Int, Int]:
    """One exponential synapse's value, and whether it wraps."""
    old = state[i]
    value = int32(old + int32(_gained(_slot(summed[i]), high[i], low[i], drop[i])))
    state[i] = fraction_of(value, decay[i])
    return value, value < old


@scalar
def _inhibition(cell: Lanes, c: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    return _filtered(port.inhibitory, cell.inh, c.high_inh, c.low_inh, c.drop_inh, c.decay_inh, i)


@scalar
def _two_filters(cell: Lanes, c: Lanes, port: Lanes, i: int) -> tuple[Int, Int, Int]:
    exc = _filtered(port.excitatory, cell.exc, c.high_exc, c.low_exc, c.drop_exc, c.decay_exc, i)
    inh = _inhibition(cell, c, port, i)
    full = _saturation(port.excitatory[i] | port.inhibitory[i])
    return exc[0], inh[0], int32(full | flag(exc[1] | inh[1], CURRENT_OVERFLOW))


@scalar
def _three_filters(cell: Lanes, c: Lanes, port: Lanes, i: int) -> tuple[Int, Int, Int, Int]:
    first, second = port.excitatory, port.excitatory2
    one = _filtered(first, cell.exc1, c.high_exc1, c.low_exc1, c.drop_exc1, c.decay_exc1, i)
    two = _filtered(second, cell.exc2, c.high_exc2, c.low_exc2, c.drop_exc2, c.decay_exc2, i)
    inh = _inhibition(cell, c, port, i)
    full = _saturation(first[i] | second[i] | port.inhibitory[i])
    return one[0], two[0], inh[0], int32(full | flag(one[1] | two[1] | inh[1], CURRENT_OVERFLOW))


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
def currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    exc, inh, flags = _two_filters(cell, constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    return int32(exc - inh), flags


@scalar
def dual_currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    one, two, inh, flags = _three_filters(cell, constant, port, i)
    exc = int32(one + two)
    port.exc1[i], port.exc2[i], port.exc[i], port.inh[i] = one, two, exc, inh
    return int32(exc - inh), int32(flags | flag((exc < one) != (two < 0), CURRENT_OVERFLOW))


@scalar
def gated_currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    one, two, inh, flags = _three_filters(cell, constant, port, i)
    armed = (cell.multiplicator[i] == 0) & (cell.exc2_old[i] == 0)
    gain = one if armed else cell.multiplicator[i]
    gain = gain if two >= _TRIGGER else int32(0)
    cell.multiplicator[i], cell.exc2_old[i] = gain, two
    scaled = multiply(two, constant.scaling_factor[i])
    exc, wraps = multiply(scaled, gain), _wraps(two, constant.scaling_factor[i]) & (gain != 0)
    port.exc1[i], port.exc2[i], port.exc[i], port.inh[i] = one, two, exc, inh
    return int32(exc - inh), int32(flags | flag(wraps | _wraps(scaled, gain), CURRENT_OVERFLOW))


@scalar
def _conducted(cell: Lanes, constant: Lanes, i: int, exc: Int, inh: Int) -> Int:
    inward = multiply(int32(constant.e_rev_E[i] - cell.v[i]), exc)
    return int32(inward - multiply(int32(constant.e_rev_I[i] - cell.v[i]), int32(-inh)))


@scalar
def conductances(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    exc, inh, flags = _two_filters(cell, constant, port, i)
    exc, inh = int32(exc >> CONDUCTANCE_BITS), int32(inh >> CONDUCTANCE_BITS)
    port.exc[i], port.inh[i] = exc, inh
    return _conducted(cell, constant, i, exc, inh), flags


@scalar
def dual_conductances(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    one, two, inh, flags = _three_filters(cell, constant, port, i)
    one, two = int32(one >> CONDUCTANCE_BITS), int32(two >> CONDUCTANCE_BITS)
    inh = int32(inh >> CONDUCTANCE_BITS)
    port.exc1[i], port.exc2[i], port.exc[i], port.inh[i] = one, two, int32(one + two), inh
    second = _conducted(cell, constant, i, two, int32(0))
    return int32(_conducted(cell, constant, i, one, inh) + second), flags


@scalar
def charges(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    exc, inh, flags = _arrivals(constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    rate = constant.per_step[i]
    current = int32(multiply(exc, rate) - multiply(inh, rate))
    return current, int32(flags | flag(_wraps(int32(exc - inh), rate), CURRENT_OVERFLOW))


@scalar
def sums(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    exc, inh, flags = _arrivals(constant, port, i)
    port.exc[i], port.inh[i] = exc, inh
    return int32(exc - inh), flags


@scalar
def started_sums(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    """`sums`, to which the first step adds the input that the core starts with."""
    exc, inh, flags = _arrivals(constant, port, i)
    port.exc[i] = exc = int32(exc + cell.first_exc[i])
    port.inh[i] = inh = int32(inh + cell.first_inh[i])
    cell.first_exc[i] = cell.first_inh[i] = 0
    return int32(exc - inh), flags


@scalar
def alpha_currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[Int, Int]:
    exc, inh, flags = _arrivals(constant, port, i)
    rise, decay = constant.rise_exc[i], constant.decay_exc[i]
    exc, exc_wraps = _alpha(exc, cell.ramp_exc, cell.fade_exc, cell.slope_exc, rise, decay, i)
    rise, decay = constant.rise_inh[i], constant.decay_inh[i]
    inh, inh_wraps = _alpha(inh, cell.ramp_inh, cell.fade_inh, cell.slope_inh, rise, decay, i)
    port.exc[i], port.inh[i] = exc, inh
    return int32(exc - inh), int32(flags | flag(exc_wraps | inh_wraps, CURRENT_OVERFLOW))


@scalar
def _pull(constant: Lanes, i: int, current: Int) -> Int:
    """The current times the resistance."""
    return int32(current * constant.resistance_whole[i]) + part_of(current, constant.resistance[i])


@scalar
def _too_strong(constant: Lanes, i: int, current: Int) -> Int:
    return uint32(current - constant.least_current[i]) > constant.current_span[i]


@scalar
def leaked(constant: Lanes, i: int, v: Int, current: Int) -> tuple[Int, bool]:
    """v after a step, and whether it wraps."""
    current = int32(current)
    goal = int32(_pull(constant, i, current) + constant.v_rest[i])
    gap = int32(goal - v)
    wraps = _too_strong(constant, i, current) | (int32((goal ^ v) & (goal ^ gap)) < 0)
    return int32(goal - part_of(gap, constant.leak[i])), wraps


@scalar
def truncated(constant: Lanes, i: int, v: Int, current: Int) -> tuple[Int, bool]:
    current = int32(current)
    pull = int32(_pull(constant, i, current))
    moved = int32(v + pull)
    wraps = _too_strong(constant, i, current) | ((moved < v) != (pull < 0))
    return max(moved, constant.v_reset[i]), wraps


@scalar
def calcium_left(cell: Lanes, constant: Lanes, i: int) -> Int:
    return part_of(cell.calcium[i], constant.decay_calcium[i])


@scalar
def _square_law(v: Int) -> Int:
    return multiply(int32(5 * ONE + part_of(v, int32(_QUADRATIC))), v)


@scalar
def _true_slope(base: Int, v: Int) -> Int:
    return float32(base) + (float32(5) + float32(v) * float32(0.04 / ONE)) * float32(v)


@scalar
def quadratic(
    cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: Int, shared: Array
) -> Int:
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
