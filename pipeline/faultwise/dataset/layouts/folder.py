"""A folder as DATA: which of the layouts it has."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from faultwise.config.schema import Data
from faultwise.dataset import tables
from faultwise.dataset.classes import FAULT_NAMES, GOOD_NAMES, good_names
from faultwise.dataset.folders import (
    LABEL_TABLE,
    MASK_NAME,
    bare,
    label_table,
    split_of,
    splits,
    subfolders,
    walk,
)
from faultwise.dataset.layouts import annotations, coco, labelme, mask_files, voc, yolo
from faultwise.dataset.layouts.annotations import Export, Marks
from faultwise.dataset.layouts.class_folders import classes_of
from faultwise.dataset.layouts.table import from_table, label_column
from faultwise.dataset.names import fold
from faultwise.dataset.part import Part
from faultwise.dataset.sifting import ANNOTATIONS, is_mask, not_used, sift
from faultwise.errors import InputError, some
from faultwise.formats import pictures

TOOLS = (coco, labelme, voc, yolo)
LISTS = {".json", ".yaml", ".yml", ".names", ".txt"}  # of classes or annotations, for a whole data set
OTHER_KINDS = "of other kinds, such as masks, annotations or documents"
ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-f]{32}\.\w+$")


def from_folder(root: Path, settings: Data, notes: list[str]) -> list[Part]:
    if table := label_table(root):
        return _copies_grouped(
            from_table(root, tables.read_sheets(table, settings.encoding), settings, notes)
        )
    # Cross-validation takes the place of a val/ folder, so its samples join the training set.
    found = splits(root)
    folders = [folder for folder in found if split_of(folder.name) != "test"] if found else [root]
    if not folders:
        raise InputError(
            f"{root} holds only {found[0].name}/, which is kept for testing. Add a folder train/."
        )
    if found:
        held = "".join(f" {one.name}/ is held back as the test set." for one in found if one not in folders)
        notes.append(f"{root}: the parts in {some(f'{one.name}/' for one in folders)} are used.{held}")
    tabled = [folder for folder in folders if label_table(folder)]
    parts = [part for folder in tabled for part in from_folder(folder, settings, notes)]
    if rest := [folder for folder in folders if folder not in tabled]:
        parts += _without_table(root, rest, found, settings, notes)
    return _copies_grouped(parts)


def _without_table(
    root: Path, folders: list[Path], found: list[Path], settings: Data, notes: list[str]
) -> list[Part]:
    others: list[Path] = []
    sifted = list(sift(root, settings.kind, others, encoding=settings.encoding))
    above = {
        file: file.relative_to(one).parts[:-1] for file in sifted for one in folders if one in file.parents
    }
    stray = [file for file in sifted if found and not set(found) & set(file.parents)]
    export = _export(root, list(above), others, stray, settings)
    if found:  # what describes the test set is used there
        others = [file for file in others if export.place(file)[0] != "test"]
    classes = classes_of(above, settings)
    names = set(map(fold, classes.values()))
    has_good = bool(names & good_names(settings.good))
    # Splits further down would be taken for classes, or their test parts be trained on.
    for file, label in classes.items():
        if any(map(split_of, above[file][: above[file].index(label) + 1] if has_good else above[file])):
            raise InputError(
                f"{root} has a train/, val/ or test/ folder among other folders, as in {file.parent}. "
                "Give the folder of one data set, which holds its class folders, or train/ and test/ alone."
            )
    if has_good:
        sorted_in, marks = True, _places(export, notes)
    else:
        tool, marks = _marks(export)
        marked = {fold(mark.label) for one in marks.values() for mark in one}
        sorted_in = bool(names & (FAULT_NAMES | marked)) or (
            len(names) > 1 and fold(settings.good or "") == "none"
        )
        if not sorted_in and not marks:
            if table := _only_table(root, others, settings):
                return from_table(root, tables.read_sheets(table, settings.encoding), settings, notes)
            tool, marks = mask_files.NAME, {} if classes else mask_files.read(export)
        if not sorted_in and marks:
            notes += not_used(
                stray + sorted(above.keys() - set(export.images)), "beside the annotated images"
            )
            each = [(Part(str(image), image), marks.get(image)) for image in export.images]
            return annotations.labelled(each, f"{root} holds images with {tool}", settings, notes)
    if not classes:
        further_up = [
            file
            for file in export.beside
            if export.place(file)[0] != "test" and file.suffix == ".txt" and file.parent != export.home
        ]
        return _good_alone(
            root, list(above), list(dict.fromkeys(others + stray + further_up)), settings, notes
        )
    notes += not_used([file for file in above if file not in classes] + stray, "in no class folder")
    return _sorted_in(classes, export, marks, others, settings, notes)


def _sorted_in(
    classes: dict[Path, str],
    export: Export,
    marks: Marks,
    others: list[Path],
    settings: Data,
    notes: list[str],
) -> list[Part]:
    """Class folders give the classes, and annotations or masks only the places."""
    files = mask_files.find(export)
    parts = [
        Part(str(file), file, label, mask=files.get(file) or annotations.mask(marks.get(file, []), settings))
        for file, label in classes.items()
    ]
    if further := {
        label for file, label in classes.items() if export.home / label not in file.absolute().parents
    }:
        notes.append(f"The classes are the folders {some(sorted(further))}.")
    if placed := sum(bool(part.mask) for part in parts):
        notes.append(f"Masks or annotations were found for {placed} images. The folders give their classes.")
    used = {mask.path for mask in files.values()}
    unused = (
        file for file in others if file not in used and not (marks and file.suffix in {".txt", *ANNOTATIONS})
    )
    notes += not_used(list(unused), OTHER_KINDS)
    return parts


def _export(root: Path, files: list[Path], others: list[Path], stray: list[Path], settings: Data) -> Export:
    """A folder such as test/ or images/val/ has its annotations further up."""
    home, beside = root.absolute(), list(others)
    while home.name and (split_of(home.name) or not bare(home.name)):
        inner, home = home, home.parent
        with suppress(PermissionError):
            for folder in subfolders(home):
                if folder != inner and MASK_NAME.search(folder.name):
                    kept = (file for _, found in walk(folder) for file in found)
                    beside += [
                        file for file in kept if file.suffix.lower() not in pictures.SUFFIXES or is_mask(file)
                    ]
            beside += [
                file for file in next(walk(home, deep=False), (home, []))[1] if file.suffix.lower() in LISTS
            ]
    images = [file for file in files if file.suffix.lower() in pictures.SUFFIXES]
    beside += [file for file in files + stray if file.suffix.lower() in ANNOTATIONS]
    return Export(home, images, beside if images else [], settings.encoding)


def _marks(export: Export) -> tuple[str, Marks]:
    return next(((tool.NAME, marks) for tool in TOOLS if (marks := tool.read(export))), ("", {}))


def _places(export: Export, notes: list[str]) -> Marks:
    """Where the folders give the classes, training can do without annotations."""
    try:
        return _marks(export)[1]
    except InputError as error:
        notes.append(f"The annotations are not used. {error}")
        return {}


def _only_table(root: Path, others: list[Path], settings: Data) -> Path | None:
    """A label table under any name, such as a labelling tool gave it."""
    found = []
    for file in others:
        if file.parent == root and file.suffix.lower() in tables.SUFFIXES:
            table = next(filter(None, tables.read_sheets(file, settings.encoding).values()), None)
            if table and not table.is_predictions and fold(label_column(table, settings)) in table.columns:
                found.append(file)
    if len(found) > 1:
        raise InputError(f"{root} holds several label tables. Give one of them: {some(found)}.")
    return found[0] if found else None


def _good_alone(
    root: Path, files: list[Path], others: list[Path], settings: Data, notes: list[str]
) -> list[Part]:
    """A plain folder holds good parts, unless its name or a file that may hold labels says otherwise."""
    name, label = fold(root.resolve().name), settings.good or "good"
    pictured = any(file.suffix.lower() in pictures.SUFFIXES for file in files)
    labelled = [
        file.name
        for file in others + files * pictured
        if file.suffix.lower() in tables.SUFFIXES | ANNOTATIONS or MASK_NAME.search(file.parent.name)
    ]
    stated = name in GOOD_NAMES | {fold(label)}
    doubted = labelled or name in FAULT_NAMES or split_of(name) == "test" or fold(label) == "none"
    if not files or (doubted and not stated):
        found = (
            f"only loose files ({some([*labelled, *(file.name for file in files)])})"
            if files
            else "no samples"
        )
        raise InputError(
            f"{root} holds {found}. Make one subfolder per class, such as good/ and crack/, "
            f"or add a {LABEL_TABLE} with the columns path and label. Good parts alone go in a folder good/."
        )
    notes.append(f"{root} has no class folders, so all its {len(files)} files are taken to be good parts.")
    notes += not_used(others, OTHER_KINDS)
    return [Part(str(file), file, label) for file in files]


def _copies_grouped(parts: list[Part]) -> list[Part]:
    """Roboflow exports altered copies of an image, which must stay in one fold."""
    originals = [ROBOFLOW_COPY.sub("", part.name) for part in parts]
    if len(set(originals)) == len({part.name for part in parts}) or any(part.group for part in parts):
        return parts
    return [replace(part, group=original) for part, original in zip(parts, originals, strict=True)]
