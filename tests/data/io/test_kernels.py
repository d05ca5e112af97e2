"""The compiled short cuts give what Python's and Arrow's own readers give, or decline."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boostgate.data.io import kernels, read_table


@pytest.fixture(autouse=True, scope="module")
def on_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "_FEWEST_BYTES", 1)
        patch.setattr(kernels, "_FEWEST_CELLS", 1)
        yield


@given(st.lists(st.lists(st.text("ab,\n é", max_size=20), min_size=3, max_size=3), min_size=1), st.booleans())
def test_what_a_writer_writes_is_split(rows, quotes_all):
    csv.writer(file := io.StringIO(), lineterminator="\n", quoting=int(quotes_all)).writerows(rows)
    columns = kernels.split_rows(file.getvalue().encode(), ",", '"', 3)
    assert [cells.to_pylist() for cells in columns] == [[row[at] or None for row in rows] for at in range(3)]


@given(st.lists(st.sampled_from(["a", ",", ",", '"', "\n", '"b"', "a,b\n"]), max_size=8).map("".join))
def test_any_other_text_is_declined_or_split_rightly(text):
    columns = kernels.split_rows(f"{text}\n".encode(), ",", '"', 2)
    if columns is not None:
        rows = [[cell or None for cell in row] for row in csv.reader(io.StringIO(f"{text}\n"))]
        assert [list(row) for row in zip(*(cells.to_pylist() for cells in columns), strict=True)] == rows


@given(st.lists(st.none() | st.text("a\0", min_size=1, max_size=3) | st.text("ab", min_size=15, max_size=26)))
def test_texts_are_encoded_as_by_arrow(texts):
    cells = pa.array(["skipped", "a", *texts, *texts])[1:]
    assert kernels.encode_texts(cells).equals(cells.dictionary_encode())


def test_too_many_texts_are_left_to_arrow():
    assert kernels.encode_texts(pa.array(map(str, range(5000)))) is None


@given(st.from_regex(r"-?\d{0,5}\.?\d{0,5}", fullmatch=True) | st.text("01.-/: e+,>\x1e", max_size=9))
def test_a_short_number_is_the_nearest_float(text):
    found = kernels.parse_short_numbers(pa.array([text or "1", None]))
    is_short = re.fullmatch(r"-?(?=.{1,8}$)(\d+\.?\d*|\.\d+)", text or "1", re.ASCII)
    assert repr(found and found.to_pylist()) == repr(is_short and [float(text or "1"), None])


def test_a_file_reads_as_in_pandas(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=300).round(4), "c": rng.choice(["a", "b, c", "São Paulo"], 300)}
    )
    frame.mask(rng.random(frame.shape) < 0.1).assign(n=1).to_csv(path := tmp_path / "rows.csv", index=False)
    pd.testing.assert_frame_equal(read_table(path).to_pandas(), pd.read_csv(path), check_exact=True)
