"""What a folder holds: samples, clutter, a label table, or a train/ val/ test/ layout."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

LABEL_TABLE = "labels.csv"
TRAINING_FOLDERS, TEST_FOLDERS = {"train", "training", "val", "valid", "validation"}, {"test", "testing"}
CLUTTER = {"__macosx", "thumbs", "desktop", "readme", "license", "licence", "notes", "mlruns", "$recycle"}


def held_back_folder(data: Any) -> Path | None:
    """The test/ of a train/, val/, test/ layout."""
    root = Path(data) if isinstance(data, str | Path) else None
    parts = layout(root) if root and root.is_dir() and not label_table(root) else []
    return next((folder for folder in parts if folder.name.lower() in TEST_FOLDERS), None)


def label_table(folder: Path) -> Path | None:
    names = (LABEL_TABLE, "labels.xlsx")
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() in names), None)


def layout(root: Path) -> list[Path]:
    folders = sorted(path for path in root.iterdir() if path.is_dir() and _wanted([path.name]))
    names = {folder.name.lower() for folder in folders}
    return folders if names & {"train", "training"} and names <= TRAINING_FOLDERS | TEST_FOLDERS else []


def _wanted(names: list[str]) -> list[str]:
    stems = {name: name.lower().partition(".")[0] for name in names if not name.startswith("~$")}
    return sorted(name for name, stem in stems.items() if stem and stem not in CLUTTER)


def walk(root: Path, suffixes: Collection[str]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        # A link back into the tree, or a model folder, whose plots are no samples.
        if real in seen or any(name.endswith(".safetensors") for name in names):
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = _wanted(subfolders)
        yield from (Path(folder, name) for name in _wanted(names) if Path(name).suffix.lower() in suffixes)
