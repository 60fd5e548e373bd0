"""Which samples DATA names, and their labels, before any of them is read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config import Data
from faultwise.data import tables
from faultwise.data.folders import LABEL_TABLE, TRAINING_FOLDERS, label_table, layout, walk
from faultwise.data.logs import Span, labelled_windows
from faultwise.data.reading import SUFFIXES, Source, read_log
from faultwise.errors import InputError, UnusableSample, some


@dataclass(frozen=True)
class Listing:
    origin: str  # what messages call the whole
    names: list[str]
    sources: list[Source]
    labels: list[str]
    groups: list[str] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    window: int | None = None  # the length that a long log was cut to
    notes: list[str] = field(default_factory=list)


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
    table = label_table(path) if path.is_dir() else path
    if not table:
        return _from_folders(path)
    found = tables.read_table(table)
    return _from_table(found, settings) if found else _from_log(table, settings)


def table_rows(table: tables.Table) -> tuple[list[str], list[Source]]:
    """Each row's name and source: its file or, where the table gives a start and an end, that span of it."""
    names, files = table.columns["path"], table.files()
    ends = [
        next((c for c in table.columns if re.fullmatch(rf"{end}([ _(]*(s|time)\)?)?", c)), "")
        for end in ("start", "(end|stop)")
    ]
    if not all(ends) or files[0].suffix.lower() not in SUFFIXES["signal"]:
        return names, list(files)
    spans = list(map(Span, files, *(table.column(end, "") for end in ends)))
    return [f"{name} {span}" for name, span in zip(names, spans, strict=True)], list(spans)


def _from_log(path: Path, settings: Data) -> Listing:
    advice = "A label table needs the header path,label and a long log needs a label column"
    try:
        sheet = read_log(path, settings).sheet
        columns = dict(zip(map(tables.fold, sheet.titles), sheet.columns, strict=True))
        labels, groups = (
            _text(columns.get(tables.fold(name))) for name in (settings.label_column, settings.group_column)
        )
        if labels is None:
            raise UnusableSample(f"no column `{settings.label_column}`")
        window, windows = labelled_windows(labels, groups, settings.window)
    except UnusableSample as error:
        raise InputError(
            f"{path} has no `path` column, and is not a labelled log ({error}). {advice}."
        ) from None
    if not windows:
        raise InputError(f"{path} has no `path` column, and no label lasts for {window} rows. {advice}.")
    spans = [Span(path, start, start + window) for start, _, _ in windows]
    note = f"{path} is cut into {len(spans)} recordings of {window} rows. data.window sets another length."
    _, labelled, grouped = map(list, zip(*windows, strict=True))
    return Listing(
        str(path), [f"{path} {span}" for span in spans], list(spans), labelled, grouped, {}, window, [note]
    )


def _text(column: np.ndarray | None) -> list[str] | None:
    if column is None:
        return None
    return [
        ("" if np.isnan(cell) else f"{cell:.15g}") if isinstance(cell, float) else str(cell or "")
        for cell in column.tolist()
    ]


def _from_table(table: tables.Table, settings: Data) -> Listing:
    names, sources = table_rows(table)
    labels = table.column(settings.label_column, "data.label_column")
    named = settings.group_column != Data().group_column
    grouped = named or any(table.columns.get(settings.group_column, ()))
    groups = table.column(settings.group_column, "data.group_column") if grouped else None
    return Listing(str(table.path), names, sources, labels, groups, table.columns)


def _from_folders(root: Path) -> Listing:
    # Cross-validation takes the place of a val/ folder, so its samples join the training set.
    parts = [folder for folder in layout(root) if folder.name.lower() in TRAINING_FOLDERS] or [root]
    classes = {
        file: file.relative_to(part).parts
        for part in parts
        for file in walk(part, SUFFIXES["image"] | SUFFIXES["signal"])
    }
    files = list(classes)
    sorted_in = [file for file in files if len(classes[file]) > 1]
    if not sorted_in:
        found = f"only loose files ({some(file.name for file in files)})" if files else "no samples"
        raise InputError(
            f"{root} holds {found}. Make one subfolder per class, such as good/ and crack/, "
            f"or add a {LABEL_TABLE} with the columns path and label."
        )
    loose = [file.name for file in files if len(classes[file]) == 1]
    notes = [f"Not used, since they are in no class folder: {some(loose)}."] if loose else []
    labels = [classes[file][0] for file in sorted_in]
    return Listing(str(root), [str(file) for file in sorted_in], list(sorted_in), labels, notes=notes)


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
