"""What a user may say about a file. Whatever is left at None is detected."""

from __future__ import annotations

import codecs
import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from boostgate.errors import ParameterError, suggest

FORMATS = ("csv", "parquet", "arrow", "xlsx", "libsvm")
DATE_ORDERS = ("dmy", "mdy")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_PANDAS_NAMES = {"sep": "separator", "delimiter": "separator", "na_values": "missing", "label": "target"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: str | None = None
    separator: str | None = None
    quote: str = '"'  # empty: quotation marks are ordinary characters
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    missing: tuple[str, ...] | None = None
    date_order: str | None = None
    sheet: str | None = None
    query_file: str | os.PathLike[str] | None = None
    first_index: int | None = None  # the index that the first feature has in a libsvm file

    def __post_init__(self) -> None:
        for name, choices in (("format", FORMATS), ("decimal", (".", ",")), ("date_order", DATE_ORDERS)):
            if (value := getattr(self, name)) is not None and value not in choices:
                raise ParameterError(f"{name} is {value!r}. {suggest(value, choices)}")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not _is_mark(separator) or separator == self.quote:
                raise ParameterError(
                    f"separator is {separator!r}. Give one ASCII character, 'tab' or 'space'."
                )
            object.__setattr__(self, "separator", separator)
        if self.quote != "" and not _is_mark(self.quote):
            raise ParameterError(f"quote is {self.quote!r}. Give one ASCII character, or '' for none.")
        if self.header is not None and not isinstance(self.header, bool):
            raise ParameterError(
                f"header is {self.header!r}. Give True or False; skip_rows skips lines above it."
            )
        if self.skip_rows is not None and (type(self.skip_rows) is not int or self.skip_rows < 0):
            raise ParameterError(f"skip_rows is {self.skip_rows!r}. Give a number of lines, 0 or more.")
        if self.first_index not in (None, 0, 1):
            raise ParameterError(f"first_index is {self.first_index!r}. Give 0 or 1.")
        if self.missing is not None:
            words = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            object.__setattr__(self, "missing", tuple(str(word).strip() for word in words))
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError):
                raise ParameterError(
                    f"encoding is {self.encoding!r}. Give a name such as 'cp1252'."
                ) from None

    def also_missing(self, cells: tuple[str, ...] | None) -> ReadOptions:
        both = dict.fromkeys([*(cells or ()), *(self.missing or ())])
        return dataclasses.replace(self, missing=tuple(both)) if cells else self

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> ReadOptions:
        names = [field.name for field in dataclasses.fields(cls)]
        for name in keywords.keys() - names:
            hint = f"Use {_PANDAS_NAMES[name]!r}." if name in _PANDAS_NAMES else suggest(name, names)
            raise ParameterError(f"{name!r} is not an option for reading files. {hint}")
        return cls(**keywords)


def _is_mark(text: object) -> bool:
    return isinstance(text, str) and len(text) == 1 and text.isascii() and text not in "\r\n\0"
