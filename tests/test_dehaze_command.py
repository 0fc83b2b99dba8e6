import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import psnr
from PIL import Image

import jaxhaze
from jaxhaze.inference import files


@pytest.fixture(autouse=True)
def shared_model(lite, monkeypatch):
    load = jaxhaze.load
    monkeypatch.setattr(
        jaxhaze, "load", lambda name, **kw: lite if name == "ipudn_lite" and not kw else load(name, **kw)
    )


@pytest.fixture
def photos(tmp_path, hazy):
    def make(*names):
        for index, name in enumerate(names):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(hazy[: 40 + index, :60]).save(tmp_path / name)

    return make


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def test_a_folder_keeps_its_shape_and_goes_on_past_a_bad_file(run, photos):
    photos("in/a.jpg", "in/trip/Straße 1.PNG", "in/z.png", "in/.hidden.png", "in/.cache/b.png", "in/__MACOSX/a.jpg")
    Path("in/notes.txt").write_text("foggy")
    Path("in/bad.jpg").write_text("not a picture")
    os.symlink(".", "in/loop")
    before = tree("in")
    status, out, err = run("dehaze", "in", "-o", "out")
    assert status == 1 and "3 files" in out and "in/bad.jpg is damaged" in err and "notes.txt" in err
    assert set(tree("out")) == {"a.jpg", "trip/Straße 1.PNG", "z.png"}
    assert tree("in") == before


def test_an_interrupted_job_continues(run, photos, monkeypatch):
    photos(*(f"in/{i}.png" for i in range(8)))
    write = files.write_photo

    def interrupted_at_three(path, photo):
        if path.stem >= "3":
            raise KeyboardInterrupt
        write(path, photo)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_photo", interrupted_at_three)
        assert run("dehaze", "in", "-o", "out")[0] == 130
    assert set(tree("out")) == {"0.png", "1.png", "2.png"}
    Path("out/0.png").write_text("mine")
    status, out, err = run("dehaze", "in", "-o", "out")
    assert status == 0 and "5 files" in out and "Kept 3" in err and tree("out")["0.png"] == b"mine"
    assert "8 files" in run("dehaze", "in", "-o", "out", "--overwrite")[1] and tree("out")["0.png"] != b"mine"


def test_nothing_is_overwritten_unasked(run, refused, photos):
    photos("a.png", "b.png")
    before = tree(".")
    assert "--overwrite" in refused("dehaze", "a.png", "-o", "b.png")
    assert tree(".") == before
    assert run("dehaze", "a.png", "-o", "b.png", "--overwrite")[0] == 0 and tree(".") != before


def test_inputs_are_never_overwritten(refused, photos):
    photos("in/a.png")
    os.symlink("in", "alias")
    os.link("in/a.png", "twin.png")
    for source, output in [("in/a.png", "in/a.png"), ("in", "in"), ("in", "alias"), ("in/a.png", "twin.png")]:
        assert "never overwritten" in refused("dehaze", source, "-o", output, "--overwrite")


def test_results_inside_the_input_folder_are_not_dehazed_again(run, photos):
    photos("in/a.png")
    for _ in range(2):
        assert run("dehaze", "in", "-o", "in/clear", "--overwrite")[0] == 0
    assert set(tree("in")) == {"a.png", "clear/a.png"}


def test_two_inputs_never_share_an_output(run, refused, photos):
    photos("x/a.jpg", "x/a.png", "x/A.bmp", "x/b.jpg", "y/a.jpg")
    assert run("dehaze", "x", "-o", "one", "--format", "png")[0] == 0
    assert set(tree("one")) == {"a_jpg.png", "a.png", "A_bmp.png", "b.png"}
    assert run("dehaze", "x", "y", "-o", "two")[0] == 0
    assert {"x/a.jpg", "y/a.jpg"} < set(tree("two"))
    assert "both be written" in refused("dehaze", "x/a.jpg", "y/a.jpg", "-o", "three")
    photos("y/a_transmission.png")
    assert "both be written" in refused("dehaze", "y", "-o", "four", "--save-haze")


def test_the_saved_haze_explains_the_result(run, hazy):
    Image.fromarray(hazy).save("a.png")
    assert run("dehaze", "a.png", "-o", "b.png", "--save-haze", "--side-by-side", "--weights", "dark_channel")[0] == 0
    result, transmission, both = (np.asarray(Image.open(f"b{x}.png")) for x in ("", "_transmission", "_comparison"))
    light = np.array(json.loads(Path("b_light.json").read_text())["light"])
    restored = (hazy / 255 - light) / (transmission[..., None] / 65535) + light
    assert psnr(restored.clip(0, 1), result / 255) > 55
    np.testing.assert_array_equal(both, np.hstack([hazy, result]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.jpg -o b.jpg", "missing.jpg: No such file"),
        ("empty -o out", "found no images"),
        ("a.png -o b.gif", "cannot write b.gif"),
        ("a.png -o b.png --format jpg", "disagrees"),
        ("a.png -o out --format gif", "cannot write gif"),
        ("a.png -o a.png/b.png", "a.png"),
        (". -o b.png", "give a folder"),
        ("a.png -o b.png --strength 7", "strength"),
        ("a.png -o b.png --strength lots", "--strength"),
        ("a.png -o b.png --weights nothing", "ipudn_lite, dark_channel"),
        ("a.png -o b.png --weights empty", "folder with no weights.safetensors"),
        ("a.png -o b.png --weights a.png", "not a weights file"),
        ("a.png -o b.png --set stepz=1", "unknown config key model.stepz"),
        ("a.png -o b.png --set size=50", "size"),
        ("a.png", "-o"),
    ],
)
def test_bad_input_gets_one_line(refused, photos, arguments, message):
    photos("a.png")
    os.mkdir("empty")
    assert message in refused("dehaze", *arguments.split())
    assert set(tree(".")) == {"a.png"}


def test_an_unusable_home_breaks_nothing(spawn, photos, tmp_path):
    photos("a.png")
    # A file, because permissions do not bind root.
    home = dict(HOME=str(tmp_path / "a.png"), XDG_CACHE_HOME=str(tmp_path / "a.png"))
    script = "import os, runpy; del os.environ['JAX_COMPILATION_CACHE_DIR']; runpy.run_module('jaxhaze')"
    process = spawn("-c", script, "dehaze", tmp_path / "a.png", "-o", tmp_path / "b.png", **home)
    assert process.stdout.read() == f"Wrote {tmp_path / 'b.png'}\n" and process.wait() == 0
