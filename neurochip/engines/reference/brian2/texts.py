"""Equations as texts for Brian2, which executes what it is given.

They are written anew from their syntax, and not from our trees, so that Brian2 gives them their
meaning. Only numbers, operators, listed functions and names of our making are written. Their units
have been checked, so Brian2 gets plain numbers.
"""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from neurochip.dynamics import parsing
from neurochip.dynamics.units import UNITS, USUAL
from neurochip.model.equations import Equations
from neurochip.model.synapse_equations import SynapseEquations

_SIGNS: Mapping[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.And: " and ",
    ast.Or: " or ",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
# A function that gives all members the first one's draw.
ONE_DRAW = "one_draw"


def alias(owner: str, name: str) -> str:
    """A name that Brian2 neither reserves nor finds in an object with another `owner`."""
    return f"{owner}_{re.sub('[^A-Za-z0-9_]', lambda x: f'U{ord(x[0]):x}', name)}_"


def without_aliases(text: str) -> str:
    return re.sub(r"\b(?:cell|synapse)_(\w+?)_(?=\b|_pre\b|_post\b)", r"\1", text)


@dataclass(frozen=True)
class Writer:
    """For one model's texts. `outside` has what to write for the names that are not its own."""

    brian: Any
    model: Equations | SynapseEquations
    owner: str
    own: Collection[str]
    outside: Mapping[str, str] = field(default_factory=dict)
    # Whether values are in the units of plain numbers, and not in SI units.
    plain: bool = False
    every: int = 1
    now: str = "t"
    shares_draws: bool = False

    @property
    def time_unit(self) -> str:
        return "ms" if self.plain else "second"

    @property
    def began(self) -> str:
        """The variable that holds the step's time, which the stages of a method do not move."""
        return f"{self.owner}began"

    @property
    def _linked(self) -> Collection[str]:
        return getattr(self.model, "linked", ())

    def lines(self, text: str, parts: str = "") -> list[str]:
        """The model. Each derivative is divided by `parts`, if a step is taken in several."""
        lines, now = [f"{self.began} : second (shared)"], self.now
        if parts or self.every > 1:
            now = self.began if parts else f"({self.began} + (t - {self.began}) * {self.every})"
        for line in (x for x in parsing.declarations(text) if "summed" not in x.flags):
            name = alias(self.owner, line.name)
            if "linked" in line.flags:
                lines += [f"{name} : 1 (linked)", f"{alias('member', line.name)} : integer"]
            elif line.kind == "value" or "constant over dt" in line.flags:
                lines += [f"{name} : 1"] * (line.name not in self.model.parameters)
            elif line.kind == "subexpression":
                lines.append(f"{name} = {self.value(line.expression)} : 1")
            elif "event-driven" in line.flags:
                slope = f"{self.value(line.expression)} / {self.time_unit}"
                lines.append(f"d{name}/dt = {slope} : 1 (event-driven)")
            else:
                slope = f"{replace(self, now=now).value(line.expression)} / {self.time_unit}"
                slope += f" * {self.every}" * (self.every > 1) + f" / {parts}" * bool(parts)
                flag = "(clock-driven)"
                if isinstance(self.model, Equations):
                    held = self.model.refractory and "unless refractory" in line.flags
                    flag = "(unless refractory)" if held else ""
                lines.append(f"d{name}/dt = {slope} : 1 {flag}")
        return lines

    def blocks(self) -> list[tuple[str, int, str]]:
        """The slot, the period and the statements of all that runs regularly."""
        lines = parsing.declarations(self.model.model)
        once = [f"{x.name} = {x.expression}" for x in lines if "constant over dt" in x.flags]
        given = [("start", self.every, "\n".join(once))]
        given += [(x.when, int(x.every), x.code) for x in self.model.regularly]
        written = [(slot, n, replace(self, every=n).statements(code)) for slot, n, code in given]
        return [block for block in written if block[2]]

    def statements(self, code: str, adding: Mapping[str, str] | None = None) -> str:
        """`adding` has, for a name that can only be added to, the start of that statement."""
        declared = {x.name: x for x in parsing.declarations(self.model.model)}
        lines, writer = [], self
        for name, value, _ in parsing.statements(code):
            line = declared.get(name)
            if name in (adding or {}):
                sent = replace(writer, outside={**writer.outside, name: "0.0"}).value(value)
                lines.append(f"{(adding or {})[name]} {sent}")
                continue
            write = replace(writer, shares_draws=bool(line and "shared" in line.flags)).value
            if name not in writer.own and name not in writer.outside:
                writer = replace(writer, own={*writer.own, name})
            target = writer.value(ast.Name(name))
            match value:
                # Brian2 can vectorise this form, for synapses that share a cell.
                case ast.BinOp(ast.Name(first), ast.Add() | ast.Sub() as op, rest) if (
                    first == name and (name not in writer.own or name in self._linked)
                ):
                    lines.append(f"{target} {_SIGNS[type(op)]}= {write(rest)}")
                case _:
                    whole = "int" if line and line.unit == "integer" else ""
                    lines.append(f"{target} = 1.0 * {whole}({write(value)})")
        return "\n".join(lines)

    def condition(self, part: str | ast.expr) -> str:
        match part := _parsed(part):
            case ast.Compare(left, [op], [right]):
                return f"({self.value(left)} {_SIGNS[type(op)]} {self.value(right)})"
            case ast.BoolOp(op, values):
                return f"({_SIGNS[type(op)].join(map(self.condition, values))})"
            case ast.UnaryOp(ast.Not(), inner):
                return f"(not {self.condition(inner)})"
        return f"({self.value(part)} != 0)"

    def value(self, part: str | ast.expr) -> str:
        match part := _parsed(part):
            case ast.Constant(int() | float() as number):
                return repr(float(number))
            case ast.Name(name):
                return self._named(name)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, inner):
                return f"({_SIGNS[type(op)]}{self.value(inner)})"
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power > 0:
                return f"({self.value(left)} ** {int(power)})"
            case ast.BinOp(left, op, right):
                return f"({self.value(left)} {_SIGNS[type(op)]} {self.value(right)})"
            case ast.Call(ast.Name(name), args, []):
                return self._call(name, [*map(self.value, args)])
            # In the slope of a variable that is held while refractory, Brian2 cannot run and, or.
            case ast.BoolOp(op, values):
                truths = [
                    self.value(x) if is_condition(x) else f"int({self.condition(x)})"
                    for x in values
                ]
                return f"int(({(' * ' if isinstance(op, ast.And) else ' + ').join(truths)}) > 0)"
            case ast.UnaryOp(ast.Not(), inner):
                return f"int({self.value(inner)} == 0)"
            case _ if is_condition(part):
                return f"int({self.condition(part)})"
        raise parsing.InvalidEquation("A text is not in the language.", "Use the engine float.")

    def _named(self, name: str) -> str:
        if name in self.own:
            return alias(self.owner, name)
        if name in self.outside:
            return self.outside[name]
        if name in ("t", "dt"):
            return f"({self.now if name == 't' else f'dt * {self.every}'} / {self.time_unit})"
        if re.fullmatch(r"xi(_\w+)?", name):
            return f"({alias('xi', name)} * ({self.time_unit} / {self.every}) ** 0.5)"
        if self.plain and name in USUAL:
            return "1.0"
        return repr(float(self.brian.core.namespace.DEFAULT_UNITS.get(name, UNITS[name].scale)))

    def _call(self, name: str, args: list[str]) -> str:
        timed = [f"{each} * {self.time_unit}" for each in args]
        if name in self.model.arrays:
            column = [f"int({each})" for each in args[1:]]
            return f"{alias(self.owner, name)}({', '.join([timed[0], *column])})"
        name = parsing.FUNCTIONS[parsing.FUNCTIONS.index(name)]
        call = f"{name}({', '.join(timed if name == 'timestep' else args)})"
        return f"{ONE_DRAW}({call})" if self.shares_draws and not args else call


def is_condition(part: str | ast.expr) -> bool:
    part = _parsed(part)
    negated = isinstance(part, ast.UnaryOp) and isinstance(part.op, ast.Not)
    return negated or isinstance(part, ast.Compare | ast.BoolOp)


def _parsed(part: str | ast.expr) -> ast.expr:
    if not isinstance(part, str):
        return part
    lines = (line.partition("#")[0].strip() for line in part.replace("\\\n", " ").splitlines())
    return ast.parse(" ".join(lines).strip(), mode="eval").body


def only_when(runner: Any, due: Callable[[], bool], otherwise: Callable[[], None] = tuple) -> None:  # type: ignore[assignment]
    """Brian2 fixes its schedule for a whole run, and rounds delays to the clock of their source."""
    run = runner.run
    runner.run = lambda: run() if due() else otherwise()
