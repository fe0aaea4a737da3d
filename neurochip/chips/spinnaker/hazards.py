"""Findings about what a population's input may do on the chip."""

from collections.abc import Mapping, Sequence

import numpy as np

from neurochip.chips.spinnaker.arithmetic import RING_SLOT_MOST
from neurochip.chips.spinnaker.fixed_point import ONE
from neurochip.chips.spinnaker.registers import SYNAPSES, conducts, synapses_of, takes_charges
from neurochip.chips.spinnaker.shifts import volley
from neurochip.compiler.circuit import Circuit, Group
from neurochip.compiler.input_bounds import ASSUMED_RATE, InputBounds, input_bounds_of
from neurochip.compiler.losses import TOLERATED_LOSS, Ledger
from neurochip.compiler.quantizer import GAINS, MILLION, VENDOR
from neurochip.model.cells import Cell, CurrAlpha
from neurochip.model.parts import Population
from neurochip.support.arrays import Array
from neurochip.support.findings import Finding, Severity


def hazards(group: Group, bounds: InputBounds, scales: Mapping[str, int]) -> tuple[Finding, ...]:
    cell, ledger = group.population.cell, Ledger(group.population)
    for k, receptor in enumerate(cell.receptors):
        saturation(group, bounds, k, f"{receptor.name}_shift", scales, ledger)
    if isinstance(cell, CurrAlpha):
        _overlap(group, bounds, bool(scales.get(VENDOR)), ledger)
        _alpha(group, bounds, ledger)
    elif takes_charges(cell):
        _delta(group, bounds, ledger)
    elif conducts(cell):
        _overshoot(cell, bounds, ledger)
    if group.generator_size:
        _same_noise(group, ledger)
    return tuple(ledger)


def saturation(
    group: Group,
    bounds: InputBounds,
    receptor: int,
    name: str,
    scales: Mapping[str, int],
    ledger: Ledger,
) -> None:
    """`name` is the scale that sets the unit of this receptor's weights."""
    cell, unit = group.population.cell, group.each(group.weight_units[receptor])
    most, worst = RING_SLOT_MOST * unit, volley(bounds, receptor, unit)
    at = np.argmax(worst / most)
    message = (
        f"With {name} {scales[name]}, a step's input saturates at {most[at]:.3g}, "
        f"and {{count}} can receive more: up to {worst[at]:.3g}."
    )
    remedy = f"If a run counts overflows, raise {name} or weaken the input."
    if scales.get(VENDOR):
        remedy = "Give max_expected_summed_weight, or leave the scales to the compiler."
        if conducts(cell) and not group.population.hints.max_expected_summed_weight:
            message += " sPyNNaker leaves the conductances' factor of 1,024 out of its sum."
    ledger.add("overflow-risk", message, worst > most, float(worst[at]), remedy, "warning")


def _largest(bounds: InputBounds, receptor: int) -> Array:
    none = np.zeros(bounds.population.size)
    return np.max([none, *(pathway.stats.largest for pathway in bounds.onto(receptor))], axis=0)


def _delta(group: Group, bounds: InputBounds, ledger: Ledger) -> None:
    most = 2**31 * group.readouts["v"].unit * group.each(1 - group.constants["leak"] / ONE)
    worst = bounds.volley.max(axis=0)
    at = np.argmax(worst - most)
    message = (
        f"v wraps if a step's input passes {most[at]:.3g} mV, "
        f"and {{count}} can receive more: up to {worst[at]:.3g}."
    )
    remedy = "If a run counts overflows, use a longer step or a shorter tau_m."
    ledger.add("overflow-risk", message, worst > most, float(worst[at]), remedy, "warning")


def _overshoot(cell: Cell, bounds: InputBounds, ledger: Ledger) -> None:
    """The core takes the driving force from the start of the step."""
    conductance = sum(
        np.maximum(_largest(bounds, k), bounds.sustained[k] * cell.parameters[name] / bounds.dt)
        for k, name in enumerate(synapses_of(cell).values())
    )
    # Izhikevich's cell has 1 nF.
    ratio = np.asarray(conductance * bounds.dt / cell.parameters.get("cm", 1.0))
    message = (
        "Under one spike or brisk input, the conductance of {count} carries v past its reversal "
        f"potential in a step: g dt / cm reaches {ratio.max():.3g}, and from 2 v is unstable."
    )
    remedy = "Use a shorter step."
    ledger.add("long-step", message, ratio > 1, float(ratio.max()), remedy, "warning")


def _same_noise(group: Group, ledger: Ledger) -> None:
    size, per_core = group.population.size, group.generator_size
    message = (
        "The firmware takes no seed for these cells, so all cores with as many of them draw the "
        "same random numbers, in every run."
    )
    if size < 2 * per_core:
        ledger.add("vendor-defect", message)
    else:
        message += f" Neurons that are {per_core} apart tend to fire together."
        remedy = "Use the target generic, or populations of unlike sizes that each fit a core."
        ledger.add("vendor-defect", message, remedy=remedy, severity="warning")


def _kept_in_overlap(population: Population, dt: float, busy: Array) -> Array:
    """The steady share of an alpha current's charge, with input in a random share of the steps.

    A step with input takes the earlier currents two steps on. Each receptor has a row.
    """
    taus = (population.cell.parameters[name] for name in SYNAPSES.values())
    decay = np.stack([np.broadcast_to(np.exp(-dt / tau), population.size) for tau in taus])
    return (1 - busy + 2 * busy * decay) / (1 + busy * decay) ** 2


def overlap_gains(bounds: InputBounds) -> dict[str, int]:
    """The gains that return that charge, where the senders' rates are foreseen."""
    population = bounds.population
    if population.hints.from_charges or population.label not in bounds.mean_field.rates:
        return {}
    spikes, weight = np.stack([bounds.arriving(k, foreseen=True) for k in (0, 1)], axis=1)
    kept = _kept_in_overlap(population, bounds.dt, -np.expm1(-spikes))
    gains = (weight * (1 - kept)).sum(axis=1) / np.maximum((weight * kept).sum(axis=1), 1e-300)
    millionths = np.rint(np.minimum(gains, 1) * MILLION).astype(int)
    return dict(zip(GAINS, millionths.tolist(), strict=True))


def _overlap(group: Group, bounds: InputBounds, vendor: bool, ledger: Ledger) -> None:
    busy = bounds.busy
    lost = 1 - _kept_in_overlap(group.population, bounds.dt, busy).min(axis=0)
    worst = float(lost.max())
    message = (
        "The firmware does not add alpha currents that overlap: earlier ones rise at the rate of "
        f"the newest, and fade sooner. With input in up to {busy.max():.0%} of steps (taking "
        f"neurons to fire at {ASSUMED_RATE:g} Hz), {{count}} lose up to {worst:.1%} of its charge, "
        "before any gain."
    )
    if worst > TOLERATED_LOSS:
        remedy = "Use the target generic, IF_curr_exp cells or a shorter step."
        meant = vendor or group.population.hints.from_charges
        severity: Severity = "warning" if meant else "loss"
        ledger.add("alpha-overlap", message, lost > TOLERATED_LOSS, worst, remedy, severity)
    else:
        ledger.add("alpha-overlap", message, lost > 1e-6, worst)


def _alpha(group: Group, bounds: InputBounds, ledger: Ledger) -> None:
    for receptor, short in enumerate(SYNAPSES):
        rise = group.constants[f"rise_{short}"] * 2.0 ** group.constants[f"shift_{short}"] / ONE
        rise, unit = group.each(rise), group.each(group.weight_units[receptor])
        for pathway in bounds.onto(receptor):
            post, weight = pathway.stats.sample_post, pathway.stats.sample_weight
            slopes = np.rint(weight / unit[post]) * rise[post]
            lost = float((slopes % 1).sum() / (slopes.sum() or 1))
            message = (
                f"The rise of an alpha current is floored, so that {{count}} lose {lost:.2%} "
                f"of the input from {pathway.projection}."
            )
            touched, remedy = pathway.stats.fan_in > 0, "Use a longer step or stronger synapses."
            if lost > TOLERATED_LOSS:
                ledger.add("weight-loss", message, touched, lost, remedy, "loss")
            elif lost > 1e-3:
                ledger.add("weight-rounding", message, touched, lost)


def step_hazards(group: Group, circuits: Sequence[Circuit], vendor: bool) -> tuple[Finding, ...]:
    """Those of `hazards` that come from the order of a tick, and so hold in float too."""
    population, ledger = group.population, Ledger(group.population, "discretize")
    if isinstance(cell := population.cell, CurrAlpha):
        _overlap(group, input_bounds_of(population.label, circuits), vendor, ledger)
    elif conducts(cell):
        _overshoot(cell, input_bounds_of(population.label, circuits), ledger)
    return tuple(ledger)
