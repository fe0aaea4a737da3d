"""The steps of Lava's further cells. The engine `float` takes them too, on unfloored sums."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import int32, int64

from neurochip.chips.loihi.arithmetic import (
    DECAY_UNIT,
    INPUT_GAIN,
    STATE_MOST,
    current_on_loihi2,
    decay,
)
from neurochip.compiler.circuit import Group, StateReadout
from neurochip.compiler.injection import WholeDrive
from neurochip.compiler.neuron_kernel import (
    VOLTAGE_OVERFLOW,
    Int,
    Lanes,
    NeuronKernel,
    flag,
    graded_spike,
    scalar,
    typed,
)
from neurochip.model import lava_cells as cells
from neurochip.model.parts import Population
from neurochip.support.arrays import Array


@scalar
def _first(cell: Lanes, port: Lanes, i: int) -> Int:
    return int32(port.excitatory[i] - port.inhibitory[i] + cell.drive[i])


@scalar
def _second(port: Lanes, i: int) -> Int:
    return int32(port.second_excitatory[i] - port.second_inhibitory[i])


@scalar
def _send(cell: Lanes, port: Lanes, i: int, value: Int) -> Int:
    port.out[i], cell.out[i] = cell.out[i], value
    return graded_spike(value)


@scalar
def _lif(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    port.v[i], port.u[i] = cell.v[i], cell.u[i]
    interval = constant.reset_interval[i]
    kept = not interval or (step + 1) % interval != constant.reset_offset[i] % interval
    rate = int32(constant.du[i] + 1)
    u, events = current_on_loihi2(int32(cell.u[i] * kept), rate, _first(cell, port, i))
    bias = int32(constant.bias_mant[i] << constant.bias_exp[i])
    unbounded = int32(decay(int32(cell.v[i] * kept), min(constant.dv[i], DECAY_UNIT)) + u + bias)
    v = max(min(unbounded, int32(STATE_MOST)), int32(-STATE_MOST))
    fired = v > constant.vth[i] * INPUT_GAIN
    cell.u[i], cell.v[i] = u, int32(0) if fired else v
    return int32(events | flag(fired, 1) | flag(unbounded < v, VOLTAGE_OVERFLOW))


@scalar
def _vector(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    value = _first(cell, port, i)
    size = value if constant.rectifies[i] else abs(value)
    return _send(cell, port, i, value if size > constant.vth[i] else int32(0))


@scalar
def _product(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    # Lava's product wraps at 32 bits, before its shift.
    whole = int64(_first(cell, port, i)) * _second(port, i)
    value = int32(int32(whole) >> int32(constant.exp[i] & 31))
    sent = _send(cell, port, i, value if abs(value) > constant.vth[i] else int32(0))
    return int32(sent | flag(whole != int32(whole), VOLTAGE_OVERFLOW))


@scalar
def _sum(cell: Lanes, port: Lanes, i: int) -> Int:
    port.sigma[i] = cell.sigma[i]
    cell.sigma[i] = total = int32(cell.sigma[i] + _first(cell, port, i))
    return total


@scalar
def _change(cell: Lanes, constant: Lanes, port: Lanes, i: int, act: Int) -> Int:
    port.act[i], port.residue[i], port.error[i] = cell.act[i], cell.residue[i], cell.error[i]
    delta = int32(act - cell.act[i] + cell.residue[i])
    error = int32(cell.error[i] + delta) if constant.cum_error[i] else delta
    sent = delta if abs(error) >= constant.vth[i] else int32(0)
    if constant.cum_error[i]:
        cell.error[i] = int32(0) if sent else error
    cell.act[i], cell.residue[i] = act, int32(delta - sent)
    return _send(cell, port, i, int32(sent >> int32(constant.state_exp[i] & 31)))


@scalar
def _sigma(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    return _send(cell, port, i, _sum(cell, port, i))


@scalar
def _delta(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    bits = int32(constant.spike_exp[i] + constant.state_exp[i] & 31)
    return _change(cell, constant, port, i, int32(_first(cell, port, i) << bits))


@scalar
def _both(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    act = int32(_sum(cell, port, i) + constant.bias[i])
    return _change(cell, constant, port, i, max(act, int32(0)) if constant.rectifies[i] else act)


@scalar
def _toward_zero(value: Int, bits: Int) -> Int:
    return -(-value >> bits) if value < 0 else value >> bits


@scalar
def _resonator(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    port.real[i], port.imag[i] = cell.real[i], cell.imag[i]
    x, y, bits = int64(cell.real[i]), int64(cell.imag[i]), constant.decay_bits[i] & 63
    cos, sin, vth = constant.cos_decay[i], constant.sin_decay[i], constant.vth[i]
    new_x = _toward_zero(cos * x, bits) - _toward_zero(sin * y, bits)
    new_y = _toward_zero(sin * x, bits) + _toward_zero(cos * y, bits)
    new_x += int64(_first(cell, port, i)) << (constant.state_exp[i] & 31)
    new_y += int64(_second(port, i)) << (constant.state_exp[i] & 31)
    real, imag = max(min(new_x, STATE_MOST), -STATE_MOST), max(min(new_y, STATE_MOST), -STATE_MOST)
    events = flag((real != new_x) | (imag != new_y), VOLTAGE_OVERFLOW)
    fired = imag >= vth if constant.resets[i] else (real >= vth) & (imag >= 0) & (y < 0)
    resets = fired & (constant.resets[i] > 0)
    cell.real[i], cell.imag[i] = 0 if resets else real, vth - 1 if resets else imag
    return int32(events | flag(fired, 1))


@scalar
def _crossing(cell: Lanes, constant: Lanes, port: Lanes, i: int, step: Int, shared: Array) -> Int:
    port.u[i], port.v[i] = cell.u[i], cell.v[i]
    x, y, cos, sin = int64(cell.u[i]), int64(cell.v[i]), constant.lct[i], constant.lst[i]
    # Lava's products wrap at 32 bits.
    u = int32((int32(x * cos) >> 15) - (int32(y * sin) >> 15) + _first(cell, port, i))
    v = int32((int32(y * cos) >> 15) + (int32(x * sin) >> 15) + _second(port, i))
    wraps = max(abs(x), abs(y)) * max(abs(cos), abs(sin)) >= 2**31
    cell.u[i], cell.v[i] = u, v
    fired = (u > constant.uth[i]) & (v >= 0) & (y < 0)
    return int32(_send(cell, port, i, u if fired else int32(0)) | flag(wraps, VOLTAGE_OVERFLOW))


_UPDATES: dict[type[cells.LavaCell], Callable[..., Int]] = {
    cells.LIFReset: _lif,
    cells.GradedVec: _vector,
    cells.GradedProduct: _product,
    cells.Sigma: _sigma,
    cells.Delta: _delta,
    cells.SigmaDelta: _both,
    cells.Resonator: _resonator,
    cells.GradedResonator: _crossing,
}


def _kernel(kind: type[cells.LavaCell], number: Any) -> NeuronKernel:
    return NeuronKernel(
        f"lava_{kind.__name__}_{np.dtype(number).name}",
        _UPDATES[kind],
        state=typed(number, " ".join((*kind.variables, "drive"))),
        constants=typed(int32, " ".join(kind().parameters) or "unused"),
        inputs=tuple(receptor.name.replace(" ", "_") for receptor in kind.receptors),
        observed=tuple(kind.variables),
        timeless=kind is not cells.LIFReset,
        graded="out" in kind.variables,
    )


INTEGERS, _FLOATS = ({kind: _kernel(kind, x) for kind in _UPDATES} for x in (int32, float))


def lava_group(population: Population, *, integer: bool) -> Group:
    cell, initial = population.cell, population.initial_state()
    assert isinstance(cell, cells.LavaCell)
    for name, values in initial.items():
        if (np.abs(values) >= 2**31).any() or (values != np.rint(values)).any():
            raise population.invalid(f"Its initial {name} does not fit.", "Give 32-bit integers.")
    return Group(
        population,
        (INTEGERS if integer else _FLOATS)[type(cell)],
        constants={name: values.astype(np.int64) for name, values in cell.parameters.items()},
        initial=initial,
        readouts={name: StateReadout({name: 1}) for name in cell.variables},
        weight_units=(1.0,) * len(cell.receptors),
        drive=WholeDrive(np.zeros(population.size)),
    )
