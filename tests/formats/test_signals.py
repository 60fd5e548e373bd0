from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from faultwise import InputError
from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.delimited import read_block
from faultwise.formats.logs import Span
from faultwise.formats.reading import infer_kind, read

SIGNAL = Data(kind="signal")
VALUES = np.random.default_rng(0).normal(0, 3, (2, 60)).round(3)
TABLE = pd.DataFrame({"time_s": np.arange(60) / 50, "torque": VALUES[0], "angle": VALUES[1]})
STAMPS = pd.Timestamp("2024-01-12 23:59:59.5") + pd.to_timedelta(TABLE.time_s, "s")
CLEAN, SENSORS = TABLE.to_csv(index=False), TABLE[["torque", "angle"]]


def with_time(name, column, **options):
    return pd.concat([pd.Series(column, name=name), SENSORS], axis=1).to_csv(index=False, **options)


def sequence():
    rows = "".join(f"{i},{a},{b},\n" for i, (a, b) in enumerate(VALUES.T))
    return f"X,torque,angle,Start,Increment,\nSequence,Volt,Volt,-3e-7,2e-2\n{rows}"


def labview():
    head = "LabVIEW Measurement\t\nSamples\t60\t60\t\nDelta_X\t2,0E-2\t2,0E-2\t\n***End_of_Header***\t\t\t\n"
    rows = "".join(f"\t{a}\t{b}\n".replace(".", ",") for a, b in VALUES.T)
    return f"{head}X_Value\ttorque\tangle\tComment\n{rows}"


FORMS = {
    "clean": CLEAN,
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "spaces": TABLE.to_string(index=False),
    "pipes": TABLE.to_csv(index=False, sep="|"),
    "preamble and footer": f'Rig 4\n"Points =",60,\n"Scale =",0.1,2\n\n{CLEAN}Total,1,2\n',
    "units row": with_time("Time", TABLE.time_s * 1000).replace("\n", "\nms,Nm,deg\n", 1),
    "trailing separators": CLEAN.replace("\n", ",\r\n"),
    "wide digits": CLEAN.replace("0.0,", "\uff10\uff0e\uff10,", 1),
    "dates and a total": with_time("when", STAMPS) + "Total,1,2\n",
    "index and time": TABLE.to_csv(),
    "time last": TABLE[["torque", "angle", "time_s"]].to_csv(index=False),
    "milliseconds": with_time("Time (ms)", np.arange(60) * 20),
    "unix milliseconds": with_time("timestamp", 1_700_000_000_000 + np.arange(60) * 20),
    "iso dates": with_time("when", STAMPS),
    "day first, past midnight": with_time("Zeit", STAMPS.dt.strftime("%d.%m.%Y %H:%M:%S.%f"), sep=";"),
    "time of day": with_time("Time", STAMPS.dt.strftime("%H:%M:%S.%f")),
    "newest first": TABLE[::-1].to_csv(index=False),
    "stated rate": "# Sample rate: 0.05 kHz\n" + SENSORS.to_csv(index=False),
    "label column": TABLE.assign(label=1, note="fine").to_csv(index=False),
    "sequence": sequence(),
    "labview": labview(),
}


def reading(text, settings=SIGNAL):
    Path("a.csv").write_text(text, encoding="utf-8", newline="")
    return read(Path("a.csv"), settings)


@pytest.mark.parametrize("form", FORMS)
def test_a_recording_reads_the_same_however_it_was_saved(form):
    recording = reading(FORMS[form])
    assert (recording.names, recording.rate_hz) == (["torque", "angle"], pytest.approx(50, rel=1e-3))
    np.testing.assert_allclose(recording.values, VALUES, atol=1e-6)


def test_without_a_header_only_an_even_ramp_is_time():
    assert reading(TABLE.to_csv(index=False, header=False)).rate_hz == 50
    for text in (SENSORS.to_csv(header=False), SENSORS.to_csv(header=False, index=False)):
        recording = reading(text)
        assert (recording.values.shape, recording.rate_hz, recording.names) == ((2, 60), None, None)


def test_an_axis_named_x_and_a_rising_angle_are_channels():
    table = pd.DataFrame({"x": VALUES[0], "angle": np.arange(60) * 2.5, "T": VALUES[1]})
    assert reading(table.to_csv(index=False)).names == ["x", "angle", "T"]


def test_rounded_time_stamps_are_no_gaps():
    recording = reading(with_time("time", (np.arange(60) * 0.0012).round(3)))
    assert (recording.filled, recording.rate_hz) == (0, pytest.approx(833, rel=0.01))


def test_short_gaps_are_bridged_and_long_ones_refused():
    holed = TABLE.drop(index=[20, 21])
    holed.loc[40, "torque"] = np.nan
    recording = reading(holed.to_csv(index=False))
    assert (recording.values.shape, recording.rate_hz, recording.filled) == ((2, 60), 50, 3 / 60)
    assert recording.values[0, 40] == pytest.approx(VALUES[0, [39, 41]].mean(), abs=1e-6)
    with pytest.raises(UnusableSample, match="40 of 60 samples are missing"):
        reading(TABLE.drop(index=range(10, 50)).to_csv(index=False))


def test_a_mistake_is_named_with_its_line():
    with pytest.raises(UnusableSample, match=r"line 12: `1\.2x` is not a number"):
        reading(CLEAN.replace(f",{VALUES[0, 10]},", ",1.2x,"))


def test_a_mistake_in_the_first_row_is_no_preamble_and_units_in_cells_are_no_text():
    with pytest.raises(UnusableSample, match=r"line 2: `ca 0\.0` is not a number"):
        reading(CLEAN.replace("0.0,", "ca 0.0,", 1))
    with pytest.raises(UnusableSample, match="carry their unit"):
        reading(TABLE.assign(angle=[f"{value} deg" for value in VALUES[1]]).to_csv(index=False))


def test_an_ambiguous_comma_is_asked_about():
    text = "".join(f"{i % 7 + 1},{i % 9 + 1}\n" for i in range(20))
    with pytest.raises(UnusableSample, match=r"data\.decimal"):
        reading(text)
    shapes = [reading(text, Data(kind="signal", decimal=mark)).values.shape for mark in ("comma", "point")]
    assert shapes == [(1, 20), (2, 20)]


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_audio_has_one_scale_at_any_bit_depth(subtype):
    soundfile.write("a.wav", VALUES.T / 20, 8000, subtype)
    recording = read(Path("a.wav"), SIGNAL)
    assert recording.rate_hz == 8000
    np.testing.assert_allclose(recording.values, VALUES / 20, atol=1e-4)


def test_arrays_read_either_way_round_and_never_unpickle():
    for array in (VALUES, VALUES.T):
        np.save("a.npy", array)
        np.testing.assert_allclose(read(Path("a.npy"), SIGNAL).values, VALUES, atol=1e-6)
    np.save("a.npy", np.array([{}] * 9), allow_pickle=True)
    with pytest.raises(UnusableSample):
        read(Path("a.npy"), SIGNAL)


def test_the_kind_is_inferred_or_asked_for():
    def kind(array):
        np.savetxt("a.csv", array, delimiter=",")
        return infer_kind([Path("a.csv")], Data())

    assert (kind(VALUES.T), kind(np.hypot(*np.mgrid[-9:15, -9:23]))) == ("signal", "image")
    with pytest.raises(InputError, match=r"data\.kind"):
        kind(np.random.default_rng(0).normal(size=(40, 30)))


SECONDS = 14 * 3600 + 59 * 60 + 59.5 + np.arange(60) / 50
SPLIT = {"Hour": SECONDS // 3600, "Minute": SECONDS // 60 % 60, "Second": SECONDS % 60}
MICRO = SPLIT | {"Second": SECONDS % 60 // 1, "Microsecond": (SECONDS % 1 * 1e6).round()}
UNEVEN = np.arange(60) / 50 + np.r_[0, np.random.default_rng(0).uniform(-0.004, 0.004, 58), 0]
NEW_YEAR = pd.Series(pd.date_range("2023-12-31 23:59:59.5", periods=60, freq="20ms")).dt
DATED = {part: getattr(NEW_YEAR, part) for part in ("year", "month", "day", "hour", "minute", "second")}
CLOCKS = {
    "split": SPLIT,
    "split with a fraction": MICRO,
    "split with a date": DATED | {"ms": NEW_YEAR.microsecond // 1000},
    "seconds and nanoseconds": {
        "stamp.secs": 1.7e9 + SECONDS // 1,
        "stamp.nsecs": (SECONDS % 1 * 1e9).round(),
    },
    "epoch": {"logged": 1.7e12 + np.arange(60) * 20},
    "two units": {"time_s": TABLE.time_s, "time_ms": TABLE.time_s * 1000},
    "with counters": {"time": SECONDS, "loop counter": (230 + np.arange(60)) % 256, "ticks": UNEVEN * 32768},
    "with its start": {"time": SECONDS, "Timestamp": 1.7e9, "hour": 14},
} | {
    name: {name: UNEVEN}
    for name in ("tout", "X_Value", "t", "t [s]", "SimTime", "runtime", "PLC time", "时间")
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_clock_is_never_a_channel(clock, position):
    parts = [SENSORS.iloc[:, :position], pd.DataFrame(CLOCKS[clock]), SENSORS.iloc[:, position:]]
    recording = reading(pd.concat(parts, axis=1).to_csv(index=False))
    assert (recording.names, recording.rate_hz) == (["torque", "angle"], pytest.approx(50, rel=1e-3))
    np.testing.assert_allclose(recording.values, VALUES, atol=1e-6)


@pytest.mark.parametrize("clock", ["split", "split with a fraction", "split with a date", "epoch"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_clock_is_known_without_a_header(clock, order):
    table = pd.concat([pd.DataFrame(CLOCKS[clock]), SENSORS][::order], axis=1)
    recording = reading(table.to_csv(index=False, header=False))
    assert (recording.names, recording.rate_hz) == (None, pytest.approx(50, rel=1e-3))
    np.testing.assert_allclose(recording.values, VALUES, atol=1e-6)


def test_sensors_that_are_named_like_clocks_stay():
    rising = np.cumsum(abs(VALUES[0]))
    sensors = {"cycle time": 3 + VALUES[0], "hold time": 2.5, "T": rising, "s": rising, "step": rising // 50}
    sensors |= {"encoder count": rising.round(), "h": 4}
    assert reading(TABLE.assign(**sensors).to_csv(index=False)).names == ["torque", "angle", *sensors]


@pytest.mark.parametrize("blank", [range(6), range(54, 60), [0, 1, 2, 57, 58, 59]])
@pytest.mark.parametrize("mark", ["", "NaN"])
def test_blank_ends_count_as_missing(blank, mark):
    holed = SENSORS.drop(index=blank).reindex(range(60))
    texts = [holed.set_axis(times).to_csv(na_rep=mark) + "\n\n" for times in (TABLE.time_s, STAMPS)]
    texts += [holed.to_csv(index=False, na_rep="NaN")]
    timed = TABLE.drop(index=blank).reindex(range(60))
    for recording in [*map(reading, texts), read(holed.to_numpy(), SIGNAL), read(timed, SIGNAL)]:
        assert recording.filled == pytest.approx(0.1)
        np.testing.assert_allclose(recording.values, holed.dropna().T, atol=1e-6)
    assert reading(CLEAN + ",,\n\n\n").filled == 0


TABLES = {
    "time column": TABLE,
    "time index": TABLE.set_index("time_s"),
    "dates": SENSORS.set_axis(pd.DatetimeIndex(STAMPS.to_numpy(), tz="Europe/Berlin")),
    "durations": SENSORS.set_axis(pd.to_timedelta(TABLE.time_s.to_numpy(), "s")),
    "nullable, with text": TABLE.assign(note="fine", label=1).convert_dtypes().set_axis(range(90, 30, -1)),
}


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize("settings", [SIGNAL, Data()])
def test_a_dataframe_reads_as_its_file_would(form, settings):
    recording = read(TABLES[form], settings)
    assert (recording.names, recording.rate_hz) == (["torque", "angle"], pytest.approx(50, rel=1e-3))
    np.testing.assert_allclose(recording.values, VALUES, atol=1e-6)


def test_a_series_keeps_its_name_and_a_bare_dataframe_is_an_array():
    recording = read(TABLES["dates"].angle, SIGNAL)
    assert (recording.names, recording.rate_hz) == (["angle"], pytest.approx(50, rel=1e-3))
    assert read(pd.DataFrame(VALUES), SIGNAL).values.shape == (2, 60)
    assert read(pd.DataFrame(VALUES.reshape(10, 12)), Data(kind="image")).values.shape == (10, 12, 1)


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "FLAC"])
def test_audio_that_is_cut_short_is_unusable(container):
    soundfile.write("a.wav", np.tile(VALUES.T / 20, (200, 1)), 8000, format=container)
    assert read(Path("a.wav"), SIGNAL).values.shape == (2, 12_000)
    Path("a.wav").write_bytes(Path("a.wav").read_bytes()[:-400])
    with pytest.raises(UnusableSample, match=None if container == "FLAC" else "cut off"):
        read(Path("a.wav"), SIGNAL)


def test_a_long_log_is_parsed_once_for_all_threads(monkeypatch):
    values = np.random.default_rng(0).normal(size=(40_000, 2)).round(3)
    table = pd.DataFrame(values, columns=["torque", "angle"]).assign(clamped=values[:, 0] > 0)
    table.to_csv("log.csv", index=False)
    parsed = []
    monkeypatch.setattr(
        "faultwise.formats.signal_files.read_block", lambda *given: parsed.append(1) or read_block(*given)
    )
    spans = [Span(Path("log.csv"), start, start + 5000) for start in range(0, len(table), 5000)]
    with ThreadPoolExecutor(8) as pool:
        found = np.hstack(list(pool.map(lambda span: read(span, SIGNAL).values, spans)))
    np.testing.assert_array_equal(found.T, table.to_numpy(np.float32))
    assert len(parsed) == 1


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", "."), (" ", ".")])
@pytest.mark.parametrize("shift", [0, -5, -3000, 6])
def test_brackets_are_a_minus_as_in_a_spreadsheets_accounting_format(separator, decimal, shift):
    values = VALUES + shift
    values[:, [0, -1]] = -0.01  # which must not pass for a row of units, or a footer

    def cell(value):
        text = f"{abs(value):,.3f}".translate(str.maketrans(",.", ",." if decimal == "." else ".,"))
        text = f"({text})" if value < 0 else f"{text} "
        return f'"{text}"' if separator == "," and "," in text else text

    rows = [separator.join(map(cell, row)) for row in values.T]
    Path("a.csv").write_text("\r\n".join([f"torque(1){separator}angle", *rows]))
    recording = read(Path("a.csv"), SIGNAL)
    np.testing.assert_allclose(recording.values, values, rtol=1e-6)
    assert len(recording.channels) == 2
