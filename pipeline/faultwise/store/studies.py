"""A study in MLflow: one run for each row of its table, and a saved view that compares them."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from faultwise.config.sources import digest
from faultwise.store import runs
from faultwise.store.tracking import Run, now

TEXTS = ("verdict", "error", "settings")
# MLflow's names for the columns, with widths in pixels that fit a laptop's screen together.
NAME = {"attributes.`Run Name`": 290}
ARM_COLUMNS = {
    "metrics.`delta`": 100,
    "tags.`verdict`": 180,
    "metrics.`delta_low`": 105,
    "metrics.`delta_high`": 105,
}


def reconcile(
    rows: Sequence[dict[str, Any]], study: str, open_run: Callable[[Mapping[str, Any]], Run]
) -> tuple[str, str]:
    """Gives every row a run in this store that holds its final figures, and mends its `run_id`.

    Returns the experiment's id, and a filter that finds these runs and no earlier attempts.
    """
    client, experiment = runs.open_experiment()
    for row in rows:
        # A resumed study brings its dead id again, so the run that replaced it is found by the row.
        key = digest([study, row.get("arm", row.get("trial")), figures(row)])
        if not (found := _find(client, experiment, row["run_id"], key)):
            opened = open_run(row)
            opened.end("FAILED" if row.get("status") == "failed" else "FINISHED")
            found = client.get_run(opened.run_id)
        _update(client, found, row, key)
        row["run_id"] = found.info.run_id
    together = digest([row["run_id"] for row in rows])
    for row in rows:
        client.set_tag(row["run_id"], f"comparison.{study}", together)
    return experiment, f"tags.`comparison.{study}` = '{together}'"


def save_view(experiment: str, study: str, name: str, search: str, columns: Mapping[str, int]) -> None:
    """The table of runs, sorted by its first figure. A link alone cannot choose the columns."""
    first = next(column for column in columns if column.startswith("metrics."))
    state = {
        "searchFilter": search,
        "orderByKey": first,
        "orderByAsc": first in ARM_COLUMNS,  # what is missed most comes first, and so does the best trial
        "selectedColumns": list(columns),
        "columnOrder": [*NAME, *columns],
        "columnWidths": NAME | dict(columns),
        "runsHiddenMode": "SHOW_ALL",
    }
    view = json.dumps({"name": name, "createdAt": now(), "state": json.dumps(state)})
    runs.open_experiment()[0].set_experiment_tag(experiment, f"mlflow.sharedViewState.{study}", view)


def figures(row: Mapping[str, Any]) -> dict[str, float]:
    """A key with a dot is a setting, which the run has as a parameter."""
    return {
        key: 0.0 if abs(float(value)) < 1e-6 else float(value)  # a narrow column shows 3.1e-17 as 3.1
        for key, value in row.items()
        if isinstance(value, Real) and "." not in key and key != "trial"
    }


def _find(client: Any, experiment: str, run_id: str, key: str) -> Any:
    with suppress(runs.mlflow().MlflowException):  # another store's id, or none
        run = client.get_run(run_id)
        if (run.info.experiment_id, run.info.lifecycle_stage) == (experiment, "active"):
            return run
    return next(iter(client.search_runs([experiment], f"tags.row = '{key}'")), None)


def _update(client: Any, run: Any, row: Mapping[str, Any], key: str) -> None:
    from mlflow.entities import Metric, RunTag

    failed = row.get("status") == "failed"
    changed = {name: value for name, value in figures(row).items() if run.data.metrics.get(name) != value}
    tags = {name: row[name] for name in TEXTS if row.get(name)} | {"row": key}
    if failed:
        tags["verdict"] = "failed"
    client.log_batch(
        run.info.run_id,
        metrics=[Metric(name, value, now(), 0) for name, value in changed.items()],
        tags=[RunTag(name, str(text)) for name, text in tags.items()],
    )
    if run.info.status != (status := "FAILED" if failed else "FINISHED"):
        client.set_terminated(run.info.run_id, status)
