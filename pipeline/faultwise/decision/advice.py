"""What to try next, from the gap between training and held-out accuracy."""

WIDE_GAP, GOOD_ENOUGH = 0.07, 0.95


def advise(training: float, held_out: float, augmented: bool) -> str:
    """Both accuracies are class-balanced."""
    seen = f"The model gets {training:.0%} right on what it trained on and {held_out:.0%} on held-out parts"
    if held_out >= GOOD_ENOUGH:
        return f"{seen}. Tuning has little left to gain: check it on parts from another day or line."
    if training - held_out >= WIDE_GAP:
        declare = "" if augmented else "declare the part's symmetry or tolerances under `physics`, or "
        return (
            f"{seen}: it memorises. More data helps most, defects above all. Failing that, {declare}"
            "try more regularization (network.dropout, training.weight_decay). More layers will not help."
        )
    return (
        f"{seen}: it has not learned all there is. Check the labels, then raise training.epochs, "
        "network.depth or, for small defects, network.pixels. More regularization will not help."
    )
