"""What to try next, from the gap between training and held-out accuracy."""

WIDE_GAP, GOOD_ENOUGH = 0.07, 0.95
FIRST_DEFECTS = (
    "The model knows only what good parts look like. Inspect what does not pass and the spot checks, and "
    "train again with the verdicts as defects turn up."
)


def advise(epochs: list[dict[str, float]], kept: int, whole: float, augmented: bool) -> str:
    """From the network's own learning curves. `whole` is the model's balanced accuracy on held-out parts."""
    if whole >= GOOD_ENOUGH:
        return (
            f"The model gets {whole:.0%} right on held-out parts. Tuning has little left to gain: "
            "check it on parts from another day or line."
        )
    if not epochs:
        return f"The model gets {whole:.0%} right on held-out parts. Check the labels, and add parts."
    training, held_out = epochs[-1]["train_accuracy"], epochs[-1]["held_out_accuracy"]
    seen = f"The network gets {training:.0%} right on what it trained on and {held_out:.0%} on held-out parts"
    if training - held_out >= WIDE_GAP:
        declare = "" if augmented else "declare the part's symmetry or tolerances under `physics`, or "
        return (
            f"{seen}: it memorises. More data helps most, defects above all. Failing that, {declare}"
            "try more regularization (network.dropout, training.weight_decay). More layers will not help."
        )
    if kept < len(epochs):
        return (
            f"{seen}. It stopped gaining after epoch {kept}, so longer training will not help. "
            "Check the labels, and add parts, defects above all."
        )
    return (
        f"{seen}: it has not learned all there is. Check the labels, then raise training.epochs, "
        "network.depth or, for small defects, network.pixels. More regularization will not help."
    )
