"""What a synapse does in a step and at each event, as trees, in Brian2's order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from neurochip.dynamics import expressions as tree
from neurochip.dynamics import integrating
from neurochip.dynamics.cells import FREE, MEMBER, SINCE, CellDefinition, Update, last_spike
from neurochip.dynamics.expressions import DT, STEP, Tree, parameter, variable
from neurochip.dynamics.parsing import NOW, Declaration, InvalidEquation, Typed, quantity, quoting
from neurochip.dynamics.system import (
    Assignments,
    Block,
    Given,
    Slot,
    StateVariable,
    SymbolicState,
    System,
)
from neurochip.dynamics.units import PLAIN, TIME

Side = Literal["pre", "post"]
SIDES: tuple[Side, Side] = "pre", "post"
# The step of a synapse's last event.
UPDATED = "_updated"
_ELAPSED = Tree("max", STEP - variable(UPDATED), tree.ZERO) * DT
# Starts the name of a sum's term. Where "sum" reads it, it is the total of the cell's synapses.
TERM = "_term "
# What a synapse sends to its projection's receptor.
INPUT = "post._input"
# A cell that is defined by equations, or else the unit of each variable that can be read.
End = CellDefinition | tuple[tuple[str, str], ...]


class SynapseTask(NamedTuple):
    """An update, and when and for which synapses it runs.

    "early" is before the cells' step, and "groups" after it. "clear" and "sum" are early, and run
    once for each cell that has synapses. A number is that of a trigger, and "late" follows those.
    """

    when: Literal["early", "clear", "sum", "groups", "late"] | int
    every: int
    update: Update


@dataclass(frozen=True, eq=False)
class SynapseDefinition:
    system: System
    method: str
    # With those that the tasks keep for themselves.
    variables: Mapping[str, StateVariable]
    tasks: tuple[SynapseTask, ...]

    def trees(self) -> list[Tree]:
        return [node for task in self.tasks for node in task.update.trees()]

    @property
    def written(self) -> set[str]:
        return {name for task in self.tasks for name in task.update.stores}


@lru_cache(maxsize=256)
def define_synapse(
    model: str,
    given: Given,
    triggers: tuple[str, ...],
    blocks: tuple[tuple[Slot, int, str], ...],
    method: str | None,
    every: int,
    ends: tuple[End, End],
    input_unit: str,
) -> SynapseDefinition:
    """`triggers` has the statements for each kind of event."""
    pre, post = (_symbols(side, end) for side, end in zip(SIDES, ends, strict=True))
    outside = {
        "input_post": Typed(variable(INPUT), quantity(input_unit or "1").dimension),
        **post,
        **{f"{name}_pre": x for name, x in pre.items()},
        **{f"{name}_post": x for name, x in post.items()},
        **{name: Typed(parameter(name), PLAIN) for name in ("i", "j", "N", "N_pre", "N_post")},
        "lastupdate": Typed(STEP * DT - _ELAPSED, TIME),
    }
    system = System(model, given, outside)
    codes = [system.assignments(code) for code in triggers]
    regular = [Block(slot, n, system.assignments(code)) for slot, n, code in blocks]
    regular = [system.once._replace(every=every), *regular]
    sums = [_summed(system, line) for line in system.sums]
    system.finish()
    guards = {
        f"{side}.{name}": variable(f"{side}.{FREE}")
        for side, end in zip(SIDES, ends, strict=True)
        for name in getattr(end, "guarded", ())
    }

    def update(assignments: Assignments, every: int = 1, *, at_once: bool = False) -> Update:
        state = SymbolicState(STEP * DT, DT * every, guards)
        if at_once:
            for name, node in [(name, state.value(node)) for name, node in assignments]:
                state[name] = node
        else:
            state.run(assignments)
        if INPUT in state.changed:
            sent = tree.substituted(state[INPUT].args[0], {variable(INPUT): tree.ZERO})
            state[INPUT] = variable(INPUT) + sent / (
                parameter("unit of input") * quantity(input_unit or "1").scale
            )
        read = [
            x for x in tree.ordered(state.changed.values()) if x.op == "held" and ":" in x.value
        ]
        covered = *state.changed.items(), *((x.value, x) for x in read)
        return Update(state.changed, covered)

    lazy = {name: system.derivatives[name] for name in system.flagged("event-driven")}
    slopes = {name: x for name, x in system.derivatives.items() if name not in lazy}
    method = method or integrating.chosen_method(slopes)
    moved = integrating.stepped(slopes, method, lambda: system.reader.draw("randn"))
    caught_up = _caught_up(lazy, slopes)
    stamp = ((UPDATED, STEP),) if caught_up or _reads(codes, UPDATED) else ()

    def in_slots(when: Literal["early", "groups", "late"], *slots: Slot) -> list[SynapseTask]:
        due = (x for x in regular if x.slot in slots)
        return [SynapseTask(when, x.every, update(x.assignments, x.every)) for x in due]

    tasks = in_slots("early", "start", "before_groups")
    terms = tuple((TERM + target, node) for target, node in sums)
    tasks.append(SynapseTask("early", every, update(terms, every)))
    for target, _ in sums:
        total = tree.held(target, variable(target) + variable(TERM + target))
        tasks.append(SynapseTask("clear", every, Update({target: tree.held(target, tree.ZERO)})))
        tasks.append(SynapseTask("sum", every, Update({target: total}, ((target, total),))))
    tasks.append(SynapseTask("groups", every, update(tuple(moved.items()), every, at_once=True)))
    tasks += in_slots("groups", "before_thresholds", "after_thresholds")
    tasks += [
        SynapseTask(k, 1, update((*caught_up, *code, *stamp))) for k, code in enumerate(codes)
    ]
    tasks += in_slots("late", "before_resets", "end")
    tasks = [task for task in tasks if task.update.stores]
    _check_writes(tasks)
    trees = [node for task in tasks for node in task.update.trees()]
    own = {name: StateVariable() for name, _ in terms}
    own |= {UPDATED: StateVariable(whole=True)} if stamp else {}
    own |= {MEMBER: StateVariable(whole=True)} if tree.names_in(trees, "rand", "randn") else {}
    return SynapseDefinition(system, method, system.variables | own, tuple(tasks))


def _symbols(side: Side, end: End) -> dict[str, Typed]:
    if not isinstance(end, CellDefinition):
        return {k: Typed(_read_out(side, k), quantity(unit or "1").dimension) for k, unit in end}
    nodes = tree.ordered(x.node for x in end.symbols.values())
    leaves = [x for x in nodes if x.op in ("variable", "parameter") and x not in (NOW, DT)]
    renamed = {x: Tree(x.op, value=f"{side}.{x.value}") for x in leaves}
    for node in (x for x in nodes if x.op == "lookup"):
        args = (tree.substituted(x, renamed) for x in node.args)
        renamed[node] = Tree("lookup", *args, value=f"{side}.{node.value}")
    symbols = {
        k: Typed(tree.substituted(x.node, renamed), x.dimension) for k, x in end.symbols.items()
    }
    if SINCE in end.variables:
        symbols["lastspike"] = Typed(last_spike(STEP + 1, variable(f"{side}.{SINCE}")), TIME)
    if FREE in end.variables:
        symbols["not_refractory"] = Typed(variable(f"{side}.{FREE}"), PLAIN)
    return symbols


def _read_out(side: Side, name: str) -> Tree:
    """A variable of a chip's own cell, from its register."""
    full = f"{side}.{name}"
    value = variable(full) * parameter(f"unit of {full}") + parameter(f"offset of {full}")
    return Tree("held", value, value=f"{side}:{name}")


def _summed(system: System, line: Declaration) -> tuple[str, Tree]:
    with quoting(line.text):
        target = system.meaning(line.name)
        name = target.node.value if target and target.node.op == "variable" else ""
        if not target or "." not in name or name == INPUT:
            cause = f"{line.name} is no variable of cells that are defined by equations."
            raise InvalidEquation(cause, "Declare `x : unit` in the cells, and sum into x_post.")
        node, dimension = system.reader.expression(line.expression)
        for found in (dimension, quantity(line.unit).dimension):
            system.reader.require(found, target.dimension or PLAIN, "The sum")
    return name, node


def _reads(codes: list[Assignments], name: str) -> bool:
    return name in tree.names_in((node for code in codes for _, node in code), "variable")


def _caught_up(lazy: Mapping[str, Tree], slopes: Mapping[str, Tree]) -> Assignments:
    """Statements that bring the event-driven variables up to the present."""
    names = tree.names_in(lazy.values(), "variable")
    moving = {variable(x) for x in names if x in lazy or x in slopes or "." in x or x == "t"}
    for name in lazy.keys() & tree.names_in(slopes.values(), "variable"):
        cause = f"A clock-driven equation reads {name}, which is only known at events."
        raise InvalidEquation(cause, f"Mark {name} (clock-driven).")
    return tuple((k, integrating.after(k, x, _ELAPSED, moving)) for k, x in lazy.items())


def _check_writes(tasks: list[SynapseTask]) -> None:
    for task in tasks:
        for name in task.update.stores if task.when in ("early", "groups", "late") else ():
            if "." in name and not name.startswith("_"):
                cause = f"It sets {name}, which is not its own, in every step."
                raise InvalidEquation(cause, "Use a variable that is (summed).")
