"""A small builder of ONNX graphs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, helper, numpy_helper

import boostgate

ML_DOMAIN = "ai.onnx.ml"

_OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10


class Graph:
    """Values are known by their names. An operand that is not a name becomes a constant."""

    def __init__(self, reserved_names: Collection[str]) -> None:
        self._taken = set(reserved_names)
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._constants: list[Any] = []

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._inputs.append(_matrix_info(name, dtype, width))
        return name

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply an operator, and return the name of its first result."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        results = [self.fresh_name(operator) for _ in range(2 if operator in ("TopK", "StringSplit") else 1)]
        tensors = {k: numpy_helper.from_array(v) for k, v in attributes.items() if isinstance(v, np.ndarray)}
        self._nodes.append(helper.make_node(operator, names, results, **attributes | tensors))
        return results[0]

    def cast(self, value: str | np.ndarray, dtype: Any) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, matrix: str, positions: Sequence[int] | np.ndarray) -> str:
        return self.add("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def fresh_name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name += f"_{len(self._taken)}"
        self._taken.add(name)
        return name

    def finish(self, result: str, name: str, width: int) -> ModelProto:
        name = self.fresh_name(name)
        nodes = [*self._nodes, helper.make_node("Identity", [result], [name])]
        outputs = [_matrix_info(name, np.float64, width)]
        return helper.make_model(
            helper.make_graph(nodes, "boostgate", self._inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="boostgate",
            producer_version=boostgate.__version__,
        )

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), self.fresh_name("constant")))
        return self._constants[-1].name


def _matrix_info(name: str, dtype: Any, width: int) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", width]
    )
