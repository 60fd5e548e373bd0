import numpy as np
import pytest

from faultwise import InputError
from faultwise.dataset.splits import split


@pytest.mark.parametrize("seed", range(20))
def test_folds_cover_all_keep_groups_whole_and_teach_every_class(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.choice(3, 150, p=[0.8, 0.12, 0.08]), rng.integers(rng.integers(6, 60), size=150)
    folds = split(labels, groups, ["a", "b", "c"], 5, seed)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(150))
    for fold in folds:
        assert not set(groups[fold.fit]) & set(groups[fold.held])
        assert set(labels[fold.fit]) == {0, 1, 2}


def test_defects_are_spread_evenly():
    labels = np.repeat([0, 1], [520, 80])
    assert [labels[fold.held].sum() for fold in split(labels, np.arange(600), ["a", "b"], 5, 0)] == [16] * 5


def test_folds_shrink_to_what_the_data_allows():
    labels, groups = np.repeat(np.arange(13), 3), np.tile(np.arange(3), 13)
    assert len(split(labels, groups, list("abcdefghijklm"), 5, 0)) == 3


@pytest.mark.parametrize(
    ("labels", "groups", "message"),
    [
        ([0] * 9 + [1] * 2, range(11), "at least 3"),
        ([0] * 6 + [1] * 3, [1, 2, 3, 4, 5, 6, 7, 7, 7], "one group"),
    ],
)
def test_too_little_says_what_is_needed(labels, groups, message):
    with pytest.raises(InputError, match=message):
        split(np.array(labels), np.array(groups), ["good", "crack"], 5, 0)
