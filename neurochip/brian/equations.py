"""Recognising a leaky integrate-and-fire neuron in a `NeuronGroup`, however it is written."""

from dataclasses import dataclass, field, replace
from typing import Any

import brian2
import numpy as np
import sympy

from neurochip.brian.symbols import Scope, names_in, symbol, whole_steps
from neurochip.model.arrays import Array, Values

_FAMILY = "Use a leaky integrate-and-fire neuron with exponential, alpha or delta synapses."
# In mV. Cells fire at their threshold, and Brian2's `>` only above it.
_STRICTLY = 1e-9


@dataclass(frozen=True, eq=False)
class Channel:
    """The synaptic variable `name`, of which 1 is `unit` nA, or uS if it has a `reversal`.

    A spike that adds 1 to the variable `inlet` has the weight `gain`.
    """

    name: str
    inlet: str
    tau: Array
    unit: Array
    gain: Array
    reversal: Array | None


@dataclass
class Membrane:
    """The variable `name`, of which 1 is `unit` mV, and what acts on it.

    `refractory` is in Brian2's count of steps, which includes the spike's own.
    """

    name: str
    unit: float
    parameters: dict[str, Values]
    refractory: Array
    channels: list[Channel] = field(default_factory=list)
    # A current that each spike raises, and by how much.
    adaptation: tuple[Channel, Array] | None = None
    # Times in ms, and the currents in nA from each.
    timed: list[tuple[Array, Array]] = field(default_factory=list)


def recognise(scope: Scope) -> Membrane:
    group = scope.owner
    if group.events.keys() - {"spike"} or group._linked_variables:
        raise scope.refusal("It has custom events or linked variables.", _FAMILY)
    slopes = {
        name: scope.terms(scope.parse(group.user_equations[name].expr.code))
        for name in sorted(group.equations.diff_eq_names)
    }
    group.equations.check_units(group, scope.namespace)
    name, threshold, strict = _threshold(scope, slopes)
    reset, rises = _reset(scope, name, slopes)
    gap = float(np.max(np.abs(threshold - reset))) or 1.0
    unit = 1e3
    if scope.variable(name).dim != brian2.volt.dim:
        unit = 10.0 ** (1 - np.floor(np.log10(gap) + 1e-9))
        scope.find("voltage-unit", f"Its {name} is no voltage, so 1 counts as {unit:g} mV.")
    parameters = {"v_thresh": threshold * unit + strict * _STRICTLY, "v_reset": reset * unit}
    membrane = Membrane(name, unit, parameters, _refractory(scope, name))
    _split(scope, membrane, slopes)
    for variable, (rise, text) in rises.items():
        own = [item for item in membrane.channels if item.name == item.inlet == variable]
        if not own or own[0].reversal is not None or membrane.adaptation:
            raise scope.refusal(f"Its reset has {text}.", "Raise one decaying current at most.")
        membrane.channels.remove(own[0])
        membrane.adaptation = own[0], rise
    method = group.method_choice
    if isinstance(method, str) and method not in ("exact", "linear"):
        message = f"The target's own integration takes the place of the method {method}."
        scope.find("integration", message)
    return membrane


def _threshold(scope: Scope, slopes: dict[str, Any]) -> tuple[str, Array, bool]:
    if "spike" not in scope.owner.events:
        raise scope.refusal("It has no threshold.", _FAMILY)
    text = scope.owner.events["spike"]
    condition = scope.parse(text)
    if isinstance(condition, sympy.Rel) and hasattr(condition, "gts"):
        terms = scope.terms(condition.gts - condition.lts)
        offset = terms.pop(sympy.S.One, 0)
        if len(terms) == 1 and (name := str(*terms)) in slopes:
            slope = scope.value(*terms.values())
            if (slope > 0).all():
                return name, -scope.value(offset) / slope, "=" not in condition.rel_op
    raise scope.refusal(f"Its threshold is {text}.", "Compare v with a constant or a parameter.")


def _reset(scope: Scope, name: str, slopes: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
    reset = None
    rises: dict[str, Any] = {}
    for variable, value, text in scope.statements(scope.owner.event_codes.get("spike")):
        rise = sympy.expand(value - symbol(variable))
        if variable == name and scope.is_constant(value):
            reset = scope.value(value)
        elif variable in slopes.keys() - {name, *rises} and scope.is_constant(rise):
            rises[variable] = scope.value(rise), text
        else:
            raise scope.refusal(f"Its reset has {text}.", f"Set {name} to a constant or parameter.")
    if reset is None:
        raise scope.refusal(f"Its reset does not set {name}.", _FAMILY)
    return reset, rises


def _refractory(scope: Scope, name: str) -> Array:
    group, given = scope.owner, scope.owner._refractory
    if isinstance(given, str):
        if scope.parse(given).is_Boolean or scope.parse(given).is_Relational:
            raise scope.refusal(f"It is refractory while {given}.", "Give a time.")
        given = scope.value(scope.parse(given), "Its refractory period")
    steps = whole_steps(np.asarray(given, float), scope.dt)
    if "lastspike" in group.variables and (scope.read("lastspike") * 1e3 > -steps * scope.dt).any():
        raise scope.refusal("It is made refractory through lastspike.", "Leave lastspike alone.")
    held = {item.varname for item in group.equations.values() if "unless refractory" in item.flags}
    if (steps > 1).any() and held != {name}:
        cause = f"Its {name} goes on moving" if name not in held else f"It holds {sorted(held)}"
        remedy = f"Mark the equation of {name}, and no other, (unless refractory)."
        raise scope.refusal(f"{cause} while it is refractory.", remedy)
    return steps


def _foreign(scope: Scope, name: str, factor: Any, coefficient: Any) -> Exception:
    return scope.refusal(f"Its d{name}/dt has the term {coefficient * factor}.", _FAMILY)


def _split(scope: Scope, membrane: Membrane, slopes: dict[str, dict[Any, Any]]) -> None:
    """Sort the terms of dv/dt into the leak, constant and timed currents, and synapses."""
    name, v, terms = membrane.name, symbol(membrane.name), dict(slopes[membrane.name])
    leak, constant = -terms.pop(v, sympy.S.Zero), terms.pop(sympy.S.One, sympy.S.Zero)
    inputs = {}
    for other in sorted(slopes.keys() - {name}):
        pair = terms.pop(symbol(other), 0), terms.pop(symbol(other) * v, 0)
        if pair != (0, 0):
            inputs[other] = pair
    timed = {factor: scope.timed(factor) for factor in terms}
    for factor in sorted((factor for factor in terms if timed[factor] is None), key=str):
        raise _foreign(scope, name, factor, terms[factor])
    rate = scope.value(leak)
    if (rate <= 0).any():
        raise scope.refusal(f"Its {name} does not leak.", _FAMILY)

    capacitance = _capacitance(scope, slopes[name], inputs)
    # The current in nA that moves the variable by 1 in a second.
    amperes = capacitance * membrane.unit / 1e3
    parts = sympy.Add.make_args(constant)
    offset = sympy.Add(*(part for part in parts if _is_injected(scope, part, leak)))
    membrane.parameters |= {
        "cm": capacitance,
        "tau_m": 1e3 / rate,
        "v_rest": scope.value(constant - offset) / rate * membrane.unit,
        "i_offset": scope.value(offset) * amperes,
    }
    for factor, found in timed.items():
        assert found
        membrane.timed.append((found[0], found[1] * scope.value(terms[factor]) * amperes))
    for other, (alone, with_v) in inputs.items():
        unit, reversal = scope.value(alone) * amperes, None
        if with_v != 0:
            unit = -scope.value(with_v) * capacitance / 1e3
            reversal = scope.value(sympy.cancel(-alone / with_v)) * membrane.unit
        membrane.channels.append(_filtered(scope, other, unit, reversal, slopes, [name, *inputs]))
    used = {name, *inputs, *(channel.inlet for channel in membrane.channels)}
    for other in sorted(slopes.keys() - used):
        raise scope.refusal(f"Its {other} does not act on {name} as a synapse does.", _FAMILY)


def _capacitance(scope: Scope, terms: dict[Any, Any], inputs: dict[str, Any]) -> Array:
    """In nF: the model's own if it names or implies one, and otherwise 1."""
    used = set().union(*map(names_in, terms.values()))
    named = [name for name in used if scope.variable(name).dim == brian2.farad.dim]
    if len(named) == 1:
        return scope.value(symbol(named[0])) * 1e9
    for name, (alone, with_v) in inputs.items():
        if scope.variable(name).dim in (brian2.amp.dim, brian2.siemens.dim):
            slope = np.abs(scope.value(with_v or alone))
            if slope.all():
                return 1e9 / slope
    return np.ones(())


def _is_injected(scope: Scope, term: Any, leak: Any) -> bool:
    """Currents and parameters of each neuron, which scripts change, stay out of `v_rest`."""
    return any(
        name in scope.owner.variables or scope.variable(name).dim == brian2.amp.dim
        for name in names_in(term) - names_in(leak)
    )


def _filtered(
    scope: Scope, name: str, unit: Array, reversal: Any, slopes: dict[str, Any], taken: list[str]
) -> Channel:
    terms = dict(slopes[name])
    rate = -scope.value(terms.pop(symbol(name), 0))
    feeds = [factor for factor in terms if str(factor) in slopes.keys() - set(taken)][:1]
    for factor in sorted(terms.keys() - set(feeds), key=str):
        raise _foreign(scope, name, factor, terms[factor])
    if (rate <= 0).any():
        raise scope.refusal(f"Its {name} does not decay.", _FAMILY)
    channel = Channel(name, name, 1e3 / rate, unit, unit, reversal)
    if not feeds:
        return channel
    inlet = str(feeds[0])
    first = _filtered(scope, inlet, unit, None, slopes, list(slopes))
    if not np.allclose(first.tau, channel.tau, rtol=1e-9):
        cause = (
            f"Its d{name}/dt has the term {terms[feeds[0]] * feeds[0]}, of another time constant."
        )
        raise scope.refusal(cause, _FAMILY)
    return replace(channel, inlet=inlet, gain=unit * scope.value(terms[feeds[0]]) / rate / np.e)
