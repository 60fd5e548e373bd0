"""Puts the members' convolutions into 8 bits, where their answers hold.

The trunk stays in float32: it sees the temperatures themselves, and novelty needs its output unclipped.
"""

import logging
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from faultwise.members.network.runtime import CompiledNetwork

MEMBERS = "/members."  # how the exporter names their nodes
OPERATORS = ["Conv", "Add", "Relu"]
HEADROOM = 2  # times the strongest training pictures, so that a worse defect is not clipped
TOLERANCE = 0.1  # for the worst sample, in spreads between samples. Another seed moves a typical one as far.


def quantized(
    network: CompiledNetwork, strongest: np.ndarray, checks: list[np.ndarray]
) -> CompiledNetwork | None:
    """Ranges are set on the pictures `strongest`. None if there is nothing to gain, or if `checks` move."""
    logging.disable(logging.WARNING)  # the quantizer recommends a preprocessing that the exporter has done
    try:
        graph = _rewritten(network.graph, strongest)
        rounded = CompiledNetwork(graph, **network.layers)
        rounded.in_torch = network.in_torch
        return rounded if graph and _agree(network, rounded, checks) else None
    except Exception:  # an operator that it cannot handle costs speed, and not the training
        return None
    finally:
        logging.disable(logging.NOTSET)


def _rewritten(exact: bytes, strongest: np.ndarray) -> bytes:
    model = onnx.load_from_string(exact)
    nodes = [node for node in model.graph.node if node.op_type in OPERATORS and _in_tuned_blocks(node.name)]
    if not any(node.op_type == "Conv" for node in nodes):
        return b""
    shared = {node.name: list(node.input) for node in model.graph.node if not node.name.startswith(MEMBERS)}
    feeds = ({"pictures": gain * picture[None]} for picture in strongest for gain in (1, HEADROOM))
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            model,
            path := Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            QuantFormat.QDQ,
            OPERATORS,
            per_channel=True,
            reduce_range=True,  # or processors without VNNI overflow
            activation_type=QuantType.QUInt8,
            nodes_to_quantize=[node.name for node in nodes],
        )
        model = onnx.load(path)
    for node in model.graph.node:  # it has also rounded what the trunk hands on as patches
        node.input[:] = shared.get(node.name, list(node.input))
    return model.SerializeToString()


def _in_tuned_blocks(name: str) -> bool:
    return name.startswith(MEMBERS) and "/blocks" in name


def _agree(exact: CompiledNetwork, rounded: CompiledNetwork, checks: list[np.ndarray]) -> bool:
    logits = []
    for pictures in checks:
        (expected, patches), (found, same_patches) = exact.run(pictures), rounded.run(pictures)
        if not np.allclose(patches, same_patches, rtol=1e-4, atol=1e-4):
            return False
        logits.append([expected.mean(0), found.mean(0)])
    expected, found = (one - one.mean(1, keepdims=True) for one in np.concatenate(logits, 1))
    return bool(abs(found - expected).max() <= TOLERANCE * expected.std(0).mean())
