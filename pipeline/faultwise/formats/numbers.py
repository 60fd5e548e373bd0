"""A part's process numbers, from the cells of its row."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.limits import LARGEST

THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # or a number with a decimal comma


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray
    channels: list[str]
    form = "numbers"

    @property
    def traits(self) -> dict[str, str | float]:
        return {
            f"number `{name}`": value for name, value in zip(self.channels, self.values.tolist(), strict=True)
        }

    def fingerprint(self) -> np.ndarray:
        return np.zeros(0, np.int8)  # parts of one recipe are no retakes


def to_numbers(cells: Mapping[str, str], settings: Data) -> Numbers:
    return Numbers(
        np.array([_number(name, cell, settings.decimal) for name, cell in cells.items()]), list(cells)
    )


def _number(name: str, cell: str, decimal: str | None) -> float:
    text = "".join(cell.split()).replace("−", "-")
    if not text:
        raise UnusableSample(f"`{name}` is missing")
    comma = text.rfind(",") > text.rfind(".")
    if THOUSANDS.fullmatch(text):
        if not decimal:
            raise UnusableSample(
                f"`{name}` is {cell}, which is ambiguous. Set data.decimal to point or comma"
            )
        comma = decimal == "comma"
    try:
        value = float(text.replace(".", "").replace(",", ".") if comma else text.replace(",", ""))
    except ValueError:
        value = math.nan
    if not abs(value) < LARGEST:
        raise UnusableSample(f"`{name}` is {cell}, and not a number")
    return value
