"""What a model tells the gate of itself, in an MLflow folder or directly."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from boostgate import metrics, objectives
from boostgate.data.feature import Feature, FeatureKind

if TYPE_CHECKING:
    from boostgate.model.core import ModelCore


def metadata_of(model: ModelCore) -> dict[str, Any]:
    objective = model.objective
    metadata = {
        "prediction_kind": model.base_prediction().kind.value,
        "task_kind": str(objective.task_kind),
        "objective": objective.name,
        "default_metric": metrics.get(objective.default_metric).full_name,
        "classes": None if model.classes is None else list(model.classes),
        "columns": {role: n if isinstance(n, str) else list(n) for role, n in model.columns.items()},
    }
    if model.schema.named:
        metadata["feature_kinds"] = {feature.name: column_kind(feature) for feature in model.schema.features}
    if conventions := model.schema.conventions.to_json():
        metadata["text_conventions"] = conventions
    if isinstance(objective, objectives.Quantile):
        metadata["quantiles"] = list(objective.quantiles)
    return metadata


def column_kind(feature: Feature) -> str:
    """The type of the values that a column should hold."""
    if feature.kind is FeatureKind.TIME:
        return "time"
    return "text" if feature.holds_strings else "number"
