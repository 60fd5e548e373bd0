"""The facts of a model that decide nothing: how it was made, and how it did."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from faultwise.config.schema import Config
from faultwise.dataset.samples import Finding

Figures = dict[str, Any]  # as `measure` gives them, and `evaluate --json` prints them


class LeftOut(BaseModel):
    path: str
    error: str


class Contribution(BaseModel):
    members: str
    share: float  # of the evidence
    auroc: float | None  # alone, if there are defects


class InputWorth(BaseModel):
    """In AUROC on held-out parts."""

    name: str
    alone: float
    without: float
    added: float


class ModelCard(BaseModel):
    name: str = ""
    date: datetime | None = None
    exported: bool = False
    config: Config
    stated: dict[str, Any] = {}  # those of its settings that were not defaults
    versions: dict[str, str]

    origin: str = ""  # of the training set
    data_digest: str
    simulated: bool
    findings: list[Finding]
    left_out: list[LeftOut]
    additions: str = ""  # what was decided about parts that were added since an earlier model

    seeds: list[int]
    augmentation: dict[str, str]
    contributions: list[Contribution] = []
    inputs: list[InputWorth] = []  # if there are several, and defects to measure them on
    int8: bool = False
    epoch_kept: int = 0  # 0 without a network
    sparsity: float = 0.0
    advice: str

    cross_validated: Figures
    test: Figures | None = None
    limits: list[str] = []  # in words

    @property
    def contradicted(self) -> dict[str, dict[str, float]]:
        """The limits that the test set showed not to hold."""
        return (self.test or {}).get("contradicted", {})
