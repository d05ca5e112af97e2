"""Every refusal that boostgate raises."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class BoostgateError(Exception):
    """The base of every error that boostgate raises on purpose."""


class DataError(BoostgateError, ValueError):
    """The data can't be used as it is."""


class ParameterError(BoostgateError, ValueError):
    """An argument, or a combination of arguments, is not valid."""


class ModelFileError(BoostgateError, ValueError):
    """A model file is damaged, too new, or holds something that we can't represent."""


class MissingExtraError(BoostgateError, ImportError):
    """An optional dependency is not installed."""


def suggest(name: object, choices: Iterable[object], limit: int = 12) -> str:
    """A sentence that offers the nearest valid choice, or else lists the choices."""
    names = [str(choice) for choice in choices]
    folded = {choice.casefold(): choice for choice in names}
    if nearest := difflib.get_close_matches(str(name).casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return f"Choose from {', '.join(map(repr, names[:limit]))}{more}."


def import_extra(module: str, extra: str, subject: str = "This") -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{subject} needs {module}, which is not installed. Install boostgate with its {extra!r} extra: "
            f'pip install ".[{extra}]" in a clone of the project.'
        ) from error
