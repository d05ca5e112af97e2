"""Suites, and choosing the one for a run."""

from boostgate.replay.suites.base import ModelInfo, Source
from boostgate.replay.suites.choice import prepare_suite

__all__ = ["ModelInfo", "Source", "prepare_suite"]
