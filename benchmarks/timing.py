"""What the benchmarks share: timing whole commands and the server, simulated frames, and tables."""

import os
import re
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import httpx
import numpy as np
import pandas as pd

from faultwise.simulate import welds

HERE = Path(__file__).resolve().parent
FAULTWISE = [sys.executable, "-m", "faultwise"]
SCENES, REQUESTS = 300, 160


def release(commit: str) -> list[str]:
    """The command of an earlier release, from this repository's history."""
    folder = HERE.parent / "build" / commit
    with subprocess.Popen(
        ["git", "archive", commit, "pipeline"], cwd=HERE.parent, stdout=subprocess.PIPE
    ) as git:
        tarfile.open(fileobj=git.stdout, mode="r|").extractall(folder, filter="data")  # noqa: SIM115
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return ["env", f"PYTHONPATH={folder / 'pipeline'}", *FAULTWISE]


def timed(command: list[Any], folder: Path) -> tuple[float, float]:
    """Seconds, and peak memory in GB."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3, 4):
        sys.exit(f"Failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def served(
    faultwise: list[str], folder: Path, files: list[Path], clients: int, **query: bool
) -> dict[str, float]:
    """The waits in milliseconds, and the requests a second, for the `model` in that folder."""
    command = [*faultwise, "serve", "model", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        address = re.search(r"http://\S+", server.stderr.readline())[0]
        client = httpx.Client(base_url=address, trust_env=False, timeout=600)

        def milliseconds(file: Path) -> float:
            upload, began = {"files": (file.name, file.read_bytes())}, time.perf_counter()
            client.post("predict", files=upload, params=query).raise_for_status()
            return 1000 * (time.perf_counter() - began)

        milliseconds(files[-1])  # the first one loads the graph
        with ThreadPoolExecutor(clients) as pool:
            began = time.perf_counter()
            waits = list(pool.map(milliseconds, np.resize(files, REQUESTS)))
        rate = REQUESTS / (time.perf_counter() - began)
        server.terminate()
    return {"Median, ms": np.median(waits), "95th percentile, ms": np.quantile(waits, 0.95), "A second": rate}


def write_frames(folder: Path, count: int, size: tuple[int, int], seed: int = 0) -> pd.DataFrame:
    """Scenes recur under fresh noise, since simulating takes longer than judging."""
    rng, scenes = np.random.default_rng(seed), []
    for number in range(min(count, SCENES)):
        fault = welds.FAULTS[number // 6 % 4] if number % 6 == 0 else None
        scenes.append(welds.simulate(welds.Batch.draw(rng), fault, rng.uniform(0.3, 1), rng)[0])
    for number in range(count):
        frame = cv2.resize(scenes[number % SCENES], size[::-1]) + 2 * rng.standard_normal(size, np.float32)
        cv2.imwrite(str(folder / f"{number}.png"), (10 * frame).clip(1).astype(np.uint16))
    numbers = np.arange(count)
    labels = np.where(numbers % 6, "good", "defect")
    return pd.DataFrame({"path": [f"{n}.png" for n in numbers], "label": labels, "group": numbers % SCENES})


def markdown(rows: list[dict[str, str]]) -> str:
    table = pd.DataFrame(rows).fillna("")
    lines = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
