"""The deterministic cells of sPyNNaker's `extra_models`."""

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
    jumping,
    receptors_onto,
)
from neurochip.model.definitions import CALCIUM, CONDUCTED, leaky, quadratic
from neurochip.model.equations import Regularly
from neurochip.model.parameters import parameter
from neurochip.model.responses import REFRACTORY
from neurochip.support.arrays import Values

_THREE_CURRENTS = receptors_onto("isyn_exc1", "isyn_exc2", "isyn_inh")


def _currents(excitation: str) -> str:
    return f"""{decaying(_THREE_CURRENTS)}
        isyn_exc = {excitation} : amp
        isyn = isyn_exc + isyn_inh : amp"""


@dataclass(frozen=True, eq=False, kw_only=True)
class _ThreeCurrents(Leaky):
    receptors = _THREE_CURRENTS
    variables: ClassVar = {"v": "mV"} | dict.fromkeys(
        ("isyn_exc", "isyn_inh", "isyn", "isyn_exc1", "isyn_exc2"), "nA"
    )

    tau_syn_E: Values = parameter(5.0, "ms", above=0)
    tau_syn_E2: Values = parameter(5.0, "ms", above=0)
    tau_syn_I: Values = parameter(5.0, "ms", above=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class DualCurrExp(_ThreeCurrents):
    """sPyNNaker's `IF_curr_dual_exp`: `CurrExp`, with a second receptor, "excitatory2".

    The two excitatory currents are `isyn_exc1` and `isyn_exc2`, and `isyn_exc` is their sum.

    Attributes:
        cm, tau_m, v_rest, v_reset, v_thresh, tau_refrac, i_offset: As in `CurrExp`.
        tau_syn_E, tau_syn_E2, tau_syn_I: The time constants of the three currents, in ms.
    """

    texts = leaky("isyn", {"model": _currents("isyn_exc1 + isyn_exc2")})


# A chip holds a current at its mean over a step, and its rounding takes a decaying one to zero.
_LATCH = """
    died_away = (tau_syn_E2 / dt + 1.5) * 2**-16 * nA
    armed = int(multiplicator == 0 * nA) * int(abs(exc2_old) < died_away)
    latched = armed * isyn_exc1 * exprel(-dt / tau_syn_E)
    multiplicator = int(isyn_exc2 >= 0.001 * nA) * (multiplicator + latched)
    exc2_old = isyn_exc2"""


@dataclass(frozen=True, eq=False, kw_only=True)
class MotionDetector(_ThreeCurrents):
    """sPyNNaker's `IF_curr_exp_sEMD`, the spiking elementary motion detector.

    It is a `DualCurrExp` whose first excitatory current only sets the gain of the second:

        isyn_exc = scaling_factor * isyn_exc2 * multiplicator / nA

    A spike onto "excitatory2" copies `isyn_exc1` into `multiplicator`, if `isyn_exc2` had died away
    by the step before, whose value is `exc2_old`. Below 1 pA of `isyn_exc2`, it returns to 0.

    Attributes:
        cm, tau_m, v_rest, v_reset, v_thresh, tau_refrac, i_offset: As in `CurrExp`.
        tau_syn_E, tau_syn_E2, tau_syn_I: The time constants of the three currents, in ms.
        scaling_factor: The gain of the product.
    """

    texts = leaky(
        "isyn",
        {"model": _currents("scaling_factor * isyn_exc2 * multiplicator / nA")},
        "multiplicator : amp\nexc2_old : amp",
        regularly=(Regularly(_LATCH),),
        method="rk4",
    )

    scaling_factor: Values = parameter(1.0, "")

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return super().resting_state() | {"multiplicator": 0.0, "exc2_old": 0.0}


def _conducted(model: str) -> dict[str, object]:
    current = CONDUCTED.replace("- v)", "- cut)")
    return {**quadratic(f"({current} + i_offset) / nF", {"model": model})}


@dataclass(frozen=True, eq=False, kw_only=True)
class IzhikevichCond(Stock):
    """sPyNNaker's `Izhikevich_cond`: `IzhikevichExp`, with the conductances of `CondExp`.

    Attributes:
        a, b, c, d, i_offset: As in `IzhikevichExp`.
        tau_syn_E, tau_syn_I, e_rev_E, e_rev_I: As in `CondExp`.
    """

    receptors = receptors_onto("gsyn_exc", "gsyn_inh")
    variables: ClassVar = {"v": "mV", "u": "mV/ms", "gsyn_exc": "uS", "gsyn_inh": "uS"}
    texts = _conducted(decaying(receptors))

    a: Values = parameter(0.02, "1/ms")
    b: Values = parameter(0.2, "1/ms")
    c: Values = parameter(-65.0, "mV")
    d: Values = parameter(2.0, "mV/ms")
    i_offset: Values = parameter(0.0, "nA")
    tau_syn_E: Values = parameter(5.0, "ms", above=0)
    tau_syn_I: Values = parameter(5.0, "ms", above=0)
    e_rev_E: Values = parameter(0.0, "mV")
    e_rev_I: Values = parameter(-70.0, "mV")

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return {"v": -70.0, "u": -14.0, **super().resting_state()}


@dataclass(frozen=True, eq=False, kw_only=True)
class IzhikevichDualCond(IzhikevichCond):
    """sPyNNaker's `Izhikevich_cond_dual`: `IzhikevichCond`, with a second receptor, "excitatory2".

    The two excitatory conductances are `gsyn_exc1` and `gsyn_exc2`, and `gsyn_exc` is their sum.

    Attributes:
        a, b, c, d, i_offset: As in `IzhikevichExp`.
        tau_syn_E, tau_syn_E2, tau_syn_I: The time constants of the three conductances, in ms.
        e_rev_E, e_rev_I: The reversal potentials of both excitatory ones and of the third, in mV.
    """

    receptors = receptors_onto("gsyn_exc1", "gsyn_exc2", "gsyn_inh")
    variables: ClassVar = {**IzhikevichCond.variables, "gsyn_exc1": "uS", "gsyn_exc2": "uS"}
    texts = _conducted(f"{decaying(receptors)}\ngsyn_exc = gsyn_exc1 + gsyn_exc2 : siemens")

    tau_syn_E2: Values = parameter(5.0, "ms", above=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveCurrDelta(Leaky):
    """sPyNNaker's `IFCurrDeltaCa2Adaptive`: `CurrDelta`, with the calcium of `AdaptiveCurrExp`.

    A spike moves v by its weight in mV, just before the threshold is tested.

    Attributes:
        cm, tau_m, v_rest, v_reset, v_thresh, tau_refrac, i_offset: As in `CurrDelta`.
        tau_ca2, i_alpha: As in `AdaptiveCurrExp`.
    """

    receptors = JUMPS
    variables: ClassVar = JUMP_VARIABLES
    texts = leaky("-i_ca2", LEAKY_JUMPS, **CALCIUM)

    tau_ca2: Values = parameter(50.0, "ms", above=0)
    i_alpha: Values = parameter(0.1, "nA")

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return super().resting_state() | {"i_ca2": 0.0}


_TRUNCATING = jumping("cm / tau_m", "v = clip(v + i_offset * tau_m / cm, v_reset, inf * mV)")


@dataclass(frozen=True, eq=False, kw_only=True)
class TruncatingIF(Stock):
    """sPyNNaker's `IFTruncDelta`, which has no leak. Each step, unless it is refractory:

        v <- max(v + summed weights + (i_offset + injected) tau_m / cm, v_reset)

    Weights are in mV. `isyn_exc` and the negative `isyn_inh` are a step's input, as the current
    that would move v as far.

    Attributes:
        cm, tau_m: In nF and ms. Only their ratio counts, as the mV that 1 nA adds in a step.
        v_reset: The potential after a spike, and the least that v can be, in mV.
        v_thresh: The potential at which the cell fires, in mV.
        tau_refrac: How long v stays at `v_reset` after a spike, in ms.
        i_offset: A constant current, in nA.
    """

    receptors = JUMPS
    variables: ClassVar = JUMP_VARIABLES
    texts: ClassVar = {
        **_TRUNCATING,
        "model": f"dv/dt = 0 * mV / ms : volt (unless refractory)\n{_TRUNCATING['model']}",
        "threshold": REACHED,
        "reset": "v = v_reset",
        "refractory": REFRACTORY,
    }

    cm: Values = parameter(1.0, "nF", above=0)
    tau_m: Values = parameter(1.0, "ms", above=0)
    v_reset: Values = parameter(0.0, "mV")
    v_thresh: Values = parameter(1.0, "mV")
    tau_refrac: Values = parameter(1.0, "ms", least=0)
    i_offset: Values = parameter(0.0, "nA")

    def resting_state(self) -> dict[str, Values]:
        """The variables that a user may set, at their initial values."""
        return {"v": self.v_reset}
