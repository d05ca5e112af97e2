"""The two forms to which a column of any library is reduced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.data import values as single
from boostgate.data.messages import name_rows, shown
from boostgate.data.zones import NO_ZONE, zone_of
from boostgate.errors import DataError

if TYPE_CHECKING:  # Arrow is slow to import, and arrays and pandas frames do without it
    import pyarrow as pa

_EXACT_IN_FLOAT32 = 1 << 24


@dataclass(frozen=True)
class Numbers:
    """Booleans, integers or floats, which may be the user's own array. NaN is missing too."""

    values: np.ndarray
    missing: np.ndarray | None = None
    is_time: bool = False  # seconds since 1970
    form: str = ""  # see Feature
    zone: str | None = None  # likewise

    def __len__(self) -> int:
        return len(self.values)

    def write(self, out: np.ndarray) -> None:
        out[:] = self.values
        if self.missing is not None:
            out[self.missing] = np.nan

    def take(self, rows: np.ndarray) -> Numbers:
        return replace(
            self, values=self.values[rows], missing=None if self.missing is None else self.missing[rows]
        )

    def absent(self) -> np.ndarray:
        nan = np.isnan(self.values) if self.values.dtype.kind == "f" else np.zeros(len(self), bool)
        return nan if self.missing is None else nan | self.missing

    def as_levels(self) -> Levels:
        present = ~self.absent()
        distinct, inverse = np.unique(self.values[present], return_inverse=True)
        codes = np.full(len(self), -1, np.intp)
        codes[present] = inverse
        if self.is_time:
            distinct = np.round(distinct * 1e6).astype("M8[us]")
        return Levels(codes, distinct.tolist())


@dataclass(frozen=True)
class Levels:
    """Each row's position in a short list of values, or -1 where it has none."""

    codes: np.ndarray
    levels: Sequence[Any]
    order: Sequence[Any] = ()  # of an ordered category: all the values that it may have, from the lowest
    is_category: bool = False  # by its type, so that "7" is a name and no number

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> Levels:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> np.ndarray:
        """The rows of each level."""
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.levels) + 1)[1:]

    @classmethod
    def joined(cls, parts: Sequence[Levels]) -> Levels:
        """The rows of all the parts. A value may then be listed more than once."""
        firsts = np.cumsum([0, *(len(part.levels) for part in parts)])
        codes = [np.where(p.codes < 0, -1, p.codes + first) for p, first in zip(parts, firsts, strict=False)]
        return cls(np.concatenate(codes), [level for part in parts for level in part.levels])

    def used(self) -> list[Any]:
        """The levels that some row has."""
        seen = np.zeros(len(self.levels) + 1, bool)
        seen[self.codes[:2048]] = True
        if not seen[:-1].all():
            seen[self.codes[2048:]] = True
        return [self.levels[at] for at in np.flatnonzero(seen[:-1]).tolist()]

    def trimmed(self) -> Levels:
        """The same values, with no more levels than rows: a few rows of a frame come with all its levels."""
        if len(self.levels) <= len(self):
            return self
        present = np.unique(self.codes[self.codes >= 0])
        codes = np.where(self.codes < 0, -1, np.searchsorted(present, self.codes))
        return Levels(codes, [self.levels[at] for at in present.tolist()])


@dataclass(frozen=True)
class Mapped:
    """Levels with the float that each stands for; the table ends in NaN, where the code -1 lands."""

    codes: np.ndarray
    table: np.ndarray
    unseen: Levels | None = None

    def write(self, out: np.ndarray) -> None:
        self.table.astype(out.dtype).take(self.codes, out=out, mode="wrap")


Column = Numbers | Levels


def exact_in_float32(values: np.ndarray) -> bool:
    if values.dtype.itemsize <= 2 or values.dtype == np.float32 or values.size == 0:
        return True
    if values.dtype.kind in "iu":
        return bool(values.min() >= -_EXACT_IN_FLOAT32 and values.max() <= _EXACT_IN_FLOAT32)
    with np.errstate(over="ignore", under="ignore"):
        # Most columns of real measurements give themselves away in their first rows.
        return all(
            ((part.astype(np.float32) == part) | (part != part)).all() for part in (values[:64], values[64:])
        )


def from_array(array: np.ndarray) -> Column:
    """A 1-D NumPy array of any dtype."""
    mask = np.ma.getmaskarray(array) if type(array).__name__ == "MaskedArray" else None
    array = np.asarray(array)
    match array.dtype.kind:
        case "b" | "i" | "u" | "f":
            return Numbers(array, mask)
        case "M":
            return Numbers(single.array_seconds(array), mask, is_time=True, zone=NO_ZONE)
        case "m":
            return Numbers(single.array_seconds(array), mask)
        case "O" | "U" | "S" | "T":
            return from_objects((array if mask is None else np.ma.array(array, mask=mask)).tolist())
    raise DataError(
        f"Values of type {array.dtype} are not numbers, text or dates. Convert or leave them out."
    )


def from_objects(objects: Sequence[Any]) -> Column:
    """Python objects: numbers if all are numbers, times if all are dates, and otherwise levels."""
    positions: dict[Any, int] = {}
    try:
        codes = np.array([positions.setdefault(item, len(positions)) for item in objects], np.intp)
    except TypeError:
        single.plain(next(item for item in objects if item.__hash__ is None or isinstance(item, tuple)))
        raise
    return settle(Levels(codes, list(positions)))


def settle(column: Levels) -> Column:
    """Turn levels that are all numbers, or all dates, into numbers."""
    present = [level for level in column.levels if not single.is_missing(level)]
    whole = [int(level) for level in present if isinstance(level, int | np.integer | np.bool_)]
    low, high = min(whole, default=0), max(whole, default=0)
    if len(whole) == len(present) and ((low >= -(2**63) and high < 2**63) or (low >= 0 and high < 2**64)):
        are_truths = present and all(isinstance(level, bool | np.bool_) for level in present)
        dtype = bool if are_truths else np.int64 if high < 2**63 else np.uint64
        absent = [single.is_missing(level) for level in column.levels]
        table = np.array(
            [0 if gone else v for v, gone in zip(column.levels, absent, strict=True)] + [0], dtype
        )
        return Numbers(table[column.codes], np.array([*absent, True])[column.codes])
    if len(whole) == len(present) and min(abs(low), abs(high)) > 2**53:
        return column  # ids, which floats would merge
    for is_time, fits in ((False, single.is_number), (False, single.is_duration), (True, single.is_time)):
        if all(map(fits, present)):
            mapped = as_numbers(column, is_time)
            numbers = Numbers(mapped.table[mapped.codes], is_time=is_time)
            return zoned(numbers, zone_of(present)) if is_time else numbers
    return column


def zoned(times: Column, zone: str) -> Column:
    return replace(times, form="zoned" * bool(zone), zone=zone) if isinstance(times, Numbers) else times


def as_numbers(column: Levels, is_time: bool) -> Mapped:
    """Levels as the numbers or times that they hold or spell. Any other level that a row has is an error."""
    convert = single.as_time if is_time else single.as_number
    table = [convert(level) for level in column.levels]
    bad = np.array([number is None for number in table] + [False])
    if bad.any() and (rows := bad[column.codes]).any():
        first = int(rows.argmax())
        raise DataError(
            f"{name_rows(rows[: first + 1])} holds {shown(column.levels[column.codes[first]])}, which is not "
            f"{'an ISO date' if is_time else 'a number'}. Correct it, or leave it empty."
        )
    return Mapped(column.codes, np.array([*table, None], np.float64))


def is_text(kind: pa.DataType) -> bool:
    from pyarrow import types

    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    from pyarrow import types

    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def is_period(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.period"


def period_starts(periods: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow holds pandas' periods as ordinals, which mean another time at each frequency."""
    import pyarrow as pa

    starts = periods.type.to_pandas_dtype().__from_arrow__(periods).to_timestamp()
    return pa.array(np.asarray(starts, "M8[us]"), from_pandas=True)


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Column:
    import pyarrow as pa
    from pyarrow import types

    kind = array.type
    if isinstance(array, pa.ChunkedArray) and array.num_chunks < 2:
        array = array.chunk(0) if array.num_chunks else pa.nulls(0, kind)
    if types.is_floating(kind) or (types.is_integer(kind) and not array.null_count):
        return Numbers(_numpy(array))
    if types.is_dictionary(kind):
        return replace(_from_dictionary(array), is_category=True)
    if is_period(kind):
        return from_arrow(period_starts(array))
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return from_arrow(array.cast(pa.large_string() if is_text(kind) else pa.large_binary()))
    if is_text(kind) or types.is_binary(kind) or types.is_large_binary(kind):
        return _from_dictionary(array.dictionary_encode())
    if types.is_integer(kind) or types.is_boolean(kind):
        if not array.null_count:
            return Numbers(_numpy(array))
        return Numbers(_numpy(array.fill_null(pa.scalar(0).cast(kind))), _numpy(array.is_null()))
    if types.is_timestamp(kind) and kind.tz:
        return zoned(from_array(_numpy(array)), kind.tz)
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        return from_array(_numpy(array))
    if types.is_decimal(kind):
        # Through text, which rounds correctly, as float(Decimal) does. The direct cast does not.
        return from_arrow(array.cast(pa.large_string()).cast(pa.float64()))
    if types.is_time(kind):
        return from_arrow(array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")))
    if types.is_null(kind):
        return Numbers(np.full(len(array), np.nan, np.float32))
    if types.is_nested(kind) and not types.is_run_end_encoded(kind):
        raise DataError("it holds lists or records, not single values. Flatten it, or leave it out.")
    return from_objects(array.to_pylist())


def _numpy(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _from_dictionary(array: pa.Array | pa.ChunkedArray) -> Levels:
    import pyarrow as pa

    is_ordered = array.type.ordered
    if isinstance(array, pa.ChunkedArray):
        is_ordered &= all(chunk.dictionary.equals(array.chunk(0).dictionary) for chunk in array.chunks)
        if array.num_chunks > 1 and any(chunk.dictionary.null_count for chunk in array.chunks):
            array = array.cast(array.type.value_type).dictionary_encode()  # Arrow can't merge those
        if array.num_chunks > 1:  # the chunks' dictionaries together may outgrow a narrow index
            array = array.cast(pa.dictionary(pa.int32(), array.type.value_type))
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    codes = array.indices
    if array.null_count or not pa.types.is_signed_integer(codes.type):
        codes = codes.cast(pa.int64()).fill_null(-1)
    levels = array.dictionary.to_pylist()
    return Levels(_numpy(codes), levels, levels if is_ordered else ())
