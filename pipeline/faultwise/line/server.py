"""Judges uploaded files over HTTP. A name that a client sends labels its row, and is never opened."""

import base64
import ipaddress
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, HTTPException, Request, UploadFile
from fastapi.responses import JSONResponse
from python_multipart.multipart import parse_options_header
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faultwise.line.listening import guard, listen, run
from faultwise.line.operator import add_page
from faultwise.line.record import is_recorded
from faultwise.line.station import Station
from faultwise.line.uploads import judged
from faultwise.reports.batch import drawn
from faultwise.tracker import Tracker

MOST_HEATMAPS = 16  # in one answer, which they would otherwise make too large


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


def create_app(station: Station, megabytes: float, hosts: list[str]) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from the internet.
    app = FastAPI(title="faultwise", docs_url=None, redoc_url=None)
    app.add_middleware(SizeLimit, megabytes=megabytes)
    app.add_middleware(WholeUpload)
    guard(app, hosts)
    add_page(app, station, megabytes)

    @app.exception_handler(OSError)
    def unrecorded(request: Request, error: OSError) -> JSONResponse:
        cause = f"The server cannot write to its disk ({error.strerror}), so nothing was judged."
        return JSONResponse({"detail": f"{cause} Send the parts again once that is mended."}, 507)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        alarms = list(map(asdict, station.alarms()))
        status = "cannot record" if station.recording_fails else "alarm" if alarms else "ok"
        model_id = station.model.model_id
        return {"status": status, "model_id": model_id, "drift": station.drift, "alarms": alarms}

    @app.post("/predict")
    def predict(files: list[UploadFile], heatmaps: bool = False) -> dict[str, Any]:
        with judged(station, files) as pairs:
            model = station.model
            for row, part in pairs[: MOST_HEATMAPS * heatmaps]:
                if not row["error"] and row["model_id"] == model.model_id:  # or another has just come
                    row["heatmap"] = base64.b64encode(drawn(model, row, part)).decode()
        rows = [{name: cell for name, cell in row.items() if not is_recorded(name)} for row, _ in pairs]
        return {"rows": rows, "drift": station.drift}

    @app.post("/clear")
    async def clear() -> dict[str, Any]:
        station.clear()
        return await health()

    return app


def serve(station: Station, host: str, port: int, megabytes: float, tracker: Tracker) -> None:
    listener = listen(host, port, "--host or --port")
    address, port = listener.getsockname()
    local = ipaddress.ip_address(address).is_loopback
    app = create_app(station, megabytes, [host, address, "localhost"] if local else ["*"])
    reach = "" if local else " Anyone who can reach this machine can use it, without a password."
    model_id = station.model.model_id
    tracker.note(f"Model {model_id} is at http://{host}:{port}/{reach}\nCtrl-C stops the server.")
    run(app, listener)
