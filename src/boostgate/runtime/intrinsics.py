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

from boostgate.runtime.cache import LEVELS

intrinsic: Any = _numba_intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_JOB = types.UniTuple(types.int64, 2)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any, width: int = 1) -> Any:
    """The address of `width` items of a contiguous array."""
    view = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK and width:
        cgutils.do_boundscheck(context, builder, builder.add(index, _I64(width - 1)), view.nitems)
    return builder.gep(view.data, [index])


def cpu_has(context: Any, feature: str) -> bool:
    """Whether the CPU that is compiled for has this feature."""
    _, cpu, features = context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",") or feature in LEVELS.get(cpu, "").split()


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask for an item's cache line. The index may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(address_of(context, builder, array, args[0], args[1], 0), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # to read, into all caches, as data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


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
        address = address_of(context, builder, array, args[0], args[1], 8)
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
    """Add an int64 to a table of one-word cells, or a tuple or vector of two to one of two-word cells."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, index, value = args
        if isinstance(addend, types.Integer):
            address = address_of(context, builder, table, array, index)
        else:
            pair = value
            if isinstance(addend, types.BaseTuple):
                pair = ir.Constant(ir.VectorType(_I64, 2), ir.Undefined)
                for lane in range(2):
                    pair = builder.insert_element(pair, builder.extract_value(value, lane), _I32(lane))
            address = address_of(context, builder, table, array, builder.shl(index, _I64(1)), 2)
            address, value = builder.bitcast(address, pair.type.as_pointer()), pair
        builder.store(builder.add(builder.load(address, align=8), value), address, align=8)
        return context.get_dummy_value()

    return types.void(table, types.int64, addend), generate


@intrinsic
def spin_hint(typing_context: Any) -> Any:
    """Says that this loop only waits, so that the core's other thread gets its share. Some 30 ns on x86."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if cpu_has(context, "avx2"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest bit that is set. There must be one."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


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
        address = address_of(context, builder, array, args[0], args[1])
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
        return builder.load_atomic(address_of(context, builder, array, args[0], args[1]), "acquire", 8)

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
