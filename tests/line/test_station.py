import csv
import errno
import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import faultwise
from faultwise.dataset.part import Part
from faultwise.dataset.verdicts import read_judged
from faultwise.line import station as stations
from faultwise.line.review_queue import Queue
from faultwise.line.server import create_app
from faultwise.line.station import Station
from faultwise.tracker import Tracker

LOG = Path("log")


@pytest.fixture
def station(model):
    with Station(model, LOG, Tracker()) as one:
        yield one


@pytest.fixture
def client(station):
    return TestClient(create_app(station, 64, ["testserver"]))


@pytest.fixture(scope="module")
def frames(plates):
    frames, labels = plates(330, seed=7)
    return {
        kind: [f for f, one in zip(frames, labels, strict=True) if (one == "good") == kind]
        for kind in (True, False)
    }


def parts(frames, **columns):
    return [Part(f"part {number}", frame, columns=columns) for number, frame in enumerate(frames)]


def tiff(frame):
    return cv2.imencode(".tiff", frame)[1].tobytes()


def table():
    return pd.concat(pd.read_csv(path, dtype={"serial": str}) for path in sorted(LOG.glob("*.csv")))


def test_the_record_has_the_predictions_and_thresholds_that_explain_them(station, model, plates):
    frames = plates(30, seed=5, contrast=8)[0]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: station.judge([part]), parts(frames, serial="=007", decision="mine")))
    rows = table().set_index("path").loc[[f"part {number}" for number in range(30)]]
    expected = model.predict(frames)
    assert list(rows.decision) == list(expected.decision) and set(rows.input_decision) == {"mine"}
    assert rows.p_fault.to_numpy() == pytest.approx(expected.p_fault.to_numpy(), abs=1e-5)
    assert set(rows.serial) == {"'=007"} and {row["serial"] for row in station.earlier()} == {"=007"}
    assert rows.query("decision == 'pass'").eval("p_fault < pass_below").all()
    assert rows.query("decision == 'reject'").eval("p_fault > reject_above").all()
    assert rows.query("reason == 'not clearly enough good'").eval("p_fault >= pass_below").all()


def test_a_full_disk_leaves_no_row_and_the_part_is_not_then_a_repeat(station, client, frames, monkeypatch):
    first, second = parts(frames[True][:2])
    station.judge([first])

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        station.judge([second])
    assert len(table()) == 1 and client.get("/health").json()["status"] == "cannot record"
    assert "frozen" not in station.judge([second])[0]["reason"]
    assert client.get("/health").json()["status"] == "ok"
    assert list(table().path) == ["part 0", "part 1"] and len(list(LOG.glob("*.csv"))) == 1


@pytest.mark.parametrize("torn", [b"part 9,pa", b'"part\r\n', b"\0\0\0"])
def test_a_restart_mends_a_torn_row_and_a_second_station_is_refused(station, model, frames, torn):
    station.judge(parts(frames[True][:2], note="two\nlines"))
    with pytest.raises(faultwise.InputError, match="Another faultwise"):
        Station(model, LOG, Tracker())
    station.close()
    with next(LOG.glob("*.csv")).open("ab") as file:
        file.write(torn)
    assert len(faultwise.why("two\nlines", log=LOG)) == 2
    with Station(model, LOG, Tracker()) as again:
        again.judge(parts(frames[True][2:3]))
        assert [row["path"] for row in again.earlier()] == ["part 0", "part 1", "part 0"]
    assert len(table()) == 3


def test_a_file_that_a_spreadsheet_saved_is_left_alone_and_still_read(station, frames):
    station.judge(parts(frames[True][:1], serial="Ä-1"))
    file = next(LOG.glob("*.csv"))
    table().assign(verdict="dent").to_csv(file, sep=";", decimal=",", encoding="cp1252", index=False)
    saved = file.read_bytes()
    station.judge(parts(frames[True][1:2], serial="Ä-10"))
    assert file.read_bytes() == saved
    found = faultwise.why("ä-1", log=LOG)
    assert [(row["serial"], row["verdict"]) for row in found] == [("Ä-1", "dent"), ("Ä-10", "")]


@pytest.mark.parametrize("name", ["a1", "a1.tiff", "cam/A1.tiff", "cam\\A1.tiff", 'x,"y"/a1.png'])
def test_an_old_exact_match_comes_before_newer_partial_ones(model, frames, name):
    for names in ([name], ["a10.tiff", "ba1.tiff", "a12.tiff"]):
        with Station(model, LOG, Tracker()) as station:
            station.judge(Part(one, frame) for one, frame in zip(names, frames[True], strict=False))
    assert [row["path"] for row in faultwise.why("A1", log=LOG, most=2)] == [name, "a12.tiff"]


def test_uploads_under_one_name_are_reviewed_explained_and_learned(client, frames, folders, tiny, cli, model):
    sent = [tiff(frame) for frame in frames[False][:3]]
    for content in sent:
        client.post("/predict", files={"files": ("latest.tiff", content)})
    Path("latest.tiff").write_bytes(tiff(frames[True][0]))
    assert list(table().file_digest) == [hashlib.sha256(content).hexdigest() for content in sent]
    queue = Queue(LOG)
    assert {one.part.source.read_bytes() for one in queue.parts.values()} == set(sent)
    for part in queue.parts:
        queue.give(part, "defect", "")
    (file,) = LOG.glob("*.csv")
    assert [one.part.label for one in read_judged(file)] == ["defect"] * 3 and not queue.is_stale

    said = cli("why", "LATEST", "--log", LOG).stdout
    assert said.count(f"model_id: {model.model_id}") == said.count("verdict: defect") == 3
    assert "thresholds" in said and cli("why", "other", "--log", LOG).exit_code == 2
    learned = faultwise.train(folders, config=tiny, reviewed=LOG, track=False, verbose=False)
    assert not learned.card.left_out and len(learned.learned.digests) == len(model.learned.digests) + 3


def test_a_name_that_a_client_sends_is_never_opened_for_review(client, frames):
    Path("private.tiff").write_bytes(tiff(frames[True][0]))
    listing = f"path,kept_path,file_digest\n{Path('private.tiff').resolve()},../private.tiff,0\n"
    assert client.post("/predict", files={"files": ("parts.csv", listing)}).json()["rows"][0]["error"]
    (one,) = Queue(LOG).parts.values()
    assert not one.part.source.exists() and "no upload" in one["error"]


def test_an_alarm_outlasts_its_cause_and_a_restart_until_it_is_cleared(station, client, model, frames, cli):
    rows = station.judge(parts(frames[True][:10] + frames[False][:90]))
    assert sum(row["decision"] == "reject" for row in rows) >= 73
    assert client.get("/health").json()["status"] == "alarm"
    assert "pass" in {row["decision"] for row in station.judge(parts(frames[True][:200]))[-20:]}
    station.close()
    with Station(model, LOG, Tracker()) as again:
        assert [(one.kind, one.lasting, one.holding) for one in again.alarms()] == [("rejects", False, False)]
        assert cli("clear", "--log", LOG).exit_code == 0
        assert not again.alarms()


def test_a_frozen_sensor_alarms_again_after_it_is_cleared(station, client, frames):
    same = parts(frames[True][:1])
    station.judge(same * 2)
    assert not station.alarms()
    station.judge(same)
    assert [(one.kind, one.holding) for one in station.alarms()] == [("frozen", True)]
    assert client.post("/clear").json()["status"] == "ok"
    assert {row["decision"] for row in station.judge(same * 2)} == {"review"} and station.alarms()


def test_a_drift_holds_parts_over_a_restart_and_cannot_be_cleared_meanwhile(station, model, frames):
    colder = parts([frame - 12 for frame in frames[True][:101]])
    station.judge(colder[:100])
    assert [one["kind"] for one in faultwise.clear(log=LOG, verbose=False)] == ["drift"]
    station.close()
    with Station(model, LOG, Tracker()) as again:
        assert again.judge(colder[100:])[0]["decision"] != "pass" and again.alarms()[0].holding
        assert "pass" in {row["decision"] for row in again.judge(parts(frames[True][:200]))[-20:]}
        again.clear()
        assert not again.alarms()


def test_an_alias_is_followed_and_a_lost_store_keeps_the_model(saved, model, frames, monkeypatch):
    class Heard(Tracker):
        spoken = threading.Semaphore(0)

        def note(self, message):
            self.spoken.release()

    alias, ids = "models:/plates@line", []
    monkeypatch.setattr(stations, "ALIAS_SECONDS", 0.05)
    faultwise.limits(saved, config={"decision.max_escape_rate": 0.2}, out="wider", verbose=False)
    faultwise.promote(saved, alias, verbose=False)
    with Station(alias, LOG, Heard()) as station:
        ids.append(station.judge(parts(frames[True][:1]))[0]["model_id"])
        faultwise.promote("wider", alias, verbose=False)
        assert Heard.spoken.acquire(timeout=60)
        ids.append(station.judge(parts(frames[True][1:2]))[0]["model_id"])
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "nowhere://")
        assert Heard.spoken.acquire(timeout=60)
        ids.append(station.judge(parts(frames[True][2:3]))[0]["model_id"])
    wider = faultwise.load("wider").model_id
    with next(LOG.glob("*.csv")).open(encoding="utf-8-sig") as file:
        assert [row["model_id"] for row in csv.DictReader(file)] == ids == [model.model_id, wider, wider]
