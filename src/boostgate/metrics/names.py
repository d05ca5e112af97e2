"""Metrics by name."""

from __future__ import annotations

from collections.abc import Callable

from boostgate.errors import ParameterError, suggest
from boostgate.metrics import bands, classification, curves, ranking, regression, survival
from boostgate.metrics.base import Metric
from boostgate.peers import OUR_METRIC
from boostgate.predictions import PredictionKind

_PLAIN: dict[str, Callable[[], Metric]] = {
    metric.name: metric
    for metric in (
        regression.RMSE,
        regression.MAE,
        regression.MAPE,
        regression.R2,
        regression.Pinball,
        regression.PoissonDeviance,
        regression.GammaDeviance,
        regression.TweedieDeviance,
        bands.Coverage,
        bands.IntervalWidth,
        classification.LogLoss,
        classification.MultiLogLoss,
        classification.Accuracy,
        classification.MulticlassAccuracy,
        classification.F1,
        classification.Precision,
        classification.Recall,
        classification.Brier,
        classification.CalibrationError,
        curves.AUC,
        curves.AveragePrecision,
        survival.Concordance,
    )
}

# For names of the form "family@setting": how to build one, and an example.
_CONFIGURED: dict[str, tuple[Callable[[str], Metric], str]] = {
    "ndcg": (lambda text: ranking.NDCG(int(text)), "ndcg@10"),
    "map": (lambda text: ranking.MAP(int(text)), "map@10"),
    "pinball": (lambda text: regression.Pinball([float(q) for q in text.split(",")]), "pinball@0.1,0.9"),
    "tweedie_deviance": (lambda text: regression.TweedieDeviance(float(text)), "tweedie_deviance@1.3"),
    "accuracy": (lambda text: classification.Accuracy(float(text)), "accuracy@0.3"),
    "f1": (lambda text: classification.F1(float(text)), "f1@0.3"),
    "precision": (lambda text: classification.Precision(float(text)), "precision@0.3"),
    "recall": (lambda text: classification.Recall(float(text)), "recall@0.3"),
}

NAMES = (*_PLAIN, "ndcg@10", "map@10")


def get(name: str | Metric, *, like: Metric | None = None) -> Metric:
    """The metric of this name, such as "auc", "ndcg@5" or "pinball@0.1,0.9". A Metric is returned as it is.

    If `like` has the name it is returned, so that "pinball" can mean a model's own quantiles.

    Example:
        ```python
        bg.metrics.get("auc").compute(model.predict(X), y)
        ```
    """
    if isinstance(name, Metric):
        return _declared(name)
    if not isinstance(name, str):
        raise ParameterError(
            f"{name!r} is not a metric. Give a name, or an instance of a subclass of Metric."
        )
    key = name.strip().lower()
    if like is not None and key == like.name:
        return like
    if key in _PLAIN:
        return _PLAIN[key]()
    family, _, setting = key.partition("@")
    if family in _CONFIGURED and setting:
        return _configured(key, family, setting)
    ours = OUR_METRIC.get(key)
    hint = f"Did you mean {ours!r}?" if ours else suggest(name, NAMES, limit=len(NAMES))
    raise ParameterError(f"Unknown metric {name!r}. {hint}")


def _configured(name: str, family: str, setting: str) -> Metric:
    build, example = _CONFIGURED[family]
    try:
        metric = build(setting)
    except ParameterError:
        raise
    except ValueError:
        raise ParameterError(f"Metric {name!r} needs a number after '@', as in {example!r}.") from None
    metric.name = metric.full_name
    return metric


def _declared(metric: Metric) -> Metric:
    for attribute, kind in (
        ("name", str),
        ("higher_is_better", bool),
        ("expected_prediction_kind", PredictionKind),
    ):
        if not isinstance(getattr(metric, attribute, None), kind):
            raise ParameterError(
                f"Metric {type(metric).__name__} must set {attribute!r} to a {kind.__name__}."
            )
    return metric
