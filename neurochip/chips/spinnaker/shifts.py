"""Choosing the ring-buffer shift, which trades the precision of weights against saturation."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from neurochip.chips.spinnaker.arithmetic import CONDUCTANCE_BITS, RING_SLOT_MOST
from neurochip.chips.spinnaker.fixed_point import ONE
from neurochip.chips.spinnaker.learning import truncation_bias
from neurochip.chips.spinnaker.registers import conducts
from neurochip.compiler.input_bounds import InputBounds
from neurochip.compiler.losses import NOTABLE_LOSS, TOLERATED_LOSS
from neurochip.compiler.quantizer import sampled_loss
from neurochip.model.cells import Cell
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, Values

SHIFTS = range(16)
# A typical weight that is this many steps loses nothing of note to rounding.
_AMPLE_LEVELS = 4096
# A script may make its weights this many doublings stronger while it runs.
_SPARE = 3


def weight_scale(cell: Cell) -> int:
    """The factor by which sPyNNaker multiplies the weights onto a cell."""
    return 1 << CONDUCTANCE_BITS if conducts(cell) else 1


def shift_above(weight: float) -> int:
    """sPyNNaker's shift for a scaled weight: the least whose power of two is above it."""
    return max(int(np.frexp(weight)[1]), 0)


def hinted_shift(bounds: InputBounds, receptor: int) -> int | None:
    population = bounds.population
    if (expected := population.hints.max_expected_summed_weight) is None:
        return None
    if len(expected) != len(bounds.volley) or not np.isfinite(expected).all():
        cause = f"Its max_expected_summed_weight is {expected!r}."
        raise population.invalid(cause, "Give a finite number for each receptor.")
    return shift_above(abs(expected[receptor]) * weight_scale(population.cell))


def shift_hint(population: Population, scales: Mapping[str, int]) -> str:
    """The argument by which a script gets these shifts from sPyNNaker."""
    unit = 0.75 / weight_scale(population.cell)
    weights = (unit * 2 ** scales[f"{x.name}_shift"] for x in population.cell.receptors)
    return f"max_expected_summed_weight=[{', '.join(f'{weight:.2g}' for weight in weights)}]"


def volley(bounds: InputBounds, receptor: int, unit: Values) -> Array:
    """For each neuron, the most that can arrive in a step once weights are rounded to `unit`."""
    rounding = sum(pathway.stats.fan_in for pathway in bounds.onto(receptor)) * unit / 2
    return bounds.volley[receptor] + np.minimum(rounding, bounds.volley[receptor])


def choose_shift(
    bounds: InputBounds, receptor: int, worth: Values, held: int | None, compensated: bool
) -> int:
    """The finest shift that cannot saturate, or else the coarsest that keeps the weights.

    Weights and updates that would still be notably off get a finer one, as far as likely input
    leaves room: that error is certain, and a volley of all inputs is not.
    If it is `compensated`, less is notable in an update; and where a coarser shift costs nothing,
    it leaves room for weights that a script raises.
    `worth` is the model weight that a loaded weight of 1 stands for.
    """
    pathways, notable = bounds.onto(receptor), NOTABLE_LOSS if compensated else TOLERATED_LOSS
    units = [worth * 2.0**shift / ONE for shift in SHIFTS]

    def holds(weights: Array, shift: int) -> bool:
        return bool(np.all(weights <= RING_SLOT_MOST * units[shift]))

    @cache
    def loss(shift: int) -> float:
        return max((sampled_loss(pathway, units[shift]) for pathway in pathways), default=0.0)

    def excess(shift: int) -> float:
        """The error as a multiple of that which is worth a warning, from 1."""
        biases = (truncation_bias(pathway, float(np.max(units[shift]))) for pathway in pathways)
        return max(1, loss(shift) / NOTABLE_LOSS, *(bias / notable for bias in biases))

    finest = next(
        (s for s in SHIFTS if all(holds(each.stats.largest, s) for each in pathways)), SHIFTS[-1]
    )
    safe = next(
        (s for s in SHIFTS[finest:] if holds(volley(bounds, receptor, units[s]), s)), SHIFTS[-1]
    )
    shift = next((s for s in range(safe, finest, -1) if loss(s) <= TOLERATED_LOSS), finest)
    if excess(shift) > 1:
        likely = bounds.likely[receptor] * (1 + TOLERATED_LOSS)
        finer = (s for s in reversed(SHIFTS[finest:shift]) if holds(likely, s))
        shift = min([shift, *finer], key=excess)
    if held is not None and held >= shift and loss(held) <= TOLERATED_LOSS:
        return held
    static = [each.stats for each in pathways if each.stats.count and not each.plastic]
    if held is not None or not compensated or len(static) < len(pathways) or not static:
        return shift
    least = min(stats.summed.sum() / stats.count or np.inf for stats in static)
    wider = SHIFTS[shift : shift + _SPARE + 1]
    return max((s for s in wider if least >= _AMPLE_LEVELS * np.max(units[s])), default=shift)
