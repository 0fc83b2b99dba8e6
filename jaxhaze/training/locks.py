"""Keeping a second run out of a live work directory."""

import contextlib
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import is_remote

logger = logging.getLogger(__name__)

#: Seconds between renewals of a lease. One that misses three is taken to be dead.
HEARTBEAT = 10.0


def exclusively(folder: epath.Path) -> contextlib.AbstractContextManager[None]:
    return lease(folder / ".lease") if is_remote(folder) else _file_lock(folder / ".lock")


@contextlib.contextmanager
def _file_lock(path: epath.Path) -> Iterator[None]:
    # The system lets go of this lock when its holder dies, so a killed run restarts at once.
    try:
        held = filelock.FileLock(os.fspath(path), blocking=False).acquire()
    except filelock.Timeout:
        raise JaxhazeError(f"another run is using {path.parent}") from None
    with held:
        yield


@contextlib.contextmanager
def lease(path: epath.Path, heartbeat: float = HEARTBEAT) -> Iterator[None]:
    """Buckets have no locks, so the holder keeps rewriting a file, and a newcomer watches for that."""

    def read() -> str:
        return path.read_text() if path.exists() else ""

    def renew() -> str:
        path.write_text(token := uuid.uuid4().hex)
        return token

    def stays(content: str, seconds: float) -> bool:
        time.sleep(seconds)
        return read() == content

    # The second check catches a run that started at the same moment.
    if ((found := read()) and not all(stays(found, heartbeat) for _ in range(3))) or not stays(renew(), heartbeat / 5):
        raise JaxhazeError(f"another run is using {path.parent}")

    def keep_renewing() -> None:
        while not released.wait(heartbeat):
            try:
                renew()
            except OSError as error:
                logger.warning("Could not renew %s: %s", path, error)

    released = threading.Event()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        path.unlink(missing_ok=True)
