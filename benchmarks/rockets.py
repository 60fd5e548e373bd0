"""The signal peers: aeon's MiniRocket and MultiRocket-Hydra at their defaults.

They get recordings padded to one length and standardised for each channel. This prints their guesses and
their times, which leave out imports and reading but include numba's compilation.

usage: rockets.py TRAIN.csv TEST.csv
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketHydraClassifier
from scipy.io import wavfile

PEERS = {"MiniRocket": MiniRocketClassifier, "MultiRocket-Hydra": MultiRocketHydraClassifier}


def channels(path: Path) -> np.ndarray:
    if path.suffix == ".wav":
        return np.atleast_2d(wavfile.read(path)[1].T)
    table = pd.read_csv(path, header=0 if path.read_text()[0].isalpha() else None)
    return table.drop(columns="time_s", errors="ignore").to_numpy().T


def main(train: Path, test: Path) -> None:
    lists = [pd.read_csv(table) for table in (train, test)]
    recordings = [channels(train.parent / name) for table in lists for name in table.path]
    padded = np.zeros((len(recordings), len(recordings[0]), max(one.shape[1] for one in recordings)))
    for row, one in zip(padded, recordings, strict=True):
        row[:, : one.shape[1]] = one
    known, new = np.split(padded, [len(lists[0])])
    mean, spread = known.mean((0, 2), keepdims=True), known.std((0, 2), keepdims=True) + 1e-9
    for name, peer in PEERS.items():
        began = time.perf_counter()
        model = peer(n_jobs=2, random_state=0).fit((known - mean) / spread, lists[0].label.to_numpy(str))
        trained = time.perf_counter()
        parts = np.array_split((new - mean) / spread, 1 + len(new) // 200)
        labels = [str(label) for part in parts for label in model.predict(part)]
        times = {"train_s": trained - began, "predict_s": time.perf_counter() - trained}
        print(json.dumps({"method": name, "labels": labels, **times}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
