"""Values as JSON and arrays. An object of the model goes by its class's name, with its fields.

Those names are part of the format, whichever module a class moves to. A field that is added later
needs a default that keeps the meaning of earlier files.
"""

import hashlib
import math
import typing
from collections.abc import Container, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any

import numpy as np

from neurochip.model import (
    adjustments,
    cells,
    connectivity,
    defined_cells,
    defined_rules,
    distributions,
    dynamics,
    equations,
    lava_cells,
    lava_rules,
    network,
    output_functions,
    parameters,
    parts,
    ports,
    rates,
    rewiring,
    sources,
    stimuli,
    synapse_equations,
    timeline,
    trained_cells,
)
from neurochip.model.connectivity import Connectivity, Held, Listed, Transformed
from neurochip.model.connectors import convolution, matrix, pooled, seeded
from neurochip.model.connectors.seeded import Connector
from neurochip.model.equations import Defined
from neurochip.model.network import Epoch
from neurochip.support import findings
from neurochip.support.arrays import Array, varying
from neurochip.support.errors import ModelError

# A program of up to this many synapses lists those of its seeded rules, so that its float rung does
# not depend on NumPy's random generators staying as they are.
LISTED_SYNAPSES = 1 << 20
# An entry of an archive takes more room than this many numbers in the manifest.
_LISTED_VALUES = 32


# The registry of what a file may hold: the public dataclasses of these modules, and no others.
_STORED = (
    *(adjustments, cells, connectivity, convolution, distributions, dynamics, findings, matrix),
    *(network, output_functions, parameters, pooled, ports, rates, seeded, sources, stimuli),
    *(equations, synapse_equations, parts, timeline, trained_cells, lava_cells, lava_rules),
    rewiring,
    defined_rules,
)


@cache
def kinds() -> dict[str, type]:
    return defined_cells.classes() | {
        name: kind
        for module in _STORED
        for name, kind in vars(module).items()
        if isinstance(kind, type) and is_dataclass(kind) and not name.startswith("_")
        if kind not in (Defined, Epoch, Held, Transformed)
        if not kind.__module__.startswith("neurochip.dynamics.")
    }


def stored_fields(kind: type) -> list[Field[Any]]:
    return [item for item in fields(kind) if item.init and item.metadata.get("stored", True)]


class Encoder:
    """Call it with a value. Arrays are named by their content, so each is in `arrays` once.

    `room` is for the synapses of seeded rules. With `own_kinds` in place of the model's classes,
    which convert what they are given, a number keeps its NumPy type.
    """

    def __init__(
        self,
        own_kinds: Mapping[str, type] | None = None,
        arrays: dict[str, Array] | None = None,
        room: int = 0,
    ) -> None:
        self.arrays = {} if arrays is None else arrays
        self._kinds, self._exact, self._room = own_kinds or kinds(), bool(own_kinds), room
        self._streams: dict[Connectivity, int] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Connectivity):
            # A change that keeps a projection's synapses keeps what they learned.
            if value in self._streams:
                return {"same": self._streams[value]}
            self._streams[value] = number = len(self._streams)
            return {"stream": number, **self._object(self._storable_form(value))}
        if isinstance(value, Defined) and kinds().get(type(value).__name__) is not type(value):
            # A user's own class may not be there when the file is opened.
            value = value.equations()
        if is_dataclass(value):
            return self._object(value)
        numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
        if self._exact and numeric and value.ndim < 2 and value.size <= _LISTED_VALUES:
            form = "scalar" if isinstance(value, np.generic) else "values"
            return {form: self(value.tolist()), "dtype": value.dtype.name}
        if isinstance(value, np.ndarray) and value.ndim:
            value = np.ascontiguousarray(value)
            digest = hashlib.sha256(f"{value.dtype.str}{value.shape}".encode())
            digest.update(value.reshape(-1).view(np.uint8).data)
            self.arrays[key := digest.hexdigest()[:24]] = value
            return {"array": key}
        if isinstance(value, Mapping):
            return {"items": {name: self(item) for name, item in value.items()}}
        if isinstance(value, tuple | list | range):
            return [self(item) for item in value]
        value = value.item() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"number": str(value)}
        if not isinstance(value, str | int | float | None):
            raise _unstorable(value)
        return value

    def _storable_form(self, synapses: Connectivity) -> Connectivity:
        known = kinds().get(type(synapses).__name__) is type(synapses)
        if known and not (isinstance(synapses, Connector) and synapses.count <= self._room):
            return synapses
        listed = Listed(*synapses.gather())
        self._room -= listed.pre.size
        return listed

    def _object(self, value: Any) -> dict[str, Any]:
        for kind in type(value).__mro__[: 1 if self._exact else None]:
            if self._kinds.get(kind.__name__) is kind:
                return {"kind": kind.__name__, "fields": self.fields(value, kind=kind)}
        raise _unstorable(value)

    def fields(
        self, value: Any, but: Container[str] = (), kind: type | None = None
    ) -> dict[str, Any]:
        names = (item.name for item in stored_fields(kind or type(value)))
        given = {name: getattr(value, name) for name in names if name not in but}
        if isinstance(value, Listed):
            given |= {name: one_if_equal(given[name]) for name in ("weight", "delay")}
        return {name: self(x) for name, x in given.items()}


def _unstorable(value: object) -> ModelError:
    remedy = "Give numbers, arrays and text, or a class of the chip's `stored_kinds`."
    return ModelError("cannot store the model", f"It holds {value!r:.60}.", remedy)


def one_if_equal(column: Array) -> Any:
    return column[0] if column.size and (varying(column) == column[0]).all() else column


class Decoder:
    """The inverse of `Encoder`."""

    def __init__(
        self, arrays: Mapping[str, Array], own_kinds: Mapping[str, type] | None = None
    ) -> None:
        self.arrays, self._kinds = arrays, own_kinds or kinds()
        # Only a learning rule's table has records.
        self._numbers = "biufV" if own_kinds else "biuf"
        self._streams: dict[int, Any] = {}

    def __call__(self, value: Any, wanted: Any = Any) -> Any:
        if not _fits(decoded := self._decoded(value), wanted):
            raise TypeError(f"{decoded!r:.40} stands where it does not belong")
        return decoded

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self._decoded, value))
        if not isinstance(value, dict):
            return value
        if "array" in value:
            array = self.arrays[value["array"]]
            if not isinstance(array, np.ndarray) or array.dtype.kind not in self._numbers:
                raise TypeError("an array holds no numbers")
            return array
        if "dtype" in value:
            listed = self._decoded(value.get("scalar", value.get("values")))
            if (dtype := np.dtype(str(value["dtype"]))).kind not in "biuf":
                raise TypeError("an array holds no numbers")
            return dtype.type(listed) if "scalar" in value else np.array(listed, dtype)
        if "number" in value:
            return float(value["number"])
        if "items" in value:
            return {name: self._decoded(item) for name, item in value["items"].items()}
        if "same" in value:
            return self._streams[value["same"]]
        if value["kind"] not in self._kinds:
            raise _too_new(value["kind"])
        built = self.built(self._kinds[value["kind"]], value["fields"])
        if "stream" in value:
            self._streams[value["stream"]] = built
        return built

    def built(self, kind: type, given: Mapping[str, Any], /, **ready: Any) -> Any:
        types = {x.name: x.type for x in stored_fields(kind)}
        if given.keys() - types.keys():
            raise _too_new(kind.__name__)
        return kind(**{key: self(item, types[key]) for key, item in given.items()}, **ready)


def _too_new(name: str) -> ModelError:
    cause = f"It holds a {name!s:.40} in a form that this release does not know."
    return ModelError("the program is too new", cause, "Upgrade neurochip.")


def _fits(value: Any, wanted: Any) -> bool:
    """Whether a value is of an annotated type. A number of any kind will do for a number."""
    origin, inner = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in (UnionType, typing.Union):
        return any(_fits(value, each) for each in inner)
    if origin is typing.Literal:
        return isinstance(value, str | int) and value in inner
    if origin in (Mapping, dict):
        return isinstance(value, dict) and all(_fits(x, inner[1]) for x in value.values())
    if isinstance(origin, type) and issubclass(tuple, origin):
        members = inner[0] if inner[1:] in ((), (...,)) else Any
        return isinstance(value, tuple | np.ndarray) and all(_fits(x, members) for x in value)
    if wanted in (int, float, bool):
        return np.ndim(value) == 0 and isinstance(value, int | float | np.generic | np.ndarray)
    if isinstance(wanted, str):
        wanted = kinds().get(wanted, Any)
    return wanted is Any or not isinstance(wanted, type) or isinstance(value, wanted)
