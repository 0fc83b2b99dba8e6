"""ImageNet weights for DenseNet-121 and VGG, from huggingface.co or from a file."""

import re
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.models.vgg import Vgg
from jaxhaze.weights import pytorch_names as names
from jaxhaze.weights.file import check_tensors, flatten, unflatten
from jaxhaze.weights.pytorch_file import read_checkpoint


def with_encoder(variables: Tree, source: str) -> Tree:
    """Puts DenseNet's weights into the model's submodule named "encoder"."""
    flat = flatten(variables)
    wanted = {name: x for name, x in flat.items() if "/encoder/" in name}
    if not wanted:
        raise JaxhazeError("the config names an `encoder`, but this model has none")
    place = next(iter(wanted)).split("/", 1)[1].split("encoder/")[0] + "encoder/"
    found = names.translate(_features(source, "encoder"), names.within(names.DENSENET, "", place))
    found = {name: x for name, x in found.items() if name in wanted}
    try:
        check_tensors(found, wanted)
    except JaxhazeError as error:
        raise JaxhazeError(f"{source} does not fit this model's DenseNet: {str(error).split(';')[0]}") from None
    return unflatten(flat | found)


def load_vgg(source: str, taps: Sequence[str]) -> tuple[Vgg, Tree]:
    """A VGG of whichever depth the file has, cut after the last block that `taps` need."""
    tensors = _features(source, "perceptual.weights")
    indices = sorted(int(key.split(".")[0]) for key in tensors if re.fullmatch(r"\d+\.weight", key))
    if not indices or any(tensors[f"{i}.weight"].shape[2:] != (3, 3) for i in indices):
        raise JaxhazeError(f"{source} is not a VGG without batch normalisation")
    # Convolutions are two indices apart, or three across a pool.
    blocks: list[list[int]] = []
    for index in indices:
        if not blocks or index - blocks[-1][-1] > 2:
            blocks.append([])
        blocks[-1].append(index)
    layers = {f"{b}_{i}": index for b, block in enumerate(blocks, 1) for i, index in enumerate(block, 1)}
    if unknown := [tap for tap in taps if tap[:4] not in ("conv", "relu") or tap[4:] not in layers]:
        raise JaxhazeError(f"{source} has no layer {', '.join(unknown)}; layers are named like conv2_2 or relu2_2")
    blocks = blocks[: max(int(tap[4]) for tap in taps)]
    needed = {key: x for key, x in tensors.items() if int(key.split(".")[0]) <= blocks[-1][-1]}
    variables = names.translate(needed, [(str(index), f"conv{layer}") for layer, index in layers.items()])
    widths = tuple(tuple(len(tensors[f"{index}.weight"]) for index in block) for block in blocks)
    return Vgg(widths, tuple(taps)), unflatten(variables)


def _features(source: str, key: str) -> dict[str, np.ndarray]:
    """The convolutional part of a timm or torchvision state dict. `key` is where the config names it."""
    path = Path(source)
    if not path.is_file():
        path = _download(source, key)
    if path.suffix != ".safetensors":
        saved = read_checkpoint(path)
        tensors = saved if isinstance(saved, dict) else {}
        return {name.removeprefix("features."): x for name, x in tensors.items() if name.startswith("features.")}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            wanted = [name for name in file.keys() if name.startswith("features.")]  # noqa: SIM118
            return {name.removeprefix("features."): file.get_tensor(name) for name in wanted}
    except safetensors.SafetensorError as error:
        raise JaxhazeError(f"{path} is damaged or is not a safetensors file ({error})") from None


def _download(name: str, key: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or name.endswith((".safetensors", ".pth", ".pt", ".bin")):
        raise JaxhazeError(f"{key} is {name}, which is neither a file nor a name on huggingface.co")
    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise JaxhazeError(
            f"cannot fetch {name} ({type(error).__name__}). Download model.safetensors from "
            f"https://huggingface.co/{name} and pass --set {key}=FILE"
        ) from error
