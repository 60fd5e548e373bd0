"""A label table: one row for each part."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from faultwise.config.schema import Data
from faultwise.dataset import tables
from faultwise.dataset.folders import LABEL_TABLES
from faultwise.dataset.layouts import label_studio, roboflow
from faultwise.dataset.layouts.annotations import labelled
from faultwise.dataset.masks import MaskFile
from faultwise.dataset.part import Part
from faultwise.dataset.sifting import not_used, sift
from faultwise.dataset.windows import join_overlapping
from faultwise.errors import InputError, UnusableSample, some
from faultwise.formats.logs import Span
from faultwise.formats.reading import SUFFIXES, Source, read_log


def from_table(
    data: Path, sheets: dict[str, tables.Table | None], settings: Data, notes: list[str]
) -> list[Part]:
    """`data` is the table, or the folder that it labels."""
    table = _one_table(data, sheets, settings, notes)
    rows = table_parts(table)
    parts = _overlaps_joined(_labelled(table, rows, settings, notes), settings, notes)
    if data.is_dir() or table.path.name.lower() in LABEL_TABLES:
        notes += not_used(_unlisted(data, rows, settings), f"that {table.path.name} does not list")
    return parts


def label_column(table: tables.Table, settings: Data) -> str:
    """A tool that has its own name for `path` may have one for `label` too."""
    exported = table.path_title != "path" and settings.label_column == Data().label_column
    names = tables.LABEL_TITLES if exported and "xmin" not in table.columns else ()  # then a row is a box
    return next((name for name in names if name in table.columns), settings.label_column)


def table_parts(table: tables.Table) -> list[Part]:
    rows = (dict(zip(table.columns, row, strict=True)) for row in zip(*table.columns.values(), strict=True))
    if "mask" in table.arrays:
        raise InputError(f"The `mask` column of {table.path} must name image files, and not hold arrays.")
    masks = [file and MaskFile(file) for file in table.sources("mask")]
    each = zip(*_sources(table), rows, masks, table.further(), strict=True)
    return [
        Part(name, source, columns=row, mask=mask, further=more) for name, source, row, mask, more in each
    ]


def _sources(table: tables.Table) -> tuple[list[str], list[Source]]:
    """Each row's name and source: its file or, where the table gives a start and an end, that span of it."""
    names, files = table.column("path", ""), table.sources("path")
    ends = [
        next((c for c in table.columns if re.fullmatch(rf"{end}([ _(]*(s|time)\)?)?", c)), "")
        for end in ("start", "(end|stop)")
    ]
    if not all(ends) or table.arrays or files[0].suffix.lower() not in SUFFIXES["signal"]:
        return names, list(files)
    spans = list(map(Span, files, *(table.column(end, "") for end in ends)))
    return [f"{name} {span}" for name, span in zip(names, spans, strict=True)], list(spans)


def files_of(parts: Iterable[Part]) -> set[Path]:
    sources = (source for part in parts for source in (part.source, *part.further.values()))
    paths = (source.path if isinstance(source, Span) else source for source in sources)
    return {path.resolve() for path in paths if isinstance(path, Path) and "\0" not in str(path)}


def _one_table(
    data: Path, sheets: dict[str, tables.Table | None], settings: Data, notes: list[str]
) -> tables.Table:
    """All sheets that hold paths and labels are one table."""
    found, column = {name: table for name, table in sheets.items() if table}, settings.label_column
    used = {
        name: table
        for name, table in found.items()
        if table.places
        and tables.fold(label_column(table, settings)) in table.columns
        and not table.is_guessed(column)
    }
    if not found:
        raise InputError(f"The label table in {data} has no `path` column. Give it the header path,label.")
    table = tables.joined(list((used or found).values()))
    if len(used) > 1:
        notes.append(f"The sheets {some(used)} of {table.path} are read as one table.")
    if used and (others := [name for name in sheets if name not in used]):
        notes.append(f"Sheets not used, since they hold no paths with known labels: {some(others)}.")
    return table


def _labelled(table: tables.Table, parts: list[Part], settings: Data, notes: list[str]) -> list[Part]:
    column = label_column(table, settings)
    if table.is_guessed(column):
        raise InputError(
            f"{table.path} is a table of predictions: its `{column}` column is the model's "
            "guess, not what the parts are, and a model always agrees with its own guesses. Write the "
            "inspected class in a new column, and name it with --set data.label_column=NAME."
        )
    if settings.group_column != Data().group_column or any(table.columns.get(settings.group_column, ())):
        groups = table.column(settings.group_column, "data.group_column")
        parts = [replace(part, group=group) for part, group in zip(parts, groups, strict=True)]
    for tool in (roboflow, label_studio):
        if (marks := tool.read(table, tables.fold(column))) is not None:
            return labelled(
                list(zip(parts, marks, strict=True)), f"{table.path} is {tool.NAME}", settings, notes
            )
    labels = table.column(column, "data.label_column")
    if table.path_title != "path":
        notes.append(
            f"{table.path}: `{table.path_title}` names the files, and `{column}` holds their classes."
        )
    return [replace(part, label=label) for part, label in zip(parts, labels, strict=True)]


def _overlaps_joined(parts: list[Part], settings: Data, notes: list[str]) -> list[Part]:
    """Spans that share rows are not independent, whatever their groups say."""
    sources = [part.source for part in parts]
    spans = [(one.path, row, one) for row, one in enumerate(sources) if isinstance(one, Span)]
    extents = []
    for path, row, span in sorted(spans):  # by file, so that each is read once
        with suppress(UnusableSample):  # which reading the span will tell
            start, end = read_log(path, settings).bounds(span)
            extents.append((path.resolve(), start, end, row))
    groups, count = join_overlapping([part.group or str(row) for row, part in enumerate(parts)], extents)
    if not count:
        return parts
    notes.append(f"{count} spans overlap others of the same file. Spans that overlap count as one group.")
    return [replace(part, group=group) for part, group in zip(parts, groups, strict=True)]


def _unlisted(data: Path, parts: list[Part], settings: Data) -> list[Path]:
    """In the whole folder or, if DATA is the table itself, in the folders that it names."""
    listed = files_of(parts)
    masks = {part.mask.path.resolve() for part in parts if isinstance(part.mask, MaskFile)}
    folders = [data] if data.is_dir() else sorted(filter(os.path.isdir, {file.parent for file in listed}))
    files = (
        file
        for folder in folders
        for file in sift(folder, settings.kind, [], data.is_dir(), settings.encoding)
    )
    known = listed | masks
    return [file for file in files if file.resolve() not in known]
