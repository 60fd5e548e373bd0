"""Which samples INPUT names, in order."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config import Data
from faultwise.data import tables
from faultwise.data.folders import label_table, walk
from faultwise.data.listing import table_rows
from faultwise.data.logs import Span
from faultwise.data.reading import SUFFIXES, Source, read_log
from faultwise.errors import InputError, UnusableSample


def list_inputs(
    inputs: Any, kind: str, passed_over: list[Path] | None = None
) -> Iterator[tuple[str, Source]]:
    """INPUT: files, folders, tables of paths and arrays, as pairs of name and source."""
    suffixes = SUFFIXES[kind]
    for position, given in enumerate([inputs] if isinstance(inputs, str | Path) else inputs):
        if not isinstance(given, str | Path):
            yield f"array {position}", given
        elif not given:  # which would otherwise name the working folder
            raise InputError("One of the inputs is an empty name.")
        elif table := _table_of_paths(Path(given)):
            yield from zip(*table_rows(table), strict=True)
        elif Path(given).is_dir():
            files = list(walk(Path(given), suffixes))
            if not files:
                raise InputError(f"{given} holds no files of these types: {', '.join(sorted(suffixes))}.")
            yield from ((str(file), file) for file in files)
        else:
            yield str(given), Path(given)


def cut_logs(inputs: Iterable[tuple[str, Source]], settings: Data) -> Iterator[tuple[str, Source]]:
    """A model that learned from windows of a log judges a new log window by window."""
    for name, source in inputs:
        spans = (
            _windows(source, settings.window, settings)
            if settings.window and isinstance(source, Path)
            else []
        )
        yield from [(f"{name} {span}", span) for span in spans] if len(spans) > 1 else [(name, source)]


def _windows(path: Path, window: int, settings: Data) -> list[Span]:
    try:
        count = len(read_log(path, settings).times)
    except UnusableSample:  # which its row will tell
        return []
    starts = np.linspace(0, count - window, -(-count // window)).astype(int).tolist()
    return [Span(path, start, start + window) for start in starts]


def _table_of_paths(path: Path) -> tables.Table | None:
    if path.is_dir():
        table = label_table(path)
        found = tables.read_table(table) if table else None
        if table and not found:
            raise InputError(f"{table} has no `path` column.")
        return found
    if path.suffix.lower() in tables.SUFFIXES:
        with suppress(OSError, UnusableSample, csv.Error):  # then it is a sample, and gets an error row
            return tables.find_table(path)
    return None
