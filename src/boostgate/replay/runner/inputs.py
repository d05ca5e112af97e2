"""Which columns each model gets, and in which types."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text
from boostgate.data.messages import listed, shown
from boostgate.data.names import array_names, find_columns, folded
from boostgate.data.values import Lookup, plain
from boostgate.errors import DataError, ParameterError
from boostgate.replay.config import Config
from boostgate.replay.sources.base import InputLayout, ModelInfo, ModelTraits

# A categorical column's list, where the settings give one.
Categorical = Mapping[str, Sequence[Any] | None]


def with_fitted_columns(
    info: ModelInfo, traits: ModelTraits, config: Config, offered_to: Callable[[ModelInfo], pa.Schema]
) -> ModelInfo:
    """A model's own names win over `features`, which may be meant for the other model."""
    if info.columns is not None:
        return info
    are_listed = config.of_model(info.role, "features") is not None
    if traits.feature_names:
        fitted = dataclasses.replace(info, columns=traits.feature_names)
        try:
            offered_to(fitted)
        except DataError as error:
            if are_listed or traits.feature_names == array_names(len(traits.feature_names)):
                return dataclasses.replace(info, is_positional=not are_listed)
            key = "features" if info.role == "candidate" else "baseline_features"
            raise DataError(
                f"{error} It was fitted on these names. If its columns have others here, list them in order "
                f"under `{key}` in the configuration."
            ) from None
        return fitted
    if are_listed or not traits.inner_names:
        return dataclasses.replace(info, is_positional=traits.is_positional and not are_listed)
    # The steps before the last may need further columns, so these are only put in its order.
    places = {folded(name): at for at, name in enumerate(traits.inner_names)}
    columns = sorted(offered_to(info).names, key=lambda name: places.get(folded(name), len(places)))
    return dataclasses.replace(info, columns=columns) if set(places) <= set(map(folded, columns)) else info


def categorical_columns(
    info: ModelInfo,
    offered: pa.Schema,
    traits: ModelTraits,
    config: Config,
    dataset: pa.Schema,
    has_signature: bool,
) -> Categorical:
    setting = config.of_model(info.role, "categorical")
    find_columns(
        list(setting),
        [*{folded(n): n for n in [*dataset.names, *offered.names]}.values()],
        "categorical column",
    )
    named = {folded(name): setting[name] if isinstance(setting, dict) else None for name in setting}
    columns = {
        column.name: named.get(folded(column.name))
        for column in offered
        if folded(column.name) in (*named, *map(folded, traits.categorical))
        or (traits.text_is_categorical and is_text(column.type))
        or (pa.types.is_dictionary(column.type) and (traits.text_is_categorical or not has_signature))
    }
    coded = {folded(name.rpartition("__")[2]) for name in traits.coded} | set(map(folded, traits.coded))
    if unlisted := [name for name, given in columns.items() if given is None and folded(name) in coded]:
        key = "categorical" if info.role == "candidate" else "baseline_categorical"
        example = f'{key} = {{ "{unlisted[0]}" = ["first", "second"] }}'
        raise ParameterError(
            f"{info.label} knows the categories of {listed(list(map(shown, unlisted)))} only by their codes, "
            "which the replayed rows can't tell. List them in the order of training "
            f"(`column.cat.categories`) in the configuration, as in {example}."
        )
    return columns


def survey(
    info: ModelInfo,
    offered: pa.Schema,
    categorical: Categorical,
    scan: Callable[[list[str]], Iterator[pa.RecordBatch]],
) -> tuple[InputLayout, list[str]]:
    """The layout and warnings, from the columns whose pandas type would otherwise depend on the batch."""
    whole = [f.name for f in offered if pa.types.is_integer(f.type) or pa.types.is_boolean(f.type)]
    names = list(dict.fromkeys([*categorical, *whole]))
    seen: dict[str, pa.Array] = {}
    with_nulls: set[str] = set()
    for batch in scan(names) if names else ():
        with_nulls.update(name for name in whole if batch[name].null_count)
        for name in categorical:
            values = getattr(batch[name], "dictionary", batch[name])
            seen[name] = pc.unique(pa.concat_arrays([seen.get(name, values[:0]), values])).drop_null()
    categories, warnings = {}, []
    for name, values in seen.items():
        if pa.types.is_floating(values.type):
            values = values.filter(pc.invert(pc.is_nan(values)))
        if (given := categorical[name]) is not None:
            categories[name], unlisted = _as_listed(name, given, values)
            if unlisted:
                warnings.append(
                    f"{info.label} got {shown(name)} as missing where its value is not listed: {unlisted}."
                )
        else:  # as in pandas, a stored dictionary keeps its order, and other values are sorted
            categories[name] = values if pa.types.is_dictionary(offered.field(name).type) else values.sort()
    return InputLayout(categories, frozenset(with_nulls), info.probabilities), warnings


def _as_listed(name: str, given: Sequence[Any], values: pa.Array) -> tuple[pa.Array, str]:
    """The list in the data's own spelling and type, and the values that it lacks."""
    lookup, spelt, unlisted = Lookup(given), list(given), []
    for value in values.to_pylist():
        if (at := lookup.find(plain(value))) is None:
            unlisted.append(shown(value))
        else:
            spelt[at] = value
    try:
        categories = pa.array([str(each) for each in spelt] if is_text(values.type) else spelt)
    except pa.ArrowException:
        categories = None
    if categories is None or len(lookup.exact) < len(given) or 0 < len(unlisted) == len(values):
        raise ParameterError(
            f"The categories listed for {shown(name)} must be distinct, and of its values, such as "
            f"{listed(list(map(shown, values[:3].to_pylist())))}."
        )
    return categories, listed(unlisted) if unlisted else ""
