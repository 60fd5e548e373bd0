"""One small data set, written as each labelling tool would export it."""

import json
import random
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from faultwise import InputError
from faultwise.cli import app
from faultwise.config.schema import Data
from faultwise.dataset.folders import held_back_folder
from faultwise.dataset.inputs import list_inputs
from faultwise.dataset.layouts import coco
from faultwise.dataset.listing import list_labelled

CLASSES = {"a": "good", "b": "good", "c": "crack", "d": "crack"}
CRACKED = ["c", "d"]
MARK = np.zeros((20, 40), bool)
MARK[5:10, 8:24] = True
CORNERS = [[8, 5], [24, 5], [24, 10], [8, 10]]
BOX = "1 0.4 0.375 0.4 0.25\n"
RUNS = [len(list(run)) for _, run in groupby(MARK.T.ravel())]


def put(name, content=None):
    path = Path("d", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        content = np.random.default_rng(list(name.encode())).integers(1, 255, MARK.shape, np.uint8)
    if isinstance(content, np.ndarray):
        cv2.imwrite(str(path), content.astype(np.uint8))
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def each(pattern, content=None, names=CLASSES):
    for name in names:
        put(pattern.format(name=name, label=CLASSES[name]), content)


def table(name, header, row, images="{name}.png"):
    each(images)
    put(name, "\n".join([header, *(row.format(name=n, label=label) for n, label in CLASSES.items())]))


def as_coco(file="_annotations.coco.json", images="{name}.png", **shape):
    each(images)
    listed = [{"id": i, "file_name": f"{n}.png", "width": 40, "height": 20} for i, n in enumerate(CLASSES)]
    marks = [{"image_id": i, "category_id": 7} | (shape or {"bbox": [8, 5, 16, 5]}) for i in (2, 3)]
    put(file, {"images": listed, "annotations": marks, "categories": [{"id": 7, "name": "crack"}]})


def as_yolo(
    images="images/train", labels="labels/train", line=BOX, names=("data.yaml", "names: [no, crack]")
):
    each(images + "/{name}.jpg")
    each(labels + "/{name}.txt", line, CRACKED)
    put(f"{labels}/a.txt", "")
    put(*names)


def as_labelme(kind, points):
    each("{name}.png")
    shapes = [{"label": "crack", "points": points, "shape_type": kind}]
    each("{name}.json", {"shapes": shapes, "imageWidth": 40, "imageHeight": 20}, CRACKED)


def as_voc():
    each("JPEGImages/{name}.jpg")
    box = "<bndbox><xmin>8</xmin><ymin>5</ymin><xmax>24</xmax><ymax>10</ymax></bndbox>"
    size = "<size><width>40</width><height>20</height></size>"
    each(
        "Annotations/{name}.xml",
        f"<annotation>{size}<object><name>crack</name>{box}</object></annotation>",
        CRACKED,
    )


def as_label_studio():
    each("{name}.png")
    box = json.dumps([{"x": 20, "y": 25, "width": 40, "height": 25, "rectanglelabels": ["crack"]}])
    rows = [(i, f"/data/upload/3/0a1b2c3{i}-{n}.png", box * (n in CRACKED)) for i, n in enumerate(CLASSES)]
    pd.DataFrame(rows, columns=["annotation_id", "image", "label"]).to_csv("d/project-3.csv", index=False)


def with_masks(masks, content=MARK, images="{label}/{name}.jpg"):
    each(images)
    each(masks, content, CRACKED)


def as_roboflow():
    each("train/{name}.png")
    put("train/_classes.csv", "filename, crack, dent\na.png, 0, 0\nb.png, 0, 0\nc.png, 1, 0\nd.png, 1, 1\n")


PLACED = {
    "coco boxes": as_coco,
    "coco polygons": lambda: as_coco(segmentation=[np.ravel(CORNERS).tolist()], bbox=[0, 0, 40, 20]),
    "coco runs": lambda: as_coco(segmentation={"size": [20, 40], "counts": RUNS}),
    "coco 2017": lambda: as_coco("annotations/instances_train2017.json", "train2017/{name}.png"),
    "coco above": lambda: as_coco("result.json", "images/{name}.png"),
    "yolo": as_yolo,
    "yolo by split": lambda: as_yolo("valid/images", "valid/labels", names=("x.yml", "names: {1: crack}")),
    "yolo beside": lambda: as_yolo(
        ".", ".", "1 0.2 0.25 0.6 0.25 0.6 0.5 0.2 0.5", ("classes.txt", "dent\ncrack")
    ),
    "labelme polygon": lambda: as_labelme("polygon", CORNERS),
    "labelme rectangle": lambda: as_labelme("rectangle", [[24, 10], [8, 5]]),
    "voc": as_voc,
    "label studio": as_label_studio,
    "masks by class": lambda: with_masks("Masks/{label}/{name}.png"),
    "masks flat": lambda: with_masks("gt/{name}.png", images="images/{label}/{name}.jpg"),
    "masks as a class": lambda: with_masks("{label}_masks/{name}.png"),
    "masks beside": lambda: with_masks("{label}/{name}_GT.png"),
    "masks as namesakes": lambda: with_masks("{label}/{name}.png"),
    "boxes in class folders": lambda: with_masks("{label}/{name}.txt", BOX),
}
UNPLACED = {
    "roboflow": as_roboflow,
    "file": lambda: table("labels.csv", "File Name;Class", "{name}.png;{label}"),
    "ids": lambda: table("train.csv", "image_id,label", "{name},{label}", "train_images/{name}.png"),
    "batches": lambda: table("x.csv", "file,label", "{name}.png,{label}", "lot-{name}/{name}.png"),
    "uploads": lambda: table("p.csv", "id,image,choice", "1,/data/upload/1/00ff00ff-{name}.png,{label}"),
    "titled": lambda: table("labels.csv", "Path,C:\\line 4\npath,label", "{name},{label}"),
    "deeper": lambda: each("export/line-{name}/{label}/{name}.png"),
    "wrapped": lambda: each("set/train/images/{label}/day 1/{name}.png"),
    "pixel boxes": lambda: with_masks("{label}/{name}.txt", "crack 8 5 24 10"),
}


@pytest.mark.parametrize("layout", PLACED | UNPLACED)
def test_every_layout_gives_the_same_classes_and_places(layout):
    (PLACED | UNPLACED)[layout]()
    parts = list_labelled("d", Data()).parts
    assert sorted((part.source.stem, part.label) for part in parts) == list(CLASSES.items())
    assert all(part.source.is_file() for part in parts)
    assert sorted(part.source.stem for part in parts if part.mask) == CRACKED * (layout in PLACED)
    for part in filter(lambda part: part.mask, parts):
        np.testing.assert_array_equal(part.mask.pixels(MARK.shape), MARK)
    assert sorted(part.source for part in list_inputs("d", "image")) == sorted(part.source for part in parts)


def test_masks_alone_tell_defects_from_good_parts():
    with_masks("masks/{name}.png", images="images/{name}.png")
    put("masks/a.png", np.zeros_like(MARK))
    listing = list_labelled("d", Data())
    assert listing.labels == ["good", "good", "defect", "defect"]
    assert "2 images without annotations are taken to be good" in listing.notes[0]


def test_mvtec_trains_on_good_parts_and_its_masks_belong_to_the_test_set():
    each("bottle/train/good/{name}.png")
    with_masks("bottle/ground_truth/{label}/{name}_mask.png", images="bottle/test/{label}/{name}.png")
    assert [(part.label, part.mask) for part in list_labelled("d", Data()).parts] == [("good", None)] * 4
    test = list_labelled(held_back_folder("d"), Data()).parts
    assert {part.source.stem: bool(part.mask) for part in test} == {name: name in CRACKED for name in CLASSES}
    each("cable/train/good/{name}.png")
    for good in (None, "none"):
        with pytest.raises(InputError, match="one data set"):
            list_labelled("d", Data(good=good))


@pytest.mark.parametrize("folders", ["{}/{}", "{1}/{0}"])
def test_a_yolo_test_split_is_held_back_with_its_own_labels(folders):
    as_yolo(folders.format("images", "train"), folders.format("labels", "train"))
    each(folders.format("images", "test") + "/{name}.jpg")
    with pytest.raises(InputError, match=r"loose files|has a label"):
        list_labelled(held_back_folder("d"), Data())
    put(folders.format("labels", "test") + "/a.txt", BOX)
    assert list_labelled("d", Data()).labels == list(CLASSES.values())
    assert list_labelled(held_back_folder("d"), Data()).labels == ["crack", "good", "good", "good"]


def test_an_image_that_coco_does_not_list_is_not_taken_for_good():
    as_coco()
    put("new.png")
    listing = list_labelled("d", Data())
    assert len(listing.parts) == 4 and "new.png" in listing.notes[1]


def test_packed_runs():
    # By hand: 165 is 5 + 5 × 32, and from the fourth on the differences are 1 and -2.
    assert coco._unpacked("U55?1N") == [165, 5, 15, 6, 13]


@pytest.mark.parametrize("name", ["x.json", "a.xml", "boxes.csv", "labels/x.txt", "masks/x.png"])
def test_labels_that_are_not_understood_never_make_all_parts_good(name):
    each("{name}.png")
    put(name, MARK if name.endswith("png") else BOX if name.endswith("txt") else "[1]")
    with pytest.raises(InputError):
        list_labelled("d", Data())


def test_a_namesake_never_stands_in_for_a_missing_file():
    table("labels.csv", "path,label", "{name}.png,{label}")
    put("old/d.png")
    put("d.png.bak", "old")
    Path("d/d.png").unlink()
    assert list_labelled("d", Data()).parts[3].source == Path("d/d.png")


@pytest.mark.parametrize(
    "line", ["Path,C:\\runs\\1.csv", "File;run.csv", "Path,runs", "path\t/data/runs/1", "Image,3"]
)
def test_a_setting_in_a_preamble_is_no_header(line):
    put(
        "run.csv",
        "\n".join([line, "Operator,Kim", "time,force,angle", *(f"{i / 10},1,{i}" for i in range(40))]),
    )
    for given in ("d", "d/run.csv"):
        assert [part.source for part in list_inputs(given, "signal")] == [Path("d/run.csv")]


def test_a_table_is_read_in_the_stated_encoding():
    put("a.png")
    Path("d/labels.csv").write_bytes("path,label\na.png,裂纹\n".encode("gbk"))
    assert list_labelled("d", Data(encoding="gbk")).labels == ["裂纹"]


def test_the_audit_counts_the_classes():
    as_yolo()
    result = CliRunner().invoke(app, ["audit", "d", "--json"])
    assert json.loads(result.stdout)["classes"] == {"good": 2, "crack": 2}


@pytest.mark.parametrize("layout", [name for name in PLACED if "masks" not in name] + ["roboflow", "uploads"])
def test_damaged_annotations_give_parts_or_one_clear_error(layout):
    (PLACED | UNPLACED)[layout]()
    pieces = [*'[]{}",:-. \n0<\0', "", "null", "NaN", "1e999", "9" * 12, "[]", "true"]
    files = sorted(file for file in Path("d").rglob("*.*") if file.suffix not in (".png", ".jpg"))
    rng = random.Random(0)
    for _ in range(25):
        file = rng.choice(files)
        text = file.read_text()
        start = rng.randrange(len(text) + 1)
        file.write_text(text[:start] + rng.choice(pieces) + text[start + rng.randrange(3) :])
        with suppress(InputError):
            for part in list_labelled("d", Data()).parts:
                assert not part.mask or part.mask.pixels(MARK.shape).shape == MARK.shape
        file.write_text(text)
