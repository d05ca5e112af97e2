"""Scores of predictions. `get(name)` gives any of them; the classes are for those with settings."""

from boostgate.metrics.base import Metric
from boostgate.metrics.names import get
from boostgate.metrics.ranking import MAP, NDCG
from boostgate.metrics.regression import Pinball, TweedieDeviance

__all__ = ["MAP", "NDCG", "Metric", "Pinball", "TweedieDeviance", "get"]
