"""Export to ONNX, for serving without Python or Numba."""

from boostgate.errors import import_extra

import_extra("onnx", "onnx")

from boostgate.export.onnx.exporter import export  # noqa: E402

__all__ = ["export"]
