import hashlib
import json
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise import InputError

COLUMNS = "path decision reason label p_fault p_class_good p_class_spot uncertainty disagreement novelty"


def test_new_parts_are_judged_right(model, plates):
    frames, labels = plates(60, seed=1)
    table = model.predict(frames)
    assert list(table.columns) == [
        *COLUMNS.split(),
        "model_id",
        "error",
        "spot_check",
        "spot_check_rate",
        "digest",
        "where_x",
        "where_y",
    ]
    assert table.label.tolist() == labels
    assert "pass" not in set(table.decision[table.label == "spot"])
    assert np.mean(table.decision[table.label == "good"] == "pass") > 0.85
    np.testing.assert_allclose(table.p_class_good + table.p_fault, 1)


def test_a_prediction_depends_on_neither_batch_nor_order_nor_threads(model, plates, monkeypatch):
    frames, _ = plates(150, seed=2, contrast=8)
    together = model.predict(frames).drop(columns="path")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    backwards = model.predict(frames[::-1])[::-1].drop(columns="path").reset_index(drop=True)
    alone = pd.concat([model.predict(frame) for frame in frames[:5]], ignore_index=True).drop(columns="path")
    pd.testing.assert_frame_equal(backwards, together, atol=1e-5)
    pd.testing.assert_frame_equal(alone, together[:5], atol=1e-5)


def test_a_moved_folder_predicts_the_same_from_files_as_from_arrays(model, saved, plates, write_folders):
    frames, labels = plates(9, seed=3)
    files = sorted(write_folders(Path("new"), frames, labels).glob("*/*"), key=lambda file: file.name)
    shutil.copytree(saved, "elsewhere")
    loaded = faultwise.load("elsewhere").predict(files).drop(columns="path")
    pd.testing.assert_frame_equal(loaded, model.predict(np.stack(frames)).drop(columns="path"), atol=1e-6)


def test_what_cannot_be_judged_goes_to_review_and_the_rest_go_on(model, plates):
    good = plates(2, seed=4)[0][1]
    Path("empty.png").touch()
    Path("text.tiff").write_text("no image")
    cv2.imwrite("eight-bit.png", good.astype(np.uint8))
    bad = [
        "missing.png",
        "empty.png",
        "text.tiff",
        "eight-bit.png",
        good * np.nan,
        np.dstack([good, good, -good]),
    ]
    table = model.predict([*bad, good])
    assert table.decision.tolist() == ["review"] * len(bad) + ["pass"]
    assert table.error[:-1].all() and table.p_fault[:-1].isna().all()
    assert "8-bit" in table.error[3] and "colour" in table.error[5]


def test_prediction_streams(model, plates):
    frame = plates(2)[0][1]

    def peak(count):
        tracemalloc.start()
        batches = model.score(model.parts(frame for _ in range(count)))
        assert sum(len(batch) for batch in batches) == count
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    assert peak(1000) < 1.3 * peak(384)


@pytest.mark.parametrize("kind", ["image", "signal"])
@pytest.mark.parametrize(("version", "tolerance"), [(1, 1e-4), (2, 5e-3)])  # 8 bits round by the processor
def test_a_released_model_still_gives_its_answers(kind, version, tolerance):
    """The folders were trained on simulated data with a tiny random backbone. Never write them again."""
    folder = Path(__file__).parent / "released" / f"format-{version}" / kind
    table = faultwise.load(folder).predict(np.load(folder.with_suffix(".npy")))
    expected = pd.read_csv(folder.with_suffix(".csv"), dtype={"model_id": str}).drop(
        columns=["reason", "error"]
    )
    pd.testing.assert_frame_equal(table[expected.columns], expected, atol=0.02, check_dtype=False)
    np.testing.assert_allclose(table.p_fault, expected.p_fault, atol=tolerance)


def test_saving_again_replaces_the_model_and_keeps_the_users_files(model, folders, tiny):
    model.save("m")
    Path("m/notes.txt").write_text("mine")
    other = faultwise.train(folders, config=tiny | {"seed": 1}, out="m", track=False, verbose=False)
    assert faultwise.load("m").model_id == other.model_id != model.model_id
    assert Path("m/notes.txt").exists() and len(list(Path("m").glob("*.safetensors"))) == 1


def test_saving_again_sets_aside_what_someone_wrote_under_a_models_name(model):
    replace(model, attachments={"config.yaml": b"old", "report.html": b"old"}).save("m")
    for name in ("config.yaml", "scores.png"):
        Path("m", name).write_text("mine")
    replace(model, attachments={"config.yaml": b"new", "scores.png": b"new"}).save("m")
    assert [file.read_text() for file in Path("m").glob("*.20*")] == ["mine", "mine"]
    assert set(faultwise.load("m").attachments.values()) == {b"new"} and not list(Path("m").glob("report*"))


@pytest.mark.parametrize("released", ["format-1/image", "format-2/image", "format-2/signal"])
def test_a_released_model_keeps_its_id_when_saved_again_and_an_edited_one_is_refused(released):
    manifest = shutil.copytree(Path(__file__).parent / "released" / released, Path("m")) / "manifest.json"
    content = json.loads(manifest.read_text())
    faultwise.load("m").save("again")
    assert faultwise.load("again").model_id == content["model_id"]
    manifest.write_text(json.dumps(content | {"model_id": "0123456789ab"}))
    with pytest.raises(InputError, match="damaged"):
        faultwise.load("m")


def test_a_first_release_model_that_the_second_saved_again_still_opens():
    """0.2.0 kept its id, and wrote out the settings that it had gained."""
    folder = shutil.copytree(Path(__file__).parent / "released/format-1/image", Path("m"))
    content = json.loads((folder / "manifest.json").read_text())
    settings = {part["role"]: part["settings"] for part in content["parts"]}
    settings["preparation"].update(textures=False, keeps_lines=False)
    settings["novelty"].update(far=3.0)
    covered = (
        json.dumps(content["parts"], sort_keys=True).encode() + (folder / content["files"][0]).read_bytes()
    )
    content.update(format_version=2, checksum=hashlib.sha256(covered).hexdigest())
    (folder / "manifest.json").write_text(json.dumps(content))
    assert faultwise.load("m").model_id == "32727a5bd90b"


def test_another_folder_is_never_overwritten(model):
    Path("mine").mkdir()
    Path("mine/manifest.json").write_text("{}")
    with pytest.raises(InputError, match="not a faultwise model"):
        model.save("mine")


@pytest.mark.parametrize("existing", [False, True])
def test_a_failed_save_leaves_things_as_they_were(model, saved, monkeypatch, existing):
    if existing:
        shutil.copytree(saved, "m")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    write = Path.write_bytes

    def full(path, content):
        if "weights" in path.name:
            write(path, content[:100])
            raise OSError(28, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        model.save("m")
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    assert Path("m").exists() == existing


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda m, weights: m.update(format_version=99), "Upgrade"),
        (lambda m, weights: m["parts"][4]["settings"].update(confidence=0.5), "damaged"),
        (lambda m, weights: m.pop("parts"), "damaged"),
        (lambda m, weights: m.update(model_id="0123456789ab"), "damaged"),
        (lambda m, weights: m["about"].update(limits=["No defect passes."]), "damaged"),
        (lambda m, weights: m.update(format_version=2), "damaged"),
        (lambda m, weights: m.update(files=[]), "damaged"),
        (lambda m, weights: weights.unlink(), "damaged"),
        (lambda m, weights: weights.write_bytes(weights.read_bytes()[:-1] + b"\7"), "damaged"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused_by_name(saved, harm, message):
    manifest = shutil.copytree(saved, Path("copy")) / "manifest.json"
    content = json.loads(manifest.read_text())
    harm(content, next(Path("copy").glob("*.safetensors")))
    manifest.write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"copy .*{message}"):
        faultwise.load("copy")
