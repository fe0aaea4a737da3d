"""A cell's integer routine as a scalar Python function, which Numba compiles for the GPU.

Numba widens 32-bit operands, so each result is cut back. It takes a signed sum of 64 bits never to
wrap, so those are made without a sign.
"""

import hashlib
import linecache
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from neurochip.dynamics.machine import CODE, Instruction, Routine

_HEADER = """from numba.extending import register_jitable
from numpy import int32, int64, uint32, uint64

scalar = register_jitable(forceinline=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


@scalar
def select(test, then, otherwise):
    return then if test else otherwise


@scalar
def clz(x):
    bits = 0
    for half in (16, 8, 4, 2, 1):
        bits += select(x >> (bits + half) > 0, half, 0)
    return 31 - bits


@scalar
def update(cell, constant, port, i, step, shared):
"""
_WRAPPING = {"add": "+", "sub": "-", "mul": "*", "shl": "<<", "lshr": ">>", "rem": "%"}
_SIGNED = {"and": "&", "or": "|", "xor": "^", "shr": ">>", "lt": "<", "le": "<=", "eq": "=="}
_CASTS = {"bool": "bool", "i32": "int32", "i64": "int64"}
# By a routine's name for it, the argument of `update` that has a field, and its name there.
Fields = Mapping[str, tuple[str, str]]


def source_of(routine: Routine, fields: Fields) -> str:
    """A module whose `update` is that of a `NeuronKernel`."""
    places = {name: f"{record}[{str(own)!a}][i]" for name, (record, own) in fields.items()}
    lines = [f"v{k} = {_expression(x, places)}" for k, x in enumerate(routine.instructions)]
    lines += [f"{places[name]} = v{at:d}" for name, at in routine.stores if name != CODE]
    lines.append(f"return v{dict(routine.stores)[CODE]:d}")
    return _HEADER + "".join(f"    {line}\n" for line in lines)


def update_of(routine: Routine, fields: Fields) -> Callable[..., Any]:
    """Its module is named by a hash of its source, which keys the cache of compiled kernels.

    The source stays in memory, so nothing has to be writable and no file is run.
    """
    source = source_of(routine, fields)
    name = f"neurochip_equations_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    if name not in sys.modules:
        module, path = ModuleType(name), f"<{name}>"
        linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
        exec(compile(source, path, "exec"), vars(module))
        sys.modules[name] = module
    return sys.modules[name].update


def _expression(each: Instruction, places: Mapping[str, str]) -> str:
    args, cast = [f"v{at:d}" for at in each.args], _CASTS[each.type]
    match each.op:
        case "literal":
            return f"{cast}({each.value:d})"
        case "step":
            return "int32(step)"
        case "load":
            return places[each.value]
        case "table":
            start, size = each.value
            return f"int32(shared[{start:d} + min(max({args[0]}, 0), {size - 1:d})])"
        case "cast":
            return f"{cast}({args[0]})"
        case "min" | "max" | "select" | "clz":
            return f"{cast}({each.op}({', '.join(args)}))"
        case op if op in _WRAPPING:
            return f"{cast}(u{cast}({args[0]}) {_WRAPPING[op]} u{cast}({args[1]}))"
    return f"{cast}({args[0]} {_SIGNED[each.op]} {args[1]})"
