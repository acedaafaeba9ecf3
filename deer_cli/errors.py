"""Failures that a user can remedy. Each message is one line: the cause, then the remedy."""


class DeerError(Exception):
    """An input or the run failed."""

    exit_status = 1


class UsageError(DeerError):
    """The request itself is wrong."""

    exit_status = 2


def first_line(error: BaseException) -> str:
    """Shorten a library's exception to something that fits inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:200].rstrip(".")
