"""Extremely randomised trees on descriptors, held as plain arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.dataset.splits import Fold
from faultwise.members.graph import DOUBLE, Graph
from faultwise.members.interface import EVERY_FOLD, Fitted, Member
from faultwise.members.prepared_set import PreparedSet
from faultwise.parallel import in_parallel

TREES = 100
MAX_LEAVES = 512  # keeps the model's size and speed independent of the amount of data
STRIDE = 4  # levels that are walked before the trees that have reached a leaf are set aside
FLOOR = 0.02  # added to vote shares, so that a unanimous forest has a finite logit


@dataclass(frozen=True)
class Trees(Member):
    """One forest for each fold. All nodes lie in the same arrays, and a leaf's children are itself."""

    usual: np.ndarray  # the good parts' median, which explanations compare with
    roots: np.ndarray  # folds × trees
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # nodes × 2
    shares: np.ndarray  # nodes × classes

    @classmethod
    def fit(cls, prepared: PreparedSet, folds: Sequence[Fold], before: Sequence[Fitted]) -> Iterator[Fitted]:
        def forest(job: tuple[np.ndarray, Fold]) -> Any:
            return grown(*prepared.lesson(*job), job[1].seed)

        for family, views in prepared.descriptors.items() if prepared.config.ensemble.descriptors else ():
            forests = list(in_parallel(forest, [(views, fold) for fold in folds]))
            member = cls(family, prepared.usual(views), *as_arrays(forests))
            yield Fitted(member, member.held_out(views[0], folds))

    def logits(self, rows: np.ndarray, folds: slice = EVERY_FOLD) -> np.ndarray:
        roots = self.roots[folds]
        nodes = np.tile(roots.ravel(), len(rows))
        offsets = np.repeat(np.arange(len(rows)) * rows.shape[1], roots.size)
        moving, at, values = np.arange(len(nodes)), nodes, rows.ravel()
        while len(moving):
            for _ in range(STRIDE):
                right = values.take(offsets + self.feature.take(at)) > self.threshold.take(at)
                at = self.children.take(2 * at + right)
            nodes[moving] = at
            inner = np.flatnonzero(self.children.take(2 * at) != at)
            moving, at, offsets = moving[inner], at[inner], offsets[inner]
        votes = self.shares.take(nodes, 0).reshape(len(rows), *roots.shape, -1)
        votes = np.ones(roots.shape[1]) @ votes / roots.shape[1]
        return np.log(votes + FLOOR).swapaxes(0, 1)

    def export(self, graph: Graph) -> str:
        return self._exported(graph, graph.input(self.reads, ["samples", len(self.usual)]))

    def _exported(self, graph: Graph, rows: str) -> str:
        (folds, trees), classes, roots = self.roots.shape, self.shares.shape[1], self.roots.ravel()
        every = np.arange(len(self.feature))
        tree, is_leaf = np.searchsorted(roots, every, "right") - 1, self.children[:, 0] == every
        # Rounded down, a threshold splits float32 values exactly as before.
        threshold = self.threshold.astype(np.float32)
        threshold = np.where(
            threshold > self.threshold, np.nextafter(threshold, np.float32("-inf")), threshold
        )
        leaf, label = np.nonzero(self.shares * is_leaf[:, None])
        lists = {
            "nodes_treeids": tree,
            "nodes_nodeids": every - roots[tree],
            "nodes_featureids": self.feature,
            "nodes_values": threshold,
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_truenodeids": self.children[:, 0] - roots[tree],
            "nodes_falsenodeids": self.children[:, 1] - roots[tree],
            "target_treeids": tree[leaf],
            "target_nodeids": leaf - roots[tree[leaf]],
            "target_ids": tree[leaf] // trees * classes + label,
            "target_weights": self.shares[leaf, label],
        }
        attributes = {name: array.tolist() for name, array in lists.items()}
        sums = graph(
            "TreeEnsembleRegressor",
            rows,
            domain="ai.onnx.ml",
            n_targets=folds * classes,
            **attributes,
        )
        votes = graph("Div", graph("Cast", sums, to=DOUBLE), float(trees))
        logits = graph("Reshape", graph("Log", graph("Add", votes, FLOOR)), [-1, folds, classes])
        return graph("Transpose", logits, perm=[1, 0, 2])


def grown(rows: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    from sklearn.ensemble import ExtraTreesClassifier

    return ExtraTreesClassifier(TREES, max_leaf_nodes=MAX_LEAVES, random_state=seed).fit(rows, labels)


def as_arrays(forests: Sequence[Any]) -> tuple[np.ndarray, ...]:
    trees = [estimator.tree_ for forest in forests for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum(sizes) - sizes
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    itself = np.arange(len(children))[:, None]
    return (
        roots.reshape(len(forests), -1),
        np.concatenate([tree.feature.clip(0) for tree in trees], dtype=np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        np.where(children < 0, itself, children + np.repeat(roots, sizes)[:, None]).astype(np.int32),
        np.concatenate([tree.value[:, 0] for tree in trees], dtype=np.float32),
    )
