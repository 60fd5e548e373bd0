"""Finds one scene or cycle taken many times, with fresh noise, a small shift or another gain.

Each sample is laid over the likest of its class. Retakes differ by sensor noise alone, but so do distinct
parts of a very even product. More evidence is therefore needed: either the two share fine detail that other
parts do not, or good parts plainly differ from each other while a whole set of these does not.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from faultwise.dataset.samples import Samples
from faultwise.dataset.thumbnails import Overlay, outline

DETAIL, COPIED_DETAIL = 0.4, 0.7  # of what parts of different classes do not share
CHANCE_SPREADS = 7
PLAINLY, INDIVIDUAL = 1.5, 0.3  # the structure of a plain difference, and the share of good parts with one
SMALLEST_SET = 5  # without shared detail. Fewer could be alike by chance.
MISSES = 8  # in a row, after which the search for more of a set ends
STRANGERS = 25  # pairs from different classes
FAINT = 0.1  # of the distance between good parts
JUDGED, REMEMBERED = 200, 1024  # good parts, and overlays
BLOCK = 2048

Rule = Callable[[Overlay], bool]


def find_retakes(samples: Samples) -> np.ndarray:
    """Links (2 × links) between the positions of samples that show the same thing."""
    search = Search([entry.thumbnail for entry in samples.entries], samples.labels)
    images = samples.settings.kind == "image"
    links = search.links(_same_detail(search, images), smallest=2)
    rows = np.flatnonzero(samples.reference)
    good = [search.to_likest(row) for row in rows[:: 1 + len(rows) // JUDGED]]
    if sum(one.structure > PLAINLY for one in good) > INDIVIDUAL * len(good):
        links += search.links(_same_scene(good) if images else lambda one: one.only_noise, SMALLEST_SET)
    return np.array(links, int).reshape(-1, 2).T


def _same_detail(search: "Search", images: bool) -> Rule:
    # What parts of different classes share is the camera's fixed pattern, or the product's design.
    usual = np.clip(np.median([one.shared_detail for one in search.strangers()] or [0]), 0, 0.99)

    def rule(one: Overlay) -> bool:
        if not (images or one.only_noise) or not _beyond_chance(one):
            return False
        # Compression leaves more than noise in an image, so there much detail is enough.
        return (one.shared_detail - usual) / (1 - usual) >= (DETAIL if one.only_noise else COPIED_DETAIL)

    return rule


def _same_scene(good: list[Overlay]) -> Rule:
    faint = FAINT * np.quantile([one.blurred().distance for one in good], 0.75)
    return lambda one: one.only_noise or (_beyond_chance(one) and one.blurred().distance < faint)


def _beyond_chance(one: Overlay) -> bool:
    return one.shared_detail > CHANCE_SPREADS / one.ours.size**0.5


class Search:
    """Lays samples over those with the likest outline, since all pairs would take too long."""

    def __init__(self, thumbnails: list[np.ndarray], labels: np.ndarray) -> None:
        self.thumbnails, self.labels = thumbnails, labels
        self.outlines = np.array([outline(small) for small in thumbnails], np.float32)
        self.likest = np.zeros(len(labels), int)
        for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            for start in range(0, len(rows), BLOCK):
                likeness = self.outlines[rows[start : start + BLOCK]] @ self.outlines[rows].T
                np.fill_diagonal(likeness[:, start:], -1)
                self.likest[rows[start : start + BLOCK]] = rows[likeness.argmax(1)]
        self.to_likest = lru_cache(REMEMBERED)(lambda row: self._overlay(row, int(self.likest[row])))

    def strangers(self) -> list[Overlay]:
        """Some samples, each over the likest of another class."""
        rows = np.unique(np.linspace(0, len(self.labels) - 1, STRANGERS).astype(int))
        return [self._overlay(row, other) for row in rows for other in self._ranked(row, False)[:1]]

    def links(self, same: Rule, smallest: int) -> list[tuple[int, int]]:
        """From a sample to all of its class that are the same, if they make a set of at least `smallest`."""
        links: list[tuple[int, int]] = []
        joined: set[int] = set()
        for row in range(len(self.labels)):
            if row not in joined and same(self.to_likest(row)):
                found = list(self._matches(row, same))
                if len(found) + 1 >= smallest:
                    joined.update(found)
                    links += [(row, other) for other in found]
        return links

    def _matches(self, row: int, same: Rule) -> Iterator[int]:
        misses = 0
        for other in self._ranked(row, True):
            misses = 0 if same(self._overlay(row, other)) else misses + 1
            if misses == MISSES:
                return
            if not misses:
                yield other

    def _ranked(self, row: int, same_class: bool) -> np.ndarray:
        others = np.flatnonzero((self.labels == self.labels[row]) == same_class)
        others = others[others != row]
        return others[np.argsort(-(self.outlines @ self.outlines[row])[others])]

    def _overlay(self, first: int, second: int) -> Overlay:
        return Overlay.of(self.thumbnails[first], self.thumbnails[second])
