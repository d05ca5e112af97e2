import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import logit
from sklearn import metrics as sk

from boostgate import metrics
from boostgate.errors import DataError, ParameterError
from boostgate.predictions import Predictions
from boostgate.replay.config import load_config
from boostgate.replay.errors import OutputError
from boostgate.replay.sources.base import ModelInfo
from boostgate.replay.suites.choice import prepare_suite
from tests.metrics.references import CASES, sample
from tests.replay.scoring import judge, regression, saved, source_of

RNG = np.random.default_rng(0)
P = RNG.random(200)
YES = RNG.random(200) < P
WORDS = np.where(YES, "yes", "no")
SHARES = RNG.dirichlet([1, 1, 1], 200)
CLASSES = RNG.integers(3, size=200)
COLOURS = np.array(["blue", "green", "red"])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_metric_has_the_librarys_value_and_an_interval(tmp_path, case):
    rng = np.random.default_rng(0)
    output, targets = sample(case.task, 150, rng)
    names = [f"y{k}" for k in range(targets.reshape(150, -1).shape[1])]
    weights, groups = rng.integers(0, 4, 150), rng.permutation(150) // 5
    table = dict(zip(names, targets.reshape(150, -1).T, strict=True)) | {"w": weights, "qid": groups}
    settings = {
        "target": names,
        "weight": "w",
        "prediction_kind": case.kind,
        "criteria": {case.name: {"worse_by": 0}},
    }
    task = {"task": "multiclass"} if case.task == "indices" else {}
    result = judge(tmp_path, table, output, output[::-1], batch_size=64, **settings, **task)
    found, metric = result.comparisons[0], metrics.get(case.name)
    for value, given in ((found.candidate, output), (found.baseline, output[::-1])):
        assert value == pytest.approx(
            metric.compute(Predictions(case.kind, given), targets, weights, groups), 1e-12
        )
    assert found.interval[0] < found.candidate - found.baseline < found.interval[1]


@pytest.mark.parametrize(
    ("target", "output", "metric", "expected"),
    [
        (P * 9, P, "rmse", sk.root_mean_squared_error(P * 9, P)),
        (CLASSES, P * 2, "rmse", sk.root_mean_squared_error(CLASSES, P * 2)),
        (CLASSES * 1.0, np.ones(200), "rmse", sk.root_mean_squared_error(CLASSES, np.ones(200))),
        (YES, P, "logloss", sk.log_loss(YES, P)),
        (YES + 1, P, "logloss", sk.log_loss(YES, P)),
        (WORDS, np.c_[1 - P, P], "logloss", sk.log_loss(YES, P)),
        (WORDS, pd.DataFrame({"p": P.astype(np.float32)}), "logloss", sk.log_loss(YES, P)),
        (YES * 1, P > 0.5, "accuracy", sk.accuracy_score(YES, P > 0.5)),
        (YES * 2 - 1, np.sign(P - 0.5), "accuracy", sk.accuracy_score(YES, P > 0.5)),
        (WORDS, (P > 0.5) * 1, "accuracy", sk.accuracy_score(YES, P > 0.5)),
        (WORDS, pd.Series(np.where(P > 0.5, "yes", "no")), "accuracy", sk.accuracy_score(YES, P > 0.5)),
        (WORDS, logit(P), "auc", sk.roc_auc_score(YES, P)),
        (COLOURS[CLASSES], SHARES.tolist(), "mlogloss", sk.log_loss(CLASSES, SHARES)),
        (CLASSES, pd.Series(list(SHARES)), "mlogloss", sk.log_loss(CLASSES, SHARES)),
        (CLASSES % 2, SHARES, "mlogloss", sk.log_loss(CLASSES % 2, SHARES, labels=[0, 1, 2])),
        (CLASSES, CLASSES[::-1], "multiclass_accuracy", np.mean(CLASSES[::-1] == CLASSES)),
        (
            pa.array(COLOURS[CLASSES]).dictionary_encode(),
            ["red"] * 200,
            "multiclass_accuracy",
            np.mean(CLASSES == 2),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_task_and_its_default_criterion_are_inferred(tmp_path, target, output, metric, expected):
    result = judge(tmp_path, {"target": target}, output, output, evidence="point")
    assert [check.metric for check in result.checks] == [metric]
    assert result.metrics[metric] == pytest.approx(expected, 1e-6)
    assert result.passed


def test_the_kind_does_not_depend_on_the_batch(tmp_path):
    output = [0, 1, 1, 0, *P[4:].tolist()]  # the first batch looks like labels
    result = judge(tmp_path, {"target": YES}, output, output, batch_size=4)
    assert result.metrics["logloss"] == pytest.approx(sk.log_loss(YES, output))


def test_the_candidate_is_not_compared_with_itself(tmp_path):
    result = judge(
        tmp_path,
        {"target": np.zeros(20, int)},
        np.full(20, 2),
        np.ones(20),
        criteria={"mae": {"worse_by": 0}},
    )
    assert (result.metrics["mae"], result.baseline_metrics["mae"], result.verdict) == (2, 1, "FAIL")


@pytest.mark.parametrize("metric", ["logloss", "auc", "average_precision"])
@pytest.mark.parametrize(("target", "labels"), [(YES * 1, (P > 0.5) * 1.0), (WORDS, WORDS[::-1])])
def test_probability_metrics_are_never_computed_on_labels(tmp_path, metric, target, labels):
    with pytest.raises(
        ParameterError, match=f"'{metric}' needs probabilities, but the baseline gives labels.*predict_proba"
    ):
        judge(tmp_path, {"target": target}, P, labels, criteria={metric: {"worse_by": 0}})


def test_models_that_order_their_classes_differently_agree(tmp_path):
    ours = {"metadata": {"prediction_kind": "probability", "classes": ["yes", "no"]}}
    theirs = {"probabilities": True, "classes": ("no", "yes")}
    result = judge(
        tmp_path,
        {"target": WORDS},
        1 - P,
        np.c_[1 - P, P],
        infos=(ours, theirs),
        metrics="f1",
        criteria={"auc": {"worse_by": 0}},
    )
    assert result.metrics == pytest.approx(result.baseline_metrics)
    assert result.metrics["f1"] == pytest.approx(sk.f1_score(YES == 0, P < 0.5))  # ours chose "no"
    shuffled = {"probabilities": True, "classes": ("red", "blue", "green")}
    result = judge(tmp_path, {"target": COLOURS[CLASSES]}, SHARES[:, [2, 0, 1]], SHARES, infos=(shuffled, {}))
    assert result.metrics == result.baseline_metrics


@pytest.mark.parametrize("output", [np.c_[1 - P, P], 1 - P, np.where(P > 0.5, "yes", "no")])
def test_the_positive_label_can_be_named(tmp_path, output):
    result = judge(tmp_path, {"target": WORDS}, output, positive_label="no", criteria={"f1": {"min": 0}})
    assert result.metrics["f1"] == pytest.approx(sk.f1_score(~YES, P < 0.5))


def test_our_metadata_settles_target_quantiles_and_queries(tmp_path):
    said = {"metadata": {"default_metric": "pinball@0.9", "columns": {"target": "y", "weight": "absent"}}}
    result = judge(tmp_path, {"y": P}, P[::-1], P / 2, infos=(said, {}))
    assert result.metrics["pinball"] == pytest.approx(sk.mean_pinball_loss(P, P[::-1], alpha=0.9))
    said = {"metadata": {"task_kind": "ranking", "columns": {"target": "y", "group": "search"}}}
    result = judge(tmp_path, {"y": CLASSES, "search": np.arange(200) % 20}, P, CLASSES, infos=(said, said))
    assert (result.baseline_metrics["ndcg@10"], result.cluster, result.n_clusters) == (1, "search", 20)
    assert np.nanmean(np.array(saved(result)["candidate_loss"], float)) == pytest.approx(
        1 - result.metrics["ndcg@10"]
    )


def test_a_candidate_does_not_choose_the_metric(tmp_path):
    mae = {"metadata": {"default_metric": "mae"}}
    assert judge(tmp_path, *regression(), infos=(mae, {})).checks[0].metric == "rmse"
    assert judge(tmp_path, *regression(), infos=(mae, mae)).checks[0].metric == "mae"


def test_each_rows_loss_is_saved_and_the_worst_are_shown(tmp_path):
    table, candidate, baseline = regression()
    result = judge(tmp_path, table, candidate, baseline, keep="customer", show_ids=True)
    harm = (candidate - table["target"]) ** 2 - (baseline - table["target"]) ** 2
    columns = saved(result)
    np.testing.assert_allclose(np.subtract(columns["candidate_loss"], columns["baseline_loss"]), harm)
    assert [example.row for example in result.regressions] == np.argsort(-harm)[:10].tolist()
    assert result.regressions[0].context["customer"] == np.argmax(harm) // 5


@pytest.mark.parametrize(
    ("target", "output", "settings", "error", "message"),
    [
        (P, P[1:], {}, OutputError, "each of 200 rows, and got 199"),
        (P, 3.0, {}, OutputError, "one output a row"),
        (P, [[1.0]] * 199 + [[1.0, 2.0]], {}, OutputError, "differ in length"),
        (P, [object()] * 200, {}, OutputError, "expected a number"),
        (WORDS, ["yes"] * 199 + [float("nan")], {}, OutputError, "expected a label"),
        (P, [1.0] * 100 + ["a"] * 100, {"batch_size": 100}, OutputError, "change form from row 100"),
        (P, ["rubbish"] * 200, {}, DataError, "needs numbers"),
        (P, np.c_[P, P], {}, ParameterError, "can't score 2 output"),
        (WORDS, ["rubbish"] * 200, {}, DataError, "predicts 'rubbish'"),
        (COLOURS[CLASSES], CLASSES + 5, {}, DataError, "Set prediction_kind"),
        (CLASSES, np.ones((200, 3)), {}, DataError, "away from 1"),
        (COLOURS[CLASSES], np.c_[P, 1 - P], {}, DataError, "one for each class"),
        (YES, logit(P), {"prediction_kind": "probability"}, DataError, "not probabilities"),
        (YES, logit(P), {"criteria": {"logloss": {"max": 1}}}, ParameterError, "needs probabilities"),
        (P, P, {"prediction_kind": "margin", "task": "regression"}, ParameterError, "not MARGIN"),
        (P, P, {"task": "ranking"}, ParameterError, "query ids"),
        (P, P, {"task": "quantile"}, ParameterError, "needs its quantiles"),
        (P - 1, P, {"criteria": {"poisson_deviance": {"max": 1}}}, DataError, "0 or more"),
        (np.r_[P[:7], np.nan, P[8:]], P, {}, DataError, "missing or not finite in row 7"),
        (P[:0], P[:0], {}, DataError, "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused(tmp_path, target, output, settings, error, message):
    with pytest.raises(error, match=message):
        judge(tmp_path, {"target": target}, output, output, **settings)


def prepared(info, **settings):
    table = pa.table({"a": [1], "B": [2], "y": [0]})
    config = load_config(settings | {"target": "y"})
    return prepare_suite(None, config, source_of(table), info, info), table.to_batches()[0]


@pytest.mark.parametrize(
    ("columns", "settings", "given"),
    [(None, {}, ["a", "B"]), (["b", "a"], {}, ["b", "a"]), (None, {"features": ["B"]}, ["B"])],
)
def test_a_model_gets_its_signature_or_all_but_the_target(columns, settings, given):
    info = ModelInfo("m v1", columns)
    suite, batch = prepared(info, **settings)
    assert suite.inputs(batch, info).schema.names == given


@pytest.mark.parametrize(
    ("columns", "message"), [(["a", "Y"], "asks for the target"), (["c"], "no column 'c'")]
)
def test_a_signature_that_cannot_be_met_is_refused(columns, message):
    with pytest.raises(DataError, match=f"m v1 .*{message}"):
        prepared(ModelInfo("m v1", columns))


@pytest.mark.parametrize(
    ("metric", "wanted"), [("logloss", True), ("auc", True), ("f1", False), ("rmse", False)]
)
def test_probabilities_are_asked_for_only_when_needed(metric, wanted):
    assert prepared(ModelInfo("m v1"), criteria={metric: {"worse_by": 0}})[0].wants_probabilities is wanted
