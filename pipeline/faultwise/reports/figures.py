"""Heatmaps as Matplotlib figures, for notebooks."""

import textwrap
from collections.abc import Iterable

from matplotlib.figure import Figure

from faultwise.dataset.part import Part
from faultwise.decision.monitor import Row
from faultwise.model import Model
from faultwise.reports.batch import Batch, picture_of


def figures(model: Model, parts: Iterable[Part]) -> list[Figure]:
    parts = list(parts)
    rows = Batch(model).rows(model.score(parts))
    return [_figure(model, row, part) for row, part in zip(rows, parts, strict=True)]


def _figure(model: Model, row: Row, part: Part) -> Figure:
    figure, caption = Figure((7, 4.5), layout="constrained"), [row["error"]]
    axes = figure.subplots()
    axes.set_axis_off()
    if not row["error"]:
        picture = picture_of(model, row, part)
        caption = [row["reason"], *picture.caption]
        axes.imshow(picture.pixels[..., ::-1] if picture.pixels.ndim == 3 else picture.pixels, cmap="gray")
    figure.suptitle(textwrap.fill(f"{row['path']}: {row['decision']}", 70), parse_math=False)
    figure.supxlabel(textwrap.fill(" ".join(caption), 100), fontsize=8, parse_math=False)
    return figure
