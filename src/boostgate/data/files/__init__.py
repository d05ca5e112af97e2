"""The one way in for files, which the library, the commands and the gate share."""

from boostgate.data.files.options import ReadOptions
from boostgate.data.files.tables import open_table, read_batches, read_table

__all__ = ["ReadOptions", "open_table", "read_batches", "read_table"]
