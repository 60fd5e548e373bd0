"""Tells the files that could be parts from the masks, annotations, documents and results beside them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from faultwise.config.schema import Data, Kind
from faultwise.dataset import tables
from faultwise.dataset.folders import GROUND_TRUTH, LABEL_TABLES, MASK_NAME, walk
from faultwise.errors import InputError, UnusableSample, some
from faultwise.formats import pictures
from faultwise.formats.json_curves import is_curve
from faultwise.formats.reading import SUFFIXES, Sample, read
from faultwise.formats.sequence import FrameSequence

DOCUMENTS = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".md", ".rst", ".html", ".htm"}
DOCUMENTS |= {".yaml", ".yml", ".toml", ".ini", ".cfg", ".names", ".cache", ".tdms_index", ".lnk", ".url"}
DOCUMENTS |= {".py", ".pyc", ".ipynb", ".sh", ".bat", ".exe", ".safetensors", ".onnx", ".zip", ".7z", ".tar"}
ANNOTATIONS, PROSE = {".json", ".xml"}, tables.SUFFIXES | {""}
DOCUMENT_NAME = re.compile(r"(readme|licen[cs]e|copying|changelog|notes?|classes|labels)(?![a-z]).*", re.I)
ANNOTATION_NAME = re.compile(r"_(classes|annotations)\..*")
DRAWN_NAME = re.compile(r"(\d{5,}-(pass|review|reject)-.*|.*\.region(-\d+)?)\.png")  # by predict and inspect
# A class and then shares of the image, as YOLO has it, or one box in pixels.
BOX = re.compile(rb"\d+([ \t]+-?[01](\.\d+)?(e-\d+)?|[ \t]+[2-9](\.\d+)?e-\d+){4,}")
PIXEL_BOX = re.compile(rb"\w+([ \t,]+\d+(\.\d+)?){4}")
MOST_PIXEL_BOXES = 15  # more such lines may be a recording
MASK_LEVELS = 16


def sift(
    root: Path, kind: str | None, passed_over: list[Path], deep: bool = True, encoding: str | None = None
) -> Iterator[Path]:
    """The files that could be parts. In doubt a file is one, so that reading it tells what is wrong."""
    masks: set[Path] = set()
    others = set().union(*SUFFIXES.values()) - SUFFIXES[kind] if kind else set()
    for folder, files in walk(root, deep):
        within = {name.lower() for name in folder.relative_to(root).parts}
        pictured = {file.stem for file in files if file.suffix.lower() in pictures.SUFFIXES}
        photos = {file.stem for file in files if file.suffix.lower() in (".jpg", ".jpeg")}
        recorded = {file.stem for file in files if file.suffix.lower() in SUFFIXES["signal"] - ANNOTATIONS}
        aside = any(map(MASK_NAME.search, within))
        lists = {file: named for file in files if (named := _masks_listed(file, encoding)) is not None}
        masks.update(*lists.values())
        for file in files:
            suffix = file.suffix.lower()
            described = kind == "image" or file.stem in recorded or (pictured and not kind)
            annotation = (
                (suffix in ANNOTATIONS and described)
                or (suffix in ANNOTATIONS and (pictured or aside) and not is_curve(file))
                or (suffix == ".txt" and (file.stem in pictured or aside) and _holds_boxes(file))
                or ANNOTATION_NAME.fullmatch(file.name)
            )
            suspect = aside or MASK_NAME.search(file.stem) or (file.stem in photos and suffix == ".png")
            mask = within & GROUND_TRUTH or (masks and file.resolve() in masks) or (suspect and is_mask(file))
            result = file in lists or DRAWN_NAME.fullmatch(file.name)
            if annotation or mask or result or suffix in others or _is_document(file):
                passed_over.append(file)
            else:
                yield file


def not_used(files: list[Path], reason: str) -> list[str]:
    count = f"{len(files)} file{'s' * (len(files) > 1)}"
    return [f"Not used: {count} {reason} ({some(file.name for file in files)})."] if files else []


def _masks_listed(file: Path, encoding: str | None) -> list[Path] | None:
    """For a label table or a table of predictions, the masks that it names. For any other file, None."""
    if file.suffix.lower() not in tables.SUFFIXES:
        return None
    try:
        table = tables.find_table(file, encoding)
    except UnusableSample:
        return None
    except InputError:  # a table, though a faulty one
        return []
    return [mask.resolve() for mask in table.files("mask")] if table else None


def _holds_boxes(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as text:
        lines = list(filter(None, (line.strip(b" \t\r\n\xef\xbb\xbf") for line in text.readlines(100_000))))
        in_pixels = len(lines) <= MOST_PIXEL_BOXES and all(map(PIXEL_BOX.fullmatch, lines))
        return in_pixels or all(map(BOX.fullmatch, lines))
    return False


def is_mask(file: Path) -> bool:
    """By its pixels. A name is not enough, since `mask` is also a kind of defect on circuit boards."""
    if file.suffix.lower() not in pictures.SUFFIXES | {".npy"} or not (frame := _sample(file, "image")):
        return False
    if isinstance(frame, FrameSequence):
        return False
    return len(np.unique(frame.values)) <= MASK_LEVELS or bool((frame.values == 0).mean() > 0.5)


def _is_document(file: Path) -> bool:
    if file.suffix.lower() in PROSE and DOCUMENT_NAME.fullmatch(file.name):
        return file.name.lower() in LABEL_TABLES or not (_sample(file, "signal") or _sample(file, "image"))
    return file.suffix.lower() in DOCUMENTS


def _sample(file: Path, kind: Kind) -> Sample | None:
    with suppress(UnusableSample):
        return read(file, Data(kind=kind))
    return None
