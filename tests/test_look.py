"""Control of the look, sequences, panoramas and colour spaces."""

import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import skimage.color
import tifffile
from helpers import CASES, TINY, psnr, random_weights
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

import jaxhaze
from jaxhaze.inference import loaded
from jaxhaze.media.colour import Encoding

SRGB = imagecodecs.cms_profile("srgb")
D50, D65 = (0.3457, 0.3585, 1), (0.3127, 0.329, 1)
PROFILES = {
    "Adobe RGB": imagecodecs.cms_profile("adobergb"),
    "ProPhoto": imagecodecs.cms_profile(
        "rgb", whitepoint=D50, primaries=(0.7347, 0.2653, 1, 0.1596, 0.8404, 1, 0.0366, 0.0001, 1), gamma=1.8
    ),
    "linear": imagecodecs.cms_profile(
        "rgb", whitepoint=D65, primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1), gamma=1.0
    ),
}


def pixels(path):
    return np.asarray(Image.open(path)).astype(float)


def linear(srgb):
    return np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92).astype("f4")


@pytest.mark.parametrize("keep_colours", [False, True])
def test_the_brightness_can_be_kept_while_the_haze_goes(lite, hazy, keep_colours):
    usual, kept = lite(hazy), lite(hazy, keep_brightness=True, keep_colours=keep_colours)
    assert usual.mean() < 0.8 * hazy.mean() and kept.mean() == pytest.approx(hazy.mean(), rel=0.03)
    assert kept.std() > 1.5 * hazy.std()


def test_the_colours_can_be_kept_while_the_haze_goes(lite, hazy):
    sand = hazy / 255 * [1, 0.8, 0.5]
    before, usual, kept = map(skimage.color.rgb2hsv, (sand, lite(sand), lite(sand, keep_colours=True)))
    lit = kept[..., 2] > 0.02
    assert np.abs(kept - before)[lit][:, :2].max() < 1e-3 < np.abs(usual - before)[..., 1].mean()
    assert kept[..., 2].std() > 1.3 * before[..., 2].std()


@pytest.mark.parametrize("text", ["204,153,102", "0.8,0.6,0.4", "#cc9966"])
def test_the_light_can_be_given_by_hand(run, hazy, text):
    Image.fromarray(hazy).save("a.png")
    assert run("dehaze", "a.png", "-o", "b.png", "--light", text, "--save-haze", "--weights", "dark_channel")[0] == 0
    light, transmission = np.array([0.8, 0.6, 0.4]), pixels("b_transmission.png")[..., None] / 65535
    assert json.loads(Path("b_light.json").read_text())["light"] == pytest.approx(light)
    assert psnr(pixels("b.png") / 255, ((hazy / 255 - light) / transmission + light).clip(0, 1)) > 50


@pytest.mark.parametrize("name", ["ipudn_lite", "dcpdn"])
def test_other_models_take_a_light_too(hazy, name):
    result = jaxhaze.Model(random_weights(TINY[name])).analyse(hazy[:40, :40], light=(0.2, 0.5, 0.7))
    assert result.light == pytest.approx((0.2, 0.5, 0.7))
    with pytest.raises(jaxhaze.JaxhazeError, match="from 0 to 1"):
        jaxhaze.dehaze(hazy, light=(200, 210, 220))


def test_in_a_sequence_the_half_that_does_not_change_stays(through):
    frames = np.stack([pixels(CASES / f"timelapse/{i}.png") for i in range(3)])
    unchanged = np.ptp(frames, axis=0).max((0, 2)) == 0
    assert 0.4 < unchanged.mean() < 0.9
    through(CASES / "timelapse", sequence=True)
    results = np.stack([pixels(f"out/{i}.png") for i in range(3)])
    assert np.abs(results - results[0])[:, :, unchanged].mean((1, 2, 3)).max() < 1
    assert np.abs(results - frames).mean((1, 2, 3)).min() > 10

    shutil.move("out/2.png", "last.png")
    assert through(CASES / "timelapse", sequence=True).read_bytes() == Path("last.png").read_bytes()


def test_a_sequence_follows_haze_that_slowly_lifts(lite, hazy, clear):
    frames = [
        (hazy + share * (clear - hazy.astype(float))).astype("u1") for share in np.linspace(0, 1.3, 80).clip(0, 1) / 2
    ]
    assert psnr(lite(frames, sequence=True)[-1], lite(frames[-1])) > 30 > psnr(lite(frames[0]), frames[0])


@pytest.mark.parametrize(("first", "last", "count"), [(1, 0.15, 14), (0.15, 1, 14), (1, 0.5, 50)])
def test_a_sequence_follows_a_fade(lite, hazy, first, last, count):
    frames = [(hazy * gain).astype("u1") for gain in np.linspace(first, last, count)]
    steadied, alone = (np.mean(lite(frames, sequence=x), (1, 2, 3)) for x in (True, False))
    np.testing.assert_allclose(steadied, alone, rtol=0.08)


def test_a_panorama_has_no_seam(through):
    before, after = pixels(CASES / "pano-seam.jpg"), pixels(through(CASES / "pano-seam.jpg", "b.png"))
    steps = np.abs(after - np.roll(after, 1, 1)).mean((0, 2))
    assert steps[0] < 1.5 * np.median(steps) and np.abs(after - before).mean() > 10


@pytest.mark.parametrize("name", PROFILES)
def test_any_profile_gives_the_result_of_the_same_scene_in_srgb(through, lite, hazy, name):
    deep, spaces = hazy * np.uint16(257), dict(colorspace="rgb", outcolorspace="rgb", intent=1)
    tifffile.imwrite(
        "a.tif", imagecodecs.cms_transform(deep, SRGB, PROFILES[name], **spaces), iccprofile=PROFILES[name]
    )
    with tifffile.TiffFile(through("a.tif")) as file:
        assert file.pages[0].iccprofile == PROFILES[name]
        assert psnr(imagecodecs.cms_transform(file.asarray(), PROFILES[name], SRGB, **spaces), lite(deep)) > 36
    same = tifffile.imread(through("a.tif", "same.tif", strength=0))
    assert np.abs(same.astype(int) - tifffile.imread("a.tif")).max() <= 1


def test_a_linear_png_is_known_by_its_gamma(through, lite, hazy):
    (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", (100_000).to_bytes(4))
    Image.fromarray((255 * linear(hazy / 255)).round().astype("u1")).save("a.png", pnginfo=chunks)
    assert Image.open(through("a.png")).info["gamma"] == 1
    assert psnr(pixels("out/a.png") / 255, linear(lite(hazy) / 255).astype(float)) > 36
    assert psnr(pixels(through("a.png", "b.webp", left_out="converted to sRGB")) / 255, lite(hazy) / 255) > 33


@pytest.mark.parametrize("scale", [1, 40])
def test_linear_light_at_any_scale_gives_the_result_of_srgb(through, lite, hazy, scale):
    OpenEXR.File({}, {"RGB": scale * linear(hazy / 255)}).write("a.exr")
    result = OpenEXR.File(str(through("a.exr"))).channels()["RGB"].pixels / scale
    # Light that goes past 1 is exposed so that all but its highlights fit.
    white = np.percentile(linear(hazy / 255).max(-1), 98) if scale > 1 else 1
    exposed = (255 * np.interp(linear(hazy / 255) / white, linear(ramp := np.linspace(0, 1, 256)), ramp)).round()
    assert psnr((result / white).clip(0, 1), linear(lite(exposed.astype("u1")) / 255)) > (50 if scale == 1 else 35)


def test_a_highlight_stays_above_one(through):
    before, after = (
        tifffile.imread(path) for path in (CASES / "float-over-one.tif", through(CASES / "float-over-one.tif"))
    )
    assert after.dtype == np.float32 and after[before > 3].min() > 3 and after.mean() < 0.9 * before.mean()


def test_the_hdr_curves_have_bt2408s_levels():
    grey = np.ones((1, 3), "f4")
    assert Encoding("pq").to_light(grey * 0.5807) == pytest.approx(1, abs=2e-3)  # 203 cd/m²
    assert Encoding("pq").to_light(grey) == pytest.approx(10_000 / 203, rel=1e-3)
    assert Encoding("hlg").to_light(grey * 0.75) == pytest.approx(1, abs=2e-3)


@given(st.sampled_from([1, 9, 12]), st.sampled_from([1, 8, 16, 18]), st.integers(0, 10**6))
def test_stored_values_come_back_from_srgb(primaries, transfer, seed):
    encoding, values = Encoding.from_cicp(primaries, transfer), np.random.default_rng(seed).uniform(0.1, 0.7, (9, 3))
    np.testing.assert_allclose(encoding.from_srgb(encoding.to_srgb(values)), values, atol=1e-3)


def test_a_first_call_from_many_threads_loads_and_compiles_once(monkeypatch, caplog, hazy):
    loads = []
    monkeypatch.setattr(loaded, "find_weights", lambda name: loads.append(name) or random_weights(TINY["ipudn_lite"]))
    loaded._bundled.cache_clear()
    with caplog.at_level(logging.DEBUG, "jax._src.interpreters.pxla"), ThreadPoolExecutor(8) as pool:
        results = list(pool.map(jaxhaze.dehaze, [hazy] * 8))
    loaded._bundled.cache_clear()
    assert len(loads) == 1 and caplog.text.count("Compiling jit(_restored)") == 1
    assert all(np.array_equal(result, results[0]) for result in results)
