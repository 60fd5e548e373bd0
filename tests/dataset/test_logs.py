from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise.config.schema import Data
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.windows import labelled_windows, stretches_of


def write_log(name, seed, jams):
    """Simulated: noise, with long stretches of wear and jams of 12 rows."""
    rng = np.random.default_rng(seed)
    labels = []
    for number in range(jams):
        labels += ["good"] * rng.integers(200, 300) + ["jam"] * 12
        labels += ["good"] * 150 + ["wear"] * 200 if number % 4 == 0 else []
    labels = np.array([*labels, *["good"] * 100])
    force = rng.normal(size=len(labels)) + 5 * (labels == "jam") - 2 * (labels == "wear")
    pd.DataFrame({"time_s": np.arange(len(labels)) / 10, "force": force, "label": labels}).to_csv(
        name, index=False
    )
    return labels


def test_jams_shorter_than_the_window_are_learned_and_do_not_pass(tiny):
    write_log("log.csv", 0, 40)
    model = faultwise.train("log.csv", config=tiny | {"data.window": 64}, track=False, verbose=False)
    assert model.classes.names == ["good", "jam", "wear"]
    labels = write_log("new.csv", 1, 20)
    table = model.predict("new.csv")
    passed = np.ones(len(labels), bool)
    for start in table.path[table.decision != "pass"].str.extract(r"\[(\d+)")[0].astype(int):
        passed[start : start + 64] = False
    assert not passed[labels == "jam"].reshape(20, 12).all(1).any()
    assert passed[labels == "good"].mean() > 0.5
    listing = list_labelled("new.csv", model.main.reading)
    assert len(set(np.array(listing.groups)[np.array(listing.labels) == "jam"])) == 20


@pytest.mark.parametrize("seed", range(30))
def test_every_fault_gets_a_window_and_no_good_window_holds_one(seed):
    rng = np.random.default_rng(seed)
    window = int(rng.integers(8, 60))
    labels = np.repeat(rng.choice(["good", "good", "jam", "wear", ""], 40), rng.geometric(1 / 40, 40))
    stretches = stretches_of(labels.tolist(), None)
    windows = labelled_windows(stretches, len(labels), window, None)
    for one in windows:
        held = labels[one.start : one.end]
        assert len(held) == window and one.label in held
        assert one.label != "good" or set(held) == {"good"}
    for fault in (stretch for stretch in stretches if stretch.label != "good"):
        shared = [
            min(one.end, fault.end) - max(one.start, fault.start)
            for one in windows
            if one.label == fault.label
        ]
        assert max(shared) >= min(len(fault), window) / 2
    for first, second in combinations(windows, 2):
        assert first.end <= second.start or "good" not in (first.label, second.label)


def test_the_rows_that_are_not_used_are_counted():
    labels = ["good"] * 25 + [""] * 7 + ["wear"] * 43
    pd.DataFrame({"force": np.sin(np.arange(75)), "label": labels}).to_csv("log.csv", index=False)
    note = list_labelled("log.csv", Data(window=10)).notes[1]
    assert note.startswith("15 of its 75 rows") and note.endswith("7 without a label, 5 good, 3 wear.")


@pytest.mark.parametrize("groups", [None, "abcdef"])
def test_spans_that_overlap_are_one_group(groups):
    for name in ("a.csv", "b.csv"):
        write_log(name, 0, 1)
    spans = [
        ("a.csv", 0, 20),
        ("a.csv", 20, 30),
        ("./a.csv", 2, 5),
        ("a.csv", 9, 12),
        ("b.csv", 0, 20),
        ("c.csv", 0, 9),
    ]
    table = pd.DataFrame(spans, columns=["path", "start", "end"]).assign(label="good")
    (table.assign(group=list(groups)) if groups else table).to_csv(Path("spans.csv"), index=False)
    listing = list_labelled("spans.csv", Data())
    assert pd.factorize(np.array(listing.groups))[0].tolist() == [0, 1, 0, 0, 2, 3]
    assert "3 spans overlap" in listing.notes[0]
