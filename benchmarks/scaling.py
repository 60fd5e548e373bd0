"""Times every command, Python and the server as the data grows, on simulated welds of one frame size.

usage: scaling.py HEIGHTxWIDTH [--train 60 600 6000] [--predict 1 1000 100000] [--preset default]
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import httpx
import numpy as np
import pandas as pd

from compare import FAULTWISE, markdown, timed
from faultwise.simulate import welds

SCENES, CLIENTS, REQUESTS = 300, 16, 160
PYTHON = [sys.executable, "-c"]
Row = dict[str, str]


def write_frames(folder: Path, count: int, size: tuple[int, int]) -> pd.DataFrame:
    """Scenes recur under fresh noise, since simulating takes longer than judging."""
    rng, scenes = np.random.default_rng(0), []
    for number in range(SCENES):
        fault = welds.FAULTS[number // 6 % 4] if number % 6 == 0 else None
        scenes.append(welds.simulate(welds.Batch.draw(rng), fault, rng.uniform(0.3, 1), rng)[0])
    for number in range(count):
        frame = cv2.resize(scenes[number % SCENES], size[::-1]) + 2 * rng.standard_normal(size, np.float32)
        cv2.imwrite(str(folder / f"{number}.png"), (10 * frame).clip(1).astype(np.uint16))
    numbers = np.arange(count)
    labels = np.where(numbers % 6, "good", "defect")
    return pd.DataFrame({"path": [f"{n}.png" for n in numbers], "label": labels, "group": numbers % SCENES})


def commands(folder: Path, table: pd.DataFrame, arguments: argparse.Namespace) -> Iterator[Row]:
    def run(name: str, count: int | str, command: list[str]) -> Row:
        seconds, memory = timed(command, folder)
        print(f"Timed {name} {count}: {seconds:.1f} s, {memory:.2f} GB", file=sys.stderr)
        return {"What": name, "Samples": str(count), "Seconds": f"{seconds:.1f}", "GB": f"{memory:.2f}"}

    def command(line: str, count: int | str = "") -> Row:
        return run(f"`{line.split()[0]}`", count, FAULTWISE + line.split())

    recipe = f"--set preset={arguments.preset} --set physics.symmetry=mirror-y"
    yield command("--help")
    yield command("inspect 0.png", 1)
    for count in arguments.train:
        table[:count].to_csv(folder / "train.csv", index=False)
        yield command("audit train.csv", count)
        yield command(f"train train.csv --out {count} {recipe}", count)
        if count <= max(arguments.python):
            yield command(f"evaluate {count} train.csv", count)
        if count in arguments.python:
            code = (
                f"import faultwise; faultwise.train('train.csv', preset='{arguments.preset}', track=False, "
            )
            yield run("Python `train`", count, [*PYTHON, code + "config={'physics.symmetry': 'mirror-y'})"])
        if count in arguments.studies:
            yield command(f"ablate train.csv --out ablate-{count} {recipe} --set study.repeats=2", count)
            yield command(f"tune train.csv --out tune-{count} {recipe} --set study.trials=2", count)
    yield command(f"export {arguments.train[-1]} --out model")
    for count in arguments.predict:
        pd.DataFrame({"path": np.resize(table.path, count)}).to_csv(folder / "new.csv", index=False)
        yield command("predict model new.csv --out rows.csv", count)
        if count <= max(arguments.python):
            yield run(
                "Python `predict`",
                count,
                [*PYTHON, "import faultwise as f; f.load('model').predict('new.csv')"],
            )


def served(folder: Path, table: pd.DataFrame) -> Iterator[Row]:
    command = [*FAULTWISE, "serve", "model", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        address = re.search(r"http://\S+", server.stderr.readline())[0]
        client = httpx.Client(base_url=address, trust_env=False, timeout=600)

        def milliseconds(name: str, **query: bool) -> float:
            files, began = {"files": (name, (folder / name).read_bytes())}, time.perf_counter()
            client.post("predict", files=files, params=query).raise_for_status()
            return 1000 * (time.perf_counter() - began)

        milliseconds(table.path[0], heatmaps=True)  # the first one imports torch
        for clients, count, heatmaps in ((1, REQUESTS, False), (CLIENTS, REQUESTS, False), (1, 20, True)):
            with ThreadPoolExecutor(clients) as pool:
                began, names = time.perf_counter(), np.resize(table.path, count)
                waits = list(pool.map(partial(milliseconds, heatmaps=heatmaps), names))
            yield {
                "Clients": f"{clients}{', with heatmaps' * heatmaps}",
                "Median, ms": f"{np.median(waits):.0f}",
                "95th percentile, ms": f"{np.quantile(waits, 0.95):.0f}",
                "Requests a second": f"{count / (time.perf_counter() - began):.0f}",
            }
        server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--preset", default="default")
    parser.add_argument("--train", type=int, nargs="+", default=[60, 600, 6000])
    parser.add_argument("--predict", type=int, nargs="+", default=[1, 1000, 100_000])
    parser.add_argument(
        "--python", type=int, nargs="+", default=[600, 1000], help="counts for Python and evaluate"
    )
    parser.add_argument("--studies", type=int, nargs="*", default=[60], help="counts for ablate and tune")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        table = write_frames(Path(name), max(arguments.train), arguments.size)
        for measured in (commands(Path(name), table, arguments), served(Path(name), table)):
            print(markdown(list(measured)), flush=True)


if __name__ == "__main__":
    main()
