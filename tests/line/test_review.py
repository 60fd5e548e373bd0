import base64
import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from faultwise.config.schema import Data
from faultwise.dataset.samples import digest_of
from faultwise.dataset.verdicts import read_judged, store_verdict
from faultwise.formats.reading import read
from faultwise.line.review import create_app
from faultwise.line.review_queue import Queue

CHROMIUM = shutil.which("chromium")
TABLE, STORE = Path("predictions.csv"), Path("predictions.verdicts.csv")
MARKUP = "焊缝 <img src=x onerror=document.title='ran'>"
SERVE = """
import pathlib, sys
sys.modules["torch"] = None
from faultwise.config.schema import Data
from faultwise.line.review import serve
from faultwise.tracker import Tracker
Tracker.note = lambda self, message: print(message, flush=True)
serve(pathlib.Path("predictions.csv"), Data(), None, Tracker())
"""


def write(rows, path=TABLE):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)


def row(path, decision, p_fault, spot_check=False, **more):
    scores = {"p_fault": p_fault, "p_class_good": 1 - p_fault, "p_class_Crack": p_fault}
    label = "Crack" if p_fault > 0.5 else "good"
    return {"path": path, "decision": decision, "label": label, **scores, "spot_check": spot_check} | more


def picture(name, spot=(30, 10)):
    pixels = np.full((32, 48), 100, np.uint8)
    cv2.circle(pixels, spot, 2, 220, -1)
    Path(name).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return digest_of(read(Path(name), Data()))[:12]


@pytest.fixture
def rows():
    made = [
        row("a.png", "review", 0.3, where_x=5, where_y=7),
        row("b.png", "reject", 0.9, where_x=40, where_y=20),
        row("c.png", "pass", 0.01, spot_check=True),
        row("d.png", "pass", 0.02),
        row("e.png", "review", 0.6),
    ]
    made = [one | {"digest": picture(one["path"])} for one in made]
    write(made)
    return made


def opened(table=TABLE):
    client = TestClient(create_app(table, Data()), base_url="http://localhost")
    return client, {part["name"]: f"/parts/{part['id']}" for part in client.get("/queue").json()["parts"]}


def verdicts(table=TABLE):
    return {one.part.name: one.part.label for one in read_judged(table) if one.part.label}


def test_every_input_is_shown_and_none_tells_the_decision():
    frames = [np.full((32, 48), 100 + level, np.uint8) for level in range(6)]
    cv2.imwritemulti("film.tiff", frames)
    Path("trace.csv").write_text("time_s,current\n" + "".join(f"{i / 100},{i % 7}\n" for i in range(80)))
    shared = {"path_film": "film.tiff", "path_trace": "trace.csv", "power": "912,5", "input_label": 1}
    made = [
        row("a.png", "reject", 0.9, evidence_in="path_film", where_x=9, where_y=8, frame=5),
        row("b.png", "reject", 0.8, evidence_in="path", where_x=4, where_y=20),
        row("c.png", "reject", 0.7, evidence_in="path", where_x=12, where_y=28),
        row("d.png", "pass", 0.1, spot_check=True, evidence_in="path_film", frame=1),
    ]
    write([one | shared | {"digest": picture(one["path"]), "note": "late"} for one in made])
    client, parts = opened()
    views = {name: client.get(address).json() for name, address in parts.items()}
    for view in views.values():
        film, trace = view["further"]
        assert view["numbers"] == {"power": "912,5"} and trace["traces"][0]["name"] == "current: 0 to 6"
        assert (film["frame"], film["frames"], film["ring"]) == (5, 6, [9, 8])
        # The strongest contrast is at 30, 10, where the model's rings never fall.
        assert 4 <= view["ring"][0] <= 12 and 20 <= view["ring"][1] <= 28
    assert views["a.png"] == views["d.png"] and views["b.png"]["ring"] == [4, 20]
    assert "from 101 " in client.get(f"{parts['a.png']}/frames/2?input=path_film").json()["caption"]
    assert client.get(f"{parts['a.png']}/frames/2?input=film.tiff").status_code == 404


@pytest.mark.parametrize("seed", range(3))
def test_rejects_and_likely_faults_come_first_with_spot_checks_throughout(seed):
    rng = np.random.default_rng(seed)
    decisions = rng.choice(["pass", "review", "reject"], 900)
    made = [
        row(f"{number}.png", decision, rng.random(), rng.random() < 0.5, digest=f"{seed}{number:011x}")
        for number, decision in enumerate(decisions)
    ]
    write(made)
    queue = list(Queue(TABLE).parts.values())
    held = [one for one in made if one["decision"] != "pass"]
    held.sort(key=lambda one: (one["decision"], -one["p_fault"]))
    assert [one["path"] for one in queue if one["decision"] != "pass"] == [one["path"] for one in held]
    checks = {one["path"] for one in made if one["decision"] == "pass" and one["spot_check"]}
    assert {one["path"] for one in queue if one["decision"] == "pass"} == checks
    for third in np.array_split([one["decision"] == "pass" for one in queue], 3):
        assert third.mean() == pytest.approx(len(checks) / len(queue), abs=0.08)
    assert list(Queue(TABLE).parts.values()) == queue


def test_the_opinion_is_sent_only_after_the_verdict(rows):
    client, parts = opened()
    views = {name: client.get(url).json() for name, url in parts.items()}
    assert [views[name].pop("ring") for name in ("a.png", "b.png", "c.png")] == [[5, 7], [40, 20], [30, 10]]
    assert views["a.png"] == views["b.png"] == views["c.png"]
    assert not re.search("reject|pass|review|spot|fault", client.get("/queue").text)
    assert "spot check" in client.post(parts["c.png"], json={"verdict": "good"}).json()["opinion"]
    assert "rejected" in client.post(parts["b.png"], json={"verdict": "good"}).json()["opinion"]
    assert not client.post(parts["a.png"], json={"verdict": ""}).json()["opinion"]


def test_a_colour_picture_keeps_its_colours():
    pixels = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    cv2.imwrite("a.png", pixels)
    write([row("a.png", "review", 0.5)])
    client, parts = opened()
    png = base64.b64decode(client.get(parts["a.png"]).json()["picture"].partition(",")[2])
    assert (cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR) == pixels).all()


def test_a_spike_in_a_long_recording_is_drawn_where_it_is():
    values = np.zeros((50_000, 2))
    values[37_501, 1] = 9
    np.savetxt("a.csv", values, "%g", ",", header="torque,current", comments="")
    write([row("a.csv", "review", 0.5)])
    client, parts = opened()
    torque, current = client.get(parts["a.csv"]).json()["traces"]
    assert (torque["name"], current["name"]) == ("torque: 0 to 0", "current: 0 to 9")
    assert np.argmin(current["depths"]) / len(current["depths"]) == pytest.approx(0.75, abs=0.001)


def test_missing_and_changed_files_are_said_to_be_so(rows):
    Path("a.png").unlink()
    picture("b.png", spot=(8, 8))
    client, parts = opened()
    problems = {name: client.get(url).json()["problem"] for name, url in parts.items()}
    assert "no such file" in problems["a.png"] and "written again" in problems["b.png"]
    assert not problems["c.png"]


def test_only_listed_parts_are_served_and_only_to_the_own_page(rows):
    client, parts = opened()
    for path in ("/parts/d.png", "/parts/predictions.csv", "/a.png", "/openapi.json"):
        assert client.get(path).status_code == 404
    assert client.get("/queue", headers={"host": "other.example"}).status_code == 400
    foreign = {"origin": "https://other.example"}
    assert client.post(parts["a.png"], json={"verdict": "good"}, headers=foreign).status_code == 403
    assert not STORE.exists()


def test_a_verdict_from_another_window_is_not_replaced_unseen(rows):
    (first, parts), (second, _) = opened(), opened()
    assert first.post(parts["a.png"], json={"verdict": " CRACK"}).json()["verdict"] == "Crack"
    assert second.post(parts["a.png"], json={"verdict": "good"}).status_code == 409
    assert second.post(parts["b.png"], json={"verdict": "=pore"}).json()["done"] == 2
    assert verdicts() == {"a.png": "Crack", "b.png": "=pore"}
    second.post(parts["a.png"], json={"verdict": "good", "replaces": "Crack"})
    assert verdicts()["a.png"] == "good"
    assert first.get("/queue").json()["classes"] == ["good", "Crack", "=pore"]


def test_what_training_could_not_use_is_refused(rows):
    client, parts = opened()
    write([rows[0] | {"verdict": "good"}, *rows[1:4]])
    assert "typed in" in client.post(parts["a.png"], json={"verdict": "Crack"}).json()["detail"]
    assert "cannot be a class" in client.post(parts["b.png"], json={"verdict": "Unsure"}).json()["detail"]
    assert client.post(parts["e.png"], json={"verdict": "good"}).status_code == 404
    assert verdicts() == {"a.png": "good"}


@pytest.mark.parametrize(
    "damage",
    [lambda text: (text + "e.png,12").encode(), lambda text: text.replace(",", ";").encode("cp1252")],
    ids=["cut off", "saved by a spreadsheet"],
)
def test_verdicts_can_be_added_to_a_store_that_has_changed(rows, damage):
    store_verdict(TABLE, ("a.png", rows[0]["digest"]), "Löcher")
    STORE.write_bytes(damage(STORE.read_text(encoding="utf-8-sig")))
    store_verdict(TABLE, ("b.png", rows[1]["digest"]), "Rißbildung")
    assert verdicts() == {"a.png": "Löcher", "b.png": "Rißbildung"}


def test_added_classes_keep_their_keys_after_a_restart(rows):
    client, parts = opened()
    client.post(parts["a.png"], json={"verdict": "pore"})
    classes = client.post(parts["b.png"], json={"verdict": "burr"}).json()["classes"]
    assert opened()[0].get("/queue").json()["classes"] == classes == ["good", "Crack", "pore", "burr"]


def test_a_full_disk_is_reported_and_spoils_no_earlier_verdict(rows):
    resource = pytest.importorskip("resource")
    client, parts = opened()
    client.post(parts["a.png"], json={"verdict": "裂纹"})
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (STORE.stat().st_size + 22, usual[1]))
    try:
        answer = client.post(parts["b.png"], json={"verdict": "气孔, 大"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert answer.status_code == 409 and "No space left" in answer.json()["detail"]
    assert verdicts() == {"a.png": "裂纹"}


def test_doubtful_labels_keep_their_order_and_hide_both_labels():
    table = Path("doubtful-labels.csv")
    doubts = [("b.png", "Crack", "OK"), ("a.png", "OK", "Crack")]
    write(
        [{"path": p, "label": old, "likelier_label": new, "digest": picture(p)} for p, old, new in doubts],
        table,
    )
    client, parts = opened(table)
    queue = client.get("/queue").json()
    assert list(parts) == ["b.png", "a.png"] and queue["classes"] == ["OK", "Crack"]
    assert not re.search("OK|Crack", str(queue["parts"]))
    assert "Its label was Crack" in client.post(parts["b.png"], json={"verdict": "OK"}).json()["opinion"]
    assert verdicts(table) == {"b.png": "OK"}


def test_a_models_own_predictions_are_shown_as_they_were_judged(cli, saved, folders):
    cli("predict", saved, folders, "--out", TABLE)
    client, parts = opened()
    assert client.get("/queue").json()["classes"] == ["good", "spot"]
    assert {client.get(url).json()["problem"] for url in parts.values()} == {""}


@pytest.fixture
def server():
    names = [f"{MARKUP}.png" if sys.platform != "win32" else "焊缝.png", "b.png", "c.png", "d.png"]
    write([row(name, "review", 0.9 - place / 5, digest=picture(name)) for place, name in enumerate(names)])
    with subprocess.Popen([sys.executable, "-c", SERVE], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0], names[0]
        finally:
            process.kill()


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_an_inspector_works_through_the_queue_in_a_browser_without_torch(server):
    process, url, first = server

    def press(page, key, at):
        expect(page.locator("h1")).to_have_text(at)
        expect(page.locator("#sheet image")).to_be_visible()
        page.keyboard.press(key)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, other = browser.new_page(), browser.new_page()
        page.goto(url)
        press(page, "z", at=first)
        assert page.locator("#sheet").bounding_box()["width"] > 3 * page.viewport_size["width"]
        press(page, "1", at=first)
        press(page, "u", at="b.png")
        press(page, "2", at=first)
        press(page, "s", at="b.png")
        press(page, "n", at="c.png")
        page.keyboard.type(f"{MARKUP}\n")
        expect(page.locator("h1")).to_have_text("d.png")
        assert verdicts() == {first: "Crack", "c.png": MARKUP} and page.title() != "ran"

        page.reload()
        other.goto(url)
        expect(other.locator("#progress")).to_have_text("2 of 4 done")
        press(page, "3", at="b.png")
        expect(page.locator("h1")).to_have_text("d.png")
        press(other, "1", at="b.png")
        expect(other.locator("#failure")).to_contain_text("Another window")

        process.kill()
        press(page, "1", at="d.png")
        expect(page.locator("#failure")).to_contain_text("Not saved")
        expect(page.locator("h1")).to_have_text("d.png")
    assert verdicts() == {first: "Crack", "b.png": MARKUP, "c.png": MARKUP}
