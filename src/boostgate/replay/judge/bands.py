"""Cutting a column into bins with round edges, and naming a set of them in words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from boostgate.replay.columns import decoded
from boostgate.replay.scores import CONTEXT


@dataclass(frozen=True)
class BinnedColumn:
    """Numbers are cut at `edges`, and other values are each a bin. The last bin is for missing values."""

    column: str
    edges: np.ndarray | None = None
    levels: pa.Array | None = None  # rarer ones share the last bin but one
    kind: pa.DataType | None = None  # of the numbers

    @property
    def n_bins(self) -> int:
        return len(self.edges if self.edges is not None else self.levels or ()) + 2

    def bins(self, values: pa.Array) -> np.ndarray:
        if self.edges is not None:
            numbers = as_numbers(values)
            return np.where(np.isnan(numbers), self.n_bins - 1, self.edges.searchsorted(numbers)).astype("u1")
        bins = pc.index_in(decoded(values), self.levels).fill_null(self.n_bins - 2)
        return pc.if_else(values.is_null(), self.n_bins - 1, bins).to_numpy().astype("u1")

    def words(self, is_in: np.ndarray) -> str:
        name, inside = self.column.removeprefix(CONTEXT), np.flatnonzero(is_in[:-1])
        if not len(inside) or is_in[:-1].all():
            return f"{name} is {'missing' if is_in[-1] else 'present'}"
        if self.edges is not None:
            text = _band_words(name, self.edges, inside[0], inside[-1], self.kind)
        else:  # the rarer values have no names, so a set with them is told by what it lacks
            is_negated = is_in[-2] or (len(inside) > 2 and len(inside) == self.n_bins - 3)
            named = sorted(
                str(each) for each, own in zip(self.levels or (), is_in, strict=False) if own != is_negated
            )
            if len(named) == 1:
                text = f"{name} {'!=' if is_negated else '='} {named[0]}"
            else:
                text = f"{name} {'not in' if is_negated else 'in'} ({', '.join(named)})"
        return f"({text} or missing)" if is_in[-1] else text


def is_ordered(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, _is_date)
    )


def _is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def as_numbers(values: pa.Array) -> np.ndarray:
    """Dates are days since 1970."""
    if _is_date(values.type):
        values = values.cast(pa.date32(), safe=False).cast(pa.int32())
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def round_edges(numbers: np.ndarray, n_bins: int) -> np.ndarray:
    """Near their quantiles, with no more digits than it takes to tell those apart."""
    distinct = np.unique(numbers := numbers[np.isfinite(numbers)])
    if len(distinct) <= n_bins:
        edges = distinct[:-1]
    else:
        edges = np.unique(np.quantile(numbers, np.arange(1, n_bins) / n_bins, method="lower"))
    if len(distinct) > n_bins and len(edges) > 1:
        digits = -np.floor(np.log10(np.gradient(edges) * (3 if n_bins > 20 else 0.5))).astype(int)
        edges = np.unique([round(edge, n) for edge, n in zip(edges.tolist(), digits.tolist(), strict=True)])
    return edges[edges < distinct[-1]] if len(edges) else edges


def _band_words(name: str, edges: np.ndarray, first: int, last: int, kind: pa.DataType) -> str:
    """For the bins from `first` to `last`. A bin holds its upper edge."""
    low, high = (
        str(np.datetime64(int(edges[at]), "D")) if _is_date(kind) else f"{edges[at] + 0.0:.12g}"
        for at in np.clip([first - 1, last], 0, len(edges) - 1)
    )
    if first == 0:
        return f"{name} <= {high}"
    if last == len(edges):
        return f"{name} > {low}"
    is_one_value = (pa.types.is_integer(kind) or _is_date(kind)) and edges[last] - edges[first - 1] == 1
    return f"{name} = {high}" if is_one_value else f"{low} < {name} <= {high}"
