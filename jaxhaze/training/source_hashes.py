"""Hashes of a user's own source code, so that a run does not resume with other code than it began with."""

import contextlib
import hashlib
import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jaxhaze

# A file with one of these in its path belongs to Python, to an installed package or to jaxhaze.
_LIBRARIES = ("site-packages", "dist-packages", os.path.dirname(os.__file__), jaxhaze.__path__[0] + os.sep)


def source_hashes(definitions: Mapping[str, Any]) -> dict[str, str]:
    """Hashes the file or notebook cell that defines each class or function, and each module that is no library's.

    Any module that the user has imported may hold a helper or a constant. The main script counts only if it has one
    of the `definitions`, because it is edited for many other reasons.
    """
    sources = {name: _source_around(definition) for name, definition in definitions.items()}
    for name, module in list(sys.modules.items()):
        # A lazy module would import itself if it were asked in the usual way.
        path = inspect.getattr_static(module, "__file__", None)
        is_users = isinstance(path, str) and not any(library in path for library in _LIBRARIES)
        if is_users and name not in ("__main__", "__mp_main__") and os.path.isfile(path):
            sources[f"module {name.strip('<>')}"] = Path(path).read_bytes()
    return {name: hashlib.sha256(source).hexdigest() for name, source in sources.items() if source}


def _source_around(definition: Any) -> bytes:
    """Returns the whole text in which a class or a function was defined, or nothing if Python has not kept it."""
    # In a notebook, only its methods know which cell a class is from.
    functions = vars(definition).values() if inspect.isclass(definition) else [definition]
    for function in map(inspect.unwrap, functions):
        if inspect.isfunction(function) and function.__module__ == definition.__module__:
            with contextlib.suppress(OSError):  # a method that dataclasses wrote has no text
                return "".join(inspect.findsource(function)[0]).encode()
    return b""
