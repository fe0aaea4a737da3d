"""PyNN's cell types. Each is one class that names its kind in the model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pyNN.parameters import Sequence, simplify
from pyNN.standardmodels import StandardCellType, build_translations, cells

from neurochip.model import cells as model
from neurochip.model import sources
from neurochip.model.defined_cells.adaptive_cond_exp import AdaptiveCondExp
from neurochip.model.defined_cells.adex import AdEx
from neurochip.model.defined_cells.gif import GIF
from neurochip.model.defined_cells.traub_miles import TraubMiles
from neurochip.model.parameters import Fault, value_fault
from neurochip.pynn import simulator
from neurochip.pynn.exceptions import InvalidParameter
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import user_line


def same_names(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The model uses PyNN's names and units, so that nothing is translated."""
    return build_translations(*((name, name) for name in parameters))


def with_rows_listed(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """PyNN takes a list with a sequence for each cell, and fails on the same as a matrix."""
    return {
        name: list(value) if isinstance(value, np.ndarray) and value.ndim == 2 else value
        for name, value in parameters.items()
    }


class CellType:
    """`magnitudes` gives other names under which a variable is recorded without its sign.

    With `records_charges`, they give a current's charge in each step. `states` has the model's
    name and a factor for each state variable that a script sets in other terms, and `renamed`
    has those for one that it also records so.
    """

    kind: ClassVar[type[model.Cell]]
    # Further arguments of the `kind`.
    options: ClassVar[Mapping[str, Any]] = {}
    renamed: Mapping[str, tuple[str, float]] = {}
    weight_unit: ClassVar[str] = "nA"
    magnitudes: ClassVar[Mapping[str, str]] = {}
    states: ClassVar[Mapping[str, tuple[str, float]]] = {}
    # What PyNN gives an initial value though it follows from others, and any parameter it rests at.
    derived: ClassVar[Mapping[str, str]] = {}
    default_parameters: ClassVar[Mapping[str, Any]]
    units: ClassVar[Mapping[str, str]]
    translations: ClassVar[Mapping[str, Any]]
    recordable: ClassVar[list[str]]
    live_roles: ClassVar[frozenset[str]] = frozenset()
    takes_charges: ClassVar[bool] = False
    records_charges: ClassVar[bool] = False
    given_initial_values: Mapping[str, Any] = {}
    # For the random numbers of cells that fire by chance.
    seed: int | None = None

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "kind"):
            return
        shown = cls.kind.variables
        if isinstance(shown, property):
            # Reading the equations here would slow down every import.
            shown = {name: cls.units[name] for name in cls.recordable if name != "spikes"}
        variables = {name: unit or "dimensionless" for name, unit in shown.items()}
        for alias, name in cls.magnitudes.items():
            variables[alias] = "nA*ms" if cls.records_charges else variables[name]
        cls.translations = same_names(cls.default_parameters)
        cls.recordable = ["spikes", *variables]
        cls.units = {**cls.units, **variables}

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**with_rows_listed(parameters))

    def model_cell(self, parameters: Mapping[str, Array]) -> model.Cell:
        given = {name: simplify(values) for name, values in parameters.items()}
        return self.kind(**given, **self.options)

    def model_state(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """In the model's names and units."""
        own = {k: self.renamed.get(k, (k, 1.0)) for k in state if k not in self.derived}
        return {name: state[k] * factor for k, (name, factor) in own.items()}

    def fault(self, parameters: Mapping[str, Array], size: int) -> Fault:
        return self.model_cell(parameters).fault(size)

    def model_receptors(self, name: str) -> list[model.Receptor]:
        """Those that a script's receptor stands for: one for each sign that it takes."""
        receptors = self.kind.receptors
        if isinstance(receptors, property):
            receptors = model.CondExp.receptors
        return [each for each in receptors if each.name == name]

    def decay_of(self, receptor: str) -> str:
        """The parameter that has the time constant of one of the model's receptors."""
        return {"excitatory": "tau_syn_E", "excitatory2": "tau_syn_E2"}.get(receptor, "tau_syn_I")

    def weight_factor(self, parameters: Mapping[str, Array], receptor: str, dt: float) -> Values:
        """The model's weight for a weight of 1 in the script, for each cell."""
        return 1.0

    @classmethod
    def set_model_n_synapse_cores(cls, n_synapse_cores: int | None) -> None:
        """sPyNNaker's: a wish for this many synapse cores to each neuron core."""
        simulator.state.synapse_cores[cls] = n_synapse_cores
        simulator.state.touch_all(cls)


_CURRENT_MAGNITUDES = {"gsyn_exc": "isyn_exc", "gsyn_inh": "isyn_inh"}


class IF_curr_exp(CellType, cells.IF_curr_exp):
    kind = model.CurrExp
    magnitudes: ClassVar = _CURRENT_MAGNITUDES


class IF_curr_alpha(CellType, cells.IF_curr_alpha):
    kind = model.CurrAlpha
    magnitudes: ClassVar = _CURRENT_MAGNITUDES


class IF_curr_delta(CellType, cells.IF_curr_delta):
    kind, weight_unit = model.CurrDelta, "mV"


class IF_cond_exp(CellType, cells.IF_cond_exp):
    kind, weight_unit = model.CondExp, "uS"


class IF_cond_alpha(CellType, cells.IF_cond_alpha):
    kind, weight_unit = model.CondAlpha, "uS"


class Izhikevich(CellType, cells.Izhikevich):
    kind: ClassVar[type[model.Cell]] = model.Izhikevich
    weight_unit = "mV"


class IF_facets_hardware1(CellType, cells.IF_facets_hardware1):
    kind, weight_unit = model.CondExp, "uS"

    def model_cell(self, parameters: Mapping[str, Array]) -> model.Cell:
        given = {name: simplify(values) for name, values in parameters.items()}
        with np.errstate(divide="ignore"):
            tau_m = np.divide(200, given.pop("g_leak"))
        return model.CondExp(**given, cm=0.2, tau_m=tau_m, tau_refrac=1.0, e_rev_E=0.0)

    def fault(self, parameters: Mapping[str, Array], size: int) -> Fault:
        leak = value_fault("g_leak", parameters["g_leak"], size, {"above": 0, "unit": "nS"})
        return leak or super().fault(parameters, size)


class IF_cond_exp_gsfa_grr(CellType, cells.IF_cond_exp_gsfa_grr):
    kind, weight_unit = AdaptiveCondExp, "uS"
    renamed = {"g_s": ("g_s", 1e-3), "g_r": ("g_r", 1e-3)}


class EIF_cond_exp_isfa_ista(CellType, cells.EIF_cond_exp_isfa_ista):
    kind, weight_unit = AdEx, "uS"
    options: ClassVar = {"synapses": "cond_exp"}


class EIF_cond_alpha_isfa_ista(CellType, cells.EIF_cond_alpha_isfa_ista):
    kind, weight_unit = AdEx, "uS"
    options: ClassVar = {"synapses": "cond_alpha"}


class HH_cond_exp(CellType, cells.HH_cond_exp):
    kind, weight_unit = TraubMiles, "uS"
    receptor_types = "excitatory", "inhibitory"
    recordable: ClassVar = [*cells.HH_cond_exp.recordable, "m", "h", "n"]


class GIF_cond_exp(CellType, cells.GIF_cond_exp):
    kind, weight_unit = GIF, "uS"
    derived: ClassVar = {"v_t": "v_t_star", "i_eta": ""}

    def model_cell(self, parameters: Mapping[str, Array]) -> model.Cell:
        given = {}
        for name, values in parameters.items():
            if values.dtype != object:
                given[name] = simplify(values)
                continue
            rows = [np.ravel(row.value) for row in values]
            if len(set(map(len, rows))) > 1:
                cause = f"Its cells have different numbers of terms in {name}."
                remedy = "Fill the shorter lists with terms whose jump is 0."
                raise InvalidParameter("a GIF_cond_exp is not valid", cause, remedy, user_line())
            table = np.array(rows, float)
            given[name] = table[0] if (table == table[0]).all() else table
        return GIF(**given)


def defaults_of(kind: type[model.Cell]) -> dict[str, float]:
    return {name: float(value) for name, value in kind().parameters.items()}


class IFCurrExpCa2Adaptive(CellType, cells.IF_curr_exp):
    """sPyNNaker's calcium-adaptive cell. See `neurochip.AdaptiveCurrExp`."""

    kind = model.AdaptiveCurrExp
    magnitudes: ClassVar = _CURRENT_MAGNITUDES
    default_parameters: ClassVar = defaults_of(kind)
    default_initial_values: ClassVar = {**cells.IF_curr_exp.default_initial_values, "i_ca2": 0.0}
    units: ClassVar = {**cells.IF_curr_exp.units, "tau_ca2": "ms", "i_alpha": "nA", "i_ca2": "nA"}


class ATRLIF(CellType, StandardCellType):
    """Lava's adaptive cell. See `neurochip.ATRLIF`. Its threshold starts at `theta_0`."""

    kind, weight_unit = model.ATRLIF, "dimensionless"
    conductance_based = injectable = False
    default_parameters: ClassVar = defaults_of(kind)
    default_initial_values: ClassVar = {"v": 0.0, "u": 0.0, "r": 0.0}
    units: ClassVar = {}


class SpikeSourcePoisson(CellType, cells.SpikeSourcePoisson):
    kind = model.Poisson


class SpikeSourcePoissonRefractory(CellType, cells.SpikeSourcePoissonRefractory):
    kind = sources.RefractoryPoisson


class SpikeSourceGamma(CellType, cells.SpikeSourceGamma):
    kind = sources.GammaSource
    default_parameters: ClassVar = {**cells.SpikeSourceGamma.default_parameters, "alpha": 2.0}


class SpikeSourcePoissonVariable(CellType, cells.SpikeSourcePoisson):
    """sPyNNaker's source: `rates[k]` Hz from `starts[k]` ms, for `durations[k]` or until the next.

    Each is one list, or a list for each cell.
    """

    kind = sources.VaryingPoisson
    default_parameters: ClassVar = {name: Sequence([]) for name in ("rates", "starts", "durations")}

    def __init__(self, rates: Any, starts: Any, durations: Any = None) -> None:
        super().__init__(
            rates=rates, starts=starts, durations=[] if durations is None else durations
        )

    def model_cell(self, parameters: Mapping[str, Array]) -> model.Cell:
        tables = []
        for row in zip(*(parameters[name] for name in self.default_parameters), strict=True):
            rates, starts, durations = (np.asarray(one.value, float) for one in row)
            if rates.size != starts.size or durations.size not in (0, starts.size):
                sizes = f"{rates.size} rates, {starts.size} starts and {durations.size} durations"
                cause = f"It has {sizes}."
                remedy = "Give a start for each rate, and a duration for each or for none."
                raise InvalidParameter("a rate table is not valid", cause, remedy, user_line())
            order = np.argsort(starts, kind="stable")
            stops = (starts + (durations if durations.size else np.inf))[order]
            pauses = stops[stops < np.append(starts[order][1:], np.inf)]
            tables.append((np.append(starts, pauses), np.append(rates, np.zeros(pauses.size))))
        return sources.VaryingPoisson.from_tables(*zip(*tables, strict=True))


class SpikeSourceArray(CellType, cells.SpikeSourceArray):
    kind = model.SpikeArray
    in_any_order: ClassVar = False

    def model_cell(self, parameters: Mapping[str, Array]) -> model.Cell:
        cell = model.SpikeArray.from_trains([train.value for train in parameters["spike_times"]])
        backward = (np.diff(cell.times) < 0) & (np.diff(cell.neurons) == 0)
        if backward.any() and not self.in_any_order:
            earlier, later = cell.times[np.argmax(backward) :][:2]
            cause = f"{earlier:g} ms comes before {later:g} ms."
            raise InvalidParameter("spike times are out of order", cause, "Sort them.", user_line())
        return cell


def list_standard_models() -> list[str]:
    """The names of PyNN's cell types that this backend has."""
    return [cell.__name__ for cell in CellType.__subclasses__() if hasattr(cells, cell.__name__)]
