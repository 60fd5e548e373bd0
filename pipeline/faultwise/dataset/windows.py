"""Where a labelled log is cut into recordings, and which recordings share rows."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from faultwise.dataset.classes import GOOD_NAMES
from faultwise.dataset.tables import fold
from faultwise.formats.limits import MIN_SAMPLES

LONGEST, FEWEST_RECORDINGS, FEWEST_GROUPS = 4096, 15, 5
OFFSETS = 4  # windows around each short fault
GOLDEN = 0.618  # its multiples fill the unit interval evenly, so that each fault gets other offsets


@dataclass(frozen=True)
class Stretch:
    """Rows of one label and group. A window is one too."""

    start: int
    end: int
    label: str
    group: str

    def __len__(self) -> int:
        return self.end - self.start


def stretches_of(labels: list[str], groups: list[str] | None) -> list[Stretch]:
    """Rows with an empty label belong to none. Each label is spelled as it is most often."""
    spellings: dict[str, str] = {}
    spelled = {label: spellings.setdefault(fold(label), label) for label, _ in Counter(labels).most_common()}
    stretches, row = [], 0
    for (label, group), rows in groupby(
        zip(map(spelled.get, labels), groups or [""] * len(labels), strict=True)
    ):
        length = sum(1 for _ in rows)
        stretches += [Stretch(row, row + length, label, group)] if label else []
        row += length
    return stretches


def window_length(stretches: list[Stretch]) -> int:
    """Short enough for most stretches, for the usual one of each class, and for enough windows of each."""
    lengths = defaultdict(list)
    for stretch in stretches:
        lengths[stretch.label].append(len(stretch))
    short = np.quantile([len(stretch) for stretch in stretches], 0.1, method="lower")
    by_class = (min(np.median(own), sum(own) // FEWEST_RECORDINGS) for own in lengths.values())
    return max(MIN_SAMPLES, int(min(LONGEST, short, *by_class)))


def labelled_windows(stretches: list[Stretch], rows: int, window: int, good: str | None) -> list[Stretch]:
    """Windows of one length, or length would give the label away. Those of one stretch share a group.

    Every fault gets windows. A good window shares no row with them.
    """
    good_names = {fold(good)} if good else GOOD_NAMES
    is_fault = [fold(stretch.label) not in good_names for stretch in stretches]
    counts = Counter(stretch.label for stretch in stretches)
    windows, taken = [], np.zeros(rows, bool)
    for number in sorted(range(len(stretches)), key=lambda number: not is_fault[number]):
        stretch = stretches[number]
        # A class with only a stretch or two can be held out only in blocks of time.
        blocks = -(-FEWEST_GROUPS // counts[stretch.label]) if counts[stretch.label] < 3 else 1
        if is_fault[number] and len(stretch) < 2 * window:
            room = _room(stretches, is_fault, number, window)
            starts, blocks = _around(stretch, room, rows, window, number * GOLDEN % 1), 1
        else:
            own = np.arange(stretch.start, stretch.end)
            starts = _within(own if is_fault[number] else own[~taken[own]], window)
        for position, start in enumerate(starts):
            group = stretch.group or f"{stretch.start}/{position * blocks // len(starts)}"
            windows.append(Stretch(start, start + window, stretch.label, group))
            taken[start : start + window] = True
    return sorted(windows, key=lambda one: one.start)


def _within(rows: np.ndarray, window: int) -> list[int]:
    """As many windows as fit side by side, spread from the first row to the last."""
    count = len(rows) // window
    return [int(rows[0]) + i * (len(rows) - window) // max(1, count - 1) for i in range(count)]


def _room(stretches: list[Stretch], is_fault: list[bool], number: int, window: int) -> tuple[int, int]:
    """A fault with the good rows that its neighbours can spare and still keep a window of their own."""
    fault = stretches[number]

    def spare(other: int) -> int:
        if not 0 <= other < len(stretches) or is_fault[other]:
            return 0
        good = stretches[other]
        touches = good.end == fault.start or good.start == fault.end
        return (len(good) - window * (len(good) >= window)) // 2 if touches else 0

    return fault.start - spare(number - 1), fault.end + spare(number + 1)


def _around(fault: Stretch, room: tuple[int, int], rows: int, window: int, phase: float) -> list[int]:
    """A new log is cut without regard to faults, so the best window on one is up to half off centre."""
    offsets = ((np.arange(OFFSETS) + phase) / OFFSETS - 0.5) * window
    starts = np.round((fault.start + fault.end - window) / 2 + offsets)
    first, last = sorted((room[0], room[1] - window))
    starts = starts.clip(fault.start - window + 1, fault.end - 1).clip(first, last)
    return np.unique(starts.clip(0, rows - window)).astype(int).tolist()


def join_overlapping(
    groups: list[str], extents: Iterable[tuple[Hashable, float, float, int]]
) -> tuple[list[str], int]:
    """The groups, made one wherever two extents (file, start, end, row) overlap, and how many rows do."""
    leaders = {key: key for key in map(fold, groups)}

    def leader(key: str) -> str:
        while leaders[key] != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    furthest: dict[Hashable, tuple[float, int]] = {}
    overlapping = set()
    for file, start, end, row in sorted(extents, key=lambda extent: extent[1]):
        reach, earlier = furthest.get(file, (start, row))
        if start < reach:
            leaders[leader(fold(groups[row]))] = leader(fold(groups[earlier]))
            overlapping |= {row, earlier}
        furthest[file] = max((reach, earlier), (end, row))
    spelled = {fold(group): group for group in groups}
    return [spelled[leader(fold(group))] for group in groups], len(overlapping)
