"""Which encoding a text file has, and reading it in blocks of whole lines."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from boostgate.data import limits
from boostgate.data.messages import warn
from boostgate.errors import DataError

BLOCK_CHARACTERS = 1 << 23

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_CURE = "Name its encoding with encoding= (--encoding), for example cp1250, cp1251, gbk or shift_jis."


def detect_encoding(path: Path, head: bytes, file_name: str) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if 2 * high.count(0) > len(high) and 20 * low.count(0) <= len(low):
            return encoding
    if 20 * len(re.findall(rb"[\x01-\x08\x0e-\x1a]", head)) > len(head):
        raise DataError("It is not text, Parquet, Arrow or xlsx. Export the table in one of these formats.")
    block = _first_block_that_is_not_utf8(path)
    if block is None:
        return "utf-8"
    if not _looks_western(block):
        raise DataError(f"It is neither UTF-8 nor Western European text. {_CURE}")
    warn(f"{file_name} is not UTF-8, and is read as Windows-1252. If that is wrong: {_CURE}")
    return "cp1252"


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The text without a byte-order mark, with every kind of line end as a newline."""
    try:
        with open(path, encoding=encoding) as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError as error:
        raise DataError(f"It is not valid {encoding} ({getattr(error, 'reason', error)}). {_CURE}") from None


def read_line(file: TextIO) -> str:
    line = file.readline(limits.MAX_LINE_BYTES + 1)
    if len(line) > limits.MAX_LINE_BYTES:
        raise DataError(f"A line is longer than the limit of {limits.MAX_LINE_BYTES:,} characters.")
    return line


def read_block(file: TextIO) -> str:
    """Whole lines, the last with its newline too. Empty at the end of the file."""
    block = file.read(BLOCK_CHARACTERS)
    if not block.endswith("\n"):
        block += read_line(file)
    return block if not block or block.endswith("\n") else block + "\n"


def _first_block_that_is_not_utf8(path: Path) -> bytes | None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with open(path, "rb") as file:
        while True:
            block = file.read(1 << 20)
            try:
                decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                return bytes(error.object)
            if not block:
                return None


def _looks_western(block: bytes) -> bool:
    """Accents stand alone among ASCII letters. Other scripts come in runs, and UTF-8 in valid pairs."""
    n_high = len(re.findall(rb"[\x80-\xff]", block))
    n_in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", block)))
    n_utf8 = sum(not character.isascii() for character in block.decode(errors="ignore"))
    return (
        4 * n_in_runs <= n_high and 10 * n_utf8 <= n_high and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", block)
    )
