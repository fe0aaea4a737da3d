"""What the spikes of a `Synapses` object or a `PoissonInput` add to their targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from neurochip.brian.symbols import Scope, symbol
from neurochip.model.arrays import Array, Values
from neurochip.model.dynamics import PairSTDP

_STATIC = "Add a weight to a variable of the target, or use pair STDP with two traces."


@dataclass(frozen=True, eq=False)
class Pairing:
    """Pair STDP on the variable `weight`, of which a spike adds `scale` times to its target."""

    weight: str
    scale: float
    low: float
    high: float
    # The step of a pair, and its time constant in ms, for the presynaptic trace and the other.
    traces: tuple[tuple[float, float], tuple[float, float]]

    def rule(self, unit: float, delay: float, dt: float) -> PairSTDP:
        """`unit` is the magnitude of a weight of 1.

        Brian2 counts a pair within one step as causal. Here the postsynaptic spike takes a step
        to reach the synapse, which does the same, and the amplitudes make up for that step.
        """
        (gain, tau_plus), (loss, tau_minus) = self.traces
        return PairSTDP(
            w_min=self.low * unit,
            w_max=self.high * unit,
            tau_plus=tau_plus,
            tau_minus=tau_minus,
            a_plus=gain * unit * np.exp(dt / tau_plus),
            a_minus=-loss * unit * np.exp(-dt / tau_minus),
            dendritic=dt / delay,
        )


@dataclass(frozen=True, eq=False)
class Delivery:
    """Each spike of `pre` adds `amounts` to the `variable` of `post`, `delay` ms later."""

    variable: str
    pre: Array
    post: Array
    amounts: Values
    delay: Values
    pairing: Pairing | None = None


def deliveries(scope: Scope) -> list[Delivery]:
    synapses = scope.owner
    for name in synapses.summed_updaters:
        raise scope.refusal(f"It has the summed variable {name}.", _STATIC)
    pre, post = (synapses.variables[f"_synaptic_{end}"].get_value() for end in ("pre", "post"))
    found, delay = [], np.zeros(())
    learning: dict[str, Any] = {}
    for pathway in synapses._pathways:
        if pathway.event != "spike" or pathway.when != "synapses" or not pathway.active:
            cause = f"Its pathway {pathway.objname} has its own event or schedule, or is inactive."
            raise scope.refusal(cause, "Leave those at their defaults.")
        # Brian2 applies a spike at the end of a step, so its delay of 0 is one step.
        lag = np.asarray(pathway.variables["delay"].get_value()) * 1e3 / scope.dt
        lag = np.resize(np.rint(lag), len(pre)) + 1
        own = []
        for name, value, text in scope.statements(pathway.code):
            if synapses.variables.indices[name] == "_idx":
                own.append((name, value, text))
            elif pathway.prepost == "pre" and synapses.variables.indices[name].startswith("_posts"):
                delay = lag * scope.dt
                amount = sympy.expand(value - symbol(name))
                found.append((synapses.variables[name].name, amount, delay, text))
            else:
                raise scope.refusal(f"Its on_{pathway.prepost} has {text}.", _STATIC)
        if own and (pathway.prepost in learning or (pathway.prepost == "post" and (lag > 1).any())):
            raise scope.refusal(f"Its pathway {pathway.objname} has {own[0][2]}.", _STATIC)
        learning |= {pathway.prepost: own} if own else {}
    if not learning:
        for name in sorted(decays_of(synapses)):
            raise scope.refusal(f"It has an equation for {name}.", _STATIC)
        return [
            Delivery(name, pre, post, scope.value(amount, f"Its {text}"), delay)
            for name, amount, delay, text in found
        ]
    if len(found) != 1 or len(synapses._pathways) != 2 or len(learning) != 2:
        raise scope.refusal(f"It has {next(iter(learning.values()))[0][2]}.", _STATIC)
    pairing = _pairing(scope, learning, found[0][1])
    amounts = scope.read(pairing.weight) * pairing.scale
    return [Delivery(found[0][0], pre, post, amounts, delay, pairing)]


def decays_of(synapses: Any) -> dict[str, str]:
    return {
        name: equations[name].expr.code
        for equations in (synapses.equations, synapses.event_driven)
        if equations is not None
        for name in equations.diff_eq_names
    }


def _single(scope: Scope, expression: Any, text: str) -> float:
    if not scope.is_constant(expression) or np.ndim(value := scope.value(expression)):
        raise scope.refusal(f"It has {text}.", "Use additive pair STDP with shared constants.")
    return float(value)


def _pairing(scope: Scope, learning: dict[str, Any], amount: Any) -> Pairing:
    """Each side raises its own trace, and adds a multiple of the other to w, within bounds."""
    decays = decays_of(scope.owner)
    for name in sorted(decays):
        if np.nan_to_num(scope.read(name)).any():
            raise scope.refusal(f"Its trace {name} is set.", "Leave it at 0.")
    rises: dict[str, Any] = {}
    updates: dict[str, Any] = {}
    for side, statements in learning.items():
        for statement in statements:
            (rises if statement[0] in decays else updates)[side] = statement
        if len(statements) != 2 or side not in rises or side not in updates or len(decays) != 2:
            cause = f"Its on_{side} has {'; '.join(text for *_, text in statements)}."
            raise scope.refusal(
                cause, "Raise one trace, and set w = clip(w + the other, low, high)."
            )
    weight, traces, bounds = symbol(updates["pre"][0]), [], set()
    for side, other in (("pre", "post"), ("post", "pre")):
        (name, raised, rising), (target, value, text) = rises[side], updates[other]
        trace = symbol(name)
        if type(value).__name__ != "clip" or target != str(weight) or name == rises[other][0]:
            raise scope.refusal(f"It has {text}.", "Set w = clip(w + the other trace, low, high).")
        share = sympy.cancel((value.args[0] - weight) / trace)
        rise, rate = sympy.expand(raised - trace), sympy.cancel(-scope.parse(decays[name]) / trace)
        for part, said in ((share, text), (rise, rising), (value.args[1] + value.args[2], text)):
            if part.has(weight):
                raise scope.refusal(f"It has {said}.", "Use additive pair STDP.")
        step = _single(scope, share, text) * _single(scope, rise, rising)
        traces.append((step, 1e3 / _single(scope, rate, f"d{name}/dt = {decays[name]}")))
        bounds.add(tuple(_single(scope, bound, text) for bound in value.args[1:]))
    scale = sympy.cancel(amount / weight)
    if len(bounds) > 1 or min(bounds)[0] < 0 or scale.has(weight):
        cause = f"It delivers {amount}, with {weight} kept within {sorted(bounds)}."
        raise scope.refusal(cause, "Deliver a multiple of a weight that has one range, from 0 up.")
    message = "A presynaptic spike one step after a postsynaptic one makes no pair with it,"
    scope.find("pair-timing", f"{message} and a spike carries the weight that it has changed.")
    low, high = bounds.pop()
    factor = _single(scope, scale, f"the increment {amount}")
    return Pairing(str(weight), factor, low, high, (traces[0], traces[1]))
