"""Fault detection for small industrial data: pass, review or reject, with limits that hold."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from faultwise.errors import DriftWarning, InputError

# These libraries call home on import unless told not to, and factory data is confidential.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from faultwise.api import (
        Model,
        ablate,
        audit,
        clear,
        compare,
        evaluate,
        export,
        limits,
        load,
        promote,
        review,
        serve,
        train,
        tune,
        watch,
        why,
    )
    from faultwise.estimator import Classifier

__version__ = "0.3.0"
__all__ = [
    "Classifier",
    "DriftWarning",
    "InputError",
    "Model",
    "ablate",
    "audit",
    "clear",
    "compare",
    "evaluate",
    "export",
    "limits",
    "load",
    "promote",
    "review",
    "serve",
    "train",
    "tune",
    "watch",
    "why",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `faultwise --help` does not wait for the numerical libraries.
    if name in __all__:
        return getattr(
            import_module("faultwise.estimator" if name == "Classifier" else "faultwise.api"), name
        )
    raise AttributeError(f"module 'faultwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
