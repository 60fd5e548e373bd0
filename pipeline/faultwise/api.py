"""The public functions. They run the stages and hand the results to the outputs."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.card import LeftOut
from faultwise.config.schema import Config
from faultwise.config.sources import ConfigSource, configure, stated
from faultwise.dataset.folders import held_back_folder
from faultwise.dataset.further import with_further
from faultwise.dataset.listing import Listing, list_labelled
from faultwise.dataset.samples import Samples, load_samples
from faultwise.decision.policy import LIMITED
from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.reports.terminal import Terminal
from faultwise.store import registry
from faultwise.store.background import BackgroundRun
from faultwise.store.folder import check_writable
from faultwise.store.models import check_exportable, check_same_training
from faultwise.store.tracking import Run
from faultwise.tracker import Tracker
from faultwise.workflow.cluster import connect
from faultwise.workflow.evaluate import assess, match_labels
from faultwise.workflow.location import located_held_out
from faultwise.workflow.reading import reading_as
from faultwise.workflow.reviewed import unchanged, with_verdicts

if TYPE_CHECKING:
    from faultwise.reports.study_files import Study


def train(
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    groups: Sequence[Any] | None = None,
    good: Any = None,
    preset: str | None = None,
    config: ConfigSource = None,
    reviewed: str | Path | Sequence[str | Path] = (),
    test: str | Path | None = None,
    out: str | Path | None = None,
    track: bool = True,
    verbose: bool = True,
) -> Model:
    """Train on class folders, a label table, or paths or arrays with their `labels`.

    `config` is a YAML file, or a mapping such as {"physics.symmetry": "flips"}. `test` is scored once and
    chooses nothing. `reviewed` are tables of predictions with inspectors' verdicts. The model is saved
    to `out` if that is given, and logged to MLflow unless `track` is off.
    """
    tracker = Terminal() if verbose else Tracker()
    settings = configure(config, {"preset": preset} if preset else None, _good(good))
    folder = Path(out or "model").resolve()
    if out is not None:
        check_writable(Path(out))
    with BackgroundRun(folder.name, tracker) if track else Run(folder.name, tracker, enabled=False) as run:
        tables = [Path(one) for one in ([reviewed] if isinstance(reviewed, str | Path) else reviewed)]
        listing, batches = with_verdicts(
            list_labelled(data, settings.data, labels, groups), tables, settings.data
        )
        samples = unchanged(_loaded(listing, settings, tracker), batches)
        test_listing = _test_listing(held_back_folder(data) if test is None else test, samples, settings)

        # These take seconds to import, which neither bad input nor prediction should wait for.
        from faultwise.dataset.audit.findings import audit_for_training
        from faultwise.reports import record
        from faultwise.reports.wording import limit_sentences
        from faultwise.workflow import additions
        from faultwise.workflow.earlier import earlier_models
        from faultwise.workflow.train import checkpoint_of, train

        samples = audit_for_training(samples, tracker)
        earlier = earlier_models(None if out is None else folder, track, tracker)
        added = additions.examine(samples, earlier, settings.decision, tracker, batches)
        if added.note:
            tracker.note(added.note)
        found = {
            "data.kind": samples.settings.kind,
            "decision.selected_parts": added.recorded,
        }
        settings = configure(settings, found)
        record.describe(run, samples, settings)

        checkpoint = None if out is None else folder.with_name(f".{folder.name}.resume")
        trained = train(added, settings, run, checkpoint)
        model, decisions = trained.model, trained.held_out.verdicts.decision
        learned = trained.prepared.samples
        model.card.cross_validated |= located_held_out(model, learned, trained.folds, decisions, tracker)
        if test_listing:
            _score_test(model, samples, test_listing, tracker)
        model.card.name, model.card.limits = folder.name, limit_sentences(model.policy, model.card)
        record.figures(run, model)
        model.attachments = record.attachments(trained)
        if out is not None and checkpoint:
            model.save(out)
            for number in range(len(model.inputs)):
                checkpoint_of(checkpoint, number).unlink(missing_ok=True)
        record.files(run, model)
    return model


def load(model: str | Path) -> Model:
    """Open a model folder, which uses no network, or a model in MLflow such as models:/name@alias."""
    return registry.load(model)


def export(model: Model | str | Path, out: str | Path, *, check: Any = None, verbose: bool = True) -> Model:
    """Write the members and their calibration as ONNX, in a model folder that predicts without torch.

    It is checked against the original on the inputs `check`, or on samples that the model kept from training.
    """
    if isinstance(model, str | Path) and Path(model).resolve() == Path(out).resolve():
        raise InputError("The export would replace the original. Choose another --out.")
    check_exportable(Path(out))
    original = model if isinstance(model, Model) else load(model)
    from faultwise.workflow import export

    exported = export.export(original, check)
    check_exportable(Path(out))  # again, since a training may have ended meanwhile
    exported.model.save(out)
    (Terminal() if verbose else Tracker()).note(
        f"{out}: model {original.model_id} as ONNX. On {exported.checked} real samples its decisions are the "
        f"original's, and its probabilities differ by {exported.difference:.1g} at most."
    )
    return exported.model


def limits(
    model: Model | str | Path,
    *,
    config: ConfigSource = None,
    out: str | Path | None = None,
    verbose: bool = True,
) -> dict[str, float | None]:
    """The limits that the model states, or would under the `decision` settings in `config`.

    With `out`, a model with those limits is written there. Nothing is trained.
    """
    from faultwise.reports.wording import cost_rows, limit_sentences, promises
    from faultwise.workflow.limits import costs, with_limits

    model, terminal = model if isinstance(model, Model) else load(model), Terminal()
    if stated(config) or out is not None:
        model, held_out = with_limits(model, config)
        model.card.limits = limit_sentences(model.policy, model.card)
    if out is not None:
        from faultwise.reports import record

        check_same_training(Path(out), model)
        model.card.name, model.attachments = Path(out).resolve().name, record.renewed(model, held_out)
        model.save(out)
    if verbose:
        if choices := costs(model):
            terminal.table(cost_rows(choices, model))
        for sentence in promises(model)["withdrawn"] + promises(model)["limits"]:
            terminal.note(sentence)
        if out is not None:
            terminal.note(f"Saved model {model.model_id} in {out}.")
    rates = {key: one.rate for key, one in model.policy.limits.items() if key not in model.card.contradicted}
    return {key: rates.get(key) for key in LIMITED} | {
        "confidence": model.policy.confidence if rates else None
    }


def evaluate(
    model: Model | str | Path,
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    groups: Sequence[Any] | None = None,
    good: Any = None,
    config: ConfigSource = None,
    verbose: bool = True,
) -> dict[str, Any]:
    """The model's figures on labelled data, each as its value with a 95% interval."""
    model = reading_as(model if isinstance(model, Model) else load(model), config, _good(good))
    listing = list_labelled(held_back_folder(data) or data, model.main.reading, labels, groups)
    return assess(model, listing, model.main.reading.good, Terminal() if verbose else Tracker()).figures


def review(
    table: str | Path, *, port: int | None = None, config: ConfigSource = None, verbose: bool = True
) -> None:
    """Serve the page on which an inspector gives verdicts on predictions or a record, until interrupted."""
    from faultwise.line.review import serve

    settings = configure(config)
    serve(Path(table), settings.data, port, Terminal() if verbose else Tracker(), settings.inputs)


def serve(
    model: Model | str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_mb: float = 64,
    log: str | Path | None = None,
    config: ConfigSource = None,
    verbose: bool = True,
) -> None:
    """Judge uploads over HTTP and on the operator's page, until interrupted. `log` is the record's folder."""
    from faultwise.line import server
    from faultwise.line.station import Station

    tracker = Terminal() if verbose else Tracker()
    with Station(model, None if log is None else Path(log), tracker, config) as station:
        server.serve(station, host, port, max_mb, tracker)


def watch(
    model: Model | str | Path,
    folder: str | Path,
    *,
    log: str | Path,
    mqtt: str | None = None,
    config: ConfigSource = None,
    stop: threading.Event | None = None,
    verbose: bool = True,
) -> None:
    """Judge files as they land in `folder` and record them in `log`, until interrupted or `stop` is set."""
    from faultwise.line.station import Station
    from faultwise.line.watch import watch

    tracker = Terminal() if verbose else Tracker()
    with Station(model, Path(log), tracker, config) as station:
        watch(station, Path(folder), mqtt, tracker, stop)


def why(text: str, *, log: str | Path, most: int = 20) -> list[dict[str, str]]:
    """The recorded decisions on a file name or serial number: exact matches first, and the newest first."""
    from faultwise.line.why import find

    return find(text, Path(log), most)


def clear(*, log: str | Path, verbose: bool = True) -> list[dict[str, Any]]:
    """Take down the alarms of a line, running or not. Returns those that stay, since parts are still held."""
    from faultwise.line.alarms import Notices
    from faultwise.line.record import check_record

    tracker = Terminal() if verbose else Tracker()
    check_record(Path(log))
    notices = Notices(Path(log), tracker)
    said = [f"Cleared: {alarm.message}" for alarm in notices.clear()]
    said += [f"This stays for as long as parts are held: {alarm.message}" for alarm in notices.standing()]
    tracker.note("\n".join(said) or "There is no alarm.")
    return list(map(asdict, notices.standing()))


def compare(
    old: Model | str | Path,
    new: Model | str | Path,
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    groups: Sequence[Any] | None = None,
    by: str | None = None,
    good: Any = None,
    config: ConfigSource = None,
    out: str | Path | None = None,
    tables: bool = False,
    verbose: bool = True,
) -> dict[str, Any]:
    """Each figure of both models, with the change from old to new, on labelled parts that neither learned.

    `by` names a column of the table, such as the fault type. With `out`, a page for sign-off is written
    there. `tables` prints the figures as the command does.
    """
    from faultwise.reports.comparison import Comparison, check_page
    from faultwise.workflow.compare import compare

    if out is not None:
        check_page(Path(out))
    tracker, given = Terminal() if verbose else Tracker(), stated(config, _good(good))
    old, new = (reading_as(one if isinstance(one, Model) else load(one), given) for one in (old, new))
    listing = list_labelled(held_back_folder(data) or data, new.main.reading, labels, groups)
    result = compare(old, new, listing, new.main.reading.good if "data.good" in given else None, by, tracker)
    comparison = Comparison(old, new, listing.origin, by, result)
    for sentence in (*comparison.broken_limits(), *comparison.cautions()):
        tracker.note(sentence)
    if tables:
        comparison.print(Terminal())
    if out is not None:
        comparison.write_page(Path(out), tracker)
        tracker.note(f"The page for sign-off is {out}.")
    return result


def promote(model: Model | str | Path, alias: str, *, verbose: bool = True) -> dict[str, Any]:
    """Point an alias in MLflow, such as models:/welds@line, at the model.

    The result names the model's `version`, and the one that it `replaced`. Promoting that one goes back.
    """
    from faultwise.reports.wording import promises

    target, tracker = registry.parse_alias(alias), Terminal() if verbose else Tracker()
    loaded = model if isinstance(model, Model) else load(model)
    done = registry.promote(loaded, *target, lambda: _logged(loaded, tracker))
    for sentence in promises(loaded)["withdrawn"]:
        tracker.note(sentence)
    state = "is now" if done["changed"] else "was already"
    tracker.note(f"{alias} {state} model {loaded.model_id}, which is {done['version']}.")
    if done["replaced"]:
        words = " ".join(f'"{word}"' if " " in word else word for word in (done["replaced"], alias))
        tracker.note(f"It replaced {done['replaced']}. To go back:\n  faultwise promote {words}")
    if done["changed"]:
        tracker.note("`watch` and `serve` follow the alias within seconds. Other programs keep their model.")
    return done


def _logged(model: Model, tracker: Tracker) -> str:
    """The id of a new run that holds the model."""
    from faultwise.reports import record

    with Run(model.card.name or model.model_id, tracker) as run:
        record.figures(run, model)
        record.files(run, model)
    if not run.enabled:
        raise InputError("The model could not be logged to MLflow, so nothing was promoted.")
    return run.run_id


def audit(
    data: str | Path,
    *,
    test: str | Path | None = None,
    good: Any = None,
    config: ConfigSource = None,
    verbose: bool = True,
) -> list[dict[str, Any]]:
    """What in the data could flatter a model: findings, each with its `kind`, `message` and `paths`."""
    findings: list[dict[str, Any]] = audited(data, test, good, config, verbose)["findings"]
    return findings


def audited(
    data: str | Path, test: str | Path | None, good: Any, config: ConfigSource, verbose: bool = True
) -> dict[str, Any]:
    """The audit's `findings`, and the `classes` of the training set with their counts of usable parts."""
    from faultwise.dataset.audit import findings

    settings, tracker = configure(config, _good(good)), Terminal() if verbose else Tracker()
    samples = _loaded(list_labelled(data, settings.data), settings, tracker)
    test = held_back_folder(data) if test is None else test
    shared = (
        findings.overlap(samples, list_labelled(test, settings.data), tracker) if test is not None else []
    )
    counts = Counter(samples.classes.names[label] for label in sorted(samples.labels))
    found = findings.audit(samples).findings + shared
    return {"findings": list(map(asdict, found)), "classes": dict(counts)}


def ablate(
    data: str | Path,
    out: str | Path,
    *,
    good: Any = None,
    preset: str | None = None,
    config: ConfigSource = None,
    validation: str | Path | None = None,
    ray: str | None = None,
    verbose: bool = True,
) -> Study:
    """Compare variants of the recipe with the full one. Called again with the same `out`, it resumes.

    `validation` holds further labelled parts to score them on. The recipe to use is `out`/config.yaml.
    """
    from faultwise.workflow.studies import ablation, arms

    settings = configure(config, {"preset": preset} if preset else None, _good(good))
    planned = arms.plan(settings)
    with connect(ray) as cluster:
        study = _open_study(data, validation, Path(out), settings, verbose)
        study.finish_ablation(ablation.ablate(study.trials, planned, study.open_run, study.tracker, cluster))
    return study


def tune(
    data: str | Path,
    out: str | Path,
    *,
    good: Any = None,
    preset: str | None = None,
    config: ConfigSource = None,
    validation: str | Path | None = None,
    verbose: bool = True,
) -> Study:
    """Search the recipe's settings for `study.minutes`, and write the best to `out`/config.yaml."""
    from faultwise.workflow.studies import tuning

    settings = configure(config, {"preset": preset} if preset else None, _good(good))
    study = _open_study(data, validation, Path(out), settings, verbose)
    rows = tuning.tune(study.trials, study.open_run, study.tracker)
    study.finish_tuning(rows, tuning.winner(rows))
    return study


def _open_study(
    data: str | Path, validation: str | Path | None, out: Path, settings: Config, verbose: bool
) -> Study:
    from faultwise.dataset.audit.findings import audit_for_training
    from faultwise.reports.study_files import Study
    from faultwise.workflow.studies.trials import Trials
    from faultwise.workflow.studies.validation import load_validation

    tracker = Terminal() if verbose else Tracker()
    samples = _loaded(list_labelled(data, settings.data), settings, tracker)
    samples, further = audit_for_training(samples, tracker), None
    if validation is not None:
        further = load_validation(list_labelled(validation, samples.settings), samples, settings, tracker)
    return Study(Trials(samples, settings, out, further), out, tracker)


def _loaded(listing: Listing, settings: Config, tracker: Tracker) -> Samples:
    return with_further(load_samples(listing, settings.data, tracker), settings, tracker)


def _good(label: Any) -> dict[str, str]:
    return {} if label is None else {"data.good": str(label)}


def _test_listing(test: str | Path | None, samples: Samples, settings: Config) -> Listing | None:
    """Checked before the training, so that a wrong label does not cost one."""
    if test is None:
        return None
    listing = list_labelled(test, samples.settings)
    match_labels(listing, samples.classes, settings.data.good)
    return listing


def _score_test(model: Model, samples: Samples, listing: Listing, tracker: Tracker) -> None:
    from faultwise.dataset.audit.findings import overlap

    card = model.card
    try:
        card.test = assess(model, listing, samples.settings.good, tracker).figures
    except InputError as error:  # an unusable test set must not cost the training
        tracker.note(str(error))
        card.left_out.append(LeftOut(path=listing.origin, error=str(error)))
        return
    card.left_out += [LeftOut(**file) for file in card.test["left_out"]]
    for finding in overlap(samples, listing, tracker):
        tracker.note(f"Audit: {finding.message}")
        card.findings.append(finding)
