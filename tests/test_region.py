import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise.config.schema import Data
from faultwise.config.sources import configure
from faultwise.dataset.samples import digest_of
from faultwise.dataset.sifting import sift
from faultwise.formats.reading import read
from faultwise.reports.heatmaps import RING

REGION = [20, 10, 48, 32]


def pasted(frames, seed=0):
    """Each between hotter and noisier things."""
    scenes = np.random.default_rng(seed).normal(400, 50, (len(frames), 60, 100)).astype(np.float32)
    scenes[:, 10:42, 20:68] = frames
    return scenes


@pytest.fixture(scope="module")
def limited(plates, tiny, write_folders, tmp_path_factory):
    frames, labels = plates(90)
    scenes = write_folders(tmp_path_factory.mktemp("scenes"), pasted(frames), labels)
    faultwise.train(scenes, config=tiny | {"data.region": REGION}, track=False, verbose=False).save(
        scenes / "m"
    )
    return faultwise.load(scenes / "m")


@pytest.mark.parametrize(
    "typed", ["20,10,48,32", "[20, 10, 48, 32]", "20 10 48 32", "20; 10; 48; 32", REGION]
)
def test_a_region_is_understood_as_it_is_typed(typed):
    assert configure({"data.region": typed}).data.region == REGION


@pytest.mark.parametrize("typed", ["1,2,30", "-1,0,30,30", "0,0,0,30", "0.5,0,30,30", "left", 5])
def test_anything_else_gets_the_form(typed):
    with pytest.raises(faultwise.InputError, match=r"data\.region is .* must be x,y,width,height"):
        configure({"data.region": typed})


def test_results_are_those_of_the_clean_frames(limited, model, plates):
    frames = plates(12, seed=5)[0]
    scenes = pasted(frames, 1)
    scenes[0, 45:] = np.nan
    scenes[1, :, 80:] = 999
    clean, found = model.predict(frames), limited.predict(scenes)
    same = ["decision", "reason", "p_fault", "novelty", "error"]
    pd.testing.assert_frame_equal(found[same], clean[same])
    where = ["where_x", "where_y"]
    assert clean.where_x.notna().any() and found[where].equals(clean[where] + REGION[:2])
    assert digest_of(read(scenes[2], Data(kind="image"))).startswith(found.digest[2])


def test_frames_that_cannot_be_trusted_do_not_pass(limited, plates):
    good = plates(2, seed=5)[0][1]
    first, again = pasted([good, good])
    table = limited.predict([first, again, first[:, :67], pasted([good + 0.1])[0, :, :98]])
    assert table.decision.tolist() == ["pass", "review", "review", "review"]
    assert "frozen" in table.reason[1] and "data.region" in table.error[2] and "98×60" in table.reason[3]


def test_it_is_fixed_in_training_and_only_for_images(limited, folders):
    with pytest.raises(faultwise.InputError, match="train again"):
        faultwise.evaluate(limited, folders, config={"data.region": "0,0,48,32"})
    signals = list(np.random.default_rng(0).normal(size=(20, 200)))
    with pytest.raises(faultwise.InputError, match="only for images"):
        faultwise.train(signals, ["good", "bad"] * 10, config={"data.region": REGION}, track=False)


def test_inspect_draws_it_into_a_new_file_that_is_no_part(cli, plates):
    cv2.imwrite("a.tiff", pasted(plates(1)[0])[0])
    Path("a.region.png").write_text("mine")
    facts = json.loads(cli("inspect", "a.tiff", "--set", "data.region=20,10,48,32", "--json").stdout)
    assert (facts["width"], facts["height"]) == (48, 32) and Path("a.region.png").read_text() == "mine"
    box = np.argwhere((cv2.imread(facts["picture"]) == RING).all(2)) / 9
    assert [*box.min(0), *box.max(0)] == pytest.approx([10, 20, 42, 68], abs=0.3)
    assert facts["picture"] not in [file.name for file in sift(Path(), "image", [])]
