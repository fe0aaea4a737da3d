"""Trees as float64 code, which also notes the range of each variable."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from neurochip.dynamics.cells import MEMBER, Update
from neurochip.dynamics.evaluating import of_parameters
from neurochip.dynamics.expressions import ONE, Tree, ordered
from neurochip.dynamics.machine import CODE, KEY, VARIABLE_OVERFLOW, Assembler, Late, Routine
from neurochip.dynamics.synapses import TERM
from neurochip.support.arrays import Array, Values

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


class FloatCode:
    """`parameters` and `arrays` are in SI units. The routines share `constants` and `asm.table`."""

    def __init__(self, parameters: Mapping[str, Values], arrays: Mapping[str, Array]) -> None:
        self.asm, self.constants = Assembler(float), dict[str, Array]()
        self._constant, self._arrays = of_parameters(parameters), arrays
        self._done: dict[Tree, int] = {}

    def routine(
        self, update: Update, observed: Mapping[str, Tree] | None = None, late: Late = None
    ) -> Routine:
        asm, stores = self.asm, {}
        for name, node in update.stores.items():
            value = self.value(node)
            # Subnormal numbers are very slow.
            tiny = asm.by("lt", asm("call", value, value="fabs"), 1e-200)
            stores[name] = asm("select", tiny, asm.literal(0, "f64"), value)
        finite = []
        for name, node in update.covered:
            if not name.startswith("_") or name.startswith(TERM):
                value = self.value(node)
                finite.append(asm.by("lt", asm("call", value, value="fabs"), 1e100))
                for field, op in ((f"least {name}", "min"), (f"most {name}", "max")):
                    stores[field] = asm(op, stores.get(field, self._load(field)), value)
        stores |= {f"observed {name}": self.value(x) for name, x in (observed or {}).items()}
        sound = reduce(lambda a, b: asm("and", a, b), finite, asm.literal(1, "bool"))
        flag = asm("select", sound, asm.literal(0), asm.literal(VARIABLE_OVERFLOW))
        count = None if update.count is ONE else asm.cast(self.value(update.count), "i32")
        stores[CODE] = asm("or", asm.spikes(self._truth(update.fired), count), flag)
        return asm.routine(stores, late)

    def value(self, root: Tree) -> int:
        nodes = ordered([root], self._done)
        needed = {root, *(x for node in nodes if not node.constant for x in node.args)}
        for node in (node for node in nodes if node in needed):
            self._done[node] = self._lowered(node)
        return self._done[root]

    def _load(self, field: str) -> int:
        return self.asm("load", type="f64", value=field)

    def _truth(self, node: Tree) -> int:
        return self.asm.negated(self.asm.by("eq", self.value(node), 0))

    def _lowered(self, node: Tree) -> int:
        asm, op = self.asm, node.op
        if op == "number":
            return asm.literal(node.value, "f64")
        if node.constant:
            self.constants[name := f"constant {len(self.constants)}"] = self._constant(node)
            return self._load(name)
        args = [self._done[x] for x in node.args]
        match op:
            case "variable":
                return self._load(node.value)
            case "step":
                return asm.cast(asm("step", type="i32"), "f64")
            case "due":
                return asm.cast(asm.due(*node.value), "f64")
            case "held" | "stage":
                return args[0]
            case "div" if node.args[1].constant:
                return asm(
                    "mul", args[0], self.value(Tree("div", Tree("number", value=1.0), node.args[1]))
                )
            case "add" | "mul" | "div" | "min" | "max":
                return asm(op, *args)
            case "lt" | "le" | "eq":
                return asm.cast(asm(op, *args), "f64")
            case "select":
                return asm("select", self._truth(node.args[0]), *args[1:])
            case "rand" | "randn":
                return self._random(node)
            case "lookup":
                rows, columns = (values := self._arrays[node.value]).shape
                row, column = (asm.cast(x, "i32") for x in args)
                row = asm.by("mul", asm.clip(row, 0, rows - 1), columns)
                return asm.entry(values, asm("add", row, asm.clip(column, 0, columns - 1)))
            case "exp":
                return self._exp(args[0])
            case "exprel":
                near = asm.by("lt", asm("call", args[0], value="fabs"), 0.35)
                far = asm("div", asm.by("sub", self._exp(args[0]), 1), args[0])
                return asm("select", near, self._series(args[0], 1), far)
            case "pow" if node.args[1].value == 0.5:
                return asm("call", args[0], value="sqrt")
        return asm("call", *args, value={"arctan": "atan"}.get(op, op))

    def _random(self, node: Tree) -> int:
        asm, (draw, shared) = self.asm, node.value
        self.constants.setdefault(KEY, np.zeros(()))
        key, member = (asm.cast(self._load(name), "i32") for name in (KEY, MEMBER))
        bits = asm.random_bits(key, None if shared else member, draw)
        if node.op == "randn":
            return asm.normal(bits, 1.0)
        return asm.by("mul", asm.cast(bits, "f64"), 2.0**-30)

    def _series(self, x: int, first: int) -> int:
        """The sum of x^k / (k + first)!, to the last bit for x up to 0.35."""
        asm = self.asm
        terms = [asm.literal(1 / math.factorial(k + first), "f64") for k in range(14)]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [asm("add", a, asm("mul", b, x)) for a, b in pairs] + terms[len(terms) & ~1 :]
            x = asm("mul", x, x)
        return terms[0]

    def _exp(self, x: int) -> int:
        """C's own takes one number at a time."""
        asm = self.asm
        inside = asm.clip(x, -700, 709)
        whole = asm(
            "call", asm.by("add", asm.by("mul", inside, 1 / math.log(2)), 0.5), value="floor"
        )
        rest = asm("sub", inside, asm.by("mul", whole, _LN2_HIGH))
        rest = asm("sub", rest, asm.by("mul", whole, _LN2_LOW))
        power = asm.by("shl", asm.cast(asm.by("add", asm.cast(whole, "i32"), 1023), "i64"), 52)
        value = asm("mul", self._series(rest, 0), asm("bits", power, type="f64"))
        return asm("select", asm.by("lt", x, -700), asm.literal(0, "f64"), value)
