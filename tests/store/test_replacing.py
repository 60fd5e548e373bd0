"""Only what faultwise wrote for that purpose, and nobody changed, is ever replaced."""

import codecs
import shutil
from pathlib import Path

import pandas as pd
import pytest

import faultwise
from faultwise.model import Model
from faultwise.store.spreadsheet import csv_bytes


@pytest.fixture
def predict(cli, saved, folders):
    shutil.copytree(folders / "spot", "in", ignore=lambda _, names: sorted(names)[2:])
    return lambda *words, out="p.csv", given="in": cli("predict", saved, given, "--out", out, *words)


def visible(folder="."):
    return {file.name: file.read_bytes() for file in Path(folder).glob("[!.]*") if file.is_file()}


def meanwhile(monkeypatch, act):
    rows = Model.rows
    monkeypatch.setattr(Model, "rows", lambda *arguments: (act(), rows(*arguments))[1])


def lock(monkeypatch, name, *, on_opening=True):
    """As Windows does while Excel has the file open."""

    def guarded(call, refuses):
        def run(*arguments, **options):
            if refuses(*arguments):
                raise PermissionError(13, "Permission denied", str(arguments[0]))
            return call(*arguments, **options)

        return run

    for move in ("replace", "rename"):
        monkeypatch.setattr(Path, move, guarded(getattr(Path, move), lambda *paths: Path(name) in paths))
    if on_opening:
        writes = lambda path, mode="r", *_: path == Path(name) and "+" in mode  # noqa: E731
        monkeypatch.setattr(Path, "open", guarded(Path.open, writes))


@pytest.mark.parametrize(
    "content",
    [
        b"time,x\n0,1.5\n1,1.7\n",
        b"time,x,label\n0,1.5,good\n",
        b"path,label\na.png,good\n",
        "path\tlabel\na.png\tgood\n".encode("utf-16"),
        b"PK\3\4 a workbook",
        b'{"format": "faultwise-model",\n "columns": "path,decision,p_fault"}',
    ],
)
def test_anything_but_predictions_is_refused_before_any_work(cli, content):
    Path("p.csv").write_bytes(content)
    result = cli("predict", "no-such-model", "in", "--out", "p.csv")
    assert result.exit_code == 2 and "p.csv exists and is not a table of predictions" in result.stderr
    assert visible() == {"p.csv": content}


def test_an_input_another_page_and_the_table_itself_are_not_written_over(predict):
    predict()
    Path("p.html").write_text("<title>My notes</title>")
    before = visible()
    assert "one of the inputs" in predict(given="in/../p.csv").stderr
    assert "did not write" in predict("--report").stderr
    assert "would replace the table" in predict("--report", out="x.html").stderr
    assert "is a file" in predict("--explain", "p.html").stderr
    assert predict().exit_code == 0 and visible() == before


def test_unchanged_results_are_replaced_and_leave_no_stale_page_or_heatmap(predict):
    Path("p.csv").touch()
    for _ in range(2):
        assert predict("--report", "--explain", "maps").exit_code == 0
        assert visible().keys() == {"p.csv", "p.html"} and len(visible("maps")) == 2
    predict("--explain", "maps", given="in/003.tiff")
    assert list(visible()) == ["p.csv"] and list(visible("maps")) == ["00001-reject-003.png"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.assign(verdict="good").to_csv("p.csv", index=False),
        lambda table: table.to_csv("p.csv", sep=";", decimal=",", index=False, encoding="cp1252"),
        lambda table: table.iloc[:, ::-1].to_csv("p.csv", sep="\t", index=False, encoding="utf-16"),
        lambda _: Path("p.csv").write_bytes(Path("p.csv").read_bytes().replace(b"reject", b"review", 1)),
        lambda _: Path("p.verdicts.csv").write_text("path,verdict\nin/000.tiff,good\n"),
        lambda _: Path(".p.csv.receipt").unlink(),  # as an earlier release left it
    ],
)
def test_a_table_with_someones_work_is_set_aside_with_its_verdicts_and_page(predict, edit):
    predict("--report")
    edit(pd.read_csv("p.csv"))
    before = visible()
    result = predict(given="in/003.tiff")
    (page,) = Path().glob("p.20*.html")
    assert result.exit_code == 0 and f"set aside: {page.stem}.csv" in result.stderr
    kept = {page.stem + name.removeprefix("p"): content for name, content in before.items()}
    assert visible() == kept | {"p.csv": Path("p.csv").read_bytes()} and len(pd.read_csv("p.csv")) == 1


def test_tables_set_aside_in_one_second_all_stay_and_are_no_inputs(predict):
    for number in range(3):
        assert predict(out="in/p.csv").exit_code == 0
        Path("in/p.verdicts.csv").write_text(str(number))
    assert sorted(file.read_text() for file in Path("in").glob("*.verdicts.csv")) == ["0", "1", "2"]
    assert len(pd.read_csv("in/p.csv")) == 2


def test_a_marked_heatmap_and_an_edited_page_are_kept(predict):
    predict("--report", "--explain", "maps")
    for file in (Path("p.html"), *Path("maps").iterdir()):
        file.write_bytes(file.read_bytes() + b"mine")
    predict("--report", "--explain", "maps", given="in/000.tiff")
    assert sum(content.endswith(b"mine") for content in (visible() | visible("maps")).values()) == 3
    assert not Path("p.html").read_bytes().endswith(b"mine")


def test_verdicts_that_arrive_during_the_batch_are_kept(predict, monkeypatch):
    predict()
    meanwhile(monkeypatch, lambda: pd.read_csv("p.csv").assign(verdict="good").to_csv("p.csv"))
    assert predict().exit_code == 0
    assert ["verdict" in pd.read_csv(name) for name in sorted(visible())] == [True, False]


def test_a_table_that_is_open_in_excel_is_named_before_any_work(predict, monkeypatch):
    predict()
    lock(monkeypatch, "p.csv")
    meanwhile(monkeypatch, lambda: pytest.fail("judged"))
    result = predict()
    assert result.exit_code == 2 and "Error: p.csv is open in another program" in result.stderr


@pytest.mark.parametrize("obstacle", ["lock", "late lock", "recording"])
def test_a_batch_that_cannot_take_its_name_is_kept_under_another(predict, monkeypatch, obstacle):
    predict(given="in/003.tiff")
    before = b"1,2\n" if obstacle == "recording" else Path("p.csv").read_bytes()
    if obstacle == "recording":
        meanwhile(monkeypatch, lambda: Path("p.csv").write_bytes(before))
    else:
        meanwhile(monkeypatch, lambda: lock(monkeypatch, "p.csv", on_opening=obstacle == "lock"))
    result = predict()
    (kept,) = Path().glob("p.*.new.csv")
    assert result.exit_code == 2 and kept.name in result.stderr and "draft" not in result.stderr
    assert len(pd.read_csv(kept)) == 2 and Path("p.csv").read_bytes() == before


def test_an_error_names_the_table_and_not_its_draft(predict, monkeypatch):
    def refused(source, target):
        raise OSError(5, "Input/output error", str(source))

    monkeypatch.setattr(Path, "replace", refused)
    assert "Error: p.csv: Input/output error" in predict().stderr and list(Path().iterdir()) == [Path("in")]


def test_tables_tell_excel_that_they_are_utf_8(predict):
    shutil.copy("in/000.tiff", "część.tiff")
    predict(given="część.tiff")
    assert Path("p.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"path,")
    assert pd.read_csv("p.csv").path.tolist() == ["część.tiff"]
    assert csv_bytes(["a"], [{"a": "=ł"}]) == "\ufeffa\r\n'=ł\r\n".encode()


def test_an_export_replaces_only_an_export(cli, saved):
    before = visible(shutil.copytree(saved, "other"))
    result = cli("export", saved, "--out", "other")
    assert result.exit_code == 2 and "trained model" in result.stderr and visible("other") == before
    assert [cli("export", saved, "--out", "onnx").exit_code for _ in range(2)] == [0, 0]


def test_a_study_sets_an_edited_config_aside(folders, tiny):
    config = tiny | {"study.trials": 1, "training.epochs": 1}
    faultwise.tune(folders, "t", config=config, verbose=False)
    Path("t/config.yaml").write_text("seed: 7\n")
    faultwise.tune(folders, "t", config=config, verbose=False)
    (kept,) = Path("t").glob("*.20*")
    assert kept.read_text() == "seed: 7\n" and "best of" in Path("t/config.yaml").read_text()
