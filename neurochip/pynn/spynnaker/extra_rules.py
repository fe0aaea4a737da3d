"""The learning rules of sPyNNaker's `extra_models`, with its parameters in its order."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

from pyNN.standardmodels import StandardSynapseType
from pyNN.standardmodels.base import STDPTimingDependence, STDPWeightDependence

from neurochip.model import defined_rules as rules
from neurochip.model.dynamics import Dynamics, Learning
from neurochip.pynn import synapses
from neurochip.pynn.exceptions import InvalidConnection, NotAvailable
from neurochip.pynn.synapses import DefinedTiming, RulePart, SynapseType
from neurochip.support.arrays import Values
from neurochip.support.errors import user_line


def _require(timing: DefinedTiming, dependence: object, *kinds: type) -> None:
    if not isinstance(dependence, kinds):
        headline = f"a {type(timing).__name__} with {type(dependence).__name__} is not supported"
        remedy = f"Use {' or '.join(kind.__name__ for kind in kinds)}."
        raise NotAvailable(headline, "sPyNNaker has no binary for it.", remedy, user_line())


def _renamed(given: Mapping[str, float], names: str) -> dict[str, Any]:
    return {name.lower(): given[name] for name in f"w_min w_max {names}".split()}


class WeightDependenceAdditiveTriplet(RulePart, STDPWeightDependence):
    """Its amplitudes, and those of its `PfisterSpikeTriplet`, are fractions of `w_max`."""

    default_parameters: ClassVar = dict.fromkeys(("w_min", "w_max", "A3_plus", "A3_minus"), 0.0)

    def __init__(
        self, w_min: float = 0.0, w_max: float = 1.0, A3_plus: float = 0.01, A3_minus: float = 0.01
    ) -> None:
        super().__init__(w_min=w_min, w_max=w_max, A3_plus=A3_plus, A3_minus=A3_minus)


class SpikeNearestPairRule(DefinedTiming, STDPTimingDependence):
    default_parameters: ClassVar = synapses.SpikePairRule.default_parameters

    def __init__(
        self,
        tau_plus: float = 20.0,
        tau_minus: float = 20.0,
        A_plus: float = 0.01,
        A_minus: float = 0.01,
    ) -> None:
        super().__init__(tau_plus=tau_plus, tau_minus=tau_minus, A_plus=A_plus, A_minus=A_minus)

    def rule(self, given: Mapping[str, float], dependence: object) -> Learning:
        soft = synapses.MultiplicativeWeightDependence
        _require(self, dependence, synapses.AdditiveWeightDependence, soft)
        own = _renamed(given, "tau_plus tau_minus A_plus A_minus")
        return rules.NearestPairSTDP(**own, soft=isinstance(dependence, soft))


class PfisterSpikeTriplet(DefinedTiming, STDPTimingDependence):
    default_parameters: ClassVar = dict.fromkeys(
        ("tau_plus", "tau_minus", "tau_x", "tau_y", "A_plus", "A_minus"), 0.0
    )

    def __init__(
        self,
        tau_plus: float,
        tau_minus: float,
        tau_x: float,
        tau_y: float,
        A_plus: float,
        A_minus: float,
    ) -> None:
        taus = {"tau_plus": tau_plus, "tau_minus": tau_minus, "tau_x": tau_x, "tau_y": tau_y}
        super().__init__(**taus, A_plus=A_plus, A_minus=A_minus)

    def rule(self, given: Mapping[str, float], dependence: object) -> Learning:
        _require(self, dependence, WeightDependenceAdditiveTriplet)
        rates = {k.lower(): x * given["w_max"] for k, x in given.items() if k.startswith("A")}
        return rules.TripletSTDP(**_renamed(given, "tau_plus tau_minus tau_x tau_y"), **rates)


class Vogels2011Rule(DefinedTiming, STDPTimingDependence):
    """`A_plus` is the learning rate. As in sPyNNaker, `A_minus` has no effect."""

    default_parameters: ClassVar = dict.fromkeys(("alpha", "tau", "A_plus", "A_minus"), 0.0)

    def __init__(
        self, alpha: float, tau: float = 20.0, A_plus: float = 0.01, A_minus: float = 0.01
    ) -> None:
        super().__init__(alpha=alpha, tau=tau, A_plus=A_plus, A_minus=A_minus)

    def rule(self, given: Mapping[str, float], dependence: object) -> Learning:
        _require(self, dependence, synapses.AdditiveWeightDependence)
        return rules.VogelsSTDP(**_renamed(given, "tau alpha"), eta=given["A_plus"])


class RecurrentRule(DefinedTiming, STDPTimingDependence):
    default_parameters: ClassVar = dict.fromkeys(
        (
            *("accumulator_depression", "accumulator_potentiation"),
            *("mean_pre_window", "mean_post_window", "dual_fsm", "A_plus", "A_minus"),
        ),
        0.0,
    )

    def __init__(
        self,
        accumulator_depression: int = -6,
        accumulator_potentiation: int = 6,
        mean_pre_window: float = 35.0,
        mean_post_window: float = 35.0,
        dual_fsm: bool = True,
        A_plus: float = 0.01,
        A_minus: float = 0.01,
    ) -> None:
        counts = accumulator_depression, accumulator_potentiation
        given = *counts, mean_pre_window, mean_post_window, float(dual_fsm), A_plus, A_minus
        super().__init__(**dict(zip(self.default_parameters, given, strict=True)))

    def rule(self, given: Mapping[str, float], dependence: object) -> Learning:
        _require(self, dependence, synapses.MultiplicativeWeightDependence)
        return rules.RecurrentSTDP(
            **_renamed(given, "A_plus A_minus"),
            pre_window=given["mean_pre_window"],
            post_window=given["mean_post_window"],
            count_plus=given["accumulator_potentiation"],
            count_minus=-given["accumulator_depression"],
            dual=bool(given["dual_fsm"]),
        )


class WeightChangeable(SynapseType, StandardSynapseType):
    default_parameters: ClassVar = dict.fromkeys(("weight", "weight_min", "weight_max"), 0.0) | {
        "delay": None
    }

    def __init__(
        self, weight_min: float, weight_max: float, weight: Any = 0.0, delay: Any = None
    ) -> None:
        super().__init__(weight_min=weight_min, weight_max=weight_max, weight=weight, delay=delay)

    def dynamics(self, parameters: Mapping[str, Values], post: Any) -> Dynamics:
        given = synapses.single_values(parameters)
        return rules.Changeable(w_min=given["weight_min"], w_max=given["weight_max"])


class WeightChanger(SynapseType, StandardSynapseType):
    """Each spike changes a weight of `projection` by the number `weight_change`."""

    default_parameters: ClassVar = {"weight": 0.0, "delay": None}

    def __init__(self, weight_change: Any, projection: Any) -> None:
        changeable = isinstance(getattr(projection, "synapse_type", None), WeightChangeable)
        if not (changeable and len(projection.pieces) == 1 and isinstance(weight_change, Real)):
            remedy = "Give a number, and a projection of WeightChangeable between two populations."
            raise InvalidConnection("a WeightChanger is not valid", "", remedy, user_line())
        super().__init__(weight=abs(float(weight_change)))
        label = projection.pieces[0].written.label
        self._change = rules.WeightChange(projection=label, weakens=bool(weight_change < 0))

    def dynamics(self, parameters: Mapping[str, Values], post: Any) -> Dynamics:
        return self._change


RULES = {
    kind.__name__: kind
    for kind in (
        *(PfisterSpikeTriplet, RecurrentRule, SpikeNearestPairRule, Vogels2011Rule),
        *(WeightChangeable, WeightChanger, WeightDependenceAdditiveTriplet),
    )
}
