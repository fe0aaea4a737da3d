"""PyNN's synapse types. Each turns its parameters into the model's `Dynamics`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pyNN.standardmodels import StandardSynapseType, synapses

from neurochip.model import dynamics as model
from neurochip.model.defined_rules import DopamineGated
from neurochip.pynn import simulator
from neurochip.pynn.exceptions import InvalidConnection, NotAvailable
from neurochip.pynn.following import Followed
from neurochip.pynn.standardmodels import same_names
from neurochip.pynn.vogels import Vogels
from neurochip.support.arrays import Values
from neurochip.support.errors import user_line


class SynapseType(metaclass=Followed):
    """`renamed` gives the model's name for a parameter, where it differs."""

    kind: ClassVar[type[model.Dynamics] | None] = None
    renamed: ClassVar[Mapping[str, str]] = {}
    default_parameters: ClassVar[Mapping[str, Any]]
    translations: Mapping[str, Any]
    parameter_space: Any
    # A projection checks its weights once, and not for each postsynaptic cell.
    parameter_checks: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        cls.translations = same_names(cls.default_parameters)

    def _get_minimum_delay(self) -> float:
        return simulator.state.default_delay

    def dynamics(self, parameters: Mapping[str, Values], post: Any) -> model.Dynamics | None:
        """`parameters` are all but the weight and delay, and `post` is the population reached."""
        named = {self.renamed.get(name, name): value for name, value in parameters.items()}
        return self.kind(**named) if self.kind else None


class StaticSynapse(SynapseType, synapses.StaticSynapse):
    def __init__(self, weight: Any = 0.0, delay: Any = None, **others: Any) -> None:
        """By position too, as in sPyNNaker."""
        super().__init__(weight=weight, delay=delay, **others)


class TsodyksMarkramSynapse(SynapseType, synapses.TsodyksMarkramSynapse):
    kind = model.TsodyksMarkram


class SimpleStochasticSynapse(SynapseType, synapses.SimpleStochasticSynapse):
    kind = model.Stochastic


class StochasticTsodyksMarkramSynapse(SynapseType, synapses.StochasticTsodyksMarkramSynapse):
    kind = model.Quantal


class MultiQuantalSynapse(SynapseType, synapses.MultiQuantalSynapse):
    kind = model.Quantal
    renamed: ClassVar = {"n": "sites"}
    default_parameters: ClassVar = {**synapses.MultiQuantalSynapse.default_parameters, "n": 1.0}


class HebbianSynapse(SynapseType, StandardSynapseType):
    """The rule `neurochip.Hebbian`, with its parameters. `modulated` is 0 or 1."""

    default_parameters: ClassVar = {
        "weight": 0.0,
        "delay": None,
        "modulated": 0.0,
        **{name: float(value) for name, value in model.Hebbian().parameters.items()},
    }

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters | {"modulated": float(parameters.get("modulated", 0))})

    def dynamics(self, parameters: Mapping[str, Values], post: Any) -> model.Dynamics:
        given = single_values(parameters)
        given |= _bounds(given)
        return model.Hebbian(modulated=bool(given.pop("modulated")), **given)


class Neuromodulation(SynapseType, StandardSynapseType):
    """sPyNNaker's dopamine, onto the receptor "reward" or "punishment".

    Every STDP projection onto the same population then learns by `neurochip.DopamineSTDP`, or
    unless it is of additive pairs `neurochip.DopamineGated`, with these time constants and bounds.
    """

    default_parameters: ClassVar = {
        "weight": 0.0,
        "delay": None,
        "tau_c": 1000.0,
        "tau_d": 200.0,
        "w_min": 0.0,
        "w_max": 1.0,
    }

    def __init__(self, *arguments: Any, **parameters: Any) -> None:
        in_order = zip(("weight", "tau_c", "tau_d", "w_min", "w_max"), arguments, strict=False)
        super().__init__(**dict(in_order), **parameters)

    def modulation(self, parameters: Mapping[str, Values]) -> dict[str, Any]:
        given = single_values(parameters)
        return given | _bounds(given)


class RulePart:
    """`exponents` are those of the weight dependence, for potentiation and depression."""

    exponents: ClassVar[tuple[int, int]]
    possible_models: ClassVar = {"stdp"}
    default_parameters: ClassVar[Mapping[str, Any]]
    translations: ClassVar[Mapping[str, Any]]

    def __init_subclass__(cls) -> None:
        cls.translations = same_names(cls.default_parameters)


class DefinedTiming(RulePart):
    """A timing rule that makes its own `Learning`."""

    default_parameters: ClassVar[Mapping[str, Any]] = {}

    def rule(self, given: Mapping[str, float], dependence: object) -> model.Learning:
        """`given` has its own parameters, and those of its weight `dependence`."""
        raise NotImplementedError


class SpikePairRule(RulePart, synapses.SpikePairRule):
    pass


class Vogels2011Rule(RulePart, synapses.Vogels2011Rule):
    """As on NEURON, the one backend of PyNN's that has it. `rho` is in spikes per ms."""


class AdditiveWeightDependence(RulePart, synapses.AdditiveWeightDependence):
    exponents = 0, 0


class MultiplicativeWeightDependence(RulePart, synapses.MultiplicativeWeightDependence):
    exponents = 1, 1


class AdditivePotentiationMultiplicativeDepression(
    RulePart, synapses.AdditivePotentiationMultiplicativeDepression
):
    exponents = 0, 1


class GutigWeightDependence(RulePart, synapses.GutigWeightDependence):
    """With `mu_plus` and `mu_minus` of 0 or 1."""


class STDPMechanism(SynapseType, synapses.STDPMechanism):
    """As on PyNN's other backends, an additive amplitude is a fraction of `w_max`."""

    def _build_translations(self) -> None:
        parts = self.timing_dependence, self.weight_dependence
        if not all(isinstance(part, RulePart) for part in parts) or self.voltage_dependence:
            remedy = "Give a timing rule and a weight dependence, and no voltage dependence."
            raise InvalidConnection("an STDPMechanism is not valid", "", remedy, user_line())
        self.translations = same_names(self.get_schema())

    def _additive_unit(self, w_max: float) -> float:
        return w_max

    def dynamics(self, parameters: Mapping[str, Values], post: Any) -> model.Dynamics:
        given = single_values(parameters)
        given |= _bounds(given)
        if isinstance(self.timing_dependence, DefinedTiming):
            rule = self.timing_dependence.rule(given, self.weight_dependence)
        elif isinstance(self.timing_dependence, Vogels2011Rule):
            return _vogels(given, any(self._exponents(given)), post)
        else:
            rule = self._pairs(given)
        plain_pairs = isinstance(rule, model.PairSTDP) and not post.modulation
        if given["dendritic_delay_fraction"] != 1 and not plain_pairs:
            raise NotAvailable(
                "this STDP cannot have an axonal delay",
                "Only a SpikePairRule without Neuromodulation can.",
                "Give dendritic_delay_fraction=1.",
                user_line(),
            )
        if not post.modulation:
            return rule
        if isinstance(rule, model.PairSTDP) and not any(self._exponents(given)):
            names = "tau_plus", "tau_minus", "a_plus", "a_minus"
            return model.DopamineSTDP(**{x: getattr(rule, x) for x in names}, **post.modulation)
        return DopamineGated(rule=rule, **post.modulation)

    def _exponents(self, given: Mapping[str, float]) -> tuple[float, float]:
        soft: Any
        if isinstance(self.weight_dependence, GutigWeightDependence):
            soft = given["mu_plus"], given["mu_minus"]
        elif not (soft := getattr(self.weight_dependence, "exponents", ())):
            cause = f"{type(self.weight_dependence).__name__} belongs to another timing rule."
            remedy = "Give AdditiveWeightDependence."
            raise InvalidConnection("an STDPMechanism is not valid", cause, remedy, user_line())
        if not set(soft) <= {0, 1}:
            cause, remedy = f"They are {soft[0]:g} and {soft[1]:g}.", "Give 0 or 1 for each."
            raise NotAvailable("mu_plus and mu_minus are not supported", cause, remedy, user_line())
        return soft

    def _pairs(self, given: Mapping[str, float]) -> model.Learning:
        soft, unit = self._exponents(given), self._additive_unit(given["w_max"])
        return model.PairSTDP(
            w_min=given["w_min"],
            w_max=given["w_max"],
            tau_plus=given["tau_plus"],
            tau_minus=given["tau_minus"],
            a_plus=given["A_plus"] * (1.0 if soft[0] else unit),
            a_minus=given["A_minus"] * (1.0 if soft[1] else unit),
            dendritic=given["dendritic_delay_fraction"],
            soft_potentiation=bool(soft[0]),
            soft_depression=bool(soft[1]),
        )


def _vogels(given: dict[str, float], soft: bool, post: Any) -> Vogels:
    if soft or post.modulation:
        remedy = "Use AdditiveWeightDependence, and no Neuromodulation onto these cells."
        raise NotAvailable("this Vogels2011Rule is not supported", "", remedy, user_line())
    rule = Vogels(**{name: given[name] for name in Vogels().parameters})
    if 2 * rule.rho * rule.tau >= 1:
        message = f"rho is in spikes per ms, so {given['rho']:g} can only weaken its synapses."
        remedy = f"For {given['rho']:g} Hz, give {given['rho'] / 1000:g}."
        simulator.state.note("target-rate", "a Vogels2011Rule", message, remedy, "warning")
    return rule


def single_values(parameters: Mapping[str, Values]) -> dict[str, Any]:
    for name, values in parameters.items():
        if np.ptp(values):
            raise NotAvailable(
                f"{name} differs between the synapses of a projection that learns",
                "A learning rule has one set of parameters.",
                "Make a projection for each value.",
                user_line(),
            )
    return {name: float(np.ravel(values)[0]) for name, values in parameters.items()}


def _bounds(given: Mapping[str, float]) -> dict[str, float]:
    """The model bounds a magnitude. Scripts give an inhibitory current's bounds in any order."""
    low, high = given["w_min"], given["w_max"]
    if low * high < 0:
        raise InvalidConnection(
            f"the weight bounds {low:g} and {high:g} are not valid",
            "A synapse keeps the sign of its receptor.",
            "Give bounds of one sign.",
            user_line(),
        )
    if min(low, high) < 0:
        low, high = sorted((abs(low), abs(high)))
    return {"w_min": low, "w_max": high}
