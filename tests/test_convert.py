"""The authors' checkpoints, through the importer, against the outputs of the authors' code."""

import os
import re

import checkpoints
import jax
import numpy as np
import pytest

import jaxhaze
from jaxhaze.weights.pytorch_file import read_checkpoint


def assert_parity(model, arrays, stride):
    with np.load(checkpoints.PARITY / f"{model}_outputs.npz") as expected:
        assert set(arrays) == set(expected)
        for name, array in arrays.items():
            np.testing.assert_allclose(
                array[0, ::stride, ::stride].squeeze(), expected[name].squeeze(), atol=1e-3, rtol=0
            )


def test_ipudn_matches_its_authors(run):
    checkpoints.save(checkpoints.ipudn_checkpoint(), "IPUDN_IHaze.pth.tar")
    assert run("convert", "IPUDN_IHaze.pth.tar", "-o", "w.safetensors")[0] == 0
    model = jaxhaze.load("w.safetensors", size=None)
    result = jax.jit(model.module.apply)(model.variables, checkpoints.parity_image(96, 128)[None])
    first, one, two = result.steps[:3]
    arrays = dict(transmission=first.transmission, light=first.light, image_step1=one.image, image_step2=two.image)
    assert_parity("ipudn", arrays | dict(image=result.image), stride=2)


def test_dcpdn_matches_its_authors(run):
    unused = {"tran_est.layer1.layer1.weight": np.ones((3, 3), "f4"), "batch1.weight": np.ones(20, "f4")}
    tensors = checkpoints.parity_tensors("dcpdn") | unused
    checkpoints.save(tensors, "netG_epoch_8.pth", legacy=True)
    assert run("convert", "netG_epoch_8.pth", "-o", "w.safetensors")[0] == 0
    model = jaxhaze.load("w.safetensors")
    result = jax.jit(model.module.apply)(model.variables, checkpoints.parity_image(512, 512)[None])
    arrays = dict(
        transmission=result.transmission, light=result.light, coarse=result.steps[0].image, image=result.image
    )
    assert_parity("dcpdn", arrays, stride=9)

    def ported(name):
        return "module." + re.sub(
            r"(layer\d)\.(t?conv|bn)\.(?=[wbr])", r"\1_\2.", re.sub(r"(norm|conv)\.([12])", r"\1\2", name)
        )

    checkpoints.save({ported(name): x for name, x in tensors.items()}, "ported.pth")
    assert run("convert", "ported.pth", "-o", "ported.safetensors")[0] == 0
    with open("w.safetensors", "rb") as a, open("ported.safetensors", "rb") as b:
        assert a.read() == b.read()


def test_stage_files_are_joined_and_faults_are_named(run, refused):
    whole = checkpoints.ipudn_checkpoint()
    files = [
        checkpoints.save({"model": whole[key], "epoch": 1}, f"{key}.pth") for key in ("modelh", "modelt", "modela")
    ]
    assert "found loop, but IPUDN needs" in refused("convert", files[0], "-o", "w")
    assert run("convert", *files, "-o", "w")[0] == 0
    assert "exists" in refused("convert", *files, "-o", "w")
    assert "never overwritten" in refused("convert", *files, "-o", files[0], "--overwrite")

    del whole["modelh"]["model.conv1.bias"]
    whole["modelh"]["model.conv0.0.weight"] = np.ones((32, 9, 3, 3), "f4")
    message = refused("convert", checkpoints.save({"model": whole["modelh"]}, "bad.pth"), *files[1:], "-o", "x")
    assert "loop/output/bias is missing" in message and "loop/input/kernel has shape (3, 3, 9, 32)" in message


@pytest.mark.parametrize("legacy", [False, True])
def test_other_files_are_named(refused, tmp_path, legacy):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    def message(saved):
        return refused("convert", checkpoints.save(saved, tmp_path / "c.pth", legacy), "-o", "w")

    weight = np.ones((40, 40), "f4")
    assert "mkdir" in message({"model": MakesAFolder()}) and not (tmp_path / "ran").exists()
    assert "IPUDN_Grid" in message({"modelh": {"model.conv_in.weight": weight}})
    assert "neither IPUDN nor DCPDN's generator; it holds fc.weight" in message({"fc.weight": weight})
    np.testing.assert_array_equal(read_checkpoint(tmp_path / "c.pth")["fc.weight"], weight)
    (tmp_path / "c.pth").write_bytes((tmp_path / "c.pth").read_bytes()[:-1000])
    assert "damaged" in refused("convert", "c.pth", "-o", "w")
    assert not (tmp_path / "w").exists()
