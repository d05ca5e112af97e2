"""Release 1's pickles of datasets from files name classes in this package's modules. They still open."""

from __future__ import annotations

import sys
from typing import Any

import pyarrow as pa

from boostgate.data import dataset
from boostgate.data.io.options import ReadOptions
from boostgate.data.loading import StreamedFeatures
from boostgate.data.origins import AnyWidth, Spellings
from boostgate.data.roles import Roles  # noqa: F401


class _OpenFile:
    """Any part of an open file. Only its path and options are used, to open it again."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class _StoredStream(dataset.StreamedDataset):
    def __setstate__(self, state: dict[str, Any]) -> None:
        table, chosen = state.pop("_table"), state.pop("_chosen")
        options = getattr(table, "_options", ReadOptions())
        features = StreamedFeatures(table.path, state.pop("_roles"), options)
        features.n_labelled, features.chosen = state.pop("_n_labelled"), chosen
        vars(self).update(state, _features=features)
        self.__class__ = dataset.StreamedDataset  # type: ignore[assignment]


class _Spellings(Spellings):
    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = {
            name: pa.array(column.levels, pa.string()).take(pa.array(column.codes, mask=column.codes < 0))
            for name, column in state["columns"].items()
        }
        vars(self).update(texts=pa.table(columns))
        object.__setattr__(self, "__class__", Spellings)


StreamedDataset, _AnyWidth = _StoredStream, AnyWidth
TextTable = ColumnarTable = Delimited = Workbook = PlainFile = _OpenFile

_MODULES = "columnar delimited loading options roles streamed_dataset text_table unpacking workbook"
sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in _MODULES.split()})
