"""From the policies' probabilities to each row's terms of the three estimates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from boostgate.replay.columns import to_matrix
from boostgate.replay.scores import CONTEXT, Rows
from boostgate.replay.sources.base import SEED
from boostgate.replay.suites.off_policy.log import BanditLog
from boostgate.replay.suites.off_policy.rewards import LoggedSample, RewardModel, lots_of, sampled_share

_BLOCK_CELLS = 1 << 22  # of features at a time: 16 MB
_SHOWN = ("row", "action", "position", "propensity", "reward")


@dataclass(frozen=True)
class SpooledRows:
    """A chunk of replayed rows, as the reward model sees them."""

    batch: pa.RecordBatch
    roles: Sequence[str]
    unit: str  # the column whose rows stay in one fold

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self.batch[name])

    def lots(self) -> np.ndarray:
        return lots_of(self.batch[self.unit])

    def features(self, rows: np.ndarray, actions: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Of some rows under some actions. What the policies think of an action says much of its reward."""
        context = to_matrix(self.batch["context"])
        features = np.empty((len(rows), 1 + context.shape[1] + len(self.roles)), np.float32)
        features[:, 0] = actions
        features[:, 1 : -len(self.roles)] = context[rows]
        features[:, -len(self.roles) :] = probabilities
        return features

    def logged_features(self, rows: np.ndarray) -> np.ndarray:
        probabilities = np.column_stack([self[f"{role}_probability"][rows] for role in self.roles])
        return self.features(rows, self["action_code"][rows], probabilities)

    def choices(self, n_actions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows and actions to which any policy gives a chance, and each policy's probabilities."""
        # As the two parts of complex numbers, both policies' entries are aligned by one sparse sum.
        both = sum(
            part * self._policy(role, n_actions) for part, role in zip((1, 1j), self.roles, strict=False)
        )
        entries = sparse.coo_array(both)
        shares = np.column_stack([entries.data.real, entries.data.imag])
        return entries.row, entries.col, shares[:, : len(self.roles)]

    def _policy(self, role: str, n_actions: int) -> sparse.csr_array:
        actions, shares = self.batch[f"{role}_actions"], self.batch[f"{role}_shares"]
        bounds = np.asarray(actions.offsets)
        entries = np.asarray(shares.flatten()), np.asarray(actions.flatten(), np.int32), bounds - bounds[0]
        return sparse.csr_array(entries, (len(self.batch), n_actions))


def estimated_rows(
    rows: Rows, roles: Sequence[str], unit: str, log: BanditLog, n_categorical: int
) -> Iterator[pa.RecordBatch]:
    """Two passes: one to fit the reward model and total the weights, and one for the terms."""
    samples, mean_weights = [], dict.fromkeys(roles, 0.0)
    random = np.random.default_rng(SEED)
    for batch in rows():
        chunk = SpooledRows(batch, roles, unit)
        features = chunk.logged_features(np.arange(len(batch)))
        kept = random.random(len(batch)) < sampled_share(log.n_rows, features.shape[1])
        samples.append((features[kept], chunk["reward"][kept], chunk["propensity"][kept], chunk.lots()[kept]))
        for role in roles:
            mean_weights[role] += (chunk[f"{role}_probability"] / chunk["propensity"]).sum() / log.n_rows
    model = RewardModel(LoggedSample(*map(np.concatenate, zip(*samples, strict=True))), 1 + n_categorical)
    del samples
    for batch in rows():
        yield _terms(SpooledRows(batch, roles, unit), model, mean_weights, log)


def _terms(
    chunk: SpooledRows, model: RewardModel, mean_weights: dict[str, float], log: BanditLog
) -> pa.RecordBatch:
    batch, rewards, lots = chunk.batch, chunk["reward"], chunk.lots()
    columns = {name: batch[name] for name in batch.schema.names if name in _SHOWN or name.startswith(CONTEXT)}
    columns["expected_reward"] = expected = model.predict(chunk.logged_features, lots)
    rows, actions, shares = chunk.choices(len(log.actions))
    predictions = _predicted(chunk, model, lots, rows, actions, shares)
    if len(chunk.roles) == 2:
        columns["disagreement"] = np.bincount(rows, np.abs(shares[:, 0] - shares[:, 1]), len(batch)) / 2
    for at, role in enumerate(chunk.roles):
        weights, untried = chunk[f"{role}_probability"] / chunk["propensity"], chunk[f"{role}_untried"]
        direct = np.bincount(rows, shares[:, at] * predictions, len(batch)) + untried * log.rewards.mean
        normalised = weights / (mean_weights[role] or 1)
        columns |= {
            f"{role}_weight": weights,
            f"{role}_untried": untried,
            f"{role}_direct": direct,
            f"{role}_ips": weights * rewards,
            f"{role}_snips": normalised * rewards,
            f"{role}_doubly_robust": direct + normalised * (rewards - expected),
        }
    return pa.record_batch(columns)


def _predicted(
    chunk: SpooledRows,
    model: RewardModel,
    lots: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    def of_block(block: np.ndarray) -> np.ndarray:
        def features(at: np.ndarray) -> np.ndarray:
            return chunk.features(rows[block[at]], actions[block[at]], shares[block[at]])

        return model.predict(features, lots[rows[block]])

    n_cells = len(rows) * chunk.logged_features(np.arange(0)).shape[1]
    return np.concatenate([*map(of_block, np.array_split(np.arange(len(rows)), 1 + n_cells // _BLOCK_CELLS))])
