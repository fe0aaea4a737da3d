"""The parts of a network: populations, and the projections between them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from neurochip.model.cells import Cell
from neurochip.model.connectivity import Connectivity
from neurochip.model.connectors.seeded import Connector
from neurochip.model.dynamics import Dynamics
from neurochip.model.parameters import value_fault
from neurochip.model.rates import Rate
from neurochip.model.rewiring import Rewiring
from neurochip.model.stimuli import Current
from neurochip.support.arrays import Array, Values, frozen, indices, is_whole, numbers
from neurochip.support.errors import ModelError, unknown, user_line
from neurochip.support.memory import require_neurons

_MOST_FLOORED = 24


@dataclass(frozen=True)
class Hints:
    """A population's wishes for its cores and scales, as in sPyNNaker's `additional_parameters`.

    None leaves the choice to the compiler.

    Attributes:
        neurons_per_core: The most neurons on one core.
        max_expected_summed_weight: On SpiNNaker, for each receptor, the summed weight of one step
            that its ring buffer is to hold, in the receptor's unit.
        seed: The seed of a random source, in place of one from the network's seed and the label.
        from_charges: Whether the weights were given as sPyNNaker's charges, which the vendor's
            scales then load again.
        synapse_cores: On SpiNNaker, the synapse cores for each neuron core. They are granted as far
            as they change no bit.
        input_unit: On Loihi, the weight that one unit of input is to stand for. The weights are
            multiples of it.
        spikes_per_second: The rate that sPyNNaker's own scales assume of the sources, in Hz.
        ring_buffer_sigma: The standard deviations of input that those scales hold.
        prepared: Whether an importer made the biases and weights for Loihi, and no script raises
            them. The scale then leaves no room for that, and the weights keep sums only where the
            tuning asks.
    """

    neurons_per_core: int | None = None
    max_expected_summed_weight: tuple[float, ...] | None = None
    seed: int | None = None
    from_charges: bool = False
    synapse_cores: int | None = None
    input_unit: float | None = None
    spikes_per_second: float | None = None
    ring_buffer_sigma: float | None = None
    prepared: bool = False


@dataclass(frozen=True, eq=False)
class Population:
    """Cells of one kind.

    Attributes:
        label: Its name, which no other part of the network has.
        size: The number of neurons.
        cell: Their kind and parameters, such as `CurrExp(tau_m=15.0)`.
        initial: By state variable, its first value, in its own unit: one number, or one for each
            neuron. Others start at rest.
        record: "spikes" and the cell's variables to record, or a table from each to the neurons to
            record it from (None for all). It is kept as such a table.
        sample_every: The steps between two samples of a variable.
        hints: Wishes for its cores and scales.
        origin: The line that errors point to. By default it is the one that made the population.

    Raises:
        ModelError: If a count, a parameter or an initial value is out of range, or a variable is
            unknown.
        Refusal: If the neurons would not fit in memory.
    """

    label: str
    size: int
    cell: Cell
    _: KW_ONLY
    initial: Mapping[str, Values] = field(default_factory=dict)
    record: Values = ("spikes",)
    sample_every: int = 1
    hints: Hints = Hints()
    origin: str = field(default_factory=user_line)

    def __post_init__(self) -> None:
        counts = {"size": self.size, "sample_every": self.sample_every}
        if self.hints.neurons_per_core is not None:
            counts["neurons_per_core"] = self.hints.neurons_per_core
        for name, count in counts.items():
            if not is_whole(count, 1):
                raise self.invalid(f"Its {name} is {count!r}.", "Give a whole number from 1.")
        require_neurons(int(self.size), str(self))
        wish = self.hints.synapse_cores
        if wish is not None and not is_whole(wish, 0):
            cause = f"Its number of synapse cores is {wish!r}."
            raise self.invalid(cause, "Give a whole number from 0.")
        if fault := self.cell.fault(self.size):
            raise self.invalid(*fault)
        initial = {name: self.state_values(name, values) for name, values in self.initial.items()}
        object.__setattr__(self, "initial", initial)
        object.__setattr__(self, "record", self._recorded_neurons())

    def __str__(self) -> str:
        return f"population {self.label!r}"

    def invalid(self, cause: str, remedy: str) -> ModelError:
        return ModelError(f"{self} is not valid", cause, remedy, self.origin)

    def initial_state(self) -> dict[str, Values]:
        return {**self.cell.resting_state(), **self.initial}

    def state_values(self, name: str, values: Values) -> Array:
        """`values`, checked as a value of the state variable `name`."""
        if name not in self.cell.resting_state():
            raise unknown(
                f"state variable of {self}:", name, self.cell.resting_state(), self.origin
            )
        array = numbers(values, f"the value of {name} in {self}")
        if fault := value_fault(name, array, self.size, {}):
            raise self.invalid(*fault)
        return array

    def members(self, neurons: Values, user: str) -> Array:
        """`neurons` as checked indices; None means all."""
        if neurons is None:
            return frozen(np.arange(self.size), np.int32)
        chosen = indices(neurons, f"the neurons of {user}")
        if chosen.size and not 0 <= chosen.min() <= chosen.max() < self.size:
            cause = f"The neurons of {user} run from {chosen.min()} to {chosen.max()}."
            raise self.invalid(cause, f"Use 0 to {self.size - 1}.")
        return chosen

    def _recorded_neurons(self) -> dict[str, Array]:
        wanted = [self.record] if isinstance(self.record, str) else self.record
        wanted = wanted if isinstance(wanted, Mapping) else dict.fromkeys(wanted)
        recordable = ["spikes", *self.cell.variables]
        if isinstance(self.cell, Rate):
            # Its value is decoded from spikes, so to ask for either is to ask for both.
            wanted = {"y" if name == "spikes" else name: units for name, units in wanted.items()}
            recordable = ["y"]
        for name in wanted:
            if name not in recordable:
                raise unknown(f"variable to record from {self}:", name, recordable, self.origin)
        return {
            name: frozen(np.unique(self.members(neurons, f"its record of {name}")), np.int32)
            for name, neurons in wanted.items()
        }


@dataclass(frozen=True, eq=False)
class Projection:
    """Synapses from one population onto one receptor of another, or of itself.

    Attributes:
        pre: The label of the presynaptic population.
        post: The label of the postsynaptic one.
        synapses: A connector, such as `Listed` or `AllToAll`. Weights carry the receptor's sign: an
            inhibitory current is negative.
        receptor: "excitatory" or "inhibitory"; "reward" or "punishment" for a neuron's dopamine; or
            "gain" for a `Rate`.
        label: Its name. By default it is "pre -> post", and then any other receptor than the
            excitatory one in brackets.
        dynamics: A learning rule or short-term dynamics, or None for static synapses.
        rewiring: How its synapses form and vanish, or None if they do not. `synapses` are then
            the first ones, and only the last sample of its weights is kept.
        sample_every: The steps between two samples of learned weights. They are also recorded at
            the end of each segment.
        keeps_traces: Whether a `Change` that only sets weights leaves the traces, eligibilities and
            resources as they are. Any other to new synapses starts their dynamics anew.
        record: For `SynapseEquations`, the variables to record, or a table from each to the
            synapses to record it from (None for all). `sample_every` is then for these alone.
        floored: Onto cells that are given by Loihi's integers, the fraction bits of its weights.
            The sum that arrives with each delay then loses them, as under an exponent below 0.
        summed_with: For an inhibitory one, the label of the excitatory projection with which it
            makes one such sum.
        as_written: The synapses as a script gives them to sPyNNaker, whose scales go by a
            connector's kind. They are not stored.
        origin: The line that errors point to. By default it is the one that made the projection.

    Raises:
        ModelError: If `sample_every` is no whole number from 1, or the synapses do not learn.
    """

    pre: str
    post: str
    synapses: Connectivity
    receptor: str = "excitatory"
    _: KW_ONLY
    label: str = ""
    dynamics: Dynamics | None = None
    rewiring: Rewiring | None = None
    sample_every: int | None = None
    keeps_traces: bool = False
    record: Values = ()
    floored: int = 0
    summed_with: str = ""
    as_written: Connectivity | None = field(default=None, metadata={"stored": False})
    origin: str = field(default_factory=user_line)

    def __post_init__(self) -> None:
        if not self.label:
            suffix = "" if self.receptor == "excitatory" else f" ({self.receptor})"
            object.__setattr__(self, "label", f"{self.pre} -> {self.post}{suffix}")
        if isinstance(self.synapses, Connector):
            object.__setattr__(self, "synapses", self.synapses.seeded_by(str(self.label)))

        object.__setattr__(self, "record", self._recorded_synapses())
        if not (is_whole(self.floored, 0) and self.floored <= _MOST_FLOORED):
            cause, remedy = f"Its floored is {self.floored!r}.", f"Give 0 to {_MOST_FLOORED} bits."
            raise ModelError(f"{self} is not valid", cause, remedy, self.origin)
        every = self.sample_every
        if every is not None and not ((self.learns or self.record) and is_whole(every, 1)):
            remedy = "Give a whole number of steps from 1, for a projection that learns."
            raise ModelError(
                f"{self} is not valid", f"Its sample_every is {every!r}.", remedy, self.origin
            )

    def _recorded_synapses(self) -> dict[str, Array]:
        wanted = [self.record] if isinstance(self.record, str) else self.record
        wanted = wanted if isinstance(wanted, Mapping) else dict.fromkeys(wanted)
        count, chosen = sum(x.pre.size for x in self.synapses.blocks()) if wanted else 0, {}
        for name, given in wanted.items():
            own = np.arange(count) if given is None else indices(given, f"the synapses of {self}")
            if own.size and not 0 <= own.min() <= own.max() < count:
                cause = f"It records {name} of the synapses {own.min()} to {own.max()}."
                raise ModelError(
                    f"{self} is not valid", cause, f"Use 0 to {count - 1}.", self.origin
                )
            chosen[name] = frozen(np.unique(own), np.int32)
        return chosen

    @property
    def learns(self) -> bool:
        return bool(self.rewiring or (self.dynamics and self.dynamics.learns))

    def continues(self, old: "Projection") -> bool:
        """Whether the state of the synapses goes on from that of an earlier version."""
        if self.synapses is old.synapses:
            return True
        if not self.keeps_traces or type(self.dynamics) is not type(old.dynamics):
            return False
        new, before = (x.synapses.gather()._replace(weight=np.empty(0)) for x in (self, old))
        return all(map(np.array_equal, new, before))

    def __str__(self) -> str:
        return f"projection {self.label!r}"


Part = Population | Projection | Current
