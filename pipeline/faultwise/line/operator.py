"""The operator's page, and the requests that only it makes. Programs use /predict."""

import io
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, UploadFile
from fastapi.responses import HTMLResponse

from faultwise.dataset import tables
from faultwise.dataset.folders import CLUTTER
from faultwise.dataset.inputs import cut_logs
from faultwise.dataset.layouts.table import files_of
from faultwise.dataset.sifting import DOCUMENTS
from faultwise.line.operator_words import shown
from faultwise.line.station import Station
from faultwise.line.uploads import Uploads
from faultwise.reports.pages import render
from faultwise.reports.wording import promises

MOST_FILES = 1000  # that the parser takes in one request
WITHDRAWN = "In a test, this model made more mistakes than it should. Tell the engineer."


def add_page(app: FastAPI, station: Station, megabytes: float) -> None:
    routes = APIRouter(include_in_schema=False)

    @contextmanager
    def received(files: list[UploadFile]) -> Iterator[Uploads]:
        with tempfile.TemporaryDirectory() as folder:
            yield Uploads(files, Path(folder).resolve(), station.model.main.reading.encoding)

    def rows_in(file: UploadFile) -> int:
        """How many parts it lists, which is none unless it is a table."""
        with received([file]) as alone:
            file.file.seek(0)
            return sum(part.source not in alone.sent for part in alone.parts)

    @routes.get("/", response_class=HTMLResponse)
    async def page() -> bytes:
        names = {"tables": tables.SUFFIXES, "clutter": CLUTTER, "documents": DOCUMENTS}
        setup = {"megabytes": megabytes, "most_files": MOST_FILES} | {
            key: sorted(names[key]) for key in names
        }
        about = promises(station.model)
        warnings = {"simulated": about["simulated"], "withdrawn": [WITHDRAWN] * bool(about["withdrawn"])}
        return render("serve.html", title="faultwise station", setup=setup, **warnings)

    @routes.post("/page/tables")
    def which_are_tables(files: list[UploadFile]) -> list[int]:
        return [index for index, file in enumerate(files) if rows_in(file)]

    @routes.post("/page/rows")
    def files_of_rows(files: list[UploadFile]) -> list[dict[str, Any]]:
        """Given a table and the names that were dropped, the places among them of each row's files."""
        table, count = files[0], rows_in(files[0])
        stand_ins = [UploadFile(io.BytesIO(), filename=name) for name in json.load(files[1].file)]
        with received([table, *stand_ins]) as sent:
            places = {path: place for place, path in enumerate(list(sent.sent)[1:])}
            return [
                {"name": part.name, "needs": [places[path] for path in files_of([part]) if path in places]}
                for part in sent.parts[:count]
            ]

    @routes.post("/page/judge")
    def judge(files: list[UploadFile], first: int = 0, count: int = MOST_FILES) -> dict[str, Any]:
        """A long table comes again with each share of its files, and `first` and `count` say which rows."""
        model, before = station.model, station.drift
        with received(files) as sent:
            parts = list(cut_logs(sent.parts[first : first + count], model.main.reading))
            inputs = [one.name for one in model.inputs]
            rows = station.judge(parts, [sent.explained(part, inputs) for part in parts])
            # Drift outlasts the parts that caused it, and later ones must not get the blame.
            drifted = bool(station.drift) and not before
            return {"parts": list(map(partial(shown, model), rows, parts)), "drifted": drifted}

    app.include_router(routes)
