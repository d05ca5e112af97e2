"""Copies, entities and time stay on one side of every split. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.signal import lfilter

import boostgate as bg
from boostgate.sklearn import BoostgateClassifier
from boostgate.training.task import infer_objective
from boostgate.training.validation import holdout, make_folds

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(600, 4)), RNG.normal(size=600)
FRAME = pd.DataFrame(X, columns=list("abcd"))
WHO = RNG.permutation(np.arange(600) % 120)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600) // 3, "D")
SQUARED = bg.objectives.Squared()


def plan_of(data):
    return bg.Trainer(data).core.plan.validation


def every_split(data):
    """(training rows, held-out rows) of internal validation, the command, the estimators and cv."""
    rows = np.arange(data.n_rows)
    folds = plan_of(data).internal_folds(rows, 5)
    yield from ((np.setdiff1d(rows, fold.left_out), fold.scored) for fold in folds)
    yield from (holdout(data, SQUARED, latest=latest) for latest in (True, False))
    for method in ("auto", "random", "stratified", "time"):
        yield from make_folds(data, SQUARED, method, 3, 0)


def shrinkage(model):
    return model.n_rounds * model.booster.learning_rate


@pytest.mark.parametrize(
    "data",
    [
        bg.Dataset(X[WHO], NOISE[WHO]),
        bg.Dataset(sparse.csr_array(X[WHO]), NOISE[WHO]),
        bg.Dataset(np.column_stack([X[WHO], X[:, 0]]), NOISE),
        bg.Dataset(X, NOISE, entity=WHO),
        bg.Dataset(X, NOISE, group=WHO),
        bg.Dataset(FRAME.assign(id=WHO), NOISE[WHO]),
        bg.Dataset(FRAME.assign(id=[f"c{at}" for at in WHO]), NOISE[WHO] > 0),
        bg.Dataset(FRAME.assign(who=WHO, day=DAYS), NOISE, entity="who", time="day"),
    ],
    ids=["copies", "sparse copies", "visits", "entity", "group", "numeric id", "text id", "panel"],
)
def test_no_split_divides_rows_that_belong_together(data):
    for kept, held in every_split(data):
        assert len(kept)
        assert len(held)
        assert set(WHO[kept]).isdisjoint(WHO[held])
    for left_out in plan_of(data).left_out_of_bags(np.arange(600), 3):
        assert np.isin(WHO, WHO[left_out]).sum() == len(left_out) > 0


@pytest.mark.parametrize(
    "data",
    [
        bg.Dataset(X, NOISE),
        bg.Dataset(X[:, :3] > 0, NOISE > 0),
        bg.Dataset(FRAME.assign(shop=[f"s{at}" for at in WHO]), 2 * X[WHO, 0] + NOISE > 0),
        bg.Dataset(FRAME.assign(day=DAYS[RNG.permutation(600)]), NOISE),
    ],
    ids=["measurements", "coincidences", "a shop's effect", "dates out of order"],
)
def test_independent_rows_are_left_alone(data):
    plan = plan_of(data)
    assert (plan.units, plan.folds_by_time) == (None, None)


def test_noise_that_is_given_twice_is_still_noise():
    y = NOISE > 0
    twice = bg.Dataset(np.vstack([X, X]), np.tile(y, 2))
    assert np.abs(bg.train(twice).predict(X).values - 0.5).max() < 0.2
    assert bg.cv(twice, n_folds=3).mean > 0.68


def test_the_settings_follow_the_distinct_rows():
    once, thrice = (bg.train(bg.Dataset(np.tile(X, (n, 1)), np.tile(NOISE, n))).booster for n in (1, 3))
    assert (thrice.max_leaves, thrice.min_samples_leaf) == (once.max_leaves, 3 * once.min_samples_leaf)
    assert (thrice.l2, thrice.smoothing) == pytest.approx((3 * once.l2, 3 * once.smoothing))


def test_rows_without_an_entity_are_independent_and_copies_join_entities():
    who = np.where(np.arange(600) < 300, WHO, np.nan)
    assert plan_of(bg.Dataset(X, NOISE, entity=who)).n_units == len(set(WHO[:300])) + 300
    assert plan_of(bg.Dataset(X[WHO], NOISE[WHO], entity=np.arange(600))).n_units == 120


@pytest.mark.parametrize("given", ["named", "values", "sorted", "newest first", "by shop", "with gaps"])
def test_internal_validation_holds_out_whole_stretches_spread_over_the_period(given):
    order = {"sorted": np.arange(600), "newest first": np.arange(600)[::-1], "with gaps": np.arange(600)}
    order["by shop"] = np.argsort(np.arange(600) % 3, kind="stable")
    rows = order.get(given, np.random.default_rng(1).permutation(600))
    frame = FRAME.assign(day=DAYS.where((np.arange(600) % 30 != 1) | (given != "with gaps"))).iloc[rows]
    time = {"named": "day", "values": rows // 3}.get(given)
    for fold in plan_of(bg.Dataset(frame, NOISE[rows], time=time)).internal_folds(np.arange(600), 5):
        stretches, sizes = np.unique(rows[fold.scored] // 30, return_counts=True)
        assert (sizes.tolist(), (stretches // 5).tolist()) == ([30] * 4, [0, 1, 2, 3])


def test_cv_and_the_score_respect_time():
    shuffled = RNG.permutation(600)
    named = bg.Dataset(X, NOISE, time=DAYS[shuffled])
    for kept, held in [*make_folds(named, SQUARED, "auto", 4, 0), holdout(named, SQUARED, latest=True)]:
        assert DAYS[shuffled][kept].max() < DAYS[shuffled][held].min()
    found = bg.cv(bg.Dataset(FRAME.assign(day=DAYS), NOISE), n_folds=4, n_rounds=1)
    np.testing.assert_array_equal(found.held_out, np.arange(600).reshape(4, -1))


def test_slow_noise_is_not_learnt_from_neighbouring_rows():
    slow = lfilter([0.3], [1, -0.95], np.column_stack([X, NOISE]), axis=0)
    blind, knowing = (bg.train(bg.Dataset(slow[:, :4], slow[:, 4], time=t)) for t in (None, np.arange(600)))
    assert 4 * shrinkage(knowing) < shrinkage(blind)
    assert set(knowing.trees_frame().query("node == 0").cover) == {600}


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 30)), min_size=2, max_size=60))
def test_a_fold_shares_neither_an_entity_nor_a_time_with_its_training_rows(pairs):
    who, when = np.array(pairs).T
    rows = np.arange(len(who))
    plan = plan_of(bg.Dataset(X[rows], NOISE[rows], entity=who, time=when))
    for fold in plan.internal_folds(rows, 5):
        kept = np.setdiff1d(rows, fold.left_out)
        assert len(kept)
        assert len(fold.scored)
        assert set(who[kept]).isdisjoint(who[fold.scored])
        assert plan.folds_by_time is None or set(when[kept]).isdisjoint(when[fold.scored])


def test_streaming_and_the_estimators_give_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr("boostgate.data.loading.BATCH_ROWS", 128)
    frame = FRAME.assign(who=WHO, day=DAYS, y=X[:, 0] + NOISE[WHO] > 0).iloc[np.r_[:600, :100]]
    frame.to_parquet(tmp_path / "rows.parquet")
    features = frame.drop(columns="y")
    for ties in ({}, {"entity": "who", "time": "day"}):
        model = bg.train(bg.Dataset(frame, "y", **ties))
        streamed = bg.train(bg.Dataset.from_file(tmp_path / "rows.parquet", "y", stream=True, **ties))
        estimator = BoostgateClassifier().fit(features, frame.y, **ties)
        assert model.predict(frame) == streamed.predict(frame) == estimator.model_.predict(frame)
    assert estimator.predict(features.drop(columns="who")).shape == (700,)
    assert dict(zip(features, estimator.feature_importances_, strict=True))["who"] == 0


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.arange(600) % 3, "lambdarank"),
        ((WHO < 10) & (NOISE > 0), "lambdarank"),
        (WHO % 2, "logistic"),
        (WHO % 3, "softmax"),
        (np.abs(NOISE), "squared"),
    ],
    ids=["grades", "few clicks", "a patient's outcome", "a patient's class", "measurements"],
)
def test_groups_infer_a_ranking_only_for_grades_that_vary_within_them(labels, expected):
    assert infer_objective(bg.Dataset(X, labels, group=WHO)) == expected
    assert infer_objective(bg.Dataset(X, labels, entity=WHO)) != "lambdarank"
