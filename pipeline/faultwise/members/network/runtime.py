"""Runs ONNX graphs. Unlike torch, the runtime starts in milliseconds."""

from functools import cached_property
from typing import Any

import numpy as np

from faultwise.errors import InputError

CHUNK_VALUES = 2**16  # pictures go through in chunks that stay in one core's cache
WINDOW_AXES = {"logits": 1, "patches": 0, "maps": 0}  # of a graph's outputs, in their order


def session(graph: bytes) -> Any:
    """On one thread: these graphs are too small to share out, so their inputs are."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class CompiledNetwork:
    """The network as an ONNX graph. Its layers wait as arrays until torch needs them."""

    def __init__(self, graph: bytes, **layers: Any) -> None:
        self.graph, self.layers = graph, layers

    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, ...]:
        step, run = max(1, CHUNK_VALUES // pictures[0].size), self._session.run
        feeds = [{"pictures": pictures[start : start + step]} for start in range(0, len(pictures), step)]
        logits, *others = zip(*(run(None, feed) for feed in feeds), strict=True)
        return np.concatenate(logits, 1), *map(np.concatenate, others)

    @cached_property
    def in_torch(self) -> Any:
        try:
            from faultwise.members.network.layers import Layers
        except ImportError as error:
            raise InputError(f"--torch needs {error.name}, which is not installed.") from None
        return Layers.restore(**self.layers)

    @property
    def int8(self) -> bool:
        return b"QuantizeLinear" in self.graph

    def state(self) -> dict[str, Any]:
        return {"graph": self.graph, **self.layers}

    @cached_property
    def _session(self) -> Any:
        return session(self.graph)
