"""From audited samples to a model."""

import platform
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faultwise.card import Contribution, InputWorth, LeftOut, ModelCard
from faultwise.config.schema import Config
from faultwise.config.sources import stated
from faultwise.dataset.part import MAIN, NUMBERS
from faultwise.dataset.samples import Samples, with_masks
from faultwise.dataset.scarce import folds_of, knows_defects
from faultwise.dataset.splits import Fold, held_rows
from faultwise.decision.advice import FIRST_DEFECTS, advise
from faultwise.decision.drift import Indicators
from faultwise.decision.fusion import Fusion
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import check_supported
from faultwise.decision.selection import TrainingSet
from faultwise.decision.weighing import HeldOut
from faultwise.members.fitting import held_out
from faultwise.members.prepared_set import PreparedSet
from faultwise.model import Model
from faultwise.ranking import macro_auroc
from faultwise.store.models import identify
from faultwise.tracker import Tracker
from faultwise.workflow.additions import Additions, digests_of
from faultwise.workflow.evaluate import Assessment, group_digests
from faultwise.workflow.fitting import FittedInput, fit_input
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
    # Every part teaches. Only those of a fair draw set limits and figures.
    fair_folds, every = [fold.among(samples.weights > 0) for fold in folds], held_out(samples, folds)
    held = every.among(fair := every.weights > 0)
    check_supported(held.labels, classes, config.decision)

    each = [
        fit_input(name, samples, folds, config, tracker, checkpoint and checkpoint_of(checkpoint, number))
        for number, name in enumerate([MAIN, *samples.further])
    ]
    evidence = np.stack([one.evidence[fair] for one in each])
    fusion, distances = Fusion.fit(evidence, held), np.max([one.novelty[fair] for one in each], 0)
    novelty = Novelty.fit(distances, samples.reference[held_rows(fair_folds)], knows_defects(samples))
    doubted = np.any([[bool(part.doubt) for part in one.prepared.plain] for one in each], 0)
    parts = digests_of(samples), additions.selected, group_digests(samples.listing)
    scores = fusion.evidence(evidence), held.labels, held.groups, held.weights, distances
    learned = TrainingSet(*parts, *scores, doubted[held_rows(fair_folds)], additions.margin)
    policy, assessed = set_limits(learned, classes, novelty, config)

    card = _card(each[0], config, assessed.figures, folds)
    card.contributions = [row for one in each for row in _contributions(one, fair, held, len(each) > 1)]
    card.additions, card.inputs = additions.note, _worth([one.input.name for one in each], evidence, held)
    judging = [one.input for one in each], fusion, novelty, _indicators(each, samples), policy
    model = with_tolerance(Model(classes, *judging, learned, card), samples, fair_folds)
    model.model_id = identify(model)
    return Trained(model, each[0].prepared, each[0].tuned, fair_folds, assessed)


def checkpoint_of(checkpoint: Path, number: int) -> Path:
    """Each input's network has its own."""
    return Path(f"{checkpoint}{number or ''}")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _indicators(each: list[FittedInput], samples: Samples) -> Indicators:
    names = [
        (f"{name} in {one.input.name}" if len(each) > 1 and one.input.name != NUMBERS else name, unit, scale)
        for one in each
        for name, unit, scale in one.input.preparation.indicator_names()
    ]
    fair = samples.weights > 0
    values = np.hstack([[part.indicators for part in one.prepared.plain] for one in each])[fair]
    labels, groups, weights = (one[fair] for one in (samples.labels, samples.groups, samples.weights))
    return Indicators.fit(names, values, labels, groups, samples.classes.has_good, weights)


def _auroc(evidence: np.ndarray, held: HeldOut) -> float:
    return macro_auroc(evidence, held.labels)(held.weights)


def _contributions(one: FittedInput, fair: np.ndarray, held: HeldOut, named: bool) -> list[Contribution]:
    logits, known = one.logits[:, fair], len(np.unique(held.labels)) > 1
    return [
        Contribution(
            members=f"{one.input.name}: " * named + fitted.member.title,
            share=share,
            auroc=_auroc(own, held) if known else None,
        )
        for fitted, share, own in zip(one.fitted, one.calibration.shares(logits), logits, strict=True)
    ]


def _worth(names: list[str], evidence: np.ndarray, held: HeldOut) -> list[InputWorth]:
    if len(names) == 1 or len(np.unique(held.labels)) == 1:
        return []

    def fused(some: np.ndarray) -> float:
        return _auroc(Fusion.fit(some, held).evidence(some), held)

    whole, without = fused(evidence), [fused(np.delete(evidence, i, 0)) for i in range(len(names))]
    return [
        InputWorth(name=name, alone=_auroc(own, held), without=others, added=whole - others)
        for name, own, others in zip(names, evidence, without, strict=True)
    ]


def _card(main: FittedInput, config: Config, figures: dict, folds: list[Fold]) -> ModelCard:
    prepared, samples, tuned = main.prepared, main.prepared.samples, main.tuned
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
        int8=getattr(main.input.network, "int8", False),
        epoch_kept=kept,
        sparsity=tuned.sparsity if tuned else 0.0,
        advice=advise(
            epochs, kept, figures["balanced_accuracy"]["value"], bool(assumptions.keys() - {"noise"})
        )
        if knows_defects(samples)
        else FIRST_DEFECTS,
        cross_validated=figures,
    )
