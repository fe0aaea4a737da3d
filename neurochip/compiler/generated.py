"""Cells that are defined by equations, as groups: for any chip whose cores can be programmed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Group, StateReadout
from neurochip.compiler.injection import Drive, WholeDrive
from neurochip.compiler.input_bounds import InputBounds
from neurochip.compiler.losses import Ledger
from neurochip.compiler.neuron_kernel import CellCode, NeuronKernel
from neurochip.compiler.quantizer import Setting
from neurochip.compiler.synapse_kernel import SUMMED_MOST
from neurochip.dynamics import expressions as tree
from neurochip.dynamics.cells import INJECTED, LONG_AGO, MEMBER, SINCE, input_of
from neurochip.dynamics.evaluating import of_parameters
from neurochip.dynamics.fixed_point import FixedCode
from neurochip.dynamics.floats import FloatCode
from neurochip.dynamics.integrating import STABLE_UP_TO, decay_rates
from neurochip.dynamics.machine import KEY, LATE_CODE
from neurochip.dynamics.ranges import (
    MOST,
    Format,
    Range,
    Widths,
    exponent_for,
    format_for,
    format_of,
    spanning,
)
from neurochip.dynamics.system import StateVariable, System
from neurochip.model.equations import Equations, equations_of
from neurochip.model.parts import Population
from neurochip.model.synapse_equations import SynapseEquations
from neurochip.support.arrays import Array, Values

# The most units of input that a synapse delivers.
_WEIGHT_MOST = 2**16 - 1
_EXPONENTS = Setting(-240, 240)
# The key of `ranges` for the time, and the steps that are planned for where nothing reads it.
TIME, _ANY_STEPS = "t", 2**20


def in_floats(population: Population, dt: float) -> Group:
    """In SI units and float64, with weights in the units of their variables."""
    cell = _equations(population)
    definition, weight_units = cell.definition, (1.0,) * len(cell.receptors)
    parameters, arrays = _values(population, dt, weight_units)
    require_stable(cell, definition.system, definition.method, parameters, dt)
    code = FloatCode(parameters, arrays)
    units = dict.fromkeys([*definition.variables, *_observed(population)], 1.0)
    return _group(population, code, units, weight_units, np.float64, MOST)


def in_integers(
    population: Population, bounds: InputBounds, scales: Mapping[str, int], widths: Widths
) -> Group:
    cell, ledger = _equations(population), Ledger(population)
    weight_units = tuple(2.0 ** scales[input_scale(each.name)] for each in cell.receptors)
    formats = _formats(population, bounds, widths)
    for name in formats.keys() & {name for name, x in formats.items() if not x.whole}:
        formats[name] = formats[name]._replace(exponent=scales[_scale(name)])
    for k, unit in enumerate(weight_units):
        # Its sum with the variable saturates anyway, so the range need only be a likely one.
        most = float(bounds.likely[k].max(initial=0)) / unit
        top = widths.slot_most or SUMMED_MOST
        formats[input_of(k)] = Format(0, top, (0, min(most, top)), True)
    parameters, arrays = _values(population, bounds.dt, weight_units)
    steps = planned_steps(cell, bounds.ranges, bounds.dt)
    code = FixedCode(parameters, arrays, formats, steps, widths)
    units = {name: 2.0 ** code.exponent_of(x) for name, x in _observed(population).items()}
    units |= {name: 2.0**own.exponent for name, own in formats.items()}
    most = 2 ** (widths.state_bits - 1) - 1
    group = _group(population, code, units, weight_units, np.int32, most)
    for name, values in bounds.states:
        if name in formats and name in group.readouts and not formats[name].stamp:
            reach = formats[name].most * group.readouts[name].unit
            remedy = f"Raise the scale {_scale(name)}, or leave it to the compiler."
            ledger.clipped(f"A value of {name}", np.nan_to_num(values), -reach, reach, remedy)
    report_coefficients(ledger, code)
    own = {name: formats[name] for name in cell.definition.variables}
    return replace(group, formats=own, findings=tuple(ledger))


def settings(population: Population) -> Mapping[str, Setting]:
    cell = _equations(population)
    names = [_scale(name) for name, x in cell.definition.variables.items() if not x.whole]
    return dict.fromkeys([*names, *(input_scale(x.name) for x in cell.receptors)], _EXPONENTS)


def choose(bounds: InputBounds, fixed: Mapping[str, int], widths: Widths) -> dict[str, int]:
    """Each is the power of two that a unit is worth: in SI units, or for input as a weight."""
    chosen: dict[str, int] = {}
    for population in bounds.versions:
        formats, cell = _formats(population, bounds, widths), _equations(population)
        own = {_scale(name): x.exponent for name, x in formats.items() if not x.whole}
        for k, receptor in enumerate(cell.receptors):
            own[input_scale(receptor.name)] = exponent_for(
                _largest_weight(bounds, k) or 1, _WEIGHT_MOST
            )
        chosen |= {
            name: max(exponent, chosen.get(name, exponent)) for name, exponent in own.items()
        }
    return chosen | {name: x for name, x in fixed.items() if name in chosen}


def equations_run_by(group: Group) -> Equations | None:
    """Those that its code was made from. None if the chip has a kernel of its own for the cell."""
    return equations_of(group.population.cell) if group.rule and group.rule.code else None


def keyed(group: Group, seed: list[int]) -> Group:
    """With the key or the seeds of its random numbers, if it draws any."""
    if group.rule and (own := group.rule.own_generators):
        return replace(group, initial={**group.initial, **own.seeded(group.population.size, seed)})
    if KEY not in group.constants:
        return group
    return replace(group, constants={**group.constants, KEY: key_of(seed)})


def keyed_like(made: Group, floats: Group) -> Group:
    """Cells draw the same random numbers in integers as in floats."""
    if made.rule and (own := made.rule.own_generators):
        return replace(made, initial={**made.initial, **{k: floats.initial[k] for k in own.fields}})
    if KEY not in made.constants:
        return made
    return replace(made, constants={**made.constants, KEY: floats.constants[KEY]})


def key_of(seed: list[int]) -> Array:
    return np.asarray(np.random.SeedSequence(seed).generate_state(1)[0] >> 1, np.int64)


def open_ranges(
    model: Equations | SynapseEquations, system: System, trees: list[tree.Tree]
) -> list[str]:
    """What only a run in float can tell."""
    names = [name for name, own in system.variables.items() if not own.whole]
    nodes = tree.ordered(trees)
    timed = any(tree.STEP in node.args and node.op != "due" for node in nodes)
    return [name for name in (*names, *[TIME] * timed) if name not in model.ranges]


def range_of(
    model: Equations | SynapseEquations,
    name: str,
    own: StateVariable,
    measured: Mapping[str, Range],
) -> Range:
    """In SI units."""
    if name in model.ranges:
        return spanning(model.ranges[name] * own.scale)
    if name not in measured and not own.whole:
        remedy = "Give it in `ranges`, or use neurochip.compile, which measures it."
        raise model.invalid(f"There is no bound for the range of {name}.", remedy)
    return measured.get(name, (0, 1024))


def planned_steps(
    model: Equations | SynapseEquations, measured: Mapping[str, Range], dt: float
) -> float:
    seconds = (
        model.ranges[TIME][1] / 1000 if TIME in model.ranges else measured.get(TIME, (0, 0))[1]
    )
    return seconds * 1000 / dt or _ANY_STEPS


def require_stable(
    model: Equations | SynapseEquations,
    system: System,
    method: str,
    parameters: Mapping[str, Values],
    dt: float,
) -> None:
    value, step, lazy = of_parameters(parameters), dt * model.every, system.flagged("event-driven")
    slopes = {name: x for name, x in system.derivatives.items() if name not in lazy}
    for name, rate in decay_rates(slopes).items() if method in STABLE_UP_TO else ():
        own = {tree.parameter("own dt"): tree.DT * model.every}
        fastest = float(np.nanmax(value(tree.substituted(rate, own)), initial=0)) / 1000
        if fastest * step > STABLE_UP_TO[method]:
            cause = (
                f"A step of {step:g} ms is too long for the method {method}: {name} has a time "
                f"constant of {1 / fastest:.3g} ms, and would swing ever wider."
            )
            remedy = f"Use a step below {1 / fastest:.3g} ms, or the method exponential_euler."
            raise model.invalid(cause, remedy)


def report_coefficients(ledger: Ledger, code: FixedCode) -> None:
    remedy = "Split them into groups whose parameters are less than a million times apart."
    ledger.rounded("A coefficient", np.asarray(code.coefficient_error), remedy)


def _equations(population: Population) -> Equations:
    cell = equations_of(population.cell)
    assert cell
    return cell


def _scale(name: str) -> str:
    return "injected_exponent" if name == INJECTED else f"{name}_exponent"


def input_scale(receptor: str) -> str:
    return f"{receptor}_input_exponent"


def _largest_weight(bounds: InputBounds, receptor: int) -> float:
    return max((float(x.stats.largest.max()) for x in bounds.onto(receptor)), default=0.0)


def _formats(population: Population, bounds: InputBounds, widths: Widths) -> dict[str, Format]:
    cell, formats = _equations(population), {}
    for name, own in cell.definition.variables.items():
        if name == INJECTED:
            span = spanning(bounds.least_injected * own.scale, bounds.most_injected * own.scale)
            # A session's currents come one at a time, and those that have been are likely again.
            span = spanning(span, bounds.ranges.get(name, ()))
            formats[name] = format_of(span, 32, 8 * own.scale)
        elif name.startswith("_"):
            formats[name] = Format(0, MOST, (0, LONG_AGO if name == SINCE else 1), True)
        else:
            given = [values * own.scale for each, values in bounds.states if each == name]
            span = spanning(range_of(cell, name, own, bounds.ranges), *given)
            for k, receptor in enumerate(cell.receptors):
                # A synapse may have been silent in the float run, and not be on the chip.
                if receptor.variable == name and name not in cell.ranges:
                    span = spanning(
                        span, receptor.sign * own.scale * _largest_weight(bounds, k) / 4
                    )
            formats[name] = format_for(own, span, widths.state_bits)
    return formats


def _values(
    population: Population, dt: float, weight_units: tuple[float, ...]
) -> tuple[dict[str, Values], dict[str, Array]]:
    cell = _equations(population)
    parameters, arrays = cell.in_si(cell.definition.system)
    parameters |= {"dt": dt / 1000, "N": population.size}
    if "i" in tree.names_in(cell.definition.step.trees(), "parameter"):
        parameters["i"] = np.arange(population.size)
    for k, (receptor, unit) in enumerate(zip(cell.receptors, weight_units, strict=True)):
        if receptor.variable:
            parameters[f"worth {k}"] = (
                receptor.sign * unit * cell.definition.variables[receptor.variable].scale
            )
    return parameters, arrays


def _observed(population: Population) -> dict[str, tree.Tree]:
    """Every variable, and the subexpressions that are recorded."""
    definition = _equations(population).definition
    wanted = definition.system.variables.keys() | population.record.keys()
    return {name: node for name, node in definition.step.observed if name in wanted}


def _group(
    population: Population,
    code: FloatCode | FixedCode,
    units: Mapping[str, float],
    weight_units: tuple[float, ...],
    number: Any,
    most: int,
) -> Group:
    """`units` has what one unit of each variable's register is worth, in SI units."""
    cell, whole = _equations(population), number is np.int32
    definition, observed = cell.definition, _observed(population)
    step = code.routine(definition.step, observed, late="takes")
    routines = CellCode(step, code.routine(definition.ending, late="leaves"))
    stored = [name for each in routines for name, _ in each.stores]
    tracked = dict.fromkeys(name for name in stored if name.startswith(("least ", "most ")))
    state = *definition.variables, *tracked, LATE_CODE
    rule = generated_kernel(
        routines, state, tuple(code.constants), len(weight_units), tuple(observed), number, most
    )
    described = {name: definition.system.described(name) for name in observed} | dict(
        definition.variables
    )
    readouts = {
        name: StateReadout({name: 1}, units[name] / x.scale) for name, x in described.items()
    }
    initial: dict[str, Values] = {
        name: np.inf if "least" in name[:5] else -np.inf for name in tracked
    }
    # A built-in cell may let its users set only some of the variables.
    for name, values in (cell.resting_state() | dict(population.initial)).items():
        raw, top = (
            values / readouts[name].unit,
            MOST if described[name].whole or described[name].stamp else most,
        )
        initial[name] = np.clip(np.rint(raw), -top, top) if whole else raw
    initial |= {MEMBER: np.arange(population.size)} if MEMBER in state else {}
    drive = None
    if INJECTED in state:
        per_unit = np.full(population.size, 1 / readouts.pop(INJECTED).unit)
        drive = (WholeDrive if whole else Drive)(np.zeros(population.size), per_unit)
    return Group(
        population,
        rule,
        constants=code.constants,
        initial=initial,
        readouts=readouts,
        weight_units=weight_units,
        drive=drive,
        charges=(1.0,) * len(weight_units),
        shared=code.asm.table.view(np.uint32),
    )


@lru_cache(maxsize=256)
def generated_kernel(
    code: CellCode,
    state: tuple[str, ...],
    constants: tuple[str, ...],
    receptors: int,
    observed: tuple[str, ...],
    number: Any,
    most: int,
) -> NeuronKernel:
    """Equal code gives the same kernel."""
    return NeuronKernel(
        "equations",
        None,
        dict.fromkeys(state, np.dtype(number)),
        dict.fromkeys(constants or ("unused",), np.dtype(number)),
        tuple(map(input_of, range(receptors))),
        observed,
        state_most=most,
        code=code,
        drive=INJECTED,
        registers=("input", "variable", "intermediate"),
    )
