"""The members that earned a weight, and their calibrated sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faultwise.decision.calibration import Calibration
from faultwise.members.graph import Graph
from faultwise.members.interface import EVERY_FOLD, Member
from faultwise.members.network.outputs import PATCHES, STRIPS
from faultwise.sensors.prepared import FRAMES, Prepared

UNEVEN = PATCHES, STRIPS, FRAMES  # arrays whose lengths differ between parts


@dataclass(frozen=True)
class Ensemble:
    members: list[Member]
    calibration: Calibration

    @classmethod
    def of(cls, members: Sequence[Member], calibration: Calibration) -> "Ensemble":
        """Without the members that neither weigh nor watch, which would only cost time and space."""
        kept = [pair for pair in zip(members, calibration.weights, strict=True) if pair[1] or pair[0].watches]
        return cls([member for member, _ in kept], replace(calibration, weights=[w for _, w in kept]))

    @property
    def reads(self) -> set[str]:
        return {member.reads for member in self.members}

    def evidence(self, batch: Sequence[Prepared], folds: slice = EVERY_FOLD) -> np.ndarray:
        return self.judge(batch, folds)[0]

    def judge(self, batch: Sequence[Prepared], folds: slice = EVERY_FOLD) -> tuple[np.ndarray, np.ndarray]:
        """Evidence as outputs × parts × classes, and novelty. A member may give a fold several outputs."""
        logits = self._logits(batch, folds)
        most = max(map(len, logits))
        evidence = self.calibration.evidence(np.stack([one.repeat(most // len(one), 0) for one in logits]))
        return evidence, novelty_of(self.members, [one.mean(0) for one in logits])

    def export(self, graph: Graph, example: Prepared, outputs: int) -> str:
        """Writes `evidence` in ONNX's operators, with so many outputs."""
        counts = [len(one) for one in self._logits([example], EVERY_FOLD)]
        terms = [
            graph(
                "Mul",
                graph("Gather", member.export(graph), np.arange(n).repeat(outputs // n), axis=0),
                weight,
            )
            for member, weight, n in zip(self.members, self.calibration.weights, counts, strict=True)
            if weight
        ]
        return graph("Sum", *terms, self.calibration.bias)

    def _logits(self, batch: Sequence[Prepared], folds: slice) -> list[np.ndarray]:
        listed = {name: [one.arrays[name] for one in batch] for name in self.reads}
        rows = {name: each if name in UNEVEN else np.stack(each) for name, each in listed.items()}
        return [member.logits(rows[member.reads], folds) for member in self.members]


def novelty_of(members: Sequence[Member], logits: Sequence[np.ndarray]) -> np.ndarray:
    """The highest score among the members that watch, from each member's parts × classes."""
    scores = [one[:, -1] for member, one in zip(members, logits, strict=True) if member.watches]
    return np.max(scores, 0) if scores else np.zeros(len(logits[0]))
