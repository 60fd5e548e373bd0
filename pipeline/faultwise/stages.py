"""The training stages, in order."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faultwise import __version__
from faultwise.config import Config
from faultwise.data import tables
from faultwise.data.audit import audit_for_training
from faultwise.data.samples import Samples
from faultwise.data.splits import Fold, split
from faultwise.decision.calibration import Calibration
from faultwise.decision.drift import Vitals
from faultwise.decision.metrics import contributions, measure
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import Policy, check_supported
from faultwise.evaluation import Assessment
from faultwise.model import DescriptorMembers, Model
from faultwise.network.backbone import pretrained_backbone
from faultwise.network.batch import stack_descriptors
from faultwise.network.devices import pick_device
from faultwise.network.neural import Network
from faultwise.physics.image_preparation import ImagePreparation
from faultwise.physics.interface import Augmentation, Preparation
from faultwise.physics.signal_preparation import SignalPreparation
from faultwise.settings import digest
from faultwise.tracker import Tracker
from faultwise.training.checkpoint import Checkpoint
from faultwise.training.descriptor_members import fit_committees
from faultwise.training.features import Features
from faultwise.training.learner import Learner
from faultwise.training.loop import History, train_members
from faultwise.training.pretraining import pretrain
from faultwise.training.regularizers import sparsity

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
    folds: list[Fold]
    seeds: list[int]
    held_out: Assessment
    contributions: list[dict[str, Any]]

    @cached_property
    def held(self) -> list[tuple[int, int]]:
        """In the order of `held_out`: each sample's row, and the member that held it out."""
        return [(int(row), member) for member, fold in enumerate(self.folds) for row in fold.held]


def train(
    samples: Samples, config: Config, tracker: Tracker, checkpoint: Checkpoint | None = None
) -> Trained:
    samples = audit_for_training(samples, tracker)
    classes = samples.classes
    folds = split(samples.labels, samples.groups, classes.names, config.ensemble.members, config.seed)
    check_supported(samples.labels, classes, config.decision)
    seeds = member_seeds(config.seed, len(folds))

    preparation = prepare(samples, config)
    augmentation = preparation.augmentation(config.physics, config.seed)
    tracker.note(preparation.summary())
    features = run_trunk(samples, augmentation, config, tracker)
    descriptors = describe(samples, augmentation, config, tracker)

    tuned = fine_tune(features, folds, seeds, config, tracker, checkpoint)
    committees, more = fit_on_descriptors(
        descriptors if config.ensemble.descriptors else {}, samples, folds, seeds
    )
    out_of_fold = {"network": tuned.logits.mean(0), **more}

    held = np.concatenate([fold.held for fold in folds])
    labels, groups, logits = samples.labels[held], samples.groups[held], np.stack(list(out_of_fold.values()))
    calibration = Calibration.fit(logits, labels)
    evidence, shares = calibration.evidence(logits), contributions(out_of_fold, calibration, labels)
    policy = Policy.fit(evidence, labels, groups, classes.has_good, config.decision)
    policy = replace(policy, combine=config.ensemble.combine)

    novelty, oddness = Novelty.fit(features.patches, descriptors["levels"][0], samples.reference, folds)
    vitals = fit_vitals(samples, preparation)

    verdicts = policy.decide(evidence[None], novelty.judge(oddness, np.full(len(held), "")))
    held_out = Assessment(verdicts, labels, measure(verdicts, labels, groups, classes, policy))
    committees, calibration = without_idle(committees, calibration)
    model = Model(
        classes,
        preparation,
        tuned.network,
        committees,
        calibration,
        policy,
        novelty,
        vitals,
        samples.settings,
    )
    return Trained(model, samples, augmentation, tuned, folds, seeds, held_out, shares)


def fit_vitals(samples: Samples, preparation: Preparation) -> Vitals:
    values = np.array([preparation.vitals(sample) for sample in samples])
    return Vitals.fit(
        preparation.vital_names(), values, samples.labels, samples.groups, samples.classes.has_good
    )


def member_seeds(seed: int, count: int) -> list[int]:
    """Unrelated to those of the next seed, as seed + 1, seed + 2 would not be."""
    return np.random.default_rng(seed).integers(2**31, size=count).tolist()


def prepare(samples: Samples, config: Config) -> Preparation:
    return PREPARATIONS[str(samples.settings.kind)].fit(samples, config)


def run_trunk(samples: Samples, augmentation: Augmentation, config: Config, tracker: Tracker) -> Features:
    device = pick_device(config.training.device)
    torch.manual_seed(config.seed)  # for a backbone that is not pretrained
    backbone = pretrained_backbone(config.network, list(augmentation.pictures(samples[0], 0, 0).shape[1:]))
    views = config.training.views if config.training.augment else 1
    return Features(samples, augmentation, backbone, views, device, tracker)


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


def work_key(samples: Samples, config: Config, settings: Any) -> str:
    """Names a piece of work by all that goes into it, so that it is taken up again only by its like."""
    files = [Path(name) for name in (config.network.weights, config.data.unlabelled) if name]
    stamps = [file.stat().st_mtime for file in files if file.exists()]
    columns = [samples.listing.columns.get(tables.fold(name)) for name in config.training.tasks]
    return digest([__version__, torch.__version__, samples.digest, settings, stamps, columns])


def describe(
    samples: Samples, augmentation: Augmentation, config: Config, tracker: Tracker
) -> dict[str, np.ndarray]:
    """By family: views × samples × descriptors."""
    views = config.training.views if config.training.augment and augmentation.changes_measurements else 1
    preparation = augmentation.preparation
    described = [
        stack_descriptors(
            [preparation.descriptors(augmentation.measured(sample, i, v)) for v in range(views)]
        )
        for i, sample in enumerate(tracker.steps(samples, "Describing", len(samples)))
    ]
    return {name: rows.swapaxes(0, 1) for name, rows in stack_descriptors(described).items()}


def fit_on_descriptors(
    descriptors: dict[str, np.ndarray], samples: Samples, folds: list[Fold], seeds: list[int]
) -> tuple[list[DescriptorMembers], dict[str, np.ndarray]]:
    """Also returns each kind's out-of-fold logits."""
    committees: list[DescriptorMembers] = []
    logits = {}
    for name, views in descriptors.items():
        for title, committee, out_of_fold in fit_committees(name, views, samples, folds, seeds):
            committees.append(committee)
            logits[title] = out_of_fold
    return committees, logits


def without_idle(
    committees: list[DescriptorMembers], calibration: Calibration
) -> tuple[list[DescriptorMembers], Calibration]:
    """Descriptor members that earned no weight would only cost time and space."""
    first, *weights = calibration.weights
    kept = [committee for committee, weight in zip(committees, weights, strict=True) if weight]
    return kept, replace(calibration, weights=[first, *filter(None, weights)])
