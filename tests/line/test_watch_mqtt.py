"""Against a real broker on loopback."""

import csv
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import cv2
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from faultwise.errors import InputError
from faultwise.line.mqtt import Publisher
from faultwise.line.station import Station
from faultwise.line.watch import watch
from faultwise.tracker import Tracker

MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
PASSWORD, QUOTED = "se/cret", "se%2Fcret"


def until(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.02)
    pytest.fail("It never happened.")


class Notes(Tracker, list):
    note = list.append


class Broker:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.config, self.url = folder / "broker.conf", f"mqtt://line:{QUOTED}@127.0.0.1:{self.port}/hall/7"
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "users", "line", PASSWORD], check=True)
        self.config.write_text(
            f"listener {self.port} 127.0.0.1\nuser {getpass.getuser()}\npassword_file {folder / 'users'}\n"
        )

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=subprocess.DEVNULL)
        until(self._answers)

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def heard(self):
        """The messages by topic, as a PLC that connects now gets them."""
        heard, ready = {"decision": [], "status": [], "alarms": []}, threading.Event()
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set("line", PASSWORD)
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _, __, one: heard[one.topic.removeprefix("hall/7/")].append(
            json.loads(one.payload) | {"retained": one.retain}
        )
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        until(ready.is_set)
        yield heard
        client.disconnect()
        client.loop_stop()


@pytest.fixture
def broker(tmp_path):
    if not MOSQUITTO:
        pytest.skip("mosquitto is not installed")
    made = Broker(tmp_path)
    made.start()
    yield made
    made.stop()


def rows_in(log):
    texts = (file.read_text("utf-8-sig") for file in sorted(log.glob("*.csv")))
    return [row for text in texts for row in csv.DictReader(text.splitlines())]


def test_judging_outlasts_the_broker_and_nothing_stale_follows(broker, model, plates, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    frames, notes, stop, log = plates(4, seed=5)[0], Notes(), threading.Event(), tmp_path / "log"

    def land(name, frame):
        cv2.imwrite(str(inbox / name), frame)
        return until(lambda: [row for row in rows_in(log) if row["path"].endswith(name)])[0]

    with Station(model, log, notes) as station:
        thread = threading.Thread(target=watch, args=[station, inbox, broker.url, notes, stop], daemon=True)
        with broker.heard() as heard:
            thread.start()
            until(lambda: heard["status"])
            row = land("first.tiff", frames[0])
            (message,) = until(lambda: heard["decision"])
            assert all(message[name] == row[name] for name in ("path", "time", "decision", "file_digest"))
        with broker.heard() as late:
            until(lambda: len(late["status"]) > 1)  # the retained one, and a heartbeat
            assert late["status"][0]["retained"] and late["status"][1]["status"] == "online"
            assert not late["decision"]
        broker.stop()
        until(lambda: any("has gone" in note for note in notes))
        for repeat in range(3):
            land(f"frozen-{repeat}.tiff", frames[1])
        broker.start()
        with broker.heard() as heard:
            assert until(lambda: heard["status"])[0]["unsent"] == 3
            assert [alarm["kind"] for alarm in until(lambda: heard["alarms"])[0]["alarms"]] == ["frozen"]
            row = land("last.tiff", frames[2])
            stop.set()
            thread.join()
            until(lambda: heard["status"][-1]["status"] == "offline")
            assert [(one["path"], one["message_number"]) for one in heard["decision"]] == [(row["path"], 5)]
    assert "cret" not in str(notes)


def test_a_kill_leaves_a_last_will_and_every_file_one_row(broker, saved, plates, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    for index, frame in enumerate(plates(200, seed=6)[0]):
        cv2.imwrite(str(inbox / f"{index:03}.tiff"), frame)
    command = [sys.executable, "-m", "faultwise", "watch", saved, inbox, "--log", "log", "--mqtt", broker.url]
    with broker.heard() as heard:
        for enough in (1, 200):
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                try:
                    until(lambda: heard["status"] and heard["status"][-1]["status"] == "online")
                    until(lambda enough=enough: len(rows_in(tmp_path / "log")) >= enough)
                finally:
                    process.kill()
            until(lambda: heard["status"][-1]["status"] == "offline")
    assert sorted(row["path"] for row in rows_in(tmp_path / "log")) == sorted(map(str, inbox.iterdir()))
    assert all(one["backlog"] for one in heard["decision"])


def test_a_wrong_password_is_reported_and_not_shown(broker):
    Publisher(broker.url.replace(QUOTED, "cretin"), notes := Notes()).close()
    assert "refuses the connection" in notes[0] and "cret" not in notes[0]


@pytest.mark.parametrize("trusted", [True, False])
def test_mqtts_sends_only_to_a_trusted_certificate(broker, tmp_path, monkeypatch, trusted):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out certificate -subj /CN=broker -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    broker.stop()
    broker.config.write_text(broker.config.read_text() + "keyfile key\ncertfile certificate\n")
    broker.start()
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
    publisher = Publisher(broker.url.replace("mqtt:", "mqtts:"), notes := Notes())
    publisher.decision({"decision": "pass"}, False)
    publisher.close()
    assert (publisher.unsent == 0) == trusted == ("not trusted" not in notes[0])


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1",
        "http://a:cret@127.0.0.1:1",
        "mqtt://a:cret/x@127.0.0.1",
        "mqtt://a:cret@127.0.0.1/+",
        "mqtt://",
    ],
)
def test_a_faulty_address_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="such as mqtt://") as refusal:
        Publisher(url, Tracker())
    assert "cret" not in str(refusal.value)
