"""The training stages, in order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from faultwise.config.schema import Config
from faultwise.dataset.classes import Classes
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold, held_rows, split
from faultwise.decision.calibration import Calibration
from faultwise.decision.drift import Indicators
from faultwise.decision.metrics import contributions, measure
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import SELECTION_MARGIN, Policy, check_supported, fault_score
from faultwise.decision.selection import TrainingSet
from faultwise.members.fitting import fit_committees
from faultwise.members.network.backbone import pretrained_backbone
from faultwise.members.network.devices import pick_device
from faultwise.members.network.layers import Network
from faultwise.members.network.training.checkpoint import Checkpoint
from faultwise.members.network.training.features import Features
from faultwise.members.network.training.finishing import choose_examples, compiled
from faultwise.members.network.training.learner import Learner
from faultwise.members.network.training.loop import History, train_members
from faultwise.members.network.training.pretraining import pretrain
from faultwise.members.network.training.regularizers import sparsity
from faultwise.model import DescriptorMembers, Model
from faultwise.sensors.image.preparation import ImagePreparation
from faultwise.sensors.interface import Augmentation, Preparation
from faultwise.sensors.prepared import Prepared, stack_descriptors
from faultwise.sensors.signal.preparation import SignalPreparation
from faultwise.tracker import Tracker
from faultwise.workflow.additions import Additions, digests_of
from faultwise.workflow.evaluate import Assessment, group_digests
from faultwise.workflow.tolerance import harmless_shifts

PREPARATIONS: dict[str, Any] = {"image": ImagePreparation, "signal": SignalPreparation}


@dataclass(frozen=True)
class FineTuned:
    network: Network
    history: History
    logits: np.ndarray  # of each member on the fold that it held out: draws × samples × classes
    sparsity: float


@dataclass(frozen=True)
class Trained:
    model: Model
    samples: Samples  # as the audit left them
    augmentation: Augmentation
    tuned: FineTuned
    additions: Additions
    held: list[tuple[int, int]]  # in the order of `held_out`: each row, and the member that held it out
    seeds: list[int]
    held_out: Assessment
    contributions: list[dict[str, Any]]
    examples: list[Prepared]  # on which exports are checked


def train(
    samples: Samples,
    additions: Additions,
    config: Config,
    tracker: Tracker,
    checkpoint: Checkpoint | None = None,
) -> Trained:
    classes, members = samples.classes, config.ensemble.members
    folds = split(samples.labels, samples.groups, classes.names, members, config.seed)
    seeds, fair = member_seeds(config.seed, len(folds)), additions.fair[held_rows(folds)]
    fair_folds = [Fold(*(rows[additions.fair[rows]] for rows in (fold.fit, fold.held))) for fold in folds]
    held = held_rows(fair_folds)
    holders = np.repeat(np.arange(len(folds)), [len(fold.held) for fold in fair_folds])
    labels, groups = samples.labels[held], samples.groups[held]
    check_supported(labels, classes, config.decision)

    preparation = prepare(samples, config)
    tracker.note(preparation.summary())
    augmentation = preparation.augmentation(config.physics, config.seed)
    features = run_trunk(samples, augmentation, config, tracker)
    descriptors = describe(samples, augmentation, config, tracker)

    tuned = fine_tune(features, folds, seeds, config, tracker, checkpoint)
    committees, logits = fit_on_descriptors(descriptors, samples, folds, seeds, config)
    out_of_fold = {name: one[fair] for name, one in {"network": tuned.logits.mean(0), **logits}.items()}

    margin = 1.0 if additions.fair.all() else SELECTION_MARGIN
    calibration, policy, evidence = calibrate(out_of_fold, labels, groups, classes, config, margin)
    usual = samples.reference & additions.fair
    novelty, outliers = Novelty.fit(features.patches, descriptors["levels"][0], usual, fair_folds)
    indicators = fit_indicators(samples, preparation, additions.fair)

    doubts = np.array([preparation.doubt(samples[row]) for row in held])
    verdicts = policy.decide(evidence[None], novelty.judge(outliers, doubts))
    figures = measure(verdicts, labels, groups, classes, policy, 1 - policy.prior[0])
    shares = contributions(out_of_fold, calibration, labels)

    scores = fault_score(evidence, np.array(policy.prior))
    remembered = digests_of(samples), additions.selected, group_digests(samples.listing)
    learned = TrainingSet(*remembered, scores, labels > 0, groups)
    ensemble = tuned.network, *without_idle(committees, calibration)
    model = Model(
        classes, preparation, *ensemble, policy, novelty, indicators, samples.settings, learned=learned
    )
    examples = choose_examples(model, samples)
    model = compiled(model, tuned.network, features, config.network.int8, tracker)
    if classes.has_good:
        lowest = np.flatnonzero(labels)[np.argsort(scores[labels > 0])]
        harmless = harmless_shifts(model, samples, held[lowest], holders[lowest], len(folds))
        indicators = replace(indicators, harmless=harmless)
    model = replace(
        model, indicators=indicators, model_id=""
    )  # the id is of all that decides, the rounding included
    pairs = list(zip(held.tolist(), holders.tolist(), strict=True))
    held_out = Assessment(verdicts, labels, figures)
    return Trained(model, samples, augmentation, tuned, additions, pairs, seeds, held_out, shares, examples)


def member_seeds(seed: int, count: int) -> list[int]:
    """Unrelated to those of the next seed, as seed + 1, seed + 2 would not be."""
    return np.random.default_rng(seed).integers(2**31, size=count).tolist()


def prepare(samples: Samples, config: Config) -> Preparation:
    return PREPARATIONS[str(samples.settings.kind)].fit(samples, config)


def run_trunk(samples: Samples, augmentation: Augmentation, config: Config, tracker: Tracker) -> Features:
    device = pick_device(config.training.device)
    torch.manual_seed(config.seed)  # for a backbone that is not pretrained
    backbone = pretrained_backbone(config.network, list(augmentation.pictures(samples[0], 0, 0).shape[1:]))
    return Features(samples, augmentation, backbone, config.training.views_used, device, tracker)


def describe(
    samples: Samples, augmentation: Augmentation, config: Config, tracker: Tracker
) -> dict[str, np.ndarray]:
    """By family: views × samples × descriptors."""
    views = config.training.views_used if augmentation.changes_measurements else 1
    preparation = augmentation.preparation
    described = [
        stack_descriptors(
            [preparation.descriptors(augmentation.measured(sample, i, v)) for v in range(views)]
        )
        for i, sample in enumerate(tracker.steps(samples, "Describing", len(samples)))
    ]
    return {name: rows.swapaxes(0, 1) for name, rows in stack_descriptors(described).items()}


def fine_tune(
    features: Features,
    folds: list[Fold],
    seeds: list[int],
    config: Config,
    tracker: Tracker,
    checkpoint: Checkpoint | None = None,
) -> FineTuned:
    backbone = features.backbone
    if config.training.pretraining != "none":
        backbone = pretrain(features, config, tracker)
    learners = [Learner(features, backbone, *pair, config) for pair in zip(folds, seeds, strict=True)]
    history = train_members(learners, config, tracker, checkpoint)
    finished = [learner.finished() for learner in learners]
    logits = [learner.held_out(members) for learner, members in zip(learners, finished, strict=True)]
    network = Network(backbone, [member for members in finished for member in members], config.network.head)
    return FineTuned(network, history, np.concatenate(logits, axis=1), sparsity(network.members))


def fit_on_descriptors(
    descriptors: dict[str, np.ndarray], samples: Samples, folds: list[Fold], seeds: list[int], config: Config
) -> tuple[list[DescriptorMembers], dict[str, np.ndarray]]:
    """Also returns each kind's out-of-fold logits."""
    committees: list[DescriptorMembers] = []
    logits = {}
    for name, views in descriptors.items() if config.ensemble.descriptors else ():
        for title, committee, out_of_fold in fit_committees(name, views, samples, folds, seeds):
            committees.append(committee)
            logits[title] = out_of_fold
    return committees, logits


def calibrate(
    out_of_fold: dict[str, np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    classes: Classes,
    config: Config,
    margin: float,
) -> tuple[Calibration, Policy, np.ndarray]:
    """The members' weights, the thresholds, and the held-out evidence that they were set on."""
    logits = np.stack(list(out_of_fold.values()))
    calibration = Calibration.fit(logits, labels)
    evidence = calibration.evidence(logits)
    policy = Policy.fit(evidence, labels, groups, classes.has_good, config.decision, margin)
    return calibration, replace(policy, combine=config.ensemble.combine), evidence


def fit_indicators(samples: Samples, preparation: Preparation, fair: np.ndarray) -> Indicators:
    values = np.array([preparation.indicators(samples[row]) for row in np.flatnonzero(fair)])
    labels, groups = samples.labels[fair], samples.groups[fair]
    return Indicators.fit(preparation.indicator_names(), values, labels, groups, samples.classes.has_good)


def without_idle(
    committees: list[DescriptorMembers], calibration: Calibration
) -> tuple[list[DescriptorMembers], Calibration]:
    """Descriptor members that earned no weight would only cost time and space."""
    first, *weights = calibration.weights
    kept = [committee for committee, weight in zip(committees, weights, strict=True) if weight]
    return kept, replace(calibration, weights=[first, *filter(None, weights)])
