"""Brian2's spike sources as kinds of cell."""

import numpy as np
import sympy

from neurochip.brian.symbols import Scope, whole_steps
from neurochip.model.cells import Cell, Poisson, SpikeArray
from neurochip.model.findings import ENDS_WITH_TIMELINE
from neurochip.model.sources import VaryingPoisson

REDRAWN = "The target draws its spikes, and may put several in one step."


def poisson_group(scope: Scope) -> Cell:
    scope.find("poisson", REDRAWN)
    terms = scope.terms(scope.parse("rates"))
    constant = scope.value(terms.pop(sympy.S.One, 0), "Its rate")
    if not terms:
        return Poisson(rate=constant)
    factor = next(iter(terms))
    if len(terms) > 1 or (timed := scope.timed(factor)) is None:
        cause = f"Its rate is {scope.parse('rates')}."
        raise scope.refusal(cause, "Give constant rates, or one TimedArray.")
    times, rates = timed[0], timed[1] * scope.value(terms[factor]) + constant
    if rates.shape[1] == 1:
        return VaryingPoisson(times, rates[:, 0])
    rows, neurons = np.indices(rates.shape).reshape(2, -1)
    return VaryingPoisson(times[rows], rates.ravel(), neurons)


def generator_group(scope: Scope, until: float | None) -> Cell:
    """A period is written out up to `until` ms."""
    neurons, times = (scope.owner.variables[x].get_value() for x in ("neuron_index", "spike_time"))
    steps = whole_steps(times, scope.dt)
    if period := round(float(scope.read("period")) * 1e3 / scope.dt):
        if until is None:
            raise scope.refusal("It repeats without end.", "Give load() a duration in ms.")
        starts = np.arange(0, round(until / scope.dt), period)
        neurons, steps = np.tile(neurons, starts.size), np.add.outer(starts, steps).ravel()
        scope.find(ENDS_WITH_TIMELINE, "Its period is written out to the end of the timeline.")
    return SpikeArray(neurons, steps * scope.dt)
