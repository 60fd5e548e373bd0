"""Time and index columns: which they are, the rate that they give, and the gaps that they show."""

import re
from contextlib import suppress
from functools import lru_cache

import numpy as np

from faultwise.errors import UnusableSample

TIME_WORDS = (
    r"time|times|timestamp|datetime|date|zeit|zeitstempel|datum|uhrzeit|temps|tiempo|elapsed|epoch|utc"
)
# These also name other things, as in `cycle time`, so such a column must keep rising.
CLOCK_WORDS = (
    r"\w*(time|zeit|stamp)\d*|time(sec|ms|us|s)|tout|tsim|clock|unix|posix|gmt|tempo|hora|heure|fecha"
)
CLOCK_WORDS += r"|tijd|tid|czas|čas|aika|время|\w*(时间|時間|時刻|시간)\w*"
STAMP_WORDS = r"stamp|unix|unixtime|posix|clock|year|month|day|hour|minute"
INDEX_WORDS = r"index|idx|sample|samples|seq|sequence|row|unnamed|nr|no"
TICK_WORDS = r"\w*ticks?|tickcount|clk"
COUNT_WORDS = r"\w*counter|count|cnt|frame|scan|record|packet|zähler"
UNIT_NAMES = {
    3600: "h hr hour hours stunde",
    60: "min minute minutes",
    1: "s sec secs second seconds sek sekunde sekunden",
    1e-3: "ms msec millis millisec millisecond milliseconds millisekunde",
    1e-6: "us μs usec micros microsec microsecond microseconds",
    1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
}
SECONDS = {name: unit for unit, names in UNIT_NAMES.items() for name in names.split()}
EPOCH = (9e8, 4e9)  # seconds since 1970: from 1998 to 2096
UNIX_TIMES = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3))  # from this size on, the unit in seconds
SPREADSHEET_DAYS = (30_000, 80_000)
MAX_MISSING = 0.5  # share of a channel that is ever filled in


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold())


@lru_cache(1024)
def is_time_word(word: str) -> bool:
    return bool(re.fullmatch(f"{TIME_WORDS}|{CLOCK_WORDS}", word))


def ticks_evenly(steps: np.ndarray) -> bool:
    steps = steps[np.isfinite(steps)]
    typical = np.median(steps) if len(steps) and steps.min() >= 0 else 0
    return bool(typical > 0 and np.mean(abs(steps - typical) <= 0.2 * typical) >= 0.9)


def is_idle_clock(column: np.ndarray, name: str) -> bool:
    """A clock or counter that is no axis, since it stands still, starts again or has no known unit."""
    title, steps = words(name), np.diff(column[np.isfinite(column)])
    if not (title and len(steps)):
        return False
    timed = any(is_time_word(word) or re.fullmatch(TICK_WORDS, word) for word in title)
    if np.count_nonzero(steps) <= 2:  # as a recording's start time, written on every row
        said = [word for word in title if word not in SECONDS] or title
        stamp = all(re.fullmatch(f"{TIME_WORDS}|{STAMP_WORDS}", word) for word in said)
        return stamp or bool(timed and np.nanmin(column) > EPOCH[0])
    if any(re.fullmatch(COUNT_WORDS, word) for word in title) and np.mean(steps == 1) > 0.9:
        return True
    only_units = all(word in SECONDS and len(word) > 1 for word in title)
    return bool((timed or only_units) and np.mean(steps > 0) > 0.9)


def axis_of(column: np.ndarray, name: str, unit: str, first: bool) -> tuple[np.ndarray, bool] | None:
    """If the column counts time or samples: its values, and whether they are seconds."""
    if column.dtype.kind != "f":
        seconds = _clock(column)
        return None if seconds is None else (seconds, True)
    title = words(name)
    said = title + words(unit)
    steps = np.diff(column[np.isfinite(column)])
    if not steps.any():
        return None
    rising, ordered = (steps >= 0).all(), (steps >= 0).all() or (steps <= 0).all()
    scale = next((SECONDS[word] for word in reversed(said) if word in SECONDS), None)
    if title and re.fullmatch(TIME_WORDS, title[0]) and (ordered or np.mean(steps > 0) > 0.9):
        return column * (scale or _unstated_unit(column, title[0])), True
    counted = "sequence" in said or (title and re.fullmatch(INDEX_WORDS, title[0]) and not scale)
    if counted and rising:
        return column, False
    if ordered and np.count_nonzero(steps) > 2 and _is_epoch(column):
        return column * _unstated_unit(column, ""), True
    if rising and np.count_nonzero(steps) > 2 and _names_time(name, scale):
        return column * (scale or _unstated_unit(column, "")), True
    # `x` and `T` also name axes and temperatures, so these columns must tick like a clock.
    if not ticks_evenly(steps):
        return None
    timed = {"t", "ts", "x", *SECONDS} & set(title[:1]) or any(re.fullmatch(TIME_WORDS, w) for w in title)
    timed = timed or (first and unit.strip("[]()").casefold() in SECONDS)
    if not (first or timed):
        return None
    stamps = not title and ((column % 1).any() or np.nanmin(column) > 1e9)
    if (timed and (scale or title != ["x"] or (column % 1).any())) or stamps:
        return column * (scale or _unstated_unit(column, "")), True
    return (column, False) if not title or (steps == 1).all() else None


def regular(values: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, float]:
    """Channels × samples with NaN where the axis skips or is blank, and the axis's step."""
    known = np.flatnonzero(np.isfinite(axis))
    if len(known) == len(axis):
        return _spaced(values, axis)
    spaced, step = _spaced(values[:, known], axis[known])
    return np.pad(spaced, ((0, 0), (known[0], len(axis) - 1 - known[-1])), constant_values=np.nan), step


def _spaced(values: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, float]:
    if axis[-1] < axis[0]:  # newest first
        values, axis = values[:, ::-1], axis[::-1]
    steps = np.diff(axis)
    if (steps < 0).any() or not steps.any():
        raise UnusableSample(f"time does not advance after sample {np.argmin(steps) + 1}")
    typical = np.median(steps[steps > 0])
    skips, repeats = steps > 1.5 * typical, steps == 0
    straight = abs(axis - np.linspace(axis[0], axis[-1], len(axis))).max() <= typical
    # Samples that a loop has timed come unevenly without any being lost.
    if skips.any() and not repeats.any() and np.mean(abs(steps - typical) > 0.2 * typical) > 0.4:
        skips = steps > 3 * typical
    uneven = np.count_nonzero(skips | repeats)
    if not uneven or (straight and uneven > 2):  # an even rate, if written with too few digits
        return values, float(steps.mean())
    if repeats.mean() > 0.05:  # a clock that ticks more slowly than samples come
        repeats[:] = False
    step = steps[~(skips | repeats)].mean()
    strides = np.where(skips, np.round(steps / step), ~repeats)
    _check_missing(strides.sum() - len(steps), strides.sum() + 1, "samples")
    spaced = np.full((len(values), int(strides.sum()) + 1), np.nan)
    spaced[:, np.r_[0, strides.cumsum()].astype(int)] = values
    return spaced, float(step)


def fill_gaps(values: np.ndarray, names: list[str]) -> tuple[np.ndarray, float]:
    """Gaps are bridged by a straight line, and blank ends cut off.

    Also returns the largest share of a channel that was missing in either way.
    """
    known = np.isfinite(values)
    if known.all():
        return values, 0.0
    for channel in np.flatnonzero(~known.all(1)):
        here = known[channel]
        _check_missing((~here).sum(), len(here), f"values of {names[channel]}")
        values[channel] = np.interp(np.arange(len(here)), np.flatnonzero(here), values[channel, here])
    present = np.flatnonzero(known.any(0))
    return values[:, present[0] : present[-1] + 1], float((~known).mean(1).max())


def _check_missing(missing: float, total: float, what: str) -> None:
    if not missing <= max(1, MAX_MISSING * total):
        raise UnusableSample(
            f"{missing:.0f} of {total:.0f} {what} are missing, and at most {MAX_MISSING:.0%} may be"
        )


def _names_time(name: str, scale: float | None) -> bool:
    title = words(name)
    return (
        any(map(is_time_word, title))
        or title[:2] == ["x", "value"]  # LabVIEW
        or name.strip() in ("t", "ts")
        or bool(scale and scale <= 1 and title[:1] in (["t"], ["ts"], ["x"]))
        or (len(title) == 1 and len(title[0]) > 1 and title[0] in SECONDS)  # `s` is also a stroke
    )


def _is_epoch(column: np.ndarray) -> bool:
    low, high = (end(column) * _unstated_unit(column, "") for end in (np.nanmin, np.nanmax))
    return bool(EPOCH[0] < low < high < min(EPOCH[1], 1.01 * low))


def _unstated_unit(column: np.ndarray, word: str) -> float:
    size = np.nanmin(column)
    if word.startswith(("dat", "timestamp")) and SPREADSHEET_DAYS[0] < size < SPREADSHEET_DAYS[1]:
        return 86_400 if np.nanmax(column) - size < 30 else 1
    return next((unit for least, unit in UNIX_TIMES if size > least), 1)


def _clock(column: np.ndarray) -> np.ndarray | None:
    """Of two readings of 01/02, the one that runs on smoothly wins."""
    if column.dtype.kind in "Mm":
        return (column - column.dtype.type(0, "s")) / np.timedelta64(1, "s")
    if not re.search(r"\d:\d\d|\d[-./]\w+[-./]\d", str(column[len(column) // 2])):
        return None
    best = min(clock_readings(column), key=lambda seconds: np.nansum(abs(np.diff(seconds))))
    return best if np.nanmax(best) > np.nanmin(best) else None


def clock_readings(cells: np.ndarray) -> list[np.ndarray]:
    """Dates or times of day as seconds, in each way that they can be read."""
    import pandas as pd

    text, readings = pd.Series(cells, dtype=str).fillna("").str.replace(r"(:\d\d),", r"\1.", regex=True), []
    if re.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d+)?", text[0]):
        # Spreadsheets show 12:34.5 for minutes and seconds, and 12:34 for hours and minutes.
        hours = "0:" if text[0].count(":") == 1 and "." in text[0] else ""
        padded = hours + text + (":00" if text[0].count(":") == 1 and not hours else "")
        seconds = pd.to_timedelta(padded, errors="coerce").dt.total_seconds().to_numpy()
        readings.append(np.unwrap(seconds, period=3600 if hours else 86_400))
    else:
        for options in ({"format": "ISO8601"}, {"format": "mixed", "dayfirst": True}, {"format": "mixed"}):
            with suppress(ValueError, OverflowError):
                stamps = pd.to_datetime(text, utc=True, **options)
                readings.append((stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy())
                if options["format"] == "ISO8601":
                    break
    if readings := [seconds for seconds in readings if np.isfinite(seconds).mean() > 1 - MAX_MISSING]:
        return readings
    raise UnusableSample(f"times such as `{text[0][:40]}` cannot be read. Write them as 2024-01-31 12:00:00")
