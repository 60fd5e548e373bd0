"""What is kept of a training, beside the model and in MLflow."""

import platform
from importlib.metadata import version
from typing import Any

from faultwise.config import Config
from faultwise.data.examples import is_simulated
from faultwise.data.samples import Samples
from faultwise.decision.advice import advise
from faultwise.model import Model
from faultwise.outputs import plots
from faultwise.outputs.tracking import Run
from faultwise.outputs.wording import limit_sentences
from faultwise.settings import flatten, to_yaml
from faultwise.stages import Trained

LIBRARIES = ("faultwise", "torch", "timm", "albumentations", "scikit-learn", "numpy", "mlflow")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def about(trained: Trained, samples: Samples, config: Config) -> dict[str, Any]:
    return {
        "config": config.model_dump(),
        "versions": versions(),
        "data_digest": samples.digest,
        "simulated": is_simulated(samples.listing),
        "left_out": [{"path": name, "error": reason} for name, reason in samples.left_out],
        "seeds": trained.seeds,
        "epoch_kept": trained.history.kept,
        "sparsity": trained.sparsity,
        "advice": advise(
            trained.history.epochs[trained.history.kept - 1]["train_accuracy"],
            trained.held_out.figures["balanced_accuracy"]["value"],
            bool(trained.augmentation.assumptions.keys() - {"noise"}),
        ),
        "augmentation": trained.augmentation.assumptions if config.training.augment else {},
        "contributions": trained.contributions,
        "limits": limit_sentences(trained.model.policy, config.decision),
        "cross_validated": trained.held_out.figures,
    }


def attachments(trained: Trained, samples: Samples, config: Config) -> dict[str, bytes]:
    held_out, policy = trained.held_out, trained.model.policy
    views = config.training.views if config.training.augment else 1
    files = {
        "config.yaml": to_yaml(config).encode(),
        "augmentation.png": plots.augmentation(samples, trained.augmentation, views),
        "learning-curves.png": plots.learning_curves(trained.history),
        "calibration.png": plots.calibration(held_out, policy),
        "confusion.png": plots.confusion(held_out, samples.classes.names),
    }
    return files | ({"scores.png": plots.scores(held_out, policy)} if policy.escapes else {})


def describe(run: Run, samples: Samples, config: Config) -> None:
    settings = flatten(config.model_dump(exclude={"study"}))
    run.describe(settings, {f"version.{name}": number for name, number in versions().items()})
    run.dataset(samples.listing.origin, samples.digest)


def log(model: Model, run: Run) -> None:
    tags = {key: model.about[key] for key in ("data_digest", "simulated")} | {"model_id": model.model_id}
    run.describe({"member_seeds": model.about["seeds"]}, tags)
    shares = {f"share/{kind['members']}": kind["share"] for kind in model.about["contributions"]}
    run.metrics(shares | {key: model.about[key] for key in ("epoch_kept", "sparsity")})
    run.figures("cv", model.about["cross_validated"])
    if "test" in model.about:
        run.figures("test", model.about["test"])
    run.artifacts(model.attachments, model)
