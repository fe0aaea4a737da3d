"""The units in which a core holds voltages and currents: mV and nA, times powers of two.

The firmware floors in every step, so a slow current loses half a bit for each step of its time
constant. A leaky cell's equations are linear, and hold in any units, so finer ones lose less.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from neurochip.chips.spinnaker.arithmetic import CONDUCTANCE_BITS
from neurochip.chips.spinnaker.fixed_point import LARGEST, ONE
from neurochip.compiler.input_bounds import ASSUMED_RATE, InputBounds
from neurochip.compiler.mean_field import TAU_SYN
from neurochip.model.cells import LIF, AdaptiveCurrExp, CondExp, CurrAlpha, CurrDelta
from neurochip.model.defined_rules import DopamineGated
from neurochip.model.dynamics import DopamineSTDP, Learning
from neurochip.support.arrays import Values

NAMES = "voltage_bits", "current_bits"
MOST_BITS = 24
# Floors are to move v by no more than this share of the way from reset to threshold.
_FINE = 2e-4
# The ranges are to hold this many times a volley on top of brisk input.
_ROOM = 16
# The firmware's tau_m / cm has 15 fraction bits, and is no finer than `_FINE` below this.
_LEAST_RESISTANCE = 1 / 8
# A typical weight, and a rate of learning, is to be this many bits' worth.
_LEVELS = 1024
_GATED = DopamineSTDP, DopamineGated


@dataclass(frozen=True)
class Units:
    """The fraction bits that a voltage and a current have beyond the firmware's 15."""

    voltage: int = 0
    current: int = 0

    @classmethod
    def of(cls, scales: Mapping[str, int]) -> "Units":
        return cls(*(scales.get(name, 0) for name in NAMES))

    @property
    def scales(self) -> dict[str, int]:
        return dict(zip(NAMES, (self.voltage, self.current), strict=True))

    def factor(self, unit: str) -> float:
        """The core's value for 1 of a model's unit."""
        ratio = self.current - self.voltage
        bits = {"mV": self.voltage, "nA": self.current, "nF": ratio, "uS": ratio}
        return 2.0 ** bits.get(unit, 0)

    def of_weights(self, kind: type | None) -> int:
        """The bits that the weights onto a kind of cell gain."""
        return self.current - self.voltage * (kind is CondExp)


# mV and nA as they are.
PLAIN = Units()


def choose_units(
    bounds: InputBounds, shifts: list[int], given: Mapping[str, int], held: Units | None
) -> Units:
    """The coarsest that are fine enough, as far as there is room. `shifts` are fixed already."""
    if held and _fits(held, *_room(bounds, shifts, 1)):
        voltage, current = held.voltage, held.current
    elif any(isinstance(x.projection.dynamics, _GATED) for x in bounds.pathways):
        # The eligibility shares the weights' unit, and its products have no bits to spare.
        voltage = current = 0
    else:
        voltage, current = _best(_need(bounds), _room(bounds, shifts, _ROOM))
    return Units(given.get(NAMES[0], voltage), given.get(NAMES[1], current))


def _fits(units: Units, voltage: int, current: int, ratio: int) -> bool:
    excess = units.current - units.voltage
    return units.voltage <= voltage and units.current <= current and excess <= ratio


def _best(need: tuple[int, int, int], room: tuple[int, int, int]) -> tuple[int, int]:
    """Both are bits of the voltage, of the current, and of the current beyond the voltage."""
    current = max(need[1], need[0] + need[2])
    voltage = min(max(need[0], current - room[2]), room[0], room[1])
    return voltage, min(max(current, voltage + need[2]), room[1], voltage + room[2])


def _bits(factor: Values, rounded: np.ufunc) -> int:
    return int(np.clip(rounded(np.log2(np.clip(factor, 1e-30, 1e30))), 0, MOST_BITS))


def _need(bounds: InputBounds) -> tuple[int, int, int]:
    cell, dt = bounds.population.cell, bounds.dt
    assert isinstance(cell, LIF)
    # A bit of v, and of the current that holds v at the threshold, as multiples of `_FINE`.
    bit = 1 / ONE / _FINE / np.maximum(np.abs(cell.v_thresh - cell.v_reset), 1e-9)
    resistance, given = cell.tau_m / cell.cm, cell.parameters
    lasting = [given[name] / dt for name in TAU_SYN if name in given]
    lasting += [cell.tau_ca2 / dt] if isinstance(cell, AdaptiveCurrExp) else []
    steps = np.max(np.broadcast_arrays(1.0, *lasting), axis=0)
    current, ratio, weights = np.max(bit * resistance * steps), 1.0, 1.0
    for pathway in bounds.pathways:
        if (summed := pathway.stats.summed_most.sum()) > 0:
            # A ring slot holds likely input, and from there on finer units give no finer weights.
            full = 2 / bounds.likely[pathway.receptor].max(initial=1e-30)
            weights = max(weights, min(_LEVELS / ONE * pathway.stats.count / summed, full))
        if isinstance(rule := pathway.projection.dynamics, Learning) and rule.increments:
            weights = max(weights, _LEVELS / ONE / min(rule.increments))
        elif pathway.plastic:
            weights = max(weights, 2 / bounds.likely[pathway.receptor].max(initial=1e-30))
    if isinstance(cell, CondExp):
        floors = _force(cell) * (0.5 + steps / 2**CONDUCTANCE_BITS)
        current = np.max(bit * resistance)
        ratio = max(np.max(bit * resistance * floors), weights / 2**CONDUCTANCE_BITS)
    elif isinstance(cell, CurrAlpha):
        # The rise of the current, a weight over its steps squared, is floored too.
        current = max(current, weights * np.max(steps))
    elif isinstance(cell, CurrDelta):
        current = max(current, weights / np.min(cell.cm))
    else:
        current = max(current, weights)
    voltage = np.max(bit * cell.tau_m / dt / 2)
    return _bits(voltage, np.ceil), _bits(current, np.ceil), _bits(ratio, np.ceil)


def _force(cell: CondExp) -> Values:
    levels = np.broadcast_arrays(cell.e_rev_E, cell.e_rev_I, cell.v_reset, cell.v_thresh)
    return np.ptp(levels, axis=0)


def _room(bounds: InputBounds, shifts: list[int], times: float) -> tuple[int, int, int]:
    """The most bits at which the registers hold the parameters, and so many `times` the input."""
    voltage = current = ratio = np.inf
    injected = np.maximum(-bounds.least_injected, bounds.most_injected)
    for version in bounds.versions:
        cell = version.cell
        assert isinstance(cell, LIF)
        synaptic = _synaptic(bounds, cell, times)
        weights = np.max([2.0**shift for shift in shifts], initial=0) * 2
        if isinstance(cell, CondExp):
            most = max(np.max(synaptic) * 2**CONDUCTANCE_BITS, weights, 1e-30)
            ratio, synaptic = min(ratio, LARGEST / most), synaptic * _force(cell)
        else:
            current = min(current, LARGEST / max(weights, 1e-30))
        if isinstance(cell, AdaptiveCurrExp):
            spikes = 1 + times * ASSUMED_RATE / 1000 * cell.tau_ca2
            synaptic = synaptic + np.abs(cell.i_alpha) * spikes
        flowing = synaptic + times * (np.abs(cell.i_offset) + injected)
        levels = [x for name, x in cell.parameters.items() if name.startswith(("v_", "e_rev"))]
        levels += [np.nan_to_num(values) for name, values in bounds.states if name == "v"]
        resistance, level = cell.tau_m / cell.cm, max(np.abs(x).max() for x in levels)
        voltage = min(voltage, LARGEST / (np.max(flowing * resistance) + 2 * level + 1e-30))
        current = min(current, LARGEST / (np.max(flowing) + 1e-30))
        ratio = min(ratio, np.min(resistance) / _LEAST_RESISTANCE, LARGEST / 2 / np.max(cell.cm))
    return _bits(voltage, np.floor), _bits(current, np.floor), _bits(ratio, np.floor)


def _synaptic(bounds: InputBounds, cell: LIF, times: float) -> Values:
    """For each neuron, `times` its synaptic state under a volley on top of brisk input."""
    if isinstance(cell, CurrDelta):
        # A jump is a charge, which flows as a current for one step.
        per_mv = -cell.cm / cell.tau_m / np.expm1(-bounds.dt / cell.tau_m)
        return min(times, 4) * bounds.volley.max(axis=0) * per_mv * max(bounds.dt, 1)
    total = 0.0
    for k, name in enumerate(TAU_SYN):
        total = total + bounds.volley[k] + bounds.sustained[k] * cell.parameters[name] / bounds.dt
    # An alpha current's ramp goes on rising for ten time constants, while the current fades.
    total = total * (10 * np.e if isinstance(cell, CurrAlpha) else 1)
    given = (np.abs(np.nan_to_num(values)) for name, values in bounds.states if name != "v")
    return times * (total + sum(given))
