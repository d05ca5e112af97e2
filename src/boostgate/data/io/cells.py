"""The cells of a column of text, made ready to be surveyed and converted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.io import kernels
from boostgate.data.io.notations import ISO_DATE, POINT, TIME, WHOLE, WHOLE_POINT, Notation
from boostgate.data.io.table import PADDING
from boostgate.data.values import NO_NUMBER

# What exports write for "no value" in a column of text. Among numbers, all of NO_NUMBER count.
TEXT_MARKERS = ("NA", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_LONG = 1000
_STARTS_AS_ISO, _STARTS_AS_NUMBER = re.compile(rb"[12]\d{3}-\d\d-\d\d").match, re.compile(rb"[-.\d]").match
_IS_FRACTION = re.compile(rb"(-?0?\.\d*|.*\.(\d?|\d{3,}))[1-9]").fullmatch  # neither 1.234 nor 1.0
_TO_FLOAT, _TO_WHOLE = pc.CastOptions(POINT.type), pc.CastOptions(WHOLE.type)
_WHOLE_NAMES = (WHOLE.name, WHOLE_POINT.name, ".", ",")


class ColumnType(NamedTuple):
    notation: Notation | None = None  # None: text
    markers: Sequence[str] | None = None  # of missing text. None: it stays exactly as it is written
    century: int | None = None  # the first year that two digits can mean, if a date has such a year
    zone: str | None = None  # of times that state their offset


class PlainValues(NamedTuple):
    """Texts that Arrow's own cast reads, as it does most: no pattern need be tried on each."""

    values: pa.Array
    notations: Sequence[str]  # those that fit
    example: str = ""  # of digits with a leading zero, of a point that may divide thousands, or of a zone
    width: int = 0  # of whole numbers, if all have the same


class Cells:
    """One block of one column: its `texts`, only the distinct ones if there are `codes` that point at them.

    `values` are the texts without the markers of missing numbers. `typed` has a sheet's other cells.
    With `repeats`, each of the `raw` cells stands for so many.
    """

    def __init__(
        self,
        raw: pa.Array,
        missing: Sequence[str],
        typed: pa.Array | None = None,
        plain: PlainValues | None = None,
        repeats: np.ndarray | None = None,
    ) -> None:
        self.repeats = repeats
        self.raw, self.missing, self.typed, self.codes = raw, missing, typed, None
        if typed is not None:
            self.typed = pc.if_else(_without(raw, missing).is_valid(), typed, None)
            raw = _nulled(raw, typed.is_valid())
        self.texts = self.values = _without(raw, missing)
        self.plain = plain or _plain(self.texts)
        if self.plain is None and len(raw) > _LONG and _plain(_without(self.texts[:99], TEXT_MARKERS)):
            self.values = _without(self.texts, TEXT_MARKERS)
            self.plain = _plain(self.values)
        if self.plain is None:
            encoded = kernels.encode_texts(raw) or raw.dictionary_encode()
            self.codes = encoded.indices
            self.texts = _without(pc.utf8_trim(encoded.dictionary, PADDING), ("", *missing))
            self.values = _without(self.texts, list(NO_NUMBER), pc.ascii_lower(self.texts))
            self.plain = _plain(self.values)

    @property
    def n_values(self) -> int:
        if self.repeats is not None or (self.codes is not None and self.values.null_count):
            return self.count(np.flatnonzero(self.values.is_valid()))
        return len(self.raw) - (self.values if self.codes is None else self.codes).null_count

    def count(self, places: np.ndarray) -> int:
        """The cells that have the texts at these places."""
        if not len(places) or (self.codes is None and self.repeats is None):
            return len(places)
        return int(self._counts[places].sum())

    @cached_property
    def _counts(self) -> np.ndarray:
        if self.codes is None:
            return np.asarray(self.repeats)
        return np.bincount(self.code_array() + 1, self.repeats)[1:]

    def code_array(self) -> np.ndarray:
        """The codes, with -1 for an empty cell."""
        assert self.codes is not None
        return self.codes.fill_null(-1).to_numpy()

    def numbers(self, notation: Notation) -> np.ndarray:
        """The cells that are numbers in this notation, and NaN for the others."""
        if self.plain is not None and self.plain.values.type != TIME:
            values = self.plain.values
        else:
            values = notation.convert(
                _nulled(self.values, pa.array(~notation.fits(self.values.fill_null(""))))
            )
        values = values if self.codes is None else values.take(self.codes)
        if self.typed is not None and self.typed.type in (WHOLE.type, POINT.type):
            values = pc.coalesce(*(own.cast(POINT.type, safe=False) for own in (self.typed, values)))
        return values.to_numpy(zero_copy_only=False)

    def read_as(self, column_type: ColumnType, coded: bool = False) -> pa.Array:
        notation, markers, century, zone = column_type
        if notation is None and self.typed is not None:
            return Cells(self.raw, self.missing).read_as(column_type, coded)
        if notation is None:
            values = _without(self.texts, markers or ())
            if markers is not None and not joined(values)[0].isascii():
                # Not by Arrow, whose version 18 leaves accents decomposed.
                values = pa.array(
                    [text and normalize("NFC", text) for text in values.to_pylist()], pa.string()
                )
            if coded and self.codes is not None:
                return pa.DictionaryArray.from_arrays(self.codes, values, safe=False)
        elif self.plain is not None and self.plain.notations[0] == notation.name:
            values = self.plain.values
        elif self.plain is not None and notation is POINT:
            values = self.plain.values.cast(POINT.type, safe=False)
        else:
            values = notation.convert(self.values, *filter(None, [century]))
        values = values if self.codes is None else values.take(self.codes)
        if self.typed is not None:
            values = pc.coalesce(self.typed.cast(values.type, safe=False), values)
        return values.view(pa.timestamp("us", zone)) if zone else values


def _without(texts: pa.Array, markers: Sequence[str], keys: pa.Array | None = None) -> pa.Array:
    missing = pc.is_in(texts if keys is None else keys, pa.array(markers, pa.string())) if markers else None
    return _nulled(texts, missing) if missing is not None and missing.true_count else texts


def _nulled(texts: pa.Array, mask: pa.Array) -> pa.Array:
    """`if_else` would leave the bytes in place, where `joined` finds them."""
    return texts.filter(pc.if_else(mask, None, True), null_selection_behavior="emit_null")


def starts_with(texts: pa.Array, low: str, high: str) -> np.ndarray:
    """Whether each text's first character lies between two ASCII ones."""
    data, bounds = joined(texts)
    first = np.frombuffer(data or b"\0", np.uint8).take(bounds[:-1], mode="clip")
    return (first >= ord(low)) & (first <= ord(high)) & (bounds[1:] > bounds[:-1])


def joined(texts: pa.Array) -> tuple[bytes, np.ndarray]:
    """The texts end to end, and where each starts and the last one ends."""
    _, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return b"", np.zeros(len(texts) + 1, np.int32)
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return bytes(memoryview(data)[bounds[0] : bounds[-1]]), bounds - bounds[0] if bounds[0] else bounds


def _plain(texts: pa.Array) -> PlainValues | None:
    if len(texts) > _LONG and texts[:99].null_count < 99 and not _plain(texts[:99]):  # a cast is slow to fail
        return None
    data, bounds = joined(texts)
    try:
        if _STARTS_AS_ISO(data):
            zone = "UTC" if b"Z" in data or b"+" in data else None
            return PlainValues(texts.cast(pa.timestamp("us", zone)).view(TIME), [ISO_DATE.name], zone or "")
        # Of letters, Arrow reads only those of inf and nan as numbers, and hexadecimals.
        if not _STARTS_AS_NUMBER(data) or any(map(data.__contains__, b"nNxX")):
            return None
        if b"." in data or b"e" in data or b"E" in data:
            floats = kernels.parse_short_numbers(texts) or pc.call_function("cast", [texts], _TO_FLOAT)
            return _fractions(texts, floats, data, bounds)
        values = pc.call_function("cast", [texts], _TO_WHOLE)
    except pa.ArrowInvalid:
        return None
    widths = bounds[1:] - bounds[:-1]
    padded = (np.frombuffer(data, np.uint8).take(bounds[:-1], mode="clip") == ord("0")) & (widths > 1)
    at, width = padded.argmax(), int(widths.max())
    is_even = width * (len(texts) - texts.null_count) == len(data)
    return PlainValues(values, _WHOLE_NAMES, texts[at].as_py() if padded[at] else "", width * is_even)


def plain_together(columns: Sequence[pa.Array]) -> list[PlainValues | None]:
    """Short columns in one cast, as calls would cost more than cells. None where that can't tell."""
    n_rows, cells = len(columns[0]), pa.concat_arrays(columns)
    found = _plain(cells)
    if found is None or found.values.type == TIME or (found.values.type == WHOLE.type and found.example):
        return [None] * len(columns)
    parts = [found.values.slice(start, n_rows) for start in range(0, len(cells), n_rows)]
    if found.values.type == WHOLE.type:
        widths = np.diff(joined(cells)[1]).reshape(-1, n_rows)
        widest = widths.max(axis=1)
        widest *= ((widths == widest[:, None]) | (widths == 0)).all(axis=1)
        return [
            PlainValues(part, _WHOLE_NAMES, "", width)
            for part, width in zip(parts, widest.tolist(), strict=True)
        ]
    sizes = np.abs(found.values.to_numpy(zero_copy_only=False)).reshape(-1, n_rows)
    are_fractions = (sizes > np.floor(sizes)) & ((sizes < 1) | (sizes > 1000) | (sizes != sizes.round(3)))
    return [
        PlainValues(part, ["."]) if is_sure else None
        for part, is_sure in zip(parts, are_fractions.any(axis=1), strict=True)
    ]


def _fractions(texts: pa.Array, values: pa.Array, data: bytes, bounds: np.ndarray) -> PlainValues:
    if _IS_FRACTION(data[: bounds[1]]):  # one such cell rules the other notations out
        return PlainValues(values, ["."])
    sizes = np.abs(values.to_numpy(zero_copy_only=False))
    grouped = np.frombuffer(data, np.uint8).take(bounds[1:] - 4, mode="clip") == ord(".")
    grouped &= (bounds[1:] - bounds[:-1] > 4) & (sizes >= 1) & (sizes < 1000)
    if np.count_nonzero(grouped) == data.count(b".") > 0:
        example, names = texts[grouped.argmax()].as_py(), [".", ","]
    else:
        example, names = "", ["."] if b"." in data else [".", ","]
    is_whole = not ((sizes > np.floor(sizes)) | (sizes > 2**62)).any() and b"e" not in data.lower()
    return PlainValues(values, names + [WHOLE_POINT.name] * is_whole, example)
