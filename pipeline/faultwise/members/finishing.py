"""Makes trained layers quick to run."""

import numpy as np

from faultwise.errors import InputError
from faultwise.members.network.compiling import compile_network
from faultwise.members.network.layers import Layers
from faultwise.members.network.outputs import Encoder
from faultwise.members.network.quantizing import in_eight_bits, logits_of
from faultwise.members.network.runtime import CompiledNetwork
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import in_parallel

STRONGEST, CHECKED, WINDOWS = 12, 24, 4  # samples, and windows of each
# How far rounding may move the logits of good parts and of defects, each in its own spread: thresholds lie
# within these groups. A shift changes the share on each side, while scatter mostly swaps parts close to one.
SHIFT, SCATTER = 0.15, 0.35
OF_GAP = 0.2  # Where the groups lie apart, the thresholds lie between them, and this counts as their spread.


def compiled(layers: Layers | None, prepared: PreparedSet, gap: float = 0.0) -> Encoder:
    """In ONNX, so that prediction does not wait for torch. Without `layers`, the frozen trunk alone."""
    samples, features = prepared.samples, prepared.features
    layers = layers or Layers(features.backbone, [], prepared.config.network.head, len(samples.classes))

    def pictures(row: int) -> np.ndarray:
        return prepared.augmentation.pictures(samples[row], row, [0])[0][:WINDOWS]

    rows = np.array(samples.each_class_in_turn())
    groups = [rows[samples.reference[rows] == good][:CHECKED].tolist() for good in (True, False)]
    checks = [list(in_parallel(pictures, group)) for group in groups if group]
    try:
        exact = compile_network(layers, np.concatenate(checks[0][:2]))
    except InputError as error:
        prepared.tracker.note(f"{error} The model will predict in torch, which starts more slowly.")
        return layers
    if not prepared.config.network.int8 or layers.backbone.whole or not layers.members:
        return exact
    peaks = [abs(features.patches(row)).max() for row in range(len(samples))]
    strongest = list(map(pictures, np.argsort(peaks)[-STRONGEST:].tolist()))
    if not (graph := in_eight_bits(exact.graph, strongest + checks[0])):
        return exact
    if not all(agree(exact.graph, graph, group, gap) for group in checks):
        prepared.tracker.note(
            "Rounding to 8 bits would move the scores, so the model will predict more slowly."
        )
        return exact
    rounded = CompiledNetwork(graph, **exact.layers)
    rounded.in_torch = layers
    features.add_rounded(rounded)
    return rounded


def gap_between(logits: np.ndarray, labels: np.ndarray) -> float:
    """From nearly all held-out good parts to the least clear defect, in logits about their mean."""
    margins = (logits[:, 1:].max(1) - logits[:, 0]) / 2
    return float(margins[labels > 0].min() - np.quantile(margins[labels == 0], 0.98))


def agree(exact: bytes, rounded: bytes, checks: list[np.ndarray], gap: float = 0.0) -> bool:
    expected, found = (logits_of(graph, checks).mean(0) for graph in (exact, rounded))
    expected, moves = (one - one.mean(1, keepdims=True) for one in (expected, found - expected))
    spread = max(expected.std(0).mean(), OF_GAP * gap)
    return bool(abs(moves.mean(0)).max() <= SHIFT * spread and moves.std(0).max() <= SCATTER * spread)
