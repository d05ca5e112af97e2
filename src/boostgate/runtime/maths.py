"""Exponential and logarithm without branches or library calls, so that row loops are vectorised.

Only plain multiplications and additions are used: a value has the same result in a vector lane, in a loop's
remainder and on any CPU.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types

from boostgate.runtime.intrinsics import intrinsic
from boostgate.runtime.jit import inline

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has few bits, so its product with any exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058277e-4
# Adding one of these rounds to an integer, which is then the sum's low bits.
_ROUNDER = 1.5 * 2**52
_ROUNDER_32 = np.float32(1.5 * 2**23)
_ONE_BITS = 1023 << 52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
_TAYLOR_32 = tuple(map(np.float32, _TAYLOR[:8]))


@intrinsic
def _power_of_two(typing_context: Any, rounded: Any) -> Any:
    """2**k, from the sum of k and the rounder of its type."""
    mantissa_bits, bias = (52, 1023) if rounded == types.float64 else (23, 127)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(types.Integer.from_bitwidth(rounded.bitwidth))
        exponent = builder.add(builder.bitcast(arguments[0], integer), integer(bias))
        return builder.bitcast(builder.shl(exponent, integer(mantissa_bits)), arguments[0].type)

    return rounded(rounded), build


@inline
def clip(x: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


@inline
def exp(x: float) -> float:
    """Within 2 units in the last place. The argument is clipped to [-708, 709], so the result is normal."""
    x = clip(x, -708.0, 709.0)
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    c = _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = c[2] + r * c[3] + r2 * (c[4] + r * c[5])
    middle = c[6] + r * c[7] + r2 * (c[8] + r * c[9])
    high = c[10] + r * c[11] + r2 * (c[12] + r * c[13])
    return (1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))) * _power_of_two(rounded)


@inline
def exp32(argument: float) -> Any:
    """A float32 result, at twice the lanes. The argument is clipped to [-60, 60]."""
    x = clip(np.float32(argument), np.float32(-60), np.float32(60))
    rounded = x * np.float32(_LOG2_E) + _ROUNDER_32
    k = rounded - _ROUNDER_32
    r = x - k * np.float32(_LN2_HIGH) - k * np.float32(_LN2_LOW)
    c = _TAYLOR_32
    r2 = r * r
    tail = c[2] + r * c[3] + r2 * (c[4] + r * c[5] + r2 * (c[6] + r * c[7]))
    return (c[0] + (r + r2 * tail)) * _power_of_two(rounded)


@intrinsic
def _split(typing_context: Any, x: Any) -> Any:
    """(m, k) with x = m·2**k and m in [√½, √2)."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer, real = context.get_value_type(types.int64), arguments[0].type
        shifted = builder.add(builder.bitcast(arguments[0], integer), integer(_ONE_BITS - _ROOT_HALF_BITS))
        mantissa = builder.add(builder.and_(shifted, integer(2**52 - 1)), integer(_ROOT_HALF_BITS))
        # AVX2 can't convert an int64, so the exponent is written into the mantissa of 2**52.
        biased = builder.or_(builder.lshr(shifted, integer(52)), integer((1023 + 52) << 52))
        exponent = builder.fsub(builder.bitcast(biased, real), real(2.0**52 + 1023))
        return context.make_tuple(builder, signature.return_type, [builder.bitcast(mantissa, real), exponent])

    return types.UniTuple(types.float64, 2)(types.float64), build


@inline
def log(x: float) -> float:
    """Within 3 units in the last place, for a positive, finite and normal x. NaN and inf give NaN."""
    m, k = _split(x)
    s = (m - 1) / (m + 1)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = 2 / 3 + z * (2 / 5) + z2 * (2 / 7 + z * (2 / 9))
    high = 2 / 11 + z * (2 / 13) + z2 * (2 / 15 + z * (2 / 17)) + z4 * (2 / 19)
    return k * _LN2_HIGH + (2 * s + (s * z * (low + z4 * high) + k * _LN2_LOW)) + (x - x)
