import cv2
import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise.config.schema import Config
from faultwise.decision.drift import Drift
from faultwise.decision.monitor import held
from faultwise.formats.frame import Frame, Whole
from faultwise.formats.reading import read
from faultwise.members.heat import Heat
from faultwise.sensors.image.preparation import ImagePreparation
from faultwise.workflow.explain import explain


def spot_of(frame):
    return np.unravel_index((frame - np.arange(48) / 2).argmax(), frame.shape)[::-1]


def with_masks(name, frames, labels, move=0):
    rows = []
    for index, (frame, label) in enumerate(zip(frames, labels, strict=True)):
        mask, (x, y) = np.zeros(frame.shape, np.uint8), spot_of(frame)
        mask[y, (x + move) % 48] = 255
        np.save(f"{name}{index}.npy", frame)
        cv2.imwrite(f"{name}{index}.png", mask)
        rows.append((f"{name}{index}.npy", label, f"{name}{index}.png" if label == "spot" else ""))
    pd.DataFrame(rows, columns=["path", "label", "mask"]).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


@pytest.fixture(scope="module")
def from_good(plates, tiny):
    good = [frame for frame, label in zip(*plates(90), strict=True) if label == "good"]
    config = tiny | {"network.pixels": 96 * 144}  # or the deep patches would be half the plate across
    return faultwise.train(good, ["good"] * len(good), config=config, track=False, verbose=False)


@pytest.mark.parametrize("name", ["model", "from_good"])
def test_defects_get_their_place_and_red_and_parts_that_pass_get_neither(name, request, plates):
    model, (frames, labels) = request.getfixturevalue(name), plates(45, seed=3)
    table, spotted = model.predict(frames), np.array(labels) == "spot"
    passed = (table.decision == "pass").to_numpy()
    assert passed.any() and (table.where_x.isna() == passed).all() and (table.where_y.isna() == passed).all()
    misses = table[["where_x", "where_y"]].to_numpy() - np.array(list(map(spot_of, frames)))
    assert np.mean(np.hypot(*misses[spotted].T) <= 8) >= 0.8
    peaks = np.array(
        [explain(model, model.main, read(frame, model.main.reading), 1).heat.max() for frame in frames]
    )
    assert np.median(peaks[passed]) < 0.5 and np.median(peaks[spotted]) > 0.9


def test_a_part_held_for_drift_keeps_its_place():
    row = {"decision": "pass", "where_x": 3, "where_y": 4}
    assert held(row, Drift(harmful=True))["where_x"] == 3 and held(row, Drift())["where_x"] is None


@pytest.mark.parametrize("shape", [(40, 24), (300, 700), (480, 640)])
def test_a_peak_on_the_canvas_is_carried_back_to_the_files_pixel(shape):
    values, rng = np.zeros((*shape, 1), np.float32), np.random.default_rng(0)
    y, x = rng.integers(5, np.subtract(shape, 5))
    values[y, x] = 1
    frame = Frame(values, "counts", "8-bit", whole=Whole((900, 900), (100, 50), ""))
    preparation = ImagePreparation.fit([frame], Config(physics={"placement": 0.2}))
    cells = cv2.GaussianBlur(preparation.on_canvas(values), (0, 0), 4)[None, ::4, ::4].copy()
    cells[0, 0, 0] = 99  # in the margin
    place = preparation.in_file(Heat(cells, 4, 0).peak(preparation.box(frame)), frame)
    assert place == pytest.approx((100 + x, 50 + y), abs=1)


def test_the_share_of_located_defects_follows_the_masks(model, plates, cli, saved):
    frames, labels = plates(30, seed=4)
    table = model.predict(frames)[::3]
    misses = table[["where_x", "where_y"]].to_numpy() - np.array(list(map(spot_of, frames[::3])))
    near = np.hypot(*misses[table.decision != "pass"].T) <= 8
    figures = faultwise.evaluate(model, with_masks("right", frames, labels))
    assert (figures["located_rate"]["value"], figures["masks"]) == (near.mean(), len(near))
    assert faultwise.evaluate(model, with_masks("wrong", frames, labels, 24))["located_rate"]["value"] < 0.2
    assert "located within 8 pixels" in " ".join(cli("evaluate", saved, "right.csv").stdout.split())
    assert "located_rate" not in faultwise.evaluate(model, frames, labels)


def test_training_measures_it_on_held_out_parts(plates, tiny):
    model = faultwise.train(with_masks("a", *plates(60)), config=tiny, track=False, verbose=False)
    assert model.card.cross_validated["located_rate"]["value"] > 0.7
    assert b"located within 8 pixels" in model.attachments["report.html"]
