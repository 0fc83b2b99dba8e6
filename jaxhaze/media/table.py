"""CSV files that open safely in a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxhaze.media.atomic import atomically


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with atomically(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}"
    # A leading apostrophe stops a file's name from being run as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value
