"""jaxhaze's earlier results must not pass for data, or for the results of other pictures."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from toy_config import get_config as toy_config

import jaxhaze

QUICK = ("--weights", "dark_channel", "--set", "size=32")


@pytest.fixture
def pairs(run, scenes):
    for kind in ("clear", "depth"):
        Path("scenes", kind).mkdir(parents=True)
        for index in range(3):
            shutil.copy(scenes / kind / f"{index}.png", f"scenes/{kind}")
    assert run("synthesize", "scenes", "-o", "set")[0] == 0
    return "set"


def test_results_among_the_hazy_pictures_do_not_change_a_score(run, pairs):
    before = run("evaluate", pairs, *QUICK, "--json")[1]
    assert run("dehaze", "set/hazy", "-o", "set/hazy/out", *QUICK)[0] == 0
    status, after, err = run("evaluate", pairs, *QUICK, "--json")
    assert status == 0 and json.loads(after) == json.loads(before) and "Left out 3 of jaxhaze's own results" in err


def test_results_that_stand_as_truths_are_named(run, pairs):
    shutil.copytree("set/hazy", "other/hazy")
    run("dehaze", "other/hazy", "-o", "other/clear", *QUICK)
    assert "3 of the truths are jaxhaze's own results" in run("evaluate", "other", *QUICK)[2]


def test_results_of_an_earlier_version_of_a_set_are_refused(run, refused, pairs):
    run("dehaze", "set/hazy", "-o", "out", *QUICK)
    assert run("evaluate", pairs, "--predictions", "out")[0] == 0
    run("synthesize", "scenes", "-o", "set", "--seed", 1, "--overwrite")
    assert "was made from another file than set/hazy/" in refused("evaluate", pairs, "--predictions", "out")


def test_files_beside_a_result_that_are_not_renewed_with_it_are_named(run, pairs):
    run("dehaze", "set/hazy/0_haze1.png", "-o", "a.png", "--save-haze", "--side-by-side", *QUICK)
    err = run("dehaze", "set/hazy/1_haze1.png", "-o", "a.png", "--side-by-side", "--overwrite", *QUICK)[2]
    assert "a_transmission.png" in err and "a_light.json" in err and "a_comparison.png" not in err


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
def test_a_work_directory_is_as_private_as_its_validation_set(pairs, scenes, monkeypatch):
    os.chmod(pairs, 0o700)
    os.chmod(shutil.copytree(scenes, "public"), 0o755)
    monkeypatch.setattr("jaxhaze.training.run._run", lambda *arguments: None)
    jaxhaze.train(toy_config(), "public", "open")
    jaxhaze.train(toy_config(), "public", "closed", validate=pairs)
    assert os.stat("open").st_mode & 0o077 and not os.stat("closed").st_mode & 0o077
