"""Looks for what would flatter a model, and acts on what it can."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from faultwise.dataset.audit.duplicates import copies, regroup, sets_of
from faultwise.dataset.audit.false_colour import false_coloured
from faultwise.dataset.audit.leaks import REASONS, find_leaks
from faultwise.dataset.audit.overlaps import join_windows
from faultwise.dataset.audit.shortcuts import find_shortcuts
from faultwise.dataset.listing import Listing
from faultwise.dataset.part import MAIN, NUMBERS
from faultwise.dataset.samples import Finding, Further, Samples, mixed_forms, read_entries
from faultwise.dataset.scarce import with_scarce_faults_merged
from faultwise.dataset.tables import fold
from faultwise.errors import InputError, some
from faultwise.formats.frame import CELSIUS
from faultwise.tracker import Tracker

KELVIN = 273.15


def audit(samples: Samples) -> Samples:
    """The samples with their findings, less conflicting labels, and with duplicates in one group."""
    findings = [Finding("unreadable", f"{name}: {reason}.", [name]) for name, reason in samples.left_out]
    if mixed := mixed_forms(samples):
        findings.append(mixed)

    identical = sets_of(np.array([entry.content for entry in samples.entries]))
    conflicts = [rows for rows in identical if len(set(samples.labels[rows])) > 1]
    if repeated := [rows for rows in identical if len(set(samples.labels[rows])) == 1]:
        findings.append(
            _of_sets("duplicates", "are copies of each other. Copies stay in one fold", repeated, samples)
        )
    if conflicts:
        message = "are identical but labelled differently. They are left out"
        findings.append(_of_sets("conflicting-labels", message, conflicts, samples))
        samples = samples.without(np.concatenate(conflicts), "an identical file has another label")

    leaks = dict(find_leaks(samples))
    findings += [_of_leak(name, kind) for name, kind in leaks.items()]
    samples = replace(samples, unused_channels=list(leaks))

    samples, windows = _with_windows_joined(samples)
    findings += windows
    groups, near = regroup(samples)
    if near:
        message = "show the same scene as others. Each set stays in one fold"
        message += "" if samples.listing.groups else ", but a `group` column would be safer"
        findings.append(_of_sets("near-duplicates", message, near, samples))
    samples = replace(samples, groups=groups)
    for check in (_false_colour, _mixed_units, _confined_classes, _shortcuts):
        findings += check(samples)
    samples = replace(samples, findings=findings)
    return reduce(_with_input_audited, list(samples.further), samples)


def _with_input_audited(samples: Samples, name: str) -> Samples:
    own, leaks, groups = samples.of(name), {}, samples.groups
    findings = [*filter(None, [mixed_forms(own)]), *_mixed_units(own), *_shortcuts(own)]
    if name != NUMBERS:
        findings += _false_colour(own)
        leaks, (groups, near) = dict(find_leaks(own)), regroup(own)
        findings += [_of_leak(channel, kind) for channel, kind in leaks.items()]
        if near:
            findings.append(
                _of_sets("near-duplicates", "show the same as others. Each set stays in one fold", near, own)
            )
    named = [replace(one, message=f"{name}: {one.message}") for one in findings]
    further = samples.further | {name: Further(own.settings, list(leaks))}
    return replace(samples, groups=groups, findings=samples.findings + named, further=further)


def overlap(samples: Samples, test: Listing, tracker: Tracker) -> list[Finding]:
    """The samples and the groups that a test set shares with the training set."""
    return [*_shared_samples(samples, test, tracker), *_shared_groups(samples, test)]


def _shared_groups(samples: Samples, test: Listing) -> list[Finding]:
    # The groups of a long log are numbered by its rows, so two logs would seem to share them.
    if not (samples.listing.groups and test.groups) or test.window:
        return []
    trained = {fold(entry.part.group) for entry in samples.entries}
    shared = {part.name: part.group for part in test.parts if fold(part.group) in trained}
    groups = list(dict.fromkeys(shared.values()))
    message = (
        f"{len(shared)} test samples are from {len(groups)} groups that are also in the training set, "
        f"which flatters the test figures: {some(groups, 3)}. Keep each group on one side."
    )
    return [Finding("shared-groups", message, list(shared))] if shared else []


def _shared_samples(samples: Samples, test: Listing, tracker: Tracker) -> list[Finding]:
    others, _ = read_entries(test, samples.settings, tracker)
    digests = {entry.digest for entry in samples.entries}
    copied = copies(samples.entries, others) if others else set()
    names = [entry.name for row, entry in enumerate(others) if row in copied or entry.digest in digests]
    message = f"{len(names)} test samples are also in the training set, which flatters the test figures"
    return [Finding("overlap", f"{message}: {some(names, 3)}.", names)] if names else []


def _with_windows_joined(samples: Samples) -> tuple[Samples, list[Finding]]:
    groups, sets, between = join_windows(samples)
    findings = []
    if sets:
        message = "overlap, as windows of one recording do. Each set stays in one fold"
        findings.append(_of_sets("overlapping-windows", message, sets, samples))
    samples = replace(samples, groups=groups)
    if len(between):
        names = [samples.entries[row].name for row in between]
        message = (
            "A whole class is overlapping windows of one recording, so it is checked on blocks of time, "
            f"which says little about another day. {len(names)} windows that span two blocks are left out"
        )
        findings.append(Finding("blocks-of-time", f"{message}: {some(names, 3)}.", names))
        samples = samples.without(between, "it overlaps two blocks of time")
    return samples, findings


def _of_leak(name: str, kind: str) -> Finding:
    advice = "If it is a real sensor, list it with the other channels in data.select"
    return Finding(kind, f"The channel `{name}` {REASONS[kind]}. The model leaves it out. {advice}.", [])


def _of_sets(kind: str, message: str, sets: list[np.ndarray], samples: Samples) -> Finding:
    names = [samples.entries[row].name for rows in sets for row in rows]
    return Finding(kind, f"{len(names)} samples in {len(sets)} sets {message}: {some(names, 4)}.", names)


def _false_colour(samples: Samples) -> Iterator[Finding]:
    names, examined = false_coloured(samples)
    if names:
        yield Finding(
            "false-colour",
            f"{len(names)} of the {examined} colour images examined look like false-colour screenshots from "
            f"a thermal camera: {some(names, 3)}. Their temperatures are lost, and if each has its own "
            "scale, a colour means another temperature in each. Export radiometric JPEG, TIFF or CSV.",
            names,
        )


def _mixed_units(samples: Samples) -> Iterator[Finding]:
    """Float files do not state their unit, but kelvin among °C lies 273 higher."""
    entries = sorted(
        (entry for entry in samples.entries if CELSIUS in entry.form), key=lambda entry: entry.lowest
    )
    levels = np.array([entry.lowest for entry in entries])
    if len(levels) > 1 and np.diff(levels).max() > KELVIN / 2:
        cut = np.diff(levels).argmax() + 1
        if abs(np.median(levels[cut:]) - np.median(levels[:cut]) - KELVIN) < 20:
            names = [entry.name for entry in entries[cut:]]
            message = f"{len(names)} images read about 273 above the rest, as kelvin among °C would"
            yield Finding("mixed-units", f"{message}: {some(names, 3)}. Export all in one unit.", names)


def _confined_classes(samples: Samples) -> Iterator[Finding]:
    for label, name in enumerate(samples.classes.names):
        rows = np.flatnonzero(samples.labels == label)
        if len(set(samples.groups[rows])) == 1 < len(rows):
            message = f"All samples of {name} are in one group, so a model could learn the group instead."
            yield Finding("confined-class", message, [samples.entries[row].name for row in rows])


def _shortcuts(samples: Samples) -> Iterator[Finding]:
    for trait, name, strength in find_shortcuts(samples):
        yield Finding(
            "shortcut",
            f"The {trait} alone tells {name} from the rest, with AUROC {strength:.3f}. Unless that is a real "
            "symptom, the model may learn how the files were made and fail on the line.",
            [],
        )


def audit_for_training(samples: Samples, tracker: Tracker) -> Samples:
    """As `audit`, but tells the findings, and refuses data that no one model can cover."""
    if mixed := next(
        filter(None, (mixed_forms(samples.of(name)) for name in (MAIN, *samples.further))), None
    ):
        raise InputError(mixed.message)
    samples = audit(samples)
    if samples.unused_channels and samples.unused_channels == samples.entries[0].channels:
        raise InputError(
            f"Every channel ({some(samples.unused_channels)}) is the answer or the clock, so nothing is left "
            "to learn from. Add a sensor's channel, or list the real sensors in data.select."
        )
    for finding in samples.findings:
        tracker.note(f"{'Left out' if finding.kind == 'unreadable' else 'Audit:'} {finding.message}")
    return with_scarce_faults_merged(samples, tracker)
