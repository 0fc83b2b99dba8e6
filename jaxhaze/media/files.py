"""Finding files, and writing them so that a reader finds all of one or none of it."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from jaxhaze.errors import JaxhazeError

PathName = str | os.PathLike[str]

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts")

# What archivers and file servers leave among people's pictures.
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini")


def visible_files(root: Path, skip: Path | None = None) -> Iterator[str]:
    """The files below `root`, sorted, but for hidden ones and those in `skip`. Links are followed."""
    root_path = os.path.realpath(root)
    skipped = {os.path.realpath(skip)} - {root_path} if skip else set()

    def walk(folder: str, above: frozenset[str]) -> Iterator[str]:
        with os.scandir(folder) as scan:
            entries = sorted((e.name, e.path, e.is_dir()) for e in scan if e.name[0] != "." and e.name not in _CLUTTER)
        for _, path, is_folder in entries:
            if not is_folder:
                yield path
            elif (real := os.path.realpath(path)) not in above:
                yield from walk(path, above | {real})

    return walk(os.fspath(root), frozenset({root_path, *skipped}))


def is_remote(path: PathName) -> bool:
    return "://" in str(path)


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise JaxhazeError(f"{path} is a folder; give a file's name")
    if path.exists() and not overwrite:
        raise JaxhazeError(f"{path} exists; pass --overwrite to replace it")


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a hidden name with the same extension, for a file or a folder that becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".jaxhaze-{uuid.uuid4().hex[:12]}{path.suffix}")
    displaced = partial.with_name(f"{partial.name}.old")
    try:
        yield partial
        if partial.is_dir() and path.is_dir():  # only an empty folder can be replaced in one move
            path.replace(displaced)
        partial.replace(path)
    finally:
        for folder in filter(Path.is_dir, (partial, displaced)):
            shutil.rmtree(folder)
        partial.unlink(missing_ok=True)
