"""How far a picture's patches lie from their nearest among good parts', as in PatchCore (Roth et al.)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

import numpy as np

from faultwise.dataset.splits import Fold
from faultwise.members.good_parts import GoodParts
from faultwise.members.graph import DOUBLE, Graph
from faultwise.members.interface import Fitted, Rows
from faultwise.members.network.outputs import PATCHES, grid_of
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import in_parallel

KEPT, CANDIDATES = 3000, 20_000  # patches, over all folds
DENSE = 512  # patches, beyond which every second row and column is enough, since neighbours are averaged in
FARTHEST = 0.01  # the share of a picture's patches that give its score
FAINT = 1e-6  # keeps a blank patch from being magnified
SKETCH = 32  # dimensions in which the kept patches are chosen


@dataclass(frozen=True)
class Neighbours(GoodParts):
    """Each fold's held-out good parts give one block of the bank, which that fold's model does not search."""

    cost: ClassVar[int] = 11
    folds: int
    grid: list[int]
    places: np.ndarray  # rows × columns × 2, as further features: a sound patch in the wrong place is a fault
    bank: np.ndarray  # blocks × patches × features

    @classmethod
    def fit(cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> Iterator[Fitted]:
        if prepared.patch_name != PATCHES or not prepared.samples.classes.has_good:
            return
        usual, first = prepared.samples.usual, prepared.patches(0)
        grid = grid_of(
            len(first) // int(prepared.features.counts[0]), prepared.augmentation.preparation.picture_shape
        )
        places = np.mgrid[: grid[0], : grid[1]].transpose(1, 2, 0).astype(np.float32) / max(grid)
        blank = cls(PATCHES, len(prepared.samples.classes), 0, 1, len(folds), grid, places, np.empty(0))
        parts = [fold.held for fold in folds] + [folds[0].fit][: len(folds) == 1]
        rng, most = np.random.default_rng(prepared.config.seed), CANDIDATES // len(parts)

        def candidates(rows: np.ndarray) -> np.ndarray:
            rows = rng.permutation(rows[usual[rows]])[: most // 10].tolist()
            each = (
                rng.permutation(np.vstack(list(map(blank._features, blank._windows(prepared.patches(row))))))
                for row in rows
            )
            return np.vstack([one[: most // len(rows)].copy() for one in each])

        if not all(usual[rows].any() for rows in parts):
            return
        blocks = list(map(candidates, parts))
        # Across the whole picture, place counts as much as a typical difference in looks.
        reach = np.sqrt(np.vstack(blocks)[:, :-2].var(0).sum())
        for block in blocks:
            block[:, -2:] *= reach
        size = min(KEPT // len(blocks), max(map(len, blocks)))
        bank = np.array(list(in_parallel(lambda block: coreset(block, size), blocks)))
        member = replace(blank, places=places * reach, bank=bank)
        yield member.measured(prepared.patches, prepared, folds)

    @property
    def prior(self) -> float:
        return 1.0

    def distances(self, rows: Rows, folds: slice) -> np.ndarray:
        def farthest(patches: np.ndarray) -> np.ndarray:
            return np.sort(self._nearest(patches, folds))[:, -self._farthest :].mean(1)

        return np.stack([np.max(list(map(farthest, self._windows(one))), 0) for one in rows], 1)

    def heat(self, array: np.ndarray) -> np.ndarray:
        """Of one window."""
        sparse = self.scores(self._nearest(array, slice(1))).reshape(self._places.shape[:2])
        return sparse.repeat(self._step, 0).repeat(self._step, 1)[: self.grid[0], : self.grid[1]].ravel()

    def export_distances(self, graph: Graph) -> str:
        (blocks, size, width), step = self.bank.shape, self._step
        patches = graph.input(self.reads, ["samples", f"{graph.prefix}patches", width - 2])
        maps = graph("Transpose", graph("Reshape", patches, [-1, *self.grid, width - 2]), perm=[0, 3, 1, 2])
        padded = graph("Pad", maps, [0, 0, 1, 1] * 2, mode="edge")
        smooth = graph("AveragePool", padded, kernel_shape=[3, 3], strides=[step, step])
        looks = graph(
            "Transpose", graph("Reshape", graph("Cast", smooth, to=DOUBLE), [0, 0, -1]), perm=[0, 2, 1]
        )
        looks = graph("Div", looks, graph("Sqrt", graph("Add", graph("ReduceSumSquare", looks, [2]), FAINT)))
        placed = np.pad(self._places.reshape(-1, 2), ((0, 0), (width - 2, 0)))
        features = graph("Add", graph("Pad", looks, [0, 0, 0, 0, 0, 2]), placed)
        bank = self.bank.reshape(-1, width).astype(np.float64)
        each = graph("Add", graph("MatMul", features, -2 * bank.T), np.vecdot(bank, bank))
        nearest = graph("ReduceMin", graph("Reshape", each, [0, 0, blocks, size]), [3], keepdims=0)
        nearest = graph("Add", nearest, graph("ReduceSumSquare", features, [2]))
        others = graph("ReduceMin", graph("Gather", nearest, self._searched, axis=2), [3], keepdims=0)
        farthest = graph("TopK", others, [self._farthest], axis=1, outputs=2)
        return graph.highest(graph("Transpose", graph("ReduceMean", farthest, [1], keepdims=0)), patches)

    def _windows(self, patches: np.ndarray) -> np.ndarray:
        return patches.reshape(-1, prod(self.grid), patches.shape[1])

    def _nearest(self, patches: np.ndarray, folds: slice) -> np.ndarray:
        """Squared distances as folds × patches."""
        features, bank = self._features(patches), self.bank
        each = bank @ (-2 * features.T)
        each += np.vecdot(bank, bank)[..., None]
        return each.min(1)[self._searched[folds]].min(1) + np.vecdot(features, features)

    def _features(self, patches: np.ndarray) -> np.ndarray:
        """Each patch averaged with its neighbours, at length 1 so that exposure drops out, and its place."""
        padded, step = np.pad(patches.reshape(*self.grid, -1), ((1, 1), (1, 1), (0, 0)), "edge"), self._step
        rows = padded[:-2:step] + padded[1:-1:step] + padded[2::step]
        smooth = rows[:, :-2:step] + rows[:, 1:-1:step] + rows[:, 2::step]
        smooth /= np.sqrt(np.vecdot(smooth, smooth) + 81 * FAINT)[..., None]
        return np.concatenate([smooth, self._places], 2).reshape(-1, patches.shape[1] + 2)

    @property
    def _searched(self) -> np.ndarray:
        """The blocks of each fold. A lone fold has a second block, of all that it learned."""
        blocks = np.arange(len(self.bank))
        return np.array([np.delete(blocks, fold) for fold in range(self.folds)])

    @property
    def _step(self) -> int:
        return 1 + (prod(self.grid) > DENSE)

    @property
    def _places(self) -> np.ndarray:
        return self.places[:: self._step, :: self._step]

    @property
    def _farthest(self) -> int:
        count = prod(self._places.shape[:2])
        return min(count, max(3, round(FARTHEST * count)))


def coreset(rows: np.ndarray, size: int) -> np.ndarray:
    """Each next row is the farthest from those before it, so that rare patches are kept too."""
    sketch = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], SKETCH), np.float32)
    lengths, nearest, chosen = np.vecdot(sketch, sketch), np.full(len(rows), np.inf, np.float32), [0]
    while len(chosen) < size:
        np.minimum(nearest, lengths - sketch @ (2 * sketch[chosen[-1]]) + lengths[chosen[-1]], out=nearest)
        chosen.append(int(nearest.argmax()))
    return rows[chosen]
