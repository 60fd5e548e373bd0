"""Clocks that are written over several columns, such as hour, minute, second and microsecond."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from faultwise.formats.sheet import Sheet
from faultwise.formats.timebase import SECONDS, is_time_word, ticks_evenly, words

YEAR, MONTH, DAY, HOUR, MINUTE = 366 * 86_400, 31 * 86_400, 86_400, 3600, 60  # seconds, at most
PARTS = (
    SECONDS | dict.fromkeys(("year", "yr", "yyyy", "jahr"), YEAR) | dict.fromkeys(("month", "monat"), MONTH)
)
PARTS |= {"day": DAY, "dd": DAY, "tag": DAY, "hh": HOUR, "mm": MINUTE, "m": MINUTE, "ss": 1}
BELOW = {YEAR: 3000, MONTH: 13, DAY: 32, HOUR: 25, MINUTE: 60, 1: 61, 1e-3: 1e3, 1e-6: 1e6, 1e-9: 1e9}
Parts = dict[float, int]  # for each unit in seconds, its column


def with_one_clock(sheet: Sheet) -> Sheet:
    """With such columns joined into one, in seconds."""
    if not sheet.may_have_axes:
        return sheet
    parts = next(_named(sheet) if sheet.names else _unnamed(sheet.columns), None)
    if not parts:
        return sheet
    kept = [position for position in range(len(sheet.columns)) if position not in parts.values()]
    return replace(
        sheet,
        columns=[_seconds(sheet.columns, parts), *(sheet.columns[position] for position in kept)],
        names=["time", *(sheet.titles[position] for position in kept)],
        units=sheet.units and ["s", *(sheet.units[position] for position in kept)],
    )


def _named(sheet: Sheet) -> Iterator[Parts]:
    parts: Parts = {}
    for position, title in enumerate(sheet.titles):
        said = {PARTS.get(word) for word in words(title) if not is_time_word(word) and word != "header"}
        unit = said.pop() if len(said) == 1 else None
        # Seconds before a fraction may count from any start, as since 1970.
        if unit and (_fits(sheet.columns[position], unit) or (unit == 1 and _whole(sheet.columns[position]))):
            parts.setdefault(unit, position)
    # Without its neighbour, `h` may be a height and `m` a mass.
    if MINUTE not in parts:
        parts = {unit: position for unit, position in parts.items() if unit <= 1}
    elif HOUR not in parts and words(sheet.titles[parts[MINUTE]])[-1] in ("m", "mm"):
        return
    coarse = sorted(parts)[1:]
    if coarse and all(_whole(sheet.columns[parts[unit]]) for unit in coarse):
        steps = np.diff(_seconds(sheet.columns, parts))
        if np.mean(steps < 0) < 0.01 and not _repeats_itself(sheet.columns, parts):
            yield parts


def _unnamed(columns: list[np.ndarray]) -> Iterator[Parts]:
    """Without a header: an hour, a minute and a second side by side, which together tick evenly."""
    for start in range(len(columns) - 2):
        time: Parts = {HOUR: start, MINUTE: start + 1, 1: start + 2}
        if not (_all_fit(columns, time) and _whole(columns[start]) and _whole(columns[start + 1])):
            continue
        if start and not (columns[start].any() or columns[start + 1].any()):  # two idle channels
            continue
        orders = ((YEAR, MONTH, DAY), (DAY, MONTH, YEAR), (MONTH, DAY, YEAR))
        dates: list[Parts] = [dict(zip(order, range(start - 3, start), strict=True)) for order in orders]
        dates = [date for date in dates if _all_fit(columns, date) and columns[date[YEAR]][0] >= 1970]
        fractions: list[Parts] = [{unit: start + 3} for unit in (1e-3, 1e-6, 1e-9)]
        for parts in (date | time | fraction for date in dates or [{}] for fraction in [*fractions, {}]):
            if _all_fit(columns, parts):
                steps = np.diff(_seconds(columns, parts))
                # A clock in whole seconds stands still between its ticks.
                if ticks_evenly(steps if min(parts) < 1 else steps[steps != 0]):
                    yield parts


def _seconds(columns: list[np.ndarray], parts: Parts) -> np.ndarray:
    values = {unit: columns[position] for unit, position in parts.items()}
    seconds = np.zeros(len(columns[0]))
    if MONTH in values:  # months differ in length
        months = 12 * (values.pop(YEAR, 2001) - 1970) + values.pop(MONTH) - 1
        first_days = np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[D]").astype(float)
        seconds += np.where(np.isnan(months), np.nan, (first_days - 1) * DAY)
    seconds += sum(unit * column for unit, column in values.items())
    if period := {HOUR: DAY, MINUTE: HOUR}.get(int(max(parts))):  # past midnight, or past the hour
        known = np.isfinite(seconds)
        seconds[known] = np.unwrap(seconds[known], period=period)
    return seconds


def _repeats_itself(columns: list[np.ndarray], parts: Parts) -> bool:
    """The same time in two units is no split clock: its finer column never starts again."""
    spans = [unit * (np.nanmax(columns[at]) - np.nanmin(columns[at])) for unit, at in sorted(parts.items())]
    return bool(spans[1] and not (np.diff(columns[parts[min(parts)]]) < 0).any() and spans[0] >= spans[1] / 2)


def _all_fit(columns: list[np.ndarray], parts: Parts) -> bool:
    return all(0 <= at < len(columns) and _fits(columns[at], unit) for unit, at in parts.items())


def _fits(column: np.ndarray, unit: float) -> bool:
    known = column[np.isfinite(column)] if column.dtype.kind == "f" else column[:0]
    return bool(len(known) and known.min() >= 0 and known.max() < BELOW[unit])


def _whole(column: np.ndarray) -> bool:
    return column.dtype.kind == "f" and np.isfinite(column).any() and not (column % 1 > 0).any()
