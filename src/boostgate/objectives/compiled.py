"""What the built-in objectives share: gradients and links that run as kernels."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from boostgate.errors import ParameterError
from boostgate.objectives.base import GradientWriter, Objective
from boostgate.objectives.links import Link
from boostgate.objectives.targets import Targets, as_columns
from boostgate.predictions import PredictionKind, Predictions
from boostgate.runtime.jit import Compiled, inline, read_only
from boostgate.runtime.threads import run_tasks
from boostgate.support.parameters import check_integer

# A kernel of (margins, targets, weights, interleaved out, *settings), and those settings.
KernelCall = tuple[Compiled, tuple[float, ...]]

MAX_OUTPUTS = 10_000  # each has margins for every row; more is surely an id taken for the target
MIN_HESSIAN = 1e-16  # keeps a leaf of certain rows from dividing by 0
MIN_SHARE = 1e-12  # stands in for a mean of 0, whose link would be infinite
TILE_ROWS = 512  # several passes over this many rows stay in cache

_BLOCK_ROWS = 1 << 16  # one task for a thread: long enough to hide the cost of a call
_CELLS_PER_THREAD = 150_000  # less work than this doesn't pay for waking a thread


@inline
def store(out: np.ndarray, row: int, weight: Any, gradient: Any, hessian: Any) -> None:
    out[2 * row] = weight * gradient
    out[2 * row + 1] = weight * hessian


def weight_blocks(targets: Targets, block_rows: int) -> list[tuple[slice, np.ndarray]]:
    """Blocks of rows with their weights. Unweighted blocks share one array of ones, which stays in cache."""
    n_rows = len(targets.values)
    blocks = [slice(start, min(start + block_rows, n_rows)) for start in range(0, n_rows, block_rows)]
    if targets.weights is None:
        ones = read_only(np.ones(min(n_rows, block_rows), np.float32))
        return [(rows, ones) for rows in blocks]
    weights = read_only(targets.weights, np.float32)
    return [(rows, weights[rows]) for rows in blocks]


def useful_threads(n_cells: int, n_threads: int) -> int:
    return max(1, min(n_threads, n_cells // _CELLS_PER_THREAD))


class BuiltIn(Objective):
    """A frozen dataclass of plain settings, which is all that a model file records of it."""

    _output_kind: PredictionKind
    _link: ClassVar[Link] = "identity"  # the name of what `_link_inverse` does

    def declared_link(self) -> Link | None:
        return self._link

    def _link_inverse(self, margins: np.ndarray) -> None:
        """Transform C-contiguous margins of shape (outputs, rows) in place."""

    def transform_prediction(self, raw: Predictions) -> Predictions:
        return BuiltIn.predictions_of_margins(self, np.array(raw.output.T, np.float64, order="C"))

    def predictions_of_margins(self, margins: np.ndarray) -> Predictions:
        self._link_inverse(margins)
        return Predictions(self._output_kind, margins.T)

    def prediction_of_row(self, margins: np.ndarray) -> np.ndarray:
        self._link_inverse(margins.reshape(-1, 1))
        return margins

    def base_score_to_margin(self, base_score: np.ndarray) -> np.ndarray:
        return np.asarray(base_score, np.float64)

    def compute_gradients(
        self, margins: np.ndarray, targets: np.ndarray, groups: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        by_output = np.array(as_columns(margins).T, order="C")
        rows = Targets(as_columns(targets), groups=groups)
        widths = [len(self.label_column_roles())] if self.label_column_roles() else [1, len(by_output)]
        if len(rows.values) != by_output.shape[1] or rows.values.shape[1] not in widths:
            raise ParameterError(f"Targets {rows.values.shape} don't fit margins {by_output.T.shape}.")
        self.check_targets(rows.values)
        out = np.empty((*by_output.shape, 2), np.float32)
        self._exact_writer(rows)(by_output, out, 1)
        return out[..., 0].T.astype(np.float64), out[..., 1].T.astype(np.float64)

    @abstractmethod
    def _exact_writer(self, targets: Targets) -> GradientWriter:
        """A writer of the true second derivative, where training uses a safer curvature."""

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


class Elementwise(BuiltIn):
    """A loss in which each margin meets one target and no other margin."""

    _target_type: ClassVar[type] = np.float64

    @abstractmethod
    def _kernel(self, unit: float, exact: bool) -> KernelCall: ...

    def _kernels(self, n_outputs: int, unit: float, exact: bool, sums: np.ndarray | None) -> list[KernelCall]:
        """This round's call for each output, given the `round_sums` of all rows."""
        return [self._kernel(unit, exact)] * n_outputs

    def gradient_writer(self, targets: Targets, unit: float = 1.0) -> GradientWriter:
        return self._writer(targets, unit, exact=False)

    def _exact_writer(self, targets: Targets) -> GradientWriter:
        return self._writer(targets, 1.0, exact=True)

    def _writer(self, targets: Targets, unit: float, exact: bool) -> GradientWriter:
        columns = read_only(targets.values.T, self._target_type)
        blocks = weight_blocks(targets, _BLOCK_ROWS)

        def write(margins: np.ndarray, out: np.ndarray, n_threads: int, sums: Any = None) -> None:
            if sums is None and not exact:
                sums = self.round_sums(margins, columns)
            calls = self._kernels(len(margins), unit, exact, sums)

            def write_block(index: int, thread: int) -> None:
                rows, weights = blocks[index]
                for output, (kernel, settings) in enumerate(calls):
                    column = columns[output % len(columns), rows]
                    kernel(margins[output, rows], column, weights, out[output, rows].reshape(-1), *settings)

            run_tasks(write_block, len(blocks), useful_threads(margins.size, n_threads))

        return write


class OnePerColumn(Elementwise):
    """An objective with a field `n_outputs`, which follows the targets if it is left at 1."""

    def __post_init__(self) -> None:
        self._set("n_outputs", check_integer("n_outputs", self.n_outputs, 1, MAX_OUTPUTS))

    def sized_for_targets(self, n_columns: int, n_classes: int | None) -> Self:
        return self._replace(n_outputs=n_columns) if self.n_outputs == 1 else self
