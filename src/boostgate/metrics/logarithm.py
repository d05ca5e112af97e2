"""A logarithm without branches or library calls, so that the loop around it is vectorised."""

from __future__ import annotations

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from boostgate.runtime.jit import inline

_LN2 = math.log(2)
_ONE = 0x3FF0000000000000
_ROOT_OF_HALF = 0x3FE6A09E667F3BCD
_TWO_TO_52 = 0x4330000000000000
_MANTISSA = (1 << 52) - 1
_SERIES = tuple(2 / (2 * n + 1) for n in range(1, 10))


def _split_typed(typing_context: Any, x: Any) -> Any:
    """(m, 2**52 + 1023 + k), where x = m * 2**k and m is within a factor of sqrt(2) of 1."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer, real = context.get_value_type(types.int64), arguments[0].type
        bits = builder.add(builder.bitcast(arguments[0], integer), integer(_ONE - _ROOT_OF_HALF))
        mantissa = builder.add(builder.and_(bits, integer(_MANTISSA)), integer(_ROOT_OF_HALF))
        exponent = builder.or_(builder.lshr(bits, integer(52)), integer(_TWO_TO_52))
        parts = [builder.bitcast(mantissa, real), builder.bitcast(exponent, real)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.float64, 2)(types.float64), build


_split: Any = intrinsic(_split_typed)


@inline
def log(x: float) -> float:
    """Within 3 units in the last place, for a positive, normal, finite x."""
    mantissa, exponent = _split(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)  # log(mantissa) = 2 * atanh(s)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    c = _SERIES
    low = c[0] + z * c[1] + z2 * (c[2] + z * c[3])
    high = c[4] + z * c[5] + z2 * (c[6] + z * c[7]) + z4 * c[8]
    return (exponent - (2.0**52 + 1023.0)) * _LN2 + (2.0 * s + s * z * (low + z4 * high))
