import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import psnr
from PIL import Image


@pytest.fixture
def pairs(tmp_path, clear, hazy):
    names = ["1", "2", "3", "10", "=HYPERLINK(1)"]
    for folder, picture in (("hazy", hazy), ("gt", clear)):
        (tmp_path / "set" / folder).mkdir(parents=True)
        for index, name in enumerate(names):
            Image.fromarray(picture[9 * index :, : 200 + index]).save(tmp_path / "set" / folder / f"{name}.png")
    return names


def scores(run, *arguments):
    status, out, _ = run("evaluate", "set", "--json", *arguments)
    assert status == 0
    return json.loads(out)


def test_scores_are_those_of_the_saved_files(run, pairs):
    direct = scores(run, "--csv", "scores.csv")
    run("dehaze", "set/hazy", "-o", "out")
    assert direct == scores(run, "--predictions", "out")
    expected = [psnr(*(np.asarray(Image.open(f"{f}/{name}.png")) for f in ("out", "set/gt"))) for name in pairs]
    assert (direct["count"], direct["protocol"]) == (5, "rgb")
    assert direct["psnr"] == pytest.approx(np.mean(expected), abs=1e-3)

    rows = {row["name"]: row for row in csv.DictReader(Path("scores.csv").read_text().splitlines())}
    assert set(rows) == {"1", "2", "3", "10", "'=HYPERLINK(1)"}
    assert float(rows["10"]["psnr"]) == pytest.approx(expected[3], abs=1e-3)


def test_the_protocol_is_named(run, pairs):
    assert "Protocol luma: " in run("evaluate", "set", "--predictions", "set/hazy", "--protocol", "luma")[1]


def test_every_image_counts_once_on_any_number_of_devices(run, pairs, spawn, tmp_path):
    process = spawn("-m", "jaxhaze", "evaluate", tmp_path / "set", "--json", "--weights", "dark_channel", devices=4)
    on_four, on_one = json.loads(process.stdout.readlines()[-1]), scores(run, "--weights", "dark_channel")
    assert on_four["count"] == 5 and on_four["psnr"] == pytest.approx(on_one["psnr"], abs=1e-3)


def test_predictions_are_matched_by_name(run, refused, pairs):
    shutil.copytree("set/gt", "theirs")
    Path("theirs/1.png").rename("theirs/1_dehazed.png")
    assert scores(run, "--predictions", "theirs")["psnr"] == pytest.approx(100)
    shutil.copytree("theirs", "all/epoch9")
    assert "if they are in all/epoch9, give that folder" in refused("evaluate", "set", "--predictions", "all")
    assert "--set changes a model" in refused("evaluate", "set", "--predictions", "theirs", "--set", "steps=1")
    shutil.copy("set/gt/2.png", "theirs/2.bmp")
    assert "cannot tell which" in refused("evaluate", "set", "--predictions", "theirs")
    Path("theirs/2.bmp").replace("theirs/3.png")
    assert "3.png is 201×241 but its hazy picture is 202×232" in refused("evaluate", "set", "--predictions", "theirs")
    Path("theirs/3.png").unlink()
    assert "no prediction for 3" in refused("evaluate", "set", "--predictions", "theirs")


def test_an_existing_table_is_kept(refused, pairs):
    Path("scores.csv").write_text("mine")
    assert "--overwrite" in refused("evaluate", "set", "--predictions", "set/hazy", "--csv", "scores.csv")
    assert Path("scores.csv").read_text() == "mine"
