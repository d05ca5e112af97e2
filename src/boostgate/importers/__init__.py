"""Readers of other libraries' model files."""

from boostgate.importers.any_file import open_model

__all__ = ["open_model"]
