"""What a reviewer asks of a model: how it depends on a feature, and where it strays from the outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from boostgate.data.dataset import Dataset
from boostgate.data.frames import as_frame, take_in
from boostgate.data.labels import encode_labels, numeric_labels, read_labels, read_weights
from boostgate.data.names import find_column
from boostgate.data.schema import Feature, FeatureKind
from boostgate.errors import DataError, ParameterError
from boostgate.model.dependence import mean_predictions, readable, shown_column, typical_values
from boostgate.model.model import Model, model_of
from boostgate.plot.style import BLUE, GREY, PALE, RED, axes, label, output_label, value_label
from boostgate.predictions import PredictionKind
from boostgate.support.parameters import check_choice, check_integer

_CURVE_POINTS = 60
_LEVELS = 30  # the most categories on an axis


def dependence(
    model: Any,
    X: Any,
    feature: str | int,
    *,
    output: int = 0,
    kind: Literal["partial", "shap"] = "partial",
    max_rows: int = 5000,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A feature's partial dependence above bars of its rows or, with `kind="shap"`, each row's SHAP value.

    Of more than `max_rows` rows, a fixed sample is drawn. Of many categories, the 30 commonest are shown.
    """
    model, rng = model_of(model), np.random.default_rng(0)
    check_choice("kind", kind, ("partial", "shap"))
    which, matrix = output_label(model, output), model.core.encode(X)
    position = find_column(feature, model.feature_names, "feature")
    n_rows = check_integer("The number of rows", matrix.shape[0], 1)
    rows = np.sort(rng.permutation(n_rows)[: check_integer("max_rows", max_rows, 1)])
    own, column = shown_column(model.core.schema, matrix, position)
    values = typical_values(own, column, _LEVELS if own.is_categorical else _CURVE_POINTS)
    ax = axes(ax, 7.2, 4.4)
    if kind == "shap":
        shap = model.core.shap_values(matrix.take(rows), None, None)[:, output, position]
        _draw_shap(ax, own, values, column[rows], shap, rng)
        ax.set_ylabel(f"SHAP value: the effect on the margin{which}")
    else:
        offsets, weights = model.core.offsets(X, offset, matrix), _weights(X, None, n_rows)
        sample = matrix.take(rows), None if offsets is None else offsets[rows], weights[rows]
        _draw_partial(
            ax, own, values, column, mean_predictions(model, *sample, position, own, values)[:, output]
        )
        ax.set_ylabel(f"mean {_noun(model)}{which}")
    ax.set_xlabel(label(own.name))
    return ax


def _draw_partial(
    ax: Axes, feature: Feature, values: np.ndarray, column: np.ndarray, means: np.ndarray
) -> None:
    known = ~np.isnan(values)
    if feature.is_categorical or known.sum() <= 2:
        counts = np.bincount(_places(values, column) + 1, minlength=len(values) + 1)[1:]
        _bars_behind(ax, "rows").bar(range(len(values)), counts, color=PALE)
        ax.plot(range(len(values)), means, "o", color=BLUE)
        _name_places(ax, [value_label(value) for value in readable(feature, values)])
        return
    low, high = values[known][[0, -1]]
    counts, edges = _histogram(column[(column >= low) & (column <= high)])
    starts, stops = readable(feature, edges)
    _bars_behind(ax, "rows").bar(starts, counts, stops - starts, align="edge", color=PALE)
    ax.plot(readable(feature, values[known]), means[known], color=BLUE, marker=".", markersize=4)
    if not known.all():
        ax.axhline(
            means[-1], color=RED, linestyle="--", label=f"missing ({np.isnan(column).mean():.0%} of rows)"
        )
        ax.legend(frameon=False)
    _format_times(ax, feature)


def _histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts, and the bars' starts and stops. Ages and the like get a bar each, as bins would be uneven."""
    distinct, counts = np.unique(values, return_counts=True)
    if (gap := np.diff(distinct).min()) * 150 >= np.ptp(distinct):
        return counts, distinct + np.array([[-0.45], [0.45]]) * gap
    counts, bounds = np.histogram(values, 30)
    return counts, np.stack([bounds[:-1], bounds[1:]])


def _draw_shap(
    ax: Axes,
    feature: Feature,
    values: np.ndarray,
    column: np.ndarray,
    shap: np.ndarray,
    rng: np.random.Generator,
) -> None:
    style: dict[str, Any] = {"s": 8, "alpha": 0.5, "linewidths": 0}
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if feature.is_categorical:
        places = _places(values, column)
        spread = places + rng.uniform(-0.3, 0.3, len(places))
        ax.scatter(spread[places >= 0], shap[places >= 0], color=BLUE, **style)
        _name_places(ax, [value_label(value) for value in readable(feature, values)])
        return
    known, missing = np.isfinite(column), np.isnan(column)
    ax.scatter(readable(feature, column[known]), shap[known], color=BLUE, **style)
    if missing.any():
        at_edge = rng.uniform(0.005, 0.03, missing.sum()), shap[missing]
        ax.scatter(*at_edge, color=RED, transform=ax.get_yaxis_transform(), label="missing", **style)
        ax.update_datalim(np.column_stack(at_edge), updatex=False)
        ax.autoscale_view()
        ax.legend(frameon=False, markerscale=2)
    _format_times(ax, feature)


def calibration(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    output: int = 0,
    bins: int = 10,
    weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean outcome against the mean prediction, in bins of about as many rows, with 95% intervals.

    `y` and `weight` are values or columns of `X`, and a Dataset brings its own. With a log link, an offset is
    taken as the log of an exposure, and both means are rates.
    """
    model = model_of(model)
    outcomes = _Outcomes.of(model, X, y, output, weight, offset)
    groups, _ = _quantile_bins(outcomes.expected / outcomes.exposure, check_integer("bins", bins, 1))
    actual, expected, margin, _ = outcomes.means(groups)
    ax = axes(ax, 5.4, 5.0)
    ax.axline(
        (expected[0], expected[0]), slope=1, color=GREY, linestyle="--", linewidth=1, label="calibrated"
    )
    ax.errorbar(
        expected, actual, margin, fmt="o-", color=BLUE, markersize=4, label="actual, with 95% interval"
    )
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits, xlabel=f"predicted {outcomes.title}", ylabel=f"actual {outcomes.title}")
    ax.legend(frameon=False, loc="upper left")
    return ax


def actual_vs_expected(
    model: Any,
    X: Any,
    y: Any = None,
    feature: str | int | None = None,
    *,
    output: int = 0,
    bins: int = 10,
    weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean outcome and the mean prediction for each category of a feature, or each bin of its values.

    The other arguments are those of `calibration`. Beyond the 30 commonest, categories are joined.
    """
    model = model_of(model)
    if feature is None:
        raise ParameterError("Name the feature to group the rows by: feature=...")
    position = find_column(feature, model.feature_names, "feature")
    outcomes = _Outcomes.of(model, X, y, output, weight, offset)
    own, column = shown_column(model.core.schema, model.core.encode(X), position)
    groups, names = _groups(own, column[outcomes.kept], check_integer("bins", bins, 1))
    actual, expected, margin, exposure = outcomes.means(groups)
    ax, places = axes(ax, 7.2, 4.4), np.arange(len(names))
    _bars_behind(ax, outcomes.exposure_title).bar(places, exposure, color=PALE)
    ax.errorbar(places, actual, margin, fmt="o", color=BLUE, markersize=4, label="actual, with 95% interval")
    ax.plot(places, expected, "_", color=RED, markersize=14, markeredgewidth=2, label="expected")
    _name_places(ax, names)
    ax.set(xlabel=label(own.name), ylabel=outcomes.title)
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


@dataclass(frozen=True)
class _Outcomes:
    """Each row's outcome, prediction and exposure, all times its weight. Rows of weight 0 are left out."""

    actual: np.ndarray
    expected: np.ndarray
    exposure: np.ndarray
    variance: np.ndarray  # of `actual`, where the prediction implies one; else 0
    kept: np.ndarray  # a mask of the user's rows
    title: str
    exposure_title: str

    @classmethod
    def of(cls, model: Model, X: Any, y: Any, output: int, weight: Any, offset: Any) -> _Outcomes:
        which, matrix, is_share = output_label(model, output), model.core.encode(X), _predicts_shares(model)
        n_rows = check_integer("The number of rows", matrix.shape[0], 1)
        weights, offsets = _weights(X, weight, n_rows), model.core.offsets(X, offset, matrix)
        kept, has_log_link = weights > 0, model.objective.declared_link() == "exp"
        actual = _actual(model, _labels(X, y, n_rows)[kept], output)
        expected = model.objective.predictions_of_margins(model.core.margins(matrix, offsets, 1)).output[
            kept, output
        ]
        weights, exposure = weights[kept], 1.0
        titles = (
            ("share" if is_share else "mean outcome") + which,
            "rows" if np.all(weights == 1) else "weight",
        )
        if offsets is not None and has_log_link:
            exposure = np.exp(offsets[kept] if offsets.ndim == 1 else offsets[kept, output])
            titles = f"rate{which}", "exposure"
        variance = expected * (1 - expected if is_share else has_log_link)  # Bernoulli's, or Poisson's
        variance = variance * weights**2 * np.array_equal(actual, np.round(actual))
        return cls(weights * actual, weights * expected, weights * exposure, variance, kept, *titles)

    def means(self, groups: np.ndarray) -> tuple[np.ndarray, ...]:
        """By group: the actual and the expected mean, half the former's 95% interval, and the exposure."""
        exposure = np.bincount(groups, self.exposure)
        actual, expected = (np.bincount(groups, part) / exposure for part in (self.actual, self.expected))
        # The errors alone would make a small group without events look certain.
        squares = (np.bincount(groups, part) for part in ((self.actual - self.expected) ** 2, self.variance))
        return actual, expected, 1.96 * np.sqrt(np.maximum(*squares)) / exposure, exposure


def _predicts_shares(model: Model) -> bool:
    kind = model.core.base_prediction().kind
    is_mean = kind is PredictionKind.VALUE and model.objective.leaf_quantiles() is None
    if not is_mean and kind is not PredictionKind.PROBABILITY:
        raise ParameterError(
            f"The objective {model.objective.name!r} predicts neither means nor probabilities, so they "
            "can't be held against mean outcomes. Score it with a metric instead."
        )
    return not is_mean


def _weights(X: Any, weight: Any, n_rows: int) -> np.ndarray:
    if weight is None and isinstance(X, Dataset):
        weight = X.weights
    return np.ones(n_rows) if weight is None else read_weights(_values(X, weight), n_rows)


def _labels(X: Any, y: Any, n_rows: int) -> np.ndarray:
    labels = X.labels if y is None and isinstance(X, Dataset) else y
    if labels is None:
        raise DataError("This plot needs the outcomes. Pass y, or a Dataset with labels.")
    return read_labels(_values(X, labels), n_rows)


def _values(X: Any, given: Any) -> Any:
    if not isinstance(given, str):
        return given
    frame = as_frame(take_in(X))
    return frame.select([find_column(given, frame.names)])


def _actual(model: Model, labels: np.ndarray, output: int) -> np.ndarray:
    n_outputs = model.objective.n_outputs
    if labels.ndim == 2 and labels.shape[1] != n_outputs:
        raise DataError(f"y has {labels.shape[1]} columns, but the model has {n_outputs} output(s).")
    if labels.ndim == 2:
        return numeric_labels(labels)[:, output]
    if model.classes is None or (model.classes == (0, 1) and n_outputs == 1 and labels.dtype.kind == "f"):
        return numeric_labels(labels)
    return encode_labels(labels, model.classes) == (output if n_outputs > 1 else 1)


def _groups(feature: Feature, column: np.ndarray, bins: int) -> tuple[np.ndarray, list[str]]:
    """Each row's group, of which none is empty, and their names."""
    missing = np.isnan(column)
    if feature.is_categorical or len(np.unique(column[~missing])) <= max(bins, _LEVELS // 2):
        values = typical_values(feature, column, max(bins, _LEVELS))
        groups, names = _places(values, column), [value_label(value) for value in readable(feature, values)]
        if (groups < 0).any():
            names.append(f"{len(np.unique(column[groups < 0]))} others")
        return groups % len(names), names
    inner, bounds = _quantile_bins(column[~missing], bins)
    groups = np.full(len(column), len(bounds))
    groups[~missing] = inner
    texts = [[value_label(value) for value in pair] for pair in readable(feature, bounds)]
    if feature.kind is FeatureKind.TIME and np.ptp(bounds) > 86_400 * 3 * bins:
        texts = [[text[:10] for text in pair] for pair in texts]
    names = [low if low == high else f"{low} to {high}" for low, high in texts]
    return groups, names + ["missing"] * bool(missing.any())


def _quantile_bins(values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Each value's bin, and each bin's lowest and highest value. Equal values share a bin."""
    distinct = np.unique(values)
    highs = np.unique(np.quantile(values, np.arange(1, bins + 1) / bins, method="inverted_cdf"))
    lows = distinct[np.append(0, np.searchsorted(distinct, highs[:-1], "right"))]
    return np.searchsorted(highs, values), np.column_stack([lows, highs])


def _places(values: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Where each row's value stands among `values`, which rise and may end with NaN; or -1."""
    places = np.minimum(np.searchsorted(values, column), len(values) - 1)
    return np.where((values[places] == column) | np.isnan(column), places, -1)


def _name_places(ax: Axes, names: list[str]) -> None:
    is_tight = len(names) * max(map(len, names)) > 60
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    ax.set_xticks(range(len(names)), names, fontsize=8 if len(names) > 12 else None, **slant)
    ax.set_xlim(-0.6, len(names) - 0.4)


def _bars_behind(ax: Axes, title: str) -> Axes:
    """Axes for how much data there is, in the lower third."""
    behind = ax.twinx()
    behind.set_zorder(ax.get_zorder() - 1)
    ax.patch.set_visible(False)
    behind.spines[["top", "left", "right"]].set_visible(False)
    behind.set_ylabel(title, color=GREY)
    behind.tick_params(axis="y", colors=GREY)
    behind.margins(y=1.5)
    return behind


def _format_times(ax: Axes, feature: Feature) -> None:
    if feature.kind is FeatureKind.TIME:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def _noun(model: Model) -> str:
    return "probability" if model.core.base_prediction().kind is PredictionKind.PROBABILITY else "prediction"
