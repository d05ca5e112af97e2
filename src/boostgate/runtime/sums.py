"""Sums without rounding. They depend on neither the order of the rows nor how the rows are divided."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from boostgate.runtime.jit import bare_kernel, read_only

_EXPONENTS = 2048
_HALF_BITS = 26  # a mantissa is added in two halves, so that 2**36 values can't overflow a cell


@bare_kernel
def _add_by_exponent(bits: np.ndarray, cells: np.ndarray) -> None:
    for word in bits:
        exponent = (word >> 52) & (_EXPONENTS - 1)
        mantissa = (word & (2**52 - 1)) | (min(exponent, 1) << 52)
        sign = word >> 63
        mantissa = (mantissa ^ sign) - sign
        cells[exponent, 0] += mantissa >> _HALF_BITS
        cells[exponent, 1] += mantissa & (2**_HALF_BITS - 1)


def exact_sum(values: np.ndarray) -> Fraction:
    """The sum of a 1-D array. Add the shards' sums, then round once. Raises OverflowError on NaN or ±inf."""
    if not np.isfinite(values).all():
        raise OverflowError("Only finite values have an exact sum.")
    cells = np.zeros((_EXPONENTS, 2), np.int64)
    _add_by_exponent(read_only(values, np.float64).view(np.int64), cells)
    used = np.flatnonzero(cells[:, 0] | cells[:, 1]).tolist()
    total = sum(((int(cells[e, 0]) << _HALF_BITS) + int(cells[e, 1])) << max(e - 1, 0) for e in used)
    return Fraction(total, 2**1074)


def exact_mean(values: np.ndarray) -> float:
    return float(exact_sum(values) / len(values))
