"""One way in for every sample, in training and in prediction."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np

from faultwise.config.schema import Data, Kind
from faultwise.errors import InputError, UnusableSample, reading, some
from faultwise.files import decode
from faultwise.formats import audio, containers, frame, pictures, signal_files
from faultwise.formats.clocks import with_one_clock
from faultwise.formats.delimited import Block, read_block
from faultwise.formats.frame import Frame
from faultwise.formats.limits import MAX_VALUES, MIN_SAMPLES, MIN_SIDE, check_shape, check_text
from faultwise.formats.logs import Log, Span
from faultwise.formats.matrices import Export
from faultwise.formats.numbers import Numbers, to_numbers
from faultwise.formats.recording import Recording, to_recording
from faultwise.formats.sequence import FrameSequence, frame_or_sequence
from faultwise.formats.sheet import Sheet, from_array, from_block, from_table

Source = Path | Span | np.ndarray | dict[str, str]  # or a pandas DataFrame or Series. The last holds numbers.
Sample = Frame | FrameSequence | Recording | Numbers
Content = Frame | FrameSequence | Sheet | Block | np.ndarray  # the last two can be either kind
TEXT = {".csv", ".txt", ".tsv", ".lvm", ".asc", ".dat"}
EITHER = TEXT | {".npy", ".xlsx", *containers.READERS}
SUFFIXES = {"image": pictures.SUFFIXES | EITHER, "signal": audio.SUFFIXES | EITHER}
_LOG_LOCK = Lock()  # or every thread that asks for a span would parse the whole log


def read(source: Source, settings: Data, most_values: int = MAX_VALUES) -> Sample:
    """A frame of over `most_values` pixels is refused, before it is decoded if its file declares a size."""
    if isinstance(source, dict):
        return to_numbers(source, settings)
    with reading("a sample"):
        sample = _unrepaired(source, settings, most_values)
        return sample if isinstance(sample, FrameSequence) else sample.repaired()


def read_log(path: Path, settings: Data) -> Log:
    """The last one is kept, since each of its spans asks for it."""
    with reading("a log"), _LOG_LOCK:
        return _log(path.resolve(), path.stat().st_mtime_ns, settings.model_dump_json())


@lru_cache(maxsize=1)
def _log(path: Path, changed: int, settings_json: str) -> Log:
    settings = Data.model_validate_json(settings_json)
    content = _content(path, settings)
    if isinstance(content, Frame | FrameSequence):
        raise UnusableSample("an image, not a log")
    return Log.of(_sheet(content), settings.rate_hz)


def as_stored(source: Source, settings: Data) -> Frame | Recording:
    """Without repairs. Of a sequence, the first frame."""
    sample = _unrepaired(source, settings)
    return sample.load(0) if isinstance(sample, FrameSequence) else sample


def _unrepaired(
    source: Source, settings: Data, most_values: int = MAX_VALUES
) -> Frame | Recording | FrameSequence:
    content = _content(source, settings, MAX_VALUES if settings.kind == "signal" else most_values)
    if (settings.kind or _kind_of(content)) == "image":
        if isinstance(content, Sheet):
            raise UnusableSample("a recording, not an image")
        if isinstance(content, Block):  # only now is it known that its header is a camera's
            return _unrepaired(source, settings.model_copy(update={"kind": "image"}), most_values)
        if isinstance(content, np.ndarray):
            return frame.to_frame(_numbers(content, most_values), settings)
        return content
    if isinstance(content, Frame | FrameSequence):
        raise UnusableSample("an image, not a recording")
    if settings.region:
        raise UnusableSample("a recording, and data.region is only for images. Remove that setting")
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
        return "image" if commonest in pictures.SUFFIXES else "signal"
    if kind := votes.most_common(1)[0][0]:
        return kind
    raise InputError(
        "These tables of numbers could be images or recordings. Say which: --set data.kind=image or signal"
    )


def inspect_file(path: Path, settings: Data) -> dict[str, Any]:
    try:
        with reading("a sample"):
            return _unrepaired(path, settings).facts()
    except UnusableSample as error:
        raise InputError(f"{path}: {error}.") from None


def _content(source: Source, settings: Data, most_values: int = MAX_VALUES) -> Content:
    if isinstance(source, Span):
        return read_log(source.path, settings).cut(source)
    if not isinstance(source, Path):
        with reading("an array"):
            if _is_table(source, settings):
                return from_table(source)
            array = np.asarray(source)
            return _array(lambda: array, settings, most_values)
    suffix = source.suffix.lower()
    with reading(f"a {suffix} file"):
        size = source.stat().st_size
        if not size:
            raise UnusableSample("the file is empty")
        if suffix == ".npy":
            return _array(lambda: np.load(source, mmap_mode="r", allow_pickle=False), settings, most_values)
        if (content := signal_files.read_binary(source, settings, most_values)) is not None:
            return content
        if suffix == ".xlsx":
            text, block = _workbook(source, settings)
            in_utf8 = settings.model_copy(update={"encoding": None})
            return _frames(lambda: BytesIO(text.encode()), in_utf8, most_values) or block
        if pictures.is_picture(source):
            return pictures.read_picture(source, settings, most_values)
        if frames := _frames(lambda: source.open("rb"), settings, most_values):
            return frames
        check_text(size)
        return signal_files.read_text(decode(source.read_bytes(), settings.encoding), settings)


def _array(mapped: Callable[[], np.ndarray], settings: Data, most_values: int) -> Content:
    """A file is mapped anew for each frame, or its pages would pile up in memory."""

    def load(index: int) -> Frame:
        return frame.to_frame(_numbers(mapped()[index], most_values), settings)

    array = mapped()
    # Up to four values on the last of three axes are the colours of one image.
    stack = array.shape[3:] in ((1,), (3,), (4,)) or (array.ndim == 3 and array.shape[2] > 4)
    wanted = settings.kind == "image" if settings.kind else stack and len(array) > 1
    if stack and wanted and array.shape[1] >= MIN_SIDE:
        return frame_or_sequence(len(array), load, settings)
    return _numbers(array, most_values)


def _frames(opened: Callable[[], BinaryIO], settings: Data, most_values: int) -> Frame | FrameSequence | None:
    """None for text that is a recording, or whose one table could be."""
    if settings.kind == "signal":
        return None
    export = Export.of(opened)
    several = False
    if not settings.kind and len(export) > 1:
        with suppress(UnusableSample):
            several = _guess(export.block(0, settings), in_memory=False) != "signal"
    return export.read(settings, most_values) if settings.kind or several else None


def _is_table(source: Any, settings: Data) -> bool:
    """Whether it is a recording in pandas, which is not imported to find out. Unnamed, it may be a frame."""
    if not hasattr(source, "iloc") or settings.kind == "image":
        return False
    return settings.kind == "signal" or any(axis.dtype.kind not in "iu" for axis in source.axes)


def _workbook(path: Path, settings: Data) -> tuple[str, Block]:
    sheets, blocks, problem = containers.read_workbook(path), {}, UnusableSample("the workbook is empty")
    for name in containers.matching(list(sheets), settings.select) or sheets:
        try:
            blocks[name] = read_block(sheets[name], settings.decimal)
        except UnusableSample as error:
            problem = error
    # A few numbers on a sheet of notes are no rival.
    blocks = {name: block for name, block in blocks.items() if len(block.columns[0]) >= MIN_SAMPLES} or blocks
    if len(blocks) > 1:
        raise UnusableSample(
            f"the sheets {some(blocks)} all hold numbers. Choose with --set data.select=NAME"
        )
    if not blocks:
        raise problem
    name, block = blocks.popitem()
    return sheets[name], block


def _numbers(array: np.ndarray, most_values: int) -> np.ndarray:
    if array.dtype.kind not in "iuf":
        raise UnusableSample(f"holds {array.dtype}, not numbers")
    check_shape(array.shape, most_values)
    return array


def _sheet(content: Sheet | Block | np.ndarray) -> Sheet:
    if not isinstance(content, Sheet):
        content = from_block(content) if isinstance(content, Block) else from_array(content)
    return with_one_clock(content)


def _matrix(content: Block | np.ndarray) -> np.ndarray:
    return content.matrix() if isinstance(content, Block) else content


def _kind_of(content: Content) -> Kind:
    if kind := _guess(content, in_memory=False):
        return kind
    raise UnusableSample("it could be an image or a recording. Say which with --kind")


def _guess(content: Content, in_memory: bool) -> Kind | None:
    if isinstance(content, Frame | FrameSequence | Sheet):
        return "signal" if isinstance(content, Sheet) else "image"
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
