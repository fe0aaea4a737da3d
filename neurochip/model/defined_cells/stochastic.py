"""The cells of sPyNNaker's `extra_models` that fire by chance."""

from dataclasses import dataclass
from typing import ClassVar

from neurochip.model.defined_cells._parts import (
    JUMP_VARIABLES,
    JUMPS,
    LEAKY_JUMPS,
    REACHED,
    Leaky,
    Stock,
    decaying,
    receptors_onto,
)
from neurochip.model.definitions import CONDUCTED, Texts, leaky
from neurochip.model.equations import Regularly
from neurochip.model.parameters import parameter
from neurochip.support.arrays import GRID_TOLERANCE, Values

_ABOVE = "(v - v_thresh) / du_th"
_HAZARD = f"dt / (10 * tau_th) * exp(clip({_ABOVE}, -20, 5))"


@dataclass(frozen=True, eq=False, kw_only=True)
class StochasticCondExp(Leaky):
    """sPyNNaker's `IFCondExpStoc`: `CondExp`, with a soft threshold. In a step of dt ms it fires

        with the chance 0.8 (1 - exp(-dt / (10 tau_th) exp((v - v_thresh) / du_th)))

    or with the chance 0.8 from `v_thresh` + 5 `du_th` on.

    Attributes:
        cm, tau_m, v_rest, v_reset, tau_refrac, i_offset: As in `CondExp`.
        tau_syn_E, tau_syn_I, e_rev_E, e_rev_I: As in `CondExp`.
        v_thresh: The potential at which the hazard is one in 10 `tau_th`, in mV.
        du_th: The rise of v that makes the hazard e times as large, in mV.
        tau_th: The time constant of the hazard, in ms.
    """

    receptors = receptors_onto("gsyn_exc", "gsyn_inh")
    variables: ClassVar = {"v": "mV", "gsyn_exc": "uS", "gsyn_inh": "uS"}
    texts = leaky(
        CONDUCTED,
        {"model": decaying(receptors)},
        threshold=f"rand() < 0.8 * (1 - int({_ABOVE} < 5) * exp(-{_HAZARD}))",
        method="splitting",
    )

    tau_syn_E: Values = parameter(5.0, "ms", above=0)
    tau_syn_I: Values = parameter(5.0, "ms", above=0)
    e_rev_E: Values = parameter(0.0, "mV")
    e_rev_I: Values = parameter(-70.0, "mV")
    du_th: Values = parameter(0.5, "mV", above=0)
    tau_th: Values = parameter(20.0, "ms", above=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class StochasticCurrDelta(Leaky):
    """sPyNNaker's `IFCurrDeltaFixedProb`: a `CurrDelta` that may fail to fire at its threshold.

    A spike moves v by its weight in mV, just before the threshold is tested. With the default
    `tau_m`, v keeps nothing from one step to the next.

    Attributes:
        cm, tau_m, v_rest, v_reset, v_thresh, tau_refrac, i_offset: As in `CurrDelta`.
        p_thresh: The chance of a spike in each step in which v is at `v_thresh` or above.
    """

    receptors = JUMPS
    variables: ClassVar = JUMP_VARIABLES
    texts = leaky(
        "0",
        LEAKY_JUMPS,
        threshold=f"{REACHED} and rand() < p_thresh",
        method="exponential_euler",
    )

    cm: Values = parameter(0.0001, "nF", above=0)
    tau_m: Values = parameter(0.0001, "ms", above=0)
    v_rest: Values = parameter(0.0, "mV")
    v_reset: Values = parameter(0.0, "mV")
    v_thresh: Values = parameter(1.0, "mV")
    tau_refrac: Values = parameter(0.0, "ms", least=0)
    p_thresh: Values = parameter(1.0, "", least=0, most=1)


def _sampling(update: str, chance: str, lasts: str, reset: str = "", after: str = "") -> Texts:
    """A cell that turns on by chance, and then fires in each step of the time `lasts`."""
    steps = f"clip(ceil({lasts} / dt - {GRID_TOLERANCE}), 1, inf)"
    model = f"""
        v : volt
        input_exc : volt
        input_inh : volt
        repeats : 1
        prob = int(repeats < 0.5) * {chance} : 1"""
    return {
        "model": model,
        "regularly": (
            Regularly(update),
            Regularly(f"input_exc = 0 * mV\ninput_inh = 0 * mV\n{after}", when="after_thresholds"),
        ),
        "threshold": "repeats > 0.5 or rand() < prob",
        "reset": f"{reset}\nrepeats += int(repeats < 0.5) * {steps} - 1",
    }


def _doubling(factor: str) -> str:
    return f"exp(clip(log(2) * v / mV + log({factor}), -30, 0))"


_INPUT = "input_exc + input_inh"


@dataclass(frozen=True, eq=False, kw_only=True)
class _SamplingCell(Stock):
    receptors = receptors_onto("input_exc", "input_inh")
    variables: ClassVar = {"v": "mV", "input_exc": "mV", "input_inh": "mV", "prob": ""}

    bias: Values = parameter(0.0, "mV")

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return {"repeats": 0.0}


@dataclass(frozen=True, eq=False, kw_only=True)
class StochasticExp(_SamplingCell):
    """sPyNNaker's `StocExp`, a unit for neural sampling. In each step:

        v = bias + input_exc + input_inh;    prob = min(2^(v / mV) ms / tau, 1)

    The inputs are that step's summed weights, in mV. The cell turns on with the chance `prob`, and
    then fires in every step of `tau` ms. While `repeats` counts those down, v and `prob` are 0.

    Attributes:
        bias: What is added to the input, in mV.
        tau: How long it stays on, in ms.
    """

    texts = _sampling(f"v = int(repeats < 0.5) * (bias + {_INPUT})", _doubling("ms / tau"), "tau")

    tau: Values = parameter(10.0, "ms", above=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class StochasticExpIF(_SamplingCell):
    """sPyNNaker's `StocExpStable`: a `StochasticExp` that sums its input. In each step:

        v <- v + bias + input_exc + input_inh;    prob = min(tau 2^(v / mV), 1)

    If it turns on, or v is below `v_reset`, v then becomes `v_reset`. It waits there while on.

    Attributes:
        bias: What is added to v in each step, in mV.
        v_reset: The potential after a spike, and the least that a step leaves, in mV.
        tau: The chance of turning on in a step at 0 mV. In spite of its name, it is no time.
        tau_refrac: How long it stays on, in ms.
    """

    texts = _sampling(
        f"v += int(repeats < 0.5) * (bias + {_INPUT})",
        _doubling("tau"),
        "tau_refrac",
        "v += int(repeats < 0.5) * (v_reset - v)",
        "v += int(repeats < 0.5) * clip(v_reset - v, 0 * mV, inf * mV)",
    )

    v_reset: Values = parameter(0.0, "mV")
    tau: Values = parameter(0.1, "", above=0)
    tau_refrac: Values = parameter(1.0, "ms", least=0)

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return {"v": 0.0, **super().resting_state()}


@dataclass(frozen=True, eq=False, kw_only=True)
class StochasticSigmoid(_SamplingCell):
    """sPyNNaker's `StocSigma`: a `StochasticExp` whose chance is a sigmoid. In each step:

        v = input_exc + input_inh - bias;    prob = 2^(-2^(-alpha v))

    Attributes:
        bias: The input at which the chance is a half, in mV.
        alpha: The steepness, per mV.
        tau_refrac: How long it stays on, in ms.
    """

    texts = _sampling(
        f"v = int(repeats < 0.5) * ({_INPUT} - bias)",
        "exp(-log(2) * exp(log(2) * clip(-alpha * v, -20, 5)))",
        "tau_refrac",
    )

    alpha: Values = parameter(1.0, "1/mV")
    tau_refrac: Values = parameter(1.0, "ms", least=0)
