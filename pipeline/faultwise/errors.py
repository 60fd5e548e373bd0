"""The errors that users see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the fix."""


class UnusableSample(InputError):
    """One file or array cannot be used. The message leaves its name to the caller, who goes on."""


class DriftWarning(UserWarning):
    """A batch differs from the training data, so the model's limits no longer hold for it."""


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


@contextmanager
def reading(what: str) -> Iterator[None]:
    """On a damaged file, each format's library raises errors of its own."""
    try:
        yield
    except UnusableSample:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"cannot be read as {what} ({str(error)[:100]})"
        raise UnusableSample(cause[0].lower() + cause[1:]) from error
