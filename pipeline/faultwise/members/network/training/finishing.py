"""Makes a trained model quick to run."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from faultwise.dataset.samples import Samples
from faultwise.errors import InputError
from faultwise.members.network.compiling import compile_network
from faultwise.members.network.layers import Network
from faultwise.members.network.quantizing import quantized
from faultwise.members.network.training.features import Features
from faultwise.model import Model
from faultwise.sensors.prepared import Prepared
from faultwise.streams import batched
from faultwise.tracker import Tracker

EXAMPLES, EXAMPLE_BYTES = 16, 2**21
STRONGEST, CHECKED, WINDOWS = 12, 48, 4  # samples, and windows of each


def choose_examples(model: Model, samples: Samples) -> list[Prepared]:
    examples: list[Prepared] = []
    for row in _each_class_in_turn(samples)[:EXAMPLES]:
        examples.append(model.prepare(samples[row]))
        if len(examples) > 1 and sum(one.pictures.nbytes for one in examples) > EXAMPLE_BYTES:
            break
    return examples


def compiled(model: Model, network: Network, features: Features, int8: bool, tracker: Tracker) -> Model:
    """The model with its network in ONNX, so that prediction does not wait for torch."""
    samples = features.samples

    def pictures(rows: list[int]) -> np.ndarray:
        return np.concatenate([model.preparation.pictures(samples[row])[:WINDOWS] for row in rows])

    checks = list(map(pictures, batched(_each_class_in_turn(samples)[:CHECKED], 8)))
    try:
        graph = compile_network(network, checks[0])
    except InputError as error:
        tracker.note(f"{error} The model will predict in torch, which starts more slowly.")
        return model
    if int8 and not network.backbone.whole:
        peaks = [abs(features.patches(row)).max() for row in range(len(samples))]
        graph = quantized(graph, pictures(np.argsort(peaks)[-STRONGEST:].tolist()), checks) or graph
    return replace(model, network=graph)


def _each_class_in_turn(samples: Samples) -> list[int]:
    by_class = [np.flatnonzero(samples.labels == label).tolist() for label in range(len(samples.classes))]
    return [row for turn in zip_longest(*by_class) for row in turn if row is not None]
