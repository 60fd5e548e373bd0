"""Recordings at one rate, with one scale per channel, as pictures and descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faultwise.config.schema import Config
from faultwise.dataset.gaps import allowed_gaps, too_many_gaps
from faultwise.dataset.samples import Samples
from faultwise.errors import UnusableSample, some
from faultwise.formats.limits import MAX_VALUES, MIN_SAMPLES
from faultwise.formats.recording import Recording, channel_key
from faultwise.sensors.prepared import PICTURES, Prepared, Wanted
from faultwise.sensors.signal import convolutions, descriptors, faults

RATE_TOLERANCE = 0.01  # clocks and rounded time stamps differ by this much
LONGEST_WINDOW = 2**14
OSCILLATING = 24  # crossings of the mean, from which a spectrogram shows more than the curve
EXAMPLES = 64  # recordings that the picture's scale and the filters' thresholds are taken from
HEIGHT, WIDTH = 64, 112
CURVE_POINTS = 1024  # over all channels


@dataclass(frozen=True)
class SignalPreparation:
    names: list[str]
    named: bool  # by the training files. If not, channels are matched by position.
    rate_hz: float | None
    mean: list[float]
    spread: list[float]
    gaps: float  # the share of a channel that may be missing
    window: int  # samples
    oscillating: bool
    usual: np.ndarray  # the training recordings' mean picture, which is subtracted
    contrast: np.ndarray  # their spread about it, for each channel
    dilations: np.ndarray
    sources: np.ndarray
    filters: np.ndarray
    thresholds: np.ndarray
    unused: list[int]  # where the training files held the answer or the clock
    worst_symptoms: list[list[float]]  # of each channel in training

    @classmethod
    def fit(cls, recordings: Sequence[Recording], config: Config) -> "SignalPreparation":
        described = [(one.channels, one.names is not None, one.rate_hz, one.filled) for one in recordings]
        channels, named, rates, filled = zip(*described, strict=True)
        common = set.intersection(*(set(map(channel_key, one)) for one in channels))
        leaks = recordings.unused_channels if isinstance(recordings, Samples) else []
        unused = [position for position, name in enumerate(channels[0]) if name in leaks]
        names = [name for name in channels[0] if channel_key(name) in common and name not in leaks]
        # The lowest, or the rate itself could give the label away.
        rate = min(filter(None, rates), default=None)
        lengths, means, variances, crossings, symptoms = [], [], [], [], []
        for recording in recordings:
            symptoms.append(faults.symptoms(_chosen(recording, names, unused)))
            values = _aligned(recording, names, unused, rate)
            lengths.append(values.shape[1])
            means.append(values.mean(1, dtype=np.float64))
            variances.append(values.var(1, dtype=np.float64))
            crossings.append(np.diff(values[:, :LONGEST_WINDOW] > means[-1][:, None]).sum(1))
        mean, spread = np.mean(means, 0), np.sqrt(np.mean(variances, 0) + np.var(means, 0))
        spread[spread <= 1e-7 * abs(mean)] = 1  # a constant channel
        window = min(LONGEST_WINDOW, int(np.quantile(lengths, 0.99, method="higher")))
        moving = [count for count in np.ravel(crossings) if count] or [0]
        oscillating = bool(window >= 256 and np.median(moving) >= OSCILLATING)

        # One failed sensor in a hundred training recordings must not excuse all later ones.
        worst = np.quantile(symptoms, 0.99, axis=0, method="higher")

        rng = np.random.default_rng(config.seed)
        chosen = (
            _aligned(recordings[i], names, unused, rate) for i in rng.permutation(len(lengths))[:EXAMPLES]
        )
        examples = [_scaled(values[:, :window], mean, spread) for values in chosen]
        bands = np.array([_bands(example, window, oscillating) for example in examples])
        usual = bands.mean((0, 3) if oscillating else 0, keepdims=True)[0]
        contrast = (bands - usual).std((0, 2, 3), keepdims=True)[0] + 1e-3
        banks = convolutions.draw_banks(examples, rng)
        return cls(
            names,
            named[0],
            rate,
            mean.tolist(),
            spread.tolist(),
            allowed_gaps(filled),
            window,
            oscillating,
            usual,
            contrast,
            **banks,
            unused=unused,
            worst_symptoms=worst.tolist(),
        )

    @property
    def families(self) -> list[str]:
        present = {
            "levels": True,
            "curve": not self.oscillating,
            "band energies": self.window >= 128,
            "envelope spectrum": self.oscillating and self.window >= 2048,
            "channel relations": len(self.names) > 1,
            "convolutions": True,
        }
        return [name for name, there in present.items() if there]

    @property
    def most_values(self) -> int:
        return MAX_VALUES

    @property
    def picture_shape(self) -> list[int]:
        return [1, len(self.usual) * self.usual.shape[1], WIDTH]

    def prepare(self, recording: Recording, wanted: Wanted) -> Prepared:
        self._check(recording)
        values = self.scaled(recording)
        arrays = {
            name: self._describe(name, values).astype(np.float32) for name in self.families if name in wanted
        }
        if PICTURES in wanted:
            arrays[PICTURES] = self.windows(values, self.window_count(values))
        return Prepared(arrays, self._indicators(values), self._doubt(recording))

    def _check(self, recording: Recording) -> None:
        if self.named and recording.names:
            present = set(map(channel_key, recording.names))
            if missing := [name for name in self.names if channel_key(name) not in present]:
                raise UnusableSample(f"no channel {some(missing)}. It has {some(recording.names)}")
        elif len(recording.values) not in self._channel_counts:
            raise UnusableSample(f"{len(recording.values)} channels, and the model has {len(self.mean)}")
        if reason := too_many_gaps(recording.filled, self.gaps):
            raise UnusableSample(reason)
        if not self.rate_hz:
            return
        if not recording.rate_hz:
            raise UnusableSample(
                f"no sampling rate, and the model works at {self.rate_hz:g} Hz. Give it as data.rate_hz"
            )
        if recording.rate_hz < self.rate_hz * (1 - RATE_TOLERANCE):
            raise UnusableSample(
                f"sampled at {recording.rate_hz:g} Hz, below the model's {self.rate_hz:g} Hz"
            )
        if recording.values.shape[1] * self.rate_hz / recording.rate_hz < MIN_SAMPLES - 1:
            raise UnusableSample(f"fewer than {MIN_SAMPLES} samples at the model's {self.rate_hz:g} Hz")

    def _doubt(self, recording: Recording) -> str:
        """Why a recording cannot be trusted to pass, or nothing."""
        found = faults.symptoms(self.channels_of(recording))
        for name, symptoms, worst in zip(self.names, found, self.worst_symptoms, strict=False):
            if fault := faults.fault(symptoms, worst):
                return f"channel {name.removeprefix('channel ')} {fault}, unlike in training"
        return ""

    @property
    def _channel_counts(self) -> set[int]:
        return {len(self.names), len(self.names) + len(self.unused)}

    def shifted(self, recording: Recording, offset: float, gain: float) -> Recording:
        values = self.channels_of(recording)
        centre = values.mean(1, keepdims=True)
        moved = ((values - centre) * gain + centre + offset * np.c_[self.spread]).astype(np.float32)
        return replace(recording, values=moved, names=self.names if self.named else None)

    def is_one(self, array: np.ndarray) -> bool:
        return array.ndim == 1 or (array.ndim == 2 and not self._channel_counts.isdisjoint(array.shape))

    def channels_of(self, recording: Recording) -> np.ndarray:
        """Those that the model reads, in the order of `names`."""
        return _chosen(recording, self.names, self.unused)

    def scaled(self, recording: Recording) -> np.ndarray:
        """Channels × samples in the model's order, at its rate and on its scale."""
        return _scaled(_aligned(recording, self.names, self.unused, self.rate_hz), self.mean, self.spread)

    def window_count(self, values: np.ndarray) -> int:
        # A curve that runs a little long is squeezed: a second window would show it out of step.
        return max(1, round(values.shape[1] / self.window))

    def windows(self, values: np.ndarray, count: int) -> np.ndarray:
        windows = [values[:, span] for span in self._spans(values.shape[1], count)]
        bands = (
            np.array([_bands(w, self.window, self.oscillating) for w in windows]) - self.usual
        ) / self.contrast
        # A deviation of a hundred spreads would swamp the picture, and says no more than one of ten.
        return (2 * np.arcsinh(bands / 2)).reshape(len(bands), 1, -1, WIDTH).astype(np.float32)

    def _describe(self, family: str, values: np.ndarray) -> np.ndarray:
        match family:
            case "levels":
                return np.append(descriptors.levels(values), np.log(values.shape[1]))
            case "curve":
                return descriptors.course(values, min(self.window, 64, max(8, CURVE_POINTS // len(values))))
            case "band energies":
                return descriptors.spectrum(values, min(1024, self.window // 2))
            case "envelope spectrum":
                return descriptors.envelope(values, self.window)
            case "channel relations":
                return descriptors.relations(values)
        return convolutions.convolve(values, self.dilations, self.sources, self.filters, self.thresholds)

    def descriptor_names(self, family: str, count: int) -> list[str]:
        if family == "levels":
            return [*(f"{name}: {what}" for what in descriptors.LEVEL_NAMES for name in self.names), "length"]
        if family == "channel relations":
            pairs = zip(*descriptors.related_pairs(len(self.names)), strict=True)
            return [f"{self.names[first]} against {self.names[second]}" for first, second in pairs] * 3
        if family == "convolutions":
            return ["patterns that random filters find"] * count
        each = count // len(self.names)
        rate, unit = (self.rate_hz, "Hz") if self.rate_hz else (1, "cycles a sample")
        parts = [family] * each
        if family == "envelope spectrum":
            parts = [
                f"knocks at about {rate * edge / self.window:.2g} {unit}"
                for edge in descriptors.envelope_edges(self.window)[:-1]
            ]
        return [f"{name}: {part}" for name in self.names for part in parts]

    def _indicators(self, values: np.ndarray) -> np.ndarray:
        # A steady signal may be recorded for any length of time, but a cycle has its duration.
        duration = 0 if self.oscillating else np.log(values.shape[1])
        swings = np.concatenate([values.std(1), np.diff(values).std(1)])
        return np.concatenate([values.mean(1), np.log(swings + 1e-6), [duration]])

    def indicator_names(self) -> list[tuple[str, str, float]]:
        levels = [
            (f"level of {name}", "units", spread)
            for name, spread in zip(self.names, self.spread, strict=True)
        ]
        ratios = [f"{what} of {name}" for what in ("swing", "roughness") for name in self.names]
        return levels + [(name, "", 1) for name in (*ratios, "duration")]

    def on_sample(self, maps: np.ndarray, recording: Recording) -> np.ndarray:
        count = self.scaled(recording).shape[1]
        heat = np.full(count, -np.inf)
        for span, columns in zip(self._spans(count, len(maps)), maps.max(1), strict=True):
            length = len(heat[span]) if self.oscillating else span.stop - span.start
            heat[span] = np.maximum(heat[span], columns[np.arange(len(heat[span])) * WIDTH // length])
        return heat[np.arange(recording.values.shape[1]) * count // recording.values.shape[1]]

    def _spans(self, total: int, count: int) -> list[slice]:
        """Windows overlap as needed to end on the last sample."""
        length = max(self.window, -(-total // count))
        return [
            slice(start, start + length)
            for start in np.linspace(0, max(0, total - length), count).astype(int)
        ]

    def summary(self) -> str:
        rate = (
            f"at {self.rate_hz:g} Hz"
            if self.rate_hz
            else "with no stated rate, so time is counted in samples"
        )
        channels = some(self.names, 8) if self.named else f"{len(self.mean)} unnamed"
        view = "spectrograms" if self.oscillating else "channels against time"
        return f"Channels: {channels}, {rate}. The network sees {view}, in windows of {self.window} samples."


def _chosen(recording: Recording, names: list[str], unused: list[int]) -> np.ndarray:
    """The model's channels, by name or else by position."""
    keys, values = [channel_key(name) for name in recording.channels], recording.values
    if all(channel_key(name) in keys for name in names):
        return values[[keys.index(channel_key(name)) for name in names]]
    return np.delete(values, unused, 0) if len(values) > len(names) else values


def _aligned(recording: Recording, names: list[str], unused: list[int], rate: float | None) -> np.ndarray:
    values = _chosen(recording, names, unused)
    if rate and recording.rate_hz and recording.rate_hz > rate * (1 + RATE_TOLERANCE):
        return descriptors.resample(values, rate / recording.rate_hz)
    return values


def _scaled(values: np.ndarray, mean: Any, spread: Any) -> np.ndarray:
    return ((values - np.array(mean)[:, None]) / np.array(spread)[:, None]).astype(np.float32)


def _bands(values: np.ndarray, window: int, oscillating: bool) -> np.ndarray:
    """One window as channels × rows × WIDTH."""
    channels, count = values.shape
    if oscillating:
        rows = max(16, HEIGHT // channels)
        power = descriptors.spectrogram(values, 2 * rows, max(1, min(rows, count // WIDTH)))[..., 1:]
        over_time = descriptors.shrink(power.swapaxes(1, 2), WIDTH)
        return np.log(over_time[:, ::-1].clip(0) + 1e-7)
    # A curve keeps its time scale: one that ends early stays at its last value.
    curve = descriptors.shrink(values.take(np.arange(max(window, count)), 1, mode="clip"), WIDTH)
    return np.repeat(curve[:, None], max(4, HEIGHT // 2 // channels), axis=1)
