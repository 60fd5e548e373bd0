"""The trained model: read, prepare, members, decide."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from faultwise.config.schema import Data
from faultwise.config.sources import digest
from faultwise.dataset.classes import Classes
from faultwise.dataset.inputs import cut_logs, list_inputs
from faultwise.dataset.samples import digest_of
from faultwise.decision.calibration import Calibration
from faultwise.decision.drift import Indicators
from faultwise.decision.monitor import FROZEN, Monitor, held
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import Policy, Verdicts
from faultwise.decision.selection import TrainingSet
from faultwise.errors import DriftWarning, UnusableSample
from faultwise.formats.limits import MAX_VALUES
from faultwise.formats.logs import Span
from faultwise.formats.reading import Sample, Source, read
from faultwise.members.network.runtime import CompiledEvidence
from faultwise.sensors.interface import Preparation
from faultwise.sensors.prepared import Prepared, pool_windows, stack_descriptors
from faultwise.store import folder as storage
from faultwise.streams import ahead

if TYPE_CHECKING:
    import pandas as pd

BATCH_SAMPLES, BATCH_BYTES = 128, 2**24
LARGEST = 1e9  # spreads, beyond which arithmetic overflows
TEXT_COLUMNS = ("path", "decision", "reason", "label", "model_id", "error")


class PictureMembers(Protocol):
    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def evidence_maps(
        self, pictures: np.ndarray, target: np.ndarray, chosen: slice
    ) -> tuple[np.ndarray, float]: ...


class DescriptorMembers(Protocol):
    @property
    def descriptors(self) -> str: ...

    @property
    def usual(self) -> np.ndarray: ...

    def logits(self, rows: np.ndarray, members: slice = ...) -> np.ndarray: ...


@dataclass(frozen=True)
class Scored:
    """A batch of inputs."""

    evidence: np.ndarray  # members × samples × classes
    novelty: np.ndarray
    indicators: np.ndarray
    doubts: Sequence[str] = ()
    digests: Sequence[str] = ()
    names: Sequence[str] = ()
    sources: Sequence[Source] = ()
    errors: Sequence[str] = ()  # empty for the inputs that could be used, which the arrays describe


@dataclass(repr=False)
class Model:
    classes: Classes
    preparation: Preparation
    network: PictureMembers
    committees: list[DescriptorMembers]
    calibration: Calibration
    policy: Policy
    novelty: Novelty
    indicators: Indicators
    reading: Data
    about: dict[str, Any] = field(default_factory=dict)  # settings, versions and figures
    attachments: dict[str, bytes] = field(default_factory=dict)
    model_id: str = ""
    evidence: CompiledEvidence | None = None  # in an export, it does the work of `weigh`
    learned: TrainingSet | None = None

    def __post_init__(self) -> None:
        self.model_id = self.model_id or storage.fingerprint(self._parts())

    def __repr__(self) -> str:
        return f"<faultwise.Model {self.model_id}: {', '.join(self.classes.names)}>"

    def predict(self, inputs: Any) -> "pd.DataFrame":
        """One row per input, in input order. Inputs are files, folders, tables of paths or arrays."""
        import pandas as pd  # the command does without it

        monitor = Monitor(self.indicators)
        rows = [row for scored in self.score(self.inputs(inputs)) for row in self.rows(scored, monitor)]
        drift = monitor.drift()
        table = pd.DataFrame([held(row, drift) for row in rows], columns=self.columns)
        table = table.astype({name: float for name in self.columns if name not in TEXT_COLUMNS})
        table.attrs["drift"] = list(drift.moved)
        if drift.moved:
            warnings.warn(str(drift), DriftWarning, stacklevel=2)
        return table

    def save(self, folder: str | Path) -> None:
        storage.save(Path(folder), storage.Stored(self.model_id, self._parts(), self.about, self.attachments))

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        stored = storage.load(Path(folder))
        parts = {role: part for role, part in stored.parts if role != "committee"}
        return cls(
            **parts,
            committees=[part for role, part in stored.parts if role == "committee"],
            about=stored.about,
            attachments=stored.attachments,
            model_id=stored.model_id,
        )

    @property
    def columns(self) -> list[str]:
        scores = ["p_fault", *self._class_columns, "uncertainty", "disagreement", "novelty"]
        return ["path", "decision", "reason", "label", *scores, "model_id", "error"]

    def inputs(self, inputs: Any, passed_over: list[Path] | None = None) -> Iterator[tuple[str, Source]]:
        if "path" in getattr(inputs, "columns", ()):
            inputs = inputs["path"]
        elif hasattr(inputs, "columns") or (
            getattr(inputs, "dtype", None) is not None
            and hasattr(inputs, "index")
            and inputs.dtype.kind in "iuf"
        ):
            inputs = [inputs]  # a DataFrame or Series of numbers is one recording
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iuf" and self.preparation.is_one(inputs):
            inputs = [inputs]
        return cut_logs(list_inputs(inputs, str(self.reading.kind), passed_over), self.reading)

    def score(self, inputs: Iterable[tuple[str, Source]]) -> Iterator[Scored]:
        """Streams: one batch is read while the members judge the one before."""
        # numpy's threads would spin on the cores that the network needs.
        with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(1) as judge:
            jobs = (
                (judge.submit(self.score_prepared, batch), about) for batch, about in self._batches(inputs)
            )
            for job, about in ahead(jobs, 1):
                yield replace(job.result(), **about)

    def prepare(self, sample: Sample) -> Prepared:
        preparation = self.preparation
        preparation.check(sample)
        with np.errstate(all="ignore"):
            prepared = Prepared(
                preparation.pictures(sample), preparation.descriptors(sample), preparation.indicators(sample)
            )
        if not all(
            (abs(array) < LARGEST).all() for array in (prepared.pictures, *prepared.descriptors.values())
        ):
            raise UnusableSample("its values are far outside the model's scale")
        return replace(prepared, doubt=preparation.doubt(sample), digest=digest_of(sample))

    def score_prepared(self, batch: list[Prepared]) -> Scored:
        indicators = np.array([one.indicators for one in batch]).reshape(
            len(batch), len(self.indicators.names)
        )
        if not batch:
            return Scored(np.empty((1, 0, len(self.classes))), np.empty(0), indicators)
        windows, patches = self.network.run(np.concatenate([one.pictures for one in batch]))
        counts = [len(one.pictures) for one in batch]
        descriptors = stack_descriptors([one.descriptors for one in batch])
        evidence = (self.evidence or self.weigh)(pool_windows(windows, counts), descriptors)
        own = (part.reshape(-1, part.shape[-1]) for part in np.split(patches, np.cumsum(counts)[:-1]))
        novelty = np.array(list(map(self.novelty.score, own, descriptors["levels"])))
        return Scored(
            evidence, novelty, indicators, [one.doubt for one in batch], [one.digest for one in batch]
        )

    def weigh(self, network: np.ndarray, descriptors: dict[str, np.ndarray]) -> np.ndarray:
        """The calibrated evidence of all kinds of member, from the network's answers × samples × classes."""
        logits = [network]
        for committee in self.committees:
            answers = committee.logits(descriptors[committee.descriptors])
            logits.append(answers.repeat(len(network) // len(answers), axis=0))  # one for each draw
        return self.calibration.evidence(np.stack(logits))

    def decide(self, batches: Sequence[Scored]) -> Verdicts:
        usable = [batch for batch in batches if len(batch.novelty)] or batches[:1]
        out_of_range = self.indicators.out_of_range(np.concatenate([batch.indicators for batch in usable]))
        doubts = np.array([doubt for batch in usable for doubt in batch.doubts], str)
        doubts = np.where(doubts != "", doubts, out_of_range)
        outliers = self.novelty.judge(np.concatenate([batch.novelty for batch in usable]), doubts)
        return self.policy.decide(np.concatenate([batch.evidence for batch in usable], 1), outliers)

    def rows(self, scored: Scored, monitor: Monitor) -> Iterator[dict[str, Any]]:
        verdicts = self.decide([scored])
        monitor.see(scored.indicators, verdicts.label)
        plain = ("decision", "reason", "p_fault", "uncertainty", "disagreement", "novelty")
        columns = {name: getattr(verdicts, name).tolist() for name in plain}
        columns |= dict(zip(self._class_columns, verdicts.probabilities.T.tolist(), strict=True))
        columns["label"] = [self.classes.names[label] for label in verdicts.label]
        judged = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        digests = iter(scored.digests)
        blank = {name: "" if name in TEXT_COLUMNS else None for name in self.columns}
        for name, error in zip(scored.names, scored.errors, strict=True):
            row = {"decision": "review", "reason": "could not be judged"} if error else next(judged)
            if not error and monitor.repeats(name, next(digests)):
                row |= {"decision": "review", "reason": FROZEN}
            yield blank | row | {"path": name, "model_id": self.model_id, "error": error}

    def reading_of(self, source: Source) -> Data:
        """An array cannot state a rate, so it is taken to be at the model's."""
        if isinstance(source, Path | Span) or self.reading.rate_hz:
            return self.reading
        return self.reading.model_copy(update={"rate_hz": getattr(self.preparation, "rate_hz", None)})

    def in_torch(self) -> "Model":
        """The same model without ONNX, on a GPU if there is one. Rounding otherwise gives it another id."""
        name = (
            digest([self.model_id, "torch"])[:12] if getattr(self.network, "int8", False) else self.model_id
        )
        network: Any = getattr(self.network, "in_torch", self.network)
        return replace(
            self, network=network.on(self.about["config"]["training"]["device"]), evidence=None, model_id=name
        )

    def _batches(
        self, inputs: Iterable[tuple[str, Source]]
    ) -> Iterator[tuple[list[Prepared], dict[str, Any]]]:
        waiting = iter(inputs)
        while True:
            names, sources, errors, batch, size = [], [], [], [], 0
            for name, source in waiting:
                names.append(name)
                sources.append(source)
                try:
                    most = getattr(self.preparation, "most_values", MAX_VALUES)
                    batch.append(self.prepare(read(source, self.reading_of(source), most)))
                    errors.append("")
                    size += batch[-1].pictures.nbytes
                except UnusableSample as error:
                    errors.append(str(error))
                if len(names) == BATCH_SAMPLES or size >= BATCH_BYTES:
                    break
            if not names:
                return
            yield batch, {"names": names, "sources": sources, "errors": errors}

    @property
    def _class_columns(self) -> list[str]:
        return [f"p_class_{name}" for name in self.classes.names]

    def _parts(self) -> list[tuple[str, Any]]:
        roles = (
            "classes",
            "preparation",
            "network",
            "calibration",
            "policy",
            "novelty",
            "indicators",
            "reading",
        )
        parts = [(role, getattr(self, role)) for role in roles] + [("committee", c) for c in self.committees]
        return parts + [(role, part) for role in ("evidence", "learned") if (part := getattr(self, role))]


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes longer than judging a sample
