"""Fits the members that work on descriptors."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold, held_rows
from faultwise.members.linear import Linear, standardise
from faultwise.members.trees import Forests
from faultwise.ranking import macro_auroc

TREES = 100
MAX_LEAVES = 512  # keeps the model's size and speed independent of the amount of data
SHRINKAGES = (30.0, 3.0, 0.3)  # added to the correlation matrix. Of equally good ones, the first is taken.
COVARIANCE_ROWS = 2000  # keeps the time linear in the amount of data


def fit_committees(
    name: str, views: np.ndarray, samples: Samples, folds: Sequence[Fold], seeds: Sequence[int]
) -> Iterator[tuple[str, Forests | Linear, np.ndarray]]:
    """Each kind of member, with its title and out-of-fold logits, from views × samples × descriptors."""
    plain, held = views[0], held_rows(folds)
    labels, usual = samples.labels, np.median(plain[samples.reference], axis=0)
    centre, spread = plain.mean(0), plain.std(0)
    spread = np.where(spread > 1e-6, spread, np.inf)
    forests, discriminants = [], []
    for fold, seed in zip(folds, seeds, strict=True):
        rows, classes = np.concatenate(views[:, fold.fit]), np.tile(labels[fold.fit], len(views))
        forest = ExtraTreesClassifier(TREES, max_leaf_nodes=MAX_LEAVES, random_state=seed)
        forests.append(forest.fit(rows, classes))
        discriminants.append([*shrunk_discriminants(standardise(rows, centre, spread), classes, SHRINKAGES)])

    def out_of_fold(committee: Forests | Linear) -> np.ndarray:
        return np.vstack(
            [committee.logits(plain[fold.held], slice(i, i + 1))[0] for i, fold in enumerate(folds)]
        )

    trees = as_arrays(name, usual, forests)
    yield f"trees on {name}", trees, out_of_fold(trees)
    candidates = [
        Linear(name, usual, centre, spread, *map(np.array, zip(*members, strict=True)))
        for members in zip(*discriminants, strict=True)
    ]
    linear = max(candidates, key=lambda one: macro_auroc(out_of_fold(one), labels[held])(np.ones(len(held))))
    yield f"linear on {name}", linear, out_of_fold(linear)


def shrunk_discriminants(
    rows: np.ndarray, labels: np.ndarray, shrinkages: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Weights and biases of a linear discriminant with equal priors, for each shrinkage.

    It cancels what varies within a class, such as the load or the oil's temperature. scikit-learn's would
    build a descriptors × descriptors matrix, which is too slow for thousands of them.
    """
    means = np.array([rows[labels == label].mean(0) for label in range(labels.max() + 1)])
    residuals = (rows - means[labels])[:: 1 + len(rows) // COVARIANCE_ROWS]
    variance = (residuals**2).mean(0)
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


def as_arrays(name: str, usual: np.ndarray, forests: Sequence[ExtraTreesClassifier]) -> Forests:
    trees = [estimator.tree_ for forest in forests for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    itself = np.arange(len(children))[:, None]
    return Forests(
        name,
        usual,
        roots.reshape(len(forests), -1),
        np.concatenate([tree.feature.clip(0) for tree in trees], dtype=np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(children < 0, itself, children + np.repeat(roots, sizes)[:, None]).astype(np.int32),
        np.concatenate([tree.value[:, 0] for tree in trees], dtype=np.float32),
    )
