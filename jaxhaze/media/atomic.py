"""Writing files so that each is whole or absent, is as private as its sources, and has one writer."""

import contextlib
import functools
import logging
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName, files_in

logger = logging.getLogger(__name__)

_PREFIX = ".jaxhaze-"


@contextlib.contextmanager
def atomically(path: Path, like: Iterable[PathName | None] = (), overwrite: bool = True) -> Iterator[Path]:
    """Yields a hidden place for a file or a folder that becomes `path` if all goes well.

    The result is no more open to others than the files and folders in `like`, or than what it replaces.
    Without `overwrite`, a file that another command has put at `path` in the meantime stays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep_once(path.parent.absolute())
    scratch = path.parent / f"{_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        # On Windows, a file would keep a private folder's permissions after it is moved out.
        scratch.mkdir(mode=0o777 if sys.platform == "win32" else 0o700)
        with _lock(scratch):
            partial = scratch / f"partial{path.suffix}"
            yield partial
            if partial.is_file():
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())  # network drives report a full disk no sooner
            keep_private(partial, [*like, path])
            if path.is_file() and not overwrite:
                raise JaxhazeError(f"{path} was written by another command in the meantime, and is left as it is")
            if partial.is_dir() and path.is_dir():  # only an empty folder can be replaced in one move
                path.replace(scratch / "replaced")
            partial.replace(path)
    except OSError as error:
        if error.filename and _PREFIX not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or "cannot be written whole; is the disk full?", str(path)) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Holds an output folder, after waiting for any other command that holds it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".jaxhaze.lock")
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        logger.warning("Waiting for another command, which is writing to %s.", folder)
        held = lock.acquire()
    with held:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows removes it when it is released
                os.unlink(lock.lock_file)


def keep_private(path: Path, sources: Iterable[PathName | None]) -> None:
    """Closes a file or a folder to whoever cannot read all the `sources`, or cannot enter the folders above them."""
    status = path.stat()
    files = {Path(os.path.realpath(file)) for file in files_in(sources)}
    folders = {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}
    folders -= set(path.resolve().parents)  # these guard the result too

    allowed = 0o066
    for file in files:
        allowed &= _rights_of_others(file, status.st_gid)
    for folder in folders:
        may_enter = _rights_of_others(folder, status.st_gid)
        if not may_enter & stat.S_IXGRP:
            allowed &= ~stat.S_IRWXG
        if not may_enter & stat.S_IXOTH:
            allowed &= ~stat.S_IRWXO

    denied = 0o066 & ~allowed if path.is_file() else 0
    if not allowed & stat.S_IRGRP:
        denied |= stat.S_IRWXG
    if not allowed & stat.S_IROTH:
        denied |= stat.S_IRWXO
    if status.st_mode & denied:
        with contextlib.suppress(PermissionError):  # memory cards have no modes
            path.chmod(stat.S_IMODE(status.st_mode) & ~denied)


def _rights_of_others(source: Path, our_group: int) -> int:
    """The mode bits that `source` surely grants to members of `our_group`, and to everybody else."""
    status = source.stat()
    group, others = status.st_mode >> 3 & 0o7, status.st_mode & 0o7
    if status.st_gid != our_group:  # anyone may or may not be in its group
        group = others = group & others
    return group << 3 | others


def sweep(folder: Path) -> None:
    """Removes the partial files of processes that were killed. A live one holds its lock."""
    for scratch in filter(Path.is_dir, folder.glob(f"{_PREFIX}*")):
        with contextlib.suppress(OSError):
            if (scratch / "lock").exists():
                with _lock(scratch).acquire(blocking=False):
                    pass
                shutil.rmtree(scratch)


_sweep_once = functools.lru_cache(4096)(sweep)


def _lock(scratch: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(scratch / "lock")
