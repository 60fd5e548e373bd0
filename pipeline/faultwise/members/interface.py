"""What every kind of member can do. A new kind is one file in `kinds/`, with a `Member` of that name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from faultwise.dataset.splits import Fold
from faultwise.members.graph import Graph
from faultwise.members.prepared_set import PreparedSet

if TYPE_CHECKING:
    from faultwise.members.network.training.loop import FineTuned

EVERY_FOLD = slice(None)
Rows = Any  # each part's array: stacked or, where their lengths may differ, in a list


@dataclass(frozen=True)
class Member(ABC):
    """One model for each fold. Its fields are what is saved: arrays, and values that JSON can hold."""

    cost: ClassVar[int] = 0  # cheap kinds are fitted first
    needs_defects: ClassVar[bool] = True
    optional: ClassVar[bool] = True  # if not, `ensemble.without` only takes its weight away
    reads: str  # an array of `Prepared`

    @classmethod
    @abstractmethod
    def fit(
        cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence["Fitted"]
    ) -> Iterator["Fitted"]:
        """A member for each array that this kind can learn from, if any. `before` are the cheaper kinds'."""

    @abstractmethod
    def logits(self, rows: Rows, folds: slice = EVERY_FOLD) -> np.ndarray:
        """Folds × parts × classes, from each part's array."""

    @abstractmethod
    def export(self, graph: Graph) -> str:
        """Writes `logits` in ONNX's operators, and returns the output's name."""

    @property
    def kind(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def title(self) -> str:
        return self.kind if self.kind == self.reads else f"{self.kind} on {self.reads}"

    @property
    def prior(self) -> float:
        """Its weight while no defect tells what it is worth."""
        return 0.0

    @property
    def watches(self) -> bool:
        """Whether it gives the novelty, for which it is kept even without a weight."""
        return False

    @property
    def reserved(self) -> bool:
        """Whether it keeps some weight however many defects there are, for kinds of defect never seen."""
        return False

    def heat(self, array: np.ndarray) -> np.ndarray | None:
        """Its evidence at each patch, if it has places."""
        return None

    def by_frame(self, array: np.ndarray, folds: slice = EVERY_FOLD) -> np.ndarray | None:
        """How faulty it finds each frame of a sequence, if it judges them all."""
        return None

    def held_out(self, rows: np.ndarray, folds: Sequence[Fold]) -> np.ndarray:
        """Logits of the training set's rows, each from the model that did not learn it, fold after fold."""
        return np.vstack([self.logits(rows[fold.held], slice(i, i + 1))[0] for i, fold in enumerate(folds)])


MemberKind = type[Member]


@dataclass(frozen=True)
class Fitted:
    member: Member
    held_out: np.ndarray  # samples × classes, fold after fold
    tuned: "FineTuned | None" = None  # the layers that it added to the backbone
