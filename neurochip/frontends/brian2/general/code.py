"""The code of one Brian2 object, rewritten so that every name in it is one of its equations'."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, count
from typing import Any

import brian2
import numpy as np
from brian2.codegen.translation import get_identifiers_recursively
from brian2.core.functions import DEFAULT_FUNCTIONS, Function
from brian2.core.variables import ArrayVariable, Subexpression

from neurochip.dynamics.parsing import statements
from neurochip.dynamics.units import UNITS, dimension_of, spelled
from neurochip.frontends.brian2.symbols import Scope
from neurochip.model.equations import TimedArray
from neurochip.support.arrays import Array, Values

# A variable of Brian2, by the id of its owner and its name there.
Key = tuple[Any, str]
_TAKEN = "t", "dt", "i", "j", "N", "N_pre", "N_post", "lastspike", "lastupdate", "not_refractory"
_NOISE = re.compile(r"xi(_\w+)?")


def key_of(variable: Any) -> Key:
    return variable.owner.id, variable.name


def unit_of(variable: Any) -> str:
    """As a declaration gives it."""
    kind = np.dtype(variable.dtype).kind
    return {"b": "boolean", "i": "integer"}.get(kind) or spelled(dimension_of(variable) or {})


def assigned_in(code: str | None, context: Any) -> Iterator[Any]:
    """The variables that statements set."""
    names = (name for name, _, _ in statements(code or ""))
    return (context.variables[name] for name in names if name in context.variables)


def members_of(context: Any, name: str) -> Array | None:
    """Where in a variable's array each member of `context` finds it. None if at its own index."""
    index = context.variables.indices[name]
    if index in ("_idx", "0"):
        return None if index == "_idx" else np.zeros(len(context), int)
    places, further = context.variables[index].get_value(), members_of(context, index)
    return places if further is None else places[further]


class Code:
    """Gathers the `lines` and `parameters` that its texts need. What is not `written` is constant.

    `foreign(name, variable, context)` gives the name for a changing variable of another object.
    """

    def __init__(
        self,
        scope: Scope,
        written: set[Key],
        origin: float,
        foreign: Callable[[str, Any, Any], str],
    ) -> None:
        self.scope, self.written, self._origin, self._foreign = scope, written, origin, foreign
        self.lines: dict[str, str] = {}
        self.parameters: dict[str, Values] = {}
        self.units: dict[str, str] = {}
        self._names: dict[Any, str] = {}

    def fresh(self, name: str) -> str:
        """Like this name, and not in use."""
        name = name.strip("_") or "value"
        taken = {*_TAKEN, *self.lines, *self.parameters, *self.scope.owner.variables}
        numbered = (f"{name}_{k}" for k in count(2))
        return next(x for x in chain([name], numbered) if x not in taken)

    def constant(self, name: str, values: Values, unit: str = "1", key: Any = None) -> str:
        """The name of a parameter with these values, in SI units."""
        if key is None or key not in self._names:
            own = self.scope.owner.variables
            free = name in own and key == (id(own[name]), id(self.scope.owner))
            free = free and name not in _TAKEN and name[0] != "_"
            self._names[key] = name = name if free else self.fresh(name)
            if not isinstance(values, TimedArray):
                values = np.array(values, float)
                values = (
                    values.flat[0] if values.size and (values == values.flat[0]).all() else values
                )
            self.parameters[name], self.units[name] = values, unit
        return self._names[key]

    def expression(
        self, text: str, context: Any = None, renamed: Mapping[str, str] | None = None
    ) -> str:
        """Names are those of `context`. With `renamed`, all subexpressions are written out."""
        tree = ast.parse(" ".join(text.split()), mode="eval").body
        return ast.unparse(self._rewritten(tree, context, set(), renamed))

    def statements(self, code: str, context: Any = None, inside: str = "") -> str:
        """They apply only to the members for which the parameter `inside` is 1."""
        context, lines = context or self.scope.owner, []
        parsed = statements(code)
        temporaries = {name for name, _, _ in parsed if name not in context.variables}
        for name, value, _ in parsed:
            target, text = (
                ast.unparse(self._rewritten(x, context, temporaries, None))
                for x in (ast.Name(name), value)
            )
            if inside and name not in temporaries:
                text = f"{inside} * ({text}) + (1 - {inside}) * {target}"
            lines.append(f"{target} = {text}")
        return "\n".join(lines)

    def changing(self, text: str) -> set[str]:
        """The names in a rewritten text that are no constants, after its subexpressions."""
        found = set()
        for node in ast.walk(ast.parse(text)):
            if (isinstance(node, ast.Name) and node.id not in (*self.parameters, *UNITS)) or (
                isinstance(node, ast.Name)
                and (node.id in self.lines or isinstance(self.parameters.get(node.id), TimedArray))
            ):
                inner = re.fullmatch(rf"{node.id} = (.*) : .*", self.lines.get(node.id, ""))
                found |= self.changing(inner[1]) if inner else {node.id}
        return found - (DEFAULT_FUNCTIONS.keys() - {"rand", "randn"})

    def _rewritten(
        self, tree: ast.expr, context: Any, temporaries: set[str], renamed: Mapping[str, str] | None
    ) -> ast.expr:
        code = self

        class Rewriter(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.AST:
                if node.id in temporaries:
                    return ast.Name(f"local_{node.id}")
                if _NOISE.fullmatch(node.id):
                    return node
                text = code._meaning(node.id, context or code.scope.owner, renamed)
                return ast.parse(text, mode="eval").body

            def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
                made = ast.BinOp(self.visit(node.left), node.op, self.visit(node.right))
                power = code.parameters.get(getattr(made.right, "id", ""))
                # The unit of a power depends on its value.
                if isinstance(node.op, ast.Pow) and isinstance(power, float):
                    made.right = ast.Constant(float(power))
                return made

        return Rewriter().visit(tree)

    def _meaning(self, name: str, context: Any, renamed: Mapping[str, str] | None) -> str:
        scope, owner = self.scope, self.scope.owner
        if name in getattr(owner, "_linked_variables", ()):
            context = owner
        try:
            variable = context.resolve_all([name], scope.namespace, user_identifiers=set())[name]
        except KeyError:
            raise scope.refusal(f"It uses {name}, which is not defined.", "Define it.") from None
        if isinstance(variable, Function):
            return self._function(name, variable)
        if isinstance(variable, Subexpression):
            if (
                renamed is not None
                or name[0] == "_"
                or name in _TAKEN
                or not self._declares(variable)
                or any(
                    map(_NOISE.fullmatch, get_identifiers_recursively([name], context.variables))
                )
            ):
                return f"({self.expression(variable.expr, context, renamed)})"
            if name not in self.lines:
                self.lines[name] = ""
                self.lines[name] = (
                    f"{name} = {self.expression(variable.expr)} : {unit_of(variable)}"
                )
            return name
        unit = spelled(dimension_of(variable) or {})
        if isinstance(variable.owner, brian2.Clock) and variable.name != "dt":
            now = f"(t + {self._origin!r} * second)" if self._origin else "t"
            return (
                now
                if variable.name == "t"
                else f"timestep({now}, {self._meaning('dt', context, None)})"
            )
        if not isinstance(variable, ArrayVariable):
            value = float(variable.get_value())
            if (
                name in UNITS
                and name not in owner.variables
                and np.isclose(UNITS[name].scale, value, atol=0)
            ):
                return name
            return self.constant(name, value, unit, (name, value))
        own = variable.owner.name == owner.name and (
            context is not owner or context.variables.indices[name] in ("_idx", "0")
        )
        if not isinstance(variable.owner, brian2.Clock) and key_of(variable) in self.written:
            found = variable.name if own else self._foreign(name, variable, context)
            return (renamed or {}).get(found, found)
        places = None if own or variable.scalar else members_of(context, name)
        values = variable.get_value() if places is None else variable.get_value()[places]
        key = id(variable), id(owner) if own else context.variables.indices[name]
        return self.constant(variable.name if own else name, values, unit, key)

    def _declares(self, variable: Any) -> bool:
        owner = self.scope.owner
        return variable.owner.name == owner.name and variable.name in getattr(
            owner, "equations", ("rates",)
        )

    def _function(self, name: str, function: Any) -> str:
        if isinstance(function, brian2.TimedArray):
            array = TimedArray(function.values, function.dt * 1e3)
            return self.constant(name, array, spelled(dimension_of(function) or {}), id(function))
        for known, each in DEFAULT_FUNCTIONS.items():
            if function is each or function.pyfunc is each.pyfunc:
                return known
        remedy = "Write its formula into the equations, or give its values as a TimedArray."
        raise self.scope.refusal(f"It calls {name}(), which is written in Python or C.", remedy)
