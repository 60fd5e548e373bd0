"""What is kept of a training, beside the model and in MLflow."""

import json

from faultwise.config.schema import Config
from faultwise.config.sources import flatten, to_yaml
from faultwise.dataset.samples import Samples
from faultwise.model import Model
from faultwise.reports import plots
from faultwise.reports.training import DOUBT_COLUMNS, doubtful_labels, model_report, training_report
from faultwise.store.spreadsheet import csv_bytes
from faultwise.store.tracking import Run
from faultwise.workflow.earlier import TRAINING_PARTS
from faultwise.workflow.evaluate import Assessment
from faultwise.workflow.export import EXAMPLES, pack_examples
from faultwise.workflow.train import Trained, versions


def attachments(trained: Trained) -> dict[str, bytes]:
    model, prepared, held_out = trained.model, trained.prepared, trained.held_out
    made = {
        EXAMPLES: pack_examples(model, prepared.samples),
        "augmentation.png": plots.augmentation(
            prepared.samples, prepared.augmentation, prepared.config.training.views_used
        ),
    } | _of_limits(model, held_out)
    if trained.tuned:
        made["learning-curves.png"] = plots.learning_curves(
            trained.tuned.history.epochs, model.card.epoch_kept
        )
    doubtful = doubtful_labels(trained)
    made["doubtful-labels.csv"] = csv_bytes(DOUBT_COLUMNS, doubtful)
    return made | {"report.html": training_report(trained, made, doubtful)}


def renewed(model: Model, held_out: Assessment) -> dict[str, bytes]:
    """The attachments of a model whose limits have changed."""
    if model.card.exported:
        return model.attachments
    made = model.attachments | _of_limits(model, held_out)
    return made | {"report.html": model_report(model, made)}


def _of_limits(model: Model, held_out: Assessment) -> dict[str, bytes]:
    made = {"config.yaml": to_yaml(model.card.config).encode()}
    if model.classes.has_good:
        made["scores.png"] = plots.scores(held_out, model.policy)
    if model.policy.escapes or not model.classes.has_good:
        made["calibration.png"] = plots.calibration(held_out, model.policy)
        made["confusion.png"] = plots.confusion(held_out, model.classes.names)
    return made


def describe(run: Run, samples: Samples, config: Config) -> None:
    settings = flatten(config.model_dump(exclude={"study": True, "decision": {"selected_parts"}}))
    run.describe(settings, {f"version.{name}": number for name, number in versions().items()})
    run.dataset(samples.listing.origin, samples.digest)


def figures(run: Run, model: Model) -> None:
    card = model.card
    tags = {"data_digest": card.data_digest, "simulated": card.simulated, "model_id": model.model_id}
    run.describe({"member_seeds": card.seeds}, tags | {"training_parts": len(model.learned.digests)})
    shares = {f"share/{kind.members}": kind.share for kind in card.contributions}
    run.metrics(shares | {"epoch_kept": card.epoch_kept, "sparsity": card.sparsity})
    run.figures("cv", card.cross_validated)
    if card.test:
        run.figures("test", card.test)


def files(run: Run, model: Model) -> None:
    shown = {name: content for name, content in model.attachments.items() if name != EXAMPLES}
    run.artifacts(shown | {TRAINING_PARTS: json.dumps(model.learned.digests.tolist()).encode()}, model)
