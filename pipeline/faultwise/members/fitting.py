"""Fits every kind of member that has something to learn from, and weighs them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from faultwise.dataset.samples import Samples
from faultwise.dataset.scarce import knows_defects
from faultwise.dataset.splits import Fold, held_rows
from faultwise.decision.calibration import Calibration
from faultwise.decision.weighing import HeldOut, Role, weigh
from faultwise.errors import InputError, some
from faultwise.members.interface import Fitted, Member
from faultwise.members.kinds import member_kinds
from faultwise.members.prepared_set import PreparedSet
from faultwise.sensors.prepared import FRAMES


def fit_members(prepared: PreparedSet, folds: Sequence[Fold]) -> Iterator[Fitted]:
    """The cheapest first. Each is fitted only once the one before it has been taken."""
    kinds, without = member_kinds(), prepared.config.ensemble.left_out
    if unknown := without - kinds.keys():
        raise InputError(
            f"ensemble.without: there is no kind {some(unknown)}. The kinds are {some(kinds, 20)}."
        )
    fitted: list[Fitted] = []
    for name, kind in kinds.items():
        wanted = name not in without or not kind.optional
        if wanted and (knows_defects(prepared.samples) or not kind.needs_defects):
            fitted += (new := list(kind.fit(prepared, folds, fitted)))
            yield from new


def calibrate(fitted: Sequence[Fitted], prepared: PreparedSet, folds: Sequence[Fold]) -> Calibration:
    samples, settings = prepared.samples, prepared.config.ensemble

    def may_weigh(member: Member) -> bool:
        wanted = member.kind not in settings.left_out and (
            settings.descriptors or member.reads not in {*prepared.descriptors, FRAMES}
        )
        return wanted and (samples.classes.has_good or member.needs_defects)  # or a distance tells no class

    chosen = [position for position, one in enumerate(fitted) if may_weigh(one.member)]
    if not chosen:
        raise InputError("ensemble.without and ensemble.descriptors leave no member. Keep at least one kind.")
    logits, members = np.stack([fitted[i].held_out for i in chosen]), [fitted[i].member for i in chosen]
    roles = [Role(one.prior, one.reserved, one.needs_defects) for one in members]
    found = weigh(logits, roles, held_out(samples, folds))
    return replace(found, weights=np.bincount(chosen, found.weights, len(fitted)).tolist())


def held_out(samples: Samples, folds: Sequence[Fold]) -> HeldOut:
    return HeldOut(samples.labels, samples.groups, samples.weights, samples.classes.has_good).among(
        held_rows(folds)
    )
