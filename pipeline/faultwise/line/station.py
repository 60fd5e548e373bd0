"""A place on the line where parts are judged: its model, its record and its alarms."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Self

from faultwise.config.sources import ConfigSource
from faultwise.dataset.part import Part
from faultwise.decision.monitor import Row
from faultwise.decision.stream import Stream
from faultwise.errors import InputError
from faultwise.line.alarms import Alarm, Notices
from faultwise.line.record import Record, file_digest, is_recorded, newest_first, rows_of
from faultwise.model import Model
from faultwise.parallel import batched
from faultwise.store import registry
from faultwise.tracker import Tracker
from faultwise.workflow.reading import reading_as

ALIAS_SECONDS = 2.0  # between looks at an alias
STEP_PARTS = 100  # after which drift is judged again, within one large batch


@dataclass
class Waiting:
    parts: list[Part]
    causes: Sequence[Row]
    rows: list[Row] | None = None


class Station:
    """Any thread may call it. Close it, or use it in `with`, to free its `log` folder for another."""

    def __init__(
        self, model: str | Path | Model, log: Path | None, tracker: Tracker, config: ConfigSource = None
    ) -> None:
        self.log, self.tracker, self.config = log, tracker, config
        alias = str(model) if registry.ALIAS.fullmatch(str(model)) else ""
        self.model = reading_as(model if isinstance(model, Model) else registry.load(model), config)
        self._record = Record(log) if log else None
        self.recording_fails = False  # whether the latest parts could not be recorded
        self._notices = Notices(log, tracker)
        self._stream = _stream_of(self.model, self._notices.holding())
        self._waiting, self._turn, self._closed = deque[Waiting](), threading.Lock(), threading.Event()
        if alias:  # in a thread, so that no part waits for a store that does not answer
            threading.Thread(target=self._follow, args=[alias], daemon=True).start()

    def judge(self, parts: Iterable[Part], causes: Sequence[Row] = ()) -> list[Row]:
        """A row for each part, once it is in the record. After an OSError, the parts count as never seen.

        `causes` may give each part a `reason` and `error`, where the caller knows why its file is absent.
        Whichever caller gets its turn also scores those that wait, as one batch on all cores.
        """
        parts = list(parts)
        self._waiting.append(request := Waiting(parts, causes or [{}] * len(parts)))
        with self._turn:
            if request.rows is None:  # also if the turn that took it along has failed
                others = [self._waiting.popleft() for _ in range(len(self._waiting))]
                requests = others if any(one is request for one in others) else [request, *others]
                rows = iter(self._judge(requests))
                for one in requests:
                    one.rows = list(islice(rows, len(one.parts)))
        return request.rows or []

    def alarms(self) -> list[Alarm]:
        """Those that nobody has cleared, the oldest first."""
        return self._notices.standing()

    def clear(self) -> None:
        """Takes the notices down, except that of a drift for which parts are still held."""
        self._notices.clear()

    @property
    def drift(self) -> str:
        """Of the latest parts, in words. It is empty while there is none."""
        return str(self._stream.drift)

    def earlier(self) -> Iterator[dict[str, str]]:
        """The record's rows as text, the newest first. Files are read only as they are reached."""
        return (row for path in (newest_first(self.log) if self.log else ()) for row in rows_of(path))

    def close(self) -> None:
        self._closed.set()
        with self._turn:
            if self._record:
                self._record.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _judge(self, requests: list[Waiting]) -> list[Row]:
        model, stream, rows = self.model, self._stream.copy(), list[Row]()
        for kind in (cleared := self._notices.cleared()):
            stream.restart(kind)
        own = {*model.columns}
        parts = [replace(part, columns=_carried(part, own)) for one in requests for part in one.parts]
        digests = [file_digest(part.source) for part in parts] if self._record else []
        raised = dict[str, str]()
        for step in batched((one for batch in model.score(parts) for one in batch), STEP_PARTS):
            rows += stream.final(list(model.rows(step, stream.monitor)), raised)
        time = datetime.now().astimezone().isoformat(timespec="milliseconds")
        causes = (cause for one in requests for cause in one.causes)
        rows = [row | cause | {"time": time} for row, cause in zip(rows, causes, strict=True)]
        if self._record and rows:
            try:
                self._record.append(model, rows, parts, digests)
            except OSError:
                self.recording_fails = True
                raise
            self.recording_fails = False
        self._stream = stream
        self._notices.update(raised, stream.causes(), stream.holding(), time, cleared)
        return rows

    def _follow(self, alias: str) -> None:
        version, trouble = "", ""
        while not self._closed.wait(ALIAS_SECONDS):
            try:
                if (now := registry.version_of(alias)) != version:
                    self._change(reading_as(registry.load(now), self.config), now)
                version, trouble = now, ""
            except (InputError, OSError) as error:
                if not trouble:
                    self.tracker.note(f"{error}\nModel {self.model.model_id} stays in use.")
                trouble = str(error)

    def _change(self, model: Model, version: str) -> None:
        if (model.model_id, model.about) != (self.model.model_id, self.model.about):
            with self._turn:
                stream = _stream_of(model)
                stream.monitor.last = self._stream.monitor.last
                self.model, self._stream = model, stream
            self.tracker.note(f"From now on, parts are judged by model {model.model_id}, which is {version}.")


def _stream_of(model: Model, holding: bool = False) -> Stream:
    card = model.card
    return Stream.of(model.indicators, card.cross_validated, card.config.decision.defect_rate, holding)


def _carried(part: Part, own: set[str]) -> dict[str, str]:
    """No column that comes with a part may take the place of a result."""
    carried = {}
    for name, cell in part.columns.items():
        title = name
        while title in own or is_recorded(title) or (title != name and title in part.columns):
            title = f"input_{title}"
        carried[title] = cell
    return carried
