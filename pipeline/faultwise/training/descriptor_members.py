"""Fits the members that work on descriptors."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from faultwise.data.splits import Fold
from faultwise.network.forests import Forests

TREES = 100
MAX_LEAVES = 512  # keeps the model's size and speed independent of the amount of data


def fit_forests(
    name: str, rows: np.ndarray, labels: np.ndarray, folds: Sequence[Fold], seeds: Sequence[int]
) -> Forests:
    forests = [
        ExtraTreesClassifier(
            TREES, class_weight="balanced", max_leaf_nodes=MAX_LEAVES, random_state=seed
        ).fit(rows[fold.fit], labels[fold.fit])
        for fold, seed in zip(folds, seeds, strict=True)
    ]
    return as_arrays(name, forests)


def as_arrays(name: str, forests: Sequence[ExtraTreesClassifier]) -> Forests:
    trees = [estimator.tree_ for forest in forests for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    itself = np.arange(len(children))[:, None]
    return Forests(
        name,
        roots.reshape(len(forests), -1),
        np.concatenate([tree.feature.clip(0) for tree in trees], dtype=np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(children < 0, itself, children + np.repeat(roots, sizes)[:, None]).astype(np.int32),
        np.concatenate([tree.value[:, 0] for tree in trees], dtype=np.float32),
    )
