import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from helpers import TINY, largest_difference, random_weights, read_log
from toy_config import get_config as toy_config

import jaxhaze
from jaxhaze import tasks
from jaxhaze.training import initial, objective, optimizers, presets, recipe
from jaxhaze.training.optimizers import OptimizerSettings
from jaxhaze.weights.file import Weights, shapes_of, write_weights


@pytest.fixture
def toy_start(tmp_path):
    write_weights(tmp_path / "start", random_weights(TINY["ipudn_lite"]))
    return tmp_path / "start"


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "term"), [("ipudn_tiny", "image"), ("dcpdn_tiny", "transmission")])
def test_the_papers_recipes_learn(preset, term, scenes, tmp_path):
    kernel = np.random.default_rng(0).normal(0, 0.1, (4, 3, 3, 3)).astype("f4")
    safetensors.numpy.save_file(
        {"features.0.weight": kernel, "features.0.bias": np.zeros(4, "f4")}, tmp_path / "vgg.safetensors"
    )
    overrides = {
        "perceptual": dict(weights=str(tmp_path / "vgg.safetensors"), layers=("relu1_1",)),
        f"stages.joint.losses.{term}_perceptual_l1": 0.8,
        "data.held_out": 0.2,
    }
    jaxhaze.train(preset, scenes, tmp_path / "run", overrides=overrides)
    transmission, transmission_after, light, light_after, third, third_after, _, last = read_log(
        tmp_path / "run", "validation"
    )
    assert transmission_after["transmission_ssim"] > transmission["transmission_ssim"] + 0.05
    assert light_after["light_mse"] < 0.75 * light["light_mse"]
    assert third_after["psnr"] > third["psnr"] + 3
    assert last["psnr"] > last["hazy_psnr"] + 3
    assert last["psnr"] > 14, "a flat grey picture scores 12"
    assert read_log(tmp_path / "run", "training")[-1][f"{term}_perceptual_l1"] > 0


def test_only_the_named_parts_learn_and_pairs_need_no_labels(scenes, toy_start, tmp_path, caplog):
    jaxhaze.synthesize(scenes, tmp_path / "pairs")
    shutil.rmtree(tmp_path / "pairs/trans")
    overrides = {"stages.first.losses": dict(transmission_l1=1.0), "stages.second.learns": dict(loop=0.1)}
    jaxhaze.train(toy_config(), tmp_path / "pairs", tmp_path / "run", init=toy_start, steps=3, overrides=overrides)
    assert "leaves out stage first" in caplog.text and "leaves out steps_transmission_l1 in stage second" in caplog.text
    assert read_log(tmp_path / "run", "training")[-1]["step"] == 3
    before, after = (jaxhaze.load(path).variables["params"] for path in (toy_start, tmp_path / "run"))
    assert largest_difference(before["estimator"], after["estimator"]) == 0 < largest_difference(before, after)


def test_without_labels_the_papers_keep_their_image_stages():
    ipudn, dcpdn = (
        recipe.within_labels(presets.resolve(jaxhaze.get_config(x)), tasks.named("dehazing"), frozenset())
        for x in ("ipudn", "dcpdn")
    )
    assert ipudn.recipe == ("loop", "joint") and set(ipudn.stages["joint"].losses) == {
        "image_l1",
        "image_perceptual_l1",
    }
    assert dcpdn.recipe == ("refinement", "joint") and dcpdn.stages["joint"].adversary is None


def test_a_bad_loss_stops_the_run_and_keeps_the_last_good_state(scenes, toy_start, tmp_path, monkeypatch):
    def sinking(result, batch, critics):
        """Finite until the light, which this pushes down, falls below a level."""
        return jnp.where(result.light.mean() > 0.1, result.light.mean(), jnp.nan)

    monkeypatch.setitem(objective.TERMS, "sinking", objective.Term(sinking))
    overrides = {
        "recipe": ("second",),
        "stages.second.losses": dict(sinking=1.0),
        "stages.second.learns": dict(all=0.2),
    }
    with pytest.raises(jaxhaze.JaxhazeError, match=r"not finite at step \d+") as error:
        jaxhaze.train(
            toy_config() | dict(save_every=1), scenes, tmp_path / "run", init=toy_start, steps=99, overrides=overrides
        )
    good = read_log(tmp_path / "run", "training")[-1]["step"]
    assert f"at step {good + 1};" in str(error.value) and f"from step {good}" in str(error.value)
    assert largest_difference(*(jaxhaze.load(path).variables for path in (toy_start, tmp_path / "run"))) > 0
    assert not (tmp_path / "run/weights.safetensors").exists()


def test_the_best_weights_are_kept_when_later_ones_are_worse(scenes, toy_start, tmp_path, monkeypatch):
    worsening = objective.Term(lambda result, batch, _: -jnp.square(result.image.clip(0, 1) - batch["clear"]).mean())
    monkeypatch.setitem(objective.TERMS, "worsening", worsening)
    overrides = {
        "recipe": ("first",),
        "stages.first.losses": dict(worsening=1.0),
        "stages.first.learns": dict(all=1e-2),
    }
    jaxhaze.train(toy_config(), scenes, tmp_path / "run", init=toy_start, overrides=overrides)
    assert (tmp_path / "run/weights.safetensors").read_bytes() == toy_start.read_bytes()
    assert (tmp_path / "run/latest.safetensors").read_bytes() != toy_start.read_bytes()


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        (dict(schedule="halving", periods=5), {0: 1, 19: 1, 20: 0.5, 99: 1 / 16}),
        (dict(schedule="linear", warmup=0.1), {0: 0.1, 9: 0.91, 50: 0.5}),
        (dict(schedule="cosine"), {0: 1, 50: 0.5, 100: 0}),
        (dict(schedule="linear", hold=0.6), {0: 1, 60: 1, 70: 0.75, 100: 0}),
        (dict(schedule="cosine", hold=0.5, warmup=0.1), {4: 0.5, 10: 1, 50: 1, 75: 0.5, 100: 0}),
    ],
)
def test_schedules(settings, shares):
    share = optimizers.schedule(OptimizerSettings(**settings), 100)
    assert {step: float(share(step)) for step in shares} == pytest.approx(shares, abs=1e-6)


def test_each_part_has_its_own_rate_and_the_average_follows():
    params = {"a": jnp.zeros(1), "b": jnp.zeros(1)}
    optimizer = optimizers.optimizer(OptimizerSettings(name="sgd", average=0.01), {"a": 1.0, "b": 0.1}.get, 10)
    state = optimizer.init(params)
    for _ in range(2):
        updates, state = optimizer.update(jax.tree.map(jnp.ones_like, params), state, params)
        params = optax.apply_updates(params, updates)
    assert (params["a"][0], params["b"][0]) == pytest.approx((-2, -0.2))
    assert optimizers.averaged(state, params)["a"][0] == pytest.approx(-1.99)


def test_muon_orthogonalises_convolution_kernels():
    gradient = {
        "a": jnp.asarray(np.random.default_rng(0).normal(size=(3, 3, 4, 8)) * np.logspace(0, 1.5, 8), jnp.float32)
    }
    optimizer = optimizers.optimizer(OptimizerSettings(name="muon"), lambda _: 1.0, 10)
    updates, _ = jax.jit(lambda g: optimizer.update(g, optimizer.init(g), g))(gradient)
    singular = np.linalg.svd(np.reshape(updates["a"], (36, 8)), compute_uv=False)
    assert singular.max() / singular.min() < 2 and np.std(updates["a"]) == pytest.approx(0.2, rel=0.3)


@pytest.mark.parametrize("name", presets.presets())
def test_every_preset_resolves_and_scales(name):
    config = presets.scaled(presets.resolve(jaxhaze.get_config(name)), 101)
    assert sum(config.stages[stage].steps for stage in config.recipe) == 101
    assert f"jaxhaze train {name} " in presets.presets()[name].read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ipudn_lite --set sead=1", "unknown config key sead"),
        ("ipudn_lite --set stages.mian.batch=1", "unknown config key stages.mian.batch"),
        ("ipudn_lite --set stages.main.optimizer.rate=1", "unknown config key stages.main.optimizer.rate"),
        ("ipudn_lite --set model.depth=1", "unknown config key model.depth"),
        ("ipudn_lite --set stages.main.batch=many", "stages.main.batch"),
        ("ipudn_tiny --set stages.loop.learns.encoder=0", "no part encoder"),
        ("ipudn_lite --set stages.main.metric=lpips", "unknown metric lpips"),
        ("ipudn_lite --set stages.main.losses.mask=1", "cannot be trained with the loss mask"),
        ("finetune --init-parts lop", "no part lop"),
        ("ipudn_lite --set stages.main.losses.image_l3=1", "unknown loss image_l3"),
        ("ipudn_lite --set stages.main.learns.head=1", "no part head"),
        ("ipudn_lite --set seed", "KEY=VALUE"),
        ("ipudn_lite --hosts 2", "go together"),
        ("ipudn --steps 3", "at least 4"),
        ("ipudn_tiny --init ipudn_lite", "no part of --init fits"),
        ("finetune --init-parts loop --set model.memory_width=4", "made with model.memory_width=8"),
        ("finetune --set model.memory_width=4 --set stages.main.learns.loop=0", "no stage trains it"),
        ("finetune --data absent", "absent: No such file"),
        ("ipudnn", "neither a config file nor a preset"),
        ("broken.py", "broken.py failed to run: NameError"),
    ],
)
def test_bad_input_gets_one_line_and_makes_no_folder(refused, scenes, arguments, message):
    Path("broken.py").write_text("def get_config(): return oops")
    assert message in refused("train", "--data", scenes, "--workdir", "run", *arguments.split())
    assert not Path("run").exists()


def test_weights_from_before_a_part_existed_start_with_the_same_result(hazy, tmp_path):
    write_weights(tmp_path / "old", old := random_weights(TINY["ipudn_lite"]))
    config = presets.resolve(toy_config(), {"model.edge_width": 4, "model.attention_layers": 1})
    grown = initial.Start.choose(config, tmp_path / "old", shapes_of(config.model)).variables()
    assert {"edges", "attention"} < grown["params"].keys()
    results = [jaxhaze.Model(weights).dehaze(hazy / 255) for weights in (old, Weights(config.model, grown))]
    assert largest_difference(*results) < 1e-5 < largest_difference(results[0], hazy / 255)


def test_an_ablation_takes_the_trained_parts_and_starts_the_rest_from_its_seed(scenes, tmp_path):
    jaxhaze.train(toy_config(), scenes, tmp_path, overrides={"recipe": ("first",)})
    trained = jaxhaze.load(tmp_path).variables["params"]

    def start(init=tmp_path / "stages/first.safetensors", **overrides):
        config = presets.resolve(toy_config(), overrides)
        return initial.Start.choose(config, init, shapes_of(config.model)).variables()["params"]

    one, two, changed = start(seed=1), start(seed=2), start(**{"model.lstm": False})
    assert all(largest_difference(x["estimator"], trained["estimator"]) == 0 for x in (one, two, changed))
    assert largest_difference(one["loop"], two["loop"]) > 0.01 and "lstm" not in changed["loop"]
    chosen = start(seed=1, init_parts=("loop",))
    assert largest_difference(chosen["loop"], trained["loop"]) == 0
    assert largest_difference(chosen["estimator"], start(None, seed=1)["estimator"]) == 0


@pytest.mark.parametrize("devices", [1, 3, 8, 256])
def test_every_preset_fits_any_number_of_devices(devices, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: devices)
    for name in presets.presets():
        config = presets.resolve(jaxhaze.get_config(name))
        for stage, fitted in zip(
            map(config.stages.get, config.recipe), recipe.for_devices(config, False).values(), strict=True
        ):
            assert (
                fitted.batch % devices == 0
                and abs(fitted.batch * fitted.steps - stage.batch * stage.steps) <= fitted.batch
            )


def test_a_batch_for_each_device_scales_steps_and_rates_and_a_saved_run_keeps_them(monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 8)
    config = presets.resolve(jaxhaze.get_config("ipudn"), {"device_batch": 4})
    loop = recipe.for_devices(config, keep_steps=False)["loop"]
    assert (loop.batch, loop.steps, loop.learns) == (32, 62_500, {"loop": pytest.approx(4e-4)})
    saved = {"sizes": dict.fromkeys(config.recipe, (32, 62_500))}
    monkeypatch.setattr(jax, "device_count", lambda: 2)
    assert recipe.for_devices(config, False, saved)["loop"] == loop
    monkeypatch.setattr(jax, "device_count", lambda: 3)
    with pytest.raises(jaxhaze.JaxhazeError, match="3 devices cannot share"):
        recipe.for_devices(config, False, saved)


def test_weights_that_are_not_finite_are_never_saved(scenes, toy_start, tmp_path):
    overrides = {
        "recipe": ("second",),
        "stages.second.losses": dict(image_l1=1e6),
        "stages.second.learns": dict(all=1e38),
    }
    with pytest.raises(jaxhaze.JaxhazeError, match="weights are not finite after step 1;"):
        jaxhaze.train(toy_config() | dict(save_every=1), scenes, tmp_path / "run", init=toy_start, overrides=overrides)
    assert not list((tmp_path / "run/checkpoints").iterdir())
    assert (tmp_path / "run/latest.safetensors").read_bytes() == toy_start.read_bytes()


def test_a_stage_may_have_haze_of_its_own():
    config = presets.resolve(toy_config(), {"stages.first.haze": {"none": dict(density=(0, 0))}})
    first, second = (config.data_for(config.stages[name]) for name in config.recipe)
    assert (list(first.haze), list(second.haze), first.augment) == (["none"], ["plain"], config.data.augment)
