import random
import struct
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.reading import inspect_file, read
from faultwise.formats.sequence import FrameSequence

IMAGE = Data(kind="image")
RNG = np.random.default_rng(0)
BYTES = RNG.integers(1, 256, (16, 24, 4), dtype=np.uint8)
WORDS = RNG.integers(1, 4096, (16, 24, 4), dtype=np.uint16)
FLOATS = RNG.normal(500, 50, (16, 24, 3)).astype(np.float32)
PALETTE = RNG.integers(256, size=(3, 256), dtype=np.uint16)
RGB, GREY = {"photometric": "rgb"}, {"photometric": "minisblack", "planarconfig": "contig"}
PLANAR, ALPHA = {**RGB, "planarconfig": "separate"}, {"extrasamples": ["unassalpha"]}
TIFFS = {
    "planar 16-bit": (WORDS[..., :3].transpose(2, 0, 1), PLANAR, WORDS[..., :3]),
    "planar float": (FLOATS.transpose(2, 0, 1), PLANAR, FLOATS),
    "three bands": (WORDS[..., :3], GREY, WORDS[..., :3]),
    "grey with alpha": (WORDS[..., :2], GREY | ALPHA, WORDS[..., :1]),
    "RGBA": (BYTES, RGB | ALPHA, BYTES[..., :3]),
    "float64": (FLOATS[..., 0].astype(float), {"byteorder": ">", "bigtiff": True}, FLOATS[..., :1]),
    "palette": (BYTES[..., 0], {"colormap": PALETTE * 257}, PALETTE.T[BYTES[..., 0]]),
    "min is white": (BYTES[..., 0], {"photometric": "miniswhite"}, 255 - BYTES[..., :1]),
    "one bit": (BYTES[..., 0] > 99, {"photometric": "minisblack"}, 255 * (BYTES[..., :1] > 99)),
    "LZW tiles": (WORDS[..., 0], {"compression": "lzw", "tile": (16, 16)}, WORDS[..., :1]),
}


@pytest.mark.parametrize("form", TIFFS)
def test_a_tiff_keeps_its_values(form):
    stored, options, expected = TIFFS[form]
    tifffile.imwrite("a.tif", stored, **options)
    np.testing.assert_array_equal(read(Path("a.tif"), IMAGE).values, expected)


@pytest.mark.parametrize("bits", [12, 14])
def test_packed_counts_are_not_multiplied(bits):
    packed = int("".join(f"{count:0{bits}b}" for count in WORDS[..., 0].flat), 2).to_bytes(
        16 * 24 * bits // 8
    )
    tags = {256: 24, 257: 16, 258: bits, 262: 1, 273: 8, 278: 16, 279: len(packed)}
    index = b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in tags.items())
    Path("a.tif").write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(packed)) + packed + b"\7\0" + index + bytes(4)
    )
    np.testing.assert_array_equal(read(Path("a.tif"), IMAGE).values, WORDS[..., :1])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright(orientation):
    tifffile.imwrite("a.tif", BYTES[..., 0], extratags=[(274, "H", 1, orientation)])
    picture = Image.fromarray(BYTES[..., 0])
    picture.getexif()[274] = orientation
    np.testing.assert_array_equal(read(Path("a.tif"), IMAGE).values[..., 0], ImageOps.exif_transpose(picture))


@pytest.mark.parametrize(("mode", "compression"), [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("CMYK", "raw")])
def test_a_photograph_in_a_tiff_is_rgb(mode, compression):
    Image.new("RGB", (24, 16), (200, 90, 30)).convert(mode).save("a.tif", compression=compression)
    np.testing.assert_allclose(read(Path("a.tif"), IMAGE).values.mean((0, 1)), (200, 90, 30), atol=3)


def test_a_stack_of_any_depth_is_a_sequence_and_unknown_bands_are_refused():
    tifffile.imwrite("a.tif", RNG.random((2, 16, 24)))
    assert len(read(Path("a.tif"), IMAGE)) == 2
    tifffile.imwrite("a.tif", WORDS[..., :2], **GREY)
    with pytest.raises(UnusableSample, match="neither grey nor RGB"):
        read(Path("a.tif"), IMAGE)


def test_a_tiff_is_refused_on_its_declared_size():
    tifffile.imwrite("a.tif", FLOATS[..., 0].astype(float))
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(60_000)
    with pytest.raises(UnusableSample, match="limit"):
        read(Path("a.tif"), IMAGE)


def test_a_tiff_whose_width_is_a_list_is_unusable():
    tifffile.imwrite("a.tif", WORDS[..., 0])
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        file.pages[0].tags["ImageWidth"].overwrite((24,) * 9)
    with pytest.raises(UnusableSample):
        read(Path("a.tif"), IMAGE)


CELSIUS = 20 + 4 * np.hypot(*np.mgrid[:24, :32])
R1, R2, B, OFFSET = 15000, 0.012, 1400, -6000


def glow(celsius):
    return R1 / (R2 * (np.exp(B / (celsius + 273.15)) - 1)) - OFFSET


def counts(celsius):
    """Simulated: emissivity 0.8, surroundings at 40 °C, and a window of 90% at 30 °C, in air at 10 °C."""
    air = np.exp(-0.02 * np.sqrt(8 / 2))
    surface = 0.8 * glow(celsius) + 0.2 * glow(40)
    window = 0.9 * (air * surface + (1 - air) * glow(10)) + 0.1 * glow(30)
    return (air * window + (1 - air) * glow(10)).round().astype(np.uint16)


def fff(raw, order="<", index_order=">", png=None):
    camera = bytearray(struct.pack(order + "H", 2).ljust(0x310, b"\0"))
    struct.pack_into(order + "6f", camera, 0x20, 0.8, 8, 313.15, 283.15, 303.15, 0.9)
    struct.pack_into(order + "3f", camera, 0x58, R1, B, 1)
    struct.pack_into(order + "5f", camera, 0x70, 0.02, 0.02, 0, 0, 1.9)
    struct.pack_into(order + "if", camera, 0x308, OFFSET, R2)
    payload = (cv2.imencode(".png", png(raw))[1] if png else raw.astype(order + "u2")).tobytes()
    picture = struct.pack(order + "3H26x", 2, *raw.shape[::-1]) + payload
    slots = [(0x20, 128, len(camera)), (1, 128 + len(camera), len(picture))]
    index = b"".join(struct.pack(index_order + "H10x2I12x", *slot) for slot in slots)
    return struct.pack(index_order + "4s16x3I32x", b"FFF\0", 100, 64, 2) + index + camera + picture


def saved(records, name):
    if name.endswith(".jpg"):
        pieces = [b"FLIR\0\1\0\1" + records[:500], b"FLIR\0\1\1\1" + records[500:]]
        picture = cv2.imencode(".jpg", BYTES[..., :3])[1].tobytes()
        segments = b"".join(b"\xff\xe1" + struct.pack(">H", len(piece) + 2) + piece for piece in pieces)
        records = picture[:2] + segments + picture[2:]
    Path(name).write_bytes(records)
    return Path(name)


@pytest.mark.parametrize("name", ["a.jpg", "a.fff"])
@pytest.mark.parametrize("png", [None, np.copy, np.ndarray.byteswap])
@pytest.mark.parametrize("orders", ["<<", "<>", ">>"])
def test_flir_records_give_the_temperatures_of_the_scene(name, png, orders):
    frame = read(saved(fff(counts(CELSIUS), *orders, png), name), Data(kind="image", scale=0.01))
    assert frame.form == "float °C"
    np.testing.assert_allclose(frame.values[..., 0], CELSIUS, atol=0.01)


def test_flir_pixels_without_a_temperature_are_repaired():
    raw = counts(CELSIUS)
    raw[9, 9], raw[12, 15] = 0, 65535
    path = saved(fff(raw), "a.jpg")
    assert inspect_file(path, IMAGE)["repaired_pixels"] == 2
    np.testing.assert_allclose(read(path, IMAGE).values[..., 0], CELSIUS, atol=0.2)


def test_flir_files_that_are_cut_off_too_large_or_sequences():
    records = fff(counts(CELSIUS))
    with pytest.raises(UnusableSample, match="cut off"):
        read(saved(records[:-9], "a.fff"), IMAGE)
    with pytest.raises(UnusableSample, match="24 × 32 pixels"):
        read(saved(records, "a.jpg"), IMAGE, most_values=500)
    sequence = saved(records + fff(counts(CELSIUS + 5)), "a.seq")
    assert read(sequence, Data(select="2")).values.min() == pytest.approx(25, abs=0.01)
    lowest = [frame.values.min() for frame in read(sequence, IMAGE).frames()]
    assert lowest == pytest.approx([20, 25], abs=0.01)


def test_a_dji_camera_with_flirs_records_is_read():
    exif = Image.Exif()
    exif[0x010F] = "DJI"
    records = b"FLIR\0\1\0\0" + fff(counts(CELSIUS), "<", "<")
    extra = b"\xff\xe3\0\4ab\xff\xe1" + struct.pack(">H", len(records) + 2) + records
    Image.new("RGB", (32, 24)).save("a.jpg", exif=exif, extra=extra)
    np.testing.assert_allclose(read(Path("a.jpg"), IMAGE).values[..., 0], CELSIUS, atol=0.01)


@pytest.mark.parametrize(
    ("name", "maker"), [("a.csq", "CSQ"), ("a.IS2", "Fluke"), ("a.bmt", "Testo"), ("a.irb", "InfraTec")]
)
@pytest.mark.parametrize("kind", ["image", None])
def test_a_closed_format_is_refused_by_name(name, maker, kind):
    Image.new("RGB", (32, 24)).save(name, "BMP")  # as Testo's files start
    with pytest.raises(UnusableSample, match=f"{maker}.*Export them as TIFF or CSV"):
        read(Path(name), Data(kind=kind))


@pytest.mark.parametrize("form", ["fff", "png", "seq", "jpg", "csv"])
def test_a_damaged_file_gives_frames_or_one_clear_error(form):
    rng, raw = random.Random(0), counts(CELSIUS)[:8, :8]
    whole = fff(raw, png=np.copy if form == "png" else None) * (2 if form == "seq" else 1)
    if form == "csv":
        matrix = "".join(",".join(map(str, row)) + "\n" for row in raw)
        whole = f"Unit: 0.01 K\nHeight=8\nFrame rate: 9\nFrame 1\n{matrix}\nFrame 2\n{matrix}".encode()
    pieces = [b"\0", b"\xff", b"\x7f\xff\xff\xff", bytes(4), b"FFF\0", b"\n", b",", b"9" * 40, "°F²".encode()]
    outcomes = set()
    tracemalloc.start()
    for _ in range(150):
        damaged = bytearray(whole)
        for _ in range(rng.randint(1, 4)):
            at, piece = rng.randrange(rng.choice([260, len(whole)])), rng.choice(pieces)
            damaged[at : at + rng.choice([len(piece)] * 8 + [0, 9999])] = piece
        try:
            sample = read(saved(bytes(damaged), f"a.{form}"), IMAGE)
            frames = sample.frames() if isinstance(sample, FrameSequence) else [sample]
            outcomes.add(all(np.isfinite(frame.values).all() for frame in frames))
        except UnusableSample as error:
            assert "cannot be read as a" not in str(error), damaged
            outcomes.add("refused")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcomes == {True, "refused"}
    assert peak < 2**26
