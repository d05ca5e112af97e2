"""One table, in any format and layout, is one dataset for training, streaming, `predict` and the gate."""

import datetime as dt
from types import SimpleNamespace

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import boostgate as bg
from boostgate.cli.model_input import batches_for
from boostgate.data.io import ReadOptions
from boostgate.data.roles import Roles
from boostgate.replay.runner.dataset import locate, open_data

ROW = st.tuples(
    st.none() | st.integers(-(10**9), 10**9).map(lambda thousandths: thousandths / 1000),
    st.integers(-(2**40), 2**40),
    st.none() | st.sampled_from(["A-7", "São Paulo", 'a,"b";c', "two\nlines"]),
    st.dates(dt.date(1950, 1, 1), dt.date(2100, 1, 1)),
    st.booleans(),
)
# It settles what a text file alone can't: the decimal mark and the order of dates.
FIRST = (0.5, 0, "word", dt.date(2024, 1, 31), True)


def in_parts(write, names):
    def write_parts(frame, path):
        path.mkdir()
        for name, rows in zip(names, np.array_split(np.arange(len(frame)), len(names)), strict=True):
            write(frame.iloc[rows], path / name)

    return write_parts


def arrow(opener):
    def write(frame, path):
        with opener(path, (table := pa.Table.from_pandas(frame)).schema) as file:
            file.write_table(table, 3)

    return write


def delta(frame, path):
    deltalake.write_deltalake(path, pa.Table.from_pandas(frame[::-1], preserve_index=False))
    deltalake.write_deltalake(path, pa.Table.from_pandas(frame, preserve_index=False), mode="overwrite")


def csv(**options):
    return lambda frame, path: frame.to_csv(path, index=False, **options)


WRITERS = {
    "a.csv": csv(),
    "a.tsv.zst": lambda frame, path: path.write_bytes(
        pa.compress(frame.to_csv(sep="\t", index=False).encode(), "zstd")
    ),
    "german.csv": csv(sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16"),
    "american.csv.gz": csv(date_format="%m/%d/%Y", quoting=1, lineterminator="\r\n"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=3),
    "a.arrow": arrow(pa.ipc.new_file),
    "a.arrows": arrow(pa.ipc.new_stream),
    "dask": in_parts(pd.DataFrame.to_parquet, ["part.2.parquet", "part.10.parquet"]),
    "athena": in_parts(pd.DataFrame.to_parquet, ["000000_0", "000001_0"]),
    "spark": in_parts(csv(), ["part-00000.csv", "part-00001.csv"]),
    "hive": lambda frame, path: frame.to_parquet(path, partition_cols=["batch"]),
    "delta": delta,
}


@pytest.mark.filterwarnings("ignore::boostgate.data.messages.DataWarning")
@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(ROW, min_size=3, max_size=12))
def test_every_way_in_gives_the_dataset_of_the_frame(tmp_path_factory, name, rows):
    frame = pd.DataFrame([FIRST, *rows], columns=["amount", "count", "code", "day", "flag"])
    frame = frame.assign(
        day=pd.to_datetime(frame.day), y=frame.index / 4, batch=frame.index * 3 // len(frame) + 9
    )
    folder, expected = tmp_path_factory.mktemp("table"), bg.Dataset(frame, "y")
    WRITERS[name](frame, path := folder / name)

    loaded, streamed = (bg.Dataset.from_file(path, "y", stream=stream) for stream in (False, True))
    schema = loaded.schema
    assert schema == streamed.schema == expected.schema
    model = SimpleNamespace(core=SimpleNamespace(schema=schema, has_offset=False), feature_names=schema.names)
    (predicted, *others) = (
        batch.dataset for batch in batches_for(model, path, Roles(["y"]), ReadOptions(), 1)
    )
    gate = open_data(locate(path), folder, {"code": "text", "day": "time"}, None, schema.conventions)
    replayed = bg.Dataset.encoded_by(schema, pa.Table.from_batches(gate.scan()), "y")
    for parts in ([loaded], [streamed], [predicted, *others], [replayed]):
        assert_array_equal(np.vstack([part.matrix.values for part in parts]), expected.matrix.values)
        assert_array_equal(np.concatenate([part.labels for part in parts]), expected.labels)
