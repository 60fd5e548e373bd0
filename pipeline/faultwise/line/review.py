"""The inspector's page. A request names a part of the table, and never a file."""

import threading
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from faultwise.config.schema import Config, Data, Further
from faultwise.dataset.verdicts import table_of, verdicts_of
from faultwise.errors import InputError
from faultwise.line.listening import guard, listen, run
from faultwise.line.review_queue import Queue, opinion
from faultwise.line.review_views import Viewer
from faultwise.reports.pages import render
from faultwise.tracker import Tracker

HOST = "127.0.0.1"


class Given(BaseModel):
    verdict: str = Field(max_length=200)
    replaces: str = ""  # the verdict that the page showed, so that another window's is not lost unseen


def create_app(table: Path, settings: Data, inputs: dict[str, Further] | None = None) -> FastAPI:
    app, queue, turn = FastAPI(openapi_url=None), Queue(table), threading.Lock()
    guard(app, [HOST, "localhost"])
    config = Config(data=settings, inputs=inputs or {})
    viewer = Viewer(list(queue.parts.values()), config)

    def current(part: str | None = None) -> Queue:
        nonlocal queue, viewer
        if queue.is_stale:
            fresh = Queue(table)
            queue, viewer = fresh, Viewer(list(fresh.parts.values()), config)
        if part and part not in queue.parts:
            raise HTTPException(404, f"This part is no longer in {table.name}.")
        return queue

    @app.exception_handler(InputError)
    def refused(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409)

    @app.get("/")
    def page() -> HTMLResponse:
        content = render("review.html", title=f"Review {table.name}", table=str(table))
        return HTMLResponse(content, headers={"x-frame-options": "DENY"})

    @app.get("/queue")
    def listed() -> JSONResponse:
        with turn:
            now = current()
            parts = [
                {"id": part, "name": one.part.name, "verdict": now.verdicts.get(part, "")}
                for part, one in now.parts.items()
            ]
            return JSONResponse({"classes": list(now.classes.values()), "parts": parts})

    @app.get("/parts/{part}")
    def shown(part: str) -> JSONResponse:
        with turn:
            one = current(part).parts[part]
        return JSONResponse(viewer.view(one))

    @app.get("/parts/{part}/frames/{frame}")
    def stepped(part: str, frame: int, input: str) -> JSONResponse:
        with turn:
            one = current(part).parts[part]
        if input not in viewer.settings:
            raise HTTPException(404, f"{table.name} has no such input.")
        return JSONResponse(viewer.input(one, input, frame))

    @app.post("/parts/{part}")
    def judge(part: str, given: Given) -> dict[str, Any]:
        with turn:
            now = current(part)
            try:
                verdict = now.give(part, given.verdict, given.replaces)
            except OSError as error:
                advice = "Close it if a spreadsheet has it open, and check the disk."
                raise InputError(f"{verdicts_of(table)}: {error.strerror}. {advice}") from None
            return {
                "verdict": verdict,
                "opinion": opinion(now.parts[part]) if verdict else "",
                "classes": list(now.classes.values()),
                "done": len(now.verdicts),
            }

    return app


def serve(
    table: Path, settings: Data, port: int | None, tracker: Tracker, inputs: dict[str, Further] | None = None
) -> None:
    """Until Ctrl-C. Without a port, it takes any that is free."""
    table = table_of(table)
    app, listener = create_app(table, settings, inputs), listen(HOST, port or 0, "--port")
    tracker.note(
        f"Review {table} at http://{HOST}:{listener.getsockname()[1]}/\n"
        f"Each verdict is stored at once in {verdicts_of(table)}. Ctrl-C stops the server."
    )
    run(app, listener)
