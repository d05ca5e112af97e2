"""Independent values of every metric: scikit-learn's, or brute force."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, softmax
from sklearn import metrics as sk

from boostgate.predictions import PredictionKind as Kind


def ndcg_of_order(relevance, k):
    def gain(grades):
        return sum((2.0**grade - 1) / np.log2(rank + 2) for rank, grade in enumerate(grades[:k]))

    best = gain(sorted(relevance, reverse=True))
    return gain(relevance) / best if best else 1.0


def map_of_order(relevance, k):
    hits = np.array(relevance) > 0
    total = sum(hits[: rank + 1].mean() for rank in range(min(k, len(hits))) if hits[rank])
    return total / min(k, hits.sum()) if hits.any() else 1.0


def over_all_tie_orders(of_order, k, targets, scores, sample_weight=None, groups=None):
    values, weights = [], []
    for query in np.unique(groups):
        rows = np.flatnonzero(groups == query)
        ties = [rows[scores[rows] == score] for score in np.unique(scores[rows])[::-1]]
        orders = itertools.product(*map(itertools.permutations, ties))
        values.append(np.mean([of_order(list(targets[list(sum(order, ()))]), k) for order in orders]))
        weights.append(1 if sample_weight is None else sample_weight[rows].mean())
    return np.average(values, weights=weights)


def soft(reference):
    """A soft label is a positive and a negative row that share its weight."""

    def value(y, p, sample_weight=None):
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        return reference(np.repeat([1, 0], len(y)), np.tile(p, 2), sample_weight=np.r_[w * y, w * (1 - y)])

    return value


def per_output(reference):
    return lambda y, p, **kw: np.mean([reference(y[:, k], p[:, k], **kw) for k in range(p.shape[1])])


def decided(reference, rule):
    return lambda y, p, **kw: reference(y, rule(p), **kw)


def calibration_gap(outcomes, chances, sample_weight=None):
    weights = np.ones(len(chances)) if sample_weight is None else sample_weight
    gap = 0
    for low in range(10):
        rows = (low / 10 < chances) & (chances <= (low + 1) / 10)
        if rows.any():
            predicted, seen = (np.average(each[rows], weights=weights[rows]) for each in (chances, outcomes))
            gap += abs(predicted - seen) * weights[rows].sum() / weights.sum()
    return gap


def concordance(targets, risks, sample_weight=None):
    """From the table of all pairs."""
    (times, events), weights = targets.T, np.ones(len(risks)) if sample_weight is None else sample_weight
    outlasts = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    pairs = np.outer(weights * events, weights) * outlasts
    return np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pairs)


def sample(task, n, rng):
    """(output, targets). Scores are rounded, so that there are ties."""
    shape = (n, 3) if task.endswith("3") else n
    margin = rng.normal(size=shape).round(1)
    binary = (rng.random(shape) < expit(margin)).astype(float)
    classes = rng.permutation(np.arange(n) % 3)
    return {
        "values": lambda: (margin, margin + rng.normal(size=shape)),
        "positive": lambda: (np.exp(margin), rng.gamma(2, size=shape)),
        "counts": lambda: (np.exp(margin), rng.poisson(1, size=shape)),
        "quantiles": lambda: (margin, rng.normal(size=n)),
        "probabilities": lambda: (expit(margin), binary),
        "soft": lambda: (expit(margin), rng.random(shape)),
        "margins": lambda: (margin, binary),
        "labels": lambda: (margin > 0, binary),
        "classes": lambda: (softmax(margin, axis=1), classes),
        "class_margins": lambda: (margin, classes),
        "indices": lambda: (rng.integers(4, size=n), classes),
        "survival": lambda: (margin, np.column_stack([np.exp(rng.normal(-margin)).round(), binary])),
        "grades": lambda: (margin.round(), rng.integers(4, size=n) * rng.integers(2, size=n)),
    }[task.removesuffix("3")]()


@dataclass
class Case:
    name: str
    task: str
    kind: Kind
    reference: object

    def __str__(self):
        return f"{self.name}-{self.task}"


def _pinballs(y, p, **kw):
    return np.mean([sk.mean_pinball_loss(y, p[:, k], alpha=q, **kw) for k, q in enumerate([0.1, 0.5, 0.8])])


def _coverage(y, p, sample_weight=None):
    inside = [min(row) <= target <= max(row) for target, row in zip(y, p.tolist(), strict=True)]
    return np.average(inside, weights=sample_weight)


def _width(y, p, sample_weight=None):
    return np.average([max(row) - min(row) for row in p.tolist()], weights=sample_weight)


def _one_against_rest(reference):
    return lambda y, p, **kw: per_output(reference)(np.eye(3)[y], p, **kw)


_macro_f1 = partial(sk.f1_score, average="macro")
_argmax = partial(np.argmax, axis=1)
V, P, M, C = Kind.VALUE, Kind.PROBABILITY, Kind.MARGIN, Kind.CLASS_INDEX

CASES = [
    Case("rmse", "values", V, sk.root_mean_squared_error),
    Case("rmse", "values3", V, lambda *a, **kw: sk.mean_squared_error(*a, **kw) ** 0.5),
    Case("mae", "values", V, sk.mean_absolute_error),
    Case("mae", "values3", V, sk.mean_absolute_error),
    Case("mape", "values", V, lambda *a, **kw: 100 * sk.mean_absolute_percentage_error(*a, **kw)),
    Case("r2", "values", V, sk.r2_score),
    Case("r2", "values3", V, sk.r2_score),
    Case("pinball", "values", V, sk.mean_pinball_loss),
    Case("pinball@0.9", "values3", V, partial(sk.mean_pinball_loss, alpha=0.9)),
    Case("pinball@0.1,0.5,0.8", "quantiles3", V, _pinballs),
    Case("coverage", "quantiles3", V, _coverage),
    Case("interval_width", "quantiles3", V, _width),
    Case("poisson_deviance", "counts", V, sk.mean_poisson_deviance),
    Case("gamma_deviance", "positive", V, sk.mean_gamma_deviance),
    Case("tweedie_deviance", "counts", V, partial(sk.mean_tweedie_deviance, power=1.5)),
    Case("tweedie_deviance@3", "positive", V, partial(sk.mean_tweedie_deviance, power=3)),
    Case("tweedie_deviance@0", "values", V, partial(sk.mean_tweedie_deviance, power=0)),
    Case("logloss", "probabilities", P, sk.log_loss),
    Case("logloss", "soft", P, soft(sk.log_loss)),
    Case("logloss", "probabilities3", P, per_output(sk.log_loss)),
    Case("mlogloss", "classes3", P, sk.log_loss),
    Case("accuracy", "probabilities", P, decided(sk.accuracy_score, lambda p: p > 0.5)),
    Case("accuracy", "margins", M, decided(sk.accuracy_score, lambda m: m > 0)),
    Case("accuracy", "labels", C, sk.accuracy_score),
    Case("accuracy", "probabilities3", P, decided(per_output(sk.accuracy_score), lambda p: p > 0.5)),
    Case("multiclass_accuracy", "classes3", P, decided(sk.accuracy_score, _argmax)),
    Case("multiclass_accuracy", "class_margins3", M, decided(sk.accuracy_score, _argmax)),
    Case("multiclass_accuracy", "indices", C, sk.accuracy_score),
    Case("f1", "probabilities", P, decided(sk.f1_score, lambda p: p > 0.5)),
    Case("f1", "margins3", M, decided(_macro_f1, lambda m: m > 0)),
    Case("f1", "labels", C, sk.f1_score),
    Case("f1", "classes3", P, decided(_macro_f1, _argmax)),
    Case("f1", "indices", C, _macro_f1),
    Case("f1@0.3", "probabilities", P, decided(sk.f1_score, lambda p: p > 0.3)),
    Case("accuracy@0.7", "probabilities", P, decided(sk.accuracy_score, lambda p: p > 0.7)),
    Case("precision", "probabilities", P, decided(sk.precision_score, lambda p: p > 0.5)),
    Case("precision@0.3", "probabilities", P, decided(sk.precision_score, lambda p: p > 0.3)),
    Case("precision", "classes3", P, decided(partial(sk.precision_score, average="macro"), _argmax)),
    Case("recall", "margins", M, decided(sk.recall_score, lambda m: m > 0)),
    Case("recall@0.6", "probabilities3", P, decided(per_output(sk.recall_score), lambda p: p > 0.6)),
    Case("recall", "classes3", P, decided(partial(sk.recall_score, average="macro"), _argmax)),
    Case("brier", "probabilities", P, sk.brier_score_loss),
    Case("brier", "probabilities3", P, per_output(sk.brier_score_loss)),
    Case("brier", "classes3", P, sk.brier_score_loss),
    Case("calibration_error", "probabilities", P, calibration_gap),
    Case(
        "calibration_error",
        "classes3",
        P,
        lambda y, p, **kw: calibration_gap(y == _argmax(p), p.max(1), **kw),
    ),
    Case("auc", "probabilities", P, sk.roc_auc_score),
    Case("auc", "margins", M, sk.roc_auc_score),
    Case("auc", "soft", P, soft(sk.roc_auc_score)),
    Case("auc", "probabilities3", P, sk.roc_auc_score),
    Case("auc", "classes3", P, partial(sk.roc_auc_score, multi_class="ovr")),
    Case("average_precision", "probabilities", P, sk.average_precision_score),
    Case("average_precision", "classes3", P, _one_against_rest(sk.average_precision_score)),
    Case("ndcg@3", "grades", Kind.RANK_SCORE, partial(over_all_tie_orders, ndcg_of_order, 3)),
    Case("ndcg@10", "grades", Kind.RANK_SCORE, partial(over_all_tie_orders, ndcg_of_order, 10)),
    Case("map@2", "grades", Kind.RANK_SCORE, partial(over_all_tie_orders, map_of_order, 2)),
    Case("map@10", "grades", Kind.RANK_SCORE, partial(over_all_tie_orders, map_of_order, 10)),
]
# Their targets are two columns.
SURVIVAL_CASES = [
    Case("concordance", "survival", Kind.RANK_SCORE, concordance),
    Case("concordance", "survival", V, lambda y, times, **kw: concordance(y, -times, **kw)),
]
