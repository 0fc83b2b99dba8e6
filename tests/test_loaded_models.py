"""A loaded model: where it comes from, what can be done with it, and what it keeps."""

import gc
import json
import logging
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import flax.linen as nn
import huggingface_hub
import jax
import jax.extend
import numpy as np
import pytest
from helpers import TINY, TINY_SALIENCY, random_weights
from PIL import Image

import jaxhaze
from jaxhaze.cli import main
from jaxhaze.inference.engines import compiling, progress, stepwise
from jaxhaze.weights import imagenet, sources
from jaxhaze.weights.file import write_weights

PICTURE = np.random.default_rng(0).integers(60, 230, (20, 28, 3), np.uint8)


class Gain(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x * self.param("gain", nn.initializers.ones, ())


@pytest.fixture
def halving():
    jaxhaze.models.register("one_gain", Gain)
    weights = random_weights({"name": "one_gain"})
    return jaxhaze.Model(weights._replace(variables={"params": {"gain": np.float32(0.5)}}))


@pytest.fixture(scope="module")
def ipudn():
    model = jaxhaze.Model(random_weights(TINY["ipudn"]))
    model.engine.longest = 64
    return model


@pytest.fixture
def asked(monkeypatch):
    """The repositories that the hub is asked for. It has none."""
    names = []

    def download(repository, file, revision):
        names.append((repository, revision))
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return names


def test_the_hub_is_asked_only_for_a_name_that_says_so(refused, asked, scenes):
    assert "hf://owner/name" in refused("dehaze", scenes, "-o", "out", "--weights", "runs/client")
    assert "hf://owner/name" in refused("train", "finetune", "--data", scenes, "--workdir", "run", "--init", "runs/a")
    for mistyped in ("backbones/client", "timm/client"):
        with pytest.raises(jaxhaze.JaxhazeError, match="hf://owner/name"):
            imagenet.load_vgg(mistyped, ["relu1_2"])
    assert asked == []

    assert "cannot fetch" in refused("dehaze", scenes, "-o", "out", "--weights", "hf://owner/fog@v2")
    for name in ("hf://owner/vgg", "timm/vgg16.tv_in1k"):
        with pytest.raises(jaxhaze.JaxhazeError, match="cannot fetch"):
            imagenet.load_vgg(name, ["relu1_2"])
    assert asked == [("owner/fog", "v2"), ("owner/vgg", None), ("timm/vgg16.tv_in1k", None)]


@pytest.mark.parametrize("name", ["ipudn", "dcpdn"])
def test_a_papers_name_means_the_bundled_file(run, name, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(sources, "BUNDLED_FOLDER", tmp_path / "bundled")
    write_weights(tmp_path / f"bundled/{name}.safetensors", random_weights(TINY["ipudn_lite"]))
    assert jaxhaze.load(name).source == tmp_path / f"bundled/{name}.safetensors"
    assert name in run("dehaze", "--help")[1]
    os.mkdir(name)
    Path(name, "run.json").touch()
    jaxhaze.load(name)
    assert f"write ./{name}" in caplog.text


def test_assigned_variables_are_used_and_saved(halving, tmp_path):
    grey = np.full((4, 4, 3), 200, np.uint8)
    assert (halving.dehaze(grey) == 100).all()
    halving.variables = {"params": {"gain": np.float32(0.25)}}
    halving.save(tmp_path / "w.safetensors")
    assert (halving.dehaze(grey) == 50).all() and (jaxhaze.load(tmp_path / "w.safetensors").dehaze(grey) == 50).all()
    with pytest.raises(jaxhaze.JaxhazeError, match="do not fit the model: gain, params/gain"):
        halving.variables = halving.variables["params"]
    with pytest.raises(jaxhaze.JaxhazeError, match="module cannot be replaced"):
        halving.module = Gain()


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "1", "RGB"])
def test_analyse_sees_a_pil_image_as_dehaze_does(halving, mode):
    image = Image.fromarray(PICTURE).convert(mode)
    image.getexif()[0x0112] = 6  # turned by a quarter
    expected = np.rot90(image.convert("L" if mode == "1" else "RGB"), -1) / 2
    np.testing.assert_allclose(halving.analyse(image).image, expected, atol=0.51)
    np.testing.assert_array_equal(halving.analyse(image).image, halving.dehaze(image))


def test_a_model_works_in_a_worker_process(halving):
    expected = halving.dehaze(PICTURE)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(halving.dehaze, PICTURE).result(200), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_says_what_to_do_and_does_not_hang(halving):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for call in (halving.dehaze, halving.apply, jaxhaze.dehaze):
            with pytest.raises(jaxhaze.JaxhazeError, match="spawn"):
                pool.apply_async(call, [PICTURE / 255]).get(60)


def test_a_saliency_model_pickles():
    model = jaxhaze.SaliencyModel(random_weights(TINY_SALIENCY["dllf_lite"]))
    expected = model(PICTURE, [PICTURE])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(PICTURE, [PICTURE]), expected)


def test_compilations_for_many_sizes_are_let_go(halving, monkeypatch):
    monkeypatch.setattr(compiling, "KEPT_SHAPES", 2)
    model = pickle.loads(pickle.dumps(halving))

    def programs_after(widths):
        for width in widths:
            np.testing.assert_allclose(model.dehaze(PICTURE[:, :width]), PICTURE[:, :width] / 2, atol=0.51)
        gc.collect()
        return len(jax.extend.backend.get_backend().live_executables())

    assert programs_after(range(5, 8)) >= programs_after(range(8, 14))


def test_the_commands_cache_on_disk_has_a_bound(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(os, "environ", {})
    main._use_cache_folder()
    assert 0 < int(os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"]) <= 2**30
    assert "jax_compilation_cache_max_size" in jax.config.values


@pytest.mark.parametrize("name", ["ipudn", "ipudn_lite"])
def test_the_saved_steps_are_the_modules_own(name, ipudn, tmp_path):
    model = ipudn if name == "ipudn" else jaxhaze.Model(random_weights(TINY[name]))
    model.engine.fixed_tile = (20, 40)
    pixels = np.tile(PICTURE, (1, 3, 1))  # more than one tile
    Image.fromarray(pixels).save(tmp_path / "a.png")
    jaxhaze.dehaze_files(tmp_path / "a.png", tmp_path / "out/b.png", model, save_steps=True)

    steps = jax.jit(model.predict)(pixels[None] / np.float32(255)).steps
    assert len(steps) > 1 and len(os.listdir(tmp_path / "out")) == 1 + 3 * len(steps)
    for index, (step, result) in enumerate(zip(steps, model.steps(pixels), strict=True)):
        image = np.asarray(Image.open(tmp_path / f"out/b_step{index}.png"))
        transmission = np.asarray(Image.open(tmp_path / f"out/b_step{index}_transmission.png"))
        light = json.loads((tmp_path / f"out/b_step{index}_light.json").read_text())["light"]
        np.testing.assert_allclose(image, step.image[0].clip(0, 1) * 255, atol=1)
        np.testing.assert_allclose(transmission / 65535, step.transmission[0, ..., 0].clip(0, 1), atol=2e-3)
        np.testing.assert_allclose(light, step.light.mean((0, 1, 2)), atol=2e-3)
        np.testing.assert_array_equal(result.image, image)
    np.testing.assert_array_equal(Image.open(tmp_path / "out/b.png"), image)
    np.testing.assert_allclose(model.dehaze(pixels), image.astype(int), atol=1)


def test_steps_are_refused_where_there_are_none_or_they_would_replace_a_file(refused, ipudn):
    Image.fromarray(PICTURE).save("b_step1.png")
    command = ("dehaze", "b_step1.png", "-o", "b.png", "--save-steps", "--overwrite", "--weights")
    assert "does not iterate" in refused(*command, "dark_channel")
    ipudn.save("w.safetensors")
    assert "never overwritten" in refused(*command, "w.safetensors")


def test_a_slow_picture_shows_its_progress(ipudn, monkeypatch, caplog, capsys):
    pixels = np.tile(PICTURE, (1, 3, 1))
    monkeypatch.setattr(progress, "BAR_DELAY", 0)
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    with caplog.at_level(logging.INFO, "jaxhaze"):
        ipudn.dehaze(pixels)
    assert [message.split("%")[0] for message in caplog.messages] == ["25", "50", "75"]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    ipudn.dehaze(pixels)
    assert "This picture" in capsys.readouterr().err


def test_a_photo_that_ipudn_has_no_memory_for_is_refused(ipudn, monkeypatch):
    monkeypatch.setattr(stepwise, "free_memory", lambda: 1000)
    with pytest.raises(jaxhaze.JaxhazeError, match="shrink the picture"):
        ipudn.dehaze(np.tile(PICTURE, (1, 3, 1)))
