"""The unit of temperature that the text around a matrix states."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample

TO_CELSIUS = {"C": (1.0, 0.0), "F": (5 / 9, -160 / 9), "K": (1.0, -273.15)}  # scale and offset
NAMES = {"C": "°C", "F": "°F", "K": "kelvin"}
KEY = r"(?:units?|einheit|unit[eéà]|unidad(?:es|e)?)(?: of \w+)?"
UNIT = re.compile(
    rf"""(?P<name>celsius|centigrade|fahrenheit|kelvin)
    | (?: [°\ufffd?]\ ? | deg(?:rees?)?[._ ]* | grad[_ ]* | (?<![a-z])o | [(\[]\ * | (?<![a-z])in\ | \d\ ?
        | (?:{KEY}|temp(?:eratures?|eratur)?|temp\w*\ scale)[\W_]+ | ^[\W_]* (?=\w\ *(?:$|[\t;,|][\W\d]*$))
      ) (?P<letter>[CFK]) (?![^\W_]|[/\\]|:\\|[.-]\w)""",
    re.IGNORECASE | re.VERBOSE,
)
AFTER_KEY = re.compile(rf"{KEY}[\W\d_]*(deg\w*|grad|centi|in)?\W*$", re.IGNORECASE)
# Such a unit is that of one setting, which need not be that of the pixels.
OF_A_SETTING = re.compile(
    r"\d[\s,;|]*(°|deg\w*|grad)?[. ]*$|refl|ambien|atmos|umgeb|optic|window|background|range|housing|sensor",
    re.IGNORECASE,
)
UNRELATED = re.compile(
    r"\W*(file|path|datei|operator|user|author|inspector|name|netd|delta|Δ|accura|sensitiv|resolution|lens)"
    r"[^\t;,:=(\[]*[\t;,:=(\[ ]+[^\t;,]*",
    re.IGNORECASE,
)
STEPS = re.compile(r"(?<![\d.,])0[.,](0*1) ?°?$|1/1(0+) ?°?$|(centi)$", re.IGNORECASE)
TIMES = re.compile(r"\w* ?[*x×] ?1(0+)(?!\d)")
LONGEST = 1000  # characters of a line that are searched
COLDEST = 150  # kelvin. A matrix below it is in another unit than its settings.


def in_stated_unit(settings: Data, lines: list[str], pixels: np.ndarray) -> Data:
    """With the scale and offset that give °C, unless the user has set them."""
    if settings.scale or settings.offset:
        return settings
    found = list(_mentions([line[:LONGEST] for line in lines]))
    stated = {(unit, step) for unit, step, of_pixels in found if of_pixels}
    stated = stated or {(unit, 1.0) for unit, _, _ in found if unit != "K" or (pixels > COLDEST).mean() > 0.5}
    if len(stated) > 1:
        raise UnusableSample(
            f"its header names {' and '.join(sorted(NAMES[unit] for unit, _ in stated))}. "
            "Add a line such as `Unit: °C` that says which the pixels are in, and remove any other"
        )
    unit, step = stated.pop() if stated else ("C", 1.0)
    scale, offset = TO_CELSIUS[unit]
    return settings.model_copy(update={"scale": scale * step, "offset": offset})


def _mentions(lines: list[str]) -> Iterator[tuple[str, float, bool]]:
    """Each unit, its step, and whether it is said of the pixels."""
    lines = [unicodedata.normalize("NFKC", re.sub("[º˚]", "°", line)) for line in lines]
    for line in [*lines, *_under_titles(lines)]:
        start = unrelated.end() if (unrelated := UNRELATED.match(line)) else 0
        for match in UNIT.finditer(line, start):
            at = match.start(match.lastgroup or 0)
            before, start = line[start:at], match.end()
            keyed = bool(AFTER_KEY.search(before))
            if match["letter"] and before[-1:].isdigit() and not keyed:  # a model or part number, as in 7F
                continue
            unit = line[at].upper()
            yield unit, _step(before, line[at:]) if keyed else 1.0, keyed or not OF_A_SETTING.search(before)


def _under_titles(lines: list[str]) -> Iterator[str]:
    """From a row of titles with their values in the next row."""
    for titles, values in pairwise(re.split(r"[\t;,]", line) for line in lines):
        for title, value in zip(titles, values, strict=False):
            if re.search(rf"{KEY}\W*$", title, re.IGNORECASE) and value.strip(' "') in TO_CELSIUS:
                yield f"unit: {value}"


def _step(before: str, after: str) -> float:
    """Whole numbers are often hundredths, as in `0.01 K`, `1/100 K`, `centikelvin` and `K*100`."""
    found = STEPS.search(before) or TIMES.match(after)
    digits = found[found.lastindex or 0] if found else ""
    return 0.01 if digits.lower() == "centi" else 10.0 ** -len(digits)
