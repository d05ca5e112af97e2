"""Machine operations that Numba has no spelling for. They work on any CPU that it supports.

Indices are never negative here. Like any other, they are checked under NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import sys
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic as _numba_intrinsic

intrinsic: Any = _numba_intrinsic

LANES = 256  # bytes in one `select_bytes`; LLVM cuts them to the width of AVX2, AVX-512 or NEON

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_JOB = types.UniTuple(types.int64, 2)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, width: int = 1) -> Any:
    """The address of `width` items of a contiguous array."""
    view = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK and width:
        cgutils.do_boundscheck(context, builder, builder.add(index, _I64(width - 1)), view.nitems)
    return builder.gep(view.data, [index])


def _has_avx2(context: Any) -> bool:
    _, cpu, features = context.codegen().magic_tuple()
    return "+avx2" in features.split(",") or cpu in ("x86-64-v3", "x86-64-v4")


def _prefetch(array: Any, locality: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_pointer(context, builder, array, args[0], args[1], 0), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(locality), _I32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    return _prefetch(array, 3)


@intrinsic
def prefetch_far(typing_context: Any, array: Any, index: Any) -> Any:
    """Into the second-level cache only."""
    return _prefetch(array, 2)


@intrinsic(prefer_literal=True)
def stack_array(typing_context: Any, length: Any) -> Any:
    """So many int64, not initialised, until the calling function returns. `length` is a constant."""
    kind = types.Array(types.int64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, _I64, length.literal_value)
        data.align, array = 64, context.make_array(kind)(context, builder)
        shape = [_I64(length.literal_value)]
        context.populate_array(array, data=data, shape=shape, strides=[_I64(8)], itemsize=8, meminfo=None)
        return array._getvalue()

    return kind(length), generate


@intrinsic
def load_word(typing_context: Any, array: Any, index: Any) -> Any:
    """Eight bytes from any place of a uint8 array, the first one lowest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _pointer(context, builder, array, args[0], args[1], 8)
        return builder.load(builder.bitcast(address, _I64.as_pointer()), align=1)

    return types.int64(array, types.int64), generate


@intrinsic
def opaque(typing_context: Any, value: Any) -> Any:
    """The same integer, of which the compiler knows nothing: it can't make a branch of arithmetic on it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(_I64, [_I64]), "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), generate


@intrinsic
def add_to_cell(typing_context: Any, table: Any, cell: Any, addend: Any) -> Any:
    """Add an int64 to a table of one-word cells, or a pair of them, at once, to one of two-word cells."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, index, value = args
        if isinstance(addend, types.Integer):
            address = _pointer(context, builder, table, array, index)
        else:
            pair = ir.Constant(ir.VectorType(_I64, 2), ir.Undefined)
            for lane in range(2):
                pair = builder.insert_element(pair, builder.extract_value(value, lane), _I32(lane))
            address = _pointer(context, builder, table, array, builder.shl(index, _I64(1)), 2)
            address, value = builder.bitcast(address, pair.type.as_pointer()), pair
        builder.store(builder.add(builder.load(address, align=8), value), address, align=8)
        return context.get_dummy_value()

    return types.void(table, types.int64, addend), generate


@intrinsic
def select_bytes(typing_context: Any, lanes: Any, rows: Any, test: Any) -> Any:
    """With `rows = (out, key, low, high)` of a uint8 array LANES wide, and `test = (add, mask, limit)`:

    `out = where((key + add) & mask <= limit, low, high)`, where the addition wraps.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), LANES)
        blank = ir.Constant(vector, ir.Undefined)

        def row(number: Any) -> Any:
            start = builder.mul(builder.zext(number, _I64), _I64(LANES))
            address = _pointer(context, builder, lanes, args[0], start, LANES)
            return builder.bitcast(address, vector.as_pointer())

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(blank, byte, _I32(0))
            return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_I32, LANES), None))

        out, *inputs = map(row, cgutils.unpack_tuple(builder, args[1]))
        key, low, high = (builder.load(address, align=1) for address in inputs)
        add, mask, limit = map(repeated, cgutils.unpack_tuple(builder, args[2]))
        is_low = builder.icmp_unsigned("<=", builder.and_(builder.add(key, add), mask), limit)
        builder.store(builder.select(is_low, low, high), out, align=1)
        return context.get_dummy_value()

    return types.void(lanes, types.UniTuple(types.uint32, 4), types.UniTuple(types.uint8, 3)), generate


@intrinsic
def store_permuted(
    typing_context: Any, out: Any, places: Any, source: Any, at: Any, orders: Any, which: Any
) -> Any:
    """Store `source[at:][orders[which]]`, eight uint32, at both `places` of `out`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I32, 8)

        def eight(argument: int, index: Any) -> Any:
            address = _pointer(context, builder, signature.args[argument], args[argument], index, 8)
            return builder.bitcast(address, vector.as_pointer())

        items = builder.load(eight(2, args[3]), align=4)
        order = builder.load(eight(4, builder.shl(args[5], _I64(3))), align=4)
        if _has_avx2(context):
            kind = ir.FunctionType(vector, [vector, vector])
            permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd")
            permuted = builder.call(permute, [items, order])
        else:
            permuted = ir.Constant(vector, ir.Undefined)
            for lane in map(_I32, range(8)):
                item = builder.extract_element(items, builder.extract_element(order, lane))
                permuted = builder.insert_element(permuted, item, lane)
        for place in cgutils.unpack_tuple(builder, args[1]):
            builder.store(permuted, eight(0, place), align=4)
        return context.get_dummy_value()

    return types.void(out, types.UniTuple(types.int64, 2), source, types.int64, orders, types.int64), generate


@intrinsic
def clear_by_table(typing_context: Any, out: Any, places: Any, table: Any, first: Any) -> Any:
    """`out &= table[places]` for those of LANES uint8 `places` that are among the 16 from `first` on.

    Returns False, and does nothing, on a CPU that can't shuffle bytes so.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _has_avx2(context):
            return cgutils.false_bit
        byte = ir.IntType(8)
        vector, order = ir.VectorType(byte, 32), ir.VectorType(_I32, 32)

        def address(argument: int, index: Any, n: int = 32) -> Any:
            pointer = _pointer(context, builder, signature.args[argument], args[argument], index, n)
            return builder.bitcast(pointer, ir.VectorType(byte, n).as_pointer())

        def call(name: str, *values: Any) -> Any:
            kind = ir.FunctionType(vector, [vector, vector])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        part = builder.not_(builder.load(address(2, args[3], 16), align=1))
        part = builder.shuffle_vector(part, part, order([*range(16)] * 2))
        start = builder.insert_element(vector(None), builder.trunc(args[3], byte), _I32(0))
        start = builder.shuffle_vector(start, start, order(None))
        for at in map(_I64, range(0, LANES, 32)):
            # The sum saturates for any other place, whose top bit then makes the shuffle give 0.
            own = builder.sub(builder.load(address(1, at), align=1), start)
            found = call("llvm.x86.avx2.pshuf.b", part, call("llvm.uadd.sat.v32i8", own, vector([0x70] * 32)))
            builder.store(
                builder.and_(builder.load(address(0, at), align=1), builder.not_(found)), address(0, at), 1
            )
        return cgutils.true_bit

    return types.boolean(out, places, table, types.int64), generate


def _bit_cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(source), generate


@intrinsic
def bits_of(typing_context: Any, value: Any) -> Any:
    return _bit_cast(types.float64, types.int64)


@intrinsic
def float64_from_bits(typing_context: Any, bits: Any) -> Any:
    return _bit_cast(types.int64, types.float64)


@intrinsic
def float32_from_bits(typing_context: Any, bits: Any) -> Any:
    return _bit_cast(types.uint32, types.float32)


def _atomic_update(operation: str, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _pointer(context, builder, array, args[0], args[1])
        return builder.atomic_rmw(operation, address, args[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), generate


@intrinsic
def atomic_add(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Returns the value before."""
    return _atomic_update("add", array)


@intrinsic
def atomic_max(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Returns the value before."""
    return _atomic_update("max", array)


@intrinsic
def atomic_load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_pointer(context, builder, array, args[0], args[1]), "acquire", 8)

    return types.int64(array, types.int64), generate


def binder_of(function: Any) -> Any:
    """Makes a job of a compiled `function(index, thread, *arguments)`, for `call_bound`.

    A job is two addresses: of the code, and of the arguments. These lie on the stack of the function that
    made the job, which therefore must not return before the job has ended.
    """

    def bind(typing_context: Any, *arguments: Any) -> Any:
        callee, bundle = typing_context.resolve_value_type(function), types.StarArgTuple.from_types(arguments)
        call = callee.get_call_type(typing_context, (types.int64, types.int64, *arguments), {})

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            stored = cgutils.alloca_once_value(builder, args[0])
            code = ir.Function(builder.module, _job_type(context), builder.module.get_unique_name("job"))
            code.linkage, inside = "internal", ir.IRBuilder(code.append_basic_block())
            index, thread, address = context.call_conv.get_arguments(code)
            loaded = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(address, stored.type)))
            context.get_function(callee, call)(inside, [index, thread, *loaded])
            context.call_conv.return_native_none(inside)
            return context.make_tuple(
                builder, _JOB, [builder.ptrtoint(each, _I64) for each in (code, stored)]
            )

        return _JOB(bundle), generate

    return intrinsic(bind)


def _job_type(context: Any) -> Any:
    return context.call_conv.get_function_type(types.none, [types.int64] * 3)


@intrinsic
def call_bound(typing_context: Any, job: Any, index: Any, thread: Any) -> Any:
    """Returns whether the job's function ended without an exception."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, arguments = cgutils.unpack_tuple(builder, args[0])
        code = builder.inttoptr(address, _job_type(context).as_pointer())
        values = [*args[1:], arguments]
        status, _ = context.call_conv.call_function(builder, code, types.none, [types.int64] * 3, values)
        return status.is_ok

    return types.boolean(_JOB, types.int64, types.int64), generate


yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
