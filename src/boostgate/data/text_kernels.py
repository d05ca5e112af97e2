"""The compiled part of `io/kernels.py`, over plain arrays. It stands apart, as the build has no Arrow.

Arrow's parser and its hash table branch on every byte and cell. These find the separators of 64 bytes at
once, as a mask of bits (Langdale and Lemire, "Parsing gigabytes of JSON per second", 2019), and handle text
as words of eight bytes, the length of most cells.
"""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from boostgate.runtime.jit import bare_kernel, inline

_NEWLINE, _MINUS, _POINT, _ZERO = b"\n-.0"
WORD = 8
_ONES = 0x0101010101010101  # in each byte of a word
MAX_LEVELS = 1 << 12  # so that the table stays in the fastest caches
TABLE_BITS = 14
_MIX = 0x2545F4914F6CDD1D  # an odd number with well-spread bits


@inline
def _marks(word: np.uint64, byte: int) -> np.uint64:
    """A bit for each of a word's bytes: whether it is this one."""
    other, low = word ^ np.uint64(_ONES * byte), np.uint64(_ONES * 0x7F)
    are_equal = ~((other & low) + low | other | low) >> np.uint64(7)
    return are_equal * np.uint64(0x0102040810204080) >> np.uint64(56)


@bare_kernel
def find_cells(words: np.ndarray, separator: int, quote: int, ends: np.ndarray) -> tuple[int, int]:
    """The numbers of cells and of quotation marks. `ends` gets the places of the unquoted separators."""
    u, n_cells, n_quotes = np.uint64, 0, 0
    is_open = u(0)  # all ones within a quotation
    for first in range(0, len(words), 8):
        dividers, quoted = u(0), u(0)
        for at in range(8):
            word = words[u(first + at)]
            dividers |= (_marks(word, separator) | _marks(word, _NEWLINE)) << u(8 * at)
            quoted |= _marks(word, quote) << u(8 * at)
        left = quoted
        while left:
            left, n_quotes = left & (left - u(1)), n_quotes + 1
        for step in (1, 2, 4, 8, 16, 32):  # each bit becomes the parity of those up to it
            quoted ^= quoted << u(step)
        dividers &= ~(quoted ^ is_open)
        is_open = u(0) - u(n_quotes & 1)
        while dividers:
            ends[u(n_cells)] = WORD * first + np.int64(trailing_zeros(dividers))
            dividers, n_cells = dividers & (dividers - u(1)), n_cells + 1
    return n_cells, n_quotes


@bare_kernel
def measure_cells(data: np.ndarray, quote: int, ends: np.ndarray, n_quotes: int, sizes: np.ndarray) -> int:
    """The number of rows; -1 if one is uneven, or a quotation mark does anything but enclose a cell."""
    n_rows, start, cell = len(ends) // len(sizes), 0, 0
    for _ in range(n_rows):
        for column in range(len(sizes)):
            end = ends[np.uint64(cell)]
            if (data[np.uint64(end)] == _NEWLINE) != (column == len(sizes) - 1):
                return -1
            if data[np.uint64(start)] == quote:
                if data[end - 1] != quote:
                    return -1
                n_quotes, start = n_quotes - 2, start + 2
            sizes[column] += end - start
            start, cell = end + 1, cell + 1
    return n_rows if start == len(data) and not n_quotes else -1


@bare_kernel
def copy_cells(
    data: np.ndarray,
    words: np.ndarray,
    quote: int,
    ends: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
    valid: np.ndarray,
) -> None:
    n_columns, n_rows = offsets.shape[0], offsets.shape[1] - 1
    for first_row in range(0, n_rows, 64):  # so many rows stay in the cache while each column is copied
        for column in range(n_columns):
            place = np.int64(offsets[column, first_row])
            for row in range(first_row, min(first_row + 64, n_rows)):
                cell = row * n_columns + column
                start = ends[np.uint64(cell - 1)] + 1 if cell else 0
                is_quoted = data[np.uint64(start)] == quote
                size, start = ends[np.uint64(cell)] - start - 2 * is_quoted, start + is_quoted
                out[np.uint64(place)] = words[np.uint64(start)]
                done = WORD
                while done < size:
                    out[np.uint64(place + done)] = words[np.uint64(start + done)]
                    done += WORD
                if size == 0:
                    bit = column * (n_rows + 1) + row
                    valid[bit >> 3] &= ~(1 << (bit & 7))
                place += size
                offsets[column, np.uint64(row + 1)] = place


@inline
def _word(words: np.ndarray, start: int, size: int) -> np.uint64:
    """The first bytes of a text, up to eight and at least one."""
    return words[np.uint64(start)] << np.uint64(8 * (WORD - min(size, WORD)))


@bare_kernel
def code_cells(
    words: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    firsts: np.ndarray,
    codes: np.ndarray,
) -> int:
    """The number of distinct texts, or -1 if they are too many. An empty text has the code -1."""
    n_levels = 0
    for row in range(len(codes)):
        start = np.int64(bounds[row])
        size = bounds[row + 1] - start
        if size == 0:
            codes[row] = -1
            continue
        # The first and the last word are all of a text of up to 16 bytes.
        head, tail = _word(words, start, size), _word(words, start + max(0, size - WORD), size)
        mixed = ((head * np.uint64(_MIX) >> np.uint64(29)) ^ tail ^ np.uint64(size)) * np.uint64(_MIX)
        slot = np.int64(mixed >> np.uint64(64 - TABLE_BITS))
        for _ in range(64):
            code = table[slot]
            if code < 0:
                if n_levels == MAX_LEVELS:
                    return -1
                table[slot] = code = n_levels
                keys[code, 0], keys[code, 1], firsts[code] = head, tail, row
                n_levels += 1
                break
            other = np.int64(bounds[firsts[code]])
            is_same = (
                (keys[code, 0] == head) & (keys[code, 1] == tail) & (bounds[firsts[code] + 1] - other == size)
            )
            done = WORD
            while is_same and done < size - WORD:
                is_same, done = words[start + done] == words[other + done], done + WORD
            if is_same:
                break
            slot = (slot + 1) & (len(table) - 1)
        else:
            return -1  # many texts differ only in their middle
        codes[row] = code
    return n_levels


@bare_kernel
def parse_cells(
    data: np.ndarray, words: np.ndarray, bounds: np.ndarray, powers: np.ndarray, values: np.ndarray
) -> bool:
    """All digits of a word at once, as in Lemire's "Number parsing at a gigabyte per second" (2021)."""
    u, ones = np.uint64, np.uint64(_ONES)
    for row in range(len(values)):
        start, end = np.int64(bounds[row]), np.int64(bounds[row + 1])
        if start == end:
            values[row] = np.nan
            continue
        is_negative = data[u(start)] == _MINUS
        size = end - start - is_negative
        if not 0 < size <= WORD:
            return False
        # Each byte becomes its digit, with the last one highest. Of digits and a point, only it has bit 4.
        digits = (words[u(start + is_negative)] ^ ones * u(_ZERO)) << u(8 * (WORD - size))
        point = (digits >> u(4)) & ones
        before = point - u(point != 0)  # a mask of the bytes before the point
        is_point = (digits & point * u(255) == point * u(_POINT ^ _ZERO)) & (point & before == 0)
        digits = (digits & before) << u(8) | digits & ~(before | point * u(255))
        if not is_point or (digits | digits + ones * u(6)) & ones * u(0xF0) or (size == 1 and point):
            return False
        digits = (digits * u(10) + (digits >> u(8))) & u(0x00FF00FF00FF00FF)
        digits = (digits * u(100) + (digits >> u(16))) & u(0x0000FFFF0000FFFF)
        digits = (digits * u(10_000) + (digits >> u(32))) & u(0xFFFFFFFF)
        n_decimals = (point * u(0x0706050403020100)) >> u(56)
        values[row] = (1 - 2 * is_negative) * (np.int64(digits) / powers[n_decimals])
    return True
