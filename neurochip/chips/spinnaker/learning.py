"""From a learning rule's parameters to what a SpiNNaker core holds, and what that costs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from neurochip.chips.spinnaker import recurrent_rule
from neurochip.chips.spinnaker.arithmetic import RING_SLOT_MOST
from neurochip.chips.spinnaker.binaries import HOSTS, SYNAPSE_CORE, suffix_of
from neurochip.chips.spinnaker.fixed_point import LARGEST, ONE, fix
from neurochip.chips.spinnaker.natives import DOSES, kernel_of, native_of, number_of, parameters_of
from neurochip.chips.spinnaker.neurons import DESIGNS
from neurochip.chips.spinnaker.rule_findings import ELSEWHERE, report_order
from neurochip.chips.spinnaker.traces import (
    PLACES,
    STRIDES,
    TIME_CONSTANTS,
    TRACE_ONE,
    decay_table,
    table_length,
)
from neurochip.chips.spinnaker.units import Units
from neurochip.compiler.circuit import Pathway
from neurochip.compiler.input_bounds import InputBounds
from neurochip.compiler.losses import TOLERATED_LOSS, Ledger, unsupported
from neurochip.compiler.synapse_kernel import Plastic
from neurochip.model.cells import CurrExp, DiscreteLIF
from neurochip.model.defined_rules import Changeable, DopamineGated, RecurrentSTDP, WeightChange
from neurochip.model.dynamics import Learning, PairSTDP
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import Refusal

# Two bytes each, which leaves a quarter of DTCM for the binary's own data and a few neurons.
MOST_TABLE_ENTRIES = 24_000
BOUNDS = "w_min", "w_max", "c_min", "c_max"
RATES = "a_plus", "a_minus", "a3_plus", "a3_minus"
_WINDOWS = "pre_window", "post_window"
_ONE_BOUND = "and a core has one w_max for all."


def _unfit(pathway: Pathway, cause: str, remedy: str) -> Refusal:
    projection = pathway.projection
    return Refusal(f"{projection} does not fit spinnaker", cause, remedy, projection.origin)


def _has_rule(pathway: Pathway) -> bool:
    return isinstance(pathway.projection.dynamics, Learning)


def _written(name: str, given: dict[str, Any]) -> str:
    """The user's name for a parameter of the kernel."""
    return {"tau_plus": "tau", "a_plus": "eta"}.get(name, name) if "alpha" in given else name


def _decays(given: dict[str, Any]) -> dict[int, float]:
    return {which: given[name] for which, name in enumerate(TIME_CONSTANTS) if name in given}


def _placed(values: dict[int, Any]) -> Array:
    """From the decays to their places in a kernel's constants."""
    by_place = {PLACES[which]: value for which, value in values.items()}
    return np.array([by_place.get(place, 0) for place in range(max(PLACES) + 1)])


def _integral(given: dict[str, Any]) -> float:
    """Times the fall of eligibility x dopamine, this is their integral over ms."""
    return 1 / -(1 / given["tau_c"] + 1 / given["tau_d"])


def binary_suffix(pathway: Pathway) -> str:
    """That of the binaries which run its rule."""
    assert pathway.plastic
    return suffix_of(pathway.plastic.rule.name, bool(pathway.plastic.constants.get("soft")))


def stepped_learning(pathway: Pathway, dt: float, target: str) -> Plastic:
    if pathway.modulates:
        if (longest := pathway.stats.longest_delay) > 1:
            cause = f"It has a delay of {longest} steps, and the chip's dopamine acts at once."
            raise _unfit(pathway, cause, f"Give it a delay of {dt:g} ms, {ELSEWHERE}")
        return Plastic(kernel_of(DOSES, False))
    _require_native(pathway, target)
    given, ledger = parameters_of(pathway.projection), Ledger(pathway, "discretize")
    report_order(ledger, pathway, given, dt)
    constants = given | {"rate": _placed({k: dt / tau for k, tau in _decays(given).items()})}
    if "tau_c" in given:
        constants = {"c_max": np.inf, "integral": _integral(given)} | constants
    return replace(_plastic(pathway, constants, dt, integers=False), findings=tuple(ledger))


def _require_native(pathway: Pathway, target: str) -> None:
    rule = pathway.projection.dynamics
    timing = rule.rule if isinstance(rule, DopamineGated) else rule
    if not native_of(timing):
        raise unsupported(pathway.projection, target)
    if not native_of(rule):
        cause = f"sPyNNaker has no binary in which dopamine gates a {type(timing).__name__}."
        raise _unfit(pathway, cause, f"Gate a PairSTDP or a VogelsSTDP, {ELSEWHERE}")
    if isinstance(timing, PairSTDP) and timing.soft_potentiation != timing.soft_depression:
        cause = "One of potentiation and depression is additive, and the other multiplicative."
        raise _unfit(pathway, cause, f"Give both the same weight dependence, {ELSEWHERE}")
    if isinstance(timing, PairSTDP) and timing.dendritic != 1:
        cause = f"The dendritic share of its delay is {timing.dendritic:g}, and the chip's is 1."
        raise _unfit(pathway, cause, f"Set it to 1, {ELSEWHERE}")
    if isinstance(timing, RecurrentSTDP) and not timing.dual:
        counts = recurrent_rule.SINGLE_COUNTS
        if timing.count_plus - 1 > counts[-1] or 1 - timing.count_minus < counts[0]:
            cause = "With one window, a synapse has four bits for its count."
            remedy = f"Keep count_plus within {counts[-1] + 1} and count_minus within "
            raise _unfit(pathway, cause, f"{remedy}{1 - counts[0]}, {ELSEWHERE}")


def _plastic(pathway: Pathway, constants: dict[str, Any], dt: float, integers: bool) -> Plastic:
    """With what is the same in floats and in integers."""
    rule, kernel = pathway.projection.dynamics, kernel_of(constants["native"], integers)
    if isinstance(rule, WeightChange):
        sign = -1 if rule.weakens else 1
        constants = {"projection": number_of(rule.projection), "sign": sign}
    elif isinstance(rule, Changeable):
        constants = constants | {"projection": number_of(pathway.projection.label)}
    plastic = Plastic(kernel, {k: x for k, x in constants.items() if k in kernel.constants})
    if not isinstance(rule, RecurrentSTDP):
        return plastic
    tables = []
    for name in _WINDOWS:
        # In sPyNNaker's order of operations.
        mean = constants[name] * (1000 / round(dt * 1000, 6))
        if (longest := mean * np.log(TRACE_ONE)) >= 2**16:
            cause = f"Its {name} makes windows of up to {longest:,.0f} steps, which wrap at 65,536."
            raise _unfit(pathway, cause, f"Use a longer step or a shorter {name}, {ELSEWHERE}")
        tables.append(recurrent_rule.window_table(mean))
    return replace(plastic, table=np.concatenate(tables), core_size=recurrent_rule.CORE_SIZE)


def quantized_learning(pathway: Pathway, unit: Array, dt: float) -> Plastic:
    if pathway.modulates:
        return Plastic(kernel_of(DOSES, True))
    kind = CurrExp if pathway.post_kind is DiscreteLIF else pathway.post_kind
    assert kind and pathway.plastic
    hosts, cell = HOSTS[binary_suffix(pathway)], DESIGNS[kind].binary
    if pathway.plastic.core_size and DESIGNS[kind].membrane.generator == "core":
        cause = "Its rule and its cells both draw for whole cores, and each sets their size."
        raise _unfit(pathway, cause, f"Use cells that draw nothing, {ELSEWHERE}")
    if cell not in hosts and SYNAPSE_CORE not in hosts:
        cause = f"sPyNNaker has its rule only in a binary for {hosts[0]}, and not for {cell}."
        raise _unfit(pathway, cause, f"Give {pathway.projection.post!r} CurrExp cells, {ELSEWHERE}")
    given, ledger = parameters_of(pathway.projection), Ledger(pathway)
    if not _has_rule(pathway):
        return _plastic(pathway, given, dt, integers=True)
    held = _integers(pathway, given, unit, ledger)
    constants, tables = given | held, _tables(pathway, given, dt)
    if isinstance(pathway.projection.dynamics, Changeable):
        constants |= {name: held[name] >> held["shift"] for name in ("w_min", "w_max")}
    if "tau_c" in given:
        _report_strides(ledger, dt, "the eligibility", "dopamine", first="tau_c")
    if "tau_x" in given:
        _report_strides(ledger, dt, "the trace r2", "o2", first="tau_x")
    lengths = np.array([table.size for table in tables.values()], int)
    for name, values in (("start", lengths.cumsum() - lengths), ("length", lengths - 1)):
        constants[name] = _placed(dict(zip(tables, values, strict=True)))
    plastic = _plastic(pathway, constants, dt, integers=True)
    return replace(
        plastic,
        table=np.concatenate([*tables.values()]) if tables else plastic.table,
        registers=given | held,
        apart=cell not in hosts,
        findings=tuple(ledger),
    )


def _integers(
    pathway: Pathway, given: dict[str, Any], unit: Array, ledger: Ledger
) -> dict[str, int]:
    """Bounds and amounts have the `shift` more bits that a weight has while it is updated."""
    setting = f"{pathway.projection.receptor}_shift"
    scale, step = pathway.post_scales[setting], float(unit[0])
    shift = scale + Units.of(pathway.post_scales).of_weights(pathway.post_kind)
    if (unit != step).any():
        cause = f"Its weights have another scale on each neuron, {_ONE_BOUND}"
        remedy = f"Give the neurons of {pathway.projection.post!r} the same cm and time constants, "
        raise _unfit(pathway, cause, remedy + ELSEWHERE)
    if (largest := max(given["w_max"], given.get("c_max", 0))) >= (RING_SLOT_MOST + 1) * step:
        cause = (
            f"Its w_max is {largest:g}, and with {setting} {scale} a weight wraps round "
            f"at {(RING_SLOT_MOST + 1) * step:g}."
        )
        raise _unfit(pathway, cause, f"Lower w_max, or raise {setting}.")
    fine, most = step / 2**shift, (RING_SLOT_MOST + 1 << shift) - 1
    held = {name: min(round(given[name] / fine), most) for name in BOUNDS if name in given}
    ones = {name: 1.0 if given["soft"] else fine * ONE for name in RATES if name in given}
    for name, one in ones.items():
        own = _written(name, given)
        rate = ledger.clipped(own, given[name], -LARGEST * one, LARGEST * one, "Learn slower.")
        held[name] = int(fix(rate / one))
        _report_rate(ledger, own, float(rate), held[name] * one / ONE)
    if "alpha" in given:
        alpha = float(ledger.clipped("alpha", given["alpha"], -15, 15, "Lower it, and raise eta."))
        held["alpha"] = round(alpha * TRACE_ONE)
        _report_rate(ledger, "alpha", alpha, held["alpha"] / TRACE_ONE)
    _report_truncation(ledger, truncation_bias(pathway, step), step, setting)
    if "tau_c" in given:
        ledger.clipped("1 / (1 / tau_c + 1 / tau_d)", -_integral(given), 0, LARGEST, "Shorten one.")
        held["integral"] = int(fix(max(_integral(given), -LARGEST)))
        held.setdefault("c_max", eligibility_ceiling(shift, held["integral"]))
    return held | {"shift": shift}


def eligibility_ceiling(shift: int, integral: int) -> int:
    """For a rule that sets none: neither a store, one more pair nor the integral may wrap it."""
    return min((RING_SLOT_MOST + 1 << shift) - 1, 2**30, (2**31 - 1) * ONE // max(-integral, 1))


def check_inputs(bounds: InputBounds, worths: Sequence[Values]) -> None:
    """A core holds one learning rule, with one set of parameters for all its receptors.

    `worths` has, for each receptor, the model weight that a loaded weight of 1 stands for.
    """
    latest = {pathway.projection.label: pathway for pathway in bounds.pathways}
    for first, pathway in pairwise(filter(_has_rule, latest.values())):
        if parameters_of(pathway.projection) != parameters_of(first.projection):
            cause = f"It learns by another rule than {first.projection}, and a core holds only one."
            remedy = f"Give the projections onto {bounds.population.label!r} the same parameters, "
            raise _unfit(pathway, cause, remedy + ELSEWHERE)
        if np.any(worths[pathway.receptor] != worths[first.receptor]):
            cause = f"Its weights have another scale than those of {first.projection}, {_ONE_BOUND}"
            raise _unfit(pathway, cause, f"Give both receptors one tau_syn, {ELSEWHERE}")


def _tables(pathway: Pathway, given: dict[str, Any], dt: float) -> dict[int, Array]:
    taus = _decays(given)
    lengths = {which: table_length(tau, dt, which) for which, tau in taus.items()}
    if (total := sum(lengths.values())) > MOST_TABLE_ENTRIES:
        cause = (
            f"Its tables of decay have {total:,} entries, and a core has room for "
            f"{MOST_TABLE_ENTRIES:,}."
        )
        longest = _written(TIME_CONSTANTS[max(lengths, key=lengths.__getitem__)], given)
        raise _unfit(pathway, cause, f"Use a longer step or a shorter {longest}, {ELSEWHERE}")
    return {which: decay_table(tau, dt, which) for which, tau in taus.items()}


def _typical(given: dict[str, Any]) -> float:
    """The least change by a pair one time constant apart, halfway between the bounds."""
    rate = min((abs(given[name]) for name in RATES if given.get(name)), default=np.inf)
    least, most = (given.get(f"c_{end}", given[f"w_{end}"]) for end in ("min", "max"))
    room = (most - least) / 2 if given["soft"] else 1.0
    return rate / np.e * room if room else np.inf


def truncation_bias(pathway: Pathway, step: float) -> float:
    """The share of a typical update that is lost on average, if weights have this step."""
    return 0.5 * step / _typical(parameters_of(pathway.projection)) if _has_rule(pathway) else 0.0


def _report_rate(ledger: Ledger, name: str, wanted: float, realised: float) -> None:
    error = abs(realised / wanted - 1) if wanted else 0.0
    message = f"{name} rounds from {wanted:.4g} to {realised:.4g}."
    if error > TOLERATED_LOSS:
        ledger.add("small-updates", message, True, error, "Learn faster.", "warning")
    else:
        ledger.add("parameter-rounding", message, error > 1e-3, error)


def _report_truncation(ledger: Ledger, bias: float, step: float, setting: str) -> None:
    remedy = f"Learn faster, or lower w_max or {setting}."
    if bias > 0.5:
        steps = 0.5 / bias
        message = (
            f"A typical update is {steps:.2g} of a weight step of {step:.3g}. The chip truncates, "
            "so such a rise is lost and such a fall takes a whole step."
        )
        ledger.add("small-updates", message, True, steps, remedy, "warning")
    elif bias:
        message = (
            f"The chip truncates, so each update loses half a weight step of {step:.3g} on "
            f"average: {bias:.2%} of a typical one. Weights drift down."
        )
        if bias > TOLERATED_LOSS:
            ledger.add("learning-bias", message, True, bias, remedy, "warning")
        else:
            ledger.add("learning-bias", message, True, bias)


def _report_strides(ledger: Ledger, dt: float, one: str, other: str, first: str) -> None:
    """Of two traces, whose time constants follow each other from `first`."""
    strides = STRIDES[TIME_CONSTANTS.index(first) :]
    message = (
        f"Between two events, {one} decays for a multiple of {dt * 2 ** strides[0]:g} ms and "
        f"{other} for a multiple of {dt * 2 ** strides[1]:g} ms, rounded down. "
        "Events that come faster stop the decay."
    )
    ledger.add("decay-rounding", message)
