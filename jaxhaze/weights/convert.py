"""Turning the authors' IPUDN and DCPDN checkpoints into weights files."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxhaze import models
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import PathName, check_outputs
from jaxhaze.weights import pytorch_names as names
from jaxhaze.weights.file import Weights, check_tensors, flatten, shapes_of, unflatten, write_weights
from jaxhaze.weights.pytorch_file import read_checkpoint

# A tensor that only that network has.
_SIGNATURES = {
    "dcpdn": "tran_dense.conv0.weight",
    "transmission": "dense_block4.conv1.weight",
    "light": "inc.conv.conv.0.weight",
    "loop": "res_branch.0.conv0.0.weight",
}

# Wrappers' prefixes, and tensors that the authors' code saves but never reads or never changes.
_WRAPPERS = re.compile(r"^((module|model)\.)+")
_UNUSED = re.compile(r"(tran_est|batch1|sub_mean)\.")


def convert(
    checkpoints: PathName | Sequence[PathName],
    output: PathName,
    *,
    overwrite: bool = False,
) -> str:
    """Writes a weights file, and returns the model's name. IPUDN's networks may be in separate files."""
    paths = [Path(p) for p in ([checkpoints] if isinstance(checkpoints, str | os.PathLike) else checkpoints)]
    target = Path(output)
    check_outputs([target], paths, overwrite)
    networks: dict[str, names.Tensors] = {}
    for path in paths:
        for name, tensors in _networks(path).items():
            if networks.setdefault(name, tensors) is not tensors:
                raise JaxhazeError(f"{path} holds a second {name} network")
    try:
        weights = _dcpdn(networks["dcpdn"]) if set(networks) == {"dcpdn"} else _ipudn(networks)
    except JaxhazeError as error:
        raise JaxhazeError(f"{listing(paths)}: {error}") from None
    write_weights(target, weights)
    return weights.config["name"]


def _networks(path: Path) -> Mapping[str, names.Tensors]:
    saved = read_checkpoint(path)
    sections = [saved, *saved.values()] if isinstance(saved, dict) else []
    state_dicts = [_cleaned(section) for section in sections if isinstance(section, dict)]
    found = {name: tensors for tensors in state_dicts for name, key in _SIGNATURES.items() if key in tensors}
    if isinstance(saved, dict) and "modelh" in saved and "loop" not in found:
        raise JaxhazeError(f"{path} has another dehazing network, such as IPUDN_Grid's or IPUDN_MSBDN's")
    if not found:
        seen = listing((key for tensors in state_dicts for key in tensors), 3) or "no tensors"
        raise JaxhazeError(f"{path} is neither IPUDN nor DCPDN's generator; it holds {seen}")
    return found


def _cleaned(section: dict[Any, Any]) -> dict[str, np.ndarray]:
    tensors = {_WRAPPERS.sub("", str(key)): x for key, x in section.items() if isinstance(x, np.ndarray)}
    return {key: x for key, x in tensors.items() if not _UNUSED.match(key)}


def _ipudn(networks: dict[str, names.Tensors]) -> Weights:
    if set(networks) != set(names.IPUDN):
        raise JaxhazeError(
            f"found {listing(networks)}, but IPUDN needs its transmission, light and loop networks; "
            "give the three stages' files together"
        )
    variables: dict[str, np.ndarray] = {}
    for part, tensors in networks.items():
        variables |= names.translate(names.with_gates_joined(tensors), names.within(names.IPUDN[part], "", f"{part}/"))
    return _checked({"name": "ipudn"}, variables)


def _dcpdn(tensors: names.Tensors) -> Weights:
    # The authors test in training mode, so the stored statistics were never used.
    variables = names.translate({key: x for key, x in tensors.items() if ".running_" not in key}, names.DCPDN)
    return _checked({"name": "dcpdn", "statistics": "image", "min_transmission": 0.0}, variables)


def _checked(config: dict[str, Any], variables: names.Tensors) -> Weights:
    check_tensors(variables, flatten(shapes_of(config)))
    return Weights(models.complete(config), unflatten(variables))
