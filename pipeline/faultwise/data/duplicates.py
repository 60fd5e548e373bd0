"""Finds samples that show the same thing twice, and puts them in one group.

A fingerprint holds only the signs of a sample's finest detail. Parts that merely look alike differ there,
and what every sample shares, such as a camera's fixed pattern, is subtracted.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from faultwise.data.samples import Entry, Samples

COPY = 0.85  # the likeness of a sample and its noisy or recompressed copy
RETAKE = {"image": (0.45, 0.55, 0.65, 0.75), "signal": (0.7,)}  # that of one scene taken again
CHANCE_SPREADS = 7
LARGEST_GROUP = 0.3  # share of all samples. A larger chain of likenesses could not be held out.
BLOCK = 2048


def regroup(samples: Samples) -> tuple[np.ndarray, list[np.ndarray]]:
    """The groups to split by, and the sets of near-duplicates that were joined."""
    digests = np.unique([entry.digest for entry in samples.entries], return_inverse=True)[1]
    count, known = len(samples), np.hstack([_chain(samples.groups), _chain(digests)])
    plain = _components(count, known)
    # Groups that the user gave are overruled only by copies.
    levels = (COPY,) if samples.listing.groups else (*RETAKE[str(samples.settings.kind)], COPY)
    pairs, likeness = alike(samples.entries, samples.entries, levels[0])
    apart = plain[pairs[0]] != plain[pairs[1]]
    for level in levels:
        links = pairs[:, apart & (likeness >= level)]
        groups = _components(count, np.hstack([known, links]))
        if _can_be_split(groups, plain, samples.labels):
            return groups, sets_of(_components(count, links))
    return plain, []


def alike(ours: Sequence[Entry], theirs: Sequence[Entry], least: float) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions (2 × pairs) whose likeness is at least `least`, and that likeness."""
    first, second = (np.array([entry.fingerprint for entry in some], np.float32) for some in (ours, theirs))
    shared = first.mean(0)
    for prints in (first, second):
        prints -= shared
        prints /= np.linalg.norm(prints, axis=1, keepdims=True) + 1e-6
    least = max(least, min(0.99, CHANCE_SPREADS / min(entry.size for entry in ours) ** 0.5))
    pairs, values = [], []
    for start in range(0, len(first), BLOCK):
        likeness = first[start : start + BLOCK] @ second.T
        rows, columns = np.nonzero(likeness >= least)
        pairs.append([rows + start, columns])
        values.append(likeness[rows, columns])
    return np.hstack(pairs), np.concatenate(values)


def sets_of(numbers: np.ndarray) -> list[np.ndarray]:
    """The positions of each number that occurs more than once."""
    order = np.argsort(numbers, kind="stable")
    cuts = np.flatnonzero(numbers[order][1:] != numbers[order][:-1]) + 1
    return [positions for positions in np.split(order, cuts) if len(positions) > 1]


def _chain(numbers: np.ndarray) -> np.ndarray:
    """Links from each position to the first with the same number."""
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return np.array([np.arange(len(numbers)), first[inverse]])


def _components(count: int, links: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _can_be_split(groups: np.ndarray, before: np.ndarray, labels: np.ndarray) -> bool:
    largest = max(LARGEST_GROUP * len(groups), 2 * np.bincount(before).max())
    return np.bincount(groups).max() <= largest and all(
        len(set(groups[labels == label])) >= min(2, len(set(before[labels == label])))
        for label in set(labels)
    )
