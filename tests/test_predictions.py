import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

import boostgate as bg
from boostgate import PredictionKind as Kind


def test_values_are_flat_only_for_one_output():
    single = bg.Predictions(Kind.VALUE, [1.0, 2.0])
    assert single.output.shape == (2, 1)
    assert np.asarray(single).tolist() == single.values.tolist() == [1, 2]
    assert np.asarray(bg.Predictions(Kind.VALUE, np.ones((2, 3)))).shape == (2, 3)


@pytest.mark.parametrize(
    ("kind", "output", "expected"),
    [
        (Kind.PROBABILITY, [0.2, 0.5, 0.7], [0, 0, 1]),
        (Kind.MARGIN, [-1.0, 0.0, 0.2], [0, 0, 1]),
        (Kind.PROBABILITY, [[0.1, 0.2, 0.7], [0.4, 0.4, 0.2]], [2, 0]),
        (Kind.CLASS_INDEX, [2, 0], [2, 0]),
    ],
)
def test_class_index(kind, output, expected):
    assert bg.Predictions(kind, output).class_index() == bg.Predictions(Kind.CLASS_INDEX, expected)


def test_a_value_has_no_class():
    with pytest.raises(bg.ParameterError, match="probabilities or margins"):
        bg.Predictions(Kind.VALUE, [1.0]).class_index()


def test_equality_needs_the_same_kind_and_numbers():
    predictions = bg.Predictions(Kind.VALUE, [1.0, np.nan])
    assert predictions == bg.Predictions("value", [[1.0], [np.nan]])
    assert predictions != bg.Predictions(Kind.MARGIN, [1.0, np.nan])
    assert predictions != bg.Predictions(Kind.VALUE, [1.0, 2.0])


def test_bad_kinds_and_shapes_are_refused():
    with pytest.raises(bg.ParameterError, match="Did you mean 'probability'"):
        bg.Predictions("probabilty", [0.5])
    with pytest.raises(bg.ParameterError, match="shape"):
        bg.Predictions(Kind.VALUE, np.ones((1, 1, 1)))


def test_reprs_stay_short():
    predictions = bg.Predictions(Kind.PROBABILITY, np.full((10_000, 20), 0.05))
    assert "kind=PROBABILITY, shape=(10000, 20)" in repr(predictions)
    assert len(repr(predictions)) < 600
    assert predictions._repr_html_().count("<tr>") == 8


COLUMN, MATRIX = np.array([0.2, 0.9, 0.6, 0.4]), np.array([[0.1, 0.9], [0.7, 0.3], [0.5, 0.5], [0.2, 0.8]])
FRAME = pd.DataFrame({"y": [0, 1, 1, 0]}, index=[7, 5, 3, 1])
NAMES = {"np": np, "pd": pd, "pl": pl, "pa": pa, "bg": bg, "log_loss": log_loss, "FRAME": FRAME}
USES = """
    p[0]; p[-1]; p[..., 0]; p[:, None]; p[p > 0.5]; p[::-1]; p[[2, 0]]; p[FRAME.y > 0]; list(p); p.tolist()
    p + 1; 1 - p; p * p; 2 / p; p**2; p // 0.25; p % 0.25; -p; abs(p); p >= 0.5; 0.5 < p; p > p[::-1]
    np.ones(4) @ p; np.float64(2) * p; np.log(p); np.mean(p, axis=0); np.clip(p, 0.3, 0.7); np.round(p, 1)
    np.where(p > 0.5, p, 0); np.concatenate([p, p]); np.column_stack([p, p]); np.argsort(p); np.median(p)
    np.unique(p); p.mean(); p.argmax(axis=0); p.astype(int); p.reshape(-1, 1); p.T; p.shape; p.ndim; p.size
    pd.DataFrame(p); pl.Series(p); log_loss(FRAME.y, p); sum(p); p == np.asarray(p)
    p == 0.9; 0.9 == p; p != 0.9; p != np.asarray(p); np.asarray(p) == p; p == p.tolist(); np.mean(p == 0.2)
"""
COLUMN_USES = """
    pd.Series(p, FRAME.index); FRAME.assign(score=p); pd.DataFrame({"y": FRAME.y, "score": p})
    FRAME.y - p; p - FRAME.y; p > FRAME.y; FRAME.y.groupby(p > 0.5).mean(); pd.qcut(p, 2, labels=False)
    pl.DataFrame({"score": p}); pa.array(p); pa.table({"score": p}); sorted(p)
    bg.Dataset(np.ones((4, 1)), p, weight=p, offset=p).offsets; FRAME.mul(p, axis=0); FRAME[p > 0.5]; max(p)
    0.9 in p; p == FRAME.y; FRAME.y == p; p != FRAME.y
"""


def uses(text):
    return [use.strip() for line in text.strip().splitlines() for use in line.split(";")]


@pytest.mark.parametrize(
    ("array", "text"), [(COLUMN, USES + COLUMN_USES.lstrip()), (MATRIX, USES)], ids=["1", "2"]
)
def test_it_does_what_its_array_does(array, text):
    for use in uses(text):
        ours, theirs = (eval(use, NAMES | {"p": p}) for p in (bg.Predictions(Kind.VALUE, array), array))
        ours = ours.values if isinstance(ours, bg.Predictions) else ours
        assert (type(ours), str(ours)) == (type(theirs), str(theirs)), use


def test_it_fills_columns_of_numbers():
    frame = FRAME.copy()
    frame["score"] = bg.Predictions(Kind.VALUE, COLUMN)
    frame[["no", "yes"]] = bg.Predictions(Kind.PROBABILITY, MATRIX)
    frame.loc[frame.y > 0, "score"] = bg.Predictions(Kind.VALUE, COLUMN)[1:3]
    pd.testing.assert_frame_equal(frame, FRAME.assign(score=COLUMN, no=MATRIX[:, 0], yes=MATRIX[:, 1]))


@pytest.mark.parametrize("array", [COLUMN, MATRIX])
def test_rows_and_copies_keep_the_kind(array):
    whole = bg.Predictions(Kind.PROBABILITY, array)
    for rows in (slice(1, 3), slice(0), [3], COLUMN > 0.5):
        assert whole[rows] == bg.Predictions(Kind.PROBABILITY, array[rows])
    assert (copy.deepcopy(whole) == pickle.loads(pickle.dumps(whole))) is True


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_row_of_an_array_is_predicted_as_in_a_batch(dtype, n_classes):
    rows = np.random.default_rng(0).normal(size=(200, 3)).astype(dtype)
    model = bg.train(bg.Dataset(rows, np.digitize(rows[:, 0], [0, 1][: n_classes - 1])), n_rounds=5)
    assert model.predict(rows[7:8]) == model.predict(rows)[7:8]
