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
        return Listing(str(table.path), from_table(table.path, {"": table}, settings, said), notes=said)
    if tables.lists_parts(data):  # as scikit-learn gives them: the rows, and their labels apart
        parts = table_parts(tables.of_frame(data))
        named = _from_memory([part.source for part in parts], labels, groups).parts
        pairs = zip(parts, named, strict=True)
        return Listing(
            "the DataFrame", [replace(one, label=its.label, group=its.group) for one, its in pairs]
        )
    if not isinstance(data, str | Path):
        return _from_memory(list(data), labels, groups)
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


def _from_memory(items: list[Any], labels: Sequence[Any] | None, groups: Sequence[Any] | None) -> Listing:
    if labels is None:
        raise InputError("A list of samples needs its labels: faultwise.train(samples, labels).")
    sources = [Path(item) if isinstance(item, str | Path) else item for item in items]
    names = [str(s) if isinstance(s, Path) else f"array {i}" for i, s in enumerate(sources)]
    as_text = [""] * len(items) if groups is None else _as_text(groups, len(items), "groups")
    return Listing(
        "the samples", list(map(Part, names, sources, _as_text(labels, len(items), "labels"), as_text))
    )


def _as_text(values: Iterable[Any], count: int, what: str) -> list[str]:
    values = list(values)
    if len(values) != count:
        raise InputError(f"There are {count} samples but {len(values)} {what}. Give one for each sample.")
    for position, value in enumerate(values):
        if value is None or (isinstance(value, float | np.floating) and np.isnan(value)) or not str(value):
            raise InputError(f"Sample {position} has no entry in {what}. Give one for each sample.")
    return [str(value).strip() for value in values]
