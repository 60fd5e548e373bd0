"""Judges the files of a folder as they land."""

import tempfile
import threading
import time
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from faultwise.errors import InputError
from faultwise.line.arrivals import Arrivals
from faultwise.line.ledger import Ledger
from faultwise.line.mqtt import Publisher
from faultwise.line.polling import Folder
from faultwise.line.station import Station
from faultwise.tracker import Tracker

POLL, RETRY = 0.1, 1.0  # seconds
SWEEP_IDLE, SWEEP_BEHIND = 0.002, 0.05  # seconds of each poll that go into the sweep over all files
ONLINE, NO_FOLDER, NO_RECORD = "online", "no folder", "cannot record"


def watch(
    station: Station, folder: Path, mqtt: str | None, tracker: Tracker, stop: threading.Event | None = None
) -> None:
    """Until `stop` is set, or Ctrl-C."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one in which the files land.")
    if station.log and station.log.resolve() == folder.resolve():
        raise InputError(f"The record needs a folder of its own, such as --log {folder / 'log'}")
    stop, publisher = stop or threading.Event(), Publisher(mqtt, tracker) if mqtt else None
    try:
        watcher = Watcher(station, folder.resolve(), publisher, tracker)
        tracker.note(f"Watching {folder} with model {station.model.model_id}. Ctrl-C stops it.")
        while not stop.wait(watcher.poll()):
            pass
    finally:
        if publisher:
            publisher.close()


class Watcher:
    def __init__(self, station: Station, root: Path, publisher: Publisher | None, tracker: Tracker) -> None:
        self.station, self.root, self.publisher, self.tracker = station, root, publisher, tracker
        self.arrivals, self.status = Arrivals(root, Ledger(station.earlier()), tracker), ONLINE
        self._begin()

    def _begin(self) -> None:
        self.folder = Folder(self.root, self.station.log and self.station.log.resolve())
        self.sweep, self.behind = self.folder.every_file(), True  # until the sweep ends

    def poll(self) -> float:
        """Judges what is ready, and returns the seconds until the next poll."""
        try:
            pause = self._step() if self.root.is_dir() else self._lost()
        except OSError as error:
            self.arrivals.delay()
            cause = f"Nothing can be recorded: {error.strerror or error}. The files wait until it can."
            pause = self._become(NO_RECORD, cause, RETRY)
        if self.publisher:
            facts = {"model_id": self.station.model.model_id, "waiting": len(self.arrivals)}
            self.publisher.status(self.status, list(map(asdict, self.station.alarms())), **facts)
        return pause

    def _lost(self) -> float:
        self._begin()
        self.arrivals.delay()
        return self._become(NO_FOLDER, f"{self.root} cannot be reached. Waiting for it to return.", POLL)

    def _step(self) -> float:
        model, arrivals = self.station.model, self.arrivals
        for path in (*self.folder.new_files(), *arrivals.latest, *arrivals.reused):
            arrivals.notice(path, model)
        self.behind |= arrivals.is_full(backlog=False)
        self._sweep_on()
        judged = self._judge() if len(arrivals) else False
        if self.status == NO_RECORD and len(arrivals) and not judged:
            return POLL
        return self._become(ONLINE, f"Judging the files in {self.root} again.", 0 if judged else POLL)

    def _sweep_on(self) -> None:
        began, arrivals = time.monotonic(), self.arrivals
        while not arrivals.is_full(backlog=True):
            if (path := next(self.sweep, None)) is None:
                self.sweep, self.behind = self.folder.every_file(), False
                return
            arrivals.notice(path, self.station.model, self.behind)
            if time.monotonic() - began > (SWEEP_BEHIND if self.behind else SWEEP_IDLE):
                return

    def _judge(self) -> bool:
        with tempfile.TemporaryDirectory(prefix="faultwise-") as scratch:
            batch = list(self.arrivals.ready(self.station.model, Path(scratch)))
            rows = iter(self.station.judge([part for one in batch for part in one.parts]) if batch else ())
        for one in batch:
            self.arrivals.recorded(one, own := list(islice(rows, len(one.parts))))
            for row in own:
                if self.publisher:
                    self.publisher.decision(row, one.backlog)
                if row["decision"] != "pass":
                    self.tracker.note(f"{row['decision']}: {row['path']}: {row['error'] or row['reason']}")
        return bool(batch)

    def _become(self, status: str, message: str, pause: float) -> float:
        if status != self.status:
            self.status = status
            self.tracker.note(message)
        return pause
