"""One of the things that are recorded of a part, with all that a model needs to judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset.part import MAIN, NUMBERS, Part
from faultwise.dataset.samples import digest_of
from faultwise.errors import UnusableSample
from faultwise.formats.frame import Frame, checksum
from faultwise.formats.logs import Span
from faultwise.formats.reading import Sample, read
from faultwise.formats.sequence import FrameSequence
from faultwise.members.ensemble import Ensemble
from faultwise.members.heat import heat_of
from faultwise.members.interface import EVERY_FOLD
from faultwise.members.network.outputs import Encoder, encoded
from faultwise.sensors.image.preparation import ImagePreparation
from faultwise.sensors.interface import Preparation
from faultwise.sensors.prepared import PICTURES, Prepared
from faultwise.sensors.sequence.preparation import SequencePreparation

JOB_VALUES = 2**17  # of the pictures that go through the network at once
LARGEST = 1e9  # spreads, beyond which arithmetic overflows
UNWEIGHTED = 1e-3  # of a member that only watches, in choosing a frame
Place = tuple[int, int]  # x and y in the file's pixels


@dataclass(frozen=True)
class Scores:
    """What the model makes of one input, or of a whole part."""

    evidence: np.ndarray  # outputs × classes
    novelty: float
    indicators: np.ndarray
    doubt: str
    source: str  # the input with the strongest evidence
    place: Place | None = None  # of that evidence, in a frame
    frame: int | None = None  # of a sequence, counted from 0


@dataclass(frozen=True)
class Scored:
    part: Part
    scores: Scores | None = None
    digest: str = ""  # of its main input
    error: str = ""  # why there are no scores
    watched: tuple[str, ...] = ()  # a digest of what was judged of each file, which shows a frozen sensor


@dataclass(frozen=True)
class Input:
    name: str  # its column in a table, or NUMBERS
    reading: Data
    preparation: Preparation
    network: Encoder | None
    ensemble: Ensemble

    @property
    def prefix(self) -> str:
        """For its arrays' names, where those of all inputs stand together."""
        return "" if self.name == MAIN else f"{self.name}/"

    @property
    def takes_sequences(self) -> bool:
        return isinstance(self.preparation, SequencePreparation)

    def in_torch(self, device: str) -> "Input":
        layers: Any = getattr(self.network, "in_torch", self.network)
        return replace(self, network=layers and layers.on(device))

    def read(self, part: Part) -> Sample:
        settings, source = self.reading, part.source_of(self.name, self.reading.numbers)
        if not (isinstance(source, Path | Span) or settings.rate_hz):
            # An array cannot state a rate, so it is taken to be at the model's.
            settings = settings.model_copy(update={"rate_hz": getattr(self.preparation, "rate_hz", None)})
        return read(source, settings, self.preparation.most_values)

    def prepare(self, sample: Sample) -> Prepared:
        with np.errstate(all="ignore"):
            prepared = self.preparation.prepare(sample, {PICTURES, *self.ensemble.reads})
        if not all((abs(array) < LARGEST).all() for array in prepared.arrays.values()):
            raise UnusableSample("its values are far outside the model's scale")
        return prepared

    def encoded(self, batch: Sequence[Prepared]) -> list[Prepared]:
        return encoded(self.network, batch, self.ensemble.reads)

    def score(self, parts: Sequence[Part]) -> list[Scored]:
        scored, waiting, values = [], dict[int, Prepared](), 0
        samples: list[Sample] = []  # of those that wait
        for position, part in enumerate(parts):
            try:
                waiting[position] = self.prepare(sample := self.read(part))
                samples.append(sample)
                values += np.size(waiting[position].arrays.get(PICTURES, ()))
                digest = watched = digest_of(sample)
                # A clock in a frame's corner runs on when its camera has frozen. Numbers may well repeat.
                if self.reading.region:
                    watched = (
                        sample.digest(region=True)
                        if isinstance(sample, FrameSequence)
                        else checksum(sample.values)
                    )
                scored.append(Scored(part, digest=digest, watched=(watched,) * (self.name != NUMBERS)))
            except UnusableSample as error:
                scored.append(Scored(part, error=str(error)))
            # A long recording has many windows, and does not wait for the others.
            if waiting and (len(scored) == len(parts) or values > JOB_VALUES):
                for done, scores in zip(waiting, self.scores(list(waiting.values()), samples), strict=True):
                    scored[done] = replace(scored[done], scores=scores)
                waiting, samples, values = {}, [], 0
        return scored

    def scores(
        self, batch: Sequence[Prepared], samples: Sequence[Sample] = (), folds: slice = EVERY_FOLD
    ) -> list[Scores]:
        """Places need the `samples` that were prepared."""
        evidence, novelty = self.ensemble.judge(batch := self.encoded(batch), folds)
        each = zip(evidence.swapaxes(0, 1), novelty.tolist(), batch, strict=True)
        scores = [Scores(logits, odd, one.indicators, one.doubt, self.name) for logits, odd, one in each]
        for position, sample in enumerate(samples):
            frame, part, shown = self.strongest(batch[position], sample, folds)
            scores[position] = replace(scores[position], place=self.place(part, shown), frame=frame)
        return scores

    def strongest(
        self, part: Prepared, sample: Sample, folds: slice = EVERY_FOLD
    ) -> tuple[int | None, Prepared, Sample]:
        """Of a sequence, the frame with the most evidence: its index, what members read of it, and itself.

        The candidates are those that the network saw, and the faultiest by each member that judges them all.
        """
        preparation = self.preparation
        if not (isinstance(preparation, SequencePreparation) and isinstance(sample, Frame | FrameSequence)):
            return None, part, sample
        sequence, members = FrameSequence.of(sample), self.ensemble.members
        found = (member.by_frame(part.arrays[member.reads], folds) for member in members)
        indices = sorted(
            {
                *preparation.measured(sequence).windows,
                *(int(one.argmax()) for one in found if one is not None),
            }
        )
        frames = [sequence.frame(index) for index in indices]
        alone, evidence = self.encoded(list(map(self.prepare, frames))), np.zeros(len(frames))
        for member, weight in zip(members, self.ensemble.calibration.weights, strict=True):
            if member.reads not in preparation.families:  # which describe a whole sequence
                logits = member.logits(np.stack([one.arrays[member.reads] for one in alone]), folds).mean(0)
                evidence += (weight + UNWEIGHTED) * (logits[:, 1:].max(1) - logits[:, 0])
        best = int(evidence.argmax())
        return indices[best], alone[best], frames[best]

    def place(self, part: Prepared, sample: Sample) -> Place | None:
        """Of the strongest evidence in a frame, given what the network made of it."""
        preparation = getattr(self.preparation, "image", self.preparation)
        if not (isinstance(sample, Frame) and isinstance(preparation, ImagePreparation)):
            return None
        heat = heat_of(self.ensemble.members, part)
        return preparation.in_file(heat.peak(preparation.box(sample)), sample) if heat else None
