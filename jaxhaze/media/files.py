"""Finding files, and the one rule for whether a path may be written."""

import contextlib
import errno
import os
import shutil
import tempfile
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


def files_in(paths: Iterable[PathName | None]) -> Iterator[PathName]:
    """The files among `paths`, and those in the folders among them. Whatever does not exist is skipped."""
    for path in filter(None, paths):
        found = visible_files(Path(path)) if os.path.isdir(path) else [path]
        yield from filter(os.path.exists, found)


def is_remote(path: PathName) -> bool:
    return "://" in str(path)


def require_space(folder: PathName, size: int = 0) -> None:
    """For libraries that meet a full disk in threads of their own, with a traceback from each."""
    if not is_remote(folder) and shutil.disk_usage(folder).free < size + 2**20:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(folder))


def check_outputs(outputs: Iterable[PathName], inputs: Iterable[PathName | None], overwrite: bool) -> None:
    """Raises unless all the files `outputs` may be written. Every command calls this before it starts its work.

    Each needs a name of its own, in a place that can be written. One that exists is replaced only with `overwrite`,
    and never if it is Python code or, under any name, one of the `inputs`. A folder there stands for its files.
    """
    paths = [Path(output) for output in outputs]
    _refuse_twins(paths)
    existing = [path for path in paths if os.path.lexists(path)]
    _refuse_inputs(existing, inputs)
    for path in existing:
        _refuse_existing(path, overwrite)
    for path in {path.parent: path for path in paths}.values():
        _require_writable(path)


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise JaxhazeError(f"{path} is a folder; give a file's name")
    if path.exists() and not path.is_file():
        raise JaxhazeError(f"{path} is a device or a pipe; give a file's name")
    if os.path.realpath(path).endswith(".py") and path.exists():
        raise JaxhazeError(f"{path} is Python code, which is never overwritten; choose another output")
    if os.path.lexists(path) and not overwrite:
        raise JaxhazeError(f"{path} exists; pass --overwrite to replace it")


def _refuse_inputs(outputs: Iterable[Path], inputs: Iterable[PathName | None]) -> None:
    existing = {_identity(path): path for path in outputs if os.path.exists(path)}
    if not existing:
        return
    for path in files_in(inputs):
        if output := existing.get(_identity(path)):
            raise JaxhazeError(f"{output} is one of the inputs, which are never overwritten; choose another output")


def _refuse_twins(paths: Iterable[Path]) -> None:
    seen = set()
    for path in paths:
        # Without regard to case, as on most memory cards and laptops.
        name = os.path.realpath(path).casefold()
        if name in seen:
            raise JaxhazeError(f"two outputs would be written to {path}; they each need a name of their own")
        seen.add(name)


def _require_writable(path: Path) -> None:
    """Makes a nameless file in the nearest folder that exists, because permissions do not tell the whole story."""
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    try:
        with tempfile.TemporaryFile(dir=folder), contextlib.suppress(FileNotFoundError):
            path.lstat()  # fails if the name is too long
    except OSError as error:
        raise JaxhazeError(f"cannot write {path}: {error.strerror}") from None


def _identity(path: PathName) -> object:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
