"""Which samples INPUT names, in order."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset import tables
from faultwise.dataset.folders import label_table
from faultwise.dataset.layouts.table import files_of, table_parts
from faultwise.dataset.part import Part
from faultwise.dataset.sifting import sift
from faultwise.errors import InputError, UnusableSample, some
from faultwise.formats.logs import Span
from faultwise.formats.reading import SUFFIXES, read_log


def list_inputs(
    inputs: Any, kind: str, passed_over: list[Path] | None = None, encoding: str | None = None
) -> Iterator[Part]:
    """INPUT: files, folders, tables of paths and arrays.

    A folder's files that cannot be parts, and a workbook's sheets without paths, are added to `passed_over`.
    """
    passed_over = [] if passed_over is None else passed_over
    if tables.lists_parts(inputs):
        yield from carrying(tables.of_frame(inputs))
        return
    for position, given in enumerate([inputs] if isinstance(inputs, str | Path) else inputs):
        if not isinstance(given, str | Path):
            yield Part(f"array {position}", given)
        elif not given:  # which would otherwise name the working folder
            raise InputError("One of the inputs is an empty name.")
        elif Path(given).is_dir():
            yield from _in_folder(Path(given), kind, passed_over, encoding)
        else:
            yield from _in_table(Path(given), passed_over, encoding) or [Part(str(given), Path(given))]


def cut_logs(inputs: Iterable[Part], settings: Data) -> Iterator[Part]:
    """A model that learned from windows of a log judges a new log window by window."""
    for part in inputs:
        window, source = settings.window, part.source
        spans = _windows(source, window, settings) if window and isinstance(source, Path) else []
        cut = [replace(part, name=f"{part.name} {span}", source=span) for span in spans]
        yield from cut if len(cut) > 1 else [part]


def _windows(path: Path, window: int, settings: Data) -> list[Span]:
    try:
        count = len(read_log(path, settings).times)
    except UnusableSample:  # which its row will tell
        return []
    starts = np.linspace(0, count - window, -(-count // window)).astype(int).tolist()
    return [Span(path, start, start + window) for start in starts]


def _in_folder(folder: Path, kind: str, passed_over: list[Path], encoding: str | None) -> Iterator[Part]:
    """The rows of its label table, if it has one, and then every other file that could be a part."""
    table = label_table(folder)
    rows = _in_table(table, passed_over, encoding) if table else []
    yield from rows
    found, others = bool(rows), list[Path]()
    listed = files_of(rows) | ({table.resolve()} if table and rows else set())
    for file in sift(folder, kind, others, encoding=encoding):
        if not listed or file.resolve() not in listed:
            found = True
            yield Part(str(file), file)
    passed_over += [file for file in others if file.resolve() not in listed]
    if not found:
        only = f" It has only {some(file.name for file in others)}." if others else ""
        raise InputError(
            f"{folder} holds no files of these types: {', '.join(sorted(SUFFIXES[kind]))}.{only}"
        )


def _in_table(path: Path, passed_over: list[Path], encoding: str | None) -> list[Part]:
    sheets = {}
    if path.suffix.lower() in tables.SUFFIXES:
        with suppress(UnusableSample):  # then it is a sample, and gets an error row
            sheets = tables.find_sheets(path, encoding)
    found = [table for table in sheets.values() if table and table.places]
    passed_over += [path / name for name, table in sheets.items() if found and not table]
    return [part for table in found for part in carrying(table)]


def carrying(table: tables.Table) -> Iterator[Part]:
    """Its parts, with the columns that their predictions carry along."""
    titles = {name: name for name in table.columns if name != "path"}
    for name in filter(tables.is_reserved, list(titles)):
        while tables.is_reserved(titles[name]) or list(titles.values()).count(titles[name]) > 1:
            titles[name] = f"input_{titles[name]}"
    # Without its folder, `review` could not find a file that the table names from there.
    home = table.path.parent.resolve()
    located = {} if home == Path.cwd() else {"folder": str(home)}
    for part in table_parts(table):
        carried = {title: part.columns[name] for name, title in titles.items()}
        yield replace(
            part, columns=carried | ({} if Path(part.name).is_absolute() and not part.further else located)
        )
