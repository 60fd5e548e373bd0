"""Fits a recipe's members on a study's folds, here or in a cluster's worker."""

import json
import time
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from faultwise.config.schema import Config
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold, seeded
from faultwise.members.fitting import fit_members
from faultwise.members.interface import Fitted
from faultwise.members.network.layers import Layers
from faultwise.members.network.outputs import PATCHES, STRIPS, pool_windows
from faultwise.members.network.training.features import Features
from faultwise.members.network.training.loop import fine_tune
from faultwise.members.prepared_set import AT_ONCE, PreparedSet
from faultwise.parallel import batched, in_parallel
from faultwise.sensors.kinds import fit_sensor
from faultwise.sensors.prepared import FRAMES
from faultwise.tracker import Tracker
from faultwise.workflow.studies.arms import Recipe, learned_by


@dataclass(frozen=True)
class Others:
    """The members beside the network. Arms and seeds that do not touch them share them."""

    fitted: list[Fitted]
    validation: np.ndarray  # members × folds × parts × classes
    prepared: PreparedSet  # without the trunk's output, which is large
    folds: list[Fold]


class Pinned(PreparedSet):
    """Its patches stay those of the shipped model, although the network is fitted apart."""

    patch_name = PATCHES


class Trainer:
    """It keeps the last trunk's output."""

    def __init__(self, samples: Samples, validation: Samples | None, base: Config, folds: list[Fold]) -> None:
        self.samples, self.validation, self.base, self.folds = samples, validation, base, folds
        self._key, self._sets = "", list[PreparedSet]()

    def network(self, recipe: Recipe, trunk_key: str, repeat: int, tracker: Tracker) -> bytes:
        """An outcome, as it is stored."""
        features, *further = (one.features for one in self._prepared(recipe.config, trunk_key, tracker))
        # A study's members are never alone, whatever the arm does with their answers afterwards.
        config, began = _with(recipe.config, "ensemble", members=len(self.folds)), time.perf_counter()
        tuned = fine_tune(features, seeded(self._halved(recipe)[1], config.seed, repeat), config, tracker)
        logits = {"logits": tuned.logits, "validation": np.empty(0)}
        for one in further:
            logits["validation"] = _logits(tuned.layers, one).reshape(
                len(self.folds), len(tuned.logits), -1, tuned.logits.shape[-1]
            )
        facts = {"sparsity": tuned.sparsity, "epoch_kept": tuned.history.kept}
        about = {"epochs": tuned.history.epochs, "facts": facts | {"seconds": time.perf_counter() - began}}
        arrays = {name: np.ascontiguousarray(one) for name, one in logits.items()}
        return safetensors.numpy.save(arrays, {"about": json.dumps(about)})

    def others(self, recipe: Recipe, without: list[str], trunk_key: str, tracker: Tracker) -> Others:
        shared, *further = self._prepared(recipe.config, trunk_key, tracker)
        kept, folds = self._halved(recipe)
        config = _with(shared.config, "ensemble", without=[*without, "network"])
        kind = Pinned if shared.patch_name == PATCHES else PreparedSet
        prepared = kind(
            self.samples.weighted(self.samples.weights * kept), shared.augmentation, config, tracker
        )
        prepared.features, prepared.descriptors = shared.features, shared.descriptors
        fitted = list(fit_members(prepared, folds))
        answers = [_answers(one, parts, len(folds)) for parts in further for one in fitted]
        del prepared.features
        return Others(fitted, np.array(answers), prepared, folds)

    def further(self, recipe: Recipe, name: str, tracker: Tracker) -> Others:
        """All members of a further input, as `train` fits them under the full recipe."""
        (kept, folds), config = self._halved(recipe), self.base.for_input(name)
        tracker.note(f"  Fitting the members for {name}.")
        own = self.samples.of(name)
        prepared = PreparedSet(own.weighted(own.weights * kept), fit_sensor(own, config), config, tracker)
        fitted = [replace(one, tuned=None) for one in fit_members(prepared, folds)]
        vars(prepared).pop("features", None)
        return Others(fitted, np.empty(0), prepared, folds)

    def _halved(self, recipe: Recipe) -> tuple[np.ndarray, list[Fold]]:
        """Parts that an arm does not learn from are still scored, so that all arms share their parts."""
        kept = learned_by(recipe.arm, self.samples, self.folds, self.base.seed)
        return kept, [Fold(fold.fit[kept[fold.fit]], fold.held, fold.seed) for fold in self.folds]

    def _prepared(self, config: Config, key: str, tracker: Tracker) -> list[PreparedSet]:
        """The training set, and any validation set."""
        if key != self._key:
            self._key, self._sets = "", []  # frees the last one's memory first
            config = config.model_copy(update={"seed": self.base.seed, "ensemble": self.base.ensemble})
            self._sets = [PreparedSet(self.samples, fit_sensor(self.samples, config), config, tracker)]
            augmentation, backbone = self._sets[0].augmentation, self._sets[0].features.backbone
            if self.validation:
                plain = _with(config, "training", augment=False)
                self._sets.append(PreparedSet(self.validation, augmentation, plain, tracker))
                self._sets[1].features = Features(self.validation, augmentation, backbone, plain, tracker)
            self._key = key
        return self._sets


def configured(prepared: PreparedSet, config: Config) -> PreparedSet:
    """Under other settings, with what it has computed."""
    prepared = copy(prepared)
    prepared.config = config
    return prepared


def _with(config: Config, section: str, **values: Any) -> Config:
    return config.model_copy(update={section: getattr(config, section).model_copy(update=values)})


@torch.inference_mode()
def _logits(layers: Layers, features: Features) -> np.ndarray:
    chunks = features.plain(range(len(features.samples)))
    logits = torch.cat([torch.cat([member(chunk)[0] for member in layers.members]) for chunk in chunks], 1)
    return pool_windows(logits.float().cpu().numpy(), features.counts)


def _answers(fitted: Fitted, parts: PreparedSet, folds: int) -> np.ndarray:
    """Folds × parts × classes."""
    member = fitted.member
    if member.reads in (PATCHES, STRIPS):
        jobs = batched(range(len(parts.samples)), AT_ONCE)
        each = in_parallel(lambda rows: member.logits([parts.patches(row) for row in rows]), jobs)
        logits = np.concatenate(list(each), 1)
    else:
        logits = member.logits(parts.frames if member.reads == FRAMES else parts.descriptors[member.reads][0])
    return np.broadcast_to(logits, (folds, *logits.shape[1:]))
