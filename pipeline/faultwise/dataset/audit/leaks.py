"""Finds channels that measure nothing of the part: the answer itself, or the clock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faultwise.dataset.samples import Samples, still
from faultwise.formats.containers import matching
from faultwise.formats.recording import channel_key

NEARLY_ALL = 0.9
CODES = 8  # the most values that a flag or a code takes in one recording
CHANCE = 1e-3
UNIX_TIME = 1e9
REASONS = {
    "answer-channel": "is a flag or code that gives the label away",
    "clock-channel": "counts time or cycles, so it tells when a part was made and not how",
}


@dataclass(frozen=True)
class Course:
    """What one channel does in each recording."""

    low: np.ndarray
    high: np.ndarray
    one_way: np.ndarray  # it never falls, or never rises
    coded: np.ndarray  # it takes only a few values

    @property
    def constant(self) -> np.ndarray:
        return self.low == self.high


def find_leaks(samples: Samples) -> Iterator[tuple[str, str]]:
    """Each such channel's name and kind. One that data.select names is taken to be a sensor."""
    select = samples.settings.select
    for name, course in _courses(samples).items():
        if select and matching([name], select):
            continue
        if _is_answer(course, samples.labels, samples.classes.has_good):
            yield name, "answer-channel"
        elif _is_clock(course, samples.labels):
            yield name, "clock-channel"


def _courses(samples: Samples) -> dict[str, Course]:
    names = {channel_key(name): name for name in samples.entries[0].channels}
    found: dict[str, list[tuple[float, float, bool, bool]]] = {key: [] for key in names}
    for recording in map(still, samples) if names else ():
        values = recording.values
        steps, levels = np.diff(values), np.count_nonzero(np.diff(np.sort(values)), axis=1) + 1
        one_way = (steps.min(1) >= 0) | (steps.max(1) <= 0)
        coded = levels <= min(CODES, values.shape[1] // 4)
        facts = zip(values.min(1), values.max(1), one_way, coded, strict=True)
        for name, fact in zip(recording.channels, facts, strict=True):
            found.get(channel_key(name), []).append(fact)
    return {
        names[key]: Course(*map(np.array, zip(*facts, strict=True)))
        for key, facts in found.items()
        if len(facts) == len(samples)
    }


def _is_answer(course: Course, labels: np.ndarray, has_good: bool) -> bool:
    """A class rests on one or two exact values, which another class leaves. No sensor is that still."""
    if course.coded.mean() < NEARLY_ALL:
        return False
    classes = [labels == label for label in np.unique(labels)]
    for ours in classes[:1] if has_good and course.constant.mean() < NEARLY_ALL else classes:
        levels, counts = np.unique(course.low[ours & course.constant], return_counts=True)
        resting = course.constant & np.isin(course.low, levels[np.argsort(-counts)[:2]])
        if resting[ours].mean() >= NEARLY_ALL and any(_leaves(resting, ours, theirs) for theirs in classes):
            return True
    return False


def _leaves(resting: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> bool:
    from scipy.stats import fisher_exact

    table = [[np.sum(resting & rows), np.sum(~resting & rows)] for rows in (ours, theirs)]
    return bool(resting[theirs].mean() < NEARLY_ALL and fisher_exact(table, "greater").pvalue < CHANCE)


def _is_clock(course: Course, labels: np.ndarray) -> bool:
    low, levels = course.low, np.unique(course.low)
    if course.one_way.mean() < NEARLY_ALL or len(levels) < 3:
        return False
    if course.constant.mean() < 0.5:
        # An angle or a travel also runs one way, but starts afresh in each recording.
        return bool(np.median(course.high - low) < 0.25 * np.subtract(*np.quantile(low, [0.9, 0.1])))
    # One value for each part could also be a measurement, such as its weight.
    steps = np.concatenate([np.diff(low[labels == label]) for label in np.unique(labels)])
    in_order = steps.any() and len(steps) >= 8 and np.mean(steps[steps != 0] > 0) >= NEARLY_ALL
    serial = len(levels) >= NEARLY_ALL * len(low) and not (levels % 1).any()
    return bool(in_order or serial or levels[0] > UNIX_TIME)
