"""The state after a finished epoch, so that an interrupted training goes on to the same result."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from faultwise.config.schema import Config
from faultwise.config.sources import digest
from faultwise.dataset import tables
from faultwise.dataset.samples import Samples
from faultwise.files import write_whole
from faultwise.members.network.training.learner import Learner

Tensors = dict[str, torch.Tensor]
INTERVAL = 20  # seconds. On small pictures, writing after every epoch would take a fifth of the training.


@dataclass
class Checkpoint:
    path: Path
    key: str  # of the data, the settings and the versions. Another training's state is not taken up.
    due: float = 0.0  # on the monotonic clock

    def save(self, learners: Sequence[Learner], best: list[Tensors], epochs: list[dict[str, float]]) -> None:
        if time.monotonic() < self.due:
            return
        tensors: Tensors = {}
        for number, (learner, kept) in enumerate(zip(learners, best, strict=True)):
            parts = {"now": learner.state_dict(), "best": kept}
            parts |= {str(index): state for index, state in learner.optimizer.state_dict()["state"].items()}
            for part, state in parts.items():
                tensors |= {
                    f"{number}/{part}/{name}": t.cpu().contiguous().clone() for name, t in state.items()
                }
        write_whole(self.path, save(tensors, {"key": self.key, "epochs": json.dumps(epochs)}))
        self.due = time.monotonic() + INTERVAL

    def restore(self, learners: Sequence[Learner]) -> tuple[list[Tensors], list[dict[str, float]]]:
        """Each member's best weights and the finished epochs' metrics, or nothing."""
        with suppress(FileNotFoundError, SafetensorError), safe_open(self.path, "pt") as file:
            if (file.metadata() or {}).get("key") == self.key:
                stored: list[dict[str, Tensors]] = [{} for _ in learners]
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    number, part, name = key.split("/")
                    stored[int(number)].setdefault(part, {})[name] = file.get_tensor(key).clone()
                best = [_load(learner, parts) for learner, parts in zip(learners, stored, strict=True)]
                return best, json.loads(file.metadata()["epochs"])
        return [], []


def _load(learner: Learner, parts: dict[str, Tensors]) -> Tensors:
    learner.load_state_dict(parts.pop("now"))
    best, optimizer = parts.pop("best"), learner.optimizer
    optimizer.load_state_dict(
        optimizer.state_dict() | {"state": {int(i): state for i, state in parts.items()}}
    )
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if value.ndim:  # the fused step needs the parameter's own memory layout
                state[name] = torch.empty_like(parameter).copy_(value)
    return best


def work_key(samples: Samples, config: Config, settings: Any) -> str:
    """Names a piece of work by all that goes into it, so that it is taken up again only by its like."""
    files = [Path(name) for name in (config.network.weights, config.data.unlabelled) if name]
    stamps = [file.stat().st_mtime for file in files if file.exists()]
    columns = [
        one.part.columns.get(tables.fold(name)) for name in config.training.tasks for one in samples.entries
    ]
    return digest([version("faultwise"), torch.__version__, samples.digest, settings, stamps, columns])
