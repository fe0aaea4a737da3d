"""The parts of `arithmetic` in float64, with weights in the model's units. Nothing overflows."""

from neurochip.chips.spinnaker.arithmetic import IZHIKEVICH_PEAK, IZHIKEVICH_STRETCH, TRIGGER
from neurochip.compiler.neuron_kernel import Int, Lanes, decayed, flag, scalar
from neurochip.support.arrays import Array


@scalar
def _filtered(summed: Array, state: Array, gain: Array, decay: Array, seen: Array, i: int) -> float:
    seen[i] = value = state[i] + summed[i] * gain[i]
    state[i] = decayed(value, decay[i])
    return value


@scalar
def _inhibition(cell: Lanes, c: Lanes, port: Lanes, i: int) -> float:
    return _filtered(port.inhibitory, cell.inh, c.gain_inh, c.decay_inh, port.inh, i)


@scalar
def _two_filters(cell: Lanes, c: Lanes, port: Lanes, i: int) -> tuple[float, float]:
    exc = _filtered(port.excitatory, cell.exc, c.gain_exc, c.decay_exc, port.exc, i)
    return exc, _inhibition(cell, c, port, i)


@scalar
def _three_filters(cell: Lanes, c: Lanes, port: Lanes, i: int) -> tuple[float, float, float]:
    one = _filtered(port.excitatory, cell.exc1, c.gain_exc1, c.decay_exc1, port.exc1, i)
    two = _filtered(port.excitatory2, cell.exc2, c.gain_exc2, c.decay_exc2, port.exc2, i)
    port.exc[i] = one + two
    return one, two, _inhibition(cell, c, port, i)


@scalar
def _alpha(new: float, ramps: Array, fades: Array, slopes: Array, decay: float, i: int) -> float:
    ramp, fade, slope, arrives = ramps[i], fades[i], slopes[i], new > 0
    slope = new if arrives else slope
    raised = fade * decay + 1
    ramp = (ramp + slope) * (1 - 1 / raised) if arrives else ramp
    fade = raised if arrives else fade
    ramps[i], fades[i], slopes[i] = ramp + slope, decayed(fade, decay), slope
    return ramp * fade


@scalar
def currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    exc, inh = _two_filters(cell, constant, port, i)
    return exc - inh, 0


@scalar
def dual_currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    one, two, inh = _three_filters(cell, constant, port, i)
    return one + two - inh, 0


@scalar
def gated_currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    one, two, inh = _three_filters(cell, constant, port, i)
    armed = (cell.multiplicator[i] == 0) & (abs(cell.exc2_old[i]) < constant.died_away[i])
    gain = one if armed else cell.multiplicator[i]
    gain = gain if two >= TRIGGER else 0.0
    cell.multiplicator[i], cell.exc2_old[i] = gain, two
    port.exc[i] = exc = two * constant.scaling_factor[i] * gain
    return exc - inh, 0


@scalar
def _conducted(cell: Lanes, constant: Lanes, i: int, exc: float, inh: float) -> float:
    return exc * (constant.e_rev_E[i] - cell.v[i]) + inh * (constant.e_rev_I[i] - cell.v[i])


@scalar
def conductances(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    exc, inh = _two_filters(cell, constant, port, i)
    return _conducted(cell, constant, i, exc, inh), 0


@scalar
def dual_conductances(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    one, two, inh = _three_filters(cell, constant, port, i)
    return _conducted(cell, constant, i, one + two, inh), 0


@scalar
def charges(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    exc, inh, gain = port.excitatory[i], port.inhibitory[i], constant.gain[i]
    port.exc[i], port.inh[i] = exc * gain, inh * gain
    return (exc - inh) * gain, 0


@scalar
def sums(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    port.exc[i], port.inh[i] = port.excitatory[i], port.inhibitory[i]
    return port.excitatory[i] - port.inhibitory[i], 0


@scalar
def alpha_currents(cell: Lanes, constant: Lanes, port: Lanes, i: int) -> tuple[float, Int]:
    exc, inh = port.excitatory[i] * constant.rise_exc[i], port.inhibitory[i] * constant.rise_inh[i]
    exc = _alpha(exc, cell.ramp_exc, cell.fade_exc, cell.slope_exc, constant.decay_exc[i], i)
    inh = _alpha(inh, cell.ramp_inh, cell.fade_inh, cell.slope_inh, constant.decay_inh[i], i)
    port.exc[i], port.inh[i] = exc, inh
    return exc - inh, 0


@scalar
def leaked(constant: Lanes, i: int, v: float, current: float) -> tuple[float, bool]:
    goal = current * constant.resistance[i] + constant.v_rest[i]
    return goal - (goal - v) * constant.leak[i], False


@scalar
def truncated(constant: Lanes, i: int, v: float, current: float) -> tuple[float, bool]:
    return max(v + current * constant.resistance[i], constant.v_reset[i]), False


@scalar
def calcium_left(cell: Lanes, constant: Lanes, i: int) -> float:
    return decayed(cell.calcium[i], constant.decay_calcium[i])


@scalar
def quadratic(
    cell: Lanes, constant: Lanes, port: Lanes, i: int, synaptic: float, shared: Array
) -> Int:
    v, u, h = cell.v[i], cell.u[i], cell.h[i]
    b, c, d, dt = constant.b[i], constant.c[i], constant.d[i], constant.step[i]
    port.v[i], port.u[i] = v, u
    base, rate = 140 + synaptic + cell.drive[i] - u, h * constant.a[i]
    middle = v + (base + (5 + 0.04 * v) * v) * h / 2
    half = (v * b - u) * rate / 2
    v += (base - half + (5 + 0.04 * middle) * middle) * h
    u += (middle * b - u - half) * rate
    fired = v >= IZHIKEVICH_PEAK
    cell.v[i] = c if fired else v
    cell.u[i] = u + d if fired else u
    cell.h[i] = dt * IZHIKEVICH_STRETCH if fired else dt
    return flag(fired, 1)
