"""Trains variants of a recipe on the same folds and seeds, and does no work twice."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import safetensors.numpy

from faultwise.config.schema import Config
from faultwise.config.sources import flatten
from faultwise.dataset.samples import Samples, with_masks
from faultwise.dataset.splits import SINGLE_MEMBER_FOLDS, Fold, held_rows, holders, seeded, split
from faultwise.errors import InputError
from faultwise.files import write_whole
from faultwise.members.network.training.checkpoint import work_key
from faultwise.members.network.training.features import Features
from faultwise.members.network.training.loop import fine_tune
from faultwise.sensors.kinds import fit_sensor
from faultwise.tracker import Tracker
from faultwise.workflow.cluster import Cluster

WORK = "finished-work"
# Settings that change what the trunk gives, and settings that change nothing about a member.
TRUNK = ("physics.", "training.views", "training.augment", "training.device", "network.")
NOT_TRUNK = ("network.head", "network.dropout", "network.int8")
NOT_TRAINING = (
    "study.",
    "decision.",
    "preset",
    "network.int8",
    "ensemble.combine",
    "ensemble.members",
    "ensemble.descriptors",
    "ensemble.without",
    "ensemble.trial",
)


@dataclass(frozen=True)
class Outcome:
    """One training of a member for each fold."""

    logits: np.ndarray  # draws × held-out samples × classes
    epochs: list[dict[str, float]]
    facts: dict[str, float]


class Trainer:
    """Trains on the study's folds, here or in a cluster's worker. It keeps the last trunk's output."""

    def __init__(self, samples: Samples, base: Config, folds: list[Fold]) -> None:
        self.samples, self.base, self.folds = samples, base, folds
        self._trunk: tuple[str, Features] | None = None

    def train(self, config: Config, trunk_key: str, repeat: int, tracker: Tracker) -> bytes:
        """An outcome, as it is stored."""
        count = len(self.folds)
        features, began = self._features(config, trunk_key, tracker), time.perf_counter()
        # A study's members are never alone, whatever the arm does with their answers afterwards.
        together = config.model_copy(
            update={"ensemble": config.ensemble.model_copy(update={"members": count})}
        )
        tuned = fine_tune(features, seeded(self.folds, config.seed, repeat), together, tracker)
        facts = {"sparsity": tuned.sparsity, "epoch_kept": tuned.history.kept}
        about = {"epochs": tuned.history.epochs, "facts": facts | {"seconds": time.perf_counter() - began}}
        return safetensors.numpy.save(
            {"logits": np.ascontiguousarray(tuned.logits)}, {"about": json.dumps(about)}
        )

    def _features(self, config: Config, key: str, tracker: Tracker) -> Features:
        if self._trunk is None or self._trunk[0] != key:
            self._trunk = None  # frees the last one's memory first
            config = config.model_copy(update={"seed": self.base.seed})
            augmentation = fit_sensor(self.samples, config)
            self._trunk = key, Features.of(self.samples, augmentation, config, tracker)
        return self._trunk[1]


class Trials:
    def __init__(self, samples: Samples, base: Config, folder: Path) -> None:
        if base.training.masks:
            samples = with_masks(samples, Tracker())
        self.samples, self.base, self.work = samples, base, folder / WORK
        members = base.ensemble.members if base.ensemble.members > 1 else SINGLE_MEMBER_FOLDS
        self.folds = split(samples.labels, samples.groups, samples.classes.names, members, base.seed)
        held = held_rows(self.folds)
        self.labels, self.groups = samples.labels[held], samples.groups[held]
        self.fold_of = holders(self.folds)
        self._trainer = Trainer(samples, base, self.folds)
        self._sent: dict[Path, Callable[[], bytes]] = {}
        if folder.exists() and not self.work.is_dir() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and does not hold a study. Choose another --out.")
        self.work.mkdir(parents=True, exist_ok=True)

    def run(self, config: Config, repeat: int, tracker: Tracker) -> Outcome:
        path = self._path(config, repeat)
        if not path.exists():
            here = partial(self._trainer.train, config, self.trunk_key(config), repeat, tracker)
            write_whole(path, self._sent.get(path, here)())
        with safetensors.safe_open(path, "np") as file:
            return Outcome(file.get_tensor("logits"), **json.loads(file.metadata()["about"]))

    def send(self, cluster: Cluster, configs: Iterable[Config]) -> None:
        """Starts the unfinished trainings of these recipes on the cluster. `run` then waits for them."""
        shared = cluster.share(Trainer, self.samples, self.base, self.folds)
        for config, repeat in product(configs, range(self.base.study.repeats)):
            if not (path := self._path(config, repeat)).exists() and path not in self._sent:
                job = cluster.start(
                    Trainer.train,
                    shared,
                    config,
                    self.trunk_key(config),
                    repeat,
                    Tracker(),
                    gpu=config.training.device != "cpu",
                )
                self._sent[path] = partial(cluster.result, job)

    def key(self, config: Config, without: tuple[str, ...] = (), only: tuple[str, ...] = ("",)) -> str:
        settings = flatten(config.model_dump())
        chosen = {k: v for k, v in settings.items() if k.startswith(only) and not k.startswith(without)}
        return work_key(self.samples, config, [self.base.seed, len(self.folds), chosen])

    def trunk_key(self, config: Config) -> str:
        return self.key(config, without=NOT_TRUNK, only=TRUNK)

    def _path(self, config: Config, repeat: int) -> Path:
        return self.work / f"{self.key(config, without=NOT_TRAINING)}-{repeat}.safetensors"
