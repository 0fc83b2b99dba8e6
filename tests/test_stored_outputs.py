"""Released weights give the pictures that they gave, and a seed gives the haze that it gave."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import random_weights

import jaxhaze
from jaxhaze.data.haze import Atmosphere, add_weather
from jaxhaze.weights.file import checksum, flatten

TESTS = Path(__file__).parent
STORED = dict(np.load(TESTS / "stored/0.4.0.npz"))

# Headers as 0.4.0 wrote them. The first is that of its bundled weights.
EVERY_PART = dict(name="ipudn_lite", size=128, min_transmission=0.15, min_colour_transmission=0.4, dusk=0.3)
EVERY_PART |= dict(widths=(24, 48, 64, 96), loop_width=16, memory_width=8, steps=3, lstm=True)
EVERY_PART |= dict(imagenet=True, attention_layers=3, edge_width=16)
EQUAL_FLOORS = EVERY_PART | dict(size=32, widths=(8, 8), imagenet=False, attention_layers=0, min_transmission=0.4)

EVERY_RANGE = dict(onset=(0.5, 1.5), gap=(0, 1), horizon=(0.5, 1), perspective=(0.7, 1.4), flatten=(0, 0.5))
EVERY_RANGE |= dict(open_sky=(0, 1), patchiness=(0, 0.5), warmth=(-0.5, 0.5), cyan=(0, 0.1), tint=(0.9, 1.1))
EVERY_RANGE |= dict(noise=(0, 0.02))


def assert_within_a_level(found, expected):
    assert np.abs(found.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(("name", "model"), [("every_part", EVERY_PART), ("equal_floors", EQUAL_FLOORS)])
def test_weights_with_the_header_of_0_4_0(name, model, tmp_path):
    tensors = flatten(random_weights(model).variables)
    header = {"version": 1, "model": model, "crc32": checksum(tensors)}
    safetensors.numpy.save_file(tensors, tmp_path / "w", {"jaxhaze": json.dumps(header)})
    assert_within_a_level(jaxhaze.load(tmp_path / "w")(STORED["inputs"]), STORED[name])


@pytest.mark.parametrize(
    ("name", "weights"), [("version1", TESTS / "released/version1"), ("dark_channel", "dark_channel")]
)
def test_released_weights(name, weights):
    assert_within_a_level(jaxhaze.load(weights)(STORED["inputs"]), STORED[name])


def test_the_bundled_weights(lite):
    assert_within_a_level(lite(STORED["inputs"]), np.load(TESTS / "stored/bundled.npy"))


@pytest.mark.parametrize("name", ["ipudn_indoor", "ipudn_outdoor", "dcpdn_plain", "synthesize"])
def test_a_seed_gives_the_same_haze(name):
    preset, _, kind = name.partition("_")
    atmosphere = Atmosphere(**(jaxhaze.get_config(preset).data.haze[kind].to_dict() if kind else EVERY_RANGE))
    clear = np.random.default_rng(0).random((12, 16, 3), np.float32)
    depth = np.linspace(0, 1, 12 * 16, dtype=np.float32).reshape(12, 16, 1)
    found = [add_weather(clear, depth, 0, atmosphere, np.random.default_rng(seed))["hazy"] for seed in range(3)]
    with np.load(TESTS / "stored/haze.npz") as stored:
        assert_within_a_level(np.round(np.stack(found) * 255), stored[name])
