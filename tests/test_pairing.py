"""Which file goes with which, for truths and predictions, and pairs whose pictures do not belong together."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CASES, psnr
from PIL import Image
from scipy import ndimage

import jaxhaze
from jaxhaze import JaxhazeError
from jaxhaze.data.sources import open_data, pair_check
from jaxhaze.data.sources.pair_check import check_pairs

pytestmark = pytest.mark.usefixtures("run")  # for its working folder


def scene(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(48, 64, 3)), (1.5, 1.5, 0))
    return (110 + 45 * noise / noise.std()).clip(0, 255)


def hazed(seed, transmission=0.5):
    return scene(seed) * transmission + 220 * (1 - transmission)


def save(path, values, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values.round().astype(np.uint8)).save(path, **options)


def read(path):
    return np.asarray(Image.open(path))


def write_set(root, count=2, hazy="hazy/{}.png", clear="gt/{}.png", first=0):
    for index in range(count):
        save(f"{root}/{hazy.format(index)}", hazed(first + index))
        save(f"{root}/{clear.format(index)}", scene(first + index))


def write_results(pattern, count=2):
    for index in range(count):
        save(pattern.format(index), hazed(index, 0.9))


def expected_psnr(pattern, truths="set/gt/{}.png"):
    return pytest.approx(np.mean([psnr(read(pattern.format(i)), read(truths.format(i))) for i in range(2)]), abs=1e-3)


@pytest.mark.parametrize(
    "results", ["p/{}_FFA.png", "p/{}-gUNet_t.bmp", "p/set/{}.png", "p/hazy/{}.png", "p/{}_23.5.png"]
)
@pytest.mark.parametrize(
    "copy", ["p/gt/{}.png", "p/reference/{}.png", "p/{}_GT.png", "p/{}_input.png", "p/{}_comparison.png"]
)
def test_results_are_scored_and_not_the_copies_beside_them(results, copy):
    write_set("set")
    write_results(results)
    for index in range(2):
        save(copy.format(index), scene(index))
    assert jaxhaze.evaluate("set", predictions="p").psnr == expected_psnr(results)


def test_names_with_a_role_of_their_own():
    write_set("set", hazy="{}_hazy.png", clear="{}_GT.png")
    write_results("p/{}_hazy_FFA.png")
    save("p/0_GT_FFA.png", scene(0))
    assert jaxhaze.evaluate("set", predictions="p").psnr == expected_psnr("p/{}_hazy_FFA.png", "set/{}_GT.png")


@pytest.mark.parametrize("subfolder", ["gt", "other_set", "input", "hazy"])
def test_another_subfolder_is_never_scored(refused, subfolder):
    write_set("set")
    shutil.copytree("set/gt" if subfolder == "gt" else "set/hazy", f"p/{subfolder}")
    assert "p has no prediction for 0, 1" in refused("evaluate", "set", "--predictions", "p")


def test_a_truth_that_could_be_the_result_is_refused(refused):
    write_set("set")
    shutil.copytree("set/gt", "p")
    write_results("p/{}_FFA.png")
    assert "p/0.png or p/0_FFA.png" in refused("evaluate", "set", "--predictions", "p")


def test_subfolders_tell_repeated_names_apart(refused):
    write_set("set/indoor", first=2)
    write_set("set/outdoor")
    write_results("p/outdoor/{}.png")
    assert "no prediction for indoor/0, indoor/1" in refused("evaluate", "set", "--predictions", "p")
    shutil.copytree("set/indoor/gt", "p/indoor")
    scores = [row["psnr"] for row in jaxhaze.evaluate("set", predictions="p").images]
    assert scores[:2] == [100, 100] and np.mean(scores[2:]) == expected_psnr(
        "p/outdoor/{}.png", "set/outdoor/gt/{}.png"
    )


def test_foggy_cityscapes(run):
    root = CASES / "foggy-cityscapes"
    hazy_files = sorted(root.glob("leftImg8bit_foggy/*/*/*"))
    truths = [root / "leftImg8bit/val/town" / f"{path.name.partition('_foggy')[0]}.png" for path in hazy_files]
    _, out, said = run("evaluate", root, "--predictions", root / "leftImg8bit_foggy", "--json")
    assert "9 pairs of 3 scenes" in said
    expected = [psnr(read(a), read(b)) for a, b in zip(hazy_files, truths, strict=True)]
    assert [row["psnr"] for row in json.loads(out)["images"]] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("hazy", "clear"), [("cloud", "label"), ("cloudy_image", "ground_truth")])
def test_rice(hazy, clear):
    write_set("set", hazy=f"RICE1/{hazy}/{{}}.png", clear=f"RICE1/{clear}/{{}}.png")
    assert [record.files for record in open_data("set", unpaired=True)] == [
        (f"set/RICE1/{hazy}/{i}.png", f"set/RICE1/{clear}/{i}.png") for i in range(2)
    ]


def test_a_label_beside_a_truth_is_no_truth():
    write_set("set")
    shutil.copytree("set/gt", "set/label")
    assert [record.files[1] for record in open_data("set")] == ["set/gt/0.png", "set/gt/1.png"]


@pytest.mark.parametrize(("hazy", "clear"), [("A/{}.png", "B/{}.png"), ("smog/{}_smog.png", "sunny/{}.png")])
def test_pairs_under_unknown_names_are_not_taken_for_photos(refused, hazy, clear):
    write_set("set", hazy=hazy, clear=clear)
    assert "call the folders of pairs hazy and clear" in refused("evaluate", "set")
    for index in range(2):
        save("set/" + clear.format(index), scene(9 + index))
    assert [record.kind for record in open_data("set", unpaired=True)] == ["hazy"] * 4


@pytest.mark.parametrize(
    ("case", "message", "numbers"),
    [("truth-is-hazy", "2 hazy picture(s) are identical", "67"), ("shifted-pairs", "4 hazy picture(s) show", "4567")],
)
def test_every_command_names_the_wrong_pairs(refused, case, message, numbers):
    write_set("good")
    train = ("train", "finetune", "--workdir", "run", "--data")
    for command in (("evaluate",), train, (*train, "good", "--validate"), ("prepare", "--name", "x", "-o", "tfds")):
        line = refused(*command, CASES / case)
        assert message in line and "".join(x for x in "01234567" if f"{x}.png" in line) == numbers
    assert not Path("run").exists()


def test_a_copy_in_another_format_is_identical_too():
    write_set("set")
    Path("set/hazy/1.png").unlink()
    save("set/hazy/1.jpg", scene(1), quality=95, subsampling=0)
    with pytest.raises(JaxhazeError, match=r"identical to their truth: set/hazy/1\.jpg;"):
        check_pairs(open_data("set"))


def test_truths_of_another_set_are_refused():
    write_set("set", 16)
    write_set("set", 16, hazy="../unused/{}.png", first=100)
    with pytest.raises(JaxhazeError, match=r"16 hazy picture\(s\) show another scene"):
        check_pairs(open_data("set"))


def test_haze_that_hides_the_scene_is_no_fault(caplog):
    """As in Dense-Haze: a few percent of the scene under uneven smoke, and sometimes nothing."""
    for index in range(20):
        smoke = ndimage.gaussian_filter(scene(100 + index), (4, 4, 0)) / 2 - 55
        save(f"set/gt/{index}.png", scene(index))
        save(f"set/hazy/{index}.jpg", hazed(index, 0.03 if index else 0) + smoke)
    check_pairs(open_data("set"))
    assert "set/hazy/0.jpg" in caplog.text


def test_synthetic_examples_may_be_free_of_haze(scenes, caplog):
    jaxhaze.synthesize(scenes, "set", haze=dict(density=(0, 0)))
    np.testing.assert_array_equal(read("set/hazy/3_haze1.png"), read("set/clear/3.png"))
    check_pairs(open_data("set"))
    assert "mispaired" not in caplog.text


def test_a_large_set_is_sampled_and_all_of_it_is_searched_for_copies(monkeypatch):
    write_set("set", 40)
    shutil.copy("set/gt/20.png", "set/hazy/20.png")
    for index in range(30, 39):
        Path(f"set/gt/{index}.png").write_bytes(Path(f"set/gt/{index + 1}.png").read_bytes())
    monkeypatch.setattr(pair_check, "_RUNS", 2)
    monkeypatch.setattr(pair_check, "_RUN_LENGTH", 4)
    with pytest.raises(JaxhazeError, match=r"truth: set/hazy/20\.png; 3 hazy .* truth: set/hazy/36\.png, "):
        check_pairs(open_data("set"))
