"""The trained model: read, prepare, members, decide."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from faultwise import storage
from faultwise.config import Data
from faultwise.data.classes import Classes
from faultwise.data.listing import list_inputs
from faultwise.data.reading import SUFFIXES, Source, read
from faultwise.decision.calibration import Calibration
from faultwise.decision.policy import Policy
from faultwise.errors import UnusableSample
from faultwise.network.batch import Prepared, pool_windows, stack_descriptors
from faultwise.physics.interface import Preparation

if TYPE_CHECKING:
    import pandas as pd

BATCH_SAMPLES, BATCH_BYTES = 128, 2**26
TEXT_COLUMNS = ("path", "decision", "reason", "label", "model_id", "error")


class PictureMembers(Protocol):
    def logits(self, pictures: np.ndarray) -> np.ndarray: ...


class DescriptorMembers(Protocol):
    @property
    def descriptors(self) -> str: ...

    def logits(self, rows: np.ndarray, members: slice = ...) -> np.ndarray: ...


@dataclass(frozen=True)
class Scored:
    """A batch of inputs."""

    names: list[str]
    errors: list[str]  # empty for the inputs that could be used
    evidence: np.ndarray  # of those: members × samples × classes


@dataclass(repr=False)
class Model:
    classes: Classes
    preparation: Preparation
    network: PictureMembers
    committees: list[DescriptorMembers]
    calibration: Calibration
    policy: Policy
    reading: Data
    about: dict[str, Any] = field(default_factory=dict)  # settings, versions and figures
    attachments: dict[str, bytes] = field(default_factory=dict)
    model_id: str = ""

    def __post_init__(self) -> None:
        self.model_id = self.model_id or storage.fingerprint(self._parts())

    def __repr__(self) -> str:
        return f"<faultwise.Model {self.model_id}: {', '.join(self.classes.names)}>"

    def predict(self, inputs: Any) -> "pd.DataFrame":
        """One row per input, in input order. Inputs are files, folders, tables of paths or arrays."""
        import pandas as pd  # the command does without it

        table = pd.DataFrame(self.rows(self.score(self.inputs(inputs))), columns=self.columns)
        return table.astype({name: float for name in self.columns if name not in TEXT_COLUMNS})

    def save(self, folder: str | Path) -> None:
        about = self.about | {"reading": self.reading.model_dump()}
        storage.save(Path(folder), storage.Stored(self.model_id, self._parts(), about, self.attachments))

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        stored = storage.load(Path(folder))
        parts = {role: part for role, part in stored.parts if role != "committee"}
        return cls(
            **parts,
            committees=[part for role, part in stored.parts if role == "committee"],
            reading=Data(**stored.about["reading"]),
            about=stored.about,
            attachments=stored.attachments,
            model_id=stored.model_id,
        )

    @property
    def columns(self) -> list[str]:
        scores = ["p_fault", *self._class_columns, "uncertainty", "disagreement", "novelty"]
        return ["path", "decision", "reason", "label", *scores, "model_id", "error"]

    def inputs(self, inputs: Any) -> Iterator[tuple[str, Source]]:
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iuf" and self.preparation.is_one(inputs):
            inputs = [inputs]
        return list_inputs(inputs, SUFFIXES[str(self.reading.kind)])

    def score(self, inputs: Iterable[tuple[str, Source]]) -> Iterator[Scored]:
        """Streams: one batch is in memory at a time."""
        names, errors, batch, size = [], [], [], 0
        for name, source in inputs:
            names.append(name)
            try:
                batch.append(self._prepare(source))
                errors.append("")
                size += batch[-1].pictures.nbytes
            except UnusableSample as error:
                errors.append(str(error))
            if len(names) == BATCH_SAMPLES or size >= BATCH_BYTES:
                yield Scored(names, errors, self._evidence(batch))
                names, errors, batch, size = [], [], [], 0
        if names:
            yield Scored(names, errors, self._evidence(batch))

    def rows(self, batches: Iterable[Scored]) -> Iterator[dict[str, Any]]:
        blank = {name: "" if name in TEXT_COLUMNS else None for name in self.columns}
        for scored in batches:
            judged = self._judged(scored)
            for name, error in zip(scored.names, scored.errors, strict=True):
                row = {"decision": "review", "reason": "could not be judged"} if error else next(judged)
                yield blank | row | {"path": name, "model_id": self.model_id, "error": error}

    def _judged(self, scored: Scored) -> Iterator[dict[str, Any]]:
        verdicts = self.policy.decide(scored.evidence)
        plain = ("decision", "reason", "p_fault", "uncertainty", "disagreement")
        columns = {name: getattr(verdicts, name).tolist() for name in plain}
        columns |= dict(zip(self._class_columns, verdicts.probabilities.T.tolist(), strict=True))
        for index, label in enumerate(verdicts.label):
            yield {name: values[index] for name, values in columns.items()} | {
                "label": self.classes.names[label]
            }

    def reading_of(self, source: Source) -> Data:
        """An array cannot state a rate, so it is taken to be at the model's."""
        if isinstance(source, Path) or self.reading.rate_hz:
            return self.reading
        return self.reading.model_copy(update={"rate_hz": getattr(self.preparation, "rate_hz", None)})

    def _prepare(self, source: Source) -> Prepared:
        sample = read(source, self.reading_of(source))
        self.preparation.check(sample)
        descriptors = self.preparation.descriptors(sample) if self.committees else {}
        return Prepared(self.preparation.pictures(sample), descriptors)

    def _evidence(self, batch: list[Prepared]) -> np.ndarray:
        if not batch:
            return np.empty((1, 0, len(self.classes)))
        windows = self.network.logits(np.concatenate([one.pictures for one in batch]))
        descriptors = stack_descriptors([one.descriptors for one in batch])
        logits = [pool_windows(windows, [len(one.pictures) for one in batch])]
        for committee in self.committees:
            answers = committee.logits(descriptors[committee.descriptors])
            logits.append(answers.repeat(len(windows) // len(answers), axis=0))  # one for each draw
        return self.calibration.evidence(np.stack(logits))

    @property
    def _class_columns(self) -> list[str]:
        return [f"p_class_{name}" for name in self.classes.names]

    def _parts(self) -> list[tuple[str, Any]]:
        roles = ("classes", "preparation", "network", "calibration", "policy")
        return [(role, getattr(self, role)) for role in roles] + [("committee", c) for c in self.committees]
