"""Searching for segments on which the candidate is worse, and naming them in words.

Trees fitted to the paired losses propose segments. Each is then tuned and stripped of the conditions that
the rows don't bear out. All this sees only the searched clusters, so a test on the others is a fair one.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.errors import ParameterError
from boostgate.replay.columns import Codes, decoded
from boostgate.replay.judge.bands import BinnedColumn, as_numbers, is_ordered, round_edges
from boostgate.replay.judge.measures import Measure
from boostgate.replay.scores import CONTEXT, ScoresFile

_SEARCHED_ROWS = 100_000  # at most, and never over half
_MOST_SEGMENTS = 3  # each costs the others power under Holm's correction
_MOST_CONDITIONS = 3  # longer names are hard to read, and to act on
_MOST_BINS = 200  # a bin's number fits a byte
_FEWEST_ROWS = 30  # a smaller segment could not be tested
_TUNED_PROPOSALS = 8  # tuning takes a pass over the rows for each condition
_WORTH_A_TEST, _WORTH_A_CONDITION = 3.0, 4.2  # in standard errors; the search itself inflates both
_DISTINCT = 2 * _WORTH_A_CONDITION  # a contrast that no search makes up
_AS_HARMED = 2.0  # cuts whose scores are this close can't be told apart


@dataclass(frozen=True)
class Condition:
    feature: int
    is_in: np.ndarray  # for each bin


@dataclass(frozen=True)
class Segment:
    parts: tuple[tuple[BinnedColumn, np.ndarray], ...]  # a column, and whether each of its bins is in

    def __str__(self) -> str:
        return " and ".join(column.words(is_in) for column, is_in in self.parts)

    def holds(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.all([is_in[column.bins(rows[column.column])] for column, is_in in self.parts], axis=0)

    def members(self, record: ScoresFile, is_searched: np.ndarray) -> Codes:
        """True for its rows among those that the search has not seen. The caller closes it."""

        def chunks() -> Iterator[pa.Array]:
            start = 0
            for chunk in record.chunks([column.column for column, _ in self.parts]):
                yield pa.array(self.holds(chunk) & ~is_searched[start : start + len(chunk)])
                start += len(chunk)

        return Codes(chunks())


def searched_rows(record: ScoresFile, clusters: Codes | None) -> np.ndarray:
    """Whole clusters, drawn at random. With any other draw, saved scores would get other verdicts."""
    n_units = record.n_rows if clusters is None else len(clusters.values)
    is_drawn = np.random.default_rng(0).random(n_units) < min(0.5, _SEARCHED_ROWS / record.n_rows)
    return is_drawn if clusters is None else is_drawn[clusters.whole()]


def find_segments(record: ScoresFile, measures: Sequence[Measure], is_searched: np.ndarray) -> list[Segment]:
    names = [CONTEXT + name for name in record.description.segment_columns]
    if not names:
        raise ParameterError('These scores have no columns to search. Replay with slices = "auto".')
    names = [name for name in names if all(measure.can_slice_by(name) for measure in measures)]
    if is_searched.sum() < 4 * _FEWEST_ROWS:
        return []
    rows = _taken(
        record, [*names, *(n for n in record.schema.names if not n.startswith(CONTEXT))], is_searched
    )
    columns = [column for name in names if (column := _binned(name, rows[name])) is not None]
    bins = np.array([column.bins(rows[column.column]) for column in columns])
    found: list[Segment] = []
    for harms in _distinct([measure.harms(rows) for measure in measures] if columns else []):
        is_scored = np.isfinite(harms)
        for segment in found:  # or each metric would find it again
            is_scored &= ~segment.holds(rows)
        if is_scored.sum() >= 4 * _FEWEST_ROWS and harms[is_scored].std() > 0:
            found += _Search(columns, bins[:, is_scored], harms[is_scored]).segments()
    return found


def _taken(record: ScoresFile, names: list[str], is_taken: np.ndarray) -> pa.RecordBatch:
    parts, start = [], 0
    for chunk in record.chunks(names):
        parts.append(chunk.filter(is_taken[start : start + len(chunk)]))
        start += len(chunk)
    return pa.Table.from_batches(parts).combine_chunks().to_batches()[0]


def _binned(name: str, values: pa.Array) -> BinnedColumn | None:
    if is_ordered(values.type):
        column = BinnedColumn(name, round_edges(as_numbers(values), _MOST_BINS), kind=values.type)
    else:
        levels, counts = pc.value_counts(decoded(values).drop_null()).flatten()
        order = np.argsort(-counts.to_numpy(), kind="stable")[:_MOST_BINS]
        column = BinnedColumn(name, levels=levels.take(order[counts.to_numpy()[order] >= _FEWEST_ROWS // 3]))
    return column if np.ptp(column.bins(values)) else None


def _distinct(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return list({each.tobytes(): each for each in arrays}.values())


class _Search:
    def __init__(self, columns: Sequence[BinnedColumn], bins: np.ndarray, harms: np.ndarray) -> None:
        self._columns, self._bins = columns, bins
        clipped = harms.clip(*np.quantile(harms, [0.001, 0.999]))
        harms = clipped if clipped.std() > 0 else harms
        # A harm that all rows share is for the rules on the whole, and would hide the segments.
        self._harms = (harms - max(0.0, harms.mean())) / harms.std()
        self._sizes = np.abs(self._harms - np.median(self._harms))  # how much the models disagree
        self._is_open = np.ones(len(harms), bool)  # not yet in a segment

    def segments(self) -> Iterator[Segment]:
        proposals = self._proposals()
        for _ in range(_MOST_SEGMENTS):
            likeliest = sorted(proposals, key=self._score, reverse=True)[:_TUNED_PROPOSALS]
            best = max(map(self._tuned, likeliest), key=self._merit, default=[])
            if not best or self._score(best) < _WORTH_A_TEST:
                return
            best = self._sharpened(best)
            self._is_open &= ~self._rows(best)
            merged: dict[int, Any] = {}
            for each in sorted(best, key=lambda condition: condition.feature):
                merged[each.feature] = merged.get(each.feature, True) & each.is_in
            yield Segment(tuple((self._columns[at], is_in) for at, is_in in merged.items()))

    def _proposals(self) -> list[list[Condition]]:
        """The path to every node of a few shallow trees."""
        import boostgate as bg

        places = [self._places(at) for at in range(len(self._columns))]
        matrix = np.array([place[bins] for place, bins in zip(places, self._bins, strict=True)]).T
        fewest = max(_FEWEST_ROWS // 2, len(matrix) // 1000)
        booster = bg.GBTree(
            learning_rate=0.3,
            max_depth=_MOST_CONDITIONS,
            min_samples_leaf=fewest,
            colsample_node=0.8,
            subsample=1.0,
            derived_features=False,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the columns, which are no user's here
            model = bg.train(bg.Dataset(matrix, self._harms), "squared", booster=booster, n_rounds=12)
        features = {name: at for at, name in enumerate(model.feature_names)}
        paths: dict[tuple[int, int], list[Condition]] = {}
        for node in (
            model.trees_frame().dropna(subset="left").sort_values("depth", kind="stable").itertuples()
        ):
            if (at := features.get(node.feature)) is not None:
                is_left = np.where(np.isnan(places[at]), node.missing_left, places[at] <= node.threshold)
                for child, is_in in ((node.left, is_left), (node.right, ~is_left)):
                    paths[node.tree, child] = [*paths.get((node.tree, node.node), []), Condition(at, is_in)]
        return list(paths.values())

    def _places(self, feature: int) -> np.ndarray:
        """Each bin as a number for the trees. Unordered values go by their mean harm."""
        if self._columns[feature].edges is not None:
            return np.append(np.arange(self._columns[feature].n_bins - 1), np.nan)
        sums, counts = self._totals(feature, self._is_open)
        return np.argsort(np.argsort(sums / (counts + _FEWEST_ROWS))).astype(np.float64)

    def _rows(self, conditions: Sequence[Condition]) -> np.ndarray:
        rows = self._is_open.copy()
        for each in conditions:
            rows &= each.is_in.take(self._bins[each.feature])
        return rows

    def _totals(self, feature: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bins, n_bins = self._bins[feature, rows], self._columns[feature].n_bins
        return np.bincount(bins, self._harms[rows], n_bins), np.bincount(bins, minlength=n_bins)

    def _score(self, conditions: Sequence[Condition]) -> float:
        rows = self._rows(conditions)
        return float(_standard(self._harms[rows].sum(), rows.sum())) if conditions else -math.inf

    def _merit(self, conditions: Sequence[Condition]) -> float:
        return self._score(conditions) * 0.98 ** len(conditions)

    def _tuned(self, conditions: Sequence[Condition]) -> list[Condition]:
        conditions = list(conditions)

        def without(at: int) -> np.ndarray:
            return self._rows(conditions[:at] + conditions[at + 1 :])

        while True:
            for at in 2 * [*range(len(conditions))]:
                conditions[at] = self._best_cut(conditions[at].feature, without(at))
            supports = [self._support(each, without(at)) for at, each in enumerate(conditions)]
            if min(supports) >= 1 or len(conditions) == 1:  # the last is for the test to judge
                return conditions
            del conditions[int(np.argmin(supports))]

    def _sharpened(self, conditions: list[Condition]) -> list[Condition]:
        """A noisy harm leaves the edges vague. Where the models begin to disagree often shows them."""
        for at in 2 * [*range(len(conditions))]:
            others = self._rows(conditions[:at] + conditions[at + 1 :])
            conditions[at] = self._best_cut(conditions[at].feature, others, by_disagreement=True)
        return conditions

    def _best_cut(self, feature: int, rows: np.ndarray, by_disagreement: bool = False) -> Condition:
        sums, counts = self._totals(feature, rows)
        n = len(sums)
        if self._columns[feature].edges is None:
            means = np.where(counts > 0, sums / np.maximum(counts, 1), -np.inf)
            options = np.tri(n, dtype=bool)[:, np.argsort(np.argsort(-means))]
        else:
            below = np.tri(n, n, -1, dtype=bool)
            options = np.vstack([below, ~below & (np.arange(n) < n - 1)])
            options = np.vstack([options, options | (np.arange(n) == n - 1)])
        scores = _standard(options @ sums, options @ counts)
        if by_disagreement:
            sizes = self._sizes[rows]
            excess = np.bincount(self._bins[feature, rows], (sizes - sizes.mean()) / (sizes.std() or 1), n)
            inside = options @ counts
            contrasts = _standard(options @ excess, inside) / np.sqrt(
                np.maximum(1 - inside / len(sizes), 0.01)
            )
            contrasts[scores < scores.max() - _AS_HARMED] = -np.inf
            scores = contrasts if contrasts.max() > _DISTINCT else scores
        return Condition(feature, options[np.argmax(scores)])

    def _support(self, condition: Condition, rows: np.ndarray) -> float:
        """How clearly the rows that it keeps are harmed more than those it leaves out. 1 is enough."""
        bins = self._bins[condition.feature, rows]
        is_kept, harms = condition.is_in[bins], self._harms[rows]
        if is_kept.sum() < _FEWEST_ROWS or is_kept.all():
            return 0.0
        # Of many unordered values, some always look worse by chance.
        freedom, present = 0.0, np.unique(bins)
        if self._columns[condition.feature].edges is None:
            n_sets = math.comb(len(present), int(condition.is_in[present].sum()))
            freedom = min(len(present) - 2, 2 * math.log(n_sets))
        contrast = _contrast(harms, is_kept)
        # Where the models also disagree far more in those rows, the search did not make the contrast up.
        is_distinct = _contrast(self._sizes[rows], is_kept) > _DISTINCT
        return contrast / math.sqrt((_WORTH_A_TEST if is_distinct else _WORTH_A_CONDITION) ** 2 + freedom)


def _contrast(values: np.ndarray, is_kept: np.ndarray) -> float:
    """Welch's statistic. A few rows can't show that they vary less than the kept ones."""
    kept, others = values[is_kept], values[~is_kept]
    variance = (len(others) * others.var() + 100 * kept.var()) / (len(others) + 100)
    error = math.sqrt(kept.var() / len(kept) + variance / len(others) + 1e-12)
    return float(kept.mean() - others.mean()) / error


def _standard(sums: Any, counts: Any) -> Any:
    """A total harm in standard errors, if it is of enough rows."""
    return np.where(counts >= _FEWEST_ROWS, sums / np.sqrt(np.maximum(counts, 1)), -np.inf)
