"""Adds the parts that inspectors reviewed to a training set, and finds what each may count for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset.classes import ANY_FAULT, FAULT_NAMES, GOOD_NAMES, Classes
from faultwise.dataset.listing import Listing
from faultwise.dataset.part import Part
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import MIN_SAMPLES
from faultwise.dataset.tables import fold
from faultwise.dataset.verdicts import Judged, read_judged, tables_of
from faultwise.decision.sampling import design
from faultwise.errors import InputError, some
from faultwise.formats.logs import Span


@dataclass(frozen=True)
class Batch:
    """The rows of a table that are new to the training set."""

    origin: Path
    judged: list[Judged]
    rows: list[int]  # in the listing, or -1 without a verdict


@dataclass(frozen=True)
class Weighed:
    weights: np.ndarray  # NaN where no table tells
    unproven: np.ndarray  # wholly inspected, but their table may have lost its passed rows
    uncovered: np.ndarray  # of tables that cannot count
    partial: np.ndarray  # of tables that count only as a whole, with their weights
    notes: list[str]


def with_verdicts(listing: Listing, files: Sequence[Path], settings: Data) -> tuple[Listing, list[Batch]]:
    """A verdict on a part of the listing corrects its label. Any other part is added."""
    tables = dict.fromkeys(table for file in files for table in tables_of(file))
    found = [(table, read_judged(table)) for table in tables]
    verdicts = {_identity(one): one.part.label for _, judged in found for one in judged if one.part.label}
    if files and not verdicts:
        raise InputError(
            f"There is no verdict in {some(files)}. Give some with `faultwise review`, or type each "
            "inspected part's class in a column named `verdict`."
        )
    if not verdicts:
        return listing, []
    parts, notes, batches, seen = list(listing.parts), list(listing.notes), [], set()
    labels = _as_classes(Counter(verdicts.values()), listing, settings, notes)
    listed = {_place(part): row for row, part in enumerate(parts)}
    for table, judged in found:
        # Verdicts on a table of training parts are corrections. Reviewed parts may also have been copied in.
        unreviewed = [_place(one.part) in listed for one in judged if not one.part.label]
        copied = bool(unreviewed) and np.mean(unreviewed) < 0.5 and bool(judged[0]["decision"])
        batch = Batch(table, [], [])
        for one in judged:
            row, verdict = listed.get(_place(one.part), -1), verdicts.get(_identity(one), "")
            new = _identity(one) not in seen and (row < 0 or copied)
            seen.add(_identity(one))
            if verdict and row >= 0:
                parts[row] = replace(parts[row], label=labels[verdict])
            elif verdict and new:
                row = len(parts)
                parts.append(replace(one.part, label=labels[verdict], group=one[fold(settings.group_column)]))
            if new:
                batch.judged.append(one)
                batch.rows.append(row if verdict else -1)
        batches.append(batch)
    corrected = sum(
        fold(old.label) != fold(new.label) for old, new in zip(listing.parts, parts, strict=False)
    )
    notes.append(f"The verdicts add {len(parts) - len(listing.parts)} parts, and correct {corrected} labels.")
    return replace(listing, parts=parts, notes=notes), batches


def unchanged(samples: Samples, batches: Sequence[Batch]) -> Samples:
    """Without the files that were written again after they were judged, as their verdicts are of others."""
    judged = {row: one.digest for batch in batches for row, one in zip(batch.rows, batch.judged, strict=True)}
    rows = [
        i for i, entry in enumerate(samples.entries) if not entry.digest.startswith(judged.get(entry.row, ""))
    ]
    return samples.without(np.array(rows), "it has changed since it was judged") if rows else samples


def weigh(samples: Samples, batches: Sequence[Batch]) -> Weighed:
    position = {entry.row: index for index, entry in enumerate(samples.entries)}
    none = np.zeros(len(samples), bool)
    result = Weighed(np.full(len(samples), np.nan), none, none.copy(), none.copy(), [])
    for batch in batches:
        # A file that could not be judged had no chance to pass, and is in no draw.
        pairs = [(one, position.get(row, -1)) for one, row in zip(batch.judged, batch.rows, strict=True)]
        result.weights[[index for _, index in pairs if index >= 0]] = 0
        if pairs := [pair for pair in pairs if not pair[0]["error"]]:
            _weigh_batch(
                batch.origin, [one for one, _ in pairs], [index for _, index in pairs], samples, result
            )
    return result


def _weigh_batch(
    origin: Path, judged: list[Judged], indices: list[int], samples: Samples, result: Weighed
) -> None:
    inspected, rates = (
        np.array(indices) >= 0,
        np.array([one.number("spot_check_rate") or 0 for one in judged]),
    )
    strata = np.array(
        [f"{fold(one['decision'])} {one['model_id']} {one['spot_check_rate']}" for one in judged]
    )
    spot_checks = np.array([one.spot_check for one in judged])
    found, rows = (
        design(strata, inspected, spot_checks, rates * spot_checks.any()),
        np.array(indices)[inspected],
    )
    weights, defects = found.weights[inspected], int(np.count_nonzero(samples.labels[rows]))
    passes = any(fold(one["decision"]) == "pass" for one in judged) or not samples.classes.has_good
    if not passes and (weights == 1).all():
        result.unproven[rows], result.weights[rows] = True, np.nan
    elif weights.any() and (passes or not inspected.all()):
        result.weights[rows], result.partial[rows] = weights, not inspected.all() or (weights < 1).any()
        result.notes.append(
            f"{origin}: {np.count_nonzero(weights)} of its {len(rows)} verdicts count towards the limits."
        )
    elif len(rows):
        result.uncovered[rows] = True
        cause = f"{found.missing} spot checks have no verdict" if found.missing else "it has no spot checks"
        gain = (
            f"With them, its {defects} defects would count too, so that more good parts could pass."
            if found.missing
            else "Keep every row of the table, and inspect those where spot_check is true."
        )
        result.notes.append(f"{origin}: {cause}, so its {len(rows)} verdicts teach, but set no limit. {gain}")


def _place(part: Part) -> object:
    source = part.source
    if isinstance(source, Path):
        return source.resolve()
    return replace(source, path=source.path.resolve()) if isinstance(source, Span) else id(source)


def _identity(one: Judged) -> tuple[object, str]:
    return _place(one.part), one.digest


def _as_classes(verdicts: Counter[str], listing: Listing, settings: Data, notes: list[str]) -> dict[str, str]:
    """Inspectors write `ok` for `good`, and may name a new class that is still too rare to learn."""
    classes = Classes.of(listing.labels, settings.good, listing.origin)
    known, counts = {fold(name): name for name in classes.names}, Counter[str]()
    faults = Counter(
        label for label in listing.labels if fold(label) != fold(classes.names[0]) or not classes.has_good
    )
    commonest = faults.most_common(1)[0][0] if faults else ANY_FAULT
    aliases = dict.fromkeys(FAULT_NAMES, commonest) if len(set(map(fold, faults))) <= 1 else {}
    aliases |= dict.fromkeys(GOOD_NAMES, classes.names[0]) if classes.has_good else {}
    for verdict, count in verdicts.items():
        counts[fold(verdict)] += count
    rare = [key for key, count in counts.items() if key not in aliases | known and count < MIN_SAMPLES]
    if rare := rare * bool(faults):  # the first defects of a line name its classes
        notes.append(
            f"Too few parts have the verdicts {some(rare)} to be classes. They count as {commonest}."
        )
    names = dict.fromkeys(rare, commonest) | aliases | known
    return {verdict: names.get(fold(verdict), verdict) for verdict in verdicts}
