import concurrent.futures
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boostgate as bg
import boostgate.dask as bgd
from boostgate.distributed.transport import team
from tests.compatibility.stored import daily_sales
from tests.derived.orders import make_orders
from tests.distributed.clusters import local_client, spread, workers_of
from tests.distributed.rows import FEATURES, LABELS, assert_same_model, fit_locally, make_rows, only

ROWS = make_rows(2000)
VALID = make_rows(600, seed=1)


@pytest.fixture(scope="module")
def client():
    with local_client(3) as opened:
        yield opened


def fit_both(client, frame, target, layout=None, **arguments):
    """Checks that the cluster gives the model of one machine, and returns it."""
    arguments.setdefault("n_rounds", 4)
    model = bgd.train(client, spread(client, frame, **(layout or {})), target=target, **arguments)
    assert_same_model(model, fit_locally(frame, target, **arguments))
    return model


@pytest.mark.parametrize("objective", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_workers_and_uneven_or_empty_partitions_do_not_change_the_model(client, objective, n_workers):
    seen = []
    frame, cuts = only(ROWS, LABELS[objective]), (0, 0.0005, 0.4, 0.4, 0.45, 0.8, 1)
    model = bgd.train(
        client,
        spread(client, frame, cuts, n_workers),
        target=LABELS[objective],
        n_rounds=5,
        callbacks=[lambda progress: seen.append(len(workers_of(progress)))],
    )
    assert seen == [n_workers] * 5
    assert model.objective.name == objective
    assert model.columns == {"target": LABELS[objective]}
    assert_same_model(model, fit_locally(frame, LABELS[objective], n_rounds=5))


@pytest.mark.filterwarnings("ignore:.*absurdly")
@pytest.mark.parametrize("ties", [{}, {"entity": "who", "time": "day"}])
def test_copies_entities_times_and_absurd_targets_are_found_across_partitions(client, ties):
    rng, rows = np.random.default_rng(0), np.r_[:300, :100]
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcy"))
    frame = frame.assign(who=[f"c{at % 70}" for at in range(300)], day=pd.date_range("2024", periods=300))
    frame = frame.assign(y=np.where(frame.index == 150, 1e9, frame.y + frame.a)).iloc[rows]
    booster = bg.GBTree(learning_rate=0.9, max_leaves=3)
    ours = bgd.train(client, spread(client, frame), target="y", booster=booster, **ties)
    theirs = bg.train(bg.Dataset(frame, "y", **ties), booster=booster)
    assert_same_model(ours, theirs)
    assert ours.history == theirs.history
    np.testing.assert_array_equal(ours.predict_interval(frame), theirs.predict_interval(frame))


@pytest.mark.parametrize(
    ("label", "expected"), [(lambda row: row % 10 % 2, "logistic"), (lambda row: row // 20, "lambdarank")]
)
def test_whether_labels_vary_within_groups_is_seen_across_partitions(client, label, expected):
    frame = pd.DataFrame({"x": np.sin(np.arange(40)), "q": np.arange(40) % 10, "y": label(np.arange(40))})
    model = fit_both(client, frame, "y", {"cuts": (0.25, 0.5, 0.75)}, group="q", n_rounds=1)
    assert model.objective.name == expected


@pytest.mark.parametrize(
    ("objective", "special", "n_bags"),
    [("gamma", {"weight": "w", "group": "pair"}, 1), ("logistic", {}, 1), ("absolute", {}, 2)],
)
def test_the_cluster_chooses_the_same_rounds_and_bags(client, objective, special, n_bags):
    frame = only(ROWS[:400].assign(pair=np.arange(400) % 200), LABELS[objective], *special.values())
    arguments = {"booster": bg.GBTree(learning_rate=0.9, max_leaves=3), "n_rounds": None, "n_bags": n_bags}
    fit_both(client, frame, LABELS[objective], objective=objective, **arguments, **special)


def test_bags_of_every_kind_and_their_weights_are_those_of_one_machine(client):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (1200, 3)), columns=list("abc"))
    frame["y"] = frame.a / frame.b + 0.3 * np.sin(1000 * frame.c)
    model = fit_both(client, frame, "y", booster=bg.GBTree(learning_rate=0.9), n_rounds=None, n_bags=5)
    assert "cross" in {part.kind for part in model.core.derived}


def test_values_that_the_sample_misses_get_the_same_bins(client):
    frame = pd.DataFrame({"rare": np.zeros(200_000)})
    frame.loc[::5000, "rare"] = np.arange(40)
    booster = bg.GBTree(max_leaves=40, min_samples_leaf=1, l2=0, split_noise=0)
    model = fit_both(client, frame.assign(y=frame.rare + 0.5), "y", booster=booster, n_rounds=1)
    assert len(set(model.predict(frame[::5000]).values)) == 40


def test_a_trend_its_zone_and_the_intervals_are_those_of_one_machine(client):
    sales, booster = daily_sales(900), bg.GBTree(learning_rate=1.0, max_leaves=4)
    ours = bgd.train(client, spread(client, sales[:800]), "y", booster=booster)
    theirs = fit_locally(sales[:800], "y", booster=booster)
    assert_same_model(ours, theirs)
    assert ours.core.terms == theirs.core.terms != ()
    np.testing.assert_array_equal(ours.predict_interval(sales[800:]), theirs.predict_interval(sales[800:]))


@pytest.mark.parametrize("group", [None, "query"])
def test_derived_features_are_those_of_one_machine(client, group):
    frame = make_orders(1500).assign(w=np.arange(1500) % 4)
    arguments = {"weight": "w"}
    if group:
        frame = frame.assign(query=np.arange(1500) % 50, y=frame["y"].clip(0, 6).round())
        arguments |= {"group": group, "text": ["job", "note"]}
    model = fit_both(client, frame, "y", n_rounds=3, **arguments)
    assert "derived" in model.trees_frame()
    scores = bg.Evaluator(), bg.Evaluator()
    arguments |= {"init_model": model, "n_rounds": 2, "restore_best": False}
    valid = frame[:300].assign(customer="new")
    further = bgd.train(
        client,
        spread(client, frame),
        "y",
        eval_sets=[spread(client, valid)],
        evaluator=scores[0],
        **arguments,
    )
    eval_sets = [bg.Dataset(valid, "y", "w", group)]
    assert_same_model(further, fit_locally(frame, "y", eval_sets=eval_sets, evaluator=scores[1], **arguments))
    assert scores[0].best_value == pytest.approx(scores[1].best_value)


def test_the_total_that_is_matched_is_of_the_predictions_and_not_of_out_of_fold_ones(client):
    frame = make_orders(600).assign(y=lambda rows: np.exp(rows["y"] / 2))
    booster = bg.GBTree(learning_rate=0.5, max_leaves=4)
    model = fit_both(client, frame, "y", objective="gamma", booster=booster, n_rounds=None)
    assert "derived" in model.trees_frame()
    assert model.predict(frame).values.sum() == pytest.approx(frame["y"].sum())


@pytest.mark.parametrize("objective", LABELS)
def test_every_objective_with_weights_offsets_and_sampling(client, objective):
    special = {"weight": "w", "offset": "shift", "group": "query" if objective == "lambdarank" else None}
    booster = bg.GBTree(max_leaves=12, subsample=0.7, colsample_tree=0.9, colsample_node=0.7)
    frame = only(ROWS, LABELS[objective], *special.values())
    fit_both(client, frame, LABELS[objective], objective=objective, booster=booster, seed=3, **special)


@pytest.mark.parametrize(
    "settings",
    [
        {"growth": "depth", "max_leaves": 21},
        {"max_depth": 3},
        {"max_leaves": 2},
        {"max_leaves": 300, "min_samples_leaf": 1},
        {"min_split_gain": 1e9},
        {"sampling": "goss", "subsample": 0.4},
        {"monotone": {"b": 1, "c": -1}, "interactions": [["a", "b"], ["c", "town"]]},
        {"max_bins": 1000, "l1": 0.5, "smoothing": 5, "split_noise": 1.0},
    ],
    ids=lambda settings: "-".join(settings),
)
@pytest.mark.parametrize(
    "objective", ["squared", bg.objectives.Quantile([0.1, 0.5])], ids=["squared", "quantile"]
)
def test_tree_settings(client, objective, settings):
    fit_both(
        client, only(ROWS, "amount"), "amount", objective=objective, booster=bg.GBTree(**settings), n_rounds=3
    )


@pytest.mark.parametrize(("n_bags", "subsample"), [(1, 1), (2, 0.5)])
def test_vector_leaves(client, n_bags, subsample):
    booster, label = bg.GBTree(vector_leaves=True, sampling="goss", subsample=subsample), LABELS["softmax"]
    frame = only(ROWS, label, "w")
    model = fit_both(client, frame, label, objective="softmax", weight="w", booster=booster, n_bags=n_bags)
    assert model.core.ensemble.width == model.objective.n_outputs


def test_large_data_with_sampled_bins_rounded_gradients_and_threads(client):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((170_000, 6), np.float32), columns=list("abcdef"))
    frame["y"] = frame.a * frame.b + random.standard_normal(len(frame)) > 0
    layout = {"cuts": (0.2, 0.3, 0.95), "n_workers": 2}
    fit_both(client, frame, "y", layout, booster=bg.GBTree(subsample=0.8), n_rounds=3, n_threads=2)


def test_histograms_too_large_to_keep_and_outputs_in_several_groups(client):
    def shrink(size):
        from boostgate.tree.grow import nodes

        old, nodes.HISTOGRAM_BYTES = nodes.HISTOGRAM_BYTES, size
        return old

    usual = next(iter(client.run(shrink, 1).values()))
    try:
        fit_both(client, only(ROWS, "plan"), "plan", n_rounds=2)
    finally:
        client.run(shrink, usual)


def test_an_adaptive_cluster_is_offered_no_worker_that_holds_a_shard(client):
    def idle():
        return set(client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.workers_to_close(n=3)))

    seen = []
    watch = [lambda progress: seen.append(idle() == set(client.nthreads()) - set(workers_of(progress)))]
    bgd.train(
        client, spread(client, only(ROWS, "amount"), n_workers=2), "amount", n_rounds=1, callbacks=watch
    )
    assert seen == [True]
    deadline = time.monotonic() + 60
    while len(idle()) < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(idle()) == 3


def test_relays_pass_requests_on(client, monkeypatch):
    monkeypatch.setattr(team, "FAN_OUT", 1)
    fit_both(client, only(ROWS, "amount"), "amount", objective="absolute")


def test_queries_that_are_scattered_over_the_partitions(client):
    frame = only(ROWS, "grade", "query").sample(frac=1, random_state=0)
    frame["query"] = "q" + frame["query"].astype(str)
    fit_both(client, frame, "grade", group="query", booster=bg.GBTree(subsample=0.8))


def test_partitions_with_one_class_no_weight_or_an_empty_column(client):
    frame = only(ROWS, "plan", "w").sort_values("plan", ignore_index=True)
    frame.loc[:599, "w"] = 0.0
    frame.loc[600:999, ["a", "colour"]] = np.nan
    assert 0 not in fit_both(client, frame, "plan", weight="w").classes


def test_several_targets_declared_categories_and_dropped_columns(client):
    frame = only(ROWS, "amount", "cost", "query")
    roles = {"categorical": ["steps"], "drop": ["query"]}
    model = bgd.train(client, spread(client, frame), ["amount", "cost"], n_rounds=3, **roles)
    assert_same_model(
        model,
        bg.train(
            bg.Dataset(
                frame, frame[["amount", "cost"]], categorical=["steps"], drop=["query", "amount", "cost"]
            ),
            n_rounds=3,
        ),
    )


def test_arrays(client):
    X, y = ROWS[["a", "b", "c"]].to_numpy(), ROWS.plan.to_numpy()
    rows = da.from_array(X, chunks=(700, 2))
    model = bgd.train(client, rows, da.from_array(y, chunks=700), n_rounds=3)
    assert_same_model(model, bg.train(bg.Dataset(X, y), n_rounds=3))
    for method in ("predict", "predict_labels"):
        lazy = bgd.predict(client, model, rows, method=method)
        np.testing.assert_array_equal(client.compute(lazy).result(), getattr(model, method)(X))


def test_parquet_files_with_unknown_categories(client, tmp_path):
    frame = only(ROWS, "churn").astype({"colour": "category"})
    for at in range(3):
        part = frame.iloc[at * 700 : (at + 1) * 700].copy()
        part["colour"] = part.colour.cat.remove_unused_categories()
        part.to_parquet(tmp_path / f"part.{at}.parquet")
    model = bgd.train(client, dd.read_parquet(tmp_path), "churn", positive_label="no", n_rounds=3)
    assert_same_model(model, fit_locally(frame, "churn", positive_label="no", n_rounds=3))


def test_warm_start_and_a_learning_rate_schedule(client):
    frame, schedule = (
        only(ROWS, "churn"),
        [bg.callbacks.LearningRateSchedule(lambda round: 0.5 / (round + 1))],
    )
    start = fit_locally(frame.iloc[:500], "churn", n_rounds=2)
    assert fit_both(client, frame, "churn", init_model=start, callbacks=schedule).n_rounds == 6


def test_an_objective_and_a_metric_of_the_users_own(client):
    class Cubic(bg.Objective):
        n_outputs, task_kind, target_schema = 1, bg.TaskKind.REGRESSION, bg.TargetSchema.PER_ROW
        default_metric = "rmse"

        def compute_gradients(self, margins, targets):
            error = margins - targets
            return error * np.abs(error), 2 * np.abs(error) + 0.1

        def transform_prediction(self, raw):
            return bg.Predictions(bg.PredictionKind.VALUE, raw.output)

    class Worst(bg.Metric):
        name, higher_is_better, expected_prediction_kind = "worst", False, bg.PredictionKind.VALUE

        def compute(self, predictions, targets, weights=None, groups=None):
            return np.abs(predictions.values - targets).max()

    evaluator, valid = bg.Evaluator(Worst()), only(VALID, "amount")
    arguments = {"objective": Cubic(), "n_rounds": 3, "restore_best": False}
    model = bgd.train(
        client,
        spread(client, only(ROWS, "amount")),
        "amount",
        eval_sets=[spread(client, valid)],
        evaluator=evaluator,
        **arguments,
    )
    assert_same_model(model, fit_locally(only(ROWS, "amount"), "amount", **arguments))
    assert evaluator.history[-1].results[0].value == np.abs(model.predict(valid).values - valid.amount).max()


@pytest.mark.parametrize(
    ("target", "group", "metrics"),
    [("churn", None, ["logloss", "auc"]), ("amount", None, ["rmse", "r2"]), ("grade", "query", ["ndcg@5"])],
)
def test_early_stopping_on_distributed_and_local_eval_sets(client, target, group, metrics):
    frame, valid = only(ROWS, target, "w", group), only(VALID, target, "w", group)
    local = bg.Dataset(valid, target, "w", group)
    unweighted = valid.drop(columns="w")
    ours, theirs = (
        bg.Evaluator(metrics, early_stopping=bg.EarlyStoppingConfig(True, patience=2)) for _ in "ab"
    )
    arguments = {"weight": "w", "group": group, "n_rounds": 60, "booster": bg.GBTree(learning_rate=0.7)}
    sets = [bg.EvalSet(spread(client, valid), name="spread"), local, spread(client, unweighted)]
    model = bgd.train(
        client, spread(client, frame, n_workers=2), target, eval_sets=sets, evaluator=ours, **arguments
    )
    sets = [bg.EvalSet(local, name="spread"), local, bg.Dataset(unweighted, target, group=group)]
    assert_same_model(model, fit_locally(frame, target, eval_sets=sets, evaluator=theirs, **arguments))
    assert model.n_rounds == ours.best_round + 1 < len(ours.history) < 60
    assert ours.history.curves().keys() == theirs.history.curves().keys()
    for name, curve in theirs.history.curves().items():
        np.testing.assert_allclose(ours.history.curves()[name], curve, rtol=1e-11)


def test_two_fits_at_once_with_different_coordinators(client):
    frame = only(ROWS, "amount")
    layouts = [spread(client, frame, cuts) for cuts in ((0.3, 0.6), (0, 0.3, 0.6))]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda rows: bgd.train(client, rows, "amount", n_rounds=8), layouts)
    assert_same_model(first, second)


def test_an_interrupt_keeps_the_model_and_frees_the_workers(client):
    def interrupt(progress):
        if progress.round == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        bgd.train(client, spread(client, only(ROWS, "amount")), "amount", callbacks=[interrupt])
    assert caught.value.model.n_rounds == 3
    for _ in range(300):
        held = client.run(
            lambda dask_worker: [str(key) for key in (*dask_worker.data, *dask_worker.state.actors)]
        )
        ours = [key for keys in held.values() for key in keys if "boostgate" in key or "block" in key]
        if not ours:
            break
        time.sleep(0.1)
    assert not ours


@pytest.mark.parametrize("target", ["amount", "plan", "churn"])
def test_predictions_are_lazy_and_keep_the_index(client, target):
    model = fit_locally(
        only(ROWS, target, "shift"),
        target,
        offset="shift",
        n_rounds=3,
        objective="softmax" if target == "plan" else None,
    )
    frame = VALID.set_axis(np.arange(len(VALID)) * 2 + 5)
    rows = spread(client, frame, cuts=(0.5, 0.5))
    for method in ["predict", "predict_raw"] + ["predict_labels"] * (target != "amount"):
        lazy = bgd.predict(client, model, rows, method=method)
        result = client.compute(lazy).result()
        assert lazy.npartitions == 3
        assert result.index.equals(frame.index)
        np.testing.assert_array_equal(result, getattr(model, method)(frame))
        assert result.ndim == 1 or tuple(result.columns) == model.classes


def test_prediction_refuses_at_once(client):
    model, rows = (
        fit_locally(only(ROWS, "amount"), "amount", n_rounds=1),
        dd.from_pandas(VALID, npartitions=2),
    )
    with pytest.raises(bg.DataError, match="'town'"):
        bgd.predict(client, model, rows.drop(columns="town"))
    with pytest.raises(bg.ParameterError, match=r"predict\(client, model, frame\)"):
        bgd.predict(client, rows, model)


SURVIVAL = dd.from_pandas(ROWS[FEATURES].assign(days=ROWS.amount.abs(), died=ROWS.amount > 0), npartitions=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"booster": bg.GBLinear()}, "GBLinear can't be distributed"),
        ({"target": "amuont"}, "Did you mean 'amount'"),
        ({"target": None}, "target="),
        ({"target": ROWS.amount}, "Name a column, or give a Dask series"),
        ({"num_boost_round": 3}, "n_rounds"),
        ({"objective": "gamma"}, r"partition \d: Column 'amount', rows .* out of range"),
        ({"objective": "lambdarank"}, "no groups"),
        *(
            (
                {"objective": name, "frame": SURVIVAL, "target": ["days", "died"]},
                f"{name} .* can't be distributed",
            )
            for name in ("cox", "aft")
        ),
        ({"eval_sets": [VALID]}, "eval_sets is a list"),
        ({"eval_sets": [dd.from_pandas(VALID[FEATURES], npartitions=1)]}, "Eval set 'valid'.*'amount'"),
        (
            {"eval_sets": [dd.from_pandas(VALID, npartitions=1)], "evaluator": bg.Evaluator("logloss")},
            "PROBABILITY",
        ),
        ({"frame": ROWS}, "Give a Dask frame"),
        ({"client": None}, "Give a dask.distributed.Client"),
        ({"frame": dd.from_pandas(only(ROWS, "amount").iloc[:0], npartitions=1)}, "no rows"),
        ({"frame": da.ones((8, 2), chunks=4), "target": da.ones(8, chunks=2)}, "not partitioned alike"),
        ({"frame": da.ones((8, 2)).map_blocks(sparse.csr_matrix), "target": da.ones(8)}, "Sparse matrices"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(client, arguments, message):
    usual = {
        "client": client,
        "frame": dd.from_pandas(only(ROWS, "amount"), npartitions=2),
        "target": "amount",
    }
    with pytest.raises(bg.BoostgateError, match=message):
        bgd.train(**(usual | arguments))


def test_a_missing_label_is_named_by_partition_and_row(client):
    frame = only(ROWS, "amount").copy()
    frame.loc[1003, "amount"] = np.nan
    with pytest.raises(bg.DataError, match=r"partition 1: The label 'amount' is missing .* row 3\b"):
        bgd.train(client, spread(client, frame, cuts=(0.5,)), "amount")


def test_a_dask_eval_set_is_refused_on_one_machine():
    with pytest.raises(bg.ParameterError, match=r"boostgate\.dask\.train"):
        fit_locally(only(ROWS, "amount"), "amount", eval_sets=[dd.from_pandas(VALID, npartitions=1)])
