"""Curves in JSON, as screwdrivers, presses and loggers write them."""

import re
from pathlib import Path

from faultwise.formats.limits import MIN_SAMPLES

HEAD_BYTES = 2**18
# The keys of COCO, LabelMe, Label Studio, VIA, Supervisely and Create ML, whose outlines are lists of numbers too.
ANNOTATION = re.compile(
    rb'"(annotations|segmentation|bbox|shapes|imagePath|file_name|regions|classTitle|from_name)"\s*:'
)
NUMBER = rb'[\[,:]\s*"?-?\d'


def is_curve(path: Path) -> bool:
    """From its start alone: whether a JSON file holds a run of samples, and no annotations."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).replace(b"\0", b"")
    if ANNOTATION.search(head):
        return False
    listed = re.search(rb'\[(\s*("?-?\d[\d.eE+-]*"?|null|NaN)\s*,){%d}' % (MIN_SAMPLES - 1), head)
    rows = re.findall(rb"[\]}]\s*[,\n]\s*[\[{]", head)
    return bool(listed) or (len(rows) >= MIN_SAMPLES - 1 and len(re.findall(NUMBER, head)) >= MIN_SAMPLES)
