"""What a further fit takes over from a model."""

from __future__ import annotations

import dataclasses
from typing import Any

from boostgate.data.messages import warn
from boostgate.errors import ParameterError
from boostgate.linear.booster import GBLinear
from boostgate.model.model import Model
from boostgate.tree.booster import GBTree

_BOOSTERS: dict[str, Any] = {each.kind: each for each in (GBTree, GBLinear)}
_TELLING_TREES = 10  # so many hardly agree on a direction by chance


def continued_booster(given: Any, start: Model) -> Any:
    """The given settings, where those left at None are the ones that the model recorded."""
    kind = _BOOSTERS[start.core.ensemble.kind]
    given = (start.booster or kind()) if given is None else given
    if given.kind != kind.kind:
        raise ParameterError(f"init_model is a {kind.__name__} model. Go on with that, or leave booster out.")
    if getattr(given, "derived_features", False) is None:  # a model that is silent on them has none
        given = dataclasses.replace(
            given, derived_features=bool(getattr(start.booster, "derived_features", False))
        )
    if start.booster is None:
        if getattr(given, "monotone", ()) is None:
            given = dataclasses.replace(given, monotone=_apparent_constraints(start))
        return given
    unset = (field.name for field in dataclasses.fields(given) if getattr(given, field.name) is None)
    return dataclasses.replace(given, **{name: getattr(start.booster, name) for name in unset})


def _apparent_constraints(start: Model) -> dict[str, int] | None:
    """XGBoost's files don't record constraints, but many trees that all keep to one betray it.

    Keeping one that was not meant costs little, as the data agrees with it. Losing one breaks a promise.
    """
    directions = start.core.monotone_directions(_TELLING_TREES).tolist()
    found = {name: way for name, way in zip(start.feature_names, directions, strict=True) if way}
    if found:
        warn(
            "init_model records no constraints, yet its trees are monotone, so further ones are grown with "
            f"GBTree(monotone={found}). To lift that, pass booster=GBTree(monotone={{}})."
        )
    return found or None
