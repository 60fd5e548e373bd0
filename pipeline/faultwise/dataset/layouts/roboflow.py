"""Roboflow's `_classes.csv`: a column of 0 and 1 for each class."""

from faultwise.dataset.layouts.annotations import Mark
from faultwise.dataset.tables import Table
from faultwise.errors import InputError

NAME = "Roboflow's table of classes"
UNLABELLED = "unlabeled"


def read(table: Table, label_column: str) -> list[list[Mark] | None] | None:
    if table.path.name.lower() != "_classes.csv" or label_column in table.columns:
        return None
    classes = {name: cells for name, cells in table.columns.items() if name != "path"}
    rows: list[list[Mark] | None] = []
    for row, place in enumerate(table.places):
        if not classes or any(cells[row] not in ("0", "1") for cells in classes.values()):
            raise InputError(f"{table.path}, {place}: each class needs a column that holds 0 or 1.")
        names = [name for name, cells in classes.items() if cells[row] == "1"]
        rows.append(None if UNLABELLED in names else list(map(Mark, names)))
    return rows
