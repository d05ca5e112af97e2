from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boostgate as bg
from boostgate.data.frames import take_in
from boostgate.replay.runner.holdout import is_leak
from boostgate.sketch import TrainingSketch


def compared(training, holdout):
    sketch = TrainingSketch.of_dataset(bg.Dataset(training))
    stored = sketch.model_dump_json()
    assert len(stored) < 200_000
    return TrainingSketch.model_validate_json(stored).compare([take_in(holdout)], len(holdout))


def test_a_row_is_known_however_its_values_are_stored():
    training = pd.DataFrame({"n": [1.0, -0.0, np.nan], "x": [0.1, 0.2, 0.3], "c": ["p", None, "7"]})
    holdout = training.assign(
        n=pd.array([1, 0, None]), x=training.x.astype("f4"), c=training.c.astype("category")
    )
    assert compared(training, holdout)[0] == (3, 3, 0)
    assert compared(training, holdout.assign(c=["q", "q", "7"]))[0] == (3, 1, 0)


@pytest.mark.parametrize("n_values", [3, 30, 80, 10**6])
def test_natural_duplicates_are_no_leak(n_values):
    rng = np.random.default_rng(0)
    for draw in (lambda size: rng.integers(n_values, size=size), lambda size: rng.zipf(1.5, size) % n_values):
        training, holdout = (pd.DataFrame(draw((n, 3)), columns=list("abc")) for n in (60_000, 10_000))
        overlap, drift = compared(training, holdout)
        assert not is_leak(overlap)
        assert max(drift.values()) < 0.01
        assert is_leak(compared(training, training[:10_000])[0]) or n_values <= 30


def test_a_sample_of_hashes_estimates_the_share_of_known_rows():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(218_000, 2)), columns=["a", "b"])
    overlap, _ = compared(rows[:200_000], rows[198_000:])
    assert overlap.n_known / overlap.n_sampled == pytest.approx(0.1, abs=0.025)
    assert is_leak(overlap)


def test_a_stored_sketch_of_the_first_format_still_knows_its_rows():
    rows = pd.DataFrame(
        {"n": np.arange(50) / 4, "c": list("pqrst") * 10, "t": pd.date_range("2024", periods=50)}
    )
    stored = (Path(__file__).parent / "replay/fixtures/training_sketch_v1.json").read_text()
    assert TrainingSketch.model_validate_json(stored).compare([take_in(rows)], 50)[0] == (50, 40, 0)
