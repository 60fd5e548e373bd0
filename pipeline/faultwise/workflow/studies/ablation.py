"""Runs every arm, compares it with the full recipe, and recommends one."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from faultwise.config.schema import Config
from faultwise.config.sources import digest, flatten, stated
from faultwise.errors import InputError
from faultwise.files import write_whole
from faultwise.tracker import Relay, Tracker
from faultwise.workflow.cluster import Cluster
from faultwise.workflow.studies.arms import Recipe, for_data
from faultwise.workflow.studies.comparison import HELPS, RISK, Estimate, difference
from faultwise.workflow.studies.measuring import Measured, measure
from faultwise.workflow.studies.trials import Trials

COLUMNS = ["arm", "mechanism", "verdict", "delta", "delta_low", "delta_high", "auroc", "balanced_accuracy"]
COLUMNS += ["shipped_verdict", "shipped_delta", "shipped_delta_low", "shipped_delta_high", "shipped_auroc"]
COLUMNS += ["shipped_p", "good_passed", "good_passed_delta", "defects_passed", "escape_limit", "seeds"]
COLUMNS += ["sparsity", "epoch_kept", "seconds", "settings", "status", "error", "run_id"]
OpenRun = Callable[[str, Config, Mapping[str, str]], AbstractContextManager[Tracker]]
Row = dict[str, Any]


def ablate(
    trials: Trials, recipes: list[Recipe], open_run: OpenRun, tracker: Tracker, cluster: Cluster | None = None
) -> list[Row]:
    """A row for each arm. Finished arms are read back, and a failed one does not stop the others."""
    recipes = for_data(recipes, trials.samples)
    keys = [trials.trunk_key(one) for one in recipes]
    order = sorted(range(len(recipes)), key=lambda i: keys.index(keys[i]))  # arms that share a trunk first
    if cluster:
        trials.send(cluster, [recipes[index] for index in order])
    full = cache(lambda seeds: measure(trials, trials.full, seeds, Relay(tracker)))
    rows: dict[int, Row] = {}
    for index in order:
        tracker.note(f"Arm {len(rows) + 1} of {len(recipes)}: {recipes[index].arm.name}")
        rows[index] = _row(trials, recipes[index], full, open_run)
        if error := rows[index]["error"]:
            if index == 0:
                raise InputError(error)
            tracker.note(f"  failed: {error}")
    return [rows[index] for index in range(len(recipes))]


def earned(rows: list[Row], recipes: list[Recipe]) -> Recipe | None:
    """The best change to the shipped model that luck cannot explain, given every arm and every look at it.

    Only one is taken, since no two were tried together.
    """
    changes = {
        one.arm.name: one for one in recipes if one.arm.set and not (one.arm.half or one.arm.without_input)
    }
    looks = 2 * len(changes) * recipes[0].config.study.repeats  # at two scores
    better = [row for row in rows if row["arm"] in changes and row["shipped_verdict"] == HELPS]
    clear = [row for row in better if row["shipped_p"] < RISK / looks]
    return changes[max(clear, key=lambda row: row["shipped_delta"])["arm"]] if clear else None


def as_measured(changes: Mapping[str, Any], trials: Trials) -> dict[str, Any]:
    """With what makes `train` repeat the study's model, which always had its network trained."""
    on_trial = changes and trials.samples.settings.kind == "signal"
    return stated(changes) | ({"ensemble.trial": False} if on_trial else {})


def log(run: Tracker, figures: Row, tags: Mapping[str, str], curves: list[dict[str, float]]) -> None:
    run.result(figures, tags)  # first, since MLflow's comparison opens on the first metric
    for number, metrics in enumerate(curves, 1):
        run.epoch(number, metrics)


def _compare(
    trials: Trials, recipe: Recipe, full: Callable[[int], Measured], tracker: Tracker
) -> tuple[Row, dict[str, str], Measured]:
    """Figures and verdicts. Seeds are added while they could change the verdict."""
    most, scoring = trials.base.study.repeats, trials.scoring
    whole, network = full(most).shipped.auroc(scoring), full(most).network.auroc(scoring)
    # An arm that trains nothing new has every seed for free.
    for seeds in range(most if trials.trains_as_full(recipe) else 1, most + 1):
        ours, theirs = measure(trials, recipe, seeds, tracker), full(seeds)
        shipped = difference(ours.shipped, theirs.shipped, scoring)
        change = shipped if recipe.only_drops else difference(ours.network, theirs.network, scoring)
        if not change.is_open:
            break
    # The full recipe's figure from all its seeds, plus the paired difference, so that all rows compare.
    figures = {"auroc": min(1.0, (whole if recipe.only_drops else network) + change.auroc.value)}
    figures |= _columns("delta", change.auroc) | ours.figures | _columns("shipped_delta", shipped.auroc)
    figures |= {
        "shipped_auroc": min(1.0, whole + shipped.auroc.value),
        "shipped_p": shipped.p,
        "seeds": seeds,
    }
    if scoring.has_good:
        figures["good_passed_delta"] = ours.figures["good_passed"] - theirs.figures["good_passed"]
    verdicts = {"verdict": change.verdict(), "shipped_verdict": shipped.verdict()}
    return figures, dict.fromkeys(verdicts, "") if recipe == trials.full else verdicts, ours


def _columns(name: str, estimate: Estimate) -> Row:
    return {name: estimate.value, f"{name}_low": estimate.interval[0], f"{name}_high": estimate.interval[1]}


def _row(trials: Trials, recipe: Recipe, full: Callable[[int], Measured], open_run: OpenRun) -> Row:
    arm, keys = recipe.arm, [trials.key(one, without=("study.",)) for one in (recipe, trials.full)]
    path = trials.work / f"{digest([arm.model_dump(), trials.base.study.repeats, *keys])}.json"
    if path.exists():
        return json.loads(path.read_bytes())
    settings = ", ".join(f"{key}={value}" for key, value in flatten(arm.set).items())
    row = dict.fromkeys(COLUMNS, "") | {"arm": arm.name, "mechanism": arm.mechanism, "settings": settings}
    run = Tracker()
    try:
        with open_run(arm.name, recipe.config, {"arm": arm.name, "mechanism": arm.mechanism}) as run:
            # Through a relay, since several seeds would draw over each other's curves.
            figures, verdicts, measured = _compare(trials, recipe, full, Relay(run))
            log(run, figures, verdicts, measured.curves)
    except OSError:  # a full disk or a lost cluster would fail every arm
        raise
    except Exception as error:
        return row | {"status": "failed", "error": str(error) or type(error).__name__, "run_id": run.run_id}
    row |= figures | verdicts | {"status": "finished", "run_id": run.run_id}
    write_whole(path, json.dumps(row).encode())
    return row
