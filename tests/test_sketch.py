from pathlib import Path

import numpy as np
import pandas as pd

from boostgate.data.frames import take_in
from boostgate.sketch import TrainingSketch

STORED = Path(__file__).parent / "replay/fixtures/training_sketch_v1.json"
ROWS = pd.DataFrame({"n": np.arange(50) / 4, "c": list("pqrst") * 10, "t": pd.date_range("2024", periods=50)})


def compared(rows):
    return TrainingSketch.model_validate_json(STORED.read_text()).compare([take_in(rows)], len(rows))


def test_a_stored_sketch_still_knows_its_rows_however_they_are_stored():
    assert compared(ROWS)[0][:3] == (50, 40, 0)
    assert compared(ROWS.astype({"n": "f4", "c": "category"}))[0][:3] == (50, 40, 0)


def test_a_stored_sketch_still_notices_drift():
    overlap, drift = compared(ROWS.assign(n=ROWS.n + 100))
    assert overlap.n_known == 0
    assert drift["n"] > 1 > 0.25 > drift["c"]
