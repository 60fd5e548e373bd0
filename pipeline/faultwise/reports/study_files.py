"""A study's runs in MLflow, and its files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faultwise.config.schema import Config
from faultwise.config.sources import configure, stated, to_yaml
from faultwise.files import check_unlocked
from faultwise.reports import record
from faultwise.reports.study import study_files
from faultwise.store.receipts import Receipt
from faultwise.store.spreadsheet import csv_bytes
from faultwise.store.tracking import Run
from faultwise.store.ui import comparison_link
from faultwise.tracker import Tracker
from faultwise.workflow.studies.ablation import COLUMNS, Row
from faultwise.workflow.studies.trials import Trials

ARMS, TRIALS = "arms.csv", "trials.csv"


class Study:
    def __init__(self, trials: Trials, folder: Path, tracker: Tracker) -> None:
        self.trials, self.folder, self.tracker = trials, folder, tracker
        self.name = folder.resolve().name
        self.rows: list[Row] = []  # one for each arm or trial
        self.link = ""  # to MLflow's comparison of their runs
        for table in (ARMS, TRIALS):
            check_unlocked(folder / table)

    def open_run(self, name: str, config: Config, tags: Mapping[str, str]) -> Run:
        """Flat and tagged: MLflow collapses nested runs, and leaves them out of its charts."""
        run = Run(name, self.tracker)
        record.describe(run, self.trials.samples, config)
        run.describe({}, {"study": self.name, **tags})
        run.start()
        return run

    def finish_ablation(self, rows: list[Row]) -> None:
        files = {ARMS: csv_bytes(COLUMNS, rows)} | study_files(self.name, rows, self.trials)
        self._finish("ablation", rows, files)

    def finish_tuning(self, rows: list[Row], best: Mapping[str, Any]) -> None:
        given = {
            key: value for key, value in stated(self.trials.base).items() if not key.startswith("study.")
        }
        remark = f"# The best of {len(rows)} trials on the same folds. Its score there is optimistic.\n"
        config = (remark + to_yaml(configure(given, best))).encode()
        self._finish("tuning", rows, {TRIALS: csv_bytes(list(rows[0]), rows), "config.yaml": config})

    def _finish(self, kind: str, rows: list[Row], files: dict[str, bytes]) -> None:
        """The files also go to the first run, that of the recipe as given."""
        self.rows = rows
        receipt = Receipt(self.trials.work / f"{kind}.receipt", self.tracker)
        for name, content in files.items():
            receipt.write(self.folder / name, content)
        receipt.save()
        if rows[0]["run_id"]:
            run = Run(self.name, self.tracker, run_id=rows[0]["run_id"])
            run.artifacts(files)
            if run.enabled:
                self.link = comparison_link(
                    run.experiment_id, [row["run_id"] for row in rows if row["run_id"]]
                )
