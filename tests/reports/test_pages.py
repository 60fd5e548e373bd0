import shutil
from datetime import date
from pathlib import Path

import cv2
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import faultwise
from faultwise.reports.batch import Batch

CHROMIUM = shutil.which("chromium")
NAME = "焊缝气孔<img src=x onerror=document.title='ran'>" + "W" * 120
PHONE = 390
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture
def opened():
    """Opens a page on a phone, and checks that it fits and that its pictures show."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_viewport_size({"width": PHONE, "height": 800})

        def open_file(file):
            page.goto(Path(file).resolve().as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
            assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
            assert page.title() != "ran"
            return page

        yield open_file


def test_the_training_report_gives_names_whole_and_as_text(plates, tiny, opened):
    frames, labels = plates(45, contrast=3)
    named = [NAME if label == "spot" else label for label in labels]
    model = faultwise.train(frames, named, config=tiny, out="m", track=False, verbose=False)
    page = opened("m/report.html")
    assert page.locator("img").count() >= 5
    assert page.locator("ol li").all_inner_texts() == list(model.classes.names)
    assert NAME in model.classes.names


def test_every_part_of_a_batch_can_be_found_and_all_but_passes_have_a_picture(
    cli, saved, model, plates, opened
):
    Path("in").mkdir()
    for number, frame in enumerate(plates(150, seed=3)[0]):
        name = f"{'焊缝' * 30 if number == 7 else 'part'}{number}.tiff"
        Path("in", name).write_bytes(cv2.imencode(".tiff", frame)[1].tobytes())
    cli("predict", saved, "in", "--out", "p.csv", "--report")
    table, page = pd.read_csv("p.csv"), opened("p.html")
    assert model.model_id in page.inner_text("h1") and f"Judged on {date.today()}" in page.inner_text("body")

    def listed(selector="article"):
        return sorted(page.locator(f"{selector}:not([hidden]) b").all_text_contents())

    assert listed() == sorted(table.path)
    assert listed("article:has(img)") == sorted(table.path[table.decision != "pass"])
    page.select_option("select", "reject")
    assert listed() == sorted(table.path[table.decision == "reject"]) and len(listed()) > 20
    page.select_option("select", "")
    page.fill("input", "缝7.TIFF")
    assert page.locator("article:visible b").all_text_contents() == [
        *table.path[table.path.str.contains("焊")]
    ]
    assert page.inner_text("output") == "Showing 1 of 150 parts."


def test_a_file_that_is_gone_keeps_its_row(model, folders, opened):
    file = Path(shutil.copy(next((folders / "spot").iterdir()), "gone.tiff"))
    batch = Batch(model)
    list(batch.rows(model.score(model.parts([file]))))
    file.unlink()
    batch.report(Path("p.html"))
    assert "No picture" in opened("p.html").locator("article", has_text="gone.tiff").text_content()
