"""The model folder's files: a JSON manifest of components, their arrays in safetensors, and ONNX graphs."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from faultwise.errors import InputError
from faultwise.files import building, check_unlocked, digest_of, drafting, set_aside, sync

FORMAT, VERSION = "faultwise-model", 3
MANIFEST = "manifest.json"
# What a save that was killed before its manifest arrived can leave in an empty folder.
LEFTOVER = re.compile(r"\..+\.draft|[\w-]+-[0-9a-f]{12}\.(safetensors|onnx)")


@dataclass(frozen=True)
class Component:
    role: str
    type: str
    state: dict[str, Any]  # arrays, values that JSON can hold, and perhaps a `graph`


@dataclass(frozen=True)
class Stored:
    model_id: str
    components: list[Component]
    about: dict[str, Any]
    attachments: dict[str, bytes]
    version: int = VERSION


def fingerprint(components: list[Component]) -> str:
    return _checksum(*_pack(components))[:12]


def check_writable(folder: Path) -> None:
    if earlier := _own_manifest(folder):
        for entry in _listed(folder, earlier):
            check_unlocked(entry)
        return
    if folder.resolve() == Path.cwd():
        raise InputError(
            "The working folder cannot be the model, since runs are logged in it. Try --out model."
        )
    if folder.exists() and not (
        folder.is_dir() and all(LEFTOVER.fullmatch(entry.name) for entry in folder.iterdir())
    ):
        raise InputError(f"{folder} exists and is not a faultwise model. Choose another --out.")
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir():
        raise InputError(f"{folder} cannot be made, because {parent} is a file. Choose another --out.")


def save(folder: Path, stored: Stored) -> None:
    check_writable(folder)
    described, weights, graphs = _pack(stored.components)
    needed = {f"weights-{_checksum(described, weights, graphs)[:12]}.safetensors": weights, **graphs}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in stored.attachments.items()}
    manifest = {"format": FORMAT, "format_version": VERSION, "model_id": stored.model_id}
    manifest |= {
        "files": [*needed, *digests],
        "attachments": digests,
        "parts": described,
        "about": stored.about,
    }
    manifest = json.loads(json.dumps(manifest))  # as a loader will see it, with keys that sort as text
    manifest["checksum"] = _checksum(manifest, weights, graphs)
    contents = needed, json.dumps(manifest, indent=1).encode(), stored.attachments
    if folder.exists():
        _write(folder, *contents)
    else:
        with building(folder) as draft:
            _write(draft, *contents)


def load(folder: Path) -> Stored:
    """The old model or the new one, if another process is saving over it."""
    try:
        manifest, files = _snapshot(folder)
        weights_name, *others = manifest["files"] or [""]
        weights = files[weights_name]
        graphs = {part["graph"]: files[part["graph"]] for part in manifest["parts"] if "graph" in part}
        if not _is_intact(manifest, weights, graphs):
            raise InputError(
                f"{folder} is damaged: {', '.join([weights_name, *graphs])} or {MANIFEST} has changed "
                "since it was saved. Copy the folder again, or train again."
            )
        arrays = safetensors.numpy.load(weights)
        components = [_unpack(i, part, arrays, graphs) for i, part in enumerate(manifest["parts"])]
        attachments = {name: files[name] for name in others if name in files.keys() - graphs}
        return Stored(
            manifest["model_id"], components, manifest["about"], attachments, manifest["format_version"]
        )
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{folder} is damaged ({error!r}). Copy the folder again, or train again."
        ) from error


def _write(folder: Path, needed: dict[str, bytes], manifest: bytes, attachments: dict[str, bytes]) -> None:
    """The manifest's arrival is what changes the model.

    The files that it needs are named by their content, so both models' can be there at that moment.
    Attachments have fixed names, so the old ones leave before it and the new ones come after it.
    """
    earlier = _own_manifest(folder) or {}
    outdated = [entry for entry in _listed(folder, earlier) if entry.name not in needed]
    with ExitStack() as stack:
        drafts = {}
        for name, content in (needed | {MANIFEST: manifest} | attachments).items():
            drafts[name] = stack.enter_context(drafting(folder / name))
            drafts[name].write_bytes(content)
            sync(drafts[name])  # a full disk shows before anything has changed
        _clear_attachments(folder, earlier, attachments)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    for entry in outdated:
        if entry.name not in attachments:
            with suppress(OSError):  # Windows keeps a file that a loader is reading
                entry.unlink()


def _clear_attachments(folder: Path, earlier: dict[str, Any], coming: dict[str, bytes]) -> None:
    """One that somebody has edited is set aside, as is a user's own file that has a new one's name."""
    digests = earlier.get("attachments", {})  # which formats 1 and 2 lack
    for entry in _listed(folder, earlier):
        if entry.name in digests and digests[entry.name] != digest_of(entry):
            set_aside(entry)
        elif entry.name in digests or not LEFTOVER.fullmatch(entry.name):
            entry.unlink()
    for name in coming:
        set_aside(folder / name)


def _snapshot(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest and its files. They are read again if a save came in between."""
    while True:
        stamp, manifest = _stamp(folder), _own_manifest(folder)
        if manifest is None:
            cause = f"its {MANIFEST} is missing or damaged" if folder.is_dir() else "there is no such folder"
            raise InputError(
                f"{folder} is not a faultwise model: {cause}. `faultwise train --out` makes one."
            )
        if manifest["format_version"] > VERSION:
            raise InputError(
                f"{folder} has model format {manifest['format_version']}, and this faultwise reads up to "
                f"{VERSION}. Upgrade faultwise."
            )
        with suppress(FileNotFoundError):
            files = {entry.name: entry.read_bytes() for entry in _listed(folder, manifest)}
            if _stamp(folder) == stamp:
                return manifest, files


def _stamp(folder: Path) -> tuple[int, int] | None:
    """Differs after every save, even of the same model."""
    with suppress(OSError):
        status = (folder / MANIFEST).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _listed(folder: Path, manifest: dict[str, Any]) -> list[Path]:
    """Taken from the folder, so that a manifest can name nothing outside it."""
    return [
        entry for entry in folder.iterdir() if entry.name in manifest.get("files", ()) and entry.is_file()
    ]


def _is_intact(manifest: dict[str, Any], weights: bytes, graphs: dict[str, bytes]) -> bool:
    checksum, parts = manifest["checksum"], manifest["parts"]
    if manifest["format_version"] >= 3:
        covered = {key: value for key, value in manifest.items() if key != "checksum"}
        return bool(checksum == _checksum(covered, weights, graphs))
    return checksum == _checksum(parts, weights, graphs) and manifest["model_id"] in _early_ids(
        parts, weights
    )


def _early_ids(parts: list[dict[str, Any]], weights: bytes) -> Iterator[str]:
    """In formats 1 and 2, the id is the checksum of the parts as they were trained.

    That was before compiling, and without the settings that 0.2.0 adds when it exports an older model.
    """
    added = ("far", "textures", "keeps_lines")
    for absent in chain.from_iterable(combinations(added, size) for size in range(len(added) + 1)):
        trained = [
            {
                "role": part["role"],
                "type": part["type"].removeprefix("compiled-"),
                "settings": {key: value for key, value in part["settings"].items() if key not in absent},
            }
            for part in parts
            if part["role"] != "evidence"
        ]
        yield _checksum(trained, weights, {})[:12]


def _own_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def _pack(components: list[Component]) -> tuple[list[dict[str, Any]], bytes, dict[str, bytes]]:
    described, graphs = [], {}
    arrays: dict[str, np.ndarray] = {}
    for index, component in enumerate(components):
        role, state = component.role, dict(component.state)
        graph = state.pop("graph", None)
        settings = {key: value for key, value in state.items() if not isinstance(value, np.ndarray)}
        arrays |= {f"{index}/{key}": np.array(state[key], order="C") for key in state.keys() - settings}
        described.append({"role": role, "type": component.type, "settings": settings})
        if graph:
            described[-1]["graph"] = name = f"{role}-{hashlib.sha256(graph).hexdigest()[:12]}.onnx"
            graphs[name] = graph
    return described, safetensors.numpy.save(arrays), graphs


def _unpack(
    index: int, part: dict[str, Any], arrays: dict[str, np.ndarray], graphs: dict[str, bytes]
) -> Component:
    prefix = f"{index}/"
    own = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
    graph = {"graph": graphs[part["graph"]]} if "graph" in part else {}
    return Component(part["role"], part["type"], part["settings"] | own | graph)


def _checksum(described: object, weights: bytes, graphs: dict[str, bytes]) -> str:
    digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
    for content in (weights, *graphs.values()):
        digest.update(content)
    return digest.hexdigest()
