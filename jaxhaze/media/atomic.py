"""Writing a file so that a reader finds all of it or none, whatever becomes of the disk or the process."""

import contextlib
import functools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

_PREFIX = ".jaxhaze-"


@contextlib.contextmanager
def atomically(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yields a hidden place for a file or a folder that becomes `path` if all goes well.

    The result is no more open to others than `like`, or than the file that it replaces.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep_once(path.parent.absolute())
    scratch = None
    try:
        scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=path.parent))
        with _lock(scratch):
            yield (partial := scratch / f"partial{path.suffix}")
            if partial.is_file():
                _settle(partial, [other for other in (like, path) if other and other.is_file()])
            elif path.is_dir():  # only an empty folder can be replaced in one move
                path.replace(scratch / "replaced")
            partial.replace(path)
    except OSError as error:
        if error.filename and _PREFIX not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or "cannot be written whole; is the disk full?", str(path)) from None
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)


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


def _settle(partial: Path, examples: list[Path]) -> None:
    with partial.open("rb+") as file:
        os.fsync(file.fileno())  # network drives report a full disk no sooner
    mode = allowed = stat.S_IMODE(partial.stat().st_mode)
    for example in examples:
        allowed &= example.stat().st_mode | stat.S_IRWXU
    if allowed != mode:
        with contextlib.suppress(PermissionError):  # memory cards have no modes
            partial.chmod(allowed)
