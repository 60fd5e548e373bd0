"""LabelMe: a JSON file for each image, with its shapes and flags."""

import json
from typing import Any

import numpy as np

from faultwise.dataset.layouts.annotations import Export, Mark, Marks, parsing
from faultwise.dataset.masks import Outline
from faultwise.files import decode

NAME = "LabelMe annotations"


def read(export: Export) -> Marks:
    pairs, marks = export.paired(export.with_suffix(".json")), Marks()
    for image, file in pairs.items():
        with parsing(file, NAME):
            content = json.loads(decode(file.read_bytes()))
            if isinstance(content, dict) and "shapes" in content:
                size = content.get("imageWidth"), content.get("imageHeight")
                marks[image] = [Mark(name) for name, ticked in (content.get("flags") or {}).items() if ticked]
                for shape in content["shapes"]:
                    outlines = _outlines(shape, size) if all(size) else ()
                    marks[image].append(Mark(shape["label"].strip(), outlines))
    # LabelMe saves no file for an image on which nothing was drawn.
    return {image: [] for image in export.images if image not in pairs} | marks if marks else {}


def _outlines(shape: dict[str, Any], size: Any) -> tuple[Outline, ...]:
    points, kind = np.array(shape["points"], float), shape.get("shape_type")
    if kind == "circle":  # its centre, and a point on its rim
        angles = np.linspace(0, 2 * np.pi, 48)
        points = points[0] + np.hypot(*(points[1] - points[0])) * np.c_[np.cos(angles), np.sin(angles)]
    elif kind in ("line", "linestrip"):  # there and back, which encloses nothing
        points = np.r_[points, points[::-1]]
    return (Outline.of(points, size),)
