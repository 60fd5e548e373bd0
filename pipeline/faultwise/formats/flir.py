"""Temperatures from FLIR's FFF records, which come bare or inside a JPEG."""

import io
import math
import struct
from dataclasses import dataclass
from mmap import mmap

import numpy as np
from PIL import Image

from faultwise.errors import UnusableSample
from faultwise.formats.frame import FULL_SCALE
from faultwise.formats.limits import check_frames, check_shape
from faultwise.formats.radiometric import CSQ, refusal

MAGIC, SEGMENT = (b"FFF\0", b"AFF\0"), b"FLIR\0"
COUNTS, CAMERA = 0x01, 0x20  # the types of record that are read
DAMAGED = "a FLIR file whose temperatures are damaged"
FREEZING = 273.15  # kelvin
CAMERA_BYTES, TIME, RATE = 0x310, 0x384, 0x464  # in the camera's record: the least size, and two places
File = bytes | mmap
Records = dict[int, slice]  # where those of one frame lie, by type


@dataclass(frozen=True)
class Calibration:
    """The camera's constants and the operator's settings. Temperatures are in kelvin."""

    emissivity: float
    distance: float  # metres
    reflected: float
    air: float
    window: float
    window_transmission: float
    humidity: float
    r1: float
    b: float
    f: float
    alpha1: float
    alpha2: float
    beta1: float
    beta2: float
    x: float
    o: int
    r2: float

    @classmethod
    def of(cls, record: bytes) -> "Calibration":
        return cls(*struct.unpack_from(_order(record) + "32x 6f 4x f 24x 3f 12x 5f 644x i f", record))

    def celsius(self, counts: np.ndarray) -> np.ndarray:
        """Planck's law for what the object itself gave off, and NaN where no temperature gives the count."""
        air = self._air_transmission()
        signal = counts.astype(float)
        # From the lens outwards, each layer adds its own glow to the share that it lets through.
        for share, kelvin in (
            (air, self.air),
            (self.window_transmission, self.window),
            (air, self.air),
            (self.emissivity, self.reflected),
        ):
            if not share > 0:
                raise UnusableSample("its emissivity or transmission is 0. Correct it with the maker's tool")
            if share != 1:
                signal = (signal - (1 - share) * self._signal(kelvin)) / share
        with np.errstate(all="ignore"):
            kelvins = self.b / np.log(self.r1 / (self.r2 * (signal + self.o)) + self.f)
        return np.where((kelvins > 0) & (counts < FULL_SCALE), kelvins - FREEZING, np.nan)

    def _signal(self, kelvin: float) -> float:
        return self.r1 / (self.r2 * (math.exp(self.b / kelvin) - self.f)) - self.o

    def _air_transmission(self) -> float:
        """Over half of the distance, since the window is taken to stand midway."""
        t, humidity = self.air - FREEZING, self.humidity / (100 if self.humidity > 2 else 1)
        water = humidity * math.exp(1.5587 + 6.939e-2 * t - 2.7816e-4 * t**2 + 6.8455e-7 * t**3)
        first, second = (
            math.exp(-math.sqrt(self.distance / 2) * (alpha + beta * math.sqrt(water)))
            for alpha, beta in ((self.alpha1, self.beta1), (self.alpha2, self.beta2))
        )
        return self.x * first + (1 - self.x) * second


def joined(segments: list[bytes]) -> bytes:
    """The records from a JPEG's APP1 segments, each of which says which piece it is."""
    pieces = sorted((one for one in segments if one.startswith(SEGMENT)), key=lambda one: one[6:7])
    return b"".join(piece[8:] for piece in pieces)


def frames(file: File) -> list[Records]:
    """A sequence is one frame's file after another. A frame may keep the calibration of the one before."""
    found, start, camera = list[Records](), 0, Records()
    while start >= 0:
        records, end = _records(file, start)
        camera = {CAMERA: records[CAMERA]} if CAMERA in records else camera
        found += [camera | records] if COUNTS in records else []
        check_frames(len(found))
        start = file.find(file[:4], end)  # not from the start: pixels can spell the same bytes
    if not found or CAMERA not in found[0]:
        raise UnusableSample(
            "a FLIR file without temperatures. Export it as TIFF or CSV with the maker's tool"
        )
    return found


def temperatures(file: File, records: Records, most_values: int) -> np.ndarray:
    camera, counts = file[records[CAMERA]], file[records[COUNTS]]
    if len(camera) < CAMERA_BYTES or len(counts) < 32:
        raise UnusableSample(DAMAGED)
    try:
        return Calibration.of(camera).celsius(_counts(counts, most_values))
    except UnusableSample:
        raise
    except (ArithmeticError, ValueError, OSError, SyntaxError):  # impossible constants, or a broken PNG
        raise UnusableSample(DAMAGED) from None


def frame_rate(file: File, found: list[Records]) -> float | None:
    """By the frames' times, since a time lapse still states the rate of the detector."""
    first, last = (file[records[CAMERA]] for records in (found[0], found[-1]))
    if min(len(first), len(last)) < RATE + 2:
        return None
    (start, start_ms), (end, end_ms) = (
        struct.unpack_from(_order(one) + "2I", one, TIME) for one in (first, last)
    )
    seconds = end - start + (end_ms % 2**16 - start_ms % 2**16) / 1000
    if seconds > 0:
        return float(f"{(len(found) - 1) / seconds:.5g}")
    return float(struct.unpack_from(_order(first) + "H", first, RATE)[0]) or None


def _records(file: File, start: int) -> tuple[Records, int]:
    """Also returns where the last one ends."""
    header = file[start : start + 64]
    if len(header) < 64 or header[:4] not in MAGIC:
        raise UnusableSample(DAMAGED)
    order = ">" if 100 <= int.from_bytes(header[20:24], "big") < 200 else "<"  # the format's version
    index, slots = struct.unpack_from(order + "2I", header, 24)
    records, end = Records(), start + max(64, index + 32 * slots)
    if end <= len(file):
        table = file[start + index : start + index + 32 * slots]
        for kind, offset, length in struct.iter_unpack(order + "H10x2I12x", table):
            if kind:
                records.setdefault(kind, slice(start + offset, start + offset + length))
                end = max(end, start + offset + length)
    if end > len(file):
        raise UnusableSample("a FLIR file that is cut off")
    return records, end


def _order(record: bytes) -> str:
    """A record starts with a 2 in its own byte order, which need not be that of the index."""
    return "<" if record[0] else ">"


def _counts(record: bytes, most_values: int) -> np.ndarray:
    width, height = struct.unpack_from(_order(record) + "2H", record, 2)
    check_shape((height, width), most_values)
    payload = record[32:]
    if payload[:4] == b"\x89PNG":
        with Image.open(io.BytesIO(payload)) as image:
            check_shape((image.height, image.width), most_values)
            counts = np.asarray(image, np.uint16)
        # Most cameras write their PNG with the bytes swapped, and none says so. The wrong way round is noise.
        return min(counts.byteswap(), counts, key=lambda one: abs(np.diff(one.astype(float))).mean())
    if payload.startswith(b"\xff\xd8\xff\xf7") or len(payload) < 2 * width * height:  # JPEG-LS
        raise refusal(*CSQ) if payload.startswith(b"\xff\xd8") else UnusableSample(DAMAGED)
    return np.frombuffer(payload, _order(record) + "u2", width * height).reshape(height, width)
