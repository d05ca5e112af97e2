"""The one table reader, which the library, the commands and the gate share."""

from boostgate.data.io.opening import open_table, read_table
from boostgate.data.io.options import ReadOptions

__all__ = ["ReadOptions", "open_table", "read_table"]
