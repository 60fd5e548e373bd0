"""A training set's further inputs: the files in its path_NAME columns, and the numbers that were named."""

import re
from dataclasses import replace

import numpy as np

from faultwise.config.schema import Config, Data
from faultwise.dataset.part import MISSING, NUMBERS
from faultwise.dataset.samples import Further, Samples, usable_entries
from faultwise.dataset.tables import VERDICT, fold
from faultwise.errors import InputError, some
from faultwise.formats.numbers import THOUSANDS
from faultwise.formats.reading import infer_kind
from faultwise.tracker import Tracker


def with_further(samples: Samples, config: Config, tracker: Tracker) -> Samples:
    """A part that lacks one of the inputs is left out, by name."""
    names = list(dict.fromkeys(name for entry in samples.entries for name in entry.part.further))
    if unknown := [name for name in config.inputs if f"path_{name}" not in names]:
        raise InputError(
            f"inputs.{unknown[0]} is set, but {samples.listing.origin} has no column path_{unknown[0]}."
        )
    for name in names:
        settings = config.for_input(name).data
        sources = [entry.part.further[name] for entry in samples.entries if name in entry.part.further]
        try:
            kind = settings.kind or infer_kind(sources, settings)
        except InputError as error:
            raise InputError(
                f"{name}: {error}".replace("data.", f"inputs.{name.removeprefix('path_')}.data.")
            ) from None
        samples = with_input(samples, name, settings.model_copy(update={"kind": kind}), tracker)
    return (
        with_input(samples, NUMBERS, _number_settings(samples), tracker) if config.data.numbers else samples
    )


def with_input(samples: Samples, name: str, settings: Data, tracker: Tracker) -> Samples:
    present = [row for row, entry in enumerate(samples.entries) if name in {NUMBERS, *entry.part.further}]
    parts = [samples.entries[row].part for row in present]
    parts = [replace(part, source=part.source_of(name, settings.numbers), mask=None) for part in parts]
    entries, failed = usable_entries(replace(samples.listing, parts=parts), settings, tracker)
    found, reasons = {present[entry.row]: entry for entry in entries}, dict(failed)
    lacking = [
        (one.name, f"{name}: {reasons.get(one.name, f'the file {MISSING}')}")
        for row, one in enumerate(samples.entries)
        if row not in found
    ]
    if len(lacking) > len(found):
        advice = "take it out of data.numbers" if name == NUMBERS else "rename the column if it is no input"
        raise InputError(
            f"{len(lacking)} of the {len(samples)} parts in {samples.listing.origin} lack an input, such as "
            f"{': '.join(lacking[0])}. Fill it in, or {advice}."
        )
    kept = np.array(sorted(found))
    return replace(
        samples,
        entries=[
            replace(samples.entries[row], further=samples.entries[row].further | {name: found[row]})
            for row in kept
        ],
        labels=samples.labels[kept],
        groups=samples.groups[kept],
        left_out=samples.left_out + lacking,
        further=samples.further | {name: Further(settings, [])},
    )


def _number_settings(samples: Samples) -> Data:
    settings, rows = samples.settings, [entry.part.columns for entry in samples.entries]
    names = list(dict.fromkeys(map(fold, settings.numbers)))
    answers = {fold(settings.label_column), fold(settings.group_column), "mask", VERDICT}
    if given := answers & set(names):
        raise InputError(
            f"data.numbers names `{given.pop()}`, which is no measurement of the part. Take it out."
        )
    if absent := [name for name in names if name not in rows[0]]:
        raise InputError(
            f"data.numbers: {samples.listing.origin} has no column {some(absent)}. "
            f"It has {some(rows[0], 12) or 'none, since it is no table'}."
        )
    # One cell such as 1,5 or 1.5 tells what 1,500 means in the others.
    telling = (cell for row in rows for name in names if not THOUSANDS.fullmatch(cell := row.get(name, "")))
    marks = {mark for cell in telling for mark in re.findall(r"([.,])\d+$", cell)}
    decimal = {",": "comma", ".": "point"}.get("".join(marks))
    return Data.model_validate({"numbers": names, "decimal": settings.decimal or decimal})
