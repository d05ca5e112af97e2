"""Files that other versions of the peers saved from synthetic rows, with what those versions predicted."""

import json
from pathlib import Path

import numpy as np
import pytest

import boostgate as bg
from boostgate.importers import open_model

FILES = Path(__file__).with_name("versions")
EXPECTED = json.loads((FILES / "expected.json").read_text())
CASES = {
    name: (np.array(peer["rows"], float), np.array(predictions))
    for peer in EXPECTED.values()
    for name, predictions in peer["predictions"].items()
}
MARKED = "xgboost-1.7.6-missing-999.json"


def assert_as_recorded(model, name):
    rows, expected = CASES[name]
    np.testing.assert_allclose(model.predict(rows).output.reshape(expected.shape), expected, atol=1e-5)


@pytest.mark.parametrize("name", sorted(set(CASES) - {MARKED}))
def test_predicts_as_the_version_that_saved_it(name, tmp_path):
    open_model(FILES / name).save(tmp_path / "model.bgm")
    assert_as_recorded(bg.load(tmp_path / "model.bgm"), name)


def test_a_saved_marker_for_missing_holds():
    rows, expected = CASES[MARKED]
    found = open_model(FILES / MARKED).predict(np.nan_to_num(rows, nan=-999))
    np.testing.assert_allclose(found.output.reshape(expected.shape), expected, atol=1e-5)
    assert_as_recorded(bg.from_xgboost(FILES / MARKED, missing=float("nan")), MARKED)


def test_a_saved_estimator_keeps_its_labels_and_constraints():
    assert bg.from_xgboost(FILES / "xgboost-1.5.2-labels.json").classes == ("no", "yes")
    booster = bg.from_xgboost(FILES / "xgboost-1.7.6-constrained.json").booster
    assert (booster.monotone, booster.interactions) == ({"f0": 1, "f2": -1}, ((0, 1), (2,)))


def test_an_early_lightgbm_file_may_end_with_its_importances_but_not_sooner(tmp_path):
    name = "lightgbm-2.0.10-binary.txt"
    text = (FILES / name).read_text()
    (tmp_path / name).write_text(text.partition("\npandas_categorical")[0])
    assert_as_recorded(bg.from_lightgbm(tmp_path / name), name)
    (tmp_path / name).write_text(text.partition("Tree=3")[0])
    with pytest.raises(bg.ModelFileError, match="truncated"):
        bg.from_lightgbm(tmp_path / name)


def test_training_never_guesses_a_setting_that_the_file_lacks():
    model = bg.from_lightgbm(FILES / "lightgbm-2.1.2-tweedie.txt")
    with pytest.raises(bg.ParameterError, match="objective="):
        bg.train(bg.Dataset(np.ones((4, 3)), np.ones(4)), init_model=model, n_rounds=1)
