import csv
import errno
import hashlib
import io
import os
import shutil
import threading
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import faultwise
from faultwise.errors import InputError
from faultwise.line import arrivals, polling, snapshots
from faultwise.line.ledger import Stamp
from faultwise.line.record import Record
from faultwise.line.station import Station
from faultwise.line.watch import Watcher, watch
from faultwise.tracker import Tracker


class Line(Tracker):
    """A watcher that the test polls, on a clock that the test turns."""

    def __init__(self, model, root):
        self.model, self.inbox, self.log = model, root / "inbox", root / "inbox" / "log"
        self.now, self.notes, self.station = 0.0, [], None
        self.inbox.mkdir()

    def monotonic(self):
        return self.now

    def note(self, message):
        self.notes.append(message)

    def start(self):
        if self.station:
            self.station.close()
        self.station = Station(self.model, self.log, self)
        self.watcher = Watcher(self.station, self.inbox, None, self)
        return self

    def after(self, seconds):
        """The record's rows."""
        for _ in range(10):
            self.watcher.poll()
            self.now += seconds / 10
        texts = (file.read_text("utf-8-sig") for file in sorted(self.log.glob("*.csv")))
        return [row for text in texts for row in csv.DictReader(io.StringIO(text))]

    def put(self, name, content):
        (file := self.inbox / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file


def names(rows):
    return sorted(Path(row["path"]).name for row in rows)


def encoded(frame, suffix=".tiff"):
    return cv2.imencode(suffix, frame)[1].tobytes()


def as_text(frame):
    return "".join(",".join(f"{value:.3f}" for value in row) + "\n" for row in frame).encode()


def as_npy(frame):
    np.save(buffer := io.BytesIO(), frame)
    return buffer.getvalue()


@pytest.fixture
def line(model, tmp_path, monkeypatch):
    made = Line(model, tmp_path.resolve())
    for module in (arrivals, polling):
        monkeypatch.setattr(module, "time", made)
    yield made.start()
    made.station.close()


@pytest.fixture
def frames(plates):
    return plates(12, seed=5)[0]


@pytest.fixture
def tiffs(frames):
    return list(map(encoded, frames))


def test_every_part_gets_the_row_of_predict_once_and_no_file_is_touched(line, tiffs, model):
    files = [line.put("old.tiff", tiffs[0]), line.put("a/b/deep.tiff", tiffs[1])]
    line.start().after(1)
    files += [line.put("new.tiff", tiffs[2]), line.put("c/d/=new.TIF", tiffs[3])]
    mask = encoded(np.eye(32, 48, dtype=np.uint8), ".png")
    others = {"Thumbs.db": "x", "~$a.xlsx": "x", "new_mask.png": mask, "new.txt": "0 0.5 0.5 0.1 0.1\n"}
    others |= {"new.json": "{}", "manual.pdf": "x", "a.tiff.part": tiffs[4], "b.tmp.tiff": tiffs[5]}
    every = files + [line.put(name, content) for name, content in others.items()]
    before = [(file.read_bytes(), file.stat().st_mtime_ns) for file in every]
    rows = {row["path"]: row for row in line.after(1)}
    expected = model.predict(files)
    assert [float(rows[str(file)]["p_fault"]) for file in files] == pytest.approx(expected.p_fault, abs=1e-4)
    assert names(line.after(100)) == names(line.start().after(100)) == sorted(file.name for file in files)
    assert before == [(file.read_bytes(), file.stat().st_mtime_ns) for file in every]
    every[-2].rename(line.inbox / "a.tiff")
    assert line.after(1)[-1]["path"] == str(line.inbox / "a.tiff")


def jpeg(frame):
    return encoded((frame - 200).astype(np.uint8), ".jpg")


@pytest.mark.parametrize("reserves", [False, True])
@pytest.mark.parametrize(
    ("suffix", "saved_as"), [(".tiff", encoded), (".npy", as_npy), (".csv", as_text), (".jpg", jpeg)]
)
def test_a_writer_that_pauses_is_waited_for(line, frames, suffix, saved_as, reserves):
    line.put(f"first{suffix}", saved_as(frames[0]))
    line.after(10)
    content = saved_as(frames[1])
    for share in (0, 0.6, 0.9):
        end = int(share * len(content))
        end = content.rfind(b"\n", 0, end) + 1 if suffix == ".csv" else end  # so that it parses
        file = line.put(f"slow{suffix}", content[:end].ljust(len(content) * reserves, b"\0"))
        os.utime(file, (1000, 1000))  # the share's clock is decades behind
        assert len(line.after(10)) == 1
    line.put(f"slow{suffix}", content)
    assert [row["file_digest"] for row in line.after(1)[1:]] == [hashlib.sha256(content).hexdigest()]


def test_a_file_that_stays_unreadable_gets_one_error_row(line, tiffs):
    line.put("torn.tiff", tiffs[0][:100])
    line.put("empty.tiff", b"")
    line.put("faulty.csv", "path,serial,serial\na.tiff,1,2\n")
    os.mkfifo(line.inbox / "pipe.tiff")
    line.after(100)
    rows = line.start().after(100)
    assert names(rows) == ["empty.tiff", "faulty.csv", "pipe.tiff", "torn.tiff"]
    assert all(row["decision"] == "review" and row["error"] for row in rows)
    assert any("two columns" in row["error"] for row in rows)


def test_a_file_written_again_gets_a_row_even_with_its_old_size_and_time(line, frames):
    contents = [as_npy(frames[index]) for index in (0, 1, 0, 2)]
    for content in contents:
        os.utime(line.put("latest.npy", content), (1000, 1000))
        rows = line.after(1)
    assert [row["file_digest"] for row in rows] == [hashlib.sha256(one).hexdigest() for one in contents]
    line.put("latest.npy", contents[-1])
    assert "frozen" in line.after(1)[4]["reason"]
    assert len(line.start().after(1)) == 5


def test_the_row_is_of_one_content_though_the_file_changes_under_it(line, tiffs, model, monkeypatch):
    file, judge = line.put("latest.tiff", tiffs[0]), line.station.judge
    monkeypatch.setattr(line.station, "judge", lambda parts: (file.write_bytes(tiffs[1]), judge(parts))[1])
    row = line.after(0.4)[0]
    assert row["file_digest"] == hashlib.sha256(tiffs[0]).hexdigest()
    assert row["digest"] == model.predict(line.put("same.tiff", tiffs[0])).digest[0]


def test_touching_and_copying_back_and_a_share_that_returns_double_nothing(line, tiffs, tmp_path):
    line.log = tmp_path / "log"
    files = [line.put(f"day/{index}.tiff", tiffs[index]) for index in range(3)]
    line.start().after(1)
    files[0].touch()
    line.after(1)
    line.inbox.rename(away := tmp_path / "away")
    line.after(100)
    assert "cannot be reached" in line.notes[-1]
    (away / "meanwhile.tiff").write_bytes(tiffs[3])
    shutil.copytree(away, line.inbox, copy_function=shutil.copyfile)
    assert names(line.after(2)) == ["0.tiff", "1.tiff", "2.tiff", "meanwhile.tiff"]
    assert len(line.start().after(2)) == 4


@pytest.mark.parametrize(("owner", "name"), [(Record, "append"), (snapshots.shutil, "copyfile")])
def test_files_wait_while_the_disk_is_full(line, tiffs, monkeypatch, owner, name):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    line.put("a.tiff", tiffs[0])
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, full)
        assert not line.after(100)
    assert len([note for note in line.notes if "No space" in note]) == 1
    assert [row["error"] for row in line.after(1)] == [""]


def test_a_new_file_overtakes_a_backlog(line, tiffs, monkeypatch):
    monkeypatch.setattr(arrivals, "MOST_WAITING", 2)
    for index in range(40):
        line.put(f"{index:02}.tiff", tiffs[index % 11])
    line.start().after(0.4)
    line.put("new.tiff", tiffs[11])
    assert "new.tiff" in (judged := names(line.after(1))) and len(judged) < 30
    assert len([line.after(2) for _ in range(5)][-1]) == 41


def test_a_table_gives_its_columns_to_the_one_row_of_each_file(line, tiffs):
    line.after(1)
    line.put("batch.csv", "path;serial;file_bytes\na.tiff;S1;x\nsub/b.tiff;S2;y\nlost.tiff;S3;z\nc.tiff;S")
    line.after(1)
    for name, content in zip(["a.tiff", "sub/b.tiff", "c.tiff"], tiffs, strict=False):
        line.put(name, content)
    assert names(line.after(1)) == ["a.tiff", "b.tiff"]
    with (line.inbox / "batch.csv").open("a") as table:
        table.write("4;w\n")
    line.after(100)
    rows = line.start().after(100)
    assert [(row["serial"], row["input_file_bytes"], row["error"]) for row in rows] == [
        ("S1", "x", ""),
        ("S2", "y", ""),
        ("S4", "w", ""),
        ("S3", "z", "the file is missing"),
    ]


def test_a_namesake_does_not_take_the_serial_number_of_a_file_to_come(line, tiffs):
    line.put("yesterday/a.tiff", tiffs[0])
    line.put("today.csv", "path,serial\na.tiff,S1\n")
    line.after(1)
    file = line.put("a.tiff", tiffs[1])
    assert [row["path"] for row in line.after(1) if row.get("serial")] == [str(file)]


def test_a_rewrite_within_one_tick_of_a_coarse_clock_is_found(line, frames, monkeypatch):
    exact = Stamp.of
    monkeypatch.setattr(Stamp, "of", lambda path: exact(path)._replace(modified=10**9, changed=10**9))
    for frame in frames[:2]:
        line.put("latest.npy", as_npy(frame))
        line.after(1)
    assert [row["file_digest"] for row in line.after(100)] == [
        hashlib.sha256(as_npy(frame)).hexdigest() for frame in frames[:2]
    ]


def test_a_table_that_comes_late_is_reported_and_doubles_nothing(line, tiffs):
    line.put("a.tiff", tiffs[0])
    line.after(1)
    line.put("late.csv", "path,serial\na.tiff,S1\n")
    assert len(line.after(100)) == 1
    assert "Write the table before its files" in line.notes[-1]


def test_a_model_of_two_inputs_waits_for_the_table(line, plates, tiny):
    frames, labels = plates(30)
    parts = pd.DataFrame({"path": frames, "path_back": plates(30, seed=1)[0], "label": labels})
    config = tiny | {"preset": "fast", "training.epochs": 1}
    line.model = faultwise.train(parts, config=config, track=False, verbose=False)
    for name, frame in zip(["front", "back", "alone"], plates(3, seed=2)[0], strict=True):
        line.put(f"{name}.tiff", encoded(frame))
    assert not line.start().after(10)
    table = line.put("part.csv", "path,path_back,serial\nfront.tiff,back.tiff,S1\n")
    (row,) = line.after(1)
    assert float(row["p_fault"]) == pytest.approx(line.model.predict(table).p_fault[0], abs=1e-4)
    line.after(100)
    rows = line.start().after(100)
    assert names(rows) == ["alone.tiff", "front.tiff"]
    assert "lacks an input" in rows[1]["reason"]


def test_a_kill_among_the_rows_of_one_file_loses_and_doubles_none(line):
    line.put("spans.csv", "path,start,end\nlog.csv,0,100\nlog.csv,100,200\nlog.csv,200,300\n")
    line.put("log.csv", "".join(f"{index % 7}\n" for index in range(300)))
    whole = names(line.after(100))
    (record,) = line.log.glob("*.csv")
    record.write_bytes(record.read_bytes()[:-20])
    assert names(line.start().after(100)) == whole and len(set(whole)) == 3


def test_it_refuses_a_missing_folder_and_its_own_record(line):
    for folder, message in [(line.inbox / "none", "is not a folder"), (line.log, "a folder of its own")]:
        with pytest.raises(InputError, match=message):
            watch(line.station, folder, None, line, threading.Event())
