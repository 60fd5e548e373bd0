"""One manufactured part, as the rest of the pipeline gets it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from faultwise.dataset.masks import Mask
from faultwise.errors import UnusableSample
from faultwise.formats.reading import Source

MAIN, NUMBERS = "path", "numbers"  # inputs. The others are named by their columns, path_NAME.
MISSING = "is missing"


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    source: Source  # its main input
    label: str = ""
    group: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # its row, if a table listed it
    weight: float = 1.0  # in limits and figures, from 0 for one that was selected to 1 for a fair draw
    mask: Mask | None = None  # where its defect is
    further: Mapping[str, Source] = field(default_factory=dict)  # its other files, by column

    def source_of(self, name: str, numbers: Sequence[str] = ()) -> Source:
        if name == NUMBERS:  # predictions carry a column under a prefix, if its name is one of theirs
            return {one: self.columns.get(f"input_{one}", self.columns.get(one, "")) for one in numbers}
        if name != MAIN and name not in self.further:
            raise UnusableSample(f"the file {MISSING}")
        return self.further.get(name, self.source)
