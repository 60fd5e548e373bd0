"""A model for the line: every member and the calibration in ONNX, checked against the original."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np

from faultwise.errors import InputError, UnusableSample, reading
from faultwise.formats.reading import Source, read
from faultwise.members.graph import evidence_graph
from faultwise.members.network.runtime import CompiledEvidence, CompiledNetwork
from faultwise.model import Model
from faultwise.sensors.prepared import EXAMPLES, Prepared, unpack_examples
from faultwise.streams import batched

BATCH = 16
TOLERANCE = 1e-3  # of a probability
# All that predicting and serving import, for a machine without torch.
PACKAGES = (
    "charset-normalizer fastapi filelock h5py imagecodecs jinja2 numpy onnxruntime opencv-python-headless "
    "pandas pillow pyarrow pydantic pymatreader python-calamine python-multipart pyyaml rich "
    "safetensors scipy soundfile threadpoolctl tifffile typer uvicorn"
)


@dataclass(frozen=True)
class Exported:
    model: Model
    checked: int  # samples
    difference: float  # the largest, in any probability


def export(model: Model, check: Any) -> Exported:
    original, batches = replace(model, evidence=None), _batches(model, check)
    if not (first := next(batches, None)):
        raise InputError("There are no samples to check the export on.")
    network: Any = model.network
    if not isinstance(network, CompiledNetwork):
        from faultwise.members.network.compiling import compile_network

        network = compile_network(network, first[0].pictures)
    answers = len(network.run(first[0].pictures[:1])[0])
    # The other attachments show training samples, and stay behind.
    listed = "".join(f"{name}=={version(name)}\n" for name in PACKAGES.split())
    attachments = {"requirements.txt": listed.encode()}
    evidence = CompiledEvidence(evidence_graph(model, answers))
    exported = replace(model, network=network, evidence=evidence, attachments=attachments)

    pairs = [
        (original.score_prepared(batch), exported.score_prepared(batch)) for batch in chain([first], batches)
    ]
    expected, found = map(model.decide, zip(*pairs, strict=True))
    difference = float(abs(found.probabilities - expected.probabilities).max())
    changed = np.count_nonzero((found.decision != expected.decision) | (found.label != expected.label))
    if changed or not difference <= TOLERANCE:
        raise InputError(
            f"The export disagrees with the original: {changed} of {len(found.label)} samples are judged "
            f"otherwise, and probabilities differ by up to {difference:.2g}. Nothing was written."
        )
    return Exported(exported, len(found.label), difference)


def _batches(model: Model, check: Any) -> Iterator[list[Prepared]]:
    if check is None:
        if EXAMPLES not in model.attachments:
            raise InputError("This model holds no samples to check the export on. Name some: --check FILES")
        with reading(EXAMPLES):
            return iter([unpack_examples(model.attachments[EXAMPLES])])
    return batched((_prepared(model, part.name, part.source) for part in model.inputs(check)), BATCH)


def _prepared(model: Model, name: str, source: Source) -> Prepared:
    try:
        return model.prepare(read(source, model.reading_of(source)))
    except UnusableSample as error:
        raise InputError(f"The export cannot be checked on {name}: {error}.") from None
