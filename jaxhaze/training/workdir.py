"""A run's folder: what it was started with, who is using it, and the weights that it has made."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp
import safetensors.numpy
from etils import epath

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.atomic import atomically, keep_private
from jaxhaze.media.files import PathName, is_remote
from jaxhaze.training import presets
from jaxhaze.training.locks import exclusively
from jaxhaze.weights import hub
from jaxhaze.weights.file import checksum, flatten
from jaxhaze.weights.run_record import FORMAT_VERSION, changed_sources, decisive, read_record
from jaxhaze.weights.sources import CHECKPOINTS, FINAL, LATEST, RECORD


def locate(workdir: PathName) -> epath.Path:
    return epath.Path(workdir if is_remote(workdir) else os.path.abspath(workdir))


def file_name(stage: str) -> str:
    return re.sub(r"[^\w-]", "_", stage)


def saved_run(folder: epath.Path) -> dict[str, Any] | None:
    """The record of the run in `folder`, or None if there is nothing to continue from."""
    has_checkpoints = (folder / CHECKPOINTS).exists() and bool(ocp.utils.checkpoint_steps(folder / CHECKPOINTS))
    if (folder / RECORD).exists() and (has_checkpoints or (folder / FINAL).exists()):
        return read_record(folder / RECORD)
    return None


@contextlib.contextmanager
def claim(
    folder: epath.Path, record: Mapping[str, Any], start: Tree = None, like: Iterable[PathName] = ()
) -> Iterator[None]:
    """Holds `folder` for a run, which must be new or the same as the one already there.

    `start` holds a new run's variables. Its samples show the pictures in `like`, so it is as private as they are.
    """
    if folder.exists() and not _is_empty_folder(folder) and not _has_our_record(folder):
        raise JaxhazeError(f"{folder} exists and is not a work directory; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusively(folder):
        saved = saved_run(folder)
        if saved:
            _refuse_changes(folder, saved, record)
        else:
            if (folder / RECORD).exists():
                _refuse_restart(folder, record, start)
            if not is_remote(folder):
                keep_private(Path(folder), like)
            publish(folder / RECORD, json.dumps({"version": FORMAT_VERSION, **record}, indent=2).encode())
        yield


def publish(path: epath.Path, content: bytes) -> None:
    """Replaces a file in one move. A bucket does that by itself."""
    if is_remote(path):
        path.write_bytes(content)
    else:
        with atomically(Path(path)) as partial:
            partial.write_bytes(content)


def _is_empty_folder(path: epath.Path) -> bool:
    return path.is_dir() and all(child.name.startswith(".") for child in path.iterdir())


def _has_our_record(folder: epath.Path) -> bool:
    """Other tools write a run.json too. One of ours that is damaged is reported when it is read."""
    return (folder / RECORD).exists() and b'"inputs":' in (folder / RECORD).read_bytes()


def _refuse_restart(folder: epath.Path, record: Mapping[str, Any], start: Tree) -> None:
    """A run with no checkpoint may begin again only as the same run, and only if that loses nothing that it learned."""
    if (folder / LATEST).exists():
        latest = safetensors.numpy.load((folder / LATEST).read_bytes())
        has_learned = checksum(latest) != checksum({name: np.float32(x) for name, x in flatten(start).items()})
    else:
        has_learned = (folder / "stages").exists()
    if _changes(read_record(folder / RECORD), record):
        raise JaxhazeError(
            f"{folder} holds a different run, which has no checkpoint; remove it, or use a new --workdir"
        )
    if has_learned:
        raise JaxhazeError(
            f"{folder} holds weights but no checkpoint to go on from; use a new --workdir, with --init {folder}"
        )


def _refuse_changes(folder: epath.Path, saved: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    if changes := _changes(saved, record):
        advice = f"give {folder / RECORD} as the config, with any code of your own by --import"
        if any(change.startswith(("--data", "--validate")) for change in changes):
            advice = "give its data again"
        raise JaxhazeError(f"{folder} holds a different run ({listing(changes, 4)}); use a new --workdir, or {advice}")


def _changes(saved: Mapping[str, Any], record: Mapping[str, Any]) -> list[str]:
    """How two runs differ, in words."""
    before = _settings(saved)
    now = _settings(record)
    changes = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key)
    ]
    # Format versions 1 and 2 have fewer fingerprints, and no validation set.
    then, inputs = {**record["inputs"], "validate": None, **saved["inputs"]}, record["inputs"]
    differing = {name for name in inputs if then[name] != inputs[name]}
    if "count" in differing:
        changes.append(f"--data is not the same: it had {then['count']} records and now has {inputs['count']}")
    elif differing & {"data", "contents"}:
        changes.append("--data is not the same: its names, pictures or maps have changed")
    changes += [f"--{name} is not the same" for name in ("validate", "init") if name in differing]
    if edited := changed_sources(saved, record):
        changes.append(f"your own code has changed: {listing(edited, 4)}")
    return changes


def _settings(run: Mapping[str, Any]) -> dict[str, Any]:
    # Resolving gives the keys that later versions add their defaults.
    settings = decisive(presets.resolve(run["config"]).model_dump(mode="json"))
    # Older runs named weights on the hub without the prefix.
    return {key: x.removeprefix(hub.PREFIX) if isinstance(x, str) else x for key, x in settings.items()}
