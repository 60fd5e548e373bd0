"""What labelling tools have in common: marks on images, kept in files beside them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from faultwise.config.schema import Data
from faultwise.dataset.classes import good_names
from faultwise.dataset.folders import GROUND_TRUTH, bare, split_of
from faultwise.dataset.masks import Drawing, Mask
from faultwise.dataset.names import fold
from faultwise.dataset.part import Part
from faultwise.errors import InputError, UnusableSample, reading, some


@dataclass(frozen=True, slots=True)
class Mark:
    label: str
    shapes: tuple[Mask, ...] = ()  # none for a class of the whole image


Marks = dict[Path, list[Mark]]  # by image. One that the tool has not labelled is absent.


@dataclass(frozen=True)
class Export:
    """A data set's images, and the files beside them that may say what they show."""

    home: Path  # its top folder, above any train/ or images/
    images: list[Path]
    beside: list[Path]
    encoding: str | None  # of lists of classes

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.beside if file.suffix.lower() in suffixes]

    def place(self, file: Path) -> tuple[str, tuple[str, ...]]:
        """Its split and its other folders, in which `labels/train` and `train/images` are the same."""
        names = [name.lower() for name in file.absolute().relative_to(self.home).parts[:-1]]
        split = next(filter(None, map(split_of, names)), "")
        if not split and GROUND_TRUTH & set(names) and (self.home / "test").is_dir():
            split = "test"  # MVTec's, where train/ has the same names
        return split, tuple(bare(name) for name in names if bare(name) and not split_of(name))

    def paired(self, files: Iterable[Path]) -> dict[Path, Path]:
        """For each image, the file that is named after it and could mean no other."""
        namesakes = defaultdict(list)
        for image in self.images:
            for name in {image.stem.lower(), image.name.lower(), bare(image.stem)}:
                namesakes[name].append((image, *self.place(image)))
        pairs: dict[Path, Path] = {}
        for file in files:
            split, folders = self.place(file)
            named = namesakes[file.stem.lower()] or namesakes[bare(file.stem)]
            near = [(image, within) for image, its, within in named if split in ("", its)]
            meant = [image for image, within in near if within == folders]
            meant = meant or [image for image, _ in near if not folders]
            if len({image.with_suffix("") for image in meant}) == 1:
                pairs |= dict.fromkeys(meant, file)
        return pairs


@contextmanager
def parsing(file: Path, what: str) -> Iterator[None]:
    try:
        with reading(what):
            try:
                yield
            except KeyError as error:
                raise ValueError(f"it has no entry {error}") from None
    except UnusableSample as error:
        raise InputError(f"{file}: {error}. Correct it, or export the labels again.") from None


def faults(marks: list[Mark], settings: Data) -> list[Mark]:
    return [mark for mark in marks if fold(mark.label) not in good_names(settings.good)]


def mask(marks: list[Mark], settings: Data) -> Mask | None:
    shapes = tuple(shape for mark in faults(marks, settings) for shape in mark.shapes)
    return Drawing("the annotations", shapes) if shapes else None


def labelled(
    marked: list[tuple[Part, list[Mark] | None]], recognised: str, settings: Data, notes: list[str]
) -> list[Part]:
    """Each part with its commonest fault for its class. Marks of None mean that nobody has judged it."""
    names = (mark.label for _, marks in marked for mark in marks or ())
    good = next((name for name in names if fold(name) in good_names(settings.good)), settings.good or "good")
    parts, unjudged, blank, mixed = [], [], 0, 0
    for part, marks in marked:
        if marks is None or (not marks and fold(settings.good or "") == "none"):
            unjudged.append(Path(part.name).name)
            continue
        counts = Counter(mark.label for mark in faults(marks, settings))
        label = min(counts, key=lambda name: (-counts[name], name), default=good)
        parts.append(replace(part, label=label, mask=mask(marks, settings)))
        blank, mixed = blank + (not marks), mixed + (len(counts) > 1)
    if not parts:
        raise InputError(f"{recognised}, but none of its images has a label.")
    kinds = sorted({part.label for part in parts} - {good})
    if "" in kinds:
        raise InputError(f"{recognised}, but one of its classes has no name. Name it, and export again.")
    unmarked = f" The {blank} images without annotations are taken to be good parts." * bool(blank)
    notes.append(f"{recognised}. Faults: {some(kinds, 10) or 'none'}.{unmarked}")
    if mixed:
        notes.append(f"{mixed} images show several kinds of fault. Each counts as its commonest.")
    if unjudged:
        notes.append(f"Not used: {len(unjudged)} images that have no label there ({some(unjudged)}).")
    return parts
