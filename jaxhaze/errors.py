"""The error that users are meant to read."""

from collections.abc import Iterable


class JaxhazeError(ValueError):
    """Bad input, described in one line. The command prints it without a traceback."""


def describe(error: Exception) -> str:
    """One line for an error that is the input's or the system's fault."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())


def listing(items: Iterable[object], most: int = 8) -> str:
    """Joins the first few items for a message, and counts the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
