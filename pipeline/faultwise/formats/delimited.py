"""Finds the block of numbers in an instrument's text export, with its separator and decimal mark."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, count, islice, pairwise, zip_longest

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats.limits import MIN_SAMPLES, MIN_SIDE

SEPARATORS = ("\t", ";", "|", ",", " ")  # a comma is last but for spaces: it may be the decimal mark
MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?", "inf", "+inf", "-inf"}
MISSING |= {"infinity", "-infinity", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
COMMENT = re.compile(r"\s*#(?!(n/a|div/0!|value!|ref!|num!|name\?|null!))", re.IGNORECASE)
SUMMARY = re.compile(r"total|sum|mean|average|min|max|gesamt|mittel", re.IGNORECASE)
WITH_UNIT = re.compile(r"[+-]?[\d.,]*\d ?[^\d\s:/-]{1,4}")
NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.\d\d)[+-]?(\d[\d.,' ]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)  # no date
# A whole cell in a spreadsheet's accounting format, where (0.01) is -0.01.
BRACKETED = re.compile(
    r"""(^ *|[\t;|,"] *|(?<=[\d)]) +)"""
    r"""\( ?((?:\d{1,3}(?:[.,' ]\d{3})+|\d*)(?:[.,]\d+)?(?:e[+-]?\d+)?)(?<=\d) ?\)"""
    r"""(?= *(?:[\t;|,"\r]|$)| +[-+\d(])""",
    re.IGNORECASE | re.MULTILINE,
)
FLAGS = {"true": 1.0, "false": 0.0}
STAMP = re.compile(r"\d+(:\d\d|[-./]\w+[-./]\d)")
PROBE_LINES, PREAMBLE_LINES, FOOTER_LINES = 30, 1000, 10
SETTING_LINES = 60
MAX_COLUMNS = 20_000
CELLS_AT_ONCE = 2**15  # as text, a cell takes eight times the memory of its number


@dataclass(frozen=True)
class Block:
    above: list[list[str]]  # the rows over the numbers: preamble, header and units
    columns: list[np.ndarray]  # floats with NaN where a value is missing, or text
    complete: bool  # the last row does not end early
    beside: list[list[str]] = field(default_factory=list)  # settings in columns next to the first rows

    def matrix(self) -> np.ndarray:
        """The numbers as a picture, without the row and column numbers that some exports add."""
        filled = [column for column in self.columns if column.dtype.kind == "f" and np.isfinite(column).any()]
        if not (filled and self.complete):
            raise UnusableSample("the last row is cut off")
        matrix = np.column_stack(filled)
        if _counts(matrix[0, 1:]):
            matrix = matrix[1:]
        return matrix[:, 1:] if _counts(matrix[:, 0]) else matrix


def read_block(text: str, decimal_name: str | None) -> Block:
    decimal = {"comma": ",", "point": "."}.get(str(decimal_name))
    text = _signed(unicodedata.normalize("NFKC", text).replace("−", "-").replace("\0", ""))
    kept = [line.strip(' \t;|,"\x1a') and line for line in text.splitlines()]
    numbers, lines = list(compress(count(1), kept)), list(filter(None, kept))
    body = [line for line in lines[len(lines) // 2 :][:PROBE_LINES] if re.search(r"\d", line)]
    if not body:
        raise UnusableSample("no numbers found")
    try:
        separator = _separator(body, lines[0], decimal)
        probe = [_cells(line, separator) for line in body]
        numeric = _numeric_columns(probe)
        beside = _take_settings(lines, separator, numeric)
        start, end = _extent(lines, separator, numeric)
        data = ["#" not in line or not COMMENT.match(line) for line in lines[start:end]]
        rows, numbers = list(compress(lines[start:end], data)), list(compress(numbers[start:end], data))
        cells = [cell for row in probe for cell, wanted in zip(row, numeric, strict=False) if wanted]
        columns = _parse(rows, numbers, separator, decimal or _decimal_mark(cells, separator), numeric)
        above = [_cells(line, separator) for line in lines[:start]]
        width = len(numeric) - numeric[::-1].index(True)
        return Block(above, columns, len(_cells(rows[-1], separator)) >= width, beside)
    except csv.Error as error:
        raise UnusableSample(f"not a table of numbers ({error})") from None


def transposed(text: str, decimal_name: str | None) -> Block | None:
    """If the samples run along a few rows, each perhaps after its name: a block with those as columns."""
    if text.count("\n", 0, 2**16) > SETTING_LINES or len(lines := _signed(text).splitlines()) > SETTING_LINES:
        return None
    longest = max(lines, key=len, default="")
    marks = [mark for mark in SEPARATORS if mark in longest]
    spaced = marks[:1] == [","] and re.search(r"\d +[-+\d]", longest) and ":" not in longest
    separator = " " if spaced or not marks else marks[0]
    try:
        table = [_cells(line.rstrip(separator + " "), separator) for line in lines]
    except csv.Error:
        return None
    width = max(map(len, table), default=0)
    wide = [row for row in table if 2 * len(row) > width]
    rows = [row for row in wide if 2 * _count_numbers(row) > len(row)]
    # Columns with names of their own are channels, however few the samples.
    named = any(len({cell.strip("0123456789") for cell in row[1:]}) > 1 for row in wide if row not in rows)
    if named or not 0 < len(rows) < MIN_SIDE or width < MIN_SAMPLES * len(rows):
        return None
    cells = zip_longest(*rows, fillvalue="")
    block = read_block("\n".join("\t".join([*sample, ""]) for sample in cells), decimal_name)
    # A lone row starts with the name of its part, or its label, more often than with that of a channel.
    above = block.above if len(rows) > 1 else []
    return replace(block, above=above, beside=[row for row in table if row and row not in wide])


def _signed(text: str) -> str:
    """With a minus for brackets. A header keeps them in `Force 1 (2)`, or in `(1),(2)`."""
    if not re.search(r"\( ?[\d.,]", text):
        return text

    def signed(found: re.Match[str], line: str) -> str:
        apart = found.start() and not found[1].strip()  # by spaces alone
        return found[0] if apart and re.search(r"[^\W\deE]{2}", line) else f"{found[1]}-{found[2]}"

    first, *rest = lines = text.splitlines()
    header = [first] if re.match(r"[^\d]*\(1\)[^\d]+\(2\)", first) else []
    rows = (BRACKETED.sub(partial(signed, line=line), line) for line in (rest if header else lines))
    return "\n".join([*header, *rows])


def _take_settings(lines: list[str], separator: str, numeric: list[bool | None]) -> list[list[str]]:
    """Removes from `lines` the settings that a scope writes beside its first samples, and returns them."""
    width = len(numeric)
    roomy = numeric.count(None) > 1 or any(line.count(separator) > width for line in lines[:3])
    if separator == " " or not roomy:
        return []
    settings: list[list[str]] = []
    for number, line in enumerate(lines[:SETTING_LINES]):
        cells = list(zip_longest(_cells(line, separator), numeric))
        spare = [cell or "" for cell, kind in cells if kind is None]
        said = [cell for cell in spare if cell.lower() not in MISSING]
        if not any(NUMBER.fullmatch(cell or "") for cell, kind in cells if kind):
            continue
        if not (settings or (len(said) > 1 and not NUMBER.fullmatch(said[0]))):
            break
        settings.append(said)
        kept = ["" if kind is None else cell or "" for cell, kind in cells[:width]]
        lines[number] = separator.join(f'"{cell}"' if separator in cell else cell for cell in kept)
    return [setting for setting in settings if setting]


def _counts(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] in (0, 1, 2) and bool((np.diff(values) == 1).all())


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _count_numbers(cells: list[str]) -> int:
    return len(list(filter(NUMBER.fullmatch, cells)))


def _separator(body: list[str], first: str, decimal: str | None) -> str:
    bare = [line.strip(" ") for line in body]

    def everywhere(pattern: str) -> bool:
        return len(list(filter(re.compile(pattern).search, bare))) > len(body) / 2

    for separator in SEPARATORS[:3]:
        if everywhere(re.escape(separator)):
            return separator
    if (
        everywhere(r"^(?!.*, )[-+\d].*\d,\d{3}\.\d")
        and everywhere(r"\.\d+ +[-+\d]")
        and not everywhere('[:"]')
    ):
        return " "  # and the commas mark thousands
    if not everywhere(",") or (decimal == "," and not everywhere('"')):
        return " " if everywhere(r"\d +[-+\d]") and not everywhere(":.*,") else ";"
    if decimal or not all(
        re.fullmatch(r"(\s*[+-]?\d+(,\d+)?([eE][+-]?\d+)?(\s+|$))+", line) for line in body
    ):
        return ","
    # Left are lines such as `12,5`: one number with a decimal comma, or two whole numbers.
    if everywhere(r"\d +[-+\d]"):
        return " "
    if re.search(r"[^\W\deE]", first):
        return "," if "," in first else ";"
    if any(re.search(r",0\d|-0,|[eE]", line) for line in body):
        return ";"
    if all(int(b.partition(",")[0]) - int(a.partition(",")[0]) == 1 for a, b in pairwise(body)):
        return ","
    raise _ambiguous(body[0], "one number or two")


def _decimal_mark(cells: list[str], separator: str) -> str:
    commas = [cell for cell in cells if "," in cell]
    if both := [cell for cell in commas if "." in cell]:
        return max(",.", key=both[0].rfind)
    if not commas:
        return "."
    if not all(re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+", cell) for cell in commas):
        return ","
    if any("." in cell or cell.count(",") > 1 for cell in cells):
        return "."
    if separator == ",":
        raise _ambiguous(commas[0], "a fraction or thousands")
    return ","


def _ambiguous(example: str, choice: str) -> UnusableSample:
    return UnusableSample(f"`{example.strip()[:40]}` could be {choice}. Set data.decimal to comma or point")


def _numeric_columns(probe: list[list[str]]) -> list[bool | None]:
    """For each column, whether it holds numbers, text, or (None) nothing so far."""
    width = Counter(map(len, probe)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise UnusableSample(f"{width} columns, and the limit is {MAX_COLUMNS}. Write one sample a row")
    kinds: list[bool | None] = []
    for column in zip(*(row for row in probe if len(row) == width), strict=True):
        filled = [cell for cell in column if cell.lower() not in MISSING]
        if len(set(filled)) > len(column) / 2 and all(map(WITH_UNIT.fullmatch, filled)):
            raise UnusableSample(f"values such as `{filled[0]}` carry their unit. Move it to the header")
        kinds.append(2 * _count_numbers(filled) >= len(filled) if filled else None)
    if not any(kinds):
        raise UnusableSample(f"no column of numbers in rows such as `{' '.join(probe[0])[:60]}`")
    return kinds


def _extent(lines: list[str], separator: str, numeric: list[bool | None]) -> tuple[int, int]:
    """The first row of numbers, and the one after the last."""
    first = numeric.index(True)

    def is_data(line: str) -> bool:
        cells = _cells(line, separator)
        wanted = [cell for cell, kind in zip(cells, numeric, strict=False) if kind]
        # A preamble's `Samples, 10, 10` or a footer's `Total, 5` has a word where the rows have none.
        if not wanted or any(
            c and not re.search(r"\d", c) and k is None for c, k in zip(cells, numeric[:first], strict=False)
        ):
            return False
        # A mistyped number is kept, for parsing to name.
        label = not re.search(r"\d", wanted[0]) or re.search(r"[:=]|^#", wanted[0])
        if SUMMARY.match(cells[0]) or (label and wanted[0].lower() not in MISSING):
            return False
        return 2 * _count_numbers(wanted) >= max(1, sum(cell.lower() not in MISSING for cell in wanted))

    def is_whole(line: str) -> bool:
        return is_data(line) and 2 * len(_cells(line, separator)) > len(numeric)

    def is_blank(line: str) -> bool:
        """A row whose values are all missing. It is a gap in the data, and neither preamble nor footer."""
        cells = list(zip(_cells(line, separator), numeric, strict=False))
        stamped = any(STAMP.match(cell) for cell, kind in cells if kind is False)
        missing = MISSING if stamped else MISSING - {"-", "--"}  # a row of units has those
        return all(cell.lower() in missing for cell, kind in cells if kind or not stamped)

    # Preambles can hold a lone number, so the block starts where two rows of numbers follow each other.
    rows = (index for index, line in enumerate(lines) if not is_blank(line))
    pairs = pairwise(islice(rows, PREAMBLE_LINES))
    start = next((one for one, other in pairs if is_whole(lines[one]) and is_whole(lines[other])), None)
    if start is None:
        raise UnusableSample("no two rows of numbers in a row")
    while start and is_blank(lines[start - 1]):
        start -= 1
    last = range(len(lines), max(start, len(lines) - FOOTER_LINES), -1)
    return start, next(
        (end for end in last if is_data(lines[end - 1]) or is_blank(lines[end - 1])), len(lines)
    )


def _parse(
    lines: list[str], numbers: list[int], separator: str, decimal: str, numeric: list[bool | None]
) -> list[np.ndarray]:
    """`numbers` are those of the lines in the file."""
    pieces, size = [], max(1, CELLS_AT_ONCE // len(numeric))
    for start in range(0, len(lines), size):
        here = numbers[start : start + size]
        cells = _split(lines[start : start + size], here, separator, len(numeric))
        pieces.append([_column(*pair, decimal, here) for pair in zip(cells, numeric, strict=True)])
    columns = map(np.concatenate, zip(*pieces, strict=True))
    return [_settled(*pair, decimal, numbers) for pair in zip(columns, numeric, strict=True)]


def _split(lines: list[str], numbers: list[int], separator: str, width: int) -> list[Sequence[str]]:
    """The cells, column by column. One spare column may hold comments."""
    lines = [line.strip() for line in lines] if separator == " " else lines
    # An open quote swallows the blank line.
    *rows, _ = csv.reader([*lines, ""], delimiter=separator, skipinitialspace=True)
    if len(rows) != len(lines):
        raise UnusableSample(f"a quote is not closed in line {numbers[len(rows)]} or above it")
    if max(map(len, rows)) > width:
        for number, row in zip(numbers, rows, strict=True):
            if any(map(str.strip, row[width + 1 :])):
                raise UnusableSample(
                    f"the rows differ in length: line {number} has {len(row)} values, not {width}"
                )
            if NUMBER.fullmatch("".join(row[width:]).strip()):
                raise UnusableSample(f"line {number} has more values than the others")
    columns: list[Sequence[str]] = list(islice(zip_longest(*rows, fillvalue=""), width))
    return columns + [[""] * len(rows)] * (width - len(columns))


def _column(cells: Sequence[str], numeric: bool | None, decimal: str, numbers: list[int]) -> np.ndarray:
    if not numeric:
        return np.array(["" if cell in ("nan", "NaN") else cell.strip() for cell in cells], object)
    with suppress(ValueError):  # from thousands marks, missing values or a mistake
        plain = cells if decimal == "." else [cell.replace(".", "!").replace(",", ".") for cell in cells]
        return np.fromiter(map(float, plain), float, len(cells))
    return np.array(list(_numbers(cells, decimal, numbers)))


def _settled(column: np.ndarray, numeric: bool | None, decimal: str, numbers: list[int]) -> np.ndarray:
    """What the probe did not take for numbers may be flags, or numbers that are seldom there."""
    if not numeric and all(cell.lower() in FLAGS for cell in column):
        return np.array([FLAGS[cell.lower()] for cell in column])
    if numeric is None and all(cell.lower() in MISSING or NUMBER.fullmatch(cell) for cell in column):
        return _column(column.tolist(), True, decimal, numbers)
    return column


def _numbers(cells: Sequence[str], decimal: str, numbers: list[int]) -> Iterator[float]:
    group = "[,' ]" if decimal == "." else "[.' ]"
    thousands = re.compile(rf"(?<=\d){group}(?=\d{{3}}(\D|$))")
    for number, cell in zip(numbers, map(str.strip, cells), strict=True):
        try:
            yield np.nan if cell.lower() in MISSING else float(thousands.sub("", cell).replace(decimal, "."))
        except ValueError:
            raise UnusableSample(f"line {number}: `{cell[:40]}` is not a number") from None
