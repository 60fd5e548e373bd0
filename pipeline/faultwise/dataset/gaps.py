"""How much of a recording may be missing."""

from collections.abc import Iterable

ALLOWED = 0.05  # more could hide a fault, unless the model has learned from many such recordings
CEILING = 0.3
MARGIN = 1.5
FEW, FEW_SHARE = 4, 0.1  # recordings that cannot set the limit


def allowed_gaps(filled: Iterable[float]) -> float:
    """The share of a channel that may be missing. Leaving out the recordings past it does not change it."""
    shares = sorted(filled, reverse=True)
    few = max(FEW, int(FEW_SHARE * len(shares)))
    limit = min(CEILING, max(ALLOWED, MARGIN * max(shares[few:], default=0)))
    within = [share for share in shares if share <= limit]
    return limit if len(within) == len(shares) else allowed_gaps(within)


def too_many_gaps(filled: float, limit: float) -> str:
    """The reason to refuse a recording, or nothing."""
    return f"{filled:.0%} of a channel is missing, and {limit:.0%} may be" if filled > limit else ""
