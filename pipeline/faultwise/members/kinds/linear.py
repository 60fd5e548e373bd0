"""Shrunken linear discriminants on descriptors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from faultwise.dataset.splits import Fold, held_rows
from faultwise.members.graph import DOUBLE, Graph
from faultwise.members.interface import EVERY_FOLD, Fitted, Member
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import in_parallel
from faultwise.ranking import macro_auroc

REACH = 6.0  # spreads. One wild descriptor must not outvote all the others.
SHRINKAGES = (30.0, 3.0, 0.3)  # added to the correlation matrix. Of equally good ones, the first is taken.
COVARIANCE_ROWS = 2000  # keeps the time linear in the amount of data


@dataclass(frozen=True)
class Linear(Member):
    usual: np.ndarray  # the good parts' median, which explanations compare with
    centre: np.ndarray
    spread: np.ndarray
    weights: np.ndarray  # folds × descriptors × classes
    bias: np.ndarray  # folds × 1 × classes

    @classmethod
    def fit(cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> Iterator[Fitted]:
        for family, views in prepared.descriptors.items() if prepared.config.ensemble.descriptors else ():
            yield cls.fit_one(family, views, prepared, folds)

    @classmethod
    def fit_one(cls, family: str, views: np.ndarray, prepared: PreparedSet, folds: Sequence[Fold]) -> Fitted:
        centre, spread = views[0].mean(0), views[0].std(0)
        spread = np.where(spread > 1e-6, spread, np.inf)

        def discriminants(fold: Fold) -> list[tuple[np.ndarray, np.ndarray]]:
            rows, labels = prepared.lesson(views, fold)
            return list(shrunk_discriminants(standardise(rows, centre, spread), labels, SHRINKAGES))

        usual, labels = prepared.usual(views), prepared.samples.labels[held_rows(folds)]
        members = [
            cls(family, usual, centre, spread, *map(np.array, zip(*pairs, strict=True)))
            for pairs in zip(*in_parallel(discriminants, folds), strict=True)
        ]
        candidates = (Fitted(member, member.held_out(views[0], folds)) for member in members)
        return max(candidates, key=lambda one: macro_auroc(one.held_out, labels)(np.ones(len(labels))))

    def logits(self, rows: np.ndarray, folds: slice = EVERY_FOLD) -> np.ndarray:
        return standardise(rows, self.centre, self.spread) @ self.weights[folds] + self.bias[folds]

    def export(self, graph: Graph) -> str:
        rows = graph("Cast", graph.input(self.reads, ["samples", len(self.usual)]), to=DOUBLE)
        standard = graph("Clip", graph("Div", graph("Sub", rows, self.centre), self.spread), -REACH, REACH)
        return graph("Add", graph("MatMul", standard, self.weights), self.bias)


def standardise(rows: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    standard = np.subtract(rows, centre, dtype=np.float64)
    standard /= spread
    return standard.clip(-REACH, REACH, out=standard)


def shrunk_discriminants(
    rows: np.ndarray, labels: np.ndarray, shrinkages: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Weights and biases of a linear discriminant with equal priors, for each shrinkage.

    It cancels what varies within a class, such as the load or the oil's temperature. scikit-learn's would
    build a descriptors × descriptors matrix, which is too slow for thousands of them.
    """
    means = np.array([rows[labels == label].mean(0) for label in range(labels.max() + 1)])
    residuals = (rows - means[labels])[:: 1 + len(rows) // COVARIANCE_ROWS]
    variance = np.einsum("ij,ij->j", residuals, residuals) / len(residuals)
    scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-9)
    residuals /= scale * len(residuals) ** 0.5
    centres = ((means - means.mean(0)) / scale).T
    wide = len(residuals) < rows.shape[1]
    products = residuals @ residuals.T if wide else residuals.T @ residuals
    for shrinkage in shrinkages:
        system = products + shrinkage * np.eye(len(products))
        if wide:  # Woodbury's identity
            weights = (centres - residuals.T @ np.linalg.solve(system, residuals @ centres)) / shrinkage
        else:
            weights = np.linalg.solve(system, centres)
        distances = (centres * weights).sum(0)
        unit = np.sqrt(distances.mean()) + 1e-9  # so that the logits of different folds can be pooled
        weights /= scale[:, None] * unit
        yield weights.astype(np.float32), -(distances / 2 / unit + means.mean(0) @ weights)[None]
