"""One manufactured part, as the rest of the pipeline gets it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from faultwise.formats.reading import Source


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    source: Source  # what was recorded of it
    label: str = ""
    group: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # its row, if a table listed it
    # How many parts of the line it stands for in limits and figures. One that was selected stands for none.
    weight: float = 1.0
