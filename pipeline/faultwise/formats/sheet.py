"""Columns of numbers with what their file says about them, before they become a frame or a recording."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats.delimited import Block
from faultwise.formats.limits import MAX_CHANNELS
from faultwise.formats.timebase import SECONDS, words

UNITS = {*SECONDS, "sequence", "v", "volt", "volts", "mv", "a", "amp", "ma", "g", "n", "kn", "nm", "deg", "c"}
UNITS |= {"k", "bar", "pa", "kpa", "mpa", "mm", "m", "rpm", "hz", "w", "kw", "unit", "units", "l", "s2", "s²"}
RATE = re.compile(r"(sampl\w*|scan)[ _]?(rate|freq\w*)|^(fs|rate|abtastrate)(?![a-z])", re.IGNORECASE)
STEP = re.compile(r"^(delta[ _]?[xt]|dt|increment|(sampl\w*|time)[ _]?(interval|period|step))(?![a-z])", re.I)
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
    rows = [[*row, *[""] * len(columns)][: len(columns)] for row in above[-2:]]
    names = units = None
    if len(rows) == 2 and _are_units([rows[1][i] for i in filled]) and _is_header(rows[0], filled):
        names, units = rows
    elif rows and _is_header(rows[-1], filled):
        names = rows[-1]
    elif len(filled) > 1 and [columns[i][0] for i in filled] == list(range(len(filled))):
        columns = [column[1:] for column in columns]  # pandas numbers the columns that have no names
    if names:
        names[0] = names[0].lstrip("#% ")
    rate = _stated_rate(above)
    if rate == 1 and names and names[0] == "X_Value" and 0 in filled:
        rate = None  # LabVIEW's placeholder for samples that a loop has timed
    return Sheet(columns, names, units, rate)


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
            if not found:
                continue
            beside = " ".join([cell[found.end() :], *row[position + 1 : position + 3]])
            text = beside if position == 0 else " ".join(below[position : position + 1])
            if (number := VALUE.search(text)) and (value := float(number[0].replace(",", "."))):
                said = words(VALUE.sub(" ", f"{cell} {text}"))
                if found.re is RATE:
                    return value * next((PREFIXES[word] for word in said if word in PREFIXES), 1)
                return float(
                    f"{1 / value / next((SECONDS[word] for word in said if word in SECONDS), 1):.7g}"
                )
    return None
