"""What a recipe's trainings answer: the network alone, and the model as `train` would ship it."""

from dataclasses import dataclass, replace

import numpy as np

from faultwise.config.schema import Decision
from faultwise.decision.calibration import Calibration, balancing_weights
from faultwise.decision.policy import Policy
from faultwise.members.fitting import calibrate
from faultwise.members.interface import Fitted
from faultwise.members.kinds.network import Network
from faultwise.members.network.outputs import LOGITS
from faultwise.tracker import Tracker
from faultwise.workflow.studies.arms import Recipe
from faultwise.workflow.studies.comparison import Answers
from faultwise.workflow.studies.trainer import Others, configured
from faultwise.workflow.studies.trials import Outcome, Trials


@dataclass(frozen=True)
class Measured:
    network: Answers
    shipped: Answers
    figures: dict[str, float]  # means over the seeds
    curves: list[dict[str, float]]  # of the first seed


def measure(trials: Trials, recipe: Recipe, seeds: int, tracker: Tracker) -> Measured:
    outcomes = [trials.run(recipe, repeat, tracker) for repeat in range(seeds)]
    others, ensemble = trials.others(recipe, tracker), recipe.config.ensemble
    alone = [_alone(outcome, trials) for outcome in outcomes]
    whole, facts = zip(*(_shipped(outcome, others, recipe, trials) for outcome in outcomes), strict=True)
    evidence, *reweighed = np.concatenate(whole, 1)
    network = Answers(np.concatenate(alone), ensemble.combine, ensemble.members > 1)
    shipped = replace(network, evidence=evidence, reweighed=tuple(reweighed))
    judged, labels = shipped if recipe.only_drops else network, trials.scoring.labels
    right = np.mean([one.argmax(1) == labels for one in judged.combined()], axis=0)
    figures = {"balanced_accuracy": float(balancing_weights(labels) @ right)}
    for each in (facts, [outcome.facts for outcome in outcomes]):
        figures |= {key: float(np.mean([one[key] for one in each])) for key in each[0]}
    return Measured(network, shipped, figures, outcomes[0].epochs)


def _alone(outcome: Outcome, trials: Trials) -> np.ndarray:
    calibration = Calibration.fit(outcome.logits.mean(0)[None], trials.held.labels)
    return calibration.evidence((outcome.validation if trials.validation else outcome.logits[None])[None])


def _shipped(outcome: Outcome, others: Others, recipe: Recipe, trials: Trials) -> tuple[np.ndarray, dict]:
    """Evidence as weighed on all folds and then without each, and the shares that pass at the limit."""
    draws, _, classes = outcome.logits.shape
    network = Fitted(Network(LOGITS, [len(trials.folds), draws, classes]), outcome.logits.mean(0))
    fitted, prepared = [*others.fitted, network], configured(others.prepared, recipe.config)
    calibrations = [calibrate(fitted, prepared, others.folds)]
    for number in range(len(others.folds)):
        rest = [replace(one, held_out=one.held_out[trials.held.folds != number]) for one in fitted]
        calibrations.append(calibrate(rest, prepared, others.folds[:number] + others.folds[number + 1 :]))
    logits = np.stack(np.broadcast_arrays(*(one.held_out for one in others.fitted), outcome.logits[None]))
    held = calibrations[0].evidence(logits)[0]
    if trials.validation:
        logits = np.stack(np.broadcast_arrays(*others.validation[:, :, None], outcome.validation))
    each = np.array([calibration.evidence(logits) for calibration in calibrations])
    if not trials.held.has_good:
        return each, {}
    # As defaults, the limits give way to what the parts can support, and refuse nothing.
    limits = Decision.model_construct(set(), **recipe.config.decision.model_dump())
    policy = Policy.fit(held.mean(0), trials.held.labels, trials.held.groups, True, limits)
    models = [np.concatenate(each[0])] if recipe.config.ensemble.members > 1 else each[0]
    passed, good = (
        np.mean([policy.decide(one).decision == "pass" for one in models], 0),
        trials.scoring.labels == 0,
    )
    return each, {
        "good_passed": passed[good].mean(),
        "defects_passed": passed[~good].mean(),
        "escape_limit": policy.limits["max_escape_rate"].rate,
    }
