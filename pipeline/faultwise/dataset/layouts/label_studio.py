"""Label Studio's CSV, where a cell holds several choices, or boxes and polygons, as JSON."""

import json
from typing import Any

from faultwise.dataset.layouts.annotations import Mark, parsing
from faultwise.dataset.masks import Outline
from faultwise.dataset.tables import Table

NAME = "an export of Label Studio"


def read(table: Table, label_column: str) -> list[list[Mark] | None] | None:
    cells = table.columns.get(label_column, [])
    drawn = any(cell.startswith("[{") for cell in cells)
    if not (drawn or (cells and "annotation_id" in table.columns) or any(c.startswith('{"') for c in cells)):
        return None
    # An empty cell is an image with nothing to draw on it, or else a task that nobody has done.
    done = table.columns.get("annotation_id", table.places)
    with parsing(table.path, NAME):
        return [
            _marks(cell) if cell else [] if drawn and one else None
            for cell, one in zip(cells, done, strict=True)
        ]


def _marks(cell: str) -> list[Mark]:
    if not cell.startswith(("[", "{")):
        return [Mark(cell)]
    content = json.loads(cell)
    if isinstance(content, dict):
        return [Mark(name.strip()) for name in content["choices"]]
    return list(map(_region, content))


def _region(region: dict[str, Any]) -> Mark:
    label = region[next((key for key in region if key.endswith("labels")), "labels")][0].strip()
    points = region.get("points")
    if "width" in region and "height" in region and not region.get("rotation"):
        points = [region["x"], region["y"], region["x"] + region["width"], region["y"] + region["height"]]
    return Mark(label, (Outline.of(points, (100, 100)),) if points else ())
