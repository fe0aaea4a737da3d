"""Reading and setting a projection's synapses: one by one, as a list and as a matrix."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from pyNN import common, errors
from pyNN.parameters import ParameterSpace

from neurochip.model.connectivity import Listed
from neurochip.model.connectors.seeded import Connector
from neurochip.model.distributions import Distribution
from neurochip.pynn import values
from neurochip.pynn.pieces import Piece
from neurochip.support.arrays import Array
from neurochip.support.memory import require_memory

_COMBINE = {"sum": np.add, "min": np.minimum, "max": np.maximum}
ENDS = "presynaptic_index", "postsynaptic_index"
_CARRIED = "weight", "delay"


class Connection(common.Connection):
    """One synapse of a projection, with its two indices and its parameters as attributes."""

    def __init__(self, projection: Any, index: int) -> None:
        self.__dict__.update(projection=projection, index=index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self.projection.has_column(name):
            raise AttributeError(f"a connection has no {name!r}")
        return self.projection.column(name)[self.index].item()

    def __setattr__(self, name: str, value: float) -> None:
        if name in ENDS or not self.projection.has_column(name):
            raise AttributeError(f"cannot set the {name!r} of a connection")
        self.projection.edit(self.index, name, value)

    def as_tuple(self, *names: str) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in names)


class Connections:
    """The half of a projection that shows and changes the synapses of its `pieces`.

    Shown columns are sorted by source and then target. Others are in the order of the pieces.
    """

    state: Any
    pieces: list[Piece]
    synapse_type: Any
    shape: tuple[int, int]
    order: Array
    check: Any
    fits_rule: Any
    delayed: Any
    invalid: Any
    signed: Any
    _handle_distance_expressions: Any
    _version: object = None
    _shown: dict[str, Array]
    _edited: dict[str, Array] | None = None
    # Once a script has read weights and set them, it reads them unrounded. Otherwise each small
    # change would be rounded back, and none would add up.
    _weights_read = _weights_revised = False

    def __len__(self) -> int:
        return self.column(ENDS[0]).size if self.rewires else sum(map(len, self.pieces))

    def __getitem__(self, index: int) -> Connection:
        return Connection(self, range(self.column(ENDS[0]).size)[index])

    @property
    def connections(self) -> Iterator[Connection]:
        return (self[index] for index in range(len(self)))

    @property
    def learns(self) -> bool:
        dynamics = self.pieces[0].dynamics() if self.pieces else None
        return self.rewires or bool(dynamics and dynamics.learns)

    @property
    def rewires(self) -> bool:
        return any(piece.written.rewiring for piece in self.pieces)

    def has_column(self, name: str) -> bool:
        return name in ENDS or self.synapse_type.has_parameter(name)

    def column(self, name: str) -> Array:
        """A value for every synapse; once the projection has run, as the engine holds it."""
        state = self.state
        if self._version != (version := (state.runs, state.segment_counter)):
            state.read(reacts=self.learns)
            self.store_edits()
            held = self._carried(realised=True)
            self.order = np.lexsort((held[ENDS[1]], held[ENDS[0]]))
            if state.spynnaker_conventions:
                held["weight"] = np.abs(held["weight"])
            self._shown = {key: column[self.order] for key, column in held.items()}
            self._version = version
        self._weights_read |= name == "weight" and state.runs > 0
        if name not in self._shown:
            self._shown[name] = self._written(name)[self.order]
        return self._shown[name]

    def _carried(self, realised: bool, rounded: bool = True) -> dict[str, Array]:
        rows = [(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))]
        playback, rounded = self.state.playback, rounded and not self._weights_revised
        for piece in self.pieces:
            held = piece.held(playback, rounded) if realised else piece.written.synapses.gather()
            ends = piece.pre.positions_of(held.pre), piece.post.positions_of(held.post)
            rows.append((*ends, held.weight, held.delay))
        columns = map(np.concatenate, zip(*rows, strict=True))
        return dict(zip((*ENDS, *_CARRIED), columns, strict=True))

    def _written(self, name: str) -> Array:
        if name in _CARRIED:
            return self._carried(realised=False)[name]
        held = [
            np.broadcast_to(piece.parameters[name], len(self if self.rewires else piece))
            for piece in self.pieces
        ]
        return np.concatenate([np.empty(0), *held])

    def edit(self, index: int, name: str, value: float) -> None:
        """Change one shown synapse. Edits are gathered, so that a loop of them is linear."""
        self._require_fixed()
        stored = self.signed(value) if name == "weight" else value
        self.column(name)[index] = value
        self._weights_revised |= name == "weight" and self._weights_read
        self._edited = self._edited or {}
        if name not in self._edited:
            learned = name == "weight" and self.learns
            self._edited[name] = self._carried(True)[name] if learned else self._written(name)
        self._edited[name][self.order[index]] = stored
        self.state.touch(self)

    def _require_fixed(self) -> None:
        if self.rewires:
            cause = "Its synapses form and vanish, so they cannot be set."
            raise self.invalid(cause, "Give the values when you make the projection.")

    def store_edits(self) -> None:
        if edited := self._edited:
            self._edited = None
            self._store(edited)

    def _store(self, columns: dict[str, Array]) -> None:
        if "delay" in columns and "weight" not in columns and self.learns:
            self.state.read()
            columns["weight"] = self._carried(realised=True, rounded=False)["weight"]
        start, pieces = 0, []
        for piece in self.pieces:
            span, start = slice(start, start + len(piece)), start + len(piece)
            own, written = {name: column[span] for name, column in columns.items()}, piece.written
            if carried := {name: own.pop(name) for name in _CARRIED if name in own}:
                synapses = Listed(*written.synapses.gather()._replace(**carried))
                written = replace(written, synapses=synapses, as_written=synapses)
            pieces.append(replace(piece, written=written, parameters=piece.parameters | own))
        self._replace(pieces)

    def _replace(self, pieces: list[Piece]) -> None:
        self.check(pieces)
        self.pieces[:] = pieces

    def set(self, **attributes: Any) -> None:
        """Set parameters: each as in a synapse type, or as a list in the order of `get`."""
        self._require_fixed()
        self.store_edits()
        schema, kind = self.synapse_type.get_schema(), type(self.synapse_type)
        for name in attributes.keys() - schema.keys():
            raise errors.NonExistentParameterError(name, kind.__name__, list(schema))
        lists = {
            name: np.asarray(value, float)
            for name, value in attributes.items()
            if isinstance(value, list | np.ndarray) and np.ndim(value) == 1
        }
        others = {name: value for name, value in attributes.items() if name not in lists}
        parameters = self._handle_distance_expressions(
            ParameterSpace(others, schema, self.shape, kind)
        )
        ruled = all(isinstance(piece.written.synapses, Connector) for piece in self.pieces)
        if ruled and not lists and not self.learns and self.fits_rule(parameters, self.__len__):
            self._set_in_rules({name: values.for_rule(one) for name, one in parameters.items()})
        else:
            self._set_each(parameters, lists)
        self._weights_revised |= "weight" in attributes and self._weights_read
        self._version = None
        self.state.touch(self)

    def _set_in_rules(self, new: dict[str, Any]) -> None:
        if "weight" in new:
            new["weight"] = self.signed(new["weight"])
        if isinstance(new.get("delay"), Distribution):
            new["delay"] = self.delayed(new["delay"])
        carried = {name: new.pop(name) for name in _CARRIED if name in new}
        pieces = []
        for piece in self.pieces:
            rule: Any = piece.written.synapses
            rule = replace(rule, **carried) if carried else rule
            written = replace(piece.written, synapses=rule, as_written=rule)
            pieces.append(replace(piece, written=written, parameters=piece.parameters | new))
        self._replace(pieces)

    def _set_each(self, parameters: ParameterSpace, lists: dict[str, Array]) -> None:
        held = self._carried(realised=False)
        pre, post = (held[end] for end in ENDS)
        columns = {
            name: np.full(pre.size, values.at_pairs(lazy, pre, post))
            for name, lazy in parameters.items()
        }
        for name, listed in lists.items():
            if (spread := _spread_over_pairs(listed, pre, post)) is None:
                cause = f"It has {pre.size} synapses, and was given {listed.size} {name}s."
                raise self.invalid(cause, "Give one for each synapse.")
            columns[name] = spread
        if "weight" in columns:
            columns["weight"] = self.signed(columns["weight"])
        self._store(columns)

    def _get_attributes_as_list(self, names: list[str]) -> list[tuple[Any, ...]]:
        return list(zip(*(self.column(name).tolist() for name in names), strict=True))

    def _get_attributes_as_arrays(self, names: Any, multiple_synapses: str = "sum") -> list[Array]:
        pre, post = map(self.column, ENDS)
        return [
            as_matrix(pre, post, self.column(name), self.shape, multiple_synapses) for name in names
        ]


def _starts_pair(pre: Array, post: Array) -> Array:
    return (np.diff(pre, prepend=-1) != 0) | (np.diff(post, prepend=-1) != 0)


def as_matrix(
    pre: Array, post: Array, column: Array, shape: tuple[int, int], combine: str
) -> Array:
    """A column sorted by pair, with NaN where there is no synapse."""
    why, remedy = f"Its {shape[0]:,} by {shape[1]:,} entries", 'Use format="list".'
    require_memory(8 * int(shape[0]) * int(shape[1]), "the matrix", why, remedy)
    matrix = np.full(shape, np.nan)
    if column.size:
        first = np.flatnonzero(_starts_pair(pre, post))
        if combine in _COMBINE:
            combined = _COMBINE[combine].reduceat(column, first)
        else:
            combined = column[first if combine == "first" else np.append(first[1:], 0) - 1]
        matrix[pre[first], post[first]] = combined
    return matrix


def _spread_over_pairs(listed: Array, pre: Array, post: Array) -> Array | None:
    """Values listed by source and then target, for each synapse or each joined pair."""
    order = np.lexsort((post, pre))
    if listed.size != pre.size:
        starts = _starts_pair(pre[order], post[order])
        if listed.size != starts.sum():
            return None
        listed = listed[np.cumsum(starts) - 1]
    spread = np.empty(pre.size)
    spread[order] = listed
    return spread
