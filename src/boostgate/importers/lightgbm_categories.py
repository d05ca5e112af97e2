"""Which features LightGBM's lists of pandas categories belong to.

It stores one list for each column of category type, in order, but not the columns. Those are usually its
categorical features; however it treats an ordered category as a number, and integers can be declared
categorical. Then the range of values that it recorded for each feature has to settle it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from boostgate.errors import ModelFileError
from boostgate.model.reading import require

_MAX_STEPS = 2_000_000


class _Placement(NamedTuple):
    score: tuple[int, int]  # lists on categorical features; lists whose last code is the feature's highest
    features: tuple[int, ...]
    is_tied: bool


def place_categories(lists: list[list[Any]], ranges: list[str], declared: set[int]) -> dict[int, list[Any]]:
    """`ranges` holds "[low:high]" for a number, "code:code:..." for a category, "none" for a constant."""
    require(all(isinstance(values, list) for values in lists), "'pandas_categorical' is not a list of lists")
    highest = [_highest_code(text) for text in ranges]
    categorical = [i for i, text in enumerate(ranges) if i in declared or text[:1] not in ("[", "n")]
    if len(categorical) == len(lists) and all(
        highest[i] < len(v) for i, v in zip(categorical, lists, strict=True)
    ):
        return dict(zip(categorical, lists, strict=True))
    best = _best_placement([len(values) for values in lists], highest, set(categorical))
    if best is None or best.is_tied:
        raise ModelFileError(
            "it doesn't say which columns its pandas categories belong to. Give them: from_lightgbm(model, "
            "categories={name: X[name].cat.categories for name in X.select_dtypes('category')})"
        )
    return dict(zip(best.features, lists, strict=True))


def _highest_code(text: str) -> float:
    """Infinite for a feature whose values can't be codes."""
    if text == "none":
        return -1
    values = [float(word) for word in text.strip("[]").split(":")]
    are_codes = all(value.is_integer() and (value >= 0 or text[0] != "[") for value in values)
    return max(values) if are_codes else float("inf")


def _best_placement(sizes: list[int], highest: list[float], categorical: set[int]) -> _Placement | None:
    if len(sizes) ** 2 * len(highest) > 50 * _MAX_STEPS or len(sizes) * len(highest) > _MAX_STEPS:
        return None
    best = {0: _Placement((0, 0), (), False)}  # by the number of lists placed on the features so far
    for feature, code in enumerate(highest):
        for n_placed, so_far in sorted(best.items(), reverse=True):
            if n_placed == len(sizes) or code >= sizes[n_placed]:
                continue
            score = (
                so_far.score[0] + (feature in categorical),
                so_far.score[1] + (code == sizes[n_placed] - 1),
            )
            rival = best.get(n_placed + 1)
            if rival is None or score > rival.score:
                best[n_placed + 1] = _Placement(score, (*so_far.features, feature), so_far.is_tied)
            elif score == rival.score:
                best[n_placed + 1] = rival._replace(is_tied=True)
    return best.get(len(sizes))
