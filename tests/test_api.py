import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import psnr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jaxhaze


def test_the_bundled_model_removes_haze_and_leaves_clear_photos_alone(clear, hazy):
    assert psnr(jaxhaze.dehaze(hazy), clear) > psnr(hazy, clear) + 10
    assert psnr(jaxhaze.dehaze(clear), clear) > 35


@pytest.mark.parametrize(("mean", "share"), [(0.12, 0), (0.225, 0.5), (0.32, 1)])
def test_dehazing_can_fade_out_after_dusk(lite, hazy, mean, share):
    dim = (hazy * (mean / hazy.mean())).astype(np.float32)
    found, unguarded = (1 - model.analyse(dim).transmission.mean() for model in (jaxhaze.load(dusk=0.3), lite))
    assert unguarded > 0.1 and found == pytest.approx(share * unguarded, abs=0.01)


def test_the_dark_channel_prior_recovers_haze_that_meets_its_assumption():
    clear = np.random.default_rng(0).integers(0, 2, (32, 32, 3)).repeat(2, 0).repeat(2, 1).astype(np.float32) * 0.7
    clear[:8] = 0.9  # sky
    result = jaxhaze.load("dark_channel", removed=1.0, size=64, patch=7, radius=2).analyse(0.5 * clear + 0.45)
    np.testing.assert_allclose(result.light, 0.9, atol=1e-3)
    np.testing.assert_allclose(result.transmission[24:], 0.5, atol=1e-3)
    np.testing.assert_allclose(result.image[24:], clear[24:], atol=2e-3)


@given(
    st.integers(1, 300),
    st.integers(1, 700),
    st.sampled_from([(), (1,), (2,), (3,), (4,)]),
    st.sampled_from(["uint8", "float64"]),
)
def test_shape_type_and_alpha_are_kept(lite, height, width, channels, dtype):
    image = (np.random.default_rng(0).random((height, width, *channels)) * (255 if dtype == "uint8" else 1)).astype(
        dtype
    )
    original = image.copy()
    result = lite.dehaze(image)
    assert (result.shape, result.dtype) == (image.shape, image.dtype) and np.isfinite(result).all()
    np.testing.assert_array_equal(image, original)
    if channels in ((2,), (4,)):
        np.testing.assert_allclose(result[..., -1], image[..., -1], atol=1e-7)


def test_every_kind_of_input_gives_the_same_picture(lite, hazy):
    expected = lite.dehaze(hazy)
    results = [
        lite.dehaze(hazy.astype(np.uint16) * 257) / 257,
        lite.dehaze((hazy.astype(np.uint16) * 257).astype(">u2")) / 257,
        lite.dehaze(hazy / 255) * 255,
        lite.dehaze(jnp.asarray(hazy)),
        lite.dehaze(np.asfortranarray(hazy)),
        lite.dehaze(np.stack([hazy[::-1], hazy]))[1],
        lite.dehaze([hazy[:9], hazy])[1],
        lite.dehaze(np.dstack([hazy, np.full(hazy.shape[:2], 255, np.uint8)]))[..., :3],
        np.asarray(lite.dehaze(Image.fromarray(hazy))),
        jax.jit(lite.apply)(hazy.astype(np.float32) / 255) * 255,
    ]
    for result in results:
        assert np.abs(np.asarray(result, float) - expected).max() <= 1


@pytest.mark.parametrize(("mode", "expected"), [("L", "L"), ("LA", "LA"), ("P", "RGB"), ("CMYK", "RGB"), ("1", "L")])
def test_pil_modes(lite, hazy, mode, expected):
    image = Image.fromarray(hazy).convert(mode)
    result = lite.dehaze(image)
    assert (result.mode, result.size) == (expected, image.size)


def test_strength(lite, hazy):
    image = hazy / 255
    np.testing.assert_array_equal(lite.dehaze(hazy, 0), hazy)
    full, half = lite.dehaze(image), lite.dehaze(image, 0.5)
    unclipped = (full > 0) & (full < 1)
    np.testing.assert_allclose(half[unclipped], (image + full)[unclipped] / 2, atol=1e-5)
    for strength in (-0.1, 50, float("nan")):
        with pytest.raises(jaxhaze.JaxhazeError, match="strength"):
            lite.dehaze(hazy, strength)


def test_the_pure_function_maps_and_differentiates(lite, hazy):
    images = np.stack([hazy[:40, :50], hazy[-40:, -50:]]).astype(np.float32) / 255
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(lambda x: lite.apply(x).mean())))(images)
    np.testing.assert_allclose(values, lite.dehaze(images).mean((1, 2, 3)), atol=1e-4)
    step = 2e-3
    slope = (lite.dehaze(images + step) - lite.dehaze(images - step)).mean((1, 2, 3), dtype=float) / (2 * step)
    np.testing.assert_allclose(gradients.sum((1, 2, 3)), slope, atol=0.1, rtol=0.1)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((8, 8, 3), 200.0), "divide values in 0–255 by 255"),
        (np.full((8, 8, 3), -1.0), r"must be in \[0, 1\]"),
        (np.full((8, 8, 3), np.nan), "NaN"),
        (np.zeros((3, 8, 8), np.uint8), "channels first"),
        (np.zeros((2, 3, 8, 8), np.float32), "channels first"),
        (np.zeros((8, 8, 3), np.int64), "uint8, uint16 or floats"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (np.broadcast_to(np.uint8(0), (30_000, 30_000, 3)), "500 megapixels"),
        ("photo.jpg", "dehaze_files"),
    ],
)
def test_unusable_input_is_explained(lite, image, message):
    with pytest.raises(jaxhaze.JaxhazeError, match=message):
        lite.dehaze(image)


def test_a_preview_matches_the_full_size_result(lite, hazy):
    large = cv2.resize(hazy, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)

    def shrunk(image):
        return cv2.resize(image, (400, 270), interpolation=cv2.INTER_AREA)

    assert psnr(shrunk(lite.dehaze(large)), lite.dehaze(shrunk(large))) > 35


def test_black_bars_do_not_hide_the_haze(lite, clear, hazy):
    boxed = lite.dehaze(np.pad(hazy, ((40, 40), (1, 1), (0, 0))))
    assert psnr(boxed[40:-40, 1:-1], clear) > psnr(hazy, clear) + 10
    assert boxed[:40].max() == 0


def test_colours_under_transparent_pixels_do_not_matter(lite, hazy):
    cutout = np.dstack([hazy, np.full(hazy.shape[:2], 255, np.uint8)])
    cutout[:90, :120, 3] = 0
    blackened = cutout.copy()
    blackened[:90, :120] = 0
    np.testing.assert_array_equal(lite.dehaze(cutout)[90:], lite.dehaze(blackened)[90:])


def test_new_sizes_compile_nothing(lite, caplog):
    lite.dehaze(np.zeros((5, 5, 3), np.uint8))
    with jax.log_compiles():
        for shape in [(1, 1), (333, 1001), (1001, 333)]:
            lite.dehaze(np.zeros((*shape, 3), np.uint8))
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
    assert "Compiling" in caplog.text


def test_importing_starts_no_backend_and_changes_no_setting(spawn):
    script = """
import sys, jaxhaze, jaxhaze.cli.main
assert not {"jax", "numpy"} & sys.modules.keys()
import jax
before = dict(jax.config.values)
jaxhaze.dehaze_files, jaxhaze.evaluate
assert not {"orbax", "grain", "tensorflow_datasets"} & sys.modules.keys()
[getattr(jaxhaze, name) for name in jaxhaze.__all__]
assert before.items() <= jax.config.values.items()
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
assert jax.device_count() == 3
"""
    process = spawn("-c", script)
    assert process.wait() == 0, process.stdout.read()
