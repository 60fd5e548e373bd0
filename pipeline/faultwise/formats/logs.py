"""Long logs, and the spans of them that are recordings."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats import timebase
from faultwise.formats.sheet import Sheet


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
            start, end = self.bounds(span)
            rows = (self.times >= start) & (self.times < end)
        return replace(self.sheet, columns=[column[rows] for column in self.sheet.columns])

    def bounds(self, span: Span) -> np.ndarray:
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
