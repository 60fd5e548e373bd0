"""The members that earned a weight, and their calibrated sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faultwise.decision.calibration import Calibration
from faultwise.members.graph import Graph
from faultwise.members.interface import EVERY_FOLD, Member
from faultwise.sensors.prepared import Prepared


@dataclass(frozen=True)
class Ensemble:
    members: list[Member]
    calibration: Calibration

    @classmethod
    def of(cls, members: Sequence[Member], calibration: Calibration) -> "Ensemble":
        """Without the members that have no weight, which would only cost time and space."""
        kept = [member for member, weight in zip(members, calibration.weights, strict=True) if weight]
        return cls(kept, replace(calibration, weights=list(filter(None, calibration.weights))))

    @property
    def reads(self) -> set[str]:
        return {member.reads for member in self.members}

    def evidence(self, batch: Sequence[Prepared], folds: slice = EVERY_FOLD) -> np.ndarray:
        """Outputs × parts × classes. A fold has several outputs only if a member gives several."""
        logits = self._logits(batch, folds)
        most = max(map(len, logits))
        return self.calibration.evidence(np.stack([one.repeat(most // len(one), 0) for one in logits]))

    def graph(self, example: Prepared) -> bytes:
        """`evidence` in ONNX."""
        graph, counts = Graph(), [len(one) for one in self._logits([example], EVERY_FOLD)]
        terms = [
            graph(
                "Mul",
                graph("Gather", member.export(graph), np.arange(n).repeat(max(counts) // n), axis=0),
                weight,
            )
            for member, weight, n in zip(self.members, self.calibration.weights, counts, strict=True)
        ]
        output = graph("Sum", *terms, self.calibration.bias, output="evidence")
        return graph.written(output, [max(counts), "samples", len(self.calibration.bias)])

    def _logits(self, batch: Sequence[Prepared], folds: slice) -> list[np.ndarray]:
        rows = {name: np.stack([one.arrays[name] for one in batch]) for name in self.reads}
        return [member.logits(rows[member.reads], folds) for member in self.members]
