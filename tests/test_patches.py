"""Training on patches, the starts of parts, and taking nested parts from other weights."""

import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import TINY, largest_difference, random_weights, read_log
from toy_config import get_config as toy_config

import jaxhaze
from jaxhaze import models, physics
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.models.ipudn.light import LightNetwork
from jaxhaze.models.mode import INFERENCE
from jaxhaze.tasks.dehazing import terms
from jaxhaze.training import initial, objective, patches, presets, starts
from jaxhaze.training.config import Patches
from jaxhaze.weights.file import flatten, read_weights, shapes_of, write_weights

CORNERS = np.array([[[0, 0], [31, 7], [56, 56]], [[5, 50], [20, 20], [56, 0]]])


def sliced(maps, size):
    return np.stack([x[r : r + size, c : c + size] for x, own in zip(maps, CORNERS, strict=True) for r, c in own])


@pytest.fixture
def batch():
    rng = np.random.default_rng(0)
    clear, transmission = rng.random((2, 80, 80, 3), "f4"), rng.uniform(0.2, 1, (2, 80, 80, 1)).astype("f4")
    light = rng.uniform(0.5, 1, (2, 1, 1, 3)).astype("f4")
    return dict(hazy=physics.add_haze(clear, transmission, light), clear=clear, transmission=transmission, light=light)


def on_patches(config, batch, settings):
    module, variables = models.build(config), random_weights(config).variables
    result = jax.jit(
        lambda: module.apply(
            variables, batch["hazy"], batch, CORNERS, settings, INFERENCE, method=patches.dehaze_patches
        )
    )()
    return result, jax.jit(module.apply)(variables, batch["hazy"])


@pytest.mark.parametrize("config", [TINY["ipudn"], TINY["dcpdn"] | dict(size=32)], ids=["ipudn", "dcpdn"])
def test_a_patch_gets_the_estimate_that_the_whole_scene_has_there(config, batch):
    result, whole = on_patches(config, batch, Patches(size=24, count=3))
    first, expected = result.steps[0], whole.steps[0]
    assert largest_difference(first.transmission, sliced(expected.transmission, 24)) < 1e-5
    assert largest_difference(first.image, sliced(expected.image, 24)) < 1e-3
    assert largest_difference(first.light, np.repeat(expected.light, 3, 0)) < 1e-6


def test_the_true_haze_inverts_to_the_clear_patch(batch):
    result, _ = on_patches(TINY["dcpdn"], batch, Patches(size=24, count=3, true_haze=True))
    assert largest_difference(result.steps[0].image, sliced(batch["clear"], 24)) < 1e-5


def test_the_true_haze_is_refused_for_a_model_that_estimates_something_else(batch):
    with pytest.raises(jaxhaze.JaxhazeError, match="`true_haze` needs"):
        on_patches(TINY["ipudn_lite"], batch, Patches(size=24, count=3, true_haze=True))


def test_the_inverted_target_is_zero_only_for_the_true_transmission(batch):
    loss = jax.jit(terms.term("inverted_l1").loss)
    assert loss(Dehazed(batch["hazy"], batch["transmission"]), batch, None) < 1e-6
    hazy_error = np.abs(batch["hazy"] - batch["clear"]).mean()
    assert loss(Dehazed(batch["hazy"], np.ones((2, 80, 80, 1))), batch, None) == pytest.approx(hazy_error, rel=1e-4)


def test_a_pointwise_loop_treats_a_picture_as_it_treats_its_single_pixels(batch):
    config = TINY["ipudn"] | dict(light_update="local")
    module, variables = models.build(config), random_weights(config).variables
    variables["params"]["loop"] = starts.pointwise(variables["params"]["loop"])
    hazy, transmission, light = batch["hazy"][:1, :4, :4], batch["transmission"][:1, :4, :4], batch["light"][:1]

    @jax.jit
    def restore(hazy, *estimate):
        return module.apply(variables, hazy, patches.Estimate(*estimate), method="restore").image

    pixels = restore(hazy.reshape(16, 1, 1, 3), transmission.reshape(16, 1, 1, 1), light.repeat(16, 0))
    assert np.std(pixels, axis=0).min() > 1e-3
    np.testing.assert_allclose(pixels.reshape(hazy.shape), restore(hazy, transmission, light), rtol=1e-3, atol=1e-3)


def test_the_extremes_start_gives_features_from_which_the_brightest_value_can_be_read():
    rng = np.random.default_rng(0)
    pictures = (rng.random((96, 61, 61, 3)) * rng.uniform(0.3, 1, (96, 1, 1, 3))).astype("f4")
    network = LightNetwork(16, 3, "max")
    params = starts.extremes(jax.device_get(jax.jit(network.init)(jax.random.key(0), pictures[:1])["params"]))
    light, seen = jax.jit(lambda x: network.apply({"params": params}, x, capture_intermediates=True))(pictures)
    assert largest_difference(light, 0.5) == 0
    features = np.max(seen["intermediates"]["norm4_1"]["__call__"][0], (1, 2))
    brightest = pictures.max((1, 2))
    readout = np.linalg.lstsq(features[:80], brightest[:80], rcond=1e-3)[0]
    assert np.abs(features[80:] @ readout - brightest[80:]).mean() < 0.25 * brightest.std()


def test_dcpdn_takes_all_but_the_head_of_ipudns_transmission_network(tmp_path):
    write_weights(tmp_path / "ipudn", ipudn := random_weights(TINY["ipudn"]))
    bundled = jaxhaze.get_config("dcpdn_bundled")
    config = presets.resolve(jaxhaze.get_config("dcpdn_tiny"), {"init_parts": bundled.init_parts})
    ours = flatten(initial.Start.choose(config, tmp_path / "ipudn", shapes_of(config.model)).variables())
    theirs = flatten(ipudn.variables)
    taken = {name for name in ours if name in theirs and np.array_equal(ours[name], theirs[name])}
    assert taken == {name for name in theirs if "/transmission/" in name and "/head/out/" not in name}
    assert ours.keys() == flatten(shapes_of(config.model)).keys()


def test_half_precision_weights_take_half_the_room_and_load_as_float32(tmp_path):
    weights = random_weights(TINY["ipudn"] | dict(loop_width=32))
    weights.variables["batch_stats"]["transmission"]["d4"]["up_norm"]["var"][:2] = (1e-12, 1e6)
    write_weights(tmp_path / "full", weights)
    write_weights(tmp_path / "half", weights, half=True)
    assert (tmp_path / "half").stat().st_size < 0.55 * (tmp_path / "full").stat().st_size
    for trusted in (False, True):
        loaded = read_weights(tmp_path / "half", trusted).variables
        assert {x.dtype.name for x in jax.tree.leaves(loaded)} == {"float32"}
        assert largest_difference(loaded["batch_stats"], weights.variables["batch_stats"]) == 0
        assert 0 < largest_difference(loaded, weights.variables) < 2e-3


def test_a_term_of_any_name_may_use_vgg_features(scenes, tmp_path, monkeypatch):
    kernel = np.random.default_rng(0).normal(0, 0.1, (4, 3, 3, 3)).astype("f4")
    vgg = tmp_path / "vgg.safetensors"
    safetensors.numpy.save_file({"features.0.weight": kernel, "features.0.bias": np.zeros(4, "f4")}, vgg)
    term = objective.Term(lambda result, batch, critics: critics.features(result.image)[0].mean())
    monkeypatch.setitem(objective.TERMS, "style", term)
    overrides = {"recipe": ("second",), "stages.second.losses": dict(style=1.0), "stages.second.patches": dict(size=8)}
    with pytest.raises(jaxhaze.JaxhazeError, match="needs a `perceptual` section"):
        jaxhaze.train(toy_config(), scenes, tmp_path / "run", steps=2, overrides=overrides)
    overrides["perceptual"] = dict(weights=str(vgg), layers=("relu1_1",))
    jaxhaze.train(toy_config(), scenes, tmp_path / "run", steps=2, overrides=overrides)
    assert read_log(tmp_path / "run", "training")[-1]["style"] > 0


def test_values_below_zero_give_finite_results_and_gradients(lite, hazy):
    picture = (hazy[:48, :64] / 255 - np.linspace(0, 1.2, 64)[None, :, None]).astype("f4")
    assert picture.min() < -0.3
    total, gradient = jax.jit(jax.value_and_grad(lambda x: lite.apply(x).sum()))(picture)
    assert np.isfinite(total) and np.isfinite(gradient).all() and np.abs(gradient).max() > 0
