"""What the members that model good parts share. They need no defects, and measure a distance."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from faultwise.dataset.splits import Fold, held_rows, holders
from faultwise.members.graph import Graph
from faultwise.members.interface import EVERY_FOLD, Fitted, Member, Rows
from faultwise.members.prepared_set import AT_ONCE, PreparedSet
from faultwise.parallel import batched, in_parallel

LEAST_SPREAD = 0.1  # of a distance's logarithm
LEAST_DISTANCE = 1e-6


@dataclass(frozen=True)
class GoodParts(Member):
    """Its score is 0 for the median held-out good part and 1 at their 90th percentile, for every fault."""

    needs_defects: ClassVar[bool] = False
    classes: int
    median: float  # of the logarithms of those parts' distances
    spread: float

    @abstractmethod
    def distances(self, rows: Rows, folds: slice) -> np.ndarray:
        """Squared, as folds × parts."""

    @abstractmethod
    def export_distances(self, graph: Graph) -> str: ...

    def scores(self, distances: np.ndarray) -> np.ndarray:
        return (np.log(distances.clip(LEAST_DISTANCE), dtype=np.float64) - self.median) / self.spread

    def logits(self, rows: Rows, folds: slice = EVERY_FOLD) -> np.ndarray:
        return self.scores(self.distances(rows, folds))[..., None] * self._faults

    def export(self, graph: Graph) -> str:
        logarithms = graph("Log", graph("Max", self.export_distances(graph), LEAST_DISTANCE))
        scores = graph("Div", graph("Sub", logarithms, self.median), self.spread)
        return graph("Mul", graph("Unsqueeze", scores, [2]), self._faults)

    def measured(self, array: Callable[[int], Any], prepared: PreparedSet, folds: Sequence[Fold]) -> Fitted:
        """With its scale set on held-out good parts. `array` gives what it reads of a training row."""

        def distances(pairs: list[tuple[int, int]]) -> list[float]:
            return [self.distances([array(row)], slice(fold, fold + 1)).item() for row, fold in pairs]

        jobs = batched(zip(held_rows(folds).tolist(), holders(folds).tolist(), strict=True), AT_ONCE)
        held = np.concatenate(list(in_parallel(distances, jobs)))
        usual = np.log(held[prepared.samples.usual[held_rows(folds)]].clip(LEAST_DISTANCE))
        median, high = np.quantile(usual, [0.5, 0.9]).tolist()
        scaled = replace(self, median=median, spread=max(high - median, LEAST_SPREAD))
        return Fitted(scaled, scaled.scores(held)[:, None] * self._faults)

    @property
    def _faults(self) -> np.ndarray:
        return np.minimum(np.arange(self.classes), 1.0)
