"""Runs every arm, and compares it with the full recipe."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from faultwise.config.schema import Arm, Config
from faultwise.config.sources import digest, flatten
from faultwise.decision.calibration import balancing_weights
from faultwise.errors import InputError
from faultwise.files import write_whole
from faultwise.tracker import Relay, Tracker
from faultwise.workflow.cluster import Cluster
from faultwise.workflow.studies.arms import NO_MASKS
from faultwise.workflow.studies.comparison import ArmLogits, Scoring, difference, score
from faultwise.workflow.studies.trials import Outcome, Trials

COLUMNS = ["arm", "mechanism", "verdict", "delta", "delta_low", "delta_high", "auroc", "balanced_accuracy"]
COLUMNS += ["sparsity", "epoch_kept", "seconds", "settings", "status", "error", "run_id"]
OpenRun = Callable[[str, Config, Mapping[str, str]], AbstractContextManager[Tracker]]
Row = dict[str, Any]


def ablate(
    trials: Trials,
    arms: list[tuple[Arm, Config]],
    open_run: OpenRun,
    tracker: Tracker,
    cluster: Cluster | None = None,
) -> list[Row]:
    """A row for each arm. Finished arms are read back, and a failed one does not stop the others."""
    arms = [(arm, config) for arm, config in arms if arm is not NO_MASKS or trials.samples.masked.any()]
    keys = [trials.trunk_key(config) for _, config in arms]
    order = sorted(range(len(arms)), key=lambda i: keys.index(keys[i]))  # arms that share a trunk first
    if cluster:
        trials.send(cluster, (arms[index][1] for index in order))
    rows: dict[int, Row] = {}
    for index in order:
        arm, config = arms[index]
        tracker.note(f"Arm {len(rows) + 1} of {len(arms)}: {arm.name}")
        rows[index] = _row(trials, arm, config, open_run)
        if error := rows[index]["error"]:
            if index == 0:
                raise InputError(error)
            tracker.note(f"  failed: {error}")
    return [rows[index] for index in range(len(arms))]


def scoring_of(trials: Trials) -> Scoring:
    return Scoring(trials.labels, trials.groups, trials.fold_of, trials.samples.classes.has_good)


def measure(outcomes: list[Outcome], config: Config, trials: Trials) -> tuple[ArmLogits, Row]:
    scored, labels = _arm_logits(outcomes, config), trials.labels
    right = np.mean([logits.argmax(1) == labels for logits in scored.combined()], axis=0)
    figures = {"auroc": score(scored, scoring_of(trials))(np.ones(len(labels)))}
    figures["balanced_accuracy"] = float(balancing_weights(labels) @ right)
    return scored, figures | {
        key: float(np.mean([o.facts[key] for o in outcomes])) for key in outcomes[0].facts
    }


def log(run: Tracker, figures: Row, tags: Mapping[str, str], curves: Outcome) -> None:
    run.result(figures, tags)  # first, since MLflow's comparison opens on the first metric
    for number, metrics in enumerate(curves.epochs, 1):
        run.epoch(number, metrics)


def _arm_logits(outcomes: list[Outcome], config: Config) -> ArmLogits:
    logits = np.stack([outcome.logits for outcome in outcomes])
    return ArmLogits(logits, config.ensemble.combine, config.ensemble.members > 1)


def _row(trials: Trials, arm: Arm, config: Config, open_run: OpenRun) -> Row:
    base, repeats = trials.base, range(trials.base.study.repeats)
    named = [
        arm.model_dump(),
        len(repeats),
        *(trials.key(one, without=("study.",)) for one in (config, base)),
    ]
    path = trials.work / f"{digest(named)}.json"
    if path.exists():
        return json.loads(path.read_bytes())
    settings = ", ".join(f"{key}={value}" for key, value in flatten(arm.set).items())
    row = dict.fromkeys(COLUMNS, "") | {"arm": arm.name, "mechanism": arm.mechanism, "settings": settings}
    run = Tracker()
    try:
        with open_run(arm.name, config, {"arm": arm.name, "mechanism": arm.mechanism}) as run:
            quiet = Relay(run)  # several seeds would draw over each other's curves
            outcomes = [trials.run(config, repeat, quiet) for repeat in repeats]
            scored, figures = measure(outcomes, config, trials)
            full = _arm_logits([trials.run(base, repeat, quiet) for repeat in repeats], base)
            change = difference(scored, full, scoring_of(trials))
            figures |= {"delta": change.delta, "delta_low": change.low, "delta_high": change.high}
            verdict = change.verdict if arm.set else ""
            log(run, figures, {"verdict": verdict}, outcomes[0])
    except OSError:  # a full disk or a lost cluster would fail every arm
        raise
    except Exception as error:
        return row | {"status": "failed", "error": str(error) or type(error).__name__, "run_id": run.run_id}
    row |= figures | {"verdict": verdict, "status": "finished", "run_id": run.run_id}
    write_whole(path, json.dumps(row).encode())
    return row
