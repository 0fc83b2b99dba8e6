"""The entry point, and the settings that a command may make but a library must not."""

import contextlib
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import TracebackType

from jaxhaze import user_code
from jaxhaze.cli import commands
from jaxhaze.cli.parser import parser
from jaxhaze.errors import JaxhazeError, describe

# Past this, JAX removes the compiled programs that have gone unused for longest.
_CACHE_BYTES = 256 * 2**20


def launch() -> None:
    """`main`, in a process of its own."""
    _use_cache_folder()
    if sys.argv[1:2] != ["train"]:  # or JAX would take three quarters of a GPU's memory at once
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("SVT_LOG", "0")  # the AV1 encoder
    warnings.filterwarnings("ignore", module="PIL")  # about odd tags, which pass through as they are
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows code page lacks σ, and a file's name may be any bytes
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.excepthook = _print_unless_late
    status = main()
    if sys.argv[1] in ("dehaze", "saliency"):
        # Every file is closed by now, and tearing JAX down would add a tenth to a small photo's time.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    # Importing and tracing make many objects and little garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    # So that a terminated job removes its partial files, as an interrupted one does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _messages_on_stderr():
            for source in arguments.code:
                user_code.run(source)
            return getattr(commands, arguments.command)(arguments)
    except (JaxhazeError, OSError) as error:
        print(f"jaxhaze: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"jaxhaze: interrupted{f'; {interrupt}' if interrupt.args else ''}", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def _print_unless_late(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Orbax gives up on a damaged checkpoint at its first failed read, and the others then find their loop closed."""
    if error.args != ("Event loop is closed",):
        sys.__excepthook__(kind, error, trace)


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm.auto import tqdm

        tqdm.write(("jaxhaze: " if record.levelno >= logging.ERROR else "") + record.getMessage(), sys.stderr)


@contextlib.contextmanager
def _messages_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("jaxhaze"), _AboveTheBar()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def _use_cache_folder() -> None:
    """JAX reads these when it is imported. Without a folder to write to, every run compiles."""
    import platformdirs

    folder = platformdirs.user_cache_path("jaxhaze") / "programs"
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Only the first of several hosts fills the cache, and hosts must not differ in what they compile.
    has_other_hosts = any(argument.startswith(("--cluster", "--coordinator")) for argument in sys.argv)
    if os.access(folder, os.W_OK) and not has_other_hosts:
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
        os.environ.setdefault("JAXHAZE_TRACES", str(folder))
        os.environ.setdefault("JAXHAZE_SCORES", str(folder.with_name("scores.sqlite")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
