"""Finds files that are overlapping windows of one recording, by the values that they share."""

from collections.abc import Iterator

import numpy as np

from faultwise.dataset.audit.duplicates import chain, components, sets_of
from faultwise.dataset.samples import Samples, still
from faultwise.dataset.windows import FEWEST_GROUPS
from faultwise.formats.recording import channel_key

PROBE = 8  # samples
VARIED = 8  # distinct readings that an overlap must hold, since any two recordings can idle alike
MOST_MATCHES = 64  # of other windows' starts in one window. Its neighbours suffice to chain the rest.
KEPT = 0.5  # share of a class's windows that blocks of time must keep
MIXER = np.uint64(0x9E3779B97F4A7C15)


def join_windows(samples: Samples) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """The groups with overlapping windows joined, the sets that this joined, and the windows to leave out.

    A class that would become one group is cut into blocks of time. The windows across a cut are left out,
    so that no reading is both learned and held out.
    """
    count, before = len(samples), samples.groups
    found = list(_overlaps(samples)) if samples.settings.kind == "signal" else []
    if not found:
        return before, [], np.zeros(0, int)
    links = np.array(found).T[:2]
    recordings, starts = components(count, links), _starts(count, found)
    ends = starts + [int(entry.traits["length"]) for entry in samples.entries]
    between = np.zeros(count, bool)
    for label in np.unique(samples.labels):
        rows = samples.labels == label
        if len(set(recordings[rows])) == 1 < len(set(before[rows])):
            between |= (recordings == recordings[rows][0]) & _across_cuts(starts, ends, rows)
    links = links[:, ~between[links].any(0)]
    joined = links[:, before[links[0]] != before[links[1]]]
    groups = components(count, np.hstack([chain(before), links]))
    return groups, sets_of(components(count, joined)), np.flatnonzero(between)


def _across_cuts(starts: np.ndarray, ends: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The windows that span a cut, for as many blocks as leave enough of the class."""
    for blocks in range(FEWEST_GROUPS, 1, -1):
        even = np.linspace(starts[rows].min(), ends[rows].max(), blocks + 1)[1:-1, None]
        cuts = starts[rows][abs(starts[rows] - even).argmin(1)][:, None]
        across = ((starts < cuts) & (cuts < ends)).any(0)
        if (~across[rows]).mean() >= KEPT:
            return across
    return np.zeros(len(starts), bool)


def _starts(count: int, overlaps: list[tuple[int, int, int]]) -> np.ndarray:
    """Where each window starts, counted from one window of its recording."""
    neighbours: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    for first, second, shift in overlaps:
        neighbours[first].append((second, shift))
        neighbours[second].append((first, -shift))
    starts: dict[int, int] = {}
    for root in range(count):
        waiting = [(root, 0)]
        while waiting:
            row, start = waiting.pop()
            if row not in starts:
                starts[row] = start
                waiting += [(other, start + shift) for other, shift in neighbours[row]]
    return np.array([starts[row] for row in range(count)])


def _overlaps(samples: Samples) -> Iterator[tuple[int, int, int]]:
    """Each window, a later one that begins in it, and how many samples later."""
    # A window's probe is its first stretch that moves.
    probes, offsets = np.zeros(len(samples), np.uint64), np.zeros(len(samples), int)
    for row in range(len(samples)):
        readings = _readings(samples, row)
        offsets[row] = min(np.argmax(readings != readings[0]), max(0, len(readings) - PROBE))
        probes[row] = _stretches(readings[offsets[row] :][:PROBE])[0]
    order = np.argsort(probes)
    ordered = probes[order]
    for row in range(len(samples)):
        readings = _readings(samples, row)
        stretches = _stretches(readings)
        slots = np.searchsorted(ordered, stretches).clip(max=len(order) - 1)
        places = np.flatnonzero(ordered[slots] == stretches)
        # A stretch that repeats within a window is a clean cycle, which distinct recordings share too.
        _, first, repeats = np.unique(stretches[places], return_index=True, return_counts=True)
        for place in np.sort(places[first[repeats == 1]])[:MOST_MATCHES]:
            other = order[slots[place]]
            shift = place - offsets[other]
            if shift > 0:
                shared = _readings(samples, other)[: len(readings) - shift]
                if (
                    np.array_equal(shared, readings[shift:][: len(shared)])
                    and len(np.unique(shared)) >= VARIED
                ):
                    yield row, int(other), int(shift)


def _readings(samples: Samples, row: int) -> np.ndarray:
    """One number for the sensors' values at each time, in whatever order the channels are."""
    recording, unused = still(samples[row]), set(map(channel_key, samples.unused_channels))
    values = recording.values[[channel_key(name) not in unused for name in recording.channels]]
    bits = (values + np.float32(0)).view(np.uint32).astype(np.uint64) * MIXER
    return (bits ^ (bits >> np.uint64(32))).sum(0)


def _stretches(readings: np.ndarray) -> np.ndarray:
    """One number for each run of PROBE readings."""
    count = max(1, len(readings) - PROBE + 1)
    hashes = np.zeros(count, np.uint64)
    for start in range(min(PROBE, len(readings))):
        hashes = hashes * MIXER + readings[start : start + count]
    return hashes
