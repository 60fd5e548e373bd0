"""A study's runs in MLflow, and its files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from faultwise.config.schema import Config
from faultwise.config.sources import configure, digest, stated, to_yaml
from faultwise.files import check_unlocked
from faultwise.reports import record
from faultwise.reports.study import study_files
from faultwise.store import runs, studies
from faultwise.store.receipts import Receipt
from faultwise.store.spreadsheet import csv_bytes
from faultwise.store.tracking import Run
from faultwise.store.ui import comparison_link
from faultwise.tracker import Tracker
from faultwise.workflow.studies.ablation import COLUMNS, Row, as_measured
from faultwise.workflow.studies.arms import plan
from faultwise.workflow.studies.trials import Trials

ARMS, TRIALS = "arms.csv", "trials.csv"


class Study:
    def __init__(self, trials: Trials, folder: Path, tracker: Tracker) -> None:
        self.trials, self.folder, self.tracker = trials, folder, tracker
        self.name = folder.resolve().name
        # As it was typed, so that `welds/study` and `tiles/study` differ in MLflow's list.
        self.label = self.name if folder.is_absolute() or not folder.name else folder.as_posix()
        self.rows: list[Row] = []  # one for each arm or trial
        self.link = ""  # to MLflow's comparison of their runs
        self.reachable = True  # or MLflow is left alone until the study ends
        for table in (ARMS, TRIALS):
            check_unlocked(folder / table)

    def open_run(self, name: str, config: Config, tags: Mapping[str, str]) -> Run:
        """Flat and tagged: MLflow collapses nested runs, and leaves them out of its charts."""
        run = Run(f"{self.label}: {name}", self.tracker, enabled=self.reachable)
        record.describe(run, self.trials.samples, config)
        run.describe({}, {"study": self.label, **tags})
        run.start()
        self.reachable = run.enabled
        return run

    def finish_ablation(self, rows: list[Row]) -> None:
        configs = {one.arm.name: one.config for one in plan(self.trials.base)}

        def open_run(row: Mapping[str, Any]) -> Run:
            tags = {key: row[key] for key in ("arm", "mechanism")}
            return self.open_run(row["arm"], configs[row["arm"]], tags)

        self._log("ablation", rows, open_run, studies.ARM_COLUMNS)
        files = {ARMS: csv_bytes(COLUMNS, rows)} | study_files(self.name, rows, self.trials)
        self._finish("ablation", rows, files)

    def finish_tuning(self, rows: list[Row], best: Mapping[str, Any]) -> None:
        def open_run(row: Mapping[str, Any]) -> Run:
            config = configure(self.trials.base, {key: row[key] for key in best})
            return self.open_run(f"trial {row['trial']}", config, {"trial": str(row["trial"])})

        score = next(iter(studies.figures(rows[0])))
        self._log(
            "tuning", rows, open_run, {f"metrics.`{score}`": 115} | {f"params.`{key}`": 130 for key in best}
        )
        given = {
            key: value for key, value in stated(self.trials.base).items() if not key.startswith("study.")
        }
        remark = f"# The best of {len(rows)} trials on the same folds. Its score there is optimistic.\n"
        config = (remark + to_yaml(configure(given, as_measured(best, self.trials)))).encode()
        self._finish("tuning", rows, {TRIALS: csv_bytes(list(rows[0]), rows), "config.yaml": config})

    def _log(
        self,
        kind: str,
        rows: list[Row],
        open_run: Callable[[Mapping[str, Any]], Run],
        columns: Mapping[str, int],
    ) -> None:
        key, self.reachable = digest([kind, str(self.folder.resolve())]), True
        try:
            experiment, search = studies.reconcile(rows, key, open_run)
            studies.save_view(experiment, key, self.label, search, columns)
        except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
            self.tracker.note(
                "The study is not fully logged to MLflow. Once it can be reached, the same command logs it. "
                f"The cause: {runs.explain(error)}"
            )
        else:
            self.link = comparison_link(experiment, key)

    def _finish(self, kind: str, rows: list[Row], files: dict[str, bytes]) -> None:
        """The files also go to the first run, that of the recipe as given."""
        self.rows = rows
        receipt = Receipt(self.trials.work / f"{kind}.receipt", self.tracker)
        for name, content in files.items():
            receipt.write(self.folder / name, content)
        receipt.save()
        if self.link:
            Run(self.name, self.tracker, run_id=rows[0]["run_id"]).artifacts(files)
