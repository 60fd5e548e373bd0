"""Limits on one sample, well above real use. They are checked on what a file declares, before it is read."""

import math

from faultwise.errors import UnusableSample

MAX_VALUES = 50_000_000  # pixels of an image, or channels × samples of a recording
MAX_CHANNELS = 512
MAX_FRAMES = 100_000  # in one file. The other limits hold for each of them.
MAX_TEXT_BYTES = 2**29
MIN_SIDE, MIN_SAMPLES = 4, 8
LARGEST = 1e30  # instruments write 9.9e37 for "no reading"


def check_values(count: int) -> None:
    if count > MAX_VALUES:
        raise UnusableSample(f"{count:,} values, and the limit is {MAX_VALUES:,}")


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise UnusableSample(f"more than the limit of {MAX_FRAMES:,} frames. Split the file")


def check_text(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise UnusableSample(f"{size >> 20} MB of text, and the limit is {MAX_TEXT_BYTES >> 20} MB")


def check_shape(shape: tuple[int, ...], most_values: int = MAX_VALUES) -> None:
    """A pixel counts once, whatever its colours. A model lowers `most_values` to suit its own frames."""
    sides = shape[:2] if shape[2:] in ((3,), (4,)) else shape
    check_values(math.prod(sides))
    if math.prod(sides) > most_values:
        raise UnusableSample(
            f"a frame of {' × '.join(map(str, sides))} pixels, which is far larger than the model's frames"
        )
