"""What a folder holds: samples, clutter, a label table, or a train/ val/ test/ layout."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LABEL_TABLE = "labels.csv"
LABEL_TABLES = {LABEL_TABLE, "labels.xlsx", "_classes.csv"}  # the last is Roboflow's
SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:[-_ ]?(?:20\d\d|set|data))?")
GROUND_TRUTH = {"ground_truth", "groundtruth", "ground-truth", "ground truth"}
MASK_WORDS = r"masks?|gt|ground[-_ ]?truths?|annotations?|anns?|seg|segmentations?(?:class)?|labels?"
IMAGE_WORDS = r"(?:jpeg)?images?|imgs?"
_AFFIX = r"^(?:{0})(?:$|[-_. ])|[-_. ](?:{0})$"
MASK_NAME = re.compile(_AFFIX.format(MASK_WORDS), re.IGNORECASE)
ROLE = re.compile(_AFFIX.format(f"{MASK_WORDS}|{IMAGE_WORDS}"))
# Whole names, which only an operating system or a program gives.
CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__", "@eadir", "mlruns"}
CLUTTER |= {"$recycle.bin", "system volume information", "lost+found"}
MODEL_WEIGHTS = "weights-*.safetensors"


def held_back_folder(data: Any) -> Path | None:
    """The test/ of a train/, val/, test/ layout."""
    root = Path(data) if isinstance(data, str | Path) else None
    folders = splits(root) if root and root.is_dir() and not label_table(root) else []
    return next((folder for folder in folders if split_of(folder.name) == "test"), None)


def bare(name: str) -> str:
    """A name less the word that says what it holds: `crack_masks` is `crack`, and `images` is nothing."""
    return ROLE.sub("", name.lower())


def split_of(name: str) -> str:
    """`train`, `val` or `test` for a folder such as `Validation` or `train2017`, and otherwise nothing."""
    return match[1] if (match := SPLIT.fullmatch(bare(name))) else ""


def label_table(folder: Path) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() in LABEL_TABLES), None)


def subfolders(root: Path) -> list[Path]:
    return [root / name for name in _wanted([path.name for path in root.iterdir() if path.is_dir()])]


def splits(root: Path) -> list[Path]:
    """The train/, val/ and test/ folders, which may lie in images/ or in a folder that wraps them."""
    folders = [folder for folder in subfolders(root) if not MASK_NAME.search(folder.name)]
    found = [folder for folder in folders if split_of(folder.name)]
    names = {split_of(folder.name) for folder in found}
    if found and (found == folders or {"train"} < names):
        return found
    inner = [folder for folder in folders if len(folders) == 1 or not bare(folder.name)]
    return splits(inner[0]) if len(inner) == 1 and not inner[0].is_symlink() else []


def _wanted(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith((".", "~$")) and name.lower() not in CLUTTER)


def walk(root: Path, deep: bool = True) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, less clutter."""

    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for folder, below, names in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        # A link back into the tree, or a model folder, whose plots are no samples.
        if real in seen or fnmatch.filter(names, MODEL_WEIGHTS):
            below.clear()
            continue
        seen.add(real)
        below[:] = _wanted(below) if deep else []
        yield Path(folder), [Path(folder, name) for name in _wanted(names)]
