"""The same scene gets the same treatment, however it is exposed or stored."""

from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import CASES, TINY, TINY_SALIENCY, psnr, random_weights
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jaxhaze
from jaxhaze.models import finishing
from jaxhaze.models.guided import GuidedDehazer, Haze
from jaxhaze.models.noise import backdrop
from jaxhaze.resample import shrink


def case(name):
    return np.asarray(Image.open(CASES / name))


def relative_change(model, picture):
    return np.abs(model(picture) - picture.astype(float)).mean() / picture.mean()


def test_an_underexposed_photo_changes_as_much_as_a_bright_one(lite):
    dim, bright = (relative_change(lite, case(name)) for name in ("underexposed.png", "exposed.png"))
    assert bright > 0.1 and dim == pytest.approx(bright, rel=0.2)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_few_bits_in_sixteen_are_dehazed_like_all_of_them(lite, hazy, clear, bits):
    scale = 2 ** (bits - 8)
    result = lite(hazy.astype(np.uint16) * scale) / scale / 255
    assert psnr(result.clip(0, 1), clear / 255) > psnr(hazy, clear) + 8


@given(st.floats(0.02, 1))
def test_exposure_does_not_change_the_estimate(lite, hazy, exposure):
    bright = hazy / hazy.max()
    reference, found = lite.analyse(bright), lite.analyse(bright * exposure)
    np.testing.assert_allclose(found.transmission, reference.transmission, atol=5e-3)
    np.testing.assert_allclose(found.light / exposure, reference.light, atol=2e-3)


def test_a_night_scene_stays_visible(lite, clear):
    glow = np.linspace(1, 0.3, len(clear))[:, None, None] * [70, 45, 20]
    night = (clear * [0.2, 0.13, 0.06] + glow).astype(np.uint8)
    night[20:32, 40:52] = night[30:42, 300:312] = 255  # lamps
    assert lite(night).mean() > 0.6 * night.mean()


def test_grey_saved_as_colour_stays_grey(lite, hazy):
    for grey in (case("grey-as-rgb.png"), hazy[..., [1, 1, 1]]):
        result = lite(grey)
        assert np.ptp(result, axis=-1).max() == 0 and psnr(result, grey) < 35


@pytest.mark.parametrize("alpha", ["half", "ramp"])
def test_partial_transparency_does_not_change_the_colours(lite, hazy, alpha):
    plane = np.broadcast_to(np.linspace(1, 255, hazy.shape[1]) if alpha == "ramp" else 128, hazy.shape[:2])
    result = lite(np.dstack([hazy, plane.astype(np.uint8)]))
    assert np.abs(result[..., :3].astype(int) - lite(hazy)).max() <= 1


def test_a_clear_cut_out_is_not_taken_for_haze(lite, clear):
    rows, columns = np.ogrid[: clear.shape[0], : clear.shape[1]]
    shown = np.hypot(rows - 125, columns - 185) < 90
    assert psnr(lite(np.dstack([clear, 255 * shown.astype(np.uint8)]))[shown][:, :3], clear[shown]) > 35


def test_highlights_keep_their_shading(lite):
    picture = case("highlights.png")
    roofs, result = picture.min(-1) > 215, lite(picture)
    assert picture.max() <= 244 and result.max() < 255
    assert np.corrcoef(picture[roofs].mean(-1), result[roofs].mean(-1))[0, 1] > 0.8


@given(st.floats(0.12, 1), st.floats(0.1, 0.95))
def test_the_roll_off_keeps_order_and_leaves_shadows_alone(transmission, light):
    hazy = np.linspace(0, 250 / 255, 251, dtype=np.float32)
    plain = (hazy - light) / transmission + light
    rolled = np.asarray(finishing.rolled_off(plain, hazy))
    assert (np.diff(rolled) > 0).all() and rolled.max() < 254.5 / 255
    np.testing.assert_array_equal(rolled[plain <= hazy], plain[plain <= hazy])


def test_a_small_change_of_the_floor_makes_a_small_change(hazy):
    sand = (hazy * [1, 0.75, 0.35]).astype(np.uint8)
    below, at = (jaxhaze.load(min_transmission=x, min_colour_transmission=0.4)(sand) for x in (0.39, 0.4))
    assert np.abs(below.astype(int) - at).max() <= 5


def overflowing(config):
    """Finite weights, which a file may hold, whose products are not."""
    weights = random_weights(config)
    return weights._replace(variables=jax.tree.map(lambda x: x * 1e30, weights.variables))


@pytest.mark.parametrize("name", TINY)
def test_weights_that_give_nan_are_an_error(name, refused, hazy):
    jaxhaze.Model(overflowing(TINY[name])).save("w")
    Image.fromarray(hazy[:40, :40]).save("a.png")
    assert "NaN" in refused("dehaze", "a.png", "-o", "b.png", "--weights", "w") and not Path("b.png").exists()


def test_nan_at_full_size_or_in_a_mask_is_an_error_too(hazy):
    for name, part in (("ipudn", "loop"), ("dcpdn", "refinement")):
        weights = random_weights(TINY[name])
        weights.variables["params"][part] = overflowing(TINY[name]).variables["params"][part]
        with pytest.raises(jaxhaze.JaxhazeError, match="NaN"):
            jaxhaze.Model(weights)(hazy[:40, :40])
    with pytest.raises(jaxhaze.JaxhazeError, match="NaN"):
        jaxhaze.SaliencyModel(overflowing(TINY_SALIENCY["dllf"]))(hazy, [hazy])


def test_the_light_follows_fog_that_darkens_toward_the_horizon(lite, clear):
    fog = np.linspace(0.9, 0.6, len(clear))[:, None, None]
    transmission = np.linspace(-0.6, 0.8, len(clear)).clip(0)[:, None, None]
    foggy = (fog + (0.7 * clear / 255 - fog) * transmission).astype(np.float32)
    result = jax.jit(lite.predict)(foggy[None])
    assert result.light[0, 10].mean() > result.light[0, 100].mean() + 0.04
    assert np.abs(result.image[0, :80] - foggy[:80]).mean() < 0.03, "the sky is left alone"
    np.testing.assert_allclose(lite.analyse(foggy).light, result.light.mean((0, 1, 2)), atol=1e-3)


@pytest.mark.parametrize("grain", [1, 2, 4])
def test_noise_in_the_sky_is_not_amplified_and_detail_still_is(lite, clear, grain):
    scene = np.vstack([np.full((160, *clear.shape[1:]), 200), clear])
    scene[60:62] = 160  # a wire
    noise = np.random.default_rng(0).normal(0, grain, scene.shape)
    foggy = (200 + (scene - 200.0) * 0.3 + noise).round().astype("u1")
    plain = jaxhaze.load(max_noise=0)

    def gain(model, rows):
        after, before = (np.diff(x[rows].mean(-1), axis=0).std() for x in (model(foggy), foggy))
        return after / before

    sky, wire, land = np.s_[90:140], np.s_[58:64], np.s_[len(scene) - 60 :]
    assert gain(lite, sky) < 1.25 and gain(plain, sky) > 1.6
    assert gain(lite, wire) > 0.95 * gain(plain, wire) and gain(lite, land) > 0.95 * gain(plain, land)


def test_faint_texture_counts_as_noise_in_the_sky_and_as_detail_in_a_picture_without_one():
    texture, light = np.random.default_rng(0).normal(0, 0.004, (1, 128, 128, 1)), np.full((1, 1, 1, 3), 0.8)
    sky, land = (backdrop(level * light + texture, light, 0.004)[..., 3].mean() for level in (1, 0.85))
    assert sky > 0.9 and land < 0.1


def test_a_flat_part_keeps_its_colour_noise_and_a_pale_one_gets_its_colour_back():
    rng, light = np.random.default_rng(0), np.full((1, 1, 1, 3), 0.8)
    clear = np.full((1, 256, 256, 3), 0.8)
    clear[:, 128:] = 0.82, 0.8, 0.78
    hazy = (light + 0.5 * (clear - light) + rng.normal(0, 0.004, clear.shape)).astype("f4")
    half = np.full((1, 4, 4, 1), 0.5)
    haze = Haze(0 * half, half, light, np.ones_like(light), backdrop(shrink(hazy, (128, 128)), light, 0.004))
    found = np.asarray(GuidedDehazer().apply({}, hazy, [haze], method="restore").image)[0]
    assert np.diff(found[:100]).std() < 1.1 * np.diff(hazy[0, :100]).std()
    np.testing.assert_allclose(found[150:].mean((0, 1)), (0.82, 0.8, 0.78), atol=0.002)


def test_faint_shapes_that_move_in_a_video_leave_no_trail():
    frames = np.full((2, 64, 64, 3), 0.6, "f4")
    frames[:, :8], frames[0, 30:50, 20:40] = 0.8, 0.59
    found, expected = (jaxhaze.load("dark_channel", size=64, max_noise=x)(frames, sequence=True) for x in (0.004, 0))
    np.testing.assert_allclose(found[1, 20:], expected[1, 20:], atol=1e-3)
