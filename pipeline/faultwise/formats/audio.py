"""WAV and FLAC files."""

import struct
from pathlib import Path
from typing import BinaryIO

from faultwise.errors import UnusableSample
from faultwise.formats.limits import check_values
from faultwise.formats.sheet import Sheet

SUFFIXES = {".wav", ".flac"}
UNKNOWN_SIZE = 0x7FFF0000  # a recorder that streams cannot know the size, and writes this or more


def read_audio(path: Path) -> Sheet:
    import soundfile

    with path.open("rb") as file:
        end = _declared_end(file)
        file.seek(0)
        with soundfile.SoundFile(file) as sound:
            check_values(sound.frames * sound.channels)
            values = sound.read(sound.frames, always_2d=True)  # full scale reads as 1 at any bit depth
            if end > path.stat().st_size or len(values) < sound.frames:
                raise UnusableSample(f"the file is cut off after {len(values):,} samples. Copy it again")
            return Sheet(list(values.T), rate_hz=sound.samplerate, may_have_axes=False)


def _declared_end(file: BinaryIO) -> int:
    """Where a WAV's header says that its samples end, or 0. The decoder takes however many there are."""
    order = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">"}.get(file.read(12)[:4])
    long_size = 0
    while order and len(header := file.read(8)) == 8:
        (name, size), start = struct.unpack(order + "4sI", header), file.tell()
        if name == b"ds64":
            long_size = struct.unpack("<8xQ", file.read(16))[0]
        if name == b"data":
            return start + (size if size < UNKNOWN_SIZE else long_size)
        file.seek(start + size + size % 2)
    return 0
