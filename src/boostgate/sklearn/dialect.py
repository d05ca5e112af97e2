"""Whose script a fit comes from.

A few things mean one thing in LightGBM and another in XGBoost: `alpha`, `interaction_constraints`, a flat
array of gradients. The import that would tell them apart is the one line that the user has changed. But most
scripts also use names that only one of the two knows, so those are counted.
"""

from __future__ import annotations

import numbers
from collections import Counter

from boostgate import metrics
from boostgate.data.dataset import as_list
from boostgate.errors import ParameterError
from boostgate.peers import PEER_OF_OBJECTIVE, PEER_OF_PARAMETER, Peer
from boostgate.sklearn import peer_callbacks
from boostgate.sklearn.parameters import Dialect, Settings


def dialect_of(settings: Settings, keywords: Settings) -> Dialect:
    """`keywords` are those of `fit`."""
    callbacks = [*as_list(settings.get("callbacks")), *as_list(keywords.get("callbacks"))]
    objective = settings.get("objective")
    of_objective = PEER_OF_OBJECTIVE.get(objective.lower()) if isinstance(objective, str) else None
    votes = Counter(PEER_OF_PARAMETER.get(name) for name in (*settings.names, *keywords.names))
    votes.update([of_objective, *map(peer_callbacks.peer_of, callbacks)])
    # Only LightGBM is silenced, or freed from a limit of depth, by a negative number.
    levels = map(settings.get, ("verbose", "verbosity", "max_depth"))
    votes["LightGBM"] += sum(isinstance(level, numbers.Real) and float(level) < 0 for level in levels)
    lead = votes["LightGBM"] - votes["XGBoost"]
    peer: Peer | None = "LightGBM" if lead > 0 else "XGBoost" if lead < 0 else None

    # Scores keep our names and rules unless they were asked for in a peer's way.
    scores: Peer | None = None
    if peer != "XGBoost" and (
        "LightGBM" in map(peer_callbacks.peer_of, callbacks)
        or any(map(keywords.spelling, ("eval_metric", "eval_names", "eval_at")))
        or keywords.spelling("X_val") == "eval_X"
        or any(map(settings.spelling, ("metric", "eval_at")))
    ):
        scores = "LightGBM"
    elif (
        of_objective == "XGBoost"
        or any(map(settings.spelling, ("tree_method", "enable_categorical", "use_label_encoder")))
        or not all(map(_is_ours, as_list(settings.get("eval_metric"))))
        or keywords.spelling("eval_metric")  # as before XGBoost 1.6
    ):
        scores = "XGBoost"
    return Dialect(peer or scores, scores)


def _is_ours(metric: str) -> bool:
    try:
        metrics.get(metric)
    except ParameterError:
        return False
    return True
