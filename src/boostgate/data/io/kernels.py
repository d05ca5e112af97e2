"""Compiled short cuts for large, regular CSV files. Each gives what Arrow would, or None to let it work."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from boostgate.data.text_kernels import (
    MAX_LEVELS,
    TABLE_BITS,
    WORD,
    code_cells,
    copy_cells,
    find_cells,
    measure_cells,
    parse_cells,
)
from boostgate.runtime.jit import read_only

# On less, loading the kernels costs more than they save.
_FEWEST_BYTES, _FEWEST_CELLS = 1 << 20, 20_000
_POWERS = 10.0 ** np.arange(WORD)  # exact, as eight digits are, so that one division rounds correctly


def split_rows(text: bytes, separator: str, quote: str, n_columns: int) -> list[pa.Array] | None:
    """The columns of whole lines, with null for an empty cell. Every line must have all its cells."""
    if len(text) < _FEWEST_BYTES:
        return None
    data = _array(len(text) // 64 * 64 + 128, np.uint8)
    data[: len(text)], data[len(text) :] = np.frombuffer(text, np.uint8), 0
    ends, sizes = _array(len(text) + 1, np.int32), np.full(n_columns, WORD, np.int64)
    mark = ord(quote) if quote else 0xFF  # which UTF-8 never has
    n_cells, n_quotes = find_cells(data.view("<u8"), ord(separator), mark, ends)
    n_rows = measure_cells(data[: len(text)], mark, ends[:n_cells], n_quotes, sizes)
    if n_rows <= 0:
        return None
    # One array holds all columns. After each comes a spare cell, into which a whole word may spill.
    out, offsets = (
        _array(sizes.sum(), np.uint8),
        _array(n_columns * (n_rows + 1), np.int32).reshape(n_columns, -1),
    )
    offsets[:, 0] = sizes.cumsum() - sizes
    valid = np.full(offsets.size // 8 + 1, 255, np.uint8)
    copy_cells(data, _words(data), mark, ends, offsets, _words(out), valid)
    cells = pa.Array.from_buffers(pa.string(), offsets.size - 1, [*map(pa.py_buffer, (valid, offsets, out))])
    return [cells.slice(at * (n_rows + 1), n_rows) for at in range(n_columns)]


def encode_texts(texts: pa.Array) -> pa.DictionaryArray | None:
    """`dictionary_encode`, for up to a few thousand distinct texts. An empty one becomes null."""
    if len(texts) < _FEWEST_CELLS:
        return None
    data, bounds = _buffers(texts)
    codes, firsts = _array(len(texts), np.int32), np.empty(MAX_LEVELS, np.int64)
    table = np.full(1 << TABLE_BITS, -1, np.int32)
    n_levels = code_cells(_words(data), bounds, table, np.empty((MAX_LEVELS, 2), np.uint64), firsts, codes)
    if n_levels < 0:
        return None
    indices = pa.array(codes, mask=codes < 0) if codes.min() < 0 else pa.array(codes)
    return pa.DictionaryArray.from_arrays(indices, texts.take(firsts[:n_levels]), safe=False)


def _buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes, with room to read a word from the last, and each text's bounds. A null must be empty."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    padded = _array(bounds[-1] - bounds[0] + WORD, np.uint8)
    padded[:-WORD] = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return padded, read_only(bounds - bounds[0] if bounds[0] else bounds)


def _array(size: int, dtype: type) -> np.ndarray:
    """From Arrow's pool, which keeps its pages. NumPy's would be mapped anew, at half the cost of parsing."""
    return np.frombuffer(pa.allocate_buffer(int(size) * np.dtype(dtype).itemsize), dtype)


def _words(data: np.ndarray) -> np.ndarray:
    """The eight bytes from each place on, as overlapping numbers."""
    return np.ndarray(len(data) - WORD + 1, "<u8", data, strides=(1,))


def parse_short_numbers(texts: pa.Array) -> pa.Array | None:
    """Texts such as -12.5 as floats, if all are so, with up to eight characters after the sign."""
    if len(texts) < _FEWEST_CELLS:
        return None
    data, bounds = _buffers(texts)
    values = _array(len(texts), np.float64)
    if not parse_cells(data, _words(data), bounds, _POWERS, values):
        return None
    return pa.array(values, from_pandas=texts.null_count > 0)
