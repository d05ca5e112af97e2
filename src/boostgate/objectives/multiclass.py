"""One class out of several."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from boostgate import metrics
from boostgate.errors import ParameterError
from boostgate.metrics.base import Metric
from boostgate.objectives.base import GradientWriter
from boostgate.objectives.compiled import (
    MAX_OUTPUTS,
    MIN_HESSIAN,
    MIN_SHARE,
    TILE_ROWS,
    BuiltIn,
    store,
    useful_threads,
    weight_blocks,
)
from boostgate.objectives.targets import Targets, TargetSummary, as_columns, refuse_targets
from boostgate.predictions import PredictionKind, TargetSchema, TaskKind
from boostgate.runtime.jit import inner, kernel, read_only
from boostgate.runtime.maths import exp, exp32
from boostgate.runtime.threads import run_tasks
from boostgate.support.parameters import check_integer, checked_keywords

_BLOCK_CELLS = 1 << 17  # one task for a thread: long enough to hide the cost of a call
_MAX_STEP = 8.0  # towards a rare class, whose hessian is tiny and whose Newton step would be huge


@inner
def _find_largest(margins: np.ndarray, start: int, stop: int, largest: np.ndarray) -> None:
    for row in range(stop - start):
        largest[row] = -np.inf
    for output in range(len(margins)):
        tile = margins[output, start:stop]
        for row in range(len(tile)):
            largest[row] = tile[row] if tile[row] > largest[row] else largest[row]


@kernel
def _softmax_gradients(
    margins: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    first: int,
    out: np.ndarray,
    curvature: np.float32,
    per_step: np.float32,
) -> None:
    # `classes` and `weights` start at row `first`; `out` has shape (outputs, 2 * rows).
    largest = np.empty(TILE_ROWS)
    scale = np.empty(TILE_ROWS, np.float32)
    powers = np.empty((len(margins), TILE_ROWS), np.float32)
    one = np.float32(1)
    for at in range(0, len(classes), TILE_ROWS):
        size = min(TILE_ROWS, len(classes) - at)
        start, stop = first + at, first + at + size
        _find_largest(margins, start, stop, largest)
        for row in range(size):
            scale[row] = 0
        for output in range(len(margins)):
            tile = margins[output, start:stop]
            for row in range(size):
                powers[output, row] = tile[row] - largest[row]
            for row in range(size):  # float32 alone, for twice the lanes
                power = exp32(powers[output, row])
                powers[output, row] = power
                scale[row] += power
        for row in range(size):
            scale[row] = one / scale[row]
        tile_classes, tile_weights = classes[at:], weights[at:]
        for output in range(len(margins)):
            pairs = out[output, 2 * start : 2 * stop]
            for row in range(size):
                share = powers[output, row] * scale[row]
                gradient = share - np.float32(tile_classes[row] == np.float32(output))
                least = max(per_step * abs(gradient), np.float32(MIN_HESSIAN))
                store(pairs, row, tile_weights[row], gradient, max(curvature * share * (one - share), least))


@kernel
def _softmax(values: np.ndarray) -> None:
    n_outputs, n_rows = values.shape
    largest = np.empty(min(n_rows, TILE_ROWS))
    total = np.empty(len(largest))
    for start in range(0, n_rows, TILE_ROWS):
        stop = min(start + TILE_ROWS, n_rows)
        _find_largest(values, start, stop, largest)
        for row in range(stop - start):
            total[row] = 0
        for output in range(n_outputs):
            tile = values[output, start:stop]
            for row in range(len(tile)):
                tile[row] = exp(tile[row] - largest[row])
                total[row] += tile[row]
        for output in range(n_outputs):
            tile = values[output, start:stop]
            for row in range(len(tile)):
                tile[row] /= total[row]


@checked_keywords
@dataclass(frozen=True)
class Softmax(BuiltIn):
    """The log loss of several classes. It predicts the probability of each.

    Args:
        n_classes: By default the number of different labels.

    Example:
        ```python
        model = bg.train(bg.Dataset(frame, "species"), "softmax")
        pd.DataFrame(model.predict(frame).values, columns=model.classes)
        ```
    """

    n_classes: int | None = None
    name = "softmax"
    task_kind = TaskKind.MULTICLASS_CLASSIFICATION
    target_schema = TargetSchema.PER_ROW
    _output_kind = PredictionKind.PROBABILITY
    _link = "softmax"

    def __post_init__(self) -> None:
        if self.n_classes is not None:
            self._set("n_classes", check_integer("n_classes", self.n_classes, 2, MAX_OUTPUTS))

    @property
    def n_outputs(self) -> int:
        return self.n_classes or 2

    @property
    def default_metric(self) -> Metric:
        return metrics.get("mlogloss")

    def check_targets(self, targets: np.ndarray) -> None:
        bad = (targets < 0) | (targets >= (self.n_classes or np.inf)) | (targets != np.floor(targets))
        refuse_targets(targets, bad, "The softmax objective needs class indices, counted from 0.")

    def compute_base_score(
        self, targets: np.ndarray, weights: np.ndarray | None = None, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        sized = self.sized_for_targets(1, max(2, int(as_columns(targets).max()) + 1))
        return BuiltIn.compute_base_score(sized, targets, weights, offsets)

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        shares = np.asarray(base_score, np.float64)
        if not (shares > 0).all() or abs(shares.sum() - 1) > 1e-3:
            raise ParameterError(
                f"base_score is {base_score}. Give one probability above 0 for each class, with sum 1."
            )
        return np.log(shares) - np.log(shares).mean()

    def sized_for_targets(self, n_columns: int, n_classes: int | None) -> Self:
        return self if self.n_classes else self._replace(n_classes=n_classes)

    def _link_inverse(self, margins: np.ndarray) -> None:
        _softmax(margins)

    def _best_constant(self, summary: TargetSummary) -> np.ndarray:
        shares = summary.mean(lambda targets: (np.arange(self.n_outputs)[:, None] == targets.values.T).T)
        margin = self.base_score_to_margin(np.maximum(shares, MIN_SHARE))
        return self._minimised(summary, margin) if summary.has_offsets else margin

    def gradient_writer(self, targets: Targets, unit: float = 1.0) -> GradientWriter:
        # All classes step at once, and each step also lowers the others' shares: K / (K − 1) allows for it.
        # The floor on the hessian bounds the step towards a rare class, which would be 1 / its share.
        return _writer(targets, self.n_outputs / (self.n_outputs - 1), 1 / _MAX_STEP, self.n_outputs)

    def _exact_writer(self, targets: Targets) -> GradientWriter:
        return _writer(targets, 1.0, 0.0, self.n_outputs)


def _writer(targets: Targets, curvature: float, per_step: float, n_outputs: int) -> GradientWriter:
    classes = read_only(targets.values[:, 0], np.float32)
    blocks = weight_blocks(targets, max(TILE_ROWS, _BLOCK_CELLS // n_outputs))
    settings = np.float32(curvature), np.float32(per_step)

    def write(margins: np.ndarray, out: np.ndarray, n_threads: int) -> None:
        pairs = out.reshape(len(out), -1)

        def write_block(index: int, thread: int) -> None:
            rows, weights = blocks[index]
            _softmax_gradients(margins, classes[rows], weights, rows.start, pairs, *settings)

        run_tasks(write_block, len(blocks), useful_threads(margins.size, n_threads))

    return write
