"""The pictures of a run."""

import io
import textwrap
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faultwise.dataset.samples import Samples
from faultwise.decision.metrics import line_weights, probability_bins
from faultwise.decision.policy import Policy, fault_score
from faultwise.sensors.interface import Augmentation
from faultwise.workflow.evaluate import Assessment

P = ParamSpec("P")
GOOD, FAULT, REVIEW, GREY = "#1b7fb5", "#d1495b", "#edae49", "#777777"
STYLE: Any = {
    "text.parse_math": False,  # names stay text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "axes.titley": 1.0,  # or matplotlib measures every tick to place a title, even an empty one
}


def png(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    @wraps(draw)
    def rendered(*args: P.args, **kwargs: P.kwargs) -> bytes:
        image = io.BytesIO()
        with rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # a name's missing glyph
            draw(*args, **kwargs).savefig(image, format="png", dpi=100)
        return image.getvalue()

    return rendered


def page(
    width: float, height: float, left: float = 0.75, bottom: float = 0.55, top: float = 0.15, gap: float = 0.2
) -> Figure:
    """With margins in inches, since finding them takes matplotlib longer than drawing."""
    figure = Figure((width, height), constrained_layout=False)
    figure.subplots_adjust(left / width, bottom / height, 1 - 0.2 / width, 1 - top / height, gap, gap)
    return figure


@png
def learning_curves(history: list[dict[str, float]], kept: int) -> Figure:
    figure = page(9, 3.4, left=0.9, gap=0.3)
    epochs = np.arange(1, len(history) + 1)
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for part, label, colour in (("train", "training", GREY), ("held_out", "held out", GOOD)):
            axes.plot(epochs, [one[f"{part}_{name}"] for one in history], ".-", color=colour, label=label)
        axes.axvline(kept, color=FAULT, linestyle=":", label="epoch kept")
        axes.set(xlabel="epoch", ylabel=f"class-balanced {name}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


@png
def scores(held_out: Assessment, policy: Policy) -> Figure:
    """Where the thresholds lie, and what moving the pass threshold would trade."""
    score, fault = fault_score(held_out.verdicts.evidence, np.array(policy.prior)), held_out.labels > 0
    figure = page(9, 3.6)
    left, *others = figure.subplots(1, 1 + bool(policy.escapes), squeeze=False)[0]
    shares = (
        held_out.weights / np.bincount(fault, held_out.weights)[fault.astype(int)]
    )  # of a part's own class
    edges = np.histogram_bin_edges(score, 30)
    for chosen, label, colour in ((~fault, "good", GOOD), (fault, "defect", FAULT))[: 1 + fault.any()]:
        left.stairs(
            np.histogram(score, edges, weights=100 * shares * chosen)[0], edges, color=colour, label=label
        )
    left.axvspan(*policy.review_band, color=REVIEW, alpha=0.3, label="review")
    left.set(xlabel="← pass        fault score        reject →", ylabel="% of the class")
    left.legend()
    if not others:
        return figure
    order, right = np.argsort(score), others[0]
    right.plot(*(100 * (shares * chosen)[order].cumsum() for chosen in (fault, ~fault)), color=GREY)
    here = [100 * held_out.figures[name]["value"] for name in ("escape_rate", "good_pass_rate")]
    right.plot(*here, "o", color=FAULT, label="this model's threshold")
    right.set(
        xlabel="% of defects that pass", ylabel="% of good parts that pass", xlim=(-1, 30), ylim=(0, 102)
    )
    right.legend(loc="lower right")
    return figure


@png
def calibration(held_out: Assessment, policy: Policy) -> Figure:
    verdicts, labels = held_out.verdicts, held_out.labels
    if policy.false_rejects:
        stated, happened, event = verdicts.p_fault, labels > 0, "a fault"
        weights = line_weights(happened, 1 - policy.prior[0], held_out.weights)
    else:
        stated, happened = verdicts.probabilities.max(1), verdicts.probabilities.argmax(1) == labels
        weights, event = np.ones(len(labels)), "the likeliest class"
    figure = page(4.5, 4, top=0.35)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    bins = probability_bins(stated)
    for chosen in (bins == number for number in np.unique(bins)):
        x, y = (np.average(values[chosen], weights=weights[chosen]) for values in (stated, happened))
        axes.plot(x, y, "o", color=GOOD)
        axes.annotate(chosen.sum(), (x, y), (5, -9), textcoords="offset points", fontsize=8, color=GREY)
    axes.set(xlabel=f"stated probability of {event}", ylabel="observed share")
    axes.set_title("Numbers are samples behind each point", fontsize=9)
    return figure


@png
def confusion(held_out: Assessment, names: list[str]) -> Figure:
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (held_out.labels, held_out.verdicts.label), 1)
    side = min(12, 3.4 + 0.3 * len(names))
    figure = Figure((side + 0.5, side))
    axes = figure.subplots()
    shares = counts / counts.sum(1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    numbers = [str(number + 1) for number in range(len(names))]  # the report gives their names
    axes.set_xticks(range(len(names)), numbers)
    axes.set_yticks(range(len(names)), numbers)
    axes.set(xlabel="looks most like", ylabel="true class")
    return figure


@png
def augmentation(samples: Samples, applied: Augmentation, views: int) -> Figure:
    """A sample of each of the first classes, in the views that the network trained on."""
    indices = np.unique(samples.labels, return_index=True)[1][:4]
    count = int(min(views, applied.variants, 4))
    pictures = np.array(
        [[view[0] for view in applied.pictures(samples[i], i, range(count))] for i in indices]
    )
    low, high = np.quantile(pictures[:, 0], [0.005, 0.999])
    stated = [f"{name}: {text}" for name, text in applied.assumptions.items()] if count > 1 else []
    caption = [line for text in stated or ["Nothing is augmented."] for line in textwrap.wrap(text, 120)]
    tall = np.clip(2.1 * pictures.shape[3] / pictures.shape[4], 0.8, 2.2)
    top = 0.55 + 0.17 * len(caption)
    figure = page(9, len(indices) * tall + top + 0.1, left=0.35, bottom=0.1, top=top, gap=0.06)
    grid = figure.subplots(len(indices), count, squeeze=False)
    for (row, view), axes in np.ndenumerate(grid):
        axes.imshow(displayed(pictures[row, view], low, high), cmap="inferno", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[], title="" if row else f"view {view}" if view else "as given")
        axes.set_ylabel("" if view else f"class {row + 1}")
    figure.suptitle("\n".join(caption), x=0.01, ha="left", fontsize=9)
    return figure


def displayed(picture: np.ndarray, low: float, high: float) -> np.ndarray:
    """Channels × height × width as an image from 0 to 1: three channels as colour, others side by side."""
    scaled = np.clip((picture - low) / ((high - low) or 1), 0, 1)
    return scaled.transpose(1, 2, 0) if len(picture) == 3 else np.hstack(list(scaled))
