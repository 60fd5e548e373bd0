"""anomalib's PatchCore at its defaults. It runs in the peers' environment, and prints one line of JSON.

usage: patchcore.py TRAIN.csv TEST.csv
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from anomalib.models.image.patchcore.torch_model import PatchcoreModel

SIDE, BATCH, CORESET = 256, 8, 0.1
IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def frames(table: Path) -> list[np.ndarray]:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    return [cv2.imread(str(table.parent / name), flags) for name in pd.read_csv(table).path]


def tensors(images: list[np.ndarray], white: float) -> Iterator[torch.Tensor]:
    for first in range(0, len(images), BATCH):
        resized = [
            cv2.resize(one, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for one in images[first:][:BATCH]
        ]
        yield torch.from_numpy((np.float32(resized) / white - IMAGENET[0]) / IMAGENET[1]).movedim(-1, 1)


@torch.no_grad()
def main(train: Path, test: Path) -> None:
    torch.manual_seed(0)
    model = PatchcoreModel(["layer2", "layer3"]).train()
    model.feature_extractor.eval()
    began, good = time.perf_counter(), frames(train)
    white = 255.0 if good[0].dtype == np.uint8 else float(max(map(np.max, good)))  # or 16 bits would clip
    for batch in tensors(good, white):
        model(batch)
    model.subsample_embedding(CORESET)
    trained = time.perf_counter()
    model.eval()
    scores = [
        score for batch in tensors(frames(test), white) for score in model(batch).pred_score.ravel().tolist()
    ]
    times = {"train_s": trained - began, "predict_s": time.perf_counter() - trained}
    print(json.dumps({"method": "PatchCore", "scores": scores} | times))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
