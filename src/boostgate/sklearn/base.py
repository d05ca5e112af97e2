"""What the three estimators share."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from boostgate import objectives
from boostgate.data.dataset import Dataset, as_list
from boostgate.data.frames import as_frame, take_in
from boostgate.data.labels import read_labels
from boostgate.data.peer_rules import PeerRules
from boostgate.errors import DataError, ModelFileError, ParameterError
from boostgate.evaluation.results import History
from boostgate.importers import open_model
from boostgate.model.model import Model
from boostgate.objectives.base import Objective
from boostgate.peers import FIT_KEYWORDS, Peer
from boostgate.predictions import TaskKind
from boostgate.sklearn import views
from boostgate.sklearn.dialect import dialect_of
from boostgate.sklearn.fitting import Fit, Rows, eval_rows, missing_marker, read_keywords, start_model
from boostgate.sklearn.losses import FunctionObjective, chosen_objective
from boostgate.sklearn.outputs import BestRound, Output
from boostgate.sklearn.parameters import Parameters, Settings
from boostgate.sklearn.results import BestScore, results_by_set


class Estimator(Parameters):
    # So that metadata routing knows the keywords that the signatures don't list.
    __metadata_request__fit = dict.fromkeys(FIT_KEYWORDS)

    _tasks: tuple[TaskKind, ...]
    # What a fit leaves beside its public attributes. Older pickles lack these.
    _set_names: Sequence[Sequence[str]] = ()
    _given_names: Sequence[str] = ()
    _default_offset: float | None = None
    _peer: Peer | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        entity: Any = None,
        time: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        eval_sample_weight: Any = None,
        eval_offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        init_model: Any = None,
        **keywords: Any,
    ) -> Self:
        """Train on `X` and `y`, and return the estimator.

        Args:
            X: An array, a sparse matrix or a frame. Text columns are categories.
            y: Numbers, or a classifier's own labels.
            sample_weight: 0 or more for each row.
            entity: A column's name or values: whose each row is. Validation keeps those rows together.
            time: A column's name or values, which validation respects.
            offset: Added to each row's margin, such as the logarithm of an exposure.
            eval_set: A list of (X, y) pairs to score. `eval_sample_weight` and `eval_offset` are lists too.
            X_val: With `y_val`, one such pair, which a pipeline can transform.
            init_model: An estimator, a model or a file, ours or a peer's, to go on from.
            keywords: Those of XGBoost's and LightGBM's `fit`.
        """
        keywords |= {"offset": offset, "init_model": init_model, "X_val": X_val, "y_val": y_val}
        keywords |= {
            "entity": entity,
            "time": time,
            "eval_set": eval_set,
            "eval_sample_weight": eval_sample_weight,
            "eval_offset": eval_offset,
        }
        return self._fit(X, y, sample_weight, keywords)

    def apply(self, X: Any, **keywords: Any) -> np.ndarray:
        """(rows, trees): the leaf at which each row ends."""
        return self._output(None, keywords).leaves(self._features(X))

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write `model_` as a boostgate model file, whatever the name ends in."""
        check_is_fitted(self)
        self.model_.save(path)

    def load_model(self, path: str | os.PathLike[str]) -> Self:
        """Become the fitted estimator of a model file: boostgate's, XGBoost's or LightGBM's."""
        objective = self.objective if isinstance(self.objective, Objective) else None
        model = open_model(path, objective, as_estimator=True)
        model = _with_marker(model, missing_marker(self._settings()))  # XGBoost's files don't record it
        if not self._can_hold(model):
            raise ModelFileError(f"Can't load {os.fspath(path)!r}: {self._wrong_task(model.objective)}")
        for name in ("feature_names_in_", "_set_names", "_given_names", "_default_offset", "_peer"):
            self.__dict__.pop(name, None)
        self.n_features_in_ = len(model.feature_names)
        if model.core.schema.named:
            self.feature_names_in_ = np.array(model.feature_names, object)
        self._hold(model, History(best_round=model.n_rounds - 1 if model.n_rounds else None))
        return self

    @property
    def best_iteration_(self) -> int | None:
        """The model's last round, which after early stopping is the best. None without an eval set.

        It counts from 1 after a fit with LightGBM's spellings, and otherwise from 0.
        """
        last = self.best_iteration
        if last is None:
            return None
        return last + 1 if self._peer == "LightGBM" else last

    @property
    def best_score_(self) -> float:
        """The deciding score of the model that was kept. `best_score_[eval set][metric]` gives each score."""
        last, history = self.best_iteration, self.history_
        at = next((at for at, entry in enumerate(history) if entry.round == last), None)
        if at is None:
            return BestScore(math.nan, {})
        scores = results_by_set(history, self._set_names, lambda curve: float(curve[at]))
        return BestScore(history[at].results[0].value, scores)

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        """`history_` by eval set and metric. It answers to XGBoost's names and to LightGBM's."""
        check_is_fitted(self)
        return results_by_set(self.history_, self._set_names, np.ndarray.tolist)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain, or of what `importance_type` names."""
        check_is_fitted(self)
        values = views.importances(self.model_, self.importance_type, self._peer)
        names = list(getattr(self, "feature_names_in_", ()))
        entity = self.model_.columns.get("entity")
        if entity in names and len(values) < len(names):  # so that they line up with the columns of X
            values = np.insert(values, names.index(entity), 0)
        return values / (values.sum() or 1.0)

    @property
    def coef_(self) -> np.ndarray:
        """Of a linear booster: (columns,), or (outputs, columns). Each category has a column."""
        coefficients = self._linear_weights("coef_").coefficients
        return coefficients[0] if len(coefficients) == 1 and not is_classifier(self) else coefficients

    @property
    def intercept_(self) -> np.ndarray:
        intercept = self._linear_weights("intercept_").bias + self.model_.base_margin
        return intercept[0] if len(intercept) == 1 and not is_classifier(self) else intercept

    # LightGBM's attributes

    @property
    def booster_(self) -> views.LightGBMView:
        check_is_fitted(self)
        return views.LightGBMView(self, self._default_offset)

    @property
    def feature_name_(self) -> list[str]:
        check_is_fitted(self)
        return list(self._given_names or self.model_.feature_names)

    @property
    def n_features_(self) -> int:
        return len(self.feature_name_)

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self)
        return self.n_estimators_

    @property
    def objective_(self) -> Any:
        check_is_fitted(self)
        return self._settings().get("objective", self.model_.objective.name)

    # XGBoost's

    @property
    def best_iteration(self) -> int | None:
        """`best_iteration_`, always counted from 0."""
        check_is_fitted(self)
        return None if self.history_.best_round is None else BestRound(self.model_.n_rounds - 1)

    best_score = best_score_

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        return self.evals_result_

    def get_booster(self) -> views.XGBoostView:
        check_is_fitted(self)
        return views.XGBoostView(self, functools.partial(setattr, self, "_given_names"))

    def get_num_boosting_rounds(self) -> int | None:
        return self._settings().get("n_estimators", getattr(self, "n_estimators_", None))

    def get_xgb_params(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name != "n_estimators"}

    def _fit(self, X: Any, y: Any, weight: Any, given: Mapping[str, Any]) -> Self:
        given = dict(given)
        ties = {name: given.pop(name, None) for name in ("entity", "time")}
        settings, keywords = self._settings(), read_keywords(given, type(self).__name__)
        settings.dialect = dialect_of(settings, keywords)
        training = Rows(X, y, weight, keywords.get("group"), keywords.get("offset"), **ties)
        others = eval_rows(keywords, training)
        X = self._features(X, reset=True)
        names = as_list(keywords.get("feature_name"))
        categorical = _categorical(settings, keywords, names)
        y = self._training_labels(y)
        data = self._training_dataset(dataclasses.replace(training, X=X, y=y), categorical)
        if names and len(names) != data.n_features:
            raise ParameterError(f"feature_name has {len(names)} names, for {data.n_features} features.")
        eval_sets = [(self._dataset(rows, categorical), rows) for rows in others]
        marker = missing_marker(settings)
        if marker is not None:
            for rows in (data, *(rows for rows, _ in eval_sets)):
                rows.matrix = marker.with_gaps(rows.matrix, rows.schema.n_categories < 0)
        start = start_model(keywords.get("init_model"))
        objective, classes = self._task(settings, y, start)
        fit = Fit(settings, keywords, start)
        model = _with_marker(
            fit.run(data, eval_sets, objective, classes, vars(self).get("class_weight")), marker
        )
        if isinstance(model.objective, FunctionObjective):
            model = Model(model.core.replace(objective=model.objective.without_code()))
        self._set_names, self._given_names, self._peer = fit.set_names, names, settings.dialect.peer
        # LightGBM's predictions leave the init_score out, and its users add it themselves.
        self._default_offset = 0.0 if keywords.spelling("offset") == "init_score" else None
        self._hold(model, fit.evaluator.history, y)
        return self

    def _hold(self, model: Model, history: History, y: np.ndarray | None = None) -> None:
        self.model_: Model = model
        self.n_estimators_: int = model.n_rounds
        self.history_: History = history

    def _task(self, settings: Settings, y: np.ndarray, start: Model | None) -> tuple[Objective, Any]:
        """The objective, and the classes if there are any."""
        raise NotImplementedError

    def _objective(self, settings: Settings, default: str, start: Model | None) -> Objective:
        inherits = start is not None and settings.get("objective") is None
        objective = chosen_objective(
            settings, start.objective if start and inherits else objectives.get(default)
        )
        if not self._can_train(objective, settings):
            raise ParameterError(self._wrong_task(objective))
        return objective

    def _can_train(self, objective: Objective, settings: Settings) -> bool:
        return objective.task_kind in self._tasks

    def _can_hold(self, model: Model) -> bool:
        return model.objective.task_kind in self._tasks

    def _wrong_task(self, objective: Objective) -> str:
        task = objective.task_kind.replace("_", " ")
        return f"The objective {objective.name!r} is for {task}, which {type(self).__name__} does not do."

    def _linear_weights(self, attribute: str) -> Any:
        check_is_fitted(self)
        if self.model_.core.ensemble.kind != "linear":
            raise AttributeError(f"Only the linear booster has {attribute}.")
        return self.model_.core.ensemble

    def _features(self, X: Any, reset: bool = False) -> Any:
        """Frames stay as they are, so that categories survive and columns are matched by name."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            return validate_data(self, X, skip_check_array=True) if reset else X
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "estimator": self}
        X = check_array(X, dtype=object if isinstance(X, list) and _holds_text(X) else None, **options)
        if X.dtype == object and not _holds_text(X):
            X = X.astype(np.float64)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _labels(self, y: Any, warn: bool = False) -> np.ndarray:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, estimator=self)
        read_labels(y, len(y))  # names the rows where one is missing
        return column_or_1d(y, warn=warn) if y.ndim == 2 and y.shape[1] == 1 else y

    def _training_labels(self, y: Any) -> np.ndarray:
        return self._labels(y)

    def _training_dataset(self, rows: Rows, categorical: Any) -> Dataset:
        """A column that only numbers the rows is emptied, so that the others keep their places."""
        data = self._dataset(rows, categorical)
        if not data.counters:
            return data
        blanked = as_frame(take_in(rows.X)).blanked(data.counters)
        return self._dataset(dataclasses.replace(rows, X=blanked, time=data.times), categorical)

    def _dataset(self, rows: Rows, categorical: Any = None) -> Dataset:
        weight = rows.weight
        if weight is not None:
            weight = check_array(weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            if not weight.any():
                raise DataError("Every weight is zero, so no row is left. Give some rows a positive weight.")
        y = self._labels(rows.y)
        special = y, weight, rows.group, rows.offset, categorical
        return Dataset(rows.X, *special, entity=rows.entity, time=rows.time)

    def _output(self, offset: Any, keywords: Mapping[str, Any]) -> Output:
        check_is_fitted(self)
        counts_from_0 = bool(self.history_) and self._peer != "LightGBM"
        output = Output(self.model_, {"offset": offset, **keywords}, self._n_threads(), counts_from_0)
        output.offset = self._default_offset if output.offset is None else output.offset
        return output

    def _predict(
        self, X: Any, offset: Any, keywords: Mapping[str, Any], finish: Any = np.asarray
    ) -> np.ndarray:
        """`finish` makes the result of the Predictions, unless the keywords ask for something else."""
        output, X = self._output(offset, keywords), self._features(X)
        special = output.special(X)
        return finish(output.predictions(X)) if special is None else special


def _with_marker(model: Model, marker: PeerRules | None) -> Model:
    """The model that reads the marker's number as missing by itself, and so also once saved or exported."""
    if marker is None:
        return model
    schema = model.core.schema
    rules = dataclasses.replace(schema.peer_rules or marker, missing=marker.missing)
    return Model(model.core.replace(schema=dataclasses.replace(schema, peer_rules=rules)))


def _categorical(settings: Settings, keywords: Settings, names: Sequence[str]) -> Any:
    given = keywords.get("categorical_features", settings.get("categorical_features"))
    if isinstance(given, str) and given in ("auto", "from_dtype"):
        given = None
    is_peers = settings.spelling("categorical_features") not in (None, "categorical_features")
    if isinstance(given, str) and is_peers:
        keys = given.removeprefix("name:").split(",")  # LightGBM's "0,1" or "name:a,b"
        given = [int(key) if key.isdecimal() and not given.startswith("name:") else key for key in keys]
    if given is None and settings.get("feature_types") is not None:
        return [kind == "c" for kind in settings.get("feature_types")]
    return [names.index(key) if key in names else key for key in as_list(given)]


def _holds_text(rows: Any) -> bool:
    return any(isinstance(value, str) for value in np.asarray(rows, object).flat)
