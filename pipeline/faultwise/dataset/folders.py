"""What a folder holds: samples, clutter, a label table, or a train/ val/ test/ layout."""

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LABEL_TABLE = "labels.csv"
LABEL_TABLES = {LABEL_TABLE, "labels.xlsx"}
TRAINING_FOLDERS, TEST_FOLDERS = {"train", "training", "val", "valid", "validation"}, {"test", "testing"}
GROUND_TRUTH = {"ground_truth", "groundtruth", "ground-truth", "ground truth"}
MASK_FOLDERS = {"mask", "masks", "gt", "annotations", "segmentation", "labels"}
# Whole names, which only an operating system or a program gives.
CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__", "@eadir", "mlruns"}
CLUTTER |= {"$recycle.bin", "system volume information", "lost+found"}
MODEL_WEIGHTS = "weights-*.safetensors"


def held_back_folder(data: Any) -> Path | None:
    """The test/ of a train/, val/, test/ layout."""
    root = Path(data) if isinstance(data, str | Path) else None
    parts = layout(root) if root and root.is_dir() and not label_table(root) else []
    return next((folder for folder in parts if folder.name.lower() in TEST_FOLDERS), None)


def label_table(folder: Path) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() in LABEL_TABLES), None)


def layout(root: Path) -> list[Path]:
    folders = sorted(path for path in root.iterdir() if path.is_dir() and _wanted([path.name]))
    folders = [folder for folder in folders if folder.name.lower() not in GROUND_TRUTH | MASK_FOLDERS]
    names = {folder.name.lower() for folder in folders}
    return folders if names & {"train", "training"} and names <= TRAINING_FOLDERS | TEST_FOLDERS else []


def _wanted(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith((".", "~$")) and name.lower() not in CLUTTER)


def walk(root: Path, deep: bool = True) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, less clutter."""

    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        # A link back into the tree, or a model folder, whose plots are no samples.
        if real in seen or fnmatch.filter(names, MODEL_WEIGHTS):
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = _wanted(subfolders) if deep else []
        yield Path(folder), [Path(folder, name) for name in _wanted(names)]
