"""A long log with a label column, cut into windows."""

from collections import Counter
from pathlib import Path

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset import tables
from faultwise.dataset.part import Part
from faultwise.dataset.windows import Stretch, join_overlapping, labelled_windows, stretches_of, window_length
from faultwise.errors import InputError, UnusableSample, some
from faultwise.formats.logs import Span
from faultwise.formats.reading import read_log


def from_log(path: Path, settings: Data, notes: list[str]) -> tuple[list[Part], int]:
    """The windows, and their length."""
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
    notes += _log_notes(path, labels, windows)
    return parts, window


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
