"""Tells an MQTT broker what is decided. Nothing is kept for later, when it could pass for new."""

import json
import math
import threading
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from faultwise.decision.monitor import Row
from faultwise.errors import InputError
from faultwise.tracker import Tracker

PORTS = {"mqtt": 1883, "mqtts": 8883}
HEARTBEAT, KEEPALIVE = 1.0, 5  # seconds
FORM = "--mqtt needs an address such as mqtt://broker:1883/line1 or mqtts://user:password@broker/line1."


class Publisher:
    def __init__(self, url: str, tracker: Tracker) -> None:
        try:
            address = urlsplit(url)
            usual = PORTS[address.scheme]
            host, port = address.hostname, address.port or usual
        except (ValueError, KeyError):  # their messages could show the password
            host = None
        if not host or "@" in address.path or set("#?") & set(url) or set("+#") & set(unquote(address.path)):
            raise InputError(
                f"{FORM} Write / # ? in a password as %2F %23 %3F, and use no + or # in a topic."
            )
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise InputError('--mqtt needs another package: pip install "faultwise[mqtt]"') from None
        self.prefix, self.broker = unquote(address.path).strip("/") or "faultwise", f"{host}:{port}"
        self.tracker, self.said, self.answered = tracker, "", threading.Event()
        self.number, self.unsent, self.beat = 0, 0, -math.inf
        self.retained: dict[str, Any] = {}  # what the broker has been told over this connection
        self.client = client = Client(CallbackAPIVersion.VERSION2)
        if address.username:
            client.username_pw_set(unquote(address.username), address.password and unquote(address.password))
        if address.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self.prefix}/status", json.dumps({"status": "offline"}), qos=1, retain=True)
        client.on_connect, client.on_disconnect = self._connected, self._lost
        client.on_connect_fail = lambda *_: self._say("cannot be reached, or its certificate is not trusted")
        client.reconnect_delay_set(1, 2)
        client.connect_async(host, port, KEEPALIVE)
        client.loop_start()
        self.answered.wait(KEEPALIVE)  # or the first decisions would go unsent

    def decision(self, row: Row, backlog: bool) -> None:
        self.number += 1
        known = {name: None if cell != cell else cell for name, cell in row.items()}  # JSON has no NaN
        self.unsent += not self._send("decision", known | {"message_number": self.number, "backlog": backlog})

    def status(self, status: str, alarms: Any, **facts: Any) -> None:
        """Called by the loop that judges, so the heartbeat ends if that hangs."""
        now, stamp = time.monotonic(), datetime.now(UTC).isoformat(timespec="milliseconds")
        retained = self.retained
        if retained.get("alarms") != alarms:
            retained["alarms"] = alarms
            self._send("alarms", {"time": stamp, "alarms": alarms}, retain=True)
        if retained.get("status") != status or now - self.beat >= HEARTBEAT:
            retained["status"], self.beat = status, now
            counts = {"decisions": self.number, "unsent": self.unsent, "alarms": len(alarms)}
            self._send("status", {"status": status, "time": stamp} | facts | counts, retain=True)

    def close(self) -> None:
        self._send("status", {"status": "offline"}, retain=True)
        self.client.on_disconnect = None
        self.client.disconnect()
        self.client.loop_stop()

    def _send(self, topic: str, message: dict[str, Any], retain: bool = False) -> bool:
        # At QoS 1, the client would send what was under way again after an outage, however long.
        payload, client = json.dumps(message, default=str), self.client
        return client.is_connected() and not client.publish(f"{self.prefix}/{topic}", payload, 0, retain).rc

    def _connected(self, client: Any, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.retained = {}
        self._say(f"refuses the connection ({reason})" if reason.is_failure else "")

    def _lost(self, *_: Any) -> None:
        self._say(self.said or "has gone")

    def _say(self, trouble: str) -> None:
        if trouble and not self.said:
            self.tracker.note(f"The MQTT broker at {self.broker} {trouble}. Judging and the record go on.")
        elif not trouble:
            self.tracker.note(f"Publishing to {self.prefix}/ on the MQTT broker at {self.broker}.")
        self.said = trouble
        self.answered.set()
