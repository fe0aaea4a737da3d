"""Populations, views and assemblies."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from pyNN import common, errors
from pyNN.parameters import LazyArray, ParameterSpace, simplify

from neurochip.model import parts as model
from neurochip.model.parameters import value_fault
from neurochip.model.timeline import Assign
from neurochip.pynn import neo_tables, simulator
from neurochip.pynn.exceptions import InvalidParameter, NotAvailable
from neurochip.pynn.following import Blanked, Followed, blank, is_blank
from neurochip.pynn.recording import Recorder
from neurochip.pynn.standardmodels import CellType, with_rows_listed
from neurochip.pynn.synapses import TsodyksMarkramSynapse
from neurochip.pynn.unsupported import refusal
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import ModelError, unknown, user_line
from neurochip.support.memory import require_memory

_SPYNNAKER_KEYWORDS = (
    "allow_delay_extensions",
    "drop_late_spikes",
    "incoming_spike_buffer_size",
    "max_expected_summed_weight",
    "max_rate",
    "n_colour_bits",
    "n_steps_per_timestep",
    "n_synapse_cores",
    "neurons_per_core",
    "ring_buffer_sigma",
    "seed",
    "spikes_per_second",
    "splitter",
    "splitter_object",
    "port",
    "virtual_key",
)


class Assembly(common.Assembly, metaclass=Followed):
    __doc__ = common.Assembly.__doc__
    _simulator = simulator

    @classmethod
    def blank(cls, *members: Any, label: str = "assembly") -> Any:
        return blank(cls, sum(map(len, members)), label)

    @property
    def receptor_types(self) -> list[str]:
        # PyNN takes them from a set, so that its default receptor varies from process to process.
        shared = super().receptor_types
        return [name for name in self.populations[0].receptor_types if name in shared]

    @property
    def position_generator(self) -> Callable[[Any], Array]:
        # PyNN's is transposed against that of a population, which distances are computed for.
        return self.positions.T.__getitem__


def _lazy(values: Array) -> LazyArray:
    return LazyArray(simplify(values), shape=values.shape, dtype=float)


class CellSet(metaclass=Followed):
    """What a population and a view share: they are the `neurons` of a `whole` population."""

    _simulator = simulator
    _assembly_class: type[Assembly] = Assembly
    whole: Any
    neurons: Any
    celltype: Any
    size: int
    get_data: Any

    def _get_view(self, selector: Any, label: str | None = None) -> "PopulationView":
        return PopulationView(self, selector, label)

    def _get_parameters(self, *names: str) -> ParameterSpace:
        held = self.whole.parameter_arrays
        for name in set(names) - held.keys():
            raise errors.NonExistentParameterError(name, type(self.celltype).__name__, list(held))
        values = {name: simplify(held[name][self.neurons]) for name in names}
        return ParameterSpace(values, self.celltype.get_schema(), (self.size,))

    def _evaluated(self, parameters: ParameterSpace) -> dict[str, Array]:
        parameters.shape = (self.size,)
        schema, arrays = self.celltype.get_schema(), {}
        for name, lazy in parameters.items():
            arrays[name] = np.empty(self.size, float if schema[name] is float else object)
            try:
                values = lazy.evaluate(simplify=True)
                if isinstance(values, schema[name]):
                    arrays[name].fill(values)
                else:
                    arrays[name][:] = values
            except (TypeError, ValueError) as error:
                raise self._invalid(f"{name}: {error}.", "Give one value, or one a cell.") from None
        return arrays

    def _invalid(self, cause: str, remedy: str) -> ModelError:
        subject = f"population {self.whole.label!r}"
        subject = subject if self is self.whole else f"a view of {subject}"
        return InvalidParameter(f"{subject} is not valid", cause, remedy, user_line())

    def _check(self, arrays: Mapping[str, Array]) -> None:
        if fault := self.celltype.fault(arrays, self.size):
            raise self._invalid(*fault)

    def set(self, **parameters: Any) -> None:
        """Set parameters: each to one value, one for each cell, a function or a distribution."""
        common.BasePopulation.set(self, **with_rows_listed(parameters))

    def _set_parameters(self, parameters: ParameterSpace) -> None:
        held, new = self.whole.parameter_arrays, self._evaluated(parameters)
        self._check({name: values[self.neurons] for name, values in held.items()} | new)
        receptors = self.celltype.receptor_types
        factors = [self.whole.weight_factor(receptor) for receptor in receptors]
        for name, values in new.items():
            held[name][self.neurons] = values
        self.whole.state.touch(self.whole)
        if not all(map(np.array_equal, factors, map(self.whole.weight_factor, receptors))):
            for projection in self.whole.incoming():
                self.whole.state.touch(projection)
        elif new.keys() & map(self.celltype.decay_of, receptors):
            for projection in self.whole.incoming():
                if isinstance(projection.synapse_type, TsodyksMarkramSynapse):
                    self.whole.state.touch(projection)

    def set_state(self, **values: Any) -> None:
        """sPyNNaker's: set state variables now, and leave the initial values."""
        if not self.whole.described:
            raise self._invalid("It has no state before it has run.", "Use initialize().")
        for name, given in values.items():
            self._assign(*self._state_values(name, given))

    def spinnaker_get_data(self, variable: str, as_matrix: bool = False) -> Array:
        """sPyNNaker's: the last segment as rows of index and time, or of those and a value."""
        block = self.get_data(variable)
        if as_matrix and variable != "spikes":
            return block.segments[-1].analogsignals[0].magnitude
        return neo_tables.convert_data(block, variable, -1)

    def _state_values(self, name: str, given: Any) -> tuple[str, Array]:
        """The backend's name for a state variable, and its values."""
        name, factor = self.celltype.states.get(name, (name, 1.0))
        if name not in (known := self.celltype.default_initial_values):
            raise unknown("state variable", name, known, user_line())
        lazy = LazyArray(given, shape=(self.size,), dtype=float)
        values = np.broadcast_to(np.asarray(lazy.evaluate(simplify=True), float), self.size)
        if fault := value_fault(name, values, self.size, {}):
            raise self._invalid(*fault)
        if name in self.celltype.derived and np.any(values != known[name]):
            self._note_ignored(name, values)
        return name, values * factor + 0.0

    def _note_ignored(self, name: str, values: Array) -> None:
        resting = self.whole.parameter_arrays.get(self.celltype.derived[name])
        if resting is None or np.any(values != resting[self.neurons]):
            message = f"{name} follows from the cells' spikes, so the value given has no effect."
            subject, remedy = f"population {self.whole.label!r}", "Set their parameters instead."
            self.whole.state.note("derived-variable", subject, message, remedy, "warning")

    def _assign(self, name: str, values: Array) -> None:
        assigned = np.full(self.whole.size, np.nan)
        assigned[self.neurons] = values
        for own, scaled in self.celltype.model_state({name: assigned}).items():
            self.whole.state.assign(Assign(self.whole.model_label, own, scaled))

    def initialize(self, **initial_values: Any) -> None:
        """Set state variables now, and after each reset."""
        self._initialize(initial_values, now=self.whole.described)

    def _initialize(self, initial_values: Mapping[str, Any], now: bool) -> None:
        whole = self.whole
        for name, values in [self._state_values(*item) for item in initial_values.items()]:
            whole.initial_arrays.setdefault(name, np.empty(whole.size))[self.neurons] = values
            whole.initial_values[name] = _lazy(whole.initial_arrays[name])
            whole.state.touch(whole)
            if now:
                self._assign(name, values)


class PopulationView(CellSet, common.PopulationView):
    __doc__ = common.PopulationView.__doc__

    @cached_property
    def whole(self) -> "Population":
        return self.grandparent

    @cached_property
    def neurons(self) -> Array:
        return self.parent.neurons[self.mask]

    @property
    def initial_values(self) -> dict[str, LazyArray]:
        held = self.whole.initial_arrays
        return {name: _lazy(values[self.neurons]) for name, values in held.items()}


class Population(CellSet, common.Population):
    """PyNN's population. `additional_parameters` and further keywords are sPyNNaker's."""

    _recorder_class: type[Recorder] = Recorder

    def __init__(
        self,
        size: Any,
        cellclass: Any,
        cellparams: Mapping[str, Any] | None = None,
        structure: Any = None,
        initial_values: Mapping[str, Any] | None = None,
        label: str | None = None,
        additional_parameters: Mapping[str, Any] | None = None,
        **additional: Any,
    ) -> None:
        self.state, self.origin, self.whole = simulator.state, user_line(), self
        self.label = label or f"population{len(self.state.populations)}"
        if isinstance(cellclass, type):
            cellclass, cellparams = cellclass(**(cellparams or {})), None
        if is_blank(cellclass):
            raise Blanked
        if not isinstance(cellclass, CellType):
            raise refusal("cell type", type(cellclass).__name__)
        if np.asarray(size).dtype.kind not in "iu" or np.min(size) < 1:
            raise self._invalid(f"Its size is {size!r}.", "Give a whole number from 1.")
        count = math.prod(np.ravel(size).tolist())
        subject, why = f"population {self.label!r}", f"Its {count:,} neurons"
        require_memory(count * simulator.CELL_BYTES, subject, why, "Use fewer neurons.")
        for name in additional.keys() - _SPYNNAKER_KEYWORDS:
            known = ["initial_values", "label", "structure", *_SPYNNAKER_KEYWORDS]
            raise unknown("option of Population", name, known, self.origin)
        initial_values = {**cellclass.given_initial_values, **(initial_values or {})}
        self._additional = {**(additional_parameters or {}), **additional}
        if (parts := self._additional.get("n_steps_per_timestep", 1)) != 1:
            cause, remedy = "A cell is updated once in a step.", "Give setup a shorter timestep."
            subject = f"n_steps_per_timestep={parts} is not supported"
            raise NotAvailable(subject, cause, remedy, self.origin)
        self.initial_arrays: dict[str, Array] = {}
        self.described = False
        self.live_roles: frozenset[str] = cellclass.live_roles
        self.modulation: dict[str, float] = {}
        self.model_label = self.state.unique_label(str(self.label))
        try:
            super().__init__(size, cellclass, cellparams, structure, initial_values, self.label)
            self._part()
        except Exception:
            self.state.forget(self, self.model_label)
            raise
        self.state.populations.append(self)
        self.state.touch(self)

    @classmethod
    def blank(cls, size: Any, *arguments: Any, label: str | None = None, **options: Any) -> Any:
        return blank(cls, int(np.prod(size)), label or "population")

    def _create_cells(self) -> None:
        self.neurons = np.arange(self.size, dtype=np.int32)
        self.parameter_arrays = self._evaluated(self.celltype.native_parameters)
        self._check(self.parameter_arrays)
        first = self.state.id_counter
        self.state.id_counter += self.size
        self.all_cells = np.fromiter(map(simulator.ID, range(first, first + self.size)), object)
        parent = weakref.ref(self)
        for cell in self.all_cells:
            cell.__dict__["_parent"] = parent
        self._mask_local = np.ones(self.size, bool)

    def _set_cell_initial_value(self, id: simulator.ID, variable: str, value: float) -> None:
        id.as_view().initialize(**{variable: value})

    def weight_factor(self, receptor: str) -> Values:
        factor = self.celltype.weight_factor(self.parameter_arrays, receptor, self.state.dt)
        return simplify(factor) if np.ndim(factor) else factor

    def incoming(self) -> Iterator[Any]:
        for projection in self.state.projections:
            if any(side.population is self for side in projection.post_sides):
                yield projection

    def modulate(self, modulation: dict[str, float], by: Any) -> None:
        """Make the STDP onto these cells follow dopamine, which the projection `by` brings."""
        others = [one for one in self.incoming() if one is not by]
        shared = any(type(one.synapse_type) is type(by.synapse_type) for one in others)
        if shared and modulation != self.modulation:
            cause = f"Other Neuromodulation onto {self.label!r} has other parameters."
            raise by.invalid(cause, "Give them the same tau_c, tau_d, w_min and w_max.")
        self.modulation = modulation
        for projection in others:
            if projection.learns:
                self.state.touch(projection)

    def set_max_atoms_per_core(self, max_atoms_per_core: Any) -> None:
        """As in sPyNNaker: no core holds more than this many of these cells."""
        self._additional["neurons_per_core"] = max_atoms_per_core
        self._part()
        self.state.touch(self)

    def add_placement_constraint(self, x: int, y: int, p: int | None = None) -> None:
        """sPyNNaker's. The mapper places cores itself, which changes no result."""

    def _hints(self) -> model.Hints:
        per_core = self._additional.get("neurons_per_core")
        per_core = math.prod(per_core) if isinstance(per_core, tuple) else per_core
        summed = self._additional.get("max_expected_summed_weight")
        if summed is not None:
            summed = tuple(np.broadcast_to(summed, len(self.receptor_types)).tolist())
        split = self._additional.get("n_synapse_cores")
        return model.Hints(
            self.state.neurons_per_core.get(type(self.celltype)) if per_core is None else per_core,
            summed,
            self._additional.get("seed") if self.celltype.seed is None else self.celltype.seed,
            self.celltype.takes_charges,
            self.state.synapse_cores.get(type(self.celltype)) if split is None else split,
            spikes_per_second=self._additional.get("spikes_per_second"),
            ring_buffer_sigma=self._additional.get("ring_buffer_sigma"),
        )

    def _part(self) -> model.Population:
        initial = self.celltype.model_state(self.initial_arrays)
        return model.Population(
            self.model_label,
            int(self.size),
            self.celltype.model_cell(self.parameter_arrays),
            initial={name: simplify(values) for name, values in initial.items()},
            record=self.recorder.wanted(),
            sample_every=self.recorder.sample_every,
            hints=self._hints(),
            origin=self.origin,
        )

    def model_parts(self) -> Iterator[model.Population]:
        self.described = True
        yield self._part()
