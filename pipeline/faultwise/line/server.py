"""Judges uploaded files over HTTP. A name that a client sends labels its row, and is never opened."""

import base64
import ipaddress
import tempfile
import threading
from collections import deque
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, UploadFile
from fastapi.responses import HTMLResponse
from python_multipart.multipart import parse_options_header
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faultwise.dataset.inputs import cut_logs
from faultwise.dataset.part import Part
from faultwise.decision.monitor import Monitor, Row, held
from faultwise.line.listening import guard, listen, run
from faultwise.line.uploads import Uploads
from faultwise.model import Model
from faultwise.reports.batch import drawn
from faultwise.reports.pages import render
from faultwise.reports.wording import promises
from faultwise.tracker import Tracker

DRIFT_PARTS = 100  # parts arrive singly, so drift is judged on the latest this many
MOST_HEATMAPS = 16  # in one answer, which they would otherwise make too large


@dataclass
class Waiting:
    parts: list[Part]
    rows: list[Row] | None = None


class Judge:
    """Whichever request gets its turn also scores those that wait, as one batch on all cores."""

    def __init__(self, model: Model) -> None:
        self.model, self.monitor, self.drift = model, Monitor(model.indicators, DRIFT_PARTS), ""
        self.waiting, self.turn = deque[Waiting](), threading.Lock()

    def __call__(self, uploads: list[UploadFile], heatmaps: bool) -> list[Row]:
        reading, inputs = self.model.main.reading, [one.name for one in self.model.inputs]
        with tempfile.TemporaryDirectory() as folder:
            sent = Uploads(uploads, Path(folder), reading.encoding)
            self.waiting.append(request := Waiting(list(cut_logs(sent.parts, reading))))
            with self.turn:
                others = [self.waiting.popleft() for _ in range(len(self.waiting) * (request.rows is None))]
                if request.rows is None:  # also if the turn that took it along has failed
                    self._judge(others if any(one is request for one in others) else [request, *others])
            judged = zip(request.rows or [], request.parts, strict=True)
            rows = [row | sent.explained(part, inputs) for row, part in judged]
            for row, part in zip(rows[: MOST_HEATMAPS * heatmaps], request.parts, strict=False):
                if not row["error"]:
                    row["heatmap"] = base64.b64encode(drawn(self.model, row, part)).decode()
        return rows

    def _judge(self, requests: list[Waiting]) -> None:
        batches = self.model.score(part for request in requests for part in request.parts)
        rows = list(self.model.rows([one for batch in batches for one in batch], self.monitor))
        drift, each = self.monitor.drift(), iter(rows)
        self.drift = str(drift)
        for request in requests:
            request.rows = [held(row, drift) for row in islice(each, len(request.parts))]


class SizeLimit:
    """Refuses a request as soon as it states or reaches too many bytes."""

    def __init__(self, app: ASGIApp, megabytes: float) -> None:
        self.app, self.megabytes = app, megabytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stated, received = int(dict(scope.get("headers", ())).get(b"content-length", 0)), 0

        async def counted() -> Message:
            nonlocal received
            self._check(stated)
            message = await receive()
            received += len(message.get("body", b""))
            self._check(received)
            return message

        await self.app(scope, counted, send)

    def _check(self, size: int) -> None:
        if size > self.megabytes * 2**20:
            advice = "Send fewer files at once, or start the server with a larger --max-mb."
            raise HTTPException(413, f"The upload exceeds {self.megabytes:g} MB. {advice}")


class WholeUpload:
    """Refuses a multipart body that ends early. The parser would drop its last file in silence."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = dict(scope.get("headers", ())).get(b"content-type")
        boundary = parse_options_header(kind)[1].get(b"boundary", b"")
        closing, tail, closed = b"\r\n--" + boundary + b"--", b"\r\n", not boundary

        async def checked() -> Message:
            nonlocal tail, closed
            message = await receive()
            recent = tail + message.get("body", b"")  # the boundary may lie across two messages
            tail, closed = recent[-len(closing) :], closed or closing in recent
            if not closed and not message.get("more_body"):
                raise HTTPException(400, "The upload ended early, so nothing was judged. Send it again.")
            return message

        await self.app(scope, checked, send)


def create_app(model: Model, megabytes: float, hosts: list[str]) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from the internet.
    app, judge = FastAPI(title="faultwise", docs_url=None, redoc_url=None), Judge(model)
    app.add_middleware(SizeLimit, megabytes=megabytes)
    app.add_middleware(WholeUpload)
    guard(app, hosts)

    def page(rows: list[Row]) -> bytes:
        about = promises(model)
        title = f"Judge parts with model {model.model_id}"
        return render("serve.html", title=title, rows=rows, drift=judge.drift, megabytes=megabytes, **about)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "model_id": model.model_id, "drift": judge.drift}

    @app.post("/predict")
    def predict(files: list[UploadFile], heatmaps: bool = False) -> dict[str, Any]:
        return {"rows": judge(files, heatmaps), "drift": judge.drift}

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def blank_page() -> bytes:
        return page([])

    @app.post("/", response_class=HTMLResponse, include_in_schema=False)
    def answered_page(files: list[UploadFile]) -> bytes:
        return page(judge(files, heatmaps=True))

    return app


def serve(model: Model, host: str, port: int, megabytes: float, tracker: Tracker) -> None:
    listener = listen(host, port, "--host or --port")
    address, port = listener.getsockname()
    local = ipaddress.ip_address(address).is_loopback
    app = create_app(model, megabytes, [host, address, "localhost"] if local else ["*"])
    reach = "" if local else " Anyone who can reach this machine can use it, without a password."
    tracker.note(f"Model {model.model_id} is at http://{host}:{port}/{reach}\nCtrl-C stops the server.")
    run(app, listener)
