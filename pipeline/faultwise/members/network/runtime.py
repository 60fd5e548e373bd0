"""Runs ONNX graphs. Unlike torch, the runtime starts in milliseconds."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from faultwise.errors import InputError

CHUNK_VALUES = 2**16  # pictures go through in chunks that stay in one core's cache
MOST_THREADS = 8  # each holds a picture's activations, and reading the files would not keep up with more


def thread_count() -> int:
    """Ray, like other schedulers, states a worker's share of the cores in OMP_NUM_THREADS."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return int(stated) if stated.isdigit() and int(stated) else min(os.cpu_count() or 1, MOST_THREADS)


def session(graph: bytes) -> Any:
    """On one thread: these graphs are too small to share out, so their inputs are."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class CompiledNetwork:
    """The network as an ONNX graph. Its layers wait as arrays until a heatmap needs their gradients."""

    def __init__(self, graph: bytes, **layers: Any) -> None:
        self.graph, self.layers = graph, layers

    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step, run = max(1, CHUNK_VALUES // pictures[0].size), self._session.run
        feeds = [{"pictures": pictures[start : start + step]} for start in range(0, len(pictures), step)]
        with ThreadPoolExecutor(thread_count()) as pool:
            logits, patches = zip(*pool.map(lambda feed: run(None, feed), feeds), strict=True)
        return np.concatenate(logits, 1), np.concatenate(patches)

    def evidence_maps(
        self, pictures: np.ndarray, target: np.ndarray, chosen: slice
    ) -> tuple[np.ndarray, float]:
        return self.in_torch.evidence_maps(pictures, target, chosen)

    @cached_property
    def in_torch(self) -> Any:
        try:
            from faultwise.members.network.layers import Network
        except ImportError as error:
            raise InputError(f"Heatmaps and --torch need {error.name}, which is not installed.") from None
        return Network.restore(**self.layers)

    @property
    def int8(self) -> bool:
        return b"QuantizeLinear" in self.graph

    def state(self) -> dict[str, Any]:
        return {"graph": self.graph, **self.layers}

    @cached_property
    def _session(self) -> Any:
        return session(self.graph)


class CompiledEvidence:
    """The descriptor members and the calibration as an ONNX graph, which `faultwise export` writes."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph

    def __call__(self, network: np.ndarray, descriptors: dict[str, np.ndarray]) -> np.ndarray:
        inputs = {"network": network} | descriptors
        return self._session.run(None, {one.name: inputs[one.name] for one in self._session.get_inputs()})[0]

    def state(self) -> dict[str, Any]:
        return {"graph": self.graph}

    @cached_property
    def _session(self) -> Any:
        return session(self.graph)
