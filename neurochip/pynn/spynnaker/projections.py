"""Projections as sPyNNaker has them. Each makes its own draws, and the receptor gives the sign."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from pyNN import common
from pyNN import connectors as standard
from pyNN.parameters import LazyArray, ParameterSpace

from neurochip.model.connectivity import Listed
from neurochip.model.distributions import Distribution, Magnitudes
from neurochip.model.rewiring import Rewiring
from neurochip.pynn import connectors, projections, values
from neurochip.pynn.connections import ENDS, as_matrix
from neurochip.pynn.pieces import MODULATOR_NAMES
from neurochip.support.arrays import GRID_TOLERANCE, Array, Values

# The connectors and distributions that a board's own cores make synapses from.
_BUILT_ON_BOARD = (
    standard.AllToAllConnector,
    standard.FixedNumberConnector,
    standard.FixedProbabilityConnector,
    standard.OneToOneConnector,
)
_DRAWN_ON_BOARD = "exponential", "normal", "uniform"

# The board's numbers have 15 fraction bits.
_ONE = 2**15


class Projection(projections.Projection):
    def __init__(
        self,
        *arguments: Any,
        download_synapses: bool = False,
        partition_id: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._note_delays_on_board()
        if "weight" in self.flat_lists and "weight" not in (
            getattr(self._connector, "column_names", None) or ()
        ):
            self._misread(self.flat_lists["weight"])

    def _connect(self, connector: Any) -> None:
        super()._connect(connector)
        if structure := getattr(self.synapse_type, "structure", None):
            self._let_rewire(structure.rewiring(lateral=self.pre is self.post))

    def _let_rewire(self, rule: Rewiring) -> None:
        if not all(isinstance(cells, common.Population) for cells in (self.pre, self.post)):
            raise self.invalid("Its synapses rewire.", "Join whole populations, and no views.")
        if fault := rule.fault(1):
            raise self.invalid(*fault)
        if not self.pieces:
            others = {
                name: values.for_rule(x)
                for name, x in self.lazy_parameters().items()
                if name not in ("weight", "delay")
            }
            empty = Listed([], [], self.signed(0.0), self.state.dt)
            self._add(self.pre_sides[0], self.post_sides[0], empty, others)
            self.check(self.pieces)
        (piece,) = self.pieces
        piece.written = replace(piece.written, rewiring=rule)
        message = (
            "Given this script, a board drops all other input to these targets, and halves each "
            "cell's row of the grid. Here and in our deployment neither happens."
        )
        self.state.note("vendor-defect", f"projection {self.label!r}", message)

    def add_onto(self, receptor: str, pre: Array, post: Array, weight: Array) -> None:
        """Synapses onto another receptor than the projection's own."""
        if receptor not in self.post.receptor_types:
            remedy = f"Use one of {', '.join(self.post.receptor_types)}."
            raise self.invalid(f"Its targets have no receptor {receptor!r}.", remedy)
        own, self.receptor_type, self._receptor = self.receptor_type, receptor, None
        self.add_listed(pre, post, weight=weight)
        self.receptor_type, self._receptor = own, None

    def _misread(self, weights: Array) -> None:
        """For its own scales, sPyNNaker takes a flat list's largest value with its sign."""
        if weights.size and weights.min() < -max(weights.max(), 0):
            share = max(weights.max(), 0) / -weights.min()
            for piece in self.pieces:
                held = piece.written.synapses.gather()
                seen = Listed(*held._replace(weight=held.weight * share))
                piece.written = replace(piece.written, as_written=seen)

    def _guess_receptor_type(self) -> None:
        self.receptor_type = self.post.receptor_types[0]

    def _takes_flat_lists(self, connector: Any) -> bool:
        listed = standard.FromListConnector, standard.FromFileConnector
        return connectors.kind_of(connector) in listed

    def stray_rows(self, cause: str, remedy: str) -> None:
        message = f"{cause} As in sPyNNaker, rows whose cells do not exist are left out."
        self.state.note("stray-rows", f"projection {self.label!r}", message, remedy, "warning")

    def lazy_parameters(self) -> ParameterSpace:
        if self.flat_lists:  # They have joined the list of connections.
            given = self.synapse_type.parameter_space.items()
            rest = {name: copy(lazy) for name, lazy in given if name not in self.flat_lists}
            parameters = self._handle_distance_expressions(ParameterSpace(rest, shape=self.shape))
        else:
            parameters = super().lazy_parameters()
        values.draw_apart(parameters, len(self.state.projections))
        return parameters

    def _add_gathered(self, columns: dict[str, Array]) -> None:
        if isinstance(self._connector, standard.MapConnector):
            # PyNN's code gave the draws that it gives to every projection.
            given = dict(self.synapse_type.parameter_space.items())
            random = {name for name, lazy in given.items() if values.is_random(lazy)}
            columns = {name: column for name, column in columns.items() if name not in random}
        super()._add_gathered(columns)

    def fits_rule(self, parameters: ParameterSpace, count: Callable[[], int]) -> bool:
        """Few synapses with random weights or short delays keep PyNN's own draws."""
        plain = all(
            lazy.is_homogeneous or (name == "delay" and _least(lazy) >= self.state.dt / 2)
            for name, lazy in parameters.items()
            if values.fits_rule(lazy)
        )
        large = plain or count() > connectors.MOST_SYNAPSES
        return large and super().fits_rule(parameters, count)

    def delayed(self, delay: Values) -> Values:
        dt = self.state.dt
        drawn = isinstance(delay, Distribution)
        least = getattr(delay, "low", -np.inf) if drawn else np.min(delay, initial=np.inf)
        if least >= (dt / 2 if drawn else dt * (1 - GRID_TOLERANCE)):
            return delay
        message = f"Delays below one step become {dt:g} ms, as in sPyNNaker."
        self.state.note("short-delay", f"projection {self.label!r}", message)
        if drawn:
            return Magnitudes(delay, least=dt, seed=delay.seed)
        return np.maximum(delay, dt) if np.ndim(delay) else dt

    def _note_delays_on_board(self) -> None:
        """The cores round down where sPyNNaker's host, and so our deployment, rounds."""
        given, dt = self.synapse_type.parameter_space, self.state.dt
        delay = given["delay"]
        if self.receptor_type in MODULATOR_NAMES or not (
            isinstance(self._connector, _BUILT_ON_BOARD)
            and all(_made_on_board(given[name]) for name in ("weight", "delay"))
        ):
            return
        if delay.is_homogeneous:
            steps = round(float(delay.base_value) / dt)
            if steps < 2 or round(steps * dt * _ONE) * round(1 / dt * _ONE) >= steps * _ONE**2:
                return
            effect = f"shortens the delay of {steps * dt:g} ms to {(steps - 1) * dt:g} ms"
        else:
            effect = f"rounds the random delays down, by {dt / 2:g} ms on average"
        message = (
            f"Given this script, a board makes these synapses itself, and {effect}. "
            "Here and in our deployment, delays are rounded to the nearest step."
        )
        remedy = "A FromListConnector gives the same delays on both."
        self.state.note("vendor-defect", f"projection {self.label!r}", message, remedy)

    def get(
        self,
        attribute_names: Any,
        format: str,
        gather: bool = True,
        with_address: bool = True,
        multiple_synapses: str = "last",
    ) -> Any:
        """Cells have their indices in the whole population, also where a view was connected."""
        single = isinstance(attribute_names, str)
        names = [attribute_names] if single else list(attribute_names)
        (pre, sources), (post, targets) = map(self._in_whole, ENDS, (self.pre, self.post))
        order = np.lexsort((post, pre))
        ends = {"source": pre, "target": post}
        if format == "list" and with_address:
            names = [*ends, *(name for name in names if name not in ends)]
        self.synapse_type.get_native_names(*(name for name in names if name not in ends))
        columns = [(ends[name] if name in ends else self.column(name))[order] for name in names]
        if format == "list":
            lists = [column.tolist() for column in columns]
            return lists[0] if len(lists) == 1 else list(zip(*lists, strict=True))
        if format != "array" or multiple_synapses not in self.MULTI_SYNAPSE_OPERATIONS:
            return super().get(attribute_names, format, gather, with_address, multiple_synapses)
        at = pre[order], post[order]
        made = [as_matrix(*at, x, (sources, targets), multiple_synapses) for x in columns]
        return made[0] if len(made) == 1 else made

    def _in_whole(self, end: str, cells: Any) -> tuple[Array, int]:
        """An assembly, which sPyNNaker cannot connect, keeps its own positions."""
        if not hasattr(cells, "whole"):
            return self.column(end), cells.size
        return cells.neurons[self.column(end)], cells.whole.size


def _least(lazy: LazyArray) -> float:
    return float(lazy.base_value.parameters.get("low", -np.inf))


def _made_on_board(lazy: LazyArray) -> bool:
    drawn = values.is_plain_random(lazy) and lazy.base_value.name.startswith(_DRAWN_ON_BOARD)
    return drawn or np.isscalar(lazy.base_value)
