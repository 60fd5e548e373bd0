"""A labelled data set whose every sample has been read once."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset.classes import Classes
from faultwise.dataset.gaps import allowed_gaps, too_many_gaps
from faultwise.dataset.listing import Listing
from faultwise.dataset.masks import mask_of
from faultwise.dataset.part import Part
from faultwise.dataset.spill import Spill, Spilled
from faultwise.dataset.tables import fold
from faultwise.dataset.thumbnails import thumbnail
from faultwise.errors import InputError, UnusableSample, some
from faultwise.formats.frame import Frame, checksum
from faultwise.formats.numbers import Numbers
from faultwise.formats.reading import Sample, infer_kind, read
from faultwise.formats.recording import Recording, channel_key
from faultwise.formats.sequence import FrameSequence
from faultwise.parallel import in_parallel
from faultwise.tracker import Tracker

COMMON = 0.9  # a channel in this share of the recordings is required of all
MIXED = {
    "image": "mixes units or bit depths, which one scale cannot cover: {}. Export them all the same way.",
    "signal": "has recordings that cannot be brought to one rate: {}. Give the missing one as data.rate_hz.",
}


@dataclass(frozen=True)
class Entry:
    part: Part
    row: int  # in the listing
    digest: str
    form: str
    channels: list[str]
    size: int  # values
    lowest: float
    traits: dict[str, str | float]
    fingerprint: np.ndarray
    sample: Sample | Spilled | None
    filled: float = 0.0  # the largest share of a channel that was missing
    thumbnail: np.ndarray = field(default_factory=lambda: np.zeros((1, 1, 8), np.float32))
    frames: int = 1
    mask: np.ndarray | None = None  # as bits, once `with_masks` has read it
    further: dict[str, "Entry"] = field(default_factory=dict)  # the part's other inputs

    @property
    def name(self) -> str:
        return self.part.name

    @property
    def content(self) -> str:
        """Names all its values, and its mask."""
        mask = "" if self.mask is None else hashlib.sha256(self.mask.data).hexdigest()
        return self.digest + mask + "".join(one.digest for one in self.further.values())


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    paths: list[str]


class Further(NamedTuple):
    settings: Data
    unused_channels: list[str]


@dataclass(frozen=True)
class Samples:
    listing: Listing
    settings: Data
    classes: Classes
    entries: list[Entry]
    labels: np.ndarray
    groups: np.ndarray
    left_out: list[tuple[str, str]]  # name and reason
    findings: list[Finding] = field(default_factory=list)  # of the audit
    unused_channels: list[str] = field(default_factory=list)  # that the audit keeps from the model
    further: dict[str, "Further"] = field(default_factory=dict)  # by the input's name

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> Sample:
        entry = self.entries[index]
        if isinstance(entry.sample, Spilled):
            return entry.sample.load()
        return entry.sample or read(entry.part.source, self.settings)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def of(self, name: str) -> "Samples":
        """The same parts, as that input recorded them."""
        if name not in self.further:
            return self
        own = [(one.further[name], one.part.weight) for one in self.entries]
        entries = [replace(one, part=replace(one.part, weight=weight)) for one, weight in own]
        return replace(self, entries=entries, further={}, **self.further[name]._asdict())

    @property
    def reference(self) -> np.ndarray:
        """Which samples count as usual: the good parts or, without any, all."""
        return (self.labels == 0) | (not self.classes.has_good)

    @property
    def usual(self) -> np.ndarray:
        """Those of them that were drawn fairly."""
        return self.reference & (self.weights > 0)

    @property
    def weights(self) -> np.ndarray:
        return np.array([entry.part.weight for entry in self.entries])

    @property
    def has_sequences(self) -> bool:
        return any(entry.frames > 1 for entry in self.entries)

    @property
    def masked(self) -> np.ndarray:
        return np.array([entry.mask is not None for entry in self.entries])

    def mask(self, index: int) -> np.ndarray:
        """Of a sample that is `masked`: true on the defect, in the sample's own pixels."""
        bits = self.entries[index].mask
        assert bits is not None
        return np.unpackbits(bits, axis=1, count=still(self[index]).values.shape[1]).astype(bool)

    def weighted(self, weights: np.ndarray) -> "Samples":
        pairs = zip(self.entries, weights.tolist(), strict=True)
        return replace(
            self, entries=[replace(one, part=replace(one.part, weight=weight)) for one, weight in pairs]
        )

    def each_class_in_turn(self) -> list[int]:
        """The rows, in an order whose start holds every class."""
        by_class = [np.flatnonzero(self.labels == label).tolist() for label in range(len(self.classes))]
        return [row for turn in zip_longest(*by_class) for row in turn if row is not None]

    def without(self, rows: np.ndarray, reason: str) -> "Samples":
        kept = np.delete(np.arange(len(self)), rows)
        if not len(kept):
            raise InputError(f"No sample in {self.listing.origin} can be used: {reason}.")
        left_out = self.left_out + [(self.entries[row].name, reason) for row in rows]
        entries = [self.entries[row] for row in kept]
        return replace(
            self, entries=entries, labels=self.labels[kept], groups=self.groups[kept], left_out=left_out
        )

    @property
    def digest(self) -> str:
        """Changes with any value, mask, label or group, and not with the files' names."""
        rows = zip(self.entries, self.labels, self.groups, strict=True)
        text = "".join(f"{entry.content},{self.classes.names[y]},{group}\n" for entry, y, group in rows)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def load_samples(listing: Listing, settings: Data, tracker: Tracker) -> Samples:
    classes = Classes.of(listing.labels, settings.good, listing.origin).typed(listing.values)
    kind = settings.kind or infer_kind([part.source for part in listing.parts], settings)
    settings = settings.model_copy(update={"kind": kind, "window": listing.window})
    for note in listing.notes:
        tracker.note(note)
    entries, left_out = usable_entries(listing, settings, tracker)
    if not entries:
        name, reason = left_out[0]
        raise InputError(f"No sample in {listing.origin} can be used. The first is {name}: {reason}.")
    rows = [entry.row for entry in entries]
    labels, groups = classes.encode(listing.labels)[rows], encode_groups(listing)[rows]
    return Samples(listing, settings, classes, entries, labels, groups, left_out)


def usable_entries(
    listing: Listing, settings: Data, tracker: Tracker
) -> tuple[list[Entry], list[tuple[str, str]]]:
    """Those that one model can learn from, and the others' names and reasons."""
    entries, left_out = read_entries(listing, settings, tracker, Spill())
    return _without_gaps(_with_common_channels(entries, left_out, tracker), left_out), left_out


def with_masks(samples: Samples, tracker: Tracker) -> Samples:
    """Only defects keep a mask, and an empty one is none: a defect is somewhere."""

    def masked(index: int) -> Entry:
        entry = samples.entries[index]
        if not (entry.part.mask and isinstance(frame := samples[index], Frame)):
            return entry
        marked = mask_of(entry.part.mask, frame, entry.name)
        usable = marked.any() and not samples.reference[index]
        return replace(entry, mask=np.packbits(marked, axis=1)) if usable else entry

    if not any(entry.part.mask for entry in samples.entries):
        return samples
    if samples.has_sequences:
        tracker.note("The masks are not used, since they do not say which frame of a sequence they mark.")
        return samples
    samples = replace(samples, entries=list(in_parallel(masked, range(len(samples)))))
    tracker.note(
        f"Masks show the place of {samples.masked.sum()} of the {(~samples.reference).sum()} defects."
    )
    return samples


def digest_of(sample: Sample) -> str:
    """Of the values, so that it survives renaming and saving in another format."""
    if isinstance(sample, FrameSequence):
        return sample.digest()
    return sample.whole.digest if isinstance(sample, Frame) and sample.whole else checksum(sample.values)


def still(sample: Sample) -> Frame | Recording | Numbers:
    """Where one picture must stand for a sequence, it is the hottest frame."""
    return sample.frame(sample.hottest) if isinstance(sample, FrameSequence) else sample


def mixed_forms(samples: Samples) -> Finding | None:
    forms = Counter(entry.form for entry in samples.entries).most_common()
    names = {form: [entry.name for entry in samples.entries if entry.form == form] for form, _ in forms}
    listed = "; ".join(f"{count} are {form} ({some(names[form], 3)})" for form, count in forms)
    if not (odd := [name for form, _ in forms[1:] for name in names[form]]):
        return None
    return Finding(
        "mixed-formats", f"{samples.listing.origin} {MIXED[str(samples.settings.kind)].format(listed)}", odd
    )


def encode_groups(listing: Listing) -> np.ndarray:
    """Groups as numbers, in order of appearance. A part without a group is its own."""
    numbers: dict[str | int, int] = {}
    keys = (fold(part.group) or row for row, part in enumerate(listing.parts))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def read_entries(
    listing: Listing, settings: Data, tracker: Tracker, spill: Spill | None = None
) -> tuple[list[Entry], list[tuple[str, str]]]:
    """Those that can be read, and the others' names and reasons. Only a `spill` keeps the samples."""

    def entry(row: int) -> Entry | tuple[str, str]:
        part = listing.parts[row]
        try:
            sample = still(whole := read(part.source, settings))
        except UnusableSample as error:
            return part.name, str(error)
        frames = len(whole) if isinstance(whole, FrameSequence) else 1
        traits = {"file format": getattr(part.source, "suffix", "").lower(), "number of frames": frames}
        return Entry(
            part,
            row,
            digest_of(whole),
            sample.form,
            sample.channels,
            sample.values.size,
            float(sample.values.min()),
            sample.traits | traits,
            sample.fingerprint(),
            spill.keep(whole) if spill else None,
            sample.filled if isinstance(sample, Recording) else 0.0,
            np.zeros((1, 1, 8), np.float32) if isinstance(sample, Numbers) else thumbnail(sample),
            frames,
        )

    count = len(listing.parts)
    found = list(tracker.steps(in_parallel(entry, range(count)), "Reading", count))
    return [one for one in found if isinstance(one, Entry)], [one for one in found if isinstance(one, tuple)]


def _without_gaps(entries: list[Entry], left_out: list[tuple[str, str]]) -> list[Entry]:
    """Leaves out the recordings that the model would refuse for their gaps."""
    limit = allowed_gaps(entry.filled for entry in entries)
    left_out += [(entry.name, reason) for entry in entries if (reason := too_many_gaps(entry.filled, limit))]
    return [entry for entry in entries if entry.filled <= limit]


def _with_common_channels(
    entries: list[Entry], left_out: list[tuple[str, str]], tracker: Tracker
) -> list[Entry]:
    """Leaves out the odd recording that lacks a channel, and the channel that many recordings lack."""
    spellings = {channel_key(name): name for entry in entries for name in entry.channels}
    counts = Counter(channel_key(name) for entry in entries for name in entry.channels)
    needed = {key for key, count in counts.items() if count >= COMMON * len(entries)}
    if counts and not needed:
        listed = some((f"{spellings[key]} in {count}" for key, count in counts.most_common()), 8)
        raise InputError(f"The {len(entries)} recordings share no channel: {listed}. Name the columns alike.")
    if rare := [spellings[key] for key in counts if key not in needed]:
        tracker.note(f"Not used, since many recordings lack them: {some(rare)}.")
    kept = []
    for entry in entries:
        if missing := sorted(needed - set(map(channel_key, entry.channels))):
            left_out.append((entry.name, f"no channel {some(spellings[key] for key in missing)}"))
        else:
            kept.append(entry)
    return kept
