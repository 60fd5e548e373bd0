"""Searches for the settings that give the best shipped model, on the same folds, within a time budget."""

import time
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from faultwise.config.sources import configure, flatten, stated
from faultwise.errors import InputError
from faultwise.tracker import Relay, Tracker
from faultwise.workflow.studies.ablation import OpenRun, Row, log
from faultwise.workflow.studies.arms import FULL, Recipe
from faultwise.workflow.studies.measuring import measure
from faultwise.workflow.studies.trials import Trials

SPACE = {
    "training.learning_rate": FloatDistribution(1e-4, 5e-3, log=True),
    "training.weight_decay": FloatDistribution(1e-3, 1, log=True),
    "training.label_smoothing": FloatDistribution(0, 0.2),
    "training.epochs": IntDistribution(3, 12),
    "training.batch_size": CategoricalDistribution([16, 32]),
    "network.dropout": FloatDistribution(0, 0.6),
    "network.depth": IntDistribution(1, 3),
}


class OutOfTime(Exception):
    pass


class Deadline(Relay):
    def __init__(self, progress: Tracker, end: float) -> None:
        super().__init__(progress)
        self.end = end

    def epoch(self, number: int, metrics: Mapping[str, float]) -> None:
        if time.monotonic() > self.end:
            raise OutOfTime


def tune(trials: Trials, open_run: OpenRun, tracker: Tracker) -> list[Row]:
    """A row for each finished trial. The first is the recipe as given, and stated settings stay fixed."""
    base = trials.base
    space = {key: values for key, values in SPACE.items() if key not in stated(base)}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=base.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial({key: value for key, value in flatten(base.model_dump()).items() if key in space})
    end = time.monotonic() + 60 * base.study.minutes
    rows: list[Row] = []
    for number in range(base.study.trials if space else 1):
        trial = study.ask(space)
        chosen = {key: _rounded(value) for key, value in trial.params.items()}
        config, name = configure(base, chosen), f"trial {number}"
        try:
            with open_run(name, config, {"trial": str(number)}) as run:
                # The first trial always finishes, so that there is a result.
                measured = measure(
                    trials, Recipe(FULL, config), 1, Deadline(run, end) if rows else Relay(run)
                )
                figures = {"auroc": measured.shipped.auroc(trials.scoring)} | measured.figures
                figures["network_auroc"] = measured.network.auroc(trials.scoring)
                log(run, figures, {}, measured.curves)
        except OutOfTime:
            break
        except InputError:  # a trial can diverge
            if not rows:
                raise
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            continue
        study.tell(trial, figures["auroc"])
        rows.append({"trial": number, **chosen, **figures, "run_id": run.run_id})
        tracker.note(f"Trial {number}: AUROC {figures['auroc']:.3f}")
        if time.monotonic() + figures["seconds"] / 2 > end:
            break
    return rows


def winner(rows: list[Row]) -> dict[str, Any]:
    """The best trial's settings. Of equally good trials, the earliest."""
    return {key: value for key, value in max(rows, key=lambda row: row["auroc"]).items() if key in SPACE}


def _rounded(value: Any) -> Any:
    return float(f"{value:.2g}") if isinstance(value, float) else value
