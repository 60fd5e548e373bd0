"""Where the evidence for a fault lies, and which members supplied it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.formats.reading import Sample
from faultwise.input import Input
from faultwise.members.heat import heat_of
from faultwise.members.interface import EVERY_FOLD
from faultwise.members.network.outputs import MAPS
from faultwise.model import Model
from faultwise.sensors.prepared import FRAMES, PICTURES, Prepared

NAMED = 3  # descriptors


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray | None  # over the frame or along the recording: 0 is like good parts, 1 clearly faulty
    descriptor_share: float  # of the evidence, for or against
    descriptors: list[str]  # those that weigh most, if descriptors supply most of it
    shown: Sample  # what the heat lies over: of a sequence, the frame with the evidence
    frame: int | None  # its index


def explain(model: Model, source: Input, sample: Sample, label: int, fold: int | None = None) -> Explanation:
    """`label` is the best guess. One `fold` alone explains a training sample that it held out."""
    count, folds = len(model.classes), EVERY_FOLD if fold is None else slice(fold, fold + 1)
    target = np.eye(count)[label] - 1 / count
    if model.classes.has_good:  # this fault against good or, for a good part, any fault
        target = np.eye(count)[label] if label else np.r_[0, np.full(count - 1, 1 / (count - 1))]
        target -= np.eye(count)[0]
    part, preparation = source.encoded([source.prepare(sample)])[0], source.preparation
    frame, seen, shown = source.strongest(part, sample, folds)
    found = heat_of(source.ensemble.members, by_fold(model, source, seen, fold))
    heat = preparation.on_sample(found.pixels(preparation.picture_shape), shown) if found else None

    def said(member: Any, weight: float, rows: np.ndarray) -> np.ndarray:
        return weight * member.logits(rows, folds).mean(0) @ target

    weighted = zip(source.ensemble.members, source.ensemble.calibration.weights, strict=True)
    each: list[Any] = [(one, w, said(one, w, part.arrays[one.reads][None])[0]) for one, w in weighted if w]
    theirs = [one for one in each if one[0].reads in (*preparation.families, FRAMES)]
    evidence, total = (sum(one[2] for one in some) for some in (theirs, each))
    share = abs(evidence) / (abs(evidence) + abs(total - evidence) + 1e-9)
    effects: dict[str, float] = {}
    for member, weight, _ in theirs if share > 0.5 else ():
        array = (seen if member.reads == FRAMES else part).arrays[member.reads]
        row, own = array.ravel(), said(member, weight, array[None])[0]
        names, groups = np.unique(preparation.descriptor_names(member.reads, len(row)), return_inverse=True)
        # What the member would say if each descriptor in turn had its usual value.
        swapped = np.where(groups == np.arange(len(names))[:, None], member.usual, row).reshape(
            -1, *array.shape
        )
        for name, effect in zip(names.tolist(), own - said(member, weight, swapped), strict=True):
            effects[name] = effects.get(name, 0) + effect
    return Explanation(
        heat, share, sorted(effects, key=lambda name: -abs(effects[name]))[:NAMED], shown, frame
    )


def by_fold(model: Model, source: Input, part: Prepared, fold: int | None) -> Prepared:
    """With that fold's own map, through torch, in place of that of all folds."""
    if fold is None or MAPS not in part.arrays:
        return part
    layers: Any = source.in_torch(model.card.config.training.device).network
    each = len(layers.members) // len(model.card.seeds)
    own = type(layers)(layers.backbone, layers.members[fold * each :][:each], layers.head, layers.classes)
    return part | {MAPS: own.run(part.arrays[PICTURES])[2]}
