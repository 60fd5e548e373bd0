"""Chooses the reader of a file that may hold a recording, by its start and its suffix."""

import re
from pathlib import Path

import numpy as np

from faultwise.config.schema import Data
from faultwise.formats import audio, containers, json_curves, lvm
from faultwise.formats.delimited import Block, read_block, transposed
from faultwise.formats.sheet import Sheet, from_block
from faultwise.formats.unsupported import refuse_unsupported

HEAD_BYTES = 512
START = re.compile(  # each group is named after its suffix
    rb"(?P<wav>(?:RIFF|RIFX|RF64)....WAVE)|(?P<flac>fLaC)|(?P<tdms>TDSm)|(?P<mat>MATLAB \d\.\d MAT-file)"
    rb"|(?P<h5>\x89HDF\r\n)|(?P<parquet>PAR1\x15)",
    re.DOTALL,
)


def read_binary(path: Path, settings: Data, most_values: int) -> Sheet | np.ndarray | None:
    """None for a file that is left to the readers of text and of pictures."""
    suffix = path.suffix.lower()
    if settings.kind != "image":
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        refuse_unsupported(suffix, head)
        if known := START.match(head):
            suffix = f".{known.lastgroup}"
    if suffix in audio.SUFFIXES:
        return audio.read_audio(path)
    if suffix in containers.READERS:
        return containers.READERS[suffix](path, settings.select, most_values)
    return None


def read_text(text: str, settings: Data) -> Sheet | Block | np.ndarray:
    """A plain table stays a block, since it may be a frame."""
    if settings.kind != "image":
        if json_curves.START.match(text):
            return json_curves.read_json(text, settings.select)
        if text.startswith(lvm.START):
            return lvm.read_lvm(text, settings.decimal)
        if upright := transposed(text, settings.decimal):
            return from_block(upright)
    return read_block(text, settings.decimal)
