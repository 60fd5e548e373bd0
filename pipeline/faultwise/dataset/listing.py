"""Which samples DATA names, and their labels, before any of them is read."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset import tables
from faultwise.dataset.classes import FAULT_NAMES, GOOD_NAMES
from faultwise.dataset.folders import LABEL_TABLE, LABEL_TABLES, TRAINING_FOLDERS, label_table, layout
from faultwise.dataset.masks import MaskFile
from faultwise.dataset.part import Part
from faultwise.dataset.sifting import ANNOTATIONS, sift
from faultwise.dataset.windows import Stretch, join_overlapping, labelled_windows, stretches_of, window_length
from faultwise.errors import InputError, UnusableSample, some
from faultwise.formats import pictures
from faultwise.formats.logs import Span
from faultwise.formats.reading import SUFFIXES, Source, read_log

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
        return _from_folders(path, settings)
    sheets = tables.read_sheets(table)
    if not any(sheets.values()):
        return _from_log(table, settings)
    listing = _overlaps_joined(_from_sheets(sheets, settings), settings)
    unlisted = _unlisted(path, table, listing, settings) if table.name.lower() in LABEL_TABLES else []
    return replace(listing, notes=listing.notes + _not_used(unlisted, f"that {table.name} does not list"))


def table_parts(table: tables.Table) -> list[Part]:
    rows = (dict(zip(table.columns, row, strict=True)) for row in zip(*table.columns.values(), strict=True))
    files = iter(table.files("mask"))
    masks = [MaskFile(next(files)) if cell else None for cell in table.column_or_blank("mask")]
    each = zip(*_sources(table), rows, masks, strict=True)
    return [Part(name, source, columns=row, mask=mask) for name, source, row, mask in each]


def _sources(table: tables.Table) -> tuple[list[str], list[Source]]:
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


def files_of(parts: Iterable[Part]) -> set[Path]:
    paths = (part.source.path if isinstance(part.source, Span) else part.source for part in parts)
    return {path.resolve() for path in paths if isinstance(path, Path) and "\0" not in str(path)}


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
        if not (stretches := stretches_of(labels, groups)):
            raise UnusableSample("its label column is empty")
    except UnusableSample as error:
        raise InputError(
            f"{path} has no `path` column, and is not a labelled log ({error}). {advice}."
        ) from None
    window = settings.window or window_length(stretches)
    if len(labels) < window:
        raise InputError(f"{path} has no `path` column, and no label lasts for {window} rows. {advice}.")
    windows = labelled_windows(stretches, len(labels), window, settings.good)
    if lost := {one.label for one in stretches} - {one.label for one in windows}:
        raise InputError(
            f"{path}: {some(sorted(lost))} never lasts for a whole window of {window} rows. "
            "Train with a shorter one: --set data.window=ROWS"
        )
    spans = [Span(path, one.start, one.end) for one in windows]
    extents = [(path, one.start, one.end, row) for row, one in enumerate(windows)]
    grouped, _ = join_overlapping([one.group for one in windows], extents)
    labelled = zip(spans, windows, grouped, strict=True)
    parts = [Part(f"{path} {span}", span, one.label, group) for span, one, group in labelled]
    return Listing(str(path), parts, window, _log_notes(path, labels, windows))


def _log_notes(path: Path, labels: list[str], windows: list[Stretch]) -> list[str]:
    unused = np.ones(len(labels), bool)
    for one in windows:
        unused[one.start : one.end] = False
    size = f"{len(windows)} recordings of {len(windows[0])} rows"
    notes = [f"{path} is cut into {size}. data.window sets another length."]
    if unused.any():
        counts = Counter(labels[row] or "without a label" for row in np.flatnonzero(unused))
        listed = some(f"{count} {label}" for label, count in counts.most_common())
        notes.append(f"{unused.sum()} of its {len(labels)} rows are in no recording, and not used: {listed}.")
    return notes


def _text(column: np.ndarray | None) -> list[str] | None:
    if column is None:
        return None
    return [
        ("" if np.isnan(cell) else f"{cell:.15g}") if isinstance(cell, float) else str(cell or "")
        for cell in column.tolist()
    ]


def _from_sheets(sheets: dict[str, tables.Table | None], settings: Data) -> Listing:
    """All sheets that hold paths and labels are one table."""
    found, column = {name: table for name, table in sheets.items() if table}, settings.label_column
    used = {
        name: table
        for name, table in found.items()
        if table.places and tables.fold(column) in table.columns and not table.is_guessed(column)
    }
    listing = _from_table(tables.joined(list((used or found).values())), settings)
    notes = [f"The sheets {some(used)} of {listing.origin} are read as one table."] if len(used) > 1 else []
    if others := [name for name in sheets if name not in used]:
        notes.append(f"Sheets not used, since they hold no paths with known labels: {some(others)}.")
    return replace(listing, notes=notes)


def _from_table(table: tables.Table, settings: Data) -> Listing:
    if table.is_guessed(settings.label_column):
        raise InputError(
            f"{table.path} is a table of predictions: its `{settings.label_column}` column is the model's "
            "guess, not what the parts are, and a model always agrees with its own guesses. Write the "
            "inspected class in a new column, and name it with --set data.label_column=NAME."
        )
    labels = table.column(settings.label_column, "data.label_column")
    named = settings.group_column != Data().group_column
    grouped = named or any(table.columns.get(settings.group_column, ()))
    groups = table.column(settings.group_column, "data.group_column") if grouped else [""] * len(labels)
    rows = zip(table_parts(table), labels, groups, strict=True)
    return Listing(str(table.path), [replace(part, label=label, group=group) for part, label, group in rows])


def _overlaps_joined(listing: Listing, settings: Data) -> Listing:
    """Spans that share rows are not independent, whatever their groups say."""
    sources = [part.source for part in listing.parts]
    spans = [(one.path, row, one) for row, one in enumerate(sources) if isinstance(one, Span)]
    extents = []
    for path, row, span in sorted(spans):  # by file, so that each is read once
        with suppress(UnusableSample):  # which reading the span will tell
            start, end = read_log(path, settings).bounds(span)
            extents.append((path.resolve(), start, end, row))
    groups, count = join_overlapping(listing.groups or [str(row) for row in range(len(sources))], extents)
    note = f"{count} spans overlap others of the same file. Spans that overlap count as one group."
    if not count:
        return listing
    parts = [replace(part, group=group) for part, group in zip(listing.parts, groups, strict=True)]
    return replace(listing, parts=parts, notes=[*listing.notes, note])


def _unlisted(data: Path, table: Path, listing: Listing, settings: Data) -> list[Path]:
    """In the whole folder or, if DATA is the table itself, in the folders that it names."""
    listed = files_of(listing.parts)
    masks = {part.mask.path.resolve() for part in listing.parts if isinstance(part.mask, MaskFile)}
    folders = [data] if data.is_dir() else sorted(filter(os.path.isdir, {file.parent for file in listed}))
    files = (file for folder in folders for file in sift(folder, settings.kind, [], deep=data.is_dir()))
    known = listed | masks
    return [file for file in files if file.resolve() not in known]


def _not_used(files: list[Path], reason: str) -> list[str]:
    count = f"{len(files)} file{'s' * (len(files) > 1)}"
    return [f"Not used: {count} {reason} ({some(file.name for file in files)})."] if files else []


def _from_folders(root: Path, settings: Data) -> Listing:
    # Cross-validation takes the place of a val/ folder, so its samples join the training set.
    parts = [folder for folder in layout(root) if folder.name.lower() in TRAINING_FOLDERS] or [root]
    others: list[Path] = []
    classes = {
        file: file.relative_to(part).parts for part in parts for file in sift(part, settings.kind, others)
    }
    files = list(classes)
    sorted_in = [file for file in files if len(classes[file]) > 1]
    if not sorted_in:
        return _good_alone(root, files, others, settings)
    loose = [file for file in files if len(classes[file]) == 1]
    loose += [] if parts == [root] else sift(root, settings.kind, others, deep=False)
    notes = _not_used(loose, "in no class folder")
    notes += _not_used(others, "of other kinds, such as masks, annotations or documents")
    return Listing(str(root), [Part(str(file), file, classes[file][0]) for file in sorted_in], notes=notes)


def _good_alone(root: Path, files: list[Path], others: list[Path], settings: Data) -> Listing:
    """A plain folder holds good parts, unless its name or a file that may hold labels says otherwise."""
    name, label = tables.fold(root.resolve().name), settings.good or "good"
    pictured = any(file.suffix.lower() in pictures.SUFFIXES for file in files)
    labelled = [
        file.name
        for file in others + files * pictured
        if file.suffix.lower() in tables.SUFFIXES | ANNOTATIONS
    ]
    stated = name in GOOD_NAMES | {tables.fold(label)}
    if not files or (not stated and (labelled or name in FAULT_NAMES or tables.fold(label) == "none")):
        found = (
            f"only loose files ({some([*labelled, *(file.name for file in files)])})"
            if files
            else "no samples"
        )
        raise InputError(
            f"{root} holds {found}. Make one subfolder per class, such as good/ and crack/, "
            f"or add a {LABEL_TABLE} with the columns path and label. Good parts alone go in a folder good/."
        )
    notes = [f"{root} has no class folders, so all its {len(files)} files are taken to be good parts."]
    notes += _not_used(others, "of other kinds, such as masks, annotations or documents")
    return Listing(str(root), [Part(str(file), file, label) for file in files], notes=notes)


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
