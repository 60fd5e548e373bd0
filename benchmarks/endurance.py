"""Memory, speed and alarms of `serve --log` over a long run, and then the speed of `why`. Linux only.

    python benchmarks/endurance.py MODEL TABLE [--parts 100000] [--defects 0.13]

Parts are drawn at random from TABLE, whose columns are `path` and `label`, with `good` for good parts.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

BATCH = 100


def resident_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def stream(url: str, pid: int, table: Path, parts: int, defects: float) -> None:
    listed, rng = pd.read_csv(table), np.random.default_rng(0)
    good = (listed.label == "good").to_numpy()
    chances = np.where(good, (1 - defects) / good.sum(), defects / max(1, (~good).sum()))
    names = listed.path.to_numpy()[rng.choice(len(listed), parts, p=chances / chances.sum())]
    decisions, start = Counter[str](), time.perf_counter()
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
        for first in range(0, parts, BATCH):
            files = [
                ("files", (f"SN{number:07}{Path(name).suffix}", (table.parent / name).read_bytes()))
                for number, name in enumerate(names[first : first + BATCH], first)
            ]
            decisions.update(row["decision"] for row in client.post("/predict", files=files).json()["rows"])
            if (done := first + len(files)) % max(BATCH, parts // 10) == 0:
                alarms = [alarm["message"] for alarm in client.get("/health").json()["alarms"]]
                pace = done / (time.perf_counter() - start)
                print(
                    f"{done} parts, {pace:.0f}/s, {resident_mb(pid):.0f} MB, {dict(decisions)},",
                    f"alarms: {alarms}",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("--parts", type=int, default=100_000)
    parser.add_argument("--defects", type=float, default=0.13)
    given, command = parser.parse_args(), [sys.executable, "-m", "faultwise"]
    with tempfile.TemporaryDirectory() as log:
        words = [*command, "serve", given.model, "--port", "0", "--log", log]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(
                    found[0] for line in server.stderr or () if (found := re.search(r"http://\S+", line))
                )
                stream(url, server.pid, given.table, given.parts, given.defects)
            finally:
                server.terminate()
        size = sum(path.stat().st_size for path in Path(log).glob("*.csv"))
        start = time.perf_counter()
        subprocess.run([*command, "why", "SN0000042", "--log", log], check=True)
        print(f"The record has {size / 2**20:.0f} MB, and `why` took {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    main()
