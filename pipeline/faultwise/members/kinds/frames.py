"""Trees that judge each frame of a sequence. The faultiest frame speaks for the part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from faultwise.dataset.splits import Fold
from faultwise.members.graph import Graph
from faultwise.members.interface import EVERY_FOLD, Fitted, Rows
from faultwise.members.kinds.trees import Trees, as_arrays, grown
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import in_parallel
from faultwise.sensors.prepared import FRAMES

SOUND_FRAMES = 16  # of a good part, that are learned from


@dataclass(frozen=True)
class Frames(Trees):
    """A label does not say which frame is faulty. It is taken to be the one least like good parts' frames."""

    cost: ClassVar[int] = 12  # after the Gaussian, which finds that frame

    @classmethod
    def fit(cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> Iterator[Fitted]:
        frames, labels = prepared.frames, prepared.samples.labels
        if not (frames and prepared.samples.classes.has_good and prepared.config.ensemble.descriptors):
            return
        gaussian: Any = next(one.member for one in before if one.member.reads == FRAMES)

        def forest(number: int) -> Any:
            fold, lessons = folds[number], []
            for row in fold.fit:
                ranked = np.argsort(-gaussian.by_frame(frames[row], slice(number, number + 1)))
                lessons.append(
                    frames[row][ranked[:1] if labels[row] else ranked[:: -(-len(ranked) // SOUND_FRAMES)]]
                )
            return grown(np.vstack(lessons), labels[fold.fit].repeat(list(map(len, lessons))), fold.seed)

        member = cls(FRAMES, gaussian.usual, *as_arrays(list(in_parallel(forest, range(len(folds))))))
        held = (
            member.logits([frames[row] for row in one.held], slice(i, i + 1))[0]
            for i, one in enumerate(folds)
        )
        yield Fitted(member, np.vstack(list(held)))

    @property
    def title(self) -> str:
        return "trees on frames"

    def logits(self, rows: Rows, folds: slice = EVERY_FOLD) -> np.ndarray:
        return np.stack([self._against_good(frames, folds).max(1) for frames in rows], 1)

    def by_frame(self, array: np.ndarray, folds: slice = EVERY_FOLD) -> np.ndarray:
        return self._against_good(array, folds).mean(0)[:, 1:].max(1)

    def export(self, graph: Graph) -> str:
        frames = graph.input(self.reads, ["samples", graph.prefix + FRAMES, len(self.usual)])
        each = self._exported(graph, graph("Reshape", frames, [-1, len(self.usual)]))
        against_good = graph("Sub", each, graph("Gather", each, [0], axis=2))
        return graph.highest(against_good, frames, self.shares.shape[1])

    def _against_good(self, frames: np.ndarray, folds: slice) -> np.ndarray:
        each = super().logits(frames, folds)
        return each - each[..., :1]
