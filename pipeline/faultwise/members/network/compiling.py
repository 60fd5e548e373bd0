"""Turns the trained network into an ONNX graph, and checks that it still gives the same outputs."""

import copy
import io
import warnings

import numpy as np
import torch

from faultwise.errors import InputError
from faultwise.members.network.head import FoldedSpotPool, SpotPool
from faultwise.members.network.layers import Layers
from faultwise.members.network.runtime import WINDOW_AXES, CompiledNetwork

OPSET = 18
TOLERANCE = 1e-3  # of an output's range


def compile_network(network: Layers, pictures: np.ndarray) -> CompiledNetwork:
    """`pictures` are those of real samples."""
    graph, example = io.BytesIO(), torch.from_numpy(pictures[:1]).to(next(network.parameters()).device)
    pictures = np.concatenate([pictures[:1], pictures])  # more than were traced, so that a fixed size shows
    axes = dict(list(WINDOW_AXES.items())[: 2 + network.locates])
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # The newer exporter needs one more package, and adds 2 s to every training: see docs/method.md.
            torch.onnx.export(
                _folded(network),
                (example,),
                graph,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=["pictures"],
                output_names=list(axes),
                dynamic_axes={name: {axis: "windows"} for name, axis in (axes | {"pictures": 0}).items()},
            )
        compiled = CompiledNetwork(graph.getvalue(), **network.state())
        outputs = compiled.run(pictures)
    except Exception as error:  # the tracer and the runtime each have their own kinds
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{network.cut.architecture} cannot be written as ONNX ({cause}).") from error
    for found, expected in zip(outputs, network.run(pictures), strict=True):
        allowed = TOLERANCE * (1 + np.ptp(np.append(expected, 0)))
        if found.shape != expected.shape or not np.allclose(found, expected, rtol=0, atol=allowed):
            raise InputError(f"{network.cut.architecture} gives other outputs as ONNX than in torch.")
    compiled.in_torch = network
    return compiled


def _folded(network: Layers) -> Layers:
    folded = copy.deepcopy(network)
    for member in folded.members:
        if isinstance(member.pool, SpotPool):
            member.pool = FoldedSpotPool(member.pool)
    return folded.eval()
