"""YOLO: a text file for each image, with a class number and a box or polygon on each line."""

from pathlib import Path

import yaml

from faultwise.dataset.layouts.annotations import Export, Mark, Marks, parsing
from faultwise.dataset.masks import Outline
from faultwise.files import decode

NAME = "YOLO annotations"


def read(export: Export) -> Marks:
    pairs = export.paired(export.with_suffix(".txt"))
    if not pairs:
        return {}
    names = _class_names(export)
    # An image without a file is background, unless its whole split was never labelled.
    begun = {export.place(image)[0] for image in pairs}
    marks: Marks = {image: [] for image in export.images if export.place(image)[0] in begun}
    for image, file in pairs.items():
        with parsing(file, NAME):
            lines = decode(file.read_bytes()).splitlines()
            marks[image] = [_mark(line.split(), names) for line in lines if line.strip()]
    return marks


def _mark(cells: list[str], names: dict[int, str]) -> Mark:
    number, values = int(cells[0]), [float(cell) for cell in cells[1:]]
    if names and number not in names:
        raise ValueError(f"class {number} has no name")
    if len(values) < 6:  # a box, perhaps with a confidence
        x, y, width, height = values[:4]
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return Mark(names.get(number, f"class {number}"), (Outline.of(values[: len(values) // 2 * 2]),))


def _class_names(export: Export) -> dict[int, str]:
    for file in export.with_suffix(".yaml", ".yml"):
        with parsing(file, "YOLO's list of classes"):
            content = yaml.load(
                decode(file.read_bytes(), export.encoding), yaml.BaseLoader
            )  # in which `no` stays text
            if isinstance(content, dict) and (names := content.get("names")):
                listed = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): name.strip() for number, name in listed}
    for file in filter(_lists_classes, export.beside):
        with parsing(file, "YOLO's list of classes"):
            return dict(
                enumerate(map(str.strip, decode(file.read_bytes(), export.encoding).strip().splitlines()))
            )
    return {}


def _lists_classes(file: Path) -> bool:
    return file.suffix.lower() in (".names", ".labels") or file.name.lower() in ("classes.txt", "labels.txt")
