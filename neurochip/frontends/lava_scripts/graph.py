"""A Lava network as plain nodes and wires, without its hierarchy and its virtual ports."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.random import mtrand
from scipy import sparse

from neurochip.frontends.lava_scripts.diversion import lava
from neurochip.support.arrays import Array
from neurochip.support.errors import Refusal


@dataclass(eq=False)
class Process:
    """A process, with Lava's model of it. On the chip, that model only holds the variables.

    `stock` is the name of the model's class if it is Lava's own. `watched` has the variables to
    which reference ports lead. `generator` is NumPy's, as a process that Lava forks would have it.
    """

    label: str
    process: Any
    model: Any
    stock: str
    inputs: list["Wire"] = field(default_factory=list)
    outputs: list["Wire"] = field(default_factory=list)
    watched: set[str] = field(default_factory=set)
    generator: Any = field(default_factory=lambda: copy.deepcopy(mtrand.get_bit_generator()))

    def into(self, port: str) -> list["Wire"]:
        return [wire for wire in self.inputs if wire.port == port]

    def size(self, port: str) -> int:
        return int(np.prod(getattr(self.process, port).shape))

    def dtype(self, port: str) -> Any:
        return getattr(type(self.model), port).d_type

    def get(self, name: str) -> Array:
        """A variable's values in a row, in the order in which Lava sends them."""
        value = getattr(self.model, name)
        if isinstance(value, str):
            return np.frombuffer(value.encode("ascii"), np.uint8)
        if sparse.issparse(value):
            return lava("utils.sparse").find(value, explicit_zeros=True)[2]
        return np.ravel(value)

    def set(self, name: str, values: Array) -> None:
        old, values = getattr(self.model, name), np.ravel(values)
        if isinstance(old, np.ndarray):
            old.flat[: values.size] = values[: old.size]
        elif isinstance(old, str):
            setattr(self.model, name, bytes(values.tolist()).decode("ascii"))
        elif sparse.issparse(old):
            places = lava("utils.sparse").find(old, explicit_zeros=True)[:2]
            setattr(self.model, name, sparse.csr_matrix((values, places), old.shape))
        else:
            setattr(self.model, name, values[0].item())


@dataclass(frozen=True, eq=False)
class Wire:
    """`order` has, for each element of the target's port, the element of the source's."""

    source: Process
    source_port: str
    target: Process
    port: str
    order: Array

    @property
    def is_straight(self) -> bool:
        return np.array_equal(self.order.ravel(), np.arange(self.order.size))


class Reference(NamedTuple):
    """A reference port of `node`, which leads to a variable of `owner`. `order` is a wire's."""

    node: Process
    port: str
    owner: Process
    variable: str
    order: Array


def graph_of(processes: Sequence[Any]) -> tuple[list[Process], list[Reference]]:
    nodes, seen = {}, Counter[str]()
    for process in processes:
        # Lava's own names count all processes that the program has ever made.
        named = process.name != f"Process_{process.id}"
        name = process.name if named else type(process).__name__
        seen[name] += 1
        label = name if named and seen[name] == 1 else f"{name} {seen[name]}"
        kind = process.model_class
        stock = kind.__name__ if kind.__module__.startswith("lava.proc.") else ""
        nodes[process] = Process(label, process, _model(label, process), stock)
    references, key = [], lava("magma.core.process.ports.ports").create_port_id
    for process, node in nodes.items():
        for port in process.in_ports:
            turns = port.get_incoming_transform_funcs()
            for source in port.get_src_ports():
                if sender := nodes.get(source.process):
                    order = _order(source.shape, turns.get(key(source.process.id, source.name), ()))
                    wire = Wire(sender, source.name, node, port.name, order)
                    node.inputs.append(wire)
                    sender.outputs.append(wire)
        for port in process.ref_ports:
            turns = port.get_outgoing_transform_funcs()
            for end in port.get_dst_ports():
                variable = getattr(end, "var", None)
                while variable is not None and variable.aliased_var is not None:
                    variable = variable.aliased_var
                if variable is not None and (owner := nodes.get(variable.process)):
                    order = _order(end.shape, turns.get(key(end.process.id, end.name), ()))
                    references.append(Reference(node, port.name, owner, variable.name, order))
                    owner.watched.add(variable.name)
    return list(nodes.values()), references


def _order(shape: tuple[int, ...], turns: Iterable[Callable[[Array], Array]]) -> Array:
    order = np.arange(np.prod(shape)).reshape(shape)
    for turn in turns:
        # Lava names the shape by a keyword that NumPy 2.4 has dropped.
        new = getattr(turn, "keywords", {}).get("newshape")
        order = order.reshape(new) if new else turn(order)
    return order


def _model(label: str, process: Any) -> Any:
    if not issubclass(process.model_class, lava("magma.core.model.py.model").PyLoihiProcessModel):
        cause = f"Its model {process.model_class.__name__} does not keep the chip's steps."
        remedy = "Write it as a PyLoihiProcessModel, or run the script with Python and Lava."
        raise Refusal(f"the process {label!r} cannot run beside a chip", cause, remedy)
    builders, first = lava("magma.compiler.builders.py_builder"), lava("magma.compiler.utils")
    builder = builders.PyProcessBuilder(process.model_class, process.id, process.proc_params)
    # Lava's models work on copies, since each has a process of the system to itself.
    builder.set_variables(
        [first.VarInitializer(x.name, x.shape, copy.deepcopy(x.init), x.id) for x in process.vars]
    )
    return builder.build()
