"""Starts MLflow's UI on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from faultwise.errors import InputError
from faultwise.store import runs
from faultwise.tracker import Tracker

HOST = "127.0.0.1"
PORTS = range(5000, 5100)  # the first free one is taken: macOS holds 5000
PORT_FILE, PORT_LOCK = "ui.port", "ui.lock"


def address(port: int | None = None) -> str:
    """Where this folder's runs are shown, or will be once `faultwise ui` is started."""
    if _is_served():
        return runs.public_uri().rstrip("/")
    return f"http://{HOST}:{port or _running_port() or _free_port()}"


def comparison_link(experiment_id: str, view: str) -> str:
    return f"{address()}{_page(experiment_id)}&viewStateShareKey={view}"


def serve_ui(port: int | None, tracker: Tracker) -> int:
    """Runs until interrupted, and returns the server's exit status."""
    if not runs.remote_uri() and not (runs.ROOT / runs.DATABASE).exists():
        raise InputError("There are no runs in this folder yet. Train a model here first.")
    try:
        page = _page(runs.open_experiment()[1])
    except Exception as error:  # MLflow, its database and its HTTP client each have their own kinds
        raise InputError(f"The runs cannot be opened: {runs.explain(error)}") from None
    if _is_served() or (port is None and _running_port()):
        tracker.note(f"Your runs are at {address()}{page}")
        return 0
    port = port or _free_port()
    if not _is_free(port):
        raise InputError(f"Port {port} is in use. Choose another: faultwise ui --port {port + 1}")
    with _announced(port), _start(port) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())  # or the server would outlive us
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            tracker.note(f"Open {address(port)}{page}\nCtrl-C stops the server.")
        return server.wait()


def _page(experiment_id: str) -> str:
    """An experiment's own page opens on traces, of which there are none."""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def _start(port: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "faultwise.store.ui_server", HOST, str(port)]
    quiet = {"MLFLOW_LOGGING_LEVEL": "ERROR", "PYTHONWARNINGS": "ignore"}
    return subprocess.Popen(command, env=os.environ | quiet, stdout=subprocess.DEVNULL)


@contextmanager
def _announced(port: int) -> Iterator[None]:
    """Tells other commands the port, for as long as the lock is held. A second UI leaves the first's."""
    with ExitStack() as held:
        with suppress(Timeout):
            held.enter_context(FileLock(_beside_runs(PORT_LOCK), timeout=0))
            _beside_runs(PORT_FILE).write_text(str(port), encoding="utf-8")
        yield


def _running_port() -> int | None:
    try:
        with FileLock(_beside_runs(PORT_LOCK), timeout=0):
            return None
    except Timeout:
        file = _beside_runs(PORT_FILE)
        return int(file.read_text(encoding="utf-8")) if file.exists() else None


def _beside_runs(name: str) -> Path:
    return (runs.folder() or runs.ROOT) / name


def _free_port() -> int:
    return next(filter(_is_free, PORTS), PORTS[0])


def _is_free(port: int) -> bool:
    try:
        for host in (HOST, ""):  # macOS binds loopback even where another program holds every address
            with socket.socket() as probe:
                # As the server will. On Windows the option would take a port from its holder.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
                probe.bind((host, port))
    except OSError:
        return False
    return True


def _is_served() -> bool:
    return runs.tracking_uri().startswith(("http://", "https://"))


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
