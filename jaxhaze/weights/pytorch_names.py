"""From the authors' PyTorch tensors to this package's variables."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

Tensors: TypeAlias = Mapping[str, np.ndarray]

#: Patterns for a PyTorch module's name, and the path of the same layer here.
Rules: TypeAlias = Sequence[tuple[str, str]]

DENSENET: Rules = (
    (r"conv0", "stem_conv"),
    (r"norm0", "stem_norm"),
    (r"dense_?block([123])\.denselayer(\d+)\.(norm|conv)\.?([12])", r"block\1_layer\2/\3\4"),
    (r"(?:trans_block|transition)([123])\.(norm|conv)", r"down\1_\2"),
)

MOBILENET: Rules = (
    (r"conv_stem", "stem"),
    (r"blocks\.0\.0\.conv_pw", "block0_0/project"),
    (r"blocks\.(\d)\.(\d)\.conv_pw", r"block\1_\2/expand"),
    (r"blocks\.(\d)\.(\d)\.conv_dw", r"block\1_\2/depthwise"),
    (r"blocks\.(\d)\.(\d)\.conv_pwl", r"block\1_\2/project"),
)


def within(rules: Rules, theirs: str, ours: str) -> Rules:
    return [(theirs + pattern, ours + path) for pattern, path in rules]


_HEAD: Rules = (
    *((f"conv10{i}0", f"head/pool{side}") for i, side in enumerate((32, 16, 8, 4), 1)),
    ("refine3", "head/out"),
)

_PYRAMID: Rules = (
    *within(DENSENET, "", "encoder/"),
    (r"dense_block([4-8])\.bn([12])", r"d\1/dense/norm\2"),
    (r"dense_block([4-8])\.conv([12])", r"d\1/dense/conv\2"),
    (r"trans_block([4-8])\.bn1", r"d\1/up_norm"),
    (r"trans_block([4-8])\.conv1", r"d\1/up_conv"),
    ("conv_refin", "merge"),
    *_HEAD,
)

_PAIR = {0: "conv{}_0", 1: "norm{}_0", 3: "conv{}_1", 4: "norm{}_1"}
_UPDATERS = {"trans_correction": "transmission_updater", "amb_correction": "light_updater"}

#: For each of IPUDN's networks.
IPUDN: Mapping[str, Rules] = {
    "transmission": _PYRAMID,
    "light": (
        *((rf"inc\.conv\.conv\.{i}", path.format(0)) for i, path in _PAIR.items()),
        *((rf"down(\d)\.mpconv\.1\.conv\.{i}", path.format(r"\g<1>")) for i, path in _PAIR.items()),
        ("dense", "out"),
    ),
    "loop": (
        (r"conv0\.0", "input"),
        (r"conv_gates\.0", "lstm/gates"),
        (r"res_branch\.(\d+)\.conv([01])\.0", r"residual\1_\2"),
        ("conv1", "output"),
        *(
            (rf"{theirs}\.{i}", f"{ours}/{'slope' if i % 2 else 'conv'}{i // 2}")
            for theirs, ours in _UPDATERS.items()
            for i in range(11)
        ),
    ),
}

DCPDN: Rules = (
    *within(_PYRAMID, r"tran_dense\.", "transmission/"),
    (r"atp_est\.layer1\.layer1", "light/down1"),
    (r"atp_est\.layer(\d)\.layer\d[._]conv", r"light/down\1"),
    (r"atp_est\.layer(\d)\.layer\d[._]bn", r"light/down\1_norm"),
    (r"atp_est\.dlayer(\d)\.dlayer\d[._]tconv", r"light/up\1"),
    (r"atp_est\.dlayer(\d)\.dlayer\d[._]bn", r"light/up\1_norm"),
    (r"refine([12])", r"refinement/conv\1"),
    *within(_HEAD, "", "refinement/"),
)


def translate(tensors: Tensors, rules: Rules) -> dict[str, np.ndarray]:
    """Renames and reorders. A tensor that no rule knows keeps its name, for the strict check to report."""
    translated = {}
    for name, tensor in tensors.items():
        module, _, leaf = name.rpartition(".")
        path = next((m.expand(ours) for theirs, ours in rules if (m := re.fullmatch(theirs, module))), None)
        if leaf != "num_batches_tracked":
            key, value = _variable(path, leaf, tensor) if path else (name, tensor)
            translated[key] = np.asarray(value, np.float32)
    return translated


def with_gates_joined(tensors: Tensors) -> dict[str, np.ndarray]:
    """The authors' LSTM has a convolution for each gate, where ours has one for all four."""
    joined = dict(tensors)
    for leaf in ("weight", "bias"):
        names = [f"conv_{gate}.0.{leaf}" for gate in "ifgo"]
        if all(name in joined and joined[name].shape == joined[names[0]].shape for name in names):
            joined[f"conv_gates.0.{leaf}"] = np.concatenate([joined.pop(name) for name in names])
    return joined


def with_norms_folded(tensors: Tensors) -> dict[str, np.ndarray]:
    """The convolutions of timm's MobileNetV2, each with the batch normalisation that follows it folded in."""
    folded = {}
    for block in {name.removesuffix("bn1.weight") for name in tensors if name.endswith("bn1.weight")}:
        order = {"": ["conv_stem"], "blocks.0.0.": ["conv_dw", "conv_pw"]}.get(
            block, ["conv_pw", "conv_dw", "conv_pwl"]
        )
        for index, conv in enumerate(order, 1):
            if (kernel := tensors.get(f"{block}{conv}.weight")) is not None:
                norm = f"{block}bn{index}."
                scale = tensors[norm + "weight"] / np.sqrt(tensors[norm + "running_var"] + 1e-5)
                folded[f"{block}{conv}.weight"] = kernel * scale[:, None, None, None]
                folded[f"{block}{conv}.bias"] = tensors[norm + "bias"] - tensors[norm + "running_mean"] * scale
    return folded


def _variable(path: str, leaf: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    if leaf.startswith("running_"):
        return f"batch_stats/{path}/{leaf.removeprefix('running_')}", tensor
    if "/slope" in path:
        return f"params/{path}", tensor
    if leaf != "weight" or tensor.ndim not in (2, 4):
        return f"params/{path}/{'scale' if leaf == 'weight' else leaf}", tensor
    tensor = tensor[..., None, None] if tensor.ndim == 2 else tensor
    if re.search(r"/up(_conv|\d)$", path):  # stored as transposed convolutions
        return f"params/{path}/kernel", tensor.transpose(2, 3, 0, 1)[::-1, ::-1]
    return f"params/{path}/kernel", tensor.transpose(2, 3, 1, 0)
