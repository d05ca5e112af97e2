"""Whatever the task, the labels' spelling, the outputs' form and the rules, the gate is right or can't tell.

MEANING_EXAMPLES cases go through a registry; twelve times as many go through `compare`.
"""

import os
from dataclasses import dataclass

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, event, given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.base import BaseEstimator

from boostgate import BoostgateError, replay

N = 500
SPELLINGS = {
    "binary": [(0, 1), (False, True), (-1, 1), (1, 2), ("no", "yes"), ("retained", "churned"), ("10", "9")],
    "multiclass": [(0, 1, 2), (1, 2, 3), (2, 0, 1), ("low", "medium", "high"), ("a", "b", "c", "d")],
    "regression": [("y",), ("width", "height")],
}
NAMED = ["frame", "prefixed", "records", "columns", "sorted rows", "estimator"]
FORMS = {
    "binary": [*NAMED, "labels", "indices", "matrix", "one column", "encoded estimator"],
    "multiclass": [*NAMED, "labels", "indices", "matrix", "encoded estimator"],
    "regression": [*NAMED[:-1], "matrix"],
}
OF_LABELS = ["accuracy", "f1"]
METRICS = {"binary": ["logloss", "auc"], "multiclass": ["mlogloss"], "regression": ["rmse", "mae"]}


@dataclass
class Case:
    task: str
    classes: tuple  # in the order of the true scores
    forms: tuple  # the candidate's, then the baseline's
    orders: tuple
    flaw: str
    is_better: bool
    rules: tuple
    seed: int

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        signal = 2 * rng.normal(size=(N, len(self.classes))) + np.linspace(1, 0, len(self.classes))
        flawed = {
            "inverted": -signal,
            "uniform": 0.01 * rng.normal(size=signal.shape),
            "shuffled": signal[::-1],
        }
        self.scores = [signal, flawed[self.flaw]][:: 1 if self.is_better else -1]
        if self.task == "regression":
            self.truth = signal + rng.normal(size=signal.shape)
            targets = dict(zip(self.classes, self.truth.T, strict=True))
        else:
            self.scores = [softmax(each, axis=1) for each in self.scores]
            self.truth = np.array(self.classes)[(signal + rng.gumbel(size=signal.shape)).argmax(axis=1)]
            targets = {"y": self.truth}
        self.rows = pd.DataFrame({"at": np.arange(N) + 0.0, **targets})
        self.config = {"target": list(targets)}
        if self.rules:
            self.config["criteria"] = {name: {"worse_by": 0} for name in self.rules}

    def model(self, role):
        form, order = self.forms[role], list(self.orders[role])
        scores, names = self.scores[role][:, order], [self.classes[at] for at in order]

        def own(frame):
            return scores[frame["at"].to_numpy(int)]

        def named(frame):
            return pd.DataFrame(own(frame), columns=list(map(str, names)), index=frame.index)

        if "estimator" in form:
            return estimator(own, np.arange(len(names)) if "encoded" in form else np.array(names))
        return {
            "frame": named,
            "prefixed": lambda frame: named(frame).add_prefix("pred_"),
            "records": lambda frame: [
                dict(sorted(r.items(), key=lambda p: p[1])) for r in named(frame).to_dict("records")
            ],
            "columns": lambda frame: named(frame).to_dict("list"),
            "sorted rows": lambda frame: named(frame).sort_values(str(names[0])),
            "labels": lambda frame: np.array(names)[own(frame).argmax(axis=1)],
            "indices": lambda frame: own(frame).argmax(axis=1),
            "matrix": own,
            "one column": lambda frame: own(frame)[:, -1],
        }[form]

    def is_unambiguous(self, role):
        return self.forms[role] in (*NAMED, "labels")

    def expected(self, metric, role, positive):
        """scikit-learn's value on what the model really means."""
        scores = self.scores[role]
        if self.task == "regression":
            errors = {"rmse": sk.mean_squared_error, "mae": sk.mean_absolute_error}[metric](
                self.truth, scores
            )
            return errors**0.5 if metric == "rmse" else errors
        served = (
            scores * np.where(np.arange(scores.shape[1]) == self.orders[role][0], 1.5, 1)
            if "estimator" in self.forms[role]
            else scores
        )
        labels = np.array(self.classes)[served.argmax(axis=1)]
        indices = np.array([self.classes.index(each) for each in self.truth.tolist()])
        if metric == "f1":
            options = {"pos_label": positive} if self.task == "binary" else {"average": "macro"}
            return sk.f1_score(self.truth, labels, **options)
        if metric == "auc":
            return sk.roc_auc_score(indices, scores[:, 1])
        return sk.log_loss(indices, scores) if "logloss" in metric else sk.accuracy_score(self.truth, labels)

    def check(self, gate):
        is_clear = self.is_unambiguous(0) and self.is_unambiguous(1)
        needs_scores = self.task != "regression" and set(self.rules) - set(OF_LABELS)
        try:
            result = gate()
        except BoostgateError:
            event("refused")
            assert not is_clear or (needs_scores and "labels" in self.forms)
            return
        event(str(result.verdict))
        # Unnamed outputs in an order of their own can't be told from those of a model that means them.
        is_readable = [self.is_unambiguous(role) or self._is_as_guessed(role, result) for role in (0, 1)]
        flawed = int(self.is_better)
        assert self.is_better or not result.passed or not is_readable[flawed]
        if self.is_better and is_clear and not self._has_numbers_worse_than_chance():
            assert result.passed, result.reasons
        positive = result.task.get("classes", [None])[-1]
        for role, values in enumerate((result.metrics, result.baseline_metrics)):
            # A misread good model may fail as a candidate, but never lets a worse one pass as a baseline.
            if result.verdict != "INCONCLUSIVE" and (is_readable[role] or (role, flawed) == (1, 0)):
                for name in set(values) - {"r2"}:
                    assert values[name] == pytest.approx(self.expected(name, role, positive)), (name, role)

    def _is_as_guessed(self, role, result):
        names = [self.classes[at] for at in self.orders[role]]
        if self.task == "regression":
            return names == list(self.classes)
        is_single = self.task == "binary" and self.forms[role] in ("indices", "one column")
        return names == (result.task.get("classes") if is_single else sorted(names))

    def _has_numbers_worse_than_chance(self):
        return self.forms[1] == "labels" and not isinstance(self.classes[0], str) and self.flaw == "inverted"


def estimator(probabilities, classes):
    class Thresholded(BaseEstimator):
        """It favours its first class, so its labels can't be had from its probabilities."""

        classes_ = classes

        def predict_proba(self, frame):
            return probabilities(frame)

        def predict(self, frame):
            return classes[(probabilities(frame) * np.where(np.arange(len(classes)), 1, 1.5)).argmax(axis=1)]

    return Thresholded()


@st.composite
def cases(draw):
    task = draw(st.sampled_from(["binary", "binary", "multiclass", "regression"]))
    classes = draw(st.sampled_from(SPELLINGS[task]))
    form, order = st.sampled_from(FORMS[task]), st.permutations(range(len(classes)))
    names = METRICS[task] + OF_LABELS * (task != "regression")
    return Case(
        task,
        classes,
        draw(st.tuples(form, form)),
        draw(st.tuples(order, order)),
        draw(st.sampled_from(["inverted", "uniform", "shuffled"])),
        draw(st.booleans()),
        tuple(draw(st.lists(st.sampled_from(names), unique=True))),
        draw(st.integers(0, 1000)),
    )


def examples(count):
    return settings(
        max_examples=count,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


EXAMPLES = int(os.environ.get("MEANING_EXAMPLES", "4"))


@examples(EXAMPLES)
@given(cases())
def test_through_a_registry(registry, case):
    name = registry.new_name()
    for model in map(case.model, (0, 1)):
        if isinstance(model, BaseEstimator):
            registry.add(name, model, mlflow.sklearn, serialization_format="cloudpickle")
        else:
            registry.add(name, model)
    case.rows.to_parquet("rows.parquet")
    case.check(lambda: replay.run(name, 1, "rows.parquet", 2, config=case.config, batch_size=200))


@examples(12 * EXAMPLES)
@given(cases())
def test_through_compare(case):
    case.check(
        lambda: replay.compare(case.model(0), case.model(1), case.rows, config=case.config, batch_size=200)
    )
