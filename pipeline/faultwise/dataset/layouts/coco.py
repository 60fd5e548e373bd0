"""COCO: one JSON file that lists the images, and their boxes, polygons or run-length masks."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from faultwise.dataset.folders import split_of
from faultwise.dataset.layouts.annotations import Export, Mark, Marks, parsing
from faultwise.dataset.masks import Mask, Outline
from faultwise.dataset.names import UPLOADED, fold
from faultwise.files import decode
from faultwise.formats.limits import MAX_VALUES

NAME = "COCO annotations"


@dataclass(frozen=True, slots=True)
class Runs:
    """Lengths of sound and marked stretches in turn, down the columns of an image."""

    lengths: tuple[int, ...]
    height: int

    def pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        values = np.repeat((np.arange(len(self.lengths)) % 2).astype(np.uint8), self.lengths)
        return cv2.resize(values.reshape(-1, self.height).T, shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def read(export: Export) -> Marks:
    namesakes = defaultdict(list)
    for image in export.images:
        namesakes[fold(image.name)].append(image)
    files = [file for file in export.with_suffix(".json") if _is_coco(file)]
    marks: Marks = {}
    for file in files:
        split = export.place(file)[0] or next(filter(None, map(split_of, re.split("[-_. ]", file.stem))), "")
        # The test list labels only a test/ folder, so that its images never join the training.
        allowed = {split} if split == "test" and len(files) > 1 else {split, ""}
        with parsing(file, NAME):
            for name, found in _by_name(json.loads(decode(file.read_bytes()))):
                alike = namesakes[fold(name.name)] or namesakes[UPLOADED.sub("", fold(name.name))]
                alike = [image for image in alike if not split or export.place(image)[0] in allowed]
                if len(alike) > 1:
                    alike = [image for image in alike if image.parts[-len(name.parts) :] == name.parts]
                if len(alike) > 1:
                    alike = [image for image in alike if file.absolute().parent in image.absolute().parents]
                if len(alike) == 1:
                    marks.setdefault(alike[0], []).extend(found)
    return marks


def _is_coco(file: Path) -> bool:
    with parsing(file, NAME):
        content = file.read_bytes().replace(b"\0", b"")
    return b'"images"' in content and b'"annotations"' in content


def _by_name(content: dict[str, Any]) -> list[tuple[PurePosixPath, list[Mark]]]:
    classes = {str(one["id"]): one["name"].strip() for one in content["categories"]}
    images = {str(one["id"]): one for one in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have the same id")
    marks = defaultdict(list)
    for one in content["annotations"]:
        image = str(one["image_id"])
        marks[image].append(Mark(classes[str(one["category_id"])], _shapes(one, images[image])))
    return [(PurePosixPath(one["file_name"].replace("\\", "/")), marks[key]) for key, one in images.items()]


def _shapes(annotation: dict[str, Any], image: dict[str, Any]) -> tuple[Mask, ...]:
    drawn, box = annotation.get("segmentation"), annotation.get("bbox")
    if drawn and isinstance(drawn, dict):
        counts, (height, width) = drawn["counts"], map(int, drawn["size"])
        lengths = tuple(_unpacked(counts) if isinstance(counts, str) else map(int, counts))
        if min(*lengths, height - 1) < 0 or not 0 < sum(lengths) == height * width <= MAX_VALUES:
            raise ValueError("a run-length mask does not fit its size")
        return (Runs(lengths, height),)
    polygons = [polygon for polygon in drawn or () if polygon]
    if box and not polygons:
        x, y, across, down = map(float, box)
        polygons = [[x, y, x + across, y + down]]
    return tuple(Outline.of(polygon, (image["width"], image["height"])) for polygon in polygons)


def _unpacked(text: str) -> list[int]:
    """Five bits to a character. From the fourth on, a number is the difference from the one two before."""
    lengths: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= 1 << shift if code & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths
