"""Readers of other libraries' model files."""

from __future__ import annotations

import os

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


def open_model(path: str | os.PathLike[str], objective: Objective | None = None) -> Model:
    """Our model file, XGBoost's or LightGBM's, told apart by content."""
    from boostgate.importers import lightgbm, xgboost

    content, source = read_file(path), repr(os.fspath(path))
    if MAGIC.startswith(content[:4]):
        return _from_bytes(content, objective, source)
    if lightgbm.is_lightgbm(content):
        return lightgbm.parse(content, source)
    if xgboost.is_xgboost(content):
        return xgboost.parse(content, source)
    what = next(
        (what for start, what in _UNREAD_FORMATS.items() if content.startswith(start)),
        "not a model file of boostgate, XGBoost (JSON or UBJSON) or LightGBM (text)",
    )
    raise ModelFileError(f"Can't load {source}: it is {what}.")
