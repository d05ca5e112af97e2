"""Hands a named tuple of arrays to kernels by one address.

Numba unpacks every array of an argument at each call from Python, and copies all their descriptors at each
call within a kernel. For a tree's state, some forty arrays, that costs more than a small node's own work.
`pin` writes the descriptors down once. A kernel reads a member where it uses it, with the same syntax.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox

T = TypeVar("T", bound=tuple[Any, ...])

_WORD = ir.IntType(64)


class PinnedType(types.Type):
    """Numba's type of a pinned tuple, whose own type is `members`. Its value is the descriptors' address."""

    def __init__(self, members: Any) -> None:
        self.members = members
        super().__init__(f"pinned({members})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "pinned", (self.members,)


class _Pinned:
    def __init__(self, members: Any) -> None:
        self.__dict__.update(zip(members._fields, members, strict=True))
        self._members, self._words = members, np.array(list(_describe(members)), np.int64)
        self._address, self._numba_type_ = self._words.ctypes.data, _pinned_type(_form_of(members))

    def __reduce__(self) -> tuple[Any, ...]:
        return pin, (self._members,)


def pin(members: T) -> T:
    """A stand-in for a named tuple of C-contiguous arrays, integers and further named tuples."""
    return cast(T, _Pinned(members))


def _describe(member: Any) -> Iterator[int]:
    """An array's address and shape, an integer itself, and a tuple's members in turn."""
    if isinstance(member, np.ndarray):
        yield member.ctypes.data
        yield from member.shape
    elif isinstance(member, tuple | _Pinned):
        for each in getattr(member, "_members", member):  # type: ignore[union-attr]
            yield from _describe(each)
    else:
        yield member


def _form_of(member: Any) -> Any:
    """All that its Numba type depends on. That is slow to make, and this is quick to look up."""
    member = getattr(member, "_members", member)
    if isinstance(member, np.ndarray):
        assert member.flags.c_contiguous
        return np.ndarray, member.dtype, member.ndim, member.flags.writeable
    return (type(member), *map(_form_of, member)) if isinstance(member, tuple) else int


@functools.cache
def _pinned_type(form: Any) -> PinnedType:
    return PinnedType(_type_of(form))


def _type_of(form: Any) -> Any:
    if form is int:
        return types.int64
    if form[0] is np.ndarray:
        return types.Array(from_dtype(form[1]), form[2], "C", readonly=not form[3])
    return types.BaseTuple.from_types([_type_of(each) for each in form[1:]], form[0])


def _n_words(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_n_words, kind))
    return 1 + kind.ndim if isinstance(kind, types.Array) else 1


@register_model(PinnedType)
class _PinnedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PinnedType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(PinnedType)
def _unbox(kind: PinnedType, pinned: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(pinned, "_address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, _WORD.as_pointer()))


@infer_getattr
class _Members(AttributeTemplate):
    key = PinnedType

    def generic_resolve(self, kind: PinnedType, name: str) -> Any:
        if name not in kind.members.fields:
            return None
        member = kind.members[kind.members.fields.index(name)]
        return PinnedType(member) if isinstance(member, types.BaseTuple) else member


@lower_getattr_generic(PinnedType)
def _read_member(context: Any, builder: Any, kind: PinnedType, words: Any, name: str) -> Any:
    position = kind.members.fields.index(name)
    member, first = kind.members[position], sum(map(_n_words, kind.members.types[:position]))
    if isinstance(member, types.BaseTuple):
        return builder.gep(words, [_WORD(first)])

    def read(number: int) -> Any:
        word = builder.load(builder.gep(words, [_WORD(first + number)]))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it may leave a loop
        return word

    if not isinstance(member, types.Array):
        return read(0)
    array, itemsize = (
        context.make_array(member)(context, builder),
        context.get_abi_sizeof(context.get_data_type(member.dtype)),
    )
    shape, strides = [read(1 + axis) for axis in range(member.ndim)], [_WORD(itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(read(0), array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()
