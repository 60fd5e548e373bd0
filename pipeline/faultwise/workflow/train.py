"""From audited samples to a model."""

import platform
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faultwise.card import Contribution, LeftOut, ModelCard
from faultwise.config.schema import Config
from faultwise.config.sources import stated
from faultwise.dataset.samples import with_masks
from faultwise.dataset.scarce import folds_of, knows_defects
from faultwise.dataset.splits import Fold, held_rows
from faultwise.decision.advice import FIRST_DEFECTS, advise
from faultwise.decision.calibration import Calibration
from faultwise.decision.drift import Indicators
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import check_supported
from faultwise.decision.selection import TrainingSet
from faultwise.members.ensemble import Ensemble, novelty_of
from faultwise.members.fitting import calibrate, fit_members
from faultwise.members.interface import Fitted
from faultwise.members.network.outputs import LOGITS, PATCHES
from faultwise.members.prepared_set import PreparedSet
from faultwise.model import Model
from faultwise.ranking import macro_auroc
from faultwise.sensors.kinds import fit_sensor
from faultwise.store.models import identify
from faultwise.tracker import Tracker
from faultwise.workflow.additions import Additions, digests_of
from faultwise.workflow.evaluate import Assessment, group_digests
from faultwise.workflow.limits import set_limits
from faultwise.workflow.tolerance import with_tolerance

if TYPE_CHECKING:
    from faultwise.members.network.training.loop import FineTuned

LIBRARIES = ("faultwise", "torch", "timm", "albumentations", "scikit-learn", "numpy", "onnxruntime", "mlflow")


@dataclass(frozen=True)
class Trained:
    model: Model
    prepared: PreparedSet
    tuned: "FineTuned | None"
    folds: list[Fold]  # of the fair samples
    held_out: Assessment  # fold after fold


def train(additions: Additions, config: Config, tracker: Tracker, checkpoint: Path | None = None) -> Trained:
    samples, classes = additions.samples, additions.samples.classes
    if config.training.masks:
        samples = with_masks(samples, tracker)
    folds = folds_of(samples, config.ensemble.members, config.seed)
    # Every part teaches. Only those of a fair draw set weights, limits and figures.
    fair = samples.weights > 0
    fair_folds = [fold.among(fair) for fold in folds]
    labels, groups, weights = (
        one[held_rows(fair_folds)] for one in (samples.labels, samples.groups, samples.weights)
    )
    check_supported(labels, classes, config.decision)

    prepared = PreparedSet(samples, fit_sensor(samples, config), config, tracker, checkpoint)
    preparation = prepared.augmentation.preparation
    tracker.note(preparation.summary())
    fitted = []
    for one in fit_members(prepared, folds):
        fitted.append(one)
        if one.tuned:
            _compile(prepared, one.tuned)  # now, so that later kinds see patches as prediction gives them
    tuned = next((one.tuned for one in fitted if one.tuned), None)
    if not tuned and prepared.patch_name == PATCHES:
        _compile(prepared, None)

    members, held_fair = [one.member for one in fitted], fair[held_rows(folds)]
    calibration = calibrate(fitted, prepared, folds)
    logits, ensemble = (
        np.stack([one.held_out[held_fair] for one in fitted]),
        Ensemble.of(members, calibration),
    )
    network = prepared.network if {LOGITS, PATCHES} & ensemble.reads else None
    distances = novelty_of(members, list(logits))
    novelty = Novelty.fit(distances, samples.reference[held_rows(fair_folds)], knows_defects(samples))

    doubted = np.array([bool(one.doubt) for one in prepared.plain])[held_rows(fair_folds)]
    parts = digests_of(samples), additions.selected, group_digests(samples.listing)
    held = calibration.evidence(logits), labels, groups, weights, distances, doubted
    learned = TrainingSet(*parts, *held, additions.margin)
    policy, held_out = set_limits(learned, classes, novelty, config)

    card = _card(
        prepared, tuned, held_out.figures, _contributions(fitted, calibration, logits, learned), folds
    )
    card.additions, card.int8 = additions.note, getattr(network, "int8", False)
    judging = preparation, network, ensemble, novelty, _fit_indicators(prepared, fair), policy
    model = with_tolerance(Model(classes, samples.settings, *judging, learned, card), samples, fair_folds)
    model.model_id = identify(model)
    return Trained(model, prepared, tuned, fair_folds, held_out)


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _compile(prepared: PreparedSet, tuned: "FineTuned | None") -> None:
    from faultwise.members.finishing import compiled  # torch takes seconds to import

    prepared.network = compiled(tuned.layers if tuned else None, prepared)


def _fit_indicators(prepared: PreparedSet, fair: np.ndarray) -> Indicators:
    samples, names = prepared.samples, prepared.augmentation.preparation.indicator_names()
    values = np.array([one.indicators for one in prepared.plain])[fair]
    labels, groups, weights = (one[fair] for one in (samples.labels, samples.groups, samples.weights))
    return Indicators.fit(names, values, labels, groups, samples.classes.has_good, weights)


def _contributions(
    fitted: list[Fitted], calibration: Calibration, logits: np.ndarray, learned: TrainingSet
) -> list[Contribution]:
    known = len(np.unique(learned.labels)) > 1
    aurocs = [macro_auroc(own, learned.labels)(learned.weights) if known else None for own in logits]
    return [
        Contribution(members=one.member.title, share=share, auroc=auroc)
        for one, share, auroc in zip(fitted, calibration.shares(logits), aurocs, strict=True)
    ]


def _card(
    prepared: PreparedSet,
    tuned: "FineTuned | None",
    figures: dict,
    contributions: list[Contribution],
    folds: list[Fold],
) -> ModelCard:
    samples, config = prepared.samples, prepared.config
    assumptions = prepared.augmentation.assumptions if config.training.augment else {}
    epochs, kept = (tuned.history.epochs, tuned.history.kept) if tuned else ([], 0)
    return ModelCard(
        date=datetime.now().astimezone().replace(microsecond=0),
        config=config,
        stated=stated(config),
        origin=samples.listing.origin,
        versions=versions(),
        data_digest=samples.digest,
        simulated=samples.listing.simulated,
        findings=samples.findings,
        left_out=[LeftOut(path=name, error=reason) for name, reason in samples.left_out],
        seeds=[fold.seed for fold in folds],
        augmentation=assumptions,
        contributions=contributions,
        epoch_kept=kept,
        sparsity=tuned.sparsity if tuned else 0.0,
        advice=advise(
            epochs, kept, figures["balanced_accuracy"]["value"], bool(assumptions.keys() - {"noise"})
        )
        if knows_defects(samples)
        else FIRST_DEFECTS,
        cross_validated=figures,
    )
