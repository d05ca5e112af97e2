"""Checking against the data what was only guessed of the task and of the models' outputs.

A misread baseline looks worse than it is, and then any candidate passes. So a guess stands only if the data
bears it out, or if the other reading gives the same verdict.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri

from boostgate.data.messages import listed, shown
from boostgate.predictions import PredictionKind
from boostgate.replay.columns import from_matrix, levels_of, to_matrix, width_of
from boostgate.replay.outcome import Verdict
from boostgate.replay.scores import BASELINE, CANDIDATE, CONTEXT, ScoresFile
from boostgate.replay.suites.tabular.task import TabularTask, Task

_SAMPLE_CELLS = 200_000  # plenty for tests of rank correlation, and quick to sort
_LEVEL = 0.01  # of the tests: how often a model of no skill is taken to speak for or against a guess
_MOST_COLUMNS = 500  # finding the best other order takes cubic time
_ROWS_TO_SHOW_SKILL = 200  # on fewer, a sound model too may look no better than chance


def doubted_guesses(
    record: ScoresFile,
    task: TabularTask,
    verdict: Verdict,
    verdict_of: Callable[[ScoresFile], Verdict],
    has_criteria: bool,
) -> list[str]:
    """Why `verdict` can't be trusted, each with the key that settles it."""
    if not task.meanings:
        return []
    sample = _Sample(record, task)
    doubts = list(_doubted_orders(sample, verdict, verdict_of))
    if task.task_from == "guess" and not has_criteria:
        doubts += _doubted_task(sample)
    if BASELINE in record.roles and task.meanings[BASELINE].inputs_from == "guess":
        doubts += _doubted_inputs(sample)
    return doubts


class _Sample:
    """Evenly spaced rows that count, read only if there is a guess to check."""

    def __init__(self, record: ScoresFile, task: TabularTask) -> None:
        self.record, self.task = record, task
        self.n_columns = len(task.classes or ()) or width_of(record.schema.field("target").type)

    @cached_property
    def _rows(self) -> pa.Table:
        task, roles = self.task, self.record.roles
        names = ["target", *(f"{role}_prediction" for role in roles)]
        names += ["weight"] * bool(task.weight) + [f"{CONTEXT}{task.group}"] * (task.task is Task.RANKING)
        share = min(1.0, max(_SAMPLE_CELLS / self.n_columns, 10_000) / self.record.n_rows)
        parts = []
        for chunk in self.record.chunks(names):
            n_kept = math.ceil(share * len(chunk))
            # Ranking is judged within queries, which are mostly stored together.
            kept = np.arange(n_kept) * (1 if task.task is Task.RANKING else len(chunk) / n_kept)
            parts.append(chunk.take(kept.astype(np.int64)))
        rows = pa.Table.from_batches(parts).combine_chunks()
        return rows.filter(pc.greater(rows["weight"], 0)) if task.weight else rows

    def __len__(self) -> int:
        return len(self._rows)

    def raw(self, name: str) -> np.ndarray:
        return to_matrix(self._rows[name]) if len(self) else np.zeros((0, 1))

    def columns(self, name: str) -> np.ndarray:
        """With a column for each class or target. Of two classes, the first has the opposite scores."""
        matrix = self.raw(name)
        if matrix.shape[1] == 1 and self.task.task is Task.MULTICLASS:
            return 1.0 * (matrix == np.arange(self.n_columns))
        return np.hstack([-matrix, matrix]) if self.task.task is Task.BINARY else matrix

    def agreement(self, role: str, truth: str = "target") -> np.ndarray:
        """(targets, outputs): the rank correlation of each pair, in standard errors."""
        targets, outputs = (self._standard(self.columns(name)) for name in (truth, f"{role}_prediction"))
        return targets.T @ outputs * math.sqrt(len(self))

    def _standard(self, matrix: np.ndarray) -> np.ndarray:
        ranks = np.empty(matrix.shape)
        for at, column in enumerate(matrix.T):
            _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            ranks[:, at] = (counts.cumsum() - counts / 2)[codes]
        if self.task.task is Task.RANKING:
            queries = levels_of(self._rows.column(self._rows.num_columns - 1).combine_chunks())[0]
            ranks -= (np.bincount(queries, ranks[:, 0]) / np.bincount(queries))[queries, None]
        ranks -= ranks.mean(axis=0)
        return ranks / np.maximum(np.sqrt((ranks**2).sum(axis=0)), 1e-6)


def _doubted_orders(
    sample: _Sample, verdict: Verdict, verdict_of: Callable[[ScoresFile], Verdict]
) -> Iterator[str]:
    task, open_orders, confirmed = sample.task, {}, False
    for role in reversed(sample.record.roles):  # the baseline first
        source = task.meanings[role].order_from
        # A candidate that breaks a convention is simply bad, as is one that breaks the baseline's.
        if source != "guess" and (source != "convention" or role == CANDIDATE):
            continue
        is_readable = len(sample) and sample.n_columns <= _MOST_COLUMNS
        if not (is_readable and np.isfinite(sample.raw(f"{role}_prediction")).all()):
            continue
        other, evidence = _other_order(sample, role)
        if evidence < -1 and not confirmed:
            is_inverted = len(other) <= 2 and task.classes
            problem = "so read it is worse than chance" if is_inverted else "the data speaks against that"
            yield _about(task, role, f"but {problem}")
            return
        confirmed = evidence > 1 and source == "guess"
        if abs(evidence) <= 1 and source == "guess":
            open_orders[role] = other
    n_open = len(open_orders)
    # Models that agree with each other are read alike, whichever way is right.
    mutual = sample.agreement(CANDIDATE, f"{BASELINE}_prediction").diagonal().min() if n_open == 2 else 0
    if are_alike := mutual > -ndtri(_LEVEL):
        open_orders[CANDIDATE] = open_orders[BASELINE]
    for size in range(n_open if are_alike else 1, n_open + 1):
        for roles in itertools.combinations(open_orders, size):
            change = partial(_reordered, task, {role: open_orders[role] for role in roles})
            if (found := verdict_of(sample.record.altered(change))) is not verdict:
                problem = f"which the data can't tell: read so it is {verdict}, and otherwise {found}"
                yield _about(task, roles[0], problem)
                return


def _other_order(sample: _Sample, role: str) -> tuple[np.ndarray, float]:
    """The likeliest other order, as each class's column; and the evidence for ours, significant beyond ±1."""
    agreement = sample.agreement(role)
    if agreement.shape[0] != agreement.shape[1]:  # quantiles
        return np.arange(1), math.inf
    if sample.task.task in (Task.BINARY, Task.RANKING):
        return np.array([1, 0]), float(agreement[-1, -1] / -ndtri(_LEVEL))
    from scipy.optimize import linear_sum_assignment  # slow to import

    own = np.arange(len(agreement))
    critical = -ndtri(_LEVEL / math.comb(len(own), 2))
    best = linear_sum_assignment(agreement, maximize=True)[1]
    if (moved := best != own).any():
        gain = (agreement[own, best] - agreement[own, own])[moved].mean()
        if agreement.any():
            return best, float(-gain / (2 * critical))
    # A model without skill may still know how common each class is.
    totals = sample.columns("target").T @ sample.columns(f"{role}_prediction")
    return linear_sum_assignment(totals, maximize=True)[1], float(agreement.diagonal().mean() / critical)


def _reordered(task: TabularTask, orders: Mapping[str, np.ndarray], chunk: pa.RecordBatch) -> pa.RecordBatch:
    for (role, order), of_labels in itertools.product(orders.items(), (False, True)):
        name, kind = task.output(role, of_labels)
        if name not in chunk.schema.names or (of_labels and not task.meanings[role].serves_labels):
            continue
        matrix = to_matrix(chunk[name])
        if kind is PredictionKind.CLASS_INDEX:
            places = np.append(np.argsort(order), len(order))
            matrix = np.where(np.isnan(matrix), np.nan, places[np.nan_to_num(matrix).astype(np.int64)])
        elif matrix.shape[1] > 1:
            matrix = matrix[:, order]
        else:
            matrix = 1 - matrix if kind is PredictionKind.PROBABILITY else -matrix
        chunk = chunk.set_column(chunk.schema.get_field_index(name), name, from_matrix(matrix))
    return chunk


def _about(task: TabularTask, role: str, problem: str) -> str:
    own = "baseline_" if role == BASELINE else ""
    if task.task is Task.RANKING:
        guess = "to score the best item highest"
        hint = f'If it does, set {own}prediction_kind = "rank_score".'
    elif task.classes is None and task.task is not Task.BINARY:
        guess = "to give the targets in their listed order"
        hint = "Correct the order in `target`, or name its columns."
    elif task.task is Task.BINARY:
        guess = f"to score the class {shown((task.classes or (0, 1))[1])}"
        hint = f"Set positive_label to the class that both score, or list its classes under {own}classes."
    else:
        guess = f"to order its classes as {listed(list(map(shown, task.classes or ())))}"
        hint = f"List them in its order under {own}classes."
    if task.classes and task.kinds[role] is PredictionKind.CLASS_INDEX:
        hint = f'Set {own}prediction_kind to "label", or to "class_index" with its order under {own}classes.'
    return f"The {role} was taken {guess}, {problem}. {hint}"


def _doubted_task(sample: _Sample) -> Iterator[str]:
    task, roles = sample.task, sample.record.roles
    matrices = [sample.raw(name) for name in ("target", *(f"{role}_prediction" for role in roles))]
    if any(matrix.shape[1] > 1 or not np.isfinite(matrix).all() for matrix in matrices):
        return
    if task.classes is not None:
        values = np.array([*task.classes, np.nan], np.float64)
        matrices = [values[matrix.astype(np.int64)] for matrix in matrices]
    target, *outputs = matrices
    errors = [np.mean((output - target) ** 2) for output in outputs]
    if len(np.unique(target)) <= 2:
        if max(errors) > 1.5 * target.var() > 0:
            yield (
                "The target has two values, and the outputs were taken for quantities, but so read a model "
                'is worse than chance. Set prediction_kind = "margin" if they are scores, '
                'or else task = "regression".'
            )
    elif len(outputs) == 2:
        misses = [np.mean(output != target) for output in outputs]
        if (errors[0] <= errors[1]) != (misses[0] <= misses[1]):
            yield (
                "The target's whole numbers may be classes or quantities, and accuracy and rmse disagree on "
                'which model is better. Set task = "multiclass" or task = "regression".'
            )


def _doubted_inputs(sample: _Sample) -> Iterator[str]:
    output, target = sample.raw(f"{BASELINE}_prediction"), sample.raw("target")
    if len(sample) < _ROWS_TO_SHOW_SKILL or not np.ptp(output, axis=0).any() or not np.ptp(target):
        return
    is_regression = sample.task.task is Task.REGRESSION and output.shape == target.shape
    is_off = is_regression and np.mean((output - target) ** 2) > 1.1 * target.var(axis=0).mean()
    skill = sample.agreement(BASELINE).diagonal().mean()
    if is_off or (abs(skill) if sample.task.task is Task.SURVIVAL else skill) < -ndtri(_LEVEL):
        yield (
            "The baseline takes its columns by position and got them in the dataset's order, but so it is no "
            "better than chance. List them in its order under baseline_features."
        )
