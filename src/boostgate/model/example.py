"""A made-up row that a model can predict, for where an example of its input travels with it."""

from __future__ import annotations

from typing import Any

import numpy as np

from boostgate.data.feature import Feature, FeatureKind
from boostgate.model.core import ModelCore
from boostgate.model.offsets import as_names


def synthetic_example(core: ModelCore) -> Any:
    """A frame of one row, or an array for unnamed columns. It holds nothing that the model does not."""
    import pandas as pd

    schema = core.schema
    if not schema.named and all(f.kind is FeatureKind.NUMBER for f in schema.features):
        return np.zeros((1, len(schema)))
    row = {feature.name: _value(feature) for feature in schema.features}
    return pd.DataFrame([row | dict.fromkeys(map(str, as_names(core.offset_columns)), 1.0)])


def _value(feature: Feature) -> Any:
    import pandas as pd

    if feature.kind is FeatureKind.TIME:
        return pd.Timestamp("2000-01-01", tz=feature.zone or None)
    if feature.categories:
        return feature.categories[0]
    if feature.holds_strings:
        return "example"
    return False if feature.form in ("boolean", "nullable") else 0.0
