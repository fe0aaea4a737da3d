"""From a learning rule's parameters to what a SpiNNaker core holds, and what that costs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from neurochip.chips.spinnaker.arithmetic import RING_SLOT_MOST
from neurochip.chips.spinnaker.dopamine_rule import DOSES, DOSES_FLOAT, MODULATED, MODULATED_FLOAT
from neurochip.chips.spinnaker.fixed_point import LARGEST, ONE, fix
from neurochip.chips.spinnaker.pair_rule import HISTORY, PAIR, PAIR_FLOAT
from neurochip.chips.spinnaker.traces import (
    ELIGIBILITY,
    STRIDES,
    TIME_CONSTANTS,
    decay_table,
    table_length,
)
from neurochip.chips.spinnaker.units import Units
from neurochip.compiler.circuit import Pathway
from neurochip.compiler.input_bounds import ASSUMED_RATE, InputBounds
from neurochip.compiler.losses import TOLERATED_LOSS, Ledger, unsupported
from neurochip.compiler.synapse_kernel import Plastic
from neurochip.model.cells import CurrExp, DiscreteLIF
from neurochip.model.dynamics import DopamineSTDP, PairSTDP
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import Refusal

RULES = PAIR, MODULATED, DOSES
# Two bytes each, which leaves a quarter of DTCM for the binary's own data and a few neurons.
MOST_TABLE_ENTRIES = 24_000
_ELSEWHERE = "or use the target generic."
_ONE_BOUND = "and a core has one w_max for all."


def _unfit(pathway: Pathway, cause: str, remedy: str) -> Refusal:
    projection = pathway.projection
    return Refusal(f"{projection} does not fit spinnaker", cause, remedy, projection.origin)


def _given(pathway: Pathway) -> dict[str, Any]:
    rule = pathway.projection.dynamics
    assert rule
    soft = isinstance(rule, PairSTDP) and rule.soft_potentiation
    return {name: float(value) for name, value in rule.parameters.items()} | {"soft": soft}


def _time_constants(given: dict[str, Any]) -> list[float]:
    return [given[name] for name in TIME_CONSTANTS if name in given]


def _integral(given: dict[str, Any]) -> float:
    """Times the fall of eligibility x dopamine, this is their integral over ms."""
    return 1 / -(1 / given["tau_c"] + 1 / given["tau_d"])


def _padded(values: Any) -> Array:
    return np.pad(values, (0, len(TIME_CONSTANTS) - len(values)))


def stepped_learning(pathway: Pathway, dt: float, target: str) -> Plastic:
    if pathway.modulates:
        if (longest := pathway.stats.longest_delay) > 1:
            cause = f"It has a delay of {longest} steps, and the chip's dopamine acts at once."
            raise _unfit(pathway, cause, f"Give it a delay of {dt:g} ms, {_ELSEWHERE}")
        return Plastic(DOSES_FLOAT)
    rule = pathway.projection.dynamics
    if not isinstance(rule, PairSTDP | DopamineSTDP):
        raise unsupported(pathway.projection, target)
    given, ledger = _given(pathway), Ledger(pathway, "discretize")
    constants = given | {"rate": _padded(dt / np.array(_time_constants(given)))}
    if pathway.added_step:
        # Leaving the step out would let these synapses run ahead of the static ones beside them.
        message = f"The step added to its delays moves the times of a pair by {dt:g} ms."
        ledger.add("time-rounding", message, size=dt)
    events = "spikes" if isinstance(rule, PairSTDP) else "spikes and doses of dopamine"
    ledger.add(
        "spike-history",
        f"A weight changes only when its source fires, and a neuron lists its last {HISTORY} "
        f"{events}. Pairs are lost where more come between two spikes of a source: "
        f"at {ASSUMED_RATE:g} Hz, in a pause of {HISTORY / ASSUMED_RATE * 1000:g} ms.",
    )
    if isinstance(rule, PairSTDP):
        if rule.soft_potentiation != rule.soft_depression:
            cause = "One of potentiation and depression is additive, and the other multiplicative."
            raise _unfit(pathway, cause, f"Give both the same weight dependence, {_ELSEWHERE}")
        if rule.dendritic != 1:
            cause = f"The dendritic share of its delay is {rule.dendritic:g}, and the chip's is 1."
            raise _unfit(pathway, cause, f"Set it to 1, {_ELSEWHERE}")
        return Plastic(PAIR_FLOAT, constants, findings=tuple(ledger))
    ledger.add(
        "eligibility-floor",
        "The chip's eligibility is unsigned. Depression cancels earlier potentiation, but never "
        "makes a reward weaken a synapse.",
        given["a_minus"] > 0 or given["a_plus"] < 0,
        remedy=f"Weaken synapses through the receptor 'punishment', {_ELSEWHERE}",
        severity="warning",
    )
    ledger.add(
        "vendor-defect",
        "If a neuron fires or gets dopamine within a synapse's delay before a presynaptic spike, "
        "the firmware mixes up which of its earlier events were spikes. So does the emulator.",
        remedy="With short delays it is rare.",
    )
    constants |= {"integral": _integral(given), "c_max": np.inf}
    return Plastic(MODULATED_FLOAT, constants, findings=tuple(ledger))


def quantized_learning(pathway: Pathway, unit: Array, dt: float) -> Plastic:
    if pathway.modulates:
        return Plastic(DOSES)
    given, ledger = _given(pathway), Ledger(pathway)
    setting = f"{pathway.projection.receptor}_shift"
    scale, step = pathway.post_scales[setting], float(unit[0])
    shift = scale + Units.of(pathway.post_scales).of_weights(pathway.post_kind)
    if (unit != step).any():
        cause = f"Its weights have another scale on each neuron, {_ONE_BOUND}"
        remedy = f"Give the neurons of {pathway.projection.post!r} the same cm and time constants, "
        raise _unfit(pathway, cause, remedy + _ELSEWHERE)
    if given["w_max"] >= (RING_SLOT_MOST + 1) * step:
        cause = (
            f"Its w_max is {given['w_max']:g}, and with {setting} {scale} a weight wraps round "
            f"at {(RING_SLOT_MOST + 1) * step:g}."
        )
        raise _unfit(pathway, cause, f"Lower w_max, or raise {setting}.")

    # While a weight is updated, it has `shift` more bits.
    fine, most = step / 2**shift, (RING_SLOT_MOST + 1 << shift) - 1
    held = {name: min(round(given[name] / fine), most) for name in ("w_min", "w_max")}
    for name in ("a_plus", "a_minus"):
        one = 1.0 if given["soft"] else fine * ONE
        rate = ledger.clipped(name, given[name], -LARGEST * one, LARGEST * one, "Learn slower.")
        held[name] = int(fix(rate / one))
        _report_rate(ledger, name, float(rate), held[name] * one / ONE)
    _report_truncation(ledger, truncation_bias(pathway, step), step, setting)
    if modulated := "tau_c" in given:
        ledger.clipped("1 / (1 / tau_c + 1 / tau_d)", -_integral(given), 0, LARGEST, "Shorten one.")
        # Half the range, so that one more pair cannot wrap it.
        held |= {"c_max": min(most, 2**30), "integral": int(fix(max(_integral(given), -LARGEST)))}
        _report_strides(ledger, dt)
    tables = _tables(pathway, given, dt)
    lengths = np.array([table.size for table in tables])
    layout = {"start": _padded(lengths.cumsum() - lengths), "length": _padded(lengths - 1)}
    return Plastic(
        MODULATED if modulated else PAIR,
        held | layout | {"shift": shift, "soft": given["soft"]},
        table=np.concatenate(tables),
        registers=given | held | {"shift": shift},
        # The wheel has no other combined binary with the multiplicative rule.
        apart=given["soft"] and pathway.post_kind not in (CurrExp, DiscreteLIF),
        findings=tuple(ledger),
    )


def check_inputs(bounds: InputBounds, worths: Sequence[Values]) -> None:
    """A core holds one learning rule, with one set of parameters for all its receptors.

    `worths` has, for each receptor, the model weight that a loaded weight of 1 stands for.
    """
    latest = {pathway.projection.label: pathway for pathway in bounds.pathways}
    for first, pathway in pairwise(item for item in latest.values() if item.plastic):
        if _given(pathway) != _given(first):
            cause = f"It learns by another rule than {first.projection}, and a core holds only one."
            remedy = f"Give the projections onto {bounds.population.label!r} the same parameters, "
            raise _unfit(pathway, cause, remedy + _ELSEWHERE)
        if np.any(worths[pathway.receptor] != worths[first.receptor]):
            cause = f"Its weights have another scale than those of {first.projection}, {_ONE_BOUND}"
            raise _unfit(pathway, cause, f"Give both receptors one tau_syn, {_ELSEWHERE}")


def _tables(pathway: Pathway, given: dict[str, Any], dt: float) -> list[Array]:
    taus = list(enumerate(_time_constants(given)))
    lengths = [table_length(tau, dt, which) for which, tau in taus]
    if sum(lengths) > MOST_TABLE_ENTRIES:
        cause = (
            f"Its tables of decay have {sum(lengths):,} entries, and a core has room for "
            f"{MOST_TABLE_ENTRIES:,}."
        )
        longest = TIME_CONSTANTS[int(np.argmax(lengths))]
        raise _unfit(pathway, cause, f"Use a longer step or a shorter {longest}, {_ELSEWHERE}")
    return [decay_table(tau, dt, which) for which, tau in taus]


def _typical(given: dict[str, Any]) -> float:
    """The smaller change by a pair one time constant apart, halfway between the bounds."""
    rate = min((abs(given[name]) for name in ("a_plus", "a_minus") if given[name]), default=np.inf)
    room = (given["w_max"] - given["w_min"]) / 2 if given["soft"] else 1.0
    return rate / np.e * room if room else np.inf


def truncation_bias(pathway: Pathway, step: float) -> float:
    """The share of a typical update that is lost on average, if weights have this step."""
    return 0.5 * step / _typical(_given(pathway)) if pathway.plastic else 0.0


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


def _report_strides(ledger: Ledger, dt: float) -> None:
    coarse, fine = (dt * 2**stride for stride in STRIDES[ELIGIBILITY:])
    message = (
        f"Between two events, the eligibility decays for a multiple of {coarse:g} ms and dopamine "
        f"for a multiple of {fine:g} ms, rounded down. Events that come faster stop the decay."
    )
    ledger.add("decay-rounding", message)
