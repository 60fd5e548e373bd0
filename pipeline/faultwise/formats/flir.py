"""Temperatures from FLIR's FFF records, which come bare or inside a JPEG."""

import io
import math
import struct
from dataclasses import dataclass

import numpy as np
from PIL import Image

from faultwise.errors import UnusableSample
from faultwise.formats.frame import FULL_SCALE
from faultwise.formats.limits import check_shape

MAGIC, SEGMENT = (b"FFF\0", b"AFF\0"), b"FLIR\0"
COUNTS, CAMERA = 0x01, 0x20  # the types of record that are read
FREEZING = 273.15  # kelvin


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
    def of(cls, record: memoryview) -> "Calibration":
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
    pieces = sorted((one for one in segments if one.startswith(SEGMENT)), key=lambda one: one[6])
    return b"".join(piece[8:] for piece in pieces)


def frames(raw: bytes) -> list[dict[int, memoryview]]:
    """The records of each frame, by type. A sequence is one frame's file after another."""
    found, start = [], 0
    while start >= 0:
        records, length = _records(memoryview(raw)[start:])
        found += [records] if COUNTS in records else []
        start = raw.find(raw[:4], start + length)  # not from the start: pixels can spell the same bytes
    if not found or any(CAMERA not in records for records in found):
        raise UnusableSample(
            "a FLIR file without temperatures. Export it as TIFF or CSV with the maker's tool"
        )
    return found


def temperatures(records: dict[int, memoryview], most_values: int) -> np.ndarray:
    return Calibration.of(records[CAMERA]).celsius(_counts(records[COUNTS], most_values))


def _records(file: memoryview) -> tuple[dict[int, memoryview], int]:
    """Also returns where the last one ends."""
    if len(file) < 64 or file[:4] not in MAGIC:
        raise UnusableSample("a FLIR file whose temperatures are damaged")
    order = ">" if 100 <= int.from_bytes(file[20:24], "big") < 200 else "<"  # the format's version
    index, slots = struct.unpack_from(order + "2I", file, 24)
    records: dict[int, memoryview] = {}
    end = max(64, index + 32 * slots)
    if end <= len(file):
        for kind, start, length in struct.iter_unpack(order + "H10x2I12x", file[index : index + 32 * slots]):
            if kind:
                records.setdefault(kind, file[start : start + length])
                end = max(end, start + length)
    if end > len(file):
        raise UnusableSample("a FLIR file that is cut off")
    return records, end


def _order(record: memoryview) -> str:
    """A record starts with a 2 in its own byte order, which need not be that of the index."""
    return "<" if record[0] else ">"


def _counts(record: memoryview, most_values: int) -> np.ndarray:
    width, height = struct.unpack_from(_order(record) + "2H", record, 2)
    check_shape((height, width), most_values)
    payload = record[32:]
    if payload[:4] == b"\x89PNG":
        with Image.open(io.BytesIO(payload)) as image:
            check_shape((image.height, image.width), most_values)
            counts = np.asarray(image, np.uint16)
        # Most cameras write their PNG with the bytes swapped, and none says so. The wrong way round is noise.
        return min(counts.byteswap(), counts, key=lambda one: abs(np.diff(one.astype(float))).mean())
    if len(payload) < 2 * width * height:
        raise UnusableSample("a compressed FLIR file. Export it as TIFF or CSV with the maker's tool")
    return np.frombuffer(payload, _order(record) + "u2", width * height).reshape(height, width)
