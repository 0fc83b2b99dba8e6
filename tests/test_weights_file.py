import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import TINY, largest_difference, random_weights

import jaxhaze
from jaxhaze.weights.file import read_weights, write_weights


@pytest.fixture
def saved(tmp_path):
    write_weights(path := tmp_path / "w.safetensors", random_weights(TINY["ipudn_lite"]))
    return path


def rewrite(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["jaxhaze"])
    tensors = safetensors.numpy.load_file(path)
    change(header, tensors)
    safetensors.numpy.save_file(tensors, path, {"jaxhaze": json.dumps(header)})


@pytest.mark.parametrize("name", TINY)
def test_round_trip(name, tmp_path):
    weights = random_weights(TINY[name])
    write_weights(tmp_path / "w", weights)
    config, variables = read_weights(tmp_path / "w")
    assert config == weights.config and largest_difference(variables, weights.variables) == 0


def test_every_bad_tensor_is_named(saved):
    def spoil(_, tensors):
        del tensors["params/loop/view/bias"], tensors["params/loop/pool/bias"]
        tensors["params/loop/light/bias"] = np.zeros(7, "f4")
        tensors["params/loop/refine/bias"][0] = np.nan
        tensors["stray"] = np.zeros(1, "f4")

    rewrite(saved, spoil)
    with pytest.raises(jaxhaze.JaxhazeError) as error:
        read_weights(saved)
    for part in (
        "view/bias is missing",
        "pool/bias is missing",
        "(7,), not (4,)",
        "refine/bias is not finite",
        "stray",
    ):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=2), "format version 2 needs a newer jaxhaze"),
        (lambda header, _: header["model"].update(name="os:system"), "unknown model"),
        (lambda header, _: header["model"].update(depth=3), "unknown config key model.depth"),
        (lambda header, _: header.clear(), "damaged"),
    ],
)
def test_a_bad_header_is_named(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(jaxhaze.JaxhazeError, match=message):
        read_weights(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:50],
        lambda b: b[:-9],
        lambda b: b[:-8] + bytes([b[-8] ^ 1]) + b[-7:],
        lambda b: b[::-1],
    ],
    ids=["empty", "header cut", "tensors cut", "one bit flipped", "noise"],
)
def test_a_damaged_file_gets_one_line(saved, damage, refused):
    saved.write_bytes(damage(saved.read_bytes()))
    message = refused("dehaze", Path(__file__).parents[1] / "docs/example.jpg", "-o", "out.jpg", "--weights", saved)
    assert "damaged" in message and saved.name in message


@pytest.mark.parametrize("name", ["ipudn_lite", "dllf_lite"])
def test_the_bundled_weights_are_small_and_are_the_presets_model(name):
    path = Path(jaxhaze.__file__).parent / f"weights/bundled/{name}.safetensors"
    assert path.stat().st_size < 10e6
    assert read_weights(path).config == jaxhaze.get_config(name).model.to_dict()
