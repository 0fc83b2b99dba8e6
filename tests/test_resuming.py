"""A run survives whatever happens to its processes."""

import shutil
import signal
import types
from pathlib import Path

import pytest
from etils import epath
from helpers import largest_difference, read_log

import jaxhaze
from jaxhaze.training import locks, record, workdir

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


def test_sigkill_at_any_point_resumes_to_the_same_bytes(finished, command, spawn, run, tmp_path):
    for point, saved in [("step:5", [4]), ("stage:second", [4, 6]), ("saving:8", [4, 6]), ("finishing:", [8, 12])]:
        process = spawn(SABOTAGE, "SIGKILL", point, *command)
        assert process.wait() == -signal.SIGKILL, process.stdout.read()
        assert saved_steps(tmp_path / "run") == saved
    assert "Resuming second from step 12" in run(*command)[2]
    assert (tmp_path / "run/weights.safetensors").read_bytes() == (finished / "weights.safetensors").read_bytes()
    ours, theirs = ([(e["step"], e["loss"]) for e in read_log(x, "training")] for x in (tmp_path / "run", finished))
    assert ours == theirs


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 130), ("SIGKILL", -signal.SIGKILL)])
def test_workers_outlast_a_signal_but_not_the_trainer(finished, command, spawn, run, tmp_path, name, status):
    process = spawn(SABOTAGE, name, "step:1", *command, "--set", "data.workers=2")
    # The workers share this pipe, so it closes only when they have gone.
    output, _ = process.communicate(timeout=300)
    assert process.returncode == status and "Traceback" not in output, output
    assert name == "SIGKILL" or "leaked" not in output, output
    assert run(*command)[0] == 0 and distance(tmp_path / "run", finished) < 1e-5


def test_ctrl_c_saves_on_four_devices_and_the_run_continues_on_one(finished, command, spawn, run, refused, tmp_path):
    process = spawn(SABOTAGE, "SIGINT", "step:1", *command, devices=4)
    output = process.stdout.read()
    assert process.wait() == 130 and "saved at step 2" in output and "Traceback" not in output, output
    assert distance(tmp_path / "run", finished) > 1e-4

    shutil.copytree(tmp_path / "run", "damaged")
    shutil.rmtree(next(Path("damaged/checkpoints/2").glob("*/d")))
    status, _, err = run(*command[:-1], "damaged")
    assert status == 1 and "remove it to go on from the save before" in err.splitlines()[-1]

    assert "Resuming first from step 2" in run(*command)[2]
    assert distance(tmp_path / "run", finished) < 1e-5


def test_two_hosts_stop_together_survive_a_death_and_continue_on_one(finished, command, spawn, run, loopback, tmp_path):
    def start(*sabotage):
        joining = ("--coordinator", loopback(), "--hosts", 2, "--host")
        return spawn("-m", "jaxhaze", *command, *joining, 0), spawn(SABOTAGE, *sabotage, *command, *joining, 1)

    for host in start("SIGTERM", "step:1"):
        output = host.stdout.read()
        assert host.wait() == 130 and "saved at step 2" in output, output

    survivor, victim = start("SIGKILL", "step:3")
    assert victim.wait() == -signal.SIGKILL, victim.stdout.read()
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
    assert "--data is not the same" in refused(*same, tmp_path / "fewer")
    assert "--init is not the same" in refused(*same, scenes, "--init", finished)
    with locks.exclusively(epath.Path(finished)):
        assert "another run is using" in refused(*same, scenes)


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
        assert distance(folder, finished) > 1e-4
        jaxhaze.train(TOY, scenes, folder)
        assert read_log(folder, "training")[0]["step"] == 6 and distance(folder, finished) < 1e-4


def test_a_later_format_is_refused(finished, tmp_path, monkeypatch):
    shutil.copytree(finished, tmp_path / "run")
    monkeypatch.setattr(record, "FORMAT_VERSION", 1)
    with (
        pytest.raises(jaxhaze.JaxhazeError, match="format version 2"),
        workdir.claim(epath.Path(tmp_path / "run"), {}, {}),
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
    events = b"".join(path.read_bytes() for path in (finished / "tensorboard").iterdir())
    assert b"second/training/loss" in events and b"second/pictures" in events and b"\x89PNG" in events
