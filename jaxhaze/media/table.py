"""CSV files that open safely in a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxhaze.media.atomic import atomically
from jaxhaze.media.files import PathName


def write_table(
    path: Path, rows: Sequence[Mapping[str, object]], like: Sequence[PathName] = (), overwrite: bool = True
) -> None:
    with atomically(path, like, overwrite) as partial:
        partial.write_bytes(as_csv(rows).encode(errors="replace"))


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """With a column for every key that some row has, unless its values are lists."""
    names = dict.fromkeys(name for row in rows for name, value in row.items() if not isinstance(value, list))
    lines: list[list[object]] = [list(names), *([row.get(name) for name in names] for row in rows)]
    csv.writer(text := io.StringIO()).writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}"
    # A leading apostrophe stops a file's name from being run as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value
