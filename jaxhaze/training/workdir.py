"""A run's folder: what it was started with, who is using it, and the weights that it has made."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import orbax.checkpoint as ocp
from etils import epath
from flax import traverse_util

from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import PathName, is_remote
from jaxhaze.training import presets
from jaxhaze.training.locks import exclusively
from jaxhaze.training.record import FORMAT_VERSION, RECORD, changed_settings, read_record
from jaxhaze.weights.sources import FINAL

logger = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"

# These keys may change between restarts, because the result does not depend on them.
_FREE_KEYS = {"log_every", "save_every", "remat", "data.threads", "data.workers"}


def locate(workdir: PathName) -> epath.Path:
    return epath.Path(workdir if is_remote(workdir) else os.path.abspath(workdir))


def has_checkpoints(folder: epath.Path) -> bool:
    return (folder / CHECKPOINTS).exists() and bool(ocp.utils.checkpoint_steps(folder / CHECKPOINTS))


@contextlib.contextmanager
def claim(folder: epath.Path, config: Mapping[str, Any], inputs: Mapping[str, int | None]) -> Iterator[None]:
    """Holds `folder` for a run, which must be new or the same as the one already there.

    `inputs` holds a fingerprint for each thing besides the config that the result depends on.
    """
    if folder.exists() and not (folder / RECORD).exists() and not _is_empty_folder(folder):
        raise JaxhazeError(f"{folder} exists and is not a work directory; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusively(folder):
        record = json.loads(json.dumps({"version": FORMAT_VERSION, "config": config, "inputs": inputs}))
        # A run that stopped before its first save has nothing to protect.
        if (folder / RECORD).exists() and (has_checkpoints(folder) or (folder / FINAL).exists()):
            _refuse_changes(folder, record)
        else:
            publish(folder / RECORD, json.dumps(record, indent=2).encode())
        yield


def publish(path: epath.Path, content: bytes) -> None:
    """Replaces a file in one move, locally or in a bucket."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    partial.replace(path)


def _is_empty_folder(path: epath.Path) -> bool:
    return path.is_dir() and all(child.name.startswith(".") for child in path.iterdir())


def _refuse_changes(folder: epath.Path, record: Mapping[str, Any]) -> None:
    saved = read_record(folder / RECORD)
    # Resolving gives the keys that later versions add their defaults.
    configs = (presets.resolve(run["config"]).model_dump(mode="json") for run in (saved, record))
    before, now = (traverse_util.flatten_dict(config, sep=".") for config in configs)
    changes = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in sorted((before.keys() | now.keys()) - _FREE_KEYS)
        if before.get(key) != now.get(key)
    ]
    changes += [f"--{name} is not the same" for name, mark in record["inputs"].items() if saved["inputs"][name] != mark]
    if changes:
        advice = f"use a new --workdir, or go on with that run by giving {folder / RECORD} as the config"
        raise JaxhazeError(f"{folder} holds a different run ({listing(changes, 4)}); {advice}")
    if (changed := changed_settings(saved)) and not (folder / FINAL).exists():
        logger.warning("This run was started before %s changed; the changelog says how.", ", ".join(changed))
