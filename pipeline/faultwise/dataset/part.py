"""One manufactured part, as the rest of the pipeline gets it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from faultwise.dataset.masks import Mask
from faultwise.formats.reading import Source


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    source: Source  # what was recorded of it
    label: str = ""
    group: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # its row, if a table listed it
    weight: float = 1.0  # in limits and figures, from 0 for one that was selected to 1 for a fair draw
    mask: Mask | None = None  # where its defect is
