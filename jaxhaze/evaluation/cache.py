"""Scores that have been computed before, by a digest of everything that they depend on."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np

from jaxhaze import metrics
from jaxhaze.inference.engines.traces import source_digest
from jaxhaze.media.files import PathName
from jaxhaze.tasks.task import Row


class ScoreCache:
    """If its file is damaged or cannot be written, the scores are only computed again."""

    def __init__(self, path: PathName | None) -> None:
        # A user's metric can change under its name.
        self.in_use = bool(path) and not metrics.REGISTERED
        self._database = sqlite3.connect(":memory:")
        with contextlib.suppress(OSError, sqlite3.Error):
            if path and self.in_use:
                Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._database = sqlite3.connect(path, timeout=1, isolation_level=None)
                self._database.execute("pragma synchronous = off")
                self._database.execute("create table if not exists scores (key text primary key, row text)")

    def key(self, words: str, arrays: Iterable[np.ndarray]) -> str | None:
        """Digests what a score depends on. Without a file there is no key, and nothing is kept."""
        if not self.in_use:
            return None
        digest = hashlib.sha256(f"{source_digest()} {jax.default_backend()} {words}".encode())
        for x in arrays:
            digest.update(f"{x.shape} {x.dtype}".encode())
            digest.update(np.ascontiguousarray(x).data)
        return digest.hexdigest()

    def get(self, key: str) -> Row | None:
        with contextlib.suppress(sqlite3.Error, TypeError, ValueError):
            return json.loads(*self._database.execute("select row from scores where key = ?", [key]).fetchone())
        return None

    def put(self, key: str, row: Row) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._database.execute("replace into scores values (?, ?)", [key, json.dumps(row)])

    def close(self) -> None:
        self._database.close()
