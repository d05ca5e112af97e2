"""Predictions as lazy Dask collections, partition by partition."""

from __future__ import annotations

import uuid
from typing import Any

import dask
import numpy as np
import pandas as pd
from distributed import Client

from boostgate.distributed.placement import no_rows_of
from boostgate.model.model import Model


class _Parcel:
    """Hides a model from Dask, which would search it for keys and hash it."""

    def __init__(self, model: Model, method: str, n_threads: int) -> None:
        self._model, self._method, self._n_threads = model, method, n_threads

    def __call__(self) -> _Parcel:
        return self

    def values(self, rows: Any, offset: Any = None) -> np.ndarray:
        return np.asarray(getattr(self._model, self._method)(rows, offset, self._n_threads))

    def labelled(self, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
        values, model = self.values(frame), self._model
        if values.ndim == 1:
            return pd.Series(values, frame.index, values.dtype, "prediction")
        has_classes = model.classes is not None and len(model.classes) == values.shape[1]
        return pd.DataFrame(values, frame.index, list(model.classes or ()) if has_classes else None)


def predict_lazily(client: Client, model: Model, rows: Any, method: str, n_threads: int) -> Any:
    parcel = _Parcel(model, method, n_threads)
    is_array = hasattr(rows, "chunks")
    # Predicting no rows gives the result's type, and refuses missing columns before anything is computed.
    like = parcel.values(np.zeros((0, rows.shape[1]))) if is_array else parcel.labelled(no_rows_of(rows))
    # A task, unlike scattered data, is made again when its worker is lost.
    shipped = dask.delayed(client.submit(parcel, key=f"boostgate-model-{uuid.uuid4().hex}"))
    if not is_array:
        return rows.map_partitions(_predict_frame, shipped, meta=like)
    rows = rows.rechunk({1: -1})
    shape = {"drop_axis": 1} if like.ndim == 1 else {"chunks": (rows.chunks[0], like.shape[1:])}
    return rows.map_blocks(_predict_block, shipped, meta=like, dtype=like.dtype, **shape)


def _predict_frame(frame: pd.DataFrame, parcel: _Parcel) -> Any:
    return parcel.labelled(frame)


def _predict_block(block: np.ndarray, parcel: _Parcel) -> np.ndarray:
    return parcel.values(block)
