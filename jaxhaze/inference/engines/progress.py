"""Showing how far a slow model has got with one picture."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from tqdm.auto import tqdm

logger = logging.getLogger(__name__)

#: The seconds before a bar appears and, where there is no terminal for one, between lines in the log.
BAR_DELAY, LOG_INTERVAL = 5, 30


@contextlib.contextmanager
def counting_tiles(total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each tile. A picture that is done quickly shows nothing."""
    started = logged = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, logged
        done += 1
        bar.update()
        now = time.monotonic()
        if bar.disable and done < total and now >= logged + LOG_INTERVAL:
            left = tqdm.format_interval((now - started) * (total - done) / done)
            logger.info("%d%% of this picture is done, with %s left.", 100 * done // total, left)
            logged = now

    with tqdm(desc="This picture", total=total, unit="tile", delay=BAR_DELAY, leave=False, disable=None) as bar:
        yield advance
