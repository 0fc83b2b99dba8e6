"""Learning from hazy photos that have disparity and no truth."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import examples, psnr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.transform import resize

import jaxhaze
from jaxhaze.data import pipeline
from jaxhaze.data.sources import open_data
from jaxhaze.tasks.dehazing.fitted_haze import fit_labels
from jaxhaze.tasks.dehazing.rendering import rendered

TOY = Path(__file__).with_name("toy_config.py")


def foggy_street():
    """Coloured tiles with black among them, under a noisy sky and a light that dims downward."""
    rng = np.random.default_rng(0)
    clear = (0.6 * rng.random((36, 42, 3)) * (rng.random((36, 42, 1)) > 0.3) + 0.06).repeat(4, 0).repeat(4, 1)
    disparity = np.linspace(-0.6, 1, 144).clip(0)[:, None, None].repeat(168, 1)
    transmission = np.where(disparity > 0, 0.25 + 0.65 * disparity, 0)
    light = np.linspace(0.85, 0.7, 144)[:, None, None] * [0.95, 1, 1.05]
    hazy = light + (clear - light) * transmission + rng.normal(0, 0.003, clear.shape)
    return (x.astype(np.float32) for x in (hazy, clear, disparity, transmission, light))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, (hazy, _, disparity, *_) = tmp_path_factory.mktemp("photos"), foggy_street()
    for folder, values in dict(hazy=hazy, disparity=disparity[::2, ::2, 0]).items():
        (root / folder).mkdir()
        for index in range(6):
            Image.fromarray((255 * np.roll(values, 8 * index, 1)).astype(np.uint8)).save(root / folder / f"{index}.png")
    return root


def test_fitted_labels_find_known_fog_and_spare_the_sky():
    hazy, clear, disparity, transmission, light = foggy_street()
    labels = fit_labels(hazy, disparity)
    restored = (hazy - labels["light"]) / labels["transmission"] + labels["light"]
    land, sky = np.s_[70:], np.s_[:36]
    assert np.abs(labels["transmission"] - transmission)[land].mean() < 0.08
    assert np.abs(labels["light"] - light)[:54].max() < 0.05
    assert psnr(restored[land].clip(0, 1), clear[land]) > psnr(hazy[land], clear[land]) + 8
    assert np.diff(restored[sky], axis=1).std() < 3.5 * np.diff(hazy[sky], axis=1).std()


def test_a_field_does_not_lend_its_colour_to_the_fitted_light():
    rng = np.random.default_rng(0)
    straw = rng.random((72, 84, 1)).repeat(2, 0).repeat(2, 1) * [0.8, 0.6, 0.2]
    disparity = np.linspace(0, 1, 144)[:, None, None].repeat(168, 1)
    hazy = 0.85 + (straw - 0.85) * 0.8 * disparity
    near = fit_labels(hazy.astype("f4"), disparity.astype("f4"))["light"][-30:].mean((0, 1))
    assert near[2] / near[0] > 0.85


@given(st.integers(1, 40), st.integers(1, 400), st.sampled_from([0, 1, 255]), st.sampled_from([0, 255]))
def test_any_photo_gets_usable_labels(height, width, brightest, nearest):
    rng = np.random.default_rng(0)
    photo, disparity = (rng.integers(0, top + 1, (height, width, n), "u1") for top, n in ((brightest, 3), (nearest, 1)))
    for values in fit_labels(photo, disparity).values():
        assert values.dtype == np.float32 and values.min() > 0 and values.max() <= 1 + 1e-6


def test_photos_get_their_share_of_a_mixture_and_obey_the_scattering_model(photos, scenes, tmp_path):
    jaxhaze.synthesize(scenes, tmp_path / "pairs")
    records = [record for source in (scenes, photos, tmp_path / "pairs") for record in open_data(source)]
    settings = pipeline.DataSettings(real_share=0.4, augment=dict(window=(0.6, 1), recolour=1))
    batch = next(pipeline.batches(examples(records, settings, 32, 0), 0, 1, 100, 1))
    hazy, clear, transmission, light = map(rendered(batch).get, ("hazy", "clear", "transmission", "light"))
    real = np.ptp(light, axis=(1, 2)).any(-1)
    assert (real.sum(), batch["is_scene"].sum()) == pytest.approx((40, 30), abs=1)
    assert np.abs(light + (clear - light) * transmission - hazy).mean((1, 2, 3)).max() < 0.01


def test_a_photo_travels_as_small_as_a_scene_and_arrives_with_its_labels(photos, scenes):
    settings = pipeline.DataSettings(real_share=0.5, augment=dict(window=(1, 1), turn=0))
    records = open_data(photos)[:1]
    sent = next(pipeline.batches(examples([*records, *open_data(scenes)], settings, 128, 0), 0, 1, 2, 1))
    assert sum(x.nbytes for x in sent.values()) < 2 * 6 * 128 * 128
    arrays, found = records[0].read(), rendered(sent)
    for name, expected in {"hazy": arrays["hazy"] / 255, **fit_labels(arrays["hazy"], arrays["disparity"])}.items():
        expected, (arrived,) = resize(expected, (128, 128), anti_aliasing=False), found[name][sent["is_photo"]]
        assert min(np.abs(arrived - x).mean() for x in (expected, expected[:, ::-1])) < 0.005


def test_exposure_dims_a_photo_with_its_light_and_its_truth(photos):
    def batch(**augment):
        made = examples(open_data(photos), pipeline.DataSettings(augment=augment), 32, 0)
        return rendered(next(pipeline.batches(made, 0, 1, 12, 1)))

    plain, dim = batch(), batch(exposure=(0.4, 0.8))
    factors = dim["hazy"].mean((1, 2, 3), keepdims=True) / plain["hazy"].mean((1, 2, 3), keepdims=True)
    assert 0.4 <= factors.min() < 0.55 and 0.65 < factors.max() <= 0.8
    np.testing.assert_array_equal(dim["transmission"], plain["transmission"])
    for name in ("hazy", "light", "clear"):
        np.testing.assert_allclose((dim[name] / factors).clip(0, 1), plain[name], atol=1e-3)


def test_several_sets_train_together_and_each_is_held_out_and_fingerprinted(run, refused, scenes, photos):
    command = ("train", TOY, "--workdir", "run", "--steps", 2, "--data", scenes)
    status, _, err = run(*command, "--data", photos)
    assert status == 0 and "6 hazy photos with disparity" in err and "28 records, with 2 held out" in err
    assert "--data is not the same" in refused(*command)
    shutil.copytree(photos, "other")
    Image.new("RGB", (168, 144)).save("other/hazy/0.png")
    assert "--data is not the same" in refused(*command, "--data", "other")
    assert "once" in refused(*command, "--data", scenes / "clear/..")


def test_finetune_learns_from_photos_alone(photos, tmp_path):
    tiny = {"model": json.loads(json.dumps(jaxhaze.get_config(TOY).model.to_dict())), "init": None, "encoder": None}
    tiny |= {"stages.main.size": 32, "stages.main.learns.all": 1e-2, "data.validation_crops": 4}
    jaxhaze.train("finetune", photos, tmp_path / "run", steps=40, overrides=tiny)
    log = map(json.loads, (tmp_path / "run/log.jsonl").read_text().splitlines())
    before, after = (entry["psnr"] for entry in log if entry["kind"] == "validation")
    assert after > before + 2


def test_fitted_labels_are_never_taken_for_truth(refused, photos):
    assert "psnr" not in jaxhaze.evaluate(photos, predictions=photos / "hazy").scores
    shutil.copytree(photos, "set")
    Path("set/disparity/3.png").unlink()
    assert "no disparity map is named like set/hazy/3.png" in refused("train", TOY, "--data", "set", "--workdir", "run")
    shutil.copytree(photos / "hazy", "set/clear", ignore=shutil.ignore_patterns("4.png"))
    assert "no clear picture is named like set/hazy/4.png" in refused("train", TOY, "--data", "set", "--workdir", "run")


@pytest.mark.skipif(sys.platform != "linux", reason="ArrayRecord is built for Linux")
@pytest.mark.parametrize("pictures", ["hazy", "clear"])
def test_a_tfds_set_keeps_its_disparity(photos, tmp_path, pictures):
    shutil.copytree(photos, tmp_path / "set")
    (tmp_path / "set/hazy").rename(tmp_path / "set" / pictures)
    packed = jaxhaze.prepare(tmp_path / "set", "my_fog", str(tmp_path / "tfds"))
    settings = pipeline.DataSettings(haze={"fog": dict(offset=(0.1, 0.5))})
    expected, found = (
        rendered(next(pipeline.batches(examples(open_data(source), settings, 32, 0), 0, 1, 4, 1)))
        for source in (tmp_path / "set", packed)
    )
    for name in expected:
        assert np.abs(found[name] - expected[name]).mean() < 0.005
