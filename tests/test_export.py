from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, largest_difference, random_weights

import jaxhaze
from jaxhaze.export import stablehlo


def test_stablehlo_runs_at_any_size_without_jaxhaze(run, spawn, lite, hazy):
    assert run("export", "ipudn_lite", "--format", "stablehlo", "-o", "model.bin")[0] == 0
    images = [x[None].astype(np.float32) / 255 for x in (hazy[:141, :207], hazy[:201, :33])]
    np.savez("in.npz", *images)
    script = """
import sys, jax, numpy as np
sys.modules["jaxhaze"] = None
model = jax.export.deserialize(bytearray(open("model.bin", "rb").read()))
assert model.platforms == ("cpu", "cuda", "tpu")
np.savez("out.npz", *map(model.call, np.load("in.npz").values()))
"""
    process = spawn("-c", script)
    assert process.wait() == 0, process.stdout.read()
    with np.load("out.npz") as results:
        assert largest_difference(list(results.values()), lite.dehaze(images)) < 1e-3


def test_the_papers_models_export(run, refused):
    for name in ("ipudn", "dcpdn"):
        jaxhaze.Model(random_weights(TINY[name])).save(name)
    assert run("export", "ipudn", "--format", "stablehlo", "-o", "a.bin")[0] == 0
    assert "--size" in refused("export", "dcpdn", "--format", "stablehlo", "-o", "b.bin")
    assert run("export", "dcpdn", "--format", "stablehlo", "-o", "b.bin", "--size", "40x50")[0] == 0
    assert "--overwrite" in refused("export", "dcpdn", "--format", "safetensors", "-o", "b.bin")


def test_safetensors_keeps_changed_settings(run):
    assert run("export", "ipudn_lite", "--format", "safetensors", "-o", "w", "--set", "steps=1")[0] == 0
    assert jaxhaze.load("w").config["steps"] == 1


def test_a_wrong_export_is_not_kept(lite, tmp_path, monkeypatch):
    monkeypatch.setattr(stablehlo, "reload", lambda _: lambda image: image)
    with pytest.raises(jaxhaze.JaxhazeError, match="differs from the model"):
        jaxhaze.export_model(lite, tmp_path / "model.bin", "stablehlo")
    assert not list(Path(tmp_path).iterdir())
