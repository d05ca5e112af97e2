"""What the training loop and the model need from a booster, whichever it is.

Margins are float64 arrays of shape (outputs, rows), C-contiguous, throughout.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, TypeVar

import numpy as np

from boostgate.data.matrix import Matrix
from boostgate.objectives.base import GradientWriter, Objective

if TYPE_CHECKING:
    import pandas as pd

    from boostgate.data.schema import Schema
    from boostgate.linear.weights import LinearWeights
    from boostgate.tree.forest import Forest

T = TypeVar("T", covariant=True)

# For each feature, the one that SHAP credits in its place. Those that share one are known or unknown as one.
Players = tuple[int, ...] | None


@dataclass(frozen=True)
class DataShape:
    """All that automatic settings may depend on. It is the same however the rows are divided."""

    n_rows: int
    n_features: int
    typical_weight: float = 1.0  # the geometric mean of weights whose mean is 1
    minority_share: float = 0.5  # of two classes, the rarer one's share of the weight
    has_noisy_targets: bool = False
    repeats: float = 1.0  # how often the average distinct row is given
    most_categories: int = 0  # of any feature
    target_correlation: float = 0.0  # between neighbouring target columns: the mean of its size
    n_rounds: int | None = None  # if they are given


@dataclass(frozen=True)
class Rows:
    """Encoded rows and their margins, which the learner keeps up to date in place."""

    matrix: Matrix
    margins: np.ndarray
    origin: np.ndarray | None = None  # on a warm start, the margins without the start's contribution


@dataclass(frozen=True)
class BagKind:
    """How some bags depart from the booster's settings. Bag b is of kind b modulo the number of kinds."""

    hidden: tuple[int, ...] = ()  # the features that they don't see
    leaves: float = 1.0  # factors of `max_leaves`
    pace: float = 1.0  # and of the learning rate


@dataclass(frozen=True)
class Problem:
    """One training job. Rows of weight 0 are gone, and the other weights have mean 1."""

    train: Rows
    n_categories: np.ndarray  # int64 per feature; -1 marks a numeric one
    feature_names: tuple[str, ...]
    targets: np.ndarray  # float64 (rows, target columns), encoded
    weights: np.ndarray | None
    groups: np.ndarray | None  # int64 query code per row
    objective: Objective
    write_gradients: GradientWriter
    watched: Sequence[Rows]  # the eval sets
    seed: int
    n_threads: int
    bag_kinds: tuple[BagKind, ...] = ()


class Ensemble(Protocol):
    """Fitted trees or weights, without the base score. Immutable. What a kind lacks, it refuses."""

    kind: ClassVar[str]  # its name in a model file
    importance_kinds: ClassVar[tuple[str, ...]]  # the default first

    @property
    def n_rounds(self) -> int: ...

    def check(self, n_categories: np.ndarray, n_outputs: int) -> None:
        """Raise a ModelFileError unless it fits these features and outputs, and is safe for its kernels."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model file holds of it."""

    def export(self, exporter: Exporter[T]) -> T: ...

    def describe(self, brief: bool) -> str: ...

    def add_margins(self, matrix: Matrix, margins: np.ndarray, n_threads: int) -> None:
        """Add every row's contribution to `margins`."""

    def add_row_margins(self, row: np.ndarray, margins: np.ndarray) -> None:
        """The same for one encoded float64 row, and margins of shape (outputs,)."""

    def add_shap_values(
        self, matrix: Matrix, shap: np.ndarray, n_threads: int, players: Players = None
    ) -> None:
        """Add to `shap` (rows, outputs, features + 1), whose last entry gets the mean in training."""

    def add_background_shap(
        self,
        matrix: Matrix,
        background: Matrix,
        weights: np.ndarray,
        shap: np.ndarray,
        n_threads: int,
        players: Players = None,
    ) -> None:
        """Add interventional values, but no bias. The `weights` of the background's rows sum to 1."""

    def add_interaction_values(
        self, matrix: Matrix, shap: np.ndarray, n_threads: int, players: Players = None
    ) -> None:
        """The same for `shap` of shape (rows, outputs, features + 1, features + 1)."""

    def importances(self, kind: str, n_features: int) -> np.ndarray: ...

    def leaf_indices(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """int32 (rows, trees): the node, counted within its tree, where each row ends."""

    def trees_frame(self, schema: Schema) -> pd.DataFrame: ...

    def coefficients_frame(self, schema: Schema, base_margin: np.ndarray) -> pd.DataFrame: ...

    def first_rounds(self, n_rounds: int) -> Ensemble: ...

    def monotone_directions(self, n_features: int, min_trees: int) -> np.ndarray:
        """1 or -1 for each feature that so many trees split on, and only ever in that direction; else 0."""

    def rescaled(self, first_round: int, factor: float | np.ndarray, shift: float) -> Ensemble:
        """With the rounds from `first_round` on times a factor, or one for each bag, plus a constant."""

    def with_category_splits(self, n_categories: Mapping[int, int]) -> Ensemble:
        """Itself for rows in which these features, which it took for numbers, are codes of categories."""

    def used_features(self) -> np.ndarray:
        """The positions of the features that can change a prediction, rising."""

    def renumbered(self, positions: np.ndarray) -> Self:
        """Itself for rows in which each feature that it uses stands at its entry of `positions`."""

    def with_category_counts(self, before: np.ndarray, after: np.ndarray) -> Self:
        """Itself for features with more categories, which count as missing, or unused ones with none."""


class Exporter(Protocol[T]):
    """Another format, which has a way to write each kind of ensemble or refuses it."""

    def trees(self, forest: Forest) -> T: ...

    def linear(self, weights: LinearWeights) -> T: ...


class Learner(Protocol):
    """Boosts round by round. A round that is interrupted leaves earlier checkpoints valid."""

    def step(self, learning_rate: float) -> None:
        """Run one round, and update the margins of the training rows and the watched ones."""

    def checkpoint(self) -> object:
        """A cheap token for the current state."""

    def ensemble(self, checkpoint: object) -> Ensemble:
        """The ensemble as it was at a checkpoint, with the rounds of a warm start."""


class Booster(Protocol):
    """A frozen dataclass of settings, where None asks for a value that suits the data."""

    kind: ClassVar[str]  # that of its ensemble
    # Whether more rounds can do harm. Its learner can then `restart` with bags, for internal validation too.
    can_overfit: ClassVar[bool]

    @property
    def learning_rate(self) -> float | None: ...

    def resolved(self, shape: DataShape, objective: Objective) -> Self:
        """A copy with every automatic setting chosen."""

    def default_rounds(self, shape: DataShape, objective: Objective, has_eval_set: bool) -> int:
        """Enough rounds for these resolved settings."""

    def new_learner(self, problem: Problem, start: Ensemble | None) -> Learner:
        """A learner that continues `start`, whose contribution the margins already hold."""
