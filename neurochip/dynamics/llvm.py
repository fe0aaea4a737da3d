"""Routines as vectorised machine code for this processor.

They go straight to LLVM, which takes a tenth of the time that Numba needs for such long code.
"""

import struct
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from neurochip.dynamics.machine import CODE, Instruction, Routine
from neurochip.dynamics.ranges import MOST

LANES = 64
# A routine is a C function (frame, start, stop) of three 64-bit integers. The frame has the step,
# the address of the table and that of a list of members, and then those of the places.
FRAME_STEP, FRAME_TABLE, FRAME_LIST, FRAME_PLACES = range(4)
_TYPES = {"bool": "i1", "i32": "i32", "i64": "i64", "f64": "double"}
_BYTES = {"i32": 4, "f64": 8}
_BLOCKS_AHEAD = 4
_LOCK = threading.Lock()


class Address(NamedTuple):
    """Where a field lies: in blocks of `LANES` members, `stride` bytes apart.

    It is `offset` bytes from the address that the frame has for this `place`. A synapse reaches a
    cell's field `through` an i32 field of its own, which holds the cell's number.
    A `total` is a plain array of 64-bit numbers: a store adds to it, and a load empties it.
    """

    place: int
    offset: int
    stride: int
    through: str = ""
    total: bool = False


class Compiled(NamedTuple):
    """`address` is valid as long as `engine` lives."""

    address: int
    engine: Any


@lru_cache(maxsize=512)
def compiled(
    routine: Routine,
    layout: tuple[tuple[str, Address], ...],
    width: int,
    listed: bool = False,
    streams: bool = False,
) -> Compiled:
    """For members `start` to `stop`, or if `listed` those at these positions of the list.

    With a `width` above 1, `start` is a multiple of it, and the lanes past `stop` are computed too.
    If the code has no address, the function returns for how many members it was not 0.
    One that `streams` goes through more blocks than the cache holds.
    """
    text = _LlvmPrinter(dict(layout), width, listed, streams).function(routine)
    with _LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=2
        )
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
        passes = llvm.create_new_function_pass_manager()
        passes.add_instruction_combine_pass()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        passes.run(module.get_function("routine"), builder)
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return Compiled(engine.get_function_address("routine"), engine)


class _LlvmPrinter:
    def __init__(self, layout: dict[str, Address], width: int, listed: bool, streams: bool) -> None:
        self._layout, self._width, self._listed, self._streams = layout, width, listed, streams
        self._entry: list[str] = []
        self._body: list[str] = []
        self._declared: dict[str, str] = {}
        self._known: dict[str, str] = {}
        # Whether a total has been too large for its load.
        self._cut = "false"

    def function(self, routine: Routine) -> str:
        self._member = "%k"
        if self._listed:
            at = self._line(f"getelementptr i32, ptr {self._frame(FRAME_LIST)}, i64 %k")
            self._member = self._line(f"zext i32 {self._line(f'load i32, ptr {at}')} to i64")
        values: list[str] = []
        for each in routine.instructions:
            args = [(values[at], routine.instructions[at].type) for at in each.args]
            values.append(self._instruction(each, args))
        flagged = "0"
        for field, k in routine.stores:
            type = routine.instructions[k].type
            if field in self._layout:
                self._store(field, values[k], type)
            elif field == CODE:
                flagged = self._count(values[k])
        lines = [
            "define i64 @routine(ptr noalias %frame, i64 %start, i64 %stop) nounwind {",
            "entry:",
            *self._entry,
            "%any = icmp slt i64 %start, %stop",
            "br i1 %any, label %loop, label %done",
            "loop:",
            "%k = phi i64 [%start, %entry], [%next, %loop]",
            "%count = phi i64 [0, %entry], [%counted, %loop]",
            *self._body,
            f"%counted = add i64 %count, {flagged}",
            f"%next = add i64 %k, {self._width}",
            "%more = icmp slt i64 %next, %stop",
            "br i1 %more, label %loop, label %done",
            "done:",
            "%result = phi i64 [0, %entry], [%counted, %loop]",
            "ret i64 %result",
            "}",
        ]
        return "\n".join([*lines, *self._declared.values()])

    def _line(self, text: str, lines: list[str] | None = None) -> str:
        """No store comes before a load, so equal lines give equal values."""
        if text not in self._known:
            self._known[text] = name = f"%v{len(self._known)}"
            (self._body if lines is None else lines).append(f"{name} = {text}")
        return self._known[text]

    def _of(self, type: str) -> str:
        element = _TYPES.get(type, type)
        return element if self._width == 1 else f"<{self._width} x {element}>"

    def _frame(self, slot: int, type: str = "ptr") -> str:
        at = self._line(f"getelementptr i64, ptr %frame, i64 {slot}", self._entry)
        return self._line(f"load {type}, ptr {at}", self._entry)

    def _literal(self, value: Any, type: str) -> str:
        text = f"0x{struct.pack('>d', value).hex()}" if type == "f64" else str(int(value))
        if self._width == 1:
            return text
        return f"<{', '.join([f'{_TYPES[type]} {text}'] * self._width)}>"

    def _spread(self, value: str, type: str, lines: list[str] | None = None) -> str:
        if self._width == 1:
            return value
        vector = self._of(type)
        first = self._line(f"insertelement {vector} poison, {type} {value}, i64 0", lines)
        zeros = f"{self._of('i32')} zeroinitializer"
        return self._line(f"shufflevector {vector} {first}, {vector} poison, {zeros}", lines)

    def _call(self, name: str, type: str, *args: tuple[str, str], more: str = "") -> str:
        """An intrinsic, whose name ends with its types."""
        prefix = f"v{self._width}" * (self._width > 1)
        name = f"@llvm.{name}.{prefix}{type}{more and f'.{prefix}{more}'}"
        kinds = ", ".join(kind for kind, _ in args)
        self._declared[name] = f"declare {self._of(type)} {name}({kinds})"
        return self._line(f"call {self._of(type)} {name}({', '.join(map(' '.join, args))})")

    def _gather(self, base: str, index: str, index_type: str, type: str) -> str:
        kinds = _TYPES[type], self._of(index_type)
        at = self._line(f"getelementptr {kinds[0]}, ptr {base}, {kinds[1]} {index}")
        if self._width == 1:
            return self._line(f"load {kinds[0]}, ptr {at}")
        every = self._of("bool"), self._literal(1, "bool")
        args = (self._of("ptr"), at), ("i32", "4"), every, (self._of(type), self._literal(0, type))
        return self._call("masked.gather", type, *args, more="p0")

    def _base(self, address: Address) -> str:
        place = self._frame(FRAME_PLACES + address.place)
        return self._line(f"getelementptr i8, ptr {place}, i64 {address.offset}", self._entry)

    def _fresh(self, text: str) -> str:
        """A line that may follow a store."""
        self._body.append(f"%m{len(self._body)} = {text}")
        return f"%m{len(self._body) - 1}"

    def _total(self, address: Address, lane: int = 0) -> str:
        at = self._pointer(address.through, "i32")
        cell = self._line(f"load i32, ptr {self._line(f'getelementptr i32, ptr {at}, i64 {lane}')}")
        cell = self._line(f"zext i32 {cell} to i64")
        return self._line(f"getelementptr i64, ptr {self._base(address)}, i64 {cell}")

    def _add_to_total(self, address: Address, value: str, type: str) -> None:
        """Lane by lane, since several may have the same cell."""
        wide, add = ("double", "fadd") if type == "f64" else ("i64", "add")
        for lane in range(self._width):
            term = self._line(f"extractelement {self._of(type)} {value}, i32 {lane}")
            term = term if type == "f64" else self._line(f"sext i32 {term} to i64")
            at = self._total(address, lane)
            total = self._fresh(f"{add} {wide} {self._fresh(f'load {wide}, ptr {at}')}, {term}")
            self._body.append(f"store {wide} {total}, ptr {at}")

    def _take_total(self, address: Address, type: str) -> str:
        at = self._total(address)
        total = self._line(f"load i64, ptr {at}")
        self._body.append(f"store i64 0, ptr {at}")
        if type == "f64":
            return self._line(f"bitcast i64 {total} to double")
        inside = self._call("smin", "i64", ("i64", total), ("i64", str(MOST)))
        inside = self._call("smax", "i64", ("i64", inside), ("i64", str(-MOST)))
        self._cut = self._line(f"icmp ne i64 {inside}, {total}")
        return self._line(f"trunc i64 {inside} to i32")

    def _element(self, member: str, kind: str, stride: int, literal: Any) -> str:
        """How many elements a member lies from the first."""
        block = self._line(f"lshr {kind} {member}, {literal(LANES.bit_length() - 1)}")
        start = self._line(f"mul {kind} {block}, {literal(stride)}")
        lane = self._line(f"and {kind} {member}, {literal(LANES - 1)}")
        return self._line(f"add {kind} {start}, {lane}")

    def _pointer(self, field: str, type: str) -> str:
        address, member = self._layout[field], self._member
        if address.through:
            member = self._line(f"zext i32 {self._load(address.through, 'i32')} to i64")
        at = self._element(member, "i64", address.stride // _BYTES[type], str)
        at = self._line(f"getelementptr {_TYPES[type]}, ptr {self._base(address)}, i64 {at}")
        if self._streams and address.stride:
            self._prefetch(at, _BLOCKS_AHEAD * address.stride, self._width * _BYTES[type])
        return at

    def _prefetch(self, pointer: str, ahead: int, size: int) -> None:
        """The processor does not foresee a pass that reads only some fields of each block."""
        self._declared["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        for offset in range(ahead, ahead + size, 64):
            if (text := f"getelementptr i8, ptr {pointer}, i64 {offset}") not in self._known:
                at = self._line(text)
                self._body.append(f"call void @llvm.prefetch.p0(ptr {at}, i32 0, i32 3, i32 1)")

    def _load(self, field: str, type: str) -> str:
        address = self._layout[field]
        if address.total:
            return self._take_total(address, type)
        if not address.through or self._width == 1:
            return self._line(f"load {self._of(type)}, ptr {self._pointer(field, type)}, align 4")
        members = self._line(
            f"zext {self._of('i32')} {self._load(address.through, 'i32')} to {self._of('i64')}"
        )
        stride = address.stride // _BYTES[type]
        at = self._element(members, self._of("i64"), stride, lambda x: self._literal(x, "i64"))
        return self._gather(self._base(address), at, "i64", type)

    def _store(self, field: str, value: str, type: str) -> None:
        if self._layout[field].total:
            return self._add_to_total(self._layout[field], value, type)
        assert self._width == 1 or not self._layout[field].through
        pointer = self._pointer(field, type)
        self._body.append(f"store {self._of(type)} {value}, ptr {pointer}, align 4")

    def _count(self, code: str) -> str:
        flagged = self._line(f"icmp ne {self._of('i32')} {code}, {self._literal(0, 'i32')}")
        if (width := self._width) == 1:
            return self._line(f"zext i1 {self._line(f'or i1 {flagged}, {self._cut}')} to i64")
        bits = self._line(f"bitcast {self._of('bool')} {flagged} to i{width}")
        self._declared["ctpop"] = "declare i64 @llvm.ctpop.i64(i64)"
        wide = self._line(f"zext i{width} {bits} to i64")
        return self._line(f"call i64 @llvm.ctpop.i64(i64 {wide})")

    def _instruction(self, each: Instruction, args: list[tuple[str, str]]) -> str:
        op, type, own = each.op, each.type, self._of(each.type)
        typed = [(self._of(kind), name) for name, kind in args]
        source = args[0][1] if args else ""
        floats = source == "f64"
        operands = f"{self._of(source)} {', '.join(name for name, _ in args)}"
        match op:
            case "literal":
                return self._literal(each.value, type)
            case "step":
                step = self._line(f"trunc i64 {self._frame(FRAME_STEP, 'i64')} to i32", self._entry)
                return self._spread(step, "i32", self._entry)
            case "load":
                return self._load(each.value, type)
            case "table":
                start, size = each.value
                index = self._call("smax", "i32", typed[0], (typed[0][0], self._literal(0, "i32")))
                last = typed[0][0], self._literal(size - 1, "i32")
                index = self._call("smin", "i32", (typed[0][0], index), last)
                base = f"getelementptr {_TYPES[type]}, ptr {self._frame(FRAME_TABLE)}, i64 {start}"
                return self._gather(self._line(base, self._entry), index, "i32", type)
            case "cast" if floats:
                return self._call("fptosi.sat", type, *typed, more="f64")
            case "cast":
                kind = "trunc" if source == "i64" else "zext" if source == "bool" else "sext"
                kind = ("uitofp" if source == "bool" else "sitofp") if type == "f64" else kind
                return self._line(f"{kind} {operands} to {own}")
            case "bits":
                return self._line(f"bitcast {operands} to {own}")
            case "min" | "max" if floats:
                # The first operand stays if either is no number.
                test = f"fcmp {'ogt' if op == 'min' else 'olt'} {operands}"
                choices = ", ".join(map(" ".join, typed[::-1]))
                return self._line(f"select {self._of('bool')} {self._line(test)}, {choices}")
            case "min" | "max":
                return self._call(f"s{op}", type, *typed)
            case "clz":
                return self._call("ctlz", type, *typed, ("i1", "false"))
            case "call":
                return self._call(each.value, type, *typed)
            case "select":
                return self._line(f"select {', '.join(map(' '.join, typed))}")
            case "lt" | "le" | "eq":
                test = f"fcmp o{op}" if floats else "icmp eq" if op == "eq" else f"icmp s{op}"
                return self._line(f"{test} {operands}")
        name = f"f{op}" if floats else {"shr": "ashr", "rem": "urem"}.get(op, op)
        return self._line(f"{name} {operands}")
