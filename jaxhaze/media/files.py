"""Finding files, and refusing to write over those that matter."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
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


def require_space(folder: PathName, size: int = 0) -> None:
    """For libraries that meet a full disk in threads of their own, with a traceback from each."""
    if not is_remote(folder) and shutil.disk_usage(folder).free < size + 2**20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(folder))


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise JaxhazeError(f"{path} is a folder; give a file's name")
    if path.exists() and not overwrite:
        raise JaxhazeError(f"{path} exists; pass --overwrite to replace it")


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[PathName | None]) -> None:
    """No output may be an input, under any name. An input that is a folder stands for the files in it."""
    existing = {_identity(path): path for path in outputs if os.path.exists(path)}
    for source in filter(None, inputs if existing else ()):
        for path in visible_files(Path(source)) if os.path.isdir(source) else [source]:
            if os.path.exists(path) and (output := existing.get(_identity(path))):
                raise JaxhazeError(f"{output} is one of the inputs, which are never overwritten; choose another output")


def _identity(path: PathName) -> object:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
