"""The gains that return the charge which a current loses, since its decay rounds toward zero."""

from collections.abc import Mapping

import numpy as np
from scipy.special import erf

from neurochip.chips.loihi.arithmetic import DECAY_UNIT, INPUT_GAIN
from neurochip.chips.loihi.neurons import INHIBITORY, LoihiMembrane, truncation, voltage_gain
from neurochip.chips.loihi.stock_cells import FRACTION_MOST
from neurochip.compiler.input_bounds import InputBounds
from neurochip.support.arrays import Array, Values

# Nothing is made up for where v would move by less than this share of the threshold.
_SLIGHT = 2e-4
# A gain is right at one rate only, so it stays small. From the second, it is found numerically.
_MOST, LARGE_GAIN = 0.5, 0.1
_NONE = 0.0, 1.0


def choose_gains(bounds: InputBounds, scales: Mapping[str, int]) -> list[tuple[float, float]]:
    """For each receptor, the share by which to raise its weights, and the charge that it then gets.

    A current loses as much in every step for which it lasts, so that share depends on the rates.
    Where they cannot be foreseen they are taken to be brisk, which makes up for less.
    """
    membrane, per_mv = LoihiMembrane.of(bounds.population, bounds.dt), voltage_gain(bounds, scales)
    # Graded currents may have fewer bits than a compartment's.
    per_mv = per_mv * 2.0 ** scales.get("fraction", FRACTION_MOST) / INPUT_GAIN
    lost = [truncation(du) * DECAY_UNIT**2 / du / membrane.dv for du in membrane.du]
    if max(np.max(each / per_mv / membrane.gap) for each in lost) < _SLIGHT:
        return [_NONE, _NONE]
    foreseen = bounds.population.label in bounds.mean_field.rates
    arriving = [bounds.arriving(k, foreseen=foreseen) for k in (0, 1)]
    arriving = [
        x if x[1].any() else bounds.arriving(k, foreseen=False) for k, x in enumerate(arriving)
    ]
    (excited, up), (inhibited, down) = (
        (spikes, weight * gain * membrane.charging * per_mv)
        for (spikes, weight), gain in zip(arriving, membrane.gains, strict=True)
    )
    if scales["compartments"] == 2 or "fraction" in scales:
        return [_gain(excited, up, membrane.du[0]), _gain(inhibited, down, membrane.du[1])]
    du, relief = membrane.du[scales["receptors"] == INHIBITORY], np.ones(())
    if foreseen and up.any() and down.any():
        # In one current they cancel, and the loss has the sign of what is left.
        power = sum(x**2 / np.maximum(n, 1e-30) for n, x in ((excited, up), (inhibited, down)))
        net = np.maximum(np.abs(up - down), 1e-9)
        signed = erf(net * np.sqrt(DECAY_UNIT / du / np.maximum(power, 1e-30)))
        relief = np.maximum(signed * (up + down) / net, 1)
    gain = _gain(excited + inhibited, up + down, du, relief)
    return [gain if inflow.any() else _NONE for inflow in (up, down)]


def _gain(spikes: Array, inflow: Array, du: Array, relief: Values = 1.0) -> tuple[float, float]:
    """`inflow` is what a step adds to the current, in the chip's units."""
    if not inflow.any():
        return _NONE
    steps, gain = DECAY_UNIT / du, 0.0
    for _ in range(3):
        jump = (1 + gain) * inflow / np.maximum(spikes, 1e-30)
        busy = -np.expm1(-spikes * steps * np.log1p(2 * jump / steps))
        gain = min(float(np.sum(truncation(du) * busy * relief) / inflow.sum()), _MOST)
    if gain < LARGE_GAIN or np.max(relief) > 1:
        return gain, 1.0
    # A weight below one unit of input is thinned, and what is left of it has that unit.
    mean, jump = float(inflow[inflow > 0].mean()), max(inflow.sum() / spikes.sum(), INPUT_GAIN)

    def charge(gain: float) -> float:
        raised = max(inflow.sum() / spikes.sum() * (1 + gain), jump)
        return _settled(mean * (1 + gain) / raised, raised, float(np.mean(steps))) / mean

    least, most = 0.0, _MOST
    for _ in range(7):
        gain = (least + most) / 2
        least, most = (gain, most) if charge(gain) < 1 else (least, gain)
    return gain, charge(gain)


def _settled(spikes: float, jump: float, steps: float) -> float:
    """The mean of a current over its `steps` of decay, under so many random `spikes` in a step.

    It falls by ceil(u / steps) in a step, and crosses each level as often upward as downward.
    """
    cells = int(min(max(8, 4 * jump / steps, 8 * spikes * jump), 256))
    width = jump / cells
    levels = (np.arange(cells * int(3 * (spikes + 1 / jump) * steps + 5)) + 0.5) * width
    # Each entry is the chance, up to a factor, of a current no higher than that level.
    below = [0.0] * cells + [1.0]
    for k, share in enumerate((spikes * width / np.ceil(levels / steps) / 2).tolist()):
        crossing = 2 * below[-1] - (below[k] + below[k + 1]) * (k >= cells)
        below.append(below[-1] + share * crossing / (1 - share))
    return float(np.diff(below[cells:]) @ levels / below[-1] / steps)
