"""A small builder of ONNX graphs, in which members write themselves for other runtimes."""

from typing import Any

import numpy as np

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8  # that of those operator sets, so that older runtimes open the file
DOUBLE = 11  # ONNX's number for the type


class Graph:
    def __init__(self) -> None:
        import onnx  # a machine that only predicts does without it

        self.onnx: Any = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self.prefix = ""  # of the names of the inputs that are added next

    def input(self, name: str, shape: list[int | str], kind: type = np.float32) -> str:
        name = self.prefix + name
        number = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self.inputs[name] = self.onnx.helper.make_tensor_value_info(name, number, shape)
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node, and returns its first output's name. An input is such a name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = attributes.pop("output", f"{operator}.{len(self.nodes)}")
        unread = [f"{output}.{number}" for number in range(1, attributes.pop("outputs", 1))]
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output, *unread], **attributes))
        return output

    def highest(self, values: str, source: str, *rest: int) -> str:
        """Among each sample's windows or frames, which follow each other on the second axis."""
        shape = self("Concat", [0], self("Shape", source, end=1), [-1, *rest], axis=0)
        return self("ReduceMax", self("Reshape", values, shape), [2], keepdims=0)

    def written(self, output: str, shape: list[int | str]) -> bytes:
        helper = self.onnx.helper
        outputs = [helper.make_tensor_value_info(output, DOUBLE, shape)]
        graph = helper.make_graph(self.nodes, output, list(self.inputs.values()), outputs, self.constants)
        opsets = [helper.make_opsetid(*pair) for pair in OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"constant.{len(self.constants)}"))
        return self.constants[-1].name
