"""Readers of other libraries' model files."""

from __future__ import annotations

import os
from collections.abc import Sequence

from boostgate.data.messages import DataWarning, listed, shown
from boostgate.errors import ModelFileError
from boostgate.model.model import Model, _from_bytes
from boostgate.model.storage import MAGIC
from boostgate.objectives.base import Objective
from boostgate.support.model_files import read_file

_UNREAD_FORMATS = {
    b"\x80": "a pickle, which could run any code. If you trust it, load it and use its save method",
    b"CBM1": "a CatBoost model, which boostgate does not read",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"PK\x03\x04": "a zip archive. Unpack it first",
}


class UnknownCategories(DataWarning):
    """An XGBoost model splits the features `names` by categories of which it records only the codes."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.names = tuple(names)

    def __str__(self) -> str:
        return (
            f"This XGBoost model doesn't record the categories of {listed(list(map(shown, self.names)))}, so "
            "it needs their codes as numbers. To match them by value, import it with "
            "categories={name: X[name].cat.categories}."
        )


def open_model(
    path: str | os.PathLike[str], objective: Objective | None = None, *, as_estimator: bool = False
) -> Model:
    """Our model file, XGBoost's or LightGBM's, told apart by content.

    `as_estimator` reads XGBoost's as its estimators do: up to the best round, even if a Booster saved it.
    """
    from boostgate.importers import lightgbm, xgboost

    content, source = read_file(path), repr(os.fspath(path))
    if MAGIC.startswith(content[:4]):
        return _from_bytes(content, objective, source)
    if lightgbm.is_lightgbm(content):
        return lightgbm.parse(content, source)
    if xgboost.is_xgboost(content):
        return xgboost.parse(content, source, settings={"is_estimator": True} if as_estimator else None)
    what = next(
        (what for start, what in _UNREAD_FORMATS.items() if content.startswith(start)),
        "not a model file of boostgate, XGBoost (JSON or UBJSON) or LightGBM (text)",
    )
    raise ModelFileError(f"Can't load {source}: it is {what}.")
