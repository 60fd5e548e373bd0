"""Which samples DATA names, and their labels, before any of them is read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset import tables
from faultwise.dataset.layouts.folder import from_folder
from faultwise.dataset.layouts.log import from_log
from faultwise.dataset.layouts.table import from_table, table_parts
from faultwise.dataset.part import Part
from faultwise.errors import InputError

SIMULATED = "simulated"  # a column of the examples' tables, so that every report on them can say so


@dataclass(frozen=True)
class Listing:
    origin: str  # what messages call the whole
    parts: list[Part]
    window: int | None = None  # the length that a long log was cut to
    notes: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(
        default_factory=dict
    )  # the labels that Python gave as numbers, by their text

    @property
    def labels(self) -> list[str]:
        return [part.label for part in self.parts]

    @property
    def simulated(self) -> bool:
        return any(part.columns.get(SIMULATED) == "yes" for part in self.parts)

    @property
    def groups(self) -> list[str] | None:
        return [part.group for part in self.parts] if any(part.group for part in self.parts) else None


def list_labelled(
    data: Any, settings: Data, labels: Sequence[Any] | None = None, groups: Sequence[Any] | None = None
) -> Listing:
    """DATA: a folder, a label table, a long log, or paths or arrays with their labels."""
    if tables.lists_parts(data) and labels is None and groups is None:
        table, said = tables.of_frame(data), list[str]()
        parts = from_table(table.path, {"": table}, settings, said)
        labels = next(
            (
                cells
                for name, cells in data.items()
                if tables.fold(str(name)) == tables.fold(settings.label_column)
            ),
            (),
        )
        return Listing(str(table.path), parts, notes=said, values=_values(labels))
    if not isinstance(data, str | Path):
        return _from_memory(data, labels, groups)
    if labels is not None or groups is not None:
        raise InputError(f"{data} brings its own labels and groups. Pass them only with a list of samples.")
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of class folders, or a label table.")
    if path.suffix.lower() in (".json", ".xml", ".yaml", ".yml"):
        raise InputError(
            f"{path} is not a table. Give the folder that holds the images and their annotations."
        )
    notes: list[str] = []
    if path.is_dir():
        return Listing(str(path), from_folder(path, settings, notes), notes=notes)
    sheets = tables.read_sheets(path, settings.encoding)
    if any(sheets.values()):
        return Listing(str(path), from_table(path, sheets, settings, notes), notes=notes)
    return Listing(str(path), *from_log(path, settings, notes), notes)


def _from_memory(data: Any, labels: Sequence[Any] | None, groups: Sequence[Any] | None) -> Listing:
    if labels is None:
        raise InputError("A list of samples needs its labels: faultwise.train(samples, labels).")
    if tables.lists_parts(data):
        parts = table_parts(tables.of_frame(data))
    else:
        parts = [
            Part(str(one), Path(one)) if isinstance(one, str | Path) else Part(f"array {i}", one)
            for i, one in enumerate(data)
        ]
    labels = list(labels)
    named = [""] * len(parts) if groups is None else _as_text(groups, len(parts), "groups")
    each = zip(parts, _as_text(labels, len(parts), "labels"), named, strict=True)
    parts = [replace(part, label=label, group=group) for part, label, group in each]
    return Listing("the samples", parts, values=_values(labels))


def _values(labels: Iterable[Any]) -> dict[str, Any]:
    numbers = (label for label in labels if isinstance(label, int | float | np.number | np.bool_))
    return {str(label): np.asarray(label).item() for label in numbers}


def _as_text(values: Iterable[Any], count: int, what: str) -> list[str]:
    values = list(values)
    if len(values) != count:
        raise InputError(f"There are {count} samples but {len(values)} {what}. Give one for each sample.")
    for position, value in enumerate(values):
        if value is None or (isinstance(value, float | np.floating) and np.isnan(value)) or not str(value):
            raise InputError(f"Sample {position} has no entry in {what}. Give one for each sample.")
    return [str(value).strip() for value in values]
