"""A researcher's own model, loss and metric, as the manual's page on them has it."""

import http.server
import json
import sys
import threading
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from helpers import TINY, largest_difference, python_blocks, random_weights, read_log
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import jaxhaze
from jaxhaze import cpu, losses, metrics, models
from jaxhaze.evaluation.cost import cost_of, multiply_adds
from jaxhaze.inference.engines import engine
from jaxhaze.models.ipudn import Ipudn
from jaxhaze.models.ipudn.loop import Turn
from jaxhaze.weights.file import flatten, shapes_of

PICTURE = np.random.default_rng(0).random((70, 90, 3), np.float32) * np.linspace(0.3, 1, 90, dtype="f4")[:, None]


@pytest.fixture(autouse=True)
def registries(monkeypatch):
    for module, table in ((models, "_MODELS"), (losses, "DISTANCES"), (metrics, "REGISTERED")):
        monkeypatch.setattr(module, table, dict(getattr(module, table)))
    monkeypatch.setattr(sys, "path", list(sys.path))


def loaded(module, **settings):
    models.register("mine", module)
    return jaxhaze.Model(random_weights(settings | dict(name="mine")))


def applied(model, picture):
    result = jax.jit(model.module.apply)(model.variables, picture[None])
    return np.asarray(getattr(result, "image", result)[0]).clip(0, 1)


def one_stage(model, **stage):
    stage = dict(steps=2, batch=2, size=16, validations=1, learns=dict(all=1e-2), losses=dict(l1=1.0)) | stage
    return dict(model=model, data=dict(validation_crops=2), recipe=("main",), stages=dict(main=stage))


def test_the_manuals_unet_goes_through_every_command(run, refused, scenes):
    model_code, more_code = python_blocks("docs/own-model.md")
    assert len(model_code.splitlines()) < 40
    Path("unet.py").write_text(model_code + more_code)
    jaxhaze.synthesize(scenes, "pairs")
    train = ("--data", "pairs", "--validate", "pairs", "--workdir", "run")
    changes = ("stages.main.size=32", "stages.main.losses={'charbonnier': 1}", "stages.main.metric=mae")
    assert run("train", "unet.py", *train, "--steps", 30, *(f"--set={change}" for change in changes))[0] == 0
    before, after = read_log(Path("run"), "validation")
    assert after["psnr"] > before["psnr"] + 3 and after["mae"] < before["mae"]

    model, hazy = jaxhaze.load("run"), np.asarray(Image.open("pairs/hazy/3_haze1.png"), np.float32) / 255
    expected = applied(model, hazy)
    models._MODELS.pop("unet"), losses.DISTANCES.pop("charbonnier"), metrics.REGISTERED.clear()
    for command in (("evaluate", "pairs", "--weights", "run"), ("train", "run/run.json", *train)):
        assert "--import" in refused(*command)
    mine = ("--import", "unet.py")
    assert "finished already" in run("train", "run/run.json", *train, *mine)[2]

    assert run("dehaze", "pairs/hazy/3_haze1.png", "-o", "clear.png", "--weights", "run", *mine)[0] == 0
    np.testing.assert_allclose(Image.open("clear.png"), 255 * expected, atol=0.51)
    scores = json.loads(run("evaluate", "pairs", "--weights", "run", "--json", *mine)[1])
    assert [scores[name] for name in ("psnr", "ssim", "mae")] == pytest.approx(
        [after[x] for x in ("psnr", "ssim", "mae")], 1e-4
    )
    (row,) = (row for row in scores["images"] if row["name"] == "3_haze1")
    truth = np.asarray(Image.open("pairs/clear/3.png"), np.float32) / 255
    assert row["psnr"] == pytest.approx(peak_signal_noise_ratio(truth, expected), abs=0.01)

    assert run("export", "run", "--format", "onnx", "-o", "unet.onnx", *mine)[0] == 0
    exported = onnxruntime.InferenceSession("unet.onnx").run(None, {"image": hazy[None]})[0]
    np.testing.assert_allclose(exported[0], expected, atol=1e-4)
    assert run("export", "run", "--format", "huggingface", "-o", "upload", *mine)[0] == 0
    assert "--import model.py" in Path("upload/README.md").read_text()
    assert largest_difference(jaxhaze.load("upload").variables, model.variables) == 0
    assert "no transmission" in refused("dehaze", "pairs/hazy", "-o", "o/", "--weights", "run", "--save-haze", *mine)

    odd = hazy[:31, :45]
    np.testing.assert_allclose(
        model(odd), applied(model, np.pad(odd, ((0, 1), (0, 1), (0, 0)), "edge"))[:31, :45], atol=1e-5
    )


class Local(nn.Module):
    halo: int | None = 2
    grouped: bool = False

    @nn.compact
    def __call__(self, x):
        y = nn.Conv(4, (3, 3))(x)
        return x + 0.2 * nn.Conv(3, (3, 3))(nn.GroupNorm(2)(y) if self.grouped else y)


@pytest.mark.parametrize(
    ("settings", "tiled"), [({}, True), (dict(halo=1), False), (dict(halo=16, grouped=True), False)]
)
def test_tiles_are_used_only_if_they_give_the_whole_result(settings, tiled, caplog):
    model = loaded(Local, **settings)
    model.engine.longest = 48
    assert isinstance(model.engine, engine.WholeEngine) != tiled == ("whole pictures" not in caplog.text)
    np.testing.assert_allclose(model(PICTURE), applied(model, PICTURE), atol=1e-5)


def test_a_picture_too_large_to_run_whole_is_refused(monkeypatch):
    model = loaded(Local, grouped=True)
    monkeypatch.setattr(engine, "free_bytes", lambda: 2**20)
    assert model(PICTURE[:20, :20]).shape == (20, 20, 3)
    with pytest.raises(jaxhaze.JaxhazeError, match=r"whole picture, which at 900×700 needs [\d.]+ GiB"):
        model(PICTURE.repeat(10, 0).repeat(10, 1))


def test_a_subclass_of_ipudn_is_run_as_ipudn_is_and_its_turn_is_used():
    class Same(Ipudn):
        pass

    class Darker(Turn):
        def propose(self, progress, first):
            (current, memory), change = super().propose(progress, first)
            return progress._replace(current=current._replace(image=current.image / 2), memory=memory), change

    class Changed(Ipudn):
        def turn(self, kind=Turn, **module):
            return super().turn(Darker, **module)

    settings = TINY["ipudn"] | dict(steps=1)
    stock, same, changed = (
        jaxhaze.Model(random_weights(settings)),
        loaded(Same, **settings),
        loaded(Changed, **settings),
    )
    assert type(same.engine) is type(stock.engine) is type(changed.engine)
    np.testing.assert_array_equal(same(PICTURE), expected := stock(PICTURE))
    for found in (changed(PICTURE), applied(changed, PICTURE)):
        np.testing.assert_allclose(found[expected < 1], expected[expected < 1] / 2, atol=1e-3)


def test_batch_statistics_dropout_and_odd_fields_train_from_a_sequence(tmp_path):
    class Busy(nn.Module):
        widths: list[int]
        activation: object = nn.relu

        @nn.compact
        def __call__(self, x, train):
            y = self.activation(nn.BatchNorm(not train, momentum=0.5)(nn.Conv(self.widths[0], (3, 3))(x)))
            return x + self.param("gain", nn.initializers.ones, ()) * nn.Dense(3)(
                nn.Dropout(0.1, deterministic=not train)(y)
            )

    models.register("busy", Busy)
    pairs = [(PICTURE[i:] / 2 + 0.4, (255 * PICTURE[i:]).astype(np.uint8)) for i in range(5)]
    config = one_stage(dict(name="busy", widths=[4]), steps=40) | dict(dtype="bfloat16")
    model = jaxhaze.load(jaxhaze.train(config, pairs, tmp_path, validate=[dict(hazy=pairs[0][0], clear=PICTURE)]))
    before, after = read_log(tmp_path, "validation")
    assert (
        after["psnr"] > before["psnr"] + 3
        and np.abs(model.variables["batch_stats"]["BatchNorm_0"]["mean"]).max() > 0.01
    )
    np.testing.assert_allclose(
        model(PICTURE), model.module.apply(model.variables, PICTURE[None], False)[0].clip(0, 1), atol=1e-5
    )
    pairs[2] = pairs[2][::-1]
    with pytest.raises(jaxhaze.JaxhazeError, match="--data is not the same"):
        jaxhaze.train(config, pairs, tmp_path, validate=[dict(hazy=pairs[0][0], clear=PICTURE)])


@pytest.mark.parametrize(
    ("body", "changes", "message"),
    [
        ("nn.Conv(3, (3, 3))(x)", ["stages.main.losses.transmission_l1=1"], "estimates no transmission"),
        ("nn.Conv(3, (3, 3))(x)", ["stages.main.losses.mine=1"], "unknown loss mine"),
        ("nn.Conv(3, (3, 3))(x)", ["stages.main.losses.broken=1"], "stage main fails with ZeroDivisionError"),
        ("nn.BatchNorm(True)(x)", [], "nothing that switches them"),
        ("nn.Conv(1, (3, 3))(x)", [], "must return its input's shape"),
        ("nn.Conv(3, (3, 3))(x), x", [], "one array of images, not a tuple"),
        ("nn.Conv(4, (3, 3))(x) + x", [], "net.py, line 5"),
    ],
)
def test_mistakes_get_one_line_before_the_run_starts(refused, scenes, body, changes, message):
    Path("net.py").write_text(f"""import flax.linen as nn, jaxhaze
class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return {body}
jaxhaze.models.register("net", Net)
jaxhaze.losses.register("broken", lambda a, b: 1 / 0)
def get_config(): return {one_stage(dict(name="net"))}
""")
    assert message in refused("train", "net.py", "--data", scenes, "--workdir", "run", *(f"--set={x}" for x in changes))
    assert not Path("run").exists()


def test_a_field_switches_training_too_and_a_frozen_part_keeps_its_statistics(scenes, tmp_path):
    class Net(nn.Module):
        train: bool = True

        @nn.compact
        def __call__(self, x):
            return 0.2 * nn.BatchNorm(not self.train, name="b")(nn.BatchNorm(not self.train, name="a")(x) + 1)

    models.register("net", Net)
    config = one_stage(dict(name="net"), learns=dict(all=1e-2, a=0))
    statistics = jaxhaze.load(jaxhaze.train(config, scenes, tmp_path)).variables["batch_stats"]
    assert not statistics["a"]["mean"].any() and statistics["b"]["mean"].all()


def test_what_jax_or_json_cannot_take_gets_one_line():
    with pytest.raises(jaxhaze.JaxhazeError, match=r"model\.grouped cannot be stored"):
        loaded(Local, grouped=nn.gelu)
    metrics.register("numpy", lambda a, b: np.asarray(a) - b)
    with pytest.raises(jaxhaze.JaxhazeError, match="must be written in JAX"):
        metrics.REGISTERED["numpy"].of(*jnp.ones((2, 1, 4, 4, 3)))


def test_only_what_is_computed_is_counted():
    assert cost_of(loaded(Local, halo=None))["multiply_adds"] == 256 * 256 * 9 * (3 * 4 + 4 * 3)


LAYERS = {
    "transposed": lambda x: nn.ConvTranspose(3, (3, 3), (2, 2))(nn.Conv(4, (3, 3), 2)(x)),
    "dilated": lambda x: nn.Conv(3, (3, 3), kernel_dilation=2, feature_group_count=3, padding="REFLECT")(x),
    "pools": lambda x: (
        nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=False)
        - nn.max_pool(x, (2, 3), padding="SAME")
        + nn.pooling.min_pool(x, (3, 3), padding="SAME")
    ),
    "resizing": lambda x: (
        sum(
            jax.image.resize(jax.image.resize(x, (1, 5, 7, 3), how), x.shape, how)
            for how in ("nearest", "bilinear", "bicubic", "lanczos3")
        )
        / 4
    ),
    "norms": lambda x: nn.RMSNorm()(nn.LayerNorm()(nn.InstanceNorm()(nn.BatchNorm(True)(x)))),
    "attention": lambda x: (
        nn.MultiHeadAttention(3)(x.reshape(1, -1, 3)).reshape(x.shape) + jax.nn.dot_product_attention(x, x, x)
    ),
    "activations": lambda x: nn.softplus(nn.elu(nn.gelu(nn.PReLU()(x - 0.5), False))) * jax.nn.mish(nn.hard_swish(x)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_onnx_takes_the_ordinary_layers(name, tmp_path):
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            return 0.5 + LAYERS[name](x * self.param("gain", nn.initializers.ones, ()) + x) / 10

    model = loaded(Net)
    jaxhaze.export_model(model, tmp_path / "net", "onnx", size=(12, 18))
    (exported,) = onnxruntime.InferenceSession(tmp_path / "net").run(None, {"image": PICTURE[None, :12, :18]})
    np.testing.assert_allclose(exported[0], applied(model, PICTURE[:12, :18]), atol=1e-5)


def test_a_model_that_needs_a_fixed_size_says_so(tmp_path):
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(3)(x) * jnp.asarray(np.hanning(x.shape[1]), "f4")[None, :, None, None]

    for format in ("onnx", "stablehlo"):
        with pytest.raises(jaxhaze.JaxhazeError, match="--size"):
            jaxhaze.export_model(loaded(Net), tmp_path / "net", format)


def test_gunet_t_has_the_papers_size():
    """Its 0.805 M and 2.595 G count in powers of 1024, and the second includes the norms."""
    shapes = shapes_of({"name": "gunet"})
    assert sum(x.size for x in flatten(shapes["params"]).values()) / 1024**2 == pytest.approx(0.805, abs=0.001)
    with cpu.standard_operations():
        traced = jax.make_jaxpr(models.build({"name": "gunet"}).apply)(shapes, jnp.zeros((1, 256, 256, 3)))
    assert multiply_adds(traced.jaxpr) / 1024**3 == pytest.approx(2.595, rel=0.015)


@pytest.mark.slow
def test_the_baseline_trains_inside_ipudns_loop(scenes, tmp_path):
    network = dict(name="gunet", width=4, blocks=1, levels=1, side=3)
    config = one_stage(TINY["ipudn"] | dict(network=network), learns=dict(loop=1e-2))
    model = jaxhaze.load(jaxhaze.train(config, scenes, tmp_path))
    loop = model.variables["params"]["loop"]
    assert "network" in loop and not any(name.startswith("residual") for name in loop)
    assert np.abs(model.variables["batch_stats"]["loop"]["network"]["middle_0"]["norm"]["mean"]).max() > 0
    assert isinstance(model.engine, engine.WholeEngine)


def test_weights_load_by_name_from_a_hub(spawn, refused, tmp_path):
    jaxhaze.export_model(jaxhaze.load("dark_channel", patch=9, size=32), tmp_path / "upload", "huggingface")
    content = (tmp_path / "upload/weights.safetensors").read_bytes()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = self.path == "/owner/fog/resolve/v2/weights.safetensors"
            self.send_response(200 if found else 404)
            for name, value in {
                "ETag": '"1"',
                "X-Repo-Commit": "0" * 40,
                "Content-Length": found * len(content),
            }.items():
                self.send_header(name, value)
            self.end_headers()
            return found

        def do_GET(self):
            self.wfile.write(content * self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = dict(HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}", HF_HUB_CACHE=str(tmp_path / "cache"))
        hub |= dict(HF_HOME=str(tmp_path / "home"), HF_HUB_OFFLINE="0", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
        script = "import jaxhaze; print(jaxhaze.load('hf://owner/fog@v2').config['patch']); jaxhaze.load('hf://owner/absent')"
        output = spawn("-c", script, **hub).stdout.read()
        server.shutdown()
    assert "9" in output.splitlines() and "cannot fetch hf://owner/absent" in output, output
    assert "is not a weights file" in refused("export", "upload/typo", "--format", "onnx", "-o", "out")
