"""Knowing a holdout again by its rows, and counting the candidates that it has judged.

Each candidate that is tried on the same rows is one more draw of luck, so the judge asks more of later ones.
Shuffling the rows, saving them in another format, or dropping a few must not make a holdout new.

A fingerprint is a count sketch (Charikar, Chen and Farach-Colton, 2002): each row's hash adds +1 or -1 to one
of some hundred counters. The inner product of two sketches estimates how many rows their tables share. It is
lossy on purpose: a list of the hashes would tell whether one person's row is among them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from boostgate.replay.store.tables import holdouts, runs

BY_OUTPUTS = "outputs "  # begins the key of a model that has neither a version nor a file

_ROWS_A_COUNTER = 16  # so that one row stands a quarter of a standard deviation above the others' noise
_FEWEST_COUNTERS, _MOST_COUNTERS = 128, 1024  # the fewest still find a tenth of an earlier holdout
_FEWEST_ROWS = 30  # fewer distinct rows may well coincide
_STANDARD_ERRORS = 3.5  # other rows get this far once in 4,000 comparisons


@dataclass(frozen=True)
class Trial:
    """One candidate against one champion on one holdout: a row of `boostgate_holdouts`."""

    dataset: str
    dataset_sha256: str
    candidate: str
    champion: str  # empty without a baseline
    fingerprint: Mapping[str, Any] | None


def digest_of(hashes: np.ndarray) -> str:
    """Equal for the same rows in any order."""
    return f"{int(hashes.sum(dtype=np.uint64)):016x}"


def fingerprint_of(by_columns: np.ndarray, by_outputs: np.ndarray) -> dict[str, Any]:
    """From two hashes of each row: of its columns, and of its label with the champion's output.

    The second outlives a column that is added or renamed. The first serves where outputs have few values.
    """
    return {"digest": digest_of(by_columns), "columns": _sketch(by_columns), "outputs": _sketch(by_outputs)}


def _sketch(hashes: np.ndarray) -> dict[str, Any] | None:
    """Of the rarest rows only, which are usually all that occur once.

    Coarse data repeats its rows in any sample. `chance` bounds how often a fresh row is among these: not more
    often than the rows repeat each other, and a row occurs exactly once with a chance of at most 1/e.
    """
    distinct, counts = np.unique(hashes, return_counts=True)
    rarest = distinct[counts == counts.min()]
    if len(rarest) < _FEWEST_ROWS:
        return None
    wanted = min(max(len(rarest) // _ROWS_A_COUNTER, _FEWEST_COUNTERS), _MOST_COUNTERS)
    n_counters = 1 << (wanted.bit_length() - 1)  # a power of two folds onto any smaller one
    signs = np.where(rarest >> np.uint64(63), 1, -1)
    sums = np.bincount((rarest % np.uint64(n_counters)).astype(np.intp), signs, n_counters)
    chance = min(1 / math.e, float(counts[counts > counts.min()].sum() / len(hashes)))
    return {"n_rows": len(rarest), "chance": round(chance, 3), "sums": sums.astype(int).tolist()}


def _holds_most_of(earlier: Mapping[str, Any] | None, now: Mapping[str, Any] | None) -> bool:
    if earlier is None or now is None:
        return False
    n_counters = min(len(earlier["sums"]), len(now["sums"]))
    first, second = (np.reshape(each["sums"], (-1, n_counters)).sum(axis=0) for each in (earlier, now))
    # It is the shared rows over the geometric mean of both sizes, give or take 1 / sqrt(n_counters).
    cosine = float(first @ second) / max(1.0, float(np.linalg.norm(first) * np.linalg.norm(second)))
    share = cosine * math.sqrt(earlier["n_rows"] / now["n_rows"])
    halfway = (earlier["chance"] + 1) / 2
    return share >= halfway and cosine * math.sqrt(n_counters) >= _STANDARD_ERRORS


def _same_outputs(earlier: Trial, now: Trial) -> bool:
    return _holds_most_of(*((each.fingerprint or {}).get("outputs") for each in (earlier, now)))


def has_same_rows(earlier: Trial, now: Trial) -> bool:
    """Whether half or more of the rows of `now` were in the earlier holdout."""
    if earlier.dataset_sha256 == now.dataset_sha256:
        return True
    if earlier.fingerprint is None or now.fingerprint is None:
        return False
    return (
        earlier.fingerprint["digest"] == now.fingerprint["digest"]
        or _holds_most_of(earlier.fingerprint["columns"], now.fingerprint["columns"])
        or _same_outputs(earlier, now)
    )


def trials_where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Trial]:
    """Oldest first. The conditions may name the columns of their runs too."""
    fields = (holdouts.c[name] for name in Trial.__dataclass_fields__)
    query = sa.select(*fields).join_from(holdouts, runs, runs.c.id == holdouts.c.run_id).where(*conditions)
    return [Trial(*row) for row in connection.execute(query.order_by(holdouts.c.id))]


def add_trial(connection: sa.Connection, run_id: str, trial: Trial) -> int:
    """Store it, and return which try it is on these rows against this champion. A rerun keeps its number."""
    connection.execute(holdouts.insert().values(run_id=run_id, **vars(trial)))
    may_be_same = holdouts.c.champion == trial.champion
    if trial.champion.startswith(BY_OUTPUTS):  # its key changes with every row that comes or goes
        may_be_same = holdouts.c.champion.startswith(BY_OUTPUTS)
    # Running ones count, as a search may try its candidates side by side.
    earlier = trials_where(connection, may_be_same, runs.c.status.in_(["running", "completed"]))
    candidates = [
        each.candidate
        for each in earlier
        if (has_same_rows(each, trial) if each.champion == trial.champion else _same_outputs(each, trial))
    ]
    return list(dict.fromkeys([*candidates, trial.candidate])).index(trial.candidate) + 1
