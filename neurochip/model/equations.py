"""Cells that users define by equations, in Brian2's language."""

import contextlib
import re
import typing
from collections.abc import Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from neurochip.dynamics.cells import FREE, LONG_AGO, SINCE, SPIKE, CellDefinition, define_cell
from neurochip.dynamics.evaluating import of_parameters
from neurochip.dynamics.integrating import METHODS
from neurochip.dynamics.parsing import InvalidEquation, declarations, quantity
from neurochip.dynamics.system import MOST_RECEPTORS, Given, Slot, System
from neurochip.dynamics.units import dimension_of, usual_unit
from neurochip.model.cells import Cell, Receptor
from neurochip.model.parameters import Fault, value_fault
from neurochip.support.arrays import Array, Values, is_whole, numbers
from neurochip.support.errors import ModelError, unknown, user_line


@dataclass(frozen=True, eq=False)
class TimedArray:
    """A function of time for equations, which call it as `name(t)` or `name(t, i)`.

    Attributes:
        values: A value for each interval, or a row of them. The last goes on for ever.
        dt: The length of an interval, in ms.

    Raises:
        ModelError: A value is not finite, or the interval is not above 0.
    """

    values: Values
    dt: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", values := numbers(self.values, "a TimedArray"))
        object.__setattr__(self, "dt", float(numbers(self.dt, "the dt of a TimedArray")))
        if not (
            values.ndim in (1, 2) and values.size and np.isfinite(values).all() and self.dt > 0
        ):
            cause = f"It has the shape {values.shape} and a dt of {self.dt:g} ms."
            remedy = "Give a list or a table of finite numbers, and a dt above 0."
            raise ModelError("a TimedArray is not valid", cause, remedy, user_line())


@dataclass(frozen=True)
class Regularly:
    """Statements that run at a fixed place in the step, as with Brian2's `run_regularly`.

    Attributes:
        code: The statements.
        every: They run in the steps whose number is a multiple of this.
        when: In order: "start", "before_groups" (after variables are sampled),
            "before_thresholds", "after_thresholds", "before_resets" (after input) or "end".
    """

    code: str
    every: int = 1
    when: Slot = "start"


@dataclass(frozen=True, eq=False)
class EquationModel:
    """What cells and synapses share."""

    model: str = ""
    _: KW_ONLY
    parameters: Values = None
    initial: Values = None
    ranges: Values = None
    method: str | None = None
    regularly: tuple[Regularly, ...] = ()
    every: int = 1
    draw: int = 0
    units: Values = None
    arrays: Values = None
    origin: str = field(default_factory=user_line)

    def __post_init__(self) -> None:
        for name in ("parameters", "initial", "ranges", "units", "arrays"):
            if not isinstance(given := getattr(self, name) or {}, Mapping):
                raise self.invalid(f"Its {name} are {given!r:.60}.", "Give a dictionary, by name.")
            object.__setattr__(self, name, dict(given))
        object.__setattr__(self, "regularly", tuple(self.regularly))
        with self.checking():
            for name, value in list(self.parameters.items()):
                self._take(name, value)
        for name, ends in self.ranges.items():
            self.ranges[name] = span = numbers(ends, f"the range of {name}")
            if span.shape != (2,) or not (np.isfinite(span).all() and span[0] < span[1]):
                raise self.invalid(
                    f"The range of {name} is {ends}.", "Give its least and its most."
                )
        if self.method not in (None, *METHODS):
            raise unknown("method", self.method, METHODS, self.origin)
        for each in self.regularly:
            if each.when not in (slots := typing.get_args(Slot)):
                raise unknown("place in the step", each.when, slots, self.origin)
        for every in (self.every, *(each.every for each in self.regularly)):
            if not is_whole(every, 1) or every >= 2**31:
                raise self.invalid(f"It runs every {every!r} steps.", "Give a whole number from 1.")
        if not is_whole(self.draw, 0):
            raise self.invalid(f"Its draw is {self.draw!r:.40}.", "Give a whole number from 0.")

    def __getstate__(self) -> dict[str, object]:
        """A worker process reads the texts again."""
        return {name: x for name, x in vars(self).items() if name != "definition"}

    def invalid(self, cause: str, remedy: str) -> ModelError:
        """The error for these equations, with this `cause` and `remedy`."""
        return ModelError("the equations are not valid", cause, remedy, self.origin)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Gives an error in the equations the user's line."""
        try:
            yield
        except InvalidEquation as error:
            raise self.invalid(error.cause, error.remedy) from None

    def fault(self, size: int, member: str = "neuron") -> Fault:
        """What keeps the parameters from describing `size` of this `member`, if anything."""
        faults = (
            value_fault(k, x, size, {"endless": 1}, member) for k, x in self.parameters.items()
        )
        return next(filter(None, faults), None)

    def in_si(self, system: System) -> tuple[dict[str, Values], dict[str, Array]]:
        """The parameters and the TimedArrays, in SI units, once `system` has found their units."""
        values: dict[str, Values] = {k: x * system.scales[k] for k, x in self.parameters.items()}
        values |= {f"dt of {name}": each.dt / 1000 for name, each in self.arrays.items()}
        tables = {k: x.values.reshape(len(x.values), -1) for k, x in self.arrays.items()}
        return values, {name: table * system.scales[name] for name, table in tables.items()}

    def _take(self, name: str, value: Values) -> None:
        if not re.fullmatch(r"[A-Za-z]\w*", str(name)) or name in ("t", "dt", "i", "j", "N"):
            raise self.invalid(f"A parameter is called {name!r}.", "Choose another name.")
        dimension = dimension_of(value)
        if isinstance(value, str):
            value, dimension = quantity(value)
        timed = hasattr(value, "values") and hasattr(value, "dt")
        raw = value.values if timed else value
        if dimension is not None:
            unit, scale = usual_unit(dimension)
            raw, self.units[name] = np.asarray(raw) / scale, unit or "1"
        if timed:
            del self.parameters[name]
            self.arrays[name] = TimedArray(raw, value.dt * (1 if dimension is None else 1000))
        else:
            self.parameters[name] = numbers(raw, f"parameter {name}")

    def _given(self) -> Given:
        return Given(
            tuple((name, self.units.get(name)) for name in self.parameters),
            tuple((k, self.units.get(k), x.values.ndim) for k, x in self.arrays.items()),
        )

    def _blocks(self) -> tuple[tuple[Slot, int, str], ...]:
        return tuple((each.when, int(each.every), each.code) for each in self.regularly)

    def _require_variables(self, system: System) -> None:
        for name in (self.ranges.keys() - {"t"} | self.initial.keys()) - system.variables.keys():
            raise unknown("variable of the equations:", name, system.variables, self.origin)


@dataclass(frozen=True, eq=False, kw_only=True)
class Equations(EquationModel, Cell):  # type: ignore[misc]
    """A cell that is defined by equations in Brian2's language, with units.

    Plain numbers are in ms, mV, nA, uS, nF and Mohm. Any other unit is given as text, such as
    "30*Hz", or as a Brian2 quantity. Injected currents add to a parameter called `i_offset`.

    Attributes:
        model: Lines such as `dv/dt = ... : volt (unless refractory)`, `I = ... : amp` and `x : 1`.
        threshold: The condition for a spike, or nothing for a cell that never fires.
        spikes: How many it then sends in that step, as text, rounded down. By default one.
        reset: The statements that follow a spike, or all those of one step.
        refractory: The ms in which it cannot fire again; or text that gives a time, or a condition
            that holds while it cannot.
        receptors: By name, the variable that a spike adds its weight to. Weights are positive,
            except onto a receptor "inhibitory" whose variable is a current or a voltage. A "+" or
            a "-" before the variable sets their sign.
        parameters: By name, one number, one for each neuron, or a `TimedArray`.
        initial: By variable, its first value: a number, or text such as "E_L". The others are 0.
        ranges: By variable, the least and the most that it can be. Others are measured in float.
        method: "exact", "exponential_euler", "euler", "rk2", "rk4", "heun" or "milstein". By
            default the first if the equations are linear, and else "euler" or, for noise that
            depends on the variables, "heun". "splitting" is for a voltage, which comes first, and
            its gates and conductances: it is of second order, and stable at any step.
        events: By name, the condition and the statements of each event other than a spike.
        regularly: Statements that run at a fixed place in the step, each a `Regularly`.
        every: It is integrated and tested once in so many steps, over all of that time.
        draw: From 1, it chooses the random numbers, which then repeat after a `Reset`.
        units: By parameter, the unit of its plain number, where that is not the usual one.
        arrays: Where the `TimedArray`s among the parameters are kept.
        origin: The line that errors point to. By default it is the one that made the equations.

    Raises:
        ModelError: A text cannot be read, has an unknown name, or its units do not agree.
    """

    threshold: str = ""
    spikes: str = ""
    reset: str = ""
    refractory: Values = None
    receptors: Values = None  # type: ignore[misc]
    events: Values = None

    def __post_init__(self) -> None:
        super().__post_init__()
        events = {name: tuple(pair) for name, pair in dict(self.events or {}).items()}
        object.__setattr__(self, "events", events)
        if self.refractory is not None and not isinstance(self.refractory, str):
            seconds = dimension_of(self.refractory) is not None
            period = np.asarray(self.refractory) * 1000 if seconds else self.refractory
            self.parameters["refractory_period"] = numbers(period, "the refractory period")
            self.units["refractory_period"] = "ms"
            object.__setattr__(self, "refractory", "refractory_period")
        if (self.reset or self.refractory) and not self.threshold:
            raise self.invalid(
                "It has a reset or a refractory period, and no threshold.", "Add one."
            )
        if self.spikes and not self.threshold:
            raise self.invalid("It has a number of spikes, and no threshold.", "Add one.")
        for name, pair in events.items():
            if len(pair) != 2 or name == SPIKE:
                remedy = "Give a condition and statements, under another name than spike."
                raise self.invalid(f"The event {name} is {pair!r:.60}.", remedy)
        object.__setattr__(self, "receptors", self._receptors())
        self._require_variables(self.definition.system)

    @cached_property
    def definition(self) -> CellDefinition:
        """The equations as trees."""
        events = [(SPIKE, self.threshold, self.reset)] if self.threshold else []
        events += [(name, *pair) for name, pair in self.events.items()]
        texts = tuple((name, x) for name, x in self.initial.items() if isinstance(x, str))
        for text in (self.model, self.spikes, *(text for event in events for text in event)):
            if not isinstance(text, str):
                raise self.invalid(f"{text!r:.60} is no text.", "Give equations as text.")
        with self.checking():
            return define_cell(
                self.model,
                self._given(),
                tuple(events),
                self.refractory or "",
                tuple(each.variable for each in self.receptors),
                self._blocks(),
                texts,
                self.method,
                int(self.every),
                self.spikes,
            )

    @property
    def variables(self) -> Mapping[str, str]:  # type: ignore[override]
        """What can be recorded, with its unit."""
        system = self.definition.system
        return {k: system.described(k).unit for k in (*system.variables, *system.subexpressions)}

    def equations(self) -> "Equations":
        """Itself."""
        return self

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        definition, own = self.definition, self.definition.variables
        value = of_parameters(self.in_si(definition.system)[0])
        state: dict[str, Values] = dict.fromkeys(definition.system.variables, 0.0)
        state |= {name: x for name, x in ((SINCE, LONG_AGO), (FREE, 1)) if name in own}
        for name, given in self.initial.items():
            if name in definition.initial:
                given = value(definition.initial[name]) / own[name].scale
            elif dimension_of(given) is not None:
                given = np.asarray(given) / own[name].scale
            state[name] = numbers(given, f"the initial value of {name}")
        return state

    def fault(self, size: int, member: str = "neuron") -> Fault:
        """What keeps the parameters from describing `size` of this `member`, if anything."""
        if fault := super().fault(size, member):
            return fault
        first = self.resting_state() if self.initial else {}
        return next(
            filter(None, (value_fault(k, np.asarray(x), size, {}) for k, x in first.items())), None
        )

    def _receptors(self) -> tuple[Receptor, ...]:
        """There is always an excitatory one, which synapses with their own equations may name."""
        given = self.receptors or ()
        if isinstance(given, Mapping):
            with self.checking():
                units = {line.name: line.unit for line in declarations(self.model)}
            given = [_receptor(name, str(text), units) for name, text in given.items()]
        if len(given) > MOST_RECEPTORS or not all(isinstance(x, Receptor) for x in given):
            remedy = f'Name up to {MOST_RECEPTORS} variables, as in {{"excitatory": "I"}}.'
            raise self.invalid(f"Its receptors are {self.receptors!r:.60}.", remedy)
        usual = any(each.name == "excitatory" for each in given)
        return (*given, *[Receptor("excitatory", 1)] * (not usual))


def _receptor(name: str, text: str, units: Mapping[str, str]) -> Receptor:
    variable = text.strip("+- ")
    pulls = name == "inhibitory" and units.get(variable) in ("amp", "volt") and "+" not in text
    return Receptor(name, -1 if pulls or "-" in text else 1, variable)


@dataclass(frozen=True, eq=False)
class Defined(Cell):
    """A built-in cell whose fields are the parameters of its `template`, each in its own unit."""

    template: ClassVar[Equations]

    @property
    def step_means(self) -> Collection[str]:
        """The variables that a chip records at their mean over a step, and not at its start."""
        return ()

    def equations(self) -> Equations:
        """The template, with these parameters."""
        return self._filled

    @property
    def parameter_units(self) -> dict[str, str]:
        """The unit of each parameter, as equations write it."""
        return {x.name: x.metadata["unit"] or "1" for x in fields(self) if x.metadata}

    @cached_property
    def _filled(self) -> Equations:
        template = self.template
        given, units = template.parameters | self.parameters, template.units | self.parameter_units
        return replace(template, parameters=given, units=units)

    @property
    def receptors(self) -> tuple[Receptor, ...]:  # type: ignore[override]
        """Those of its equations."""
        return self.equations().receptors

    @property
    def variables(self) -> Mapping[str, str]:  # type: ignore[override]
        """What can be recorded, with its unit."""
        return self.equations().variables

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return self.equations().resting_state()


def equations_of(cell: object) -> Equations | None:
    """The equations from which code is made for a cell. None if chips have it built in."""
    return cell.equations() if isinstance(cell, Equations | Defined) else None
