"""What is kept of a training, beside the model and in MLflow."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from faultwise.config.schema import Config
from faultwise.config.sources import flatten, to_yaml
from faultwise.dataset.samples import Samples
from faultwise.decision.advice import advise
from faultwise.model import Model
from faultwise.reports import plots
from faultwise.reports.training import DOUBT_COLUMNS, doubtful_labels, training_report
from faultwise.sensors.prepared import EXAMPLES, pack_examples
from faultwise.store.spreadsheet import csv_bytes
from faultwise.store.tracking import Run
from faultwise.workflow.earlier import TRAINING_PARTS
from faultwise.workflow.train import Trained

LIBRARIES = ("faultwise", "torch", "timm", "albumentations", "scikit-learn", "numpy", "onnxruntime", "mlflow")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def about(trained: Trained, digest: str, config: Config) -> dict[str, Any]:
    samples = trained.samples
    return {
        "config": config.model_dump(),
        "versions": versions(),
        "data_digest": digest,
        "findings": [asdict(finding) for finding in samples.findings],
        "simulated": samples.listing.simulated,
        "left_out": [{"path": name, "error": reason} for name, reason in samples.left_out],
        "seeds": trained.seeds,
        "int8": getattr(trained.model.network, "int8", False),
        "epoch_kept": trained.tuned.history.kept,
        "sparsity": trained.tuned.sparsity,
        "additions": trained.additions.note,
        "advice": advise(
            trained.tuned.history.epochs,
            trained.tuned.history.kept,
            trained.held_out.figures["balanced_accuracy"]["value"],
            bool(trained.augmentation.assumptions.keys() - {"noise"}),
        ),
        "augmentation": trained.augmentation.assumptions if config.training.augment else {},
        "contributions": trained.contributions,
        "cross_validated": trained.held_out.figures,
    }


def attachments(trained: Trained, config: Config) -> dict[str, bytes]:
    samples, held_out, policy = trained.samples, trained.held_out, trained.model.policy
    files = {
        "config.yaml": to_yaml(config).encode(),
        EXAMPLES: pack_examples(trained.examples),
        "augmentation.png": plots.augmentation(samples, trained.augmentation, config.training.views_used),
        "learning-curves.png": plots.learning_curves(trained.tuned.history),
        "calibration.png": plots.calibration(held_out, policy),
        "confusion.png": plots.confusion(held_out, samples.classes.names),
    }
    if policy.escapes:
        files["scores.png"] = plots.scores(held_out, policy)
    doubtful = doubtful_labels(trained)
    files["doubtful-labels.csv"] = csv_bytes(DOUBT_COLUMNS, doubtful)
    return files | {"report.html": training_report(trained, files, doubtful)}


def describe(run: Run, samples: Samples, config: Config) -> None:
    settings = flatten(config.model_dump(exclude={"study": True, "decision": {"selected_parts"}}))
    run.describe(settings, {f"version.{name}": number for name, number in versions().items()})
    run.dataset(samples.listing.origin, samples.digest)


def log(model: Model, run: Run) -> None:
    tags = {key: model.about[key] for key in ("data_digest", "simulated")} | {"model_id": model.model_id}
    tags["training_parts"] = model.about["cross_validated"]["samples"]
    run.describe({"member_seeds": model.about["seeds"]}, tags)
    shares = {f"share/{kind['members']}": kind["share"] for kind in model.about["contributions"]}
    run.metrics(shares | {key: model.about[key] for key in ("epoch_kept", "sparsity")})
    run.figures("cv", model.about["cross_validated"])
    if "test" in model.about:
        run.figures("test", model.about["test"])
    files = {name: content for name, content in model.attachments.items() if name != EXAMPLES}
    assert model.learned
    run.artifacts(files | {TRAINING_PARTS: json.dumps(model.learned.digests.tolist()).encode()}, model)
