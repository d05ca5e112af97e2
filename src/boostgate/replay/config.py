"""The criteria file: what it may hold, and reading it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from boostgate.errors import ParameterError, suggest
from boostgate.support.configuration import read_document

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Name = Annotated[str, Field(strict=True, min_length=1)]
Label = pydantic.StrictBool | pydantic.StrictInt | Number | Name
Labels = Annotated[tuple[Label, ...], Field(min_length=1)]
TaskName = Literal[
    "regression", "classification", "binary", "multiclass", "multilabel", "quantile", "ranking", "survival"
]
EvidenceKind = Literal["guarded", "point", "interval"]
Kind = Literal["margin", "value", "probability", "class_index", "label", "rank_score"]

AUTO = "auto"  # among the slices
DECISION_METRICS = ("cost", "flip_rate", "positive_rate")
RUNNING_COSTS = ("latency_ms", "model_mb")


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")


class Criterion(_Strict):
    """The rules for one metric. The metric itself says which direction is better."""

    worse_by: Number | None = None
    worse_by_percent: Number | None = None
    min: Number | None = None
    max: Number | None = None
    skip: pydantic.StrictBool | None = None

    @property
    def is_relative(self) -> bool:
        return self.worse_by is not None or self.worse_by_percent is not None

    @property
    def is_absolute(self) -> bool:
        return self.min is not None or self.max is not None

    @pydantic.model_validator(mode="after")
    def _is_a_rule(self) -> Criterion:
        if self.skip and (self.is_relative or self.is_absolute):
            raise ValueError("it has both a rule and skip. Keep one")
        if not (self.skip or self.is_relative or self.is_absolute):
            raise ValueError("it has no rule. Give worse_by, worse_by_percent, min or max")
        if self.worse_by is not None and self.worse_by_percent is not None:
            raise ValueError("it has both worse_by and worse_by_percent. Keep one")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}, which nothing can pass")
        return self


class Config(_Strict):
    """Every key of the criteria file."""

    criteria: dict[Name, Criterion] | None = None
    evidence: EvidenceKind = "guarded"
    confidence: Annotated[Number, Field(ge=0.5, lt=1)] = 0.95
    cluster: Name | None = None
    slices: tuple[Name, ...] = ()
    metrics: tuple[Name, ...] = ()
    must_improve: tuple[Name, ...] = ()
    threshold: Number | None = None
    costs: Annotated[dict[Name, Number | dict[Name, Number]], Field(min_length=1)] | None = None
    keep: tuple[Name, ...] = ()
    show_ids: pydantic.StrictBool = False

    suite: Name | None = None
    recipes: Name | None = None
    foods: dict[Name, tuple[Name, ...]] = {}
    unchecked: tuple[Name, ...] = ()
    action: Name | None = None
    propensity: Name | None = None
    position: Name | None = None
    target: Name | Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    weight: Name | None = None
    group: Name | None = None
    features: tuple[Name, ...] | None = None
    baseline_features: tuple[Name, ...] | None = None
    categorical: tuple[Name, ...] | dict[Name, Labels] = ()
    baseline_categorical: tuple[Name, ...] | dict[Name, Labels] | None = None
    output: Name | None = None
    baseline_output: Name | None = None
    classes: Labels | None = None
    baseline_classes: Labels | None = None
    task: TaskName | None = None
    quantiles: tuple[Annotated[Number, Field(gt=0, lt=1)], ...] | None = None
    prediction_kind: Kind | None = None
    baseline_prediction_kind: Kind | None = None
    positive_label: Label | None = None

    params: dict[str, Any] = {}
    batch_size: Annotated[int, Field(strict=True, ge=1)] | None = None
    timeout: Annotated[Number, Field(gt=0)] | None = None

    @pydantic.field_validator(
        "slices",
        "metrics",
        "must_improve",
        "keep",
        "unchecked",
        "features",
        "baseline_features",
        "categorical",
        "baseline_categorical",
        mode="before",
    )
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @pydantic.field_validator("foods")
    @classmethod
    def _foods_have_names(cls, foods: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for name in foods:
            if not any(map(str.isalnum, name)):
                raise ValueError(f"{name!r} is no name of a food. Give a word")
        return foods

    @pydantic.field_validator("costs", mode="before")
    @classmethod
    def _classes_as_text(cls, value: Any) -> Any:
        is_table = isinstance(value, Mapping)
        return {str(key): cls._classes_as_text(each) for key, each in value.items()} if is_table else value

    @pydantic.field_validator(
        "evidence", "task", "prediction_kind", "baseline_prediction_kind", mode="before"
    )
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @pydantic.model_validator(mode="after")
    def _has_rules(self) -> Config:
        # A `criteria:` heading whose body was lost must not fall back on the defaults unnoticed.
        if "criteria" in self.model_fields_set and not self.criteria:
            raise ValueError(
                "'criteria' is empty. List a rule, or remove the key to use the suite's defaults"
            )
        if "must_improve" in self.model_fields_set and not self.must_improve:
            raise ValueError("'must_improve' is empty. List a metric, or remove the key")
        if self.costs is None and self.asks_for("cost"):
            raise ValueError("cost needs prices, as in costs = {false_positive = 1, false_negative = 5}")
        if self.metrics and not self.criteria:
            raise ValueError(
                f"it lists metrics but no rule. Add one: worse_by = 0 under [criteria.{self.metrics[0]}]"
            )
        return self

    def of_model(self, role: str, key: str) -> Any:
        """A setting that the baseline may have a value of its own for."""
        own = getattr(self, f"{role}_{key}", None)
        return getattr(self, key) if own is None else own

    @property
    def metric_names(self) -> tuple[str, ...]:
        """As they were written."""
        return (*(self.criteria or ()), *self.metrics, *self.must_improve)

    def asks_for(self, metric: str) -> bool:
        return metric in ((gap_parts(name) or [name])[0].strip().lower() for name in self.metric_names)

    def as_dict(self) -> dict[str, Any]:
        """The keys that were given, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def digest(self) -> str:
        """A hash of the settings, whatever their order or syntax."""
        return hashlib.sha256(json.dumps(self.as_dict(), sort_keys=True).encode()).hexdigest()


def gap_parts(name: str) -> tuple[str, str] | None:
    """The metric and the column of a name such as recall_gap@sex."""
    metric, mark, column = name.partition("_gap@")
    return (metric, column.strip()) if mark else None


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | Config | None) -> Config:
    """The settings in a TOML or YAML file or a mapping, checked."""
    if source is None:
        return Config()
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _validated(source, "The configuration")
    path, origin = Path(source), f"Criteria file {os.fspath(source)!r}"
    config = _validated(read_document(path, origin), origin)
    if config.recipes is None:
        return config
    return config.model_copy(update={"recipes": str(path.parent / config.recipes)})


def _validated(document: Mapping[str, Any], origin: str) -> Config:
    try:
        return Config.model_validate(dict(document))
    except pydantic.ValidationError as error:
        problems = error.errors()
        # A misspelt key also leaves its rule empty, and is the better thing to report.
        problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        raise ParameterError(f"{origin}: {_explain(problem)}") from None


def _explain(problem: Mapping[str, Any]) -> str:
    place = [str(step) for step in problem["loc"]]
    in_rule = len(place) > 1 and place[0] == "criteria"
    key = ".".join(place[:3] if in_rule else place[:1])
    if problem["type"] == "extra_forbidden":
        if in_rule and place[-1] in Config.model_fields:
            return f"{key!r} belongs at the top of the file, above the first [criteria] table."
        if not in_rule and key in Criterion.model_fields:
            return f"{key!r} belongs under a metric, as in [criteria.rmse]."
        choices = (Criterion if in_rule else Config).model_fields
        return f"unknown key {key!r}. {suggest(place[-1], choices, limit=len(choices))}"
    if problem["type"] == "value_error":
        reason = str(problem["ctx"]["error"])
        return f"{key!r}: {reason}." if key else f"{reason}."
    if in_rule and len(place) == 2:
        return f"{key!r} must be a table of rules. Give worse_by, worse_by_percent, min or max."
    expected = problem["msg"].replace("Input should", "It should").replace("tuple", "list")
    return f"{key!r} is {repr(problem['input'])[:60]}. {expected}."
