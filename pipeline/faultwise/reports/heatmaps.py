"""Draws a sample with the evidence that was found in it."""

import textwrap

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from faultwise.formats.frame import Frame
from faultwise.formats.reading import Sample
from faultwise.formats.recording import Recording
from faultwise.reports.plots import FAULT, page, png
from faultwise.workflow.explain import Explanation

FAINT = 0.15  # evidence that fills the colour scale at least, so that nothing does not look like something
CHANNELS, POINTS = 6, 2000


@png
def heatmap(sample: Sample, explanation: Explanation, title: str) -> Figure:
    heat = explanation.heat.clip(0) / max(explanation.heat.max(), FAINT)
    lines = [title[-80:]]
    if explanation.descriptor_share > 0.5:
        lines += textwrap.wrap(
            f"Descriptors carry {explanation.descriptor_share:.0%} of this decision, and red shows only the "
            f"network's part. They rest most on: {'; '.join(explanation.descriptors)}.",
            80,
        )
    top = 0.2 + 0.14 * len(lines)
    figure = _on_frame(sample, heat, top) if isinstance(sample, Frame) else _on_recording(sample, heat, top)
    figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=8)
    return figure


def _on_frame(frame: Frame, heat: np.ndarray, top: float) -> Figure:
    values = frame.values
    tall = float(np.clip(2 * values.shape[0] / values.shape[1], 0.6, 2.4))
    figure = page(5.4, top + 0.3 + tall, 0.1, 0.1, top, 0.52)
    plain, marked = figure.subplots(1, 2)
    if values.shape[2] == 3:
        plain.imshow((values - values.min()) / (np.ptp(values) or 1))
    else:
        scale = figure.add_axes((0.41, 0.2 / figure.get_figheight(), 0.02, tall / figure.get_figheight()))
        figure.colorbar(plain.imshow(values[..., 0], cmap="inferno"), scale, label=frame.unit)
    marked.imshow(values.mean(2), cmap="gray")
    marked.imshow(np.dstack([np.ones_like(heat), *[0 * heat] * 2, 0.65 * heat**2]))
    for axes in (plain, marked):
        axes.set_axis_off()
    return figure


def _on_recording(recording: Recording, heat: np.ndarray, top: float) -> Figure:
    count = recording.values.shape[1]
    shown, end = min(CHANNELS, len(recording.values)), count / (recording.rate_hz or 1)
    starts = np.arange(0, count, 1 + count // POINTS)
    figure = page(5.4, top + 0.9 + 0.6 * shown, left=1.2, top=top)
    axes, labels = figure.subplots(), []  # one for all channels, since each takes as long as a whole plot
    for row, (name, values) in enumerate(zip(recording.channels[:shown], recording.values, strict=False)):
        # The extremes of each stretch, so that a spike is drawn however long the recording.
        extremes = np.c_[np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)].ravel()
        low, high = extremes.min(), extremes.max()
        heights = 0.85 * (extremes - (low + high) / 2) / (high - low or 1) - row
        axes.plot(starts.repeat(2) * end / count, heights, color="black", linewidth=0.5)
        labels.append(f"{name[:14]}\nmax {high:.5g}\nmin {low:.5g}")
    shade = np.dstack([*np.outer(to_rgb(FAULT), np.ones(len(starts))), 0.7 * heat[starts] ** 2])
    axes.imshow(shade, aspect="auto", extent=(0, end, 0.5 - shown, 0.5), interpolation="nearest")
    axes.set_yticks(-np.arange(shown), labels, fontsize=8)
    more = (
        f" (the first {shown} of {len(recording.values)} channels)" if len(recording.values) > shown else ""
    )
    axes.set_xlabel(("seconds" if recording.rate_hz else "samples") + more)
    return figure
