import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from faultwise.line.operator_words import shown

CHROMIUM = shutil.which("chromium")
MARKUP = "<img src=x onerror=document.title='ran'>.tiff"
JARGON = r"%|p_fault|data\.|novel|training|--|[{}]|undefined|null"
SERVE = """
import sys
sys.modules.update(dict.fromkeys("torch torchvision timm sklearn mlflow optuna matplotlib onnx".split()))
from faultwise.cli import app
app(["serve", sys.argv[1], "--port", "0", "--max-mb", "0.05"])
"""


def write(folder, frames):
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"{number}.tiff") for number in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        path.write_bytes(cv2.imencode(".tiff", frame)[1].tobytes())
    return paths


def told(model, frame, **changed):
    (part,) = model.parts([frame])
    return shown(model, model.predict([frame]).iloc[0].to_dict() | changed, part)


@pytest.mark.parametrize(
    ("x", "y", "words"), [(7, 6, "top left"), (40, 26, "bottom right"), (24, 16, "middle")]
)
def test_a_reject_says_why_and_where(model, plates, x, y, words):
    down, across = np.mgrid[:32, :48]
    frame = plates(2, seed=5)[0][1] + 25 * np.exp(-((down - y) ** 2 + (across - x) ** 2) / 8)
    entry = told(model, frame.astype(np.float32), where_x=x, where_y=y)
    assert (entry["decision"], entry["why"]) == ("reject", "It looks like a known fault (spot).")
    assert entry["where"] == f"Look at the {words} of the picture."


def test_a_blank_frame_is_not_called_good(model):
    entry = told(model, np.zeros((32, 48), np.float32))
    assert entry["decision"] == "review" and "blank" in entry["why"] and "where" not in entry
    assert not re.search(f"good|{JARGON}", entry["why"])


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def station(browser, saved):
    """The server's process, without the training packages, and its page on a phone."""
    command = [sys.executable, "-c", SERVE, saved]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/", line)))
            page, problems = browser.new_page(viewport={"width": 390, "height": 800}), []
            page.on("pageerror", lambda error: problems.append(error))
            page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
            page.goto(url)
            expect(page.locator("#connection")).to_have_text("● Connected")
            yield process, page
            assert not problems and page.title() != "ran"
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            page.close()
        finally:
            process.kill()


def drop(page, *paths, then):
    """As from a file manager, which can also drop folders."""
    data = {"items": [], "files": [str(Path(path).resolve()) for path in paths], "dragOperationsMask": 1}
    session, before = page.context.new_cdp_session(page), page.evaluate("drops.size")
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 100, "y": 300, "data": data})
    page.wait_for_function(f"drops.size > {before}")
    expect(page.locator("#decision")).to_contain_text(then, timeout=30_000)


def counts(page):
    """Rejected, not judged, to review and passed."""
    return [int(text) for text in page.locator("#counts b").all_inner_texts()]


def expected(decisions):
    return [list(decisions).count(name) for name in ("reject", "unjudged", "review", "pass")]


def test_drops_add_up_and_a_reload_judges_nothing(station, model, plates):
    _, page = station
    files = write("shift/camera", plates(30, seed=3)[0])
    Path("shift/Thumbs.db").write_text("?")
    Path("shift/notes.pdf").write_text("?")
    table, sent = model.predict(files), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    drop(page, "shift", then="REJECT")
    assert counts(page) == expected(table.decision) and len(sent) > 3
    cards = page.locator("#attention .card")
    rejects = [Path(name).as_posix() for name in table.path[table.decision == "reject"]]
    assert cards.locator(".name").all_inner_texts()[: len(rejects)] == rejects
    assert cards.locator("img").count() == (table.decision != "pass").sum()
    expect(page.locator("#attention")).to_contain_text("documents: shift/notes.pdf")

    good = Path(table.path[table.decision == "pass"].iloc[0]).read_bytes()
    page.set_input_files("#files", {"name": MARKUP, "mimeType": "image/tiff", "buffer": good})
    expect(page.locator("#decision")).to_contain_text("PASS")
    expect(page.locator("#latest .name")).to_have_text(MARKUP)
    Path("large.tiff").write_bytes(bytes(int(0.05 * 2**20) - 10))
    Path("broken.tiff").write_text("?")
    drop(page, "large.tiff", "broken.tiff", then="NOT JUDGED")
    expect(cards.filter(has_text="large.tiff")).to_contain_text("too large")
    Path("nothing").mkdir()
    drop(page, "nothing", then="NOT JUDGED")

    before, listed = len(sent), page.inner_text("#attention")
    assert not re.search(JARGON, page.inner_text("body"))
    page.reload()
    expect(page.locator("#attention")).to_have_text(listed, use_inner_text=True)
    expect(page.locator("#decision")).to_have_text("Waiting for a part")
    assert counts(page) == expected([*table.decision, "pass", *["unjudged"] * 3]) and len(sent) == before


def test_a_table_travels_with_its_files_and_a_stopped_server_passes_nothing(station, model, plates):
    process, page = station
    files = write("lot/frames", plates(20, seed=4)[0])
    Path("lot/parts.csv").write_text(
        "path;serial\n" + "".join(f"frames/{n}.tiff;S{n}\n" for n in range(1, 21))
    )
    decisions = [*model.predict(files).decision, "unjudged"]
    drop(page, "lot", then="REJECT")
    assert counts(page) == expected(decisions)
    expect(page.locator("#attention .unjudged")).to_contain_text(re.compile("frames/20.tiff.*is missing"))

    good = [path for path, decision in zip(files, decisions, strict=False) if decision == "pass"]
    drop(page, good[0], then="PASS")
    waiting = []
    page.route("**/page/judge", lambda route: waiting.append(route))

    def next_request():
        while not waiting:
            page.wait_for_timeout(20)
        return waiting.pop()

    drop(page, files[decisions.index("reject")], then="Judging")
    drop(page, good[1], then="Judging")
    for _ in range(2):
        next_request().continue_()
    expect(page.locator("#decision")).to_contain_text("REJECT")

    drop(page, *good, then="Judging")
    next_request().continue_()
    second = next_request()
    process.kill()
    process.wait()
    second.continue_()
    expect(page.locator("#latest")).to_contain_text(re.compile("NO CONNECTION.*not judged"))
    expect(page.locator("#attention .unjudged").first).to_contain_text("did not answer")
    assert sum(counts(page)) == len(decisions) + 3 + len(good) and 1 < counts(page)[1] <= len(good)


def test_drift_is_told_on_its_own_drop_and_an_alarm_stays_until_cleared(station, plates):
    _, page = station
    drop(page, *write("usual", plates(6, seed=6)[0]), then="REJECT")
    same = write("frozen", [plates(2, seed=7)[0][1]] * 12)
    drop(page, *same, then="REVIEW")
    expect(page.locator("#alarms")).to_contain_text("frozen")
    drop(page, *write("thawed", plates(6, seed=8)[0]), then="REJECT")
    page.reload()
    expect(page.locator("#alarms")).to_contain_text("The cause has ended")
    page.click("#clear")
    expect(page.locator("#alarms")).to_be_hidden()

    write("warm", [frame + 4 for frame in plates(90, seed=9)[0]])
    drop(page, "warm", then=re.compile("REJECT|REVIEW"))
    sections = page.locator("#attention section")
    assert sections.first.locator(".drift").count() == page.locator(".drift").count() == 1
    assert not re.search(JARGON, page.inner_text("#attention"))
