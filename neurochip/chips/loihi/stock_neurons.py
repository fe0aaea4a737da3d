"""From a leaky cell's compartments to the registers of its stock cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurochip.chips.loihi.arithmetic import DECAY_UNIT, INPUT_GAIN, INPUT_MOST, STATE_MOST
from neurochip.chips.loihi.neurons import SHAPE_OF, LoihiMembrane, voltage_gain
from neurochip.chips.loihi.stock_cells import CONSTRUCTED, KICK_UNIT, Construction
from neurochip.compiler.circuit import Group, StateReadout
from neurochip.compiler.input_bounds import ASSUMED_RATE, InputBounds, once_for_bounds
from neurochip.compiler.losses import refractory_steps
from neurochip.compiler.quantizer import MILLION
from neurochip.compiler.rate_response import MOVES
from neurochip.mapper.graph import Helpers
from neurochip.model.cells import AdaptiveCurrExp
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, Values

_KICK_MOST = STATE_MOST // INPUT_GAIN // KICK_UNIT


class Kicked(NamedTuple):
    """In mV for each step: what a kick has to overcome, and the excitation that comes with it."""

    against: Array
    arriving: Array
    excitation: Array

    def beside(self, made: Construction) -> Array:
        """What shares a step's sum of input with the kick."""
        return self.excitation if made.stages else self.arriving


@once_for_bounds
def construction_for(bounds: InputBounds, compartments: int) -> Construction:
    holds = (refractory_steps(x.cell.parameters["tau_refrac"], bounds.dt) for x in bounds.versions)
    shape = SHAPE_OF[type(bounds.population.cell)]
    return Construction(
        any(map(np.any, holds)), "soma" if (shape, compartments) == ("plain", 1) else shape
    )


@once_for_bounds
def _most_drive(bounds: InputBounds) -> Array | None:
    """In mV for each step. None if a cell may fire without its current and drive raising it."""
    membranes = [LoihiMembrane.of(version, bounds.dt) for version in bounds.versions]
    first = membranes[0]
    above = any(np.any(x > first.v_reset + first.gap) for name, x in bounds.states if name == "v")
    moved = any(np.any((x.gap != first.gap) | (x.v_reset != first.v_reset)) for x in membranes)
    if bounds.assigned or above or moved:
        return None
    return np.max([x.bias + x.charging * bounds.most_injected for x in membranes], axis=0)


def _within_hold(bounds: InputBounds, version: Population, jump: Array, steady: Array) -> Values:
    """A cell with one current fires only when that outweighs its inhibition so far.

    So a kick has to overcome no more than what changes during the hold.
    """
    if (high := _most_drive(bounds)) is None:
        return np.inf
    membrane = LoihiMembrane.of(version, bounds.dt)
    dead = np.maximum(refractory_steps(version.cell.parameters["tau_refrac"], bounds.dt), 1)
    keep_exc, keep = (1 - du / DECAY_UNIT for du in membrane.du)
    high = np.where(high > 0, high, high * np.minimum(keep_exc, keep) ** dead)
    fallen = np.maximum(high - membrane.bias - membrane.charging * bounds.least_injected, 0)
    # The peaks of several steps add up as noise does.
    peaks = jump * np.sqrt((1 - keep ** (2 * dead)) / (1 - keep**2))
    return fallen + peaks + steady * (1 - keep ** (dead - 1))


def kicks(bounds: InputBounds, version: Population, made: Construction) -> list[Kicked]:
    """Under likely input, and under a volley."""
    membrane, cell, found = LoihiMembrane.of(version, bounds.dt), version.cell, []
    lowered = np.maximum(-membrane.bias - membrane.charging * bounds.least_injected, 0)
    for name, values in bounds.states:
        # A value that is set while a cell is held counts for one step.
        size = membrane.v_reset - values if name == "v" else np.abs(values) * membrane.charging
        if name in bounds.assigned:
            lowered = lowered + np.maximum(np.nan_to_num(size), 0)
    if isinstance(cell, AdaptiveCurrExp):
        brisk = cell.i_alpha * (2 + cell.tau_ca2 * ASSUMED_RATE / 1000)
        lowered = lowered + np.maximum(brisk, 0) * membrane.charging
    for peak in (bounds.likely, bounds.volley):
        jumps, currents = [], []
        for k, (gain, du) in enumerate(zip(membrane.gains, membrane.du, strict=True)):
            jumps.append(1.1 * peak[k] * gain * membrane.charging)
            steady = bounds.sustained[k] * gain * membrane.charging * (DECAY_UNIT / du - 1)
            currents.append((jumps[k] + steady) * membrane.spreads[k])
        against = currents[1] + lowered
        if not made.stages:
            against = np.minimum(against, _within_hold(bounds, version, jumps[1], steady))
        found.append(Kicked(against, jumps[0], currents[0]))
    return found


def _kick(made: Construction, bounds: InputBounds, scales: Mapping[str, int]) -> int:
    """As much as 16 bits of input leave room for, or what likely inhibition needs."""
    per_mv = voltage_gain(bounds, scales) / INPUT_GAIN
    threshold, reset = (scales.get(name, 0) / MILLION for name in MOVES)
    least, most = 1.0, np.inf
    for version in bounds.versions:
        likely, volley = kicks(bounds, version, made)
        gap = LoihiMembrane.of(version, bounds.dt).gap * max(1 + threshold - reset, 1)
        spare = INPUT_MOST - np.max(likely.beside(made) * per_mv)
        safe = np.max((gap + volley.against) * per_mv) + 2
        least = max(least, np.max((gap + likely.against) * per_mv) + 2)
        most = min(
            most,
            max(INPUT_MOST - np.max(volley.beside(made) * per_mv), min(safe + KICK_UNIT, spare)),
        )
    return KICK_UNIT * int(min(max(np.ceil(least / KICK_UNIT), most // KICK_UNIT), _KICK_MOST))


def constructed(
    group: Group, made: Construction, bounds: InputBounds, scales: Mapping[str, int]
) -> Group:
    """`group` has the same cells in one piece each."""
    constants = dict(group.constants)
    if made.held:
        constants["kick"] = np.array(_kick(made, bounds, scales))
    if made.stages:
        group, constants = _graded(group, made, constants, bounds.dt, scales)
    rule = CONSTRUCTED[made]
    return replace(group, rule=rule, constants={name: constants[name] for name in rule.constants})


def _graded(
    group: Group, made: Construction, given: dict[str, Values], dt: float, scales: Mapping[str, int]
) -> tuple[Group, dict[str, Values]]:
    """A stage holds a magnitude, so that rounding down lets it come to rest."""
    population, fraction = group.population, scales["fraction"]
    decays = dict(zip(("keep", "keep_inh"), LoihiMembrane.of(population, dt).du, strict=True))
    constants = {**given, "fraction": np.array(fraction)}
    # A compartment's units of current for each of a stage's.
    worth, start = INPUT_GAIN / 2**fraction, population.initial_state()
    unit = group.readouts["isyn"].unit * worth
    terms = {"isyn_exc": {"u": 1}, "isyn_inh": {"u_inh": -1}, "isyn": {"u": 1, "u_inh": -1}}
    readouts = {name: StateReadout(own, unit) for name, own in terms.items()}
    initial = {"u": start.get("isyn_exc", 0.0) / unit, "u_inh": -start.get("isyn_inh", 0.0) / unit}
    if made.shape == "adaptive":
        decays["keep_ca"], way = given["du_ca"], np.where(given["jump"] > 0, 1, -1)
        kept = 1 - given["du_ca"] / DECAY_UNIT
        first = given["jump"] * kept**made.held
        jump = np.abs(first) * kept * 2**fraction
        constants |= {"way": way, "first_jump": _whole(first), "jump": _whole(jump)}
        constants["own_jump"] = given["jump"] * (given["dead"] == 0)
        readouts["i_ca2"] = StateReadout({"u_ca": 1}, -way * unit)
        initial["u_ca"] = -way * start["i_ca2"] / unit
    constants |= {name: (DECAY_UNIT - rate) << 4 for name, rate in decays.items()}
    made_group = replace(
        group,
        initial={
            **group.initial,
            **{k: np.clip(np.rint(x), -STATE_MOST, STATE_MOST) for k, x in initial.items()},
        },
        readouts={**group.readouts, **readouts},
        weight_units=tuple(each / 2**fraction for each in group.weight_units),
    )
    return made_group, constants


def _whole(values: Values) -> Array:
    return np.rint(values).astype(np.int64)


def helpers_of(made: Construction, group: Group) -> Helpers:
    burst = 1 + float(np.mean(group.constants.get("dead", 0)))
    # The soma fires throughout a hold, and the counter once.
    of_counter = made.hold_synapses // 2
    reasons = ["its refractory period"] * made.held + ["its currents"] * bool(made.stages)
    return Helpers(
        # The mapper counts the two cells that take the input of graded currents as compartments.
        made.helpers - bool(made.stages),
        made.hold_synapses + made.stage_synapses,
        made.stage_synapses,
        (made.hold_synapses - of_counter) * burst + of_counter,
        " and ".join(reasons),
    )
