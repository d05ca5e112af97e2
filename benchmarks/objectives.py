"""Each objective's held-out score beside LightGBM's, at equal settings, on real data.

python -m benchmarks.objectives DATA_FOLDER [NAME ...] [--splits 5] [--early-stopping [--calibrate]]

The folder holds mtpl_belgium, car_claim_cost, california_housing, rank_lightgbm and rank_mq2008_sample as
Parquet files with a column "target". A task whose file is missing is left out.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import boostgate as bg
from benchmarks.libraries import EQUAL_SETTINGS, THREADS
from boostgate import objectives

ROUNDS, MAX_ROUNDS, PATIENCE = 100, 1000, 30
QUANTILES = [0.1, 0.5, 0.9]
# LightGBM's defaults.
EQUAL = bg.GBTree(**EQUAL_SETTINGS["boostgate"] | {"max_leaves": 31})


@dataclass(frozen=True)
class Task:
    file: str
    objective: bg.Objective
    exposure_is_offset: bool = False

    def peer_settings(self):
        """LightGBM needs a model for each quantile."""
        common = {"objective": self.objective.name, "num_threads": THREADS, "verbose": -1, "eval_at": [10]}
        return [common | {"alpha": q} for q in getattr(self.objective, "quantiles", [])] or [common]


TASKS = {
    "poisson": Task("mtpl_belgium", objectives.Poisson(), exposure_is_offset=True),
    "gamma": Task("car_claim_cost", objectives.Gamma()),
    "tweedie": Task("car_claim_cost", objectives.Tweedie(1.5)),
    "quantile": Task("california_housing", objectives.Quantile(QUANTILES)),
    "rank_lightgbm": Task("rank_lightgbm", objectives.LambdaRank()),
    "rank_mq2008": Task("rank_mq2008_sample", objectives.LambdaRank()),
}


@dataclass(frozen=True)
class Part:
    X: pd.DataFrame
    y: np.ndarray
    offset: np.ndarray | None
    group: np.ndarray | None

    def ours(self):
        return bg.Dataset(self.X, self.y, group=self.group, offset=self.offset)

    def theirs(self, intercept):
        sizes = None if self.group is None else pd.Series(self.group).value_counts(sort=False).to_numpy()
        start = None if self.offset is None else self.offset + intercept
        return lightgbm.Dataset(self.X, self.y, group=sizes, init_score=start)


def read(folder, task):
    frame = pd.read_parquet(folder / f"{task.file}.parquet")
    frame = frame[frame["target"] > 0] if task.objective.name == "gamma" else frame
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def split(frame, task, shares, seed):
    units, _ = pd.factorize(frame.get("qid", frame.index))
    places = np.random.default_rng(seed).permutation(units.max() + 1)[units] / (units.max() + 1)
    parts = []
    for _, rows in frame.groupby(np.digitize(places, np.cumsum(shares))):
        X = rows.copy()
        offset = np.log(X.pop("exposure").to_numpy()) if task.exposure_is_offset else None
        group = X.pop("qid").to_numpy() if "qid" in X else None
        parts.append(Part(X, X.pop("target").to_numpy(float), offset, group))
    return parts


def predict_ours(task, train, test, valid=None):
    stopping = bg.EarlyStoppingConfig(enabled=valid is not None, patience=PATIENCE)
    model = bg.train(
        train.ours(),
        task.objective,
        booster=EQUAL,
        n_rounds=ROUNDS if valid is None else MAX_ROUNDS,
        eval_sets=[] if valid is None else [valid.ours()],
        evaluator=bg.Evaluator(early_stopping=stopping),
        n_threads=THREADS,
    )
    return model.predict(test.ours())


def predict_lightgbm(task, train, test, valid=None):
    # LightGBM fits no intercept beside an offset, so it is handed the right one.
    intercept = 0 if train.offset is None else np.log(train.y.sum() / np.exp(train.offset).sum())
    margins = []
    for settings in task.peer_settings():
        if valid is None:
            model = lightgbm.train(settings, train.theirs(intercept), ROUNDS)
        else:
            settings = settings | {"early_stopping_round": PATIENCE}
            model = lightgbm.train(settings, train.theirs(intercept), MAX_ROUNDS, [valid.theirs(intercept)])
        start = 0 if test.offset is None else test.offset + intercept
        margins.append(start + model.predict(test.X, raw_score=True))
    return task.objective.transform_prediction(bg.Predictions("margin", np.column_stack(margins)))


def compare(frame, task, n_splits, stop_early):
    scores = []
    for seed in range(n_splits):
        train, test, *valid = split(frame, task, [0.6, 0.2] if stop_early else [0.8], seed)
        for library, predict in (("boostgate", predict_ours), ("lightgbm", predict_lightgbm)):
            predictions = predict(task, train, test, *valid)
            metric = task.objective.default_metric
            row = {"library": library, metric.name: metric.compute(predictions, test.y, groups=test.group)}
            if task.objective.name == "quantile":
                low, _, high = predictions.output.T
                row["coverage"] = np.mean((low <= test.y) & (test.y <= high))
            scores.append(row)
    return pd.DataFrame(scores).groupby("library").mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TASKS))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--early-stopping", action="store_true")
    parser.add_argument("--calibrate", action="store_true", help="our quantiles, on the validation rows")
    arguments = parser.parse_args()
    TASKS["quantile"] = Task(
        "california_housing", objectives.Quantile(QUANTILES, calibrate=arguments.calibrate)
    )
    for name in arguments.names or TASKS:
        if not (arguments.folder / f"{TASKS[name].file}.parquet").exists():
            print(f"{name:14} left out: no {TASKS[name].file}.parquet")
            continue
        means = compare(
            read(arguments.folder, TASKS[name]), TASKS[name], arguments.splits, arguments.early_stopping
        )
        for metric, (ours, theirs) in means.items():
            figures = f"boostgate {ours:<9.5g} lightgbm {theirs:<9.5g} ratio {ours / theirs:.4f}"
            print(f"{name:14} {metric:17} {figures}", flush=True)


if __name__ == "__main__":
    main()
