"""Sets a model's limits from the held-out scores that it keeps, and tells what each limit would cost."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from faultwise.config.schema import Config
from faultwise.config.sources import ConfigSource, configure, stated
from faultwise.dataset.classes import Classes
from faultwise.decision.metrics import line_weights, measure
from faultwise.decision.novelty import Novelty
from faultwise.decision.policy import LIMITED, Policy, fault_score
from faultwise.decision.selection import TrainingSet
from faultwise.decision.thresholds import count_needed, lower_limit
from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.store.models import identify
from faultwise.workflow.evaluate import Assessment

CHOICES = (0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2)
CHANGEABLE = (*LIMITED, "confidence", "defect_rate", "good_pass_rate", "spot_check_rate")
MOST_DEFECTS = 100_000


@dataclass(frozen=True)
class Cost:
    """Of one limit on escapes. The shares are None where there are too few defects to state it."""

    max_escape_rate: float
    good_pass_rate: float | None
    review_rate: float | None
    defects_to_state: int  # further independent ones
    defects_to_halve: int | None  # likewise, for half the reviews. None if no number would do.


def set_limits(
    learned: TrainingSet, classes: Classes, novelty: Novelty, config: Config
) -> tuple[Policy, Assessment]:
    """The thresholds, and what they do to the held-out parts."""
    held = learned.evidence, learned.labels, learned.groups
    policy = Policy.fit(*held, classes.has_good, config.decision, learned.margin, learned.weights)
    policy = replace(policy, combine=config.ensemble.combine)
    verdicts = policy.decide(
        learned.evidence[None], novelty.judge(learned.novelty, np.where(learned.doubted, "?", ""))
    )
    mix = 1 - policy.prior[0] if policy.escapes else None
    figures = measure(verdicts, *held[1:], classes, policy, mix, learned.weights)
    return policy, Assessment(verdicts, learned.labels, learned.weights, figures)


def with_limits(model: Model, changes: ConfigSource) -> tuple[Model, Assessment]:
    given = stated(changes)
    if other := [key for key in given if key.removeprefix("decision.") not in CHANGEABLE]:
        raise InputError(
            f"{other[0]} cannot change without training. These can: decision.{', '.join(CHANGEABLE)}."
        )
    if not len(model.learned.labels):
        raise InputError(
            "This model is from before release 0.3.0, and kept no scores. Train again to change its limits."
        )
    if model.card.contradicted:
        raise InputError(
            "This model's test set contradicted its limits, so new ones would not hold either. "
            "Train again with parts like those of the test."
        )
    config = configure(model.card.stated, given)
    policy, held_out = set_limits(model.learned, model.classes, model.novelty, config)
    update = {"config": config, "stated": stated(config), "cross_validated": held_out.figures, "test": None}
    changed = replace(
        model, policy=policy, card=model.card.model_copy(update=update), attachments=dict(model.attachments)
    )
    changed.model_id = identify(changed)
    return changed, held_out


def costs(model: Model) -> list[Cost]:
    learned, policy = model.learned, model.policy
    if not (policy.escapes and len(learned.labels)):
        return []
    fault, scores = learned.labels > 0, fault_score(learned.evidence, np.array(policy.prior))
    outliers = model.novelty.judge(learned.novelty, np.where(learned.doubted, "?", ""))
    line = line_weights(fault, 1 - policy.prior[0], learned.weights)

    def shares(threshold: float) -> tuple[float, float]:
        moved = replace(policy, escapes=replace(policy.escapes, threshold=threshold))  # type: ignore[type-var]
        decision = moved.decide(learned.evidence[None], outliers).decision
        return float(np.average(decision == "pass", weights=line * ~fault)), float(
            line @ (decision == "review")
        )

    order = np.flatnonzero(fault)[np.argsort(scores[fault])]
    worth = policy.escapes.effective
    below = learned.weights[order].cumsum() / learned.weights[order].sum() * worth / (worth + 1)

    def cost(rate: float) -> Cost:
        defects = (
            scores[fault],
            learned.groups[fault],
            rate,
            policy.confidence,
            learned.margin,
            learned.weights[fault],
        )
        if (limit := lower_limit(*defects)).rate > rate:
            needed = count_needed(rate / learned.margin, policy.confidence)
            return Cost(rate, None, None, max(1, round(needed - worth)), None)
        passed, reviews = shares(limit.threshold)
        # More defects let the threshold rise towards the limit itself. They also teach, which is not counted.
        for count in np.unique(np.geomspace(worth + 1, MOST_DEFECTS, 60).astype(int)):
            allowed = special.bdtrik(1 - policy.confidence, count, rate / learned.margin)
            if shares(np.interp((int(allowed) + 1) / (count + 1), below, scores[order]))[1] <= reviews / 2:
                return Cost(rate, passed, reviews, 0, max(1, int(float(f"{count - worth:.2g}"))))
        return Cost(rate, passed, reviews, 0, None)

    return [cost(rate) for rate in sorted({*CHOICES, policy.escapes.rate})]
