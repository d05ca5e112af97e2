"""A fitted model."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from boostgate.errors import ParameterError, suggest
from boostgate.model import (
    dependence,
    derived,
    explanations,
    reasons,
    storage,
    summary,
    survival,
    uncertainty,
)
from boostgate.model import offsets as offset_rules
from boostgate.model.core import ModelCore
from boostgate.objectives.base import Objective
from boostgate.predictions import PredictionKind, Predictions, TaskKind, unchecked
from boostgate.runtime.threads import resolve_threads
from boostgate.support.files import atomic_write
from boostgate.support.model_files import read_file, refusing

if TYPE_CHECKING:
    import pandas as pd

CLASS_TASKS = (TaskKind.BINARY_CLASSIFICATION, TaskKind.MULTICLASS_CLASSIFICATION)


class Model:
    """Trees or linear weights, with all that turns a user's rows into predictions.

    Get one from `train`, `load`, `from_xgboost` or `from_lightgbm`. It never changes, and any number of
    threads may use it at once.

    Attributes:
        objective: The loss and its link.
        classes: Your labels, sorted; for two, (negative, positive). None unless it classifies.
        booster: The settings of training, with the automatic ones filled in. Of an imported model, just
            its constraints, or None.
        base_margin: The margin of each output before the first round.
        columns: The target and the other special columns, where training knew their names.
        history: The validation curve that chose the rounds, or None. `history.plot()` draws it.
    """

    def __init__(self, core: ModelCore) -> None:
        self.core = core
        self.objective = core.objective
        self.base_margin = core.base_margin
        self.classes = core.classes
        self.booster = core.booster
        self.seed = core.seed
        self.columns = core.columns
        self.history = core.history
        # A row of categories is left to the batch's path, whose messages name its column.
        self._row_shape = (1, len(core.schema)) if (core.schema.n_categories < 0).all() else None

    @functools.cached_property
    def _kind(self) -> PredictionKind:
        return self.core.base_prediction().kind

    @property
    def n_rounds(self) -> int:
        """The rounds that it holds."""
        return self.core.ensemble.n_rounds

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.core.schema.names

    def predict(self, X: Any, offset: Any = None, n_threads: int | None = None) -> Predictions:
        """Values, probabilities or scores, as the objective says.

        Args:
            X: An array, a sparse matrix, a frame, a dict of columns or a Dataset. Named columns are matched
                by name, and others are ignored.
            offset: Added to the margins: a number, one for each row, or a matrix (rows, outputs). By default
                a Dataset's own, or the offset column of training. A model trained with one needs one.
            n_threads: By default all cores.

        Returns:
            `Predictions`, which stand in for an array and say what they are.

        Example:
            ```python
            frame["risk"] = model.predict(frame)
            ```
        """
        is_one_row = type(X) is np.ndarray and X.shape == self._row_shape and X.dtype.char in "fd"
        if is_one_row and offset is None and n_threads in (None, 1):  # as a server asks, again and again
            return unchecked(self._kind, self.predict_row(X[0])[None])
        return self.objective.predictions_of_margins(self.predict_raw(X, offset, n_threads).output.T)

    def predict_raw(self, X: Any, offset: Any = None, n_threads: int | None = None) -> Predictions:
        """Margins, before the objective's link.

        Args:
            X: The rows, as for `predict`.
            offset: As for `predict`.
            n_threads: By default all cores.

        Returns:
            `Predictions` of kind MARGIN, such as log-odds.

        Example:
            ```python
            log_odds = model.predict_raw(X).values
            ```
        """
        n_threads = resolve_threads(n_threads)
        matrix = self.core.encode(X)
        margins = self.core.margins(matrix, self.core.offsets(X, offset, matrix), n_threads)
        return Predictions(PredictionKind.MARGIN, margins.T)

    def predict_labels(self, X: Any, offset: Any = None, n_threads: int | None = None) -> np.ndarray:
        """Each row's likeliest class, as the user's own label. Multi-label: 0 or 1 for each output.

        Args:
            X: The rows, as for `predict`.
            offset: As for `predict`.
            n_threads: By default all cores.

        Returns:
            An array with one label for each row, or (rows, outputs) for multi-label.

        Example:
            ```python
            accuracy = (model.predict_labels(X) == y).mean()
            ```
        """
        task = self.objective.task_kind
        if task not in (*CLASS_TASKS, TaskKind.MULTILABEL_CLASSIFICATION):
            raise ParameterError(f"The objective {self.objective.name!r} has no classes. Use predict.")
        predictions = self.predict(X, offset, n_threads)
        if task in CLASS_TASKS:
            indices = predictions.class_index().values
        else:
            each_label = Predictions(predictions.kind, predictions.output.ravel())
            indices = each_label.class_index().output.reshape(predictions.output.shape)
        return indices if self.classes is None else self.core.labels[indices]

    def predict_row(self, row: Any, offset: Any = None) -> np.ndarray:
        """What `predict` gives for one row, in a few microseconds.

        Args:
            row: A dict or a series by column name, or a 1-D array in the order of `feature_names`.
            offset: A number, or one for each output. By default the row's offset column.

        Returns:
            An array with one number for each output.

        Example:
            ```python
            (risk,) = model.predict_row({"age": 41, "town": "Leeds"})
            ```
        """
        if offset is not None or self.core.has_offset:
            base = self.core.base_with_offset
            margins = base + offset_rules.for_row(row, offset, self.core.offset_columns, len(base))
        else:
            margins = self.base_margin.copy()
        self.core.add_row_margins(self.core.schema.encode_row(row), margins)
        return self.objective.prediction_of_row(margins)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, n_threads: int | None = None
    ) -> np.ndarray:
        """For each row, the range in which its target will lie with that chance.

        The ranges come from the errors on the rows that chose the rounds, so they hold on average over rows
        like those. An AFT model's come from its own distribution of times.

        Args:
            X: The rows, as for `predict`.
            coverage: The share of targets to hold, between 0 and 1.
            offset: As for `predict`.
            n_threads: By default all cores.

        Returns:
            The low and high ends: (rows, 2), or (rows, targets, 2) for several targets.

        Example:
            ```python
            low, high = model.predict_interval(X, coverage=0.8).T
            ```
        """
        return uncertainty.intervals(self.core, X, coverage, offset, n_threads)

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, n_threads: int | None = None
    ) -> np.ndarray:
        """For each row, the classes among which its own will be with that chance.

        The likeliest class is always in the set, and a row that the model is unsure of gets more.

        Args:
            X: The rows, as for `predict`.
            coverage: The least share of true classes to hold, between 0 and 1.
            offset: As for `predict`.
            n_threads: By default all cores.

        Returns:
            Booleans of shape (rows, classes), in the order of `classes`.

        Example:
            ```python
            needs_review = model.predict_set(X, coverage=0.95).sum(axis=1) > 1
            ```
        """
        return uncertainty.class_sets(self.core, X, coverage, offset, n_threads)

    def predict_survival(
        self, X: Any, times: Any, *, offset: Any = None, n_threads: int | None = None
    ) -> np.ndarray:
        """The chance that each row's event comes after each time, for the objectives "cox" and "aft".

        Args:
            X: The rows, as for `predict`.
            times: Numbers in the unit of the training times. Past the last event of training, a Cox model's
                curve stays flat.
            offset: As for `predict`.
            n_threads: By default all cores.

        Returns:
            An array of shape (rows, times).

        Example:
            ```python
            after_one_year, after_five = model.predict_survival(patients, [365, 1826]).T
            ```
        """
        times = survival.checked_times(self.objective, self.core.baseline_hazard, times)
        margins = self.predict_raw(X, offset, n_threads).values
        return survival.survival(self.objective, self.core.baseline_hazard, margins, times)

    def shap_values(
        self,
        X: Any,
        offset: Any = None,
        n_threads: int | None = None,
        *,
        background: Any = None,
        output: Literal["margin", "prediction"] = "margin",
    ) -> np.ndarray:
        """Each feature's exact share of each row's margin or prediction.

        Args:
            X: The rows, as for `predict`.
            offset: As for `predict`. It goes into the bias.
            n_threads: By default all cores.
            background: Rows to compare with, such as 100 of the training rows; a Dataset's weights count. A
                feature that is left out then takes their values (interventional SHAP). Without them it
                follows the training rows' shares at each split (path-dependent SHAP).
            output: "prediction" gives shares in the units of `predict`, such as probabilities.

        Returns:
            An array of shape (rows, outputs, features + 1), whose last axis adds up to the margin or the
            prediction. The last entry is the bias: the background's mean, or else that of training.

        Example:
            ```python
            shares = model.shap_values(X, background=X[:100], output="prediction")
            assert np.allclose(shares.sum(axis=2), model.predict(X).output)
            ```
        """
        matrix = self.core.encode(X)
        offsets = self.core.offsets(X, offset, matrix)
        return explanations.shap_values(self.core, matrix, offsets, background, output, n_threads)

    def reasons(
        self,
        X: Any,
        n: int = 4,
        *,
        outcome: Any = None,
        threshold: float | None = None,
        target: Any = None,
        background: Any = None,
        offset: Any = None,
        n_threads: int | None = None,
    ) -> pd.DataFrame:
        """For each row, the columns that pushed it most towards its outcome, with their values.

        A row's outcome is its predicted class or, for a number, to be above or below the usual prediction.

        Args:
            X: The rows, as for `predict`.
            n: The most reasons for a row. It gets fewer if fewer columns pushed that way.
            outcome: One outcome for all rows: a class, or "high" or "low".
            threshold: The probability above which the outcome is the positive class, or the value above
                which it is high.
            target: Of several targets or quantiles, the one to explain. By default the middle quantile.
            background: As for `shap_values`, such as the applicants who were accepted.
            offset: As for `predict`.
            n_threads: By default all cores.

        Returns:
            A frame with the columns `row` (a position in `X`), `rank` (from 1), `feature`, `value` and
            `effect`, which is the SHAP value in the units of the prediction.

        Example:
            ```python
            model.reasons(declined, n=4, outcome="default")
            ```
        """
        return reasons.reasons(
            self.core,
            X,
            n,
            outcome=outcome,
            threshold=threshold,
            target=target,
            background=background,
            offset=offset,
            n_threads=n_threads,
        )

    def shap_interaction_values(self, X: Any, offset: Any = None, n_threads: int | None = None) -> np.ndarray:
        """Exact SHAP interaction values: (rows, outputs, features + 1, features + 1), with the bias last.

        Two features share their interaction equally, and the diagonal holds what is left of each. So a sum
        over the last axis gives `shap_values`.

        Args:
            X: The rows, as for `predict`.
            offset: As for `predict`.
            n_threads: By default all cores.

        Example:
            ```python
            pairs = model.shap_interaction_values(X[:100])
            strength = np.abs(pairs[:, 0, :-1, :-1]).mean(axis=0)
            ```
        """
        matrix = self.core.encode(X)
        return self.core.interaction_values(matrix, self.core.offsets(X, offset, matrix), n_threads)

    def partial_dependence(
        self,
        X: Any,
        feature: str | int,
        *,
        grid: int | Iterable[Any] = 50,
        offset: Any = None,
        raw: bool = False,
        n_threads: int | None = None,
    ) -> pd.DataFrame:
        """The mean prediction over the rows of `X` if a feature had each of a number of values.

        Args:
            X: The rows, as for `predict`. A Dataset's weights count.
            feature: Its name or position.
            grid: The values, or how many to take from `X` at most. A missing value comes last if `X` has one.
            offset: As for `predict`.
            raw: Average the margins instead, as "margin".
            n_threads: By default all cores.

        Returns:
            A frame with those values under the feature's name, then "prediction", or "prediction_NAME" for
            each class or quantile.

        Example:
            ```python
            model.partial_dependence(X, "age", grid=[20, 40, 60])
            ```
        """
        return dependence.partial_dependence(self, X, feature, grid, offset, raw, n_threads)

    def importances(self, kind: Literal["gain", "split", "weight"] | None = None) -> dict[str, float]:
        """Every feature's importance, in the order of the features.

        Args:
            kind: For trees "gain" (the default), the loss that a feature's splits removed, or "split", their
                number. For a linear model "weight": the absolute coefficients, summed over outputs and
                categories.

        Returns:
            A number for each feature's name. Derived features count for the columns that they come from.

        Example:
            ```python
            pd.Series(model.importances()).nlargest(10)
            ```
        """
        kinds = self.core.ensemble.importance_kinds
        if kind not in (None, *kinds):
            raise ParameterError(
                f"This model ({self.core.ensemble.kind}) has no importance {kind!r}. {suggest(kind, kinds)}"
            )
        values = self.core.importances(kind or kinds[0])
        return dict(zip(self.feature_names, values.tolist(), strict=True))

    def coefficients(self) -> pd.DataFrame:
        """A linear model's weights in the features' own units.

        Returns:
            A frame with a column for each output. Its rows are "age" for a number, "town=Leeds" for a
            category, and "(intercept)".

        Example:
            ```python
            odds_ratios = np.exp(model.coefficients()[0])
            ```
        """
        return self.core.ensemble.coefficients_frame(self.core.schema, self.base_margin)

    def leaf_indices(self, X: Any, n_threads: int | None = None) -> np.ndarray:
        """The leaf at which each row ends in each tree.

        Args:
            X: The rows, as for `predict`.
            n_threads: By default all cores.

        Returns:
            Integers of shape (rows, trees): each a `node` of `trees_frame`.

        Example:
            ```python
            leaves = model.leaf_indices(X)
            likeness = (leaves == leaves[0]).mean(axis=1)  # to the first row
            ```
        """
        return self.core.leaf_indices(self.core.encode(X), resolve_threads(n_threads))

    def trees_frame(self) -> pd.DataFrame:
        """The trees as a table.

        Returns:
            A frame with a row for each node: its `tree`, `round`, `output`, `node` and `depth`; a split's
            `feature`, `threshold` or `categories`, `missing_left`, children and `gain`; a leaf's `value`; and
            the `cover` of training rows. If a threshold is of a derived feature, `derived` names that.

        Example:
            ```python
            model.trees_frame().query("depth == 0")["feature"].value_counts()
            ```
        """
        return derived.trees_frame(self.core.ensemble, self.core.derivation)

    def first_rounds(self, n_rounds: int) -> Model:
        """The model as it was after that many rounds.

        Args:
            n_rounds: From 0 to this model's `n_rounds`.

        Returns:
            A new model. If it is shorter, it has no intervals, sets or Cox curves, as those fit the whole.

        Example:
            ```python
            early = model.first_rounds(100).predict(X)
            ```
        """
        if not isinstance(n_rounds, int | np.integer) or not 0 <= n_rounds <= self.n_rounds:
            raise ParameterError(f"n_rounds is {n_rounds!r}. Give an integer from 0 to {self.n_rounds}.")
        core = self.core.replace(ensemble=self.core.ensemble.first_rounds(n_rounds))
        if n_rounds < self.n_rounds:  # these were fitted to the whole model's margins
            core = core.replace(calibration=None, baseline_hazard=None)
        return Model(core.trimmed())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. It replaces an older one only once it is complete.

        Args:
            path: Where to, by custom with the ending `.bgm`.

        Example:
            ```python
            model.save("churn.bgm")
            ```
        """
        content = storage.to_bytes(self.core)
        with atomic_write(path) as file:
            file.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the file format, so that a pickle outlives changes to the private classes.
        code = self.objective if storage.needs_its_code(self.objective) else None
        return _from_bytes, (storage.to_bytes(self.core), code)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


def model_of(source: Any) -> Model:
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise ParameterError(f"Expected a Model or a fitted estimator, not {type(source).__name__}.")
    return model


def load(path: str | os.PathLike[str], objective: Objective | None = None) -> Model:
    """Read a file written by `Model.save`. Nothing in it is ever run as code.

    Args:
        path: The file, from this or any earlier release.
        objective: An instance of your own objective, if the model was trained with one.

    Returns:
        The model, which predicts as it did when it was saved.

    Raises:
        ModelFileError: If the file is damaged, or from a later release.

    Example:
        ```python
        model = bg.load("churn.bgm")
        ```
    """
    return _from_bytes(read_file(path), objective, repr(os.fspath(path)))


def _from_bytes(content: bytes, objective: Objective | None, source: str = "the pickled model") -> Model:
    """Pickles name this function, so it must stay here."""
    with refusing(source):
        return Model(storage.from_bytes(content, objective))
