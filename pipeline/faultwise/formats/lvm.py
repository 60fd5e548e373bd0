"""LabVIEW's measurement files (LVM), whose segments are joined end to end."""

import re
from dataclasses import replace

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats.delimited import read_block
from faultwise.formats.sheet import Sheet, from_block

START = "LabVIEW Measurement"
SPECIAL = re.compile(r"\*\*\*Start_Special.*?End_Special\*\*\*", re.DOTALL)
SEGMENT = re.compile(r"(Packet_Notes|Test_Name|Notes|Channels)[\t,;]")  # the first line of its header


def read_lvm(text: str, decimal: str | None) -> Sheet:
    if stated := re.search(r"^Decimal_Separator[\t,;]([.,])", text[:1000], re.MULTILINE):
        decimal = decimal or {".": "point", ",": "comma"}[stated[1]]
    joined, segments = _joined(SPECIAL.sub("", text))
    sheet = from_block(read_block(joined, decimal))
    clocks = [at for at, title in enumerate(sheet.titles) if title == "X_Value"]
    if not (sheet.rate_hz and clocks and sheet.columns[clocks[0]].dtype.kind == "f"):
        return sheet
    steps = np.diff(sheet.columns[clocks[0]])
    if not (steps > 0).any():
        return sheet
    # Where a loop timed the samples, Delta_X is a placeholder. X_Value has six decimals.
    if abs(np.median(steps[steps > 0]) - 1 / sheet.rate_hz) > 0.01 / sheet.rate_hz + 1e-6:
        return replace(sheet, rate_hz=None)
    if segments > 1 or (steps < 0).any():  # each may start at 0, or after a pause
        return sheet.without(clocks)
    return sheet


def _joined(text: str) -> tuple[str, int]:
    """Without the headers of the later segments, and with the number of segments."""
    kept, forms, in_header = [], [], False
    step = ""
    for number, line in enumerate(text.splitlines(), 1):
        if line.startswith("Delta_X"):
            step = line.strip("\t,; ")
        if line.startswith("X_Value"):
            forms.append((line.strip("\t,; "), step))
            if forms[-1] != forms[0]:
                raise UnusableSample(
                    f"the segment at line {number} has other channels or another rate than the first. "
                    "Save each in a file of its own"
                )
            in_header = False
            if len(forms) > 1:
                continue
        elif forms and SEGMENT.match(line):
            in_header = True
        if not in_header:
            kept.append(line)
    if in_header:
        raise UnusableSample("the last segment is cut off in its header. Copy the file again")
    return "\n".join(kept), len(forms)
