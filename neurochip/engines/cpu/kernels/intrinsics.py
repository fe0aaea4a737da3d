"""The few machine operations that Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTES = ir.IntType(8).as_pointer()
_WORD = ir.IntType(64)


@intrinsic
def array_at(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    """A view of memory that something else owns."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        width = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[arguments[1]], strides=[width], itemsize=width, meminfo=None
        )
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), emit


@intrinsic
def on_stack(_: Any, dtype: Any) -> Any:
    """The address of room for one record, which the compiler knows to overlap nothing else."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Numba's own way would fill it with zeros.
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(ir.IntType(8), dtype.dtype.size))
        room.align = 64
        return builder.ptrtoint(room, _WORD)

    return types.int64(dtype), emit


@intrinsic
def arguments_never_overlap(_: Any) -> Any:
    """Promise that the calling function's records and arrays share no memory.

    Otherwise its loops are vectorised only behind tests for overlap, which are too cautious.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for argument in builder.function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")

    return types.void(), emit


@intrinsic
def interleave_the_loop_above(_: Any) -> Any:
    """Ask for two vectors at a time, since one is a long chain that leaves the processor idle."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        module, blocks = builder.module, builder.function.blocks
        hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(2)])
        for at, block in enumerate(blocks):
            if block.terminator and any(x in blocks[:at] for x in block.terminator.operands):
                loop = ir.MDValue(module, [], name=str(len(module.metadata)))
                loop.operands = loop, hint
                block.terminator.set_metadata("llvm.loop", loop)

    return types.void(), emit


@intrinsic
def call(_: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function at an address with three 64-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(_WORD, [_WORD] * 3)
        return builder.call(builder.inttoptr(arguments[0], shape.as_pointer()), arguments[1:])

    return types.int64(*[types.int64] * 4), emit


@intrinsic
def address_of(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(builder.gep(data, [arguments[1]]), _WORD)

    return types.int64(array, types.int64), emit


@intrinsic
def nonzero_lanes(_: Any, array: Any, index: Any) -> Any:
    """A bit for each of 64 numbers from this one on, set where any of the number's bits is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(array.dtype.bitwidth), 64)
        first = builder.gep(
            context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]]
        )
        words = builder.load(builder.bitcast(first, lanes.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", words, lanes(None)), _WORD)

    return types.uint64(array, types.int64), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [_BYTES, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], _BYTES), flag(0), flag(3), flag(1)])

    return types.void(types.int64), emit


@intrinsic
def publish(_: Any, address: Any, value: Any) -> Any:
    """Store a word, after everything that this thread has written so far."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.inttoptr(arguments[0], _WORD.as_pointer())
        builder.store_atomic(arguments[1], word, "release", 8)

    return types.void(types.int64, types.int64), emit


@intrinsic
def observe(_: Any, address: Any) -> Any:
    """Load a published word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], _WORD.as_pointer()), "acquire", 8)

    return types.int64(types.int64), emit


def bounded_sum(builder: Any, sums: Any, more: Any, most: Any) -> Any:
    """Emit a signed addition that stops at `most`, and does not wrap on its way there."""
    zero = more.type(None)
    room = builder.sub(most, builder.select(builder.icmp_signed(">", more, zero), more, zero))
    return builder.add(builder.select(builder.icmp_signed("<", sums, room), sums, room), more)


def spread(builder: Any, value: Any, vector: Any) -> Any:
    """Emit a vector of 32-bit lanes that all hold the low bits of a value."""
    word = builder.trunc(value, vector.element)
    first = builder.insert_element(vector(None), word, vector.element(0))
    return builder.shuffle_vector(first, first, vector(None))
