"""Decoded samples that do not fit in memory wait in a temporary file."""

import os
import tempfile
import weakref
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock
from typing import IO, Any

import numpy as np

from faultwise.formats.frame import Frame
from faultwise.formats.numbers import Numbers
from faultwise.formats.reading import Sample
from faultwise.formats.recording import Recording
from faultwise.formats.sequence import FrameSequence

KEPT_BYTES = 2**29


class Spill:
    def __init__(self) -> None:
        self.size, self.lock = 0, Lock()

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (it lives as long as its samples)
        weakref.finalize(self, file.close)
        return file

    def keep(self, sample: Sample) -> "Sample | Spilled | None":
        """None if the disk is full, which then costs only the time to decode it again."""
        if isinstance(sample, FrameSequence):  # its frames wait in its own file
            return sample
        with self.lock:
            self.size += sample.values.nbytes
            if self.size <= KEPT_BYTES:
                return sample
            try:
                offset = self.file.seek(0, os.SEEK_END)
                np.save(self.file, sample.values)
            except OSError:
                return None
        return Spilled(self, offset, replace(sample, values=np.empty(0)))


@dataclass(frozen=True)
class Spilled:
    spill: Spill
    offset: int
    rest: Frame | Recording | Numbers  # all but the values

    def load(self) -> Sample:
        with self.spill.lock:  # read and not mapped, so that memory stays flat
            self.spill.file.seek(self.offset)
            return replace(self.rest, values=np.load(self.spill.file))

    def __reduce__(self) -> tuple[Any, ...]:
        """A Ray worker cannot reach the file. It gets None, and decodes the sample itself."""
        return type(None), ()
