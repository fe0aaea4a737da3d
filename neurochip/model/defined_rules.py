"""Learning rules that are defined by statements in Brian2's language.

A chip that has such a rule has its own kernel for it. Every other engine runs these statements.
"""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple

from neurochip.model.dynamics import Dynamics, Learning, PairSTDP
from neurochip.model.parameters import Fault, parameter
from neurochip.support.arrays import Values


class Statements(NamedTuple):
    """What a spike does at the synapse, which the postsynaptic one reaches after the whole delay.

    `weight` is a magnitude without a unit. If both spikes come in one step, `on_post` runs first.
    """

    # By name, the time constant of each trace, or nothing for a variable that stays as it is.
    variables: dict[str, str]
    on_pre: str
    on_post: str = ""


def _changed(amount: str) -> str:
    return f"weight = clip(weight + {amount}, w_min, w_max)"


def _rise(amount: str, soft: bool) -> str:
    return _changed(f"a_plus * {amount}" + " * (w_max - weight)" * soft)


def _fall(amount: str, soft: bool) -> str:
    return _changed(f"-a_minus * {amount}" + " * (weight - w_min)" * soft)


_PAIR_TRACES = {"x": "tau_plus", "y": "tau_minus"}


@dataclass(frozen=True, eq=False, kw_only=True)
class DefinedRule(Learning):
    @property
    def statements(self) -> Statements:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class NearestPairSTDP(DefinedRule):
    """`PairSTDP` for nearest spikes.

    A presynaptic spike pairs with the last postsynaptic one before it, and the first one after it.

    Attributes:
        w_min: The least weight, as a magnitude in the unit of the receptor.
        w_max: The largest weight, likewise.
        tau_plus: The time constant of potentiation, in ms.
        tau_minus: The time constant of depression, in ms.
        a_plus: The largest rise, in the unit of the weight, or as a share if it is soft.
        a_minus: The largest fall, likewise.
        soft: Whether a change is in proportion to the room that the weight has on that side.
    """

    tau_plus: Values = parameter(20.0, "ms", above=0, single=True)
    tau_minus: Values = parameter(20.0, "ms", above=0, single=True)
    a_plus: Values = parameter(0.01, "", single=True)
    a_minus: Values = parameter(0.01, "", single=True)
    soft: bool = False

    @property
    def _amounts(self) -> tuple[str, ...]:
        return () if self.soft else ("a_plus", "a_minus")

    @property
    def statements(self) -> Statements:
        """Its definition."""
        on_pre, on_post = _fall("y", self.soft), _rise("x", self.soft)
        return Statements(_PAIR_TRACES, f"{on_pre}; x = 1", f"{on_post}; x = 0; y = 1")


@dataclass(frozen=True, eq=False, kw_only=True)
class TripletSTDP(DefinedRule):
    """Pfister and Gerstner's (2006) rule, with all spikes interacting:

        at a postsynaptic spike:  w += r1 (a_plus + a3_plus o2)
        at a presynaptic spike:   w -= o1 (a_minus + a3_minus r2)

    A presynaptic spike then adds 1 to the traces r1 and r2, and a postsynaptic one to o1 and o2.

    Attributes:
        w_min: The least weight, as a magnitude in the unit of the receptor.
        w_max: The largest weight, likewise.
        tau_plus: The time constant of r1, in ms.
        tau_minus: That of o1.
        tau_x: That of r2.
        tau_y: That of o2.
        a_plus: The largest rise by a pair, in the unit of the weight.
        a_minus: The largest fall by a pair.
        a3_plus: The largest further rise by a triplet.
        a3_minus: The largest further fall by a triplet.
    """

    tau_plus: Values = parameter(16.8, "ms", above=0, single=True)
    tau_minus: Values = parameter(33.7, "ms", above=0, single=True)
    tau_x: Values = parameter(101.0, "ms", above=0, single=True)
    tau_y: Values = parameter(114.0, "ms", above=0, single=True)
    a_plus: Values = parameter(0.0, "", single=True)
    a_minus: Values = parameter(7.1e-3, "", single=True)
    a3_plus: Values = parameter(6.5e-3, "", single=True)
    a3_minus: Values = parameter(0.0, "", single=True)

    _amounts = "a_plus", "a_minus", "a3_plus", "a3_minus"
    statements: ClassVar = Statements(  # type: ignore[misc]
        {"r1": "tau_plus", "o1": "tau_minus", "r2": "tau_x", "o2": "tau_y"},
        _changed("-o1 * (a_minus + a3_minus * r2)") + "; r1 += 1; r2 += 1",
        _changed("r1 * (a_plus + a3_plus * o2)") + "; o1 += 1; o2 += 1",
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class VogelsSTDP(DefinedRule):
    """The inhibitory plasticity of Vogels et al. (2011):

        at a postsynaptic spike:  w += eta x
        at a presynaptic spike:   w += eta (y - alpha)

    A presynaptic spike then adds 1 to the trace x, and a postsynaptic one to y. Inhibitory synapses
    so drive their cell to a rate of alpha / (2 tau).

    Attributes:
        w_min: The least weight, as a magnitude in the unit of the receptor.
        w_max: The largest weight, likewise.
        tau: The time constant of both traces, in ms.
        eta: The learning rate, in the unit of the weight.
        alpha: The depression by each presynaptic spike, as a multiple of `eta`.
    """

    tau: Values = parameter(20.0, "ms", above=0, single=True)
    eta: Values = parameter(0.01, "", single=True)
    alpha: Values = parameter(0.12, "", single=True)

    _amounts = ("eta",)
    statements: ClassVar = Statements(  # type: ignore[misc]
        {"x": "tau", "y": "tau"},
        _changed("eta * (y - alpha)") + "; x += 1",
        _changed("eta * x") + "; y += 1",
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class RecurrentSTDP(DefinedRule):
    """A rule that counts coincidences, and changes a weight only after several of one kind.

    A spike opens a window of random, exponentially distributed length. A postsynaptic spike in a
    presynaptic one's window counts up, and the reverse counts down. At either limit the weight
    moves by a share of the room on that side, and the count starts again from 0.

    Attributes:
        w_min: The least weight, as a magnitude in the unit of the receptor.
        w_max: The largest weight, likewise.
        pre_window: The mean length of a presynaptic spike's window, in ms.
        post_window: That of a postsynaptic spike's.
        count_plus: The count at which the weight rises.
        count_minus: How far below 0 the count is when the weight falls.
        a_plus: The share by which it rises.
        a_minus: The share by which it falls.
        dual: Whether each side has a window of its own, which its next spike replaces. If not, a
            synapse has one window, and any spike in it closes it and opens none.
    """

    pre_window: Values = parameter(35.0, "ms", above=0, single=True)
    post_window: Values = parameter(35.0, "ms", above=0, single=True)
    count_plus: Values = parameter(6, "", least=1, most=32767, whole=True, single=True)
    count_minus: Values = parameter(6, "", least=1, most=32767, whole=True, single=True)
    a_plus: Values = parameter(0.01, "", least=0, most=1, single=True)
    a_minus: Values = parameter(0.01, "", least=0, most=1, single=True)
    dual: bool = True

    _amounts = ()

    @property
    def statements(self) -> Statements:
        """Its definition. A window is open while its trace is above a uniform random number."""
        up = "count += int(x > x_end); full = int(count > count_plus - 0.5)"
        down = "count -= int(y > y_end); full = int(count < 0.5 - count_minus)"
        opens = {"x": "x = 1", "y": "y = 1"}
        if not self.dual:
            idle = "int(x <= x_end and y <= y_end)"
            opens = {"x": f"x = {idle}; y = 0", "y": f"y = {idle}; x = 0"}
        return Statements(
            {"x": "pre_window", "y": "post_window", "x_end": "", "y_end": "", "count": ""},
            f"{down}; {_fall('full', True)}; count *= 1 - full; {opens['x']}; x_end = rand()",
            f"{up}; {_rise('full', True)}; count *= 1 - full; {opens['y']}; y_end = rand()",
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class DopamineGated(DefinedRule):
    """Another rule changes an eligibility c in place of the weight, as in `DopamineSTDP`:

        dc/dt = -c / tau_c        dd/dt = -d / tau_d        dw/dt = c d, with t in ms

    The dopamine d is that of `DopamineSTDP`.

    Attributes:
        w_min: The least weight, as a magnitude in the unit of the receptor.
        w_max: The largest weight, likewise.
        rule: A `PairSTDP`, `NearestPairSTDP`, `TripletSTDP`, `VogelsSTDP` or `RecurrentSTDP`. Its
            own `w_min` and `w_max` are the bounds of c.
        tau_c: The time constant of the eligibility, in ms.
        tau_d: The time constant of the dopamine, in ms.
    """

    rule: Learning
    tau_c: Values = parameter(1000.0, "ms", above=0, single=True)
    tau_d: Values = parameter(200.0, "ms", above=0, single=True)

    _amounts = ()

    def fault(self, size: int, member: str = "synapse") -> Fault:
        """What keeps the parameters from describing `size` of this `member`, if anything."""
        rule, gated = self.rule, (NearestPairSTDP, TripletSTDP, VogelsSTDP, RecurrentSTDP)
        if not isinstance(rule, (PairSTDP, *gated)):
            names = ", ".join(kind.__name__ for kind in (PairSTDP, *gated))
            return f"Its dopamine gates a {type(rule).__name__}.", f"Give one of {names}."
        if isinstance(rule, PairSTDP) and rule.dendritic != 1:
            return f"The dendritic share of its delay is {rule.dendritic:g}.", "Set it to 1."
        return super().fault(size, member) or rule.fault(size, member)

    def rescaled(self, factor: Values) -> Learning:
        """The same rule for weights that are `factor` times as large."""
        return replace(super().rescaled(factor), rule=self.rule.rescaled(factor))  # type: ignore[call-arg]

    @property
    def largest(self) -> float:
        """The most that its weight or its eligibility may be."""
        return max(super().largest, self.rule.largest)

    @property
    def statements(self) -> Statements:
        """Those of its `rule`."""
        if isinstance(rule := self.rule, PairSTDP):
            on_pre, on_post = _fall("y", rule.soft_depression), _rise("x", rule.soft_potentiation)
            return Statements(_PAIR_TRACES, f"{on_pre}; x += 1", f"{on_post}; y += 1")
        assert isinstance(rule, DefinedRule)
        return rule.statements


@dataclass(frozen=True, eq=False, kw_only=True)
class Changeable(DefinedRule):
    """Synapses whose weights a projection with `WeightChange` sets.

    A change takes effect with the synapse's next spike.

    Attributes:
        w_min: The least weight that a change leaves, as a magnitude in the unit of the receptor.
        w_max: The largest, likewise.
    """

    _amounts = ()
    statements: ClassVar = Statements(  # type: ignore[misc]
        {"due": ""},
        "weight += int(due != 0) * (clip(weight + due, w_min, w_max) - weight); due = 0",
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightChange(Dynamics):
    """Synapses that deliver nothing, and change those of another projection by their own weight.

    The one from neuron i to j changes the other's from its own neuron i to j, with no delay. Both
    projections have sources of one size, and the same target and receptor.

    Attributes:
        projection: The label of the other projection, whose dynamics are `Changeable`.
        weakens: Whether a spike lowers the magnitude of the weight, or raises it.
    """

    projection: str
    weakens: bool = False


DEFINED = DefinedRule, WeightChange


def units_of(rule: Learning) -> dict[str, str]:
    return {item.name: item.metadata["unit"] or "1" for item in fields(rule) if item.metadata}
