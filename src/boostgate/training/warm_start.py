"""What a further fit takes over from a model."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from boostgate.data.schema import Schema
from boostgate.errors import ParameterError
from boostgate.learning import Ensemble
from boostgate.linear.booster import GBLinear
from boostgate.model.model import Model
from boostgate.tree.booster import GBTree


def continued_booster(given: Any, start: Model) -> Any:
    """The given settings, where those left at None are the ones that the model recorded."""
    kind: Any = {"trees": GBTree, "linear": GBLinear}[start._ensemble.kind]
    if given is None:
        return start.booster or kind()
    if not isinstance(given, kind):
        raise ParameterError(f"init_model is a {kind.__name__} model. Go on with that, or leave booster out.")
    if start.booster is None:
        return given
    unset = (field.name for field in dataclasses.fields(given) if getattr(given, field.name) is None)
    return dataclasses.replace(given, **{name: getattr(start.booster, name) for name in unset})


def continued_ensemble(start: Model, schema: Schema) -> Ensemble:
    """The model's ensemble under a schema with more categories, which it still treats as missing."""
    ensemble, before, after = start._ensemble, start._schema.n_categories, schema.n_categories
    return ensemble if np.array_equal(before, after) else ensemble.widened(before, after)
