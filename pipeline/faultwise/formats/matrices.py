"""Frames from a text export, which holds one matrix of temperatures or one after another."""

import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from io import TextIOWrapper
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from faultwise.config.schema import Data
from faultwise.files import decode
from faultwise.formats.delimited import MISSING, Block, read_block
from faultwise.formats.frame import Frame, to_frame
from faultwise.formats.limits import MIN_SIDE, check_shape, check_text
from faultwise.formats.sequence import FrameSequence, frame_or_sequence
from faultwise.formats.temperature_units import in_stated_unit

HEAD, LONGEST = 200, 2**22  # characters of a line: those that tell its kind, and the most at once
MAX_NOTES, TALLEST = 1000, 20_000  # lines
CELLS, FIRST_CELL = (
    re.compile(r'[\s;,|"]+'),
    re.compile(r'[ "]*((?:[^\W\d][^\t;,|]*?(?=[\t;,|]))|[^\s;,|"]*)'),
)
VALUE = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
LABEL = re.compile(r"\W*(?!nan|inf)[^\W\d]", re.IGNORECASE)
LONE_LABEL = re.compile(r"^[^\W\d][^\t;,|\r\n]*(?=(([\t;,|])[^\r\n]*)[\r\n]+\2)", re.MULTILINE)
FRAME_WORD = re.compile(r"frame|image|bild", re.IGNORECASE)
FRAME_COLUMN = re.compile(r'\W*frame[ _]?(no|nr|number|index|id)?"?([\t;,|] *[^\s;,|]+){4}', re.IGNORECASE)
HEIGHT = re.compile(r"(?:height|rows|zeilen|höhe)[\W_]*(\d{1,5})(?![\d.]|,\d| ?[cm]?m\b)", re.IGNORECASE)
RATE = re.compile(
    r"(?:frame[ _]?rate|fps|bildrate|frequency|frequenz)[^\d\n]{0,12}(\d+(?:[.,]\d+)?)", re.IGNORECASE
)
JOINED, AFTER_GAP, AFTER_TITLE = range(3)  # how a row follows the one before it


@dataclass(frozen=True)
class Export:
    open: Callable[[], BinaryIO]
    mark: bytes  # UTF-16's byte order, which each piece needs
    cuts: list[int]  # the bytes at which the frames start, and the end of the last
    numbered: bool  # the first column holds the frame's number

    @classmethod
    def of(cls, open_file: Callable[[], BinaryIO]) -> "Export":
        with open_file() as file:
            start, size = file.read(2), file.seek(0, 2)
            # Only the ends of lines are sought here, and all other encodings write them alike.
            little, big = (
                start == b"\xff\xfe" or start[1:] == b"\0",
                start == b"\xfe\xff" or start[:1] == b"\0",
            )
            codec = "utf-16-le" if little else "utf-16-be" if big else "latin-1"
            file.seek(0)
            cuts, numbered = _cuts(_lines(file, codec))
        return cls(open_file, "\ufeff".encode(codec, "ignore"), [0, *cuts, size], numbered)

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def text(self, index: int, settings: Data) -> str:
        start, end = self.cuts[index : index + 2]
        check_text(end - start)
        with self.open() as file:
            file.seek(start)
            return decode(self.mark + file.read(end - start).removeprefix(self.mark), settings.encoding)

    def block(self, index: int, settings: Data) -> Block:
        # With a word before it that the other rows lack, the first row would pass for a header.
        text = LONE_LABEL.sub(lambda label: "" if _is_row(label[1]) else label[0], self.text(index, settings))
        block = read_block(text, settings.decimal)
        return replace(block, columns=block.columns[1:]) if self.numbered else block

    def read(self, settings: Data, most_values: int) -> Frame | FrameSequence:
        # What stands above the first frame or under the last holds for all.
        notes = [line for index in sorted({0, len(self) - 1}) for line in _notes(self.text(index, settings))]

        def load(index: int) -> Frame:
            matrix = self.block(index, settings).matrix()
            check_shape(matrix.shape, most_values)
            return to_frame(matrix, in_stated_unit(settings, notes, matrix))

        rate = RATE.search("\n".join(notes))
        rate_hz = float(rate[1].replace(",", ".")) if rate else 0
        return frame_or_sequence(len(self), load, settings, rate_hz or None)


def _lines(file: BinaryIO, codec: str) -> Iterator[tuple[str, int]]:
    """The start of each line, and the byte after its end."""
    end = 0
    with TextIOWrapper(file, codec, "replace", newline="") as text:
        while line := text.readline(LONGEST):
            end += len(line.encode(codec))
            yield line[:HEAD].removeprefix("\ufeff").removeprefix("ï»¿"), end


def _is_row(line: str) -> bool:
    """Whether it holds pixels, and neither text nor the numbers of the columns."""
    cells = [cell for cell in CELLS.split(line[:HEAD]) if cell][:16]
    values = [cell for cell in cells if VALUE.fullmatch(cell) or cell.lower() in MISSING]
    counting = all(a.isdecimal() and b.isdecimal() and int(b) - int(a) == 1 for a, b in pairwise(values[1:]))
    return len(values) >= max(MIN_SIDE, len(cells) / 2) and not (counting and values[1] in ("1", "2"))


def _notes(text: str) -> list[str]:
    """The lines that are no rows, and the labels of those that are."""
    notes = (line for line in text.splitlines() if not _is_row(line) or LABEL.match(line))
    return [line for line in notes if line.strip()][:MAX_NOTES]


def _cuts(lines: Iterator[tuple[str, int]]) -> tuple[list[int], bool]:
    """Where one frame ends and the next begins, and whether a column numbers the frames."""
    ends, follows = array("q"), array("b")
    gap, height, numbered, labels = JOINED, 0, False, list[str]()
    for line, end in lines:
        if not _is_row(line):
            blank = not line.strip(' \t;|,"\r\n') or (line[0] == "#" and not FRAME_WORD.search(line))
            gap = max(gap, AFTER_GAP if blank else AFTER_TITLE)
            if len(ends) < MIN_SIDE:
                height = int(stated[1]) if (stated := HEIGHT.search(line)) else height
                numbered = bool(FRAME_COLUMN.match(line)) or (numbered and blank)
            continue
        label = first[1] if (first := FIRST_CELL.match(line)) else ""
        if gap == AFTER_TITLE or _starts_frame(label, labels, numbered):
            gap, labels = AFTER_TITLE, []
        labels.append(label)
        ends.append(end)
        follows.append(gap)
        gap = JOINED
        if len(labels) == TALLEST and not (height or any(follows[1 - TALLEST :])):  # a recording
            return [], False
    starts = _first_rows(np.array(follows), height)
    return [ends[row - 1] for row in starts], numbered and len(set(labels)) == 1


def _starts_frame(label: str, above: list[str], numbered: bool) -> bool:
    """From a row's first cell, and those of the frame so far."""
    if len(above) < MIN_SIDE or label == above[-1] or label.lower() in MISSING:
        return False
    if numbered and above[0] == above[-1]:
        return True
    if VALUE.fullmatch(label) and above[-1]:  # row numbers that start again
        return label in ("0", "1") and above == [str(int(label) + row) for row in range(len(above))]
    named = not VALUE.fullmatch(label) and (label == above[0] or above[-1] == above[-2])
    return named or (not above[-1] and not above[-2] and bool(above[0]))


def _first_rows(follows: np.ndarray, height: int) -> list[int]:
    """Those of the second and later frames. A few rows by themselves are a header or a summary."""
    for least in (AFTER_TITLE, AFTER_GAP):
        edges = np.unique([0, *np.flatnonzero(follows >= least), len(follows)]).tolist()
        runs = [(start, end) for start, end in pairwise(edges) if end - start >= MIN_SIDE]
        sizes = {end - start for start, end in (runs[:-1] if len(runs) > 2 else runs)}
        # Empty rows also stray into a single frame, but then not at even steps.
        if len(runs) > 1 and (least == AFTER_TITLE or len(sizes) == 1):
            return [end for _, end in runs[:-1]]
    return list(range(height, len(follows), height)) if MIN_SIDE <= height <= len(follows) / 2 else []
