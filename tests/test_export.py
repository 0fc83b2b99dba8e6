import importlib.util
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY, TINY_SALIENCY, largest_difference, python_blocks, random_weights

import jaxhaze
from jaxhaze.export import stablehlo
from jaxhaze.export.program import Program
from jaxhaze.weights.file import write_weights

needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs the tensorflow extra")

# Each defines `dehaze` as the export page tells users to.
RUNTIMES = dict(zip(("stablehlo", "onnx", "savedmodel", "tflite"), python_blocks("docs/export.md"), strict=True))


@pytest.mark.parametrize(
    "format", ["stablehlo", "onnx", *(pytest.param(f, marks=needs_tensorflow) for f in ("savedmodel", "tflite"))]
)
def test_the_default_model_runs_without_jaxhaze(format, run, spawn, lite, hazy):
    fixed = ("--size", "141x207") if format == "tflite" else ()
    assert run("export", "ipudn_lite", "--format", format, "-o", f"dehazer.{format}", *fixed)[0] == 0
    images = [x[None].astype(np.float32) / 255 for x in (hazy[:141, :207], hazy[:201, :33])][: 1 if fixed else 2]
    np.savez("in.npz", *images)
    banned = ["jaxhaze"] if format == "stablehlo" else ["jaxhaze", "jax"]
    script = f"""
import sys, numpy as np
sys.modules.update(dict.fromkeys({banned}))
{RUNTIMES[format]}
np.savez("out.npz", *map(dehaze, np.load("in.npz").values()))
"""
    process = spawn("-c", script)
    assert process.wait() == 0, process.stdout.read()
    with np.load("out.npz") as results:
        assert largest_difference(list(results.values()), lite.dehaze(images)) < 1e-3
    if format == "stablehlo":
        assert jax.export.deserialize(bytearray(Path("dehazer.stablehlo").read_bytes())).platforms == (
            "cpu",
            "cuda",
            "tpu",
        )


@pytest.mark.parametrize("name", ["ipudn", "dcpdn", "dllf"])
@pytest.mark.parametrize(
    "formats",
    [("stablehlo", "onnx"), pytest.param(("savedmodel", "tflite"), marks=needs_tensorflow)],
    ids=["stablehlo, onnx", "savedmodel, tflite"],
)
def test_the_papers_models_export(name, formats, tmp_path):
    # Without a floor, random weights divide by nearly nothing, and rounding decides the result.
    config = (TINY | TINY_SALIENCY)[name] | (dict(min_transmission=0.3) if name == "dcpdn" else {})
    write_weights(tmp_path / "w", random_weights(config))
    model = jaxhaze.load(tmp_path / "w")
    for format in formats:
        size = (40, 50) if name == "dcpdn" or format == "tflite" else None
        assert jaxhaze.export_model(model, tmp_path / format, format, size=size) < 1e-3


@needs_tensorflow
def test_a_savedmodel_replaces_only_a_savedmodel(run, refused):
    command = ("export", "dark_channel", "--set", "size=32", "--format", "savedmodel", "-o", "model")
    assert run(*command)[0] == 0
    assert "--overwrite" in refused(*command)
    assert run(*command, "--overwrite")[0] == 0 and [path.name for path in Path().iterdir()] == ["model"]
    Path("model/notes.txt").touch()
    assert "more than such an export" in refused(*command, "--overwrite") and Path("model/notes.txt").exists()


def test_what_an_export_lacks_is_named(refused, monkeypatch):
    write_weights(Path("toy"), random_weights(TINY["dcpdn"]))
    assert "--size" in refused("export", "toy", "--format", "stablehlo", "-o", "out")
    assert "--size" in refused("export", "dark_channel", "--format", "tflite", "-o", "out")
    assert "--overwrite" in refused("export", "dark_channel", "--format", "safetensors", "-o", "toy")
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    monkeypatch.delitem(sys.modules, "jaxhaze.export.savedmodel", raising=False)
    assert 'pip install "jaxhaze[tensorflow]"' in refused(
        "export", "dark_channel", "--format", "savedmodel", "-o", "out"
    )
    assert not Path("out").exists()


def test_safetensors_keeps_changed_settings(run):
    assert run("export", "dark_channel", "--format", "safetensors", "-o", "w", "--set", "size=64")[0] == 0
    assert jaxhaze.load("w").config["size"] == 64


def test_a_wrong_export_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(stablehlo, "reload", lambda _: lambda image: image)
    with pytest.raises(jaxhaze.JaxhazeError, match="differs from the model"):
        jaxhaze.export_model(jaxhaze.load("dark_channel", size=32), tmp_path / "model.bin", "stablehlo")
    assert not list(Path(tmp_path).iterdir())


def test_an_export_that_shrinks_wrongly_is_not_kept(tmp_path, monkeypatch):
    model = jaxhaze.load("dark_channel", size=128)
    monkeypatch.setattr(stablehlo, "write", lambda program, path: path.touch())
    monkeypatch.setattr(stablehlo, "reload", lambda _: lambda x: model.dehaze(x) + (min(x.shape[1:3]) > 128))
    with pytest.raises(jaxhaze.JaxhazeError, match="differs from the model"):
        jaxhaze.export_model(model, tmp_path / "model.bin", "stablehlo")


def through_onnx(function, path, *arrays):
    from jaxhaze.export import onnx  # not every environment that runs this file has the extra

    inputs = {f"x{i}": jax.ShapeDtypeStruct(x.shape, x.dtype) for i, x in enumerate(arrays)}
    onnx.write(Program(function, inputs, "y"), path)
    return onnx.reload(path)(*arrays)


INDEXING = {
    "dynamic slice": lambda x, i: jax.lax.dynamic_slice(x, (i[0], i[1]), (3, 2)),
    "one row": lambda x, i: x[i[0]],
    "rows": lambda x, i: x[i],
    "points": lambda x, i: x[i, i[::-1]],
    "take": lambda x, i: jnp.take(x, i, axis=1),
    "take one": lambda x, i: jnp.take(x, i[0], axis=1, fill_value=7),
    "clip": lambda x, i: jnp.take(x, i, axis=0, mode="clip"),
    "fill": lambda x, i: x.at[i, i[::-1]].get(mode="fill", fill_value=-1),
    "part of a row": lambda x, i: x.at[i[0], :3].get(mode="fill", fill_value=-1),
}


@pytest.mark.parametrize("name", INDEXING)
def test_onnx_indexes_past_an_end_as_jax_does(name, tmp_path):
    table = np.arange(30, dtype=np.float32).reshape(5, 6)
    for indices in np.array([(1, 2), (4, 5), (9, 1), (-1, -20), (-20, 7)], np.int32):
        exported = through_onnx(INDEXING[name], tmp_path / "a.onnx", table, indices)
        np.testing.assert_array_equal(exported, jax.jit(INDEXING[name])(table, indices))


def test_onnx_takes_remat(tmp_path):
    layer, x = nn.remat(nn.Conv)(2, (3, 3)), np.random.default_rng(0).random((1, 5, 6, 3), np.float32)
    variables = layer.init(jax.random.key(0), x)
    exported = through_onnx(lambda x: layer.apply(variables, x), tmp_path / "a.onnx", x)
    np.testing.assert_allclose(exported, layer.apply(variables, x), atol=1e-5)
