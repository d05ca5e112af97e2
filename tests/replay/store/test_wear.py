"""Knowing a holdout by its rows, against overlaps that are known by construction."""

import contextlib
import datetime as dt
import hashlib
import sqlite3
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boostgate.replay.runner.row_hashes import row_hashes
from boostgate.replay.store.database import Database
from boostgate.replay.store.wear import Trial, fingerprint_of, has_same_rows, trials_where


def trial(values):
    hashes = row_hashes(pa.record_batch({"x": values}))
    return Trial("d", hashlib.sha256(hashes).hexdigest(), "", "", fingerprint_of(hashes, hashes))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.integers(40, 30_000), st.sampled_from([0, 0.15, 0.85, 1]))
def test_a_holdout_is_known_if_most_of_its_rows_are(seed, n_rows, share):
    rng = np.random.default_rng(seed)
    earlier, n_shared = rng.normal(size=n_rows), round(share * n_rows)
    now = rng.permutation(np.concatenate([earlier[:n_shared], rng.normal(size=n_rows - n_shared)]))
    assert has_same_rows(trial(earlier), trial(now)) == (share > 0.5)


def test_a_part_is_known_and_a_much_larger_whole_is_not():
    rows = np.random.default_rng(0).normal(size=4000)
    assert has_same_rows(trial(rows), trial(rows[-1000:]))
    assert has_same_rows(trial(rows), trial(np.tile(rows[::-1], 2)))
    assert not has_same_rows(trial(rows[-1000:]), trial(rows))


@pytest.mark.parametrize("n_values", [8, 300, 2000, 10_000])
def test_fresh_samples_of_coarse_data_are_other_rows_and_a_shuffle_is_not(n_values):
    samples = np.random.default_rng(0).integers(n_values, size=(20, 2000))
    assert not any(has_same_rows(trial(samples[0]), trial(each)) for each in samples[1:])
    assert has_same_rows(trial(samples[0]), trial(samples[0, ::-1]))


def test_hashes_follow_the_values_and_not_their_types_or_the_order_of_columns():
    days = [dt.date(2025, 1, day) for day in (1, 2, 3)]
    items = [[{"name": "rice", "n": 2}], [], None]
    first = {"n": [1, None, 3], "x": [0.1, 0.2, None], "s": ["a", None, "b"], "day": days, "items": items}
    second = {
        "items": pa.array(items, pa.large_list(pa.struct({"n": pa.float32(), "name": pa.large_string()}))),
        "day": pa.array(days).cast(pa.timestamp("ns")),
        "S": pa.array(["a", "", "b"]).dictionary_encode(),
        "x": pa.array([0.1, 0.2, np.nan], pa.float32()),
        "n": [1.0, np.nan, 3.0],
    }
    hashes = row_hashes(pa.record_batch(first))
    assert (hashes == row_hashes(pa.record_batch(second))).all()
    assert (hashes[1:] == row_hashes(pa.record_batch(first)[1:])).all()
    for name, values in first.items():
        assert (hashes != row_hashes(pa.record_batch(first | {name: values[1:] + values[:1]}))).any()


def test_a_stored_fingerprint_still_finds_its_rows(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("version_0003.sql").read_text())
    with Database(tmp_path / "old.db").transaction() as connection:
        stored = trials_where(connection)[-1]
    assert has_same_rows(stored, trial(np.arange(10, 200)))
    assert not has_same_rows(stored, trial(np.arange(200, 400)))
