"""The standard types whose meaning or defaults sPyNNaker changes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from neurochip.model.cells import Cell, IzhikevichExp, SpikeArray
from neurochip.model.stimuli import Current
from neurochip.pynn import electrodes, simulator, standardmodels, synapses
from neurochip.pynn.spynnaker.connectors import evaluate
from neurochip.pynn.spynnaker.unsupported import refusal
from neurochip.support.arrays import Array, Values

__all__ = [
    "ACSource",
    "DCSource",
    "IF_cond_exp",
    "IF_curr_alpha",
    "IF_curr_delta",
    "IF_curr_exp",
    "Izhikevich",
    "NoisyCurrentSource",
    "STDPMechanism",
    "SpikeSourceArray",
    "SpikeSourcePoisson",
    "StaticSynapse",
    "StepCurrentSource",
]


class WithInitialValues:
    """sPyNNaker takes initial values among a cell's parameters, and inhibition as a magnitude."""

    default_initial_values: ClassVar[Any]
    states: ClassVar[Mapping[str, tuple[str, float]]] = {"isyn_inh": ("isyn_inh", -1.0)}

    def __init__(self, **parameters: Any) -> None:
        known = self.default_initial_values
        names = [name for name in parameters if self.states.get(name, (name,))[0] in known]
        self.given_initial_values: Mapping[str, Any] = {key: parameters.pop(key) for key in names}
        super().__init__(**parameters)


class IF_curr_exp(WithInitialValues, standardmodels.IF_curr_exp):
    pass


class IF_cond_exp(WithInitialValues, standardmodels.IF_cond_exp):
    # The core holds a conductance times 1,024, and the initial one is loaded as it is given.
    states: ClassVar = {"isyn_exc": ("gsyn_exc", 2.0**-10), "isyn_inh": ("gsyn_inh", 2.0**-10)}


class IFCurrExpCa2Adaptive(WithInitialValues, standardmodels.IFCurrExpCa2Adaptive):
    pass


class IF_curr_alpha(WithInitialValues, standardmodels.IF_curr_alpha):
    """A weight is the charge of the whole current, where PyNN's is its peak."""

    weight_unit, takes_charges = "pC", True

    def weight_factor(self, parameters: Mapping[str, Array], receptor: str, dt: float) -> Values:
        return 1 / (np.e * parameters["tau_syn_E" if receptor == "excitatory" else "tau_syn_I"])


class TakesCharges:
    """A weight is a charge that flows in over one step, where PyNN's is a jump in mV."""

    magnitudes: ClassVar[Mapping[str, str]] = standardmodels.IF_curr_exp.magnitudes
    records_charges: ClassVar[bool] = True
    takes_charges: ClassVar[bool] = True
    weight_unit: ClassVar[str] = "pC"

    def weight_factor(self, parameters: Mapping[str, Array], receptor: str, dt: float) -> Values:
        steps = parameters["tau_m"] / dt
        return -np.expm1(-1 / steps) * steps / parameters["cm"]


class IF_curr_delta(TakesCharges, WithInitialValues, standardmodels.IF_curr_delta):
    pass


class Izhikevich(WithInitialValues, standardmodels.Izhikevich):
    kind, weight_unit = IzhikevichExp, "nA"
    magnitudes: ClassVar = standardmodels.IF_curr_exp.magnitudes
    default_parameters: ClassVar = standardmodels.defaults_of(IzhikevichExp)
    default_initial_values: ClassVar = IzhikevichExp().resting_state()


class SpikeSourceArray(standardmodels.SpikeSourceArray):
    in_any_order = True

    def __init__(self, spike_times: Any = None) -> None:
        times = list(spike_times) if isinstance(spike_times, range) else spike_times
        times = [times] if isinstance(times, int | float) else times
        super().__init__(spike_times=[] if times is None else times)

    def model_cell(self, parameters: Mapping[str, Array]) -> Cell:
        """What is less than a microsecond does not move a spike to the next step."""
        cell = super().model_cell(parameters)
        assert isinstance(cell, SpikeArray)
        return SpikeArray(cell.neurons, np.floor(np.round(cell.times * 1000, 6)) / 1000)


class SpikeSourcePoisson(standardmodels.SpikeSourcePoisson):
    def __init__(self, rate: Any = 0.0, start: Any = 0.0, duration: Any = None) -> None:
        super().__init__(rate=rate, start=start, duration=np.inf if duration is None else duration)

    def model_cell(self, parameters: Mapping[str, Array]) -> Cell:
        """It starts and ends at the nearest step."""
        dt, start, duration = simulator.state.dt, parameters["start"], parameters["duration"]
        first, last = (np.floor(times / dt + 0.5) * dt for times in (start, start + duration))
        valid = (start >= 0) & (duration >= 0)
        moved = {"start": first, "duration": last - first}
        moved = {name: np.where(valid, times, parameters[name]) for name, times in moved.items()}
        return super().model_cell({**parameters, **moved})


def _of_distance(value: Any) -> Any:
    return (lambda d: evaluate(value, d=d)) if isinstance(value, str) else value


class StaticSynapse(synapses.StaticSynapse):
    """A weight or delay may be an expression in the distance `d`."""

    def __init__(self, weight: Any = 0.0, delay: Any = None, pad_to_length: Any = None) -> None:
        super().__init__(_of_distance(0.0 if weight is None else weight), _of_distance(delay))


class STDPMechanism(synapses.STDPMechanism):
    """An additive amplitude is an amount of weight."""

    def __init__(
        self,
        *arguments: Any,
        pad_to_length: Any = None,
        backprop_delay: bool = True,
        **options: Any,
    ) -> None:
        if not backprop_delay:
            raise refusal("backprop_delay=False")
        super().__init__(*arguments, **{name: _of_distance(x) for name, x in options.items()})

    def _additive_unit(self, w_max: float) -> float:
        return 1.0


def _steps_before(times: Values, dt: float) -> Array:
    """sPyNNaker moves a current's times back to the start of their step."""
    return np.floor(np.asarray(times, float) * (1000 / round(dt * 1000, 6)))


class _Window(electrodes.CurrentSource):
    default_parameters: ClassVar[Mapping[str, Any]] = {}

    def _current(self, values: dict[str, Any]) -> Current:
        dt = self._state.dt
        ends = {name: float(_steps_before(values[name], dt) * dt) for name in ("start", "stop")}
        return super()._current(values | ends)


class DCSource(_Window, electrodes.DCSource):
    default_parameters: ClassVar = dict.fromkeys(electrodes.DCSource.default_parameters, 0.0)

    def __init__(self, amplitude: float = 0.0, start: float = 0.0, stop: float = 0.0) -> None:
        super().__init__(amplitude=amplitude, start=start, stop=stop)


class ACSource(_Window, electrodes.ACSource):
    default_parameters: ClassVar = dict.fromkeys(electrodes.ACSource.default_parameters, 0.0)


class NoisyCurrentSource(_Window, electrodes.NoisyCurrentSource):
    default_parameters: ClassVar = dict.fromkeys(
        electrodes.NoisyCurrentSource.default_parameters, 0.0
    )


class StepCurrentSource(electrodes.StepCurrentSource):
    def __init__(self, times: Any = (), amplitudes: Any = ()) -> None:
        super().__init__(times=list(times), amplitudes=list(amplitudes))

    def _current(self, values: dict[str, Any]) -> Current:
        dt = self._state.dt
        return super()._current(values | {"times": _steps_before(values["times"], dt) * dt})
