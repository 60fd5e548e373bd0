"""What a recipe's trainings answer: the network alone, and the model as `train` would ship it."""

from dataclasses import dataclass, replace

import numpy as np

from faultwise.config.schema import Decision
from faultwise.dataset.part import MAIN
from faultwise.decision.calibration import Calibration, balancing_weights
from faultwise.decision.fusion import Fusion
from faultwise.decision.policy import Policy
from faultwise.members.fitting import calibrate, held_out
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
    further = {name: _further(one, recipe, trials) for name, one in trials.further(recipe, tracker).items()}
    whole, facts = zip(*(_shipped(one, others, further, recipe, trials) for one in outcomes), strict=True)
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


def _calibrations(fitted: list[Fitted], others: Others, recipe: Recipe, trials: Trials) -> list[Calibration]:
    """On all folds, and then without each."""
    prepared = configured(others.prepared, recipe.config)
    calibrations = [calibrate(fitted, prepared, others.folds)]
    for number in range(len(others.folds)):
        rest = [replace(one, held_out=one.held_out[trials.held.folds != number]) for one in fitted]
        calibrations.append(calibrate(rest, prepared, others.folds[:number] + others.folds[number + 1 :]))
    return calibrations


def _further(members: Others, recipe: Recipe, trials: Trials) -> np.ndarray:
    """An input's evidence under each calibration, in the shape of the main input's."""
    logits = np.stack([one.held_out for one in members.fitted])[:, None, None]
    return np.array([one.evidence(logits) for one in _calibrations(members.fitted, members, recipe, trials)])


def _fused(inputs: list[np.ndarray], others: Others, trials: Trials) -> np.ndarray:
    """Each input is calibrations × 1 × draws × parts × classes. The fusion leaves out the same folds."""
    held, fused = held_out(others.prepared.samples, others.folds), []
    for number, each in enumerate(np.stack(np.broadcast_arrays(*inputs), 1), -1):
        rows = trials.held.folds != number
        fused.append(Fusion.fit(each.mean((1, 2))[:, rows], held.among(rows)).evidence(each))
    return np.array(fused)


def _shipped(
    outcome: Outcome, others: Others, further: dict[str, np.ndarray], recipe: Recipe, trials: Trials
) -> tuple[np.ndarray, dict]:
    """Evidence as weighed on all folds and then without each, and the shares that pass at the limit."""
    draws, _, classes = outcome.logits.shape
    network = Fitted(Network(LOGITS, [len(trials.folds), draws, classes]), outcome.logits.mean(0))
    calibrations = _calibrations([*others.fitted, network], others, recipe, trials)
    logits = np.stack(np.broadcast_arrays(*(one.held_out for one in others.fitted), outcome.logits[None]))
    held = calibrations[0].evidence(logits)[0]
    if trials.validation:
        logits = np.stack(np.broadcast_arrays(*others.validation[:, :, None], outcome.validation))
    each = np.array([calibration.evidence(logits) for calibration in calibrations])
    if further:  # which rules out validation parts
        kept = [one for name, one in ({MAIN: each} | further).items() if name != recipe.arm.without_input]
        each = np.broadcast_to(_fused(kept, others, trials), each.shape)
        held = each[0, 0]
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
