"""The hidden list, in a folder of results, of the files that jaxhaze wrote there, from what and how."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

NAME = ".jaxhaze.jsonl"


class Entry(NamedTuple):
    name: str
    #: The hashes of the result as it was written, and of its source.
    result: str
    source: str
    settings: str


class Ledger:
    """Reads each folder's list, and hashes each file, only once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Entry]]] = {}
        self._hashes: dict[Path, str] = {}

    def entries(self, path: Path) -> list[Entry]:
        """All that was ever written under this name, the latest first."""
        if path.parent not in self._folders:
            self._folders[path.parent] = _read(path.parent / NAME)
        return self._folders[path.parent].get(path.name, [])

    def result_at(self, path: Path) -> Entry | None:
        """The entry of a file that is exactly as jaxhaze wrote it. Any other file counts as an original."""
        return next((entry for entry in self.entries(path) if entry.result == self.hash_of(path)), None)

    def hash_of(self, path: Path) -> str:
        if path not in self._hashes:
            self._hashes[path] = _hash(path)
        return self._hashes[path]

    def enter(self, path: Path, partial: Path, source: Path, settings: str) -> None:
        """Lists `partial` before it becomes `path`, so that no interruption leaves a result that is not listed."""
        entry = Entry(path.name, _hash(partial), self.hash_of(source), settings)
        with (path.parent / NAME).open("a", encoding="ascii") as file:
            # The break goes first, so that a line which a full disk cut short spoils no other.
            file.write("\n" + json.dumps(entry))


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _read(path: Path) -> dict[str, list[Entry]]:
    entries: dict[str, list[Entry]] = {}
    with contextlib.suppress(OSError):
        for line in reversed(path.read_bytes().splitlines()):
            with contextlib.suppress(ValueError, TypeError):
                entry = Entry(*json.loads(line))
                entries.setdefault(entry.name, []).append(entry)
    return entries
