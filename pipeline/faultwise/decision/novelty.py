"""How unlike the training data an input is, from features that are computed anyway.

Three distances from the good parts are taken: of the strangest patch, of the whole picture, and of the
descriptors. The largest, on a common scale, is the score.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

FLAGGED = 0.015  # share of good parts
FAR = 1.5  # spreads past every training sample, defects included
AXES = 64
SHRINKAGE = 0.02  # added to the correlation matrix
FIT_PATCHES, FIT_SAMPLES = 20_000, 2000
Patches = Callable[[int], np.ndarray]  # a sample's patches × channels


@dataclass(frozen=True)
class Outliers:
    rank: np.ndarray  # the share of held-out training samples that are less odd
    unusual: np.ndarray  # too odd to pass
    untrusted: np.ndarray  # why the input is too odd for any decision, or ""


@dataclass(frozen=True)
class Cloud:
    """A Gaussian with its main axes. The other directions share one variance."""

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # each shortened by how much less it counts than the other directions

    @classmethod
    def fit(cls, rows: np.ndarray, one_unit: bool) -> "Cloud":
        centre, variance = rows.mean(0), rows.var(0)
        # A channel that seldom fires must not be magnified. Descriptors each have a unit of their own.
        scale = np.sqrt(variance + (0.5 if one_unit else 0.001) * np.median(variance) + 1e-8)
        if not one_unit:
            # A descriptor that is nearly always the same would make its every exception the oddest part.
            scale[np.ptp(np.quantile(rows, [0.1, 0.9], axis=0), axis=0) == 0] = np.inf
        standard = ((rows - centre) / scale / len(rows) ** 0.5).astype(np.float32)
        wide = standard.shape[1] > len(standard)
        sizes, axes = np.linalg.eigh(standard @ standard.T if wide else standard.T @ standard)
        sizes, axes, rest = sizes[-AXES:].clip(1e-6), axes[:, -AXES:], sizes[:-AXES].sum() / rows.shape[1]
        axes = standard.T @ axes / sizes**0.5 if wide else axes
        axes = axes * np.sqrt(1 - (rest + SHRINKAGE) / (np.maximum(sizes, rest) + SHRINKAGE))
        return cls(*(array.astype(np.float32) for array in (centre, scale, axes)))

    def distance(self, rows: np.ndarray) -> float:
        """The logarithm of the farthest row's squared Mahalanobis distance, but for a constant."""
        standard = rows - self.centre
        standard /= self.scale
        along = standard @ self.axes
        return math.log(max((np.vecdot(standard, standard) - np.vecdot(along, along)).max(), 1e-6))


@dataclass(frozen=True)
class Novelty:
    clouds: list[Cloud]
    centre: np.ndarray  # of the three distances among held-out good parts
    spread: np.ndarray
    scores: np.ndarray  # of all held-out samples, sorted
    limit: float
    far: float

    @classmethod
    def fit(
        cls, patches: Patches, descriptors: np.ndarray, good: np.ndarray, folds: Sequence[Any]
    ) -> tuple["Novelty", np.ndarray]:
        """Also returns the held-out samples' scores, each from clouds that were fitted without its fold."""
        rng, kept = np.random.default_rng(0), np.flatnonzero(good)
        kept = kept[:: 1 + len(kept) // FIT_SAMPLES]
        views = []
        for row in kept.tolist():
            every, *rest = _views(patches(row), descriptors[row])
            views.append([rng.permutation(every)[: FIT_PATCHES // len(kept)].copy(), *rest])

        def clouds(rows: np.ndarray) -> list[Cloud]:
            chosen = [one for one, inside in zip(views, np.isin(kept, rows), strict=True) if inside]
            return list(map(Cloud.fit, map(np.vstack, zip(*chosen, strict=True)), (True, True, False)))

        distances = []
        for fold in folds:
            fitted = clouds(fold.fit)
            distances += [_distances(fitted, patches(row), descriptors[row]) for row in fold.held]
        held_good = good[np.concatenate([fold.held for fold in folds])]
        usual = np.array(distances)[held_good]
        centre = np.median(usual, 0)
        spread = np.maximum(np.quantile(usual, 0.9, axis=0) - centre, 0.1)
        scores = ((distances - centre) / spread).max(1)
        ordered = np.sort(scores[held_good])
        above = int(FLAGGED * (len(ordered) + 1))
        # Too few good parts have no such quantile, and a new one would often exceed them all.
        limit = ordered[-above] if above else ordered[-1] + 1
        return cls(clouds(kept), centre, spread, np.sort(scores), float(limit), FAR), scores

    def score(self, patches: np.ndarray, descriptors: np.ndarray) -> float:
        return float(((_distances(self.clouds, patches, descriptors) - self.centre) / self.spread).max())

    def judge(self, scores: np.ndarray, doubts: np.ndarray) -> Outliers:
        """`doubts` are the reasons, if any, that were found elsewhere not to trust each input."""
        far = ~(scores <= self.scores[-1] + self.far)  # also true of NaN
        untrusted = np.where(doubts != "", doubts, np.where(far, "novel: unlike anything in training", ""))
        rank = np.where(untrusted != "", 1.0, np.searchsorted(self.scores, scores) / len(self.scores))
        return Outliers(rank, scores > self.limit, untrusted)

    def state(self) -> dict[str, Any]:
        clouds = {
            f"{i}.{key}": value for i, cloud in enumerate(self.clouds) for key, value in vars(cloud).items()
        }
        return {key: value for key, value in vars(self).items() if key != "clouds"} | clouds

    @classmethod
    def restore(cls, **state: Any) -> "Novelty":
        clouds = [Cloud(*(state.pop(f"{i}.{key}") for key in ("centre", "scale", "axes"))) for i in range(3)]
        return cls(clouds, **state)


def _views(patches: np.ndarray, descriptors: np.ndarray) -> list[np.ndarray]:
    mean = patches.mean(0, keepdims=True)
    return [patches, np.concatenate([mean[0], patches.std(0, mean=mean)]), descriptors]


def _distances(clouds: list[Cloud], patches: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
    return np.array(
        [cloud.distance(view) for cloud, view in zip(clouds, _views(patches, descriptors), strict=True)]
    )
