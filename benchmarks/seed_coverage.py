"""Do a study's 95% intervals hold zero about 95% of the time, between arms that differ only in seed?

    python benchmarks/seed_coverage.py DATA --out STUDY [--validation DATA] [--set KEY=VALUE] [--seeds 8]

With the folder and the settings of a finished study, it takes up that study's seeds. The pairs share seeds
and parts, so the shares are less exact than their number suggests.
"""

import argparse
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from faultwise.api import _open_study
from faultwise.config.sources import configure, parse_pairs
from faultwise.tracker import Tracker
from faultwise.workflow.studies.comparison import HELPS, HURTS, Answers, difference
from faultwise.workflow.studies.measuring import measure

PAIRS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--validation")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--seeds", type=int, default=8)
    given = parser.parse_args()
    config = configure(parse_pairs(given.set))
    trials = _open_study(given.data, given.validation, given.out, config, False).trials
    measured, rng = measure(trials, trials.full, given.seeds, Tracker()), np.random.default_rng(0)

    def of(answers: Answers, seeds: tuple[int, ...]) -> Answers:
        evidence, *reweighed = (
            np.concatenate([np.split(one, given.seeds)[seed] for seed in seeds])
            for one in (answers.evidence, *answers.reweighed)
        )
        return replace(answers, evidence=evidence, reweighed=tuple(reweighed))

    print(
        "| Scored | Seeds an arm | Pairs | Interval holds zero | Helps or hurts | Mean half-width |\n"
        + "|---" * 6
        + "|"
    )
    for name, answers in (("network", measured.network), ("whole model", measured.shipped)):
        for count in range(1, min(config.study.repeats, given.seeds // 2) + 1):
            arms = combinations(range(given.seeds), count)
            pairs = [(a, b) for a, b in combinations(arms, 2) if not set(a) & set(b)]
            chosen = [pairs[index] for index in rng.permutation(len(pairs))[:PAIRS]]
            found = [difference(of(answers, a), of(answers, b), trials.scoring) for a, b in chosen]
            low, high = np.transpose([one.auroc.interval for one in found])
            width = np.mean(high - low) / 2
            held, clear = (
                np.mean((low <= 0) & (high >= 0)),
                np.mean([one.verdict() in (HELPS, HURTS) for one in found]),
            )
            print(f"| {name} | {count} | {len(found)} | {held:.0%} | {clear:.0%} | {width:.4f} |")


if __name__ == "__main__":
    main()
