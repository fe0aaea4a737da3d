"""Projections. One between assemblies is a model projection for each pair of their members."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import neo
import numpy as np
from pyNN import common
from pyNN.parameters import ParameterSpace
from pyNN.space import Space

from neurochip.model import parts as model
from neurochip.model.cells import MODULATORS, Receptor
from neurochip.model.connectivity import Connectivity, Listed
from neurochip.model.distributions import Distribution, Magnitudes
from neurochip.pynn import connectors, simulator, values
from neurochip.pynn.connections import Connections
from neurochip.pynn.exceptions import InvalidConnection
from neurochip.pynn.following import Followed, blank, following
from neurochip.pynn.pieces import MODULATOR_NAMES, Piece
from neurochip.pynn.sides import Side, sides_of
from neurochip.pynn.synapses import Neuromodulation, StaticSynapse, SynapseType
from neurochip.pynn.unsupported import refusal
from neurochip.pynn.weight_recording import WeightRecorder
from neurochip.support.arrays import Array, Values
from neurochip.support.errors import ModelError, user_line


class Projection(Connections, common.Projection, metaclass=Followed):
    __doc__ = common.Projection.__doc__
    _simulator = simulator
    _static_synapse_class = StaticSynapse

    def __init__(
        self,
        presynaptic_population: Any,
        postsynaptic_population: Any,
        connector: Any,
        synapse_type: Any = None,
        source: Any = None,
        receptor_type: str | None = None,
        space: Space | None = None,
        label: str | None = None,
    ) -> None:
        self.state, self._origin = simulator.state, user_line()
        pre, post = presynaptic_population, postsynaptic_population
        if synapse_type is not None and not isinstance(synapse_type, SynapseType):
            raise refusal("synapse type", type(synapse_type).__name__)
        if not getattr(post, "receptor_types", True):
            cause = "Spike sources take no input."
            raise InvalidConnection(f"cannot project onto {post.label!r}", cause, "", self._origin)
        self.label = label or " -> ".join(str(getattr(x, "label", x)) for x in (pre, post))
        self.flat_lists = values.flat_lists(synapse_type.parameter_space) if synapse_type else {}
        for name in () if self._takes_flat_lists(connector) else self.flat_lists:
            cause = (
                f"Its {name} is a flat list, which does not say which synapse each value is for."
            )
            remedy = "Give a matrix of sources by targets, or a column of a FromListConnector."
            raise self.invalid(cause, remedy)
        self._receptor_is_guessed = receptor_type in (None, "default")
        modulates = receptor_type in MODULATOR_NAMES
        listed = "excitatory" if modulates else receptor_type
        super().__init__(
            pre, post, connector, synapse_type, source, listed, space or Space(), label
        )
        if modulates:
            self.receptor_type = str(receptor_type)
        self._given_label, self.label = label, label or f"{pre.label} -> {post.label}"
        self.pre_sides, self.post_sides = sides_of(pre), sides_of(post)
        for side in (*self.pre_sides, *self.post_sides):
            self.state.require_own(side.population)
        if isinstance(synapse_type, Neuromodulation) and not modulates:
            cause = f"It takes Neuromodulation to the {self.receptor_type} receptor."
            raise self.invalid(cause, 'Give the receptor_type "reward" or "punishment".')
        self.pieces: list[Piece] = []
        self._receptor: Receptor | None = None
        self.recorder: WeightRecorder | None = None
        self._columns: list[dict[str, Array]] = []
        try:
            self._connect(connector)
        except Exception:
            self.state.forget(self, *(piece.written.label for piece in self.pieces))
            raise
        self.state.projections.append(self)
        self.state.touch(self)

    @classmethod
    def blank(cls, *arguments: Any, **named: Any) -> Any:
        """Its synapse type can still be judged."""
        given, current = (*arguments, *named.values()), following.get()
        sides = [x.label for x in given if isinstance(x, common.BasePopulation | common.Assembly)]
        label = named.get("label") or " -> ".join(map(str, sides))
        if current:
            kinds = [x for x in given if isinstance(x, SynapseType)]
            current.probes += [(label, user_line(), kind) for kind in kinds]
        return blank()

    def _connect(self, connector: Any) -> None:
        connectors.connect(self, connector)
        if rows := self._columns:
            self._columns = []
            self._add_gathered({key: np.concatenate([row[key] for row in rows]) for key in rows[0]})
        self.check(self.pieces)
        if any(np.any(piece.inactivation) for piece in self.pieces):
            message = (
                "In PyNN, resources start to recover as the synaptic current decays. Here they "
                "recover at once, with tau_rec + tau_syn, for nearly the same steady release."
            )
            self.state.note("recovery-time", f"projection {self.label!r}", message)

    def _add_gathered(self, columns: dict[str, Array]) -> None:
        """Add the synapses that PyNN's own connector code has made."""
        self.add_listed(**columns)

    def _takes_flat_lists(self, connector: Any) -> bool:
        return False

    def stray_rows(self, cause: str, remedy: str) -> None:
        """A list of connections names cells that do not exist."""
        raise self.invalid(cause, remedy)

    def delayed(self, delay: Values) -> Values:
        """The delays that the script's own stand for."""
        return delay

    def check(self, pieces: list[Piece]) -> None:
        """Refuse parameters that are not valid, and pass those of dopamine to the cells."""
        for piece in pieces:
            dynamics = piece.dynamics()
            if dynamics and (fault := dynamics.fault(len(piece), "synapse")):
                raise self.invalid(*fault)
            if isinstance(self.synapse_type, Neuromodulation):
                modulation = self.synapse_type.modulation(piece.parameters)
                piece.post.population.modulate(modulation, self)

    def invalid(self, cause: str, remedy: str) -> ModelError:
        return InvalidConnection(
            f"projection {self.label!r} is not valid", cause, remedy, user_line()
        )

    def lazy_parameters(self) -> ParameterSpace:
        return self._connector._parameters_from_synapse_type(self)

    def fits_rule(self, parameters: ParameterSpace, count: Callable[[], int]) -> bool:
        return all(
            values.fits_rule(lazy) if name in ("weight", "delay") else lazy.is_homogeneous
            for name, lazy in parameters.items()
        )

    def signed(self, weight: Values) -> Values:
        self._receptor = self._receptor or self._receptor_for(weight)
        sign = self._receptor.sign
        if isinstance(weight, Distribution):  # The compiler checks its values.
            folds = self.state.spynnaker_conventions
            return Magnitudes(weight, sign, seed=weight.seed) if folds else weight
        if self.state.spynnaker_conventions:
            return sign * np.abs(weight)
        wrong = np.ravel(np.multiply(weight, sign) < 0)
        if wrong.any():
            other = "another receptor_type"
            if len(self._receptors()) > 1:
                other = "make a projection for each sign"
            raise self.invalid(
                f"It has the weight {np.ravel(weight)[wrong][0]:g} on the {self.receptor_type} "
                "receptor.",
                f"Give {'positive' if sign > 0 else 'negative'} weights, or {other}.",
            )
        return weight

    def _receptors(self) -> list[Receptor]:
        own = self.post_sides[0].population.celltype.model_receptors(self.receptor_type)
        return own or [each for each in MODULATORS if each.name == self.receptor_type]

    def _receptor_for(self, weight: Values) -> Receptor:
        """Where the script's receptor takes both signs, the first weights decide."""
        receptors = self._receptors()
        if isinstance(weight, Distribution):
            weight = weight.draw(np.random.default_rng(0), 1000)
        leaning = np.sum(weight)
        return next((each for each in receptors if each.sign * leaning > 0), receptors[0])

    def _add(
        self, pre: Side, post: Side, synapses: Connectivity, others: dict[str, Values]
    ) -> None:
        ends = pre.population.model_label, post.population.model_label
        label = " -> ".join(ends)
        if self._given_label:
            several = len(self.pre_sides) * len(self.post_sides) > 1
            label = f"{self._given_label}: {label}" if several else str(self._given_label)
        label = self.state.unique_label(label)
        assert self._receptor
        receptor = self._receptor.name
        part = model.Projection(*ends, synapses, receptor, label=label, origin=self._origin)
        part = replace(part, as_written=connectors.declared(self, self._connector) or synapses)
        self.pieces.append(Piece(pre, post, part, self.synapse_type, others))

    def add_rules(
        self, make: connectors.RuleMaker, bars_self: bool, seed: int, parameters: ParameterSpace
    ) -> None:
        others = {name: values.for_rule(lazy) for name, lazy in parameters.items()}
        weight, delay = self.signed(others.pop("weight")), self.delayed(others.pop("delay"))
        for number, (pre, post) in enumerate(product(self.pre_sides, self.post_sides)):
            rule = make(
                pre.for_rule,
                post.for_rule,
                weight=weight,
                delay=delay,
                self_connections=not (bars_self and pre.population is post.population),
                seed=int(np.random.default_rng([number, seed]).integers(2**53)),
            )
            self._add(pre, post, rule, others)

    def add_listed(self, pre: Array, post: Array, **given: Values) -> None:
        """Synapses by position in the two sides. What is not `given` comes from the type."""
        if self._receptor_is_guessed and "weight" in given and not self.state.spynnaker_conventions:
            # PyNN guessed from the synapse type's weight, which a list overrides.
            usual = self.post.receptor_types[:2]
            self.receptor_type = usual[-1 if np.any(given["weight"] < 0) else 0]
        for name, lazy in self.lazy_parameters().items():
            if name not in given:
                given[name] = values.at_pairs(lazy, pre, post)
        weight, delay = (np.asarray(given[name], float)[()] for name in ("weight", "delay"))
        given["weight"], given["delay"] = self.signed(weight), self.delayed(delay)
        for source, target in product(self.pre_sides, self.post_sides):
            own = source.holds(pre) & target.holds(post)
            if own.any():
                ends = source.neurons_at(pre[own]), target.neurons_at(post[own])
                rest = {name: one[own] if np.ndim(one) else one for name, one in given.items()}
                self._add(
                    source, target, Listed(*ends, rest.pop("weight"), rest.pop("delay")), rest
                )

    def _convergent_connect(
        self, sources: Any, target: Any, location_selector: Any = None, **parameters: Any
    ) -> None:
        sources = np.asarray(sources, int).ravel()
        rest = {"post": np.asarray(target, int), **parameters}
        row = {name: np.full(sources.size, np.ravel(one)) for name, one in rest.items()}
        self._columns.append({"pre": sources, **row})

    def model_parts(self) -> Iterator[model.Projection]:
        self.store_edits()
        every = self.recorder.every if self.recorder else None
        return (replace(piece.part(), sample_every=every) for piece in self.pieces)

    @property
    def shortest_delay(self) -> float:
        blocks = (block for part in self.model_parts() for block in part.synapses.blocks())
        return min((float(block.delay.min(initial=np.inf)) for block in blocks), default=np.inf)

    def record(
        self, variables: str | list[str] = "weight", sampling_interval: float | None = None
    ) -> None:
        """Record the learned weights, for `get_data`.

        Args:
            variables: Only "weight".
            sampling_interval: In ms, a multiple of the step. By default every step.

        Raises:
            ModelError: The projection does not learn, or has another interval already.
        """
        if self.rewires or not self.learns or np.ravel(variables).tolist() != ["weight"]:
            remedy = 'Record "weight", from a projection that learns and does not rewire.'
            raise ModelError(f"cannot record from {self.label!r}", "", remedy, user_line())
        every = self.state.sampling_steps(sampling_interval or self.state.dt, self.label)
        if self.recorder and self.recorder.every != every:
            cause = f"It is already sampled every {self.state.time_of(self.recorder.every):g} ms."
            raise self.invalid(cause, "Use one interval for a projection.")
        self.recorder = self.recorder or WeightRecorder(self.state, self.pieces, every)
        self.state.touch(self)

    def get_data(self) -> neo.Block:
        """A signal "weight" in each segment, with a column for each row of `get`'s list."""
        if not self.recorder:
            remedy = 'Call its record("weight") before running.'
            raise ModelError(f"projection {self.label!r} is not recorded", "", remedy, user_line())
        ends = self.column("presynaptic_index"), self.column("postsynaptic_index")
        unit = self.post_sides[0].population.celltype.weight_unit
        return self.recorder.block(self.label, self.order, ends, unit)

    def _set_initial_value_array(self, variable: str, initial_value: Any) -> None:
        """PyNN's examples set NEST's state variables to the values that they have at rest."""
        held = self.synapse_type.get_parameter_names()
        resting: dict[str, list[Values]] = {}
        resting |= {"u": [0.0, self.column("U")]} if "U" in held else {}
        resting |= {"a": [self.column("n")]} if "n" in held else {}
        given = initial_value.evaluate(simplify=True)
        if not any(np.all(given == value) for value in resting.get(variable, ())):
            cause = f"It is given an initial value of {variable}, and synapses start at rest."
            raise self.invalid(cause, "Leave that out.")
