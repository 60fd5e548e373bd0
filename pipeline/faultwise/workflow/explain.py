"""Where the evidence for a fault lies, and which members supplied it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.formats.reading import Sample
from faultwise.members.interface import EVERY_FOLD
from faultwise.members.network.outputs import LOGITS
from faultwise.model import Model
from faultwise.sensors.prepared import PICTURES

NAMED = 3  # descriptors


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray  # over the frame's pixels or the recording's samples: evidence above its median
    descriptor_share: float  # of the evidence, for or against
    descriptors: list[str]  # those that weigh most


def explain(model: Model, sample: Sample, label: int, fold: int | None = None) -> Explanation:
    """`label` is the best guess. One `fold` alone explains a training sample that it held out."""
    count, folds = len(model.classes), EVERY_FOLD if fold is None else slice(fold, fold + 1)
    target = np.eye(count)[label] - 1 / count
    if model.classes.has_good:  # this fault against good or, for a good part, any fault
        target = np.eye(count)[label] if label else np.r_[0, np.full(count - 1, 1 / (count - 1))]
        target -= np.eye(count)[0]
    arrays, layers = model.prepare(sample).arrays, model.in_torch().network
    maps, margin = (
        abs(arrays[PICTURES]).mean(1),
        0.0,
    )  # without a network, the departure from the usual picture
    if layers and layers.members:  # type: ignore[attr-defined]
        each = model.card.config.ensemble.snapshots
        heads = folds if fold is None else slice(fold * each, (fold + 1) * each)
        maps, margin = layers.evidence_maps(arrays[PICTURES], target, heads)  # type: ignore[attr-defined]
    heat = model.preparation.on_sample(maps, sample)

    effects: dict[str, float] = {}
    theirs = networks = 0.0
    member: Any
    for member, weight in zip(model.ensemble.members, model.ensemble.calibration.weights, strict=True):
        if member.reads == LOGITS:
            networks = weight * margin
        if not weight or member.reads not in model.preparation.families:
            continue
        row = arrays[member.reads]
        names, groups = np.unique(
            model.preparation.descriptor_names(member.reads, len(row)), return_inverse=True
        )
        # What the members would say if each descriptor in turn had its usual value.
        swapped = np.where(groups == np.arange(-1, len(names))[:, None], member.usual, row)
        said = weight * member.logits(swapped, folds).mean(0) @ target
        theirs += said[0]
        for name, effect in zip(names.tolist(), said[0] - said[1:], strict=True):
            effects[name] = effects.get(name, 0) + effect
    strongest = sorted(effects, key=lambda name: -abs(effects[name]))[:NAMED]
    return Explanation(heat - np.median(heat), abs(theirs) / (abs(theirs) + abs(networks) + 1e-9), strongest)
