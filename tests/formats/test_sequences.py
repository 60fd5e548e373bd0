"""Simulated frames, in the layouts that cameras' programs export."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile

from faultwise import InputError
from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.reading import inspect_file, read

IMAGE = Data(kind="image")
SCENE = 20 + np.hypot(*np.mgrid[:16, :24]) + np.random.default_rng(0).normal(0, 0.1, (16, 24))
FRAMES = np.array([SCENE + 5 * number for number in range(3)]).round(2)
COLUMNS = ",".join(map(str, range(1, 25)))


def rows(matrix, label=lambda row: ""):
    return "".join(f"{label(row)}{','.join(f'{v:.2f}' for v in line)}\n" for row, line in enumerate(matrix))


LAYOUTS = {  # the header, and frame n
    "label in the first row": (
        "File:,a.seq\n\n",
        lambda n, f: rows(f, lambda r: "," if r else f"Frame {n},"),
    ),
    "word in the first row": ("", lambda n, f: rows(f, lambda r: "," if r else "Shot,")),
    "label in every row": ("", lambda n, f: rows(f, lambda r: f"Frame {n},")),
    "number in the first row": ("", lambda n, f: rows(f, lambda r: "," if r else f"10:00:0{n},")),
    "title": ("", lambda n, f: f"Frame {n}\nTime = 0.{n} s\n\n{rows(f)}"),
    "comment": ("", lambda n, f: f"{rows(f)}# next\n"),
    "empty row": ("", lambda n, f: f"{rows(f)},,,\n"),
    "column numbers": ("", lambda n, f: f",{COLUMNS}\n{rows(f, lambda r: f'{r + 1},')}"),
    "row numbers": ("", lambda n, f: rows(f, lambda r: f"{r},")),
    "frame column": ("frame,row," + "x," * 23 + "x\n", lambda n, f: rows(f, lambda r: f"{n},{r},")),
    "frame column and column numbers": (f"Frame,{COLUMNS}\n", lambda n, f: rows(f, lambda r: f"{n},")),
    "stated height": ("ImageWidth=24\nImageHeight=16\n", lambda n, f: rows(f)),
}


def saved(text, encoding="utf-8", name="a.csv"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def values(sequence):
    return [frame.values[..., 0] for frame in sequence.frames()]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["plain", "utf-8-sig", "utf-16", "utf-16-be"])
def test_frames_in_one_table_are_kept_apart(layout, form):
    header, block = LAYOUTS[layout]
    text = header + "".join(block(number, frame) for number, frame in enumerate(FRAMES, 1))
    if form != "plain":
        text = text.replace(",", ";" if "sig" in form else "\t").replace(".", ",").replace("\n", "\r\n")
    path = saved(text, form.replace("plain", "ascii"))
    np.testing.assert_allclose(values(read(path, IMAGE)), FRAMES, atol=1e-4)
    np.testing.assert_allclose(read(path, Data(select="2")).values[..., 0], FRAMES[1], atol=1e-4)


def test_stray_empty_rows_and_a_summary_make_no_frames():
    text = f"{rows(SCENE[:5])}\n{rows(SCENE[5:])}\nMean,1\n"
    for path in (saved(text), saved(rows(SCENE).replace("\n", "\r\r\n"), name="b.csv")):
        np.testing.assert_allclose(read(path, IMAGE).values[..., 0], SCENE, atol=0.01)


def test_a_frame_that_is_cut_off_is_named():
    path = saved("\n".join([rows(SCENE), rows(SCENE), rows(SCENE[:9])]))
    with pytest.raises(InputError, match="frame 3: it has 24×9 pixels"):
        inspect_file(path, IMAGE)


def stack(name, frames):
    if name == "a.tif":
        tifffile.imwrite(name, frames, imagej=True, metadata={"axes": "TYX", "finterval": 0.04})
    elif name == "a.npy":
        np.save(name, frames)
    else:
        saved("Frame rate: 25 Hz\n" + "\n".join(map(rows, frames)), name=name)
    return Path(name)


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.csv"])
def test_a_sequence_is_scaled_cut_and_repaired_frame_by_frame(name):
    counts = (100 * FRAMES).round().astype(np.uint16)
    counts[1, 8, 8] = 0
    path, settings = stack(name, counts), Data(scale=0.01, region="2,4,12,8")
    sequence = read(path, settings, most_values=16 * 24)
    assert (len(sequence), sequence.height, sequence.width, sequence.unit) == (3, 8, 12, "°C")
    np.testing.assert_allclose(values(sequence), FRAMES[:, 4:12, 2:14], atol=0.3)
    facts = inspect_file(path, settings)
    assert (facts["frames"], facts["repaired_pixels"]) == (3, 1)
    assert facts["rate_hz"] == (None if name == "a.npy" else 25)
    with pytest.raises(UnusableSample, match="from 1 to 3"):
        read(path, Data(select="4"))


@pytest.mark.parametrize("name", ["a.tif", "a.npy"])
def test_only_one_frame_is_in_memory(name):
    frames = np.ones((100, 128, 160), np.float32)
    path = stack(name, frames)
    tracemalloc.start()
    total = sum(frame.values.sum() for frame in read(path, IMAGE).frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == frames.size
    assert peak < frames.nbytes / 5


def test_an_array_in_memory_is_a_sequence_too():
    np.testing.assert_allclose(values(read(FRAMES, IMAGE)), FRAMES, atol=1e-4)


STATED = {
    "F": "Temperature unit: °F|TempUnit=F|Units,degF|# deg. F|Fahrenheit|T [ºF]|Temp (F)|℉|Frame 1 [°F]|"
    "temp_f|Refl. temp.:,68.0 °F|Ambient: 20 °C\nUnit: °F|Values in degrees F",
    "K": "Unit: K|Einheit;Kelvin|Temperature [K]|T (°K)|<Unit>K</Unit>|All values in K|K|Camera,Unit\nA,K|"
    "Unit: K, Ambient: 20 °C|Units = Temperature (K)|Reflected: 293.15 K|Temperature scale: K",
    "C": "Unit: °C\nAmbient: 68 °F|Operator: Kelvin Jones|File:,F:\\kelvin\\a.seq|NETD: 0.05 K|Panel 7F|"
    "Reflected (K): 293.15|Part,K|Lens: f/1.2|Accuracy: 2 K|Unit: Furnace 2|Range: -4 °F to 248 °F\nUnit: C",
    "cK": "Unit: 0.01 K|Unit: centikelvin|Unit: K*100|Unit: 1/100 K",
}
IN_UNIT = {"C": SCENE, "F": SCENE * 1.8 + 32, "K": SCENE + 273.15, "cK": 100 * (SCENE + 273.15)}


@pytest.mark.parametrize(("unit", "line"), [(u, line) for u in STATED for line in STATED[u].split("|")])
def test_a_stated_unit_becomes_celsius(unit, line):
    for text in (f"{line}\n{rows(IN_UNIT[unit])}", f"{rows(IN_UNIT[unit])}\n{line}\n"):
        np.testing.assert_allclose(read(saved(text, name="a.dat"), IMAGE).values[..., 0], SCENE, atol=0.01)


def test_a_unit_holds_for_every_frame_and_leaves_dead_pixels_dead():
    kelvins = FRAMES + 273.15
    kelvins[1, 8, 8] = -9999
    path = saved(f"K,{COLUMNS}\n" + "\n".join(rows(one, lambda r: f"{r + 1},") for one in kelvins))
    np.testing.assert_allclose(values(read(path, Data())), FRAMES, atol=0.3)


def test_a_setting_is_not_applied_on_top_of_a_stated_unit():
    path = saved(f"Unit: K\n{rows(SCENE + 273.15)}")
    for settings in (Data(), Data(offset=-273.15)):
        np.testing.assert_allclose(read(path, settings).values[..., 0], SCENE, atol=0.01)


def test_a_float_tiff_may_state_its_unit_and_two_units_are_refused():
    tifffile.imwrite("a.tif", IN_UNIT["K"], description="unit=K")
    np.testing.assert_allclose(read(Path("a.tif"), IMAGE).values[..., 0], SCENE, atol=0.01)
    with pytest.raises(UnusableSample, match="kelvin and °F"):
        read(saved(f"Unit: °F\nTemperature [K]\n{rows(SCENE)}"), IMAGE)
