import struct
import zlib
from decimal import Decimal
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
from nptdms import ChannelObject, TdmsWriter
from PIL import Image
from scipy.io import savemat

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.reading import inspect_file, read

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 50))
FRAME = (20 + np.hypot(*np.mgrid[:12, :16]) + RNG.random((12, 16))).round(2)
IMAGE, SIGNAL = Data(kind="image"), Data(kind="signal")


def tdms(path, **properties):
    with TdmsWriter(path) as file:
        file.write_segment(
            [ChannelObject("rig", n, v, {"wf_increment": 0.01} | properties) for n, v in (("a", A), ("b", B))]
        )


REFERENCE = np.array([0xDD000000, 2, 1, 1, 1, 1, 1, 1], np.uint32)


def matlab_5_objects(path, variables):
    """As MATLAB saves them: each object is a reference into a last variable that has no name."""

    def element(kind, content):
        return struct.pack("<2I", kind, len(content)) + content + bytes(-len(content) % 8)

    def array(kind, *parts):
        return element(14, element(6, struct.pack("<2I", kind, 0)) + b"".join(parts))

    def vector(kind, storage, values):
        return array(
            kind,
            element(5, struct.pack("<2i", len(values), 1)),
            element(1, b""),
            element(storage, bytes(values)),
        )

    savemat(path, variables)
    with Path(path).open("ab") as file:
        for kind in (b"string", b"table"):
            file.write(
                array(
                    17,
                    *(element(1, text) for text in (b"my" + kind, b"MCOS", kind)),
                    vector(13, 6, REFERENCE),
                )
            )
        file.write(vector(9, 2, np.arange(200, dtype=np.uint8)))


def matlab_73(path, objects=False, numbers=True):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in {"a": A[None], "b": B[None], "Fs": [[100.0]]}.items() if numbers else ():
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
        if objects:
            file.create_dataset("log", data=REFERENCE[None]).attrs["MATLAB_class"] = np.bytes_("table")
            file["#subsystem#/MCOS"] = np.arange(200, dtype=np.uint8)
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/a"], file["run/b"], file["run/rpm"] = A, B, 1500
        file["run"].attrs["sampling_rate"] = 100


TABLE = pd.DataFrame({"time": np.arange(50) / 100, "a": A, "b": B})
WRITERS = {
    "a.tdms": tdms,
    "milliseconds.tdms": lambda path: tdms(path, wf_increment=10.0, wf_xunit_string="ms"),
    "objects.mat": lambda path: matlab_5_objects(path, {"a": A, "b": B, "fs": 100}),
    "new objects.mat": lambda path: matlab_73(path, objects=True),
    "numbered.mat": lambda path: savemat(
        path, {"X097_a": A[:, None], "X097_b": B, "X097RPM": 1797, "fs": 100}
    ),
    "struct.mat": lambda path: savemat(
        path, {"rig": {"a": A, "b": B, "sr": 100, "load": [1, 2], "by": "me"}}
    ),
    "new.mat": matlab_73,
    "a.h5": hdf5,
    "a.npz": lambda path: np.savez(path, t=TABLE.time, a=A, b=B),
    "a.parquet": TABLE.assign(time=pd.date_range("2024", periods=50, freq="10ms")).to_parquet,
    "a.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_recording(name):
    WRITERS[name](name)
    recording = read(Path(name), SIGNAL)
    assert (recording.names, recording.rate_hz) == (["a", "b"], pytest.approx(100, rel=1e-4))
    np.testing.assert_allclose(recording.values, [A, B], atol=1e-6)


def test_matlab_objects_are_named_and_never_read_as_a_recording():
    matlab_5_objects("old.mat", {"fs": 100})
    matlab_73("new.mat", objects=True, numbers=False)
    for name in ("old.mat", "new.mat"):
        with pytest.raises(UnusableSample, match=r"MATLAB.*table.*plain arrays"):
            read(Path(name), SIGNAL)


def test_decimals_and_flags_with_gaps_in_parquet_are_channels():
    flags = pd.array([True, None, True] + [False] * 47, "boolean")
    pd.DataFrame({"a": [Decimal(f"{value:.4f}") for value in A], "open": flags}).to_parquet("a.parquet")
    recording = read(Path("a.parquet"), SIGNAL)
    np.testing.assert_allclose(recording.values, [A, np.arange(50) < 3], atol=1e-4)


def test_several_candidates_are_listed_and_can_be_chosen():
    savemat("a.mat", {"fast": A, "slow": B[:20]})
    with pytest.raises(UnusableSample, match=r"fast \(50\), slow \(20\).*data\.select"):
        read(Path("a.mat"), SIGNAL)
    assert read(Path("a.mat"), Data(kind="signal", select="SL*")).values.shape == (1, 20)


MATRICES = {
    "a.csv": lambda table, path: table.to_csv(path, header=False, index=False, encoding="utf-8-sig"),
    "german.txt": lambda table, path: table.to_csv(path, header=False, index=False, sep=";", decimal=","),
    "numbered.csv": lambda table, path: table.to_csv(path),
    "titled.csv": lambda table, path: Path(path).write_text(
        "File:,IR_1.jpg\nEmissivity:,0.95\n\nFrame 1" + table.set_axis([""] * 12).to_csv(header=False)
    ),
    "a.xlsx": lambda table, path: table.to_excel(path, header=False, index=False),
    "a.npy": lambda table, path: np.save(path, table.to_numpy()),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_temperature_matrix_reads_the_same_however_it_was_saved(name):
    MATRICES[name](pd.DataFrame(FRAME), name)
    frame = read(Path(name), IMAGE)
    assert frame.form == "float °C"
    np.testing.assert_allclose(frame.values[..., 0], FRAME, atol=1e-5)


def test_a_matrix_that_is_cut_off_is_unusable():
    Path("a.csv").write_text(pd.DataFrame(FRAME).to_csv(header=False, index=False)[:-20])
    with pytest.raises(UnusableSample, match="cut off"):
        read(Path("a.csv"), IMAGE)


def test_faulty_pixels_are_repaired_and_real_extremes_are_kept():
    smooth = np.add.outer(np.arange(20.0), np.arange(20.0)) + 7000
    faulty = smooth.copy()
    faulty[3, 3], faulty[6, 15], faulty[9, 4] = np.nan, 0, 65535
    faulty[13:17, 13:17] = smooth[13:17, 13:17] = 65535
    np.testing.assert_allclose(read(faulty, IMAGE).values[..., 0], smooth)
    np.save("a.npy", faulty)
    assert inspect_file(Path("a.npy"), IMAGE)["min"] == 0


def jpeg(segment=b"", **options):
    Image.new("RGB", (16, 12), "red").save("a.jpg", **options)
    raw = Path("a.jpg").read_bytes()
    Path("a.jpg").write_bytes(raw[:2] + segment + raw[2:])
    return Path("a.jpg")


def segment(marker, content):
    return bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content


def test_a_thermal_file_is_never_taken_as_its_palette_picture():
    dji = Image.Exif()
    dji[0x010F] = "DJI"
    with pytest.raises(UnusableSample, match="DJI thermal"):
        read(jpeg(segment(0xE3, bytes(64)), exif=dji), IMAGE)
    assert read(jpeg(exif=dji), IMAGE).form == "8-bit counts"  # an ordinary photograph from a drone
    flir = jpeg(segment(0xE1, b"FLIR\0\1\0\0" + bytes(64)))
    with pytest.raises(UnusableSample):
        read(flir, IMAGE)


def test_a_photograph_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read(jpeg(exif=exif), IMAGE).values.shape == (16, 12, 3)


def test_a_page_of_a_tiff_can_be_chosen():
    cv2.imwritemulti("a.tiff", [FRAME.astype("f4"), FRAME.astype("f4") + 1])
    assert len(read(Path("a.tiff"), IMAGE)) == 2
    assert read(Path("a.tiff"), Data(select="2")).values.min() == pytest.approx(FRAME.min() + 1)


@pytest.mark.parametrize("side", [8_000, 60_000])
def test_a_small_file_that_declares_a_huge_image_is_refused(side):
    raw = bytearray(cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1])
    raw[16:24] = struct.pack(">II", side, side)
    raw[29:33] = struct.pack(">I", zlib.crc32(raw[12:29]))
    Path("a.png").write_bytes(raw)
    with pytest.raises(UnusableSample, match="limit"):
        read(Path("a.png"), IMAGE)


def test_limits_on_samples_and_channels():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (10**10,), "f4", chunks=True)
    for source in (Path("a.h5"), np.zeros((600, 700))):
        with pytest.raises(UnusableSample, match="limit"):
            read(source, SIGNAL)
