"""Where the firmware's order of events, or a defect of it, departs from a rule's definition."""

from typing import Any

import numpy as np

from neurochip.chips.spinnaker.history import HISTORY
from neurochip.chips.spinnaker.recurrent_rule import CORE_SIZE, LONGEST_SINGLE_WINDOW
from neurochip.chips.spinnaker.weight_change import CHANGES
from neurochip.compiler.circuit import Pathway
from neurochip.compiler.input_bounds import ASSUMED_RATE
from neurochip.compiler.losses import TOLERATED_LOSS, Ledger

ELSEWHERE = "or use the target generic."
_SAME = "So does the emulator."


def report_order(ledger: Ledger, pathway: Pathway, given: dict[str, Any], dt: float) -> None:
    native = given["native"]
    if native == "changeable":
        message = (
            f"A neuron lists the last {CHANGES} changes that wait for a spike of their synapse, "
            "and loses earlier ones. On a board, a change and a spike of one step race."
        )
        ledger.add("spike-history", message)
    if native in ("changeable", "changer"):
        return
    if pathway.added_step:
        # Leaving the step out would let these synapses run ahead of the static ones beside them.
        message = f"The step added to its delays moves the times of a pair by {dt:g} ms."
        ledger.add("time-rounding", message, size=dt)
    events = "spikes and doses of dopamine" if "tau_c" in given else "spikes"
    ledger.add(
        "spike-history",
        f"A weight changes only when its source fires, and a neuron lists its last {HISTORY} "
        f"{events}. Pairs are lost where more come between two spikes of a source: "
        f"at {ASSUMED_RATE:g} Hz, in a pause of {HISTORY / ASSUMED_RATE * 1000:g} ms.",
    )
    if native == "nearest_pair":
        ledger.add(
            "vendor-defect",
            "The firmware takes every source to have fired at time 0. It also lets a second "
            "postsynaptic spike potentiate, if the first came within the synapse's delay before "
            f"the presynaptic one. {_SAME}",
            remedy="With short delays the second is rare.",
        )
    if "alpha" in given:
        _report_vogels(ledger, given)
    if "pre_window" in given:
        _report_windows(ledger, given, dt)
    if "tau_c" in given:
        _report_dopamine(ledger, given)


def _report_vogels(ledger: Ledger, given: dict[str, Any]) -> None:
    what = "An eligibility" if "tau_c" in given else "A weight"
    ledger.add(
        "vendor-defect",
        f"The firmware has no lower bound for Vogels' rule. {what} that falls below 0 wraps round "
        f"to the largest that a synapse holds, and its next update cuts it to w_max. {_SAME}",
        given["a_plus"] * given["alpha"] > 0 or given["a_plus"] < 0,
        remedy=f"Keep the cells above the rule's target rate while weights are small, {ELSEWHERE}",
        severity="warning",
    )
    message = f"The firmware does not depress a synapse until its neuron has fired. {_SAME}"
    ledger.add("vendor-defect", message, given["alpha"] != 0)


def _report_windows(ledger: Ledger, given: dict[str, Any], dt: float) -> None:
    ledger.add(
        "packet-order",
        f"Each run of {CORE_SIZE} neurons is one core, whose windows come from one generator in "
        "the order in which spikes arrive. On a board, those of different cores race within a "
        "step, so its windows may be another draw.",
    )
    windows = given["pre_window"] / dt, given["post_window"] / dt
    lost = float(-np.expm1(-1 / min(windows)))
    message = f"Windows round down to whole steps, so {lost:.1%} of the coincidences are lost."
    severity: Any = "warning" if lost > TOLERATED_LOSS else "note"
    ledger.add("time-rounding", message, True, lost, "Use a shorter step.", severity)
    if given["native"] != "recurrent_single":
        return
    ledger.add(
        "vendor-defect",
        "The firmware opens no window until the neuron has fired. For a postsynaptic spike, it "
        f"ends the window of the one before early, by the synapse's delay. {_SAME}",
    )
    wrapped = float(np.exp(-(LONGEST_SINGLE_WINDOW + 1) / max(windows)))
    message = f"{wrapped:.1%} of its windows wrap round, at {LONGEST_SINGLE_WINDOW + 1:,} steps."
    severity = "warning" if wrapped > TOLERATED_LOSS else "note"
    ledger.add("vendor-defect", message, wrapped > 1e-3, wrapped, "Use dual windows.", severity)


def _report_dopamine(ledger: Ledger, given: dict[str, Any]) -> None:
    ledger.add(
        "eligibility-floor",
        "The chip's eligibility is unsigned. Depression cancels earlier potentiation, but never "
        "makes a reward weaken a synapse.",
        "c_min" not in given and (given["a_minus"] > 0 or given["a_plus"] < 0),
        remedy=f"Weaken synapses through the receptor 'punishment', {ELSEWHERE}",
        severity="warning",
    )
    ledger.add(
        "vendor-defect",
        "If a neuron fires or gets dopamine within a synapse's delay before a presynaptic spike, "
        f"the firmware mixes up which of its earlier events were spikes. {_SAME}",
        remedy="With short delays it is rare.",
    )
