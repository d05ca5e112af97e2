"""Rolling-origin forecasts on the tables that have a time, beside LightGBM with hand-made calendar features.

    python -m benchmarks.forecasts DATA_FOLDER [NAME ...]

Each table is sorted by time. From each origin, both libraries train on all earlier rows and predict the next
tenth. boostgate gets the date as it is, and no arguments. LightGBM gets its parts, in two ways: with its
defaults, and stopped early on the latest fifth and then refitted on all rows. A ratio is our loss over its.
"""

import argparse
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean

import boostgate as bg

ORIGINS = (0.6, 0.7, 0.8, 0.9)
MOST_ROWS = 60_000


def bike_sharing(frame):
    """The table has lost its dates, but a new day begins wherever the weekday changes."""
    days = (frame["weekday"].diff().fillna(0) % 7).cumsum()
    at = pd.Timestamp("2011-01-01") + pd.to_timedelta(24 * days + frame["hr"], unit="h")
    return frame.drop(columns=["yr", "mnth", "hr", "weekday", "season"]).assign(at=at)


def flight_delays(frame):
    frame = frame.sample(MOST_ROWS, random_state=0)
    clock = {"hour": frame["sched_dep_time"] // 100, "minute": frame["sched_dep_time"] % 100}
    at = pd.to_datetime(frame[["month", "day"]].assign(year=2013, **clock))
    return frame.drop(columns=["month", "day", "day_of_week", "sched_dep_time"]).assign(at=at)


def bank_marketing(frame):
    """The rows are in order from May 2008, and only their month is known."""
    months = pd.to_datetime(frame["month"], format="%b").dt.month
    years = 2008 + (months.diff() < 0).cumsum()
    return frame.drop(columns="month").assign(at=pd.to_datetime({"year": years, "month": months, "day": 1}))


TABLES = {  # how to get the column "at", and the objective: ours and LightGBM's
    "bike_sharing": (bike_sharing, "squared", "regression"),
    "flight_delays": (flight_delays, "logistic", "binary"),
    "bank_marketing": (bank_marketing, "logistic", "binary"),
    "shelter_outcomes": (lambda frame: frame.rename(columns={"DateTime": "at"}), "softmax", "multiclass"),
    "employee_salaries": (
        lambda frame: frame.rename(columns={"date_first_hired": "at"}),
        "squared",
        "regression",
    ),
}


def by_hand(X):
    at = X["at"].dt
    parts = {
        "seconds": (X["at"] - pd.Timestamp(0)).dt.total_seconds(),
        "hour": at.hour + at.minute / 60,
        "weekday": at.day_of_week,
        "day": at.day,
        "month": at.month,
        "day_of_year": at.day_of_year,
        "year": at.year,
    }
    rest = X.drop(columns="at")
    texts = [name for name in rest if not pd.api.types.is_numeric_dtype(rest[name])]
    return rest.astype(dict.fromkeys(texts, "category")).assign(**parts)


def loss(objective, y, predicted):
    if objective == "squared":
        return np.sqrt(np.mean((predicted - y) ** 2))
    right = (
        predicted[np.arange(len(y)), y] if objective == "softmax" else np.where(y, predicted, 1 - predicted)
    )
    return -np.log(right.clip(1e-15)).mean()


def peer_models(objective, X, y, n_threads):
    settings = {"objective": objective, "verbose": -1, "num_threads": n_threads}
    settings |= {"num_class": y.max() + 1} if objective == "multiclass" else {}
    cut = int(0.8 * len(y))
    slower = settings | {"learning_rate": 0.05}
    valid = [lightgbm.Dataset(X[cut:], y[cut:])]
    stopped = lightgbm.train(
        slower | {"early_stopping_round": 50}, lightgbm.Dataset(X[:cut], y[:cut]), 2000, valid
    )
    whole = lightgbm.Dataset(X, y, free_raw_data=False)
    return lightgbm.train(settings, whole), lightgbm.train(slower, whole, stopped.best_iteration)


def losses(folder, name, n_threads):
    """Ours and LightGBM's two, each the mean over the origins."""
    prepare, objective, theirs = TABLES[name]
    X = prepare(pd.read_parquet(folder / f"{name}.parquet")).sort_values("at", kind="stable")
    y = X.pop("target")
    y = y.to_numpy(float) if objective == "squared" else pd.factorize(y, sort=True)[0]
    made, results = by_hand(X), []
    for origin in ORIGINS:
        past, ahead = slice(int(origin * len(y))), slice(int(origin * len(y)), int((origin + 0.1) * len(y)))
        ours = bg.train(bg.Dataset(X[past], y[past]), objective, n_threads=n_threads)
        peers = peer_models(theirs, made[past], y[past], n_threads)
        predicted = [ours.predict(X[ahead]).values, *(peer.predict(made[ahead]) for peer in peers)]
        results.append([loss(objective, y[ahead], each) for each in predicted])
    return np.mean(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(TABLES))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios = []
    print(f"{'':18} {'our loss':>10} {'defaults':>9} {'stopped':>9}")
    for name in arguments.names:
        ours, *theirs = losses(arguments.folder, name, arguments.threads)
        ratios.append(ours / np.array(theirs))
        print(f"{name:18} {ours:10.5g} {ratios[-1][0]:9.3f} {ratios[-1][1]:9.3f}", flush=True)
    print(f"{'geometric mean':29} {gmean(ratios)[0]:9.3f} {gmean(ratios)[1]:9.3f}")


if __name__ == "__main__":
    main()
