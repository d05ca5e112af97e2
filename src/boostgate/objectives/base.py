"""What an objective declares and computes."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from boostgate.errors import ParameterError
from boostgate.objectives.intercept import invert, minimise
from boostgate.objectives.links import Link
from boostgate.objectives.targets import Targets, TargetSummary, as_columns
from boostgate.predictions import PredictionKind, Predictions, TargetSchema, TaskKind
from boostgate.runtime.jit import read_only
from boostgate.runtime.sums import exact_mean

if TYPE_CHECKING:
    from boostgate.metrics.base import Metric

# Called with margins (outputs, rows), `out` float32 (outputs, rows, 2) and a thread count. It writes each
# row's weighted gradient and hessian, bit for bit the same wherever the row stands. Those of the
# objectives with `round_sums` also depend on those of all rows, which shards pass as a fourth argument.
GradientWriter = Callable[[np.ndarray, np.ndarray, int], None]

_SHORTCUTS = {
    "compute_gradients": (
        "gradient_writer",
        "round_sums",
        "_best_constant",
        "hessian_unit",
        "leaf_quantiles",
        "predicts_mean_by_log",
    ),
    "transform_prediction": (
        "predictions_of_margins",
        "prediction_of_row",
        "declared_link",
        "base_score_to_margin",
        "predicts_mean_by_log",
    ),
}


class Objective(ABC):
    """A loss and its link. Subclass it in plain NumPy to train on a loss of your own.

    Declare `n_outputs`, `task_kind`, `target_schema` and `default_metric`, as class attributes or
    properties, and write `compute_gradients` and `transform_prediction`. The rest is derived from those.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        heed_overrides(cls)
        transform = cls.transform_prediction
        if transform is not Objective.transform_prediction and not hasattr(transform, "checks_kind"):
            cls.transform_prediction = _margins_only(transform)  # type: ignore[method-assign]

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The number of margins a row has."""

    @property
    @abstractmethod
    def task_kind(self) -> TaskKind:
        """It decides how labels are encoded: classes become 0 and 1, or their index."""

    @property
    @abstractmethod
    def target_schema(self) -> TargetSchema:
        """Whether a row has one target, or one for each output."""

    @property
    @abstractmethod
    def default_metric(self) -> Metric | str:
        """What eval sets are scored with, unless the evaluator names a metric."""

    @abstractmethod
    def compute_gradients(self, margins: np.ndarray, targets: np.ndarray) -> tuple[Any, Any]:
        """The first and second derivatives of each row's loss, both with the shape of `margins`.

        `margins` has shape (rows, outputs) and `targets` (rows, 1) or (rows, outputs). The trainer applies
        the weights. A ranking objective takes a third argument, `groups`: one query code per row.
        """

    @abstractmethod
    def transform_prediction(self, raw: Predictions) -> Predictions:
        """Turn margins into what users want. Predictions of any other kind are refused."""

    def compute_base_score(
        self, targets: np.ndarray, weights: np.ndarray | None = None, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        """The constant margin, one per output, with the least loss."""
        if weights is not None:
            weights = np.asarray(weights, np.float64) / exact_mean(np.asarray(weights))
        offsets = None if offsets is None else as_columns(offsets)
        return self._best_constant(Targets(as_columns(targets), weights, offsets))

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        """The link: the margins, one per output, that `transform_prediction` maps to `base_score`."""
        margins = invert(lambda row: self.prediction_of_row(row.copy()), np.asarray(base_score, np.float64))
        if margins is None:
            raise ParameterError(
                f"No margin makes the objective {self.name!r} predict base_score={base_score}. Give a value "
                "inside the range of its predictions, or write its base_score_to_margin method."
            )
        return margins

    def check_targets(self, targets: np.ndarray) -> None:  # noqa: B027
        """Raise a DataError if encoded targets of shape (rows, columns) are outside the loss's range."""

    def label_column_roles(self) -> tuple[str, ...]:
        """What each column holds, if a row's one target takes several."""
        return ()

    def sized_for_targets(self, n_columns: int, n_classes: int | None) -> Self:
        """This objective, with as many outputs as the targets ask for if it has a choice."""
        return self

    def tuned_to_targets(self, summary: TargetSummary) -> Self:
        """This objective, with the settings chosen that follow the targets' scale."""
        return self

    def initial_margins(self, summary: TargetSummary) -> np.ndarray:
        """The base score for training, by a user's own `compute_base_score` if there is one."""
        if _is_ours(self.compute_base_score):
            return self._best_constant(summary)
        if not isinstance(summary, Targets):
            raise ParameterError(f"{self.name}.compute_base_score needs all rows at once. Pass base_score.")
        offsets = () if summary.offsets is None else (summary.offsets,)
        return self.compute_base_score(summary.values, summary.weights, *offsets)

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        if self.task_kind == TaskKind.RANKING:
            return np.zeros(self.n_outputs)
        return self._minimised(summary, np.zeros(self.n_outputs))

    def _minimised(self, summary: TargetSummary, start: np.ndarray) -> np.ndarray:
        def derivatives(margin: np.ndarray) -> Any:
            return np.split(summary.mean(functools.partial(self._derivative_terms, margin)), 3)

        return minimise(derivatives, start)

    def _derivative_terms(self, margin: np.ndarray, targets: Targets) -> np.ndarray:
        gradients, hessians = self.checked_derivatives(targets.margins(margin), targets)
        return np.concatenate([gradients, np.abs(gradients), hessians]).T

    def hessian_unit(self, summary: TargetSummary, base_margin: np.ndarray) -> float:
        """What trees see as a hessian of 1, so that their penalties don't depend on the targets' scale."""
        return 1.0

    def gradient_writer(self, targets: Targets, unit: float = 1.0) -> GradientWriter:
        """A writer for these rows, which divides gradients and hessians by `unit`."""
        factors = 1 / unit if targets.weights is None else targets.weights / unit

        def write(margins: np.ndarray, out: np.ndarray, n_threads: int) -> None:
            gradients, hessians = self.checked_derivatives(margins, targets)
            with np.errstate(over="ignore"):
                out[..., 0] = gradients * factors
                out[..., 1] = hessians * factors
            self._check_derivatives(out)

        return write

    def round_sums(self, margins: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """Integers that shards add up before a round's gradients, if those depend on other rows."""
        return None

    def checked_derivatives(self, margins: np.ndarray, targets: Targets) -> list[np.ndarray]:
        """`compute_gradients` in the trainer's layout, (outputs, rows), with the result's shape checked."""
        is_ranking = self.task_kind == TaskKind.RANKING and targets.groups is not None
        groups = {"groups": read_only(np.asarray(targets.groups))} if is_ranking else {}
        pair = self.compute_gradients(read_only(margins).T, read_only(targets.values), **groups)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ParameterError(f"{self.name}.compute_gradients must return a pair: (gradients, hessians).")
        parts = [as_columns(part).T for part in pair]
        for part in parts:
            if part.shape not in (margins.shape, ()):
                raise ParameterError(
                    f"{self.name}.compute_gradients returned shape {part.T.shape}. "
                    f"Return the shape of the margins, {margins.T.shape}."
                )
        return [np.broadcast_to(part, margins.shape) for part in parts]

    def _check_derivatives(self, pairs: np.ndarray) -> None:
        if np.isfinite(pairs).all() and pairs[..., 1].min() >= 0:
            return
        output, row = np.argwhere(~np.isfinite(pairs).all(axis=2) | (pairs[..., 1] < 0))[0]
        gradient, hessian = pairs[output, row]
        raise ParameterError(
            f"{self.name}.compute_gradients gave row {row} the gradient {gradient:g} and the hessian "
            f"{hessian:g}. Both must be finite and under 3e38, and the hessian at least 0: clip them."
        )

    def leaf_quantiles(self) -> np.ndarray | None:
        """Per output, the quantile of the residuals that a leaf is refitted to. None: keep Newton's step."""
        return None

    def has_noisy_targets(self, summary: TargetSummary) -> bool:
        """Whether one row says little, as with small counts and with costs."""
        return False

    def predicts_mean_by_log(self) -> bool:
        """Whether its one prediction is exp(margin), and estimates the target's mean."""
        return False

    def wants_calibration(self) -> bool:
        """Whether the fitted model is shifted by the base score of held-out rows, given its margins."""
        return False

    def has_smooth_loss(self) -> bool:
        return True

    def declared_link(self) -> Link | None:
        """The name of what `transform_prediction` does, by which exports write it. None if it has none."""
        return None

    def predictions_of_margins(self, margins: np.ndarray) -> Predictions:
        """The transform of C-contiguous margins of shape (outputs, rows), which it may overwrite."""
        return self.transform_prediction(Predictions(PredictionKind.MARGIN, margins.T))

    def prediction_of_row(self, margins: np.ndarray) -> np.ndarray:
        """The transform of one row's float64 margins, which it may overwrite."""
        return self.predictions_of_margins(margins.reshape(-1, 1)).output[0]


def heed_overrides(cls: type[Objective]) -> None:
    """Let no compiled shortcut pass over a user's method, whether the class has it or inherits it."""
    for method, shortcuts in _SHORTCUTS.items():
        for shortcut in () if _is_ours(getattr(cls, method)) else shortcuts:
            if _is_ours(getattr(cls, shortcut)):
                setattr(cls, shortcut, getattr(Objective, shortcut))


def _is_ours(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("boostgate.")


def _margins_only(transform: Callable[..., Predictions]) -> Any:
    @functools.wraps(transform)
    def checked(self: Objective, raw: Predictions) -> Predictions:
        if not isinstance(raw, Predictions) or raw.kind is not PredictionKind.MARGIN:
            given = f"predictions of kind {raw.kind.name}" if isinstance(raw, Predictions) else "a bare array"
            raise ParameterError(
                f"transform_prediction takes Predictions of kind MARGIN, from predict_raw, not {given}."
            )
        result = transform(self, raw)
        if not isinstance(result, Predictions) or len(result) != len(raw):
            raise ParameterError(
                f"{self.name}.transform_prediction must return Predictions(kind, output), row for row."
            )
        return result

    checked.checks_kind = True  # type: ignore[attr-defined]
    return checked
