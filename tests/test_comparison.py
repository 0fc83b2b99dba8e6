"""Tables of several methods on several sets, and scores for photos without truth."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
import skimage.data
from helpers import TINY, psnr, random_weights
from PIL import Image

import jaxhaze
from jaxhaze import cpu, models
from jaxhaze.evaluation.cost import multiply_adds
from jaxhaze.inference.model import Model
from jaxhaze.tasks.dehazing.fade import fade
from jaxhaze.tasks.dehazing.niqe import niqe
from jaxhaze.weights.file import shapes_of, write_weights

SMALL = ("--set", "size=32")


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


@pytest.fixture
def sets(run, clear, hazy):
    for index in range(2):
        for name, top in (("a_&", 0), ("b", 100)):
            for folder, picture in (("hazy", hazy), ("gt", clear)):
                save(f"{name}/{folder}/{index}.png", picture[top : top + 70, 40 * index : 40 * index + 100])
        save(f"photos/{index}.png", hazy[:, 20 * index :])


@pytest.mark.parametrize(
    ("picture", "fog", "quality"),
    [
        (skimage.data.astronaut(), 0.345641, 3.06461),
        (skimage.data.coffee(), 0.318755, 4.11524),
        ((skimage.data.coffee() * 0.4 + 130).astype(np.uint8), 1.864258, 5.06717),
    ],
)
def test_fade_and_niqe_match_other_implementations(picture, fog, quality):
    """FADE's figures are from a script that agrees with a port of its authors' code, and NIQE's from BasicSR 1.4.2."""
    assert (fade(picture), niqe(picture)) == (pytest.approx(fog, rel=1e-5), pytest.approx(quality, rel=1e-3))


@pytest.mark.parametrize("shape", [(1, 1), (15, 300), (200, 200)])
def test_tiny_and_blank_photos_have_no_score_and_spoil_no_mean(run, hazy, shape):
    save("photos/real.png", hazy)
    save("photos/odd.png", np.zeros((*shape, 3), np.uint8))
    scores = json.loads(run("evaluate", "photos", "--predictions", "photos", "--json")[1])
    assert scores["images"][0]["fade"] is scores["images"][0]["niqe"] is None
    assert (scores["fade"], scores["niqe"], scores["fog_left"], scores["brightness"]) == (fade(hazy), niqe(hazy), 1, 1)


def test_every_format_has_the_scores_of_each_pair_alone(run, sets):
    methods = ("--with-input", "--weights", "dark_channel", "--weights", "=1+1|<b>=x", *SMALL)
    shutil.copy(jaxhaze.load("dark_channel", removed=0.5).save("w") or "w", "=1+1|<b>=x")
    command = ("evaluate", "a_&", "b", "photos", *methods)
    results = {
        (x["set"], x["model"]): x for x in json.loads(run(*command, "--json", "--csv", "each.csv")[1])["results"]
    }
    alone = json.loads(run("evaluate", "b", "--weights", "dark_channel", *SMALL, "--json")[1])
    assert len(results) == 9 and results["b", "dark_channel"] == alone | dict(set="b", model="dark_channel")
    assert results["photos", "dark_channel"]["fog_left"] < results["photos", "=1+1|<b>=x"]["fog_left"] < 1
    assert len(list(csv.DictReader(Path("each.csv").read_text().splitlines()))) == 18

    figure = f"{alone['psnr']:.2f}"
    tables = {form: run(*command, "--format", form)[1] for form in ("text", "markdown", "latex", "csv")}
    assert all(figure in tables[form] for form in ("text", "markdown", "latex"))
    assert r"| =1+1\|\<b\>=x |" in tables["markdown"] and r"{a\_\&}" in tables["latex"] and "<" not in tables["latex"]
    assert len({line.count(" & ") for line in tables["latex"].splitlines()[3:-2] if "rule" not in line}) == 1
    rows = {(row["set"], row["model"]): row for row in csv.DictReader(tables["csv"].splitlines())}
    assert float(rows["b", "dark_channel"]["psnr"]) == pytest.approx(alone["psnr"]) and ("b", "'=1+1|<b>=x") in rows
    assert run(*command, "--format", "markdown", "--scores", "ssim")[1].splitlines()[0] == r"|  | a\_\& SSIM | b SSIM |"


def test_one_prediction_is_never_scored_for_two_sets(run, refused, sets):
    assert "more than one set" in refused("evaluate", "a_&", "b", "--predictions", "b/gt")
    for name in ("a_&", "b"):
        shutil.copytree(f"{name}/gt", f"theirs/{name}")
    results = json.loads(run("evaluate", "a_&", "b", "--predictions", "Theirs=theirs", "--json")[1])["results"]
    assert [(result["model"], result["psnr"]) for result in results] == [("Theirs", 100)] * 2


def test_a_second_evaluation_does_only_what_is_new(sets, monkeypatch):
    calls, dehaze = [], Model.dehaze
    monkeypatch.setattr(Model, "dehaze", lambda *arguments: calls.append(1) or dehaze(*arguments))

    def evaluated(**settings):
        calls.clear()
        result = jaxhaze.compare(["a_&", "b"], ["dark_channel"], settings=dict(size=32, **settings), cache="kept")
        return result.table("json"), len(calls)

    (first, all_four), (second, none) = evaluated(), evaluated()
    assert (first, all_four, none) == (second, 4, 0)
    save("b/gt/1.png", np.asarray(Image.open("b/gt/1.png")) // 2)
    assert evaluated()[1] == 1 and evaluated(removed=0.9)[1] == 4
    Path("kept").write_text("damaged" * 99)
    assert evaluated()[1] == 4


def test_seeds_share_a_row_and_other_runs_do_not(run, sets):
    for name, seed, rate in (("r0", 0, 1), ("r1", 1, 1), ("other", 2, 5)):
        write_weights(Path(name, "weights.safetensors"), random_weights(TINY["ipudn_lite"], seed))
        Path(name, "run.json").write_text(json.dumps(dict(version=3, config=dict(seed=seed, rate=rate), inputs={})))
    comparison = jaxhaze.compare(["b"], ["r0", "other", "r1"], seeds=True)
    assert comparison.groups == {"r (2 seeds)": ["r0", "r1"], "other": ["other"]}
    a, _, b = (result.psnr for result in comparison.results)
    assert f"{(a + b) / 2:.2f} ± {abs(a - b) / 2**0.5:.2f}" in comparison.table()
    with pytest.raises(jaxhaze.JaxhazeError, match="same seed"):
        jaxhaze.compare(["b"], ["r0", "./r0"], seeds=True)


def test_costs_are_counted_as_the_authors_code_has_them(sets):
    config = dict(name="ipudn", size=None)
    with cpu.standard_operations():
        traced = jax.make_jaxpr(models.build(config).apply)(shapes_of(config), np.zeros((1, 256, 256, 3), "f4"))
    assert multiply_adds(traced.jaxpr) == pytest.approx(121e9, rel=0.01)
    model = jaxhaze.Model(random_weights(dict(name="gunet", width=4, blocks=1, levels=1, side=3)))
    (cost,) = jaxhaze.compare(["b"], [model], cost=True).costs.values()
    assert cost["parameters"] == 1411 and 0 < cost["latency"] < 5


def test_the_true_haze_is_scored_at_every_step(scenes, tmp_path):
    jaxhaze.synthesize(scenes, tmp_path, recipe="ipudn_colour_cast")
    model = jaxhaze.Model(random_weights(TINY["ipudn_lite"]))
    result = jaxhaze.evaluate(tmp_path, model)
    (row,) = (row for row in result.images if row["name"] == "5_haze1")
    hazy, transmission = (np.asarray(Image.open(tmp_path / x / "5_haze1.png")) for x in ("hazy", "trans"))
    (light,) = (row[1:] for row in csv.reader((tmp_path / "light.csv").read_text().splitlines()) if row[0] == "5_haze1")
    steps = jax.device_get(jax.jit(model.predict)(hazy[None].astype("f4") / 255).steps)
    for found, step in zip(row["steps"], steps, strict=True):
        assert found["transmission_mse"] == pytest.approx(
            np.mean((step.transmission[0, ..., 0] - transmission / 65535) ** 2), 1e-3
        )
        assert found["light_mse"] == pytest.approx(np.mean((step.light.ravel() - np.float32(light)) ** 2), abs=1e-3)
    assert (
        result.steps[-1]["psnr"] == pytest.approx(result.psnr, abs=1e-3)
        and result.light_mse == result.steps[-1]["light_mse"]
    )


def test_the_papers_recipes_have_their_ranges(scenes, tmp_path, refused):
    for name, (least, most) in dict(ipudn_low=(2, 3), ipudn_high=(4, 5), dcpdn=(0.5, 2)).items():
        jaxhaze.synthesize(scenes, tmp_path / name, recipe=name)
        densities = [-np.log(np.min(Image.open(path)) / 65535) for path in (tmp_path / name / "trans").iterdir()]
        assert least - 0.01 < min(densities) < (least + most) / 2 < max(densities) < most + 0.01
    assert "unknown recipe" in refused("synthesize", scenes, "-o", "x", "--recipe", "thick")


def test_the_papers_protocols(sets):
    hazy, truth = (np.asarray(Image.open(f"b/{folder}/0.png")) for folder in ("hazy", "gt"))
    config, variables = random_weights(TINY["ipudn"] | dict(steps=1))
    found = jaxhaze.evaluate("b", jaxhaze.Model(random_weights(config)), protocol="ipudn_synthetic")
    full_size = jax.jit(jaxhaze.models.build(config | dict(size=None)).apply)(
        variables, hazy[None, :64, :96] / np.float32(255)
    )
    assert found.images[0]["psnr"] == pytest.approx(
        psnr(np.float64(full_size.image[0].clip(0, 1)), truth[:64, :96] / 255), abs=0.01
    )

    cropped, square = (
        jaxhaze.evaluate("b", predictions="b/hazy", protocol=x).images[0] for x in ("ipudn_real", "dcpdn")
    )
    assert cropped["psnr"] == pytest.approx(psnr(hazy[:64, :96], truth[:64, :96]), abs=1e-3)
    assert square["psnr"] == pytest.approx(psnr(*(cv2.resize(x, (512, 512)) for x in (hazy, truth))), abs=0.01)


def test_shared_scenes_are_found_under_other_names_and_sizes(run, clear):
    photos = dict(bike=clear, cup=skimage.data.coffee(), cat=skimage.data.chelsea(), crew=skimage.data.astronaut())
    for name, photo in photos.items():
        save(f"test/gt/{name}.png", photo[::2, ::2])
        save(f"test/hazy/{name}.png", photo[::2, ::2] // 2 + 100)
    twins = [clear[5:-5, 7:-7], cv2.resize(photos["cup"][:, ::-1], (128, 128), interpolation=cv2.INTER_AREA)]
    for index, photo in enumerate([*twins, skimage.data.rocket(), photos["cat"][::-1]]):
        for folder in ("hazy", "gt"):
            save(f"train/{folder}/{index}.jpg", photo, quality=60)
    command = ("evaluate", "test", "--predictions", "test/gt", "--trained-on", "train")
    assert json.loads(run(*command, "--json")[1])["shared_scenes"] == {"bike": "0", "cup": "1"}
    assert "test shares 2 scene(s) with the training data: bike is 0" in run(*command)[1]
