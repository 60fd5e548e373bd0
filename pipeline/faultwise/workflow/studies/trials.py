"""Trains variants of a recipe on the same folds and seeds, and does no work twice."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import safetensors

from faultwise.config.schema import Config
from faultwise.config.sources import flatten
from faultwise.dataset.samples import Samples, with_masks
from faultwise.dataset.scarce import knows_defects
from faultwise.dataset.splits import MIN_GROUPS, MIN_SAMPLES, SINGLE_MEMBER_FOLDS, held_rows, holders, split
from faultwise.errors import InputError
from faultwise.files import write_whole
from faultwise.members.network.training.checkpoint import work_key
from faultwise.sensors.kinds import fit_sensor
from faultwise.tracker import Tracker
from faultwise.workflow.cluster import Cluster
from faultwise.workflow.studies.arms import FULL, Recipe, learned_by
from faultwise.workflow.studies.comparison import Scoring
from faultwise.workflow.studies.trainer import Others, Trainer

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
    """One training of the network for each fold."""

    logits: np.ndarray  # draws × held-out samples × classes
    validation: np.ndarray  # folds × draws × parts × classes, or empty
    epochs: list[dict[str, float]]
    facts: dict[str, float]


class Trials:
    def __init__(
        self, samples: Samples, base: Config, folder: Path, validation: Samples | None = None
    ) -> None:
        if not knows_defects(samples):
            raise InputError(
                f"A study compares how recipes find defects, and {samples.listing.origin} has too "
                f"few: {np.count_nonzero(samples.labels)}. It takes {MIN_SAMPLES} in {MIN_GROUPS} groups to "
                "start, and dozens to decide much. Until then, use `faultwise train`, which needs none."
            )
        if base.training.masks:
            samples = with_masks(samples, Tracker())
        self.samples, self.validation, self.base, self.work = samples, validation, base, folder / WORK
        members = base.ensemble.members if base.ensemble.members > 1 else SINGLE_MEMBER_FOLDS
        self.folds = split(samples.labels, samples.groups, samples.classes.names, members, base.seed)
        self.full, held, has_good = Recipe(FULL, base), held_rows(self.folds), samples.classes.has_good
        self.scoring = self.held = Scoring(
            samples.labels[held], samples.groups[held], holders(self.folds), has_good
        )
        if validation:
            self.scoring = Scoring(
                validation.labels, validation.groups, np.zeros(len(validation), int), has_good
            )
        self._augments = fit_sensor(samples, base).variants > 1
        self._trainer = Trainer(samples, validation, base, self.folds)
        self._sent: dict[Path, Callable[[], bytes]] = {}
        self._others: dict[str, Others] = {}
        self._further: dict[str | None, dict[str, Others]] = {}
        if folder.exists() and not self.work.is_dir() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and does not hold a study. Choose another --out.")
        self.work.mkdir(parents=True, exist_ok=True)

    def run(self, recipe: Recipe, repeat: int, tracker: Tracker) -> Outcome:
        path = self._path(recipe, repeat)
        if not path.exists():
            if self._ends_as_full(recipe, repeat, tracker):
                return self.run(self.full, repeat, tracker)
            here = partial(self._trainer.network, recipe, self.trunk_key(recipe), repeat, tracker)
            write_whole(path, self._sent.get(path, here)())
        with safetensors.safe_open(path, "np") as file:
            return Outcome(
                *map(file.get_tensor, ("logits", "validation")), **json.loads(file.metadata()["about"])
            )

    def others(self, recipe: Recipe, tracker: Tracker) -> Others:
        """The full recipe's are kept, and the last arm's."""
        without = sorted(self.base.ensemble.left_out & recipe.config.ensemble.left_out)
        key = f"{self.key(recipe, NOT_TRUNK, TRUNK)} {without}"
        if key not in self._others:
            fitted = self._trainer.others(recipe, without, self.trunk_key(recipe), tracker)
            self._others = dict(list(self._others.items())[:1]) | {key: fitted}
        return self._others[key]

    def further(self, recipe: Recipe, tracker: Tracker) -> dict[str, Others]:
        """The further inputs' members. They are fitted once, and again only on half of the parts."""
        if (half := recipe.arm.half) not in self._further:
            names = self.samples.further
            self._further[half] = {name: self._trainer.further(recipe, name, tracker) for name in names}
        return self._further[half]

    def send(self, cluster: Cluster, recipes: Sequence[Recipe]) -> None:
        """Starts the trainings that these recipes may need on the cluster. `run` then waits for them."""
        shared = cluster.share(Trainer, self.samples, self.validation, self.base, self.folds)
        for repeat, recipe in product(range(self.base.study.repeats), recipes):
            if not (path := self._path(recipe, repeat)).exists() and path not in self._sent:
                arguments = recipe, self.trunk_key(recipe), repeat, Tracker()
                job = cluster.start(
                    Trainer.network, shared, *arguments, gpu=recipe.config.training.device != "cpu"
                )
                self._sent[path] = partial(cluster.result, job)

    def key(self, recipe: Recipe, without: tuple[str, ...] = (), only: tuple[str, ...] = ("",)) -> str:
        settings = flatten(recipe.config.model_dump())
        if not self._augments and recipe.config.physics == self.base.physics:
            settings["training.augment"] = True  # it changes nothing, so it must not cost a training
        chosen = {k: v for k, v in settings.items() if k.startswith(only) and not k.startswith(without)}
        unlearned = np.flatnonzero(~learned_by(recipe.arm, self.samples, self.folds, self.base.seed)).tolist()
        further = self.validation and [
            [one.digest for one in self.validation.entries],
            self.scoring.labels.tolist(),
            self.scoring.groups.tolist(),
        ]
        return work_key(
            self.samples, recipe.config, [self.base.seed, len(self.folds), chosen, unlearned, further]
        )

    def trunk_key(self, recipe: Recipe) -> str:
        return self.key(Recipe(FULL, recipe.config), NOT_TRUNK, TRUNK)

    def trains_as_full(self, recipe: Recipe) -> bool:
        return self._path(recipe, 0) == self._path(self.full, 0)

    def _ends_as_full(self, recipe: Recipe, repeat: int, tracker: Tracker) -> bool:
        """Where early stopping kept the last epoch, training without it would repeat every step."""
        apart = (*NOT_TRAINING, "training.patience")
        if recipe.config.training.patience or not self.base.training.patience:
            return False
        same = self.key(recipe, apart) == self.key(self.full, apart)
        return same and self.run(self.full, repeat, tracker).facts["epoch_kept"] == self.base.training.epochs

    def _path(self, recipe: Recipe, repeat: int) -> Path:
        return self.work / f"{self.key(recipe, NOT_TRAINING)}-{repeat}.safetensors"
