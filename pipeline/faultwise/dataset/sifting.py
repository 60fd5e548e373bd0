"""Tells the files that could be parts from the masks, annotations, documents and results beside them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from faultwise.config.schema import Data, Kind
from faultwise.dataset import tables
from faultwise.dataset.folders import GROUND_TRUTH, LABEL_TABLES, MASK_FOLDERS, walk
from faultwise.errors import InputError, UnusableSample
from faultwise.formats import pictures
from faultwise.formats.reading import SUFFIXES, Sample, read

DOCUMENTS = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".md", ".rst", ".html", ".htm"}
DOCUMENTS |= {".yaml", ".yml", ".toml", ".ini", ".cfg", ".names", ".cache", ".tdms_index", ".lnk", ".url"}
DOCUMENTS |= {".py", ".pyc", ".ipynb", ".sh", ".bat", ".exe", ".safetensors", ".onnx", ".zip", ".7z", ".tar"}
ANNOTATIONS, PROSE = {".json", ".xml"}, tables.SUFFIXES | {""}
DOCUMENT_NAME = re.compile(r"(readme|licen[cs]e|copying|changelog|notes?|classes|labels)(?![a-z]).*", re.I)
ANNOTATION_NAME = re.compile(r"_(classes|annotations)\..*")
MASK_NAME = re.compile(r".*[-_. ](mask|gt|seg|label)|mask[-_. ].*", re.IGNORECASE)
DRAWN_NAME = re.compile(r"(\d{5,}-(pass|review|reject)-.*|.*\.region(-\d+)?)\.png")  # by predict and inspect
BOX = re.compile(rb"\d+([ \t]+-?[01](\.\d+)?(e-\d+)?|[ \t]+\d(\.\d+)?e-\d+){4,}")  # YOLO: class, then shares
MASK_LEVELS = 16


def sift(root: Path, kind: str | None, passed_over: list[Path], deep: bool = True) -> Iterator[Path]:
    """The files that could be parts. In doubt a file is one, so that reading it tells what is wrong."""
    masks: set[Path] = set()
    others = set().union(*SUFFIXES.values()) - SUFFIXES[kind] if kind else set()
    for folder, files in walk(root, deep):
        within = {name.lower() for name in folder.relative_to(root).parts}
        pictured = {file.stem for file in files if file.suffix.lower() in pictures.SUFFIXES}
        samples = pictured | {file.stem for file in files if file.suffix.lower() in SUFFIXES["signal"]}
        lists = {file: named for file in files if (named := _masks_listed(file)) is not None}
        masks.update(*lists.values())
        for file in files:
            suffix = file.suffix.lower()
            annotation = (
                (suffix in ANNOTATIONS and (kind == "image" or pictured or file.stem in samples))
                or (suffix in ANNOTATIONS and within & {"labels", "annotations"})
                or (suffix == ".txt" and (file.stem in pictured or "labels" in within) and _holds_boxes(file))
                or ANNOTATION_NAME.fullmatch(file.name)
            )
            mask = (masks and file.resolve() in masks) or _is_mask(file, within)
            result = file in lists or DRAWN_NAME.fullmatch(file.name)
            if annotation or mask or result or suffix in others or _is_document(file):
                passed_over.append(file)
            else:
                yield file


def _masks_listed(file: Path) -> list[Path] | None:
    """For a label table or a table of predictions, the masks that it names. For any other file, None."""
    if file.suffix.lower() not in tables.SUFFIXES:
        return None
    try:
        table = tables.find_table(file)
    except UnusableSample:
        return None
    except InputError:  # a table, though a faulty one
        return []
    if table and file.name.lower() not in LABEL_TABLES and all(map(_is_number, table.columns["path"])):
        return None  # a recording with a channel of that name
    return [mask.resolve() for mask in table.files("mask")] if table else None


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.,eE]*|nan", cell, re.IGNORECASE))


def _holds_boxes(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as text:
        return all(BOX.fullmatch(line.strip()) for line in text if line.strip())
    return False


def _is_mask(file: Path, within: set[str]) -> bool:
    if within & GROUND_TRUTH:
        return True
    if not (within & MASK_FOLDERS or MASK_NAME.fullmatch(file.stem)):
        return False
    # The name is not enough: `mask` is also a kind of defect on circuit boards.
    frame = _sample(file, "image") if file.suffix.lower() in pictures.SUFFIXES | {".npy"} else None
    if frame is None:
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
