"""Columns of numbers with what their file says about them, before they become a frame or a recording."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats.delimited import Block
from faultwise.formats.limits import MAX_CHANNELS
from faultwise.formats.timebase import SECONDS, is_time_word, words

UNITS = {*SECONDS, "sequence", "v", "volt", "volts", "mv", "a", "amp", "ma", "g", "n", "kn", "nm", "deg", "c"}
UNITS |= {"k", "bar", "pa", "kpa", "mpa", "mm", "m", "rpm", "hz", "w", "kw", "unit", "units", "l", "s2", "s²"}
RATE = re.compile(r"(sampl\w*|scan)[ _]?(rate|freq\w*)|^(fs|rate|abtastrate)(?![a-z])", re.IGNORECASE)
STEP = re.compile(r"^(delta[ _]?[xt]|dt|increment|(sampl\w*|time)[ _]?(interval|period|step))(?![a-z])", re.I)
NAME_ROW = re.compile(r"((channel|signal|trace|kanal)[ _]?)?(names?|title):?", re.IGNORECASE)
UNIT_ROW = re.compile(r"(\w+[ _]?)?(units?|einheit):?", re.IGNORECASE)
PREFIXES = {"khz": 1e3, "ks": 1e3, "ksa": 1e3, "mhz": 1e6, "msa": 1e6, "ghz": 1e9, "gsa": 1e9, "gs": 1e9}
VALUE = re.compile(r"(?<![\w.,])\d+([.,]\d+)?(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    columns: list[np.ndarray]
    names: list[str] | None = None
    units: list[str] | None = None
    rate_hz: float | None = None
    may_have_axes: bool = True  # false for audio, whose channels are all sensors

    @property
    def titles(self) -> list[str]:
        return self.names or [""] * len(self.columns)

    def without(self, positions: list[int]) -> "Sheet":
        kept = [at for at in range(len(self.columns)) if at not in positions]
        return replace(
            self,
            columns=[self.columns[at] for at in kept],
            names=self.names and [self.names[at] for at in kept],
            units=self.units and [self.units[at] for at in kept],
        )


def from_array(array: np.ndarray) -> Sheet:
    """Time runs along the longer side."""
    array = np.atleast_2d(array.squeeze())
    if array.ndim != 2:
        raise UnusableSample(f"shape {array.shape}, but a recording is samples × channels")
    if min(array.shape) > MAX_CHANNELS:
        raise UnusableSample(f"{min(array.shape)} channels, and the limit is {MAX_CHANNELS}")
    return Sheet(list((array.T if len(array) >= array.shape[1] else array).astype(float)))


def from_table(table: Any) -> Sheet:
    """A pandas DataFrame or Series, whose index is a column too unless it only numbers the rows."""
    table = table.to_frame() if table.ndim == 1 else table
    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    index = [level for level in levels if level.name or level.dtype.kind not in "iu"]
    named = not all(isinstance(name, int) for name in table.columns)
    if not (index or named):
        return from_array(table.to_numpy(float, na_value=np.nan))
    names = [str(level.name or "time") for level in index] + [
        str(name) if named else "" for name in table.columns
    ]
    series = [level.to_series() for level in index] + [column for _, column in table.items()]
    return Sheet([from_series(one) for one in series], names)


def from_series(series: Any) -> np.ndarray:
    """Floats for all that is a number, decimals and flags with gaps included. The rest is times or text."""
    if series.dtype.kind in "Mm":
        return series.to_numpy(f"{series.dtype.kind}8[ns]")
    # Text stays text even if it is all digits, as a label or a serial number may be.
    if series.dtype.kind in "biuf" or not any(isinstance(cell, str) for cell in series.dropna().head(1)):
        with suppress(TypeError, ValueError):
            return series.astype("Float64").to_numpy(float, na_value=np.nan)
    return series.to_numpy(object)


def from_block(block: Block) -> Sheet:
    columns, above = block.columns, [row for row in block.above if any(row)]
    filled = [i for i, column in enumerate(columns) if column.dtype.kind == "f" and np.isfinite(column).any()]
    names, units = _header([[*row, *[""] * len(columns)][: len(columns)] for row in above], filled)
    if not names and len(filled) > 1 and [columns[i][0] for i in filled] == list(range(len(filled))):
        columns = [column[1:] for column in columns]  # pandas numbers the columns that have no names
    if names:
        names[0] = names[0].lstrip("#% ")
    rate = _stated_rate(above) or _stated_rate(block.beside)
    if rate == 1 and names and names[0] == "X_Value" and 0 in filled:
        rate = None  # LabVIEW's placeholder for samples that a loop has timed
    if block.beside and not names and filled:
        return _scope([columns[at] for at in filled], block.beside, rate)
    # Empty columns at the left must not hide that an unnamed time column comes first.
    blank = [] if names else [at for at in range(min(filled, default=0)) if _is_blank(columns[at])]
    return Sheet(columns, names, units, rate).without(blank)


def _is_blank(column: np.ndarray) -> bool:
    return bool(np.mean(np.isnan(column) if column.dtype.kind == "f" else column == "") > 0.5)


def _scope(columns: list[np.ndarray], settings: list[list[str]], rate: float | None) -> Sheet:
    """Each trace comes with its own copy of the time, and is named by the setting Source."""
    time = columns[0]
    known = time[np.isfinite(time)]
    traces = [column for column in columns if not np.array_equal(column, time, equal_nan=True)]
    if not (traces and (np.diff(known) >= 0).all() and (known % 1).any()):
        return Sheet(columns, rate_hz=rate)
    sources = [value for row in settings for key, value in pairwise(row) if key == "Source"]
    names = sources if len(sources) == len(traces) else [""] * len(traces)
    unit = next((row[1] for row in settings if row[0] == "Horizontal Units" and row[1:]), "")
    return Sheet([time, *traces], [f"time {unit}", *names], rate_hz=rate)


def _header(rows: list[list[str]], filled: list[int]) -> tuple[list[str] | None, list[str] | None]:
    """The names and the units. Rows of settings for each channel may lie between them and the numbers."""

    def cells(row: list[str]) -> list[str]:
        return [row[at] for at in filled]

    def timed(row: list[str]) -> bool:
        return _are_names(row, filled) and any(is_time_word(w) for c in cells(row) for w in words(c)[:1])

    # catman adds each channel's number to its name.
    rows = [[re.sub(r"\s+CH=\d+$", "", cell) for cell in row] for row in rows]
    nearest = rows[-1] if rows and _is_header(rows[-1], filled) else None
    if len(rows) < 2:
        return nearest, None
    over_units = _are_units(cells(rows[-1])) and _is_header(rows[-2], filled)
    if over_units and _are_names(rows[-2], filled):
        return rows[-2], rows[-1]
    if timed(rows[-1]):
        return nearest, None
    # Rows that say in their first cell what they hold.
    names = next((row for row in rows if NAME_ROW.fullmatch(row[0]) and _is_header(row, filled)), None)
    units = next((row for row in rows if UNIT_ROW.fullmatch(row[0])), None)
    if names and units:
        return ["", *names[1:]], ["", *units[1:]]
    wide = [(row, below) for row, below in pairwise([*rows, rows[-1]]) if all(cells(row)[1:] or cells(row))]
    for row, below in reversed(wide):
        stated = all(cells(below)[1:]) and _are_units(cells(below)) and not _are_units(cells(row))
        labelled = 0 in filled and not _are_units(below[:1])  # as `Scale, mV, mV` in a preamble
        if stated and _are_names(row, filled) and not (labelled and nearest):
            return row, below
    for row, _ in reversed(wide):
        if not _are_settings(cells(row)):
            # A lone key and value are a preamble, unless settings for both columns follow.
            headed = wide[-1][0] is rows[-1] or (timed(row) and len(filled) > 2)
            if headed and len(filled) > 1 and _are_names(row, filled) and all(cells(row)):
                return row, None
            break
    return (rows[-2], rows[-1]) if over_units else (nearest, None)


def _are_names(row: list[str], filled: list[int]) -> bool:
    return _is_header(row, filled) and not _are_settings([row[at] for at in filled])


def _are_settings(cells: list[str]) -> bool:
    """Such as `dt = 5 ms` or `off` for every channel."""
    return (len(cells) > 1 and len(set(cells)) == 1) or all(re.search(r"[:=]|^[+-]?\d", c) for c in cells)


def _is_header(row: list[str], filled: list[int]) -> bool:
    # The first column may be an index without a name. A lone `Rate: 100` is a preamble.
    named = [row[i] for i in (filled[1:] or filled)]
    return all(named) and not any(re.search(r"[:=]|^[\d.,+-]+$", name) for name in named[:1])


def _are_units(cells: list[str]) -> bool:
    known = [not cell or cell[0] in "[(" or set(words(cell)) <= UNITS for cell in cells]
    return 2 * sum(known) > len(known)


def _stated_rate(above: list[list[str]]) -> float | None:
    """From `Sampling frequency (Hz), 500` or `Delta_X, 0.002`, or a value under `Increment`."""
    for row, below in zip(above, [*above[1:], []], strict=False):
        for position, cell in enumerate(cell.lstrip("#% ") for cell in row):
            found = RATE.search(cell) or STEP.search(cell)
            if not found or re.match(r"(time|zeit) +\d", cell, re.IGNORECASE):  # catman's name for its clock
                continue
            beside = " ".join([cell[found.end() :], *row[position + 1 : position + 3]])
            stated = position == 0 or re.search(r"[:=]\s*\d", cell[found.end() :])
            text = beside if stated else " ".join(below[position : position + 1])
            if (number := VALUE.search(text)) and (value := float(number[0].replace(",", "."))):
                said = words(VALUE.sub(" ", f"{cell} {text}"))
                if found.re is RATE:
                    return value * next((PREFIXES[word] for word in said if word in PREFIXES), 1)
                return float(
                    f"{1 / value / next((SECONDS[word] for word in said if word in SECONDS), 1):.7g}"
                )
    return None
