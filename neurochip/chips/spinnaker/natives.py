"""Which of the firmware's kernels runs a rule, and the rule's parameters under its names."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

from neurochip.chips.spinnaker import dopamine_rule, recurrent_rule, timing_rules, weight_change
from neurochip.chips.spinnaker.history import Timing, walk
from neurochip.chips.spinnaker.timing_rules import Dependence, dependence
from neurochip.chips.spinnaker.traces import FLOATS, INTEGERS, TraceNumbers
from neurochip.compiler.pickling import made_once
from neurochip.compiler.synapse_kernel import SynapseKernel
from neurochip.model import defined_rules as rules
from neurochip.model.dynamics import DopamineSTDP, PairSTDP
from neurochip.model.parts import Projection

DOSES = "doses"
_TIMINGS: dict[str, Callable[[TraceNumbers, Dependence], Timing]] = {
    "pair": timing_rules.pairs,
    "nearest_pair": timing_rules.nearest_pairs,
    "triplet": timing_rules.triplets,
    "vogels": timing_rules.vogels,
    "recurrent": recurrent_rule.dual_windows,
    "recurrent_single": recurrent_rule.single_window,
}
_MODULATED = {"dopamine": "pair", "dopamine_vogels": "vogels"}
_OTHERS = {
    DOSES: dopamine_rule.relay,
    "changeable": weight_change.changeable,
    "changer": weight_change.changer,
}
_NAMES: dict[type, str] = {
    PairSTDP: "pair",
    DopamineSTDP: "dopamine",
    rules.NearestPairSTDP: "nearest_pair",
    rules.TripletSTDP: "triplet",
    rules.VogelsSTDP: "vogels",
    rules.Changeable: "changeable",
    rules.WeightChange: "changer",
}


@made_once
def kernel_of(name: str, integers: bool) -> SynapseKernel:
    numbers = INTEGERS if integers else FLOATS
    if name in _OTHERS:
        return _OTHERS[name](numbers)
    if name in _MODULATED:
        timing = _TIMINGS[_MODULATED[name]](numbers, dependence(numbers, eligibility=True))
        return dopamine_rule.modulated_walk(name, numbers, timing)
    return walk(name, numbers, _TIMINGS[name](numbers, dependence(numbers)))


def native_of(rule: object) -> str | None:
    if isinstance(rule, rules.DopamineGated):
        return {inner: name for name, inner in _MODULATED.items()}.get(native_of(rule.rule) or "")
    if isinstance(rule, rules.RecurrentSTDP):
        return "recurrent" if rule.dual else "recurrent_single"
    return _NAMES.get(type(rule))


def synapse_kernels(model: object) -> Iterator[SynapseKernel]:
    """Those that a stored projection with such dynamics may name."""
    if name := DOSES if model is None else native_of(model):
        yield kernel_of(name, True)


def is_soft(rule: object) -> bool:
    """Whether sPyNNaker calls its weight dependence multiplicative."""
    soft = getattr(rule, "soft", getattr(rule, "soft_potentiation", False))
    return bool(soft) or isinstance(rule, rules.RecurrentSTDP)


def parameters_of(projection: Projection) -> dict[str, Any]:
    """Under dopamine, `c_min` and `c_max` are the bounds of a rule that has any."""
    rule = projection.dynamics
    assert rule
    given: dict[str, Any] = {name: float(value) for name, value in rule.parameters.items()}
    if isinstance(rule, rules.DopamineGated):
        rule = rule.rule
        inner = {name: float(value) for name, value in rule.parameters.items()}
        given = inner | {"c_min": inner["w_min"], "c_max": inner["w_max"]} | given
    if isinstance(rule, rules.VogelsSTDP):
        given |= {"tau_plus": given.pop("tau"), "a_plus": given.pop("eta")}
    return given | {"soft": is_soft(rule), "native": native_of(projection.dynamics)}


def number_of(label: str) -> int:
    """By which the changes for a projection's rows are told from those for another's."""
    return zlib.crc32(label.encode())
