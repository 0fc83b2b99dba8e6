"""The public scores take pictures as users have them, or say why not."""

import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from jaxhaze import JaxhazeError, metrics

A = np.random.default_rng(0).integers(0, 230, (12, 14, 3)).astype(np.uint8)
B = A + np.uint8(16)

WANG = dict(gaussian_weights=True, use_sample_covariance=False, data_range=255)
EXPECTED = {
    metrics.psnr: peak_signal_noise_ratio(A, B),
    metrics.ssim: structural_similarity(A, B, channel_axis=2, **WANG),
    metrics.ciede2000: deltaE_ciede2000(rgb2lab(A), rgb2lab(B)).mean(),
}


@pytest.mark.parametrize("score", EXPECTED)
def test_integers_floats_and_single_pictures_score_alike(score):
    for a, b in ((A, B), (A / 255, B), (A * np.uint16(257), B / np.float32(255))):
        assert score(a, b).tolist() == pytest.approx(EXPECTED[score], rel=1e-3)
        assert score(a[None], b[None]).tolist() == pytest.approx([EXPECTED[score]], rel=1e-3)


def test_a_grey_picture_needs_no_channel():
    assert metrics.psnr(A[..., 0], B[..., 0]).tolist() == pytest.approx(20 * np.log10(255 / 16))


@pytest.mark.parametrize("score", EXPECTED)
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (A.astype(int), B.astype(int), "not int64"),
        (A.astype(float), B.astype(float), "divide these by 255"),
        (A.astype(float), B, "divide these by 255"),
        (A, B[None], "one shape"),
        (A.T, B.T, "channels last"),
    ],
)
def test_what_has_no_sure_meaning_is_refused(score, a, b, message):
    with pytest.raises(JaxhazeError, match=message):
        score(a, b)
