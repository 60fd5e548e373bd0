"""Every setting, with its default and its allowed values, and the presets."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Names = Annotated[
    list[str], BeforeValidator(lambda value: _split(value) if isinstance(value, str) else value)
]
Kind = Literal["image", "signal"]
SHARED_READING = {"decimal", "encoding"}
Symmetry = Literal["none", "mirror-x", "mirror-y", "flips", "dihedral", "rotation"]


def _split(text: str) -> list[str]:
    """`a, b` or `[a, b]`, as lists are typed after --set."""
    return [name.strip() for name in text.strip("[]").split(",") if name.strip()]


def _encoding(name: Any) -> str:
    try:
        "text".encode(name)
    except (LookupError, TypeError, ValueError):
        raise PydanticCustomError("encoding", "a text encoding such as gbk, shift_jis or cp1251") from None
    return str(name)


def _rectangle(value: Any) -> list[int]:
    numbers = re.findall(r"[^\s,;\[\]()]+", value) if isinstance(value, str) else value
    words = [str(number) for number in numbers] if hasattr(numbers, "__iter__") else []
    if len(words) != 4 or not all(map(str.isdecimal, words)) or min(map(int, words[2:])) < 8:
        raise PydanticCustomError(
            "region",
            "x,y,width,height in whole pixels from the top left corner, at least 8 wide and high, "
            "such as 40,0,320,240",
        )
    return list(map(int, words))


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Data(Section):
    """How files and label tables are read."""

    kind: Annotated[Kind | None, AnyCase] = None
    good: str | None = None
    label_column: str = "label"
    group_column: str = "group"
    unlabelled: str | None = None  # further samples for training.pretraining
    numbers: Names = []  # columns of process values that are inputs
    rate_hz: float | None = Field(default=None, gt=0)
    select: Names = []  # the variables, channels, sheet or page to read from a file that holds several
    window: int | None = Field(default=None, ge=8)  # samples in each recording cut from a long log
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = None
    encoding: Annotated[str, BeforeValidator(_encoding)] | None = None  # of text files and label tables
    scale: float | None = Field(default=None, gt=0)  # °C = pixel value × scale + offset
    offset: float = 0.0
    region: Annotated[list[int], BeforeValidator(_rectangle)] | None = None  # x, y, width and height to judge


class Physics(Section):
    """What the user declares true of the part and the sensor. Augmentation follows from this alone."""

    # Images
    symmetry: Annotated[Symmetry, AnyCase] = "none"
    placement: float = Field(default=0.0, ge=0, le=0.25)  # share of the frame's width and height
    tilt_deg: float = Field(default=0.0, ge=0, le=45)
    noise_k: float = Field(default=0.0, ge=0)
    drift_k: float = Field(default=0.0, ge=0)
    # Signals
    noise: float = Field(default=0.3, ge=0)  # times each channel's own noise
    steady: bool = False
    trigger_jitter: float = Field(default=0.0, ge=0, le=0.25)  # share of the recording
    gain: float = Field(default=0.0, ge=0, le=0.9)
    speed: float = Field(default=0.0, ge=0, le=0.5)
    response_db: float = Field(default=0.0, ge=0, le=40)
    redundant_channels: bool = False
    reversible: bool = False
    sign_symmetric: bool = False


class Network(Section):
    backbone: str = "resnet18.tv_in1k"
    weights: str | None = None
    pretrained: bool = True
    exit: str | None = None  # the last block used, by its name in timm
    depth: Annotated[Annotated[int, Field(ge=0)] | Literal["all"], AnyCase] = 1  # blocks fine-tuned
    head: Annotated[Literal["spots", "plain"], AnyCase] = "spots"
    dropout: float = Field(default=0.3, ge=0, lt=1)
    int8: bool = True  # for the convolutions in prediction, if the scores hold
    pixels: int | None = Field(
        default=None, ge=32 * 32, le=2048 * 2048
    )  # working area; by default from the data


class Training(Section):
    epochs: int = Field(default=6, ge=1, le=1000)
    patience: int = Field(default=3, ge=0)  # 0 switches early stopping off
    batch_size: int = Field(default=16, ge=2, le=4096)
    learning_rate: float = Field(default=1e-3, gt=0, le=10)
    weight_decay: float = Field(default=0.05, ge=0)
    label_smoothing: float = Field(default=0.05, ge=0, lt=0.5)
    augment: bool = True
    masks: bool = True  # learn where defects are from the table's masks, if it has any
    views: int = Field(default=4, ge=1, le=64)
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], AnyCase] = "auto"
    mixed_precision: bool = True
    optimizer: Annotated[Literal["adamw", "sgd"], AnyCase] = "adamw"
    momentum: float = Field(default=0.9, ge=0, lt=1)  # of SGD
    l1: float = Field(default=0.0, ge=0)
    l2: float = Field(default=0.0, ge=0)
    input_noise: float = Field(default=0.0, ge=0)  # share of the spread of a member's input
    adversarial: float = Field(default=0.0, ge=0)  # likewise
    weight_noise: float = Field(default=0.0, ge=0)  # share of the spread of each layer's weights
    tasks: Names = []
    task_weight: float = Field(default=0.5, ge=0)
    pretraining: Annotated[Literal["none", "masked", "contrastive"], AnyCase] = "none"
    pretraining_epochs: int = Field(default=5, ge=1)

    @property
    def views_used(self) -> int:
        return self.views if self.augment else 1


class Ensemble(Section):
    members: int = Field(default=5, ge=1, le=50)
    descriptors: bool = True
    without: Names = []  # kinds of member
    trial: bool = True  # on recordings, fine-tune the network only if a cheap trial shows a gain
    bagging: bool = False
    snapshots: int = Field(default=1, ge=1, le=8)
    combine: Annotated[Literal["mean-logit", "mean-probability", "median", "vote"], AnyCase] = "mean-logit"
    draws: Annotated[Literal["auto", "none", "dropout", "laplace"], AnyCase] = "auto"

    @property
    def left_out(self) -> set[str]:
        return {name.casefold() for name in self.without}


class Decision(Section):
    max_escape_rate: float = Field(default=0.05, gt=0, lt=1)
    max_false_reject_rate: float = Field(default=0.05, gt=0, lt=1)
    good_pass_rate: float = Field(default=0.9, gt=0, lt=1)  # while too few defects set a limit on escapes
    defect_rate: float | None = Field(default=None, gt=0, lt=1)
    confidence: float = Field(default=0.9, ge=0.5, lt=1)
    spot_check_rate: float = Field(default=0.1, ge=0, le=1)
    added_parts: Annotated[Literal["auto", "fair", "selected"], AnyCase] = "auto"
    selected_parts: Names = []  # digests, which `train` records so that it can be repeated


class Arm(Section):
    name: str
    mechanism: str = "other"
    set: dict[str, Any] = {}
    half: Annotated[Literal["defects", "good parts"] | None, AnyCase] = None  # learn from half of these
    without_input: str = ""  # path, path_NAME or numbers


class Sweep(Section):
    key: str
    values: Annotated[list[Any], Field(min_length=1)]
    mechanism: str = "other"


class Study(Section):
    """For `ablate` and `tune`."""

    repeats: int = Field(default=3, ge=2, le=20)  # the most seeds that an arm gets
    removals: bool = True
    arms: list[Arm] = []
    sweeps: list[Sweep] = []
    minutes: float = Field(default=10, gt=0)
    trials: int = Field(default=100, ge=1)


class Further(Section):
    """Of a further input, where it differs from the main one."""

    data: Data = Data()
    physics: Physics = Physics()


class Config(Section):
    preset: Annotated[Literal["fast", "default", "best"], AnyCase] = "default"
    seed: int = Field(default=0, ge=0, lt=2**31)
    data: Data = Data()
    physics: Physics = Physics()
    network: Network = Network()
    training: Training = Training()
    ensemble: Ensemble = Ensemble()
    decision: Decision = Decision()
    study: Study = Study()
    inputs: dict[str, Further] = {}  # by the NAME of path_NAME

    def for_input(self, column: str) -> "Config":
        """A further input shares the part's physics, but neither the main sensor's kelvin nor its reading."""
        if column == "path":
            return self
        own = self.inputs.get(column.removeprefix("path_"), Further())
        data = self.data.model_dump(include=SHARED_READING) | own.data.model_dump(exclude_unset=True)
        physics = self.physics.model_dump(exclude={"noise_k", "drift_k"}) | own.physics.model_dump(
            exclude_unset=True
        )
        return self.model_copy(update={"data": Data(**data), "physics": Physics(**physics)})


PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"network.depth": 0, "training.views": 2},
    "default": {},
    "best": {"training.patience": 0, "training.views": 8, "ensemble.members": 10},
}
