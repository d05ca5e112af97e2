"""Random tables and settings, through every export and import and back.

Each route must predict as its source does, or be refused. `python -m tests.adapters.differential 200` tries
so many seeds and counts the outcomes.
"""

import pickle
import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import xgboost

import boostgate as bg
import boostgate.onnx
from boostgate.export.xgboost import to_xgboost

N_ROWS, N_TRAINING, N_LEVELS = 700, 500, 12
TOWNS = np.array(["Köln", "New York", "St. Ives", "O'Hara", "straße", "a+b (c)", "Δέλτα", "x", "007", "Rome"])
SLIPS = [
    str.upper,
    str.lower,
    " {}".format,
    "{} ".format,
    lambda text: text.replace(" ", "\xa0"),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def times(rng, levels, zone=None):
    hours = 24 * rng.integers(0, 500, len(levels)) + 2 * levels
    return (
        pd.to_datetime(1.7e9 // 86400 * 86400 + 3600 * hours, unit="s", utc=bool(zone))
        .to_series()
        .pipe(lambda series: series.dt.tz_convert(zone) if zone else series)
        .array
    )


def typed_by_hand(rng, levels):
    """Later rows, and in some tables earlier ones too, spell a town in other ways."""
    first = pick(rng, [0, N_TRAINING])
    towns = TOWNS[levels % len(TOWNS)].tolist()
    return [
        pick(rng, SLIPS)(town) if at >= first and rng.random() < 0.3 else town
        for at, town in enumerate(towns)
    ]


# Each makes a column that says which of N_LEVELS levels a row has.
NUMBERS = {
    "normal": lambda rng, levels: levels + rng.normal(0, 0.3, len(levels)),
    "float32": lambda rng, levels: np.float32(levels + rng.normal(0, 0.3, len(levels))),
    "prices": lambda rng, levels: np.round(levels * 3.1 + rng.uniform(0, 3, len(levels)), 2),
    "around_zero": lambda rng, levels: levels - 5,
    "nine_digits": lambda rng, levels: 100_000_000 + levels,
    "latitude": lambda rng, levels: 52.5 + 1e-6 * (levels + rng.random(len(levels))),
    "huge": lambda rng, levels: 10.0 ** (3 * levels),
    "flag": lambda rng, levels: levels > 5,
}
CATEGORIES = {
    "text": lambda rng, levels: pd.Categorical([f"level {level}" for level in levels]),
    "codes": lambda rng, levels: pd.Categorical(levels),
    "ids": lambda rng, levels: pd.Categorical(1_000_000_007 * (levels - 3)),
    "ordered": lambda rng, levels: pd.Categorical.from_codes(levels, list("zyxwvutsrqpo"), ordered=True),
    "many": lambda rng, levels: pd.Categorical(
        [f"shop {n}" for n in 5 * levels + rng.integers(0, 5, len(levels))]
    ),
}
OURS_ONLY = {
    "towns": typed_by_hand,
    "names": lambda rng, levels: [f"n{n if n < 8 else rng.integers(99, 2000)}" for n in levels],
    "bands": lambda rng, levels: pd.cut(levels, [-1, 2, 5, 8, 12]),
    "days": lambda rng, levels: pd.Categorical(pd.to_datetime(levels, unit="D")),
    "times": times,
    "zoned": lambda rng, levels: times(rng, levels, "America/New_York"),
    "trend": lambda rng, levels: pd.to_datetime(1.7e9 + 86400 * np.arange(len(levels)), unit="s"),
    "notes": lambda rng, levels: [
        f"Word{n}, and {rng.integers(999)} {rng.integers(999)} more things" for n in levels
    ],
}
# Ours, LightGBM's and XGBoost's objective, and the targets for a margin.
TASKS = [
    (
        "squared",
        "regression",
        "reg:squarederror",
        lambda rng, margin: margin + rng.normal(0, 0.2, len(margin)),
    ),
    ("absolute", "l1", "reg:absoluteerror", lambda rng, margin: margin + rng.normal(0, 0.2, len(margin))),
    ("poisson", "poisson", "count:poisson", lambda rng, margin: rng.poisson(np.exp(1 + margin / 2))),
    ("tweedie", "tweedie", "reg:tweedie", lambda rng, margin: 50 * rng.poisson(np.exp(margin / 2))),
    ("logistic", "binary", "binary:logistic", lambda rng, margin: 1 * (margin > np.median(margin))),
    (
        "softmax",
        "multiclass",
        "multi:softprob",
        lambda rng, margin: margin.argsort().argsort() * 3 // len(margin),
    ),
]


@dataclass
class Table:
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    offset: np.ndarray | None
    objectives: list[str]

    @classmethod
    def random(cls, rng, kinds):
        columns, margin = {}, np.zeros(N_ROWS)
        for name in rng.choice(list(kinds), rng.integers(1, 4), replace=False).tolist():
            levels = rng.integers(0, N_LEVELS, N_ROWS)
            column = pd.Series(kinds[name](rng, levels))
            has_gaps = rng.random() < 0.4 and column.dtype != bool
            columns[name] = column.mask(rng.random(N_ROWS) < 0.1) if has_gaps else column
            margin += np.linspace(0, 4, N_ROWS) if name == "trend" else rng.normal(size=N_LEVELS)[levels]
        *objectives, targets = pick(rng, TASKS)
        weight = pick(rng, [None, rng.uniform(1, 99, N_TRAINING)])
        offset = (
            None if objectives[0] == "softmax" else pick(rng, [None, np.float32(rng.normal(0, 0.3, N_ROWS))])
        )
        return cls(pd.DataFrame(columns), targets(rng, margin)[:N_TRAINING], weight, offset, objectives)

    @property
    def training_offset(self):
        return None if self.offset is None else self.offset[:N_TRAINING]


def our_model(rng):
    table = Table.random(rng, NUMBERS | CATEGORIES | OURS_ONLY)
    settings = {"derived_features": pick(rng, [None, False]), "max_bins": pick(rng, [15, 255, 1000])}
    booster = pick(rng, [bg.GBTree(**settings, growth=pick(rng, ["leaf", "depth"]))] * 5 + [bg.GBLinear()])
    booster = bg.GBTree() if table.objectives[0] == "absolute" else booster
    data = bg.Dataset(table.X[:N_TRAINING], table.y, table.weight, offset=table.training_offset)
    n_bags = pick(rng, [1, 1, 2]) if isinstance(booster, bg.GBTree) else 1
    model = bg.train(data, table.objectives[0], booster=booster, n_rounds=8, n_bags=n_bags, n_threads=1)
    return table, model, model.predict(table.X, table.offset).output


def lightgbm_model(rng):
    table = Table.random(rng, NUMBERS | CATEGORIES)
    parameters = {
        "objective": table.objectives[1],
        "num_class": 3 if table.objectives[0] == "softmax" else 1,
        "boosting": pick(rng, ["gbdt", "gbdt", "dart"]),
        "zero_as_missing": pick(rng, [False, False, True]),
        "max_cat_to_onehot": pick(rng, [4, 99]),
    }
    data = lightgbm.Dataset(
        table.X[:N_TRAINING], table.y, weight=table.weight, init_score=table.training_offset
    )
    theirs = lightgbm.train(parameters | {"verbose": -1, "num_threads": 1, "min_data_per_group": 5}, data, 6)
    table.offset = None  # its predictions leave that out
    return table, bg.from_lightgbm(theirs), theirs.predict(table.X, num_threads=1)


def xgboost_model(rng):
    table = Table.random(rng, NUMBERS | CATEGORIES)
    marker = pick(rng, [np.nan, np.nan, -999.0])
    table.X = table.X.fillna({name: marker for name in table.X if name in NUMBERS})
    kind = xgboost.XGBClassifier if table.objectives[0] in ("logistic", "softmax") else xgboost.XGBRegressor
    parameters = {
        "num_parallel_tree": pick(rng, [1, 2]),
        "max_cat_to_onehot": pick(rng, [4, 99]),
        "missing": marker,
    }
    theirs = kind(
        objective=table.objectives[2], n_estimators=5, enable_categorical=True, n_jobs=1, **parameters
    )
    theirs.fit(table.X[:N_TRAINING], table.y, sample_weight=table.weight, base_margin=table.training_offset)
    expected = theirs.get_booster().inplace_predict(table.X, base_margin=table.offset, missing=marker)
    return table, bg.from_xgboost(theirs), expected


def seconds(column):
    utc = column.dt.tz_convert(None) if column.dt.tz else column
    return (utc - pd.Timestamp(0)).dt.total_seconds()


def for_a_peer(X):
    """As the manual says: times as seconds, and categories with pandas' type."""
    columns = {name: seconds(X[name]) for name in X if X[name].dtype.kind == "M"}
    return X.assign(**columns).astype({name: "category" for name in ("towns", "names", "notes") if name in X})


def by_file(model, table, path):
    return pickle.loads(pickle.dumps(model)).predict(table.X, table.offset).output


def by_row(model, table, path):
    offsets = [None] * N_ROWS if table.offset is None else table.offset.tolist()
    return np.array(
        [model.predict_row(*pair) for pair in zip(table.X.to_dict("records"), offsets, strict=True)]
    )


def by_onnx(model, table, path):
    exported = boostgate.onnx.export(
        model, inputs="columns", offset=True if table.offset is not None else None
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    feed = {}
    for given in session.get_inputs():
        column = pd.Series(table.offset) if given.name == "offset" else table.X[given.name]
        if given.type == "tensor(string)":
            values = np.array(["" if pd.isna(value) else str(value) for value in column], object)
        else:
            values = (seconds(column) if column.dtype.kind == "M" else column.astype(float)).to_numpy()
            values = values.astype(np.float32 if given.type == "tensor(float)" else np.float64)
        feed[given.name] = values[:, None]
    found = session.run(None, feed)[0]
    # Where float32 is the default, it may still move a rare row.
    rounded = {name: np.float32 for name in table.X if name in NUMBERS and feed[name].dtype == np.float32}
    expected, exact = (model.predict(X, table.offset).output for X in (table.X.astype(rounded), table.X))
    np.testing.assert_allclose(found, expected, 1e-9, 1e-9)
    assert np.sum(~np.isclose(found, exact, 1e-6, 1e-6).all(axis=1)) <= 1
    return exact


def by_lightgbm(model, table, path):
    bg.to_lightgbm(model, path, raw=table.offset is not None, offset=None if table.offset is None else 0)
    found = lightgbm.Booster(model_file=path).predict(for_a_peer(table.X), num_threads=1).reshape(N_ROWS, -1)
    again = bg.from_lightgbm(path).predict(for_a_peer(table.X)).output
    if "towns" not in table.X:  # an imported model forgives padding, which LightGBM doesn't
        np.testing.assert_allclose(again, found, 1e-9, 1e-9, err_msg="imported again")
    if table.offset is None:
        return found
    margins = bg.Predictions(bg.PredictionKind.MARGIN, found + table.offset[:, None])
    return model.objective.transform_prediction(margins).output


def by_xgboost(model, table, path):
    to_xgboost(model.core, path.with_suffix(".ubj"))
    rules = model.core.schema.peer_rules
    marker = np.nan if rules is None or rules.missing is None else rules.missing
    booster = xgboost.Booster({"nthread": 1}, model_file=path.with_suffix(".ubj"))
    found = booster.inplace_predict(for_a_peer(table.X), base_margin=table.offset, missing=marker)
    again = bg.from_xgboost(path.with_suffix(".ubj"), missing=marker).predict(table.X, table.offset).output
    np.testing.assert_allclose(again, found.reshape(N_ROWS, -1), 1e-4, 1e-4, err_msg="imported again")
    return found


def by_further_training(model, table, path):
    """A round that moves nothing."""
    data = bg.Dataset(table.X[:N_TRAINING], table.y, table.weight, offset=table.training_offset)
    trainer = bg.Trainer(data, init_model=model, n_threads=1)
    trainer.learning_rate = 0.0
    trainer.step()
    return trainer.model().predict(table.X, table.offset).output


SOURCES = [our_model, our_model, lightgbm_model, xgboost_model]
ROUTES = [by_file, by_row, by_onnx, by_lightgbm, by_xgboost, by_further_training]


def outcomes(seed, folder):
    """For each route: "same", "refused", or what went wrong."""
    source = SOURCES[seed % len(SOURCES)]
    with warnings.catch_warnings(action="ignore"):
        table, model, expected = source(np.random.default_rng(seed))
        found = {}
        for route in ROUTES:
            tolerance = (
                1e-4 if xgboost_model is source or route is by_xgboost else 1e-6
            )  # it works in float32
            try:
                predictions = route(model, table, Path(folder) / "model").reshape(expected.shape)
                np.testing.assert_allclose(predictions, expected, tolerance, tolerance)
                found[route.__name__] = "same"
            except bg.ParameterError:
                found[route.__name__] = "refused"
            except Exception as error:
                about = f"seed {seed}, {source.__name__}, {list(table.X)}, {table.objectives[0]}"
                found[route.__name__] = f"{about}: {' '.join(str(error).split())[:300]}"
    return found


if __name__ == "__main__":
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(*map(int, sys.argv[1:])):
            counts.update(outcomes(seed, scratch).items())
    for (route, outcome), count in sorted(counts.items()):
        print(route, count, outcome)
