from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from faultwise.config.schema import Data
from faultwise.dataset.inputs import list_inputs
from faultwise.dataset.listing import list_labelled
from faultwise.simulate.examples import write_example
from faultwise.tracker import Tracker

FRAME = cv2.imencode(".png", np.random.default_rng(0).integers(1, 255, (16, 16), np.uint8))[1].tobytes()
MASK = cv2.imencode(".png", np.pad(np.full((4, 4), 255, np.uint8), 6))[1].tobytes()
BLANK = cv2.imencode(".png", np.zeros((16, 16), np.uint8))[1].tobytes()
NUMBERS = "\n".join(f"{np.sin(i):.3f}" for i in range(50)).encode()


def write(files):
    for name, content in files.items():
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).write_bytes(content)


def listed(given="d", kind="image"):
    passed_over = []
    files = [part.source for part in list_inputs(given, kind, passed_over)]
    return [sorted(file.relative_to("d").as_posix() for file in found) for found in (files, passed_over)]


def test_every_file_that_could_be_a_part_gets_a_row_and_the_rest_is_counted():
    parts = dict.fromkeys(["a.png", "b.jfif", "c", "notes.png", "desktop.tiff", "thumbs/e.png"], FRAME)
    parts |= {"mask/solder.png": FRAME, "solder_mask.png": FRAME, "broken.heic": b"x", "c_mask.tif": b"x"}
    others = dict.fromkeys(["a_mask.png", "masks/a.png", "ground_truth/crack/a.png"], MASK)
    others |= {"masks/b.png": BLANK, "a.txt": b"0 0.5 0.5 0.1 0.2\n", "labels/b.txt": b"", "a.xml": b"<a/>"}
    others |= {"coco.json": b"{}", "classes.txt": b"crack\n", "README": b"Line 4", "manual.pdf": b"%PDF"}
    others |= {"out.2031-01-02.csv": "path,decision,p_fault\na.png,pass,0\n".encode("utf-8-sig")}
    others |= {"out.html": b"<html>", "maps/00001-reject-a.png": FRAME, "weights.safetensors": b""}
    write(parts | others | dict.fromkeys(["Thumbs.db", "._a.png", "m/weights-1.safetensors", "m/p.png"], b""))
    assert listed() == [sorted(parts), sorted(others)]


def test_a_recording_is_a_part_whatever_its_name():
    parts = dict.fromkeys(["notes.txt", "2031.03.04.08", "run.dat", "run_mask.csv"], NUMBERS)
    parts |= {"stroke.csv": b"path\n" + NUMBERS, "aborted.txt": b"force\n"}
    write(parts | {"README.txt": b"Recorded in May.", "plot.png": FRAME})
    assert listed(kind="signal") == [sorted(parts), ["README.txt", "plot.png"]]


def test_files_beside_an_old_table_get_rows_and_are_counted_in_training():
    write({"img/a.png": FRAME, "img/new.png": FRAME, "img/drawn.png": FRAME})
    write({"labels.csv": b"path,label,mask\nIMG\\a.png,crack,img/drawn.png\n"})
    assert listed() == [["img/a.png", "img/new.png"], ["img/drawn.png"]]
    for data in ("d", "d/labels.csv"):
        assert list_labelled(data, Data()).notes == [
            "Not used: 1 file that labels.csv does not list (new.png)."
        ]


def test_every_sheet_of_a_workbook_is_used_or_counted():
    write(dict.fromkeys(["a.png", "b.png", "c.png"], FRAME))
    with pd.ExcelWriter("d/t.xlsx") as workbook:
        for sheet, columns in {
            "May": {"path": ["a.png"], "label": ["ok"]},
            "June": {"label": ["crack"], "path": ["b.png"]},
            "open": {"path": ["c.png"]},
            "about": {"line": [4]},
        }.items():
            pd.DataFrame(columns).to_excel(workbook, sheet_name=sheet, index=False)
    assert listed("d/t.xlsx") == [["a.png", "b.png", "c.png"], ["t.xlsx/about"]]
    listing = list_labelled("d/t.xlsx", Data())
    assert listing.labels == ["ok", "crack"] and "open, about" in listing.notes[1]


def test_class_folders_keep_any_name_and_any_suffix():
    names = ["desktop/a.png", "license/b.dat", "mask/c.png", "notes/notes.png", "thumbs/2031.03.04"]
    write(dict.fromkeys(names, FRAME) | {"notes/notes_mask.png": MASK})
    listing = list_labelled("d", Data())
    assert [part.source for part in listing.parts] == [Path("d", name) for name in names]
    assert listing.labels == [name.split("/")[0] for name in names]
    assert listing.parts[3].mask.path == Path("d/notes/notes_mask.png")


def test_predictions_name_their_files_again():
    write({"=a.png": FRAME, "b.png": FRAME})
    Path("d/out.csv").write_text("path,decision,p_fault\n'=a.png,pass,0\nd/b.png,pass,0\n", "utf-8-sig")
    assert listed("d/out.csv") == [["=a.png", "b.png"], []]


@pytest.mark.parametrize("kind", ["image", "signal"])
def test_the_simulated_example_gives_one_row_a_sample(kind):
    write_example(Path("d"), kind, 6, 0, Tracker())
    table = pd.read_csv("d/labels.csv").reindex(columns=["path", "mask"])
    assert listed(kind=kind) == [sorted(table.path), sorted(table["mask"].dropna())]
