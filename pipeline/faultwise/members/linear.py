"""Members on descriptors: linear classifiers."""

from dataclasses import dataclass

import numpy as np

REACH = 6.0  # spreads. One wild descriptor must not outvote all the others.


@dataclass(frozen=True)
class Linear:
    descriptors: str
    usual: np.ndarray  # the good parts' median, which explanations compare with
    centre: np.ndarray
    spread: np.ndarray
    weights: np.ndarray  # members × descriptors × classes
    bias: np.ndarray  # members × 1 × classes

    def logits(self, rows: np.ndarray, members: slice = slice(None)) -> np.ndarray:
        """Members × samples × classes."""
        return standardise(rows, self.centre, self.spread) @ self.weights[members] + self.bias[members]


def standardise(rows: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.clip((rows.astype(np.float64) - centre) / spread, -REACH, REACH)
