"""A model for the line: every member and the calibration in ONNX, checked against the original."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import requires, version
from itertools import chain
from typing import Any

import numpy as np

from faultwise.dataset.part import Part
from faultwise.dataset.samples import Samples
from faultwise.errors import InputError, UnusableSample, reading
from faultwise.members.network.outputs import LOGITS, encoded
from faultwise.members.network.runtime import CompiledNetwork, session
from faultwise.model import Model
from faultwise.parallel import batched
from faultwise.sensors.prepared import PICTURES, Prepared

EXAMPLES = "examples.npz"  # a few training samples, kept with the model to check its exports on
BATCH, EXAMPLE_BYTES = 16, 2**21
TOLERANCE = 1e-3  # of a probability
FOR_TRAINING = "albumentations huggingface-hub matplotlib mlflow onnx onnxscript optuna scikit-learn "
FOR_TRAINING += "sqlalchemy timm torch torchvision"


@dataclass(frozen=True)
class Exported:
    model: Model
    checked: int  # samples
    difference: float  # the largest, in any probability


def export(model: Model, check: Any) -> Exported:
    batches = _batches(model, check)
    if not (first := next(batches, None)):
        raise InputError("There are no samples to check the export on.")
    network: Any = model.network
    if network and not isinstance(network, CompiledNetwork):
        from faultwise.members.network.compiling import compile_network

        network = compile_network(network, first[0].arrays[PICTURES])
    graph = model.ensemble.graph(encoded(network, first[:1])[0])
    # The other attachments show training samples, and stay behind.
    attachments = {"requirements.txt": _requirements(), f"evidence-{model.model_id}.onnx": graph}
    card = model.card.model_copy(update={"exported": True})
    exported, runtime = replace(model, network=network, attachments=attachments, card=card), session(graph)

    expected, found = [], []
    for batch in chain([first], batches):
        expected += model.scores(batch)
        pairs = zip(
            exported.scores(batch), run_evidence(runtime, encoded(network, batch)).swapaxes(0, 1), strict=True
        )
        found += [replace(scores, evidence=evidence) for scores, evidence in pairs]
    before, after = model.decide(expected), model.decide(found)
    difference = float(abs(after.probabilities - before.probabilities).max())
    changed = np.count_nonzero((after.decision != before.decision) | (after.label != before.label))
    if changed or not difference <= TOLERANCE:
        raise InputError(
            f"The export disagrees with the original: {changed} of {len(found)} samples are judged "
            f"otherwise, and probabilities differ by up to {difference:.2g}. Nothing was written."
        )
    return Exported(exported, len(found), difference)


def run_evidence(runtime: Any, batch: Sequence[Prepared]) -> np.ndarray:
    names = [one.name for one in runtime.get_inputs()]
    feeds = ({name: np.expand_dims(one.arrays[name], int(name == LOGITS)) for name in names} for one in batch)
    return np.concatenate([runtime.run(None, feed)[0] for feed in feeds], 1)  # patches differ in number


def pack_examples(model: Model, samples: Samples) -> bytes:
    arrays: dict[str, Any] = {}
    for number, row in enumerate(samples.each_class_in_turn()[:BATCH]):
        arrays |= {f"{number}/{name}": array for name, array in model.prepare(samples[row]).arrays.items()}
        if number and sum(array.nbytes for array in arrays.values()) > EXAMPLE_BYTES:
            break
    np.savez(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def _batches(model: Model, check: Any) -> Iterator[list[Prepared]]:
    if check is not None:
        return batched((_prepared(model, part) for part in model.inputs(check)), BATCH)
    if EXAMPLES not in model.attachments:
        raise InputError("This model holds no samples to check the export on. Name some: --check FILES")
    examples: dict[str, dict[str, np.ndarray]] = {}
    with reading(EXAMPLES):
        for key, array in np.load(io.BytesIO(model.attachments[EXAMPLES]), allow_pickle=False).items():
            number, name = key.split("/")
            examples.setdefault(number, {})[name] = array
    return iter([[Prepared(arrays, model.indicators.means[0]) for arrays in examples.values()]])


def _prepared(model: Model, part: Part) -> Prepared:
    try:
        return model.prepare(model.read(part))
    except UnusableSample as error:
        raise InputError(f"The export cannot be checked on {part.name}: {error}.") from None


def _requirements() -> bytes:
    names = {re.split(r"[^\w-]", line)[0].lower() for line in requires("faultwise") or () if ";" not in line}
    return "".join(
        f"{name}=={version(name)}\n" for name in sorted(names - set(FOR_TRAINING.split()))
    ).encode()
