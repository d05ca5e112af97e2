"""What every reader of model files shares: the limits, and one way to refuse."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from boostgate.errors import BoostgateError, ModelFileError, ParameterError
from boostgate.support.urls import without_password

MAX_FILE_BYTES = 2**32

# What Python raises when parsed content has the wrong shape, type or size.
_MALFORMED = (ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RecursionError)


def read_file(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(f"Expected the path of a model file, not {type(path).__name__}.")
    try:
        with open(path, "rb") as file:
            require_at_most(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES, "bytes")
            return file.read()
    except (OSError, ValueError) as error:
        name, reason = without_password(os.fspath(path)), getattr(error, "strerror", error)
        raise ModelFileError(f"Can't read the model file {name!r}: {reason}.") from None


@contextlib.contextmanager
def refusing(source: str) -> Iterator[None]:
    """Turn whatever goes wrong while `source` is parsed into a ModelFileError that names it."""
    try:
        with np.errstate(all="ignore"):  # overflow and NaN are caught by the checks of the result
            yield
    except BoostgateError as error:
        raise ModelFileError(f"Can't load {source}: {str(error).rstrip('.')}.") from error
    except KeyError as error:
        raise ModelFileError(f"Can't load {source}: it is damaged, as {error} is missing.") from error
    except _MALFORMED as error:
        raise ModelFileError(f"Can't load {source}: it is damaged ({str(error)[:200]}).") from error


def require(condition: Any, fault: str) -> None:
    """Refuse unless the condition, or every one in an array of them, holds."""
    if not (condition is True or np.all(condition)):
        raise ModelFileError(f"it is damaged, as {fault}")


def require_at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise ModelFileError(f"it has {count:,} {things}, and the limit is {limit:,}")
