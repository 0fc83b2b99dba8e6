import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY, largest_difference, psnr, random_weights

import jaxhaze
from jaxhaze import cpu, models
from jaxhaze.models import guided, layers
from jaxhaze.models.convolution import Conv, Depthwise
from jaxhaze.models.dcpdn.discriminator import JointDiscriminator
from jaxhaze.models.guided import GuidedDehazer, Haze
from jaxhaze.models.ipudn_lite import IpudnLite
from jaxhaze.models.ipudn_lite.attention import attend
from jaxhaze.models.ipudn_lite.local_light import LocalLight
from jaxhaze.models.mode import Mode
from jaxhaze.weights.file import flatten, shapes_of

rng = np.random.default_rng(0)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def test_attention_matches_jaxs_own():
    x = np.random.default_rng(0).standard_normal((2, 4, 5, 288), np.float32)
    expected = jax.nn.dot_product_attention(*(part.reshape(2, 20, 3, 32) for part in np.split(x, 3, -1)))
    np.testing.assert_allclose(attend(x), expected.reshape(2, 4, 5, 96), atol=1e-5)


def test_parameter_counts_are_the_authors():
    ipudn, dcpdn = (shapes_of({"name": name})["params"] for name in ("ipudn", "dcpdn"))
    assert {part: count(x) for part, x in ipudn.items()} == dict(transmission=11_581_533, light=2_624_835, loop=270_737)
    assert (count(dcpdn), count(dcpdn["transmission"]), count(dcpdn["light"])) == (12_439_726, 11_581_967, 852_304)
    assert count(ipudn["transmission"]["encoder"]) == 4_793_728
    logits, variables = jax.eval_shape(
        JointDiscriminator().init_with_output, jax.random.key(0), jnp.zeros((1, 256, 256, 6))
    )
    assert (count(variables), logits.shape) == (2_768_640, (1, 30, 30, 1))


@pytest.mark.parametrize(("side", "stride"), [(3, 2), (5, 1)])
def test_depthwise_convolutions_and_their_gradients_are_xlas(side, stride):
    x, layer = rng.normal(size=(2, 9, 7, 4)).astype("f4"), Depthwise(side, stride)
    variables = layer.init(jax.random.key(0), x)

    def gradients():
        return jax.jit(jax.value_and_grad(lambda v, x: jnp.sin(layer.apply(v, x)).mean(), (0, 1)))(variables, x)

    with cpu.standard_operations():
        standard = gradients()
    assert largest_difference(gradients(), standard) < 1e-6


@pytest.mark.parametrize("shape", [(1, 97, 89, 3), (130, 8, 8, 2), (7, 1, 1200, 1)])
def test_the_banded_derivatives_of_a_convolution_are_the_standard_ones(shape):
    x, conv = rng.standard_normal(shape, np.float32), Conv(2, use_bias=False)
    params = {"params": {"kernel": rng.standard_normal((3, 3, shape[-1], 2), np.float32)}}

    def traced():
        gradients = jax.grad(lambda *x: jnp.sin(conv.apply(*x)).mean(), (0, 1))
        return jax.jit(lambda *x: (gradients(*x), jax.jvp(conv.apply, x, x))).trace(params, x)

    with cpu.standard_operations():
        standard = traced()
    assert "scan" in str(traced().jaxpr) and "scan" not in str(standard.jaxpr)
    found, expected = (jax.tree.leaves(each.lower().compile()(params, x)) for each in (traced(), standard))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5 * np.abs(b).max())


def test_accelerators_get_rolled_loops_and_standard_pools_with_the_same_result_and_jvp():
    config, variables = random_weights(TINY["ipudn"])
    x = rng.random((1, 16, 16, 3), np.float32)

    def traced():
        return jax.jit(lambda x: jax.jvp(lambda x: models.build(config).apply(variables, x).image, [x], [x])).trace(x)

    with cpu.standard_operations():
        standard = traced()
    text = str(standard.jaxpr)
    assert "unroll=1" in text and "unroll=2" not in text and "reduce_window_max" in text and "reduce_max" not in text
    assert largest_difference(standard.lower().compile()(x), traced().lower().compile()(x)) < 1e-3


def test_inference_asks_for_full_precision_whatever_the_default(monkeypatch):
    lowered, jit = [], jax.jit

    def spy(function, **options):
        return lambda *x: lowered.append(jit(function, **options).lower(*x).as_text()) or jit(function, **options)(*x)

    x, weights = rng.random((1, 16, 16, 3), np.float32), random_weights(TINY["ipudn_lite"])
    with jax.default_matmul_precision("default"):
        lowered.append(jit(jaxhaze.Model(weights).apply).lower(x).as_text())
        monkeypatch.setattr(jax, "jit", spy)
        jaxhaze.Model(weights)(x[0])
    products = [line for text in lowered for line in text.splitlines() if re.search("dot_general|convolution", line)]
    assert len(lowered) == 3 and products and all("HIGHEST" in line for line in products)


def test_the_colour_guide_follows_an_edge_that_brightness_does_not_show():
    is_near = (np.arange(12) < 6)[None, None, :, None].repeat(8, 1)
    picture, transmission = np.where(is_near, [0.8, 0.5, 0.2], [0.4, 0.5, 0.6]).astype("f4"), 0.3 + 0.6 * is_near
    errors = []
    for lines in (guided.guided_lines, guided.colour_guided_lines):
        slope, offset = jax.jit(lines, static_argnums=(2, 3))(picture, transmission, 1, 1e-3)
        guides = np.concatenate(guided.guides(picture), -1)[..., : slope.shape[-1]]
        errors.append(np.abs((slope * guides).sum(-1, keepdims=True) + offset - transmission).max())
    assert errors[0] > 0.15 and errors[1] < 0.01


def test_dcpdns_pyramid_pooling_can_be_left_out():
    whole, ablated = (flatten(shapes_of(TINY["dcpdn"] | dict(pyramid_pooling=x))) for x in (True, False))
    assert [any("transmission/head/pool" in name for name in names) for names in (whole, ablated)] == [True, False]


@pytest.mark.parametrize(("side", "padding"), [(2, 0), (3, 1), (7, 1)])
def test_max_pool_is_flaxs(side, padding):
    x = jnp.asarray(rng.normal(size=(2, 15, 20, 3)), jnp.float32)
    expected = nn.max_pool(x, (side, side), (2, 2), [(padding, padding)] * 2)
    np.testing.assert_array_equal(jax.jit(lambda x: layers.max_pool(x, side, padding))(x), expected)


@pytest.mark.parametrize(("side", "channels"), [(2, 1), (4, 1), (4, 3)])
def test_average_pool_is_flaxs(side, channels):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(2, 11, 16, channels)), jnp.float32)
    np.testing.assert_allclose(layers.average_pool(x, side), nn.avg_pool(x, (side, side), (side, side)), atol=1e-6)


@pytest.mark.parametrize(
    ("switch", "gone"),
    [
        (dict(residual_blocks=0), "residual"),
        (dict(lstm=False), "lstm"),
        (dict(updaters=False), "updater"),
        (dict(guidance=False), "updater"),
        (dict(activation="relu"), "slope"),
    ],
)
def test_ipudn_ablations_remove_their_layers(switch, gone):
    assert any(gone in name for name in flatten(shapes_of(TINY["ipudn"])))
    assert not any(gone in name for name in flatten(shapes_of(TINY["ipudn"] | switch)))


def test_ipudn_light_ablations():
    x = rng.random((1, 20, 24, 3), np.float32)

    def result(**switch):
        config, variables = random_weights(TINY["ipudn"] | dict(size=96) | switch)
        return jax.jit(models.build(config).apply)(variables, x)

    plain, ablated = result(), result(light_pool="mean", light_update="local")
    assert plain.light.shape == (1, 1, 1, 3) and np.ptp(plain.light) > 0
    assert np.ptp(ablated.light[..., 0]) > 0
    assert np.abs(ablated.steps[0].light - plain.steps[0].light).max() > 1e-3
    assert np.ptp(result(light_channels=1).light) == 0


def test_the_step_count_can_change_at_inference(tmp_path):
    jaxhaze.Model(random_weights(TINY["ipudn"])).save(tmp_path / "w")
    x = rng.random((1, 20, 24, 3), np.float32)
    two, three = (jax.jit(jaxhaze.load(tmp_path / "w", steps=n).predict)(x) for n in (2, 3))
    assert (len(two.steps), len(three.steps)) == (3, 4)
    assert largest_difference(two.steps[2], three.steps[2]) < 1e-5 < np.abs(two.image - three.image).max()
    with pytest.raises(jaxhaze.JaxhazeError, match="do not fit"):
        jaxhaze.load(tmp_path / "w", loop_width=16)


@pytest.mark.parametrize("name", TINY)
def test_a_result_does_not_depend_on_the_rest_of_the_batch(name):
    model = jaxhaze.Model(random_weights(TINY[name]))
    predict = jax.jit(lambda x: model.predict(x).image)
    a, b, c = rng.random((3, 45, 33, 3), np.float32)
    np.testing.assert_allclose(predict(np.stack([a, b]))[0], predict(np.stack([a, c / 2]))[0], atol=1e-6)


@pytest.mark.parametrize(
    "config",
    [TINY["ipudn"], TINY["ipudn"] | dict(light_update="local"), TINY["dcpdn"] | dict(max_pixels=100 * 100)],
    ids=["ipudn", "ipudn with a local light", "dcpdn"],
)
def test_tiles_match_the_whole_image(config, hazy):
    model = jaxhaze.Model(random_weights(config))
    model.engine.longest = 64 if config["name"] == "ipudn" else 192
    portrait = hazy.swapaxes(0, 1)[:301, :215].astype(np.float32) / 255
    whole, tiled = jax.jit(model.predict)(portrait[None]), model.analyse(portrait)
    assert ((tiled.image > 0) & (tiled.image < 1)).mean() > 0.2, "clipping would hide a difference"
    assert psnr(tiled.image, np.asarray(whole.image[0]).clip(0, 1)) > 65
    np.testing.assert_allclose(tiled.transmission, whole.transmission[0].mean(-1).clip(0, 1), atol=2e-3)
    np.testing.assert_allclose(tiled.light, whole.light.mean((0, 1, 2)), atol=1e-3)


@pytest.mark.parametrize("name", ["ipudn", "dcpdn"])
def test_paper_models_take_a_single_pixel(name):
    pixel = np.full((1, 1, 3), 0.5, np.float32)
    result = jaxhaze.Model(random_weights(TINY[name])).dehaze(pixel)
    assert result.shape == pixel.shape and np.isfinite(result).all()


@pytest.mark.parametrize("name", TINY)
def test_bfloat16_computes_nearly_the_same_in_float32_results(name, hazy):
    config, variables = random_weights(TINY[name] | (dict(statistics="batch") if name == "dcpdn" else {}))
    module, x = models.build(config), hazy[None, :64, :64].astype(np.float32) / 255
    full, half = (jax.jit(module.apply, static_argnums=2)(variables, x, Mode(dtype=t)) for t in ("float32", "bfloat16"))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(half)} == {"float32"}
    assert 0 < np.abs(full.image - half.image).mean() < 0.03


def test_rematerialising_keeps_the_gradient():
    config, variables = random_weights(TINY["ipudn"])
    module, x = models.build(config), rng.random((1, 16, 16, 3), np.float32)

    def loss(loop, remat):
        changed = variables | {"params": variables["params"] | {"loop": loop}}
        return module.apply(changed, x, Mode(remat=remat)).image.mean()

    gradient = jax.jit(jax.grad(loss), static_argnums=1)
    plain, recomputed = (gradient.trace(variables["params"]["loop"], remat) for remat in (False, True))
    assert str(recomputed.jaxpr).count("conv_general_dilated") > str(plain.jaxpr).count("conv_general_dilated")
    assert largest_difference(*(gradient(variables["params"]["loop"], remat) for remat in (False, True))) < 1e-6


def test_white_balance_stops_before_purple_and_pink():
    sand, sky, dusk = (0.6, 0.4, 0.1), (0.6, 0.5, 0.4), (0.75, 0.5, 0.3)
    gain, ones = np.float32([0.8, 1, 2]).reshape(1, 1, 1, 3), np.ones((1, 1, 1, 1), "f4")
    no_haze = Haze(0 * ones, ones, ones.repeat(3, -1), gain)
    result = GuidedDehazer().apply({}, np.float32([[[sand, sky, dusk]]]), [no_haze], method="restore")
    np.testing.assert_allclose(result.image[0, 0], [(0.48, 0.4, 0.2), (0.48, 0.5, 0.5), (0.6, 0.5, 0.42)], atol=1e-5)


def test_a_block_with_all_the_votes_sets_the_light_around_it_and_not_far_away():
    brightest = np.full((1, 32, 32, 3), 0.9, np.float32)
    context = np.zeros((1, 32, 32, 1), np.float32)
    context[:, :4] = 1
    light, module = np.full((1, 1, 1, 3), 0.5, np.float32), LocalLight(1)
    params = jax.tree.map(np.zeros_like, module.init(jax.random.key(0), light, brightest, context)["params"])
    params["view"]["kernel"][0, 0, 0], params["vote"]["kernel"][..., 0], params["vote"]["bias"][0] = 40, 1, -20
    local = module.apply({"params": params}, light, brightest, context)
    np.testing.assert_allclose(local[0, [0, -1], 5, 1], [0.9, 0.5], atol=0.02)


def test_a_registered_model_can_be_saved_and_loaded(tmp_path, monkeypatch):
    class Mine(IpudnLite):
        knob: int = 1

    monkeypatch.setattr(models, "_MODELS", dict(models._MODELS))
    models.register("mine", Mine)
    jaxhaze.Model(random_weights(TINY["ipudn_lite"] | dict(name="mine", knob=2))).save(tmp_path / "w")
    assert jaxhaze.load(tmp_path / "w").module.knob == 2
    with pytest.raises(jaxhaze.JaxhazeError, match="own models"):
        models.register("ipudn", Mine)
