import contextlib
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import CASES, psnr
from PIL import Image

import jaxhaze
from jaxhaze.inference.files import batch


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
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.name != ".jaxhaze.jsonl"
    }


def test_a_folder_keeps_its_shape_and_goes_on_past_a_bad_file(run, photos):
    photos("in/a.jpg", "in/trip/Straße 1.PNG", "in/z.png", "in/.hidden.png", "in/.cache/b.png", "in/__MACOSX/a.jpg")
    Path("in/notes.txt").write_text("foggy")
    Path("in/bad.jpg").write_text("not a picture")
    os.symlink(".", "in/loop")
    before = tree("in")
    status, out, err = run("dehaze", "in", "-o", "out")
    assert status == 1 and "3 files" in out and "in/bad.jpg is not a picture" in err and "notes.txt" in err
    assert set(tree("out")) == {"a.jpg", "trip/Straße 1.PNG", "z.png"}
    assert tree("in") == before


def test_an_interrupted_job_continues(run, photos, monkeypatch):
    photos(*(f"in/{i}.png" for i in range(8)))
    write = batch.encode_photo

    def interrupted_at_three(file, path, *arguments):
        if path.stem >= "3":
            raise KeyboardInterrupt
        return write(file, path, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(batch, "encode_photo", interrupted_at_three)
        assert run("dehaze", "in", "-o", "out")[0] == 130
    assert set(tree("out")) == {"0.png", "1.png", "2.png"}
    Path("out/0.png").write_text("mine")
    status, out, err = run("dehaze", "in", "-o", "out")
    assert (
        status == 0
        and "5 files" in out
        and "Kept 2 results" in err
        and "have been edited: out/0.png" in err
        and tree("out")["0.png"] == b"mine"
    )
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
        ("a.png -o b.png --weights nothing", "ipudn_lite, ipudn, dcpdn, dark_channel"),
        ("a.png -o b.png --weights empty", "folder with no weights.safetensors"),
        ("a.png -o b.png --weights a.png", "not a weights file"),
        ("a.png -o b.png --set stepz=1", "unknown config key model.stepz"),
        ("a.png -o b.png --set size=50", "size"),
        ("a.png -o b.png --light 1,2", "expected a colour"),
        ("a.png -o b.png --quality 0", "quality"),
        ("a.png -o b.png --codec divx", "the codecs are"),
        ("a.png -o b.png --start 1:x", "expected a time"),
        ("a.png -o b.png --start 5 --end 2", "end after it starts"),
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


@pytest.mark.parametrize("output", ["photos/day2", "photos/linked", "disk", "photos/.hidden"])
def test_originals_in_an_output_folder_within_the_input_are_safe(refused, photos, output):
    photos("photos/a.png", "photos/day2/a.png", "disk/a.png", "photos/.hidden/a.png")
    os.symlink("../disk", "photos/linked")
    before = tree(".")
    for extra in ((), ("--overwrite",)):
        assert "never overwritten" in refused("dehaze", "photos", "-o", output, *extra)
    assert tree(".") == before


def test_an_edited_result_of_the_same_size_and_time_is_spared(run, refused, photos):
    photos("in/a.bmp")
    run("dehaze", "in", "-o", "in/clear")
    result = Path("in/clear/a.bmp")
    status = result.stat()
    Image.open(result).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(result)
    os.utime(result, ns=(status.st_atime_ns, status.st_mtime_ns))
    edited = result.read_bytes()
    assert len(edited) == status.st_size
    assert "never overwritten" in refused("dehaze", "in", "-o", "in/clear", "--overwrite")
    assert result.read_bytes() == edited


def test_another_cards_photo_of_the_same_name_is_an_error(run, photos):
    photos("card/IMG_0001.jpg")
    run("dehaze", "card", "-o", "out")
    first = tree("out")
    shutil.copytree("card", "copy")
    assert run("dehaze", "copy", "-o", "out")[0] == 0
    photos("card/IMG_0002.jpg", "card/IMG_0001.jpg")
    status, out, err = run("dehaze", "card", "-o", "out")
    assert status == 1 and "out/IMG_0001.jpg was made from another picture" in err and "IMG_0002.jpg; 1 failed" in out
    os.remove("out/.jaxhaze.jsonl")
    status, _, err = run("dehaze", "card", "-o", "out")
    assert status == 1 and "not listed as a result" in err and first.items() < tree("out").items()


def test_of_two_commands_on_one_folder_only_one_writes(photos, lite, tmp_path):
    photos("x/a.png", "x/b.png", "y/a.png", "y/b.png")
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda card: jaxhaze.dehaze_files(tmp_path / card, tmp_path / "out", lite), "xy"))
    assert sorted((len(report.written), len(report.failed)) for report in reports) == [(0, 2), (2, 0)]
    winner = "x" if reports[0].written else "y"
    for name in ("a.png", "b.png"):
        assert Image.open(tmp_path / "out" / name).size == Image.open(tmp_path / winner / name).size


def test_earlier_results_are_not_taken_for_photos_unless_they_are_all_there_is(run, photos):
    photos("a/x.png", "a/trip/y.png")
    for output in ("a/out", "a/out2"):
        assert run("dehaze", "a", "-o", output, "--side-by-side")[0] == 0
    assert tree("a/out") == tree("a/out2")
    assert "4 files" in run("dehaze", "a/out", "-o", "again")[1]


@pytest.mark.parametrize("change", ["--strength 0.5", "--weights dark_channel", "--keep-colours", "--strip-metadata"])
def test_a_rerun_says_that_kept_results_were_made_otherwise(run, photos, change):
    photos("in/a.png", "in/b.png")
    run("dehaze", "in", "-o", "out")
    assert "other settings" not in run("dehaze", "in", "-o", "out")[2]
    err = run("dehaze", "in", "-o", "out", *change.split())[2]
    assert "Kept 2 results that were made with other settings (ipudn lite" in err and "strength 1.0" in err


def test_no_command_writes_over_its_weights_or_its_data(refused, photos, lite):
    photos("set/hazy/1.png")
    photos("set/clear/1.png")
    shutil.copytree(Path(__file__).parent / "released/version1", "run")
    lite.save("w.safetensors")
    os.link("w.safetensors", "w.png")
    before = tree(".")
    for command in (
        "export w.safetensors --format safetensors -o w.safetensors",
        "export run --format stablehlo -o run/latest.safetensors",
        "export run --format stablehlo -o run/run.json",
        "evaluate set --csv set/clear/1.png",
        "evaluate set --weights w.safetensors --csv w.safetensors",
        "dehaze set/hazy/1.png --weights w.safetensors -o w.png",
    ):
        assert "never overwritten" in refused(*command.split(), "--overwrite"), command
    assert tree(".") == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(spawn, photos, tmp_path):
    photos(name := os.fsdecode(b"in/caf\xe9.jpg"))
    process = spawn("-m", "jaxhaze", "dehaze", tmp_path / "in", "-o", tmp_path / "out", PYTHONIOENCODING="utf-8:strict")
    assert process.wait() == 0 and list(tree(tmp_path / "out")) == [name[3:]], process.stdout.read()


def test_scores_print_in_a_windows_code_page(spawn, photos, tmp_path):
    photos("set/hazy/1.png")
    (tmp_path / "set/clear").mkdir()
    Image.open(tmp_path / "set/hazy/1.png").point(lambda level: level // 2).save(tmp_path / "set/clear/1.png")
    command = ("-m", "jaxhaze", "evaluate", tmp_path / "set", "--predictions", tmp_path / "set/clear")
    process = spawn(*command, PYTHONIOENCODING="cp1252")
    assert b"PSNR 100.00" in process.stdout.buffer.read() and process.wait() == 0


def test_a_result_is_as_private_as_its_source(run, photos):
    photos("in/a.png", "in/b.png")
    os.chmod("in/a.png", 0o600)
    run("dehaze", "in", "-o", "out", "--save-haze")
    modes = {path.name: path.stat().st_mode & 0o777 for path in Path("out").glob("[ab]*")}
    assert {mode for name, mode in modes.items() if name[0] == "a"} == {0o600}
    assert modes["b.png"] == Path("in/b.png").stat().st_mode & 0o777


def test_a_killed_jobs_partial_file_goes_and_a_live_ones_stays(run, spawn, photos, tmp_path):
    photos("in/a.png")
    script = """
import pathlib, sys, time
from jaxhaze.media.atomic import atomically
with atomically(pathlib.Path(sys.argv[1])) as partial:
    partial.write_text("half")
    print(flush=True)
    time.sleep(300)
"""
    writer = spawn("-c", script, tmp_path / "out/b.png")
    writer.stdout.readline()
    run("dehaze", "in", "-o", "out")
    assert b"half" in tree("out").values()
    writer.kill()
    writer.wait()
    run("dehaze", "in", "-o", "out")
    assert sorted(os.listdir("out")) == [".jaxhaze.jsonl", "a.png"]


@pytest.fixture
def full_disk():
    """While it lasts, no file can grow past 2 kB."""

    @contextlib.contextmanager
    def full_disk():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    resource = pytest.importorskip("resource")
    return full_disk


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "avif", "heic", "jxl", "exr", "mp4", "mkv"])
def test_a_full_disk_gives_one_line_and_spares_what_was_there(run, refused, full_disk, suffix):
    command = ("dehaze", CASES / ("interlaced.ts" if suffix[0] == "m" else "exposed.png"), "-o", f"b.{suffix}")
    assert run(*command)[0] == 0
    before = tree(".")
    with full_disk():
        assert refused(*command, "--overwrite").startswith(f"jaxhaze: b.{suffix}: ")
    assert tree(".") == before and os.listdir() == list(before)


def test_a_full_disk_stops_the_other_commands_as_cleanly(refused, full_disk, scenes):
    with full_disk():
        assert "w.safetensors: " in refused("export", "ipudn_lite", "--format", "safetensors", "-o", "w.safetensors")
        assert ".png: " in refused("synthesize", scenes, "-o", "set")
    assert not tree(".")
