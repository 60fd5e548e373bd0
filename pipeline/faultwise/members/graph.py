"""Writes the descriptor members and the calibration in ONNX's operators."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from faultwise.members.linear import REACH, Linear
from faultwise.members.trees import FLOOR, Forests
from faultwise.model import Model

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8  # that of those operator sets, so that older runtimes open the file


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node, and returns its output's name. An input is such a name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = attributes.pop("output", f"{operator}.{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant.{len(self.constants)}"))
        return self.constants[-1].name


def evidence_graph(model: Model, answers: int) -> bytes:
    """From the network's logits and the descriptors to calibrated evidence, as `Model.weigh` computes it."""
    node, classes = _Builder(), len(model.classes)
    shape = [answers, "samples", classes]
    inputs = {"network": helper.make_tensor_value_info("network", TensorProto.DOUBLE, shape)}
    network_weight, *weights = model.calibration.weights
    terms = [node("Mul", "network", network_weight)]
    for committee, weight in zip(model.committees, weights, strict=True):
        family, width = committee.descriptors, len(committee.usual)
        inputs[family] = helper.make_tensor_value_info(family, TensorProto.FLOAT, ["samples", width])
        logits, members = WRITERS[type(committee)](node, committee)
        for_each_draw = node("Gather", logits, np.arange(members).repeat(answers // members), axis=0)
        terms.append(node("Mul", for_each_draw, weight))
    node("Sum", *terms, model.calibration.bias, output="evidence")
    outputs = [helper.make_tensor_value_info("evidence", TensorProto.DOUBLE, shape)]
    graph = helper.make_graph(node.nodes, "evidence", list(inputs.values()), outputs, node.constants)
    opsets = [helper.make_opsetid(*pair) for pair in OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def _linear(node: _Builder, linear: Linear) -> tuple[str, int]:
    rows = node("Cast", linear.descriptors, to=TensorProto.DOUBLE)
    standard = node("Clip", node("Div", node("Sub", rows, linear.centre), linear.spread), -REACH, REACH)
    return node("Add", node("MatMul", standard, linear.weights), linear.bias), len(linear.weights)


def _forests(node: _Builder, forests: Forests) -> tuple[str, int]:
    (members, trees), classes, roots = forests.roots.shape, forests.shares.shape[1], forests.roots.ravel()
    every = np.arange(len(forests.feature))
    tree, is_leaf = np.searchsorted(roots, every, "right") - 1, forests.children[:, 0] == every
    # Rounded down, a threshold splits float32 values exactly as before.
    threshold = forests.threshold.astype(np.float32)
    threshold = np.where(
        threshold > forests.threshold, np.nextafter(threshold, np.float32("-inf")), threshold
    )
    leaf, label = np.nonzero(forests.shares * is_leaf[:, None])
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": every - roots[tree],
        "nodes_featureids": forests.feature,
        "nodes_values": threshold,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": forests.children[:, 0] - roots[tree],
        "nodes_falsenodeids": forests.children[:, 1] - roots[tree],
        "target_treeids": tree[leaf],
        "target_nodeids": leaf - roots[tree[leaf]],
        "target_ids": tree[leaf] // trees * classes + label,
        "target_weights": forests.shares[leaf, label],
    }
    attributes = {name: array.tolist() for name, array in lists.items()}
    sums = node(
        "TreeEnsembleRegressor",
        forests.descriptors,
        domain="ai.onnx.ml",
        n_targets=members * classes,
        **attributes,
    )
    votes = node("Div", node("Cast", sums, to=TensorProto.DOUBLE), float(trees))
    logits = node("Reshape", node("Log", node("Add", votes, FLOOR)), [-1, members, classes])
    return node("Transpose", logits, perm=[1, 0, 2]), members


WRITERS: dict[type, Any] = {Linear: _linear, Forests: _forests}
