"""The fold that each member holds out."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultwise.errors import InputError

MIN_SAMPLES, MIN_GROUPS = 3, 2  # for each class
SINGLE_MEMBER_FOLDS = 5
ATTEMPTS = 20


@dataclass(frozen=True)
class Fold:
    fit: np.ndarray
    held: np.ndarray
    seed: int = 0  # of the members that learn from it

    def among(self, chosen: np.ndarray) -> "Fold":
        return Fold(self.fit[chosen[self.fit]], self.held[chosen[self.held]], self.seed)


def held_rows(folds: Sequence[Fold]) -> np.ndarray:
    """The order of all out-of-fold results."""
    return np.concatenate([fold.held for fold in folds])


def holders(folds: Sequence[Fold]) -> np.ndarray:
    """In that order, the fold that held each sample out."""
    return np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds])


def is_learnable(groups: np.ndarray) -> bool:
    """Whether a class with samples in these groups can be both learned and held out."""
    return len(groups) >= MIN_SAMPLES and len(np.unique(groups)) >= MIN_GROUPS


def split(labels: np.ndarray, groups: np.ndarray, names: list[str], members: int, seed: int) -> list[Fold]:
    """Stratified folds that keep groups whole. There are fewer than `members` if a class is scarce."""
    from sklearn.model_selection import StratifiedGroupKFold  # slow to import, and prediction does without it

    spread = [len(np.unique(groups[labels == label])) for label in range(len(names))]
    _check_enough(np.bincount(labels, minlength=len(names)), spread, names)
    wanted = members if members > 1 else SINGLE_MEMBER_FOLDS
    # One class in two groups must not halve what every member learns from.
    count = min(wanted, max(min(spread), min(3, max(spread))))
    for attempt in range(ATTEMPTS):
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed + attempt)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about scarce classes
            folds = [Fold(*pair) for pair in splitter.split(labels, labels, groups)]
        folds.sort(key=lambda fold: -len(np.unique(labels[fold.held])))
        folds = folds[:members]
        every_class = [held_rows(folds), *(fold.fit for fold in folds)]
        if len(folds[-1].held) and all(len(np.unique(labels[rows])) == len(names) for rows in every_class):
            return seeded(folds, seed)
    raise InputError(
        "The groups cannot be split so that every class is both learned and held out. "
        f"Add groups of {names[int(np.argmin(spread))]}, or use more members."
    )


def seeded(folds: Sequence[Fold], seed: int, repeat: int = 0) -> list[Fold]:
    """The seeds are unrelated to those of the next seed, as seed + 1, seed + 2 would not be."""
    seeds = np.random.default_rng(seed).integers(2**31, size=(repeat + 1, len(folds)))[-1].tolist()
    return [Fold(fold.fit, fold.held, one) for fold, one in zip(folds, seeds, strict=True)]


def _check_enough(counts: np.ndarray, spread: list[int], names: list[str]) -> None:
    for name, count, groups in zip(names, counts, spread, strict=True):
        if count < MIN_SAMPLES:
            raise InputError(
                f"Too few samples of {name}: {count} usable, and each class needs at least {MIN_SAMPLES}. "
                "Add some, or merge it with another class."
            )
        if groups < MIN_GROUPS:
            raise InputError(
                f"All {count} samples of {name} are in one group, so none is left to check a model on. "
                f"Each class needs at least {MIN_GROUPS} groups: add samples from another."
            )
