"""Names as people and tools write them, and the files that they mean."""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from faultwise.dataset.folders import MASK_NAME, bare, split_of, subfolders
from faultwise.formats import pictures
from faultwise.formats.reading import SUFFIXES

# Label Studio names a file by its address on the server, and puts eight hex digits before an upload's name.
SERVED = re.compile(r"(\w+://[^/]*)?/?data/(upload/|local-files/\?d=)")
UPLOADED = re.compile(r"^[0-9a-f]{8}-")
SEARCH_DEPTH = 2
SAMPLE_SUFFIXES = SUFFIXES["image"] | SUFFIXES["signal"]


def fold(text: str) -> str:
    """The form in which names are compared: case, spacing, a closing stop and the coding of accents aside."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


class Finder:
    """Finds the files that are not exactly where a table says. It never chooses between two."""

    def __init__(self) -> None:
        self._entries = cache(_entries)

    def respelled(self, path: Path) -> Path:
        """In another letter case, which Windows and macOS ignore, or with the suffix that an id lacks."""
        found = Path()
        for part in path.parts:
            alike = [] if part == ".." else self._entries(found).get(fold(part), [])
            found = alike[0] if len(alike) == 1 else found / part
        return found

    def below(self, table: Path, names: list[str]) -> list[Path | None]:
        """For names without a folder, in the folders round the table."""
        folders = level = [table.parent]
        for _ in range(SEARCH_DEPTH):
            level = [one for folder in level for one in _searched(folder)]
            folders = folders + level
        # train.csv means train/, though test/ may hold the same names.
        own = [one for one in folders if bare(table.stem) in map(bare, one.relative_to(table.parent).parts)]
        index: dict[str, list[Path]] = defaultdict(list)
        for folder in own if own and split_of(table.stem) else folders:
            for key, entries in self._entries(folder).items():
                index[key] += [entry for entry in entries if entry.is_file()]
        alike = (index[exact] or index[plain] for exact, plain in map(_spellings, names))
        return [files[0] if len(files) == 1 else None for files in alike]


def _searched(folder: Path) -> list[Path]:
    try:
        return [one for one in subfolders(folder) if not MASK_NAME.search(one.name)]
    except PermissionError:
        return []


def _spellings(name: str) -> tuple[str, str]:
    """As written, and without an upload's prefix."""
    name = fold(unquote(SERVED.sub("", name)).rpartition("/")[2] if SERVED.match(name) else name)
    return name, UPLOADED.sub("", name)


def _entries(folder: Path) -> dict[str, list[Path]]:
    """By folded name and, where that is free, by stem. An image comes before the files that describe it."""
    names, images, others = (defaultdict[str, list[Path]](list) for _ in range(3))
    for entry in folder.iterdir() if folder.is_dir() else ():
        names[fold(entry.name)].append(entry)
        if Path(entry.stem).suffix.lower() not in SAMPLE_SUFFIXES:  # a.png.bak is not a.png
            (images if entry.suffix.lower() in pictures.SUFFIXES else others)[fold(entry.stem)].append(entry)
    return {**others, **images, **names}
