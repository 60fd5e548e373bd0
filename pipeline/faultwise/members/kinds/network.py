"""The fine-tuned network. Its layers run in the backbone's graph, so this member only reads their logits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from faultwise.dataset.splits import Fold, held_rows
from faultwise.decision.calibration import Calibration
from faultwise.members.graph import Graph
from faultwise.members.interface import EVERY_FOLD, Fitted, Member
from faultwise.members.kinds.linear import Linear
from faultwise.members.network.outputs import LOGITS
from faultwise.members.prepared_set import PreparedSet
from faultwise.ranking import macro_auroc

LITTLE_LEFT = 0.01  # the other members' 1 − AUROC, below which a network has too few errors to mend
WORTH_TUNING = 0.05  # the share of those errors that frozen features must mend


@dataclass(frozen=True)
class Network(Member):
    cost: ClassVar[int] = 9
    shape: list[int]  # folds, outputs of each (for its snapshots and posterior samples), and classes

    @classmethod
    def fit(cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> Iterator[Fitted]:
        if not prepared.has_pictures:
            return
        on_trial = before and prepared.config.ensemble.trial and prepared.samples.settings.kind == "signal"
        if on_trial and not _passes_trial(prepared, folds, before):
            prepared.tracker.note(
                "The network is not trained, since a trial showed no gain over the other members. "
                "To train it all the same, set ensemble.trial=false."
            )
            return
        from faultwise.members.network.training.loop import fine_tune  # torch takes seconds to import

        tuned = fine_tune(prepared.features, folds, prepared.config, prepared.tracker, prepared.checkpoint)
        outputs, _, classes = tuned.logits.shape
        yield Fitted(cls(LOGITS, [len(folds), outputs, classes]), tuned.logits.mean(0), tuned)

    def logits(self, rows: np.ndarray, folds: slice = EVERY_FOLD) -> np.ndarray:
        by_fold = rows.reshape(len(rows), *self.shape)[:, folds]
        return by_fold.reshape(len(rows), -1, self.shape[2]).swapaxes(0, 1)

    def export(self, graph: Graph) -> str:
        return graph.input(self.reads, [self.shape[0] * self.shape[1], "samples", self.shape[2]], np.float64)


def _passes_trial(prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> bool:
    """Whether a linear member on the frozen layers' output would mend some of the others' errors."""
    labels, logits = prepared.samples.labels[held_rows(folds)], [one.held_out for one in before]
    errors = _ranking_errors(np.stack(logits), labels)
    if errors <= LITTLE_LEFT:
        return False
    patches = map(prepared.features.patches, range(len(prepared.samples)))
    pooled = np.array([[np.r_[one.mean(0), one.max(0)] for one in patches]])
    logits.append(Linear.fit_one(LOGITS, pooled, prepared, folds).held_out)
    return _ranking_errors(np.stack(logits), labels) <= (1 - WORTH_TUNING) * errors


def _ranking_errors(logits: np.ndarray, labels: np.ndarray) -> float:
    return 1 - macro_auroc(Calibration.fit(logits, labels).evidence(logits), labels)(np.ones(len(labels)))
