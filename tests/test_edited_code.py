"""What resuming and evaluating do when a user's own code is edited in between."""

import hashlib
import json
import linecache
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import psnr, random_weights
from PIL import Image

import jaxhaze
from jaxhaze import losses, metrics, models, user_code
from jaxhaze.training.source_hashes import source_hashes
from jaxhaze.weights.file import write_weights

# A jitted function keeps its arrays to itself, so they do not show in a trace of the model.
HELPER = """import jax, numpy as np
GAIN = np.full((1, 1, 1, 3), 0.875, np.float32)
scaled = jax.jit(lambda x: x * GAIN)
"""

NET = """import flax.linen as nn, jaxhaze
from my_helper import scaled
class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return scaled(x) - self.param("offset", nn.initializers.zeros, ())
jaxhaze.models.register("net", Net)
jaxhaze.losses.register("own", lambda a, b: (a - b) ** 2)
def get_config():
    stage = dict(steps=2, batch=2, size=16, validations=1, learns=dict(all=1e-2), losses=dict(own=1.0))
    return dict(model=dict(name="net"), data=dict(validation_crops=2), recipe=["main"], stages=dict(main=stage), seed=0)
"""

DATA = ("--data", "pairs")


@pytest.fixture(autouse=True)
def project(run, monkeypatch, clear, hazy):
    for module, table in ((models, "_MODELS"), (losses, "DISTANCES"), (metrics, "REGISTERED")):
        monkeypatch.setattr(module, table, dict(getattr(module, table)))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("my_helper.py").write_text(HELPER)
    Path("net.py").write_text(NET)
    for folder, picture in (("hazy", hazy), ("gt", clear)):
        Path("pairs", folder).mkdir(parents=True)
        for index in range(2):
            Image.fromarray(picture[60 * index :][:32, :32]).save(f"pairs/{folder}/{index}.png")
    yield
    sys.modules.pop("my_helper", None)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))
    sys.modules.pop("my_helper", None)


def test_an_edited_helper_gives_the_new_score():
    hazy, truth = (np.asarray(Image.open(f"pairs/{folder}/0.png")) for folder in ("hazy", "gt"))
    for gain in (0.875, 0.5):
        edit("my_helper.py", "0.875", str(gain))
        user_code.run("net.py")
        weights = random_weights(dict(name="net"))
        write_weights(Path(f"{gain}.safetensors"), weights)
        (result,) = jaxhaze.compare(["pairs"], [f"{gain}.safetensors"], cache="scores").results
        expected = (hazy / 255 * gain - weights.variables["params"]["offset"]).clip(0, 1)
        assert result.images[0]["psnr"] == pytest.approx(psnr(expected, truth / 255), abs=0.05)


def test_a_run_names_the_code_that_was_edited(run, refused):
    train = ("train", "net.py", *DATA, "--workdir", "run")
    assert run(*train)[0] == 0
    sources = json.loads(Path("run/run.json").read_text())["inputs"]["sources"]
    assert sources["model"] == sources["loss own"] == hashlib.sha256(NET.encode()).hexdigest()
    assert "finished already" in run(*train, "--set", "remat=True")[2]

    edit("my_helper.py", "0.875", "0.5")
    assert "your own code has changed: module my_helper)" in refused(*train)
    status, _, said = run("train", "run/run.json", "--import", "net.py", *train[2:])
    assert status == 0 and "(module my_helper). It goes on with the new code" in said

    edit("my_helper.py", "0.5", "0.875")
    Path("copy.py").write_text(NET.replace("** 2", "** 4"))
    assert "your own code has changed: loss own" in refused("train", "copy.py", *train[2:])

    # Released runs have a digest of a trace, which nothing can be compared with.
    record = json.loads(Path("run/run.json").read_text())
    record["inputs"]["code 0.9.0 0.10.0 0.12.0 cpu"] = [record["inputs"].pop("sources")["model"]]
    Path("run/run.json").write_text(json.dumps(record))
    assert "finished already" in run(*train)[2]


def test_seeds_of_ones_own_model_share_a_row(run):
    assert run("train", "net.py", *DATA, "--workdir", "r0")[0] == 0
    assert run("train", "net.py", *DATA, "--workdir", "r1", "--set", "seed=1")[0] == 0
    edit("net.py", "seed=0", "seed=2")
    assert run("train", "net.py", *DATA, "--workdir", "r2")[0] == 0
    _, table, said = run("evaluate", "pairs", "--seeds", *(f"--weights=r{seed}" for seed in range(3)))
    scores = [jaxhaze.evaluate("pairs", jaxhaze.load(f"r{seed}")).psnr for seed in range(3)]
    assert "r (3 seeds)" in table and f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}" in table
    assert "r0 and r2 share a row, though your own code was edited" in said and "r1 share" not in said


def test_a_notebooks_cell_is_hashed(monkeypatch):
    cell = "import flax.linen as nn\nclass Net(nn.Module):\n    def __call__(self, x):\n        return x\n"
    # As IPython keeps it.
    monkeypatch.setitem(linecache.cache, "<cell 3>", (len(cell), None, cell.splitlines(keepends=True), "<cell 3>"))
    names = {"__name__": "__main__"}
    exec(compile(cell, "<cell 3>", "exec"), names)
    assert source_hashes({"model": names["Net"]})["model"] == hashlib.sha256(cell.encode()).hexdigest()
