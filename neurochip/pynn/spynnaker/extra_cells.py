"""The cells of sPyNNaker's `extra_models`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pyNN.standardmodels import StandardCellType

from neurochip.model.defined_cells import spynnaker_cells as model
from neurochip.model.defined_cells import stochastic
from neurochip.pynn.exceptions import InvalidParameter
from neurochip.pynn.spynnaker.models import (
    IF_cond_exp,
    IF_curr_exp,
    TakesCharges,
    WithInitialValues,
)
from neurochip.pynn.standardmodels import CellType, defaults_of
from neurochip.support.arrays import Array, Values, is_whole
from neurochip.support.errors import user_line


class _Extra(WithInitialValues, CellType, StandardCellType):
    """Its parameters, receptors and initial values are those of its `kind`."""

    conductance_based = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cell: Any = cls.kind()
            cls.default_parameters = defaults_of(cls.kind)
            resting = {name: float(value) for name, value in cell.resting_state().items()}
            cls.default_initial_values = resting | dict.fromkeys(cls.derived, 0.0)
            cls.receptor_types = tuple(receptor.name for receptor in cell.receptors)
            cls.units = cell.parameter_units
            cls.injectable = "i_offset" in cell.parameters
        super().__init_subclass__()


class _Currents(_Extra):
    magnitudes: ClassVar[Mapping[str, str]] = IF_curr_exp.magnitudes


class _Conductances(_Extra):
    conductance_based, weight_unit = True, "uS"
    states: ClassVar = IF_cond_exp.states


class _OneStep(_Currents):
    """Its input lasts for one step, and the first step has none."""

    derived: ClassVar = {"isyn_exc": "", "isyn_inh": ""}


class _Seeded(_Extra):
    def __init__(self, seed: int | None = None, **parameters: Any) -> None:
        if seed is not None and not is_whole(seed, 0):
            cause, remedy = f"Its seed is {seed!r}.", "Give a whole number from 0."
            raise InvalidParameter(
                f"a {type(self).__name__} is not valid", cause, remedy, user_line()
            )
        super().__init__(**parameters)
        self.seed = seed


class _SamplingType(_Seeded):
    weight_unit = "mV"
    magnitudes: ClassVar = {"ex_input": "input_exc", "in_input": "input_inh"}
    states: ClassVar = {"refract_init": ("repeats", 1.0), "v_init": ("v", 1.0)}


class IF_curr_dual_exp(_Currents):
    kind: ClassVar[Any] = model.DualCurrExp
    states: ClassVar = {**IF_curr_exp.states, "isyn_exc": ("isyn_exc1", 1.0)}


class IF_curr_exp_sEMD(IF_curr_dual_exp):
    kind = model.MotionDetector


class Izhikevich_cond(_Conductances):
    kind = model.IzhikevichCond


class Izhikevich_cond_dual(_Conductances):
    kind = model.IzhikevichDualCond
    states: ClassVar = {
        **IF_cond_exp.states,
        "isyn_exc": ("gsyn_exc1", 2.0**-10),
        "isyn_exc2": ("gsyn_exc2", 2.0**-10),
    }


class IFCurrDeltaCa2Adaptive(TakesCharges, _OneStep):
    kind = model.AdaptiveCurrDelta


class IFTruncDelta(_OneStep):
    """A weight is a current that flows for one step."""

    kind, takes_charges = model.TruncatingIF, True

    def weight_factor(self, parameters: Mapping[str, Array], receptor: str, dt: float) -> Values:
        return parameters["tau_m"] / parameters["cm"]


class IFCondExpStoc(_Conductances):
    kind = stochastic.StochasticCondExp


class IFCurrDeltaFixedProb(TakesCharges, _OneStep, _Seeded):
    kind = stochastic.StochasticCurrDelta


class StocExp(_SamplingType):
    kind = stochastic.StochasticExp


class StocExpStable(_SamplingType):
    kind = stochastic.StochasticExpIF


class StocSigma(_SamplingType):
    kind = stochastic.StochasticSigmoid


CELLS = {
    name: kind
    for name, kind in globals().items()
    if isinstance(kind, type) and issubclass(kind, _Extra) and not name.startswith("_")
}
