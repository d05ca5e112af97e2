"""The features of a model, and the one encoding of data that training and prediction share."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from boostgate.data.columns import Column, Levels, Mapped, Numbers, exact_in_float32
from boostgate.data.conventions import Conventions
from boostgate.data.feature import Feature, FeatureKind
from boostgate.data.frames import Frame, as_frame, take_in
from boostgate.data.limits import MAX_FEATURES
from boostgate.data.matrix import DenseMatrix, Matrix, RowWithUnseen
from boostgate.data.messages import about_column, shown
from boostgate.data.names import array_names, find_columns, match_columns, only_count
from boostgate.data.peer_rules import PeerRules
from boostgate.data.streamed import StreamedMatrix
from boostgate.data.values import is_number, plain
from boostgate.errors import DataError, ModelFileError
from boostgate.runtime.threads import run_tasks
from boostgate.support.encodings import code_pages_for

__all__ = ["Conventions", "Feature", "FeatureKind", "Schema"]

_SPELT_CATEGORIES = 1_000  # of each feature, which show a model's alphabet well enough
_FLOAT_LIKE = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32})


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    named: bool = True  # False for bare arrays, whose columns are matched by position
    conventions: Conventions = field(default=Conventions(), compare=False)
    peer_rules: PeerRules | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(self.features))

    def __len__(self) -> int:
        return len(self.features)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @classmethod
    @lru_cache(maxsize=2)
    def numeric(cls, n_features: int) -> Schema:
        """The schema of a bare array."""
        if n_features > MAX_FEATURES:
            raise DataError(f"The data has {n_features:,} features, and the limit is {MAX_FEATURES:,}.")
        return cls(tuple(map(Feature, array_names(n_features))), named=False)

    def marked(self, is_text: Mapping[str, bool | None]) -> Schema:
        """With the user's word, by name, on which features are free text."""
        if all(f.is_text == is_text.get(f.name) for f in map(self.features.__getitem__, self._categorical)):
            return self
        features = (
            dataclasses.replace(f, is_text=is_text.get(f.name)) if f.is_categorical else f
            for f in self.features
        )
        return dataclasses.replace(self, features=tuple(features))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def n_categories(self) -> np.ndarray:
        """For each feature its number of categories, or -1 if it is numeric."""
        return np.array([len(f.categories) if f.is_categorical else -1 for f in self.features], np.int64)

    @cached_property
    def _categorical(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.n_categories >= 0).tolist())

    @cached_property
    def for_reading(self) -> Conventions:
        """All that a reader of later files should know."""
        known = (self.features[at].categories[:_SPELT_CATEGORIES] for at in self._categorical)
        text = "".join([*self.names, *(str(category) for categories in known for category in categories)])
        return dataclasses.replace(self.conventions, code_pages=code_pages_for(text))

    def encode(self, data: Any) -> Matrix:
        """Any supported input, or a Dataset. Columns are matched by name, and categories by value."""
        if hasattr(data, "features_for"):
            if data.schema is self or (
                data.schema == self and self.conventions.read_alike(data.schema.conventions)
            ):
                return data.matrix
            data = data.features_for(self)
            if isinstance(data, StreamedMatrix):
                return data
        rules = self.peer_rules
        if rules is None:
            return self.encode_table(take_in(data))
        return rules.with_gaps(self.encode_table(take_in(rules.rounded(data))), self.n_categories < 0)

    def encode_table(self, data: Frame | Matrix, n_threads: int = 1) -> Matrix:
        if not isinstance(data, Frame):
            self._check_width(data.shape[1])
            if not self._categorical:
                return data
        frame = as_frame(data)
        encoded = []
        for feature, at in zip(self.features, self.positions_in(frame.names, frame.named), strict=True):
            with about_column(feature.name):
                column = frame.read(at)
                if feature.kind is FeatureKind.TIME and not frame.named and isinstance(column, Numbers):
                    column = dataclasses.replace(column, is_time=True)
                if self.peer_rules is None:
                    encoded.append(self._encode_column(feature, column))
                else:
                    encoded.append(self.peer_rules.encode(feature, len(encoded), column, not frame.named))
        return _assemble(encoded, frame.n_rows, n_threads)

    def _encode_column(self, feature: Feature, column: Column) -> Numbers | Mapped:
        """Text in place of numbers or times is read as a file's would be, unless it spells them plainly."""
        if feature.is_categorical or not isinstance(column, Levels):
            return feature.encode(column)
        if feature.name not in self._with_commas:
            with contextlib.suppress(DataError):
                return feature.encode(column)
        from boostgate.data.io.frame_text import read_as_trained

        return feature.encode(read_as_trained(column, feature.name, feature.kind.value, self.conventions))

    @cached_property
    def _with_commas(self) -> frozenset[str]:
        """The features in whose text a point is no decimal mark."""
        styles = self.conventions.notations.items() if self.conventions.revision > 1 else ()
        return frozenset(name for name, style in styles if Conventions.meaning(style)[0] == ",")

    def _encode_other(self, feature: Feature, value: Any) -> float:
        """One value that is no plain number, for a feature of numbers or times."""
        if not isinstance(value, str):
            return feature.encode_value(value)
        if feature.name not in self._with_commas:
            with contextlib.suppress(DataError):
                return feature.encode_value(value.removesuffix(self.conventions.units.get(feature.name, "")))
        encoded = np.empty(1)
        self._encode_column(feature, Levels(np.zeros(1, np.intp), [value])).write(encoded)
        return float(encoded[0])

    def positions_in(self, names: Sequence[str], named: bool = True) -> Sequence[int]:
        """Where each feature stands among the columns of some data."""
        if tuple(names) == self.names:
            return range(len(self))
        if named and (self.named or None not in match_columns(self.names, names)):
            by_position = only_count(names) and set(self.names).isdisjoint(names)
            if not by_position or len(names) != len(self):
                return find_columns(self.names, names, "feature column")
        self._check_width(len(names))
        return range(len(self))

    def encode_row(self, row: Any) -> np.ndarray:
        """A dict, a series or a 1-D sequence, as a new float64 array."""
        rules = self.peer_rules
        if rules is None:
            return self._encode_row(row)
        if self._categorical and isinstance(row, np.ndarray | list) and all(map(is_number, row)):
            return self.encode(np.asarray(row)[None]).values[0].astype(np.float64)  # it may hold codes
        encoded = self._encode_row(rules.rounded(row))
        if rules.missing is not None:
            encoded[:] = rules.as_gaps(np.asarray(encoded), self.n_categories < 0)
        return encoded

    def _encode_row(self, row: Any) -> np.ndarray:
        if type(row) is np.ndarray and row.dtype.kind in "fiub" and not self._categorical:
            if row.shape == (len(self.features),):
                return row.astype(np.float64)
        elif type(row) is dict:
            try:
                return self._encode_values(self._pick(row))
            except KeyError:
                pass
        return self._encode_any_row(row)

    @cached_property
    def _pick(self) -> Callable[[Mapping[str, Any]], Sequence[Any]]:
        names = self.names
        return operator.itemgetter(*names) if len(names) > 1 else lambda row: (row[names[0]],)

    def _encode_any_row(self, row: Any) -> np.ndarray:
        if hasattr(row, "keys"):
            names, values = [str(key) for key, _ in row.items()], [value for _, value in row.items()]
            positions = self.positions_in(names)
            return self._encode_values([values[at] for at in positions])
        if not isinstance(row, list | tuple):
            array = np.asanyarray(row)
            if array.ndim != 1:
                raise DataError(f"One row is a dict or a 1-D array, not an array of shape {array.shape}.")
            row = list(array) if array.dtype.kind in "Mm" else array.tolist()
        self._check_width(len(row))
        return self._encode_values(row)

    def _encode_values(self, values: Sequence[Any]) -> np.ndarray:
        encoded = list(values)
        at, unseen = 0, {}
        try:
            for at in self._categorical:
                feature, value = self.features[at], encoded[at]
                code = feature.lookup.exact.get(value) if type(value) is str else None
                encoded[at] = feature.encode_value(value) if code is None else code
                if (
                    code is None
                    and feature.keeps_unseen
                    and math.isnan(encoded[at])
                    and plain(value) is not None
                ):
                    unseen[at] = str(plain(value))
            if not _FLOAT_LIKE.issuperset(map(type, encoded)):
                for at, value in enumerate(encoded):
                    if type(value) not in _FLOAT_LIKE:
                        encoded[at] = self._encode_other(self.features[at], value)
        except DataError as error:
            raise DataError(f"Column {shown(self.names[at])}: {error}") from None
        if not unseen:
            return np.array(encoded, np.float64)
        row = np.array(encoded, np.float64).view(RowWithUnseen)
        row.unseen = unseen
        return row

    def _check_width(self, n_columns: int) -> None:
        if n_columns != len(self):
            raise DataError(
                f"The data has {n_columns} features, but the model expects {len(self)}. Without names, "
                "columns are matched by position: give exactly those of training, in their order."
            )

    def extended(self, other: Schema) -> Schema:
        """This schema with the categories that only `other` has. Old codes keep their place."""
        features = []
        # The other data may lack a feature only because it took that column for a counter of its rows.
        places: Sequence[int | None] = match_columns(self.names, other.names)
        if not (self.named and other.named and any(at is not None for at in places)):
            places = self.positions_in(other.names, other.named)
        for feature, at in zip(self.features, places, strict=True):
            found = feature if at is None else other.features[at]
            if feature.is_categorical and not feature.is_text and not feature.categories and found.categories:
                feature = dataclasses.replace(found, name=feature.name, has_rare=feature.has_rare)
            elif feature.is_categorical and not feature.is_text:
                new = tuple(c for c in found.categories if feature.lookup.find(c) is None)
                feature = dataclasses.replace(feature, categories=feature.categories + new)
            features.append(feature)
        # Further trees learn from a Dataset, whose integers nobody has rounded.
        rules = self.peer_rules and dataclasses.replace(self.peer_rules, rounds_arrays=False)
        return Schema(tuple(features), self.named, self.conventions.updated(other.conventions), rules)

    @property
    def format_version(self) -> int:
        """The oldest version of the model file whose readers would encode data as this schema does."""
        if (
            self.peer_rules is not None
            or self.conventions.revision > 1
            or any(f.zone is not None or f.has_rare or f.folds or f.form == "string" for f in self.features)
        ):
            return 3
        return (
            2
            if self.conventions.change_values or any(self.features[at].is_text for at in self._categorical)
            else 1
        )

    def to_json(self) -> dict[str, Any]:
        features: list[dict[str, Any]] = [
            {"name": f.name, "kind": f.kind.value}
            | ({"form": f.form} if f.form else {})
            | ({} if f.zone is None else {"zone": f.zone})
            for f in self.features
        ]
        for at in self._categorical:
            features[at]["categories"] = list(self.features[at].categories)
            if self.features[at].order:
                features[at]["order"] = list(self.features[at].order)
            if self.features[at].is_text:
                features[at]["text"] = True
            if self.features[at].has_rare:
                features[at]["has_rare"] = True
            if self.features[at].folds:
                features[at]["folds"] = True
            if self.features[at].spellings:
                features[at]["spellings"] = list(self.features[at].spellings)
        optional = {
            "conventions": self.conventions.to_json(),
            "peer_rules": self.peer_rules and self.peer_rules.to_json(),
        }
        return {"named": self.named, "features": features} | {k: v for k, v in optional.items() if v}

    @classmethod
    def from_json(cls, document: Any) -> Schema:
        match document:
            case {"named": bool(named), "features": list(entries)} if 0 < len(entries) <= MAX_FEATURES:
                conventions = Conventions.from_json(document.get("conventions", {}))
                record = document.get("peer_rules")
                rules = PeerRules.from_json(record, len(entries)) if record else None
                schema = cls(tuple(map(_feature_from_json, entries)), named, conventions, rules)
                if len(set(schema.names)) == len(schema):
                    return schema
        raise ModelFileError(
            "The model's schema is damaged: it needs a list of features with distinct names."
        )


def _assemble(columns: Sequence[Numbers | Mapped], n_rows: int, n_threads: int = 1) -> DenseMatrix:
    narrow = all(exact_in_float32(c.values if isinstance(c, Numbers) else c.table) for c in columns)
    values = np.empty((n_rows, len(columns)), np.float32 if narrow else np.float64, order="F")
    run_tasks(lambda at, _: columns[at].write(values[:, at]), len(columns), n_threads)
    unseen = {at: c.unseen for at, c in enumerate(columns) if isinstance(c, Mapped) and c.unseen is not None}
    return DenseMatrix(values, unseen)


def _feature_from_json(entry: Any) -> Feature:
    match entry:
        case {"name": str(name), "kind": "number" | "time" as kind} if "categories" not in entry:
            zone = str(entry["zone"]) if "zone" in entry else None
            return Feature(name, FeatureKind(kind), form=str(entry.get("form", "")), zone=zone)
        case {"name": str(name), "kind": "category", "categories": [], "text": True}:
            return Feature(name, FeatureKind.CATEGORY, is_text=True)
        case {"name": str(name), "kind": "category", "categories": list(values)}:
            order, spellings = entry.get("order", []), entry.get("spellings", [])
            are_plain = (
                isinstance(order, list)
                and isinstance(spellings, list)
                and all(
                    isinstance(v, str | int) or (isinstance(v, float) and math.isfinite(v))
                    for v in values + order
                )
            )
            if are_plain and len(set(values)) == len(values):
                try:
                    form = str(entry.get("form", ""))
                    feature = Feature(
                        name, FeatureKind.CATEGORY, tuple(values), order=tuple(order), form=form
                    )
                    return dataclasses.replace(
                        feature,
                        has_rare=entry.get("has_rare") is True,
                        folds=entry.get("folds") is True,
                        spellings=tuple(map(str, spellings)),
                    )
                except DataError as error:
                    raise ModelFileError(str(error)) from None
    raise ModelFileError(f"The model's schema is damaged at the feature {shown(entry)}.")
