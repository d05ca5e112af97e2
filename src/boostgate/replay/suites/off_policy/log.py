"""A bandit log: its columns of actions, propensities, rewards and positions, and their checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from boostgate.data.labels import finite_numbers, label_values
from boostgate.data.messages import name_rows, shown
from boostgate.data.names import find_column, match_columns
from boostgate.data.values import Lookup, Plain, plain, sorted_values
from boostgate.errors import DataError, ParameterError
from boostgate.replay.columns import decoded, levels_of
from boostgate.replay.config import Config
from boostgate.replay.suites.base import RowSource, as_names

PROPENSITY_NAMES = ("propensity", "propensity_score", "pscore")
_MAX_POSITIONS = 1000  # a column with more values is no slot on a page
_MIN_PROPENSITY = 1e-50  # the cube of a weight stays finite


class LoggedRewards(pydantic.BaseModel):
    """What the logging policy earned, in an off-policy run."""

    model_config = pydantic.ConfigDict(frozen=True)

    mean: float
    low: float
    high: float


class Choices:
    """The distinct actions, or positions, of a log."""

    def __init__(self, values: Iterable[Plain]) -> None:
        self.values = sorted_values(values)
        self._lookup = Lookup(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def find(self, values: Iterable[object]) -> np.ndarray:
        """Each value's code, or -1 where the log has no such value."""
        found = (self._lookup.find(plain(value)) for value in values)
        return np.array([-1 if at is None else at for at in found], np.int64)

    def codes(self, column: pa.Array) -> np.ndarray:
        rows, levels = levels_of(decoded(column))
        return self.find(levels)[rows]


@dataclass(frozen=True)
class LogColumns:
    action: str
    propensity: str
    reward: str
    position: str | None

    @classmethod
    def of(cls, config: Config, names: Sequence[str]) -> LogColumns:
        def column(key: str, given: str | None, *usual: str) -> str:
            if given:
                return names[find_column(given, names, f"{key} column")]
            if (at := next((at for at in match_columns(usual, names) if at is not None), None)) is None:
                raise ParameterError(
                    f"The off_policy suite needs the log's column of each {usual[0]}. "
                    f'Add {key} = "..." to the criteria file.'
                )
            return names[at]

        targets = as_names(config.target or ())
        if len(targets) > 1:
            raise ParameterError("The off_policy suite takes one target, the reward.")
        has_position = config.position or match_columns(["position"], names) != [None]
        found = cls(
            column("action", config.action, "action"),
            column("propensity", config.propensity, *PROPENSITY_NAMES),
            column("target", targets[0] if targets else None, "reward", "target", "label"),
            column("position", config.position, "position") if has_position else None,
        )
        if len(set(found.names)) < len(found.names):
            raise ParameterError("The action, propensity, target and position must be different columns.")
        return found

    @property
    def hidden(self) -> list[str]:
        return [self.action, self.propensity, self.reward]

    @property
    def names(self) -> list[str]:
        return self.hidden + ([self.position] if self.position else [])

    def rewards(self, batch: pa.RecordBatch, first_row: int = 0) -> np.ndarray:
        return finite_numbers(batch[self.reward], len(batch), f"The reward {shown(self.reward)}", first_row)

    def propensities(self, batch: pa.RecordBatch, first_row: int = 0) -> np.ndarray:
        what = f"The propensity {shown(self.propensity)}"
        values = finite_numbers(batch[self.propensity], len(batch), what, first_row)
        if (bad := (values < _MIN_PROPENSITY) | (values > 1 + 1e-6)).any():
            raise DataError(
                f"{what} is out of range in {name_rows(bad, first_row)}, starting with {values[bad][0]:g}. "
                "It must be the probability with which the logged action was chosen: above 0, and at most 1."
            )
        return values


class BanditLog:
    """What one pass over the log finds. Every row is checked on the way."""

    def __init__(self, columns: LogColumns, source: RowSource) -> None:
        self.columns, self.n_rows = columns, 0
        pairs: set[tuple[Plain, Plain]] = set()
        total, low, high = 0.0, np.inf, -np.inf
        for batch in source.scan(columns.names):
            columns.propensities(batch, self.n_rows)
            rewards = columns.rewards(batch, self.n_rows)
            total, low, high = total + rewards.sum(), rewards.min(initial=low), rewards.max(initial=high)
            pairs |= self._distinct_pairs(batch)
            self.n_rows += len(batch)
        self.rewards = LoggedRewards(mean=total / max(self.n_rows, 1), low=low, high=high)
        positions, actions = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        self.positions, self.actions = Choices(positions), Choices(actions)
        if len(self.positions) > _MAX_POSITIONS:
            raise DataError(
                f"The position {shown(columns.position)} has over {_MAX_POSITIONS:,} values. "
                "If it is not the slot in which the action was shown, rename the column."
            )
        # Whether the log has an action at a position. The last column, of code -1, is for any other action.
        self.is_tried = np.zeros((len(self.positions), len(self.actions) + 1), bool)
        self.is_tried[self.positions.find(positions), self.actions.find(actions)] = True

    def position_codes(self, batch: pa.RecordBatch) -> np.ndarray:
        name = self.columns.position
        return np.zeros(len(batch), np.int64) if name is None else self.positions.codes(batch[name])

    def _distinct_pairs(self, batch: pa.RecordBatch) -> set[tuple[Plain, Plain]]:
        name = self.columns.position
        positions, position_levels = self._present(batch, name, "position") if name else (0, [0])
        actions, action_levels = self._present(batch, self.columns.action, "action")
        pairs = pc.unique(pa.array(positions * len(action_levels) + actions)).to_pylist()
        return {
            (position_levels[pair // len(action_levels)], action_levels[pair % len(action_levels)])
            for pair in pairs
        }

    def _present(self, batch: pa.RecordBatch, name: str, role: str) -> tuple[np.ndarray, list]:
        what = f"The {role} {shown(name)}"
        if (missing := label_values(batch[name], what)[1]).any():
            raise DataError(
                f"{what} is missing in {name_rows(missing, self.n_rows)}. Correct or remove such rows."
            )
        codes, levels = levels_of(decoded(batch[name]))
        return codes, [plain(level) for level in levels]
