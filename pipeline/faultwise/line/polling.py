"""Which files of a folder may be new. A network share sends no events, so the folder is asked."""

import fnmatch
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from faultwise.dataset.folders import CLUTTER, MODEL_WEIGHTS
from faultwise.store.folder import MANIFEST

TEMPORARY = re.compile(r"^[.~]|~$|\.(te?mp|part|partial|filepart|crdownload|lock)(\.\w+)?$", re.IGNORECASE)
ACTIVE_FOLDERS = 32  # those that changed last are asked at every poll, and the others in the sweep
SETTLING = 0.2, 2.5  # seconds after a change. A second one within the same tick of a clock leaves no trace.


@dataclass
class Listing:
    modified: int  # by the share's clock, which is compared only with itself
    names: np.ndarray | None  # hashed and sorted. None until it is known what was there before.
    at: float = -np.inf
    took: float = 0
    again: list[float] = field(default_factory=list)

    def is_due(self, now: float) -> bool:
        """A large folder is listed less often. Some shares never update a folder's time."""
        changed = bool(self.again) and now >= self.again[0]
        return now - self.at > (2 * self.took if changed else max(0.5, 200 * self.took))


class Folder:
    def __init__(self, root: Path, skipped: Path | None) -> None:
        self.root, self.skipped = str(root), str(skipped)
        self.active = {self.root: Listing(0, None)}

    def new_files(self) -> Iterator[str]:
        """The names that have appeared in the active folders."""
        for folder, listing in list(self.active.items()):
            with suppress(OSError):
                modified, now = Path(folder).stat().st_mtime_ns, time.monotonic()
                if modified != listing.modified:
                    listing.modified, listing.again = modified, [now, *(now + one for one in SETTLING)]
                if listing.is_due(now):
                    yield from self._added(folder, listing, now)
                continue
            listing.modified = 0  # so that it is the first to make room

    def every_file(self) -> Iterator[str]:
        """One sweep, by name. Text files come first in a folder, since a table speaks for others."""
        folders, seen = [self.root], set()
        while folders:
            with suppress(OSError):
                if (real := hash(os.path.realpath(folder := folders.pop()))) not in seen:  # a link may loop
                    seen.add(real)
                    self._activate(folder, None)
                    names, below = self._listed(folder)
                    folders += (os.path.join(folder, name) for name in sorted(below, reverse=True))  # noqa: PTH118
                    names.sort()
                    names.sort(key=lambda name: not name.lower().endswith((".csv", ".tsv", ".txt", ".xlsx")))
                    yield from (folder + os.sep + name for name in names if _is_wanted(name))

    def _added(self, folder: str, listing: Listing, now: float) -> Iterator[str]:
        began, before = time.monotonic(), listing.names
        names, below = self._listed(folder)
        hashed = np.fromiter(map(hash, names + below), np.int64)
        listing.names, listing.again = np.sort(hashed), [one for one in listing.again if one > now]
        listing.at = time.monotonic()
        listing.took = listing.at - began
        if before is None:
            new = np.arange(len(names), len(hashed))
        else:
            new = np.flatnonzero(np.append(before, 0)[before.searchsorted(hashed)] != hashed)
        for name in (below[index - len(names)] for index in new[new >= len(names)]):
            if not Path(folder, name).is_symlink():  # which the sweep follows, once
                self._activate(folder + os.sep + name, None if before is None else hashed[:0])
        added = sorted(names[index] for index in new[new < len(names)])
        yield from (folder + os.sep + name for name in added if _is_wanted(name))

    def _activate(self, folder: str, names: np.ndarray | None) -> None:
        if folder not in self.active:
            self.active[folder] = Listing(Path(folder).stat().st_mtime_ns, names)
        if len(self.active) > ACTIVE_FOLDERS:
            del self.active[min(self.active.keys() - {self.root}, key=lambda one: self.active[one].modified)]

    def _listed(self, folder: str) -> tuple[list[str], list[str]]:
        """Its files and its subfolders. A model's folder has plots, which are no parts."""
        names, below = list[str](), list[str]()
        with os.scandir(folder) as entries:
            for entry in entries:
                (below if entry.is_dir() else names).append(entry.name)
        if MANIFEST in names and fnmatch.filter(names, MODEL_WEIGHTS):
            return [], []
        return names, [name for name in below if _is_wanted(name) and folder + os.sep + name != self.skipped]


def _is_wanted(name: str) -> bool:
    return not TEMPORARY.search(name) and name.lower() not in CLUTTER
