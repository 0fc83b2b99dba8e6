import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import examples, psnr
from PIL import Image
from scipy import ndimage, signal

import jaxhaze
from jaxhaze.data import pipeline
from jaxhaze.data.camouflage import camouflage
from jaxhaze.data.focus import Flaws, all_in_focus, render_stack
from jaxhaze.data.sources import open_data
from jaxhaze.data.stack_files import find_stack, read_mask

STACK = np.random.default_rng(0).integers(1, 255, (11, 12, 16, 3), np.uint8)
MASK = np.arange(12 * 16).reshape(12, 16) % 16 < 5


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def raw(root, image="allfocus", stack="focalstack", mask="GT", pattern="{}__refocus_{}", names=("0001", "0002")):
    for name in names:
        save(root / image / f"{name}.png", STACK[0])
        save(root / mask / f"{name}.png", MASK)
        for index, picture in enumerate(STACK):
            save(root / stack / f"{pattern.format(name, index)}.png", picture)
    return root


@pytest.mark.parametrize(
    "naming",
    [
        {},
        dict(image="All-in-focus", stack="Focal stack", mask="ground_truth"),
        dict(image="RGB", stack="focus_stack", mask="masks", pattern="{}/{}"),
        dict(pattern="{}/refocus_{}", mask="GT(all-in-focus)"),
        dict(pattern="{0}/{0}__refocus_{1}"),
        dict(pattern="{}/1__refocus_{}"),
        dict(names=("Scene_1", "Scene_2")),
    ],
    ids=str,
)
def test_raw_layouts_give_slices_in_numeric_order(tmp_path, naming):
    records = open_data(raw(tmp_path, **naming))
    assert [record.name for record in records] == list(naming.get("names", ("0001", "0002")))
    arrays = records[1].read()
    np.testing.assert_array_equal(arrays["stack"], STACK)
    np.testing.assert_array_equal(arrays["mask"][..., 0], 255 * MASK)


def test_the_packed_layout_and_tfds_give_the_same_arrays(tmp_path):
    packed = np.concatenate([*STACK, 0 * STACK[0]], -1)
    for name in ("a", "b"):
        save(tmp_path / f"set/train_images/{name}.png", STACK[0])
        save(tmp_path / f"set/train_masks/{name}.png", MASK)
        (tmp_path / "set/train_focal").mkdir(exist_ok=True)
        scipy.io.savemat(tmp_path / f"set/train_focal/{name}.mat", {"img": packed})
    for source in (tmp_path / "set", jaxhaze.prepare(tmp_path / "set", "stacks", str(tmp_path / "tfds"))):
        record = open_data(source)[1]
        assert (record.name, record.kind) == ("train/b", "stack")
        np.testing.assert_equal(record.read(), dict(stack=STACK, image=STACK[0], mask=255 * MASK[..., None]))


def test_other_pictures_in_a_stacks_folder_are_not_slices(tmp_path):
    for name in ("2", "10", "mask", "photo1"):
        save(tmp_path / f"{name}.png", STACK[0])
    assert [path.stem for path in find_stack(tmp_path, tmp_path / "photo1.png")] == ["2", "10"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"input_Cam{i:03}" for i in range(81)], "9×9 grid of views"),
        ([f"view_{i}_{j}" for i in range(3) for j in range(3)], "3×3 grid of views"),
        (["0", "1", "2", "5", "6"], "lack slices after 2.png"),
    ],
)
def test_what_is_no_whole_stack_says_what_it_seems_to_be(tmp_path, clear, names, message):
    for index, name in enumerate(names):
        save(tmp_path / f"{name}.png", clear[index // 9 :, index % 9 :][:100, :120])
    with pytest.raises(jaxhaze.JaxhazeError, match=message):
        find_stack(tmp_path)


def test_a_stack_of_a_square_number_of_slices_named_by_distance_is_one(tmp_path, clear):
    for index, picture in enumerate(
        render_stack(clear[:100, :120], np.linspace(0, 1, 100)[:, None, None].repeat(120, 1), 25)
    ):
        save(tmp_path / f"{10 + index * index}.png", picture)
    assert len(find_stack(tmp_path)) == 25


def test_masks_read_alike_however_they_are_stored(tmp_path):
    ones = MASK.astype(np.uint8)
    for stored in (MASK, ones, 255 * ones, ones.astype("u2") * 65535, ones[..., None] * np.uint8([128, 0, 0])):
        save(tmp_path / "m.png", stored)
        np.testing.assert_array_equal(read_mask(tmp_path / "m.png")[..., 0], 255 * MASK)
    save(tmp_path / "m.png", 0 * ones)
    assert not read_mask(tmp_path / "m.png").any()


def test_a_stack_without_an_image_gets_one_or_is_left_out(tmp_path, caplog):
    raw(tmp_path, names=("1", "2", "3"))
    for path in ("allfocus/2.png", "allfocus/3.png", "GT/3.png"):
        (tmp_path / path).unlink()
    records = open_data(tmp_path)
    assert len(records) == 2 and records[1].read()["image"].shape == (12, 16, 3) and "no mask: 3" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("set/GT/0002.png").unlink(), "no mask for 0002"),
        (lambda: save(Path("set/focalstack/0001__refocus_3.png"), STACK[0, 1:]), "slices differ in size"),
        (lambda: save(Path("set/GT/0001.png"), MASK.T), "not the shape"),
        (lambda: save(Path("set/GT/0001.bmp"), MASK), "share one name"),
        (lambda: shutil.rmtree("set/focalstack"), "neither a focal stack"),
    ],
)
def test_a_broken_set_gets_one_line(refused, tmp_path, spoil, message):
    raw(tmp_path / "set")
    spoil()
    assert message in refused("evaluate", "set")


def to_light(srgb):
    return np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def disc_blur(light, radius):
    """By convolution, with a disc that is drawn finely and then averaged over each pixel."""
    fine = np.hypot(*(np.ogrid[:170, :170][axis] / 10 - 8.45 for axis in (0, 1))) < radius
    kernel = fine.reshape(17, 10, 17, 10).sum((1, 3)) / fine.sum()
    return signal.convolve(np.pad(light, ((8, 8), (8, 8), (0, 0)), "symmetric"), kernel[..., None], "valid")


def test_a_slice_is_sharp_at_its_depth_and_a_disc_blur_of_linear_light_elsewhere(clear):
    image, depth = clear[:120, :200], np.zeros((120, 200, 1), np.float32)
    depth[:, 100:] = 1
    stack, light = render_stack(image, depth, 3, blur=0.025), to_light(image / 255)
    np.testing.assert_array_equal(stack[0, :, :100], image[:, :100])
    np.testing.assert_array_equal(stack[2, :, 109:], image[:, 109:])
    for picture, radius in ((stack[0], 8), (stack[1], 4)):
        assert psnr(to_light(picture / 255)[:, 116:], disc_blur(light, radius)[:, 116:]) > 42
    assert psnr(all_in_focus(stack), image) > psnr(stack[0], image) + 6


@pytest.mark.parametrize("turns", range(4))
def test_a_near_object_spreads_over_its_ground_and_never_the_reverse(turns):
    near = np.rot90(np.hypot(*np.ogrid[-35:45, -30:50]) < 18, turns)[..., None]
    image = np.where(near, np.uint8([255, 0, 40]), np.uint8([0, 255, 40]))
    on_object, on_ground = render_stack(image, 1 - near.astype(np.float32), 2, blur=0.04)
    np.testing.assert_array_equal(on_object, image)
    assert np.abs(to_light(on_ground / 255) - disc_blur(to_light(image / 255), 6.4)).max() < 0.1


def test_each_flaw_of_a_camera_shows(clear):
    def rendered(image, seed, blur=0.0, **flaws):
        ramp = np.linspace(0, 1, len(image), dtype=np.float32)[:, None, None]
        return render_stack(image, ramp, 12, blur, Flaws(**flaws), np.random.default_rng(seed)).astype(float)

    grey, square = np.full((64, 64, 3), 128, np.uint8), np.pad(np.full((40, 40, 3), 255, np.uint8), [[12], [12], [0]])
    for seed in range(3):
        noise = rendered(grey, seed, noise=0.05) - 128
        assert 0 < noise.std() < 0.05 * 255 and abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.05
        stack = rendered(square, seed, breathing=0.1)
        sides = np.sqrt(stack.mean((1, 2, 3)) / square.mean())
        assert 0.002 < abs(sides[-1] - sides[0]) < 0.1 and sides.mean() == pytest.approx(1, abs=0.01)
        assert ndimage.center_of_mass(stack[0, ..., 0]) == pytest.approx((31.5, 31.5), abs=0.05)

    def sharpest_rows(**flaws):
        stack = rendered(np.random.default_rng(0).integers(0, 256, (200, 40, 3), np.uint8), 0, 0.05, **flaws)
        return ndimage.gaussian_filter1d(stack.var((2, 3)), 4).argmax(1)[3:-3]

    even, uneven = np.diff(sharpest_rows()), np.diff(sharpest_rows(unevenness=1))
    assert uneven.min() > 0 and np.ptp(uneven) > 2 * np.ptp(even)


def test_only_depth_tells_a_camouflaged_object_from_its_look_alikes():
    disc = np.hypot(*np.ogrid[-60:60, -60:60])[..., None] < 8
    source = dict(image=np.where(disc, np.uint8([255, 0, 0]), np.uint8([0, 0, 255])), mask=disc * np.uint8(255))
    places, decoyed = set(), 0
    for seed in range(24):
        scene = camouflage(source, 64, np.random.default_rng(seed))
        inside, depth, red = scene["mask"][..., 0] > 0, scene["depth"][..., 0], scene["image"][..., 0] > 127
        assert depth[inside].max() < depth[~inside].min()
        offset = np.subtract(ndimage.center_of_mass(inside), 31.5)
        assert np.abs(offset).min() > 6
        places.add(tuple(offset > 0))
        if red[inside].mean() > 0.9:
            assert red[~inside].sum() > 0.3 * inside.sum()
            decoyed += 1
    assert len(places) == 4 and 6 < decoyed < 18
    assert not camouflage(source | dict(mask=0 * source["mask"]), 64, np.random.default_rng(0))["mask"].any()


def test_the_camouflage_set_depends_only_on_the_seed_and_each_scene(run, refused, light_fields):
    shutil.copytree(light_fields, "few", ignore=shutil.ignore_patterns("[2-9].png"))
    shutil.copytree(light_fields, "one", ignore=shutil.ignore_patterns("[02-9].png"))
    for source, output, seed in (("few", "a", 0), ("one", "b", 0), ("one", "c", 1)):
        assert run("synthesize", source, "-o", output, "--recipe", "camouflage", "--seed", seed)[0] == 0
    a, b, c = (open_data(name)[-1].read() for name in "abc")
    np.testing.assert_equal(a, b)
    assert a["stack"].shape == (8, 256, 256, 3) and (a["mask"] != c["mask"]).any()
    assert "lens, camouflage" in refused("synthesize", "one", "-o", "d", "--recipe", "dcpdn")
    assert "noise" in refused("synthesize", "one", "-o", "d", "--set", "noise=-1")
    (mask,) = Path("one/mask").iterdir()
    Image.open(mask).point(lambda _: 0).save(mask)
    assert f"{mask.stem} is empty" in refused("synthesize", "one", "-o", "d", "--recipe", "camouflage")
    shutil.rmtree("one/mask")
    assert "needs a mask" in refused("synthesize", "one", "-o", "d", "--recipe", "camouflage")


def test_training_mixes_in_camouflage_and_an_example_depends_only_on_its_index(light_fields):
    lens = dict(slices=(1, 3), unevenness=1, breathing=0.02, noise=0.02)
    settings = pipeline.DataSettings(augment=dict(window=(1, 1)), lens=lens, camouflage=0.5)
    first, second = (examples(open_data(light_fields), settings, 32) for _ in range(2))
    found = [first[index] for index in range(20)]
    np.testing.assert_equal([second[index] for index in reversed(range(20))], found[::-1])
    # In a plain scene, only the object is red.
    plain = [(x["image"][..., :1] > 0.6)[x["mask"] < 0.1].sum() == 0 for x in found]
    assert 4 < sum(plain) < 16 and {int(x["count"]) for x in found} == {1, 2, 3}


def test_synthesize_writes_stacks_that_read_back(run, refused, light_fields):
    assert run("synthesize", light_fields, "-o", "set", "--set", "slices=4")[0] == 0
    source, written = (open_data(path)[3].read() for path in (light_fields, "set"))
    np.testing.assert_array_equal(written["stack"], render_stack(source["image"], source["depth"], 4))
    np.testing.assert_array_equal(written["mask"], source["mask"])
    assert "longer stack" in refused("synthesize", light_fields, "-o", "set", "--set", "slices=3", "--overwrite")


@pytest.mark.parametrize("rendered", [True, False])
def test_augmentation_moves_image_slices_and_mask_alike(light_fields, tmp_path, rendered):
    if not rendered:
        jaxhaze.synthesize(light_fields, tmp_path, haze=dict(slices=7))
    settings = pipeline.DataSettings(augment=dict(window=(0.7, 1.0), recolour=1.0), lens=dict(slices=(2, 5)))
    stream = examples(open_data(light_fields if rendered else tmp_path), settings, 32, seed=0)
    for example in (stream[index] for index in range(12)):
        assert example["stack"].shape == (5, 32, 32, 3) and not example["stack"][example["count"] :].any()
        for picture in (example["image"], *example["stack"][: example["count"]] / 255):
            redness = ndimage.uniform_filter(picture[..., 0] - picture[..., 2], 3)
            assert np.corrcoef(redness.ravel(), example["mask"].ravel())[0, 1] > 0.8
