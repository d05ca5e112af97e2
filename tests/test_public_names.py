"""Public names are never removed or renamed, and none becomes public by accident."""

import pytest

import boostgate as bg
from tests import public_surface


@pytest.fixture(scope="module")
def surface():
    return set(public_surface.surface())


def test_nothing_public_was_removed_renamed_or_moved(surface):
    gone = [line for line in public_surface.snapshot() if line not in surface]
    assert not gone, "Users rely on these. Keep them working:\n" + "\n".join(gone)


def test_what_is_new_is_in_the_snapshot(surface):
    new = sorted(surface - set(public_surface.snapshot()))
    assert not new, (
        "Make these private, or support them for good with `python -m tests.public_surface`:\n"
        + "\n".join(new)
    )


def test_every_public_module_is_pinned_and_loads_on_first_use():
    assert sorted(public_surface.MODULES) == sorted(bg._SUBMODULES)
    for name in public_surface.MODULES:
        assert getattr(bg, name).__name__ == f"boostgate.{name}"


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
