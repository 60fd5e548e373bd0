"""Further labelled parts on which a study scores its arms. They choose a recipe, so they are no test."""

from dataclasses import replace

import numpy as np

from faultwise.config.schema import Config
from faultwise.dataset.audit.findings import overlap
from faultwise.dataset.listing import Listing
from faultwise.dataset.samples import Samples, encode_groups, read_entries
from faultwise.dataset.spill import Spill
from faultwise.dataset.splits import MIN_GROUPS, MIN_SAMPLES, is_learnable
from faultwise.errors import InputError, UnusableSample, some
from faultwise.sensors.kinds import fit_sensor
from faultwise.tracker import Tracker
from faultwise.workflow.evaluate import match_labels


def load_validation(listing: Listing, training: Samples, config: Config, tracker: Tracker) -> Samples:
    """Without the parts that training has too, and those that its model could not judge."""
    if training.further:
        raise InputError(
            f"--validation cannot score parts of several inputs (path, {some(training.further)}). "
            "Leave it out, or add its parts to the training table."
        )
    classes, labels = training.classes, match_labels(listing, training.classes, config.data.good)
    for note in listing.notes:
        tracker.note(note)
    entries, left_out = read_entries(listing, training.settings, tracker, Spill())
    rows = [entry.row for entry in entries]
    groups = encode_groups(listing)[rows]
    samples = replace(training, listing=listing, entries=entries, labels=labels[rows], groups=groups)
    samples = replace(samples, left_out=left_out, findings=[])
    shared = {finding.kind: set(finding.paths) for finding in overlap(training, listing, tracker)}
    preparation = fit_sensor(training, config).preparation

    def objection(row: int) -> str:
        if entries[row].name in shared.get("overlap", ()):
            return "it is also in the training data"
        if not classes.has_good and labels[rows[row]] == len(classes):
            return "the training data lacks its label"
        try:
            preparation.prepare(samples[row], ())
        except UnusableSample as error:
            return str(error)
        return ""

    reasons = np.array([objection(row) for row in range(len(samples))], object)
    for reason in dict.fromkeys(filter(None, reasons)):
        samples, reasons = (
            samples.without(np.flatnonzero(reasons == reason), reason),
            reasons[reasons != reason],
        )
    for reason in dict.fromkeys(reason for _, reason in samples.left_out):
        names = [name for name, why in samples.left_out if why == reason]
        tracker.note(f"Left out {len(names)} validation parts ({some(names, 3)}): {reason}.")
    if related := shared.get("shared-groups", set()) & {entry.name for entry in samples.entries}:
        tracker.note(
            f"{len(related)} validation parts are from groups that training has too, which favours recipes "
            "that memorise. Keep each group on one side."
        )
    first = samples.labels == (0 if classes.has_good else samples.labels.min(initial=len(classes)))
    if not (is_learnable(samples.groups[first]) and is_learnable(samples.groups[~first])):
        sides = "good parts and defects" if classes.has_good else "two classes"
        raise InputError(
            f"{listing.origin} cannot rank recipes. That takes {sides} that are not in the training data: at "
            f"least {MIN_SAMPLES} of each, in {MIN_GROUPS} groups. Add some, or leave out --validation."
        )
    return samples
