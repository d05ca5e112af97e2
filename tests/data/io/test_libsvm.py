import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

from benchmarks.fuzz_libsvm import fuzz
from boostgate import DataError, Dataset
from boostgate.data.messages import DataWarning
from boostgate.data.schema import Schema


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rank.train"


@pytest.mark.parametrize("block", [50, 1 << 20])
def test_it_reads_what_scikit_learn_writes(path, monkeypatch, block):
    monkeypatch.setattr("boostgate.data.io.files.BLOCK_CHARACTERS", block)
    X, y, queries = sp.random(40, 9, 0.2, "csr", random_state=0), np.arange(40) % 3 - 1, np.arange(40) // 8
    dump_svmlight_file(X, y, str(path), query_id=queries, comment="synthetic")
    dataset = Dataset.from_file(path)
    assert_allclose(dataset.matrix.densified().values, X.toarray(), rtol=1e-15)
    assert_array_equal(dataset.labels, y)
    assert_array_equal(dataset.groups, queries)


def test_queries_and_weights_come_from_the_files_beside_it(path):
    path.write_text("+1 3:1 1:2\n0\n2 2:-1e-2 # note\n")
    path.with_name("rank.train.query").write_text("1\n2\n")
    path.with_name("rank.train.weight").write_text("1\n2\n0.5\n")
    dataset = Dataset.from_file(path)
    assert dataset.matrix.densified().values.tolist() == [[0, 2, 0, 1], [0, 0, 0, 0], [0, 0, -0.01, 0]]
    assert (dataset.groups.tolist(), dataset.weights.tolist()) == ([0, 1, 1], [1, 2, 0.5])
    path.with_name("rank.train.query").write_text("1\n1\n")
    with pytest.raises(DataError, match="3 rows, but its query file counts 2"):
        Dataset.from_file(path)


def test_a_file_fits_a_model_of_another_width(path):
    path.write_text("1 0:5 2:7\n")
    assert Dataset(np.zeros((1, 5))).schema.encode(Dataset.from_file(path)).shape == (1, 5)
    with pytest.warns(DataWarning, match="beyond the model's 2"):
        narrow = Dataset.from_file(path, like=Dataset(np.zeros((1, 2))))
    assert narrow.matrix.densified().values.tolist() == [[5, 0]]


def test_indices_count_from_0_or_1_as_the_model_and_the_file_show(path):
    def read(line, **options):
        path.write_text(f"1 {line}\n")
        return Dataset.from_file(path, **options)

    def first_row(schema, line, **options):
        rows = [schema.encode(read(line, like=like, **options)).densified().values for like in (schema, None)]
        assert_array_equal(*rows)
        return rows[0][0].tolist()

    of_array, from_1, shifted = (
        d.schema for d in (Dataset(np.eye(3)), read("1:1 2:1"), read("3:1", first_index=1))
    )
    assert first_row(of_array, "1:5 3:7") == first_row(of_array, "0:5 2:7") == [5, 0, 7]
    assert first_row(of_array, "1:5 2:6", first_index=1) == first_row(shifted, "1:5 2:6") == [5, 6, 0]
    assert first_row(from_1, "1:5") == first_row(Schema.numeric(3), "1:5") == [0, 5, 0]  # as in older models
    for schema, line in (
        (of_array, "1:5 2:6"),
        (from_1, "0:5"),
        (shifted, "0:5"),
        (Schema.numeric(3), "3:1"),
    ):
        with pytest.raises(DataError, match="first_index=0"):
            first_row(schema, line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "'2:x' is not index:value"),
        ("1 -2:1", "'-2:1' is not index:value"),
        ("1,2 2:1", "'1,2' is not a label"),
        ("1 2:1 2:3", "index 2 twice"),
        ("1 99999999999:1", "limit"),
    ],
)
def test_a_bad_line_is_named(path, line, message):
    path.write_text(f"0 1:1\n\n{line}\n")
    with pytest.raises(DataError, match=f"Line 3.*{message}"):
        Dataset.from_file(path)


def test_mutated_files_are_refused_or_read_as_a_naive_parser_reads_them():
    outcomes = fuzz(n_mutations=1000, seed=0)
    assert outcomes["read"] > 100
    assert outcomes["refused"] > 100
