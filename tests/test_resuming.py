"""A run survives whatever happens to its processes."""

import json
import re
import shutil
import signal
import threading
import time
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from etils import epath
from helpers import largest_difference, read_log
from PIL import Image

import jaxhaze
from jaxhaze.training import checkpoints, locks, metric_writer, workdir
from jaxhaze.weights import run_record

TOY, SABOTAGE = (Path(__file__).with_name(name) for name in ("toy_config.py", "sabotage.py"))


@pytest.fixture(scope="module")
def finished(scenes, tmp_path_factory):
    return Path(jaxhaze.train(TOY, scenes, tmp_path_factory.mktemp("finished"))).parent


@pytest.fixture
def command(scenes, tmp_path):
    return ("train", TOY, "--data", scenes, "--workdir", tmp_path / "run")


def saved_steps(folder):
    return sorted(int(path.name) for path in (folder / "checkpoints").iterdir() if path.name.isdigit())


def distance(a, b):
    return largest_difference(jaxhaze.load(a).variables, jaxhaze.load(b).variables)


@pytest.mark.slow
def test_sigkill_at_any_point_resumes_to_the_same_bytes(finished, command, spawn, run, tmp_path):
    for point, saved in [("step:5", [4]), ("saving:8", [4, 6]), ("finishing:", [8, 12])]:
        process = spawn(SABOTAGE, "SIGKILL", point, *command)
        assert process.wait() == -signal.SIGKILL, process.stdout.read()
        assert saved_steps(tmp_path / "run") == saved
    assert "Resuming second from step 12" in run(*command)[2]
    assert (tmp_path / "run/weights.safetensors").read_bytes() == (finished / "weights.safetensors").read_bytes()
    ours, theirs = ([(e["step"], e["loss"]) for e in read_log(x, "training")] for x in (tmp_path / "run", finished))
    assert ours == theirs


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 130), ("SIGKILL", -signal.SIGKILL)])
def test_workers_outlast_a_signal_but_not_the_trainer(finished, command, spawn, run, tmp_path, name, status):
    process = spawn(SABOTAGE, name, "step:1", *command, "--set", "data.workers=2")
    # The workers share this pipe, so it closes only when they have gone.
    output, _ = process.communicate(timeout=300)
    assert process.returncode == status and "Traceback" not in output, output
    assert name == "SIGKILL" or "leaked" not in output, output
    assert run(*command)[0] == 0 and distance(tmp_path / "run", finished) < 1e-5


@pytest.mark.slow
def test_ctrl_c_saves_on_four_devices_and_the_run_continues_on_one(finished, command, spawn, run, refused, tmp_path):
    process = spawn(SABOTAGE, "SIGINT", "step:1", *command, devices=4)
    output = process.stdout.read()
    assert process.wait() == 130 and "saved at step 2" in output and "Traceback" not in output, output
    assert distance(tmp_path / "run", finished) > 1e-4

    shutil.copytree(tmp_path / "run", "damaged")
    shutil.rmtree(next(Path("damaged/checkpoints/2").glob("*/d")))
    status, _, err = run(*command[:-1], "damaged")
    assert status == 1 and "no earlier save is whole" in err.splitlines()[-1]

    assert "Resuming first from step 2" in run(*command)[2]
    assert distance(tmp_path / "run", finished) < 1e-5


@pytest.mark.slow
def test_two_hosts_stop_together_survive_a_death_and_continue_on_one(finished, command, spawn, run, loopback, tmp_path):
    def start(*sabotage):
        joining = ("--coordinator", loopback(), "--hosts", 2, "--host")
        return spawn("-m", "jaxhaze", *command, *joining, 0), spawn(SABOTAGE, *sabotage, *command, *joining, 1)

    for host in start("SIGTERM", "step:1"):
        output = host.stdout.read()
        assert host.wait() == 130 and "saved at step 2" in output, output

    survivor, victim = start("SIGKILL", "step:3")
    assert victim.wait() == -signal.SIGKILL, victim.stdout.read()
    while survivor.poll() is None and 4 not in saved_steps(tmp_path / "run"):
        time.sleep(0.1)
    survivor.kill()  # as a scheduler would
    survivor.wait()
    assert "Resuming first from step 4" in run(*command)[2]
    assert distance(tmp_path / "run", finished) < 1e-5


def test_a_finished_run_is_left_as_it_is(finished, scenes, run):
    before = (finished / "weights.safetensors").stat().st_mtime_ns
    status, _, err = run("train", TOY, "--data", scenes, "--workdir", finished, "--set", "log_every=7")
    assert status == 0 and "finished already" in err and (finished / "weights.safetensors").stat().st_mtime_ns == before


def test_a_different_run_is_refused_with_the_reason(finished, scenes, refused, tmp_path):
    shutil.copytree(scenes, tmp_path / "fewer", ignore=shutil.ignore_patterns("7.png"))
    same = ("train", TOY, "--workdir", finished, "--data")
    assert "stages.second.batch was 4 and is now 8" in refused(*same, scenes, "--set", "stages.second.batch=8")
    assert re.search("--data is not the same.*give its data again", refused(*same, tmp_path / "fewer"))
    assert "--init is not the same" in refused(*same, scenes, "--init", finished)
    with locks.exclusively(epath.Path(finished)):
        assert "another run is using" in refused(*same, scenes)


@pytest.mark.parametrize("changed", ["clear/7.png", "depth/20.png"])
def test_other_contents_under_the_same_names_are_refused(finished, scenes, refused, changed):
    shutil.copytree(scenes, "moved")
    Image.open(f"moved/{changed}").transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(f"moved/{changed}")
    assert "pictures or maps have changed" in refused("train", TOY, "--workdir", finished, "--data", "moved")


@pytest.mark.parametrize("damage", ["bits", "values"])
def test_a_damaged_checkpoint_and_log_fall_back_to_the_same_weights(finished, command, run, tmp_path, damage):
    shutil.copytree(finished, folder := tmp_path / "run", ignore=shutil.ignore_patterns("weights.safetensors"))
    if damage == "bits":
        path = max(
            (x for x in (folder / "checkpoints/12").rglob("*") if x.parent.name == "d"), key=lambda x: x.stat().st_size
        )
        content = bytearray(path.read_bytes())
        for place in (3, 5, 7):
            content[len(content) * place // 10] ^= 4
    else:  # which no decoder notices
        content = (
            (path := folder / "checkpoints/12/_CHECKPOINT_METADATA").read_bytes().replace(b'"crc32": ', b'"crc32": 1')
        )
    path.write_bytes(content)
    (folder / "log.jsonl").write_bytes(b'{"step\xff\n[]\n' + (folder / "log.jsonl").read_bytes())
    status, _, err = run(*command)
    assert status == 0 and "12 is damaged" in err and "Resuming second from step 8" in err
    assert distance(folder, finished) == 0 and len(read_log(folder, "training")) == len(read_log(finished, "training"))


def test_a_truncated_picture_does_not_stop_the_run(scenes, run):
    shutil.copytree(scenes, "set", ignore=shutil.ignore_patterns("1?.png"))
    Image.open("set/clear/3.png").save("set/clear/3.jpg")
    Path("set/clear/3.png").unlink()
    Path("set/clear/3.jpg").write_bytes(Path("set/clear/3.jpg").read_bytes()[:1500])
    status, _, err = run("train", TOY, "--data", "set", "--workdir", "run", "--profile")
    assert status == 0 and err.count("3.jpg is damaged") == 1 and list(Path("run/profile").rglob("*.xplane.pb"))


def test_a_step_waits_once_for_the_devices_and_not_for_a_save(scenes, tmp_path, monkeypatch):
    reads, marks, fetch, moved_on = [], [], type(jax.numpy.zeros(1))._value.fget, threading.Event()
    monkeypatch.setattr(type(jax.numpy.zeros(1)), "_value", property(lambda x: reads.append(1) or fetch(x)))
    advance, save = metric_writer.FolderWriter.advance, checkpoints.Checkpoints.save

    def count(*arguments):
        marks.append(len(reads))
        if len(marks) == 6:
            moved_on.set()
        advance(*arguments)

    def save_slowly(*arguments):
        assert moved_on.wait(60), "the steps waited for the save"
        save(*arguments)

    monkeypatch.setattr(metric_writer.FolderWriter, "advance", count)
    monkeypatch.setattr(checkpoints.Checkpoints, "save", save_slowly)
    jaxhaze.train(
        TOY, scenes, tmp_path, overrides={"log_every": 99, "stages.first.validations": 1, "recipe": ("first",)}
    )
    assert np.diff(marks)[:3].tolist() == [0, 1, 1]


@pytest.mark.slow
def test_hosts_agree_on_a_near_tie_and_notice_a_folder_that_they_do_not_share(scenes, spawn, loopback, tmp_path):
    script = f"""
import sys, jax, jaxhaze, numpy
from jaxhaze.training import hosts, job, loop
hosts.join_hosts({loopback()!r}, 2, host := int(sys.argv[1]))
hosts.PATIENCE = 0.5
for folder, seed in ((f"own{{host}}", 0), ("unlike", host)):
    try:
        jaxhaze.train({str(TOY)!r}, {str(scenes)!r}, {str(tmp_path)!r} + "/" + folder, overrides=dict(seed=seed))
    except jaxhaze.JaxhazeError as error:
        print(error)

def nearly_tied(self, trainer, variables, scores=iter([20, 20 + (-1e-5 if host else 1e-5), 19])):
    return lambda _: job.validation.Validation({{"psnr": next(scores)}}, [{{"blank": numpy.zeros((4, 4, 3))}}])

def finish(self, name, variables, _, write=loop.Saver.weights):
    print(name, sum(abs(x).sum() for x in jax.tree.leaves(variables)))
    write(self, name, variables, _)

job.Job.validator, loop.Saver.weights = nearly_tied, finish
jaxhaze.train({str(TOY)!r}, {str(scenes)!r}, {str(tmp_path / "run")!r}, overrides=dict(recipe=("first",)))
"""
    outputs = [host.stdout.read() for host in [spawn("-c", script, host) for host in range(2)]]
    assert all("does not share" in output and "not given the same config" in output for output in outputs), outputs
    ours, theirs = ([line for line in x.splitlines() if ".safetensors " in line] for x in outputs)
    assert ours == theirs and ours[-1].startswith("weights") and ours[-1].split()[1] != ours[0].split()[1], outputs


def test_a_bucket_gets_each_event_once(tmp_path, monkeypatch):
    monkeypatch.setattr(metric_writer, "is_remote", lambda _: True)
    sent, publish = [], metric_writer.publish
    monkeypatch.setattr(metric_writer, "publish", lambda path, content: sent.append(content) or publish(path, content))
    writer = metric_writer.FolderWriter(epath.Path(tmp_path), 0, 3, {"main": "psnr"})
    for step in (1, 2, 3):
        writer.advance("main", 1, 0)
        writer.training(step, "main", {"loss": 1.0})
        writer.flush()
    writer.close()
    assert b"".join(sent).count(b"main/training/loss") == 3 == len(read_log(tmp_path, "training"))


def test_a_runs_own_record_continues_it_whatever_became_of_its_config(finished, scenes, run, tmp_path):
    shutil.copytree(Path(__file__).parent / "released/version1", "old")
    saved = Path("old/run.json")
    saved.write_text(saved.read_text().replace('"init": null\n', '"init": 1\n'))
    assert "--init is not the same" in run("train", TOY, "--data", scenes, "--workdir", "old")[2]
    assert run("train", saved, "--data", scenes, "--workdir", "old")[0] == 0
    assert distance("old", finished) < 1e-4


def test_an_older_run_is_told_which_of_its_settings_have_changed(scenes, run):
    shutil.copytree(Path(__file__).parent / "released/version1", "old")
    saved = Path("old/run.json")
    saved.write_text(saved.read_text().replace('"metres": null', '"metres": null, "reach": 0.2'))
    status, _, err = run("train", saved, "--data", scenes, "--workdir", "old")
    assert status == 0 and "started before reach changed" in err


@pytest.mark.parametrize(("version", "changed"), [(1, ["reach", "collage"]), (3, ["collage"]), (4, [])])
def test_a_setting_counts_as_changed_only_for_runs_from_before_the_change(version, changed):
    data = dict(augment=dict(collage=0.3), haze=dict(fog=dict(reach=0.2, vignette=[0, 0])))
    record = dict(version=version, config=dict(data=data))
    assert run_record.changed_settings(record) == changed
    assert run_record.changed_settings(record, fits_labels=True) == changed + ["fitted labels"] * (version < 4)


def test_a_disk_that_fills_stops_the_run_with_one_line_and_it_goes_on_later(finished, command, run, tmp_path):
    def usage(_):
        is_full = (tmp_path / "run/checkpoints/4").exists()
        return types.SimpleNamespace(free=0 if is_full else 2**40)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "disk_usage", usage)
        status, _, err = run(*command)
    assert status == 1 and err.splitlines()[-1].endswith("No space left on device") and "Traceback" not in err
    assert "Resuming first from step 4" in run(*command)[2] and distance(tmp_path / "run", finished) == 0


def test_a_folder_of_other_things_is_not_taken_over(finished, scenes, refused):
    assert "not a work directory" in refused("train", TOY, "--data", scenes, "--workdir", scenes, "--init", finished)


def test_released_work_directories_and_weights_still_open(finished, scenes, tmp_path):
    """Never regenerate these samples. A new format version adds one beside them."""
    for sample in (Path(__file__).parent / "released").iterdir():
        shutil.copytree(sample, folder := tmp_path / sample.name)
        # The scenes' files are encoded anew, by whichever Pillow is installed.
        (folder / "run.json").write_text(re.sub(r'"contents": \d+,', "", (sample / "run.json").read_text()))
        assert distance(folder, finished) > 1e-4
        jaxhaze.train(TOY, scenes, folder)
        assert read_log(folder, "training")[0]["step"] == 6 and distance(folder, finished) < 1e-4


def test_a_later_format_is_refused(finished, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path / "run")
    monkeypatch.setattr(run_record, "FORMAT_VERSION", 1)
    with (
        pytest.raises(jaxhaze.JaxhazeError, match="format version 4"),
        workdir.claim(epath.Path(tmp_path / "run"), {}),
    ):
        pass


def test_a_lease_keeps_others_out_until_its_holder_is_gone(tmp_path):
    path = epath.Path(tmp_path / ".lease")
    path.write_text("left by a run that was killed")
    with locks.lease(path, heartbeat=0.05):
        with pytest.raises(jaxhaze.JaxhazeError, match="another run"), locks.lease(path, heartbeat=0.5):
            pass
        assert path.exists()
    assert not path.exists()


def test_a_run_reports_its_progress(finished):
    assert [entry["step"] for entry in read_log(finished, "validation")] == [0, 3, 6, 6, 9, 12]
    last = read_log(finished, "training")[-1]
    assert last["loss"] == pytest.approx(last["image_l1"] + 0.5 * last["steps_transmission_l1"])
    assert last["images_per_second"] > 0 and last["seconds_left"] == 0 and 0 <= last["input_wait"] <= 1
    rates = [entry["learning_rate/estimator"] for entry in read_log(finished, "training") if entry["stage"] == "first"]
    assert rates[0] == pytest.approx(1e-3 * (3 + np.cos(np.pi / 6)) / 4) and rates[-1] < 3e-4
    assert json.loads((finished / "run.json").read_text())["jaxhaze"] == jaxhaze.__version__
    assert (
        distance(finished / "stages/second.safetensors", finished)
        == 0
        < distance(finished / "stages/first.safetensors", finished)
    )
    assert all(
        np.ptp(Image.open(finished / name)) for name in ("curves.png", "samples/first.png", "samples/second.png")
    )
    events = b"".join(path.read_bytes() for path in (finished / "tensorboard").iterdir())
    assert b"second/training/loss" in events and b"second/pictures" in events and b"\x89PNG" in events
