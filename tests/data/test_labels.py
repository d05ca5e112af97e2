import numpy as np
import pytest

from boostgate import DataError, ParameterError
from boostgate.data.labels import binary_classes, encode_labels, find_classes, numeric_labels, read_labels


@pytest.mark.parametrize(
    "values", [["b", "a", "c", "a"], [3, -1, 10, 3], [True, False, True], [0.5, 1.5, 0.5], [2**60 + 1, 2**60]]
)
def test_classes_are_sorted_and_keep_their_type(values):
    labels = read_labels(values, len(values))
    classes = find_classes(labels)
    assert classes == tuple(sorted(set(values)))
    assert {type(label) for label in classes} == {type(values[0])}
    assert [classes[int(at)] for at in encode_labels(labels, classes)] == values


@pytest.mark.parametrize(
    ("classes", "positive", "expected"),
    [(("no", "yes"), None, ("no", "yes")), ((1, 2), "1", (2, 1)), ((False, True), "false", (True, False))],
)
def test_the_positive_label_may_be_given_as_text(classes, positive, expected):
    assert binary_classes(classes, positive) == expected


def test_refusals():
    with pytest.raises(ParameterError, match="Choose 'no' or 'yes'"):
        binary_classes(("no", "yes"), "maybe")
    with pytest.raises(DataError, match="two classes, but the target has 1"):
        binary_classes(("no",))
    with pytest.raises(DataError, match="continuous"):
        find_classes(np.linspace(0, 1, 50))
    with pytest.raises(DataError, match="limit is 1,000 classes"):
        find_classes(np.arange(1001))
    with pytest.raises(DataError, match=r"label 2 is not one of .* rows 1 and 3"):
        encode_labels(np.array([0, 2, 1, 2]), (0, 1))
    with pytest.raises(DataError, match="row 1 holds 'tall'"):
        numeric_labels(np.array(["1.5", "tall"], object))
