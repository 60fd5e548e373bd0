from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise.config.schema import Data
from faultwise.dataset.folders import held_back_folder
from faultwise.dataset.listing import list_labelled
from faultwise.errors import UnusableSample
from faultwise.formats.reading import read

SIGNAL = Data(kind="signal")


def log(seed):
    labels = np.repeat(["good", "NA"] * 4, 200)
    values = np.random.default_rng(seed).normal(size=1600) + 2 * (labels == "NA")
    return pd.DataFrame({"time_s": 100 + np.arange(1600) / 10, "force": values, "Label": labels})


def test_a_long_log_trains_by_its_label_column_and_is_judged_by_window(tiny):
    log(0).to_csv("log.csv", index=False)
    listing = list_labelled("log.csv", Data())
    assert (listing.window, len(listing.parts), len(set(listing.groups))) == (53, 24, 8)
    model = faultwise.train("log.csv", config=tiny | {"data.window": 50}, track=False, verbose=False)
    log(1).drop(columns="Label").to_csv("new.csv", index=False)
    table = model.predict("new.csv")
    assert model.main.preparation.names == ["force"] and table.path[1] == "new.csv [50 to 100]"
    assert table.label.tolist() == log(1).Label[::50].tolist()


@pytest.mark.parametrize("dates", [False, True])
def test_spans_are_in_the_terms_of_the_logs_own_clock(dates):
    table = log(0).drop(columns="Label")
    spans = ["120;125,5", "900;910"]
    if dates:
        table["time_s"] = pd.date_range("2024-02-01 08:00", periods=1600, freq="100ms")
        spans = ["01.02.2024 08:00:20;01.02.2024 08:00:25,5", "2024-03-01 08:00;2024-03-01 08:01"]
    table.to_csv("log.csv", index=False)
    Path("spans.csv").write_text(
        "path;start;end;label\n" + "".join(f"log.csv;{span};good\n" for span in spans)
    )
    inside, outside = (part.source for part in list_labelled("spans.csv", Data()).parts)
    np.testing.assert_allclose(read(inside, SIGNAL).values[0], table.force[200:255], atol=1e-6)
    with pytest.raises(UnusableSample, match="not within the log"):
        read(outside, SIGNAL)


def test_val_joins_training_and_test_is_held_back():
    for name in ("Train/good/a", "Train/crack/b", "val/good/c", "test/good/d"):
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", f"{name}.png").touch()
    listing = list_labelled("d", Data())
    assert ([Path(part.name).stem for part in listing.parts], listing.labels) == (
        list("bac"),
        ["crack", "good", "good"],
    )
    assert held_back_folder("d") == Path("d/test")


def test_a_workbook_is_a_label_table():
    table = pd.DataFrame({"Path ": ["a.png", "b.png"], "LABEL": ["ok", "None"], "group": ["01", 1]})
    with pd.ExcelWriter("t.xlsx") as workbook:
        pd.DataFrame({"about": ["line 4"]}).to_excel(workbook, sheet_name="notes")
        table.to_excel(workbook, sheet_name="labels", index=False, startrow=2)
    listing = list_labelled("t.xlsx", Data())
    assert (listing.labels, listing.groups) == (["ok", "None"], ["01", "1"])
