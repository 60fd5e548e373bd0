"""Alarms that stand until someone clears them. Each is a file, so that another process can take it down."""

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from faultwise.files import write_whole
from faultwise.tracker import Tracker

FOLDER = "alarms"


@dataclass(frozen=True)
class Alarm:
    kind: str  # drift, frozen, rejects or reviews
    message: str
    since: str  # in ISO 8601
    lasting: bool = True  # whether its cause still lasts
    holding: bool = False  # whether parts that would pass go to review because of it

    @property
    def can_be_cleared(self) -> bool:
        """Held parts must not lose their explanation. A frozen sensor raises its alarm again by itself."""
        return not (self.kind == "drift" and self.holding)


class Notices:
    def __init__(self, log: Path | None, tracker: Tracker) -> None:
        self.folder, self.tracker, self.lock = log and log / FOLDER, tracker, threading.RLock()
        self.stored = {path.stem: _read(path) for path in self.folder.glob("*.json")} if self.folder else {}
        self.alarms, self.taken_down = dict(self.stored), set[str]()

    def standing(self) -> list[Alarm]:
        with self.lock:
            for kind in [kind for kind in self.stored if not self._file(kind).exists()]:
                self._drop(kind)
            return sorted(self.alarms.values(), key=lambda alarm: alarm.since)

    def holding(self) -> bool:
        return not all(alarm.can_be_cleared for alarm in self.standing())

    def cleared(self) -> set[str]:
        """The kinds that were cleared, here or by another process, and that no update has dealt with."""
        with self.lock:
            self.standing()
            return set(self.taken_down)

    def clear(self) -> list[Alarm]:
        """Returns those that it took down."""
        with self.lock:
            cleared = [alarm for alarm in self.standing() if alarm.can_be_cleared]
            for alarm in cleared:
                if alarm.kind in self.stored:
                    self._file(alarm.kind).unlink(missing_ok=True)
                self._drop(alarm.kind)
            return cleared

    def update(
        self,
        raised: Mapping[str, str],
        lasting: Mapping[str, str],
        holding: set[str],
        time: str,
        seen: set[str],
    ) -> None:
        """`raised` has a message for each cause among the latest parts. `seen` is what `cleared` gave."""
        with self.lock:
            self.standing()
            self.taken_down -= seen
            for kind, message in raised.items():
                if kind not in self.alarms and kind not in self.taken_down:
                    self.alarms[kind] = Alarm(kind, message, time)
                    self.tracker.note(f"Alarm: {message}")
                elif kind in lasting and kind in self.alarms and not self.alarms[kind].lasting:
                    self.alarms[kind] = replace(self.alarms[kind], message=message)
            for kind, alarm in self.alarms.items():
                alarm = self.alarms[kind] = replace(alarm, lasting=kind in lasting, holding=kind in holding)
                if self.folder and self.stored.get(kind) != alarm:
                    with suppress(OSError):  # it stands in memory, and is written with the next part
                        write_whole(self._file(kind), json.dumps(asdict(alarm)).encode())
                        self.stored[kind] = alarm

    def _drop(self, kind: str) -> None:
        del self.alarms[kind]
        self.stored.pop(kind, None)
        self.taken_down.add(kind)

    def _file(self, kind: str) -> Path:
        assert self.folder
        return self.folder / f"{kind}.json"


def _read(path: Path) -> Alarm:
    try:
        return Alarm(**json.loads(path.read_bytes()) | {"kind": path.stem})
    except (ValueError, TypeError):  # a damaged notice must neither vanish nor stop the line
        return Alarm(path.stem, f"There was an alarm, but its notice {path} is damaged.", "", lasting=False)
