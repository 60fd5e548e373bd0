"""Gaussians of the good parts' descriptors, of their patches, and of each picture's patches pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from faultwise.dataset.splits import Fold
from faultwise.members.good_parts import GoodParts
from faultwise.members.graph import DOUBLE, Graph
from faultwise.members.interface import EVERY_FOLD, Fitted, Rows
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import in_parallel
from faultwise.sensors.prepared import FRAMES

AXES = 64
SHRINKAGE = 0.02  # added to the correlation matrix
FIT_PATCHES, FIT_SAMPLES = 20_000, 2000
BEND = 2.0  # spreads, beyond which a descriptor counts ever less. One wild one must not outvote the others.
View = Literal["whole", "pooled", "farthest"]  # a part's one row, its patches' mean and spread, or each patch


@dataclass(frozen=True)
class Gaussian(GoodParts):
    """Its main axes are kept, and the other directions share one variance."""

    cost: ClassVar[int] = 10
    optional: ClassVar[bool] = False
    view: View
    bend: float  # 0 for none
    centre: np.ndarray  # folds × 1 × features
    scale: np.ndarray
    axes: np.ndarray  # folds × features × axes, each shortened by how much less it counts than the others

    @classmethod
    def fit(cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> Iterator[Fitted]:
        usual, rng = np.flatnonzero(prepared.samples.usual), np.random.default_rng(prepared.config.seed)
        usual = usual[:: 1 + len(usual) // FIT_SAMPLES]

        def member(reads: str, view: View, rows: np.ndarray, lessons: list) -> Gaussian:
            bend = BEND * (view == "whole" or reads == FRAMES)
            each = in_parallel(lambda chosen: fit_gaussian(rows[chosen], bend), lessons)
            arrays = map(np.array, zip(*each, strict=True))
            return cls(reads, len(prepared.samples.classes), 0, 1, view, bend, *arrays)

        lessons = [np.isin(usual, fold.fit) for fold in folds]
        for family, views in prepared.descriptors.items():
            fitted = member(family, "whole", views[0, usual], lessons)
            yield fitted.measured(views[0].__getitem__, prepared, folds)
        if frames := prepared.frames:
            drawn = [rng.permutation(frames[row])[: FIT_PATCHES // len(usual)].copy() for row in usual]
            by_frame = [lesson.repeat(list(map(len, drawn))) for lesson in lessons]
            yield member(FRAMES, "farthest", np.vstack(drawn), by_frame).measured(
                frames.__getitem__, prepared, folds
            )
        if not prepared.has_pictures:
            return
        reads, pooled, some = prepared.patch_name, [], []
        for patches in map(prepared.patches, usual.tolist()):
            pooled.append(_viewed(patches, "pooled"))
            some.append(rng.permutation(patches)[: FIT_PATCHES // len(usual)].copy())
        measure = partial(cls.measured, array=prepared.patches, prepared=prepared, folds=folds)
        yield measure(member(reads, "pooled", np.vstack(pooled), lessons))
        # One Gaussian serves every fold: among so many patches, a part's own count for nothing.
        yield measure(member(reads, "farthest", np.vstack(some), [slice(None)]))

    @property
    def title(self) -> str:
        return f"gaussian on {'pooled ' * (self.view == 'pooled')}{self.reads}"

    @property
    def prior(self) -> float:
        return float(bool(self.bend))

    @property
    def watches(self) -> bool:
        return self.view != "whole" or self.reserved

    @property
    def reserved(self) -> bool:
        return self.reads in ("levels", FRAMES)

    @property
    def usual(self) -> np.ndarray:
        return self.centre[0, 0]

    def distances(self, rows: Rows, folds: slice) -> np.ndarray:
        if self.view == "farthest":
            return np.stack([self._each(one, folds).max(1) for one in rows], 1)
        return self._each(np.vstack([_viewed(one, self.view) for one in rows]), folds)

    def heat(self, array: np.ndarray) -> np.ndarray | None:
        return (
            self.scores(self._each(array, slice(1))[0])
            if self.view == "farthest" and self.reads != FRAMES
            else None
        )

    def by_frame(self, array: np.ndarray, folds: slice = EVERY_FOLD) -> np.ndarray | None:
        return self.scores(self._each(array, folds)).mean(0) if self.reads == FRAMES else None

    def export_distances(self, graph: Graph) -> str:
        width = self.centre.shape[-1] // (1 + (self.view == "pooled"))
        axis = [graph.prefix + (FRAMES if self.reads == FRAMES else "patches")] * (self.view != "whole")
        rows = graph("Cast", source := graph.input(self.reads, ["samples", *axis, width]), to=DOUBLE)
        if self.view == "farthest":
            rows = graph("Reshape", rows, [-1, width])
        if self.view == "pooled":
            mean = graph("ReduceMean", rows, [1])
            variance = graph("ReduceMean", graph("Pow", graph("Sub", rows, mean), 2.0), [1])
            rows = graph("Squeeze", graph("Concat", mean, graph("Sqrt", variance), axis=2), [1])
        standard = graph("Div", graph("Sub", rows, self.centre), self.scale)
        if self.bend:  # ONNX Runtime has Asinh only in single precision
            bent = graph("Asinh", graph("Cast", graph("Div", standard, self.bend), to=1))
            standard = graph("Mul", graph("Cast", bent, to=DOUBLE), self.bend)
        along = graph("MatMul", standard, self.axes)
        each = graph("Sub", *(graph("ReduceSumSquare", one, [2], keepdims=0) for one in (standard, along)))
        each = graph("Add", each, self._floor)
        return graph.highest(each, source) if self.view == "farthest" else each

    @property
    def _floor(self) -> float:
        """One spread, or a part whose few numbers lie on the centre would score far below all others."""
        return SHRINKAGE * bool(self.bend)

    def _each(self, rows: np.ndarray, folds: slice) -> np.ndarray:
        """Squared Mahalanobis distances but for a constant, as folds × rows."""
        folds = folds if len(self.centre) > 1 else slice(1)
        standard = _standard(rows, self.centre[folds], self.scale[folds], self.bend)
        # The difference cancels most digits. In single precision, a score would depend on its batch.
        standard = standard if self.view == "farthest" and not self.bend else standard.astype(np.float64)
        along = standard @ self.axes[folds]
        return np.vecdot(standard, standard) - np.vecdot(along, along) + self._floor


def fit_gaussian(rows: np.ndarray, bend: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its centre, scale and axes. With a `bend`, each feature has a unit of its own."""
    if bend:
        low, centre, high = np.quantile(rows, [0.1, 0.5, 0.9], axis=0)
        # A descriptor that is nearly always the same would make its every exception the oddest part.
        scale = np.where(high - low > 1e-6, (high - low) / 2.56, np.inf)
    else:  # a channel that seldom fires must not be magnified
        centre, variance = rows.mean(0), rows.var(0)
        scale = np.sqrt(variance + 0.5 * np.median(variance) + 1e-8)
    centre, scale = centre.astype(np.float32)[None], scale.astype(np.float32)[None]
    standard = _standard(rows, centre, scale, bend) / np.float32(len(rows) ** 0.5)
    wide = standard.shape[1] > len(standard)
    sizes, axes = np.linalg.eigh(standard @ standard.T if wide else standard.T @ standard)
    sizes, axes, rest = sizes[-AXES:].clip(1e-6), axes[:, -AXES:], sizes[:-AXES].sum() / rows.shape[1]
    axes = standard.T @ axes / sizes**0.5 if wide else axes
    axes = axes * np.sqrt(1 - (rest + SHRINKAGE) / (np.maximum(sizes, rest) + SHRINKAGE))
    return centre, scale, np.pad(axes, ((0, 0), (AXES - axes.shape[1], 0))).astype(np.float32)


def _standard(rows: np.ndarray, centre: np.ndarray, scale: np.ndarray, bend: float) -> np.ndarray:
    standard = (rows - centre) / scale
    return bend * np.arcsinh(standard / bend) if bend else standard


def _viewed(array: np.ndarray, view: View) -> np.ndarray:
    if view != "pooled":
        return array
    mean = array.mean(0, keepdims=True)
    return np.concatenate([mean[0], array.std(0, mean=mean)])
