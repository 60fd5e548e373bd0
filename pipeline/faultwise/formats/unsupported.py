"""Formats of recordings that are known and not read, each with what to export in its place."""

import re

from faultwise.errors import UnusableSample

# Name, suffixes, how the file starts, and the way out. A suffix that formats share is left out.
FORMATS = (
    (
        "a Universal File (UFF)",
        ".uff .unv .uff58 .buff",
        rb" *-1 *\r?\n +(15|18|55|58|82|151|164|1858|2411|2412)(b| *\r?\n.*[A-DF-Za-df-z]{3})",
        "Export the time records as CSV, WAV or MATLAB",
    ),
    ("an imc FAMOS file", "", rb"\|CF,\d,\s*\d|\|imc3,", "Export it from FAMOS as CSV or MATLAB"),
    ("an ASAM MDF file", ".mdf .mf4", rb"(MDF {5}|UnFinMF )\d", "Export it as CSV, MATLAB or Parquet"),
    ("a Dewesoft file", ".dxd .dxz .d7d .d7z", rb"MULTI_STREAM_FILE", "Export it as text, MATLAB or TDMS"),
    ("a Gantner UDBF file", ".udbf", rb".{5}UniversalDataBinFile", "Export it as CSV or MATLAB"),
    ("an RPC III file", ".rsp .rpc", rb"FORMAT[\0 ]{26}BINARY", "Export it as CSV or MATLAB"),
    ("an NI TDM file", ".tdm .tdx", rb".{,200}<usi:tdm", "Save it as TDMS"),
    ("a Tektronix waveform", ".isf", rb"..:WFM#\d|:WFMP", "Save it on the oscilloscope as CSV"),
    ("a LeCroy waveform", "", rb"(#\d+)?WAVEDESC", "Save it on the oscilloscope as CSV"),
    ("a Keysight or Rigol waveform", "", rb"[AR]G\d\d..[\0-\x0f]", "Save it on the oscilloscope as CSV"),
    ("an oscilloscope's own WFM or WDF file", ".wfm .wdf .psdata", None, "Save the waveform as CSV"),
    ("compressed audio", ".mp3 .m4a .aac .wma", rb"ID3[\2-\4]", "Record or export it as WAV or FLAC"),
    ("an Excel 97 file (XLS)", "", rb"\xd0\xcf\x11\xe0", "Save it as xlsx or CSV"),
    ("an SQLite database", "", rb"SQLite format 3", "Export each recording as CSV"),
    ("a Python pickle", ".pkl .pickle", None, "Save the values as CSV, NPZ or Parquet"),
    ("a compressed archive", ".gz .zip .7z", rb"\x1f\x8b\x08", "Unpack it first"),
)
KNOWN = [
    (name, suffixes.split(), start and re.compile(start, re.DOTALL), way_out)
    for name, suffixes, start, way_out in FORMATS
]


def refuse_unsupported(suffix: str, head: bytes) -> None:
    for name, suffixes, start, way_out in KNOWN:
        if suffix in suffixes or (start and start.match(head)):
            raise UnusableSample(f"{name}, which is not read. {way_out}")
