"""Members on descriptors: extremely randomised trees, held as plain arrays."""

from dataclasses import dataclass

import numpy as np

FLOOR = 0.02  # added to vote shares, so that a unanimous forest has a finite logit


@dataclass(frozen=True)
class Forests:
    """One forest per member. All nodes lie in the same arrays, and a leaf's children are itself."""

    descriptors: str
    usual: np.ndarray  # the good parts' median, which explanations compare with
    roots: np.ndarray  # members × trees
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # nodes × 2
    shares: np.ndarray  # nodes × classes

    def logits(self, rows: np.ndarray, members: slice = slice(None)) -> np.ndarray:
        """Members × samples × classes."""
        roots = self.roots[members]
        nodes = np.tile(roots.ravel(), len(rows))
        offsets = np.repeat(np.arange(len(rows)) * rows.shape[1], roots.size)
        moving, values = np.arange(len(nodes)), rows.ravel()
        while len(moving):
            at = nodes[moving]
            right = values[offsets[moving] + self.feature[at]] > self.threshold[at]
            nodes[moving] = reached = self.children.ravel()[2 * at + right]
            moving = moving[reached != at]
        votes = self.shares[nodes].reshape(len(rows), *roots.shape, -1).mean(2, dtype=np.float64)
        return np.log(votes + FLOOR).swapaxes(0, 1)
