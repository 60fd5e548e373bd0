from pathlib import Path

import pandas as pd
import pytest

from faultwise import InputError
from faultwise.config.schema import Data
from faultwise.dataset.classes import Classes
from faultwise.dataset.inputs import list_inputs
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import encode_groups

CLEAN = "path,label,group\nimg/ä.png,good,01\nimg/b.png,NA,1\nimg/c.png,None,1\n"
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode("cp1252"),
    "tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "title": f"Welds, line 4\n\n{CLEAN}".encode("utf-8-sig"),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "spaces and case": CLEAN.replace("path,label", " Path , LABEL").replace("good", " good ").encode(),
    "windows paths": CLEAN.replace("img/", "IMG\\").replace(".png", ".PNG").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
}


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(b"x")


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form):
    touch("d/img/ä.png", "d/img/b.png", "d/img/c.png")
    Path("d/labels.csv").write_bytes(SAVED[form])
    listing = list_labelled("d", Data())
    assert all(
        map(
            Path.samefile,
            [part.source for part in listing.parts],
            ["d/img/ä.png", "d/img/b.png", "d/img/c.png"],
        )
    )
    assert listing.labels == ["good", "NA", "None"]
    assert encode_groups(listing).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("part,label\na.png,good\n", "no `path` column"),
        ("path,class\na.png,good\n", "data.label_column"),
        ("path,label\na.png,good\nb.png,\n", "line 3: `label` is empty"),
        ("path,label,group\na.png,good,1\nb.png,bad,\n", "line 3: `group` is empty"),
        ("path,label\na,b.png,good\n", "line 2 has more cells"),
        ("path,label\n", "no rows"),
    ],
)
def test_a_bad_table_names_the_cause(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        list_labelled("t.csv", Data())


def test_class_folders_ignore_clutter():
    touch(
        "d/ok/a.png",
        "d/ok/._a.png",
        "d/ok/Thumbs.db",
        "d/crack/x/b.TIF",
        "d/.git/c.png",
        "d/__MACOSX/ok/a.png",
    )
    touch("d/model/weights-1.safetensors", "d/model/scores.png", "d/mlruns/1/scores.png")
    assert list_labelled("d", Data()).labels == ["crack", "ok"]


def test_inputs_keep_their_order_and_spelling():
    touch("d/b.png", "d/a/c.png")
    Path("t.csv").write_text("path\n./d/b.png\n")
    names = [part.name for part in list_inputs(["./z.png", "t.csv", "d"], "image")]
    assert names == ["./z.png", "./d/b.png", str(Path("d/b.png")), str(Path("d/a/c.png"))]


@pytest.mark.parametrize(
    ("labels", "good", "expected"),
    [
        (["crack", "OK", "ok.", "OK"], None, Classes(["OK", "crack"], True)),
        (["schlecht", "gut"], "Gut", Classes(["gut", "schlecht"], True)),
        (["b", "a"], "none", Classes(["a", "b"], False)),
        (["crack", "None"], "None", Classes(["None", "crack"], True)),
    ],
)
def test_the_good_class_comes_first(labels, good, expected):
    assert Classes.of(labels, good, "t") == expected


@pytest.mark.parametrize("labels", [["0", "1"], ["gut", "schlecht"], ["good", "ok", "bad"]])
def test_the_good_class_is_never_guessed(labels):
    with pytest.raises(InputError, match="--good"):
        Classes.of(labels, None, "t")


def test_too_many_classes_are_refused():
    with pytest.raises(InputError, match="the limit is 200"):
        Classes.of(["good", *map(str, range(200))], None, "t")


@pytest.mark.parametrize("order", ["path,label,notes", "notes,path,label", "label,notes,path"])
@pytest.mark.parametrize("rows", [6, 9000])
@pytest.mark.parametrize("later", [{}, {2: 'about 3"'}, {4: 'about 3"'}, {4: '"dull, grey"'}])
def test_a_stray_quote_is_an_error_that_names_its_line(order, rows, later):
    notes = {1: '"deep'} | later
    cells = [{"path": f"part-{i}.png", "label": "ok", "notes": notes.get(i, "")} for i in range(rows)]
    lines = [",".join(row[name] for name in order.split(",")) for row in cells]
    Path("t.csv").write_text("\n".join([order, *lines]))
    with pytest.raises(InputError, match="line 3: a quote"):
        list_labelled("t.csv", Data())
    with pytest.raises(InputError, match="line 3: a quote"):
        list(list_inputs("t.csv", "image"))


@pytest.mark.parametrize("order", [["path", "label", "notes"], ["notes", "path", "label"]])
def test_remarks_may_have_several_lines_and_inch_marks(order):
    notes = ["deep,\nlong, wide, dark\n\nas in b.png", '3" long', "last\nrow"]
    table = pd.DataFrame({"path": ["a.png", "b.png", "c.png"], "label": "ok", "notes": notes})
    table[order].to_csv("t.csv", index=False)
    assert [part.columns["notes"] for part in list_labelled("t.csv", Data()).parts] == notes


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("p.csv", lambda table, name: table.to_csv(name, index=False, encoding="utf-8-sig")),
        ("p.csv", lambda table, name: table.iloc[:, ::-1].to_csv(name, sep=";", encoding="utf-16")),
        ("p.csv", lambda table, name: table[["path", "label", "p_fault", "truth"]].to_csv(name)),
        ("p.csv", lambda table, name: table.rename(columns=lambda c: c.replace("_", " ")).to_csv(name)),
        ("p.xlsx", lambda table, name: table.to_excel(name)),
    ],
)
def test_predictions_are_no_labels(model, folders, name, save):
    save(model.predict(sorted(folders.glob("good/*"))[:2]).assign(truth=["dent", "ok"]), name)
    for column in ("label", "p_fault"):
        with pytest.raises(InputError, match="the model's guess"):
            list_labelled(name, Data(label_column=column))
    assert list_labelled(name, Data(label_column="truth")).labels == ["dent", "ok"]
    assert [part.source.exists() for part in list_inputs(name, "image")] == [True, True]


def test_a_label_table_may_name_the_products_model():
    Path("t.csv").write_text("path,label,model_id,decision\na.png,ok,X200,ship\n")
    assert list_labelled("t.csv", Data()).labels == ["ok"]
