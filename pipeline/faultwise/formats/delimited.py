"""Finds the block of numbers in an instrument's text export, with its separator and decimal mark."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from faultwise.errors import UnusableSample

SEPARATORS = ("\t", ";", "|", ",", " ")  # a comma is last but for spaces: it may be the decimal mark
MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?", "inf", "+inf", "-inf"}
MISSING |= {"infinity", "-infinity", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
COMMENT = re.compile(r"\s*#(?!(n/a|div/0!|value!|ref!|num!|name\?|null!))", re.IGNORECASE)
SUMMARY = re.compile(r"total|sum|mean|average|min|max|gesamt|mittel", re.IGNORECASE)
WITH_UNIT = re.compile(r"[+-]?[\d.,]*\d ?[^\d\s:/-]{1,4}")
NUMBER = re.compile(r"[+-]?(\d[\d.,' ]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
DATE = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2,4}")
STAMP = re.compile(r"\d+(:\d\d|[-./]\w+[-./]\d)")
PROBE_LINES, PREAMBLE_LINES, FOOTER_LINES = 30, 1000, 10
MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Block:
    above: list[list[str]]  # the rows over the numbers: preamble, header and units
    columns: list[np.ndarray]  # floats with NaN where a value is missing, or text
    complete: bool  # the last row does not end early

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
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\0", "")
    numbered = [
        (number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t;|,"\x1a')
    ]
    lines = [line for _, line in numbered]
    body = [line for line in lines[len(lines) // 2 :][:PROBE_LINES] if re.search(r"\d", line)]
    if not body:
        raise UnusableSample("no numbers found")
    try:
        separator = _separator(body, lines[0], decimal)
        probe = [_cells(line, separator) for line in body]
        numeric = _numeric_columns(probe)
        start, end = _extent(lines, separator, numeric)
        rows = [(number, line) for number, line in numbered[start:end] if not COMMENT.match(line)]
        cells = [cell for row in probe for cell, wanted in zip(row, numeric, strict=False) if wanted]
        columns = _parse(rows, separator, decimal or _decimal_mark(cells, separator), numeric)
        above = [_cells(line, separator) for line in lines[:start]]
        width = len(numeric) - numeric[::-1].index(True)
        return Block(above, columns, len(_cells(rows[-1][1], separator)) >= width)
    except csv.Error as error:
        raise UnusableSample(f"not a table of numbers ({error})") from None


def _counts(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] in (0, 1, 2) and bool((np.diff(values) == 1).all())


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not DATE.match(cell)


def _separator(body: list[str], first: str, decimal: str | None) -> str:
    def everywhere(pattern: str) -> bool:
        return sum(bool(re.search(pattern, line.strip(" "))) for line in body) > len(body) / 2

    for separator in SEPARATORS[:3]:
        if everywhere(re.escape(separator)):
            return separator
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
        kinds.append(2 * sum(map(_is_number, filled)) >= len(filled) if filled else None)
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
        return 2 * sum(map(_is_number, wanted)) >= max(1, sum(cell.lower() not in MISSING for cell in wanted))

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
    rows: list[tuple[int, str]], separator: str, decimal: str, numeric: list[bool | None]
) -> list[np.ndarray]:
    import pandas as pd  # slow to import, and image files do without it

    text = "\n".join(line.strip() if separator == " " else line.rstrip(separator + " ") for _, line in rows)
    try:
        table = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            decimal="." if separator == decimal else decimal,
            header=None,
            names=range(len(numeric) + 1),  # the spare column takes a comment, or shows a misread row
            skipinitialspace=True,
            low_memory=False,
            keep_default_na=False,  # a label may be NA or None
            na_values=["", "nan", "NaN"],
        )
    except ValueError as error:
        raise UnusableSample(
            f"the rows differ in length ({str(error).strip().rpartition(': ')[2]})"
        ) from None
    if not isinstance(table.index, pd.RangeIndex) or len(table) != len(rows):
        raise UnusableSample(f"line {rows[0][0]} does not fit the rows below it, or a quote is not closed")
    spare = table.pop(len(numeric))
    if spare.dtype.kind in "if" and spare.notna().any():
        raise UnusableSample(f"line {rows[spare.notna().argmax()][0]} has more values than the others")
    columns = []
    for kind, (_, column) in zip(numeric, table.items(), strict=True):
        if column.dtype.kind in "iufb":
            columns.append(column.to_numpy(float))
        else:
            cells = column.fillna("").astype(str).str.strip().to_numpy(object)
            numbers = kind or (
                kind is None and all(cell.lower() in MISSING or _is_number(cell) for cell in cells)
            )
            columns.append(_convert(cells, decimal, rows) if numbers else cells)
    return columns


def _convert(cells: np.ndarray, decimal: str, rows: list[tuple[int, str]]) -> np.ndarray:
    """The slow way, for a column with thousands marks, words for missing values, or a mistake."""
    group = "[,' ]" if decimal == "." else "[.' ]"
    values = np.full(len(cells), np.nan)
    for index, cell in enumerate(cells):
        if cell.lower() not in MISSING:
            try:
                values[index] = float(
                    re.sub(rf"(?<=\d){group}(?=\d{{3}}(\D|$))", "", cell).replace(decimal, ".")
                )
            except ValueError:
                raise UnusableSample(f"line {rows[index][0]}: `{cell[:40]}` is not a number") from None
    return values
