"""One folder for each class, at whatever depth."""

from pathlib import Path

from faultwise.config.schema import Data
from faultwise.dataset.classes import FAULT_NAMES, good_names
from faultwise.dataset.folders import MASK_NAME, bare
from faultwise.dataset.names import fold


def classes_of(files: dict[Path, tuple[str, ...]], settings: Data) -> dict[Path, str]:
    """The class of each file that lies in a class folder, given the folders above each."""
    good = good_names(settings.good)
    # A folder such as images/ says nothing, on any level.
    above = {
        file: [name for name in names if bare(name) or _is_class(name, good)] for file, names in files.items()
    }
    levels = [{fold(names[depth]) for names in above.values() if names[depth:]} for depth in range(8)]
    known = good | FAULT_NAMES
    if settings.good and any(fold(settings.good) in level for level in levels):
        known = {fold(settings.good)}
    # The classes are the folders beside good/. Failing that, they are the first that differ.
    depths = [depth for depth, level in enumerate(levels) if level & known]
    depths += [depth for depth, level in enumerate(levels) if len(level) > 1]
    depth = depths[0] if depths else 0
    return {file: names[depth] for file, names in above.items() if names[depth:]}


def _is_class(name: str, good: set[str]) -> bool:
    """Parts in a folder such as mask/ or label/ have that fault, or they would have been sifted out."""
    return fold(name) in good or bool(MASK_NAME.search(name))
