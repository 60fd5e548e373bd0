"""Where the evidence for a fault lies, and which members supplied it."""

from dataclasses import dataclass

import numpy as np

from faultwise.formats.reading import Sample
from faultwise.model import Model

NAMED = 3  # descriptors


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray  # over the frame's pixels or the recording's samples: evidence above its median
    descriptor_share: float  # of the evidence, for or against
    descriptors: list[str]  # those that weigh most


def explain(model: Model, sample: Sample, label: int, member: int | None = None) -> Explanation:
    """`label` is the best guess. One `member` alone explains a training sample that it held out."""
    count = len(model.classes)
    target = np.eye(count)[label] - 1 / count
    if model.classes.has_good:  # this fault against good or, for a good part, any fault
        target = (np.eye(count)[label] if label else np.r_[0, np.full(count - 1, 1 / (count - 1))]) - np.eye(
            count
        )[0]
    members, with_snapshots = (
        slice(None) if member is None else slice(member * each, (member + 1) * each)
        for each in (1, model.about["config"]["ensemble"]["snapshots"])
    )
    pictures, rows = model.preparation.pictures(sample), model.preparation.descriptors(sample)
    maps, margin = model.in_torch().network.evidence_maps(pictures, target, with_snapshots)
    heat = model.preparation.on_sample(maps, sample)

    network_weight, *weights = model.calibration.weights
    effects: dict[str, float] = {}
    margins = []
    for committee, weight in zip(model.committees, weights, strict=True):
        family = committee.descriptors
        names, groups = np.unique(
            model.preparation.descriptor_names(family, len(rows[family])), return_inverse=True
        )
        # What the members would say if each descriptor in turn had its usual value.
        swapped = np.where(groups == np.arange(-1, len(names))[:, None], committee.usual, rows[family])
        said = weight * committee.logits(swapped, members).mean(0) @ target
        margins.append(said[0])
        for name, effect in zip(names.tolist(), said[0] - said[1:], strict=True):
            effects[name] = effects.get(name, 0) + effect
    theirs = abs(sum(margins))
    strongest = sorted(effects, key=lambda name: -abs(effects[name]))[:NAMED]
    return Explanation(
        heat - np.median(heat), theirs / (theirs + abs(network_weight * margin) + 1e-9), strongest
    )
