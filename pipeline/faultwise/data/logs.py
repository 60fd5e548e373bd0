"""Long logs, cut into recordings by their label column or by a table of time spans."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from faultwise.data import timebase
from faultwise.data.limits import MIN_SAMPLES
from faultwise.data.sheet import Sheet
from faultwise.errors import UnusableSample

LONGEST, FEWEST_RECORDINGS, FEWEST_GROUPS = 4096, 15, 5


@dataclass(frozen=True)
class Span:
    """Part of a log: row numbers, or times as text in the terms of the log's own time column."""

    path: Path
    start: int | str
    end: int | str

    def __str__(self) -> str:
        return f"[{self.start} to {self.end}]"


@dataclass(frozen=True)
class Log:
    sheet: Sheet
    times: np.ndarray  # of each row: its time column or, without one, seconds or samples from the start

    @classmethod
    def of(cls, sheet: Sheet, rate_hz: float | None) -> "Log":
        times = np.arange(len(sheet.columns[0])) / (sheet.rate_hz or rate_hz or 1)
        for position, (column, name) in enumerate(zip(sheet.columns, sheet.titles, strict=True)):
            axis = sheet.may_have_axes and timebase.axis_of(column, name, "", position == 0)
            if axis and axis[1]:
                times = column if column.dtype.kind == "f" else axis[0]
        return cls(sheet, times)

    def cut(self, span: Span) -> Sheet:
        rows: slice | np.ndarray
        if isinstance(span.start, int):
            rows = slice(span.start, int(span.end))
        else:
            start, end = self._bounds(span)
            rows = (self.times >= start) & (self.times < end)
        return replace(self.sheet, columns=[column[rows] for column in self.sheet.columns])

    def _bounds(self, span: Span) -> np.ndarray:
        cells = np.array([span.start, span.end], object)
        try:
            readings = [np.array([float(cell.replace(",", ".")) for cell in cells])]
        except ValueError:
            readings = timebase.clock_readings(cells)
        first, last = np.nanmin(self.times), np.nanmax(self.times)
        slack = 0.02 * (last - first) + 2 * (last - first) / len(self.times)
        inside = [bounds for bounds in readings if first - slack <= bounds[0] < bounds[1] <= last + slack]
        if not inside:
            raise UnusableSample(
                "the span is not within the log. Write start and end as the log writes its times"
            )
        return inside[0]


def labelled_windows(
    labels: list[str], groups: list[str] | None, window: int | None
) -> tuple[int, list[tuple[int, str, str]]]:
    """A window length, and each window's first row, label and group.

    All windows have one length, or length would give the label away. Those of one stretch share a group.
    """
    stretches, row = [], 0
    for (label, group), rows in groupby(zip(labels, groups or labels, strict=True)):
        length = sum(1 for _ in rows)
        stretches += [(row, length, label, group)] if label else []
        row += length
    if not stretches:
        raise UnusableSample("its label column is empty")
    scarcest = min(Counter(label for label in labels if label).values())
    short = int(np.quantile([length for _, length, _, _ in stretches], 0.1, method="lower"))
    window = window or max(MIN_SAMPLES, min(LONGEST, short, scarcest // FEWEST_RECORDINGS))
    counts, windows = Counter(label for _, _, label, _ in stretches), []
    for start, length, label, group in stretches:
        # A class with only a stretch or two can be held out only in blocks of time.
        count, blocks = length // window, -(-FEWEST_GROUPS // counts[label]) if counts[label] < 3 else 1
        for number in range(count):
            windows.append(
                (start + number * window, label, group if groups else f"{start}/{number * blocks // count}")
            )
    return window, windows
