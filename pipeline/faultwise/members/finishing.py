"""Makes trained layers quick to run."""

import numpy as np

from faultwise.errors import InputError
from faultwise.members.network.compiling import compile_network
from faultwise.members.network.layers import Layers
from faultwise.members.network.outputs import Encoder
from faultwise.members.network.quantizing import quantized
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import batched

STRONGEST, CHECKED, WINDOWS = 12, 48, 4  # samples, and windows of each


def compiled(layers: Layers, prepared: PreparedSet) -> Encoder:
    """In ONNX, so that prediction does not wait for torch."""
    samples = prepared.samples

    def pictures(rows: list[int]) -> np.ndarray:
        return np.concatenate(
            [prepared.augmentation.pictures(samples[row], row, [0])[0][:WINDOWS] for row in rows]
        )

    checks = list(map(pictures, batched(samples.each_class_in_turn()[:CHECKED], 8)))
    try:
        graph = compile_network(layers, checks[0])
    except InputError as error:
        prepared.tracker.note(f"{error} The model will predict in torch, which starts more slowly.")
        return layers
    if prepared.config.network.int8 and not layers.backbone.whole:
        peaks = [abs(prepared.features.patches(row)).max() for row in range(len(samples))]
        return quantized(graph, pictures(np.argsort(peaks)[-STRONGEST:].tolist()), checks) or graph
    return graph
