"""The command line: it parses, calls and prints. Heavy imports happen inside the commands."""

import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from faultwise import __version__
from faultwise.errors import InputError, some
from faultwise.reports.terminal import Terminal

BAD_INPUT, SOME_UNUSED, LIMIT_BROKEN = 2, 3, 4

DataArgument = Annotated[
    Path, Argument(metavar="DATA", help="Class folders, or a table: path, label, group.")
]
ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A model folder, or models:/NAME@ALIAS in MLflow.")
]
ConfigOption = Annotated[Path | None, Option("--config", help="A YAML file of settings.")]
SetOption = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. Repeatable.")]
GoodOption = Annotated[str | None, Option(metavar="LABEL", help="The label of good parts, or none.")]
StudyOption = Annotated[
    Path, Option("--out", metavar="DIR", help="Where the study is kept, and resumed from.")
]
PresetOption = Annotated[str | None, Option(metavar="fast|default|best")]
ValidationOption = Annotated[
    Path | None, Option(metavar="DATA", help="Further labelled parts to score on. Never your test set.")
]
RayOption = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT.")]
LogOption = Annotated[Path, Option("--log", metavar="DIR", help="The folder of the line's record.")]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def command(run: Callable[..., int | None]) -> Callable[..., None]:
    """Register a command that returns its exit status, and whose bad input ends in one message."""

    @wraps(run)
    def guarded(**arguments: Any) -> None:
        try:
            status = run(**arguments)
        except InputError as error:
            Terminal().note(f"Error: {error}")
            status = BAD_INPUT
        except OSError as error:
            Terminal().note(
                f"Error: {error.filename or 'a file'}: {error.strerror}."
                if error.strerror
                else f"Error: {error}."
            )
            status = BAD_INPUT
        except ModuleNotFoundError as error:  # as on a machine that was set up for an export only
            Terminal().note(f"Error: this needs {error.name}. In the checkout, run: pip install .")
            status = BAD_INPUT
        raise typer.Exit(status or 0)

    return app.command()(guarded)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Fault detection for small industrial data: pass, review or reject."""


@command
def train(
    data: DataArgument,
    out: Annotated[Path, Option(metavar="MODEL", help="The model folder to write.")],
    test: Annotated[Path | None, Option(metavar="DATA", help="Scored once. It chooses nothing.")] = None,
    reviewed: Annotated[
        list[Path] | None,
        Option(metavar="FILE.csv", help="Predictions or a --log folder, with verdicts. Repeatable."),
    ] = None,
    preset: PresetOption = None,
    config: ConfigOption = None,
    pairs: SetOption = None,
    good: GoodOption = None,
) -> int:
    """Train an ensemble, calibrate it and log the run."""
    from faultwise import api
    from faultwise.reports.summary import print_training

    model = api.train(
        data,
        good=good,
        preset=preset,
        config=_stated(config, pairs),
        reviewed=reviewed or (),
        test=test,
        out=out,
    )
    print_training(model, out, Terminal())
    return _status(model.card.left_out, model.card.contradicted)


@command
def predict(
    model: ModelArgument,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or tables of paths.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    explain: Annotated[Path | None, Option(metavar="DIR", help="Draw a heatmap of each input there.")] = None,
    report: Annotated[
        bool, Option("--report", help="Also write a page, named as the table but .html.")
    ] = False,
    ray: RayOption = None,
    in_torch: Annotated[
        bool, Option("--torch", help="Run the network in torch, on a GPU if there is one.")
    ] = False,
    pairs: SetOption = None,
) -> int:
    """Say pass, review or reject for each input."""
    from faultwise import api
    from faultwise.reports.batch import Batch
    from faultwise.reports.wording import promises
    from faultwise.store.predictions import PredictionFiles
    from faultwise.workflow import processes
    from faultwise.workflow.cluster import connect
    from faultwise.workflow.reading import reading_as

    terminal = Terminal()
    files = PredictionFiles(out, report, explain, terminal)
    files.check(inputs)
    loaded = reading_as(api.load(model), _stated(None, pairs))
    loaded = loaded.in_torch() if in_torch else loaded
    passed_over: list[Path] = []
    listed = [part for part in loaded.parts(inputs, passed_over) if not files.is_output(part.source)]
    batch = Batch(loaded, files.keep_heatmap if explain else None)
    with connect(ray) as cluster:
        steps = terminal.steps(listed, "Predicting")
        here = processes.score if processes.pays(loaded, len(listed)) else type(loaded).score
        scored = (cluster.score if cluster else here)(loaded, steps)
        carried = dict.fromkeys(name for part in listed for name in part.columns)
        files.write([*loaded.columns, *carried], batch.rows(scored), batch.report)
    counts = batch.counts
    terminal.note(f"{out}: {counts['pass']} pass, {counts['review']} review, {counts['reject']} reject.")
    if counts["error"]:
        terminal.note(f"{counts['error']} could not be judged and go to review. The `error` column says why.")
    if passed_over:
        names = some((path.name for path in passed_over), 3)
        terminal.note(f"Passed over {len(passed_over)} files that are not parts: {names}.")
    for sentence in [*promises(loaded)["withdrawn"], *filter(None, [str(batch.drift)])]:
        terminal.note(sentence)
    if counts["spot_check"]:
        terminal.note(
            f"{counts['spot_check']} of those that pass are spot checks. Next: faultwise review {out}"
        )
    if report:
        terminal.note(f"The review queue is in {files.page}.")
    return _status(counts["error"], batch.drift.harmful)


@command
def review(
    table: Annotated[
        Path, Argument(metavar="FILE.csv", help="Predictions, a --log folder, or a model's doubtful labels.")
    ],
    port: Annotated[int | None, Option(min=0, max=65535, help="By default any free one.")] = None,
    pairs: SetOption = None,
) -> None:
    """Open a local page on which an inspector gives verdicts, for `train --reviewed`."""
    from faultwise import api

    api.review(table, port=port, config=_stated(None, pairs))


@command
def limits(
    model: ModelArgument,
    pairs: SetOption = None,
    out: Annotated[Path | None, Option(metavar="NEW", help="Write a model with these limits.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what each limit on escapes costs in reviews, and set another without training."""
    from faultwise import api

    stated = api.limits(model, config=_stated(None, pairs), out=out, verbose=not as_json)
    if as_json:
        print(json.dumps(stated))


@command
def compare(
    old: Annotated[str, Argument(metavar="OLD", help="The model in use: a folder, or models:/NAME@ALIAS.")],
    new: Annotated[str, Argument(metavar="NEW", help="The model that would replace it.")],
    data: DataArgument,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also for each fault type, variant or the like.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page for sign-off.")] = Path("compare.html"),
    as_json: JsonOption = False,
    config: ConfigOption = None,
    pairs: SetOption = None,
    good: GoodOption = None,
) -> int:
    """Show how a new model differs from the old, on labelled parts that neither has learned."""
    from faultwise import api

    result = api.compare(
        old, new, data, by=by, good=good, config=_stated(config, pairs), out=out, tables=not as_json
    )
    if as_json:
        print(json.dumps(result, indent=2))
    return _status(result["not_judged"], result["models"]["new"]["contradicted"])


@command
def promote(
    model: ModelArgument,
    alias: Annotated[
        str, Argument(metavar="models:/NAME@ALIAS", help="The name by which the line loads it.")
    ],
) -> None:
    """Point an alias in MLflow at a model, and record what it replaced."""
    from faultwise import api

    api.promote(model, alias)


@command
def audit(
    data: DataArgument,
    test: Annotated[Path | None, Option(metavar="DATA", help="Also look for overlap with this set.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    pairs: SetOption = None,
    good: GoodOption = None,
) -> int:
    """Look for leaks, shortcuts and bad files that would flatter a model."""
    from faultwise import api

    result = api.audited(data, test, good, _stated(config, pairs))
    findings = result["findings"]
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        lines = [f"{finding['kind']}: {finding['message']}" for finding in findings]
        counts = some((f"{count} {name}" for name, count in result["classes"].items()), 20)
        Terminal().out.print("\n".join([f"Classes: {counts}.", *(lines or ["No findings."])]), soft_wrap=True)
    return SOME_UNUSED if any(finding["kind"] == "unreadable" for finding in findings) else 0


@command
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    pairs: SetOption = None,
    good: GoodOption = None,
) -> int:
    """Measure a model on labelled data that it has not seen."""
    from faultwise import api
    from faultwise.reports.wording import figure_rows, withdrawals

    loaded = api.load(model)
    figures = api.evaluate(loaded, data, good=good, config=_stated(config, pairs))
    for sentence in withdrawals(loaded.policy, figures):
        Terminal().note(sentence)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        Terminal().table(figure_rows({"This data": figures}))
    return _status(figures["left_out"], figures.get("contradicted"))


@command
def ablate(
    data: DataArgument,
    out: StudyOption,
    validation: ValidationOption = None,
    preset: PresetOption = None,
    ray: RayOption = None,
    config: ConfigOption = None,
    pairs: SetOption = None,
    good: GoodOption = None,
) -> int:
    """Find out which parts of the recipe earn their place on this data."""
    from faultwise import api
    from faultwise.reports.study import arm_rows, conclusions

    settings, terminal = _stated(config, pairs), Terminal()
    study = api.ablate(data, out, good=good, preset=preset, config=settings, validation=validation, ray=ray)
    terminal.table(arm_rows(study.rows))
    for sentence in conclusions(study.rows, study.trials):
        terminal.note(sentence)
    terminal.note(
        f"The forest plot is in {out / 'report.html'}. To train the recommended recipe:\n"
        f"  faultwise train {data} --config {out / 'config.yaml'} --out MODEL"
    )
    return _close_study(study, terminal)


@command
def tune(
    data: DataArgument,
    out: StudyOption,
    validation: ValidationOption = None,
    preset: PresetOption = None,
    minutes: Annotated[float | None, Option(help="The time budget, 10 by default.")] = None,
    config: ConfigOption = None,
    pairs: SetOption = None,
    good: GoodOption = None,
) -> int:
    """Search the recipe's settings, and write a config for `train`."""
    from faultwise import api

    settings = _stated(config, pairs) | ({} if minutes is None else {"study.minutes": minutes})
    study, terminal = (
        api.tune(data, out, good=good, preset=preset, config=settings, validation=validation),
        Terminal(),
    )
    terminal.note(
        f"Of {len(study.rows)} trials, the best scored {max(row['auroc'] for row in study.rows):.3f} and the "
        f"recipe as given {study.rows[0]['auroc']:.3f}. The best was picked on these parts, so its score is "
        "optimistic, as cross-validation will be. Judge it on a test set:\n"
        f"  faultwise train {data} --config {out / 'config.yaml'} --out MODEL --test TEST_DATA"
    )
    return _close_study(study, terminal)


@command
def inspect(
    file: Path,
    kind: Annotated[str | None, Option(metavar="image|signal")] = None,
    as_json: JsonOption = False,
    pairs: SetOption = None,
) -> None:
    """Show what faultwise reads from a file, and draw data.region on it."""
    from faultwise.config.sources import configure
    from faultwise.formats.reading import inspect_file

    settings = configure({"data.kind": kind}, _stated(None, pairs)).data
    facts = inspect_file(file, settings)
    if settings.region:
        from faultwise.reports.region import draw_region

        facts["picture"] = str(draw_region(file, settings))
        Terminal().note(f"The region is drawn on the frame in {facts['picture']}.")
    if as_json:
        print(json.dumps(facts))
    else:
        Terminal().table([[str(file), ""], *([key, str(value)] for key, value in facts.items())])


@command
def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    kind: Annotated[str, Option(metavar="image|signal|weld")] = "image",
    count: Annotated[int, Option(min=1, max=100_000)] = 600,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write simulated thermal images of welds, bearing vibration, or welds of several inputs."""
    from faultwise.simulate.examples import write_example

    terminal = Terminal()
    defects = write_example(out, kind, count, seed, terminal)
    terminal.note(f"{out}: {count} simulated samples, {defects} of them defective.")


@command
def export(
    model: ModelArgument,
    out: Annotated[Path, Option(metavar="PATH", help="The model folder to write.")],
    check: Annotated[
        list[str] | None, Option(metavar="INPUT", help="Check on these, not on training samples.")
    ] = None,
) -> None:
    """Write a model as ONNX, in a folder that predicts without torch."""
    from faultwise import api

    api.export(model, out, check=check or None)


@command
def serve(
    model: ModelArgument,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in, without a password.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    max_mb: Annotated[float, Option(min=0.001, max=1e6, help="The size limit of a request.")] = 64,
    log: Annotated[Path | None, Option(metavar="DIR", help="Record every decision in this folder.")] = None,
    pairs: SetOption = None,
) -> None:
    """Judge uploaded files over HTTP, and on a page."""
    from faultwise import api

    api.serve(model, host=host, port=port, max_mb=max_mb, log=log, config=_stated(None, pairs))


@command
def watch(
    model: ModelArgument,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where the sensor's files land.")],
    log: LogOption,
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="Publish decisions and alarms, as to mqtt://HOST/TOPIC.")
    ] = None,
    pairs: SetOption = None,
) -> None:
    """Judge files as they land in a folder, and record every decision."""
    from faultwise import api

    api.watch(model, folder, log=log, mqtt=mqtt, config=_stated(None, pairs))


@command
def why(
    text: Annotated[str, Argument(metavar="TEXT", help="A file name or serial number, or part of one.")],
    log: LogOption,
    most: Annotated[int, Option(min=1, help="How many decisions to show.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """Find a part in the record, and show its decision with the grounds."""
    from faultwise import api
    from faultwise.line.why import account

    if not (rows := api.why(text, log=log, most=most + 1)):
        raise InputError(f"No row in {log} holds “{text}”. Try a shorter part of the name or number.")
    shown = json.dumps(rows[:most], indent=2) if as_json else "\n\n".join(map(account, rows[:most]))
    Terminal().out.print(shown, soft_wrap=True)
    if len(rows) > most:
        Terminal().note(f"More than {most} rows match. Give more of the name, or a larger --most.")


@command
def clear(log: LogOption) -> None:
    """Take down a line's alarms, once someone has dealt with them."""
    from faultwise import api

    api.clear(log=log)


@command
def ui(
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default 5000, or the next free one.")
    ] = None,
) -> int:
    """Compare runs in the MLflow UI."""
    from faultwise.store.ui import serve_ui

    return serve_ui(port, Terminal())


def _status(unused: object, limit_broken: object) -> int:
    return LIMIT_BROKEN if limit_broken else SOME_UNUSED if unused else 0


def _stated(config: Path | None, pairs: list[str] | None) -> dict[str, Any]:
    from faultwise.config.sources import parse_pairs, stated

    return stated(config, parse_pairs(pairs or ()))


def _close_study(study: Any, terminal: Terminal) -> int:
    if study.link:
        terminal.note(f"Start `faultwise ui`, then compare the runs at {study.link}")
    sets = study.trials.samples, study.trials.validation
    return SOME_UNUSED if any(one and one.left_out for one in sets) else 0
