"""Times every command, Python and the server as the data grows, on simulated welds of one frame size.

usage: scaling.py HEIGHTxWIDTH [--train 60 600 6000] [--predict 1 1000 100000] [--preset default]
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from timing import FAULTWISE, markdown, served, timed, write_frames

PYTHON = [sys.executable, "-c"]
Row = dict[str, str]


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
        if count <= max(arguments.python) and len(table) >= 2 * count:
            table[-count:].to_csv(folder / "test.csv", index=False)
            yield command(f"evaluate {count} test.csv", count)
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


def requests(folder: Path, table: pd.DataFrame) -> Iterator[Row]:
    for clients, heatmaps in ((1, False), (16, False), (1, True)):
        figures = served(
            FAULTWISE, folder, [folder / name for name in table.path], clients, heatmaps=heatmaps
        )
        yield {"Clients": f"{clients}{', with heatmaps' * heatmaps}"} | {
            k: f"{v:.0f}" for k, v in figures.items()
        }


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
        for measured in (commands(Path(name), table, arguments), requests(Path(name), table)):
            print(markdown(list(measured)), flush=True)


if __name__ == "__main__":
    main()
