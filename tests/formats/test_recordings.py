"""Recordings as rigs write them, each against the values that went into the file."""

import json
import threading
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from faultwise import InputError
from faultwise.config.schema import Data
from faultwise.config.sources import configure
from faultwise.errors import UnusableSample
from faultwise.formats.json_curves import is_curve
from faultwise.formats.reading import read

RNG = np.random.default_rng(0)
A, B = VALUES = RNG.normal(size=(2, 150)).round(4)
TIME = np.arange(150) / 500
NAMES = ["torque", "angle"]
THIRDS = [slice(0, 50), slice(50, 100), slice(100, 150)]


def lines(*columns, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def lvm(times, parts=THIRDS, step=0.002):
    head = f"\t\nChannels\t2\nX0\t0\t0\nDelta_X\t{step}\t{step}\n***End_of_Header***\n"
    head += "X_Value\ttorque\tangle\tComment\n"
    segments = (head + lines(times[part], A[part], B[part]) for part in parts)
    return "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n" + "".join(segments)


def side(source):
    settings = ["Record Length,150,Points", "Sample Interval,2e-3,s", ",,", f"Source,{source},", "Note,,"]
    return settings + [",,"] * 145


def steps(times):
    graphs = [{"time values": times[part], "torque": A[part], "angle": B[part]} for part in THIRDS]
    return {"result": "OK", "steps": [{"name": f"step {n}", "graph": one} for n, one in enumerate(graphs)]}


def dumps(content):
    return json.dumps(content, default=np.ndarray.tolist)


AGAIN = np.tile(TIME[:50], 3)
CURVES = {
    "steps": steps(TIME),
    "steps whose clock starts again": steps(AGAIN),
    "lists": {"name": "part 7", "time_ms": TIME * 1000, "torque": A, "angle": B},
    "quoted numbers": {"sampleRate": "500", "torque": A.astype(str), "angle": B.astype(str)},
    "records": [{"t": t, "torque": a, "angle": b} for t, a, b in zip(TIME, A, B, strict=True)],
    "dated records": [
        {"timestamp": f"2024-01-02T10:00:{t:06.3f}", "values": {"torque": a, "angle": b}}
        for t, a, b in zip(TIME, A, B, strict=True)
    ],
    "channels": {"dt_ms": 2, "channels": [{"name": "torque", "values": A}, {"name": "angle", "values": B}]},
    "channels with times": [{"name": n, "time": TIME, "data": v} for n, v in zip(NAMES, VALUES, strict=True)],
    "units": {"time": {"unit": "ms", "values": TIME * 1000}, "torque": {"values": A}, "angle": {"values": B}},
    "rows": {"columns": ["time", *NAMES], "data": np.c_[TIME, A, B]},
}
TEXTS = {name: dumps(curve) for name, curve in CURVES.items()} | {
    "segments": lvm(TIME),
    "segments from 0": lvm(AGAIN),
    "segments after pauses": lvm(AGAIN + np.repeat([0, 5, 10], 50)),
    "segments without times": lvm([""] * 150),
    "segments with commas": lvm(TIME).replace("\t", ","),
    "segments with decimal commas": lvm(TIME).replace(".", ","),
    "a segment a sample": lvm(TIME, [slice(at, at + 1) for at in range(150)], step=1),
    "names over units and settings": "Rig 4\ntorque\tangle\nNm\tdeg\ndt =2 ms\tdt =2 ms\noff\tlow\n"
    + lines(A, B),
    "names over settings": "torque\tangle\ndt = 2 ms\tdt = 2 ms\noff\toff\n" + lines(A, B),
    "numbered names": "Time  1 - default sample rate CH=1\ttorque CH=2\tangle CH=3\ns\tNm\tdeg\n"
    + "T0 =1\tT0 =1\tT0 =1\n"
    + lines(TIME, A, B),
    "labelled rows": "Model\tX\nName\ttorque\tangle\nUnit\tNm\tdeg\nRange\t10V\t5V\nMode\tAC\tDC\n"
    + lines(TIME, A, B),
    "names over comments": "time\ttorque\tangle\nComment: none\n[DATA]\n" + lines(TIME, A, B),
    "names under settings": "Name\tX\tY\nVertical Units\tV\tV\nMode\ta\tb\ntime\ttorque\tangle\n"
    + lines(TIME, A, B),
    "time known by its unit": "Source\ttorque\tangle\nSecond\tVolt\tVolt\n" + lines(TIME, A, B),
    "settings beside two traces": lines(side("torque"), TIME, A, side("angle"), TIME, B, separator=","),
    "settings on the right": "time,torque,angle,,Setting,Value\n"
    + lines(TIME, A, B, separator=",").replace("\n", ",,Record Length,150\n", 1),
    "a row a channel": lines(*np.c_[["time", *NAMES], [TIME, A, B]].T, separator=";"),
}


def signal(name, **settings):
    return read(Path(name), Data(kind="signal", **settings))


def check(recording, names=NAMES):
    assert sorted(recording.channels) == sorted(names)
    assert recording.rate_hz == pytest.approx(500, rel=1e-3)
    np.testing.assert_allclose(
        recording.values[list(map(recording.channels.index, names))], VALUES, atol=1e-6
    )


@pytest.mark.parametrize("name", ["a.dat", "a"])
@pytest.mark.parametrize("form", TEXTS)
def test_text_gives_its_names_rate_and_values(form, name):
    Path(name).write_text(TEXTS[form])
    check(signal(name))


def test_samples_that_a_loop_timed_are_all_kept():
    times = np.cumsum(RNG.uniform(0.02, 0.08, 150))
    Path("a.lvm").write_text(lvm(times, [slice(150)], step=1))
    recording = signal("a.lvm")
    np.testing.assert_allclose(recording.values, VALUES, atol=1e-6)
    assert recording.rate_hz == pytest.approx(149 / np.ptp(times))


def test_segments_at_two_rates_are_refused():
    Path("a.lvm").write_text(lvm(TIME).replace("0.002\t0.002", "0.004\t0.004", 1))
    with pytest.raises(UnusableSample, match="another rate"):
        signal("a.lvm")


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,", " ,", "\t.", " ."])
def test_one_row_is_one_channel(separator, mark):
    long = np.tile(A, 150)
    Path("a.csv").write_text("Rate: 500 Hz\n" + separator.join(map(str, long)).replace(".", mark))
    recording = read(Path("a.csv"), Data())
    np.testing.assert_allclose(recording.values, [long], atol=1e-6)
    assert recording.rate_hz == 500


def test_a_label_before_one_row_is_no_channel_name():
    Path("a.csv").write_text("crack," + ",".join(map(str, A)))
    assert signal("a.csv").names is None


def test_time_after_empty_columns_is_no_channel():
    Path("a.csv").write_text(lines([""] * 150, TIME, A, B, separator=","))
    check(signal("a.csv"), ["channel 1", "channel 2"])


def test_text_in_a_json_curve_is_a_gap_or_an_error():
    Path("a.json").write_text(dumps({"time": TIME, "torque": ["N/A", *A[1:]], "angle": B}))
    assert signal("a.json").filled == pytest.approx(1 / 150)
    Path("a.json").write_text(dumps({"time": TIME, "torque": ["high", *A[1:]], "angle": B}))
    with pytest.raises(UnusableSample, match="`torque`"):
        signal("a.json")


def test_one_row_under_names_is_no_recording():
    Path("a.csv").write_text(",".join("abcdefghij") + "\n" + ",".join(map(str, A[:10])))
    with pytest.raises(UnusableSample):
        signal("a.csv")


def test_the_name_of_a_part_is_no_channel_name():
    Path("a.json").write_text(dumps({"label": "NOK", "time": TIME, "values": A}))
    assert signal("a.json").channels == ["values"]


def test_curves_are_told_from_annotations():
    outline = {"shapes": [{"label": "crack", "points": VALUES.T}]}
    for name, content in (CURVES | {"outline": outline, "note": {"operator": "Kim", "shift": 2}}).items():
        Path("a.json").write_text(dumps(content))
        assert is_curve(Path("a.json")) == (name in CURVES), name


def structs(keys, *entries):
    return np.array(list(entries), [(key, object) for key in keys.split()])


MATLAB = {
    "tout": {"tout": TIME, "torque": A, "angle": B},
    "dSPACE": {"rig": {"X": {"Data": TIME}, "Y": structs("Name Data", ("torque", A), ("angle", B))}},
    "Simulink": {"out": {"time": TIME, "signals": structs("values label", (A, "torque"), (B, "angle"))}},
    "a struct each": {"c1": {"name": "torque", "data": A, "fs": 500}, "c2": {"name": "angle", "data": B}},
    "catman": {"C1_Data": A, "C2_Data": B, "fs": 500}
    | {"C1_Header": {"SignalName": "torque"}, "C2_Header": {"SignalName": "angle"}},
    "a list of names": {"data": VALUES.T, "names": np.array(NAMES, object), "Fs": 500},
}


@pytest.mark.parametrize("form", MATLAB)
def test_matlab_gives_its_names_and_rate(form):
    savemat("a.mat", MATLAB[form])
    check(signal(Path("a.mat").rename("a")))


def test_selecting_a_variable_keeps_its_time():
    savemat("a.mat", MATLAB["tout"])
    recording = signal("a.mat", select="angle")
    assert (recording.names, recording.rate_hz) == (["angle"], 500)


def test_reading_matlab_on_threads_leaves_other_warnings_alone():
    savemat("a.mat", MATLAB["tout"])
    warnings.simplefilter("error", FutureWarning)
    threads = [threading.Thread(target=lambda: [signal("a.mat") for _ in range(10)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        with pytest.raises(FutureWarning):
            warnings.warn("of the caller's", FutureWarning, stacklevel=1)


def test_hdf5_tables():
    with h5py.File("a.h5", "w") as file:
        file["rig/records"] = np.rec.fromarrays([TIME.astype(">f8"), A, B], names=["time", *NAMES])
        file["matrix"] = VALUES[:, :99].T
    check(signal("a.h5", select="rig/records"))
    with h5py.File("b.h5", "w") as file:
        file.create_dataset("matrix", data=VALUES.T).attrs.update(columns=NAMES, fs=500)
    check(signal("b.h5"))
    with h5py.File("c.h5", "w") as file:
        frame = file.create_group("frame")
        frame.attrs["pandas_type"] = "frame"
        frame["axis1"], frame["block0_values"] = np.arange(150), np.c_[TIME, A, B]
        frame["axis0"] = frame["block0_items"] = np.array(["time", *NAMES], "S")
    check(signal("c.h5"))


def test_audio_without_a_suffix():
    soundfile.write("a", VALUES.T, 500, "FLOAT", format="WAV")
    check(signal("a"), ["channel 1", "channel 2"])


@pytest.mark.parametrize(("encoding", "names"), [("gbk", ["扭矩", "角度"]), ("cp1251", ["ток", "угол"])])
def test_a_named_encoding(encoding, names):
    Path("a.csv").write_text("\t".join(["time", *names]) + "\n" + lines(TIME, A, B), encoding)
    check(signal("a.csv", encoding=encoding), names)
    with pytest.raises(UnusableSample, match=r"not text in utf-8.*data\.encoding"):
        signal("a.csv", encoding="utf-8")


def test_an_unknown_encoding_is_refused():
    Path("a.yaml").write_text("data:\n  encoding: chinese-simple\n")
    with pytest.raises(InputError, match="gbk"):
        configure(Path("a.yaml"))


@pytest.mark.parametrize(
    ("name", "start", "said"),
    [
        ("a.txt", b"    -1\r\n    58\r\nhousing\r\n", "UFF"),
        ("a", b"    -1\n    58b     1     2\n", "UFF"),
        ("a.UNV", b"", "UFF"),
        ("a.raw", b"|CF,2,1,1;|CK,1,3,1,1;", "imc"),
        ("a.dat", b"MDF     3.30", "MDF"),
    ],
)
def test_known_formats_are_refused_by_name(name, start, said):
    Path(name).write_bytes(start + lines(A, B).encode())
    with pytest.raises(UnusableSample, match=f"{said}.*Export"):
        signal(name)
