"""Finds samples that show the same thing twice, and puts them in one group.

A fingerprint holds only the signs of a sample's finest detail. Parts that merely look alike differ there,
and what every sample shares, such as a camera's fixed pattern, is subtracted.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from faultwise.dataset.audit.retakes import find_retakes
from faultwise.dataset.samples import Entry, Samples
from faultwise.dataset.thumbnails import Overlay

COPY = 0.85  # the likeness of a sample and its noisy or recompressed copy
RETAKE = {"image": (0.45, 0.55, 0.65, 0.75), "signal": (0.7,)}  # that of one scene taken again
CHANCE_SPREADS = 7
LARGEST_GROUP = 0.3  # share of all samples. A larger chain of likenesses could not be held out.
BLOCK = 2048
CHECKED, SOME_DETAIL = 2, 0.3  # likest recordings that each is laid over, and the detail that they must share


def regroup(samples: Samples) -> tuple[np.ndarray, list[np.ndarray]]:
    """The groups to split by, and the sets of near-duplicates that were joined."""
    digests = np.unique([entry.digest for entry in samples.entries], return_inverse=True)[1]
    count, known = len(samples), np.hstack([chain(samples.groups), chain(digests)])
    plain = components(count, known)
    links = find_retakes(samples)
    links = np.hstack([links, _lookalikes(samples, components(count, np.hstack([known, links])), links)])
    joined = links[:, plain[links[0]] != plain[links[1]]]
    return components(count, np.hstack([known, links])), sets_of(components(count, joined))


def copies(ours: Sequence[Entry], theirs: Sequence[Entry]) -> set[int]:
    """The positions of their samples that are noisy or recompressed copies of ours."""
    pairs, likeness = _alike(ours, theirs, COPY, np.arange(len(ours)))
    return set(_confirmed(pairs, likeness, ours, theirs)[1].tolist())


def _lookalikes(samples: Samples, before: np.ndarray, retakes: np.ndarray) -> np.ndarray:
    """Links between samples of much the same detail. This is weaker evidence, so it never joins too many."""
    entries = samples.entries
    # Groups that the user gave are overruled only by copies.
    levels = (COPY,) if samples.listing.groups else (*RETAKE[str(samples.settings.kind)], COPY)
    scenes = np.unique(components(len(samples), retakes), return_index=True)[1]
    pairs, likeness = _alike(entries, entries, levels[0], scenes)
    apart = before[pairs[0]] != before[pairs[1]]
    for level in levels:
        chosen = apart & (likeness >= level)
        links = _confirmed(pairs[:, chosen], likeness[chosen], entries, entries)
        if _can_be_split(components(len(samples), np.hstack([chain(before), links])), before, samples.labels):
            return links
    return np.zeros((2, 0), int)


def _confirmed(
    pairs: np.ndarray, likeness: np.ndarray, ours: Sequence[Entry], theirs: Sequence[Entry]
) -> np.ndarray:
    """Distinct cycles of a machine share the detail of their steps, so recordings must also match in full."""
    if not ours[0].channels:
        return pairs
    order = np.lexsort((-likeness, pairs[1]))
    rank = np.arange(len(order)) - np.searchsorted(pairs[1, order], pairs[1, order])
    best = pairs[:, order[rank < CHECKED]]
    overlays = (Overlay.of(ours[first].thumbnail, theirs[second].thumbnail) for first, second in best.T)
    return best[:, np.array([one.only_noise and one.shared_detail >= SOME_DETAIL for one in overlays], bool)]


def _alike(
    ours: Sequence[Entry], theirs: Sequence[Entry], least: float, scenes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions (2 × pairs) whose likeness is at least `least`, and that likeness."""
    first, second = (np.array([entry.fingerprint for entry in some], np.float32) for some in (ours, theirs))
    shared = first[scenes].mean(0)  # each scene once, or one that was taken often would pass for the camera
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


def chain(numbers: np.ndarray) -> np.ndarray:
    """Links from each position to the first with the same number."""
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return np.array([np.arange(len(numbers)), first[inverse]])


def components(count: int, links: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _can_be_split(groups: np.ndarray, before: np.ndarray, labels: np.ndarray) -> bool:
    largest = max(LARGEST_GROUP * len(groups), 2 * np.bincount(before).max())
    return np.bincount(groups).max() <= largest and all(
        len(set(groups[labels == label])) >= min(2, len(set(before[labels == label])))
        for label in set(labels)
    )
