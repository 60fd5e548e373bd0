"""The errors that users see."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the fix."""


class UnusableSample(InputError):
    """One file or array cannot be used. The message leaves its name to the caller, who goes on."""


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
