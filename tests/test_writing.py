"""The one rule for whether a path may be written, and how private the result is."""

import json
import os
import shutil
import stat
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from etils import epath
from helpers import TINY, TINY_SALIENCY, random_weights
from PIL import Image
from toy_config import get_config as toy_config

import jaxhaze
from jaxhaze.evaluation import comparison
from jaxhaze.media import atomic
from jaxhaze.media.files import check_outputs
from jaxhaze.training import presets, workdir
from jaxhaze.weights.file import write_weights

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def picture(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(90, 220, (24, 32, 3), np.uint8)).save(path)


def scene():
    picture("scenes/clear/a.png")
    os.mkdir("scenes/depth")
    Image.linear_gradient("L").resize((32, 24)).save("scenes/depth/a.png")


def pair():
    picture("set/clear/a.png")
    Path("set/hazy").mkdir()
    Image.open("set/clear/a.png").point(lambda level: level // 2 + 120).save("set/hazy/a.png")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@posix
def test_synthesize_spares_scenes_behind_a_link(refused):
    scene()
    os.mkdir("out")
    os.symlink("../scenes/clear", "out/clear")
    before = contents()
    assert "never overwritten" in refused("synthesize", "scenes", "-o", "out", "--overwrite")
    assert contents() == before


@posix
@pytest.mark.parametrize("name", ["m.py", "helper_of_m.py", "alias.csv"])
def test_no_command_replaces_code(refused, name):
    pair()
    Path("m.py").write_text("import helper_of_m")
    Path("helper_of_m.py").write_text("GAIN = 2")
    os.symlink("m.py", "alias.csv")
    before = contents()
    for command in ("export dark_channel --format safetensors -o", "evaluate set --weights dark_channel --csv"):
        assert "never overwritten" in refused(*command.split(), name, "--import", "m.py", "--overwrite")
    assert before.items() <= contents().items()


@pytest.mark.parametrize("option", ["--csv", "--report"])
def test_evaluate_refuses_an_unusable_place_before_it_scores(refused, monkeypatch, option):
    pair()
    monkeypatch.setattr(comparison, "_score_set", lambda *_: pytest.fail("it began to score"))
    command = ("evaluate", "set", "--weights", "dark_channel", option)
    assert "cannot write set/hazy/a.png/new/scores" in refused(*command, "set/hazy/a.png/new/scores")
    assert "too long" in refused(*command, "x" * 300)


@posix
def test_a_pipe_or_a_broken_link_is_not_replaced_unasked():
    os.mkfifo("pipe")
    os.symlink("unplugged/a.png", "link.png")
    with pytest.raises(jaxhaze.JaxhazeError, match="device or a pipe"):
        check_outputs(["pipe"], [], overwrite=True)
    with pytest.raises(jaxhaze.JaxhazeError, match="exists"):
        check_outputs(["link.png"], [], overwrite=False)


def test_a_file_that_another_command_wrote_meanwhile_stays():
    with pytest.raises(jaxhaze.JaxhazeError, match="meantime"), atomic.atomically(Path("a"), overwrite=False) as ours:
        ours.write_text("ours")
        Path("a").write_text("theirs")
    assert contents() == {Path("a"): b"theirs"}


def test_a_second_command_waits_for_the_folder():
    scene()
    second = threading.Thread(target=jaxhaze.synthesize, args=("scenes", "out"))
    with atomic.sole_writer(Path("out")):
        second.start()
        second.join(1)
        assert second.is_alive() and not Path("out/clear").exists()
    second.join()
    assert sorted(os.listdir("out")) == ["clear", "hazy", "light.csv", "trans"]


@posix
@pytest.mark.parametrize(
    ("folder", "file", "same_group", "expected"),
    [
        (0o755, 0o644, True, 0o644),
        (0o700, 0o644, True, 0o600),
        (0o750, 0o644, True, 0o640),
        (0o755, 0o640, True, 0o640),
        (0o755, 0o640, False, 0o600),
        (0o750, 0o644, False, 0o600),
        (0o755, 0o604, False, 0o600),
        (0o755, 0o444, False, 0o644),
    ],
)
def test_a_result_is_no_more_open_than_its_source(folder, file, same_group, expected):
    picture("photos/day/a.png")
    os.symlink("photos/day/a.png", "link.png")
    if not same_group:
        groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.stat(".").st_gid}
        if not groups:
            pytest.skip("needs a second group")
        for path in ("photos", "photos/day/a.png"):
            os.chown(path, -1, min(groups))
    os.chmod("photos", folder)
    os.chmod("photos/day/a.png", file)
    with atomic.atomically(Path("result"), like=["link.png"]) as partial:
        partial.write_text("a result")
    assert mode("result") == expected


@posix
def test_every_commands_results_are_as_private_as_the_pictures(run):
    pair()
    scene()
    picture("stack/1.png")
    picture("stack/2.png", seed=1)
    write_weights(Path("w.safetensors"), random_weights(TINY_SALIENCY["dllf_lite"]))
    for path in ("set/hazy/a.png", "scenes/clear/a.png", "stack/2.png", "w.safetensors"):
        os.chmod(path, 0o600)
    for command in (
        "evaluate set --predictions set/hazy --csv out/scores.csv --report out/report.html",
        "synthesize scenes -o out/made",
        "export w.safetensors --format safetensors -o out/copy.safetensors",
        "saliency --stack stack --weights w.safetensors -o out/mask.png --overlay out/overlay.png",
    ):
        assert run(*command.split())[0] == 0, command
    assert [mode(path) for path in Path("out").rglob("*.*")] == [0o600] * 9


@posix
def test_a_prepared_set_is_as_private_as_its_pictures():
    pytest.importorskip("array_record")
    scene()
    os.chmod("scenes", 0o700)
    jaxhaze.prepare("scenes", "private", os.path.abspath("sets"))
    assert mode("sets/private") == 0o700


def test_a_new_export_keeps_the_card_that_was_filled_in(run):
    command = ("export", "dark_channel", "--format", "huggingface", "-o", "upload", "--set")
    assert run(*command, "size=32")[0] == 0
    Path("upload/README.md").write_text("Trained on my own photos.")
    status, _, err = run(*command, "size=16", "--overwrite")
    assert status == 0 and "Kept upload/README.md" in err
    assert Path("upload/README.md").read_text() == "Trained on my own photos."
    assert jaxhaze.load("upload").config["size"] == 16


def test_a_folder_of_assets_is_not_taken_for_a_saved_model(refused):
    picture("site/assets/logo.png")
    assert "new folder" in refused("export", "dark_channel", "--format", "savedmodel", "-o", "site", "--overwrite")
    assert Path("site/assets/logo.png").exists()


@posix
def test_on_windows_the_hidden_folder_inherits_its_permissions(monkeypatch):
    """There, Python gives a folder of mode 0o700 permissions of its own, which files keep when they leave it."""
    for platform, expected in (("linux", 0o700), ("win32", 0o755)):
        monkeypatch.setattr(atomic, "sys", type("System", (), {"platform": platform}))
        with atomic.atomically(Path(platform)) as partial:
            partial.touch()
            assert mode(partial.parent) == expected


@pytest.fixture
def record():
    return {"config": presets.resolve(toy_config()).model_dump(mode="json"), "inputs": {"count": 24}}


def claim(record, start=None, like=()):
    with workdir.claim(epath.Path(os.path.abspath("run")), record, start, like):
        pass


@pytest.mark.parametrize("text", ['{"tool": "another"}', '{"inputs": [], "version": 1}', "not JSON"])
def test_training_leaves_another_tools_folder_alone(record, text):
    os.mkdir("run")
    Path("run/run.json").write_text(text)
    Path("run/log.jsonl").write_text("theirs")
    before = contents()
    with pytest.raises(jaxhaze.JaxhazeError):
        claim(record)
    assert before.items() <= contents().items()


def test_a_run_without_a_checkpoint_begins_again_only_if_nothing_is_lost(record):
    start, learned = (random_weights(TINY["ipudn_lite"], seed) for seed in (0, 1))
    claim(record, start.variables)
    write_weights(Path("run/latest.safetensors"), start)
    claim(record, start.variables)  # as after a kill before the first save
    with pytest.raises(jaxhaze.JaxhazeError, match="different run"):
        claim(record | {"inputs": {"count": 25}}, start.variables)
    write_weights(Path("run/latest.safetensors"), learned)
    with pytest.raises(jaxhaze.JaxhazeError, match="holds weights but no checkpoint"):
        claim(record, start.variables)
    assert json.loads(Path("run/run.json").read_text())["inputs"] == {"count": 24}


def test_a_record_given_as_the_config_is_not_replaced(refused, scenes):
    os.mkdir("run")
    shutil.copy(Path(__file__).parent / "released/version4/run.json", "run")
    before = contents()
    assert "never overwritten" in refused("train", "run/run.json", "--data", scenes, "--workdir", "run")
    assert contents() == before


@posix
def test_a_work_directory_is_as_private_as_its_data(record):
    picture("a.png")
    os.chmod("a.png", 0o640)
    claim(record, like=["a.png"])
    assert mode("run") == 0o750


def test_a_run_that_named_the_hub_the_old_way_goes_on_the_new_way(record):
    claim(record | {"config": record["config"] | {"encoder": "owner/name"}})
    Path("run/weights.safetensors").touch()
    claim(record | {"config": record["config"] | {"encoder": "hf://owner/name"}})
    with pytest.raises(jaxhaze.JaxhazeError, match="encoder was owner/name"):
        claim(record | {"config": record["config"] | {"encoder": "hf://owner/other"}})
