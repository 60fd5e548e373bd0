"""The trained model: prepare, score, decide."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.card import ModelCard
from faultwise.config.sources import digest
from faultwise.dataset.classes import Classes
from faultwise.dataset.inputs import cut_logs, list_inputs
from faultwise.dataset.part import MISSING, Part
from faultwise.dataset.tables import lists_parts
from faultwise.decision.drift import Indicators
from faultwise.decision.fusion import Fusion
from faultwise.decision.monitor import FROZEN, WHERE, Monitor, Row, held
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import Policy, Verdicts
from faultwise.decision.selection import DIGITS, TrainingSet, is_spot_check
from faultwise.errors import DriftWarning
from faultwise.input import JOB_VALUES, Input, Scored, Scores
from faultwise.parallel import batched, in_parallel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

JOB_PARTS = 64  # that a thread takes at once
EVIDENCE_IN, FRAME = "evidence_in", "frame"
TEXT_COLUMNS = ("path", "decision", "reason", "label", "model_id", "error", "digest", EVIDENCE_IN)


@dataclass(repr=False)
class Model:
    classes: Classes
    inputs: list[Input]  # the main one first
    fusion: Fusion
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
        rows = [row for batch in self.score(self.parts(inputs)) for row in self.rows(batch, monitor)]
        drift = monitor.drift()
        columns = list(dict.fromkeys([*self.columns, *(name for row in rows for name in row)]))
        table = pd.DataFrame([held(row, drift) for row in rows], columns=columns)
        numbers = {name: float for name in self.columns if name not in TEXT_COLUMNS}
        table = table.astype(numbers | {"spot_check": bool})
        if values := self.classes.values:
            given = dict(zip(self.classes.names, values, strict=False)) | {"": None}
            table["label"] = pd.Series(
                [given.get(name, name) for name in table.label], dtype=object
            ).infer_objects()
        table.attrs["drift"] = list(drift.moved)
        if drift.moved:
            warnings.warn(str(drift), DriftWarning, stacklevel=2)
        return table

    def explain(self, inputs: Any) -> "list[Figure]":
        """A Matplotlib figure for each input, with its decision and its heatmap."""
        from faultwise.reports.figures import figures

        return figures(self, self.parts(inputs))

    def save(self, folder: str | Path) -> None:
        from faultwise.store.models import save_model

        save_model(self, Path(folder))

    @staticmethod
    def load(folder: str | Path) -> "Model":
        from faultwise.store.models import load_model

        return load_model(Path(folder))

    def in_torch(self) -> "Model":
        """The same model without ONNX, on a GPU if there is one. Rounding otherwise gives it another id."""
        rounded = any(getattr(one.network, "int8", False) for one in self.inputs)
        name = digest([self.model_id, "torch"])[:12] if rounded else self.model_id
        inputs = [one.in_torch(self.card.config.training.device) for one in self.inputs]
        return replace(self, inputs=inputs, model_id=name)

    @property
    def main(self) -> Input:
        """The input in the column `path`."""
        return self.inputs[0]

    def input(self, name: str | None) -> Input:
        return next((one for one in self.inputs if one.name == name), self.main)

    @property
    def about(self) -> dict[str, Any]:
        """The card as plain values."""
        return self.card.model_dump(mode="json", exclude=set() if self.card.test else {"test"})

    @property
    def columns(self) -> list[str]:
        scores = ["p_fault", *self._class_columns, "uncertainty", "disagreement", "novelty"]
        for_review = ["spot_check", "spot_check_rate", "digest"]
        where = [
            *WHERE,
            *[EVIDENCE_IN] * (len(self.inputs) > 1),
            *[FRAME] * any(one.takes_sequences for one in self.inputs),
        ]
        return ["path", "decision", "reason", "label", *scores, "model_id", "error", *for_review, *where]

    def parts(self, inputs: Any, passed_over: list[Path] | None = None) -> Iterator[Part]:
        reading, inputs = self.main.reading, [inputs] if self._is_one(inputs) else inputs
        return cut_logs(list_inputs(inputs, str(reading.kind), passed_over, reading.encoding), reading)

    def score(self, parts: Iterable[Part]) -> Iterator[list[Scored]]:
        """In batches and in order, on all cores. Memory does not grow with the number of parts."""
        size = max(1, min(JOB_PARTS, JOB_VALUES // prod(self.main.preparation.picture_shape)))
        return in_parallel(self.score_batch, batched(parts, size))

    def score_batch(self, parts: Sequence[Part]) -> list[Scored]:
        return list(map(self._whole, zip(*(one.score(parts) for one in self.inputs), strict=True)))

    def fused(self, each: Sequence[Scores]) -> Scores:
        """A part's scores, from those of its inputs."""
        if len(each) == 1:
            return each[0]
        most = max(len(one.evidence) for one in each)
        evidence = np.stack([one.evidence.repeat(most // len(one.evidence), 0) for one in each])
        return replace(
            each[self.fusion.strongest(evidence.mean(1))],
            evidence=self.fusion.evidence(evidence),
            novelty=float(np.max([one.novelty for one in each])),
            indicators=np.concatenate([one.indicators for one in each]),
            doubt=next((f"{one.source}: {one.doubt}" for one in each if one.doubt), ""),
        )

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
            row: Row = next(judged) if one.scores else {"decision": "review", "reason": unjudged(one.error)}
            if one.scores and monitor.repeats(one.part.name, one.watched):
                row |= {"decision": "review", "reason": FROZEN}
            if one.scores and one.scores.place:
                row |= dict(zip(WHERE, one.scores.place, strict=True))
            if one.scores and len(self.inputs) > 1:
                row[EVIDENCE_IN] = one.scores.source
            if one.scores and one.scores.frame is not None:
                row[FRAME] = one.scores.frame + 1
            carried = dict(one.part.columns)
            if FRAME in blank and FRAME in carried:
                carried[next(name for n in count(1) if (name := "input_" * n + FRAME) not in carried)] = (
                    carried.pop(FRAME)
                )
            row |= {"path": one.part.name, "model_id": self.model_id, "error": one.error}
            row |= {"spot_check": is_spot_check(one.digest, rate), "spot_check_rate": rate}
            yield blank | row | {"digest": one.digest[:DIGITS]} | carried

    def _whole(self, each: Sequence[Scored]) -> Scored:
        if len(each) == 1:
            return each[0]
        named = zip(self.inputs, each, strict=True)
        if error := next((f"{source.name}: {one.error}" for source, one in named if one.error), ""):
            return replace(each[0], scores=None, error=error)
        scores = self.fused([one.scores for one in each if one.scores])
        return replace(each[0], scores=scores, watched=tuple(d for one in each for d in one.watched))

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
            return not lists_parts(inputs) if inputs.ndim == 2 else inputs.dtype.kind in "iuf"
        return (
            isinstance(inputs, np.ndarray)
            and inputs.dtype.kind in "iuf"
            and self.main.preparation.is_one(inputs)
        )

    @property
    def _class_columns(self) -> list[str]:
        return [f"p_class_{name}" for name in self.classes.names]


def unjudged(error: str) -> str:
    return f"it lacks an input ({error})" if error.endswith(MISSING) else "could not be judged"
