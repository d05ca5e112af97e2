"""Fit and batch prediction beside XGBoost and LightGBM, at equal settings, in one run.

    python -m benchmarks.speed [WORKLOAD ...] [--repeats N] [--chart FILE]

A fit is 100 rounds, with reading and binning and without compilation. A ratio is the fastest peer's time over
ours. A peer whose loss is over 1% worse than both plain peers' sets no pace.
"""

import argparse
from functools import partial

import pandas as pd
from scipy.stats import gmean

from benchmarks import libraries
from benchmarks.libraries import EQUAL_SETTINGS, best_time
from benchmarks.workloads import speed_tables

CONTENDERS = {
    name: partial(getattr(libraries, name), **settings) for name, settings in EQUAL_SETTINGS.items()
}
CONTENDERS["lightgbm quantized"] = partial(CONTENDERS["lightgbm"], use_quantized_grad=True)


def race(table, contenders, repeats):
    """A frame of fit seconds, prediction seconds and test loss, by contender."""
    train, test = table.split([0.8])
    for fit in contenders.values():
        fit(train, rounds=1)(test.X)
    rows = []
    # They take turns, so that a slow spell of the machine doesn't fall on all the fits of one.
    for name, fit in [*contenders.items()] * repeats:
        predict, fit_seconds = best_time(partial(fit, train, rounds=100))
        predicted, predict_seconds = best_time(partial(predict, test.X), 3)
        rows.append((name, fit_seconds, predict_seconds, test.loss(predicted)))
    return pd.DataFrame(rows, columns=["name", "fit", "predict", "loss"]).groupby("name", sort=False).min()


def ratios(results):
    ours, peers = results.loc["boostgate"], results.drop("boostgate")
    plain_loss = peers.loc[["xgboost", "lightgbm"], "loss"].max()
    fastest = peers[peers["loss"] <= 1.01 * plain_loss].min()
    return {step: fastest[step] / ours[step] for step in ("fit", "predict")} | {
        "loss": ours["loss"] / plain_loss
    }


def draw(table, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for panel, step, title in zip(panels, ("fit", "predict"), ("Fit", "Batch prediction"), strict=True):
        panel.bar_label(panel.barh(table.index, table[step], color="#2f6db5"), fmt="%.1f×", padding=3)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=title, xlabel="times as fast as the fastest peer (line: equal)")
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main():
    tables = speed_tables()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=", ".join(tables))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--chart")
    arguments = parser.parse_args()
    summary = {}
    for name in arguments.workloads or tables:
        results = race(tables[name](), CONTENDERS, arguments.repeats)
        print(f"{name}\n{results.round(5)}\n", flush=True)
        summary[name] = ratios(results)
    table = pd.DataFrame(summary).T
    if arguments.chart:
        draw(table, arguments.chart)
    table.loc["geometric mean"] = gmean(table)
    print(table.round(3))


if __name__ == "__main__":
    main()
