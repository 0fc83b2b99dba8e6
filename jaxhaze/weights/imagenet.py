"""ImageNet weights for DenseNet-121, VGG and MobileNetV2, from huggingface.co, a file or a bundled model."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.models.backbones.vgg import Vgg
from jaxhaze.weights import hub
from jaxhaze.weights import pytorch_names as names
from jaxhaze.weights.file import check_tensors, flatten, unflatten
from jaxhaze.weights.pytorch_file import read_checkpoint
from jaxhaze.weights.sources import BUNDLED, find_weights

_CLASSIFIERS = ("classifier", "head", "pre_logits")

# Released configs and work directories name these without "hf://".
_PRESETS_BACKBONES = (
    "timm/densenet121.tv_in1k",
    "timm/mobilenetv2_100.ra_in1k",
    "timm/vgg16.tv_in1k",
    "timm/vgg19.tv_in1k",
)


def with_encoder(variables: Tree, source: str) -> Tree:
    """Puts a backbone's weights into each of the model's submodules whose name ends in "encoder"."""
    flat = flatten(variables)
    places = {name: parts for name in flat if (parts := re.fullmatch(r"(\w+/)(?:.*/)?\w*encoder/(.*)", name))}
    if not places:
        raise JaxhazeError("the config names an `encoder`, but this model has none")
    if source in BUNDLED:
        backbone = flatten({kind: parts.get("encoder", {}) for kind, parts in find_weights(source).variables.items()})
    else:
        backbone = _translated(_tensors(source, "encoder"))
    found = {name: backbone[key] for name, parts in places.items() if (key := parts[1] + parts[2]) in backbone}
    try:
        check_tensors(found, {name: flat[name] for name in places})
    except JaxhazeError as error:
        raise JaxhazeError(f"{source} does not fit this model's encoder: {str(error).split(';')[0]}") from None
    return unflatten(flat | found)


def load_vgg(source: str, taps: Sequence[str]) -> tuple[Vgg, Tree]:
    """A VGG of whichever depth the file has, cut after the last block that `taps` need."""
    tensors = _features(_tensors(source, "perceptual.weights"))
    layers = _vgg_layers(tensors)
    if not layers or any(tensors[f"{index}.weight"].shape[2:] != (3, 3) for index in layers.values()):
        raise JaxhazeError(f"{source} is not a VGG without batch normalisation")
    if unknown := [tap for tap in taps if tap[:4] not in ("conv", "relu") or f"conv{tap[4:]}" not in layers]:
        raise JaxhazeError(f"{source} has no layer {', '.join(unknown)}; layers are named like conv2_2 or relu2_2")
    params = unflatten(_translated_vgg(tensors))["params"]
    blocks = [[name for name in layers if int(name[4]) == b + 1] for b in range(max(int(tap[4]) for tap in taps))]
    widths = tuple(tuple(len(params[name]["bias"]) for name in block) for block in blocks)
    return Vgg(widths, tuple(taps)), {"params": {name: params[name] for block in blocks for name in block}}


def _translated(tensors: names.Tensors) -> dict[str, np.ndarray]:
    """Whichever backbone the tensors are of, under our names."""
    if "conv_stem.weight" in tensors:
        return names.translate(names.with_norms_folded(tensors), names.MOBILENET)
    features = _features(tensors)
    return names.translate(features, names.DENSENET) if "conv0.weight" in features else _translated_vgg(features)


def _translated_vgg(features: names.Tensors) -> dict[str, np.ndarray]:
    return names.translate(features, [(str(index), name) for name, index in _vgg_layers(features).items()])


def _vgg_layers(features: names.Tensors) -> dict[str, int]:
    """Convolutions are two indices apart, or three across a pool."""
    blocks: list[list[int]] = []
    for index in sorted(int(key.split(".")[0]) for key in features if re.fullmatch(r"\d+\.weight", key)):
        if not blocks or index - blocks[-1][-1] > 2:
            blocks.append([])
        blocks[-1].append(index)
    return {f"conv{b}_{i}": index for b, block in enumerate(blocks, 1) for i, index in enumerate(block, 1)}


def _features(tensors: names.Tensors) -> dict[str, np.ndarray]:
    return {name.removeprefix("features."): x for name, x in tensors.items() if name.startswith("features.")}


def _tensors(source: str, key: str) -> dict[str, np.ndarray]:
    """A timm or torchvision state dict, without its classifier. `key` is where the config names it."""
    path = Path(source)
    if not path.is_file():
        if not (source.startswith(hub.PREFIX) or source in _PRESETS_BACKBONES):
            raise JaxhazeError(f"{key} is {source}, which is not a file; a name on huggingface.co is hf://owner/name")
        path = hub.download(source, "model.safetensors", f"--set {key}=FILE")
    if path.suffix != ".safetensors":
        saved = read_checkpoint(path)
        return saved if isinstance(saved, dict) else {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            wanted = [name for name in file.keys() if not name.startswith(_CLASSIFIERS)]  # noqa: SIM118
            return {name: file.get_tensor(name) for name in wanted}
    except safetensors.SafetensorError as error:
        raise JaxhazeError(f"{path} is damaged or is not a safetensors file ({error})") from None
