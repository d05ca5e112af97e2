"""What a fit needs from its rows, whether they are in memory, in a file or on Dask's workers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from boostgate.data.matrix import DenseMatrix
from boostgate.data.splits import drawn
from boostgate.data.streamed import StreamedMatrix
from boostgate.objectives.targets import Targets
from boostgate.runtime.hashing import make_key

if TYPE_CHECKING:
    from boostgate.data.dataset import Dataset
    from boostgate.data.schema import Schema
    from boostgate.evaluation.sets import EvalSet, Scorer
    from boostgate.learning import Learner
    from boostgate.metrics.base import Metric
    from boostgate.objectives.targets import TargetSummary
    from boostgate.predictions import Predictions
    from boostgate.training.bags import Bagging
    from boostgate.training.plan import FitPlan
    from boostgate.training.task import Task
    from boostgate.tree.settings import TreeSettings

T = TypeVar("T")

TRAINING = 0  # the number of the training rows among a fit's sets. The eval sets follow
_VECTORS = ("units", "entities", "times")


@dataclass(frozen=True)
class NumberedRows:
    """Some encoded rows of positive weight."""

    matrix: Any  # dense, but for a sparse matrix in this process
    targets: Targets
    row_numbers: np.ndarray  # in the whole set, rising
    units: np.ndarray | None = None  # those of the validation plan, in a sample for derived features
    entities: np.ndarray | None = None  # codes, as the user named them
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> NumberedRows:
        vectors = {name: own[rows] for name in _VECTORS if (own := getattr(self, name)) is not None}
        return NumberedRows(
            self.matrix.take(rows), self.targets.take(rows), self.row_numbers[rows], **vectors
        )

    def where(self, is_kept: np.ndarray) -> NumberedRows:
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    def __sizeof__(self) -> int:
        """Dask reads this to weigh moving and spilling."""
        return self.matrix.values.nbytes + self.targets.values.nbytes + self.row_numbers.nbytes

    @classmethod
    def joined(cls, parts: Sequence[NumberedRows]) -> NumberedRows:
        if len(parts) == 1:
            return parts[0]
        numbers = np.concatenate([part.row_numbers for part in parts])
        matrix = DenseMatrix.stacked([part.matrix for part in parts])
        vectors = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in _VECTORS
            if getattr(parts[0], name) is not None
        }
        whole = cls(matrix, Targets.joined([part.targets for part in parts]), numbers, **vectors)
        return whole.take(np.argsort(numbers))


@dataclass(frozen=True)
class Blocks:
    """A set of rows that can only be visited block by block. Each method is one pass over them."""

    n_rows: int
    map: Callable[[Callable[[NumberedRows], Any]], list[Any]]  # a function's results, in any order

    @classmethod
    def of(cls, rows: NumberedRows) -> Blocks:
        """Rows in this process. A streamed matrix is read anew in each pass."""

        def visit(function: Callable[[NumberedRows], T]) -> list[T]:
            if not isinstance(rows.matrix, StreamedMatrix):
                return [function(rows)]
            batches = ((place, batch) for place, batch in rows.matrix.batches() if batch.shape[0])
            return [function(_batch_of(rows, place, batch)) for place, batch in batches]

        return cls(len(rows.row_numbers), visit)

    def sample(self, n_rows: float, purpose: str) -> NumberedRows:
        """About so many rows, and the same ones however the set is divided."""
        share, key = n_rows / self.n_rows, make_key(purpose)
        return NumberedRows.joined(self.map(lambda block: block.where(drawn(block.row_numbers, share, key))))

    def vectors(self, function: Callable[[NumberedRows], dict[Any, np.ndarray]]) -> dict[Any, np.ndarray]:
        """The arrays that a function gives for each block's rows, joined in the order of all rows."""
        parts = self.map(lambda block: (block.row_numbers, function(block)))
        if len(parts) == 1:
            return parts[0][1]
        order = np.argsort(np.concatenate([numbers for numbers, _ in parts]), kind="stable")
        return {name: np.concatenate([own[name] for _, own in parts])[order] for name in parts[0][1]}


def _batch_of(rows: NumberedRows, place: slice, batch: DenseMatrix) -> NumberedRows:
    without_features = dataclasses.replace(rows, matrix=DenseMatrix(np.empty((len(rows.row_numbers), 0))))
    return dataclasses.replace(without_features.take(np.arange(place.start, place.stop)), matrix=batch)


class Survey(NamedTuple):
    """What a first look at the training rows of positive weight has found."""

    schema: Schema
    n_rows: int
    columns: dict[str, Any]  # the names of the target and of the other special columns
    extremes: np.ndarray | None  # of the labels, if they are numbers
    has_offsets: bool
    class_factors: np.ndarray | None = None


class FitRows(Protocol):
    """The training rows and the eval sets of one fit. `prepare` calls the methods up to `begin`, in order."""

    eval_sets: Sequence[EvalSet]  # as given, each with a name
    n_threads: int  # of this process

    @property
    def learner(self) -> Learner:
        """The one that `begin` has made."""

    def labelled(self) -> Dataset:
        """The training rows, or a few from whose labels the same task follows."""

    def survey(self, task: Task) -> Survey:
        """Check the labels, and say what the features are."""

    def leave_out(self, limits: np.ndarray) -> str:
        """Give weight 0 to the rows with a target beyond these limits, for the next survey. Names them."""

    def encode(self, task: Task, schema: Schema) -> TargetSummary:
        """Encode all sets. The summary is of the training targets, with weights of mean 1."""

    def study(self, function: Callable[[Blocks], T], of_set: int = TRAINING) -> T:
        """Run a function near the encoded rows."""

    def is_training_data(self, eval_set: EvalSet) -> bool:
        """Whether it holds the very object that was given to train on."""

    def begin(self, plan: FitPlan) -> None:
        """Bin the rows, and make the learner."""

    def restart(self, bagging: Bagging, settings: TreeSettings) -> None:
        """Drop the learner's new trees, and begin again on the same bins. Never after a plain round."""

    def pause(self) -> Callable[[], None]:
        """Returns a function that goes on from here, after a `restart` with the same folds and bags."""

    def gather(self, method: Callable[..., list[T]], *arguments: Any) -> list[T]:
        """Call a method of `BaggedRows` wherever there are rows, and join the results."""

    def eval_predictions(self, shift: float) -> list[Predictions]:
        """Those of each eval set, with the shift added to their margins. They may have no rows."""

    def scorer(self, of_set: int, metric: Metric, like: Predictions) -> Scorer:
        """A function that scores what `eval_predictions` gives for one set."""
