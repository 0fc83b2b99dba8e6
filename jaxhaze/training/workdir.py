"""A run's folder: what it was started with, who is using it, and the weights that it has made."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp
from etils import epath

from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.atomic import atomically
from jaxhaze.media.files import PathName, is_remote
from jaxhaze.training import presets
from jaxhaze.training.locks import exclusively
from jaxhaze.weights.run_record import FORMAT_VERSION, changed_sources, decisive, read_record
from jaxhaze.weights.sources import CHECKPOINTS, FINAL, RECORD


def locate(workdir: PathName) -> epath.Path:
    return epath.Path(workdir if is_remote(workdir) else os.path.abspath(workdir))


def file_name(stage: str) -> str:
    return re.sub(r"[^\w-]", "_", stage)


def saved_run(folder: epath.Path) -> dict[str, Any] | None:
    """The record of the run in `folder`. One that stopped before its first save has nothing to continue or protect."""
    has_checkpoints = (folder / CHECKPOINTS).exists() and bool(ocp.utils.checkpoint_steps(folder / CHECKPOINTS))
    if (folder / RECORD).exists() and (has_checkpoints or (folder / FINAL).exists()):
        return read_record(folder / RECORD)
    return None


@contextlib.contextmanager
def claim(folder: epath.Path, record: Mapping[str, Any]) -> Iterator[None]:
    """Holds `folder` for a run, which must be new or the same as the one already there."""
    if folder.exists() and not (folder / RECORD).exists() and not _is_empty_folder(folder):
        raise JaxhazeError(f"{folder} exists and is not a work directory; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusively(folder):
        if saved := saved_run(folder):
            _refuse_changes(folder, saved, record)
        else:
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


def _refuse_changes(folder: epath.Path, saved: Mapping[str, Any], record: Mapping[str, Any]) -> None:
    # Resolving gives the keys that later versions add their defaults.
    before, now = (decisive(presets.resolve(run["config"]).model_dump(mode="json")) for run in (saved, record))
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
    if changes:
        advice = f"give {folder / RECORD} as the config, with any code of your own by --import"
        advice = "give its data again" if differing & {"count", "data", "contents", "validate"} else advice
        raise JaxhazeError(f"{folder} holds a different run ({listing(changes, 4)}); use a new --workdir, or {advice}")
