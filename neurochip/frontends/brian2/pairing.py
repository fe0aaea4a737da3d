"""Recognising additive and soft-bounded pair STDP in the statements of a `Synapses` object."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from neurochip.frontends.brian2.integration import IntegrationMethod
from neurochip.frontends.brian2.symbols import Scope, names_in, symbol, written
from neurochip.model.dynamics import PairSTDP
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusals

# The variable that a statement sets, its new value, and the statement as written.
Statement = tuple[str, Any, str]
_FORM = "On each side, raise one trace and set w = clip(w + the other trace, low, high)."
_SOFT = "Add the trace, or scale it by high - w on_post and by w - low on_pre."
# In ms: the least mean interval between spikes at which a soft bound must hold with no clip.
_FASTEST = 2.0


class PairChange(NamedTuple):
    """What a pair with no time between its spikes adds to a weight, which is then clipped.

    If it has a `goal`, the `step` is a share of the weight's distance from that.
    """

    step: float
    goal: float | None
    low: float
    high: float
    tau: float


@dataclass(frozen=True, eq=False)
class Pairing:
    """Pair STDP on the variable `weight`, of which a spike adds `scale` times to its target."""

    scope: Scope
    weight: str
    scale: float
    low: float
    high: float
    # By the presynaptic trace, and by the other.
    changes: tuple[PairChange, PairChange]
    learns_first: bool

    def amounts(self) -> Array:
        return self.scope.read(self.weight) * self.scale

    def rule(self, unit: float, delay: float, dt: float) -> PairSTDP:
        """`unit` is the magnitude of a weight of 1.

        Brian2 counts a pair within one step as causal. Here the postsynaptic spike takes a step
        to reach the synapse, which does the same, and the amplitudes make up for that step.
        """
        plus, minus = self.changes
        gain, loss = (x.step * (unit if x.goal is None else 1) for x in self.changes)
        return PairSTDP(
            w_min=self.low * unit,
            w_max=self.high * unit,
            tau_plus=plus.tau,
            tau_minus=minus.tau,
            a_plus=gain * np.exp(dt / plus.tau),
            a_minus=-loss * np.exp(-dt / minus.tau),
            soft_potentiation=plus.goal is not None,
            soft_depression=minus.goal is not None,
            dendritic=dt / delay,
            sequential=True,
            learns_first=self.learns_first,
        )


def decays_of(synapses: Any) -> dict[str, str]:
    return {
        name: equations[name].expr.code
        for equations in (synapses.equations, synapses.event_driven)
        if equations is not None
        for name in equations.diff_eq_names
    }


def pairing_of(
    scope: Scope, learning: dict[str, list[Statement]], amount: Any, learns_first: bool, on: bool
) -> Pairing:
    """`learning` has the statements of "pre" and "post", and `on` says that the latter run."""
    decays, refusals = decays_of(scope.owner), Refusals()
    rises: dict[str, Statement] = {}
    updates: dict[str, Statement] = {}
    for side, statements in learning.items():
        for name, value, text in statements:
            own = rises if name in decays else updates
            if side in own and own[side][0] == name:
                value, text = (
                    value.xreplace({symbol(name): own[side][1]}),
                    f"{own[side][2]}; {text}",
                )
            own[side] = name, value, text
        if len({name for name, *_ in statements}) != 2 or side not in rises or side not in updates:
            cause = f"Its on_{side} has {'; '.join(text for *_, text in statements)}."
            refusals.add(scope.refusal(cause, _FORM))
    scope.refuse_any(refusals)
    for name, _, _ in rises.values():
        if np.nan_to_num(scope.read(name)).any():
            refusals.add(scope.refusal(f"Its trace {name} is set.", "Leave it at 0."))
    for name in sorted(decays.keys() - {name for name, _, _ in rises.values()}):
        refusals.add(scope.refusal(f"It has a third equation, for {name}.", _FORM))
    weight, changes = updates["pre"][0], []
    for side, other in (("pre", "post"), ("post", "pre")):
        with refusals.gathering():
            if rises[side][0] == rises[other][0] or updates[other][0] != weight:
                raise scope.refusal(f"It has {updates[other][2]}.", _FORM)
            tau = _tau(scope, rises[side][0], decays)
            changes.append(_change(scope, rises[side], updates[other], tau, side == "pre"))
    scope.refuse_any(refusals)
    scale, bounds = sympy.cancel(amount / symbol(weight)), _bounds(*changes)
    if bounds is None or weight in names_in(scale):
        ranges = " and ".join(sorted({f"{x.low:g} to {x.high:g}" for x in map(_reached, changes)}))
        cause = f"It delivers {written(amount)}, with {weight} kept from {ranges}."
        raise scope.refusal(cause, "Deliver a multiple of a weight that has one range, from 0 up.")
    if any((x.low, x.high) != bounds for x in changes):
        _require_within(scope, weight, bounds, changes)
    message = (
        "Potentiation shows in a weight one step later than in Brian2. On SpiNNaker and Loihi, a "
        "presynaptic spike one step after a postsynaptic one makes no pair with it."
    )
    scope.find("pair-timing", message)
    factor = _single(scope, scale, f"the increment {written(amount)}")
    plus, minus = (change._replace(step=change.step * on) for change in changes)
    return Pairing(scope, weight, factor, *bounds, (plus, minus), learns_first)


def _reached(change: PairChange) -> PairChange:
    """With its goal as a bound, unless the clip comes first."""
    if change.goal is None:
        return change
    if change.step > 0:
        return change._replace(high=min(change.high, change.goal))
    return change._replace(low=max(change.low, change.goal))


def _bounds(plus: PairChange, minus: PairChange) -> tuple[float, float] | None:
    """None unless each change stops at the same two, and a soft one fades towards its own."""
    changes = _reached(plus), _reached(minus)
    low, high = max(x.low for x in changes), min(x.high for x in changes)
    for change in (x for x in changes if x.step):
        end, own = (high, change.high) if change.step > 0 else (low, change.low)
        if not all(np.isclose(x, end, 1e-12, 0) for x in (own, change.goal) if x is not None):
            return None
    return (low, high) if 0 <= low <= high < np.inf else None


def _require_within(
    scope: Scope, weight: str, bounds: tuple[float, float], changes: list[PairChange]
) -> None:
    """For a rule that does not always clip, while a chip does."""
    (low, high), weights = bounds, scope.read(weight)
    remedy, slack = f"Clip {weight} from {low:g} to {high:g} on both sides.", 1e-3 * (high - low)
    # A run leaves weights as the chip has rounded them.
    slack *= bool(scope.window.start) or 1e-9
    if ((weights < low - slack) | (weights > high + slack)).any():
        raise scope.refusal(f"Its {weight} starts beyond its bounds.", remedy)
    for change in changes:
        clip = change.high if change.step > 0 else change.low
        if change.goal is not None and not np.isclose(clip, change.goal, 1e-12, 0):
            if abs(change.step) > -np.expm1(-_FASTEST / change.tau):
                cause = f"A burst of spikes can carry its {weight} past {change.goal:g}."
                raise scope.refusal(cause, remedy)
            rate = 1e3 / (change.tau * abs(change.step) or 1e-9)
            message = f"A target stops its {weight} at {change.goal:g}, which in Brian2 spikes at"
            scope.find("soft-bound", f"{message} over {rate:,.0f} Hz would carry it past.")


def _single(scope: Scope, expression: Any, text: str) -> float:
    if not scope.is_constant(expression) or np.size(value := scope.value(expression)) > 1:
        raise scope.refusal(f"It has {text}.", "Use pair STDP with shared constants.")
    return float(np.sum(value))


def _change(
    scope: Scope, rise: Statement, update: Statement, tau: float, causal: bool
) -> PairChange:
    (trace, raised, rising), (weight, value, text) = rise, update
    w, low, high = symbol(weight), -np.inf, np.inf
    if type(value).__name__ == "clip":
        value, *limits = value.args
        if any(weight in names_in(x) for x in limits):
            raise scope.refusal(f"It has {text}.", _FORM)
        low, high = (_bound(scope, x, text) for x in limits)
    share = sympy.cancel(sympy.expand(value - w) / symbol(trace))
    height, slope = sympy.expand(raised - symbol(trace)), sympy.expand(share.diff(w))
    for part, said in ((slope, text), (height, rising)):
        if weight in names_in(part):
            raise scope.refusal(f"It has {said}.", _SOFT)
    size = _single(scope, height, rising)
    level, rate = (_single(scope, x, text) * size for x in (share.subs(w, 0), slope))
    if not rate:
        return PairChange(level, None, low, high, tau)
    if rate > 0:
        raise scope.refusal(f"It has {text}.", _SOFT)
    return PairChange(-rate if causal else rate, -level / rate + 0.0, low, high, tau)


def _bound(scope: Scope, limit: Any, text: str) -> float:
    """A clip may leave one side open."""
    if limit.has(sympy.oo, -sympy.oo):
        return -np.inf if limit.has(-sympy.oo) else np.inf
    return _single(scope, limit, text)


def _tau(scope: Scope, name: str, decays: dict[str, str]) -> float:
    text, synapses = f"d{name}/dt = {decays[name]}", scope.owner
    rate = _single(scope, sympy.cancel(-scope.parse(decays[name]) / symbol(name)), text)
    if rate <= 0:
        raise scope.refusal(f"Its trace {name} does not decay.", "Give it a time constant.")
    if name not in synapses.equations.diff_eq_names:
        return 1e3 / rate
    method = IntegrationMethod.of(scope, synapses.state_updater.method_choice)
    return float(method.tau(np.asarray(1e3 / rate), name))
