"""Memory, rate, latency and idle load of `faultwise watch`, on small simulated frames. Linux only.

python benchmarks/watching.py [FILES]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

FAULTWISE = [sys.executable, "-m", "faultwise"]
RANDOM = np.random.default_rng(0)
Y, X = np.mgrid[:32, :48]


def write_plate(file: Path, spot: bool = False) -> None:
    frame = 100 + X / 2 + RANDOM.normal(0, 1) + RANDOM.normal(0, 2, X.shape)
    frame += spot * 40 * np.exp(-((Y - RANDOM.uniform(6, 26)) ** 2 + (X - RANDOM.uniform(6, 42)) ** 2) / 8)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(cv2.imencode(".png", frame.astype(np.uint8))[1].tobytes())


class Run:
    """The command, and the rows that it has recorded."""

    def __init__(self, root: Path) -> None:
        self.root, self.read, self.rows = root, Counter[Path](), Counter[bytes]()
        command = [*FAULTWISE, "watch", "model", "inbox", "--log", "log"]
        self.process = subprocess.Popen(command, cwd=root, stderr=subprocess.DEVNULL)

    def count(self) -> int:
        assert self.process.poll() is None, "watch has ended"
        for file in (self.root / "log").glob("*.csv"):
            with file.open("rb") as record:
                record.seek(self.read[file])
                lines = record.read().split(b"\n")[:-1]
            self.read[file] += sum(map(len, lines)) + len(lines)
            self.rows.update(line.partition(b",")[0].rpartition(b"/")[2] for line in lines if b".png" in line)
        return len(self.rows)

    def megabytes(self) -> float:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cpu_seconds(self) -> float:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def latency(self, name: str) -> float:
        write_plate(self.root / "inbox" / name)
        began = time.perf_counter()
        while self.count() < 0 or name.encode() not in self.rows:
            time.sleep(0.01)
        return time.perf_counter() - began


def spread(seconds: list[float]) -> str:
    return f"median {np.median(seconds):.2f} s, longest {max(seconds):.2f} s of {len(seconds)}"


def main(root: Path, files: int) -> None:
    for index in range(300):
        write_plate(root / "data" / ("good" if index % 3 else "spot") / f"{index}.png", not index % 3)
    train = [*FAULTWISE, "train", "data", "--out", "model", "--preset", "fast"]
    subprocess.run(train, cwd=root, check=True, stdout=subprocess.DEVNULL)
    for index in range(files):
        write_plate(root / "inbox" / f"{index:06}.png")
    run, behind = Run(root), list[float]()
    try:
        while not run.count():
            time.sleep(0.1)
        began = time.perf_counter()
        for tenth in range(1, 11):
            behind.append(run.latency(f"behind-{tenth}.png"))
            while run.count() < files * tenth // 10 + tenth:
                time.sleep(0.2)
            took = time.perf_counter() - began
            used = f"{run.cpu_seconds():.0f} s of CPU, {run.megabytes():.0f} MB"
            print(
                f"{run.count()} rows in {took:.0f} s, {run.count() / took:.0f} a second, {used}", flush=True
            )
        print("New file behind the backlog:", spread(behind))
        idle = [time.sleep(RANDOM.uniform(0, 1)) or run.latency(f"new-{index}.png") for index in range(20)]
        print("New file in the full folder:", spread(idle))
        time.sleep(4)
        before = run.cpu_seconds()
        time.sleep(10)
        print(f"Idle: {(run.cpu_seconds() - before) / 10:.1%} of a core", flush=True)
        run.process.kill()
        run.process.wait()
        run = Run(root)
        print(f"First row after a kill and a start: {run.latency('restart.png'):.1f} s")
        print(f"{run.count()} files have rows, and {sum(run.rows.values()) - run.count()} rows are doubled")
    finally:
        run.process.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 100_000)
