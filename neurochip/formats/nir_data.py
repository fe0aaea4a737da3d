"""NIRData, NIR's format for the activity of nodes: the samples of an input, and the outputs."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import numpy as np

from neurochip.formats.archive import FilePath
from neurochip.formats.hdf5 import read_group
from neurochip.model.network import Network
from neurochip.model.ports import InputPort, OutputPort, require_room_for_sample
from neurochip.support.arrays import GRID_TOLERANCE, Array
from neurochip.support.errors import ModelError
from neurochip.support.memory import require_memory

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_CLASSES = "NIRGraphData", "NIRNodeData", "TimeGriddedData", "EventData", "ValuedEventData"
_NAMES = {
    "spikes": ("spikes", "spike", "s", "z"),
    "v": ("v", "voltage", "membrane", "mem", "v_mem"),
}
Table = Mapping[str, Any]


class NodeActivity(NamedTuple):
    """`make(k)` is sample k by step and neuron. `array` holds all, if they are stored so."""

    samples: int
    make: Callable[[int], Array]
    valued: bool
    array: Array | None = None


def is_hdf5(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def is_nir_data(data: Any) -> bool:
    return type(data).__name__ in _CLASSES and is_dataclass(data)


def read_nir_data(
    source: Any, network: Network, port: InputPort
) -> tuple[NodeActivity, dict[str, Array]]:
    """The input's activity, and by label that of each output, as (samples, steps, neurons)."""
    if isinstance(source, str | os.PathLike):
        source = read_group(source, "/", attributes=True)
        if "nodes" not in source:
            cause = "It is a NIR model." if "node" in source else "It has no group called nodes."
            raise ModelError("the file is no NIRData", cause, "Write it with nir.write_data.")
    nodes = dict(_nodes(_table(source), ""))
    outputs = {}
    for output in network.outputs:
        names = [output.label, *["output"] * (len(network.outputs) == 1)]
        if name := next((name for name in names if name in nodes), None):
            own = _activity(name, nodes[name], output, network.dt)
            shape = (own.samples, *own.make(0).shape)
            require_memory(8.0 * np.prod(shape, dtype=float), "the outputs", f"{shape} numbers", "")
            outputs[output.label] = np.array([own.make(k) for k in range(own.samples)])
    others = nodes.keys() - {"output", *(part.label for part in network.populations)}
    name = port.label if port.label in nodes else "input" if "input" in nodes else None
    if name is None and len(others) != 1:
        cause = f"It holds the nodes: {', '.join(sorted(nodes)[:20]) or 'none'}."
        raise ModelError("the NIRData has no input", cause, f"Store the samples as {port.label!r}.")
    name = others.pop() if name is None else name
    return _activity(name, nodes[name], port, network.dt), outputs


def _table(data: Any) -> Table:
    return data if isinstance(data, Mapping) else vars(data)


def _nodes(table: Table, name: str) -> Iterator[tuple[str, Table]]:
    """The observables of each node, whose name is `outer.inner` in a nested graph."""
    if "nodes" in table:
        for inner, node in table["nodes"].items():
            yield from _nodes(_table(node), f"{name}.{inner}" if name else inner)
    else:
        yield name or "input", table.get("observables", {"spikes": table})


def _activity(
    name: str, observables: Table, port: InputPort | OutputPort, dt: float
) -> NodeActivity:
    headline, size = f"the data of the node {name!r} does not fit", int(np.prod(port.shape))
    variable = getattr(port, "variable", "spikes")
    known = [key for key in _NAMES.get(variable, (variable,)) if key in observables]
    known = known or list(observables)
    if len(known) != 1:
        cause = f"It has the observables: {', '.join(observables) or 'none'}."
        raise ModelError(headline, cause, f"Call one of them {variable!r}.")
    table = _table(observables[known[0]])
    neurons = np.shape(table["data"])[-1] if "data" in table else int(table["n_neurons"])
    if neurons != size:
        cause = f"It has {neurons} neurons, and {port.label!r} has {size}."
        raise ModelError(headline, cause, "Give the data of this model.")
    if "data" not in table:
        return _events(headline, table, size, dt)
    data, step = np.asarray(table["data"]), 1000 * float(table["dt"])
    if data.ndim != 3 or not data.size:
        raise ModelError(headline, f"It has shape {data.shape}.", "Give (samples, steps, neurons).")
    if not np.isclose(step, dt, 1e-5, 0):
        cause = f"Its step is {step:g} ms, and the model's is {dt:g} ms."
        raise ModelError(headline, cause, "Store the model's step as its dt, in seconds.")
    return NodeActivity(len(data), data.__getitem__, False, data)


def _events(headline: str, table: Table, size: int, dt: float) -> NodeActivity:
    """An event counts in the step that it falls in. An index of -1 fills a row up."""
    indices, times = np.asarray(table["idx"]), np.asarray(table["time"], float) * 1000
    values = np.asarray(table["value"], float) if "value" in table else None
    shapes = {x.shape for x in (indices, times, values) if x is not None}
    if len(shapes) > 1 or indices.ndim != 2 or not len(indices) or indices.dtype.kind not in "iu":
        raise ModelError(headline, "Its idx and time do not match.", "Give (samples, events).")
    real, end = indices != -1, 1000 * float(table["t_max"])
    if ((indices[real] < 0) | (indices[real] >= size)).any():
        raise ModelError(headline, "An index is out of range.", f"Use 0 to {size - 1}, or -1.")
    if not (0 < end < np.inf and ((times[real] >= 0) & (times[real] <= end)).all()):
        cause = f"Not all its events lie between 0 and its t_max of {end:g} ms."
        raise ModelError(headline, cause, "Give times in seconds, from the start of the sample.")
    # A time may have been stored as float32.
    slack = 1 + np.finfo(np.float32).eps
    steps = max(int(np.ceil(end / dt / slack - GRID_TOLERANCE)), 1)
    require_room_for_sample(steps, InputPort("", (size,)))

    def make(index: int) -> Array:
        own = real[index]
        due = np.minimum(times[index, own] / dt * slack + GRID_TOLERANCE, steps - 1)
        places = due.astype(np.int64) * size + indices[index, own].astype(np.int64)
        weights = None if values is None else values[index, own]
        return np.bincount(places, weights, steps * size).reshape(steps, size)

    return NodeActivity(len(indices), make, values is not None)
