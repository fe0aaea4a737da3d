"""Reading equations as a built-in leaky integrate-and-fire cell, however they are written.

The membrane keeps its own unit, and times are in ms. The cell's time constants are those whose
exact decay takes the steps of the equations' method, and each spike keeps its charge.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurochip.dynamics import expressions as tree
from neurochip.dynamics import integrating
from neurochip.dynamics.cells import INJECTED, OFFSET
from neurochip.dynamics.evaluating import Evaluator, of_parameters
from neurochip.dynamics.expressions import ONE, ZERO, Tree, variable
from neurochip.dynamics.parsing import NOW, OWN_DT
from neurochip.dynamics.system import SymbolicState
from neurochip.dynamics.terms import nonlinear_terms
from neurochip.model.cells import LIF, AdaptiveCurrExp, CurrAlpha, CurrDelta, CurrExp
from neurochip.model.equations import Equations
from neurochip.model.parts import Population
from neurochip.support.arrays import Array, Values

_TAUS, _CURRENTS = ("tau_syn_E", "tau_syn_I"), ("isyn_exc", "isyn_inh")


class Mismatch(Exception):
    """Its text names what no such cell has."""


class Alias(NamedTuple):
    """The cell's variable `name` is `gain` times that of the equations."""

    name: str
    gain: Values = 1.0


class Rerouting(NamedTuple):
    """The cell's receptor at this `position` takes a weight's size times `gain`."""

    position: int
    gain: Array


@dataclass(frozen=True, eq=False)
class LeakyMatch:
    """`aliases` and `inlets` are by the names that the equations give variables and receptors."""

    cell: LIF
    initial: Mapping[str, Values]
    aliases: Mapping[str, Alias]
    inlets: Mapping[str, Rerouting]


class _Current(NamedTuple):
    """`gain` makes the cell's current of it, and `jump` the cell's weight of a rise in `inlet`."""

    name: str
    inlet: str
    tau: Array
    gain: Array
    jump: Array


def match_leaky(population: Population, model: Equations, dt: float) -> LeakyMatch:
    return _Matcher(population, model, dt).match()


class _Matcher:
    def __init__(self, population: Population, model: Equations, dt: float) -> None:
        self.model, self.dt, self.system = model, dt, model.definition.system
        self.v = model.definition.membrane
        self.first = model.resting_state() | dict(population.initial)
        self.scales = {name: x.scale for name, x in model.definition.variables.items()}
        self.reset = SymbolicState(NOW, OWN_DT)
        self.reset.run(self.system.assignments(model.reset))
        written = [*self.reset.changed, *(x.variable for x in model.receptors if x.variable)]
        written += [name for name, _ in self.system.once.assignments]
        self.moving = list(dict.fromkeys([*self.system.derivatives, *written]))
        # A variable that nothing changes is a parameter by another name.
        still = self.system.variables.keys() - set(self.moving)
        self.fixed = {variable(name): tree.parameter(f"first {name}") for name in still}
        values = model.in_si(self.system)[0] | {"dt": dt / 1000, "own dt": dt / 1000}
        values |= {f"first {name}": self.first[name] * self.scales[name] for name in still}
        self.value = of_parameters(values | {"i": np.arange(population.size), "N": population.size})

    def match(self) -> LeakyMatch:
        slopes = {name: self._slope(name) for name in self.system.derivatives}
        self._require_plain_steps()
        threshold, (reset, raised) = self._threshold(), self._reset()
        own = dict(slopes[self.v])
        drive, tau = own.pop("", 0.0), self._tau(self.v, own.pop(self.v, np.zeros(())))
        inputs = {name: x for name, x in own.items() if x.any()}
        injected = self._injected()
        # What a unit of the cell's current does to v. The weights stay as they are if they can.
        usual = next((np.abs(x) for x in inputs.values() if x.all()), np.ones(()))
        charging, tau_m = usual if injected is None else injected, self._as_stepped(self.v, tau)
        offset: Values = 0.0
        if injected is not None:
            offset = self.value(tree.parameter(OFFSET)) / self.scales[INJECTED]
        given = {
            "tau_m": tau_m,
            "cm": tau_m / tau / charging,
            "v_rest": (drive - offset * charging) * tau,
            "i_offset": offset,
            "v_thresh": threshold,
            "v_reset": reset,
            "tau_refrac": self._refractory(),
        }
        currents = [self._current(name, x / charging, slopes) for name, x in inputs.items()]
        return self._cell(given, currents, raised)

    def _cell(
        self, given: dict[str, Values], currents: list[_Current], raised: Mapping[str, Array]
    ) -> LeakyMatch:
        aliases, initial = {self.v: Alias("v")}, {"v": self.first[self.v]}
        adapting = [x for x in currents if x.inlet in raised]
        currents = [x for x in currents if x.inlet not in raised]
        inlets, sides = self._inlets(currents, np.exp(-self.dt / given["tau_m"]))
        kinds: dict[type[LIF], str] = {}
        if any(x.variable == self.v for x in self.model.receptors):
            kinds[CurrDelta] = f"jumps of {self.v}"
        for each in currents:
            kind = (CurrExp, "exponential") if each.inlet == each.name else (CurrAlpha, "alpha")
            kinds.setdefault(kind[0], f"the {kind[1]} current {each.name}")
        for each in adapting:
            if each is not adapting[0] or each.inlet != each.name:
                raise Mismatch(f"Its reset raises {each.inlet}, and a cell adapts by one decay.")
            kinds.pop(CurrExp, None)
            kinds[AdaptiveCurrExp] = f"the adaptation {each.name}"
            given |= {"tau_ca2": each.tau, "i_alpha": -each.jump * raised[each.name]}
            aliases[each.name] = Alias("i_ca2", -each.gain)
            initial["i_ca2"] = -each.gain * self.first[each.name]
        if len(kinds) > 1:
            raise Mismatch("It has both {} and {}.".format(*kinds.values()))
        for position, side in enumerate(sides):
            for each in side:
                if not np.allclose(each.tau, given.setdefault(_TAUS[position], each.tau)):
                    raise Mismatch(
                        f"Its currents {side[0].name} and {each.name} both "
                        f"{('excite', 'inhibit')[position]}, and have different time constants."
                    )
        for each in currents:
            own = [position for position, side in enumerate(sides) if any(x is each for x in side)]
            name = _CURRENTS[own[0]]
            initial[name] = initial.get(name, 0.0) + each.gain * self.first[each.name]
            if all(len(sides[position]) == 1 for position in own):
                aliases[each.name] = Alias("isyn" if own[1:] else name, each.gain)
        return LeakyMatch(next(iter(kinds), CurrExp)(**given), initial, aliases, inlets)

    def _inlets(
        self, currents: list[_Current], kept: Array
    ) -> tuple[dict[str, Rerouting], tuple[list[_Current], list[_Current]]]:
        """With the currents that excite, and those that inhibit."""
        # Equations decay a jump once before they test the threshold, and a chip does not.
        jumps, inlets = {x.inlet: x.jump for x in currents} | {self.v: kept}, {}
        for receptor in (x for x in self.model.receptors if x.variable):
            if receptor.variable not in jumps:
                raise Mismatch(
                    f"Its receptor {receptor.name!r} adds to {receptor.variable}, which is no "
                    f"synaptic current of {self.v}."
                )
            gain = receptor.sign * jumps[receptor.variable]
            if not ((gain > 0).all() or (gain < 0).all()):
                raise Mismatch(
                    f"Its {receptor.variable} does not move every {self.v} the same way."
                )
            size = np.ones(()) if np.allclose(np.abs(gain), 1, 1e-12, 0) else np.abs(gain)
            inlets[receptor.name] = Rerouting(int((gain < 0).all()), size)
        sides: tuple[list[_Current], list[_Current]] = [], []
        for each in currents:
            own = {
                inlets[x.name].position for x in self.model.receptors if x.variable == each.inlet
            }
            for position in own or [int((each.gain < 0).any())]:
                sides[position].append(each)
        return inlets, sides

    def _current(
        self, name: str, gain: Array, slopes: Mapping[str, Mapping[str, Array]]
    ) -> _Current:
        """`gain` is what its unit does to v, over what the cell's nA does."""
        if name not in slopes:
            raise Mismatch(f"Its {name} drives {self.v}, and does not decay.")
        own = {k: x for k, x in slopes[name].items() if x.any()}
        tau, inlet, rise = self._tau(name, own.pop(name, np.zeros(()))), name, np.ones(())
        if own:
            (inlet, rate), *others = own.items()
            feeding = {k: x for k, x in slopes.get(inlet, {}).items() if x.any()}
            if others or inlet == self.v or feeding.keys() != {inlet}:
                other = self.v if self.v in own else inlet or "a constant"
                raise Mismatch(f"In `{self.system.lines[name].text}`, {name} follows {other}.")
            if not np.allclose(tau, self._tau(inlet, feeding[inlet])):
                raise Mismatch(f"Its {name} rises and decays with different time constants.")
            if np.any(self.first[inlet]):
                raise Mismatch(f"Its {inlet} does not start at 0.")
            rise = rate * tau / np.e
        for held in {name, inlet} & set(self.model.definition.guarded):
            raise Mismatch(f"Its {held} is held while it is refractory.")
        stepped, lasts = self._as_stepped(name, tau), tau
        if self.model.definition.method == "exponential_euler":
            # It holds each input at its value from the start of the step.
            lasts = self.dt / -np.expm1(-self.dt / tau)
        return _Current(name, inlet, stepped, gain, gain * lasts / stepped * rise)

    def _linear(self, node: Tree) -> dict[str, Array] | None:
        """By variable, the coefficient of its own unit, and under "" the rest. Both are in SI."""
        form = tree.linear_form(tree.substituted(node, self.fixed), [*map(variable, self.moving)])
        if form is None or not all(x.constant for x in form.values()):
            return None
        found = {"" if k is ONE else k.value: self.value(x) for k, x in form.items()}
        return {name: x * self.scales.get(name, 1.0) for name, x in found.items()}

    def _slope(self, name: str) -> dict[str, Array]:
        """In the variable's own unit for each ms."""
        if (form := self._linear(self.system.derivatives[name])) is None:
            terms = [f"`{x}`" for x in nonlinear_terms(self.system, name, self.moving)]
            listed = " and ".join(filter(None, [", ".join(terms[:-1]), *terms[-1:]]))
            raise Mismatch(f"Its equation of {name} has the term{'s' * bool(terms[1:])} {listed}.")
        if not all(np.isfinite(x).all() for x in form.values()):
            raise Mismatch(f"A coefficient of `{self.system.lines[name].text}` is not finite.")
        return {key: x / self.scales[name] / 1000 for key, x in form.items()}

    def _require_plain_steps(self) -> None:
        model = self.model
        for each in model.regularly:
            raise Mismatch(f"It runs `{' '.join(each.code.split()):.60}` regularly.")
        for name in self.system.flagged("constant over dt"):
            raise Mismatch(f"It works out `{self.system.lines[name].text}` in each step.")
        for name in model.events:
            raise Mismatch(f"It has the event {name!r}.")
        if model.spikes:
            raise Mismatch(f"It sends `{model.spikes}` spikes at once.")
        if model.every != 1:
            raise Mismatch(f"It runs only every {model.every} steps.")
        if not model.threshold:
            raise Mismatch("It has no threshold.")
        if self.v not in self.system.derivatives:
            raise Mismatch(f"Its threshold `{model.threshold}` tests no differential equation.")

    def _threshold(self) -> Array:
        test = self.system.test(self.model.threshold)
        form = self._linear(test.args[1] - test.args[0]) if test.op in ("lt", "le") else None
        if not form or form.keys() - {""} != {self.v} or not (form[self.v] > 0).all():
            cause = (
                f"Its threshold `{self.model.threshold}` is no fixed level that {self.v} rises to."
            )
            raise Mismatch(cause)
        if not np.isfinite(level := -form.get("", 0.0) / form[self.v]).all():
            raise Mismatch(f"Its threshold `{self.model.threshold}` is not finite.")
        return np.asarray(level)

    def _reset(self) -> tuple[Array, dict[str, Array]]:
        """The new v, and what is added to other variables."""
        text, changes = "; ".join(filter(None, map(str.strip, self.model.reset.splitlines()))), {}
        for name, node in self.reset.changed.items():
            value = node.args[0] if node.args else node
            form = self._linear(value if name == self.v else value - variable(name))
            if form is None or any(x.any() for key, x in form.items() if key):
                what = f"set {name} to a" if name == self.v else f"raise {name} by a"
                raise Mismatch(f"Its reset `{text}` does not {what} fixed value.")
            changes[name] = np.asarray(form.get("", 0.0) / self.scales[name])
        if self.v not in changes:
            raise Mismatch(f"It has no reset of {self.v}.")
        return changes.pop(self.v), changes

    def _refractory(self) -> Array:
        """The ms for which v is held. Equations count the step of the spike too."""
        if not (text := self.model.refractory):
            return np.zeros(())
        period = tree.substituted(self.system.condition(text).node, self.fixed)
        if tree.is_truth(period) or not period.constant:
            raise Mismatch(f"Its refractory period `{text}` is no fixed time.")
        steps = np.clip(self.value(tree.timestep(period, tree.DT)) - 1, 0, 2**31)
        if steps.any() and self.v not in self.model.definition.guarded:
            raise Mismatch(
                f"Its {self.v} moves while it is refractory, without (unless refractory)."
            )
        return np.asarray(steps * self.dt)

    def _injected(self) -> Array | None:
        """What an injected nA does to v in a ms, if the equations take any."""
        if INJECTED not in self.scales:
            return None
        offset, slopes = tree.parameter(OFFSET), dict(self.system.derivatives)
        form = tree.linear_form(tree.substituted(slopes.pop(self.v), self.fixed), [offset]) or {}
        texts = filter(None, (self.model.threshold, self.model.refractory))
        others = [*slopes.values(), *self.reset.changed.values()]
        others += [self.system.condition(text).node for text in texts]
        gain = form.get(offset, ZERO)
        if offset in tree.ordered(others) or not gain.constant or not (self.value(gain) > 0).all():
            raise Mismatch(f"Its {OFFSET} is not just a current that raises {self.v}.")
        return np.asarray(self.value(gain) * self.scales[INJECTED] / self.scales[self.v] / 1000)

    def _tau(self, name: str, rate: Array) -> Array:
        if not (rate < 0).all():
            raise Mismatch(f"In `{self.system.lines[name].text}`, {name} does not decay.")
        return -1 / rate

    def _as_stepped(self, name: str, tau: Array) -> Array:
        if (method := self.model.definition.method) not in integrating.STABLE_UP_TO:
            return tau
        slope = {"x": variable("x") * tree.parameter("rate")}
        values = {"x": 1.0, "rate": -1 / tau, OWN_DT.value: self.dt}
        value = Evaluator(lambda node, *stage: stage[0] if stage else values[node.value])
        kept = value(integrating.stepped(slope, method, lambda: ZERO)["x"])
        if not ((kept > -1e-12) & (kept < 1)).all():
            raise Mismatch(f"With the method {method}, its {name} overshoots within a step.")
        return np.asarray(-self.dt / np.log(np.maximum(kept, 1e-12)))
