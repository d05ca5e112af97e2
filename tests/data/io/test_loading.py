import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from boostgate import DataError, Dataset
from boostgate.cli.model_input import batches_for
from boostgate.data.io import ReadOptions
from boostgate.data.messages import DataWarning
from boostgate.data.roles import Roles

nan = np.nan


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=60),
            "colour": [None] * 20 + ["only unweighted"] + rng.choice(["red", "blue", "NA"], 39).tolist(),
            "grade": pd.Categorical(rng.choice([3, 10], 60)),
            "day": pd.to_datetime(rng.integers(0, 20000, 60), unit="D"),
            "w": np.where(np.arange(60) == 20, 0, rng.random(60)),
            "query": rng.choice(["q1", "q2", "q3"], 60),
            "y": rng.choice(["no", "yes"], 60),
        },
        index=rng.permutation(60),
    )


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "data.csv").write_text(text)
        return path

    return write


@pytest.fixture
def stream(monkeypatch):
    def stream(path, schema, roles, batch_rows):
        monkeypatch.setattr("boostgate.cli.model_input.BATCH_ROWS", batch_rows)
        model = SimpleNamespace(
            core=SimpleNamespace(schema=schema, has_offset=False), feature_names=schema.names
        )
        return list(batches_for(model, path, roles, ReadOptions(), 1))

    return stream


@pytest.mark.parametrize("format", ["parquet", "csv", "arrow", "folder"])
def test_a_file_gives_the_dataset_of_its_frame(frame, tmp_path, format):
    path, options = tmp_path / "data", {}
    if format == "csv":
        frame.to_csv(path, index=False)
        options = {"categorical": "grade", "missing": [""]}
    elif format == "arrow":
        pyarrow.feather.write_feather(frame, path, chunksize=7)
    elif format == "parquet":
        frame.to_parquet(path, row_group_size=7)
    else:
        path.mkdir()
        frame[:20].to_parquet(path / "0.parquet")
        frame[20:].to_parquet(path / "1.parquet")
    loaded, expected = (
        Dataset.from_file(path, "Y", "w", "query", **options),
        Dataset(frame, "y", "w", "query"),
    )
    assert loaded.schema == expected.schema
    assert_array_equal(loaded.matrix.values, expected.matrix.values)
    for name in ("labels", "weights", "groups", "target_name"):
        assert_array_equal(getattr(loaded, name), getattr(expected, name))


def test_the_training_schema_decides_the_types_of_an_eval_file(write):
    training = Dataset({"code": ["007", "7", "x", "NA"], "tag": ["?", "a", "a", "a"], "n": [1, 2, 3, 4]})
    path = write("n,code,tag,y\n010,7,?,0\n020,007,a,1\n030,NA,a,1\n")
    expected = np.array([[1, 0, 10], [0, 1, 20], [2, 1, 30]])
    with pytest.warns(DataWarning, match="without their leading zeros"):
        valid = pickle.loads(pickle.dumps(Dataset.from_file(path, "y")))
    assert_array_equal(training.schema.encode(valid).values, expected)
    assert_array_equal(training.schema.encode(valid.take([2, 0])).values, expected[[2, 0]])
    assert_array_equal(Dataset.from_file(path, "y", like=training).matrix.values, expected)


def test_rows_without_a_label_are_dropped_only_on_request(write):
    path = write("x,y\n1,no\n2,\n3,yes\n4,NA\n")
    with pytest.raises(DataError, match=r"rows 1 and 3.*--drop-unlabelled"):
        Dataset.from_file(path, "y")
    with pytest.warns(DataWarning, match="Dropped 2 of 4 rows"):
        assert Dataset.from_file(path, "y", drop_unlabelled=True).matrix.values.tolist() == [[1], [3]]


def test_a_dropped_column_may_hold_anything(write):
    path = write("x,odd,y\n1,1,0\n2,2,1\n3,ask,0\n")
    assert Dataset.from_file(path, -1, drop="odd").feature_names == ("x",)
    assert Dataset.from_file(path, "y", categorical="odd").schema.features[1].categories == ("1", "2", "ask")


def test_wrong_names_and_paths_get_a_suggestion(write):
    path = write("x,churn\n1,0\n")
    with pytest.raises(DataError, match=r"no target column 'chrun'\. Did you mean 'churn'"):
        Dataset.from_file(path, "chrun")
    with pytest.raises(DataError, match=r"No such file.*Did you mean 'data.csv'"):
        Dataset.from_file(path.with_name("dat.csv"), "churn")
    with pytest.raises(DataError, match="two roles"):
        Dataset.from_file(path, "churn", weight="churn")


@pytest.mark.parametrize("batch_rows", [1, 7, 1000])
def test_a_batched_pass_agrees_with_memory(frame, tmp_path, batch_rows, stream, monkeypatch):
    frame[:15].to_parquet(tmp_path / "0.parquet")
    frame[15:][frame.columns[::-1]].to_parquet(tmp_path / "1.parquet")
    roles, whole = Roles(target=["y"], weight=["w"], group=["query"]), Dataset(frame, "y", "w", "query")
    monkeypatch.setattr("boostgate.data.loading.BATCH_ROWS", batch_rows)
    schema = Dataset.from_file(tmp_path, "y", "w", "query", stream=True).schema
    assert schema == whole.without_zero_weights().schema
    parts = [batch.dataset for batch in stream(tmp_path, schema, roles, batch_rows)]
    assert_array_equal(np.vstack([part.matrix.values for part in parts]), schema.encode(whole).values)
    assert_array_equal(np.concatenate([part.groups for part in parts]), pd.factorize(frame["query"])[0])


def test_files_that_disagree_on_a_type_are_refused(tmp_path):
    for name, values in (("a.parquet", [1, 2]), ("b.parquet", ["x", "y"])):
        pq.write_table(pa.table({"c": values}), tmp_path / name)
    with pytest.raises(DataError, match=r"disagree on the type of the column 'c'"):
        Dataset.from_file(tmp_path, stream=True)


def test_an_error_in_a_late_batch_names_the_row_of_the_file(write, stream):
    path, schema = write("x,y\n" + "1,0\n" * 9 + "1,\n"), Dataset({"x": [1]}).schema
    with pytest.raises(DataError, match="in row 9"):
        stream(path, schema, Roles(target=["y"]), batch_rows=4)


@pytest.mark.parametrize(("text", "columns"), [("a,b\n1,2\n,\n3,4\n", ["a", "b"]), ("a\n1\n\n3\n", ["a"])])
def test_a_row_whose_features_are_all_missing_keeps_its_place(write, text, columns):
    dataset = Dataset.from_file(write(text), like=Dataset({name: [0] for name in columns}))
    assert_array_equal(dataset.matrix.values[:, 0], [1, nan, 3])


def test_a_file_without_a_header_may_lack_the_target_at_prediction(write):
    training = Dataset.from_file(write("1,0,a\n2,1,b\n"), "2", header=False)
    for text in ("5,b\n", "5,1,b\n"):
        assert Dataset.from_file(write(text), like=training, header=False).matrix.values.tolist() == [[5, 1]]


@pytest.mark.parametrize("format", ["parquet", "arrow", "folder"])
def test_a_file_that_unpacks_beyond_memory_is_refused_with_the_way_out(tmp_path, monkeypatch, format):
    table = pa.table({name: np.zeros(10_000) for name in "abcdy"})
    (pyarrow.feather.write_feather if format == "arrow" else pq.write_table)(table, tmp_path / "rows.parquet")
    path = tmp_path if format == "folder" else tmp_path / "rows.parquet"
    monkeypatch.setattr("boostgate.data.io.columnar.total_memory", lambda: 100_000)
    with pytest.raises(DataError, match=r"10,000 rows unpack to .* stream=True"):
        Dataset.from_file(path, "y")
    assert Dataset.from_file(path, "y", stream=True).n_rows == 10_000
    monkeypatch.setattr("boostgate.data.io.columnar.total_memory", lambda: 50_000)
    with pytest.raises(DataError, match="Take a sample"):
        Dataset.from_file(path, "y", stream=True)
