"""Which samples DATA and INPUT name, before any of them is read."""

import csv
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config import Data
from faultwise.data import tables
from faultwise.data.reading import SUFFIXES, Source
from faultwise.errors import InputError, UnusableSample, some

LABEL_TABLE = "labels.csv"
CLUTTER = {"__macosx", "thumbs", "desktop", "readme", "license", "licence", "$recycle"}


@dataclass(frozen=True)
class Listing:
    origin: str  # what messages call the whole
    names: list[str]
    sources: list[Source]
    labels: list[str]
    groups: list[str] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)


def list_labelled(
    data: Any, settings: Data, labels: Sequence[Any] | None = None, groups: Sequence[Any] | None = None
) -> Listing:
    """DATA: class folders, a label table, or paths or arrays with their labels."""
    if not isinstance(data, str | Path):
        return _from_memory(list(data), labels, groups)
    if labels is not None or groups is not None:
        raise InputError(f"{data} brings its own labels and groups. Pass them only with a list of samples.")
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of class folders, or a label table.")
    table = _label_table(path) if path.is_dir() else path
    return _from_table(tables.read_table(table), settings) if table else _from_folders(path)


def list_inputs(inputs: Any, suffixes: Collection[str]) -> Iterator[tuple[str, Source]]:
    """INPUT: files, folders, tables of paths and arrays, as pairs of name and source."""
    for position, given in enumerate([inputs] if isinstance(inputs, str | Path) else inputs):
        if not isinstance(given, str | Path):
            yield f"array {position}", given
        elif table := _table_of_paths(Path(given)):
            yield from zip(table.columns["path"], table.files(), strict=True)
        elif Path(given).is_dir():
            files = list(_walk(Path(given), suffixes))
            if not files:
                raise InputError(f"{given} holds no files of these types: {', '.join(sorted(suffixes))}.")
            yield from ((str(file), file) for file in files)
        else:
            yield str(given), Path(given)


def _label_table(folder: Path) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == LABEL_TABLE), None)


def _table_of_paths(path: Path) -> tables.Table | None:
    if path.is_dir():
        table = _label_table(path)
        return tables.read_table(table) if table else None
    if path.suffix.lower() in tables.SUFFIXES:
        with suppress(OSError, UnusableSample, csv.Error):  # then it is a sample, and gets an error row
            return tables.find_table(path)
    return None


def _from_table(table: tables.Table, settings: Data) -> Listing:
    files: list[Source] = list(table.files())
    labels = table.column(settings.label_column, "data.label_column")
    named = settings.group_column != Data().group_column
    grouped = named or any(table.columns.get(settings.group_column, ()))
    groups = table.column(settings.group_column, "data.group_column") if grouped else None
    return Listing(str(table.path), table.columns["path"], files, labels, groups, table.columns)


def _from_folders(root: Path) -> Listing:
    files = list(_walk(root, {suffix for known in SUFFIXES.values() for suffix in known}))
    sorted_in = [file for file in files if file.parent != root]
    if not sorted_in:
        found = f"only loose files ({some(file.name for file in files)})" if files else "no samples"
        raise InputError(
            f"{root} holds {found}. Make one subfolder per class, such as good/ and crack/, "
            f"or add a {LABEL_TABLE} with the columns path and label."
        )
    labels = [file.relative_to(root).parts[0] for file in sorted_in]
    return Listing(str(root), [str(file) for file in sorted_in], list(sorted_in), labels)


def _from_memory(items: list[Any], labels: Sequence[Any] | None, groups: Sequence[Any] | None) -> Listing:
    if labels is None:
        raise InputError("A list of samples needs its labels: faultwise.train(samples, labels).")
    sources = [Path(item) if isinstance(item, str | Path) else item for item in items]
    names = [str(s) if isinstance(s, Path) else f"array {i}" for i, s in enumerate(sources)]
    as_text = None if groups is None else _as_text(groups, len(items), "groups")
    return Listing("the samples", names, sources, _as_text(labels, len(items), "labels"), as_text)


def _as_text(values: Iterable[Any], count: int, what: str) -> list[str]:
    values = list(values)
    if len(values) != count:
        raise InputError(f"There are {count} samples but {len(values)} {what}. Give one for each sample.")
    for position, value in enumerate(values):
        if value is None or (isinstance(value, float | np.floating) and np.isnan(value)) or not str(value):
            raise InputError(f"Sample {position} has no entry in {what}. Give one for each sample.")
    return [str(value).strip() for value in values]


def _walk(root: Path, suffixes: Collection[str]) -> Iterator[Path]:
    def wanted(names: list[str]) -> list[str]:
        stems = {name: name.lower().partition(".")[0] for name in names if not name.startswith("~$")}
        return sorted(name for name, stem in stems.items() if stem and stem not in CLUTTER)

    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:  # a link back into the tree
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = wanted(subfolders)
        yield from (Path(folder, name) for name in wanted(names) if Path(name).suffix.lower() in suffixes)
