"""Physics, resampling, metrics and losses, against OpenCV, SciPy and scikit-image."""

import math

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, special
from skimage import color
from skimage import metrics as reference

from jaxhaze import losses, metrics, physics, resample, tasks
from jaxhaze.inference.engines.small_copy import small_copy
from jaxhaze.inference.engines.tiles import fixed_tiles, overlapping_cuts
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.models.dllf import Salient
from jaxhaze.tasks.dehazing.scores import with_truth
from jaxhaze.tasks.task import Critics
from jaxhaze.training import objective

rng = np.random.default_rng(0)
WANG = dict(gaussian_weights=True, sigma=1.5, use_sample_covariance=False)


def score(result, truth, protocol):
    return with_truth(result, {"clear": truth}, protocol)


@given(st.floats(0, 1), st.floats(0.05, 1), st.floats(0, 1))
def test_removing_haze_undoes_adding_it(clear, transmission, light):
    clear, transmission, light = map(np.array, (clear, transmission, light))
    hazy = physics.add_haze(clear, transmission, light)
    assert hazy == pytest.approx(clear * transmission + light * (1 - transmission))
    assert physics.remove_haze(hazy, transmission, light) == pytest.approx(clear, abs=1e-9)


@pytest.mark.parametrize(("shape", "method"), [((17, 23), cv2.INTER_AREA), ((90, 130), cv2.INTER_LINEAR)])
def test_shrink_matches_opencv(shape, method):
    image = rng.random((50, 71, 3), np.float32)
    expected = cv2.resize(image, shape[::-1], interpolation=method)
    np.testing.assert_allclose(small_copy(image, shape), expected, atol=2e-5)
    np.testing.assert_allclose(jax.jit(resample.shrink, static_argnums=1)(image[None], shape)[0], expected, atol=2e-5)


@pytest.mark.parametrize(("cubic", "method"), [(False, cv2.INTER_LINEAR), (True, cv2.INTER_CUBIC)])
def test_enlarge_matches_opencv(cubic, method):
    image = rng.random((7, 9, 3), np.float32)
    result = jax.jit(lambda x: resample.enlarge(x, jnp.zeros((1, 40, 33, 3)), cubic=cubic))(image[None])
    np.testing.assert_allclose(result[0], cv2.resize(image, (33, 40), interpolation=method), atol=2e-5)


def test_box_mean_matches_scipy():
    image = rng.random((12, 15), np.float32)
    expected = ndimage.uniform_filter(image, 5, mode="constant") / ndimage.uniform_filter(
        image * 0 + 1, 5, mode="constant"
    )
    np.testing.assert_allclose(
        resample.box_mean(jnp.asarray(image)[None, ..., None], 2)[0, ..., 0], expected, atol=1e-5
    )


@given(st.integers(1, 90), st.integers(1, 90))
def test_fixed_tiles_cover_each_pixel_once(height, width):
    counts = np.zeros((height, width), int)
    for tile in fixed_tiles(height, width, (16, 24)):
        counts[tile.rows.owned, tile.columns.owned] += 1
    assert (counts == 1).all()


@settings(max_examples=300)
@given(st.integers(1, 5000), st.sampled_from([(448, 21, 1), (512, 64, 32), (64, 11, 1)]))
def test_overlapping_cuts_give_each_pixel_its_halo(total, geometry):
    longest, halo, alignment = geometry
    cuts = overlapping_cuts(total, longest, halo, alignment)
    assert [i for cut in cuts for i in range(cut.owned.start, cut.owned.stop)] == list(range(total))
    for cut in cuts:
        assert cut.start % alignment == 0 and cut.length < longest + alignment
        assert 0 <= cut.start <= max(0, cut.owned.start - halo)
        assert min(total, cut.owned.stop + halo) <= cut.start + cut.length <= total


def test_metrics_match_scikit_image(clear, hazy):
    a, b = np.stack([clear, clear]) / 255, np.stack([hazy, clear[::-1]]) / 255
    measure = jax.jit(lambda a, b: (metrics.psnr(a, b), metrics.ssim(a, b), metrics.ciede2000(a, b)))
    for x, y, psnr, ssim, ciede in zip(a, b, *measure(a, b), strict=True):
        assert psnr == pytest.approx(reference.peak_signal_noise_ratio(x, y), abs=1e-3)
        assert ssim == pytest.approx(
            reference.structural_similarity(x, y, data_range=1, channel_axis=2, **WANG), abs=1e-5
        )
        assert ciede == pytest.approx(color.deltaE_ciede2000(color.rgb2lab(x), color.rgb2lab(y)).mean(), abs=1e-3)


def test_colour_difference_all_around_the_hue_circle():
    a, b = rng.uniform((0, -100, -100), (100, 100, 100), (2, 2000, 3))
    a[:50, 1:] = 0
    np.testing.assert_allclose(jax.jit(metrics.colour_difference)(a, b), color.deltaE_ciede2000(a, b), atol=2e-3)


def test_protocols_match_scikit_image(clear, hazy):
    a, b = (cv2.resize(x, (700, 512)) for x in (clear, hazy))
    pooled = [cv2.resize(x / 255, (350, 256), interpolation=cv2.INTER_AREA) for x in (a, b)]
    luma = [color.rgb2ycbcr(x)[..., :1] / 255 for x in (a, b)]
    for protocol, errors, structures in [
        ("rgb", (a / 255, b / 255), (a / 255, b / 255)),
        ("downsampled", (a / 255, b / 255), pooled),
        ("luma", luma, luma),
    ]:
        scores = score(a, b, protocol)
        assert scores["psnr"] == pytest.approx(reference.peak_signal_noise_ratio(*errors), abs=1e-3)
        expected = reference.structural_similarity(*structures, data_range=1, channel_axis=2, **WANG)
        assert scores["ssim"] == pytest.approx(expected, abs=2e-5)
    assert scores["ciede2000"] == pytest.approx(color.deltaE_ciede2000(*map(color.rgb2lab, (a, b))).mean(), abs=1e-3)


def test_identical_pictures_have_finite_scores(clear):
    assert score(clear, clear, "rgb") == pytest.approx({"psnr": 100, "ssim": 1, "ciede2000": 0}, abs=1e-3)


def test_edge_losses_by_hand():
    rising = jnp.array([[0.0, 1.0], [0.0, 1.0]]).reshape(1, 2, 2, 1)
    assert losses.edge_l1(rising, 1 - rising) == 0
    assert losses.edge_l1(rising, 0 * rising) == 1
    assert losses.gradient_l2(rising, 1 - rising) == 4


def test_only_shadows_that_are_too_dark_count_as_lost():
    found, wanted = jnp.array([[-0.02, 0.05], [0.04, 0.5], [0.09, 0.01], [0.2, 0.9]]).T.reshape(2, 1, 2, 2, 1)
    assert losses.shadow_l1(found, wanted) == pytest.approx((0.07 + 0.06) / 4)


def test_every_distance_has_its_independent_value(clear, hazy):
    a, b = (np.stack([x[:40, :50], x[90:130, :50]]) / 255 for x in (clear, hazy))
    errors = [reference.mean_squared_error(x, y) for x, y in zip(a, b, strict=True)]
    similarities = [
        reference.structural_similarity(x, y, data_range=1, channel_axis=2, **WANG) for x, y in zip(a, b, strict=True)
    ]
    steps = [
        [ndimage.correlate1d(x, [-1, 1], axis).take(range(1, x.shape[axis]), axis) for x in (a, b)] for axis in (1, 2)
    ]
    expected = {
        "l1": cv2.norm(a.ravel(), b.ravel(), cv2.NORM_L1) / a.size,
        "l2": np.mean(errors),
        "log_l2": np.mean([np.log(1 + error / 0.0003) for error in errors]),
        "log_ratio": np.mean([abs(math.log((x + 0.02) / (y + 0.02))) for x, y in zip(a.flat, b.flat, strict=True)]),
        "ssim": 1 - np.mean(similarities),
        "edge_l1": sum(np.mean(abs(abs(x) - abs(y))) for x, y in steps),
        "gradient_l2": sum(np.mean((x - y) ** 2) for x, y in steps),
        "shadow_l1": (b.clip(None, 0.1) - a)[(a < 0.1) & (a < b)].sum() / a.size,
    }
    assert expected.keys() == losses.BUILT_IN - {"perceptual_l1", "perceptual_l2", "adversarial"}
    found = jax.jit(lambda a, b: {name: losses.DISTANCES[name](a, b) for name in expected})(a, b)
    assert {name: float(value) for name, value in found.items()} == pytest.approx(expected, rel=1e-4)


def test_every_term_compares_what_it_names():
    def filled(value, channels=3):
        return jnp.full((1, 4, 4, channels), value)

    first, last = (Dehazed(filled(j), filled(t, 1), filled(a)) for j, t, a in ((0.1, 0.9, 0.5), (0.3, 0.8, 0.9)))
    batch = dict(clear=filled(0.6), transmission=filled(0.25, 1), light=filled(1.0))
    critics = Critics(lambda x: [x, 2 * x[..., :1]], lambda pair: pair[..., :1] - pair[..., 3:4])
    expected = dict(
        l1=0.3, image_l1=0.3, transmission_l1=0.65, light_l2=0.25, steps_image_l1=0.4, steps_transmission_l1=0.6
    )
    expected |= dict(steps_light_l1=1.5 * 0.3, image_perceptual_l1=0.9, transmission_perceptual_l2=5 * 0.65**2)
    expected |= dict(adversarial=-special.log_expit(0.5))
    found = objective.total(
        dict.fromkeys(expected, 2.0), tasks.named("dehazing"), Dehazed.after([first, last]), batch, critics
    )
    assert {name: float(x) for name, x in found.items()} == pytest.approx(
        expected | dict(loss=2 * sum(expected.values())), 1e-5
    )

    mask, logits = filled(1.0, 1).at[:, :1].set(0), dict(mask=2.0, all_focus_mask=-1.0, focal_mask=3.0)
    result = Salient(*(filled(x, 1) for x in logits.values()), None)
    found = objective.total(logits, tasks.named("saliency"), result, dict(mask=mask), critics)
    for name, x in logits.items():
        assert found[name] == pytest.approx(-0.75 * special.log_expit(x) - 0.25 * special.log_expit(-x))


def test_adversarial_loss_is_minus_log_d():
    logits = np.array([-80.0, -1, 0, 3], np.float32).reshape(1, 2, 2, 1)
    assert losses.gan_loss(jnp.asarray(logits)) == pytest.approx(-special.log_expit(logits).mean())
