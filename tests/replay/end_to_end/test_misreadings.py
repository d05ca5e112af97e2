"""Each way in which a worse model once passed, and the setting that settles it."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, logit, softmax
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline

import boostgate as bg
from boostgate.replay import Suite, compare
from boostgate.replay.sources.requirements import unmet_requirements

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=600), "b": 5 + RNG.normal(size=600)})
P = expit(2 * X.a)
YES = (RNG.random(600) < P).to_numpy()
ROWS = X.assign(y=YES * 1)
CHURN = X.assign(y=np.where(YES, "churned", "retained"))
QUANTITY = X.assign(y=3 * X.a + 0.1 * RNG.normal(size=600))


def gate(candidate, baseline, rows=ROWS, suite=None, **config):
    return compare(candidate, baseline, rows, suite=suite, config={"target": "y"} | config, batch_size=250)


def rules(*names):
    return {name: {"worse_by": 0.01} for name in names}


def good(frame):
    return expit(2 * frame.a)


def uniform(frame):
    return 0.5 + 0.01 * np.sin(1000 * frame.a)


def is_open(result, key):
    return result.verdict == "INCONCLUSIVE" and key in " ".join(result.reasons)


def test_no_rule_changes_the_value_of_another_metric():
    usual, strict = (
        FixedThresholdClassifier(LogisticRegression(), threshold=t).fit(X, ROWS.y) for t in (0.5, 0.97)
    )
    labels, chances = strict.predict(X), strict.predict_proba(X)[:, 1]
    expected = {
        "f1": sk.f1_score(YES, labels),
        "auc": sk.roc_auc_score(YES, chances),
        "mae": np.mean(labels != YES),
    }
    for names in (["f1"], ["mae"], ["f1", "auc"], ["mae", "auc"]):
        result = gate(strict, usual, criteria=rules(*names))
        assert result.verdict == "FAIL"
        assert [result.metrics[name] for name in names] == pytest.approx([expected[name] for name in names])
    assert is_open(gate(strict, usual), "labels that the candidate serves are clearly worse")


def test_a_baseline_worse_than_chance_names_the_key_that_settles_it():
    for candidate, settled in ((uniform, "FAIL"), (good, "PASS")):
        assert is_open(gate(candidate, lambda frame: expit(frame.a), CHURN), "positive_label")
        assert (
            gate(candidate, lambda frame: expit(frame.a), CHURN, positive_label="churned").verdict == settled
        )
    assert is_open(gate(uniform, lambda frame: 1 - good(frame)), "baseline_classes")
    assert gate(uniform, lambda frame: 1 - good(frame), baseline_classes=[1, 0]).verdict == "FAIL"
    assert gate(lambda frame: 1 - good(frame), good).verdict == "FAIL"


def test_a_guess_that_the_data_cannot_decide_matters_only_if_it_changes_the_verdict():
    rows = X.assign(y=np.where(X.a > 1.3, "churned", "retained"))

    def prior(frame):
        return np.full(len(frame), 0.1)

    assert is_open(gate(lambda frame: 0.5 - frame.a / 100, prior, rows), "the data can't tell")
    assert gate(lambda frame: expit(20 * (1.3 - frame.a)), prior, rows).passed


def test_classes_in_an_order_of_their_own():
    grades = np.array(["low", "medium", "high"])

    def shares(frame):
        return softmax(3 * np.c_[-frame.a, 0.4 + 0 * frame.a, frame.a], axis=1)

    def flat(frame):
        return np.full((len(frame), 3), 1 / 3)

    rows = X.assign(y=grades[shares(X).argmax(axis=1)])
    assert is_open(gate(flat, shares, rows), "baseline_classes")
    assert gate(flat, shares, rows, classes=grades.tolist()).verdict == "FAIL"


def test_an_estimator_that_was_fitted_on_encoded_labels():
    rows = X.assign(y=1 + np.digitize(X.a, [-0.5, 0.5]))
    fitted, shuffled = (LogisticRegression().fit(X, y - 1) for y in (rows.y, rows.y.to_numpy()[::-1]))
    result = gate(shuffled, fitted, rows, criteria=rules("accuracy"))
    assert (result.passed, result.baseline_metrics["accuracy"]) == (
        False,
        pytest.approx(fitted.score(X, rows.y - 1)),
    )
    with pytest.raises(bg.DataError, match="Write the target as the model does"):
        gate(good, LogisticRegression().fit(X, CHURN.y.str.title()), CHURN)


def test_a_guessed_task_is_checked():
    assert is_open(gate(uniform, lambda frame: logit(good(frame))), "prediction_kind")
    stars = X.assign(y=np.digitize(X.a, [-1, 0, 1]), b=np.arange(600))

    def rarely_far(frame):
        return np.where(frame.b % 5 == 0, 3 * (frame.a < 0), np.digitize(frame.a, [-1, 0, 1]))

    def often_near(frame):
        return np.digitize(frame.a, [-1, 0, 1]) ^ (frame.b % 3 == 0).to_numpy()

    assert is_open(gate(rarely_far, often_near, stars), 'task = "regression"')
    assert gate(rarely_far, often_near, stars, task="regression").verdict == "FAIL"


def test_ranks_are_not_taken_for_scores():
    rows = X.assign(y=np.digitize(X.a, [0, 1]), query=np.arange(600) // 6)
    assert is_open(gate(uniform, lambda frame: -frame.a, rows, group="query"), "prediction_kind")
    assert is_open(
        gate(uniform, good, rows.assign(query=np.arange(600)), group="query"), "can't tell any models apart"
    )


@pytest.mark.parametrize(
    "reordered",
    [
        lambda frame: 3 * frame.a.sort_values(),
        lambda frame: {"prediction": 3 * frame.a.sort_values(), "band": np.ones(len(frame))},
        lambda frame: frame.groupby(frame.b > 5).apply(lambda part: 3 * part.a),
        lambda frame: 3 * frame.groupby("id").a.first(),
        lambda frame: frame.sort_values("a", ignore_index=True).eval("prediction = 3 * a"),
        lambda frame: pd.Series(3 * frame.a.to_numpy(), frame.id.to_numpy()),  # in order, under its ids
    ],
)
def test_rows_that_come_back_in_another_order(reordered):
    rows = QUANTITY[:200].assign(id=np.random.default_rng(1).permutation(200))
    result = gate(reordered, lambda frame: 3 * frame.a, rows, output="prediction")
    assert result.metrics == result.baseline_metrics


def test_output_picks_a_column_for_each_model():
    def band(frame):
        return pd.DataFrame({"low": 3 * frame.a - 1, "mid": 3 * frame.a, "high": 3 * frame.a + 1})

    assert gate(band, band, QUANTITY, output="low", baseline_output="mid").verdict == "FAIL"
    with pytest.raises(bg.ParameterError, match="set `output`"):
        gate(band, band, QUANTITY)
    with pytest.raises(bg.BoostgateError, match="no column 'mdi'"):
        gate(band, band, QUANTITY, output="mdi")
    named = gate(
        lambda frame: band(frame).set_axis(["q10", "q50", "q90"], axis=1).iloc[:, ::-1],
        band,
        QUANTITY,
        quantiles=[0.1, 0.5, 0.9],
    )
    assert named.metrics == named.baseline_metrics


def test_each_model_gets_its_own_features():
    y, turned = QUANTITY.y, X[["b", "a"]]
    trees = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    inner = GridSearchCV(make_pipeline("passthrough", trees), {}, cv=2).fit(turned, y)
    on_arrays = LinearRegression().fit(X.to_numpy(), y)
    result = gate(on_arrays, inner, QUANTITY, features=["a", "b"])
    assert result.baseline_metrics["rmse"] == pytest.approx(
        sk.root_mean_squared_error(y, inner.predict(turned))
    )
    other = LinearRegression().fit(turned.to_numpy(), y)
    assert is_open(gate(uniform, other, QUANTITY), "baseline_features")
    result = gate(on_arrays, other, QUANTITY, features=["a", "b"], baseline_features=["b", "a"])
    assert result.metrics == pytest.approx(result.baseline_metrics)


def test_categories_that_a_model_knows_only_by_code_must_be_listed(tmp_path):
    shops = ["north", "east", "west"]
    codes = np.arange(600) % 3
    coded = xgboost.DMatrix(
        codes[:, None], 10.0 * codes, feature_names=["shop"], feature_types=["c"], enable_categorical=True
    )
    model = xgboost.train({"nthread": 1}, coded, 20)
    rows = pd.DataFrame({"shop": np.array(shops)[codes], "y": 10.0 * codes})[codes > 0]
    with pytest.raises(bg.ParameterError, match="only by their codes"):
        gate(model, lambda frame: np.zeros(len(frame)), rows)
    assert (
        gate(model, lambda frame: np.zeros(len(frame)), rows, categorical={"shop": shops}).metrics["rmse"]
        < 0.02
    )
    model.save_model(file := tmp_path / "model.json")
    with pytest.raises(bg.ParameterError, match="order of their codes"):
        gate(file, model, rows, baseline_categorical={"shop": shops})
    assert gate(file, model, rows, categorical={"shop": shops}).metrics["rmse"] < 0.02
    with pytest.raises(bg.ParameterError, match="of its values"):
        gate(model, lambda frame: np.zeros(len(frame)), rows, categorical={"shop": [0, 1, 2]})


class Answered(Suite):
    target, higher_is_better = "y", {"right": True}

    def score(self, batch, outputs):
        return {
            "right": [
                None if np.isnan(o) else o == y for o, y in zip(outputs, batch["y"].to_pylist(), strict=True)
            ]
        }


def answering(where, threshold=0.0):
    return lambda frame: (1.0 * (frame.a > threshold)).where(where(frame))


def test_a_candidate_does_not_win_by_leaving_rows_out():
    always, easy = answering(lambda frame: frame.a < 9), answering(lambda frame: frame.a.abs() > 1)
    result = gate(easy, always, suite=Answered())
    assert is_open(result, "left out could change the verdict")
    assert (result.comparisons[0].candidate_rows, result.comparisons[0].baseline_rows) == (
        (X.a.abs() > 1).sum(),
        600,
    )
    worse_where_both_answer = (
        answering(lambda frame: frame.a < 9, 0.4),
        answering(lambda frame: frame.a.abs() < 0.9),
    )
    assert is_open(gate(*worse_where_both_answer, suite=Answered()), "that they share")
    all_but_one = answering(lambda frame: frame.a != X.a[0])
    assert gate(all_but_one, answering(lambda frame: frame.a < 9, 2), suite=Answered()).passed
    one = answering(lambda frame: frame.a == X.a.max())
    assert is_open(gate(one, one, suite=Answered()), "rests on 1 row of the 600")


def test_a_baseline_that_scores_nothing_or_is_not_used():
    def never(frame):
        return np.zeros(len(frame), int)

    assert is_open(gate(never, never, criteria=rules("f1")), "0 in every row")
    assert "No rule uses the baseline" in " ".join(
        gate(uniform, good, criteria={"auc": {"min": 0.1}}).warnings
    )


def test_a_suite_of_ones_own_can_ask_for_probabilities():
    class Brier(Suite):
        target, higher_is_better = "y", {"brier": False, "right": True}

        def score(self, batch, outputs, probabilities):
            truth = np.array(batch["y"])
            return {
                "brier": [(1 - p[y]) ** 2 for p, y in zip(probabilities, truth, strict=True)],
                "right": truth == outputs,
            }

    model = LogisticRegression().fit(X, CHURN.y)
    expected = {
        "brier": sk.brier_score_loss(YES, model.predict_proba(X)[:, 0]),
        "right": model.score(X, CHURN.y),
    }
    assert gate(model, model, CHURN, suite=Brier()).metrics == pytest.approx(expected)


def test_where_a_few_rows_decide_the_result_says_so():
    rows = QUANTITY.assign(y=QUANTITY.y + 2 * (np.arange(600) < 2))
    for data, is_noted in ((rows, True), (QUANTITY, False)):
        settings = {"criteria": {"rmse": {"max": 0.2}}}
        assert gate(lambda frame: 3 * frame.a, uniform, data, **settings).passed != is_noted
        result = gate(lambda frame: 3 * frame.a, uniform, data, evidence="point", **settings)
        assert (result.passed, "A few rows decide rmse" in " ".join(result.warnings)) == (True, is_noted)


def test_requirements_that_are_not_met(tmp_path):
    lines = [
        "scikit_learn==1.2.0  # old",
        "numpy>=1",
        "xgboost",
        "no-such-thing",
        "wheels/x-1-py3-none-any.whl",
    ]
    lines += ["--index-url http://127.0.0.1", "pywin32; sys_platform == 'win32'"]
    (tmp_path / "requirements.txt").write_text("\n".join(lines))
    old, absent = unmet_requirements(tmp_path)
    assert (old.startswith("scikit_learn==1.2.0 (found 1."), absent) == (True, "no-such-thing (found none)")
