"""Limits on one sample, well above real use. They are checked on what a file declares, before it is read."""

from faultwise.errors import UnusableSample

MAX_VALUES = 50_000_000  # pixels of an image, or channels × samples of a recording
MAX_CHANNELS = 512
MAX_TEXT_BYTES = 2**29
MIN_SIDE, MIN_SAMPLES = 4, 8
LARGEST = 1e30  # instruments write 9.9e37 for "no reading"


def check_values(count: int) -> None:
    if count > MAX_VALUES:
        raise UnusableSample(f"{count:,} values, and the limit is {MAX_VALUES:,}")
