"""The names that the manual shows are there, and load on first use."""

import subprocess
import sys

import boostgate as bg


def test_every_listed_name_resolves():
    assert [name for name in dir(bg) if not hasattr(bg, name)] == []


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, boostgate; assert not {'numba', 'pandas'} & set(sys.modules); boostgate.replay.run"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_objectives_keep_their_names():
    names = "squared absolute pseudo_huber poisson gamma tweedie quantile logistic hinge softmax lambdarank"
    for name in names.split():
        assert bg.objectives.get(name).name == name


def test_metrics_keep_their_names():
    names = (
        "rmse mae mape r2 pinball poisson_deviance gamma_deviance tweedie_deviance logloss mlogloss "
        "accuracy multiclass_accuracy f1 auc average_precision ndcg@5 map@5"
    )
    for name in names.split():
        assert bg.metrics.get(name).name == name
