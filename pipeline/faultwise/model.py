"""The trained model: prepare, score, decide."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.card import ModelCard
from faultwise.config.schema import Data
from faultwise.config.sources import digest
from faultwise.dataset.classes import Classes
from faultwise.dataset.inputs import cut_logs, list_inputs
from faultwise.dataset.part import Part
from faultwise.dataset.samples import digest_of
from faultwise.decision.drift import Indicators
from faultwise.decision.monitor import FROZEN, WHERE, Monitor, Row, held
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import Policy, Verdicts
from faultwise.decision.selection import DIGITS, TrainingSet, is_spot_check
from faultwise.errors import DriftWarning, UnusableSample
from faultwise.formats.frame import Frame, checksum
from faultwise.formats.logs import Span
from faultwise.formats.reading import Sample, read
from faultwise.members.ensemble import Ensemble
from faultwise.members.heat import heat_of
from faultwise.members.network.outputs import Encoder, encoded
from faultwise.parallel import batched, in_parallel
from faultwise.sensors.image.preparation import ImagePreparation
from faultwise.sensors.interface import Preparation
from faultwise.sensors.prepared import PICTURES, Prepared

if TYPE_CHECKING:
    import pandas as pd

JOB_PARTS = 64  # that a thread takes at once
JOB_VALUES = 2**17  # likewise, of their pictures
LARGEST = 1e9  # spreads, beyond which arithmetic overflows
TEXT_COLUMNS = ("path", "decision", "reason", "label", "model_id", "error", "digest")
Place = tuple[int, int]  # x and y in the file's pixels


@dataclass(frozen=True)
class Scores:
    """What the model makes of one part."""

    evidence: np.ndarray  # outputs × classes
    novelty: float
    indicators: np.ndarray
    doubt: str
    place: Place | None = None  # of the strongest evidence in a frame


@dataclass(frozen=True)
class Scored:
    part: Part
    scores: Scores | None = None
    digest: str = ""
    error: str = ""  # why there are no scores
    region_digest: str = ""  # a clock in a frame's corner runs on when its camera has frozen


@dataclass(repr=False)
class Model:
    classes: Classes
    reading: Data
    preparation: Preparation
    network: Encoder | None
    ensemble: Ensemble
    novelty: Novelty
    indicators: Indicators
    policy: Policy
    learned: TrainingSet
    card: ModelCard
    model_id: str = ""
    attachments: dict[str, bytes] = field(
        default_factory=dict
    )  # by file name. Prediction needs none of them.

    def __repr__(self) -> str:
        return f"<faultwise.Model {self.model_id}: {', '.join(self.classes.names)}>"

    def predict(self, inputs: Any) -> "pd.DataFrame":
        """One row per input, in input order. Inputs are files, folders, tables of paths or arrays."""
        import pandas as pd  # the command does without it

        monitor = Monitor(self.indicators)
        rows = [row for batch in self.score(self.inputs(inputs)) for row in self.rows(batch, monitor)]
        drift = monitor.drift()
        columns = list(dict.fromkeys([*self.columns, *(name for row in rows for name in row)]))
        table = pd.DataFrame([held(row, drift) for row in rows], columns=columns)
        numbers = {name: float for name in self.columns if name not in TEXT_COLUMNS}
        table = table.astype(numbers | {"spot_check": bool})
        table.attrs["drift"] = list(drift.moved)
        if drift.moved:
            warnings.warn(str(drift), DriftWarning, stacklevel=2)
        return table

    def save(self, folder: str | Path) -> None:
        from faultwise.store.models import save_model

        save_model(self, Path(folder))

    @staticmethod
    def load(folder: str | Path) -> "Model":
        from faultwise.store.models import load_model

        return load_model(Path(folder))

    def in_torch(self) -> "Model":
        """The same model without ONNX, on a GPU if there is one. Rounding otherwise gives it another id."""
        layers: Any = getattr(self.network, "in_torch", self.network)
        name = (
            digest([self.model_id, "torch"])[:12] if getattr(self.network, "int8", False) else self.model_id
        )
        return replace(self, network=layers and layers.on(self.card.config.training.device), model_id=name)

    @property
    def about(self) -> dict[str, Any]:
        """The card as plain values."""
        return self.card.model_dump(mode="json", exclude=set() if self.card.test else {"test"})

    @property
    def columns(self) -> list[str]:
        scores = ["p_fault", *self._class_columns, "uncertainty", "disagreement", "novelty"]
        for_review = ["spot_check", "spot_check_rate", "digest"]
        return ["path", "decision", "reason", "label", *scores, "model_id", "error", *for_review, *WHERE]

    def inputs(self, inputs: Any, passed_over: list[Path] | None = None) -> Iterator[Part]:
        if "path" in getattr(inputs, "columns", ()):
            inputs = inputs["path"]
        elif self._is_one(inputs):
            inputs = [inputs]
        return cut_logs(
            list_inputs(inputs, str(self.reading.kind), passed_over, self.reading.encoding), self.reading
        )

    def read(self, part: Part) -> Sample:
        settings = self.reading
        if not (isinstance(part.source, Path | Span) or settings.rate_hz):
            # An array cannot state a rate, so it is taken to be at the model's.
            settings = settings.model_copy(update={"rate_hz": getattr(self.preparation, "rate_hz", None)})
        return read(part.source, settings, self.preparation.most_values)

    def prepare(self, sample: Sample) -> Prepared:
        with np.errstate(all="ignore"):
            prepared = self.preparation.prepare(sample, {PICTURES, *self.ensemble.reads})
        if not all((abs(array) < LARGEST).all() for array in prepared.arrays.values()):
            raise UnusableSample("its values are far outside the model's scale")
        return prepared

    def score(self, parts: Iterable[Part]) -> Iterator[list[Scored]]:
        """In batches and in order, on all cores. Memory does not grow with the number of parts."""
        size = max(1, min(JOB_PARTS, JOB_VALUES // prod(self.preparation.picture_shape)))
        return in_parallel(self.score_batch, batched(parts, size))

    def score_batch(self, parts: Sequence[Part]) -> list[Scored]:
        scored, waiting, values = [], dict[int, Prepared](), 0
        samples: list[Sample] = []  # of those that wait
        for position, part in enumerate(parts):
            try:
                waiting[position] = self.prepare(sample := self.read(part))
                samples.append(sample)
                region = checksum(sample.values) if self.reading.region else ""
                scored.append(Scored(part, digest=digest_of(sample), region_digest=region))
            except UnusableSample as error:
                scored.append(Scored(part, error=str(error)))
            # A long recording has many windows, and does not wait for the others.
            values += waiting[position].arrays[PICTURES].size if position in waiting else 0
            if waiting and (len(scored) == len(parts) or values > JOB_VALUES):
                for done, scores in zip(waiting, self.scores(list(waiting.values()), samples), strict=True):
                    scored[done] = replace(scored[done], scores=scores)
                waiting, samples, values = {}, [], 0
        return scored

    def scores(self, batch: Sequence[Prepared], samples: Sequence[Sample] = ()) -> list[Scores]:
        """Places need the `samples` that were prepared."""
        batch = encoded(self.network, batch, self.ensemble.reads)
        evidence, novelty = self.ensemble.judge(batch)
        each = zip_longest(evidence.swapaxes(0, 1), novelty.tolist(), batch, map(self.place, batch, samples))
        return [Scores(logits, odd, one.indicators, one.doubt, place) for logits, odd, one, place in each]

    def place(self, part: Prepared, sample: Sample) -> Place | None:
        """Of the strongest evidence in a frame, given what the network made of it."""
        preparation = self.preparation
        if not (isinstance(sample, Frame) and isinstance(preparation, ImagePreparation)):
            return None
        heat = heat_of(self.ensemble.members, part)
        return preparation.in_file(heat.peak(preparation.box(sample)), sample) if heat else None

    def decide(self, scores: Sequence[Scores]) -> Verdicts:
        out_of_range = self.indicators.out_of_range(np.array([one.indicators for one in scores]))
        doubts = np.array([one.doubt or other for one, other in zip(scores, out_of_range, strict=True)])
        outliers = self.novelty.judge(np.array([one.novelty for one in scores]), doubts)
        return self.policy.decide(np.stack([one.evidence for one in scores], 1), outliers)

    def rows(self, batch: Sequence[Scored], monitor: Monitor) -> Iterator[Row]:
        judged = self._judged([one.scores for one in batch if one.scores], monitor)
        blank = {name: "" if name in TEXT_COLUMNS else None for name in self.columns}
        rate = self.card.config.decision.spot_check_rate
        for one in batch:
            row = next(judged) if one.scores else {"decision": "review", "reason": "could not be judged"}
            if one.scores and monitor.repeats(one.part.name, one.region_digest or one.digest):
                row |= {"decision": "review", "reason": FROZEN}
            if one.scores and one.scores.place:
                row |= dict(zip(WHERE, one.scores.place, strict=True))
            row |= {"path": one.part.name, "model_id": self.model_id, "error": one.error}
            row |= {"spot_check": is_spot_check(one.digest, rate), "spot_check_rate": rate}
            yield blank | row | {"digest": one.digest[:DIGITS]} | dict(one.part.columns)

    def _judged(self, scores: Sequence[Scores], monitor: Monitor) -> Iterator[Row]:
        verdicts = self.decide(scores)
        monitor.see(np.array([one.indicators for one in scores]), verdicts.label)
        plain = ("decision", "reason", "p_fault", "uncertainty", "disagreement", "novelty")
        columns = {name: getattr(verdicts, name).tolist() for name in plain}
        columns |= dict(zip(self._class_columns, verdicts.probabilities.T.tolist(), strict=True))
        columns["label"] = [self.classes.names[label] for label in verdicts.label]
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    def _is_one(self, inputs: Any) -> bool:
        """Whether this is one sample's numbers, and not a list or stack of samples."""
        if hasattr(inputs, "iloc"):
            return inputs.ndim == 2 or inputs.dtype.kind in "iuf"
        return (
            isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iuf" and self.preparation.is_one(inputs)
        )

    @property
    def _class_columns(self) -> list[str]:
        return [f"p_class_{name}" for name in self.classes.names]
