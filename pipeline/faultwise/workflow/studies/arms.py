"""The arms of an ablation study."""

from faultwise.config.schema import Arm, Config
from faultwise.config.sources import configure, stated
from faultwise.errors import InputError

FULL = Arm(name="full recipe", mechanism="reference")
SMOOTHER, MORE_DATA = "a smoother function", "more data"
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
    Arm(name="no ensemble", mechanism="combined models", set={"ensemble.members": 1}),
]
FIXED = ("data.", "decision.", "study.", "preset", "ensemble.descriptors")


def plan(base: Config) -> list[tuple[Arm, Config]]:
    """Every arm with its settings, the full recipe first. A mistake in any is found before training."""
    study = base.study
    swept = [
        Arm(name=f"{sweep.key} = {value}", mechanism=sweep.mechanism, set={sweep.key: value})
        for sweep in study.sweeps
        for value in sweep.values
    ]
    arms = [FULL, *(REMOVALS if study.removals else ()), *study.arms, *swept]
    names = [arm.name for arm in arms]
    for arm in arms:
        if names.count(arm.name) > 1:
            raise InputError(f"Two arms are named `{arm.name}`. Rename one.")
    return [(arm, _settings(arm, base)) for arm in arms]


def _settings(arm: Arm, base: Config) -> Config:
    try:
        config = configure(base, arm.set)
        for key in stated(arm.set):
            if key.startswith(FIXED) and key != "data.unlabelled":
                raise InputError(f"{key} cannot differ: arms compare networks on the same data and folds.")
        if config.training.masks > base.training.masks:
            raise InputError("training.masks can only be switched off. Switch it on in the full recipe.")
        if config.ensemble.members not in (1, base.ensemble.members):
            raise InputError("ensemble.members can only be set to 1, since all arms share their folds.")
    except InputError as error:
        raise InputError(f"Arm `{arm.name}`: {error}") from None
    return config
