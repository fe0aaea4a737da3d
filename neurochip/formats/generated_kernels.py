"""Kernels that were made from equations, as JSON. Each check raises ValueError."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurochip.compiler.circuit import Circuit, Group, Pathway
from neurochip.compiler.generated import generated_kernel
from neurochip.compiler.neuron_kernel import CellCode
from neurochip.compiler.synapse_kernel import Kernel, SynapseKernel, TaskCode
from neurochip.dynamics.cells import SPIKE, event_flag
from neurochip.dynamics.machine import CODE
from neurochip.dynamics.ranges import MOST, Format
from neurochip.dynamics.synapses import INPUT, SIDES
from neurochip.dynamics.system import MOST_PORT_ROWS, MOST_RECEPTORS, linked_field
from neurochip.formats.routines import (
    check_names,
    check_routine,
    routine_as_json,
    routine_from_json,
)
from neurochip.model.synapse_equations import Linked, SynapseEquations
from neurochip.support.arrays import require_within

_WORD = np.dtype(np.int32)
# The tasks that take many synapses at once, and so cannot write to the cells that those share.
_TOGETHER, _ONE_BY_ONE = ("early", "groups", "late"), ("clear", "sum")
# An engine gives these a meaning of its own.
_RESERVED = "pre.", "post.", "least ", "most ", "observed "


def kernel_as_json(kernel: Kernel, formats: Mapping[str, Format]) -> dict[str, Any]:
    assert kernel.code is not None
    own: dict[str, Any] = {"constants": [*kernel.constants]}
    own["formats"] = {
        name: [int(x.exponent), int(x.most), [*map(float, x.span)], bool(x.whole), bool(x.stamp)]
        for name, x in formats.items()
    }
    if isinstance(kernel, SynapseKernel):
        tasks = [[x.when, int(x.every), routine_as_json(x.routine)] for x in kernel.code]
        return own | {"state": [*kernel.synapse], "tasks": tasks}
    own |= {"state": [*kernel.state], "observed": kernel.observed, "most": int(kernel.state_most)}
    own |= {name: routine_as_json(x) for name, x in kernel.code._asdict().items()}
    return own | {"receptors": len(kernel.inputs)}


def cell_kernel_from_json(stored: Any) -> dict[str, Any]:
    """The `rule` and the `formats` of a group."""
    code = CellCode(*(routine_from_json(stored[name]) for name in CellCode._fields))
    state, constants, observed = (_names(stored[x]) for x in ("state", "constants", "observed"))
    receptors = _whole("number of receptors", stored["receptors"], 1, MOST_RECEPTORS + 1)
    most = _whole("size of a register", stored["most"], 1, MOST)
    rule = generated_kernel(code, state, constants, receptors, observed, np.int32, most)
    return {"rule": rule, "formats": _formats(stored["formats"])}


def synapse_kernel_from_json(stored: Any) -> dict[str, Any]:
    """The `rule` and the `formats` of a `Plastic`."""
    tasks = tuple(TaskCode(when, every, routine_from_json(x)) for when, every, x in stored["tasks"])
    state, constants = (dict.fromkeys(_names(stored[x]), _WORD) for x in ("state", "constants"))
    rule = SynapseKernel("equations", None, state, constants, table=_WORD, code=tasks)
    return {"rule": rule, "formats": _formats(stored["formats"])}


def _names(stored: Any) -> tuple[str, ...]:
    if not isinstance(stored, list | tuple):
        raise ValueError("the fields of a kernel are no list")
    check_names(stored)
    if any(name == CODE or name.startswith(_RESERVED) for name in stored):
        raise ValueError("a field of a kernel has a name that the engine keeps for itself")
    return tuple(stored)


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"a stored {name} is {value!r:.20}, and not from {least} to {most}")
    return value


def _formats(stored: Any) -> dict[str, Format]:
    formats = {}
    for name, (exponent, most, (low, high), whole, stamp) in stored.items():
        size = _whole("exponent", exponent, -1000, 1000), _whole("register's size", most, 1, MOST)
        require_within("range", span := (float(low), float(high)), -1e300, 1e300)
        formats[name] = Format(*size, span, bool(whole), bool(stamp))
    return formats


def check_cell_code(group: Group) -> None:
    rule = group.rule
    assert rule and rule.code
    step, ending = rule.code
    observed, readable = [f"observed {x}" for x in rule.observed], {*rule.constants, *rule.inputs}
    check_names([*rule.state, *rule.constants, *rule.inputs, *observed])
    if not rule.state or len(rule.inputs) + len(observed) > MOST_PORT_ROWS:
        raise ValueError("a cell has no state, or more inputs and samples than a step has room for")
    check_routine(step, {*rule.state, *readable}, {*rule.state, *observed}, group.shared.size)
    check_routine(ending, {*rule.state, *readable}, rule.state, group.shared.size)
    if not dict(step.stores).keys() >= {*observed}:
        raise ValueError("a cell's step leaves a sample unset")
    # A step has room for one event of each neuron.
    if ending.instructions[dict(ending.stores)[CODE]] != ("literal", "i32", (), 0):
        raise ValueError("the end of a cell's step has a result of its own")
    if bool(group.drive) != (rule.drive in rule.state) or group.formats.keys() - rule.state.keys():
        raise ValueError("a cell's drive or formats do not match its state")


def reached_parts(pathway: Pathway, circuit: Circuit) -> tuple[Any, ...]:
    """The cells at both ends, and then the part of each linked variable."""
    projection, parts = pathway.projection, {**circuit.pathways, **circuit.groups}
    links: Mapping[str, Linked] = getattr(projection.dynamics, "linked", {})
    if not all(isinstance(link, Linked) and link.part in parts for link in links.values()):
        raise ValueError("a variable is linked to no part of the network")
    labels = projection.pre, projection.post, *(link.part for link in links.values())
    return tuple(parts[label] for label in labels)


def check_synapse_code(pathway: Pathway, pre: Group, post: Group, *linked: Group | Pathway) -> None:
    plastic, model, count = pathway.plastic, pathway.projection.dynamics, pathway.stats.count
    if not (plastic and plastic.rule.code is not None and isinstance(model, SynapseEquations)):
        raise ValueError("the code of synapses does not go with their model")
    rule, ends = plastic.rule, dict[str, Group](zip(SIDES, (pre, post), strict=True))
    elsewhere = [*map(linked_field, model.linked)]
    # A link's own name is that of the field which holds its members, and no routine may set that.
    check_names([*rule.synapse, *rule.constants, *SIDES, *_names([*model.linked]), *elsewhere])
    for link, part in zip(model.linked.values(), linked, strict=True):
        _check_link(link, part, count)
    of_cells = {f"{side}.{x}" for side, end in ends.items() for x in _reached(end)}
    settable = {x for x in of_cells if (end := ends[x.partition(".")[0]].rule) and end.code}
    readable = {*rule.synapse, *rule.constants, *of_cells, *elsewhere, INPUT}
    for when, every, routine in rule.code or ():
        _whole("interval of a task", every, 1, MOST)
        if when not in (*_TOGETHER, *_ONE_BY_ONE):
            _whole("trigger", when, 0, len(model.all_triggers) - 1)
        writable = {*rule.synapse, *(() if when in _TOGETHER else (*settable, *elsewhere, INPUT))}
        check_routine(routine, readable, writable, np.size(plastic.table))
        if when == "clear" and routine.stores[0][0] not in settable:
            raise ValueError("a sum is cleared that is no cell's variable")
    for trigger in model.all_triggers:
        own = ends[trigger.side].rule
        if trigger.event != SPIKE and not (own and event_flag(trigger.event) in own.state):
            raise ValueError(f"the cells have no flag for the event {trigger.event!r:.40}")
        if np.shape(trigger.lag) not in ((), (1,), (count,)):
            raise ValueError("the lags of a trigger do not match its synapses")
    _check_synapse_fields(pathway, model)


def _check_link(link: Linked, part: Group | Pathway, count: int) -> None:
    if isinstance(part, Group):
        size, state = part.population.size, part.rule.state if part.rule and part.rule.code else {}
    else:
        size, own = part.stats.count, part.plastic
        state = own.rule.synapse if own and part.has_equations else {}
    if link.variable not in state:
        raise ValueError(f"a link names {link.variable!r:.40}, which is no variable of equations")
    if link.members.size not in (1, count):
        raise ValueError("the members of a link do not match its synapses")
    require_within("member of a link", link.members, 0, size - 1)


def _reached(group: Group) -> list[str]:
    """The fields of a cell that a synapse can read."""
    if (rule := group.rule) and rule.code:
        return [*rule.state]
    first = {name: next(iter(x.terms), "") for name, x in group.readouts.items()}
    return [name for name, field in first.items() if rule and rule.state.get(field) == _WORD]


def _check_synapse_fields(pathway: Pathway, model: SynapseEquations) -> None:
    plastic, record, count = pathway.plastic, pathway.projection.record, pathway.stats.count
    assert plastic
    state = plastic.rule.synapse.keys()
    if not (
        plastic.constants.keys() == plastic.rule.constants.keys()
        and plastic.units.keys() == plastic.formats.keys() == state
        and {*plastic.synapses, *record, *[model.weight] * model.learns} <= state
    ):
        raise ValueError("the fields of synapses do not match their code")
    for values in (*plastic.constants.values(), *plastic.synapses.values()):
        if isinstance(values, tuple) or np.shape(values) not in ((), (1,), (count,)):
            raise ValueError("a stored value of synapses is of the wrong type or shape")
        require_within("value of a synapse", values, -MOST - 1, MOST)
    for ids in record.values():
        require_within("recorded synapse", ids, 0, count - 1)
    require_within("unit", np.array([*plastic.units.values()], float), 1e-300, 1e300)
    table = plastic.table
    if not (isinstance(table, np.ndarray) and table.dtype == _WORD and table.ndim == 1):
        raise ValueError("a stored table is of the wrong type or shape")
