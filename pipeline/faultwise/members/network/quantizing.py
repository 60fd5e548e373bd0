"""Rewrites a graph so that its convolutions run in 8 bits, without ever clipping.

The first layer stays in float32, since it sees the temperatures themselves. A window that reaches the end of
any 8-bit range is computed again in float32, inside the same graph. ONNX Runtime's quantizer cannot do that.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from faultwise.members.network.runtime import WINDOW_AXES, session
from faultwise.parallel import in_parallel

HEADROOM = 1.25  # more would round more coarsely, and less would compute more windows twice
LARGEST_WEIGHT = 64  # or processors without VNNI overflow


@dataclass(frozen=True)
class Range:
    scale: np.ndarray
    zero: np.ndarray
    means: np.ndarray  # of the channels

    @classmethod
    def of(cls, lows: np.ndarray, highs: np.ndarray, means: np.ndarray) -> "Range":
        low, high = HEADROOM * min(lows.min(), 0), HEADROOM * max(highs.max(), 1e-6)
        scale = np.float32((high - low) / 254)
        return cls(np.array(scale), np.ceil(-low / scale).astype(np.uint8), means.mean(0))


class Writer:
    """Collects nodes, each named by its output, and the constants that they read."""

    def __init__(self, constants: dict[str, np.ndarray], prefix: str) -> None:
        self.constants, self.prefix, self.nodes = constants, prefix, list[onnx.NodeProto]()

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        output = f"{self.prefix}{len(self.nodes)}"
        names = [one if isinstance(one, str) else f"{output}.{i}" for i, one in enumerate(inputs)]
        self.constants |= {
            name: np.asarray(one) for name, one in zip(names, inputs, strict=True) if name is not one
        }
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def copy(self, node: onnx.NodeProto, names: dict[str, str]) -> None:
        """Reads its inputs under their new `names`, and adds its outputs to them."""
        names |= {name: self.prefix + name for name in node.output}
        inputs, outputs = ([names.get(name, name) for name in some] for some in (node.input, node.output))
        self.nodes.append(helper.make_node(node.op_type, inputs, outputs))
        self.nodes[-1].attribute.extend(node.attribute)

    def branch(self, outputs: Iterable[str]) -> onnx.GraphProto:
        declared = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        return helper.make_graph(self.nodes, self.prefix, [], declared)


def in_eight_bits(exact: bytes, batches: list[np.ndarray]) -> bytes | None:
    """Ranges are set on the `batches` of pictures. None if there is no convolution to round."""
    model = onnx.load_from_string(exact)
    graph, constants = model.graph, _constants(model.graph)
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in constants][1:]
    if not convolutions:
        return None
    ranges = _ranges(model, _rounded_tensors(graph, convolutions), batches)
    weights = {node.name: _rounded_weights(node, constants, ranges[node.input[0]]) for node in convolutions}

    main, again = Writer(constants, "int8/"), Writer(constants, "again/")
    outputs, levels = _network(main, graph, "pictures", weights, ranges)
    clipped = _clipped(main, levels)
    redone, _ = _network(again, graph, again("Compress", "pictures", clipped, axis=0), weights, {})
    constants["shift"] = np.zeros((), np.float32)
    _replace_windows(main, clipped, [main("Sub", outputs[0], "shift"), *outputs[1:]], again.branch(redone))
    read = {name for node in main.nodes + again.nodes for name in node.input}
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items() if name in read]
    model.graph.CopyFrom(helper.make_graph(main.nodes, graph.name, graph.input, graph.output, stored))
    # Rounding moves all of an output's logits a little the same way, which would move the thresholds.
    shift = np.median(
        logits_of(model.SerializeToString(), batches) - logits_of(exact, batches), 1, keepdims=True
    )
    slot = next(one for one in model.graph.initializer if one.name == "shift")
    slot.CopyFrom(numpy_helper.from_array(shift, "shift"))
    return model.SerializeToString()


def logits_of(graph: bytes, batches: list[np.ndarray]) -> np.ndarray:
    run = session(graph).run
    return np.concatenate(list(in_parallel(lambda some: run(["logits"], {"pictures": some})[0], batches)), 1)


def _network(
    write: Writer, graph: onnx.GraphProto, pictures: str, weights: dict[str, list], ranges: dict[str, Range]
) -> tuple[list[str], dict[str, Range]]:
    """Copies the graph with rounded weights. Returns its outputs, and the tensors that it rounds."""
    names, levels = {"pictures": pictures}, {}
    for node in (node for node in graph.node if node.output[0] not in write.constants):
        if node.name in weights:
            node.input[1:] = [write("DequantizeLinear", *stored, axis=0) for stored in weights[node.name]]
        write.copy(node, names)
        if span := ranges.get(name := node.output[0]):
            if node.op_type == "MaxPool" and node.input[0] not in ranges:
                # Changes no result, but keeps the runtime from pooling in a slow 8-bit layout.
                names[name] = write("Min", names[name], np.float32(255 * span.scale))
            levels[rounded := write("QuantizeLinear", names[name], span.scale, span.zero)] = span
            names[name] = write("DequantizeLinear", rounded, span.scale, span.zero)
    return [names[output.name] for output in graph.output], levels


def _clipped(write: Writer, levels: dict[str, Range]) -> str:
    """For each window, whether any tensor reaches the top of its range, or a bottom that lies below zero."""

    def reaches(extreme: str, end: int, names: list[str]) -> str:
        each = write("Concat", *(write(extreme, name, [1, 2, 3]) for name in names), axis=1)
        return write("Equal", write(extreme, each, [1, 2, 3], keepdims=0), np.uint8(end))

    top, signed = reaches("ReduceMax", 255, list(levels)), [name for name in levels if levels[name].zero]
    return write("Or", top, reaches("ReduceMin", 0, signed)) if signed else top


def _replace_windows(write: Writer, clipped: str, outputs: list[str], again: onnx.GraphProto) -> None:
    """Writes the graph's outputs, with the clipped windows' entries from the branch `again`."""
    names = list(WINDOW_AXES)[: len(outputs)]
    rows, axes = write("Transpose", write("NonZero", clipped)), [WINDOW_AXES[name] for name in names]
    # Convolutions refuse an empty batch, so without a clipped window these empty selections stand in.
    empty = [write("Compress", name, clipped, axis=axis) for name, axis in zip(outputs, axes, strict=True)]
    skip, redone = Writer({}, "skip/"), [f"{name} again" for name in names]
    skipped = skip.branch([skip("Identity", name) for name in empty])
    needed = write("Greater", write("Size", rows), np.int64(0))
    write.nodes.append(helper.make_node("If", [needed], redone, then_branch=again, else_branch=skipped))
    for name, axis, *both in zip(names, axes, outputs, redone, strict=True):
        order = [axis, 1 - axis, 2]
        every, own = (write("Transpose", one, perm=order) for one in both)
        merged = write("ScatterND", every, rows, own)
        write.nodes.append(helper.make_node("Transpose", [merged], [name], perm=order))


def _constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    """By name. The exporter writes equal ones once, and the others as their copies."""
    constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    copies = [node for node in graph.node if node.op_type == "Identity" and node.input[0] in constants]
    return constants | {node.output[0]: constants[node.input[0]] for node in copies}


def _rounded_tensors(graph: onnx.GraphProto, convolutions: list[onnx.NodeProto]) -> list[str]:
    """Those into and out of the convolutions, and out of the sums and the pooling between them."""
    readers: dict[str, list[onnx.NodeProto]] = {}
    for node in graph.node:
        for name in node.input:
            readers.setdefault(name, []).append(node)
    names = {node.input[0] for node in convolutions}
    for node in graph.node:
        if node in convolutions or (node.op_type in ("Add", "MaxPool") and names >= set(node.input)):
            after = readers.get(node.output[0], [])
            # A range that starts at zero does a ReLU's work.
            names.add((after[0] if [one.op_type for one in after] == ["Relu"] else node).output[0])
    return sorted(names)


def _ranges(model: onnx.ModelProto, names: list[str], batches: list[np.ndarray]) -> dict[str, Range]:
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    run = session(model.SerializeToString()).run
    del model.graph.output[-len(names) :]

    def measure(pictures: np.ndarray) -> list[tuple]:
        return [(one.min(), one.max(), one.mean((0, 2, 3))) for one in run(names, {"pictures": pictures})]

    each = zip(names, zip(*in_parallel(measure, batches), strict=True), strict=True)
    return {name: Range.of(*map(np.array, zip(*seen, strict=True))) for name, seen in each}


def _rounded_weights(
    node: onnx.NodeProto, constants: dict[str, np.ndarray], inputs: Range
) -> list[list[str]]:
    """Adds a convolution's weights and its bias to the constants, each as whole numbers, scales and zeros."""
    weights = constants[node.input[1]]
    bias = constants[node.input[2]] if len(node.input) > 2 else np.zeros(len(weights))
    # The floor keeps the bias of a channel without weights within 32 bits.
    scales = np.maximum(
        abs(weights).max((1, 2, 3)) / LARGEST_WEIGHT, (abs(bias) + 1e-6) / inputs.scale / 2**30
    )
    scales = scales.astype(np.float32)
    levels = np.round(weights / scales[:, None, None, None])
    # What rounding the weights adds to a channel on average is taken off its bias.
    errors = (levels * scales[:, None, None, None] - weights).sum((2, 3))
    means = inputs.means.reshape(-1, weights.shape[1])  # by group
    bias = bias - (errors * means.repeat(len(weights) // len(means), 0)).sum(1)
    steps = scales * inputs.scale
    parts = [levels.astype(np.int8), scales, np.zeros(len(scales), np.int8)]
    parts += [np.round(bias / steps).astype(np.int32), steps, np.zeros(len(steps), np.int32)]
    names = [f"{node.name}/{number}" for number in range(len(parts))]
    constants.update(zip(names, parts, strict=True))
    return [names[:3], names[3:]]
