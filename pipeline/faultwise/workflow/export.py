"""A model for the line: every member and the calibration in ONNX, checked against the original."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import requires, version
from itertools import chain
from typing import Any, cast

import numpy as np

from faultwise.dataset.part import MAIN, Part
from faultwise.dataset.samples import Samples
from faultwise.decision.fusion import Fusion
from faultwise.errors import InputError, UnusableSample, reading
from faultwise.input import Input, Scores
from faultwise.members.graph import Graph
from faultwise.members.network.outputs import LOGITS
from faultwise.members.network.runtime import CompiledNetwork, session
from faultwise.model import Model
from faultwise.sensors.prepared import PICTURES, Prepared

EXAMPLES = "examples.npz"  # a few training samples, kept with the model to check its exports on
BATCH, EXAMPLE_BYTES = 16, 2**21
TOLERANCE = 1e-3  # of a probability
FOR_TRAINING = "albumentations huggingface-hub matplotlib mlflow onnx onnxscript optuna scikit-learn "
FOR_TRAINING += "sqlalchemy timm torch torchvision"
Whole = list[Prepared]  # a part: one for each input


@dataclass(frozen=True)
class Exported:
    model: Model
    checked: int  # samples
    difference: float  # the largest, in any probability


def export(model: Model, check: Any) -> Exported:
    parts = _examples(model, check)
    if not (first := next(parts, None)):
        raise InputError("There are no samples to check the export on.")
    exported = replace(
        model, inputs=[_compiled(one, part) for one, part in zip(model.inputs, first, strict=True)]
    )
    graph = evidence_graph(exported, first)
    # The other attachments show training samples, and stay behind.
    exported.attachments = {"requirements.txt": _requirements(), f"evidence-{model.model_id}.onnx": graph}
    exported.card, runtime = model.card.model_copy(update={"exported": True}), session(graph)

    expected, found = [], []
    for part in chain([first], parts):
        expected.append(_scores(model, part))
        found.append(replace(_scores(exported, part), evidence=run_evidence(runtime, exported, part)))
    before, after = model.decide(expected), model.decide(found)
    difference = float(abs(after.probabilities - before.probabilities).max())
    changed = np.count_nonzero((after.decision != before.decision) | (after.label != before.label))
    if changed or not difference <= TOLERANCE:
        raise InputError(
            f"The export disagrees with the original: {changed} of {len(found)} samples are judged "
            f"otherwise, and probabilities differ by up to {difference:.2g}. Nothing was written."
        )
    return Exported(exported, len(found), difference)


def evidence_graph(model: Model, example: Whole) -> bytes:
    """From what the members read to the evidence, in ONNX."""
    graph, outputs, each = Graph(), len(_scores(model, example).evidence), []
    for one, prepared in zip(model.inputs, example, strict=True):
        graph.prefix = one.prefix
        each.append(one.ensemble.export(graph, one.encoded([prepared])[0], outputs))
    output = graph("Identity", _fused(graph, each, model.fusion, len(model.classes)), output="evidence")
    return graph.written(output, [outputs, "samples", len(model.classes)])


def run_evidence(runtime: Any, model: Model, part: Whole) -> np.ndarray:
    """One part's outputs × classes."""
    arrays = {
        one.prefix + name: np.expand_dims(array, int(name == LOGITS))
        for one, prepared in zip(model.inputs, part, strict=True)
        for name, array in one.encoded([prepared])[0].arrays.items()
    }
    return runtime.run(None, {one.name: arrays[one.name] for one in runtime.get_inputs()})[0][:, 0]


def _fused(graph: Graph, each: list[str], fusion: Fusion, classes: int) -> str:
    if not fusion.biases:
        return graph(
            "Sum", *(graph("Mul", one, slope) for one, slope in zip(each, fusion.slopes, strict=True))
        )
    against_good = np.vstack([-np.ones(classes - 1), np.eye(classes - 1)])
    odds = [graph("Unsqueeze", graph("MatMul", one, against_good), [2]) for one in each]
    odds.append(graph("Div", graph("Sum", *odds), float(len(each))))
    scaled = graph("Add", graph("Mul", graph("Concat", *odds, axis=2), np.c_[fusion.slopes]), fusion.biases)
    return graph("Pad", graph("ReduceLogSumExp", scaled, [2], keepdims=0), [0, 0, 1, 0, 0, 0])


def _compiled(one: Input, example: Prepared) -> Input:
    if not one.network or isinstance(one.network, CompiledNetwork):
        return one
    from faultwise.members.network.compiling import compile_network

    return replace(one, network=compile_network(cast(Any, one.network), example.arrays[PICTURES]))


def _scores(model: Model, part: Whole) -> Scores:
    return model.fused([one.scores([prepared])[0] for one, prepared in zip(model.inputs, part, strict=True)])


def pack_examples(model: Model, samples: Samples) -> bytes:
    arrays: dict[str, Any] = {}
    inputs = [(one, samples.of(one.name)) for one in model.inputs]
    for number, row in enumerate(samples.each_class_in_turn()[:BATCH]):
        for one, recorded in inputs:
            own = one.prepare(recorded[row]).arrays
            arrays |= {f"{number}/{one.prefix}{name}": array for name, array in own.items()}
        if number and sum(array.nbytes for array in arrays.values()) > EXAMPLE_BYTES:
            break
    np.savez(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def _examples(model: Model, check: Any) -> Iterator[Whole]:
    if check is not None:
        return (_prepared(model, part) for part in model.parts(check))
    if EXAMPLES not in model.attachments:
        raise InputError("This model holds no samples to check the export on. Name some: --check FILES")
    parts: dict[str, dict[str, dict[str, np.ndarray]]] = {}
    with reading(EXAMPLES):
        for key, array in np.load(io.BytesIO(model.attachments[EXAMPLES]), allow_pickle=False).items():
            number, *source, name = key.split("/")
            parts.setdefault(number, {}).setdefault("/".join(source) or MAIN, {})[name] = array
    usual = [model.indicators.means[0], *[np.empty(0)] * (len(model.inputs) - 1)]
    return (list(map(Prepared, (part[one.name] for one in model.inputs), usual)) for part in parts.values())


def _prepared(model: Model, part: Part) -> Whole:
    try:
        return [one.prepare(one.read(part)) for one in model.inputs]
    except UnusableSample as error:
        raise InputError(f"The export cannot be checked on {part.name}: {error}.") from None


def _requirements() -> bytes:
    names = {re.split(r"[^\w-]", line)[0].lower() for line in requires("faultwise") or () if ";" not in line}
    return "".join(
        f"{name}=={version(name)}\n" for name in sorted(names - set(FOR_TRAINING.split()))
    ).encode()
