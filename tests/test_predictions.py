import numpy as np
import pytest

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
