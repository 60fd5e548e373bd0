"""Which files faultwise wrote. Only those are ever replaced, and only while nobody has changed them."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from faultwise.files import digest_of, set_aside, write_whole
from faultwise.tracker import Tracker


class Receipt:
    """The checksums of one command's files, by name. Without it, they are set aside and not replaced."""

    def __init__(self, path: Path, tracker: Tracker) -> None:
        self.path, self.tracker = path, tracker
        try:
            self.digests: dict[str, str] = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError):
            self.digests = {}

    def is_unchanged(self, file: Path) -> bool:
        return file.name in self.digests and file.is_file() and self.digests[file.name] == digest_of(file)

    def write(self, file: Path, content: bytes) -> None:
        if (
            file.exists()
            and not self.is_unchanged(file)
            and not (file.is_file() and file.read_bytes() == content)
        ):
            self.set_aside(file)
        write_whole(file, content)
        self.digests[file.name] = hashlib.sha256(content).hexdigest()

    def remove(self, file: Path) -> None:
        file.unlink()
        del self.digests[file.name]

    def set_aside(self, file: Path, companions: Sequence[Path] = ()) -> None:
        kept = ", ".join(map(str, set_aside(file, *companions)))
        self.tracker.note(f"The earlier {file.name} may hold someone's work, so it was set aside: {kept}")

    def save(self) -> None:
        write_whole(self.path, json.dumps(self.digests, indent=1).encode())
