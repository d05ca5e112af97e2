"""Short vectors of a fixed length, for kernels whose loops the compiler would not vectorise well by itself.

    x = load(values, i, 8)                      # eight lanes
    store(out, i, where(x > 0, x * x, 0.0))     # operators work lane by lane, and scalars are repeated

They are LLVM's vectors, which it cuts to the registers of AVX2, AVX-512 or NEON, so a kernel is written once
and has the same result on any CPU. Unlike in the rest of Numba, lanes keep their type: uint8 + 1 wraps round.
Indices are never negative, and are checked under NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from boostgate.runtime.intrinsics import address_of, cpu_has, intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
# In a float64 of this size, the low bits of the mantissa are an integer of up to 51 bits and its sign.
MAGIC = 1.5 * 2.0**52
MAGIC_BITS = 0x4338000000000000


class Vector(types.Type):
    """Numba's type of `count` lanes of `dtype`. A comparison gives boolean lanes: a mask."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def _shuffled(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    lanes = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = context.get_value_type(wanted)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, wanted.dtype), _I32(0))
    return _shuffled(builder, first, blank, [0] * wanted.count)


def _call(builder: Any, name: str, returned: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returned, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _suffix(kind: Vector) -> str:
    return f"v{kind.count}{'f' if isinstance(kind.dtype, types.Float) else 'i'}{kind.dtype.bitwidth}"


def _common(*operands: Any) -> Vector | None:
    """The one type of vector among the operands, whose others are scalars."""
    vectors = {each for each in operands if not isinstance(each, types.Number | types.Boolean)}
    return vectors.pop() if len(vectors) == 1 and isinstance(next(iter(vectors)), Vector) else None


def _define(name: str, emit: Callable[[Any, Any, Any, Any], Any], compares: bool = False) -> None:
    """Give vectors the operator of that name. `emit(builder, lane type, left, right)` writes its code."""

    def result(left: Any, right: Any) -> Vector | None:
        kind = _common(left, right)
        return kind and (Vector(types.boolean, kind.count) if compares else kind)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _common(*signature.args)
        assert kind is not None
        operands = [
            _as_vector(context, builder, *each, kind) for each in zip(args, signature.args, strict=True)
        ]
        return emit(builder, kind.dtype, *operands)

    for spelling in [f"__{name}__"] + [f"__i{name}__"] * (not compares):
        function = getattr(operator, spelling)
        type_callable(function)(lambda context: result)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *operands)(generate)


def _arithmetic(for_signed: str, for_unsigned: str, for_floats: str) -> Callable[[Any, Any, Any, Any], Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        for_integers = for_signed if getattr(dtype, "signed", False) else for_unsigned
        return getattr(builder, for_floats if isinstance(dtype, types.Float) else for_integers)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[[Any, Any, Any, Any], Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)

    return emit


for _name, _instructions in {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": ("", "", "fdiv"),
    "and": ("and_", "and_", ""),
    "or": ("or_", "or_", ""),
    "xor": ("xor", "xor", ""),
    "lshift": ("shl", "shl", ""),
    "rshift": ("ashr", "lshr", ""),
}.items():
    _define(_name, _arithmetic(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(_name, _comparison(_symbol), compares=True)


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` items of a contiguous array from `index` on. `count` is a constant, as everywhere here."""
    kind = Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, array, args[0], args[1], kind.count)
        return builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()), align=1)

    return kind(array, types.int64, count), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, array, args[0], args[1], vector.count)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, Vector(array.dtype, vector.count)), generate


@intrinsic(prefer_literal=True)
def repeat(typing_context: Any, value: Any, count: Any) -> Any:
    kind = Vector(types.unliteral(value), count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], kind.dtype, kind)

    return kind(kind.dtype, count), generate


@intrinsic(prefer_literal=True)
def lane_numbers(typing_context: Any, dtype: Any, count: Any) -> Any:
    """0, 1, 2, ..."""
    kind = Vector(dtype.instance_type, count.literal_value)
    return kind(dtype, count), lambda context, *_: context.get_value_type(kind)(list(range(kind.count)))


@intrinsic
def lane(typing_context: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def with_lane(typing_context: Any, vector: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return vector(vector, types.int64, vector.dtype), generate


@intrinsic
def where(typing_context: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As in NumPy. One of the last two may be a scalar."""
    kind: Any = _common(chosen, otherwise)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = (_as_vector(context, builder, args[at], signature.args[at], kind) for at in (1, 2))
        return builder.select(args[0], first, second)

    return kind(mask, chosen, otherwise), generate


@intrinsic
def mask_bits(typing_context: Any, mask: Any) -> Any:
    """An integer with a bit for each lane, the first one lowest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), _I64)

    return types.int64(mask), generate


@intrinsic
def view_as(typing_context: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, as lanes of another type."""
    lanes = dtype.instance_type
    kind = Vector(lanes, vector.count * vector.dtype.bitwidth // lanes.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(kind))

    return kind(vector, dtype), generate


@intrinsic
def convert(typing_context: Any, vector: Any, dtype: Any) -> Any:
    """The same numbers in another type. Floats are truncated. Between int64 and float64, under 2**51."""
    source, target = vector.dtype, dtype.instance_type
    kind = Vector(target, vector.count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, wanted = args[0], context.get_value_type(kind)
        if source == target:
            return value
        if {source, target} == {types.int64, types.float64} and not cpu_has(context, "avx512dq"):
            return _convert_by_magic(builder, value, vector.count, to_float=target == types.float64)
        is_wider = target.bitwidth > source.bitwidth
        if isinstance(source, types.Float) and isinstance(target, types.Float):
            return (builder.fpext if is_wider else builder.fptrunc)(value, wanted)
        if isinstance(source, types.Float):
            return builder.fptosi(value, wanted)
        if isinstance(target, types.Float):
            return builder.sitofp(value, wanted)
        return ((builder.sext if source.signed else builder.zext) if is_wider else builder.trunc)(
            value, wanted
        )

    return kind(vector, dtype), generate


def _convert_by_magic(builder: Any, value: Any, count: int, to_float: bool) -> Any:
    """AVX2 has no instruction for it."""
    floats, integers = ir.VectorType(ir.DoubleType(), count), ir.VectorType(_I64, count)
    magic, magic_bits = floats([MAGIC] * count), integers([MAGIC_BITS] * count)
    if to_float:
        return builder.fsub(builder.bitcast(builder.add(value, magic_bits), floats), magic)
    whole = _call(builder, f"llvm.trunc.v{count}f64", floats, value)
    return builder.sub(builder.bitcast(builder.fadd(whole, magic), integers), magic_bits)


@intrinsic
def square_root(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.sqrt.{_suffix(vector)}", args[0].type, args[0])

    return vector(vector), generate


def _reduction(operation: str) -> Any:
    def reduce(typing_context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call(
                builder, f"llvm.vector.reduce.{operation}.{_suffix(vector)}", args[0].type.element, *args
            )

        return vector.dtype(vector), generate

    return intrinsic(reduce)


# Of signed integer lanes.
sum_of_lanes, greatest_lane = _reduction("add"), _reduction("smax")


def shuffler(order: Iterable[int]) -> Any:
    """A function of two vectors that returns these of their lanes, counted through both."""
    lanes = list(order)

    def shuffle(typing_context: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _shuffled(builder, args[0], args[1], lanes)

        return Vector(first.dtype, len(lanes))(first, first), generate

    return intrinsic(shuffle)


def _take_lane_by_lane(builder: Any, table: Any, places: Any) -> Any:
    taken = ir.VectorType(table.type.element, places.type.count)(ir.Undefined)
    for number in map(_I32, range(places.type.count)):
        place = builder.and_(
            builder.extract_element(places, number), places.type.element(table.type.count - 1)
        )
        taken = builder.insert_element(taken, builder.extract_element(table, place), number)
    return taken


@intrinsic
def permute(typing_context: Any, vector: Any, order: Any) -> Any:
    """`vector[order]`, for eight lanes of 32 bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if cpu_has(context, "avx2"):
            return _call(builder, "llvm.x86.avx2.permd", args[0].type, *args)
        return _take_lane_by_lane(builder, *args)

    return vector(vector, order), generate


def _is_arm(context: Any) -> bool:
    return context.codegen().magic_tuple()[0].startswith(("aarch64", "arm64"))


def _look_up_on_arm(builder: Any, table: Any, places: Any) -> Any:
    """NEON's instruction takes 16 places, and gives 0 for any from 16 on."""
    count = places.type.count
    places = builder.and_(places, places.type([0x8F - 256] * count))
    sixteens = [_shuffled(builder, places, places, range(at, at + 16)) for at in range(0, count, 16)]
    found = [_call(builder, "llvm.aarch64.neon.tbl1.v16i8", table.type, table, own) for own in sixteens]
    return _shuffled(builder, found[0], found[-1], range(count))


@intrinsic
def look_up(typing_context: Any, table: Any, places: Any) -> Any:
    """`table[places & 15]` of 16 bytes, or 0 where a place is 128 or more. There are 16 or 32 places."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[1].type
        if cpu_has(context, "avx2"):
            name = {16: "llvm.x86.ssse3.pshuf.b.128", 32: "llvm.x86.avx2.pshuf.b"}[kind.count]
            repeated = _shuffled(builder, args[0], args[0], [at % 16 for at in range(kind.count)])
            return _call(builder, name, kind, repeated, args[1])
        if _is_arm(context):
            return _look_up_on_arm(builder, *args)
        is_beyond = builder.icmp_signed("<", args[1], kind(None))
        return builder.select(is_beyond, kind(None), _take_lane_by_lane(builder, *args))

    return places(table, places), generate
