"""The weights file: safetensors, with the model's config, a format version and a checksum."""

import functools
import json
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from jaxhaze import models
from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.atomic import atomically

FORMAT_VERSION = 1


class Weights(NamedTuple):
    """A model's `config`, as `models.build` takes it, and its Flax `variables`."""

    config: dict[str, Any]
    variables: Tree


def encode(weights: Weights, untrained: Collection[str] = (), half: bool = False) -> bytes:
    """Makes a file's content. `untrained` names the parts that still have their random starting values."""
    tensors = {name: np.array(x, np.float32, order="C") for name, x in flatten(weights.variables).items()}
    if half:
        tensors = {name: _halved(x) for name, x in tensors.items()}
    header = {"version": FORMAT_VERSION, "model": models.complete(weights.config), "crc32": checksum(tensors)}
    header |= {"untrained": sorted(untrained)} if untrained else {}
    return safetensors.numpy.save(tensors, {"jaxhaze": json.dumps(header, sort_keys=True)})


def _halved(tensor: np.ndarray) -> np.ndarray:
    """Rounds a kernel to float16. Vectors take little room, and a norm's statistics need their range."""
    if tensor.ndim < 2 or np.abs(tensor).max() > np.finfo(np.float16).max:
        return tensor
    return tensor.astype(np.float16)


def write_weights(path: Path, weights: Weights, half: bool = False) -> None:
    with atomically(path) as partial:
        partial.write_bytes(encode(weights, half=half))


def read_weights(path: Path, trusted: bool = False) -> Weights:
    """Reads strictly: the file must hold exactly the tensors of the model that it names.

    A `trusted` file has only its checksum verified, which saves tracing the model.
    """
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = _header(file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        config = models.complete(_migrated(header["model"]))
        shapes = tensors if trusted else flatten(shapes_of(config))
        check_tensors(tensors, shapes)
        if checksum(tensors) != header["crc32"]:
            raise JaxhazeError("the file is damaged: its checksum does not match")
    except JaxhazeError as error:
        raise JaxhazeError(f"{path}: {error}") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        hint = "; `jaxhaze convert` reads PyTorch checkpoints" if {".pth", ".pt"} & {*path.suffixes} else ""
        raise JaxhazeError(f"{path} is damaged or is not a weights file ({error}){hint}") from None
    types = {name: np.float32 if trusted else shapes[name].dtype for name in tensors}
    return Weights(config, unflatten({name: x.astype(types[name], copy=False) for name, x in tensors.items()}))


def untrained_parts(path: Path) -> list[str]:
    with safetensors.safe_open(path, "numpy") as file:
        return _header(file.metadata()).get("untrained", [])


def shapes_of(config: Mapping[str, Any]) -> Tree:
    """The shapes of a model's variables, found without computing anything."""
    return jax.eval_shape(functools.partial(initialise, config), jax.random.key(0))


def initialise(config: Mapping[str, Any], key: jax.Array) -> Tree:
    """A model's variables, at their random starting values."""
    network = models.as_network(models.build(config))
    return network.init({"params": key, "dropout": key}, *network.blank_inputs())


def check_tensors(found: Mapping[str, np.ndarray], expected: Mapping[str, Any]) -> None:
    """Names every tensor that is missing, unexpected, misshapen or not finite."""
    problems = [f"{name} is missing" for name in expected if name not in found]
    for name, tensor in found.items():
        if name not in expected:
            problems.append(f"{name} is not part of the model")
        elif tensor.shape != expected[name].shape:
            problems.append(f"{name} has shape {tensor.shape}, not {expected[name].shape}")
        elif not np.isfinite(tensor).all():
            problems.append(f"{name} is not finite")
    if problems:
        raise JaxhazeError("; ".join(problems))


def flatten(variables: Tree) -> dict[str, Any]:
    return traverse_util.flatten_dict(variables, sep="/")


def unflatten(tensors: Mapping[str, Any]) -> Tree:
    return traverse_util.unflatten_dict(dict(tensors), sep="/")


def _header(metadata: Mapping[str, str]) -> dict[str, Any]:
    if "jaxhaze" not in metadata:
        raise JaxhazeError("this safetensors file was not written by jaxhaze")
    header = json.loads(metadata["jaxhaze"])
    if header["version"] != FORMAT_VERSION:
        raise JaxhazeError(f"format version {header['version']} needs a newer jaxhaze")
    return header


def _migrated(model: dict[str, Any]) -> dict[str, Any]:
    """Settings that a file lacks have defaults which keep its pictures. This one followed from the floors."""
    if {"min_colour_transmission", "min_transmission"} <= model.keys():
        return {"limit_balance": model["min_colour_transmission"] > model["min_transmission"]} | model
    return model


def checksum(tensors: Mapping[str, Any]) -> int:
    return functools.reduce(lambda crc, name: zlib.crc32(np.asarray(tensors[name]).tobytes(), crc), sorted(tensors), 0)
