import json
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.io
import skimage.data
from helpers import TINY_SALIENCY, largest_difference, random_weights, read_log
from PIL import Image
from scipy import ndimage

import jaxhaze
from jaxhaze import losses
from jaxhaze.data.focus import render_stack
from jaxhaze.export.program import trial
from jaxhaze.models.dllf import Salient
from jaxhaze.models.dllf.cues import focus_cues
from jaxhaze.tasks.saliency.terms import TERMS
from jaxhaze.training.step import fgsm
from jaxhaze.weights.file import flatten, shapes_of

STORED = Path(__file__).parent / "stored"

rng = np.random.default_rng(0)
IMAGE, STACK = rng.random((2, 20, 24, 3), np.float32), rng.random((2, 7, 20, 24, 3), np.float32)


def tiny(name, **settings):
    return jaxhaze.SaliencyModel(random_weights(TINY_SALIENCY[name] | settings))


@pytest.fixture(scope="module")
def scene():
    """A cat's face on gravel, and a stack in which the cat is near."""
    disc = np.hypot(*np.ogrid[-75:75, -60:140]) < 45
    image = np.where(disc[..., None], skimage.data.chelsea()[::2, 100::1][:150, 50:250], np.uint8([60, 110, 50]))
    image = (image + np.random.default_rng(0).integers(0, 20, (150, 200, 1))).astype(np.uint8)
    return image, render_stack(image, 1 - disc[..., None].astype(np.float32), 11), disc


@pytest.fixture
def files(scene, tmp_path):
    (tmp_path / "stack").mkdir()
    Image.fromarray(scene[0]).save(tmp_path / "a.png")
    for index, picture in enumerate(scene[1]):
        Image.fromarray(picture).save(tmp_path / f"stack/a__refocus_{index}.png")
    scipy.io.savemat(tmp_path / "a.mat", {"img": np.concatenate(scene[1], -1)})


def test_the_full_size_model_has_two_whole_vgg19s():
    params = shapes_of(jaxhaze.get_config("dllf").model.to_dict())["params"]
    for part in ("encoder", "focal_encoder"):
        assert sum(x.size for x in flatten(params[part]).values()) == 20_024_384


@pytest.mark.parametrize(
    ("name", "fusion"),
    [
        *(("dllf", f) for f in ("recurrent", "attention", "late", "early", "layerwise", "all_focus")),
        ("dllf_lite", "recurrent"),
    ],
)
def test_released_models_keep_their_masks_in_which_real_slices_matter_and_padding_does_not(name, fusion):
    predict, counts = jax.jit(tiny(name, fusion=fusion).predict), np.array([2, 1])
    stack = STACK[:, :3]
    padded, changed = stack.copy(), stack.copy()
    padded[0, 2:], padded[1, 1:], changed[0, 1] = np.nan, 1, STACK[1, 5] / 3
    result = predict(IMAGE, stack, counts)
    with np.load(STORED / "saliency-0.6.0.npz") as stored:
        np.testing.assert_allclose(result.logits, stored[f"{name} {fusion}"], atol=1e-4)
    assert largest_difference(result, predict(IMAGE, padded, counts)) == 0
    assert (largest_difference(result.logits, predict(IMAGE, changed, counts).logits) > 0) == (fusion != "all_focus")
    if result.attention is not None:
        np.testing.assert_allclose(result.attention.sum(-1), 1, atol=1e-6)
        assert not result.attention[0, :, 2:].any()


def test_focus_cues_find_the_sharp_slice_and_ignore_padding(scene):
    image, stack, disc = (x[..., 11:139, :128, :] for x in (scene[0], scene[1][::5], scene[2][..., None]))
    stacks = np.stack([[*stack, image], [*stack, 0 * image], [image] * 4]) / np.float32(255)
    cues = np.asarray(jax.jit(focus_cues)(stacks, np.array([[True, True, True, False]] * 3)))[:, :3]
    np.testing.assert_array_equal(cues[0], cues[1])
    assert np.abs(cues[2]).max() < 1e-4
    near = disc[2::4, 2::4, 0]
    sharpest, behind_middle = cues[0, ..., 0].argmax(0), cues[0, 1, ..., 3]
    assert np.mean(sharpest == np.where(near, 0, 2)) > 0.9 and np.mean((behind_middle < 0) == near) > 0.9


def test_the_overlap_and_attention_terms():
    # The left half is sharp in the second slice, and the right half in the first.
    stack, mask = np.full((1, 3, 18, 18, 3), 0.5, np.float32), np.zeros((1, 18, 18, 1), np.float32)
    stack[0, 1, :, :9], stack[0, 0, :, 9:], mask[:, :, :8] = IMAGE[0, :18, :9], IMAGE[0, :18, :9], 1
    batch = dict(stack=stack, count=np.array([2]), mask=mask)

    @jax.jit
    def terms(logits, attention):
        result = Salient(logits, logits, None, attention[None, None])
        return [TERMS[name](result, batch, None) for name in ("mask_iou", "attention")]

    assert terms(40 * mask - 20, np.float32([0, 1, 0])) == pytest.approx([0, 0], abs=1e-3)
    assert terms(0 * mask + 20, np.float32([0.75, 0.25, 0])) == pytest.approx([10 / 18, np.log(4)], abs=0.01)


def test_a_stack_of_any_length_gives_one_result_by_every_route():
    model = tiny("dllf")
    apply = jax.jit(model.apply)
    long = apply(IMAGE, STACK, np.array([7, 2]))
    np.testing.assert_allclose(long[:1], apply(IMAGE[:1], STACK[:1, [0, 3, 6]]), atol=1e-6)
    np.testing.assert_allclose(long[1], model(IMAGE[1], STACK[1, :2])[..., None], atol=1e-5)
    for count in (4, 6, 7):
        whole = apply(IMAGE, STACK, np.array([count, 1]))
        np.testing.assert_allclose(whole[0, ..., 0], model(IMAGE[0], list(STACK[0, :count])), atol=1e-5)


def test_an_adversarial_example_is_near_and_harder():
    model, truth = tiny("dllf"), jax.numpy.round(IMAGE[..., :1])
    loss = jax.jit(jax.value_and_grad(lambda x: losses.cross_entropy(model.predict(x, STACK[:, :3]).logits, truth)))
    before, gradient = loss(IMAGE)
    harder = fgsm(IMAGE, gradient, 2 / 255)
    assert loss(harder)[0] > before and np.abs(harder - IMAGE).max() == pytest.approx(2 / 255, rel=1e-4)


def test_the_papers_recipe_learns(light_fields, tmp_path):
    overrides = {"model": TINY_SALIENCY["dllf"] | dict(vgg_width=4), "encoder": None, "log_every": 40}
    overrides |= {"data.lens.slices": (2, 3), "data.validation_crops": 8, "data.held_out": 0.2}
    overrides |= {"stages.main.size": 32, "stages.main.batch": 4, "stages.main.learns": dict(all=1e-2)}
    jaxhaze.train("dllf", light_fields, tmp_path, steps=120, overrides=overrides)
    before, after = read_log(tmp_path, "validation")
    assert after["mask_mae"] < 0.1 < before["mask_mae"], "an empty mask scores 0.15"
    last = read_log(tmp_path, "training")[-1]
    assert (
        last["perturbed_loss"]
        > last["loss"]
        == pytest.approx(last["mask"] + last["focal_mask"] + last["all_focus_mask"])
    )


def test_the_bundled_model_finds_the_object_from_files_and_arrays(run, files, scene):
    image, stack, disc = scene
    expected = jaxhaze.saliency(image, stack)
    assert np.abs(expected - disc).mean() < 0.05
    assert (
        run("saliency", "a.png", "--stack", "stack", "-o", "1.png", "--overlay", "o.jpg", "--attention", "t.png")[0]
        == 0
    )
    jaxhaze.saliency_files("a.png", "a.mat", "2.png")
    jaxhaze.saliency_files(None, "stack", "3.png")
    for name in ("1.png", "2.png"):
        np.testing.assert_allclose(Image.open(name), 255 * expected, atol=0.51)
    assert np.abs(np.asarray(Image.open("3.png")) / 255 - disc).mean() < 0.05
    overlay = np.asarray(Image.open("o.jpg"))
    assert overlay[disc].mean() > 0.9 * image[disc].mean() and overlay[~disc].mean() < 0.5 * image[~disc].mean()
    assert Image.open("t.png").width > 11 * 90


def test_an_export_is_tried_on_a_mask_that_is_not_blank():
    _, mask = trial(jaxhaze.SaliencyModel.or_bundled(None), 256, 192)
    assert 0.05 < mask.mean() < 0.5


def test_the_bundled_model_keeps_its_mask(scene):
    # A stack that owes nothing to the renderer.
    image, _, disc = scene
    soft = ndimage.uniform_filter(image, (5, 5, 1))
    mask = jaxhaze.saliency(image, [np.where(disc[..., None], *pair) for pair in ((image, soft), (soft, image))])
    np.testing.assert_allclose(mask[::5, ::5], np.load(STORED / "bundled-mask.npy"), atol=2e-3)


@pytest.mark.parametrize("column", [50, 142])
def test_the_bundled_model_finds_by_focus_what_the_image_does_not_show(column):
    image = skimage.data.gravel()[:192, :192, None].repeat(3, 2)
    disc = np.hypot(*np.ogrid[-60:132, -column : 192 - column]) < 36
    stack = render_stack(image, 1 - disc[..., None].astype(np.float32), 8)
    model = jaxhaze.SaliencyModel.or_bundled(None)
    found, flat = model.analyse(image, stack), model(image, [image] * 8)
    with_focus, without = (np.sum(disc & (x > 0.5)) / np.sum(disc | (x > 0.5)) for x in (found.mask, flat))
    assert with_focus > 0.8 and without < 0.3
    assert found.attention[:, :2].sum(1).min() > 0.7
    backward = model.analyse(image, stack[::-1])
    np.testing.assert_allclose(backward.mask, found.mask, atol=1e-4)
    np.testing.assert_allclose(backward.attention[:, ::-1], found.attention, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("saliency a.png --stack wrong.mat -o m.png", "no variable `img`; it has stack"),
        ("saliency a.png --stack floats.mat -o m.png", "must be uint8"),
        ("saliency a.png --stack cut.mat -o m.png", "cannot read cut.mat"),
        ("saliency a.png --stack uneven -o m.png", "slices differ in size"),
        ("saliency tall.png --stack stack -o m.png", "not the shape"),
        ("saliency --stack two -o m.png", "more than one stack"),
        ("saliency a.png --stack absent -o m.png", "No such file"),
        ("saliency a.png --stack stack -o a.png --overwrite", "one of the inputs"),
        ("saliency a.png --stack stack -o m.png --overlay m.png", "name of their own"),
        ("saliency a.png --stack stack -o m.png --weights dark_channel", "is made to remove haze"),
        ("dehaze a.png -o m.png --weights dllf_lite", "does not remove haze"),
    ],
)
def test_bad_input_gets_one_line(refused, files, scene, arguments, message):
    scipy.io.savemat("wrong.mat", {"stack": np.zeros(3)})
    scipy.io.savemat("floats.mat", {"img": np.zeros((4, 4, 6))})
    Path("cut.mat").write_bytes(Path("a.mat").read_bytes()[:999])
    for name, size in {"uneven/1": 8, "uneven/2": 9, "two/a_1": 8, "two/b_1": 8, "tall": 300}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, size)).save(f"{name}.png")
    assert message in refused(*arguments.split()) and not Path("m.png").exists()


def test_a_model_is_not_given_the_other_tasks_data(refused, light_fields, scenes):
    assert "trains on hazy and clear" in refused("train", "finetune", "--data", light_fields, "--workdir", "run")
    assert "images with masks" in refused("train", "dllf_lite", "--data", scenes, "--workdir", "run")
    assert "is made to remove haze" in refused("evaluate", light_fields, "--weights", "dark_channel")


def test_evaluate_scores_a_model_and_its_saved_masks_alike(run, light_fields):
    jaxhaze.synthesize(light_fields, "set")
    for index in range(10):
        jaxhaze.saliency_files(f"set/allfocus/{index}.png", "set/focalstack", f"masks/{index}.png")
    direct = jaxhaze.evaluate(light_fields)
    saved = json.loads(run("evaluate", "set", "--predictions", "masks", "--json", "--csv", "s.csv")[1])
    assert (saved["count"], saved["s_measure"], saved["mae"]) == (10, direct.s_measure, direct.mae)
    assert saved["recall"][-1] == 1 and saved["precision"][0] > saved["precision"][-1] == pytest.approx(0.13, abs=0.04)
    assert "S 1.0000, MAE 0.0000" in run("evaluate", "set", "--predictions", "set/GT")[1]
