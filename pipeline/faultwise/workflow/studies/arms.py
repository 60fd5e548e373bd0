"""The arms of an ablation study."""

from dataclasses import dataclass

import numpy as np

from faultwise.config.schema import Arm, Config
from faultwise.config.sources import configure, stated
from faultwise.dataset.part import MAIN
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold
from faultwise.errors import InputError, some
from faultwise.members.kinds import member_kinds

FULL = Arm(name="full recipe", mechanism="reference")
SMOOTHER, MORE_DATA, COMBINED = "a smoother function", "more data", "combined models"
NO_MASKS = Arm(name="no masks", mechanism=MORE_DATA, set={"training.masks": False})  # if there are any
REMOVALS = [
    # Random weights that stayed frozen would be no fair rival.
    Arm(
        name="no pretraining", mechanism=MORE_DATA, set={"network.pretrained": False, "network.depth": "all"}
    ),
    Arm(name="no fine-tuning", mechanism=MORE_DATA, set={"network.depth": 0}),
    Arm(name="no augmentation", mechanism=MORE_DATA, set={"training.augment": False}),
    NO_MASKS,
    Arm(name="no weight decay", mechanism=SMOOTHER, set={"training.weight_decay": 0}),
    Arm(name="no dropout", mechanism="wider minima", set={"network.dropout": 0}),
    Arm(name="no label smoothing", mechanism=SMOOTHER, set={"training.label_smoothing": 0}),
    Arm(name="no early stopping", mechanism=SMOOTHER, set={"training.patience": 0}),
    Arm(name="no ensemble", mechanism=COMBINED, set={"ensemble.members": 1}),
    Arm(name="half of the defects", mechanism=MORE_DATA, half="defects"),
    Arm(name="half of the good parts", mechanism=MORE_DATA, half="good parts"),
]
FIXED = ("data.", "decision.", "study.", "preset", "ensemble.descriptors")
DROPPING = {"ensemble.without"}  # settings that only take members away


@dataclass(frozen=True)
class Recipe:
    """An arm with all its settings."""

    arm: Arm
    config: Config

    @property
    def only_drops(self) -> bool:
        """If so, the network is the full recipe's, and the arm is judged on the whole model."""
        arm = self.arm
        return bool(arm.set or arm.without_input) and not arm.half and stated(arm.set).keys() <= DROPPING


def plan(base: Config) -> list[Recipe]:
    """The full recipe comes first. A mistake in any arm is found before training."""
    study = base.study
    kinds = [
        Arm(
            name=f"no {kind} member",
            mechanism=COMBINED,
            set={"ensemble.without": [*base.ensemble.without, kind]},
        )
        for kind in member_kinds()
    ]
    swept = [
        Arm(name=f"{sweep.key} = {value}", mechanism=sweep.mechanism, set={sweep.key: value})
        for sweep in study.sweeps
        for value in sweep.values
    ]
    arms = [FULL, *(REMOVALS + kinds if study.removals else ()), *study.arms, *swept]
    names = [arm.name for arm in arms]
    for arm in arms:
        if names.count(arm.name) > 1:
            raise InputError(f"Two arms are named `{arm.name}`. Rename one.")
    return [Recipe(arm, _settings(arm, base)) for arm in arms]


def for_data(recipes: list[Recipe], samples: Samples) -> list[Recipe]:
    """The plan with an arm without each of several inputs, and without `no masks` if there are none."""
    base, names = recipes[0].config, [MAIN, *samples.further] if samples.further else []
    for arm in (one.arm for one in recipes):
        if arm.without_input not in ("", *names):
            has = f"The inputs are {some(names, 20)}." if names else "The parts have only one."
            raise InputError(f"Arm `{arm.name}`: the input `{arm.without_input}` cannot be left out. {has}")
    taken = {one.arm.name for one in recipes}
    arms = [Arm(name=f"no {name}", mechanism=MORE_DATA, without_input=name) for name in names]
    added = [Recipe(arm, base) for arm in arms if base.study.removals and arm.name not in taken]
    return [
        recipes[0],
        *added,
        *(one for one in recipes[1:] if one.arm is not NO_MASKS or samples.masked.any()),
    ]


def learned_by(arm: Arm, samples: Samples, folds: list[Fold], seed: int) -> np.ndarray:
    """Which parts an arm learns from. Halving takes whole groups first, and leaves each fold every class."""
    kept, order = np.ones(len(samples), bool), np.random.default_rng(seed).random(samples.groups.max() + 1)
    defect = (samples.labels > 0) | (not samples.classes.has_good)
    halved = defect == (arm.half == "defects") if arm.half else ~kept
    for label in np.unique(samples.labels[halved]):
        for fold in folds:
            rows = fold.held[samples.labels[fold.held] == label]
            kept[rows[np.argsort(order[samples.groups[rows]], kind="stable")][: len(rows) // 2]] = False
    return kept


def _settings(arm: Arm, base: Config) -> Config:
    try:
        config = configure(base, arm.set)
        for key in stated(arm.set):
            if key.startswith(FIXED) and key != "data.unlabelled":
                raise InputError(f"{key} cannot differ: arms compare models on the same data and folds.")
        if config.training.masks > base.training.masks:
            raise InputError("training.masks can only be switched off. Switch it on in the full recipe.")
        if config.ensemble.members not in (1, base.ensemble.members):
            raise InputError("ensemble.members can only be set to 1, since all arms share their folds.")
        if unknown := config.ensemble.left_out - member_kinds().keys():
            raise InputError(f"there is no kind {some(unknown)}. The kinds are {some(member_kinds(), 20)}.")
    except InputError as error:
        raise InputError(f"Arm `{arm.name}`: {error}") from None
    return config
