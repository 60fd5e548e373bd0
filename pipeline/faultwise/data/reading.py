"""One way in for every sample, in training and in prediction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config import Data, Kind
from faultwise.data import images
from faultwise.data.delimited import Block, read_block
from faultwise.data.images import Frame
from faultwise.data.sheet import Sheet, from_array, from_block
from faultwise.data.signals import MAX_VALUES, Recording, to_recording
from faultwise.errors import InputError, UnusableSample
from faultwise.files import decode

Source = Path | np.ndarray
Sample = Frame | Recording
Content = Frame | Sheet | Block | np.ndarray  # the last two can be either kind
TEXT, AUDIO = {".csv", ".txt", ".tsv"}, {".wav", ".flac"}
SUFFIXES = {"image": images.SUFFIXES, "signal": TEXT | AUDIO | {".npy"}}
MAX_TEXT_BYTES = 2**29


def read(source: Source, settings: Data) -> Sample:
    content = _content(source, settings)
    if (settings.kind or _kind_of(content)) == "image":
        if isinstance(content, Sheet):
            raise UnusableSample("a recording, not an image")
        return content if isinstance(content, Frame) else images.to_frame(_matrix(content), settings)
    if isinstance(content, Frame):
        raise UnusableSample("an image, not a recording")
    return to_recording(_sheet(content), settings)


def infer_kind(sources: Sequence[Source], settings: Data) -> Kind:
    """From a few samples of the commonest file type."""
    suffixes = [source.suffix.lower() if isinstance(source, Path) else "" for source in sources]
    commonest = Counter(suffixes).most_common(1)[0][0]
    alike = [source for source, suffix in zip(sources, suffixes, strict=True) if suffix == commonest]
    votes = Counter[Kind | None]()
    for source in alike[:: max(1, len(alike) // 5)]:
        with suppress(UnusableSample):
            content = _content(source, settings)
            votes["signal" if settings.rate_hz else _guess(content, in_memory=not commonest)] += 1
    if not votes:  # nothing can be read, which loading will explain
        return "image" if commonest in images.SUFFIXES else "signal"
    if kind := votes.most_common(1)[0][0]:
        return kind
    raise InputError(
        "These tables of numbers could be images or recordings. Say which: --set data.kind=image or signal"
    )


def inspect_file(path: Path, settings: Data) -> dict[str, Any]:
    try:
        return read(path, settings).facts()
    except UnusableSample as error:
        raise InputError(f"{path}: {error}.") from None


def _content(source: Source, settings: Data) -> Content:
    if not isinstance(source, Path):
        with _reading("an array"):
            return _numbers(np.asarray(source))
    suffix = source.suffix.lower()
    with _reading(f"a {suffix} file"):
        size = source.stat().st_size
        if not size:
            raise UnusableSample("the file is empty")
        if suffix == ".npy":
            return _numbers(np.load(source, mmap_mode="r", allow_pickle=False))
        if suffix in AUDIO:
            return _audio(source)
        if suffix in images.SUFFIXES or (suffix not in TEXT and settings.kind == "image"):
            return images.read_image(source, settings)
        if size > MAX_TEXT_BYTES:
            raise UnusableSample(f"{size >> 20} MB of text, and the limit is {MAX_TEXT_BYTES >> 20} MB")
        return read_block(decode(source.read_bytes()), settings.decimal)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """On a damaged file, each format's library raises errors of its own."""
    try:
        yield
    except UnusableSample:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"cannot be read as {what} ({str(error)[:100]})"
        raise UnusableSample(cause[0].lower() + cause[1:]) from error


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "iuf":
        raise UnusableSample(f"holds {array.dtype}, not numbers")
    if array.size > MAX_VALUES:
        raise UnusableSample(f"{array.size} values, and the limit is {MAX_VALUES}")
    return array


def _audio(path: Path) -> Sheet:
    import soundfile

    with path.open("rb") as file, soundfile.SoundFile(file) as sound:
        if sound.frames * sound.channels > MAX_VALUES:
            raise UnusableSample(f"{sound.frames * sound.channels} values, and the limit is {MAX_VALUES}")
        # Full scale reads as 1 at any bit depth.
        return Sheet(list(sound.read(always_2d=True).T), rate_hz=sound.samplerate, may_have_axes=False)


def _sheet(content: Sheet | Block | np.ndarray) -> Sheet:
    if isinstance(content, Sheet):
        return content
    return from_block(content) if isinstance(content, Block) else from_array(content)


def _matrix(content: Block | np.ndarray) -> np.ndarray:
    return content.matrix() if isinstance(content, Block) else content


def _kind_of(content: Content) -> Kind:
    if kind := _guess(content, in_memory=False):
        return kind
    raise UnusableSample("it could be an image or a recording. Say which with --kind")


def _guess(content: Content, in_memory: bool) -> Kind | None:
    if isinstance(content, Frame | Sheet):
        return "image" if isinstance(content, Frame) else "signal"
    if isinstance(content, Block):
        sheet = from_block(content)
        if sheet.rate_hz or len({name.strip("0123456789 ") for name in sheet.names or ()}) > 3:
            return "signal"
    values = np.squeeze(_matrix(content))
    if values.ndim != 2:
        return "image" if values.ndim == 3 else "signal"
    short, long = sorted(values.shape)
    if short < 4 or long > 16 * short or (short < 16 and long > 2 * short):
        return "signal"
    # Neighbouring pixels are alike in both directions. Neighbouring channels seldom are.
    values = np.nan_to_num(values.astype(float))
    smooth = all(np.diff(values, axis=axis).var() < values.var() for axis in (0, 1))
    return "image" if long <= 3 * short and (smooth or in_memory) else None
