"""Mask images, named after their images: beside them, in masks/, or in MVTec's ground_truth/."""

from pathlib import Path

from faultwise.dataset.classes import ANY_FAULT
from faultwise.dataset.layouts.annotations import Export, Mark, Marks, parsing
from faultwise.dataset.masks import MaskFile
from faultwise.formats import pictures

NAME = "masks"


def find(export: Export) -> dict[Path, MaskFile]:
    pairs = export.paired(export.with_suffix(*pictures.SUFFIXES, ".npy"))
    return {image: MaskFile(file) for image, file in pairs.items()}


def read(export: Export) -> Marks:
    """Where nothing else gives the classes, a mask that marks something makes its image a defect."""
    masks = find(export)
    marks: Marks = {image: [] for image in export.images if masks}
    for image, mask in masks.items():
        with parsing(mask.path, "a mask"):
            marks[image] = [Mark(ANY_FAULT, (mask,))] if mask.marked().any() else []
    return marks
